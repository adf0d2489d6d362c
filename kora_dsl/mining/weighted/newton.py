"""Fits the points of fixed rules, and appraises new rules against them, on rows grouped by what fires.

Points have shape (logits, rules), and rule 0 is the base. Two classes have one logit, the second class's;
more have one each. The objective is the summed softmax loss plus `ridge / 2` times each squared point.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.mining.jit import kernel, summing_kernel
from kora_dsl.mining.weighted.arrays import Codes, Floats, Indices, Mask

_SETTLED = 1e-5  # a chance this small adds nothing to the curvature
_CONJUGATE_STEPS = 4
_HALVINGS = 30


class Firings(NamedTuple):
    """Groups of rows on which the same rules fire."""

    groups: Codes
    """By row."""
    starts: Indices
    rules: Codes
    """Those of group `g`, ascending, are `rules[starts[g] : starts[g + 1]]`."""
    masses: Floats
    """Shape (groups, classes): the rows' summed weights."""


@kernel
def regroup(old: Firings, rule: int, covered: Mask, labels: Codes, weights: Floats) -> Firings:
    """Make `rule`, old or new, fire on exactly the covered rows."""
    renumbered = np.zeros(2 * len(old.masses), np.int64)
    for row in range(len(covered)):
        renumbered[2 * old.groups[row] + covered[row]] = 1
    count, size = 0, 0
    for half in range(len(renumbered)):
        if renumbered[half]:
            size += old.starts[half // 2 + 1] - old.starts[half // 2] + half % 2
            count += 1
    starts, rules = np.zeros(count + 1, np.int64), np.empty(size, np.int32)
    group, end = 0, 0
    for half in range(len(renumbered)):
        if renumbered[half]:
            pending = half % 2 == 1
            for other in old.rules[old.starts[half // 2] : old.starts[half // 2 + 1]]:
                if pending and other > rule:
                    rules[end], end, pending = rule, end + 1, False
                if other != rule:
                    rules[end], end = other, end + 1
            if pending:
                rules[end], end = rule, end + 1
            renumbered[half], starts[group + 1], group = group, end, group + 1
    groups, masses = np.empty(len(covered), np.int32), np.zeros((count, old.masses.shape[1]))
    for row in range(len(covered)):
        groups[row] = renumbered[2 * old.groups[row] + covered[row]]
        masses[groups[row], labels[row]] += weights[row]
    return Firings(groups, starts, rules[:end], masses)


@summing_kernel
def evaluate(firings: Firings, points: Floats, ridges: Floats, chances: Floats) -> float:
    """Fill `chances`, of shape (groups, classes), and give the objective."""
    _, starts, rules, masses = firings
    classes = masses.shape[1]
    first, objective = classes - len(points), 0.0
    for group in range(len(masses)):
        chances[group, 0], top = 0.0, 0.0 if first else -np.inf
        for logit in range(len(points)):
            score = 0.0
            for at in range(np.uint64(starts[group]), np.uint64(starts[group + 1])):
                score += points[logit, np.uint32(rules[at])]
            chances[group, first + logit], top = score, max(top, score)
        mass, total = 0.0, 0.0
        for label in range(classes):
            behind = top - chances[group, label]
            objective += masses[group, label] * behind
            mass += masses[group, label]
            chances[group, label] = np.exp(-min(behind, 60.0)) if behind else 1.0
            total += chances[group, label]
        objective += mass * np.log(total)
        for label in range(classes):
            chances[group, label] /= total
    for logit in range(len(points)):
        for rule in range(len(ridges)):
            objective += ridges[rule] * points[logit, rule] ** 2 / 2
    return objective


@summing_kernel
def differentiate(
    firings: Firings, points: Floats, ridges: Floats, chances: Floats
) -> tuple[Floats, Floats, Floats]:
    """The gradient; the lower triangle of each logit's Hessian; and each group's summed weight."""
    _, starts, rules, masses = firings
    logits, count = points.shape
    first = masses.shape[1] - logits
    gradient, hessians = np.zeros((logits, count)), np.zeros((logits, count, count))
    sizes = np.zeros(len(masses))
    for group in range(len(masses)):
        for label in range(masses.shape[1]):
            sizes[group] += masses[group, label]
    for logit in range(logits):
        for group in range(len(masses)):
            chance = chances[group, first + logit]
            slope = sizes[group] * chance - masses[group, first + logit]
            start, end = np.uint64(starts[group]), np.uint64(starts[group + 1])
            for at in range(start, end):
                gradient[logit, np.uint32(rules[at])] += slope
            if chance * (1 - chance) > _SETTLED and sizes[group] > 0:
                curvature = sizes[group] * chance * (1 - chance)
                for at in range(start, end):
                    rule = np.uint32(rules[at])
                    for before in range(start, at + np.uint64(1)):
                        hessians[logit, rule, np.uint32(rules[before])] += curvature
        for rule in range(count):
            gradient[logit, rule] += ridges[rule] * points[logit, rule]
            hessians[logit, rule, rule] += ridges[rule] + 1e-10 * hessians[logit, 0, 0]
    return gradient, hessians, sizes


@summing_kernel
def factorise(hessians: Floats, free: Mask) -> None:
    """Turn each lower triangle into its Cholesky factor. Points that are not free get an endless cost."""
    for logit in range(len(hessians)):
        factor = hessians[logit]
        for row in range(len(factor)):
            if not free[logit, row]:
                factor[row, row] = 1e100
            for column in range(row + 1):
                rest = factor[row, column]
                for inner in range(column):
                    rest -= factor[row, inner] * factor[column, inner]
                factor[row, column] = (
                    rest / factor[column, column] if column < row else max(rest, 1e-12) ** 0.5
                )


@summing_kernel
def _solve_lower(factor: Floats, vector: Floats) -> float:
    """Divide `vector` by the factor in place, and give the squared length of the result."""
    length = 0.0
    for row in range(len(vector)):
        rest = vector[row]
        for column in range(row):
            rest -= factor[row, column] * vector[column]
        vector[row] = rest / factor[row, row]
        length += vector[row] ** 2
    return length


@summing_kernel
def _precondition(factors: Floats, residual: Floats) -> tuple[Floats, float]:
    """Each logit's residual divided by its own Hessian, and the product of the two."""
    solution, product = residual.copy(), 0.0
    for logit in range(len(factors)):
        factor, vector = factors[logit], solution[logit]
        product += _solve_lower(factor, vector)
        for row in range(len(vector) - 1, -1, -1):
            value = vector[row] / factor[row, row]
            vector[row] = value
            for column in range(row):
                vector[column] -= factor[row, column] * value
    return solution, product


@summing_kernel
def _bend(firings: Firings, ridges: Floats, chances: Floats, sizes: Floats, direction: Floats) -> Floats:
    """The whole Hessian, with its terms between classes, times a direction."""
    _, starts, rules, _ = firings
    bent, moves = np.zeros(direction.shape), np.zeros(len(direction))
    for group in range(len(sizes)):
        start, end = np.uint64(starts[group]), np.uint64(starts[group + 1])
        mean = 0.0
        for logit in range(len(direction)):
            if chances[group, logit] > _SETTLED:
                move = 0.0
                for at in range(start, end):
                    move += direction[logit, np.uint32(rules[at])]
                moves[logit] = move
                mean += chances[group, logit] * move
        for logit in range(len(direction)):
            if chances[group, logit] > _SETTLED:
                pull = sizes[group] * chances[group, logit] * (moves[logit] - mean)
                for at in range(start, end):
                    bent[logit, np.uint32(rules[at])] += pull
    for logit in range(len(direction)):
        for rule in range(len(ridges)):
            bent[logit, rule] += ridges[rule] * direction[logit, rule]
    return bent


@summing_kernel
def _newton_step(
    firings: Firings, ridges: Floats, chances: Floats, sizes: Floats, factors: Floats, residual: Floats
) -> Floats:
    """What to subtract from the points, by conjugate gradients. `residual` starts as the gradient."""
    direction, product = _precondition(factors, residual)
    if len(residual) == 1:
        return direction
    step, enough = np.zeros(residual.shape), 0.01 * product
    for _ in range(_CONJUGATE_STEPS):
        bent, curvature = _bend(firings, ridges, chances, sizes, direction), 1e-300
        for at in range(step.size):
            curvature += direction.flat[at] * bent.flat[at]
        for at in range(step.size):
            step.flat[at] += product / curvature * direction.flat[at]
            residual.flat[at] -= product / curvature * bent.flat[at]
        solution, remaining = _precondition(factors, residual)
        if remaining <= enough:
            break
        for at in range(step.size):
            direction.flat[at] = solution.flat[at] + remaining / product * direction.flat[at]
        product = remaining
    return step


@summing_kernel
def fit_points(
    firings: Firings, points: Floats, ridges: Floats, lowest: Floats, highest: Floats, tolerance: float
) -> tuple[Floats, Floats, float]:
    """Move the points, within their bounds, until a Newton step promises less than `tolerance`.

    Give the chances, the Cholesky factors and the objective where they end.
    """
    chances, free = np.zeros(firings.masses.shape), np.zeros(points.shape, np.bool_)
    objective, fall = evaluate(firings, points, ridges, chances), np.inf
    while True:
        gradient, factors, sizes = differentiate(firings, points, ridges, chances)
        for at in range(points.size):
            held_low = points.flat[at] <= lowest.flat[at] and gradient.flat[at] >= 0
            free.flat[at] = not (held_low or (points.flat[at] >= highest.flat[at] and gradient.flat[at] <= 0))
        factorise(factors, free)
        if not (fall > tolerance / 10 and _precondition(factors, gradient)[1] > 2 * tolerance):
            return chances, factors, objective
        step, start = _newton_step(firings, ridges, chances, sizes, factors, gradient), points.copy()
        stride = 1.0
        for move in step.flat:
            stride = min(stride, 8 / abs(move))  # far from the optimum, Newton's step is wild
        for _ in range(_HALVINGS):
            for at in range(points.size):
                moved = start.flat[at] - stride * step.flat[at]
                points.flat[at] = min(max(moved, lowest.flat[at]), highest.flat[at])
            fall = objective - evaluate(firings, points, ridges, chances)
            if fall >= 0:
                break
            stride /= 2
        objective -= fall


@summing_kernel
def appraise(
    firings: Firings,
    chances: Floats,
    factors: Floats,
    ridge: float,
    covered: Mask,
    labels: Codes,
    weights: Floats,
    counts: Floats,
) -> tuple[float, float, float]:
    """For a new rule on the covered rows: the fall in the objective if all points were fitted afresh, the
    last logit's gradient, and the rule's support."""
    groups, starts, rules, masses = firings
    logits, count = len(factors), factors.shape[1]
    first = masses.shape[1] - logits
    rows, found = np.empty(len(covered), np.int32), 0
    for row in range(len(covered)):
        rows[found] = row
        found += covered[row]
    sizes, observed, support = np.zeros(len(masses)), np.zeros(masses.shape[1]), 0.0
    for row in rows[:found]:
        sizes[groups[row]] += weights[row]
        observed[labels[row]] += weights[row]
        support += counts[row]
    overlaps, expected = np.zeros((logits, count)), np.zeros(logits)
    for group in range(len(masses)):
        if sizes[group] > 0:
            for logit in range(logits):
                chance = chances[group, first + logit]
                expected[logit] += sizes[group] * chance
                if chance * (1 - chance) > _SETTLED:
                    curvature = sizes[group] * chance * (1 - chance)
                    for at in range(np.uint64(starts[group]), np.uint64(starts[group + 1])):
                        overlaps[logit, np.uint32(rules[at])] += curvature
    gain = gradient = 0.0
    for logit in range(logits):
        gradient, hessian = expected[logit] - observed[first + logit], overlaps[logit, 0]
        unexplained = max(0.0, hessian - _solve_lower(factors[logit], overlaps[logit]))
        gain += gradient**2 / (unexplained + ridge) / 2
    return gain, gradient, support
