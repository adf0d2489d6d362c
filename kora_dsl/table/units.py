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
# as pandas and Python print one
_DURATION = re.compile(r"(?:(-?\d{1,9}) days?,? \+?)?(\d{1,9}):(\d\d):(\d\d)(\.\d+)?")


def without_unit(cells: Coded, notation: Notation, declared: str | None = None) -> Coded:
    """The bare numbers, if all have one unit. Else the cells as they are.

    A number may lack the unit if it is 0, or if the feature declares that unit.
    """
    gaps = notation.numeric_gaps
    values: list[Value] = []
    unit, is_price = None, False
    for value in cells.values:
        bare, own = (value, "") if value in gaps else _split(value)
        if own:
            is_price = not unit or is_price
            is_price &= bool(spelling.CURRENCY.match(str(value).lstrip("(+-\u2212")))
            unit = max(unit or own, own, key=len) if _singular(own) == _singular(unit or own) else unit
        if (own and _singular(own) != _singular(unit)) or not (
            own or value in gaps or declared or value in (0, "0")
        ):
            return cells
        values.append(bare)
    return cells._replace(values=values, unit=unit, is_price=is_price) if unit else cells


def _singular(unit: str | None) -> str | None:
    return unit.removesuffix("s") if unit and len(unit) > 3 else unit


def _split(value: Value) -> tuple[Value, str]:
    if not isinstance(value, str):
        return value, ""
    if found := _DURATION.fullmatch(value):
        days, hours, minutes, seconds = map(int, found.groups("0")[:4])
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds + float(found[5] or 0), "s"
    return spelling.split_unit(value)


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
    if (
        is_workbook
        and largest > 1
        and isinstance(cells, Numbers)
        and 0 < np.fmax.reduce(abs(cells.array), initial=0) <= 1
    ):
        problem = "the model learned from percentages, and a workbook stores 5% as 0.05"
        raise CellError(0, problem, "save the sheet as CSV")


def check_mixture(cells: Coded, words: list[int]) -> str:
    """For a column that is not all in one unit: a few amounts are categories, and many are an error."""
    units = {position: _split(cells.values[position])[1] for position in words}
    counts = Counter(filter(None, units.values()))
    if counts.total() > max(_FEW, len(words) / 2):
        usual = max(sorted(counts), key=counts.__getitem__)
        if len(counts) == 1 and (strays := [position for position in words if not units[position]]):
            raise StrayWord(cells, strays)
        odd = [position for position in words if units[position] not in ("", usual)]
        row = cells.first_row(odd or words)
        others = f'others are in "{usual}"' if odd else "others have none"
        problem = f"{shown(cells.values[cells.codes[row]])} is a number with a unit, and {others}"
        raise CellError(row, problem, "write them all in one unit, or declare the feature `nominal`")
    if counts.total() < max(3, len(set(cells.values) - spelling.GAP_WORDS)):
        return ""
    amount = shown(cells.values[cells.codes[cells.first_row(words)]])
    return f"holds numbers in several units, such as {amount}, so it is read as nominal"
