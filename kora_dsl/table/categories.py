"""Cells to categories, labels, groups and row names."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from kora_dsl import limits
from kora_dsl.diagnostics import KoraError, span_of, suggest
from kora_dsl.ir import Feature, Kind
from kora_dsl.table import spelling
from kora_dsl.table.cells import CellError, Cells, Coded, as_coded, shown, text_of
from kora_dsl.table.numeric import Notation
from kora_dsl.table.spelling import composed
from kora_dsl.table.table import Column

# A nominal with more values than this lists only its most frequent ones, and any other that is frequent.
LISTED_IN_FULL = 1_000
MOST_FREQUENT = 250
FREQUENT_ROWS = 20
FREQUENT_SHARE = 1e-4

_NO_CLASS = -2
Texts = NDArray[np.object_]


def texts_of(cells: Coded, notation: Notation, listed: Sequence[str] = ()) -> list[str]:
    """Each distinct value as text, empty for a gap.

    Text stays as typed. A stored number has no spelling of its own, so it takes the listed one. So does an
    unlisted 1.0, which is how programs save a listed 1 in a column that has a gap.
    """
    values = cells.values
    if notation.gap_texts:
        values = ["" if notation.is_gap(value) else value for value in values]
    texts = [value if isinstance(value, str) else text_of(value) for value in values]
    if not listed or (known := {"", *listed}).issuperset(texts):
        return texts
    spellings = spelling.categories_by_meaning(listed)
    return [
        text if text in known else spellings.get(composed(value) if isinstance(value, str) else value, text)
        for value, text in zip(values, texts, strict=True)
    ]


def _merged(texts: list[str]) -> list[str]:
    """A column that has one text in two Unicode forms gets the composed form for both."""
    if "".join(texts).isascii():
        return texts
    present = set(texts)
    return [composed(text) if composed(text) in present else text for text in texts]


def lookalikes(texts: Iterable[str]) -> tuple[str, str] | None:
    """Two texts that differ only in case, width or a final point or .0, and so may be one typed twice."""
    seen: dict[str, str] = {}
    for text in texts:
        stem = unicodedata.normalize("NFKC", text).casefold().removesuffix(".0").rstrip(".")
        if (first := seen.setdefault(stem, text)) != text:
            return first, text
    return None


def list_categories(
    cells: Coded, notation: Notation, weights: NDArray[np.float64] | None, named: Sequence[str]
) -> tuple[str, ...]:
    """The sorted list of a nominal that the spec leaves open. It holds every value that the rules name."""
    texts = _merged(texts_of(cells, notation, named))
    if weights is None and len(texts) <= LISTED_IN_FULL:
        return tuple(sorted({*texts, *named} - {""}))
    totals = _totals_by_text(cells, texts, weights)
    ranked = sorted(totals, key=lambda text: (-totals[text], text))
    if len(ranked) > LISTED_IN_FULL:
        least = max(FREQUENT_ROWS, FREQUENT_SHARE * sum(totals[text] for text in ranked))
        ranked = ranked[: max(MOST_FREQUENT, sum(total >= least for total in totals.values()))]
    return tuple(sorted({*ranked, *named}))


def _totals_by_text(cells: Coded, texts: list[str], weights: NDArray[np.float64] | None) -> dict[str, float]:
    totals = dict.fromkeys(texts, 0.0)
    for text, total in zip(texts, cells.totals(weights).tolist(), strict=True):
        totals[text] += total
    # Rounding hides the order in which the rows' weights were added.
    return {text: float(f"{total:.10g}") for text, total in totals.items() if text and total > 0}


def category_column(feature: Feature, cells: Coded, notation: Notation) -> tuple[Column, Texts | None]:
    """The codes, and the texts of the rows that have an unlisted value, if there are any."""
    texts = texts_of(cells, notation, feature.values)
    other = len(feature.values)
    codes: Mapping[str, float] = {"": np.nan, **feature.codes}
    positions = [codes.get(text, other) for text in texts]
    positions[-1] = np.nan
    column = cells.by_row(np.array(positions, np.float32))
    if other not in positions:
        return column, None
    if feature.kind is Kind.ORDINAL:
        row = int((column == other).argmax())
        text = texts[cells.codes[row]]
        hint = suggest(text[:200], feature.values)
        if text in spelling.GAP_WORDS:
            hint = f"if it marks a gap, add `missing {shown(text)}` to the `data` block"
        raise CellError(row, f"{shown(text)} is not one of the ordinal's levels", hint)
    unlisted = [text if position == other else None for text, position in zip(texts, positions, strict=True)]
    return column, cells.by_row(np.array(unlisted, object))


def list_classes(target: str, cells: Coded, notation: Notation, named: Sequence[str]) -> tuple[str, ...]:
    """The sorted labels, for a spec that does not declare its classes."""
    labels = set(_merged(texts_of(cells, notation, named))) - {""}
    words = labels - spelling.GAP_WORDS
    if words and all(map(spelling.is_number, words)):
        labels = words
        _refuse_continuous(target, labels, len(cells.codes))
    if len(labels) > limits.CLASSES:
        raise KoraError(
            f'the target "{target}" has {len(labels):,} classes, and the limit is {limits.CLASSES:,}',
            span_of(target),
            "is this the right column?",
        )
    return tuple(sorted(labels))


def _refuse_continuous(target: str, labels: set[str], rows: int) -> None:
    numbers = [spelling.read_number(label, spelling.mark_shown(label) or ".") or 0.0 for label in labels]
    if not all(map(float.is_integer, numbers)):
        continuous = len(labels) > min(10, max(2, rows / 2))
    elif max(numbers) - min(numbers) > 2 * len(labels):
        continuous = len(labels) > min(max(20, rows / 4), max(5, 0.75 * rows))
    else:  # such as the ten digits, which a truth table has once each
        continuous = len(labels) > max(20, rows / 4)
    if continuous:
        raise KoraError(
            f'the target "{target}" is continuous: it has {len(labels):,} different numbers in {rows:,} rows',
            span_of(target),
            "Kora predicts classes: bin the values, or if these are classes, list them after the target",
        )


def label_codes(
    classes: Sequence[str], cells: Coded, notation: Notation, gaps_allowed: bool = False
) -> NDArray[np.int32]:
    """An allowed gap is -1."""
    texts = texts_of(cells, Notation(), classes)  # a class is a class even if `missing` lists it too
    codes = {label: code for code, label in enumerate(classes)}
    gap = -1 if gaps_allowed else _NO_CLASS
    found = [
        codes.get(text, gap if text in spelling.GAP_WORDS or notation.is_gap(text) else _NO_CLASS)
        for text in texts
    ]
    labels = cells.by_row(np.array(found, np.int32))
    if labels.min(initial=0) == _NO_CLASS:
        row = int(labels.argmin())
        text = texts[cells.codes[row]]
        if text and notation.is_gap(cells.values[cells.codes[row]]):
            hint = "if it is a class, list the classes after the target; else give the row its class"
            raise CellError(row, f"the row has no label, because `missing` lists {shown(text)}", hint)
        if text in spelling.GAP_WORDS:
            count = int((labels < 0).sum())
            others = f" ({count:,} rows have none)" if count > 1 else ""
            raise CellError(row, f"the row has no label{others}", "give the row its class, or delete it")
        raise CellError(
            row, f"the label {shown(text)} is not one of the classes", suggest(text[:200], classes)
        )
    return labels


def normal_codes(normal: str, cells: Coded, notation: Notation, gaps_allowed: bool) -> NDArray[np.int32]:
    """0 for the normal class, and 1 for every other."""
    others = set(texts_of(cells, notation, [normal])) - {normal, ""}
    return np.minimum(label_codes([normal, *others], cells, notation, gaps_allowed), 1)


def group_codes(cells: Cells, notation: Notation, gaps_allowed: bool) -> NDArray[np.int32]:
    """Groups are numbered in the order of their names, so the order of the rows does not matter.

    Rows with no name may well belong together, so they make one group.
    """
    cells = as_coded(cells)
    texts = texts_of(cells, notation)
    numbers = {text: number for number, text in enumerate(sorted(set(texts)), -1)}  # the gap sorts first
    groups = cells.by_row(np.array([numbers[text] for text in texts], np.int32))
    if groups.min(initial=0) < 0:
        if not gaps_allowed:
            raise CellError(int(groups.argmin()), "the row has no group", "name its group, or a new one")
        groups += 1
    return groups


def row_names(cells: Cells) -> Texts:
    cells = as_coded(cells)
    texts = [value if type(value) is str else text_of(value) for value in cells.values]
    return cells.by_row(np.array(texts, object))
