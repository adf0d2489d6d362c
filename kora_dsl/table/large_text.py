"""Splits a large, regular text file in duckdb, which does it several times faster than Python.

It gives exactly what `text_file` would, and declines any file on which the two could differ.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from kora_dsl.diagnostics import FilePath
from kora_dsl.table import spelling
from kora_dsl.table.cells import Cells, Grid, as_coded, cells_of_array, coded
from kora_dsl.table.database import Columns, connect, fetch, literal
from kora_dsl.table.header import Request
from kora_dsl.table.layout import Layout
from kora_dsl.table.numeric import Notation, notation_of
from kora_dsl.table.text_file import records, shown_mark

_CHUNK_BYTES = 1 << 22
_ATTEMPTS = 8
_READ_DIFFERENTLY = (b"\0", b'  "', b'" "', b"+-")
_DIGITS_JOINED = re.compile(rb"_(?<=\d_)\d")  # duckdb reads 1_000 as a number


@contextmanager
def large_text_grid(path: FilePath, layout: Layout, request: Request) -> Iterator[Grid | None]:
    separators = _count_separators(path, layout)
    if separators is None:
        yield None
        return
    with connect(path, request.jobs) as (connection, file):
        try:
            grid = _load(_Scanner(connection, file, layout), path, layout, request, separators)
        except duckdb.Error:
            grid = None
        yield grid


def _count_separators(path: FilePath, layout: Layout) -> int | None:
    """Those below the header, or None if the file has something that duckdb reads its own way."""
    separator = layout.separator.encode()
    if not layout.encoding.startswith("utf-8") or separator not in b",;|\t" or len(layout.header) < 2:
        return None
    empty_row = re.compile(b'\n[%b" ]+\r?\n' % separator)
    digits = rb"[-+.,\deE]".replace(separator, b"")
    underscored = re.compile(
        rb'[\n%b][ "]*+%b*+(?:_%b++)++[ "]*+[\r\n%b]' % (separator, digits, digits, separator)
    )
    count = 0
    with Path(path).open("rb") as file:
        if any(b"\r" in line[:-2] for line in islice(file, layout.skipped_lines)):
            return None
        while chunk := file.read(_CHUNK_BYTES) + file.readline():
            # One byte is quicker to find than several.
            if any(odd[:1] in chunk and odd in chunk for odd in _READ_DIFFERENTLY):
                return None
            lines = b"\n%b\n" % chunk
            if empty_row.search(lines) or (_DIGITS_JOINED.search(chunk) and underscored.search(lines)):
                return None
            count += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == separator[0]))
    return count


def _listed(positions: Iterable[int]) -> str:
    return ", ".join(f"c{position}" for position in positions)


class _Scanner:
    def __init__(self, connection: duckdb.DuckDBPyConnection, file: str, layout: Layout) -> None:
        self.connection, self._file, self._layout = connection, file, layout

    def _scan(self, numeric: Collection[int] = (), options: str = "") -> str:
        layout = self._layout
        types = ("DOUBLE" if position in numeric else "VARCHAR" for position in range(len(layout.header)))
        columns = ", ".join(f"'c{position}': '{sql_type}'" for position, sql_type in enumerate(types))
        return f"""read_csv(
            {self._file}, columns = {{{columns}}}, delim = {literal(layout.separator)}, {options}
            skip = {layout.skipped_lines}, header = false, auto_detect = false, strict_mode = true,
            quote = '"', escape = '"', compression = 'none', hive_partitioning = false)"""

    def _count(self, query: str) -> int:
        return int(self.connection.execute(query).fetchall()[0][0] or 0)

    def copy_texts(self, positions: Collection[int]) -> int:
        """Make the table `texts`, and give the number of rows."""
        return self._count(f"CREATE TABLE texts AS SELECT {_listed(positions) or 'NULL'} FROM {self._scan()}")

    def fetch_numbers(
        self, positions: list[int], mark: str, gaps: Collection[str]
    ) -> dict[int, NDArray[Any]]:
        """Those that hold only plain numbers and gaps. It is a scan apart, as NA is text elsewhere."""
        nulls = [literal(gap) for gap in gaps if self._layout.separator not in gap and '"' not in gap]
        options = f"decimal_separator = '{mark}', nullstr = [{', '.join(nulls)}],"
        attempts = _ATTEMPTS
        while positions and attempts:
            try:
                arrays = fetch(self.connection, _listed(positions), self._scan(set(positions), options))
                # Gaps are masked, so NaN is a word such as "Nan", which duckdb alone takes for a number.
                return {
                    p: array for p, array in zip(positions, arrays, strict=True) if not np.isnan(array).any()
                }
            except duckdb.Error as error:
                if not (culprits := re.findall(r'converting column "c(\d+)"', str(error))):
                    raise
                positions = [position for position in positions if str(position) not in culprits]
                attempts -= 1
        return {}

    def separators_in_cells(self) -> int:
        """Those in a row that may be several rows, joined by stray quotes, do not count."""
        joined = _listed(range(len(self._layout.header)))
        count = f"strlen(line) - strlen(replace(line, {literal(self._layout.separator)}, ''))"
        lines = f"SELECT concat({joined}) AS line FROM {self._scan()}"
        is_one_row = f"{count} < {len(self._layout.header) - 1} OR NOT contains(line, chr(10))"
        return self._count(f"SELECT sum({count}) FROM ({lines}) WHERE {is_one_row}")


def _load(
    scanner: _Scanner, path: FilePath, layout: Layout, request: Request, separators: int
) -> Grid | None:
    name, shown, options = os.fspath(path), shown_mark(layout), request.spec.data
    notation = notation_of(options.missing, options.decimal, shown)
    wanted = request.wanted(layout.header, name)
    likely = [
        position for position in wanted if wanted[position] and _starts_numeric(layout, position, notation)
    ]
    numbers = scanner.fetch_numbers(likely, notation.mark, spelling.GAP_WORDS | notation.gap_texts)
    texts = {position: f"c{position}" for position in wanted if position not in numbers}
    rows = scanner.copy_texts(texts)
    # duckdb passes over empty cells at the end of a long row, and over rows after a quote in the title.
    surplus = separators - rows * (len(layout.header) - 1)
    if surplus and surplus != scanner.separators_in_cells():
        return None
    text_columns = Columns(scanner.connection, "texts", rows, {}, texts)

    def cells(position: int) -> Cells:
        if position in numbers:
            return cells_of_array(numbers.pop(position))
        found = as_coded(text_columns.cells(position))
        return coded([spelling.with_newlines(str(value)) for value in found.values[:-1]], found.codes)

    def place(row: int) -> str:
        return f"line {next(islice(records(path, layout, keep_empty=False), row, None))[0]}"

    return Grid(name, layout.header, rows, cells, place, shown)


def _starts_numeric(layout: Layout, position: int, notation: Notation) -> bool:
    first = (row[position].strip() for row in layout.sample if position < len(row))
    filled = (text for text in first if text not in spelling.GAP_WORDS and text not in notation.gap_texts)
    if notation.doubts_point:
        return all(text.lstrip("-").isdigit() for text in list(filled) or [""])
    return spelling.is_number(next(filled, ""))
