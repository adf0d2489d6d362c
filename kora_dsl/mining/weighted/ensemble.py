"""A set of rules with real-valued points, kept fitted as rules come, change and go."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.mining.weighted.arrays import Floats, Mask
from kora_dsl.mining.weighted.conjunctions import Conjunction
from kora_dsl.mining.weighted.evidence import Evidence
from kora_dsl.mining.weighted.newton import Firings, appraise, evaluate, fit_points, regroup

_BASE_RIDGE = 1e-3  # keeps the base of a class without rows finite
ROUGH, FINE = 0.3, 1e-3
"""How near to its least a fit brings the objective."""


class GivenRule(NamedTuple):
    """One of the expert's rules. The bounds on its points are in logits."""

    covered: Mask
    lowest: Floats
    highest: Floats


class Ensemble:
    """Column 0 of the points is the base. The expert's rules follow, and then the mined ones."""

    def __init__(self, evidence: Evidence, ridge: float, given: list[GivenRule], reach: float) -> None:
        """`reach` bounds the size of mined points."""
        self.evidence = evidence
        self.ridge = ridge
        self.mined: dict[int, Conjunction] = {}
        """By column."""
        totals = evidence.class_totals()
        logs = np.log((totals + 1e-3) / (totals.max() + 1e-3))
        self.points = (logs[1:] - logs[0] if len(logs) == 2 else logs - logs.mean())[:, None]
        self.lowest, self.highest = np.full_like(self.points, -np.inf), np.full_like(self.points, np.inf)
        self._reach = np.full(1, reach) if len(logs) == 2 else np.where(totals > 0, reach, 0)
        self._fingerprints: dict[int, int] = {}
        groups = np.zeros(len(evidence.labels), np.int32)
        self.firings = Firings(groups, np.arange(2), np.zeros(1, np.int32), totals[None, :])
        for rule in given:
            self._append(*rule)
        self._given = {_fingerprint(rule.covered) for rule in given}
        self.refit()

    @property
    def cost(self) -> int:
        return sum(map(len, self.mined.values()))

    @property
    def rule_ridge(self) -> float:
        """One logit stands for two opposite points of half its size, so its penalty is halved."""
        return self.ridge / 2 if len(self.points) == 1 else self.ridge

    @property
    def ridges(self) -> Floats:
        ridges = np.full(self.points.shape[1], self.rule_ridge)
        ridges[0] = _BASE_RIDGE
        return ridges

    def refit(self, tolerance: float = ROUGH) -> None:
        self.chances, self.factors, self.objective = fit_points(
            self.firings, self.points, self.ridges, self.lowest, self.highest, tolerance
        )

    def appraise(self, covered: Mask) -> tuple[float, float, float]:
        """A new rule's gain, its last logit's gradient, and its support."""
        rows = self.evidence
        ridge = self.rule_ridge
        return appraise(
            self.firings, self.chances, self.factors, ridge, covered, rows.labels, rows.weights, rows.counts
        )

    def repeats(self, covered: Mask, column: int = 0) -> bool:
        """Whether a rule outside this column already parts the rows in this way."""
        own = _fingerprint(covered)
        known = self._fingerprints
        return own in self._given or any(
            known.get(key, column) != column for key in (own, _fingerprint(~covered))
        )

    def add(self, conjunction: Conjunction, covered: Mask, sign: int) -> int:
        """Give the new rule's column. Like the other changes, this leaves the refit to the caller."""
        column = self._append(covered, *self._bounds(sign))
        self.mined[column] = conjunction
        self._fingerprints[_fingerprint(covered)] = column
        return column

    def replace(self, column: int, conjunction: Conjunction, covered: Mask, sign: int) -> None:
        self._fingerprints = {key: other for key, other in self._fingerprints.items() if other != column}
        self._fingerprints[_fingerprint(covered)] = column
        self.mined[column] = conjunction
        self.lowest[:, column], self.highest[:, column] = self._bounds(sign)
        self._fire(column, covered)
        self.chances = np.empty_like(self.firings.masses)
        evaluate(self.firings, self.points, self.ridges, self.chances)

    def remove(self, column: int) -> None:
        self.replace(column, (), np.zeros(len(self.evidence.labels), np.bool_), 0)
        self.points[:, column] = 0
        del self.mined[column]

    def firing_costs(self, column: int, covered: Mask) -> Floats:
        """For each row: its loss if this rule fires on it, less its loss if not, with all points held."""
        points = np.zeros(self.evidence.class_count)
        points[-len(self.points) :] = self.points[:, column]
        fires = np.zeros(len(self.chances), np.bool_)
        fires[self.firings.groups[covered]] = True
        odds = np.where(fires[:, None], np.exp(-points), np.exp(points))
        shifts = np.log((self.chances * odds).sum(axis=1))
        shifts[fires] *= -1
        return (shifts[self.firings.groups] - points[self.evidence.labels]) * self.evidence.weights

    def _bounds(self, sign: int) -> tuple[Floats, Floats]:
        return np.where(sign > 0, 0, -self._reach), np.where(sign < 0, 0, self._reach)

    def _append(self, covered: Mask, lowest: Floats, highest: Floats) -> int:
        column = self.points.shape[1]
        self.points = np.concatenate(
            (self.points, np.minimum(np.maximum(lowest, 0), highest)[:, None]), axis=1
        )
        self.lowest = np.concatenate((self.lowest, lowest[:, None]), axis=1)
        self.highest = np.concatenate((self.highest, highest[:, None]), axis=1)
        self._fire(column, covered)
        return column

    def _fire(self, column: int, covered: Mask) -> None:
        self.firings = regroup(self.firings, column, covered, self.evidence.labels, self.evidence.weights)


def _fingerprint(covered: Mask) -> int:
    return hash(np.packbits(covered).tobytes())
