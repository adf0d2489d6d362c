"""From fitted logits to few, small, whole points.

Near the fit the objective is quadratic, so when one point is set, the others can make up for it at once.
Arrays have shape (logits, rules), the base first.
"""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.jit import summing_kernel
from kora_dsl.mining.weighted.arrays import Floats, Indices, Mask
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.newton import FINE, factorise

MOST_POINTS = 15
FINEST_UNIT = 0.02
"""In logits. Finer points would only dress up effects that are too small to matter."""
_UNITS_TRIED = np.geomspace(1, 0.3, 8)  # a finer unit caps the largest points, but suits the others
_LOST_SHARE, _LOST_PER_ROW = 0.05, 0.002  # more than rounding should cost: of the rules' gain, and of loss
_RIDGE_STEP = 10

# So that rules name fewer classes, the objective may rise by the least of these shares.
_SPARING_PER_CLASS = 0.006
_MOST_SPARING = 0.05
_SPARING_OF_GAIN = 0.01
_FULLY_SPARED_RULES = 30  # a larger model is chosen for its accuracy, so it gives up less


def whole_points(ensemble: Ensemble, unit: float | None, least_sizes: Floats) -> tuple[Indices, float]:
    """The points after a last fit, and the logit that one stands for, unless `unit` gives that.

    Where `least_sizes` is 1 or -1, a point may not round to zero. Very heavy rows that the rules separate
    leave the objective flat near the fit and steep beyond, and then the points are shrunk and rounded anew.
    """
    weight, tries = ensemble.firings.sizes.sum(), list[tuple[float, Indices, float]]()
    while True:
        ensemble.refit(FINE)
        wholes, own_unit = _by_quadratic(ensemble, unit, least_sizes)
        loss, fitted = ensemble.loss_with(wholes.astype(np.float64) * own_unit), ensemble.fit.objective
        tries.append((loss, wholes, own_unit))
        harmless = _LOST_SHARE * (ensemble.bare_objective - fitted) + _LOST_PER_ROW * weight + 1
        if loss <= fitted + harmless or ensemble.ridge > weight:
            return min(tries, key=lambda own: own[0])[1:]
        ensemble.penalise(ensemble.ridge * _RIDGE_STEP)


def _by_quadratic(ensemble: Ensemble, unit: float | None, least_sizes: Floats) -> tuple[Indices, float]:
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
    _zero_in_turn(points.copy(), hessians.copy(), spared.copy(), prices, peaks)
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
    factors = np.ascontiguousarray(hessians[logits[..., None], order[:, :, None], order[:, None, :]])
    factorise(factors)
    return trials, _round_in_turn(trials, order, factors, lowest, highest)


@summing_kernel
def _invert(matrix: Floats) -> None:
    """In place, by Gauss-Jordan elimination, which needs no pivoting on a positive definite matrix."""
    for pivot in range(len(matrix)):
        scale, matrix[pivot, pivot] = 1 / matrix[pivot, pivot], 1
        for column in range(len(matrix)):
            matrix[pivot, column] *= scale
        for row in range(len(matrix)):
            if row != pivot:
                share, matrix[row, pivot] = matrix[row, pivot], 0
                for column in range(len(matrix)):
                    matrix[row, column] -= share * matrix[pivot, column]


@summing_kernel
def _zero_in_turn(points: Floats, hessians: Floats, left: Mask, prices: Floats, peaks: Floats) -> None:
    """Zero each logit's cheapest point again and again. Note what each cost, and the most so far.

    The first three arrays are used up.
    """
    logits, count = points.shape
    for logit in range(logits):
        inverse, peak = hessians[logit], 0.0
        _invert(inverse)
        for _ in range(count):
            cheapest, price = -1, np.inf
            for rule in range(count):
                own = points[logit, rule] ** 2 / max(inverse[rule, rule], 1e-300) / 2
                if left[logit, rule] and own < price:
                    cheapest, price = rule, own
            if cheapest < 0:
                break
            peak = max(peak * (1 + 1e-12), price)
            left[logit, cheapest], prices[logit, cheapest], peaks[logit, cheapest] = False, price, peak
            for rule in range(count):
                if left[logit, rule]:
                    share = inverse[rule, cheapest] / inverse[cheapest, cheapest]
                    points[logit, rule] -= share * points[logit, cheapest]
                    for other in range(count):
                        inverse[rule, other] -= share * inverse[cheapest, other]


@summing_kernel
def _round_in_turn(
    trials: Floats, order: Indices, factors: Floats, lowest: Floats, highest: Floats
) -> Floats:
    """Round from the last point in `order` to the first, each making up for those done. Give the costs."""
    rises = np.zeros(len(trials))
    for trial in range(len(trials)):
        for logit in range(len(order)):
            factor, pulls = factors[logit], np.zeros(order.shape[1])
            for place in range(order.shape[1] - 1, -1, -1):
                cell = trial, logit, order[logit, place]
                wanted = trials[cell] - pulls[place] / factor[place, place]
                whole = min(max(np.floor(wanted + 0.5), lowest[cell]), highest[cell])
                rises[trial] += (factor[place, place] * (whole - wanted)) ** 2 / 2
                for other in range(place):
                    pulls[other] += factor[place, other] * (whole - trials[cell])
                trials[cell] = whole
    return rises
