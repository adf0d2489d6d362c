"""Everything about a task that stays fixed while rules are mined."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kora_dsl.diagnostics import KoraError, span_of
from kora_dsl.ir import Classifier, WeightedMethod
from kora_dsl.mining.bits import as_bits
from kora_dsl.mining.grading import grade_features
from kora_dsl.mining.task import Task, balancing_factors
from kora_dsl.mining.weighted.arrays import Bits, Floats, Indices, Mask, Singles, Unsigned
from kora_dsl.mining.weighted.binning import Grid
from kora_dsl.mining.weighted.evidence import dispersion, observation_weight, repeats_are_draws
from kora_dsl.mining.weighted.rows import Rows, distinct_rows, thinned
from kora_dsl.vote import fires

SEARCHED_ROWS = (100_000, 300_000)
"""The most distinct rows that the search sees, at a small budget and at a large one."""
_ROWS_PER_COMPARISON = 1000


class Targets(NamedTuple):
    """What a fit sees of each row."""

    labels: Unsigned
    class_count: int
    weights: Floats
    """In observations, after any balancing. A row that is held out weighs 0."""
    counts: Floats
    """The same before balancing, for `support`."""
    counted: Bits
    """The rows that have weight."""

    def part(self, shares: Floats) -> Targets:
        weights = self.weights * shares
        return self._replace(weights=weights, counts=self.counts * shares, counted=as_bits(weights > 0))

    def class_totals(self) -> Floats:
        return np.bincount(self.labels, self.weights, self.class_count).astype(np.float64)


class SearchSpace(NamedTuple):
    """The rules that may be mined."""

    grid: Grid
    shortest: int
    """Above 1, a rule tests each feature once, since an interval or `not in` reads as one condition."""
    longest: int
    support: float
    rows: float
    """The weight of all rows. Like `support`, it is in observations."""
    chance_gain: float
    """About what the best of all comparisons would gain on noise."""
    forbidden: Indices
    """Shape (pairs, 2): features that may not share a rule, each pair both ways round."""
    preferences: Singles
    """By feature: a factor on the scores of its comparisons. 0 bars it."""


@dataclass(frozen=True, eq=False)
class Problem:
    task: Task
    budget: int
    """What the expert's rules leave for mined ones."""
    all_decided: bool
    """Whether `always` rules decide every row. Only the base and the expert's rules are then fitted."""
    all_rows: Rows
    """Those that no `always` rule decides, if there are any."""
    rows: Rows
    """Those that the search sees: the same, or a weighted sample of a very long table."""
    given_cuts: Mapping[str, tuple[str, ...]]
    """For the features with a grade policy, whose ranks are grades."""
    space: SearchSpace
    draws: bool
    """See `repeats_are_draws`."""
    observation: float
    """The weight that counts as one observation."""
    factors: Floats
    """By class: what balancing multiplies its weights by."""

    @property
    def is_thinned(self) -> bool:
        return self.rows is not self.all_rows

    def targets(self, rows: Rows) -> Targets:
        counts = rows.counts / self.observation
        weights = counts * self.factors[rows.labels]
        return Targets(
            rows.labels.astype(np.uint32), len(self.factors), weights, counts, as_bits(weights > 0)
        )


def pose(task: Task) -> Problem:
    spec, method = task.spec, task.spec.method
    assert isinstance(method, WeightedMethod)
    budget = _budget_left(spec, method)
    whole = distinct_rows(task)
    all_rows, all_decided = whole, False
    if spec.always:
        undecided = np.flatnonzero(_undecided(task)[whole.index])
        if all_decided := len(undecided) == 0:
            budget = 0
        else:
            all_rows = whole.take(undecided, whole.counts[undecided])
    rows = thinned(all_rows, int(np.clip(_ROWS_PER_COMPARISON * budget, *SEARCHED_ROWS)))
    classes = len(spec.classes)
    totals = np.bincount(whole.labels, whole.counts, classes).astype(np.float64)  # whatever the rows' order
    factors = balancing_factors(totals) if spec.balance else np.ones(classes)
    given_cuts = grade_features(task, None)
    grid = Grid(task, rows.index, rows.counts, given_cuts)
    draws = repeats_are_draws(all_rows, grid.possible_cells)
    observation = observation_weight(all_rows, draws)
    weights = rows.counts * factors[rows.labels] / observation
    lumps = factors[rows.labels] if draws and rows is all_rows else weights
    chance_gain = dispersion(rows, weights, lumps) * _chance_gain(grid.choices, classes)
    total = float(whole.counts.sum())
    support = method.support.of(total) / observation
    space = SearchSpace(
        grid,
        *method.length,
        support,
        total / observation,
        chance_gain,
        _forbidden(spec, grid),
        np.ones(len(grid.features), np.float32),
    )
    return Problem(task, budget, all_decided, all_rows, rows, given_cuts, space, draws, observation, factors)


def _forbidden(spec: Classifier, grid: Grid) -> Indices:
    numbers = {feature.name: number for number, feature in enumerate(grid.features)}
    pairs = [(numbers[first], numbers[second]) for first, second in spec.forbid]
    return np.array(pairs + [pair[::-1] for pair in pairs], np.int64).reshape(-1, 2)


def _chance_gain(choices: int, classes: int) -> float:
    """Roughly half the greatest of this many chi-squares, with a degree of freedom for each class but one."""
    surprise, extra = math.log(choices + 1), classes - 2
    return surprise + extra / 2 + math.sqrt(extra * surprise) / 2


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
