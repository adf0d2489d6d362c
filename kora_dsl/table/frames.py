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
_NUMBER_KINDS = {"?": Kind.FLAG, "e": Kind.FLOAT32, "f": Kind.FLOAT32}  # by numpy's type code


def _is(item: object, library: str, *classes: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(item, attrgetter(*classes)(module))


def column_names(source: Any) -> list[str] | None:
    """The names of a frame's or a dict's columns, and None for anything else."""
    if _is(source, "pyarrow", "Table", "RecordBatch"):
        names = source.column_names
    elif _is(source, "pandas", "DataFrame"):
        names = source.columns.tolist()
    elif _is(source, "polars", "DataFrame"):
        names = source.columns
    elif isinstance(source, Mapping):
        names = source
    else:
        return None
    return list(map(str, names))


def frame_columns(source: Any) -> list[Any]:
    """A frame's or a dict's columns, each in its own library's form."""
    count = len(source) if isinstance(source, Mapping) else source.shape[1]
    return list(map(_column_getter(source), range(count)))


def typed_column(name: str, column: Any) -> tuple[Feature, Any]:
    """A feature typed by the dtype alone, and the column, or its cells if it took those to tell the type.

    A nominal's categories are left to training.
    """
    dtype = str(column.dtype if hasattr(column, "dtype") else getattr(column, "type", "object")).lower()
    if dtype.startswith(("date", "time", "duration", "period")):
        raise KoraError(f'column "{name}" holds dates or times', hint="drop it, or turn it into a number")
    if dtype.startswith(("str", "large_string", "<u")) or (dtype == "category" and not column.dtype.ordered):
        return Feature(name, Kind.NOMINAL), column
    if dtype == "object":  # only the cells show what it holds
        _length_of(name, column)
        try:
            column = cells = cells_of(column)
        except CellError as fault:
            message = f'row {fault.row + 1}, column "{name}": {fault.problem}'
            raise KoraError(message, hint=fault.hint) from None
    else:
        cells = cells_of(column[:0])
    if isinstance(cells, Numbers):
        return Feature(name, _NUMBER_KINDS.get(cells.array.dtype.char, Kind.NUMBER)), column
    if cells.kind is Kind.ORDINAL:
        cells = cast(Coded, cells_of(column))
        return Feature(name, Kind.ORDINAL, cells.levels), cells
    types = {type(value) for value in cells.values if value != ""}
    if dtype.startswith("decimal") or (types and types <= {int, float}):
        return Feature(name, Kind.NUMBER), column
    return Feature(name, Kind.FLAG if types == {bool} else Kind.NOMINAL), column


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
            return lambda position: source.iloc[:, position].array
        keys = source.columns.tolist()
        return lambda position: source[keys[position]].array
    return source.to_series if _is(source, "polars", "DataFrame") else source.column  # type: ignore[no-any-return]


def _common_length(columns: Mapping[Any, Any]) -> int:
    lengths: dict[int, Any] = {}
    for name, column in columns.items():
        lengths.setdefault(_length_of(name, column), name)
    if len(lengths) > 1:
        (first, first_name), (second, second_name) = list(lengths.items())[:2]
        raise KoraError(
            f'the columns differ in length: "{first_name}" has {first} rows and "{second_name}" has {second}'
        )
    return next(iter(lengths), 0)


def _length_of(name: object, column: Any) -> int:
    if isinstance(column, Cells):
        return len(column.codes if isinstance(column, Coded) else column.array)
    is_sequence = hasattr(column, "__len__") and not isinstance(column, (str, bytes, Mapping, set))
    if not is_sequence or getattr(column, "ndim", 1) != 1:
        hint = "give each column as a list or a one-dimensional array, even for one row"
        raise KoraError(f'column "{name}" is not a list of values', hint=hint)
    return len(column)


def cells_of(column: Any) -> Cells:
    if isinstance(column, Cells):  # the estimator has read some columns already
        return column
    if isinstance(column, np.ndarray):
        return cells_of_array(column)
    if _is(column, "pandas.api.extensions", "ExtensionArray"):
        return _pandas_cells(column)
    if _is(column, "pandas", "Series", "Index"):
        return _pandas_cells(column.array)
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
