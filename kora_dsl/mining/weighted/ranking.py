"""Chooses the rules of a short scorecard by how well they rank the rows, which is their ROC AUC.

The loss likes a rule that is sure of a few rows. But a short card leaves most rows tied, and there a rule
that parts many of them ranks better. So few rules make few cells, so every comparison can be tried at once.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from kora_dsl.mining.weighted.arrays import Floats, Indices
from kora_dsl.mining.weighted.binning import Grid
from kora_dsl.mining.weighted.conjunctions import ABOVE, AT_MOST, MISSING, Conjunction
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.newton import Precision
from kora_dsl.mining.weighted.problem import Problem

_SHORT_CARD = 7  # comparisons
_EXACT = Precision(1e-3, 0)
_RIDGE = 8.0  # while choosing
_PASSES = 3
_FEATURES_TRIED = 12
_GAIN_SHARE = 0.05  # the loss breaks near ties
_CLEAR_LEAD = 0.2  # in AUC, over the root of the rows
_WIDTH = 2.0  # of the smoothing


def better_ranking(problem: Problem, by_loss: Ensemble) -> Ensemble:
    """An ensemble of as many comparisons, chosen by AUC, unless this one ranks clearly better."""
    space, card, size = problem.space, list[Conjunction](), by_loss.budget - by_loss.room
    if space.longest > 1 or not 0 < size <= _SHORT_CARD - problem.task.spec.comparisons:
        return by_loss

    def fitted(rules: Iterable[Conjunction], ridge: float = _RIDGE) -> Ensemble:
        ensemble = by_loss.with_rules(rules, ridge, space)
        ensemble.refit(_EXACT)
        return ensemble

    # Fill the card, and then replace its oldest rule by the best, until all have been the best in a row.
    settled = 0
    for _ in range(size * _PASSES):
        oldest = card.pop(0) if len(card) == size else None
        others = fitted(card)
        best = next(
            (r for r in _best_first(problem, others) if others.add(r, space.grid.cover(r), space)), None
        )
        if best is None:
            return by_loss
        card.append(best)
        settled = settled + 1 if best == oldest else 1
        if settled == size:
            break
    by_area, rival = fitted(card, by_loss.ridge), fitted(by_loss.mined.values(), by_loss.ridge)
    ours, theirs = (_areas(e.probabilities[None, :, 1], e.cells.masses[None]) for e in (by_area, rival))
    return by_loss if theirs - ours > _CLEAR_LEAD / np.sqrt(space.rows) else by_area


def _best_first(problem: Problem, ensemble: Ensemble) -> Iterator[Conjunction]:
    """Single comparisons, by the AUC after one Newton step on all points. See `gain` for the equations."""
    space, slots, (starts, rules, totals, sizes) = (
        problem.space,
        problem.space.grid.slots,
        ensemble.cells[1:5],
    )
    masses, risks = _masses_by_slot(space.grid, ensemble), ensemble.probabilities[:, 1]
    design = np.zeros((len(sizes), ensemble.size))
    design[np.arange(len(sizes)).repeat(np.diff(starts)), rules[: starts[-1]]] = 1
    whitening = np.linalg.inv(ensemble.fit.factors[0]) @ design.T
    weights = masses[..., 0] + masses[..., 1]
    curvatures = weights * ensemble.fit.curvatures[:, 1]
    solved, gradients = curvatures @ whitening.T, weights @ risks - masses[..., 1].sum(axis=1)
    steps = -gradients / (
        np.maximum(curvatures.sum(axis=1) - (solved**2).sum(axis=1), 0) + ensemble.logit_ridge
    )

    features, supports = slots.features.repeat(2), masses.sum(axis=1) @ (1 / problem.task.class_factors)
    is_open = slots.offered & space.allowed[features] & (slots.signs * steps >= 0)
    is_open &= (supports > space.support - 1e-6) & (
        (slots.operators != AT_MOST) | space.grid.has_gaps[features]
    )
    gains = -steps * gradients / 2 * is_open
    leading = np.maximum.reduceat(gains, 2 * slots.first_bins[:-1]).argsort(kind="stable")[-_FEATURES_TRIED:]
    (tried,) = np.nonzero(is_open & np.isin(features, leading))

    steps, inside = steps[tried, None], masses[tried]
    scores = design @ ensemble.points[0] - solved[tried] @ whitening * steps
    areas = _areas(np.hstack((scores, scores + steps)), np.hstack((totals[:, :2] - inside, inside)))
    merits = areas + _GAIN_SHARE * gains[tried] * sizes.sum() / (totals[:, :2].sum(axis=0).prod() + 1e-300)
    merits = _smoothed(space.grid, tried, weights[tried].sum(axis=1) / sizes.sum(), merits, space.rows)
    return (
        (space.grid.comparison(slot),)
        for slot in tried[np.argsort(-merits.round(12), kind="stable")].tolist()
    )


def _masses_by_slot(grid: Grid, ensemble: Ensemble) -> Floats:
    """Shape (slots, cells, classes): the weight of the rows on which each slot holds."""
    (starts, entries), slots, (labels, _, weights, *_) = grid.bins, grid.slots, ensemble.targets
    totals, lengths = ensemble.cells.masses[:, :2].ravel(), np.diff(starts).astype(np.intp)
    places = entries[:-1].astype(np.intp) * len(totals) + (2 * ensemble.cells.of_row + labels).repeat(lengths)
    bins = np.bincount(places, weights.repeat(lengths), len(slots.tops) * len(totals)).reshape(
        -1, len(totals)
    )
    bins[slots.default_bins] = totals - np.add.reduceat(bins, slots.first_bins[:-1])
    is_ordered, is_gap = (slots.operators[::2, None] == operator for operator in (AT_MOST, MISSING))
    holding = np.where(is_ordered, bins.cumsum(axis=0) - slots.features[:, None] * totals, bins)
    others = totals - holding - bins[slots.first_bins[1:] - 1][slots.features] * ~is_gap
    return np.stack((holding, others), axis=1).reshape(2 * len(bins), -1, 2).clip(0)


def _areas(scores: Floats, masses: Floats) -> Floats:
    """The AUC of each line of cells. `masses` has one more axis, for the two classes."""
    order = scores.argsort(axis=1) + np.arange(len(scores))[:, None] * scores.shape[1]
    lower, higher = masses[..., 0].take(order), masses[..., 1].take(order)
    pairs = (higher * (lower.cumsum(axis=1) - lower / 2)).sum(axis=1)
    areas: Floats = pairs / (lower.sum(axis=1) * higher.sum(axis=1) + 1e-300)
    return areas


def _smoothed(grid: Grid, slots: Indices, shares: Floats, merits: Floats, rows: float) -> Floats:
    """Average each cut's merit with its neighbours', since the best of many cuts is partly luck.

    `shares` says how many rows each holds on. The best cut is uncertain by about the cube root of 1 / rows.
    """
    sides = 2 * grid.slots.features[slots // 2] + slots % 2
    is_cut = np.isin(grid.slots.operators[slots], (ABOVE, AT_MOST))
    for side in np.unique(sides[is_cut]):
        (own,) = np.nonzero(is_cut & (sides == side))
        variances = _WIDTH**2 * (shares[own] * (1 - shares[own]) + 1e-4) / rows ** (2 / 3)
        nearness = np.exp(-((shares[own, None] - shares[own]) ** 2) / (2 * variances[:, None]))
        merits[own] = nearness @ merits[own] / nearness.sum(axis=1)
    return merits
