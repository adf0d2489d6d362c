"""Fits the points of fixed rules by Newton's method, and appraises new rules against the fit.

The objective is the summed softmax loss plus `ridge / 2` times each squared point. Arrays by rule or by group
have a line of classes, padded to whole lanes. Of two classes only the second has points, so there is one
*logit*; otherwise there is one for each class. Unsigned indices spare numba's test for negative ones.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.mining.jit import summing_kernel
from kora_dsl.mining.weighted.arrays import Codes, Floats, Indices, Mask
from kora_dsl.mining.weighted.lanes import LANES, add_lanes

_CONJUGATE_STEPS = 4
_HALVINGS = 30
_LONGEST_STEP = 8.0  # in logits: far from the optimum, Newton's step is wild
_LEAST_LOG_CHANCE = -40.0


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
    sums = np.zeros((len(starts) - 1, width))
    for group in range(len(sums)):
        for lane in range(0, width, LANES):
            for at in range(starts[group], starts[group + 1]):
                add_lanes(sums, group * width + lane, by_rule, rules[np.uint64(at)] * width + lane, 1.0)
    return sums


@summing_kernel
def _by_rule(starts: Indices, rules: Codes, by_group: Floats, points: Floats, ridges: Floats) -> Floats:
    """For each rule, the sum of the lines of the groups that it fires on, plus its points times its ridge."""
    width = points.shape[1]
    sums = np.zeros(points.shape)
    for rule in range(len(points)):
        for lane in range(0, width, LANES):
            add_lanes(sums, rule * width + lane, points, rule * width + lane, ridges[rule])
    for group in range(len(by_group)):
        for lane in range(0, width, LANES):
            for at in range(starts[group], starts[group + 1]):
                add_lanes(sums, rules[np.uint64(at)] * width + lane, by_group, group * width + lane, 1.0)
    return sums


@summing_kernel
def evaluate(
    starts: Indices, rules: Codes, masses: Floats, points: Floats, ridges: Floats
) -> tuple[float, Floats]:
    """The objective, and each group's chance of each class."""
    chances, classes, objective = _by_group(starts, rules, points), masses.shape[1], 0.0
    for group in range(len(masses)):
        top = chances[group, 0]
        for label in range(classes):
            top = max(top, chances[group, label])
        for label in range(classes):
            chances[group, label] -= top
            objective -= masses[group, label] * chances[group, label]
    flat = chances.reshape(chances.size)
    for at in range(len(flat)):  # exp, as the 64th power of a short series, because this vectorises
        small = max(flat[at], _LEAST_LOG_CHANCE) / 64
        series = 1.0
        for order in range(8, 0, -1):
            series = 1 + series * small * (1 / order)
        for _ in range(6):
            series *= series
        flat[at] = series
    for group in range(len(masses)):
        mass = total = 0.0
        for label in range(classes):
            mass += masses[group, label]
            total += chances[group, label]
        objective += mass * np.log(total)
        inverse = 1 / total
        for label in range(chances.shape[1]):
            chances[group, label] *= inverse if label < classes else 0.0
    for rule in range(len(points)):
        for label in range(classes):
            objective += ridges[rule] * points[rule, label] ** 2 / 2
    return objective, chances


@summing_kernel
def factorise(starts: Indices, rules: Codes, curvatures: Floats, ridges: Floats, held: Mask) -> Floats:
    """The Cholesky factors of the last logits. `held` has shape (logits, rules): those points cannot move."""
    (logits, count), width = held.shape, curvatures.shape[1]
    first = 1 if logits == 1 else 0
    factors = np.zeros((logits, count, count))
    for lane in range(0, width, LANES):
        hessian = np.zeros((count * count, LANES))
        for group in range(len(curvatures)):
            for at in range(starts[group], starts[group + 1]):
                line = rules[np.uint64(at)] * count
                for before in range(starts[group], at + 1):
                    cell = (line + rules[np.uint64(before)]) * LANES
                    add_lanes(hessian, cell, curvatures, group * width + lane, 1.0)
        for label in range(max(lane, first), min(lane + LANES, first + logits)):
            factor = factors[label - first]
            for row in range(count):
                own = 1e100 if held[label - first, row] else ridges[row] + 1e-10 * hessian[0, label - lane]
                for column in range(row + 1):
                    rest = hessian[row * count + column, label - lane]
                    for inner in range(column):
                        rest -= factor[row, inner] * factor[column, inner]
                    if column < row:
                        factor[row, column] = rest / factor[column, column]
                    else:
                        factor[row, row] = np.sqrt(max(rest, 0.0) + own)
    return factors


@summing_kernel
def _divide(factors: Floats, by_rule: Floats) -> tuple[Floats, float]:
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
        quotients, product = _divide(factors, residual)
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
            mean = 0.0
            for label in range(width):
                mean += chances[group, label] * pulls[group, label]
            for label in range(width):
                pulls[group, label] = sizes[group] * chances[group, label] * (pulls[group, label] - mean)
        bent, curvature = _by_rule(starts, rules, pulls, direction, ridges), 1e-300
        for rule in range(count):
            for label in range(width):
                curvature += direction[rule, label] * bent[rule, label]
        for at in range(0, step.size, LANES):
            add_lanes(step, at, direction, at, product / curvature)
            add_lanes(residual, at, bent, at, -product / curvature)
    return step


