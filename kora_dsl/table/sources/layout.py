"""How a CSV file is laid out: its separator, its header, and the line of each row. It loads no numpy."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

from kora_dsl.diagnostics import FilePath, KoraError
from kora_dsl.table.sources.files import HEAD_BYTES, read_text
from kora_dsl.table.sources.grid import Request
from kora_dsl.table.sources.header import SEARCHED_ROWS, SEPARATORS, Header, Top, find_top, given_header

QUOTE_HINT = 'put a quote at each end of the cell, and write a quote inside it as ""'

_ROWS_THAT_SHOW_A_HABIT = 20
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\n])"?[,;\t ]*\n', re.IGNORECASE)


class Record(NamedTuple):
    """A row of the file, which has several lines if a quoted cell has."""

    line: int
    start: int
    end: int
    cells: list[str]
    broken_at: int | None = None
    """The position of a cell with a faulty quote. The cells are then those of one line, without quotes."""


class Layout(NamedTuple):
    separator: str
    header: Header
    start: int
    """Where in the text the rows of data start."""
    sample: list[list[str]]
    """The first few of them."""
    lines_above: int


def records(text: str, separator: str, start: int = 0) -> Iterator[Record]:
    """Spaces around a cell do not count. As a separator, a run of spaces is one."""
    edge = re.escape(separator)
    ending = r" *+(?=\n|\Z)| " if separator == " " else rf" *+(?:({edge})|(?=\n|\Z))"
    cell = re.compile(rf' *+(?:"((?:[^"]++|"")*+)"|(?!")([^{edge}\n]*+))(?:{ending})')
    line = text.count("\n", 0, start) + 1
    while start < len(text):
        if (end := text.find("\n", start)) < 0:
            end = len(text)
        plain, broken_at = text[start:end], None
        cells: list[str] = []
        position = start
        while '"' in plain and (found := cell.match(text, position)):
            cells.append(found[2] if found[1] is None else found[1].replace('""', '"'))
            position = found.end()
            if text[position : position + 1] in "\n" and (separator == " " or not found[3]):
                end = position
                break
        else:
            broken_at = len(cells) if '"' in plain else None
            cells = plain.replace('"', "").split(separator)
            cells = list(filter(None, cells)) if separator == " " else cells
        yield Record(line, start, end + 1, list(map(str.strip, cells)), broken_at)
        line += text.count("\n", start, end) + 1
        start = end + 1


def quote_error(record: Record, header: Header) -> KoraError:
    name = dict(enumerate(header.names)).get(record.broken_at or 0)
    column = f', column "{name}"' if name else ""
    problem = "an unclosed quote, or text after a closing quote"
    return KoraError(f"{header.source}, line {record.line}{column}: {problem}", hint=QUOTE_HINT)


def find_layout(path: FilePath, request: Request) -> Layout:
    """The header is the first line that names the spec's columns, which also settles the separator."""
    name, options = os.fspath(path), request.spec.data
    text = read_text(path, options.encoding, HEAD_BYTES)
    text = "\n".join(text.split("\n", SEARCHED_ROWS)[:SEARCHED_ROWS])
    if stated := _SEPARATOR_LINE.match(text):
        separators = stated[1]
    else:
        separators = (options.separator or "") + "".join(mark for mark in SEPARATORS if mark in text)

    def split_by(separator: str) -> tuple[tuple[int, ...], str, Top, list[Record]]:
        """First, how well it splits the file."""
        rows = records(text, separator, stated.end() if stated else 0)
        if not (filled := [row for row in rows if any(row.cells)]):
            raise KoraError(f"{name} is empty: it has no header and no rows")
        top = find_top([row.cells for row in filled], request.names, options.columns)
        first, *below = filled[top.row :]
        width = len(_names(text, first, below, separator))
        agreeing = sum(len(row.cells) == width > 1 for row in below)
        is_named = top.named or (width == len(options.columns) > 1) * width
        return (is_named, top.is_full, agreeing, width), separator, top, filled[top.row :]

    found = max(map(split_by, dict.fromkeys(separators or ",")), key=itemgetter(0))
    named, _, _, width = found[0]
    if not named and width == 1:  # spaces also stand inside names, so they come last
        spaced = split_by(" ")
        named, _, agreeing, _ = spaced[0]
        found = spaced if agreeing and (named or not spaced[2].is_header or not request.names) else found
    _, separator, top, (first, *below) = found
    place = f", line {first.line}"
    if not top.is_header:
        header = given_header(request.spec, len(first.cells), request.labelled, name, place)
        return Layout(separator, header, first.start, [row.cells for row in (first, *below)], first.line - 1)
    header = Header(_names(text, first, below, separator), name, place)
    if first.broken_at is not None:
        raise quote_error(first, header)
    lines_above = text.count("\n", 0, first.end - 1) + 1
    return Layout(separator, header, first.end, [row.cells for row in below], lines_above)


def _names(text: str, header: Record, below: Sequence[Record], separator: str) -> list[str]:
    """The names, made as many as the cells of every row where a program's habit explains the difference."""
    names = header.cells
    widths = {len(record.cells) for record in islice(below, _ROWS_THAT_SHOW_A_HABIT)}
    width = widths.pop() if len(widths) == 1 else len(names)
    if width == len(names) - 1 and names[0] == "#" and separator == " ":
        return names[1:]  # numpy's savetxt writes the header as a comment
    if width < len(names):
        return names if any(names[width:]) else names[:width]  # a separator ends the header
    if width == len(names) or len(below) < 2:
        return names
    if not any(cell for record in below for cell in record.cells[len(names) :]):
        return names + [""] * (width - len(names))  # a separator ends each row
    is_quoted = all(text[record.start] == '"' for record in (header, *below))
    # After a comma, the extra cell could as well be a decimal part.
    is_numbered = separator != "," and all(record.cells[0] == str(n) for n, record in enumerate(below, 1))
    if width == len(names) + 1 and (is_quoted or is_numbered):
        return ["", *names]  # R's write.table gives its row names no header
    return names
