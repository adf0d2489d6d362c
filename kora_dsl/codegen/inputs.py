"""How generated code recognises gaps and categories in the values that it is given, as `table` does."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from kora_dsl.ir import Classifier, Feature, Kind
from kora_dsl.ir.regions import to_float32
from kora_dsl.table import spelling

SPACES = (*range(9, 14), *range(28, 33), 133, 160, 5760, *range(8192, 8203), 8232, 8233, 8239, 8287, 12288)
"""The code points that CPython's `str.strip` removes. MicroPython and SQL's TRIM know fewer."""


class Input(NamedTuple):
    """A value that generated code is given."""

    feature: Feature
    gap_texts: tuple[str, ...]
    gap_numbers: tuple[float, ...]
    """The gap codes that spell a number. For a `float32` they are rounded as its values are."""
    gap_positions: tuple[float, ...]
    """On the feature's scale: those numbers, or the codes of the categories that are gap codes."""


class Spellings(NamedTuple):
    """The category that a cell stands for, by what it holds. Gap codes are left out; no Boolean is one."""

    texts: dict[str, str]
    numbers: dict[float, str]
    booleans: dict[bool, str]


def input_of(feature: Feature, model: Classifier) -> Input:
    texts, numbers = gap_codes(model.gap_codes(feature), model, feature.kind)
    listed = tuple(code for category, code in feature.codes.items() if _is_gap(category, texts, numbers))
    return Input(feature, texts, numbers, numbers if feature.kind.is_numeric else listed)


def _is_gap(value: str | float, texts: tuple[str, ...], numbers: tuple[float, ...]) -> bool:
    if isinstance(value, str):
        return value in ("", *texts) or (bool(numbers) and spelling.read_number(value, ".") in numbers)
    return value in numbers


def gap_codes(
    codes: Iterable[str], model: Classifier, kind: Kind = Kind.NUMBER
) -> tuple[tuple[str, ...], tuple[float, ...]]:
    """As texts, and as numbers."""
    texts = spelling.gap_texts(codes)
    read = (spelling.read_number(t, spelling.mark_shown(t) or model.data.decimal or ".") for t in texts)
    numbers = {to_float32(n) if kind is Kind.FLOAT32 else n for n in read if n is not None}
    return texts, tuple(sorted(number + 0 for number in numbers))  # + 0 turns -0.0 into 0.0


def spellings_of(source: Input) -> Spellings:
    listed, codes = source.feature.codes, (source.gap_texts, source.gap_numbers)
    meanings = spelling.categories_by_meaning(source.feature.values)
    found: dict[str | float, str] = {category: category for category in listed}
    for value, category in meanings.items():
        found.setdefault(value, category)
        if isinstance(value, str):  # generated code cannot compose é, so it lists both forms
            found.setdefault(unicodedata.normalize("NFD", value), category)
    found = {value: category for value, category in found.items() if not _is_gap(value, *codes)}
    booleans = {truth: str(truth) if str(truth) in listed else meanings.get(truth) for truth in (False, True)}
    return Spellings(
        {value: category for value, category in found.items() if isinstance(value, str)},
        {value: category for value, category in found.items() if not isinstance(value, str)},
        {truth: category for truth, category in booleans.items() if category is not None},
    )
