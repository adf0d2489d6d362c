"""Everything about a task that stays fixed while rules are mined."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from kora_dsl.diagnostics import KoraError, span_of
from kora_dsl.ir import Classifier, ScorecardMethod, WeightedMethod
from kora_dsl.mining.bits import as_bits, unpack
from kora_dsl.mining.grading import grade_features
from kora_dsl.mining.task import Task
from kora_dsl.mining.weighted.arrays import Bits, Floats, Indices, Mask, Unsigned
from kora_dsl.mining.weighted.binning import Grid
from kora_dsl.table.observations import Observations

SEARCHED_ROWS = (100_000, 300_000)
"""The most distinct rows that the search sees, at a small budget and at a large one."""
_ROWS_PER_COMPARISON = 1000
_MOST_POINTS = 15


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

    @classmethod
    def of(cls, task: Task, rows: Observations, shares: Floats | float = 1.0) -> Targets:
        counts, factors = rows.weights * shares, task.class_factors
        weights = counts * factors[rows.labels]
        return cls(rows.labels.astype(np.uint32), len(factors), weights, counts, as_bits(weights > 0))

    def support(self, covered: Bits) -> float:
        return float(np.add.reduce(self.counts * unpack(covered)[: len(self.counts)]))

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
    allowed: Mask
    """By feature: whether rules may test it."""


@dataclass(frozen=True, eq=False)
class Problem:
    task: Task
    budget: int
    """What the written rules leave for mined ones."""
    all_decided: bool
    """Whether `always` rules decide every row. Only the base and the written rules are then fitted."""
    all_rows: Observations
    """Those that no `always` rule decides, if there are any."""
    rows: Observations
    """Those that the search sees: the same, or a weighted sample of a very long table."""
    given_cuts: Mapping[str, tuple[str, ...]]
    """For the features with a grade policy, whose ranks are grades."""
    space: SearchSpace

    @property
    def is_scorecard(self) -> bool:
        return isinstance(self.task.spec.method, ScorecardMethod)

    @property
    def most_points(self) -> int:
        method = self.task.spec.method
        return method.points if isinstance(method, ScorecardMethod) else _MOST_POINTS


def pose(task: Task) -> Problem:
    spec, method = task.spec, task.spec.method
    assert isinstance(method, WeightedMethod)
    budget, all_rows, all_decided = _budget_left(spec, method), task.observations, False
    if spec.always:
        undecided = np.flatnonzero(_undecided(task)[all_rows.rows])
        if all_decided := len(undecided) == 0:
            budget = 0
        else:
            all_rows = all_rows.take(undecided)
    rows = thinned(all_rows, int(np.clip(_ROWS_PER_COMPARISON * budget, *SEARCHED_ROWS)))
    given_cuts = grade_features(task, None)
    grid = Grid(task, rows, given_cuts)
    design_effect = rows.design_effect(rows.weights * task.class_factors[rows.labels])
    total = float(task.observations.weights.sum())
    support = method.support.of(total)
    space = SearchSpace(
        grid,
        *method.length,
        support=support,
        rows=total,
        chance_gain=design_effect * _chance_gain(grid.choices, len(spec.classes)),
        forbidden=_forbidden(spec, grid),
        allowed=np.ones(len(grid.features), np.bool_),
    )
    return Problem(task, budget, all_decided, all_rows, rows, given_cuts, space)


def thinned(rows: Observations, limit: int) -> Observations:
    """About `limit` rows that stand for them all. Rare classes are kept whole, and heavy rows come first."""
    if len(rows) <= limit:
        return rows
    sizes = np.bincount(rows.labels)
    ascending = np.sort(sizes)
    quota = ((limit - ascending.cumsum() + ascending) / np.arange(len(sizes), 0, -1)).max()
    weights = rows.weights.copy()
    for label in np.flatnonzero(sizes > quota):
        members = np.flatnonzero(rows.labels == label)
        own, stride = weights[members], np.inf
        for _ in range(9):  # the weight for each drawn row, when no row is drawn twice
            stride = np.minimum(own, stride).sum() / quota
        drawn = np.diff(np.floor(np.minimum(own, stride).cumsum() / stride + 0.5), prepend=0) > 0
        weights[members] = np.maximum(own, stride) * drawn
    chosen = np.flatnonzero(weights)
    return rows.take(chosen, weights[chosen])


def _forbidden(spec: Classifier, grid: Grid) -> Indices:
    pairs = [
        (first, second)
        for names in (*spec.forbidden_pairs, *((f.name, f.name) for f in spec.features if f.special))
        for first, second in product(*map(grid.numbers_of, names))
        if first != second
    ]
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
        undecided &= ~task.fires(always.conditions)
    return undecided
