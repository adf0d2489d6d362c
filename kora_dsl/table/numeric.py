"""Cells to numbers and flags."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl import limits
from kora_dsl.ir import Feature, Kind
from kora_dsl.ir.features import FLAG_WORDS
from kora_dsl.ir.regions import domain, special_positions
from kora_dsl.table import spelling
from kora_dsl.table.cells import CellError, Cells, Coded, Numbers, Value, as_coded, shown
from kora_dsl.table.table import Column

_GREATEST_WEIGHT = 1e100  # sums and squares of weights stay finite


class Notation(NamedTuple):
    """How one source writes gaps and numbers."""

    gap_texts: frozenset[str] = frozenset()
    gap_numbers: tuple[float, ...] = ()
    mark: str = "."
    """The decimal mark of a column that shows none of its own."""
    declared_mark: str | None = None
    doubts_point: bool = False

    @property
    def numeric_gaps(self) -> frozenset[str]:
        """The texts that are gaps in a column of numbers."""
        return spelling.GAP_WORDS | self.gap_texts

    def is_gap(self, value: Value) -> bool:
        """Is it empty, or one of the spec's `missing` values? -999 stands for -999.0 too."""
        if value == "" or value in self.gap_texts:
            return True
        if not self.gap_numbers or isinstance(value, bool):
            return False
        if isinstance(value, float):
            return value in self.gap_numbers
        # As in the generated code, the categories "(9)" and "1,000" are not -9 and 1000.
        text = str(value)
        is_plain = spelling.is_plain_number(text, self.mark)
        return is_plain and spelling.read_number(text, self.mark) in self.gap_numbers


def notation_of(missing: Sequence[str], declared_mark: str | None, shown_mark: str | None) -> Notation:
    texts = frozenset(spelling.gap_texts(missing))
    numbers = (
        spelling.read_number(text, spelling.mark_shown(text) or declared_mark or ".") for text in texts
    )
    is_open = shown_mark == spelling.EITHER_MARK
    mark = (None if is_open else shown_mark) or declared_mark or "."
    gap_numbers = tuple(number for number in numbers if number is not None)
    return Notation(texts, gap_numbers, mark, declared_mark, doubts_point=is_open and declared_mark is None)


def numeric_column(feature: Feature, cells: Cells, notation: Notation) -> Column:
    """The column of a `number`, `float32`, `integer` or `flag`. An array of the right type is not copied."""
    if feature.kind is Kind.FLAG:
        return _flags(cells, notation)
    column = read_numbers(cells, notation)
    if feature.kind is Kind.FLOAT32:
        column = to_float32(column)  # to a device, whatever rounds to a gap code is that code
        return _with_gaps(Numbers(column), notation)
    column = column.astype(np.float64, copy=False)
    if feature.kind is Kind.INTEGER:
        _refuse(column, np.floor(column) < column, "is not a whole number", "correct it, or use `float32`")
        _check_range(feature, column, column)
    return column


def sample_column(signal: Feature, cells: Cells, notation: Notation, in_range: bool) -> Column:
    """A signal's whole samples, in 32 bits where those hold its range exactly."""
    readings = read_numbers(cells, notation)
    samples = readings
    if signal.step is not None:
        with np.errstate(over="ignore"):
            samples = np.divide(readings, float(signal.step), dtype=np.float64)
        np.rint(samples, out=samples)
    _refuse(samples, np.floor(samples) < samples, "is not a whole number", "correct it, or set a `step`")
    if in_range:
        _check_range(signal, samples, readings)
    return to_float32(samples) if max(map(abs, domain(signal))) < 2**24 else samples.astype(np.float64)


def signal_range(samples: Column) -> tuple[int, int]:
    """Room for readings twice as large, up to a power of two; but 16 bits, if those hold the samples."""
    largest = int(np.fmax.reduce(np.abs(samples), initial=1))
    high = min(2 ** (2 * largest).bit_length() - 1, 32_767 if largest < 32_767 else limits.INTEGER_RANGE[1])
    return -high, high


