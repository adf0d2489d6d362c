"""Splits a large, regular text file in duckdb, which does it several times faster than Python.

It gives exactly what `text_file` would, and declines any file on which the two could differ.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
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

_CHUNK_BYTES = 1 << 18
_ATTEMPTS = 8
_GAP_WORDS = spelling.GAP_WORDS - {""}
_READ_DIFFERENTLY = (b"\0", b'  "', b'" "', b"+-")


@contextmanager
def large_text_grid(path: FilePath, layout: Layout, request: Request) -> Iterator[Grid | None]:
    separators = _count_separators(path, layout)
    if separators is None:
        yield None
        return
    with connect(path, request.jobs) as (connection, file):
        try:
            grid = _load(connection, file, path, layout, request, separators)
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
            if empty_row.search(lines) or (_joins_digits(chunk) and underscored.search(lines)):
                return None
            count += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == separator[0]))
    return count


def _joins_digits(chunk: bytes) -> bool:
    """Is there an underscore between two digits? duckdb reads 1_000 as a number."""
    if b"_" not in chunk:
        return False
    codes = np.frombuffer(chunk, np.uint8)
    is_digit = (codes >= ord("0")) & (codes <= ord("9"))
    return bool((is_digit[:-2] & (codes[1:-1] == ord("_")) & is_digit[2:]).any())


def _listed(positions: Iterable[int]) -> str:
    return ", ".join(f"c{position}" for position in positions)


class _Scanner:
    def __init__(self, connection: duckdb.DuckDBPyConnection, file: str, layout: Layout, mark: str) -> None:
        self.connection, self._file, self._layout, self._mark = connection, file, layout, mark

    def _scan(self, numeric: Collection[int] = (), gaps: Iterable[str] = ("",)) -> str:
        layout = self._layout
        types = ("DOUBLE" if position in numeric else "VARCHAR" for position in range(len(layout.header)))
        columns = ", ".join(f"'c{position}': '{sql_type}'" for position, sql_type in enumerate(types))
        nulls = ", ".join(literal(gap) for gap in gaps if layout.separator not in gap and '"' not in gap)
        return f"""read_csv(
            {self._file}, columns = {{{columns}}}, delim = {literal(layout.separator)},
            decimal_separator = '{self._mark if numeric else "."}', nullstr = [{nulls}],
            skip = {layout.skipped_lines}, header = false, auto_detect = false, strict_mode = true,
            quote = '"', escape = '"', compression = 'none', hive_partitioning = false)"""

    def _count(self, query: str) -> int:
        return int(self.connection.execute(query).fetchall()[0][0] or 0)

    def copy(self, positions: Collection[int], numeric: Collection[int] = ()) -> int:
        """Make the table `cells`, and give the number of rows."""
        selected = _listed(positions) or "NULL"
        return self._count(f"CREATE OR REPLACE TABLE cells AS SELECT {selected} FROM {self._scan(numeric)}")

    def copy_with_numbers(self, positions: Collection[int], numeric: list[int]) -> int | None:
        """The same, or None unless each cell of `numeric` is a plain number or empty."""
        try:
            rows = self.copy(positions, set(numeric))
        except duckdb.ConversionException:
            return None
        has_nan = self._count(f"SELECT count(*) FROM cells WHERE isnan(greatest({_listed(numeric)}))")
        return None if has_nan else rows

    def fetch_numbers(self, positions: list[int], gaps: Collection[str]) -> dict[int, NDArray[Any]]:
        """Those that hold only plain numbers and gaps."""
        attempts = _ATTEMPTS
        while positions and attempts:
            try:
                arrays = fetch(self.connection, _listed(positions), self._scan(set(positions), gaps))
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
    connection: duckdb.DuckDBPyConnection,
    file: str,
    path: FilePath,
    layout: Layout,
    request: Request,
    separators: int,
) -> Grid | None:
    name, shown, options = os.fspath(path), shown_mark(layout), request.spec.data
    notation = notation_of(options.missing, options.decimal, shown)
    scanner = _Scanner(connection, file, layout, notation.mark)
    wanted = request.wanted(layout.header, name)
    numeric = [
        position for position in wanted if wanted[position] and _starts_numeric(layout, position, notation)
    ]
    # One scan does for all columns, unless words mark gaps: those are gaps only among numbers.
    fetched: dict[int, NDArray[Any]] = {}
    spells_gaps = notation.gap_texts or not _GAP_WORDS.isdisjoint(chain.from_iterable(layout.sample))
    rows = scanner.copy_with_numbers(wanted, numeric) if numeric and not spells_gaps else None
    if rows is None:
        fetched, numeric = scanner.fetch_numbers(numeric, spelling.GAP_WORDS | notation.gap_texts), []
        rows = scanner.copy([position for position in wanted if position not in fetched])
    # duckdb passes over empty cells at the end of a long row, and over rows after a quote in the title.
    surplus = separators - rows * (len(layout.header) - 1)
    if surplus and surplus != scanner.separators_in_cells():
        return None
    numbers = {position: f"c{position}" for position in numeric}
    texts = {position: f"c{position}" for position in wanted.keys() - numbers.keys() - fetched.keys()}
    copied = Columns(connection, "cells", rows, numbers, texts)

    def cells(position: int) -> Cells:
        if position in fetched:
            return cells_of_array(fetched.pop(position))
        if position in numbers:
            return copied.cells(position)
        found = as_coded(copied.cells(position))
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
