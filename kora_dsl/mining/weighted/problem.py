"""Everything about a task that stays fixed while rules are mined."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kora_dsl.diagnostics import KoraError, span_of
from kora_dsl.ir import Classifier, WeightedMethod
from kora_dsl.mining.task import Task
from kora_dsl.mining.weighted.arrays import Floats, Mask
from kora_dsl.mining.weighted.evidence import (
    Evidence,
    balancing_factors,
    observation_weight,
    repeats_are_draws,
)
from kora_dsl.mining.weighted.grid import build_grid
from kora_dsl.mining.weighted.rows import Rows, distinct_rows, thinned
from kora_dsl.mining.weighted.space import Space
from kora_dsl.vote import fires

SEARCHED_ROWS = 100_000
"""The search sees at most this many distinct rows, or `_ROWS_PER_COMPARISON` times the budget if that is more."""
_ROWS_PER_COMPARISON = 1000


@dataclass(frozen=True, eq=False)
class Problem:
    task: Task
    budget: int
    """What the expert's rules leave for mined ones."""
    all_rows: Rows
    """Those that no `always` rule decides."""
    rows: Rows
    """Those that the search sees: the same, or a weighted sample of a very long table."""
    space: Space
    draws: bool
    """See `repeats_are_draws`."""
    observation: float
    """The weight that counts as one observation."""
    factors: Floats
    """By class: what balancing multiplies its weights by."""

    @property
    def is_thinned(self) -> bool:
        return self.rows is not self.all_rows

    def evidence(self, rows: Rows) -> Evidence:
        weights = rows.counts * (self.factors / self.observation)[rows.labels]
        return Evidence(rows.labels, len(self.factors), weights, rows.counts)


def pose(task: Task) -> Problem:
    spec, method = task.spec, task.spec.method
    assert isinstance(method, WeightedMethod)
    budget = _budget_left(spec, method)
    whole = distinct_rows(task)
    undecided = _undecided(task)[whole.index] if spec.always else None
    all_rows = whole
    if undecided is not None and undecided.any():
        all_rows = whole.take(np.flatnonzero(undecided), whole.counts[undecided])
    elif undecided is not None:
        budget = 0
    rows = thinned(all_rows, max(SEARCHED_ROWS, _ROWS_PER_COMPARISON * budget))
    classes = len(spec.classes)
    factors = balancing_factors(whole, classes) if spec.balance else np.ones(classes)
    grid = build_grid(task, rows, rows.counts)
    draws = repeats_are_draws(all_rows, grid.possible_cells)
    space = Space(grid, *method.length, float(method.support.of(whole.counts.sum())))
    return Problem(task, budget, all_rows, rows, space, draws, observation_weight(all_rows, draws), factors)


def _budget_left(spec: Classifier, method: WeightedMethod) -> int:
    if spec.comparisons > method.budget:
        raise KoraError(
            f"the written rules alone make {spec.comparisons} comparisons, and the budget is {method.budget}",
            span_of(spec.all_rules[-1].name),
            f"`budget` counts the whole model, so set it to at least {spec.comparisons}",
        )
    return method.budget - spec.comparisons


def _undecided(task: Task) -> Mask:
    undecided = np.ones(task.table.rows, np.bool_)
    for always in task.spec.always:
        undecided &= ~fires(always.conditions, task.spec.feature_named, task.table)
    return undecided
