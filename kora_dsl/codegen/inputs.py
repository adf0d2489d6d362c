"""How generated code recognises gaps and categories in the values that it is given, as `table` does."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from typing import NamedTuple

from kora_dsl.ir import Classifier, Feature, Kind
from kora_dsl.ir.regions import to_float32
from kora_dsl.table import spelling


class Gaps(NamedTuple):
    """What the model's `missing` option lists."""

    texts: tuple[str, ...]
    numbers: tuple[float, ...]

    def numbers_as(self, kind: Kind) -> list[float]:
        """Adding 0, here and below, turns -0.0 into 0.0."""
        return sorted({to_float32(number) + 0 if kind is Kind.FLOAT32 else number for number in self.numbers})


def gaps_of(model: Classifier) -> Gaps:
    texts = tuple(dict.fromkeys(text.strip() for text in model.data.missing if text.strip()))
    marks = (spelling.mark_shown(text) or model.data.decimal or "." for text in texts)
    numbers = {spelling.read_number(text, mark) for text, mark in zip(texts, marks, strict=True)}
    return Gaps(texts, tuple(sorted(number + 0 for number in numbers if number is not None)))


def meaning_of(category: str) -> str | float:
    """What a frame or a database holds for this category: a number, or else its composed, bare text."""
    number: float | None = {"true": 1, "false": 0}.get(category.lower())
    if number is None:
        is_whole = category.isdecimal() and len(category) < 40
        number = int(category) if is_whole else spelling.read_number(category, ".")
    return unicodedata.normalize("NFC", category.strip()) if number is None else number


def spellings_of(feature: Feature, gaps: Gaps) -> dict[str | float, str]:
    """The category that each value stands for: its own text, and its meaning if no other shares that."""
    by_meaning = defaultdict(list)
    for category in feature.values:
        by_meaning[meaning_of(category)].append(category)
    spellings: dict[str | float, str] = {category: category for category in feature.values}
    for meaning, (category, *others) in by_meaning.items():
        if not others:
            spellings.setdefault(meaning, category)
            if isinstance(meaning, str):  # generated code cannot compose é, so it lists both forms
                spellings.setdefault(unicodedata.normalize("NFD", meaning), category)
    for category in feature.values:
        # Programs save 1 as 1.0 in a column that has a gap.
        if re.fullmatch("-?[0-9]+", category) and float(category) not in gaps.numbers:
            spellings.setdefault(f"{category}.0", category)
    excluded = {"", *gaps.texts, *gaps.numbers}
    return {value: category for value, category in spellings.items() if value not in excluded}
