"""Revisits each rule in the light of all the others: swaps, drops and adds conditions, and moves cuts.

The points are held meanwhile, so each row's change in loss is exact, and one histogram prices every swap.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kora_dsl.mining.weighted.arrays import Codes, Floats, Mask
from kora_dsl.mining.weighted.conjunctions import (
    ABOVE,
    AT_MOST,
    GAP,
    Conjunction,
    cover,
    covers,
    joined,
    pack,
    terms,
    unpack,
    without,
)
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.search import GRADIENT, LANES, ROWS, SUPPORT, open_slots, sum_slots
from kora_dsl.mining.weighted.space import Space

_LEAST_SAVING = 0.05
_TEMPER = 1.0


def revise(ensemble: Ensemble, space: Space, column: int, budget: int, price: float) -> bool:
    """Make the best single change to a rule's conditions, if one pays at this price for each comparison."""
    rule = ensemble.mined[column]
    covered = cover(space.grid.ranks, rule)
    costs = ensemble.firing_costs(column, covered)
    current = costs.sum(where=covered) + price * len(rule)
    options = sorted(
        (cost + price * len(option), option)
        for cost, option in _options(ensemble, space, column, costs, budget)
    )
    for cost, option in options:
        if cost > current - _LEAST_SAVING * (len(option) >= len(rule)):
            break
        if option != rule and try_replacing(ensemble, space, column, option):
            return True
    return False


def try_replacing(ensemble: Ensemble, space: Space, column: int, rule: Conjunction) -> bool:
    """Put this rule in the column, unless it lacks support or repeats another."""
    covered = cover(space.grid.ranks, rule)
    if ensemble.evidence.counts.sum(where=covered) < space.support or ensemble.repeats(covered, column):
        return False
    ensemble.replace(column, rule, covered, space.sign(rule))
    return True


def _options(
    ensemble: Ensemble, space: Space, column: int, costs: Floats, budget: int
) -> Iterator[tuple[float, Conjunction]]:
    """Each term dropped or swapped for the best comparison, and the best comparison added, with its cost."""
    rule, grid = ensemble.mined[column], space.grid
    parts = terms(rule)
    stems = [without(rule, term) for term in parts]
    if len(parts) < space.longest and ensemble.cost < budget:
        stems.append(rule)
    tallies = np.zeros((len(costs), LANES), np.float32)
    tallies[:, ROWS], tallies[:, SUPPORT], tallies[:, GRADIENT] = 1, ensemble.evidence.counts, costs
    sign = int(np.sign(ensemble.points[-1, column]))
    every_row = np.arange(len(costs))
    for stem, covered in zip(stems, covers(grid.ranks, stems), strict=True):
        rows = np.flatnonzero(covered)
        if stem != rule and len(parts) > space.shortest:
            yield costs[rows].sum(), stem
        sums = sum_slots(grid.bins, grid.menu, every_row, tallies, rows)
        usable = open_slots(grid.menu, np.array(stem, np.int64), sign or space.sign(stem), space.shortest > 1)
        usable &= (sums[ROWS] < len(rows)) & (sums[SUPPORT] >= space.support)
        if usable[best := np.where(usable, sums[GRADIENT], np.inf).argmin()]:
            yield float(sums[GRADIENT, best]), joined(stem, int(grid.menu.comparisons[best]))


def sharpen(ensemble: Ensemble, space: Space, column: int) -> bool:
    """Move each of a rule's cuts off the bins, to any boundary between the feature's values."""
    ranks, moved, costs = space.grid.ranks, False, None
    for comparison in ensemble.mined[column]:
        feature, operator, rank = unpack(comparison)
        if operator not in (ABOVE, AT_MOST) or not space.grid.fine[feature]:
            continue
        if costs is None:
            costs = ensemble.firing_costs(column, cover(ranks, ensemble.mined[column]))
        stem = without(ensemble.mined[column], (comparison,))
        best = _likeliest_cut(ranks[feature], cover(ranks, stem), costs, operator == ABOVE, rank)
        if best != rank:
            moved |= try_replacing(ensemble, space, column, joined(stem, pack(feature, operator, best)))
    return moved


def _likeliest_cut(ranks: Codes, among: Mask, costs: Floats, above: bool, current: int) -> int:
    """The median of the cuts, each weighed by its likelihood.

    The single best cut would chase noise, and where many do equally well it would hug the last row.
    """
    rows = np.flatnonzero(among & (ranks != GAP))
    own = ranks[rows]
    lowest = int(own.min())
    losses = np.bincount(own - lowest, costs[rows]).cumsum()[:-1]
    if len(losses) == 0:
        return current
    gains = losses if above else -losses
    likelihoods = np.exp((gains - gains.max()) * _TEMPER).cumsum()
    return lowest + int(likelihoods.searchsorted(likelihoods[-1] / 2))
