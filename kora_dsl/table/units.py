"""Columns of amounts, such as `8.9%`, `$67,349` or `12 kg`."""

from __future__ import annotations

import re
from collections import Counter

import numpy as np

from kora_dsl.ir import Classifier, Feature
from kora_dsl.ir.rules import Bound, Interval
from kora_dsl.table import spelling
from kora_dsl.table.cells import CellError, Cells, Coded, Numbers, Value, shown
from kora_dsl.table.numeric import Notation, StrayWord

_FEW = 10


def without_unit(cells: Coded, notation: Notation, declared: str | None = None) -> Coded:
    """The bare numbers, if all have one unit. Else the cells as they are.

    A number may lack the unit if it is 0, or if the feature declares that unit.
    """
    gaps = notation.numeric_gaps
    values: list[Value] = []
    spellings: set[str] = set()
    is_price = True
    for value in cells.values:
        bare, unit = (value, "") if value in gaps else _split(value)
        if unit:
            spellings.add(unit)
            is_price = is_price and bool(spelling.CURRENCY.match(str(value).lstrip("(+-\u2212")))
        elif not (value in gaps or declared or value in (0, "0") or notation.is_gap(value)):
            return cells
        if len(spellings) > 2:  # a singular and a plural
            return cells
        values.append(bare)
    if len(set(map(_singular, spellings))) != 1:
        return cells
    return cells._replace(values=values, unit=max(spellings, key=len), is_price=is_price)


def _singular(unit: str) -> str:
    return re.sub(r"(?<=\w{3})s\b", "", unit)


def _split(value: Value) -> tuple[Value, str]:
    if not isinstance(value, str):
        return value, ""
    seconds = spelling.read_duration(value)
    return spelling.split_unit(value) if seconds is None else (seconds, "s")


def check_unit(classifier: Classifier, feature: Feature, cells: Cells, is_workbook: bool) -> None:
    """Refuse numbers in another unit than the feature's."""
    if cells.unit and feature.unit and _singular(cells.unit) != _singular(feature.unit):
        problem = f'the numbers are in "{cells.unit}", and the feature\'s unit is "{feature.unit}"'
        raise CellError(0, problem, "convert them, or correct the feature's `unit`")
    if {cells.unit, feature.unit} != {"%", None} or not classifier.is_model:
        return
    conditions = classifier.conditions_on.get(feature.name, [])
    cuts = [c.cut for c in conditions if isinstance(c, Bound)]
    cuts += [cut for c in conditions if isinstance(c, Interval) for cut in (c.low, c.high)]
    largest = max((abs(float(cut)) for cut in cuts), default=np.nan)
    if cells.unit and largest <= 1:
        problem = "the numbers are percentages, and the model may have learned from fractions"
        raise CellError(0, problem, 'save them as in training; or if 5% is 5, give the feature `unit "%"`')
    are_fractions = isinstance(cells, Numbers) and 0 < np.fmax.reduce(abs(cells.array), initial=0) <= 1
    if is_workbook and are_fractions and largest > 1:
        problem = "the model learned from percentages, and a workbook stores 5% as 0.05"
        raise CellError(0, problem, "save the sheet as CSV")


def check_mixture(cells: Coded, words: list[int], bare: list[int]) -> str:
    """For a column that is not all in one unit: a few amounts are categories, and many are an error.

    `words` are the positions of the values that are no plain numbers, and `bare` of the numbers but 0.
    """
    units = {position: _split(cells.values[position])[1] for position in words}
    counts = Counter(filter(None, units.values()))
    if counts.total() > max(_FEW, len(words) / 2):
        usual = max(sorted(counts), key=counts.__getitem__)
        if len(counts) == 1 and (strays := [position for position in words if not units[position]]):
            raise StrayWord(cells, strays)
        odd = [position for position in words if units[position] not in ("", usual)]
        hint = "write them all in one unit, or declare the feature `nominal`"
        if not odd and 0 < len(bare) < len(words):
            row = cells.first_row(bare)
            number = shown(cells.values[cells.codes[row]])
            hint = f"if it marks a gap, add `missing {number}` to the `data` block; else {hint}"
            raise CellError(row, f'{number} has no unit, and other numbers are in "{usual}"', hint)
        row = cells.first_row(odd or words)
        others = f'others are in "{usual}"' if odd else "others have none"
        problem = f"{shown(cells.values[cells.codes[row]])} is a number with a unit, and {others}"
        raise CellError(row, problem, hint)
    if counts.total() < max(3, len(set(cells.values) - spelling.GAP_WORDS)):
        return ""
    amount = shown(cells.values[cells.codes[cells.first_row(words)]])
    return f"holds numbers in several units, such as {amount}, so it is read as nominal"
