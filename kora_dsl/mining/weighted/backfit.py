"""Revisits each rule in the light of all the others: swaps, drops and adds conditions, and moves cuts.

The points are held meanwhile, so each row's change in loss is exact, and one histogram prices every swap.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kora_dsl.mining.jit import kernel
from kora_dsl.mining.weighted.arrays import Codes, Mask, Singles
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
from kora_dsl.mining.weighted.search import best_addition
from kora_dsl.mining.weighted.space import Space
from kora_dsl.mining.weighted.tallies import COST, firing_costs

_SWAP_SAVING = 0.05
_CUT_SAVING = 1.0  # there are so many cuts that one of them saves this much on noise
_UNLIKELY = -15.0  # a log-likelihood that adds nothing to a sum


def cost_tallies(ensemble: Ensemble, number: int, covered: Mask) -> Singles:
    """See `firing_costs`. They stay true when this rule's conditions change."""
    rows, points = ensemble.evidence, ensemble.class_points(number)
    return firing_costs(
        ensemble.firings.groups, ensemble.chances, rows.labels, rows.weights, rows.counts, points, covered
    )


def try_replacing(ensemble: Ensemble, space: Space, number: int, rule: Conjunction) -> bool:
    """Put this rule in that place, unless it is there already, lacks support or repeats another."""
    if rule == ensemble.mined[number]:
        return False
    covered = cover(space.grid.ranks, rule)
    supported = ensemble.evidence.support(covered) >= space.support
    return supported and ensemble.replace(number, rule, covered, space.sign(rule))


def revise(ensemble: Ensemble, space: Space, number: int, budget: int, price: float) -> None:
    """Make the best single change to a rule, at this price for each comparison, and sharpen its cuts."""
    rule = ensemble.mined[number]
    covered = cover(space.grid.ranks, rule)
    tallies = cost_tallies(ensemble, number, covered)
    current = float(np.einsum("r,r", tallies[:, COST], covered, dtype=np.float64))
    options = (current - _SWAP_SAVING, rule), *_options(ensemble, space, number, tallies, budget)
    _, best = min((cost + price * (len(option) - len(rule)), option) for cost, option in options)
    if not try_replacing(ensemble, space, number, _sharpened(space, best, tallies)) and best != rule:
        try_replacing(ensemble, space, number, _sharpened(space, rule, tallies))


def sharpen(ensemble: Ensemble, space: Space, number: int) -> bool:
    """Move a rule's cuts off the bins, to any boundary between values. Say whether one moved."""
    rule = ensemble.mined[number]
    if not any(space.grid.fine[unpack(comparison)[0]] for comparison in rule):
        return False
    tallies = cost_tallies(ensemble, number, cover(space.grid.ranks, rule))
    return try_replacing(ensemble, space, number, _sharpened(space, rule, tallies))


def _options(
    ensemble: Ensemble, space: Space, number: int, tallies: Singles, budget: int
) -> Iterator[tuple[float, Conjunction]]:
    """Each term dropped or swapped for the best comparison, and the best comparison added, with its cost."""
    rule, grid = ensemble.mined[number], space.grid
    parts = terms(rule)
    stems = [without(rule, term) for term in parts]
    if len(parts) < space.longest and ensemble.cost < budget:
        stems.append(rule)
    point = float(ensemble.class_points(number)[-1])
    for stem in stems:
        sign = (point > 0) - (point < 0) or space.sign(stem)
        comparisons, covered = np.array(stem, np.int64), cover(grid.ranks, stem)
        alone, best, cost = best_addition(
            grid.bins, grid.menu, comparisons, covered, tallies, sign, space.distinct, space.support
        )
        if stem != rule and len(parts) > space.shortest:
            yield alone, stem
        if best != NOTHING:
            yield cost, joined(stem, best)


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
def _likeliest_cut(ranks: Codes, among: Mask, tallies: Singles, side: int, current: int) -> int:
    """The median of the cuts, each weighed by its likelihood. `side` is 1 for `>` and -1 for `<=`.

    The single best cut would chase noise, and where many do equally well it would hug the last row.
    The current cut stays if the move would change some rows and save little.
    """
    spare = len(ranks)
    gains, lowest, highest = np.zeros(spare + 1), spare, 0
    for row in range(len(ranks)):
        counted = among[row] & (ranks[row] != GAP)
        rank = ranks[row] if counted else spare
        gains[np.uint64(rank)] += side * tallies[row, COST]
        lowest, highest = min(lowest, rank), max(highest, rank * counted)
    passed, best = 0.0, -np.inf
    for rank in range(lowest, highest):
        passed += gains[rank]
        gains[rank], best = passed, max(best, passed)
    likelihoods, total = np.zeros(spare), 0.0
    for rank in range(lowest, highest):
        if gains[rank] - best > _UNLIKELY:
            total += np.exp(gains[rank] - best)
        likelihoods[rank] = total
    for rank in range(lowest, highest):
        if likelihoods[rank] >= total / 2:
            saving = gains[rank] - gains[current]
            return rank if saving > _CUT_SAVING or saving == 0 else current
    return current
