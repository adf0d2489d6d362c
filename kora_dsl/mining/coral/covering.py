"""Covers the rows of one class with regularities."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kora_dsl.ir import CoralMethod
from kora_dsl.mining.coral.axes import Box, Space
from kora_dsl.mining.coral.candidates import Floats
from kora_dsl.mining.coral.counting import Part, Remembered, draw_sample
from kora_dsl.mining.coral.rows import Rows, summable
from kora_dsl.mining.coral.search import Evidence, Search
from kora_dsl.mining.coral.sides import CLOSED, COVERED, FOREIGN, FOREIGN_ROWS, OWN_ROWS, REMAINING
from kora_dsl.mining.task import Task

_SAMPLE_ROWS = 4_000  # own ones; twice as many are foreign
_SAMPLE_ROWS_PER_SLOT = 20
_REMEMBERED_FOR_A_CLASS = 4096  # boxes, and as many sides
_REMEMBERED_FOR_A_STEP = 256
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


def searched_rows(space: Space, rows: Rows) -> int:
    """All the rows of a table that is small enough to search whole, and otherwise about a sample's."""
    size = _sample_size(space)
    return len(rows.labels) if len(rows.labels) <= 4 * size else 3 * size


def _sample_size(space: Space) -> int:
    return max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_SLOT * space.widest)


class Contrast:
    """The own rows of one class, set against all the others."""

    def __init__(self, task: Task, method: CoralMethod, space: Space, rows: Rows, code: int) -> None:
        self._runner, self._method, self._space, self._rows = task.runner, method, space, rows
        label = task.spec.classes[code]
        self._shapes = np.array([axis.shape_for(task.spec, label) for axis in space.axes], np.uint8)
        is_own = rows.labels == code
        self._own, foreign = (np.flatnonzero(among).astype(np.uint32) for among in (is_own, ~is_own))
        self._roles = np.where(is_own, rows.settled, FOREIGN).astype(np.uint8)
        totals = np.bincount(rows.labels, rows.weights, len(task.spec.classes))
        others = np.delete(totals, code)
        others = others[others > 0]
        self._first_test = Chance(math.log((len(others) + 1) / _FIRST_SIGNIFICANCE), 1)
        self._own_total, self._weights, self._foreign_rows = float(totals[code]), rows.weights, others.sum()
        if task.spec.balance and len(others) > 1:
            self._weights = np.where(is_own, rows.weights, summable(rows.weights / totals[rows.labels]))
            self._foreign_rows = len(others) ** 2 / (1 / others).sum()  # a mean of shares is only this sure
        self._foreign_total = self._weights[foreign].sum()
        self._sample_size = _sample_size(space)
        is_sampled = searched_rows(space, rows) < len(is_own)
        # Beside a sample, all rows are read on a few axes only.
        others_part = Part.of(rows.by_axis if is_sampled else rows.slots, self._weights, self._roles, foreign)
        self._foreign = self._remember(others_part, FOREIGN)
        self._foreign_sample = (
            self._sample(others_part, {FOREIGN: 2 * self._sample_size}) if is_sampled else None
        )

    def covering(self, barred: Sequence[int] = (), first_test: Chance | None = None) -> Iterator[Regularity]:
        """Each regularity in turn, until none qualifies. None uses a `barred` axis."""
        shapes = self._shapes.copy()
        shapes[list(barred)] = CLOSED
        shortest, longest = self._method.length
        search = Search(self._space, shapes, (shortest, min(longest, len(shapes))), self._runner)
        roles = self._roles.copy()
        own = self._remember(self._foreign.part._replace(roles=roles, rows=self._own), REMAINING, COVERED)
        remaining = float(self._weights[roles == REMAINING].sum())
        test, step = first_test or self._first_test, 0
        while remaining > 0 and self._foreign_total > 0:
            everything = Evidence(own, self._foreign, self._goal(remaining, test), step)
            best = search.best(everything, self._sampled(everything))
            if best is None:
                return
            box, inside = search.box(best), search.rows_inside(best, own)
            weights = self._weights[inside]
            newly = float(weights[roles[inside] == REMAINING].sum())
            yield Regularity(box, float(weights.sum()) / self._own_total, newly / self._own_total)
            roles[inside] = COVERED
            remaining -= newly
            test, step = LATER_TEST, step + 1

    def _goal(self, remaining: float, test: Chance) -> Floats:
        """In the order that `sides` names: the weight in each role, and `LEAST_OWN` to `PRICE_PAID`."""
        totals = remaining, self._own_total - remaining, self._foreign_total
        shares = (percentage / 100 for percentage in (self._method.own[1], *self._method.foreign))
        return np.array([*totals, *shares, remaining, self._foreign_rows, *test], np.float64)

    def _sampled(self, everything: Evidence) -> Evidence | None:
        if self._foreign_sample is None:
            return None
        size, goal = self._sample_size, everything.goal.copy()
        goal[OWN_ROWS], goal[FOREIGN_ROWS] = min(goal[OWN_ROWS], size), min(goal[FOREIGN_ROWS], 2 * size)
        own = self._sample(everything.own.part, {REMAINING: size, COVERED: size // 4})
        return Evidence(own, self._foreign_sample, goal, everything.step)

    def _sample(self, part: Part, sizes: Mapping[int, int]) -> Remembered:
        """A table of at most so many rows in each role."""
        rows, weights, count = np.empty(len(part.rows) + 1, np.uint32), np.empty(len(part.rows) + 1), 0
        for role, size in sizes.items():
            count += draw_sample(part, role, size, rows[count:], weights[count:])
        drawn = rows[:count].astype(np.intp)
        slots, roles = self._rows.slots.take(drawn, axis=0), part.roles.take(drawn)
        every_row = np.arange(count, dtype=np.uint32)
        return self._remember(Part.of(slots, weights[:count].copy(), roles, every_row), *sizes)

    def _remember(self, part: Part, *roles: int) -> Remembered:
        most = _REMEMBERED_FOR_A_CLASS if FOREIGN in roles else _REMEMBERED_FOR_A_STEP
        return Remembered(part, len(roles), self._space.offsets[-1], most)
