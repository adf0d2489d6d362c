"""The type of a column that the spec does not declare."""

from __future__ import annotations

import re
from datetime import date, time
from typing import Any, NamedTuple

import numpy as np

from kora_dsl.diagnostics import KoraError
from kora_dsl.ir import Feature, Kind
from kora_dsl.table import spelling, units
from kora_dsl.table.cells import CellError, Cells, Coded, Numbers, Value, as_coded, shown
from kora_dsl.table.convert import cells_of
from kora_dsl.table.numeric import Notation, StrayWord, parse_values, read_numbers, to_float32
from kora_dsl.table.table import BLOCK_ROWS, Column

_FEW = 10
_MANY_WORDS = 20
_SAMPLED_ROWS = 20_000
_ZERO_AND_INFINITIES = np.array([0, -np.inf, np.inf])
_KIND_OF_TYPE_CODE = {"?": Kind.FLAG, "e": Kind.FLOAT32, "f": Kind.FLOAT32}  # of numpy


class Inferred(NamedTuple):
    kind: Kind
    cells: Cells
    """As numbers if the column holds numbers, so that they are parsed once."""
    remark: str = ""


def infer_kind(cells: Cells, notation: Notation) -> Inferred:
    if isinstance(cells, Numbers) and not cells.are_dates:
        if cells.array.dtype.kind == "b":
            return Inferred(Kind.FLAG, cells)
        return _of_numbers(read_numbers(cells, notation), cells.unit)
    cells = as_coded(cells)
    if cells.kind is not None:
        return Inferred(cells.kind, cells)
    gaps = notation.numeric_gaps
    if _are_words(cells.values, gaps):
        return Inferred(Kind.NOMINAL, cells)
    values = [value for value in cells.values if value not in gaps]
    if not values and any(not notation.is_gap(value) for value in cells.values):
        return Inferred(Kind.NOMINAL, cells)
    if values and all(str(value).lower() in ("true", "false") for value in values):
        return Inferred(Kind.FLAG, cells)
    if (bare := units.without_unit(cells, notation)).unit:
        return _of_numbers(read_numbers(bare, notation), bare.unit)
    try:
        numbers, words = parse_values(cells, notation)
    except CellError:
        if 2 * sum(spelling.read_amount(str(value)) is not None for value in values) > len(values):
            raise
        return Inferred(Kind.NOMINAL, cells)
    if not words:
        return _of_numbers(cells.by_row(numbers))
    remark = units.check_mixture(cells, words, np.flatnonzero(np.nan_to_num(numbers)).tolist())
    return Inferred(Kind.NOMINAL, cells, remark or _check_mixture(cells, numbers, words))


def _are_words(values: list[Value], gaps: frozenset[str]) -> bool:
    """Do all start with a letter, and are the first few no flags or amounts? It spares IDs the parsing."""
    first = [str(value) for value in values[:_MANY_WORDS] if value not in gaps]
    if not first or any(
        text.lower() in ("true", "false") or spelling.read_amount(text) is not None for text in first
    ):
        return False
    return re.search(r"\n(?!\n)[\W\d_]", "\n".join(["", *map(str, values)])) is None


def _check_mixture(cells: Coded, numbers: Column, words: list[int]) -> str:
    """Tell categories such as 2, 4 and "more" from measurements with a stray word, which are an error."""
    totals = cells.totals()
    is_number = ~np.isnan(numbers)
    number_rows, word_rows = int(totals[is_number].sum()), int(totals[words].sum())
    if not number_rows:
        return ""
    distinct = numbers[is_number]
    are_whole = bool((np.floor(distinct) == distinct).all())
    are_codes = are_whole and len(distinct) <= min(_FEW, number_rows / 2)
    are_measured = not are_whole and len(distinct) > 0.8 * number_rows
    words_belong = word_rows >= max(2, number_rows / 9) and (are_codes or len(words) > _MANY_WORDS)
    words_belong &= not are_measured
    if not words_belong and (number_rows >= word_rows or len(distinct) > max(_FEW, len(words))):
        raise StrayWord(cells, words, "; or declare the feature `nominal`")
    word = shown(cells.values[cells.codes[cells.first_row(words)]])
    return f"mixes numbers with words such as {word}, so it is read as nominal"


def _of_numbers(column: Column, unit: str | None = None) -> Inferred:
    if not unit and _are_flags(column):
        return Inferred(Kind.FLAG, Numbers(column))
    narrow = column.dtype == np.float32 or _fits_float32(column)
    return Inferred(Kind.FLOAT32 if narrow else Kind.NUMBER, Numbers(column, unit=unit))


def _are_flags(column: Column) -> bool:
    """Has it both 0 and 1, and otherwise only gaps?"""
    if any(value not in (0, 1) and value == value for value in column[:_FEW].tolist()):
        return False
    zeros, ones = np.count_nonzero(column == 0), np.count_nonzero(column == 1)
    return bool(zeros and ones and zeros + ones + np.count_nonzero(np.isnan(column)) == len(column))


def _fits_float32(column: Column) -> bool:
    """A tall column is mostly spared the sort: its first rows fail, or its values are short."""
    if not _stay_apart(column[:_SAMPLED_ROWS]):
        return False
    if len(column) <= _SAMPLED_ROWS or _has_six_digits(column) or (to_float32(column) == column).all():
        return True
    return _stay_apart(column)


def _stay_apart(column: Column) -> bool:
    """Do 32 bits keep the values apart from each other, from zero and from the infinities?"""
    ordered = np.concatenate((column, _ZERO_AND_INFINITIES))
    ordered.sort()
    rounded = to_float32(ordered)
    return not np.count_nonzero((rounded[1:] == rounded[:-1]) & (ordered[1:] != ordered[:-1]))


def _has_six_digits(column: Column) -> bool:
    """Are all whole multiples of one power of ten, with six digits at most? A float32 holds that many."""
    largest = max(np.fmax.reduce(column, initial=1), -np.fmin.reduce(column, initial=0))
    if largest >= 1e6:
        return False
    scale = 10.0 ** (5 - int(np.log10(largest)))
    blocks = (column[start : start + BLOCK_ROWS] for start in range(0, len(column), BLOCK_ROWS))
    return not any(((np.rint(block * scale) / scale != block) & (block == block)).any() for block in blocks)


def feature_of_dtype(name: str, column: Any) -> tuple[Feature, Any]:
    """A feature typed by how its column is stored, and the column, or its cells if it took those to tell.

    A nominal's categories are left to training.
    """
    try:
        cells = cells_of(column)
    except CellError as fault:
        raise KoraError(f'row {fault.row + 1}, column "{name}": {fault.problem}', hint=fault.hint) from None
    if isinstance(cells, Numbers) and not cells.are_dates:
        return Feature(name, _KIND_OF_TYPE_CODE.get(cells.array.dtype.char, Kind.NUMBER)), column
    stored = str(getattr(column, "dtype", getattr(column, "type", ""))).lower()
    has_dates = stored == "object" and any(isinstance(item, date | time) for item in column[:_MANY_WORDS])
    if isinstance(cells, Numbers) or has_dates or stored.startswith(("time", "period")):
        hint = "drop it, turn it into a number, or name it under `time` in the spec"
        raise KoraError(f'column "{name}" holds dates or times', hint=hint)
    if cells.kind is not None:
        return Feature(name, cells.kind, cells.levels), cells
    types = {type(value) for value in cells.values if value != ""}
    kind = Kind.FLAG if types == {bool} else Kind.NUMBER if types and types <= {int, float} else Kind.NOMINAL
    return Feature(name, kind), cells
