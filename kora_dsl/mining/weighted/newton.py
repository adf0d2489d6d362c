"""Fits the points of fixed rules by Newton's method.

The objective is the summed softmax loss plus `ridge / 2` times each squared point. Arrays by rule or by group
have a line of classes, padded to whole lanes. Of two classes only the second has points, so there is one
*logit*; otherwise there is one for each class. Unsigned indices spare numba's test for negative ones.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.mining.jit import summing_kernel
from kora_dsl.mining.simd import LANES, add_to, lane_sum, lane_top, larger, load, spread, store
from kora_dsl.mining.weighted.arrays import Codes, Floats, Indices, Mask
from kora_dsl.mining.weighted.firings import Firings
from kora_dsl.mining.weighted.roster import Roster

BASE_RIDGE = 1e-3  # keeps the base of a class without rows finite
_CONJUGATE_STEPS = 4
_HALVINGS = 30
_LONGEST_STEP = 8.0  # in logits: far from the optimum, Newton's step is wild
_LEAST_LOG_CHANCE = -40.0


class Precision(NamedTuple):
    """A fit stops when a step promises less than `tolerance`, or has saved under the share `settled`."""

    tolerance: float
    settled: float


ROUGH, FINE = Precision(0.3, 0.1), Precision(1e-2, 3e-3)


class Fit(NamedTuple):
    objective: float
    chances: Floats
    """By group."""
    curvatures: Floats
    """By group: the second derivatives of the loss, from which the factors were made."""
    factors: Floats
    """Shape (logits, rules, rules): the Cholesky factor of each logit's Hessian."""
    slack: Floats
    """Shape (logits, rules): the gradient that is left, divided by the factors."""


@summing_kernel
def _by_group(starts: Indices, rules: Codes, by_rule: Floats) -> Floats:
    """For each group, the sum of the lines of the rules that fire on it."""
    width = by_rule.shape[1]
    sums = np.empty((len(starts) - 1, width))
    for group in range(len(sums)):
        for lane in range(0, width, LANES):
            total = spread(0.0)
            for at in range(starts[group], starts[group + 1]):
                total += load(by_rule, rules[np.uint64(at)] * width + lane)
            store(sums, group * width + lane, total)
    return sums


@summing_kernel
def _by_rule(starts: Indices, rules: Codes, by_group: Floats, points: Floats, ridges: Floats) -> Floats:
    """For each rule, the sum of the lines of the groups that it fires on, plus its points times its ridge."""
    width = points.shape[1]
    sums = np.zeros(points.shape)
    for rule in range(len(points)):
        for lane in range(0, width, LANES):
            add_to(sums, rule * width + lane, load(points, rule * width + lane) * ridges[rule])
    for group in range(len(by_group)):
        for lane in range(0, width, LANES):
            line = load(by_group, group * width + lane)
            for at in range(starts[group], starts[group + 1]):
                add_to(sums, rules[np.uint64(at)] * width + lane, line)
    return sums


