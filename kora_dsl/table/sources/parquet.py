"""Parquet and Feather files, which store their columns' types."""

from __future__ import annotations

import base64
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from kora_dsl.diagnostics import FilePath, KoraError
from kora_dsl.table.sources.files import read_bytes
from kora_dsl.table.sources.grid import Grid, Request
from kora_dsl.table.sources.header import Header


def parquet_grid(path: FilePath, request: Request) -> Grid:
    """A column is decoded only when it is asked for."""
    name = os.fspath(path)
    with _explaining(name, "Parquet"):
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(read_bytes(path)))
        names, rows = file.schema_arrow.names, file.metadata.num_rows
        stored = (file.metadata.metadata or {}).get(b"ARROW:schema")
        types = (
            pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored))) if stored else file.schema_arrow
        ).types

    @lru_cache(maxsize=1)
    def column(position: int) -> pa.ChunkedArray:
        with _explaining(name, "Parquet"):
            values = file.read([names[position]], use_threads=False).column(names[position])
            values.validate(full=True)
            if len(values) != rows:
                raise pa.ArrowInvalid(f"a column has {len(values):,} of its {rows:,} rows")
            if pa.types.is_dictionary(types[position]) and not pa.types.is_dictionary(values.type):
                return _categorical(values, types[position].ordered)
            return values

    return Grid(Header([text.strip() for text in names], name), rows, column)


def feather_grid(path: FilePath, request: Request) -> Grid:
    name = os.fspath(path)
    with _explaining(name, "Feather"):
        table = pa.ipc.open_file(pa.BufferReader(read_bytes(path)[:])).read_all()
        table.validate(full=True)
        return Grid(Header([text.strip() for text in table.column_names], name), len(table), table.column)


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
        raise KoraError(
            f"cannot read {name} as {kind}: {cause}", hint="is it damaged or cut short?"
        ) from None
