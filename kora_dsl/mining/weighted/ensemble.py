"""A set of rules with real-valued points, kept fitted as rules come, change and go."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.bits import as_bits
from kora_dsl.mining.simd import padded
from kora_dsl.mining.weighted.arrays import Bits, Floats
from kora_dsl.mining.weighted.conjunctions import Conjunction, cover
from kora_dsl.mining.weighted.evidence import Evidence
from kora_dsl.mining.weighted.firings import Firings, one_group, regroup
from kora_dsl.mining.weighted.newton import (
    BASE_RIDGE,
    ROUGH,
    Fit,
    Precision,
    evaluate,
    fit_points,
    hessians_of,
)
from kora_dsl.mining.weighted.roster import Roster, enrol
from kora_dsl.mining.weighted.space import Space


class GivenRule(NamedTuple):
    """One of the expert's rules. The bounds on its points are in logits."""

    covered: Bits
    lowest: Floats
    highest: Floats


class Ensemble:
    """Rule 0 is the base. The expert's rules follow, and then the mined ones."""

    def __init__(
        self, evidence: Evidence, ridge: float, given: Sequence[GivenRule], budget: int, reach: float
    ) -> None:
        """`reach` bounds the size of mined points."""
        totals, rows = evidence.class_totals(), len(evidence.labels)
        self.evidence, self.firings, self.size = evidence, one_group(rows, totals), 1 + len(given)
        self.mined: dict[int, Conjunction] = {}
        """By rule number."""
        self.cost = 0
        """The comparisons in the mined rules."""
        logits = self._logits = slice(1 if len(totals) == 2 else 0, len(totals))
        capacity = self.size + budget
        points, lowest, highest = np.zeros((3, capacity, padded(len(totals))))
        covers, reaches = np.zeros((capacity, len(evidence.counted)), np.uint64), np.zeros(points.shape[1])
        self.roster = Roster(
            self.size, covers, points, lowest, highest, np.full(capacity, BASE_RIDGE), reaches
        )
        reaches[logits] = reach if len(totals) == 2 else np.where(totals > 0, reach, 0)
        logs, covers[0] = np.log(totals + 1e-3), as_bits(np.ones(rows, np.bool_))
        points[0, logits] = logs[1] - logs[0] if len(totals) == 2 else logs - logs.mean()
        lowest[0, logits], highest[0, logits] = -np.inf, np.inf
        for number, rule in enumerate(given, 1):
            covers[number], lowest[number, logits], highest[number, logits] = rule
            points[number, logits] = np.clip(0, rule.lowest, rule.highest)
            self._fire(number)
        self.penalise(ridge)
        self.refit()
        self.bare_objective = self.fit.objective
        """Without mined rules."""

    @property
    def points(self) -> Floats:
        """A view of shape (logits, rules), like each of `bounds`."""
        return self.roster.points[: self.size, self._logits].T

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        used = slice(self.size), self._logits
        return self.roster.lowest[used].T, self.roster.highest[used].T

    def penalise(self, ridge: float) -> None:
        self.ridge = ridge
        # A lone logit stands for two opposite points of half its size, so its penalty is halved.
        self.roster.ridges[1:] = ridge / 2 if self.evidence.class_count == 2 else ridge

    def refit(self, precision: Precision = ROUGH) -> None:
        self.fit = fit_points(self.firings, self.evidence.class_count, self.roster, self.size, precision)
        self.chances = self.fit.chances
        """By group. Unlike `fit`, these follow `replace` at once."""

    def hessians(self) -> Floats:
        """Shape (logits, rules, rules), at the latest fit, as if no point were bounded."""
        firings, unbounded = self.firings, np.zeros(self.points.shape, np.bool_)
        lower = hessians_of(firings.starts, firings.rules, self.fit.curvatures, self.roster.ridges, unbounded)
        return np.maximum(lower, lower.transpose(0, 2, 1))  # no entry is negative

    def loss_with(self, points: Floats) -> float:
        """Without the penalty."""
        lines = self._as_lines(points)
        return evaluate(self.firings, self.evidence.class_count, lines, np.zeros(len(lines)))[0]

    def base_for(self, points: Floats, class_factors: Floats) -> Floats:
        """The base that would suit these points, were the classes' weights multiplied by these factors."""
        moved = self._as_lines(points)
        lowest, highest, masses = moved.copy(), moved.copy(), self.firings.masses.copy()
        lowest[0], highest[0] = self.roster.lowest[0], self.roster.highest[0]
        masses[:, : len(class_factors)] *= class_factors
        roster = self.roster._replace(points=moved, lowest=lowest, highest=highest)
        firings = self.firings._replace(masses=masses, sizes=masses.sum(axis=1))
        fit_points(firings, len(class_factors), roster, self.size, Precision(1e-4, 1e-9))
        return moved[0, self._logits]

    def adopt(self, rules: Sequence[Conjunction], firings: Firings, fit: Fit) -> None:
        """Take note of rules that a kernel has enrolled and fitted."""
        self.mined.update(enumerate(rules, self.size))
        self.size, self.cost = self.size + len(rules), self.cost + sum(map(len, rules))
        self.firings, self.fit, self.chances = firings, fit, fit.chances

    def add(self, rule: Conjunction, covered: Bits, space: Space) -> bool:
        """Add the rule, unless `enrol` refuses it. The caller must then refit."""
        added = self._place(self.size, rule, covered, space)
        self.size += added
        return added

    def replace(self, number: int, rule: Conjunction, space: Space) -> bool:
        """The same in place of another mined rule, whose points stay."""
        if rule == self.mined[number] or not self._place(number, rule, cover(space.grid.ranks, rule), space):
            return False
        points, ridges = self.roster.points[: self.size], self.roster.ridges
        _, self.chances = evaluate(self.firings, self.evidence.class_count, points, ridges)
        return True

    def remove(self, number: int) -> None:
        self.cost -= len(self.mined.pop(number))
        self.roster.points[number] = self.roster.lowest[number] = self.roster.highest[number] = 0

    def class_points(self, number: int) -> Floats:
        return self.roster.points[number, : self.evidence.class_count]

    def _as_lines(self, points: Floats) -> Floats:
        lines = np.zeros_like(self.roster.points[: self.size])
        lines[:, self._logits] = points.T
        return lines

    def _place(self, number: int, rule: Conjunction, covered: Bits, space: Space) -> bool:
        sign = space.sign(rule)
        if not enrol(self.roster, self.size, number, covered, sign, self.evidence.counts, space.support):
            return False
        self.cost += len(rule) - len(self.mined.get(number, ()))
        self.mined[number] = rule
        self._fire(number)
        return True

    def _fire(self, number: int) -> None:
        rows = self.evidence
        self.firings = regroup(self.firings, number, self.roster.covers[number], rows.labels, rows.weights)