@summing_kernel
def evaluate(firings: Firings, classes: int, points: Floats, ridges: Floats) -> tuple[float, Floats]:
    """The objective, and each group's chance of each class."""
    _, starts, rules, masses, sizes = firings
    chances, width, losses = _by_group(starts, rules, points), points.shape[1], spread(0.0)
    is_class, handicaps = np.zeros(width), np.zeros(width)  # these keep the padding out
    for label in range(width):
        is_class[label], handicaps[label] = (1.0, 0.0) if label < classes else (0.0, 1e100)
    for start in range(0, chances.size, width):
        tops = load(chances, start) - load(handicaps, 0)
        for lane in range(LANES, width, LANES):
            tops = larger(tops, load(chances, start + lane) - load(handicaps, lane))
        top = lane_top(tops)
        for lane in range(0, width, LANES):
            logits = load(chances, start + lane) - top - load(handicaps, lane)
            store(chances, start + lane, logits)
            losses -= load(masses, start + lane) * logits
    flat = chances.reshape(chances.size)
    for at in range(len(flat)):  # exp, as the 64th power of a short series, because this vectorises
        small = max(flat[at], _LEAST_LOG_CHANCE) / 64
        series = 1.0
        for order in range(8, 0, -1):
            series = 1 + series * small * (1 / order)
        for _ in range(6):
            series *= series
        flat[at] = series
    objective = lane_sum(losses)
    for group in range(len(masses)):
        start, totals = group * width, spread(0.0)
        for lane in range(0, width, LANES):
            totals += load(chances, start + lane)
        total = lane_sum(totals)
        objective += sizes[group] * np.log(total)
        for lane in range(0, width, LANES):
            store(chances, start + lane, load(chances, start + lane) * load(is_class, lane) * (1 / total))
    for rule in range(len(points)):
        for label in range(classes):
            objective += ridges[rule] * points[rule, label] ** 2 / 2
    return objective, chances


@summing_kernel
def hessians_of(starts: Indices, rules: Codes, curvatures: Floats, ridges: Floats, held: Mask) -> Floats:
    """Their lower triangles, by logit. `held` has shape (logits, rules): those points cannot move."""
    (logits, count), width = held.shape, curvatures.shape[1]
    first = 1 if logits == 1 else 0
    hessians = np.zeros((logits, count, count))
    for lane in range(0, width, LANES):
        sums = np.zeros((count * count, LANES))
        for group in range(len(curvatures)):
            curvature = load(curvatures, group * width + lane)
            for at in range(starts[group], starts[group + 1]):
                line = rules[np.uint64(at)] * count
                for before in range(starts[group], at + 1):
                    add_to(sums, (line + rules[np.uint64(before)]) * LANES, curvature)
        for label in range(max(lane, first), min(lane + LANES, first + logits)):
            for row in range(count):
                for column in range(row + 1):
                    hessians[label - first, row, column] = sums[row * count + column, label - lane]
                own = 1e100 if held[label - first, row] else ridges[row] + 1e-10 * sums[0, label - lane]
                hessians[label - first, row, row] += own
    return hessians


@summing_kernel
def factorise(hessians: Floats) -> None:
    """Replace each lower triangle by its Cholesky factor. LAPACK would start threads of its own."""
    for logit in range(len(hessians)):
        for column in range(hessians.shape[1]):
            inverse = 0.0
            for row in range(column, hessians.shape[1]):
                rest = hessians[logit, row, column]
                for inner in range(column):
                    rest -= hessians[logit, row, inner] * hessians[logit, column, inner]
                if row == column:
                    inverse = 1 / np.sqrt(rest)
                hessians[logit, row, column] = rest * inverse


@summing_kernel
def divide(factors: Floats, by_rule: Floats) -> tuple[Floats, float]:
    """Shape (logits, rules): each logit's column divided by its factor. And the squared length of it all."""
    logits, count, _ = factors.shape
    first = 1 if logits == 1 else 0
    quotients, length = np.zeros((logits, count)), 0.0
    for row in range(count):
        for logit in range(logits):
            rest = by_rule[row, first + logit]
            for column in range(row):
                rest -= factors[logit, row, column] * quotients[logit, column]
            quotients[logit, row] = rest / factors[logit, row, row]
            length += quotients[logit, row] ** 2
    return quotients, length


