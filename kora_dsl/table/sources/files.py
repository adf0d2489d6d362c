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


def file_format(path: FilePath, encoding: str | None) -> Format:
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
    text = read_text(path, encoding, HEAD_BYTES // 8)
    if re.match(r'(?:\s|(?://|#|```).*)*+(\[\s*)?\{\s*["}]', text):
        return Format.JSON
    is_arff = re.match(r"(?:\s|%[^\r\n]*+)*+@relation\b", text, re.IGNORECASE)
    return Format.ARFF if is_arff else Format.DELIMITED


def read_text(path: FilePath, encoding: str | None, count: int = -1) -> str:
    """The text of `read_bytes`, with every kind of line end as a newline."""
    content, name, encoding = read_bytes(path, count), os.fspath(path), encoding or "utf-8"
    hint = 'set its `encoding`, as in `data "file.csv" { encoding "cp1252" }` or "utf-16"; or save as UTF-8'
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(content[:], not 0 <= count <= len(content))
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, "replace")
        problem = f"byte 0x{error.object[error.start]:02x} is not valid in the encoding {encoding}"
        raise KoraError(f"{name}, {_place_after(before)}: {problem}", hint=hint) from None
    except UnicodeError as error:
        raise KoraError(f"{name} is not in the encoding {encoding}: {error}", hint=hint) from None
    if "\0" in text:
        place = _place_after(text.partition("\0")[0])
        hint = 'if it is UTF-16, set `encoding "utf-16"`, or "utf-16-le" if it has no byte order mark'
        raise KoraError(f"{name}, {place}: a NUL byte, so the file is damaged or is not text", hint=hint)
    return with_newlines(text).lstrip("\ufeff")


def _place_after(text: str) -> str:
    lines = re.split(r"\r\n?|\n", text)
    return f"line {len(lines)}, character {len(lines[-1]) + 1}"
