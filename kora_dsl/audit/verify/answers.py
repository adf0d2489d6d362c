"""What the model says of some rows, in a form that can be set beside what generated code says."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl import vote
from kora_dsl.codegen.c.risk import CERTAIN, NO_RISK, risk_table
from kora_dsl.codegen.lowering import Program
from kora_dsl.ir import Kind
from kora_dsl.ir.regions import valid_region
from kora_dsl.table.derive import with_computed
from kora_dsl.table.table import Column, Table

INVALID = -2

Rows = NDArray[np.float64]
"""Shape (rows, inputs): positions on each feature's scale, NaN for a gap. They may be invalid."""


class Answers(NamedTuple):
    decisions: NDArray[np.int32]
    """Shape (rows, functions that decide): a class's code, `vote.ABSTAIN` or `INVALID`."""
    scores: NDArray[np.int32]
    fired: NDArray[np.uint8]
    """Shape (rows, bytes): a bit for each of `all_rules`, as `numpy.packbits` lays them."""
    risks: NDArray[np.float64]
    """Out of `CERTAIN`, or `NO_RISK`."""

    def take(self, rows: NDArray[np.intp]) -> Answers:
        return Answers(self.decisions[rows], self.scores[rows], self.fired[rows], self.risks[rows])


def table_of(program: Program, rows: Rows) -> tuple[Table, NDArray[np.bool_]]:
    """The rows as the reference evaluator takes them, with the computed features, and which are invalid."""
    columns: dict[str, Column] = {}
    invalid = np.zeros(len(rows), np.bool_)
    for source, given in zip(program.inputs, rows.T, strict=True):
        feature, column = source.feature, np.where(np.isin(given, source.gap_positions), np.nan, given)
        invalid |= ~vote.holds(valid_region(replace(feature, open=True))._replace(missing=True), column)
        is_wide = feature.kind in (Kind.NUMBER, Kind.INTEGER)
        columns[feature.name] = column.astype(np.float64 if is_wide else np.float32)
    statistics = {node: columns[feature.name] for node, feature in program.statistics.items()}
    return with_computed(program.model, Table(len(rows), columns), statistics), invalid


def outcome_of(program: Program, table: Table) -> vote.Outcome:
    """Of each row by itself, as `NAME_predict` sees one window."""
    return vote.decide(replace(program.model, vote=replace(program.model.vote, smooth=1)), table)


def expected_answers(program: Program, rows: Rows) -> Answers:
    model = program.model
    table, invalid = table_of(program, rows)
    outcome = outcome_of(program, table)
    fired = np.zeros(((len(model.all_rules) + 7) // 8, len(rows)), np.uint8)
    for position, fires in enumerate(vote.firings(model, table)):
        fired[position // 8] |= fires * np.uint8(128 >> position % 8)
    risks = np.full(len(rows), float(NO_RISK))
    if risk := risk_table(program):
        shares = vote.probabilities(model, outcome)[:, risk.event]
        risks = np.where(invalid | np.isnan(shares), risks, CERTAIN * shares)
    return Answers(np.where(invalid, INVALID, outcome.decisions)[:, None], outcome.scores, fired.T, risks)


def disagreements(program: Program, expected: Answers, found: Answers) -> NDArray[np.intp]:
    """The rows that differ, those with another decision first. An invalid row has no scores or rules."""
    decided = (found.decisions != expected.decisions).any(axis=1)
    tallied = _differs(expected.scores, found.scores) | _differs(expected.fired, found.fired)
    tallied &= expected.decisions[:, 0] != INVALID
    if risk := risk_table(program):
        tallied |= (found.risks == NO_RISK) != (expected.risks == NO_RISK)
        tallied |= np.abs(found.risks - expected.risks) > risk.error + 1e-6
    return np.concatenate([np.flatnonzero(decided), np.flatnonzero(tallied & ~decided)])


def _differs(expected: NDArray[np.integer], found: NDArray[np.integer]) -> NDArray[np.bool_]:
    if expected.shape != found.shape:
        return np.ones(len(expected), np.bool_)
    return np.asarray((expected != found).any(axis=1))
