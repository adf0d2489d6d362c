"""CSV and TSV files, in every form that people save them.

Arrow splits the rows, and leaves every cell as text: left to infer types, it would misread labels and codes.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kora_dsl.diagnostics import FilePath, KoraError, counted
from kora_dsl.table import spelling
from kora_dsl.table.arrow import as_mask, text_array
from kora_dsl.table.sources.files import read_text
from kora_dsl.table.sources.grid import Grid, Request
from kora_dsl.table.sources.layout import QUOTE_HINT, Layout, Record, find_layout, quote_error, records

_BLOCK_BYTES = 1 << 22  # Arrow splits a block at a time, and no row may be longer than one
_LONGEST_BLOCK = 2**31 - 1
_CELLS_BY_CHANCE = 6  # a note of two lines may well have a comma or two in each


def delimited_grid(path: FilePath, request: Request) -> Grid:
    layout = find_layout(path, request)
    width, keeps_empty = len(layout.header.names), request.keeps_empty_rows(layout.header.names)

    def whole_text() -> str:
        return read_text(path, request.spec.data.encoding).rstrip("\x1a\n")

    def rows() -> Iterator[Record]:
        """Slow, but it knows the lines, and what is wrong with a row."""
        for record in records(whole_text(), layout.separator, layout.start):
            if record.broken_at is not None:
                raise quote_error(record, layout.header)
            if any(record.cells) and len(record.cells) != width:
                raise _width_error(record, layout)
            if any(record.cells) or (keeps_empty and max(len(record.cells), 1) == width):
                yield record

    def place(row: int) -> str:
        return f"line {next(islice(rows(), row, None)).line}"

    body = whole_text()[layout.start :].encode()
    if layout.separator == " " and b'"' not in body:
        body = re.sub(rb"  +", b" ", body).replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ")
    table = _split(body, layout.separator, width, request.jobs) if _is_standard(body, layout) else None
    if table is None:
        body = "\n".join(_standard_line(record.cells or [""]) for record in rows()).encode()
        table = _split(body, ",", width, request.jobs, _LONGEST_BLOCK)
        assert table is not None
    if not keeps_empty:
        table = _without_empty_rows(table)
    grid = Grid(layout.header, len(table), table.column, place, _shown_mark(layout), is_sheet=True)
    if b'"' in body and body.count(b"\n") >= len(table):
        _refuse_swallowed_rows(table, layout.separator, grid)
    return grid


def _is_standard(body: bytes, layout: Layout) -> bool:
    """Does it follow RFC 4180, as Arrow assumes? Arrow would pass over a faulty quote in silence."""
    if b'"' not in body or layout.separator == " " or not layout.separator.isascii():
        return b'"' not in body and layout.separator.isascii()
    edge = rf"\x{ord(layout.separator):02x}\n"
    cell = rf'(?:"(?:[^"]|"")*"| *(?:[^ "{edge}][^{edge}]*)?)'
    return bool(pc.match_substring_regex(text_array([body]), rf"^{cell}(?:[{edge}]{cell})*$")[0].as_py())


def _standard_line(cells: list[str]) -> str:
    return '"' + '","'.join([cell.replace('"', '""') for cell in cells]) + '"'


def _split(
    body: bytes, separator: str, width: int, jobs: int | None, block_bytes: int = _BLOCK_BYTES
) -> pa.Table | None:
    """None if a row has too few or too many cells, or is longer than a block."""
    names = list(map(str, range(width)))
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(body or b"\n"),
            pyarrow.csv.ReadOptions(column_names=names, block_size=block_bytes, use_threads=jobs != 1),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=b'"' in body, ignore_empty_lines=width > 1 or not body
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None


def _without_empty_rows(table: pa.Table) -> pa.Table:
    empty = None
    for column in table.itercolumns():
        blank = pc.or_kleene(column.is_null(), pc.utf8_is_space(column))
        empty = blank if empty is None else pc.and_(empty, blank)
        if not pc.any(empty).as_py():
            return table
    return table.filter(pc.invert(empty))


def _refuse_swallowed_rows(table: pa.Table, separator: str, grid: Grid) -> None:
    """Two stray quotes in one column, such as ditto marks, make one cell of the rows between them."""
    width = table.num_columns
    for name, column in zip(grid.header.names, table.itercolumns(), strict=True):
        for row in np.flatnonzero(as_mask(pc.match_substring(column, "\n"))).tolist():
            if column[row].as_py().count(separator) < max(1, width - 1):
                continue
            lines = separator.join(other[row].as_py() or "" for other in table.itercolumns()).split("\n")
            if len(lines) * width > _CELLS_BY_CHANCE and all(x.count(separator) == width - 1 for x in lines):
                problem = f"an unclosed quote makes one cell of {len(lines):,} rows"
                raise KoraError(
                    f'{grid.name}, {grid.place(row)}, column "{name}": {problem}', hint=QUOTE_HINT
                )


def _shown_mark(layout: Layout) -> str | None:
    """The decimal mark of the file's first rows."""
    if layout.separator == ",":
        text = "".join(chain.from_iterable(layout.sample))
        if "," not in text:
            return "." if "." in text else None
    otherwise = spelling.EITHER_MARK if layout.separator == ";" else None
    return spelling.common_mark(chain.from_iterable(layout.sample), otherwise)


def _width_error(record: Record, layout: Layout) -> KoraError:
    names, cells = layout.header.names, len(record.cells)
    place = f"{layout.header.source}, line {record.line}"
    counts = f"it has {counted(cells, 'cell')}, and the header has {len(names)}"
    if cells < len(names):
        return KoraError(
            f'{place}, column "{names[cells]}": the row is short: {counts}',
            hint="leave a cell empty for a gap, and delete a line that is not a row of data",
        )
    return KoraError(
        f"{place}, column {len(names) + 1}: the row is long: {counts}",
        hint=f'put quotes around a cell that holds "{layout.separator}"',
    )
