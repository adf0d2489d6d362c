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
    texts = tuple(dict.fromkeys(text.strip() for text in codes if text.strip()))
    read = (spelling.read_number(t, spelling.mark_shown(t) or model.data.decimal or ".") for t in texts)
    numbers = {to_float32(n) if kind is Kind.FLOAT32 else n for n in read if n is not None}
    return texts, tuple(sorted(number + 0 for number in numbers))  # + 0 turns -0.0 into 0.0


def spellings_of(source: Input) -> dict[str | float, str]:
    """The category that each value stands for. Gap codes are left out."""
    categories = source.feature.values
    spellings: dict[str | float, str] = {category: category for category in categories}
    for value, category in spelling.categories_by_meaning(categories).items():
        spellings.setdefault(value, category)
        if isinstance(value, str):  # generated code cannot compose é, so it lists both forms
            spellings.setdefault(unicodedata.normalize("NFD", value), category)
    codes = source.gap_texts, source.gap_numbers
    return {value: category for value, category in spellings.items() if not _is_gap(value, *codes)}
