"""Covers the rows of one class with regularities."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kora_dsl.ir import Condition
from kora_dsl.mining.coral.axes import Axes
from kora_dsl.mining.coral.rows import FOREIGN, Rows, summable
from kora_dsl.mining.coral.search import Search
from kora_dsl.mining.coral.significance import Goal
from kora_dsl.mining.task import Task
from kora_dsl.runner import Runner
from kora_dsl.table.observations import Codes

# A test against chance is a goal's `least_evidence` and `correction`.
NO_TEST = -math.inf, 0.0
LATER_TEST = -math.log(0.05), 0.3  # the few rows that are left could never bear the full correction
_FIRST_SIGNIFICANCE = 0.01
SAMPLE_ROWS = 2_000  # remaining ones; twice as many are foreign
_SAMPLE_ROWS_PER_SLOT = 20
_STALE_SHARE = 0.7  # a new sample is drawn once so little of the last one remains


class Regularity(NamedTuple):
    conditions: tuple[Condition, ...]
    own_share: float
    """Of all own rows."""
    new_share: float
    """The part of that which nothing earlier in the covering holds."""


class ClassRows:
    """The own rows of one class, set against all the others."""

    def __init__(self, task: Task, axes: Axes, rows: Rows, labels: Codes, code: int) -> None:
        spec, method, is_own = task.spec, axes.method, labels == code
        self._axes, self._label = axes, spec.classes[code]
        self._rows = rows._replace(roles=np.where(is_own, rows.roles, FOREIGN))
        totals = np.bincount(labels, rows.weights, len(spec.classes))
        others = (totals > 0) & (np.arange(len(totals)) != code)
        self._first_test, shares = (math.log((others.sum() + 1) / _FIRST_SIGNIFICANCE), 1.0), totals[others]
        if spec.balance and others.sum() > 1:
            weights = np.where(is_own, rows.weights, summable(rows.weights / totals[labels]))
            self._rows, shares = self._rows._replace(weights=weights), np.ones(len(shares))
        evidence = task.class_evidence
        # Kish's effective size, for a weighted mean of the other classes' shares.
        self._counts = float(evidence[code]), float(shares.sum() ** 2 / (shares**2 / evidence[others]).sum())
        self._thresholds = method.own[1] / 100, method.foreign[0] / 100, method.foreign[1] / 100

    def covering(
        self, runner: Runner, barred: Sequence[str] = (), first_test: tuple[float, float] | None = None
    ) -> Iterator[Regularity]:
        """Each regularity in turn, until none qualifies. None tests a `barred` feature."""
        space = self._axes.space_for(self._label, barred)
        rows, test = self._rows._replace(roles=self._rows.roles.copy()), first_test or self._first_test
        size = max(SAMPLE_ROWS, _SAMPLE_ROWS_PER_SLOT * space.widest)
        ((remaining, covered, foreign),), drawn_at = rows.totals([()]), math.inf
        own, (own_count, foreign_count) = remaining + covered, self._counts
        while remaining > 0 and foreign > 0:
            counts = remaining * (own_count / own), foreign_count
            goal = Goal(remaining, own - remaining, foreign, *self._thresholds, *counts, *test)
            if len(rows.roles) <= 4 * size:
                box = Search(space, rows, goal, runner).run()
            else:
                if remaining < _STALE_SHARE * drawn_at:
                    sample, drawn_at = rows.sample((size, size // 4, 2 * size)), remaining
                counts = min(counts[0], 1.0 * size), min(foreign_count, 2.0 * size)
                sample_goal = Goal._make((*sample.totals([()])[0], *self._thresholds, *counts, *test))
                grown = Search(space, sample, sample_goal, runner).run()
                box = Search(space, rows, goal, runner).settle(grown)
                sample.totals([box], cover=True)
            if not box:
                return
            ((newly, again, _),) = rows.totals([box], cover=True)
            yield Regularity(self._axes.conditions(box), (newly + again) / own, newly / own)
            remaining, test = remaining - newly, LATER_TEST
