"""Keeps the best few conjunctions that a stem and one more comparison may make."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.mining.jit import bare_kernel, kernel
from kora_dsl.mining.weighted.arrays import Floats, Indices, Singles
from kora_dsl.mining.weighted.conjunctions import AT_MOST, FEATURE_SHIFT, NOTHING, OPERATOR_SHIFT, UNEQUAL
from kora_dsl.mining.weighted.menu import Menu, sign_of
from kora_dsl.mining.weighted.tallies import ROWS, SUPPORT

_ANY_OPERATOR = 0xFF
_TIE = 1e-5  # scores this close differ only by rounding, so the first cut keeps its place


class Limits(NamedTuple):
    support: float
    shortest: int
    """Above 1, a rule tests each feature once, since an interval or `not in` reads as one condition."""


@kernel
def offer_slots(
    menu: Menu,
    limits: Limits,
    stem: Indices,
    sign: int,
    sums: Singles,
    scores: Singles,
    leaders: Indices,
    leading: Floats,
) -> None:
    """Offer the stem with its best slot for each feature and side; more would crowd the beam.

    `leaders` has a line of comparisons for each of the scores in `leading`, the best first.
    A slot must narrow the stem, leave it support, and suit points of this `sign`, if that is not 0.
    """
    operators = _allowed_operators(menu, stem, limits.shortest > 1)
    rows = sums[0, -1, ROWS]
    least = (
        limits.support if limits.support > 1 else -np.inf
    )  # rounding in the sums must not bar a single row
    for feature in range(len(operators)):
        for side in range(2):
            best, bar = np.int64(NOTHING), np.float32(leading[-1])
            slot, end = (
                np.uint64(2 * menu.first_bins[feature] + side),
                np.uint64(2 * menu.first_bins[feature + 1]),
            )
            while slot < end:
                if (
                    scores[slot] > bar
                    and 0 < sums[0, slot, ROWS] < rows
                    and sums[0, slot, SUPPORT] >= least
                    and menu.comparisons[slot] != NOTHING
                    and operators[feature] >> (menu.comparisons[slot] >> OPERATOR_SHIFT & 7) & 1
                    and (
                        not sign
                        or sign * sign_of(menu.trends, menu.comparisons[slot : slot + np.uint64(1)]) >= 0
                    )
                ):
                    best, bar = np.int64(slot), np.float32(scores[slot] + abs(scores[slot]) * _TIE)
                slot += np.uint64(2)
            if best != NOTHING:
                _offer(leaders, leading, stem, menu.comparisons[best], scores[best])


@kernel
def _allowed_operators(menu: Menu, stem: Indices, distinct: bool) -> Indices:
    """For each feature, a bit for each operator with which it may join the stem."""
    operators = np.empty(len(menu.ordered), np.int64)
    for feature in range(len(operators)):
        operators[feature] = _ANY_OPERATOR
    for place in range(len(stem)):
        feature, operator = stem[place] >> FEATURE_SHIFT, stem[place] >> OPERATOR_SHIFT & 7
        partners = 1 << AT_MOST - operator if operator <= AT_MOST else (operator == UNEQUAL) << UNEQUAL
        operators[feature] &= 0 if distinct else partners
        for pair in range(len(menu.forbidden)):
            if menu.forbidden[pair, 0] == feature:
                operators[menu.forbidden[pair, 1]] = 0
    return operators


@bare_kernel
def _offer(leaders: Indices, scores: Floats, stem: Indices, comparison: int, score: float) -> None:
    """Put the stem, with one more comparison, in its place among the leaders, unless it is there already."""
    for leader in range(len(leaders)):
        shared = 0
        for theirs in range(len(stem) + 1):
            shared += leaders[leader, theirs] == comparison
            for ours in range(len(stem)):
                shared += leaders[leader, theirs] == stem[ours]
        if shared > len(stem):
            return
    place = len(leaders) - 1
    while place > 0 and scores[place - 1] < score:
        scores[place] = scores[place - 1]
        for depth in range(len(stem) + 1):
            leaders[place, depth] = leaders[place - 1, depth]
        place -= 1
    scores[place], leaders[place, len(stem)] = score, comparison
    for depth in range(len(stem)):
        leaders[place, depth] = stem[depth]
