"""From fitted logits to few, small, whole points.

Near the fit the objective is quadratic, so when one point is set, the others can make up for it at once.
Arrays have shape (logits, rules), the base first.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from kora_dsl.mining.jit import summing_kernel
from kora_dsl.mining.weighted.arrays import Floats, Indices, Mask
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.newton import FINE, factorise

FINEST_UNIT = 0.02
"""In logits. Finer points would only dress up effects that are too small to matter."""
_UNITS_TRIED = np.geomspace(1, 0.3, 8)  # a finer unit caps the largest points, but suits the others
_CARD_UNITS_TRIED = np.geomspace(1.5, 0.6, 20)
_LOST_SHARE, _LOST_PER_ROW = 0.05, 0.002  # more than rounding should cost: of the rules' gain, and of loss
_RIDGE_STEP = 10

# So that rules name fewer classes, the objective may rise by the least of these shares.
_SPARING_PER_CLASS = 0.006
_MOST_SPARING = 0.05
_SPARING_OF_GAIN = 0.01
_FULLY_SPARED_RULES = 30  # a larger model is chosen for its accuracy, so it gives up less


def whole_points(ensemble: Ensemble, unit: float | None, most: int) -> tuple[Indices, float]:
    """The points after a last fit, and the logit that one stands for, unless `unit` gives that.

    Very heavy rows that the rules separate leave the objective flat near the fit and steep beyond, and then
    the points are shrunk and rounded anew.
    """
    weight, tries = ensemble.cells.sizes.sum(), list[tuple[float, Indices, float]]()
    while True:
        ensemble.refit(FINE)
        wholes, own_unit = _by_quadratic(ensemble, unit, most)
        loss, fitted = ensemble.loss_with(wholes.astype(np.float64) * own_unit), ensemble.fit.objective
        tries.append((loss, wholes, own_unit))
        harmless = _LOST_SHARE * (ensemble.bare_objective - fitted) + _LOST_PER_ROW * weight + 1
        if loss <= fitted + harmless or ensemble.ridge > weight:
            return min(tries, key=lambda own: own[0])[1:]
        ensemble.penalise(ensemble.ridge * _RIDGE_STEP)


def _by_quadratic(ensemble: Ensemble, unit: float | None, most: int) -> tuple[Indices, float]:
    hessians = ensemble.hessians()
    points, lowest, highest = (array.copy() for array in (ensemble.points, *ensemble.bounds))
    if len(points) > 1:
        mined = np.zeros(points.shape, np.bool_)
        mined[:, list(ensemble.mined)] = True
        _centre(points, mined & (lowest < highest))
        zeroed = _least_useful(points, hessians, mined, _allowance(ensemble))
        lowest[zeroed] = highest[zeroed] = 0
    largest = np.abs(points[:, 1:]).max(initial=0) or np.abs(points).max()
    units = _units(unit, largest / most * _UNITS_TRIED)
    wholes, errors = _rounded(*_in_units(ensemble, points, lowest, highest, units, most), hessians)
    best = (np.square(errors).sum(axis=(1, 2)) * units**2).argmin()
    return wholes[best].astype(np.int64), float(units[best])


def card_points(
    ensemble: Ensemble, unit: float | None, most: int, by_feature: Iterable[list[int]]
) -> tuple[Indices, float]:
    """The same for a scorecard, whose base need not be whole.

    `by_feature` lists the rules that share a feature's bands. Their sum, too, is kept within `most`.
    """
    ensemble.refit(FINE)
    firing = [(own, np.array([*map(ensemble.fires, own)])) for own in by_feature if len(own) > 1]

    def reach(points: Floats) -> Floats:
        sums = (np.abs(points[..., 0, own] @ fires).max(axis=-1) for own, fires in firing)
        largest: Floats = np.max([np.abs(points[..., 0, 1:]).max(axis=-1, initial=0), *sums], axis=0)
        return largest

    units = _units(unit, reach(ensemble.points) / most * _CARD_UNITS_TRIED)
    lowest, highest = ensemble.bounds
    trials = _in_units(ensemble, ensemble.points, lowest, highest, units, most)
    wholes, errors = _rounded(*trials, ensemble.hessians())
    best = np.lexsort((np.square(errors[:, 0, 1:]).sum(axis=1) * units**2, np.maximum(reach(wholes), most)))[
        0
    ]
    return wholes[best].astype(np.int64), float(units[best])


def _units(given: float | None, tried: Floats) -> Floats:
    return np.maximum(tried, FINEST_UNIT) if given is None else np.array([given])


def _in_units(
    ensemble: Ensemble, points: Floats, lowest: Floats, highest: Floats, units: Floats, most: int
) -> tuple[Floats, Floats, Floats, Floats]:
    """In each unit: the points and their bounds. Last comes how urgent it is to round each well."""
    fixed, units, least = lowest == highest, units[:, None, None], np.zeros(points.shape)
    limits = np.where(fixed, np.inf, most)
    limits[:, 0] = np.inf
    for number, rule in enumerate(ensemble.written, 1):
        least[:, number] = rule.least
    low = np.where(least > 0, least, np.maximum(np.round(lowest / units), -limits))
    high = np.where(least < 0, least, np.minimum(np.round(highest / units), limits))
    return points / units, low, high, np.where(fixed, np.inf, np.abs(points))


def _allowance(ensemble: Ensemble) -> float:
    objective = ensemble.fit.objective
    share = min(_SPARING_PER_CLASS * (ensemble.targets.class_count - 2), _MOST_SPARING)
    share *= min(1, _FULLY_SPARED_RULES / ensemble.size)
    return min(share * objective, _SPARING_OF_GAIN * (ensemble.bare_objective - objective))


def _centre(points: Floats, free: Mask) -> None:
    """Adding to every class changes nothing, so make the middle class of each rule score zero."""
    ascending = np.sort(np.where(free, points, np.inf), axis=0)
    middles = ascending[(free.sum(axis=0) - 1) // 2, np.arange(points.shape[1])]
    points -= np.where(free, middles, 0)


def _least_useful(points: Floats, hessians: Floats, spared: Mask, allowance: float) -> Mask:
    """The points, of those that may be spared, whose zeroing together costs no more than the allowance."""
    gradients, hessians = np.einsum("lrs,ls->lr", hessians, points), hessians.copy()
    gains, least_gains = np.full((2, *points.shape), np.inf)
    _select_forwards(hessians, gradients, spared, np.empty(hessians.shape[1:]), gains, least_gains)
    order = np.argsort(least_gains, axis=None, kind="stable")
    zeroed = np.zeros(points.size, np.bool_)
    zeroed[order[gains.ravel()[order].cumsum() <= allowance]] = True
    return zeroed.reshape(points.shape) & spared


@summing_kernel
def _select_forwards(
    hessians: Floats, gradients: Floats, spared: Mask, factor: Floats, gains: Floats, least_gains: Floats
) -> None:
    """From no points, free each logit's most useful one again and again: a pivoted Cholesky factorisation.

    OUT: what each point gains in its turn, and the least gain up to it.
    """
    for logit in range(len(hessians)):
        least = 1e300
        for step in range(len(factor)):
            best, most = 0, -1.0
            for rule in range(len(factor)):
                gain = gradients[logit, rule] * gradients[logit, rule] / hessians[logit, rule, rule] / 2
                gain = gain if spared[logit, rule] else 1e300
                if gain > most and gains[logit, rule] == np.inf:
                    best, most = rule, gain
            least = min(least * (1 - 1e-12), most)
            gains[logit, best], least_gains[logit, best] = most, least
            root = np.sqrt(hessians[logit, best, best])
            for rule in range(len(factor)):
                if gains[logit, rule] == np.inf:
                    rest = hessians[logit, best, rule]
                    for column in range(step):
                        rest -= factor[rule, column] * factor[best, column]
                    factor[rule, step] = rest = rest / root
                    gradients[logit, rule] -= rest * gradients[logit, best] / root
                    hessians[logit, rule, rule] -= rest * rest


def _rounded(
    trials: Floats, lowest: Floats, highest: Floats, urgency: Floats, hessians: Floats
) -> tuple[Floats, Floats]:
    """Round each of several sets of points, the most urgent first and the base last.

    Each point makes up for the errors of those before it. This is Babai's nearest-plane method. The
    errors that are left come second, the base's first: the objective rises by half the sum of their squares.
    """
    urgency[:, 0] = -1
    logits, order = np.arange(len(urgency))[:, None], np.argsort(urgency, axis=1, kind="stable")
    factors = np.ascontiguousarray(hessians[logits[..., None], order[:, :, None], order[:, None, :]])
    factorise(factors)
    exact, lowest, highest = (array[:, logits, order] for array in (trials, lowest, highest))
    wholes, pulls = np.empty(exact.shape), np.zeros(exact.shape)
    for place in reversed(range(order.shape[1])):
        wanted = exact[..., place] - pulls[..., place] / factors[:, place, place]
        wholes[..., place] = np.minimum(
            np.maximum(np.floor(wanted + 0.5), lowest[..., place]), highest[..., place]
        )
        pulls[..., : place + 1] += (
            factors[:, place, : place + 1] * (wholes[..., place] - exact[..., place])[..., None]
        )
    trials[:, logits, order] = wholes
    return trials, pulls