@summing_kernel
def fit_points(
    starts: Indices,
    rules: Codes,
    masses: Floats,
    points: Floats,
    ridges: Floats,
    lowest: Floats,
    highest: Floats,
    tolerance: float,
    settled: float,
) -> tuple[float, Floats, Floats, Floats, Floats]:
    """Move the points within their bounds, and give the fields of a `Fit`.

    Stop when a step promises less than `tolerance`, or has taken less than the share `settled` off the
    objective. In that case the curvatures and factors are from before the step, which spares the dear part.
    """
    (count, width), classes = points.shape, masses.shape[1]
    first = 1 if classes == 2 else 0
    sizes, held = np.zeros(len(masses)), np.zeros((classes - first, count), np.bool_)
    slopes, curvatures = np.zeros((len(masses), width)), np.zeros((len(masses), width))
    factors, start = np.zeros((0, 0, 0)), np.zeros(points.shape)
    (objective, chances), going = evaluate(starts, rules, masses, points, ridges), True
    while True:
        for group in range(len(masses)):
            size = 0.0
            for label in range(classes):
                size += masses[group, label]
            sizes[group] = size
            for label in range(classes):
                slopes[group, label] = size * chances[group, label] - masses[group, label]
                if going:
                    curvatures[group, label] = size * chances[group, label] * (1 - chances[group, label])
        gradient = _by_rule(starts, rules, slopes, points, ridges)
        if going:
            for rule in range(count):
                for label in range(first, classes):
                    point, slope = points[rule, label], gradient[rule, label]
                    low, high = point <= lowest[rule, label], point >= highest[rule, label]
                    held[label - first, rule] = (low & (slope >= 0)) | (high & (slope <= 0))
            factors = factorise(starts, rules, curvatures, ridges, held)
        slack, promise = _divide(factors, gradient)
        if not (going and promise > 2 * tolerance):
            return objective, chances, curvatures, factors, slack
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
            objective, chances = evaluate(starts, rules, masses, points, ridges)
            if objective <= before:
                break
            stride /= 2
        going = before - objective > max(settled * stride * objective, tolerance / 10)


@summing_kernel
def appraise(
    groups: Codes,
    starts: Indices,
    rules: Codes,
    masses: Floats,
    chances: Floats,
    curvatures: Floats,
    factors: Floats,
    slack: Floats,
    ridge: float,
    covers: Mask,
    labels: Codes,
    weights: Floats,
    counts: Floats,
) -> Floats:
    """For a new rule on each line of `covers`, a line of three figures.

    They are the fall in the objective were all points refitted, the last logit's gradient, and the support.
    """
    (logits, count, _), width = factors.shape, chances.shape[1]
    first = 1 if logits == 1 else 0
    figures, rows = np.zeros((len(covers), 3)), np.zeros(len(groups), np.int32)
    inside, touched = np.zeros(len(masses)), np.zeros(len(masses) + 1, np.int32)
    inverse_sizes = np.zeros(len(masses))
    for group in range(len(masses)):
        size = 1e-300
        for label in range(masses.shape[1]):
            size += masses[group, label]
        inverse_sizes[group] = 1 / size
    for candidate in range(len(covers)):
        found = 0
        for row in range(len(groups)):
            rows[np.uint64(found)] = row
            found += covers[candidate, row]
        gradients, overlaps, support, met = np.zeros(width), np.zeros((count, width)), 0.0, 0
        for place in range(found):
            own = np.uint32(rows[place])
            inside[np.uint32(groups[own])] += weights[own]
            gradients[np.uint32(labels[own])] -= weights[own]
            support += counts[own]
        for group in range(len(masses)):
            touched[np.uint64(met)] = group
            met += inside[group] > 0
        for place in range(met):
            group = touched[place]
            weight, inside[group] = inside[group], 0.0
            share = weight * inverse_sizes[group]
            for lane in range(0, width, LANES):
                add_lanes(gradients, lane, chances, group * width + lane, weight)
                for at in range(starts[group], starts[group + 1]):
                    add_lanes(
                        overlaps, rules[np.uint64(at)] * width + lane, curvatures, group * width + lane, share
                    )
        quotients, _ = _divide(factors, overlaps)
        for logit in range(logits):
            gradient, hessian = gradients[first + logit], overlaps[0, first + logit]
            for rule in range(count):
                gradient -= quotients[logit, rule] * slack[logit, rule]
                hessian -= quotients[logit, rule] ** 2
            figures[candidate, 0] += gradient**2 / (max(hessian, 0.0) + ridge) / 2
            figures[candidate, 1] = gradient
        figures[candidate, 2] = support
    return figures
