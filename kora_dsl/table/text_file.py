"""CSV and TSV files, in every form that people save them."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Iterator
from itertools import chain

from kora_dsl.diagnostics import FilePath, KoraError, counted
from kora_dsl.table import spelling
from kora_dsl.table.cells import Cells, Grid, Numbers, code_items
from kora_dsl.table.header import Request
from kora_dsl.table.layout import Layout, close_quotes, decode, read_bytes, splitter
from kora_dsl.table.numeric import notation_of, plain_numbers

_QUOTE_HINT = 'put a quote at each end of the cell, and write a quote inside it as ""'
_SAMPLED_ROWS = 100
_CELLS_BY_CHANCE = 6  # a note of two lines may well have a comma or two in each


def shown_mark(layout: Layout) -> str | None:
    """The decimal mark of the file's first rows."""
    if layout.separator == ",":
        text = "".join(chain.from_iterable(layout.sample))
        if "," not in text:
            return "." if "." in text else None
    otherwise = spelling.EITHER_MARK if layout.separator == ";" else None
    return spelling.common_mark(chain.from_iterable(layout.sample), otherwise)


def text_grid(path: FilePath, layout: Layout, request: Request) -> Grid:
    name, shown, width = os.fspath(path), shown_mark(layout), len(layout.header)
    lines: list[int] = []
    all_texts: list[str] = []
    for line, row in records(path, layout, request.keeps_empty_rows(layout.header)):
        lines.append(line)
        all_texts += row
    notation = notation_of(request.spec.data.missing, request.spec.data.decimal, shown)
    wanted = request.wanted(layout.header, name)

    def cells(position: int) -> Cells:
        """Coding pays only where values repeat. It alone shows a `missing` text, or the header again."""
        texts = all_texts[position::width]
        if (
            wanted.get(position)
            and 2 * len(set(texts[:_SAMPLED_ROWS])) > _SAMPLED_ROWS
            and not notation.gap_texts
            and not spelling.is_number(layout.header[position])
            and (numbers := plain_numbers(texts, notation)) is not None
        ):
            return Numbers(numbers)
        return code_items(texts)

    return Grid(name, layout.header, len(lines), cells, lambda row: f"line {lines[row]}", shown)


def records(path: FilePath, layout: Layout, keep_empty: bool) -> Iterator[tuple[int, list[str]]]:
    """Each row of data, after the line on which it starts. With `keep_empty`, a row of empty cells is one."""
    name, width = os.fspath(path), len(layout.header)
    text = decode(read_bytes(path), layout.encoding, name)
    body = "".join(text.split("\n", layout.skipped_lines)[layout.skipped_lines :]).rstrip("\x1a\n")
    reader = splitter(_lines(close_quotes(body, layout.separator)), layout.separator)
    line = layout.skipped_lines + 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                if len(row) != width:
                    raise _width_error(len(row), layout, f"{name}, line {line}")
                if layout.skipped_lines + reader.line_num > line:
                    _refuse_swallowed_rows(row, layout, f"{name}, line {line}")
                yield line, row
            elif keep_empty and max(len(row), 1) == width:
                yield line, [""] * width
            line = layout.skipped_lines + reader.line_num + 1
    except csv.Error:
        raise _quote_error(text.split("\n", line)[line - 1], layout, f"{name}, line {line}") from None


def _lines(text: str) -> Iterator[str]:
    """A `StringIO` takes four bytes for each character, so it gets a piece at a time."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + 100_000) + 1 or len(text)
        yield from io.StringIO(text[start:end])
        start = end


def _refuse_swallowed_rows(row: list[str], layout: Layout, place: str) -> None:
    """Two stray quotes in one column, such as ditto marks, make one cell of the rows between them."""
    lines = layout.separator.join(row).split("\n")
    is_clear = len(lines) * len(row) > _CELLS_BY_CHANCE and len(row) > 1
    if is_clear and all(line.count(layout.separator) == len(row) - 1 for line in lines):
        column = next(name for name, cell in zip(layout.header, row, strict=True) if "\n" in cell)
        raise KoraError(
            f'{place}, column "{column}": an unclosed quote makes one cell of {len(lines):,} rows',
            hint=_QUOTE_HINT,
        )


def _quote_error(line: str, layout: Layout, place: str) -> KoraError:
    pieces = map(str.strip, line.split(layout.separator))
    for name, piece in zip(layout.header, pieces, strict=False):
        if piece.startswith('"') and (piece.count('"') % 2 or not piece.endswith('"')):
            place += f', column "{name}"'
            break
    return KoraError(
        f"{place}: an unclosed quote, or text after a closing quote",
        hint=_QUOTE_HINT,
    )


def _width_error(cells: int, layout: Layout, place: str) -> KoraError:
    width = len(layout.header)
    counts = f"it has {counted(cells, 'cell')}, and the header has {width}"
    if cells < width:
        return KoraError(
            f'{place}, column "{layout.header[cells]}": the row is short: {counts}',
            hint="leave a cell empty for a gap, and delete a line that is not a row of data",
        )
    return KoraError(
        f"{place}, column {width + 1}: the row is long: {counts}",
        hint=f'put quotes around a cell that holds "{layout.separator}"',
    )