def _check_range(feature: Feature, column: Column, as_read: Column) -> None:
    low, high = domain(feature)
    outside = (column < low) | (column > high)
    if feature.special:
        outside &= ~np.isin(column, special_positions(feature))
    problem = f"is outside the range {low}..{high}" + (f" in steps of {feature.step}" if feature.step else "")
    hint = "correct the value, widen the feature's type, or list the value under `missing`"
    _refuse(as_read, outside, problem, hint)


def read_weights(cells: Cells, notation: Notation) -> NDArray[np.float64]:
    weights = np.ascontiguousarray(read_numbers(cells, notation), np.float64)
    hint = "a weight is a finite number, zero or more"
    if (gaps := np.isnan(weights)).any():
        raise CellError(int(gaps.argmax()), "the row has no weight", hint)
    _refuse(weights, weights < 0, "is a negative weight", hint)
    _refuse(weights, weights > _GREATEST_WEIGHT, "is too great a weight", hint)
    if not weights.any():
        raise CellError(0, "every row's weight is zero", "give some rows a weight above zero")
    return weights


def to_float32(column: Column) -> Column:
    if column.dtype == np.float32:
        return column
    with np.errstate(over="ignore", under="ignore"):
        return column.astype(np.float32)


def _refuse(column: Column, wrong: NDArray[np.bool_], problem: str, hint: str) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        raise CellError(row, f"{shown(float(column[row]))} {problem}", hint)


def read_numbers(cells: Cells, notation: Notation) -> Column:
    """Floats, with NaN for a gap. A word is an error."""
    if isinstance(cells, Numbers) and not cells.are_dates:
        return _with_gaps(cells, notation)
    cells = as_coded(cells)
    numbers, words = parse_values(cells, notation)
    if words:
        raise StrayWord(cells, words)
    return cells.by_row(numbers)


class StrayWord(CellError):
    def __init__(self, cells: Coded, words: Sequence[int], other_fix: str = "") -> None:
        row = cells.first_row(words)
        word = shown(cells.values[cells.codes[row]])
        hint = f"correct it; or if it marks a gap, add `missing {word}` to the `data` block{other_fix}"
        self.words = sorted({str(cells.values[position]) for position in words})
        self.may_be_unit = row == 0 and len(cells.codes) > 2 and cells.totals()[words].sum() == 1
        if self.may_be_unit:
            hint = f"if this is a row of units, delete it; else {hint}"
        super().__init__(row, f"{word} is not a number", hint)


def parse_values(cells: Coded, notation: Notation) -> tuple[NDArray[np.float64], list[int]]:
    """The number that each distinct value spells, and the positions of those that are words."""
    is_money = spelling.CURRENCY.fullmatch(cells.unit or "")
    if is_money and not notation.declared_mark and notation.mark == ("," if cells.is_price else "."):
        notation = notation._replace(doubts_point=True)  # $1,200 and 1.200 € may well be a thousand
    numbers = np.full(len(cells.values), np.nan)
    gaps = notation.numeric_gaps
    filled = [position for position, value in enumerate(cells.values) if value not in gaps]
    values = [cells.values[position] for position in filled]
    words = []
    if (plain := _plain_numbers(values, notation)) is not None:
        numbers[filled] = plain
    else:
        mark = _decimal_mark(cells, filled, notation)
        for position, value in zip(filled, values, strict=True):
            number = spelling.read_number(value, mark) if isinstance(value, str) else _to_float(value)
            if number is None:
                words.append(position)
            else:
                numbers[position] = number
    if notation.gap_numbers:
        numbers[np.isin(numbers, notation.gap_numbers)] = np.nan
    return numbers, words


def _to_float(value: float) -> float | None:
    try:
        return float(value)
    except OverflowError:
        return None


