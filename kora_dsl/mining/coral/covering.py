"""Covers the rows of one class with regularities."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kora_dsl.ir import Condition, CoralMethod
from kora_dsl.mining.coral.axes import CLOSED
from kora_dsl.mining.coral.boxes import Bytes
from kora_dsl.mining.coral.histograms import COVERED, FOREIGN, REMAINING, CachedSubset, draw_sample
from kora_dsl.mining.coral.rows import DistinctRows, summable
from kora_dsl.mining.coral.search import Contrast, Search
from kora_dsl.mining.coral.significance import Goal
from kora_dsl.mining.task import Task
from kora_dsl.runner import Runner

# A test against chance is a goal's `least_evidence` and `correction`.
NO_TEST = -math.inf, 0.0
LATER_TEST = -math.log(0.05), 0.3  # the few rows that are left could never bear the full correction
_FIRST_SIGNIFICANCE = 0.01


class Regularity(NamedTuple):
    conditions: tuple[Condition, ...]
    own_share: float
    """Of all own rows."""
    new_share: float
    """The part of that which nothing earlier in the covering holds."""


class ClassRows:
    """The own rows of one class, set against all the others."""

    def __init__(self, task: Task, method: CoralMethod, rows: DistinctRows, code: int) -> None:
        self._method, self._rows = method, rows
        self._shapes = rows.axes.shapes_for(task.spec, task.spec.classes[code])
        is_own = rows.labels == code
        self._roles = np.where(is_own, rows.settled, FOREIGN).astype(np.uint8)
        totals = np.bincount(rows.labels, rows.weights, len(task.spec.classes))
        others = (totals > 0) & (np.arange(len(totals)) != code)
        self._first_test = math.log((others.sum() + 1) / _FIRST_SIGNIFICANCE), 1.0
        self._own_total, self._weights, shares = totals[code], rows.weights, totals[others]
        if task.spec.balance and others.sum() > 1:
            self._weights = np.where(is_own, rows.weights, summable(rows.weights / totals[rows.labels]))
            shares = np.ones(len(shares))
        # Kish's effective size, for a weighted mean of the other classes' shares.
        self._foreign_count = shares.sum() ** 2 / (shares**2 / rows.evidence[others]).sum()
        self._own_count = rows.evidence[code]
        self._foreign_total = self._weights[~is_own].sum()
        self._foreign = self._subset(self._roles, FOREIGN)
        self._foreign_sample = (
            self._sample(self._foreign, {FOREIGN: 2 * rows.sample_size}) if rows.is_sampled else None
        )

    def covering(
        self, runner: Runner, barred: Sequence[str] = (), first_test: tuple[float, float] | None = None
    ) -> Iterator[Regularity]:
        """Each regularity in turn, until none qualifies. None tests a `barred` feature."""
        method, shapes, roles = self._method, self._shapes.copy(), self._roles.copy()
        shapes[[axis.feature.name in barred for axis in self._rows.axes]] = CLOSED
        search, own = Search(self._rows.axes, shapes, method.length, runner), self._subset(roles, REMAINING)
        thresholds = [percentage / 100 for percentage in (method.own[1], *method.foreign)]
        remaining, test, step = self._weights[roles == REMAINING].sum(), first_test or self._first_test, 0
        while remaining > 0 and self._foreign_total > 0:
            totals = remaining, self._own_total - remaining, self._foreign_total
            counts = remaining * (self._own_count / self._own_total), self._foreign_count
            goal = Goal(*map(float, (*totals, *thresholds, *counts, *test)))
            whole = Contrast(own, self._foreign, goal, step)
            if (best := search.best(whole, self._sampled(whole))) is None:
                return
            box, inside = best
            weights = self._weights[inside]
            newly = weights[roles[inside] == REMAINING].sum()
            own_share, new_share = float(weights.sum() / self._own_total), float(newly / self._own_total)
            yield Regularity(self._rows.axes.conditions(box), own_share, new_share)
            roles[inside] = COVERED
            remaining, test, step = remaining - newly, LATER_TEST, step + 1

    def _subset(self, roles: Bytes, role: int) -> CachedSubset:
        listed = np.flatnonzero((roles == FOREIGN) == (role == FOREIGN)).astype(np.uint32)
        # Beside a sample, all rows are read on a few axes only.
        slots = self._rows.by_axis if self._rows.is_sampled else self._rows.slots
        return CachedSubset(slots, self._weights, roles, listed, role, self._rows.axes.slots)

    def _sampled(self, whole: Contrast) -> Contrast | None:
        if self._foreign_sample is None:
            return None
        size, goal = self._rows.sample_size, whole.goal
        own_count, foreign_count = min(goal.own_count, 1.0 * size), min(goal.foreign_count, 2.0 * size)
        own = self._sample(whole.own, {REMAINING: size, COVERED: size // 4})
        goal = goal._replace(own_count=own_count, foreign_count=foreign_count)
        return Contrast(own, self._foreign_sample, goal, whole.step)

    def _sample(self, of: CachedSubset, sizes: Mapping[int, int]) -> CachedSubset:
        """A table of at most so many rows in each role."""
        subset, count = of.subset, 0
        rows, weights = np.empty(len(subset.rows) + 1, np.uint32), np.empty(len(subset.rows) + 1)
        for role, size in sizes.items():
            count += draw_sample(subset, role, size, rows[count:], weights[count:])
        slots, roles = self._rows.slots.take(rows[:count], axis=0), subset.roles.take(rows[:count])
        every_row, width = np.arange(count, dtype=np.uint32), self._rows.axes.slots
        return CachedSubset(slots, weights[:count], roles, every_row, subset.first_role, width)
