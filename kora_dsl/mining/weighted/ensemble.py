"""A set of rules with real-valued points, kept fitted as rules come, change and go."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.weighted.arrays import Floats, Mask
from kora_dsl.mining.weighted.conjunctions import Conjunction
from kora_dsl.mining.weighted.evidence import Evidence
from kora_dsl.mining.weighted.firings import one_group, regroup
from kora_dsl.mining.weighted.lanes import padded
from kora_dsl.mining.weighted.newton import Fit, appraise, evaluate, factorise, fit_points

_BASE_RIDGE = 1e-3  # keeps the base of a class without rows finite


class Precision(NamedTuple):
    """See `fit_points`."""

    tolerance: float
    settled: float


ROUGH, FINE = Precision(0.3, 0.1), Precision(1e-2, 0.0)


class GivenRule(NamedTuple):
    """One of the expert's rules. The bounds on its points are in logits."""

    covered: Mask
    lowest: Floats
    highest: Floats


class Ensemble:
    """Rule 0 is the base. The expert's rules follow, and then the mined ones."""

    def __init__(
        self, evidence: Evidence, ridge: float, given: Sequence[GivenRule], budget: int, reach: float
    ) -> None:
        """`reach` bounds the size of mined points."""
        totals = evidence.class_totals()
        self.evidence = evidence
        self.mined: dict[int, Conjunction] = {}
        """By rule number."""
        self.firings = one_group(len(evidence.labels), totals)
        self.size = 1
        self._logits = slice(1 if len(totals) == 2 else 0, len(totals))
        capacity = 1 + len(given) + budget
        self._points, self._lowest, self._highest = np.zeros((3, capacity, padded(len(totals))))
        self._ridges = np.full(capacity, _BASE_RIDGE)
        self._numbers: dict[bytes, int] = {}  # of mined rules, by the rows that they cover
        self._given = {_packed(rule.covered) for rule in given}
        self._reach = np.zeros(padded(len(totals)))
        self._reach[self._logits] = reach if len(totals) == 2 else np.where(totals > 0, reach, 0)
        logs = np.log(totals + 1e-3)
        self._points[0, self._logits] = logs[1] - logs[0] if len(totals) == 2 else logs - logs.mean()
        self._lowest[0, self._logits], self._highest[0, self._logits] = -np.inf, np.inf
        for number, rule in enumerate(given, 1):
            self._lowest[number, self._logits], self._highest[number, self._logits] = (
                rule.lowest,
                rule.highest,
            )
            self._points[number, self._logits] = np.clip(0, rule.lowest, rule.highest)
            self._fire(number, rule.covered)
        self.size += len(given)
        self.cost = 0
        """The comparisons in the mined rules."""
        self.penalise(ridge)
        self.refit()
        self.bare_objective = self.fit.objective
        """Without mined rules."""

    @property
    def points(self) -> Floats:
        """A view of shape (logits, rules), like each of `bounds`."""
        return self._points[: self.size, self._logits].T

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        return self._lowest[: self.size, self._logits].T, self._highest[: self.size, self._logits].T

    def penalise(self, ridge: float) -> None:
        self.ridge = ridge
        # A lone logit stands for two opposite points of half its size, so its penalty is halved.
        self.rule_ridge = self._ridges[1:] = ridge / 2 if self.evidence.class_count == 2 else ridge

    def refit(self, precision: Precision = ROUGH) -> None:
        size = self.size
        terms = self._points[:size], self._ridges, self._lowest[:size], self._highest[:size]
        self.fit = Fit(*fit_points(*self.firings[1:], *terms, *precision))
        self.chances = self.fit.chances
        """By group. Unlike `fit`, these follow `replace` at once."""

    def is_faultless(self) -> bool:
        """Whether each row's own class leads."""
        masses = self.firings.masses
        if np.count_nonzero(masses) > len(masses):
            return False
        leading = masses[np.arange(len(masses)), self.chances.argmax(axis=1)]
        return bool(np.count_nonzero(leading) == np.count_nonzero(masses))

    def hessians(self) -> Floats:
        """Shape (logits, rules, rules), at the latest fit, as if no point were bounded."""
        unbounded = np.zeros(self.points.shape, np.bool_)
        factors = factorise(
            self.firings.starts, self.firings.rules, self.fit.curvatures, self._ridges, unbounded
        )
        return factors @ factors.transpose(0, 2, 1)

    def base_for(self, points: Floats, class_factors: Floats) -> Floats:
        """The base that would suit these points, were the classes' weights multiplied by these factors."""
        moved = np.zeros_like(self._points[: self.size])
        moved[:, self._logits] = points.T
        lowest, highest = moved.copy(), moved.copy()
        lowest[0], highest[0] = self._lowest[0], self._highest[0]
        _, starts, rules, masses = self.firings
        fit_points(starts, rules, masses * class_factors, moved, self._ridges, lowest, highest, 1e-4, 0.0)
        return moved[0, self._logits]

    def appraise(self, covers: Mask) -> Floats:
        """For each new rule, a line of its gain, its last logit's gradient, and its support."""
        rows = self.evidence
        return appraise(
            *self.firings, *self.fit[1:], self.rule_ridge, covers, rows.labels, rows.weights, rows.counts
        )

    def add(self, rule: Conjunction, covered: Mask, sign: int) -> bool:
        """Add the rule, unless another parts the rows in the same way. The caller must then refit."""
        if added := self._place(self.size, rule, covered, sign):
            self.size += 1
        return added

    def replace(self, number: int, rule: Conjunction, covered: Mask, sign: int) -> bool:
        """The same in place of a mined rule, whose points stay."""
        if replaced := self._place(number, rule, covered, sign):
            self.chances = evaluate(*self.firings[1:], self._points[: self.size], self._ridges)[1]
        return replaced

    def remove(self, number: int) -> None:
        self.cost -= len(self.mined.pop(number))
        self._points[number] = self._lowest[number] = self._highest[number] = 0

    def class_points(self, number: int) -> Floats:
        return self._points[number, : self.evidence.class_count]

    def _place(self, number: int, rule: Conjunction, covered: Mask, sign: int) -> bool:
        own, opposite = _packed(covered), _packed(~covered)
        if own in self._given or self._numbers.get(own, self._numbers.get(opposite, number)) != number:
            return False
        if number in self.mined:
            self._numbers = {key: other for key, other in self._numbers.items() if other != number}
        self._numbers[own] = number
        self.cost += len(rule) - len(self.mined.get(number, ()))
        self.mined[number] = rule
        self._lowest[number] = 0 if sign > 0 else -self._reach
        self._highest[number] = 0 if sign < 0 else self._reach
        self._fire(number, covered)
        return True

    def _fire(self, number: int, covered: Mask) -> None:
        self.firings = regroup(self.firings, number, covered, self.evidence.labels, self.evidence.weights)


def _packed(covered: Mask) -> bytes:
    return np.packbits(covered).tobytes()
