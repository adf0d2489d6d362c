"""pandas, polars and Arrow tables, and dicts of columns. None of those libraries is imported here."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any, cast

import numpy as np

from kora_dsl.diagnostics import KoraError
from kora_dsl.ir import Feature, Kind
from kora_dsl.table.cells import (
    CellError,
    Cells,
    Coded,
    Grid,
    Numbers,
    categorical,
    cells_of_array,
    cells_of_items,
    coded,
)

_NAME = "the data"
_FEW_ROWS = 5_000  # Python codes these in less time than polars takes to plan it


def _is(item: object, library: str, *classes: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(item, attrgetter(*classes)(module))


def column_names(source: Any) -> list[str] | None:
    """The names of a frame's or a dict's columns, and None for anything else."""
    if _is(source, "pyarrow", "Table", "RecordBatch"):
        names = source.column_names
    elif _is(source, "pandas", "DataFrame") or _is(source, "polars", "DataFrame"):
        names = list(source.columns)
    elif isinstance(source, Mapping):
        names = list(source)
    else:
        return None
    return [str(name) for name in names]


def frame_columns(source: Any) -> list[Any]:
    """A frame's or a dict's columns, each in its own library's form."""
    return list(map(_column_getter(source), range(len(column_names(source) or ()))))


def frame_features(source: Any) -> tuple[Feature, ...]:
    """A feature for each column, typed by its dtype alone. A nominal's categories are left to training."""
    columns = zip(column_names(source) or (), frame_columns(source), strict=True)
    return tuple(_feature_of(name, column) for name, column in columns)


def _feature_of(name: str, column: Any) -> Feature:
    dtype = str(getattr(column, "dtype", getattr(column, "type", "object"))).lower()
    if dtype.startswith(("date", "time", "duration", "period")):
        raise KoraError(f'column "{name}" holds dates or times', hint="drop it, or turn it into a number")
    if dtype.startswith(("str", "large_string", "<u")) or (dtype == "category" and not column.dtype.ordered):
        return Feature(name, Kind.NOMINAL)
    try:  # only the cells show what a column of objects holds
        cells = cells_of(column if dtype == "object" else column[:0])
    except CellError as fault:
        raise KoraError(f'row {fault.row + 1}, column "{name}": {fault.problem}', hint=fault.hint) from None
    if isinstance(cells, Numbers):
        kinds = {"bool": Kind.FLAG, "float16": Kind.FLOAT32, "float32": Kind.FLOAT32}
        return Feature(name, kinds.get(cells.array.dtype.name, Kind.NUMBER))
    if cells.kind is Kind.ORDINAL:
        return Feature(name, Kind.ORDINAL, cast(Coded, cells_of(column)).levels)
    types = {type(value) for value in cells.values if value != ""}
    if dtype.startswith("decimal") or (types and types <= {int, float}):
        return Feature(name, Kind.NUMBER)
    return Feature(name, Kind.FLAG if types == {bool} else Kind.NOMINAL)


def frame_grid(source: Any) -> Grid:
    if _is(source, "polars", "LazyFrame"):
        source = source.collect()
    names = column_names(source)
    if names is None:
        raise KoraError(
            f"cannot read data from a {type(source).__name__}",
            hint="give a path, a pandas, polars or Arrow table, or a dict of columns",
        )
    rows = _common_length(source) if isinstance(source, Mapping) else len(source)
    column = _column_getter(source)
    return Grid(_NAME, [name.strip() for name in names], rows, lambda position: cells_of(column(position)))


def _column_getter(source: Any) -> Callable[[int], Any]:
    if isinstance(source, Mapping):
        return list(source.values()).__getitem__
    if _is(source, "pandas", "DataFrame"):
        if not source.columns.is_unique:
            return lambda position: source.iloc[:, position]
        keys = list(source.columns)
        return lambda position: source[keys[position]]
    return source.to_series if _is(source, "polars", "DataFrame") else source.column  # type: ignore[no-any-return]


