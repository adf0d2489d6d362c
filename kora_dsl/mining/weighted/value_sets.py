"""Widens `x == a` to `x in {a, b, ...}`, so that values which act alike share one rule's other conditions."""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.weighted.backfit import cost_tallies
from kora_dsl.mining.weighted.bitsets import rows_of
from kora_dsl.mining.weighted.conjunctions import (
    EQUAL,
    PRESENT,
    UNEQUAL,
    cover,
    joined,
    pack,
    terms,
    unpack,
    without,
)
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.space import Space
from kora_dsl.mining.weighted.tallies import COST


def widen(ensemble: Ensemble, space: Space, number: int, budget: int, price: float) -> bool:
    """List each further value that gains more than `price` with the points held, while the budget lasts."""
    ranks, menu, widened = space.grid.ranks, space.grid.menu, False
    for term in terms(ensemble.mined[number]):
        feature, operator, _ = unpack(term[0])
        if operator not in (EQUAL, UNEQUAL) or not space.grid.wide[feature]:
            continue
        start, end = menu.first_bins[feature : feature + 2].tolist()
        rule = ensemble.mined[number]
        costs = cost_tallies(ensemble, number)[:, COST]
        rows = rows_of(cover(ranks, joined(without(rule, term), pack(feature, PRESENT, 0))))
        by_value = np.bincount(ranks[feature, rows], costs[rows])
        gains = -by_value if operator == EQUAL else by_value
        paying = sorted(np.flatnonzero(gains > price).tolist(), key=gains.__getitem__, reverse=True)
        offered = set(menu.comparisons[2 * start : 2 * end].tolist()) - set(term)
        more = [added for rank in paying if (added := pack(feature, operator, rank)) in offered]
        if more := more[: budget - ensemble.cost]:
            widened |= ensemble.replace(number, joined(rule, *more), space)
    return widened
