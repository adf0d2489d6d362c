"""Tells a rule that marks a pattern from the best of many rules on noise."""

from __future__ import annotations

import math

import numpy as np

from kora_dsl.mining.weighted.arrays import Floats
from kora_dsl.mining.weighted.conjunctions import Conjunction, cover
from kora_dsl.mining.weighted.problem import Problem

_SURPRISE = 6.0  # noise passes about once in e to this power times
_ROWS_PER_SURPRISE = 8  # a tiny table could never be that surprising


def beats_chance(problem: Problem, conjunction: Conjunction) -> bool:
    """A likelihood-ratio test of the rule against the classes, corrected for all the rules of its length."""
    rows, space = problem.rows, problem.space
    weights = rows.counts / problem.observation
    weights /= _dispersion(problem, weights)
    covered = cover(space.grid.ranks, conjunction)
    observed = np.bincount(2 * rows.labels + covered, weights, 2 * len(problem.factors)).reshape(-1, 2)
    expected = observed.sum(axis=1, keepdims=True) * observed.sum(axis=0) / observed.sum()
    seen = observed > 0
    ratio = float((observed[seen] * np.log(observed[seen] / expected[seen])).sum())
    half_freedom = (np.count_nonzero(seen.any(axis=1)) - 1) / 2
    if half_freedom == 0 or ratio <= half_freedom:
        return False
    surprise = (
        ratio - (half_freedom - 1) * math.log(ratio) + math.lgamma(half_freedom)
    )  # of chi-square's tail
    rivals = math.log(max(1, math.comb(space.choices, len(conjunction))))
    return bool(surprise > rivals + min(_SURPRISE, weights.sum() / _ROWS_PER_SURPRISE))


def independent_rows(problem: Problem) -> float:
    weights = problem.rows.counts / problem.observation
    return float(weights.sum() / _dispersion(problem, weights))


def _dispersion(problem: Problem, weights: Floats) -> float:
    """How many times more the class totals vary than if each unit of weight were drawn on its own."""
    rows = problem.rows
    shares = np.bincount(rows.labels, weights) / weights.sum()
    surprises = 1 - 2 * shares[rows.labels] + shares @ shares
    spread = float((weights * surprises).sum())
    if spread <= 0:
        return 1.0
    if rows.groups is None:
        exact = problem.draws and not problem.is_thinned
        return 1.0 if exact else float((weights**2 * surprises).sum()) / spread
    groups = np.unique(rows.groups, return_inverse=True)[1]
    totals = np.zeros((groups.max() + 1, len(shares)))
    np.add.at(totals, (groups, rows.labels), weights)
    return max(1.0, float(((totals - totals.sum(axis=1, keepdims=True) * shares) ** 2).sum()) / spread)
