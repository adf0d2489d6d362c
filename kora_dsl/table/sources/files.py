"""A file's format, bytes and text."""

from __future__ import annotations

import bz2
import codecs
import gzip
import lzma
import mmap
import os
import re
import zipfile
import zlib
from enum import Enum, auto
from io import BufferedReader
from pathlib import Path
from typing import IO, Any

from kora_dsl.diagnostics import FilePath, KoraError
from kora_dsl.table.spelling import with_newlines

HEAD_BYTES = 1 << 20

Content = bytes | mmap.mmap

_LINE_BYTES = 1 << 23
_COMPRESSED = ((rb"\x1f\x8b", gzip.open), (rb"BZh[1-9]1AY&SY", bz2.open), (rb"\xfd7zXZ", lzma.open))
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


class Format(Enum):
    DELIMITED = auto()
    PARQUET = auto()
    FEATHER = auto()
    WORKBOOK = auto()
    JSON = auto()
    ARFF = auto()
    WAV = auto()


def read_bytes(path: FilePath, count: int = -1) -> Content:
    """The whole file, unpacked; or its first `count` bytes and the rest of their line, within reason."""
    name = os.fspath(path)
    try:
        if not Path(path).is_file():
            what = "a folder" if Path(path).is_dir() else "not a regular file"
            problem = f"{name} is {what}" if Path(path).exists() else f"no such data file: {name}"
            raise KoraError(problem, hint="give the path of a CSV, TSV, Parquet or xlsx file")
        with Path(path).open("rb") as raw:
            file = _unpacked(raw, name)
            if file is raw and count < 0 and Path(path).stat().st_size > _LINE_BYTES:
                return mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ)
            return bytes(file.read(count) + file.readline(_LINE_BYTES))
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or f"it is compressed, but damaged or cut short ({error})"
        raise KoraError(f"cannot read {name}: {cause}") from None


def _unpacked(raw: BufferedReader, name: str) -> IO[bytes] | Any:
    start = raw.peek(10)
    if not start.startswith(b"PK\x03\x04"):
        return next((unpack(raw) for magic, unpack in _COMPRESSED if re.match(magic, start)), raw)
    archive = zipfile.ZipFile(raw)
    members = [member for member in archive.namelist() if not re.search(r"/$|^__MACOSX/", member)]
    if len(members) == 1:
        return archive.open(members[0])
    if {"[Content_Types].xml", "mimetype"}.isdisjoint(members):  # a workbook is an archive too
        raise KoraError(f"{name} is an archive of {len(members):,} files", hint="unpack it first")
    raw.seek(0)
    return raw


def file_format(path: FilePath) -> Format:
    """By its first bytes, because programs save text under any extension."""
    head = bytes(read_bytes(path, HEAD_BYTES // 8))
    if head.startswith(b"PAR1") and not head[4:8].decode("latin-1").isprintable():
        return Format.PARQUET
    if head.startswith(b"ARROW1\0"):
        return Format.FEATHER
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return Format.WORKBOOK
    if head.startswith(b"RIFF") and head[8:12] == b"WAVE":
        return Format.WAV
    if head.startswith(b"\x28\xb5\x2f\xfd"):
        raise KoraError(f"{os.fspath(path)} is compressed", hint="unpack it first")
    text = head.decode(encoding_of(head, None), "replace")
    if re.match(r'(?:\s|(?://|#|```).*)*+(\[\s*)?\{\s*["}]', text):
        return Format.JSON
    is_arff = re.match(r"(?:\s|%[^\r\n]*+)*+@relation\b", text, re.IGNORECASE)
    return Format.ARFF if is_arff else Format.DELIMITED


def encoding_of(content: Content, declared: str | None) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if content[: len(mark)] == mark:
            return encoding
    if declared is None:
        return "utf-8"
    # A model keeps its spec's encoding, and must still read a file that is plainly UTF-8.
    try:
        text = codecs.getincrementaldecoder("utf-8")().decode(content[:])
    except UnicodeDecodeError:
        return declared
    is_wide = len("aa".encode(declared)) - len("a".encode(declared)) > 1
    return "utf-8" if "\0" not in text and (is_wide or not text.isascii()) else declared


def read_text(path: FilePath, declared_encoding: str | None, count: int = -1) -> str:
    """The text of `read_bytes`, with every kind of line end as a newline."""
    content, name = read_bytes(path, count), os.fspath(path)
    encoding = encoding_of(content, declared_encoding)
    hint = 'set its `encoding`, as in `data "file.csv" { encoding "cp1252" }`, or save it as UTF-8'
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(content[:], not 0 <= count <= len(content))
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
    return with_newlines(text).lstrip("\ufeff")


def read_utf8(path: FilePath, declared_encoding: str | None) -> Content:
    """The text in UTF-8, uncopied if the file is meant to be so. The caller must check that, and for NULs."""
    content = read_bytes(path)
    if encoding_of(content, declared_encoding) in ("utf-8", "utf-8-sig"):
        return content
    return read_text(path, declared_encoding).encode(errors="replace")


def _place_after(text: str) -> str:
    lines = re.split(r"\r\n?|\n", text)
    return f"line {len(lines)}, character {len(lines[-1]) + 1}"
