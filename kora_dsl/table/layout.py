"""What kind of file a path names, and how a text file is laid out. It loads neither numpy nor duckdb."""

from __future__ import annotations

import codecs
import csv
import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from kora_dsl.diagnostics import KoraError, span_of
from kora_dsl.ir import DataSource
from kora_dsl.table.header import SEARCHED_ROWS, folded, header_rank

if TYPE_CHECKING:
    from _csv import Reader

FilePath = str | os.PathLike[str]

_HEAD_BYTES = 1 << 20
_SEPARATORS = ",\t;|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


class Format(Enum):
    TEXT = 0
    PARQUET = 1
    WORKBOOK = 2


class Layout(NamedTuple):
    encoding: str
    separator: str
    header: list[str]
    header_line: int
    skipped_lines: int
    """Those before the first row of data."""
    sample: list[list[str]]
    """The first few rows of data."""


def read_bytes(path: FilePath, count: int = -1) -> bytes:
    name = os.fspath(path)
    try:
        if not Path(path).is_file():
            what = "a folder" if Path(path).is_dir() else "not a regular file"
            problem = f"{name} is {what}" if Path(path).exists() else f"no such data file: {name}"
            raise KoraError(problem, hint="give the path of a CSV, TSV, Parquet or xlsx file")
        with Path(path).open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise KoraError(f"cannot read {name}: {error.strerror}") from None


def file_format(path: FilePath) -> Format:
    """By its first bytes, because programs save text under any extension."""
    start = read_bytes(path, 8)
    if start.startswith(b"PAR1") and not start[4:].decode("latin-1").isprintable():
        return Format.PARQUET
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return Format.WORKBOOK
    if start.startswith((b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ")):
        raise KoraError(f"{os.fspath(path)} is compressed", hint="unpack it first")
    return Format.TEXT


def decode(content: bytes, encoding: str, name: str, *, whole: bool = True) -> str:
    """The text, with every kind of line end as a newline."""
    hint = 'set its `encoding`, as in `data "file.csv" { encoding "cp1252" }`, or save it as UTF-8'
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(content, whole)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, "replace")
        problem = f"byte 0x{error.object[error.start]:02x} is not valid in the encoding {encoding.removesuffix('-sig')}"
        raise KoraError(f"{name}, {_place_after(before)}: {problem}", hint=hint) from None
    except UnicodeError as error:
        raise KoraError(f"{name} is not in the encoding {encoding}: {error}", hint=hint) from None
    if "\0" in text:
        place = _place_after(text.partition("\0")[0])
        hint = 'if it is UTF-16 with no byte order mark, set `encoding "utf-16-le"` in the `data` block'
        raise KoraError(f"{name}, {place}: a NUL byte, so the file is damaged or is not text", hint=hint)
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _place_after(text: str) -> str:
    lines = re.split(r"\r\n?|\n", text)
    return f"line {len(lines)}, character {len(lines[-1]) + 1}"


def _encoding_of(head: bytes, declared: str | None) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    if declared is None:
        return "utf-8"
    try:
        is_wide = len("aa".encode(declared)) - len("a".encode(declared)) > 1
    except (LookupError, ValueError):
        hint = "use a name such as utf-8, cp1252, cp1251 or shift_jis"
        raise KoraError(f'unknown encoding "{declared}"', span_of(declared), hint) from None
    # A model keeps its spec's encoding, and must still read a file that is plainly UTF-8.
    is_utf8 = "\ufffd" not in head.decode("utf-8", "replace")[:-1] and b"\0" not in head
    return "utf-8" if is_utf8 and (is_wide or not head[:-1].isascii()) else declared


def close_quotes(text: str, separator: str) -> str:
    """Drop the spaces between a closing quote and the separator, which the strict splitter refuses."""
    if '" ' not in text or separator == " ":
        return text
    edge = re.escape(separator)
    return re.sub(rf'(?<![^{edge}\n]) *+("(?:[^"]++|"")*+") *+', r"\1", text)


def splitter(lines: Iterable[str], separator: str) -> Reader:
    csv.field_size_limit(2**31 - 1)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def find_layout(path: FilePath, options: DataSource, names: Sequence[str]) -> Layout:
    """The header is the first line that names the most of the spec's columns, which settles the separator."""
    head = read_bytes(path, _HEAD_BYTES)
    encoding = _encoding_of(head, options.encoding)
    text = decode(head, encoding, os.fspath(path), whole=len(head) < _HEAD_BYTES).lstrip("\ufeff")
    if not text.strip():
        raise KoraError(f"{os.fspath(path)} is empty: it has no header and no rows")
    stated = _SEPARATOR_LINE.match(text)
    candidates = stated[1] if stated else (options.separator or "") + _SEPARATORS
    separators = [s for s in dict.fromkeys(candidates) if s in text and s != '"'] or [","]
    wanted = set(map(folded, names))
    found = [
        ranked
        for separator in separators
        if (ranked := _best_header(text, encoding, separator, wanted, first_line=1 if stated else 0))
    ]
    if not found:
        raise KoraError(f"{os.fspath(path)}, line 1: no header, or a quote in it is never closed")
    return max(found, key=lambda ranked: ranked[0])[1]


def _best_header(
    text: str, encoding: str, separator: str, wanted: set[str], first_line: int
) -> tuple[tuple[int, bool, int], Layout] | None:
    lines = list(islice(io.StringIO(text), 2 * SEARCHED_ROWS))
    lines = list(io.StringIO(close_quotes("".join(lines), separator)))
    records = list(_records(lines, separator, first_line))
    if not records:
        return None
    width = Counter(len(row) for _, _, row in reversed(records)).most_common(1)[0][0]
    best, best_rank = 0, (-1, False)
    for index, (_, _, row) in enumerate(records[:SEARCHED_ROWS]):
        if (rank := header_rank(row, width, wanted)) > best_rank:
            best, best_rank = index, rank
        if rank == (len(wanted), True):
            break
    start, end, row = records[best]
    header = [cell.strip() for cell in row]
    sample = [row for _, _, row in records[best + 1 :]]
    # R's write.table quotes the row names, and has no header cell for them.
    if sample and all(len(row) == len(header) + 1 and row[-1] for row in sample[:3]):
        if lines[start].startswith('"') and lines[records[best + 1][0]].startswith('"') and len(sample) > 2:
            header.insert(0, "")
    return (*best_rank, min(width, len(header))), Layout(encoding, separator, header, start + 1, end, sample)


def _records(lines: list[str], separator: str, start: int) -> Iterator[tuple[int, int, list[str]]]:
    """Each filled record with its range of lines. A title may hold any quotes, so faulty lines are passed over."""
    while start < len(lines):
        reader = splitter(islice(lines, start, None), separator)
        try:
            row = next(reader)
        except csv.Error:
            start += 1
            continue
        if any(map(str.strip, row)):
            yield start, start + reader.line_num, row
        start += reader.line_num
