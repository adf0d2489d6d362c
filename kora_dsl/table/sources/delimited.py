"""CSV and TSV files, in every form that people save them.

Arrow splits the rows. Left to infer types it would misread labels and codes, so it keeps every cell as text,
except in the columns that are wanted as numbers and start with plain ones. The usual file needs none of
`pyarrow.compute`, which is slow to import.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from kora_dsl.diagnostics import FilePath, KoraError, counted
from kora_dsl.table import identifiers, spelling, timeline
from kora_dsl.table.arrow import as_mask, coded_text, one_value, parsed_numbers
from kora_dsl.table.numeric import Notation, notation_of
from kora_dsl.table.sources.files import Content, read_text, read_utf8
from kora_dsl.table.sources.grid import Grid, Request, role_columns
from kora_dsl.table.sources.layout import QUOTE_HINT, Layout, Record, find_layout, quote_error, records

# Arrow splits a block at a time. One that fits the cache is quickest, but no row may be longer than one.
_BLOCK_BYTES, _BLOCK_BYTES_FOR_A_COLUMN = 1 << 20, 1 << 12
_LONGEST_BLOCK = 2**31 - 1
_TRIAL_ROWS = 50
_NUMBERS, _REPEATED_TEXT = pa.float64(), pa.dictionary(pa.int32(), pa.string())
_CELLS_BY_CHANCE = 6  # a note of two lines may well have a comma or two in each


class _Body(NamedTuple):
    """Rows that follow RFC 4180, as Arrow assumes. It would pass over a faulty quote in silence."""

    content: pa.Buffer
    separator: str
    may_span_lines: bool
    least_block: int = _BLOCK_BYTES


def delimited_grid(path: FilePath, request: Request) -> Grid:
    layout, options = find_layout(path, request), request.spec.data
    width, keeps_empty = len(layout.header.names), request.keeps_empty_rows(layout.header.names)
    mark = _shown_mark(layout)
    notation = notation_of(options.missing, options.decimal, mark)

    def text() -> str:
        return read_text(path, options.encoding).rstrip("\x1a\n")

    def rows() -> Iterator[Record]:
        """Slow, but it knows the lines, and what is wrong with a row."""
        for record in records(text(), layout.separator, layout.start):
            if record.broken_at is not None:
                raise quote_error(record, layout.header)
            if any(record.cells) and len(record.cells) != width:
                raise _width_error(record, layout)
            if any(record.cells) or (keeps_empty and max(len(record.cells), 1) == width):
                yield record

    def split(types: Mapping[int, pa.DataType]) -> pa.Table | None:
        return body and _split(body, width, request.jobs, types, notation)

    body = _body_as_saved(read_utf8(path, options.encoding), layout) or _tidied_body(text(), layout)
    types = _likely_types(layout, request, notation)
    if not types or (table := split(types)) is None:
        types, table = {}, split({})
    if table is None:
        lines = ('"' + '","'.join([cell.replace('"', '""') for cell in row.cells]) + '"' for row in rows())
        body = _Body(pa.py_buffer("\n".join(lines).encode()), ",", True, _LONGEST_BLOCK)
        table = split({})
    assert body is not None and table is not None
    texts: Callable[[], pa.Table] = cache(lambda: split({}) if types else table)
    filled = None if keeps_empty or any(map(_is_full, table.itercolumns())) else _filled_rows(texts())

    def kept(values: Any) -> Any:
        return values if filled is None else values.filter(filled)

    @cache
    def column(position: int) -> Any:
        values = kept((texts() if types.get(position) == _NUMBERS else table)[position])
        return coded_text(values) if values.type == _REPEATED_TEXT else values

    numeric = [position for position, kind in types.items() if kind == _NUMBERS]
    grid = Grid(
        layout.header,
        len(kept(table[0])),
        column,
        lambda row: f"line {next(islice(rows(), row, None)).line}",
        mark,
        is_sheet=True,
        parsed={at: numbers for at in numeric if (numbers := parsed_numbers(kept(table[at])))},
    )
    if body.may_span_lines:
        _refuse_swallowed_rows(kept(texts()), layout.separator, grid)
    return grid


def _body_as_saved(content: Content, layout: Layout) -> _Body | None:
    """The usual file, in which each row is a line, needs no copy."""
    if len(layout.header.names) == 1 or layout.separator == " " or not layout.separator.isascii():
        return None
    above = re.match(
        rb"(?:\xef\xbb\xbf)*(?:[^\r\n]*+(?>\r\r\n|\r\n?|\n|\Z)){%d}" % layout.lines_above, content
    )
    assert above is not None
    rows = pa.py_buffer(content)[above.end() :]
    is_standard = content.find(b'"', above.end()) < 0 or _is_standard(rows, layout.separator, r'[^"\r\n]')
    return _Body(rows, layout.separator, False) if is_standard and content[-1:] != b"\x1a" else None


def _tidied_body(text: str, layout: Layout) -> _Body | None:
    rows, separator = text[layout.start :].encode(), layout.separator
    is_quoted = b'"' in rows
    if not separator.isascii() or (is_quoted and separator == " "):
        return None
    if separator == " ":
        rows = re.sub(rb"  +", b" ", rows).replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ")
    content = pa.py_buffer(rows)
    return (
        _Body(content, separator, is_quoted)
        if not is_quoted or _is_standard(content, separator, '[^"]')
        else None
    )


def _is_standard(rows: pa.Buffer, separator: str, quotable: str) -> bool:
    import pyarrow.compute as pc

    edge = rf"\x{ord(separator):02x}\r\n"
    cell = rf'(?:"(?:{quotable}|"")*"| *(?:[^ "{edge}][^{edge}]*)?)'
    return bool(pc.match_substring_regex(one_value(rows), rf"^{cell}(?:[{edge}]{cell})*$")[0].as_py())


def _likely_types(layout: Layout, request: Request, notation: Notation) -> dict[int, pa.DataType]:
    """For the columns that will be read. It is only a guess, for speed: their text can still be had."""
    spec, header = request.spec, layout.header
    found = header.locate(request.names)
    texts = {found.get(name) for name in role_columns(spec) if name not in (spec.weight, spec.time)}
    if declared := spec.signals or (spec.needed_inputs if spec.is_model else spec.features):
        names = [*(feature.column for feature in declared), *role_columns(spec)]
        wanted = {found[name] for name in names if name in found}
        texts |= {found.get(feature.column) for feature in declared if not feature.kind.is_numeric}
    else:
        wanted = set(range(len(header.names)))
        texts |= {position for position, name in enumerate(header.names) if identifiers.is_source(name)}
    first = [row for row in layout.sample[:_TRIAL_ROWS] if len(row) == len(header.names)]
    plain = re.compile(rf"[-+]?[0-9]*[{notation.mark}]?[0-9]+([eE][-+]?[0-9]+)?")
    types = {}
    for position in wanted:
        cells = list({row[position] for row in first} - notation.numeric_gaps)
        if position not in texts and not notation.doubts_point and all(map(plain.fullmatch, cells)):
            types[position] = _NUMBERS if cells else pa.string()
        elif len(cells) < 0.95 * len(first) and not timeline.are_dates(cells):
            types[position] = _REPEATED_TEXT
    return types


def _split(
    body: _Body, width: int, jobs: int | None, types: Mapping[int, pa.DataType], notation: Notation
) -> pa.Table | None:
    """None if a row has too few or too many cells or is longer than a block, or a cell is of another type."""
    names = list(map(str, range(width)))
    gaps = notation.numeric_gaps
    block = min(max(body.least_block, width * _BLOCK_BYTES_FOR_A_COLUMN), _LONGEST_BLOCK)
    use_threads = jobs != 1 and body.content.size > 4 * block
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(body.content if body.content.size else b"\n"),
            pyarrow.csv.ReadOptions(column_names=names, block_size=block, use_threads=use_threads),
            pyarrow.csv.ParseOptions(
                delimiter=body.separator,
                newlines_in_values=body.may_span_lines,
                ignore_empty_lines=width > 1 or not body.content.size,
            ),
            pyarrow.csv.ConvertOptions(
                column_types={name: types.get(at, pa.string()) for at, name in enumerate(names)},
                null_values=[space + gap for gap in gaps for space in ("", " ")] if types else [""],
                strings_can_be_null=not types,
                decimal_point=notation.mark,
            ),
        )
    except pa.ArrowInvalid:
        return None


def _is_full(column: pa.ChunkedArray) -> bool:
    """Is it plain at a glance that no cell is empty?"""
    if column.type != _REPEATED_TEXT:
        return bool(column.type == _NUMBERS and not column.null_count)
    return all(text.strip() for chunk in column.chunks for text in chunk.dictionary.to_pylist())


def _filled_rows(texts: pa.Table) -> pa.ChunkedArray | None:
    """Those that have something in some cell. None if all have."""
    import pyarrow.compute as pc

    empty = None
    for column in texts.itercolumns():
        blank = pc.or_kleene(column.is_null(), pc.utf8_is_space(column))
        empty = blank if empty is None else pc.and_(empty, blank)
        if not pc.any(empty).as_py():
            return None
    return pc.invert(empty)


def _refuse_swallowed_rows(table: pa.Table, separator: str, grid: Grid) -> None:
    """Two stray quotes in one column, such as ditto marks, make one cell of the rows between them."""
    import pyarrow.compute as pc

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
