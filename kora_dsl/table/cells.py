"""A source's columns before they have types: the two forms to which every reader brings them."""

from __future__ import annotations

import datetime
import decimal
import itertools
import numbers
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.ir import Kind
from kora_dsl.table.spelling import moment_text
from kora_dsl.table.table import BLOCK_ROWS

Value = str | float
"""Text with no space around it, a number or a Boolean. The empty text is a gap."""

_DENSE_SPAN = 1 << 16
_ROWS_FOR_A_VALUE = 32  # that many mostly show every value, and spare a count of all rows


class Numbers(NamedTuple):
    """Floats, integers, Booleans or dates. It may be the user's own array, so it is never written to."""

    array: NDArray[Any]
    gaps: NDArray[np.bool_] | None = None
    """Marks the gaps where NaN cannot."""
    unit: str | None = None

    @property
    def are_dates(self) -> bool:
        return self.array.dtype.kind == "M"


class Coded(NamedTuple):
    """Each row as a position in `values`, so that work on text is done once for each distinct value."""

    values: list[Value]
    """The last is a gap, which the code -1 also reaches. Every other one is in some row. They may repeat."""
    codes: NDArray[np.integer[Any]]
    kind: Kind | None = None
    """Nominal or ordinal, for a frame's categorical column."""
    levels: tuple[str, ...] = ()
    unit: str | None = None
    """What stood beside each number, and is no longer in `values`."""
    is_price: bool = False
    """Whether a currency stood before each number, which shows that the comma of $1,234 groups thousands."""

    def first_row(self, positions: Iterable[int]) -> int:
        """The first row that holds one of these values."""
        marked = np.zeros(len(self.values), np.bool_)
        marked[list(positions)] = True
        return int(marked[self.codes].argmax())

    def by_row(self, by_value: NDArray[Any]) -> NDArray[Any]:
        """An entry for each row, from one for each value. In blocks, since numpy first widens the codes."""
        rows = np.empty(len(self.codes), by_value.dtype)
        for start in range(0, len(rows), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            by_value.take(self.codes[block], out=rows[block], mode="wrap")
        return rows

    def count_filled(self) -> int:
        """How many rows have a value."""
        if self.values.count("") == 1:
            return int(np.count_nonzero((self.codes >= 0) & (self.codes < len(self.values) - 1)))
        return int(self.totals()[[value != "" for value in self.values]].sum())

    def totals(self, weights: NDArray[np.float64] | None = None) -> NDArray[Any]:
        """How many rows, or how much weight, each value has."""
        totals = np.bincount(np.add(self.codes, 1, dtype=np.intp), weights, len(self.values))
        return np.concatenate((totals[1:], totals[:1]))


Cells = Numbers | Coded


class CellError(Exception):
    """A fault in a column. The reader adds the file, the line and the column's name."""

    def __init__(self, row: int, problem: str, hint: str = "") -> None:
        super().__init__(problem)
        self.row, self.problem, self.hint = row, problem, hint


def text_of(value: Value) -> str:
    """A value as a label or category. 1 and 1.0 give the same text."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return str(value)


def shown(value: Value) -> str:
    text = text_of(value)
    return f'"{text}"' if len(text) <= 60 else f'"{text[:57]}..."'


def value_of(item: object) -> Value:
    if isinstance(item, str):
        return item.strip()
    if item is None or type(item).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(item, bool | np.bool_):
        return bool(item)
    if isinstance(item, np.datetime64):
        return value_of(item.astype("M8[us]").item())
    if isinstance(item, np.timedelta64):
        return "" if np.isnat(item) else str(item)
    if isinstance(item, numbers.Integral):
        return int(item)
    if isinstance(item, numbers.Real | decimal.Decimal):
        # By way of its text, a 32-bit 0.1 stays 0.1.
        number = float(str(item)) if isinstance(item, np.floating) else float(item)
        return "" if number != number else number
    if isinstance(item, bytes):
        return item.decode(errors="backslashreplace").strip()
    if isinstance(item, datetime.datetime):
        return moment_text(item)
    return str(item)


def coded(distinct: Sequence[Any], codes: NDArray[Any]) -> Coded:
    """From a dictionary of values that all occur, and positions in it with -1 for a gap."""
    try:
        values: list[Value] = list(map(str.strip, distinct))
    except TypeError:
        values = list(map(value_of, distinct))
    return Coded([*values, ""], codes)


def categorical(categories: Sequence[Any], codes: NDArray[Any], ordered: bool) -> Coded:
    """From a frame's categorical column, whose dictionary may hold values that no row has."""
    whole = coded(categories, codes)
    levels = tuple(dict.fromkeys(text_of(value) for value in whole.values if value != "")) if ordered else ()
    values, codes, *_ = _without_unused(whole)
    return Coded(values, codes, Kind.ORDINAL if ordered else Kind.NOMINAL, levels)


def code_items(items: Sequence[Any]) -> Coded:
    distinct, codes = _factorized(items)
    if not {0, 1}.isdisjoint(distinct):  # True equals 1, but is another category
        pairs, codes = _factorized(list(zip(items, map(type, items), strict=True)))
        distinct = [item for item, _ in pairs]
    return coded(distinct, codes)


def _factorized(items: Sequence[Any]) -> tuple[list[Any], NDArray[np.int32]]:
    positions: dict[Any, int] = defaultdict(itertools.count().__next__)
    codes = np.fromiter(map(positions.__getitem__, items), np.int32, len(items))
    return list(positions), codes


def cells_of_items(items: Sequence[Any]) -> Cells:
    """From Python objects of any types."""
    if items and not isinstance(items[0], str) and (array := _as_array(items)) is not None:
        return cells_of_array(array)
    try:
        return code_items(items)
    except TypeError:
        row = next((row for row, item in enumerate(items) if type(item).__hash__ is None), 0)
        problem = f"the cell holds a {type(items[row]).__name__}"
        raise CellError(row, problem, "a cell must be one number or one text") from None


def _as_array(items: Sequence[Any]) -> NDArray[Any] | None:
    """The items as an array of numbers, if that changes none of them."""
    types = set(map(type, items))
    if len(types) == 1 and issubclass(type(items[0]), int | float | np.floating | np.integer):
        array = np.array(items)
        return array if array.dtype.kind in "ib" or isinstance(items[0], float | np.floating) else None
    if types - {type(None)} == {datetime.timedelta}:
        return np.array(items, "m8[us]")
    if types <= {int, float, type(None)}:
        with suppress(OverflowError):
            array = np.array(items, np.float64)
            return None if int in types and (np.abs(array) >= 2**53).any() else array
    return None


def cells_of_array(array: NDArray[Any]) -> Cells:
    gaps = None
    if hasattr(array, "mask"):
        gaps, array = np.ma.getmaskarray(array), np.ma.getdata(array)
    if array.dtype.kind in "fiubM":
        return Numbers(array, gaps)
    if array.dtype.kind == "m":
        return Numbers(in_seconds(array), gaps, "s")
    if array.dtype.kind == "c" and len(array):
        raise CellError(0, "the cell holds a complex number", "give its real part or its size")
    return cells_of_items((array if gaps is None else np.where(gaps, np.array(None), array)).tolist())


def in_seconds(durations: NDArray[Any]) -> NDArray[np.float64]:
    """Whole seconds and their fraction are converted apart, so that every unit of time rounds alike."""
    whole, second = durations.astype("m8[s]"), np.timedelta64(1, "s")
    return np.asarray(whole / second + (durations - whole) / second)


def is_empty(cells: Cells) -> bool:
    return all(value == "" for value in as_coded(cells).values)


def as_coded(cells: Cells) -> Coded:
    if isinstance(cells, Coded):
        return cells
    array, gaps, _ = cells
    span = range(int(array.min()), int(array.max()) + 1) if array.dtype.kind == "i" and len(array) else None
    if array.dtype.kind == "b":
        whole = Coded([False, True, ""], array.astype(np.int8))
    elif span and span[-1] - span[0] < _DENSE_SPAN:
        whole = Coded([*span, ""], np.subtract(array, span[0], dtype=np.intp))
    else:
        distinct, codes = np.unique(array, return_inverse=True)
        whole = coded(list(distinct), codes)
    return _without_unused(whole if gaps is None else whole._replace(codes=np.where(gaps, -1, whole.codes)))


def _without_unused(cells: Coded) -> Coded:
    first = cells._replace(codes=cells.codes[: _ROWS_FOR_A_VALUE * len(cells.values)])
    if first.totals()[:-1].all():
        return cells
    used = cells.totals() > 0
    used[-1] = True
    if used.all():
        return cells
    values = [cells.values[position] for position in np.flatnonzero(used)]
    return Coded(values, (np.cumsum(used, dtype=np.int32) - 1)[cells.codes])
