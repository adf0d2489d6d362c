"""CSV and TSV files, in every form that people save them.

Arrow splits the rows, once they follow RFC 4180; most do as they are saved. Left to infer types it would
misread labels and codes, so it keeps every cell as text, except in the columns that are wanted as numbers and
start with plain ones. The usual file needs none of `pyarrow.compute`, which is slow to import.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from kora_dsl.diagnostics import FilePath, KoraError, counted
from kora_dsl.runner import Runner
from kora_dsl.table import spelling, timeline
from kora_dsl.table.arrow import as_array, as_mask, coded_text, one_value, parsed_numbers
from kora_dsl.table.cells import Numbers
from kora_dsl.table.identifiers import source_named, words_of
from kora_dsl.table.numeric import Notation, notation_of
from kora_dsl.table.sources.files import Content, read_text, read_utf8
from kora_dsl.table.sources.grid import FIRST_ROWS, Grid, Request, role_columns
from kora_dsl.table.sources.layout import QUOTE_HINT, Layout, Record, find_layout, quote_error, records

_PIECE_BYTES, _PIECE_BYTES_FOR_A_COLUMN = 1 << 21, 1 << 12
_LONGEST_BLOCK = 2**31 - 1
_NUMBERS, _TEXT, _REPEATED_TEXT = pa.float64(), pa.string(), pa.dictionary(pa.int32(), pa.string())
_CELLS_BY_CHANCE = 6  # a note of two lines may well have a comma or two in each


class _Body(NamedTuple):
    """The rows below the header, in UTF-8."""

    content: Content
    start: int
    separator: str
    may_span_lines: bool


def delimited_grid(path: FilePath, request: Request) -> Grid:
    layout, options = find_layout(path, request), request.spec.data
    mark = _shown_mark(layout)
    notation = notation_of(options.missing, options.decimal, mark)
    split = partial(_split, notation=notation, jobs=request.jobs)
    all_text = [_TEXT] * len(layout.header.names)
    guesses = dict.fromkeys(map(tuple, (_likely_types(layout, request, notation), all_text)))
    tries = ((body, split(body, types)) for body in _bodies(path, request, layout) for types in guesses)
    body, table = next((body, table) for body, table in tries if table is not None)

    @cache
    def texts() -> pa.Table:
        return table if table.schema.types == all_text else split(body, all_text)

    is_full = request.keeps_empty_rows(layout.header.names) or any(map(_is_full, table.itercolumns()))
    filled = None if is_full else _filled_rows(texts())

    def kept(values: Any) -> Any:
        return values if filled is None else values.filter(filled)

    def converted(values: pa.ChunkedArray) -> Any:
        if values.type == _NUMBERS:
            return parsed_numbers(kept(values))
        return coded_text(kept(values)) if values.type == _REPEATED_TEXT else kept(values)

    columns = request.runner_for(table.num_rows).map_here(converted, table.columns)
    grid = Grid(
        layout.header,
        len(kept(table[0])),
        lambda at: kept(texts()[at]) if isinstance(columns[at], Numbers | None) else columns[at],
        lambda row: f"line {next(islice(_rows(path, request, layout), row, None)).line}",
        mark,
        is_sheet=True,
        parsed={at: column for at, column in enumerate(columns) if isinstance(column, Numbers)},
    )
    if body.may_span_lines and body.content[:].count(b"\n") >= table.num_rows:
        _refuse_swallowed_rows(kept(texts()), layout.separator, grid)
    return grid


def _bodies(path: FilePath, request: Request, layout: Layout) -> Iterator[_Body]:
    """Each takes longer to make than the last: the file itself, its text, and its cells written anew."""
    separator = layout.separator
    spans_lines = "\n" in "".join(chain.from_iterable(layout.sample))
    if separator.isascii() and separator != " " and len(layout.header.names) > 1 and not spans_lines:
        content = read_utf8(path, request.spec.data.encoding)
        lines = rb"(?:\xef\xbb\xbf)*(?:[^\r\n]*+(?>\r\r\n|\r\n?|\n|\Z)){%d}" % layout.lines_above
        if content[-1:] != b"\x1a" and (above := re.match(lines, content)):
            yield _Body(content, above.end(), separator, False)
    text = _text(path, request)[layout.start :].encode()
    if separator == " ":
        text = re.sub(rb"  +", b" ", text).replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ")
    if separator.isascii() and not (separator == " " and b'"' in text):
        yield _Body(text, 0, separator, b'"' in text)
    quoted = ([cell.replace('"', '""') for cell in row.cells] for row in _rows(path, request, layout))
    yield _Body("\n".join('"' + '","'.join(cells) + '"' for cells in quoted).encode(), 0, ",", True)


def _text(path: FilePath, request: Request) -> str:
    return read_text(path, request.spec.data.encoding).rstrip("\x1a\n")


def _rows(path: FilePath, request: Request, layout: Layout) -> Iterator[Record]:
    """Slow, but it knows the lines, and what is wrong with a row."""
    width, keeps_empty = len(layout.header.names), request.keeps_empty_rows(layout.header.names)
    for record in records(_text(path, request), layout.separator, layout.start):
        if record.broken_at is not None:
            raise quote_error(record, layout.header)
        if any(record.cells) and len(record.cells) != width:
            raise _width_error(record, layout)
        if any(record.cells) or (keeps_empty and max(len(record.cells), 1) == width):
            yield record


def _likely_types(layout: Layout, request: Request, notation: Notation) -> list[pa.DataType]:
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
        texts |= {at for at in wanted if source_named(words_of(header.names[at])) is not None}
    first = [row for row in layout.sample[:FIRST_ROWS] if len(row) == len(header.names)]
    plain = re.compile(rf"[-+]?[0-9]*[{notation.mark}]?[0-9]+([eE][-+]?[0-9]+)?")
    types = [_TEXT] * len(header.names)
    for position in wanted:
        cells = list({row[position] for row in first} - notation.numeric_gaps)
        if position not in texts and not notation.doubts_point and all(map(plain.fullmatch, cells)):
            types[position] = _NUMBERS if cells else _TEXT
        elif len(cells) < len(first) and not timeline.are_dates(cells):
            types[position] = _REPEATED_TEXT
    return types


def _split(
    body: _Body, types: Sequence[pa.DataType], notation: Notation, jobs: int | None
) -> pa.Table | None:
    """None if a row is not standard or has too few or too many cells, or a cell is of another type."""
    names = list(map(str, range(len(types))))
    parsing = pyarrow.csv.ParseOptions(
        delimiter=body.separator, newlines_in_values=body.may_span_lines, ignore_empty_lines=len(types) > 1
    )
    converting = pyarrow.csv.ConvertOptions(
        column_types=dict(zip(names, types, strict=True)),
        null_values=[space + gap for gap in notation.numeric_gaps for space in ("", " ")],
        decimal_point=notation.mark,
        check_utf8=False,
    )

    def split_piece(piece: pa.Buffer) -> pa.Table:
        if not _is_standard(piece, body):
            raise pa.ArrowInvalid("not RFC 4180")
        block = min(piece.size + 1, _LONGEST_BLOCK)
        reading = pyarrow.csv.ReadOptions(column_names=names, block_size=block, use_threads=False)
        table = pyarrow.csv.read_csv(pa.BufferReader(piece), reading, parsing, converting)
        table.validate(full=True)  # as UTF-8, and of a dictionary only its values
        return table

    pieces = list(_pieces(body, max(_PIECE_BYTES, len(types) * _PIECE_BYTES_FOR_A_COLUMN)))
    if not pieces:
        return pa.Table.from_batches([], pa.schema(zip(names, types, strict=True)))
    try:
        return pa.concat_tables(Runner(jobs).map_here(split_piece, pieces))
    except pa.ArrowInvalid:
        return None


def _pieces(body: _Body, size: int) -> Iterator[pa.Buffer]:
    """Runs of whole rows, each for one thread."""
    content, start = body.content, body.start
    while start < len(content):
        end = content.find(b"\n", start + size) + 1 or len(content)
        quotes = content[start:end].count(b'"') if body.may_span_lines else 0
        while quotes % 2 and end < len(content):  # the line ends inside a cell
            line, end = end, content.find(b"\n", end) + 1 or len(content)
            quotes += content[line:end].count(b'"')
        yield pa.py_buffer(content)[start:end]
        start = end


def _is_standard(piece: pa.Buffer, body: _Body) -> bool:
    """Arrow would pass over a NUL or a faulty quote in silence, and drop a byte order mark."""
    if piece[:3] == pa.py_buffer(codecs.BOM_UTF8):
        return False
    octets = np.frombuffer(piece, np.uint8)
    if octets.min() and _quotes_enclose_cells(octets, body.separator, body.may_span_lines):
        return True
    if not body.may_span_lines:
        return False
    import pyarrow.compute as pc

    # A cell with no quotes around it may hold one, as in 12" pipe.
    edge = rf"\x{ord(body.separator):02x}\n"
    cell = rf'(?:"(?:[^"]|"")*"| *(?:[^ "{edge}][^{edge}]*)?)'
    return bool(pc.match_substring_regex(one_value(piece), rf"^{cell}(?:[{edge}]{cell})*$")[0].as_py())


def _quotes_enclose_cells(octets: NDArray[np.uint8], separator: str, may_span_lines: bool) -> bool:
    """Do the quotes pair up, with no text just outside a pair?"""

    def bits(character: str) -> NDArray[np.uint8]:
        """One for each byte, which is three times as quick as a regular expression."""
        return np.packbits(octets == ord(character), bitorder="little")

    if not (quotes := bits('"')).any():
        return True
    inside = quotes.copy()  # after an odd number of quotes: first in each eight bits, then across them
    for shift in 1, 2, 4:
        inside ^= inside << shift
    inside[1:] ^= np.bitwise_xor.accumulate(inside[:-1] >> 7) * np.uint8(255)
    line_ends = bits("\n") | bits("\r")
    text_outside = ~(inside | quotes | line_ends | bits(separator))
    text_outside[-1] &= 255 >> -len(octets) % 8  # less the bits past the end
    beside = text_outside << 1 | text_outside >> 1
    beside[1:] |= text_outside[:-1] >> 7
    beside[:-1] |= text_outside[1:] << 7
    if not may_span_lines and (inside & line_ends).any():
        return False
    return not (beside & quotes).any() and not inside[-1] >> 7


def _is_full(column: pa.ChunkedArray) -> bool:
    """Is it plain at a glance that no cell is empty?"""
    if column.type != _REPEATED_TEXT:
        return bool(column.type == _NUMBERS and not column.null_count)
    return all(text.strip() for chunk in column.chunks for text in chunk.dictionary.to_pylist())


def _filled_rows(texts: pa.Table) -> pa.ChunkedArray | None:
    """Those that have something in some cell. None if all have."""
    import pyarrow.compute as pc

    filled = None
    for column in texts.itercolumns():
        has_text = pc.binary_length(pc.utf8_trim_whitespace(column)).cast(pa.bool_())
        filled = has_text if filled is None else pc.or_(filled, has_text)
        if pc.all(filled, min_count=0).as_py():
            return None
    return filled


def _refuse_swallowed_rows(table: pa.Table, separator: str, grid: Grid) -> None:
    """Two stray quotes in one column, such as ditto marks, make one cell of the rows between them."""
    import pyarrow.compute as pc

    width = table.num_columns
    for name, column in zip(grid.header.names, table.itercolumns(), strict=True):
        if not (has_lines := as_mask(pc.match_substring(column, "\n"))).any():
            continue
        separators = as_array(pc.count_substring(column, separator), 0)
        for row in np.flatnonzero(has_lines & (separators >= max(1, width - 1))).tolist():
            lines = separator.join(other[row].as_py() for other in table.itercolumns()).split("\n")
            if len(lines) * width > _CELLS_BY_CHANCE and all(x.count(separator) == width - 1 for x in lines):
                problem = f"an unclosed quote makes one cell of {len(lines):,} rows"
                raise KoraError(f"{grid.cell(row, name)}: {problem}", hint=QUOTE_HINT)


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
