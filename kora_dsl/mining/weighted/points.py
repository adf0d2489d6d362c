"""From fitted logits to few, small, whole points.

Near the fit the objective is quadratic, so when one point is set, the others can make up for it at once.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.mining.jit import summing_kernel
from kora_dsl.mining.weighted.arrays import Floats, Indices, Mask
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.newton import differentiate, factorise

MOST_POINTS = 15
FINEST_UNIT = 0.02
"""In logits. Finer points would only dress up effects that are too small to matter."""
_SPARING = 0.05  # the share by which the objective may rise so that rules name fewer classes
_UNITS_TRIED = np.geomspace(1, 0.3, 8)


class Scorecard(NamedTuple):
    points: Indices
    """Shape (logits, rules), the base first."""
    unit: float
    """The logit that one point stands for."""


def whole_points(ensemble: Ensemble, unit: float | None, least_sizes: Floats) -> Scorecard:
    """Without a `unit`, choose one. Where `least_sizes` is 1 or -1, a point may not round to zero."""
    _, hessians, _ = differentiate(ensemble.firings, ensemble.points, ensemble.ridges, ensemble.chances)
    hessians += np.tril(hessians, -1).transpose(0, 2, 1)
    points, lowest, highest = ensemble.points.copy(), ensemble.lowest.copy(), ensemble.highest.copy()
    if len(points) > 1:
        _centre(points, lowest < highest, list(ensemble.mined))
        spared = np.zeros(points.shape, np.bool_)
        spared[:, list(ensemble.mined)] = True
        zeroed = _least_useful(points, hessians, spared, _SPARING * ensemble.objective)
        lowest[zeroed] = highest[zeroed] = 0
    largest = np.abs(points[:, 1:]).max(initial=0) or np.abs(points).max()
    units = (
        np.maximum(largest / MOST_POINTS * _UNITS_TRIED, FINEST_UNIT) if unit is None else np.array([unit])
    )
    order = np.argsort(np.where(lowest == highest, np.inf, np.abs(points)), axis=1, kind="stable")
    order = np.array([[0, *(rule for rule in line if rule)] for line in order.tolist()])
    logits = np.arange(len(points))[:, None]
    factors = np.ascontiguousarray(hessians[logits[..., None], order[:, :, None], order[:, None, :]])
    factorise(factors, np.ones(points.shape, np.bool_))
    limits = np.full(points.shape[1], float(MOST_POINTS))
    limits[0] = np.inf
    limits = np.where(lowest == highest, np.inf, limits)
    best = (np.inf, np.zeros(0), 0.0)
    for trial in units.tolist():
        low = np.where(least_sizes > 0, least_sizes, np.maximum(np.round(lowest / trial), -limits))
        high = np.where(least_sizes < 0, least_sizes, np.minimum(np.round(highest / trial), limits))
        rounded = points[logits, order] / trial
        cost = _round_in_turn(rounded, factors, low[logits, order], high[logits, order]) * trial**2
        if not cost >= best[0]:
            best = (cost, rounded, trial)
    whole = np.zeros(points.shape, np.int64)
    whole[logits, order] = best[1]
    return Scorecard(whole, best[2])


def _centre(points: Floats, free: Mask, mined: list[int]) -> None:
    """Adding to every class changes nothing, so make the middle class of each mined rule score zero."""
    for column in mined:
        own = np.sort(points[free[:, column], column])
        middle = own[(len(own) - 1) // 2] if len(own) else 0
        points[free[:, column], column] -= middle


def _least_useful(points: Floats, hessians: Floats, spared: Mask, allowance: float) -> Mask:
    """The points, of those that may be spared, whose zeroing together costs no more than the allowance."""
    prices = np.full(points.shape, np.inf)
    totals = np.full(points.shape, np.inf)
    for logit, inverse in enumerate(np.linalg.inv(hessians)):
        _zero_in_turn(points[logit].copy(), inverse, spared[logit].copy(), prices[logit], totals[logit])
    order = np.argsort(totals, axis=None, kind="stable")
    zeroed = np.zeros(points.size, np.bool_)
    zeroed[order[prices.ravel()[order].cumsum() <= allowance]] = True
    return zeroed.reshape(points.shape)


@summing_kernel
def _zero_in_turn(points: Floats, inverse: Floats, left: Mask, prices: Floats, peaks: Floats) -> None:
    """Zero the cheapest point again and again. Note what each cost, and the most that any had cost by then."""
    peak = 0.0
    while True:
        cheapest, price = -1, np.inf
        for rule in range(len(points)):
            own = points[rule] ** 2 / max(inverse[rule, rule], 1e-300) / 2
            if left[rule] and own < price:
                cheapest, price = rule, own
        if cheapest < 0:
            return
        peak = max(peak * (1 + 1e-12), price)
        left[cheapest], prices[cheapest], peaks[cheapest] = False, price, peak
        for rule in range(len(points)):
            if left[rule]:
                share = inverse[rule, cheapest] / inverse[cheapest, cheapest]
                points[rule] -= share * points[cheapest]
                for other in range(len(points)):
                    inverse[rule, other] -= share * inverse[cheapest, other]


@summing_kernel
def _round_in_turn(points: Floats, factors: Floats, lowest: Floats, highest: Floats) -> float:
    """Round from the last point to the first, each making up for those done. Give the rise in the objective."""
    rise = 0.0
    for logit in range(len(points)):
        factor, pulls = factors[logit], np.zeros(points.shape[1])
        for rule in range(points.shape[1] - 1, -1, -1):
            wanted = points[logit, rule] - pulls[rule] / factor[rule, rule]
            whole = min(max(np.floor(wanted + 0.5), lowest[logit, rule]), highest[logit, rule])
            rise += (factor[rule, rule] * (whole - wanted)) ** 2 / 2
            for other in range(rule):
                pulls[other] += factor[rule, other] * (whole - points[logit, rule])
            points[logit, rule] = whole
    return rise
