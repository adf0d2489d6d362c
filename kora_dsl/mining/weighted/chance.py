"""Tells a rule that marks a pattern from the best of many rules on noise."""

from __future__ import annotations

import math

import numpy as np

from kora_dsl.mining.weighted.arrays import Floats
from kora_dsl.mining.weighted.bitsets import rows_of
from kora_dsl.mining.weighted.conjunctions import Conjunction, cover
from kora_dsl.mining.weighted.evidence import dispersion
from kora_dsl.mining.weighted.problem import Problem

_SURPRISE = 6.0  # noise passes about once in e to this power times
_ROWS_PER_SURPRISE = 8  # a tiny table could never be that surprising


def beats_chance(problem: Problem, conjunction: Conjunction) -> bool:
    """A likelihood-ratio test of the rule against the classes, corrected for all the rules of its length."""
    rows, space = problem.rows, problem.space
    weights = independent_weights(problem)
    cells = 2 * rows.labels
    cells[rows_of(cover(space.grid.ranks, conjunction))] += 1
    observed = np.bincount(cells, weights, 2 * len(problem.factors)).reshape(-1, 2)
    expected = observed.sum(axis=1, keepdims=True) * observed.sum(axis=0) / observed.sum()
    seen = observed > 0
    ratio = float((observed[seen] * np.log(observed[seen] / expected[seen])).sum())
    half_freedom = (np.count_nonzero(seen.any(axis=1)) - 1) / 2
    if half_freedom == 0 or ratio <= half_freedom:
        return False
    surprise = (
        ratio - (half_freedom - 1) * math.log(ratio) + math.lgamma(half_freedom)
    )  # of chi-square's tail
    rivals = math.log(max(1, math.comb(space.grid.choices, len(conjunction))))
    return bool(surprise > rivals + min(_SURPRISE, weights.sum() / _ROWS_PER_SURPRISE))


def independent_weights(problem: Problem) -> Floats:
    """The weights of the searched rows, unbalanced, in units that vary as independent rows would."""
    weights = problem.rows.counts / problem.observation
    return weights / dispersion(
        problem.rows, weights, 1.0 if problem.draws and not problem.is_thinned else weights
    )
