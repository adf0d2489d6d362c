"""A column of any reader or library to cells."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from kora_dsl.table.cells import (
    CellError,
    Cells,
    Coded,
    Numbers,
    Value,
    categorical,
    cells_of_array,
    cells_of_items,
    value_of,
)
from kora_dsl.table.numeric import Notation

_NOT_IN_ARROW = ("Object", "Int128", "UInt128")  # types of polars


def cells_of(column: Any, numbers: Notation | None = None) -> Cells:
    """With `numbers`, text may come back as numbers or dates, which is quicker than coding it first."""
    if isinstance(column, Cells):
        return column
    if isinstance(column, np.ndarray):
        return cells_of_array(column)
    if isinstance(column, Sequence):
        return cells_of_items(column)
    if hasattr(column, "to_arrow"):  # polars
        column = column.to_list() if str(column.dtype) in _NOT_IN_ARROW else column.to_arrow()
        return cells_of(column, numbers)
    if hasattr(column, "isna"):  # pandas
        return _pandas_cells(getattr(column, "array", column), numbers)
    if hasattr(column, "to_pylist"):
        from kora_dsl.table.arrow import cells_of_arrow

        return cells_of_arrow(column, numbers)
    return cells_of_items(list(column))


def _pandas_cells(array: Any, numbers: Notation | None) -> Cells:
    if hasattr(array, "categories"):
        return categorical(np.asarray(array.categories, object).tolist(), array.codes, array.ordered)
    if getattr(array.dtype, "tz", None):
        array = array.tz_convert(None)
    if array.dtype.kind != "O" or getattr(array.dtype, "storage", None) == "pyarrow":
        array = array.__arrow_array__() if hasattr(array, "__arrow_array__") else np.asarray(array)
        return cells_of(array, numbers)
    return cells_of_array(np.asarray(array))


def are_unique_texts(column: Any) -> bool:
    """A quick test for text that Arrow holds. Its "no" only means that it cannot tell."""
    dtype = getattr(column, "dtype", None)
    if getattr(dtype, "storage", None) == "pyarrow":  # pandas
        column = getattr(column, "array", column).__arrow_array__()
    elif str(dtype) == "String":  # polars
        column = column.to_arrow()
    if not hasattr(column, "to_pylist"):
        return False
    from kora_dsl.table.arrow import texts_differ

    return texts_differ(column)


def some_values(column: Any, rows: slice) -> list[Value]:
    """The values of a few rows, without converting the rest. It gives none if one is no value."""
    if isinstance(column, Coded):
        return list(map(column.values.__getitem__, column.codes[rows].tolist()))
    if not isinstance(column, Numbers):
        try:
            return some_values(cells_of(column[rows]), slice(None))
        except CellError:
            return []
    array = column.array[rows]
    values: list[Value] = list(map(value_of, array)) if column.are_dates else array.tolist()
    for row in (array != array if column.gaps is None else column.gaps[rows]).nonzero()[0]:
        values[row] = ""
    return values
