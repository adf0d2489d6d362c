"""The rows that deserve a second look, by number, and with their values if those were asked for."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kora_dsl import vote
from kora_dsl.audit.explain import value_text
from kora_dsl.audit.numbering import case_names, row_numbers
from kora_dsl.ir import Classifier
from kora_dsl.table.table import Table

_MOST_NUMBERS = 100_000  # over all lists
_NUMBERS_PER_RULE = 20  # a long scorecard takes their place
_MOST_CELLS = 30_000


@dataclass(frozen=True)
class RowList:
    total: int
    numbers: list[int]
    """Counted from 1. There may be fewer than `total`."""


@dataclass(frozen=True)
class RowLists:
    misjudged: RowList | None
    """None without labels."""
    uncovered: RowList
    abstained: RowList


@dataclass(frozen=True)
class RowValues:
    header: list[str]
    rows: list[list[str]]
    total: int


def row_lists(table: Table, decisions: NDArray[np.int32], covered: NDArray[np.bool_], rules: int) -> RowLists:
    masks = _masks(table, decisions, covered)
    counts = [int(mask.sum()) for mask in masks]
    kept = min(1.0, (_MOST_NUMBERS - _NUMBERS_PER_RULE * rules) / max(1, sum(counts)))
    misjudged, uncovered, abstained = (
        RowList(count, row_numbers(table)[mask][: max(1000, int(count * kept))].tolist())
        for mask, count in zip(masks, counts, strict=True)
    )
    return RowLists(None if table.labels is None else misjudged, uncovered, abstained)


def row_values(
    model: Classifier,
    table: Table,
    decisions: NDArray[np.int32],
    covered: NDArray[np.bool_],
) -> RowValues:
    """The listed rows, with the features that the model reads."""
    features = model.needed_values
    listed = np.flatnonzero(np.any(_masks(table, decisions, covered), axis=0))
    rows = listed[: max(1, _MOST_CELLS // (len(features) + 4))]
    columns = [("Row", list(map(str, row_numbers(table)[rows])))]
    columns += [
        (name, [text or "" for text in texts[rows]]) for name, texts in case_names(model, table).items()
    ]
    if table.labels is not None:
        columns.append(("True class", [model.classes[code] for code in table.labels[rows]]))
    answers = ["(no answer)" if code == vote.ABSTAIN else model.classes[code] for code in decisions[rows]]
    columns.append(("Answer", answers))
    columns += [
        (feature.name, [value_text(feature, table, row, ("no", "yes")) or "" for row in rows])
        for feature in features
    ]
    cells = zip(*(texts for _, texts in columns), strict=True)
    return RowValues([name for name, _ in columns], list(map(list, cells)), len(listed))


def _masks(table: Table, decisions: NDArray[np.int32], covered: NDArray[np.bool_]) -> list[NDArray[np.bool_]]:
    abstained = decisions == vote.ABSTAIN
    wrong = np.zeros_like(abstained) if table.labels is None else (decisions != table.labels) & ~abstained
    return [wrong, ~covered, abstained]
