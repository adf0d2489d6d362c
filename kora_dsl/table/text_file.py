"""CSV and TSV files."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Sequence
from itertools import chain, islice

from kora_dsl.diagnostics import KoraError
from kora_dsl.table import spelling
from kora_dsl.table.cells import Grid, code_items
from kora_dsl.table.layout import FilePath, Layout, close_quotes, decode, read_bytes, splitter

_SAMPLED_CELLS = 5_000


def shown_mark(layout: Layout) -> str | None:
    if layout.separator == "," and not any("," in "".join(row) for row in layout.sample):
        return "." if any("." in "".join(row) for row in layout.sample) else None
    return spelling.common_mark(set(islice(chain.from_iterable(layout.sample), _SAMPLED_CELLS)))


def text_grid(path: FilePath, layout: Layout, keep_empty: bool) -> Grid:
    """With `keep_empty`, a row of empty cells is a row of gaps. A blank line is never one."""
    name = os.fspath(path)
    rows, lines = _split(decode(read_bytes(path), layout.encoding, name), layout, name, keep_empty)
    _check_widths(rows, lines, layout, name)
    columns = list(zip(*rows, strict=False)) or [()] * len(layout.header)
    header = layout.header[: len(columns)]
    return Grid(
        name,
        header,
        len(rows),
        lambda position: code_items(columns[position]),
        lambda row: f"line {lines[row]}",
        shown_mark(layout),
    )


def _split(text: str, layout: Layout, name: str, keep_empty: bool) -> tuple[list[list[str]], list[int]]:
    """The rows, and the line on which each starts."""
    body = "".join(text.split("\n", layout.skipped_lines)[layout.skipped_lines :]).removesuffix("\x1a")
    reader = splitter(io.StringIO(close_quotes(body, layout.separator)), layout.separator)
    rows, lines = [], []
    line = layout.skipped_lines + 1
    try:
        for row in reader:
            if any(map(str.strip, row)) or (keep_empty and len(row) == len(layout.header)):
                rows.append(row)
                lines.append(line)
            line = layout.skipped_lines + reader.line_num + 1
    except csv.Error:
        raise _quote_error(text.split("\n", line)[line - 1], layout, f"{name}, line {line}") from None
    return rows, lines


def _quote_error(line: str, layout: Layout, place: str) -> KoraError:
    pieces = [piece.strip() for piece in line.split(layout.separator)]
    position = next(
        (i for i, piece in enumerate(pieces) if piece.startswith('"') and piece.count('"') % 2), None
    )
    if position is not None and position < len(layout.header):
        place += f', column "{layout.header[position]}"'
    return KoraError(
        f"{place}: an unclosed quote, or text after a closing quote",
        hint='put a quote at each end of the cell, and write a quote inside it as ""',
    )


def _check_widths(rows: Sequence[list[str]], lines: Sequence[int], layout: Layout, name: str) -> None:
    """Every row is as wide as the header. Some programs end the header, or every row, with one more separator."""
    widths = set(map(len, rows))
    named = max(position + 1 for position, cell in enumerate(layout.header) if cell)
    expected = len(layout.header)
    if widths <= {expected} or widths == {named}:
        return
    if len(widths) == 1 and widths.pop() > expected and not any("".join(r[expected:]).strip() for r in rows):
        return
    if len(rows[0]) == named:
        expected = named
    row, line = next((row, line) for row, line in zip(rows, lines, strict=True) if len(row) != expected)
    counts = f"it has {len(row)} {'cell' if len(row) == 1 else 'cells'} and the header has {expected} columns"
    if len(row) < expected:
        raise KoraError(
            f'{name}, line {line}, column "{layout.header[len(row)]}": the row is short: {counts}',
            hint="leave a cell empty for a gap; delete a line that is not a row of data",
        )
    raise KoraError(
        f"{name}, line {line}, column {expected + 1}: the row is long: {counts}",
        hint=f'put quotes around a cell that holds "{layout.separator}"',
    )
