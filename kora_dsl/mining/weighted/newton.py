"""Fits the points of fixed rules by Newton's method.

The objective is the summed softmax loss plus `ridge / 2` times each squared point. Rows on which the same
rules fire form a *cell*, and a fit works on cells. Arrays by rule or by cell have a line of classes, padded
to whole registers. Of two classes only the second has points, so there is one *logit*; otherwise each has one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.mining.jit import kernel, summing_kernel
from kora_dsl.mining.simd import LANES, add_to, load, padded, spread, store
from kora_dsl.mining.weighted.arrays import Floats, Mask, Unsigned

BASE_RIDGE = 1e-3  # keeps the base of a class without rows finite
_CONJUGATE_STEPS = 4
_HALVINGS = 30
_LONGEST_STEP = 8.0  # in logits: far from the optimum, Newton's step is wild
_LEAST_LOG = -40.0  # of a probability, so that no curvature is 0


class Precision(NamedTuple):
    """A fit stops when a step promises less than `tolerance`, or has saved under the share `settled`."""

    tolerance: float
    settled: float


ROUGH, FINE = Precision(0.3, 0.1), Precision(1e-2, 3e-3)


class Cells(NamedTuple):
    of_row: Unsigned
    starts: Unsigned
    rules: Unsigned
    """Those of cell `c`, ascending, are `rules[starts[c] : starts[c + 1]]`. Rule 0, the base, is in all."""
    masses: Floats
    """By cell and class: the rows' summed weights."""
    sizes: Floats
    """By cell: the same over all classes."""


class Fit(NamedTuple):
    objective: float
    probabilities: Floats
    """By cell and class."""
    curvatures: Floats
    """By cell and class: the second derivatives of the loss, from which the factors were made."""
    factors: Floats
    """Shape (logits, rules, rules): for each logit's Hessian H, the lower triangle L with L L' = H."""
    whitened: Floats
    """Shape (logits, rules): inverse(L) times the gradient that is left."""


def logit_classes(classes: int) -> slice:
    """The classes that have points."""
    return slice(1 if classes == 2 else 0, classes)


def one_cell(rows: int, class_totals: Floats) -> Cells:
    masses = np.zeros((1, padded(len(class_totals))))
    masses[0, : len(class_totals)] = class_totals
    starts, rules = np.arange(2, dtype=np.uint32), np.zeros(1, np.uint32)
    return Cells(np.zeros(rows, np.uint32), starts, rules, masses, masses.sum(axis=1))


def split_cells(old: Cells, rule: int, fires: Mask, labels: Unsigned, weights: Floats) -> Cells:
    """Make `rule`, old or new, fire on exactly these rows."""
    most = min(2 * len(old.sizes), len(labels))
    of_row, starts = np.empty_like(old.of_row), np.zeros(most + 1, np.uint32)
    rules = np.empty(2 * len(old.rules) + most, np.uint32)
    masses, sizes = np.zeros((most, old.masses.shape[1])), np.zeros(most)
    numbers = np.zeros(2 * len(old.sizes), np.uint32)
    count = _split(old[:3], rule, fires, labels, weights, numbers, (of_row, starts, rules, masses, sizes))
    return Cells(of_row, starts[: count + 1], rules[: starts[count]], masses[:count], sizes[:count])


