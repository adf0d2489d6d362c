"""Fetches the columns of a Parquet file or a large text file through duckdb."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from kora_dsl.diagnostics import FilePath
from kora_dsl.runner import available_cores
from kora_dsl.table.cells import Cells, cells_of_array, coded

# duckdb must not reach the network, write anywhere, or keep a copy of the file.
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_file_cache": False,
    "temp_directory": "",
    "python_enable_replacements": False,
}
_BATCH_CELLS = 2_000_000
_FEW_ROWS = 20_000


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@contextmanager
def connect(path: FilePath, jobs: int | None) -> Iterator[tuple[duckdb.DuckDBPyConnection, str]]:
    """A private database, and SQL that names exactly this file."""
    settings = _SETTINGS | {"threads": min(jobs or available_cores(), available_cores())}
    with Path(path).open("rb") as file, duckdb.connect(config=settings) as connection:
        connection.execute("SET enable_progress_bar = false")
        name = Path(path).absolute().as_posix()
        if re.search(r"[\\\ud800-\udfff]", name):  # no glob pattern matches these
            name = f"/dev/fd/{file.fileno()}"
        try:
            yield connection, literal(glob.escape(name))
        except RuntimeError as error:
            if str(error) == "Query interrupted":
                raise KeyboardInterrupt from None
            raise


def fetch(connection: duckdb.DuckDBPyConnection, columns: str, table: str) -> list[NDArray[Any]]:
    result = connection.sql(f"SELECT {columns} FROM {table}").fetchnumpy()
    return [np.asanyarray(array) for array in result.values()]


class Columns:
    """Serves the columns of a table in the database.

    A column may shrink once it is typed, and each query has a fixed cost.
    So a tall table comes a column at a time, and a wide one in batches.
    """

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        table: str,
        rows: int,
        numbers: Mapping[int, str],
        texts: Mapping[int, str],
    ) -> None:
        """`numbers` and `texts` give the SQL for each position in the header."""
        self._connection, self._table, self._rows, self._texts = connection, table, rows, texts
        self._waiting = {**numbers, **(texts if rows <= _FEW_ROWS else {})}
        self._fetched: dict[int, NDArray[Any]] = {}

    def cells(self, position: int) -> Cells:
        if position in self._texts and self._rows > _FEW_ROWS:
            return self._coded(position)
        if position not in self._fetched:
            later = sorted(
                other for other in self._waiting if other > position and other not in self._fetched
            )
            batch = [position, *later][: max(1, _BATCH_CELLS // max(1, self._rows))]
            arrays = fetch(
                self._connection,
                ", ".join(f"{self._waiting[other]} AS v{other}" for other in batch),
                self._table,
            )
            self._fetched.update(zip(batch, arrays, strict=True))
        return cells_of_array(self._fetched.pop(position))

    def _coded(self, position: int) -> Cells:
        """An enum codes the text inside duckdb, so Python sees each distinct text once."""
        text, enum = self._texts[position], f"values{position}"
        distinct = f"SELECT DISTINCT {text} FROM {self._table} WHERE {text} IS NOT NULL"
        self._connection.execute(f"CREATE OR REPLACE TYPE {enum} AS ENUM ({distinct})")
        values = self._connection.execute(f"SELECT enum_range(NULL::{enum})").fetchall()[0][0]
        # Unlike CAST, TRY_CAST runs on a Parquet page's dictionary and not on each of its rows.
        (codes,) = fetch(self._connection, f"enum_code(TRY_CAST({text} AS {enum}))", self._table)
        return coded(values, np.ma.filled(codes.astype(np.int32), -1) if hasattr(codes, "mask") else codes)
