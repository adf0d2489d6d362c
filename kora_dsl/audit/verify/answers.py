"""What the model says of some rows, in a form that can be set beside what generated code says."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl import vote
from kora_dsl.codegen.inputs import gaps_of
from kora_dsl.ir import Classifier, Kind
from kora_dsl.ir.regions import domain
from kora_dsl.table.table import Column, Table

INVALID = -2

Rows = NDArray[np.float64]
"""Shape (rows, needed features): positions on each feature's scale, NaN for a gap. They may be invalid."""


class Answers(NamedTuple):
    decisions: NDArray[np.int32]
    """Shape (rows, functions that decide): a class's code, `vote.ABSTAIN` or `INVALID`."""
    scores: NDArray[np.int32]
    fired: NDArray[np.uint8]
    """Shape (rows, bytes): a bit for each of `all_rules`, as `numpy.packbits` lays them."""


def table_of(model: Classifier, rows: Rows) -> tuple[Table, NDArray[np.bool_]]:
    """The rows as the reference evaluator takes them, and which of them are invalid."""
    columns: dict[str, Column] = {}
    invalid = np.zeros(len(rows), np.bool_)
    gaps = gaps_of(model)
    for feature, column in zip(model.needed_features, rows.T, strict=True):
        if feature.kind.is_numeric:
            column = np.where(np.isin(column, gaps.numbers_as(feature.kind)), np.nan, column)
        low, high = domain(feature)
        invalid |= (column < low) | (column > high + feature.is_closed)
        is_wide = feature.kind in (Kind.NUMBER, Kind.INTEGER)
        columns[feature.name] = column.astype(np.float64 if is_wide else np.float32)
    return Table(len(rows), columns), invalid


def expected_answers(model: Classifier, rows: Rows) -> Answers:
    table, invalid = table_of(model, rows)
    outcome = vote.decide(model, table)
    fired = np.zeros(((len(model.all_rules) + 7) // 8, len(rows)), np.uint8)
    for position, fires in enumerate(vote.firings(model, table)):
        fired[position // 8] |= fires * np.uint8(128 >> position % 8)
    return Answers(np.where(invalid, INVALID, outcome.decisions)[:, None], outcome.scores, fired.T)


def disagreements(expected: Answers, found: Answers) -> NDArray[np.intp]:
    """The rows that differ, those with another decision first. Only that counts on an invalid row."""
    decided = (found.decisions != expected.decisions).any(axis=1)
    tallied = _differs(expected.scores, found.scores) | _differs(expected.fired, found.fired)
    tallied &= (expected.decisions[:, 0] != INVALID) & ~decided
    return np.concatenate([np.flatnonzero(decided), np.flatnonzero(tallied)])


def _differs(expected: NDArray[np.integer], found: NDArray[np.integer]) -> NDArray[np.bool_]:
    if expected.shape != found.shape:
        return np.ones(len(expected), np.bool_)
    return np.asarray((expected != found).any(axis=1))
