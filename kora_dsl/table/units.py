"""Columns of amounts, such as `8.9%`, `$67,349` or `12 kg`."""

from __future__ import annotations

import re
from collections import Counter

from kora_dsl.ir import Classifier, Feature
from kora_dsl.ir.rules import Bound, Interval
from kora_dsl.table import spelling
from kora_dsl.table.cells import CellError, Cells, Coded, Value, shown
from kora_dsl.table.numeric import Notation, StrayWord

_FEW = 10
# as pandas and Python print one
_DURATION = re.compile(r"(?:(-?\d{1,9}) days?,? \+?)?(\d{1,9}):(\d\d):(\d\d)(\.\d+)?")


def without_unit(cells: Coded, notation: Notation, declared: str | None = None) -> Coded:
    """The bare numbers, if all have one unit. Else the cells as they are.

    A number may lack the unit if it is 0, or if the feature declares that unit.
    """
    gaps = spelling.GAP_WORDS | notation.gap_texts
    values: list[Value] = []
    unit, is_price = None, False
    for value in cells.values:
        bare, own = (value, "") if value in gaps else _split(value)
        if own:
            is_price = not unit or is_price
            is_price &= str(value).rstrip(")")[-1].isdigit() and own != "s"
            unit = unit or own
        if (own and own != unit) or not (own or value in gaps or declared or value in (0, "0")):
            return cells
        values.append(bare)
    return cells._replace(values=values, unit=unit, is_price=is_price) if unit else cells


def _split(value: Value) -> tuple[Value, str]:
    if not isinstance(value, str):
        return value, ""
    if found := _DURATION.fullmatch(value):
        days, hours, minutes, seconds = map(int, found.groups("0")[:4])
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds + float(found[5] or 0), "s"
    return spelling.split_unit(value)


def check_unit(classifier: Classifier, feature: Feature, cells: Cells) -> None:
    """Refuse numbers in another unit than the feature's."""
    if cells.unit is None or cells.unit == feature.unit:
        return
    if feature.unit is not None:
        problem = f'the numbers are in "{cells.unit}", and the feature\'s unit is "{feature.unit}"'
        raise CellError(0, problem, "convert them, or correct the feature's `unit`")
    conditions = classifier.conditions_on.get(feature.name, []) if classifier.is_model else []
    cuts = [c.cut for c in conditions if isinstance(c, Bound)]
    cuts += [cut for c in conditions if isinstance(c, Interval) for cut in (c.low, c.high)]
    if cells.unit == "%" and cuts and all(abs(float(cut)) <= 1 for cut in cuts):
        problem = "the numbers are percentages, and the model may have learned from fractions"
        raise CellError(0, problem, 'save them as in training; or if 5% is 5, give the feature `unit "%"`')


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
