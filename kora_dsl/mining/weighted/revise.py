"""Revisits a rule in the light of all the others: swaps, drops and adds conditions, and moves cuts.

The points are held meanwhile, so each row's change in loss is exact, and one histogram prices every swap.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce

import numpy as np

from kora_dsl.mining.bits import unpack
from kora_dsl.mining.simd import SINGLE_LANES
from kora_dsl.mining.weighted.arrays import Floats, Indices
from kora_dsl.mining.weighted.beam import Goal, beam_search
from kora_dsl.mining.weighted.binning import Grid
from kora_dsl.mining.weighted.conjunctions import (
    ABOVE,
    AT_MOST,
    EQUAL,
    GAP,
    PRESENT,
    UNEQUAL,
    Comparison,
    Conjunction,
    joined,
    terms,
    without,
)
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.histogram import COST, ROWS, SUPPORT, new_histograms
from kora_dsl.mining.weighted.problem import SearchSpace

_SWAP_SAVING = 0.05
_CUT_SAVING = 1.0  # there are so many cuts that one of them saves this much on noise
_UNLIKELY = -15.0  # a log-likelihood that adds nothing to a sum


def firing_costs(ensemble: Ensemble, number: int) -> Floats:
    """Each row's loss if this rule fires on it, less its loss if not. The rule's conditions do not matter."""
    targets, points, of_row = ensemble.targets, ensemble.class_points(number), ensemble.cells.of_row
    # How the log of each cell's softmax denominator would move, were the rule switched on, or off.
    odds = np.exp([points, -points])
    moves = np.log(np.einsum("cl,wl->cw", ensemble.probabilities[:, : len(points)], odds)) * (1, -1)
    costs: Floats = moves.take(2 * of_row + ensemble.fires(number)) - points.take(targets.labels)
    return costs * targets.weights


def revise(ensemble: Ensemble, space: SearchSpace, number: int, price: float) -> None:
    """Make the best single change to a rule, at this price for each comparison, and move its cuts."""
    rule, costs = ensemble.mined[number], firing_costs(ensemble, number)
    options = _options(ensemble, space, number, costs)
    _, best = min((cost + price * (len(option) - len(rule)), option) for cost, option in options)
    if not ensemble.replace(number, _with_best_cuts(space.grid, best, costs), space) and best != rule:
        ensemble.replace(number, _with_best_cuts(space.grid, rule, costs), space)


def move_cuts(ensemble: Ensemble, space: SearchSpace, number: int) -> bool:
    """Move a rule's cuts off the bins, to any boundary between values. Say whether one moved."""
    rule = ensemble.mined[number]
    if not any(space.grid.is_coarse[comparison.feature] for comparison in rule):
        return False
    return ensemble.replace(number, _with_best_cuts(space.grid, rule, firing_costs(ensemble, number)), space)


def widen_sets(ensemble: Ensemble, space: SearchSpace, number: int, price: float) -> bool:
    """Widen `x == a` to `x in {a, b, ...}` by each value that saves more than `price`, within the budget."""
    grid, widened = space.grid, False
    for term in terms(ensemble.mined[number]):
        feature, operator, _ = term[0]
        if operator not in (EQUAL, UNEQUAL) or not grid.takes_sets[feature]:
            continue
        rule = ensemble.mined[number]
        _, by_value = costs_by_rank(grid, without(rule, term), feature, firing_costs(ensemble, number))
        savings = -by_value if operator == EQUAL else by_value
        paying = sorted(np.flatnonzero(savings > price).tolist(), key=savings.__getitem__, reverse=True)
        more = [Comparison(feature, operator, rank) for rank in paying]
        more = [added for added in more if added not in term and grid.slots.offered[grid.slot_of(added)]]
        if more := more[: ensemble.room]:
            widened |= ensemble.replace(number, joined(rule, *more), space)
    return widened


def _options(
    ensemble: Ensemble, space: SearchSpace, number: int, costs: Floats
) -> Iterator[tuple[float, Conjunction]]:
    """The rule, each term dropped or swapped for the best comparison, and one added, with their costs."""
    rule, grid = ensemble.mined[number], space.grid
    parts = terms(rule)
    stems = [*(without(rule, term) for term in parts), rule]
    covers = [*map(grid.cover, stems)]
    point = float(ensemble.class_points(number)[-1])
    goal = Goal(0, grid.slots.offered, sign=(point > 0) - (point < 0))
    statistics = np.zeros((len(costs), SINGLE_LANES), np.float32)
    statistics[:, ROWS], statistics[:, SUPPORT], statistics[:, COST] = 1, ensemble.targets.counts, costs
    histograms = new_histograms(grid, statistics, reduce(np.bitwise_or, covers), len(stems))
    may_grow = len(parts) < space.longest and ensemble.room > 0
    for stem, covered in zip(stems, covers, strict=True):
        alone = float(np.add.reduce(costs * unpack(covered)[: len(costs)]))
        if stem == rule:
            yield alone - _SWAP_SAVING, rule
        elif len(parts) > space.shortest:
            yield alone, stem
        if stem != rule or may_grow:
            lines, _, savings = beam_search(space, histograms, goal, [stem], len(stem) + 1, beam=1, kept=1)
            if len(lines) > 1:
                yield -savings.item(1), joined(stem, grid.comparison(lines.item(1, -1)))


def costs_by_rank(grid: Grid, stem: Conjunction, feature: int, costs: Floats) -> tuple[Indices, Floats]:
    """The ranks of the stem's rows that have a value, and those rows' costs summed by rank."""
    (rows,) = unpack(grid.cover((*stem, Comparison(feature, PRESENT, GAP)))).nonzero()
    ranks = grid.ranks[feature].take(rows).astype(np.int64)
    return ranks, np.bincount(ranks, costs.take(rows)).astype(np.float64, copy=False)


def _with_best_cuts(grid: Grid, rule: Conjunction, costs: Floats) -> Conjunction:
    for comparison in rule:
        feature, operator, rank = comparison
        if operator in (ABOVE, AT_MOST) and grid.is_coarse[feature]:
            stem = without(rule, (comparison,))
            ranks, by_rank = costs_by_rank(grid, stem, feature, costs)
            rank = _likeliest_cut(by_rank.cumsum() * (1 if operator == ABOVE else -1), ranks, rank)
            rule = joined(stem, Comparison(feature, operator, rank))
    return rule


def _likeliest_cut(savings: Floats, ranks: Indices, current: int) -> int:
    """The median of the cuts among these ranks, each weighed by its likelihood, exp(saving).

    The single best cut would chase noise, and where many do equally well it would hug the last row.
    The current cut stays if the move would change some rows and save little.
    """
    lowest = int(ranks.min(initial=len(savings)))
    inner = savings[lowest:-1]
    if len(inner) == 0:
        return current
    (likely,) = (inner > inner.max() + _UNLIKELY).nonzero()
    likelihoods = np.exp(inner[likely] - inner.max()).cumsum()
    median = lowest + int(likely[likelihoods.searchsorted(likelihoods[-1] / 2)])
    saving = savings[median] - savings[min(current, len(savings) - 1)]
    return median if saving > _CUT_SAVING or saving == 0 else current
