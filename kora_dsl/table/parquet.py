"""Parquet files."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import duckdb

from kora_dsl.diagnostics import FilePath, KoraError
from kora_dsl.table.cells import Grid
from kora_dsl.table.database import Columns, connect
from kora_dsl.table.header import Request

_INTEGER_TYPES = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")
_NUMBER_TYPES = {"FLOAT", "DOUBLE", "BOOLEAN", *_INTEGER_TYPES, *(f"U{name}" for name in _INTEGER_TYPES)}


@contextmanager
def parquet_grid(path: FilePath, request: Request) -> Iterator[Grid]:
    name = os.fspath(path)
    try:
        with connect(path, request.jobs) as (connection, file):
            schema = connection.execute(f"SELECT name, num_children FROM parquet_schema({file})").fetchall()
            header = _top_level_names(schema[1:])
            table = f"read_parquet({file}, hive_partitioning = false)"
            types = [str(column[1]) for column in connection.execute(f"FROM {table} LIMIT 0").description]
            rows = connection.execute(f"SELECT count(*) FROM {table}").fetchall()[0][0]
            numbers, texts = {}, {}
            for position in request.wanted(header, name):
                if number := _number_sql(f"#{position + 1}", types[position]):
                    numbers[position] = number
                else:
                    texts[position] = f"#{position + 1}::VARCHAR"
            yield Grid(name, header, rows, Columns(connection, table, rows, numbers, texts).cells)
    except (duckdb.Error, UnicodeDecodeError) as error:
        cause = str(error).partition("\n")[0]
        raise KoraError(
            f"cannot read {name} as Parquet: {cause}", hint="is it damaged or cut short?"
        ) from None


def _top_level_names(schema: Sequence[tuple[str, int | None]]) -> list[str]:
    """duckdb would rename a column that differs from another only in letter case."""
    names, nested = [], 0
    for name, children in schema:
        if nested:
            nested -= 1
        else:
            names.append(name.strip())
        nested += children or 0
    return names


def _number_sql(column: str, sql_type: str) -> str | None:
    if sql_type.startswith("DECIMAL") and sql_type.endswith(")"):
        return f"{column}::VARCHAR::DOUBLE"  # rounds as the same digits in a CSV file do
    return column if sql_type in _NUMBER_TYPES else None