@kernel
def _split(
    old: tuple[Unsigned, Unsigned, Unsigned],
    rule: int,
    fires: Mask,
    labels: Unsigned,
    weights: Floats,
    numbers: Unsigned,
    new: tuple[Unsigned, Unsigned, Unsigned, Floats, Floats],
) -> int:
    """Half `2 * c + 1` is the part of old cell `c` that fires. Each half with rows becomes a cell of `new`."""
    (old_of_row, old_starts, old_rules), (of_row, starts, rules, masses, sizes) = old, new
    for row in range(len(of_row)):
        of_row[row] = 2 * old_of_row[row] + fires[row]
        numbers[of_row[row]] = 1
    count = end = 0
    for half in range(len(numbers)):
        if numbers[half]:
            is_due = half % 2 == 1
            for at in range(old_starts[half // 2], old_starts[half // 2 + 1]):
                if is_due and old_rules[at] > rule:
                    rules[end], end, is_due = rule, end + 1, False
                rules[end] = old_rules[at]
                end += old_rules[at] != rule
            if is_due:
                rules[end], end = rule, end + 1
            numbers[half], starts[count + 1], count = count, end, count + 1
    for row in range(len(of_row)):
        cell = of_row[row] = numbers[of_row[row]]
        masses[cell, labels[row]] += weights[row]
        sizes[cell] += weights[row]
    return count


def fit_points(
    cells: Cells, classes: int, points: Floats, bounds: Floats, ridges: Floats, precision: Precision
) -> Fit:
    """Move `points`, in place, between `bounds[0]` and `bounds[1]`.

    If they settle, the curvatures and factors are from before the last step, which spares the dear part.
    """
    (lowest, highest), sizes, logits = bounds, cells.sizes[:, None], logit_classes(classes)
    objective, probabilities = evaluate(cells, classes, points, ridges)
    going = True
    while True:
        expected = probabilities * sizes
        gradient = _by_rule(cells, expected - cells.masses, points, ridges)
        if going:
            curvatures = expected * (1 - probabilities)
            held = ((points <= lowest) & (gradient >= 0)) | ((points >= highest) & (gradient <= 0))
            factors = hessians(cells, classes, curvatures, np.where(held, 1e100, ridges[:, None]))
            factorise(factors)
        whitened = solve_lower(factors, gradient[None], logits)[0]
        if not (going and np.square(whitened).sum() > 2 * precision.tolerance):
            return Fit(objective, probabilities, curvatures, factors, whitened)
        step = _newton_step(cells, probabilities, ridges, factors, gradient, logits)
        stride, before, start = (
            _LONGEST_STEP / max(_LONGEST_STEP, np.abs(step).max()),
            objective,
            points.copy(),
        )
        for _ in range(_HALVINGS):
            np.minimum(np.maximum(start - stride * step, lowest), highest, out=points)
            objective, probabilities = evaluate(cells, classes, points, ridges)
            if objective <= before:
                break
            stride /= 2
        going = before - objective > max(precision.settled * stride * objective, precision.tolerance / 10)


def _newton_step(
    cells: Cells, probabilities: Floats, ridges: Floats, factors: Floats, gradient: Floats, logits: slice
) -> Floats:
    """What to take off the points: inverse(H) times the gradient.

    One logit's own Hessian gives this at once. With more, conjugate gradients add the terms between classes.
    """
    step, direction = np.zeros((2, *gradient.shape))
    residual, previous, enough = gradient, np.inf, 0.0
    for _ in range(_CONJUGATE_STEPS):
        solved = solve_lower(factors, residual[None], logits)[0]
        product = np.square(solved).sum()
        if product <= enough:
            break
        _solve_upper(factors, solved)
        direction *= product / previous
        direction[:, logits] += solved.T
        if len(factors) == 1:
            return direction  # type: ignore[no-any-return]
        previous, enough = product, max(enough, 0.03 * product)
        moves = _by_cell(cells, direction)
        _softmax_curvature(probabilities, cells.sizes, moves)
        curved = _by_rule(cells, moves, direction, ridges)
        length = product / ((direction * curved).sum() + 1e-300)
        step, residual = step + length * direction, residual - length * curved
    return step  # type: ignore[no-any-return]


def evaluate(cells: Cells, classes: int, points: Floats, ridges: Floats) -> tuple[float, Floats]:
    """The objective, and each cell's probability of each class."""
    probabilities = _by_cell(cells, points)
    loss = _softmax(probabilities, classes, cells.masses)
    return loss + float((np.square(points) * ridges[:, None]).sum()) / 2, probabilities


@kernel
def _softmax(scores: Floats, classes: int, masses: Floats) -> float:
    """Turn `scores` into probabilities, and return the summed loss."""
    loss = 0.0
    for cell in range(len(scores)):
        top, total, size = scores[cell, 0], 0.0, 0.0
        for label in range(classes):
            top = max(top, scores[cell, label])
        for label in range(classes):
            score = scores[cell, label] - top
            loss -= masses[cell, label] * score
            size += masses[cell, label]
            scores[cell, label] = np.exp(max(score, _LEAST_LOG))
            total += scores[cell, label]
        loss += size * np.log(total)
        for at in range(cell * scores.shape[1], (cell + 1) * scores.shape[1], LANES):
            store(scores, at, load(scores, at) * (1 / total))
    return loss


@kernel
def _softmax_curvature(probabilities: Floats, sizes: Floats, moves: Floats) -> None:
    """Multiply each cell's line of `moves` by the Hessian of its loss, size * (diag(p) - p p')."""
    width = moves.shape[1]
    for cell in range(len(moves)):
        mean = 0.0
        for label in range(width):
            mean += probabilities[cell, label] * moves[cell, label]
        for at in range(cell * width, (cell + 1) * width, LANES):
            store(moves, at, load(probabilities, at) * (load(moves, at) - mean) * sizes[cell])


def _by_cell(cells: Cells, by_rule: Floats) -> Floats:
    """For each cell, the sum of the lines of the rules that fire on it."""
    sums = np.empty(cells.masses.shape)
    _gather(cells.starts, cells.rules, by_rule, sums)
    return sums


@kernel
def _gather(starts: Unsigned, rules: Unsigned, by_rule: Floats, by_cell: Floats) -> None:
    width = by_cell.shape[1]
    for cell in range(len(by_cell)):
        for lane in range(0, width, LANES):
            total = spread(0.0)
            for at in range(starts[cell], starts[cell + 1]):
                total += load(by_rule, rules[at] * width + lane)
            store(by_cell, cell * width + lane, total)


def _by_rule(cells: Cells, by_cell: Floats, points: Floats, ridges: Floats) -> Floats:
    """For each rule, the sum of the lines of the cells that it fires on, plus its points times its ridge."""
    sums = points * ridges[:, None]
    _scatter(cells.starts, cells.rules, by_cell, sums)
    return sums


@kernel
def _scatter(starts: Unsigned, rules: Unsigned, by_cell: Floats, by_rule: Floats) -> None:
    width = by_cell.shape[1]
    for cell in range(len(by_cell)):
        for lane in range(0, width, LANES):
            line = load(by_cell, cell * width + lane)
            for at in range(starts[cell], starts[cell + 1]):
                add_to(by_rule, rules[at] * width + lane, line)


def hessians(cells: Cells, classes: int, curvatures: Floats, ridges: Floats) -> Floats:
    """The lower triangle of each logit's Hessian. `ridges` is by rule and class."""
    logits, count = logit_classes(classes), len(ridges)
    lower = np.zeros((classes - logits.start, count, count))
    sums = np.zeros((count, count, LANES))
    _sum_pairs(cells.starts, cells.rules, curvatures, ridges, logits.start, sums, lower)
    return lower


@kernel
def _sum_pairs(
    starts: Unsigned,
    rules: Unsigned,
    curvatures: Floats,
    ridges: Floats,
    first: int,
    sums: Floats,
    lower: Floats,
) -> None:
    """OUT: `lower`, whose first logit is that of class `first`. `sums` serves one register at a time."""
    count, width = ridges.shape
    for lane in range(0, width, LANES):
        for cell in range(len(curvatures)):
            curvature = load(curvatures, cell * width + lane)
            for at in range(starts[cell], starts[cell + 1]):
                line = rules[at] * count
                for before in range(starts[cell], at + 1):
                    add_to(sums, (line + rules[np.uint64(before)]) * LANES, curvature)
        for label in range(max(lane, first), min(lane + LANES, first + len(lower))):
            jitter = 1e-10 * sums[0, 0, label - lane]
            for row in range(count):
                for column in range(row + 1):
                    lower[label - first, row, column] = sums[row, column, label - lane]
                    sums[row, column, label - lane] = 0
                lower[label - first, row, row] += ridges[row, label] + jitter


@summing_kernel
def factorise(matrices: Floats) -> None:
    """Replace each lower triangle by its Cholesky factor. LAPACK would start threads of its own."""
    for logit in range(len(matrices)):
        for column in range(matrices.shape[1]):
            inverse = 0.0
            for row in range(column, matrices.shape[1]):
                rest = matrices[logit, row, column]
                for inner in range(column):
                    rest -= matrices[logit, row, inner] * matrices[logit, column, inner]
                if row == column:
                    inverse = 1 / np.sqrt(rest)
                matrices[logit, row, column] = rest * inverse


def solve_lower(factors: Floats, by_rule: Floats, logits: slice) -> Floats:
    """Shape (arrays, logits, rules): inverse(L) times each logit's column, in each array of `by_rule`."""
    solved = by_rule[:, : factors.shape[1], logits].transpose(0, 2, 1).copy()
    _solve_lower(factors, solved)
    return solved


@summing_kernel
def _solve_lower(factors: Floats, vectors: Floats) -> None:
    for logit in range(len(factors)):
        for row in range(factors.shape[1]):
            for own in range(len(vectors)):
                rest = vectors[own, logit, row]
                for column in range(row):
                    rest -= factors[logit, row, column] * vectors[own, logit, column]
                vectors[own, logit, row] = rest / factors[logit, row, row]


@kernel
def _solve_upper(factors: Floats, vectors: Floats) -> None:
    """Multiply each logit's vector, in place, by inverse(L')."""
    for logit in range(len(factors)):
        for row in range(factors.shape[1] - 1, -1, -1):
            value = vectors[logit, row] = vectors[logit, row] / factors[logit, row, row]
            for column in range(row):
                vectors[logit, column] -= factors[logit, row, column] * value
