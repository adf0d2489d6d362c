"""Widens `x == a` to `x in {a, b, ...}`, so that values which act alike share one rule's other conditions."""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.weighted.backfit import cost_tallies, try_replacing
from kora_dsl.mining.weighted.conjunctions import (
    EQUAL,
    GAP,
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

_FEWEST_VALUES = 8  # with fewer, separate rules with their own points do as well


def widen(ensemble: Ensemble, space: Space, number: int, budget: int, price: float) -> bool:
    """List each further value that gains more than `price` with the points held, while the budget lasts."""
    if space.grid.most_categories < _FEWEST_VALUES:
        return False
    ranks, menu, widened = space.grid.ranks, space.grid.menu, False
    for term in terms(ensemble.mined[number]):
        feature, operator, _ = unpack(term[0])
        start, end = menu.first_bins[feature : feature + 2].tolist()
        if operator not in (EQUAL, UNEQUAL) or end - start <= _FEWEST_VALUES:
            continue
        rule = ensemble.mined[number]
        costs = cost_tallies(ensemble, number, cover(ranks, rule))[:, COST]
        rows = np.flatnonzero(cover(ranks, without(rule, term)) & (ranks[feature] != GAP))
        by_value = np.bincount(ranks[feature, rows], costs[rows])
        gains = -by_value if operator == EQUAL else by_value
        paying = sorted(np.flatnonzero(gains > price).tolist(), key=gains.__getitem__, reverse=True)
        offered = set(menu.comparisons[2 * start : 2 * end].tolist()) - set(term)
        more = [added for rank in paying if (added := pack(feature, operator, rank)) in offered]
        if more := more[: budget - ensemble.cost]:
            widened |= try_replacing(ensemble, space, number, joined(rule, *more))
    return widened
