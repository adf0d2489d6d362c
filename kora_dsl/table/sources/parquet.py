"""Parquet and Feather files, which store their columns' types."""

from __future__ import annotations

import base64
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from kora_dsl.diagnostics import FilePath, KoraError
from kora_dsl.table.arrow import with_periods_as_dates
from kora_dsl.table.sources.files import read_bytes
from kora_dsl.table.sources.frames import frame_grid
from kora_dsl.table.sources.grid import FIRST_ROWS, Grid, Request
from kora_dsl.table.sources.header import Header


def parquet_grid(path: FilePath, request: Request) -> Grid:
    """A column is decoded only when it is asked for."""
    name = os.fspath(path)
    with _explaining(name, "Parquet"):
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(read_bytes(path)))
        names, rows = file.schema_arrow.names, file.metadata.num_rows
        stored = (file.metadata.metadata or {}).get(b"ARROW:schema")
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored))) if stored else file.schema_arrow

    @lru_cache(maxsize=1)
    def column(position: int) -> Any:
        with _explaining(name, "Parquet"):
            values = file.read([names[position]], use_threads=False).column(names[position])
            values.validate(full=True)
            if len(values) != rows:
                raise pa.ArrowInvalid(f"a column has {len(values):,} of its {rows:,} rows")
            field = schema.field(position)
            if pa.types.is_dictionary(field.type) and not pa.types.is_dictionary(values.type):
                return _categorical(values, field.type.ordered)
            return with_periods_as_dates(field, values)

    @cache
    def first_rows() -> Grid:
        with _explaining(name, "Parquet"):
            batch = next(file.iter_batches(FIRST_ROWS, use_threads=False), None) or file.read()
            batch.validate(full=True)
            return frame_grid(batch)

    grid = Grid(Header([text.strip() for text in names], name), rows, column)
    return grid._replace(top=lambda position: first_rows().column(position)) if rows > FIRST_ROWS else grid


def feather_grid(path: FilePath, request: Request) -> Grid:
    name = os.fspath(path)
    with _explaining(name, "Feather"):
        table = pa.ipc.open_file(pa.BufferReader(read_bytes(path)[:])).read_all()
        table.validate(full=True)
        grid = frame_grid(table)
    return grid._replace(header=Header(grid.header.names, name))


def _categorical(values: pa.ChunkedArray, ordered: bool) -> pa.ChunkedArray:
    """Arrow restores the categories of a column of text, but of other values it keeps only the type."""
    levels = values.unique().drop_null().sort()
    codes = pc.index_in(values, levels).combine_chunks()
    return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, levels, ordered=ordered)])


@contextmanager
def _explaining(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except KoraError:
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        hint = "is it damaged or cut short?"
        raise KoraError(f"cannot read {name} as {kind}: {cause}", hint=hint) from None
