"""Revisits each rule in the light of all the others: swaps, drops and adds conditions, and moves cuts.

The points are held meanwhile, so each row's change in loss is exact, and one histogram prices every swap.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kora_dsl.mining.jit import kernel
from kora_dsl.mining.weighted.arrays import Bits, Codes, Singles
from kora_dsl.mining.weighted.bitsets import list_rows
from kora_dsl.mining.weighted.conjunctions import (
    ABOVE,
    AT_MOST,
    GAP,
    NOTHING,
    Conjunction,
    cover,
    joined,
    pack,
    terms,
    unpack,
    without,
)
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.leaders import Limits
from kora_dsl.mining.weighted.search import best_additions
from kora_dsl.mining.weighted.space import Space
from kora_dsl.mining.weighted.tallies import COST, firing_costs

_SWAP_SAVING = 0.05
_CUT_SAVING = 1.0  # there are so many cuts that one of them saves this much on noise
_UNLIKELY = -15.0  # a log-likelihood that adds nothing to a sum


def cost_tallies(ensemble: Ensemble, number: int) -> Singles:
    """See `firing_costs`. They stay true when this rule's conditions change."""
    points = ensemble.class_points(number)
    return firing_costs(ensemble.evidence, ensemble.firings, ensemble.chances, number, points)


def revise(ensemble: Ensemble, space: Space, number: int, budget: int, price: float) -> None:
    """Make the best single change to a rule, at this price for each comparison, and sharpen its cuts."""
    rule, tallies = ensemble.mined[number], cost_tallies(ensemble, number)
    options = _options(ensemble, space, number, tallies, budget)
    _, best = min((cost + price * (len(option) - len(rule)), option) for cost, option in options)
    if not ensemble.replace(number, _sharpened(space, best, tallies), space) and best != rule:
        ensemble.replace(number, _sharpened(space, rule, tallies), space)


def sharpen(ensemble: Ensemble, space: Space, number: int) -> bool:
    """Move a rule's cuts off the bins, to any boundary between values. Say whether one moved."""
    rule = ensemble.mined[number]
    if not any(space.grid.fine[unpack(comparison)[0]] for comparison in rule):
        return False
    tallies = cost_tallies(ensemble, number)
    return ensemble.replace(number, _sharpened(space, rule, tallies), space)


def _options(
    ensemble: Ensemble, space: Space, number: int, tallies: Singles, budget: int
) -> Iterator[tuple[float, Conjunction]]:
    """The rule, each term dropped or swapped for the best comparison, and one added, with their costs."""
    rule, grid = ensemble.mined[number], space.grid
    parts = terms(rule)
    stems = [*(without(rule, term) for term in parts), rule]
    point = float(ensemble.class_points(number)[-1])
    signs = np.array([(point > 0) - (point < 0) or space.sign(stem) for stem in stems])
    lines = np.array([stem + (NOTHING,) * (len(rule) - len(stem)) for stem in stems])
    additions, costs = best_additions(
        grid.ranks, grid.bins, grid.menu, Limits(space.support, space.shortest), lines, signs, tallies
    )
    may_grow = len(parts) < space.longest and ensemble.cost < budget
    for stem, addition, (alone, cost) in zip(stems, additions.tolist(), costs.tolist(), strict=True):
        if stem == rule:
            yield alone - _SWAP_SAVING, rule
        elif len(parts) > space.shortest:
            yield alone, stem
        if addition != NOTHING and (stem != rule or may_grow):
            yield cost, joined(stem, addition)


def _sharpened(space: Space, rule: Conjunction, tallies: Singles) -> Conjunction:
    ranks = space.grid.ranks
    for comparison in rule:
        feature, operator, rank = unpack(comparison)
        if operator in (ABOVE, AT_MOST) and space.grid.fine[feature]:
            stem = without(rule, (comparison,))
            side = 1 if operator == ABOVE else -1
            rank = _likeliest_cut(ranks[feature], cover(ranks, stem), tallies, side, rank)
            rule = joined(stem, pack(feature, operator, rank))
    return rule


@kernel
def _likeliest_cut(ranks: Codes, among: Bits, tallies: Singles, side: int, current: int) -> int:
    """The median of the cuts, each weighed by its likelihood. `side` is 1 for `>` and -1 for `<=`.

    The single best cut would chase noise, and where many do equally well it would hug the last row.
    The current cut stays if the move would change some rows and save little.
    """
    rows, gains, lowest, highest = np.empty(len(ranks), np.int32), np.zeros(len(ranks)), len(ranks), 0
    for place in range(list_rows(among, rows)):
        row = np.uint32(rows[place])
        if ranks[row] != GAP:
            gains[np.uint32(ranks[row])] += side * tallies[row, COST]
            lowest, highest = min(lowest, ranks[row]), max(highest, ranks[row])
    passed, best = 0.0, -np.inf
    for rank in range(lowest, highest):
        passed += gains[rank]
        gains[rank], best = passed, max(best, passed)
    likelihoods, total = np.zeros(highest), 0.0
    for rank in range(lowest, highest):
        if gains[rank] - best > _UNLIKELY:
            total += np.exp(gains[rank] - best)
        likelihoods[rank] = total
    for rank in range(lowest, highest):
        if likelihoods[rank] >= total / 2:
            saving = gains[rank] - gains[current]
            return rank if saving > _CUT_SAVING or saving == 0 else current
    return current