def _plain_numbers(values: Sequence[Any], notation: Notation) -> NDArray[np.float64] | None:
    """The usual column, in which every value is a number as a program writes it."""
    try:
        joined = "".join(values).encode()
        doubts_point = notation.mark == "," or notation.doubts_point
        if joined.translate(None, b"0123456789.eE+-") or (doubts_point and b"." in joined):
            return None
        return np.fromiter(map(float, values), np.float64, len(values))
    except (TypeError, ValueError):
        return None


def _decimal_mark(cells: Coded, filled: list[int], notation: Notation) -> str:
    """Settle the column's mark by its own values if they can, else by the spec's or the file's."""
    texts = {
        position: value
        for position in filled
        if isinstance(value := cells.values[position], str) and ("," in value or "." in value)
    }
    showing: dict[str | None, list[int]] = {".": [], ",": [], None: []}
    for position, text in texts.items():
        showing[spelling.mark_shown(text)].append(position)
    if showing["."] and showing[","]:
        row = cells.first_row(showing["," if len(showing[","]) <= len(showing["."]) else "."])
        problem = f"{shown(cells.values[cells.codes[row]])} has another decimal mark than the other numbers"
        raise CellError(row, problem, "write them all with a point, or all with a comma")
    own = "." if showing["."] else "," if showing[","] else None
    mark = own or notation.mark
    two_ways = [position for position in showing[None] if spelling.reads_two_ways(texts[position])]
    if two_ways and own is None and notation.doubts_point:
        raise _ambiguous(cells, two_ways)
    # To drop a mark as a thousands separator takes more evidence than to read it as a decimal mark.
    grouping = spelling.OTHER_MARK[mark]
    is_grouped = (
        (mark == "." and cells.is_price)
        or mark == notation.declared_mark
        or any(grouping in texts[at] for at in showing[mark])
    )
    if not is_grouped and (doubtful := [position for position in two_ways if grouping in texts[position]]):
        raise _ambiguous(cells, doubtful)
    return mark


def _ambiguous(cells: Coded, positions: list[int]) -> CellError:
    row = cells.first_row(positions)
    text = str(cells.values[cells.codes[row]])
    mark = "," if "," in text else "."
    whole, fraction = text.replace(mark, ""), text.replace(mark, ".")
    name = "comma" if mark == "," else "point"
    return CellError(
        row,
        f'"{text}" is ambiguous: its {name} could be a decimal mark or a thousands separator',
        f'in the `data` block, write `decimal "{mark}"` for {fraction}, '
        f'or `decimal "{spelling.OTHER_MARK[mark]}"` for {whole}',
    )


def _with_gaps(cells: Numbers, notation: Notation) -> Column:
    array, gaps, _ = cells
    if array.dtype not in (np.float32, np.float64):
        array = array.astype(np.float32 if array.dtype.itemsize <= 2 else np.float64)
    if notation.gap_numbers:
        with np.errstate(over="ignore"):
            listed = np.isin(array, np.array(notation.gap_numbers, array.dtype))
        gaps = listed if gaps is None else gaps | listed
    return array if gaps is None or not gaps.any() else np.where(gaps, np.nan, array)


def _flags(cells: Cells, notation: Notation) -> Column:
    if isinstance(cells, Numbers) and cells.array.dtype.kind == "b":
        return _with_gaps(cells, Notation())
    problem = "is not a flag"
    hint = "a flag is true or false, 1 or 0, yes or no; for other values use `nominal`"
    if isinstance(cells, Coded) or cells.are_dates:
        cells = as_coded(cells)
        words = [
            "" if notation.is_gap(value) else FLAG_WORDS.get(str(value).lower(), value)
            for value in cells.values
        ]
        numbers, strays = parse_values(Coded(words, cells.codes), Notation())
        if strays:
            row = cells.first_row(strays)
            raise CellError(row, f"{shown(cells.values[cells.codes[row]])} {problem}", hint)
        column: Column = cells.by_row(numbers)
    else:
        column = _with_gaps(cells, notation)
    _refuse(column, (column != 0) & (column != 1) & ~np.isnan(column), problem, hint)
    return to_float32(column)
