"""What kind of file a path names, and how a text file is laid out. It loads neither numpy nor duckdb."""

from __future__ import annotations

import codecs
import csv
import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from kora_dsl.diagnostics import FilePath, KoraError
from kora_dsl.table.header import SEARCHED_ROWS, SEPARATORS, Request, find_header, refuse_duplicates
from kora_dsl.table.spelling import with_newlines

if TYPE_CHECKING:
    from _csv import Reader

_HEAD_BYTES = 1 << 20
_LINE_BYTES = 1 << 23
_ROWS_THAT_SHOW_A_HABIT = 20
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\n])"?[,;\t ]*\n', re.IGNORECASE)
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


class _Rank(NamedTuple):
    """How well a separator splits a file. The greater is the better."""

    named: int
    is_full: bool
    agreeing: int
    """The rows that have as many cells as the header."""
    width: int


def read_bytes(path: FilePath, count: int = -1) -> bytes:
    """The whole file, or its first `count` bytes and the rest of their line, within reason."""
    name = os.fspath(path)
    try:
        if not Path(path).is_file():
            what = "a folder" if Path(path).is_dir() else "not a regular file"
            problem = f"{name} is {what}" if Path(path).exists() else f"no such data file: {name}"
            raise KoraError(problem, hint="give the path of a CSV, TSV, Parquet or xlsx file")
        with Path(path).open("rb") as file:
            return file.read(count) + file.readline(_LINE_BYTES)
    except OSError as error:
        raise KoraError(f"cannot read {name}: {error.strerror}") from None


def file_format(path: FilePath) -> Format:
    """By its first bytes, because programs save text under any extension."""
    start = read_bytes(path, 8)[:8]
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
        byte = error.object[error.start]
        problem = f"byte 0x{byte:02x} is not valid in the encoding {encoding.removesuffix('-sig')}"
        raise KoraError(f"{name}, {_place_after(before)}: {problem}", hint=hint) from None
    except UnicodeError as error:
        raise KoraError(f"{name} is not in the encoding {encoding}: {error}", hint=hint) from None
    if "\0" in text:
        place = _place_after(text.partition("\0")[0])
        hint = 'if it is UTF-16 with no byte order mark, set `encoding "utf-16-le"` in the `data` block'
        raise KoraError(f"{name}, {place}: a NUL byte, so the file is damaged or is not text", hint=hint)
    return with_newlines(text)


def _place_after(text: str) -> str:
    lines = re.split(r"\r\n?|\n", text)
    return f"line {len(lines)}, character {len(lines[-1]) + 1}"


def _encoding_of(head: bytes, declared: str | None) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    if declared is None:
        return "utf-8"
    is_wide = len("aa".encode(declared)) - len("a".encode(declared)) > 1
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


def find_layout(path: FilePath, request: Request) -> Layout:
    """The header is the first line that names the spec's columns, which also settles the separator."""
    name, options = os.fspath(path), request.spec.data
    head = read_bytes(path, _HEAD_BYTES)
    encoding = _encoding_of(head, options.encoding)
    text = decode(head, encoding, name, whole=len(head) < _HEAD_BYTES).lstrip("\ufeff")
    text = "\n".join(text.split("\n", SEARCHED_ROWS)[:SEARCHED_ROWS])
    if stated := _SEPARATOR_LINE.match(text):
        separators = stated[1]
    else:
        separators = (options.separator or "") + "".join(mark for mark in SEPARATORS if mark in text)

    def split_by(marks: str) -> list[tuple[_Rank, Layout]]:
        return [
            _ranked_layout(records, encoding, separator, request.names)
            for separator in dict.fromkeys(marks)
            if (records := list(_records(text, separator, first_line=1 if stated else 0)))
        ]

    if not (found := split_by(separators or ",")):
        raise KoraError(f"{name} is empty: it has no header and no rows")
    rank, layout = max(found, key=itemgetter(0))
    if not rank.named and len(layout.header) == 1:  # spaces also stand inside names, so they come last
        layout = next((spaced for rank, spaced in split_by(" ") if rank.named and rank.agreeing), layout)
    refuse_duplicates(layout.header, f"{name}, line {layout.header_line}")
    return layout


def _ranked_layout(
    records: Sequence[_Record], encoding: str, separator: str, names: Sequence[str]
) -> tuple[_Rank, Layout]:
    best, rank = find_header([record.cells for record in records], names)
    first, *below = records[best:]
    header, sample = _header_cells(first, below, separator), [record.cells for record in below]
    agreeing = sum(len(row) == len(header) > 1 for row in sample)
    layout = Layout(encoding, separator, header, first.start + 1, first.end, sample)
    return _Rank(*rank, agreeing, len(header)), layout


class _Record(NamedTuple):
    start: int
    end: int
    cells: list[str]
    starts_quoted: bool


def _records(text: str, separator: str, first_line: int) -> Iterator[_Record]:
    """Each filled record, with its range of lines."""
    lines = list(io.StringIO(close_quotes(text, separator)))
    start = first_line
    while start < len(lines):
        reader = splitter(islice(lines, start, None), separator)
        try:
            cells, end = next(reader), start + reader.line_num
        except csv.Error:
            # A title may hold any quotes. A header may not: its empty range leaves the fault to be reported.
            cells, end = lines[start].replace('"', "").split(separator), start
        if any(map(str.strip, cells)):
            yield _Record(start, end, cells, lines[start].startswith('"'))
        start = max(end, start + 1)


def _header_cells(header: _Record, below: Sequence[_Record], separator: str) -> list[str]:
    """The names, made as many as the cells of every row where a program's habit explains the difference."""
    names = [cell.strip() for cell in header.cells]
    widths = {len(record.cells) for record in below[:_ROWS_THAT_SHOW_A_HABIT]}
    width = widths.pop() if len(widths) == 1 else len(names)
    if width == len(names) - 1 and names[0] == "#" and separator == " ":
        return names[1:]  # numpy's savetxt writes the header as a comment
    if width < len(names):
        return names if any(names[width:]) else names[:width]  # a separator ends the header
    if width == len(names) or len(below) < 2:
        return names
    if not any(cell.strip() for record in below for cell in record.cells[len(names) :]):
        return names + [""] * (width - len(names))  # a separator ends each row
    is_quoted = all(record.starts_quoted for record in (header, *below))
    # After a comma, the extra cell could as well be a decimal part.
    is_numbered = separator != "," and all(record.cells[0] == str(n) for n, record in enumerate(below, 1))
    if width == len(names) + 1 and (is_quoted or is_numbered):
        return ["", *names]  # R's write.table gives its row names no header
    return names
