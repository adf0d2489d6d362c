"""Covers the rows of one class with regularities."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kora_dsl.ir import CoralMethod
from kora_dsl.mining.coral.axes import Box, Space
from kora_dsl.mining.coral.kernels import CLOSED, COVERED, FOREIGN, FOREIGN_ROWS, OWN_ROWS, REMAINING, Floats
from kora_dsl.mining.coral.rows import Rows, sample, summable
from kora_dsl.mining.coral.search import Evidence, Search
from kora_dsl.mining.task import Task

_SAMPLE_ROWS = 4_000  # own ones; twice as many are foreign
_SAMPLE_ROWS_PER_SLOT = 20
_FIRST_SIGNIFICANCE = 0.01
_LATER_SIGNIFICANCE = 0.05
_LATER_PRICE_PAID = 0.3


class Chance(NamedTuple):
    """A regularity's surprise must exceed `least_surprise + price_paid * price`."""

    least_surprise: float
    price_paid: float


NO_TEST = Chance(-math.inf, 0)
# Once the class has shown a pattern, the fewer rows that are left could never pay the full price.
LATER_TEST = Chance(-math.log(_LATER_SIGNIFICANCE), _LATER_PRICE_PAID)


class Regularity(NamedTuple):
    box: Box
    own_share: float
    """Of all own rows."""
    new_share: float
    """The part of that which nothing earlier in the covering holds."""


class Contrast:
    """The own rows of one class, set against all the others."""

    def __init__(self, task: Task, method: CoralMethod, space: Space, rows: Rows, code: int) -> None:
        self._runner, self._method, self._space, self._rows = task.runner, method, space, rows
        label = task.spec.classes[code]
        self._shapes = np.array([axis.shape_for(task.spec, label) for axis in space.axes], np.uint8)
        self._is_own = rows.labels == code
        self._own, foreign = np.flatnonzero(self._is_own), np.flatnonzero(~self._is_own)
        totals = np.bincount(rows.labels, rows.weights, len(task.spec.classes))
        others = np.delete(totals, code)
        others = others[others > 0]
        self._first_test = Chance(math.log((len(others) + 1) / _FIRST_SIGNIFICANCE), 1)
        self._own_total, self._weights, self._foreign_rows = float(totals[code]), rows.weights, others.sum()
        if task.spec.balance and len(others) > 1:
            self._weights = np.where(self._is_own, rows.weights, summable(rows.weights / totals[rows.labels]))
            self._foreign_rows = len(others) ** 2 / (1 / others).sum()  # a mean of shares is only this sure
        self._foreign_total = self._weights[foreign].sum()
        self._sample_size = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_SLOT * space.widest)
        self._foreign_sample = sample(foreign, self._weights[foreign], 2 * self._sample_size)

    def covering(self, barred: Sequence[int] = (), first_test: Chance | None = None) -> Iterator[Regularity]:
        """Each regularity in turn, until none qualifies. None uses a `barred` axis."""
        shapes = self._shapes.copy()
        shapes[list(barred)] = CLOSED
        shortest, longest = self._method.length
        search = Search(self._space, shapes, (shortest, min(longest, len(shapes))), self._runner)
        roles = np.where(self._is_own, self._rows.settled, FOREIGN).astype(np.uint8)
        remaining = float(self._weights[roles == REMAINING].sum())
        test = first_test or self._first_test
        while remaining > 0 and self._foreign_total > 0:
            everything = Evidence(self._rows.slots, self._weights, roles, self._goal(remaining, test))
            drawn = self._sample(everything)
            if drawn:  # all rows will be read on a few axes only
                everything = everything._replace(slots=self._rows.by_axis)
            box = search.best(everything, drawn)
            if box is None:
                return
            inside = self._space.rows_inside(box, everything.slots)
            inside = inside[self._is_own[inside]]
            weights = self._weights[inside]
            newly = float(weights[roles[inside] == REMAINING].sum())
            yield Regularity(box, float(weights.sum()) / self._own_total, newly / self._own_total)
            roles[inside] = COVERED
            remaining -= newly
            test = LATER_TEST

    def _goal(self, remaining: float, test: Chance) -> Floats:
        """In the order that `kernels` names: the weight in each role, and `LEAST_OWN` to `PRICE_PAID`."""
        totals = remaining, self._own_total - remaining, self._foreign_total
        shares = (percentage / 100 for percentage in (self._method.own[1], *self._method.foreign))
        return np.array([*totals, *shares, remaining, self._foreign_rows, *test], np.float64)

    def _sample(self, everything: Evidence) -> Evidence | None:
        """None for a table that is small enough to search whole."""
        size = self._sample_size
        if len(everything.roles) <= 4 * size:
            return None
        remaining, covered = (self._own[everything.roles[self._own] == role] for role in (REMAINING, COVERED))
        parts = [
            sample(remaining, self._weights[remaining], size),
            sample(covered, self._weights[covered], size // 4),
            self._foreign_sample,
        ]
        goal = everything.goal.copy()
        goal[OWN_ROWS], goal[FOREIGN_ROWS] = min(goal[OWN_ROWS], size), min(goal[FOREIGN_ROWS], 2 * size)
        rows, weights = map(np.concatenate, zip(*parts, strict=True))
        return Evidence(everything.slots.take(rows, axis=0), weights, everything.roles[rows], goal)
