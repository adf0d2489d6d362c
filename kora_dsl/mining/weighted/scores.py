"""Scores every slot by the fall in loss that it promises."""

from __future__ import annotations

from typing import Any

import numpy as np

from kora_dsl.mining.jit import bare_kernel
from kora_dsl.mining.simd import (
    SINGLE_LANES,
    add_to,
    evens,
    highs,
    larger,
    load,
    lows,
    odds,
    spread,
    store,
)
from kora_dsl.mining.weighted.arrays import Singles
from kora_dsl.mining.weighted.menu import Menu, sign_of
from kora_dsl.mining.weighted.tallies import GRADIENT, HESSIAN

MEAN, INVERSE, PENALTY = range(3)
"""A logit's *terms*: over all rows, its gradient by its Hessian and 1 by its Hessian; and its ridge."""
_ROUNDING = 1e-5  # of the Hessian: more than the error in a sum


@bare_kernel
def fill_terms(terms: Singles, sums: Singles, ridge: float) -> None:
    """`terms` has shape (3, registers, lanes), with a logit's figure in the lane of its gradient.

    `sums` are by slot, of all rows. An endless penalty silences the lanes that hold no logit.
    """
    for register in range(len(sums)):
        for lane in range(0, SINGLE_LANES, 2):
            gradient, hessian = sums[register, -1, lane], sums[register, -1, lane + 1]
            is_logit = register * SINGLE_LANES + lane >= GRADIENT and hessian > 1e-30
            terms[MEAN, register, lane] = gradient / hessian if is_logit else 0
            terms[INVERSE, register, lane] = 1 / hessian if is_logit else 0
            terms[PENALTY, register, lane] = ridge + _ROUNDING * hessian if is_logit else np.inf


@bare_kernel
def score_slots(sums: Singles, terms: Singles, scores: Singles) -> None:
    """Twice the fall in loss, were the base refitted too."""
    zero = spread(np.float32(0))

    def term(kind: int, register: int) -> Any:
        line = load(terms, (kind * len(sums) + register) * SINGLE_LANES)
        return evens(line, line)

    def two_slots(at: int, mean: Any, inverse: Any, penalty: Any) -> Any:
        first, second = load(sums, at), load(sums, at + SINGLE_LANES)
        hessian = odds(first, second)
        excess = evens(first, second) - hessian * mean
        return excess * (excess / (larger(hessian - hessian * inverse * hessian, zero) + penalty))

    def four_slots(at: int, mean: Any, inverse: Any, penalty: Any) -> Any:
        first = two_slots(at, mean, inverse, penalty)
        second = two_slots(at + 2 * SINGLE_LANES, mean, inverse, penalty)
        return evens(first, second) + odds(first, second)

    for slot in range(0, len(scores), SINGLE_LANES):
        store(scores, slot, zero)
    for register in range(len(sums)):
        mean, inverse, penalty = term(MEAN, register), term(INVERSE, register), term(PENALTY, register)
        for slot in range(0, len(scores), SINGLE_LANES):
            at = (register * len(scores) + slot) * SINGLE_LANES
            first = four_slots(at, mean, inverse, penalty)
            second = four_slots(at + 4 * SINGLE_LANES, mean, inverse, penalty)
            add_to(scores, slot, lows(first, second) + highs(first, second))


@bare_kernel
def strike_wrong_trends(menu: Menu, sums: Singles, terms: Singles, sign: int, scores: Singles) -> None:
    """Strike out the slots that would need points against `monotone`, after a stem of this sign."""
    for feature in range(len(menu.trends)):
        if sign or menu.trends[feature]:
            for slot in range(2 * menu.first_bins[feature], 2 * menu.first_bins[feature + 1]):
                excess = sums[0, slot, GRADIENT] - sums[0, slot, HESSIAN] * terms[MEAN, 0, GRADIENT]
                if (sign + sign_of(menu.trends, menu.comparisons[slot : slot + 1])) * excess > 0:
                    scores[slot] = -np.inf
