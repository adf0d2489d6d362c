"""The type of a column that the spec does not declare."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kora_dsl.ir import Kind
from kora_dsl.table import spelling
from kora_dsl.table.cells import CellError, Cells, Coded, Numbers, Value, shown
from kora_dsl.table.numeric import Notation, parse_values, read_numbers, stray_word, to_float32
from kora_dsl.table.table import Column

_FEW = 10
_MANY_WORDS = 20
_SAMPLED_ROWS = 20_000
_AMOUNT = re.compile(
    r"""[-+(]? [$€£¥₹₽] \s? [-+]? [0-9.,'\s]+ \)?
      | [-+]? [0-9] [0-9.,'\s]* [%$€£¥₹₽]
      | [-+]? [0-9]+ (?:[.,][0-9]+ \s? | \s) °? [^\W\d_]{1,4}""",
    re.VERBOSE,
)


class Inferred(NamedTuple):
    kind: Kind
    cells: Cells
    """As numbers if the column holds numbers, so that they are parsed once."""
    remark: str = ""


def infer_kind(cells: Cells, notation: Notation) -> Inferred:
    if isinstance(cells, Numbers):
        is_boolean = cells.array.dtype.kind == "b"
        return Inferred(Kind.FLAG, cells) if is_boolean else _of_numbers(read_numbers(cells, notation))
    if cells.kind is not None:
        return Inferred(cells.kind, cells)
    gaps = spelling.GAP_WORDS | notation.gap_texts
    values = [value for value in cells.values if value not in gaps]
    if not values and any(not notation.is_gap(value) for value in cells.values):
        return Inferred(Kind.NOMINAL, cells)
    if values and all(str(value).lower() in ("true", "false") for value in values):
        return Inferred(Kind.FLAG, cells)
    if all(map(_is_word, values)) and values:
        return Inferred(Kind.NOMINAL, cells)
    try:
        numbers, words = parse_values(cells, notation)
    except CellError:
        if 2 * sum(not isinstance(value, str) or spelling.is_number(value) for value in values) > len(values):
            raise
        return Inferred(Kind.NOMINAL, cells)
    if not words:
        return _of_numbers(numbers[cells.codes])
    return Inferred(Kind.NOMINAL, cells, _check_mixture(cells, numbers, words))


def _is_word(value: Value) -> bool:
    return isinstance(value, str) and value[0].isalpha() and value.lower() not in ("inf", "infinity")


def _check_mixture(cells: Coded, numbers: Column, words: list[int]) -> str:
    """Tell categories such as 2, 4 and "more" from measurements with a stray word, which are an error."""
    totals = cells.totals()
    is_number = ~np.isnan(numbers)
    number_rows, word_rows = int(totals[is_number].sum()), int(totals[words].sum())
    amounts = [position for position in words if _AMOUNT.fullmatch(str(cells.values[position])[:40])]
    if len(amounts) > max(_FEW, len(words) / 2):
        row = cells.first_row(amounts)
        problem = f"{shown(cells.values[cells.codes[row]])} is a number with a unit"
        raise CellError(row, problem, "save the column as plain numbers, or declare it `nominal`")
    if not number_rows:
        if len(amounts) < max(3, len(words)):
            return ""
        amount = shown(cells.values[cells.codes[cells.first_row(amounts)]])
        return f"holds numbers with a unit, such as {amount}, so it is read as nominal"
    distinct = numbers[is_number]
    are_codes = len(distinct) <= min(_FEW, number_rows / 2) and bool((np.floor(distinct) == distinct).all())
    words_belong = word_rows >= max(2, number_rows / 9) and (are_codes or len(words) > _MANY_WORDS)
    if not words_belong and (number_rows >= word_rows or len(distinct) > max(_FEW, len(words))):
        raise stray_word(cells, words, "; or declare the feature `nominal`")
    word = shown(cells.values[cells.codes[cells.first_row(words)]])
    return f"mixes numbers with words such as {word}, so it is read as nominal"


def _of_numbers(column: Column) -> Inferred:
    if _holds(_only_flags, column) and (column == 0).any() and (column == 1).any():
        return Inferred(Kind.FLAG, Numbers(column))
    narrow = column.dtype == np.float32 or _holds(_fits_float32, column)
    return Inferred(Kind.FLOAT32 if narrow else Kind.NUMBER, Numbers(column))


def _holds(test: Callable[[Column], bool], column: Column) -> bool:
    """The first rows of a tall column are often enough to fail it."""
    return test(column[:_SAMPLED_ROWS]) and (len(column) <= _SAMPLED_ROWS or test(column))


def _only_flags(column: Column) -> bool:
    return bool(((column == 0) | (column == 1) | np.isnan(column)).all())


def _fits_float32(column: Column) -> bool:
    """Do 32 bits keep the values apart from each other, from zero and from the infinities?"""
    if (to_float32(column) == column).all():  # spares whole numbers the sort
        return True
    ordered = np.concatenate((column, (0.0, -np.inf, np.inf)))
    ordered.sort()
    rounded = to_float32(ordered)
    return not ((rounded[1:] == rounded[:-1]) & (ordered[1:] != ordered[:-1])).any()