@summing_kernel
def _newton_step(
    starts: Indices,
    rules: Codes,
    sizes: Floats,
    chances: Floats,
    ridges: Floats,
    factors: Floats,
    residual: Floats,
) -> Floats:
    """What to take off the points. `residual` starts as the gradient.

    One logit's own Hessian gives this at once. With more, conjugate gradients add the terms between classes.
    """
    (logits, count, _), width = factors.shape, residual.shape[1]
    first = 1 if logits == 1 else 0
    step, direction = np.zeros(residual.shape), np.zeros(residual.shape)
    previous, enough = np.inf, 0.0
    for _ in range(_CONJUGATE_STEPS):
        quotients, product = divide(factors, residual)
        if product <= enough:
            break
        for logit in range(logits):
            for row in range(count - 1, -1, -1):
                value = quotients[logit, row] / factors[logit, row, row]
                direction[row, first + logit] = value + product / previous * direction[row, first + logit]
                for column in range(row):
                    quotients[logit, column] -= factors[logit, row, column] * value
        if logits == 1:
            return direction
        previous, enough = product, max(enough, 0.03 * product)
        pulls = _by_group(starts, rules, direction)
        for group in range(len(pulls)):
            start, means = group * width, spread(0.0)
            for at in range(start, start + width, LANES):
                means += load(chances, at) * load(pulls, at)
            mean = lane_sum(means)
            for at in range(start, start + width, LANES):
                store(pulls, at, load(chances, at) * (load(pulls, at) - mean) * sizes[group])
        bent, curvature = _by_rule(starts, rules, pulls, direction, ridges), 1e-300
        for rule in range(count):
            for label in range(width):
                curvature += direction[rule, label] * bent[rule, label]
        for at in range(0, step.size, LANES):
            add_to(step, at, load(direction, at) * (product / curvature))
            add_to(residual, at, load(bent, at) * (-product / curvature))
    return step


@summing_kernel
def fit_points(firings: Firings, classes: int, roster: Roster, count: int, precision: Precision) -> Fit:
    """Move the points of the first `count` rules within their bounds.

    If they settle, the curvatures and factors are from before the last step, which spares the dear part.
    """
    (_, starts, rules, masses, sizes), (tolerance, settled) = firings, precision
    points, ridges, lowest, highest = roster.points[:count], roster.ridges, roster.lowest, roster.highest
    width = points.shape[1]
    first = 1 if classes == 2 else 0
    held = np.zeros((classes - first, count), np.bool_)
    slopes, curvatures = np.empty(masses.shape), np.empty(masses.shape)
    factors, start = np.zeros((0, 0, 0)), np.zeros(points.shape)
    (objective, chances), going = evaluate(firings, classes, points, ridges), True
    while True:
        for group in range(len(masses)):
            for at in range(group * width, (group + 1) * width, LANES):
                expected = load(chances, at) * sizes[group]
                store(slopes, at, expected - load(masses, at))
                if going:
                    store(curvatures, at, expected * (spread(1.0) - load(chances, at)))
        gradient = _by_rule(starts, rules, slopes, points, ridges)
        if going:
            for rule in range(count):
                for label in range(first, classes):
                    point, slope = points[rule, label], gradient[rule, label]
                    low, high = point <= lowest[rule, label], point >= highest[rule, label]
                    held[label - first, rule] = (low & (slope >= 0)) | (high & (slope <= 0))
            factors = hessians_of(starts, rules, curvatures, ridges, held)
            factorise(factors)
        slack, promise = divide(factors, gradient)
        if not (going and promise > 2 * tolerance):
            return Fit(objective, chances, curvatures, factors, slack)
        step = _newton_step(starts, rules, sizes, chances, ridges, factors, gradient)
        stride, before = 1.0, objective
        for rule in range(count):
            for label in range(classes):
                start[rule, label] = points[rule, label]
                stride = min(stride, _LONGEST_STEP / abs(step[rule, label]))
        for _ in range(_HALVINGS):
            for rule in range(count):
                for label in range(classes):
                    moved = start[rule, label] - stride * step[rule, label]
                    points[rule, label] = min(max(moved, lowest[rule, label]), highest[rule, label])
            objective, chances = evaluate(firings, classes, points, ridges)
            if objective <= before:
                break
            stride /= 2
        going = before - objective > max(settled * stride * objective, tolerance / 10)
