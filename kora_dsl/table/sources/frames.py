"""pandas, polars and Arrow tables, and dicts of columns. It imports no library that the caller has not."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from kora_dsl.diagnostics import KoraError
from kora_dsl.table.cells import Coded
from kora_dsl.table.convert import cells_of
from kora_dsl.table.sources.grid import Grid
from kora_dsl.table.sources.header import Header

_SHORT_ROWS, _MANY_COLUMNS = 20_000, 16


def is_frame(source: Any) -> bool:
    is_table = hasattr(type(source), "columns") and any(
        hasattr(source, own) for own in ("iloc", "to_series", "collect", "column")
    )
    return is_table or isinstance(source, Mapping)


def frame_grid(source: Any, *, with_index: bool = True, few_columns: bool = False) -> Grid:
    """A pandas index that has a name is a column, as it is in the files that pandas writes.

    `few_columns` says that most columns may never be asked for.
    """
    if hasattr(type(source), "collect"):  # polars' lazy frame
        source = source.collect()
    if not is_frame(source):
        raise KoraError(
            f"cannot read data from a {type(source).__name__}",
            hint="give a path, a pandas, polars or Arrow table, or a dict of columns",
        )
    column: Callable[[int], Any]
    rows = len(source)
    if isinstance(source, Mapping):
        rows = common_length(source)
        columns = [values if hasattr(values, "__getitem__") else list(values) for values in source.values()]
        names, column = list(source), columns.__getitem__
    elif hasattr(source, "iloc"):
        if with_index and (levels := [name for name in source.index.names if name and name not in source]):
            source = source.reset_index(levels)
        names, column = source.columns.tolist(), _pandas_columns(source, few_columns)
    elif hasattr(source, "to_series"):
        names, column = source.columns, source.to_series
    else:
        from kora_dsl.table.arrow import with_periods_as_dates

        names = source.column_names

        def column(position: int) -> Any:
            return with_periods_as_dates(source.field(position), source.column(position))

    return Grid(Header([str(name).strip() for name in names], "the data"), rows, column)


def _pandas_columns(frame: Any, few_columns: bool) -> Callable[[int], Any]:
    """pandas gives one column as slowly as it copies thousands of numbers, so short ones come together."""
    names, is_unique = frame.columns.tolist(), frame.columns.is_unique
    by_type = defaultdict(list)
    together: dict[int, Any] = {}
    if not few_columns and len(frame) <= _SHORT_ROWS and len(names) >= _MANY_COLUMNS:
        for position, dtype in enumerate(frame.dtypes.tolist()):
            by_type[dtype if isinstance(dtype, np.dtype) else None].append(position)
    for dtype, positions in by_type.items():
        if dtype is not None and len(positions) >= _MANY_COLUMNS:
            together.update(zip(positions, frame.iloc[:, positions].to_numpy().T, strict=True))

    @cache
    def column(position: int) -> Any:
        if position in together:
            return together[position]
        series = frame[names[position]] if is_unique else frame.iloc[:, position]
        if isinstance(series.dtype, np.dtype):
            return series.values
        return cells_of(series.array) if series.dtype.name == "category" else series.array

    return column


def common_length(columns: Mapping[Any, Any]) -> int:
    lengths: dict[int, Any] = {}
    for name, column in columns.items():
        is_sequence = hasattr(column, "__len__") and not isinstance(column, (str, bytes, Mapping, set))
        if not is_sequence or getattr(column, "ndim", 1) != 1:
            hint = "give each column as a list or a one-dimensional array, even for one row"
            raise KoraError(f'column "{name}" is not a list of values', hint=hint)
        lengths.setdefault(len(column.codes if isinstance(column, Coded) else column), name)
    if len(lengths) > 1:
        (first, first_name), (second, second_name) = list(lengths.items())[:2]
        raise KoraError(
            f'the columns differ in length: "{first_name}" has {first} rows and "{second_name}" has {second}'
        )
    return next(iter(lengths), 0)