def _common_length(columns: Mapping[Any, Any]) -> int:
    lengths: dict[int, Any] = {}
    for name, column in columns.items():
        column = column.codes if isinstance(column, Coded) else column
        is_sequence = hasattr(column, "__len__") and not isinstance(column, str | bytes | Mapping | set)
        if not is_sequence or getattr(column, "ndim", 1) != 1:
            hint = "give each column as a list or a one-dimensional array, even for one row"
            raise KoraError(f'column "{name}" is not a list of values', hint=hint)
        lengths.setdefault(len(column), name)
    if len(lengths) > 1:
        (first, first_name), (second, second_name) = list(lengths.items())[:2]
        raise KoraError(
            f'the columns differ in length: "{first_name}" has {first} rows and "{second_name}" has {second}'
        )
    return next(iter(lengths), 0)


def cells_of(column: Any) -> Cells:
    if isinstance(column, Coded):  # the estimator has coded its labels already
        return column
    if isinstance(column, np.ndarray):
        return cells_of_array(column)
    if _is(column, "pandas", "Series", "Index"):
        return _pandas_cells(column.array)
    if _is(column, "pandas.api.extensions", "ExtensionArray"):
        return _pandas_cells(column)
    if _is(column, "polars", "Series"):
        return _polars_cells(column)
    if _is(column, "pyarrow", "Array", "ChunkedArray"):
        return _arrow_cells(column)
    return cells_of_items(column if isinstance(column, Sequence) else list(column))


def _pandas_cells(array: Any) -> Cells:
    dtype = array.dtype
    if _is(array, "pandas", "Categorical"):
        return categorical(array.categories.tolist(), array.codes, array.ordered)
    if getattr(dtype, "storage", None) == "pyarrow":
        return _arrow_cells(array.__arrow_array__())
    if _is(array, "pandas.arrays", "IntegerArray", "FloatingArray", "BooleanArray"):
        return Numbers(array.to_numpy(dtype.numpy_dtype, na_value=dtype.type(0)), array.isna())
    return cells_of_array(np.asarray(array))


def _polars_cells(series: Any) -> Cells:
    polars = sys.modules["polars"]
    dtype = series.dtype
    if dtype.is_float():
        return Numbers(series.to_numpy())
    if dtype == polars.Boolean or (dtype.is_integer() and "128" not in str(dtype)):
        gaps = series.is_null().to_numpy() if series.null_count() else None
        return Numbers((series if gaps is None else series.fill_null(strategy="zero")).to_numpy(), gaps)
    if dtype not in (polars.String, polars.Categorical, polars.Enum) or (
        dtype == polars.String and len(series) < _FEW_ROWS
    ):
        return cells_of_items(series.to_list())
    if dtype != polars.Enum:
        series = series.cast(polars.Enum(series.unique().drop_nulls().cast(polars.String)))
    values = series.dtype.categories.to_list()
    codes = series.to_physical().cast(polars.Int32)
    codes = (codes.fill_null(-1) if codes.null_count() else codes).to_numpy()
    return (
        coded(values, codes) if dtype == polars.String else categorical(values, codes, dtype == polars.Enum)
    )


def _arrow_cells(array: Any) -> Cells:
    types = sys.modules["pyarrow"].types
    kind = array.type
    if types.is_floating(kind):
        return Numbers(array.to_numpy(zero_copy_only=False))
    if types.is_integer(kind) or types.is_boolean(kind):
        gaps = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None
        filled = array if gaps is None else array.fill_null(False if types.is_boolean(kind) else 0)
        return Numbers(filled.to_numpy(zero_copy_only=False), gaps)
    if not (types.is_dictionary(kind) or "string" in str(kind).partition("<")[0]):
        return cells_of_items(array.to_pylist())
    encoded = array.dictionary_encode()
    if hasattr(encoded, "chunks"):
        encoded = encoded.chunk(0) if encoded.num_chunks == 1 else encoded.combine_chunks()
    codes = encoded.indices
    codes = (codes.cast("int32").fill_null(-1) if codes.null_count else codes).to_numpy()
    values = encoded.dictionary.to_pylist()
    return categorical(values, codes, kind.ordered) if types.is_dictionary(kind) else coded(values, codes)
