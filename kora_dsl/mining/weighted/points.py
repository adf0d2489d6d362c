"""From fitted logits to few, small, whole points.

Near the fit the objective is quadratic, so when one point is set, the others can make up for it at once.
Arrays have shape (logits, rules), the base first.
"""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.jit import summing_kernel
from kora_dsl.mining.weighted.arrays import Floats, Indices, Mask
from kora_dsl.mining.weighted.ensemble import Ensemble

MOST_POINTS = 15
FINEST_UNIT = 0.02
"""In logits. Finer points would only dress up effects that are too small to matter."""
_UNITS_TRIED = np.geomspace(1, 0.3, 8)  # a finer unit caps the largest points, but suits the others

# So that rules name fewer classes, the objective may rise by the least of these shares.
_SPARING_PER_CLASS = 0.006
_MOST_SPARING = 0.05
_SPARING_OF_GAIN = 0.01
_FULLY_SPARED_RULES = 30  # a larger model is chosen for its accuracy, so it gives up less


def whole_points(ensemble: Ensemble, unit: float | None, least_sizes: Floats) -> tuple[Indices, float]:
    """The points, and the logit that one stands for, which is chosen here unless `unit` gives it.

    Where `least_sizes` is 1 or -1, a point may not round to zero.
    """
    hessians = ensemble.hessians()
    points, lowest, highest = (array.copy() for array in (ensemble.points, *ensemble.bounds))
    if len(points) > 1:
        mined = np.zeros(points.shape, np.bool_)
        mined[:, list(ensemble.mined)] = True
        _centre(points, mined & (lowest < highest))
        zeroed = _least_useful(points, hessians, mined, _allowance(ensemble))
        lowest[zeroed] = highest[zeroed] = 0
    fixed = lowest == highest
    limits = np.where(fixed, np.inf, MOST_POINTS)
    limits[:, 0] = np.inf
    largest = np.abs(points[:, 1:]).max(initial=0) or np.abs(points).max()
    trials = (
        np.maximum(largest / MOST_POINTS * _UNITS_TRIED, FINEST_UNIT) if unit is None else np.array([unit])
    )
    units = trials[:, None, None]
    low = np.where(least_sizes > 0, least_sizes, np.maximum(np.round(lowest / units), -limits))
    high = np.where(least_sizes < 0, least_sizes, np.minimum(np.round(highest / units), limits))
    wholes, rises = _rounded(points / units, low, high, hessians, np.where(fixed, np.inf, np.abs(points)))
    best = (rises * trials**2).argmin()
    return wholes[best].astype(np.int64), float(trials[best])


def _allowance(ensemble: Ensemble) -> float:
    objective = ensemble.fit.objective
    share = min(_SPARING_PER_CLASS * (ensemble.evidence.class_count - 2), _MOST_SPARING)
    share *= min(1, _FULLY_SPARED_RULES / ensemble.size)
    return min(share * objective, _SPARING_OF_GAIN * (ensemble.bare_objective - objective))


def _centre(points: Floats, free: Mask) -> None:
    """Adding to every class changes nothing, so make the middle class of each rule score zero."""
    ascending = np.sort(np.where(free, points, np.inf), axis=0)
    middles = ascending[(free.sum(axis=0) - 1) // 2, np.arange(points.shape[1])]
    points -= np.where(free, middles, 0)


def _least_useful(points: Floats, hessians: Floats, spared: Mask, allowance: float) -> Mask:
    """The points, of those that may be spared, whose zeroing together costs no more than the allowance."""
    prices, peaks = np.full((2, *points.shape), np.inf)
    for logit, hessian in enumerate(hessians):
        _zero_in_turn(
            points[logit].copy(), np.linalg.inv(hessian), spared[logit].copy(), prices[logit], peaks[logit]
        )
    order = np.argsort(peaks, axis=None, kind="stable")
    zeroed = np.zeros(points.size, np.bool_)
    zeroed[order[prices.ravel()[order].cumsum() <= allowance]] = True
    return zeroed.reshape(points.shape)


def _rounded(
    trials: Floats, lowest: Floats, highest: Floats, hessians: Floats, urgency: Floats
) -> tuple[Floats, Floats]:
    """Round each of several sets of points, the most urgent first and the base last, and say what it cost."""
    urgency[:, 0] = -1
    logits, order = np.arange(len(urgency))[:, None], np.argsort(urgency, axis=1, kind="stable")
    permuted = hessians[logits[..., None], order[:, :, None], order[:, None, :]]
    factors = np.asarray(np.linalg.cholesky(permuted), np.float64)
    ordered, low, high = (
        np.ascontiguousarray(array[:, logits, order]) for array in (trials, lowest, highest)
    )
    rises = [_round_in_turn(own, factors, *bounds) for own, *bounds in zip(ordered, low, high, strict=True)]
    trials[:, logits, order] = ordered
    return trials, np.array(rises)


@summing_kernel
def _zero_in_turn(points: Floats, inverse: Floats, left: Mask, prices: Floats, peaks: Floats) -> None:
    """Zero the cheapest point again and again. Note what each cost, and the most that any had so far."""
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
    """Round from the last point to the first, each making up for those done, and give the cost."""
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
