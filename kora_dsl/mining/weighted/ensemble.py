"""A set of rules with real-valued points, kept fitted as rules come, change and go."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.bits import as_bits, unpack
from kora_dsl.mining.simd import padded
from kora_dsl.mining.weighted import newton
from kora_dsl.mining.weighted.arrays import Bits, Floats, Mask
from kora_dsl.mining.weighted.conjunctions import Conjunction
from kora_dsl.mining.weighted.problem import SearchSpace, Targets


class WrittenRule(NamedTuple):
    """One of the spec's own rules. The bounds on its points are by logit."""

    fires: Mask
    lowest: Floats
    highest: Floats
    least: Floats
    """1 or -1 where the points must favour a class, and so may not round to 0."""


class Ensemble:
    """Rule 0 is the base. The written rules follow, and then the mined ones."""

    cells: newton.Cells
    _listed: slice | list[int]
    fit: newton.Fit
    probabilities: Floats
    """By cell. Unlike `fit`, these follow `replace` at once."""

    def __init__(
        self, targets: Targets, ridge: float, written: Sequence[WrittenRule], budget: int, reach: float
    ) -> None:
        """`reach` bounds the size of mined points."""
        totals, rows = targets.class_totals(), len(targets.labels)
        self.targets, self.size = targets, 1 + len(written)
        self.written, self.budget, self.reach = written, budget, reach
        self.mined: dict[int, Conjunction] = {}
        """By rule number."""
        self.room = budget
        """The comparisons that the mined rules leave."""
        self.logits = logits = newton.logit_classes(len(totals))
        most, width = self.size + budget, padded(len(totals))
        self._points, self._bounds = np.zeros((most, width)), np.zeros((most, 2, width))
        self._ridges = np.full(most, newton.BASE_RIDGE)
        self._covers, self._number_of_cover = (
            np.zeros((most, len(targets.counted)), np.uint64),
            dict[bytes, int](),
        )
        self._of_row, self._changed = np.zeros(rows, np.uint32), list[int]()
        self._bounds_by_sign = np.zeros((3, 2, width))
        reaches = reach if len(totals) == 2 else np.where(totals > 0, reach, 0)
        self._bounds_by_sign[[0, -1], 0, logits], self._bounds_by_sign[[0, 1], 1, logits] = -reaches, reaches

        logs = np.log(totals + 1e-3)
        self._points[0, logits] = logs[1] - logs[0] if len(totals) == 2 else logs - logs.mean()
        self._bounds[0, :, logits] = [[-np.inf], [np.inf]]
        self._fire(0, as_bits(np.ones(rows, np.bool_)))
        for number, rule in enumerate(written, 1):
            self._bounds[number, :, logits] = rule.lowest, rule.highest
            self._points[number, logits] = np.clip(0, rule.lowest, rule.highest)
            self._fire(number, as_bits(rule.fires))
        self.penalise(ridge)
        self.refit()
        self.bare_objective = self.fit.objective
        """Without mined rules."""

    def with_rules(self, rules: Iterable[Conjunction], ridge: float, space: SearchSpace) -> Ensemble:
        """The same with these mined rules in place of its own."""
        ensemble = Ensemble(self.targets, ridge, self.written, self.budget, self.reach)
        for rule in rules:
            ensemble.add(rule, space.grid.cover(rule), space)
        ensemble.refit()
        return ensemble

    @property
    def points(self) -> Floats:
        """A view of shape (logits, rules)."""
        return self._points[: self.size, self.logits].T

    @property
    def bounds(self) -> Floats:
        """A view of shape (2, logits, rules): the lowest points and the highest."""
        return self._bounds[: self.size, :, self.logits].transpose(1, 2, 0)

    def penalise(self, ridge: float) -> None:
        self.ridge = ridge
        # A lone logit stands for two opposite points of half its size, so its penalty is halved.
        self._ridges[1:] = self.logit_ridge = ridge / 2 if self.targets.class_count == 2 else ridge

    def refit(self, precision: newton.Precision = newton.ROUGH) -> None:
        if self._changed or self._listed != slice(self.size):
            self._list(slice(self.size))
        self._fit(precision)

    def boost(self) -> None:
        """Fit only the base and the rules added since the latest fit. `cells` then lists only those."""
        old, scores = self.cells, newton.cell_sums(self.cells, self._points[self._listed], self.cells.held)
        self._list([0, *self._changed])
        parents = np.empty(len(self.cells.sizes), np.intp)
        parents[self._of_row] = old.of_row
        self.cells.held[:] = scores.take(parents, axis=0) - self._points[0]
        self._fit(newton.ROUGH)

    def hessians(self) -> Floats:
        """Shape (logits, rules, rules), at the latest fit, as if no point were bounded."""
        ridges = np.repeat(self._ridges[: self.size, None], self._points.shape[1], axis=1)
        lower = newton.hessians(self.cells, len(self.points), self.fit.curvatures.copy(), ridges)
        return np.maximum(lower, lower.transpose(0, 2, 1))  # no entry is negative

    def loss_with(self, points: Floats) -> float:
        """Without the penalty."""
        classes, ridges = self.targets.class_count, np.zeros(self.size)
        return newton.evaluate(self.cells, classes, self._by_class(points), ridges)[0]

    def scores_with(self, points: Floats) -> Floats:
        """By cell and class."""
        return newton.cell_sums(self.cells, self._by_class(points), self.cells.held)[
            :, : self.targets.class_count
        ]

    def add(self, rule: Conjunction, covered: Bits, space: SearchSpace) -> bool:
        """Add the rule, unless it parts the rows as another does. The caller must refit."""
        added = self._place(self.size, rule, covered, space)
        self.size += added
        return added

    def replace(self, number: int, rule: Conjunction, space: SearchSpace) -> bool:
        """The same, if it has support, in place of another mined rule, whose points stay."""
        if rule == self.mined[number]:
            return False
        covered = space.grid.cover(rule)
        if self.targets.support(covered) < space.support or not self._place(number, rule, covered, space):
            return False
        self._list(slice(self.size))
        points, ridges = self._points[: self.size], self._ridges[: self.size]
        _, self.probabilities = newton.evaluate(self.cells, self.targets.class_count, points, ridges)
        return True

    def remove(self, number: int) -> None:
        self.room += len(self.mined.pop(number))
        self._points[number] = self._bounds[number] = 0

    def class_points(self, number: int) -> Floats:
        return self._points[number, : self.targets.class_count]

    def fires(self, number: int) -> Mask:
        return unpack(self._covers[number])[: len(self.targets.labels)]

    def _list(self, rules: slice | list[int]) -> None:
        """Part the cells by the rules that have changed, and list these rules in them."""
        parting = self._covers.take(self._changed or [0], axis=0)
        self.cells = newton.split_cells(self._of_row, parting, self._covers[rules], self.targets)
        self._of_row, self._changed, self._listed = self.cells.of_row, [], rules

    def _fit(self, precision: newton.Precision) -> None:
        rules = self._listed
        points, bounds, ridges = self._points[rules], self._bounds[rules], self._ridges[rules]
        self.fit = newton.fit_points(self.cells, self.targets.class_count, points, bounds, ridges, precision)
        self._points[rules], self.probabilities = points, self.fit.probabilities

    def _by_class(self, points: Floats) -> Floats:
        lines = np.zeros_like(self._points[: self.size])
        lines[:, self.logits] = points.T
        return lines

    def _place(self, number: int, rule: Conjunction, covered: Bits, space: SearchSpace) -> bool:
        same = self._number_of_cover.get(covered.tobytes(), number)
        opposite = self._number_of_cover.get((covered ^ self._covers[0]).tobytes(), number)
        if same != number or (opposite != number and opposite in self.mined):
            return False
        self._bounds[number] = self._bounds_by_sign[space.grid.sign(rule)]
        self.room -= len(rule) - len(self.mined.get(number, ()))
        if number in self.mined:
            del self._number_of_cover[self._covers[number].tobytes()]
        self.mined[number] = rule
        self._fire(number, covered)
        return True

    def _fire(self, number: int, covered: Bits) -> None:
        self._covers[number], self._number_of_cover[covered.tobytes()] = covered, number
        self._changed.append(number)
