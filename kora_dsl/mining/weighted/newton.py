"""Fits the points of fixed rules by Newton's method.

The objective is the summed softmax loss plus `ridge / 2` times each squared point. Rows on which the same
rules fire form a *cell*, and a fit works on cells. Arrays by rule or by cell have a line of classes, padded
to whole registers. Of two classes only the second has points, so there is one *logit*. Else each has one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.mining.bits import WORD_BITS, word_count
from kora_dsl.mining.jit import kernel, summing_kernel
from kora_dsl.mining.simd import LANES, add_to, lane_sum, larger, load, padded, spread, store
from kora_dsl.mining.weighted.arrays import Bits, Codes, Floats, Indices, Unsigned
from kora_dsl.mining.weighted.problem import Targets

BASE_RIDGE = 1e-3  # keeps the base of a class without rows finite
_CONJUGATE_STEPS = 4
_HALVINGS = 30
_JITTER = 1e-10  # of the total curvature: more than the rounding error in a Hessian
_FEW_RULES = 100  # a register for each pair of more would not fit the processor's cache
_FAINT_TERM = 1e-6  # of the largest: all below share a level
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
    held: Floats
    """By cell and class: the scores from any rules that are not listed, and whose points stay."""


class Fit(NamedTuple):
    objective: float
    probabilities: Floats
    """By cell and class."""
    curvatures: Floats
    """By cell and class: p (1 - p), from which the factors were made."""
    factors: Floats
    """Shape (logits, rules, rules): for each logit's Hessian H, the lower triangle L with L L' = H."""
    whitened: Floats
    """Shape (logits, rules): inverse(L) times the gradient that is left."""


def logit_classes(classes: int) -> slice:
    """The classes that have points."""
    return slice(1 if classes == 2 else 0, classes)


def split_cells(of_row: Unsigned, parting: Bits, listed: Bits, targets: Targets) -> Cells:
    """Part the rows' cells by the first covers, and list in each which of the second fire."""
    of_row, firsts = of_row.copy(), np.empty(len(of_row) + 1, np.uint32)
    count = _split(parting, np.zeros(2 * len(of_row), np.uint32), of_row, firsts)
    starts, rules = np.zeros(count + 1, np.uint32), np.empty(count * len(listed) + 1, np.uint32)
    masses, held = np.zeros((2, count, padded(targets.class_count)))
    cells = Cells(of_row, starts, rules, masses, np.zeros(count), held)
    _fill_cells(firsts, listed, targets.labels, targets.weights, cells)
    return cells


@kernel
def _split(covers: Bits, numbers: Unsigned, of_row: Unsigned, firsts: Unsigned) -> int:
    """Half `2 * c + 1` is the part of cell `c` that fires. Each half with rows becomes a cell.

    IN and OUT: `of_row`. OUT: `firsts`, each cell's first row. Returns the number of cells.
    """
    count = 0
    for rule in range(len(covers)):
        for half in range(2 * count):
            numbers[half] = 0
        count = 0
        for row in range(len(of_row)):
            place = np.uint64(2 * of_row[row] + (np.int64(covers[rule, row >> 6]) >> (row & 63) & 1))
            known, firsts[np.uint64(count)] = numbers[place], row
            count += known == 0
            numbers[place], of_row[row] = known or count, (known or count) - 1
    return count


@kernel
def _fill_cells(firsts: Unsigned, covers: Bits, labels: Unsigned, weights: Floats, cells: Cells) -> None:
    (of_row, starts, rules, masses, sizes, _), end = cells, 0
    for cell in range(len(sizes)):
        word, bit = np.uint64(firsts[cell] >> 6), firsts[cell] & 63
        for rule in range(len(covers)):
            rules[np.uint64(end)] = rule
            end += np.int64(covers[rule, word]) >> bit & 1
        starts[cell + 1] = end
    for row in range(len(of_row)):
        masses[of_row[row], labels[row]] += weights[row]
        sizes[of_row[row]] += weights[row]


def fit_points(
    cells: Cells, classes: int, points: Floats, bounds: Floats, ridges: Floats, precision: Precision
) -> Fit:
    """Move `points`, in place, between `bounds[:, 0]` and `bounds[:, 1]`.

    The Hessians are the dear part, so they are made anew only after a step that saves much.
    """
    logits, count = classes - logit_classes(classes).start, len(points)
    gradient, whitened = np.empty(points.shape), np.empty((logits, count))
    objective, probabilities = evaluate(cells, classes, points, ridges)
    is_going = is_far = True
    while True:
        latest, diagonal = np.empty(probabilities.shape), np.empty(points.shape)
        _derivatives(cells, probabilities, (points, bounds, ridges), (gradient, latest, diagonal))
        if is_far:
            curvatures, factors = latest, hessians(cells, logits, latest, diagonal)
            factorise(factors)
        promise = solve_lower(factors, gradient, whitened) / 2
        if not (is_going and promise > precision.tolerance):
            return Fit(objective, probabilities, curvatures, factors, whitened)
        step = _newton_step(cells, probabilities, ridges, factors, gradient)
        stride, before, start = 1.0, objective, points.copy()
        for _ in range(_HALVINGS):
            stride = _move(start, step, stride, bounds, points)
            objective, probabilities = evaluate(cells, classes, points, ridges)
            if objective <= before:
                break
            stride /= 2
        is_going = before - objective > max(precision.settled * stride * objective, precision.tolerance / 10)
        is_far = is_going and before - objective > ROUGH.settled * stride * objective


def _newton_step(
    cells: Cells, probabilities: Floats, ridges: Floats, factors: Floats, gradient: Floats
) -> Floats:
    """What to take off the points: inverse(H) times the gradient.

    One logit's own Hessian gives this at once. With more, conjugate gradients add the terms between classes.
    """
    step, direction, solved = np.zeros(gradient.shape), np.zeros(gradient.shape), np.empty(factors.shape[:2])
    residual, previous, enough = gradient, np.inf, 0.0
    for _ in range(_CONJUGATE_STEPS):
        product = solve_lower(factors, residual, solved)
        if product <= enough:
            break
        _solve_upper(factors, solved, product / previous, direction)
        if len(factors) == 1:
            return direction
        previous, enough = product, max(enough, 0.03 * product)
        moves, curved = cell_sums(cells, direction, 0 * probabilities), direction * ridges[:, None]
        _add_curvature(cells, probabilities, moves, curved)
        length = product / ((direction * curved).sum() + 1e-300)
        step, residual = step + length * direction, residual - length * curved
    return step


@kernel
def _move(start: Floats, step: Floats, stride: float, bounds: Floats, points: Floats) -> float:
    """OUT: `points`, as start - stride * step within their bounds. Returns the stride, which may be cut."""
    for rule in range(len(points)):
        for label in range(points.shape[1]):
            stride = min(stride, _LONGEST_STEP / abs(step[rule, label]))
    for rule in range(len(points)):
        for label in range(points.shape[1]):
            moved = start[rule, label] - stride * step[rule, label]
            points[rule, label] = min(max(moved, bounds[rule, 0, label]), bounds[rule, 1, label])
    return stride


def evaluate(cells: Cells, classes: int, points: Floats, ridges: Floats) -> tuple[float, Floats]:
    """The objective, and each cell's probability of each class."""
    probabilities = cell_sums(cells, points, cells.held)
    return _objective(probabilities, classes, cells.masses, points, ridges), probabilities


def cell_sums(cells: Cells, by_rule: Floats, start: Floats) -> Floats:
    """For each cell, its line of `start` plus the lines of the rules that fire on it."""
    by_cell = np.empty(start.shape)
    _gather(cells.starts, cells.rules, by_rule, start, by_cell)
    return by_cell


@kernel
def _gather(starts: Unsigned, rules: Unsigned, by_rule: Floats, start: Floats, by_cell: Floats) -> None:
    width = by_cell.shape[1]
    for cell in range(len(by_cell)):
        for lane in range(0, width, LANES):
            total = load(start, cell * width + lane)
            for at in range(starts[cell], starts[cell + 1]):
                total += load(by_rule, rules[at] * width + lane)
            store(by_cell, cell * width + lane, total)


@kernel
def _objective(scores: Floats, classes: int, masses: Floats, points: Floats, ridges: Floats) -> float:
    """It turns `scores` into probabilities on the way."""
    objective, width = 0.0, scores.shape[1]
    for cell in range(len(scores)):
        top = scores[cell, 0]
        for label in range(classes):
            top = max(top, scores[cell, label])
        for at in range(cell * width, (cell + 1) * width, LANES):
            store(scores, at, load(scores, at) - top)
            objective -= lane_sum(load(masses, at) * load(scores, at))
    for at in range(0, scores.size, LANES):  # numba's exp takes one number at a time
        small = larger(load(scores, at), spread(_LEAST_LOG)) / 256  # exp(x) = exp(x / 256) ^ 256
        power = spread(1.0)
        for term in range(7, 0, -1):
            power = power * small * (1 / term) + 1
        for _ in range(8):
            power = power * power
        store(scores, at, power)
    for cell in range(len(scores)):
        total = size = 0.0
        for label in range(classes):
            total, size = total + scores[cell, label], size + masses[cell, label]
        objective += size * np.log(total)
        for label in range(width):
            scores[cell, label] = scores[cell, label] * (1 / total) if label < classes else 0
    for rule in range(len(points)):
        for label in range(classes):
            objective += ridges[rule] * points[rule, label] * points[rule, label] / 2
    return objective


@kernel
def _derivatives(
    cells: Cells, probabilities: Floats, terms: tuple[Floats, ...], out: tuple[Floats, ...]
) -> None:
    """`diagonal` is the ridge, or is vast where a bound holds the point."""
    _, starts, rules, masses, sizes, _ = cells
    (points, bounds, ridges), (gradient, curvatures, diagonal) = terms, out
    width = points.shape[1]
    for rule in range(len(points)):
        for label in range(width):
            gradient[rule, label] = ridges[rule] * points[rule, label]
    for cell in range(len(sizes)):
        for lane in range(0, width, LANES):
            probability = load(probabilities, cell * width + lane)
            slope = probability * sizes[cell] - load(masses, cell * width + lane)
            store(curvatures, cell * width + lane, probability * (spread(1.0) - probability))
            for at in range(starts[cell], starts[cell + 1]):
                add_to(gradient, rules[at] * width + lane, slope)
    for rule in range(len(points)):
        for label in range(width):
            held_low = (points[rule, label] <= bounds[rule, 0, label]) & (gradient[rule, label] >= 0)
            held_high = (points[rule, label] >= bounds[rule, 1, label]) & (gradient[rule, label] <= 0)
            diagonal[rule, label] = 1e100 if held_low | held_high else ridges[rule]


@kernel
def _add_curvature(cells: Cells, probabilities: Floats, moves: Floats, by_rule: Floats) -> None:
    """Add to each rule, over its cells, the moves in their scores times size * (diag(p) - p p')."""
    (_, starts, rules, _, sizes, _), width = cells, moves.shape[1]
    for cell in range(len(moves)):
        means = spread(0.0)
        for at in range(cell * width, (cell + 1) * width, LANES):
            means += load(probabilities, at) * load(moves, at)
        for lane in range(0, width, LANES):
            excess = load(moves, cell * width + lane) - lane_sum(means)
            line = load(probabilities, cell * width + lane) * excess * sizes[cell]
            for at in range(starts[cell], starts[cell + 1]):
                add_to(by_rule, rules[at] * width + lane, line)


def hessians(cells: Cells, logits: int, curvatures: Floats, diagonal: Floats) -> Floats:
    """The lower triangle of each logit's Hessian, with `diagonal`, by rule and class, added.

    With many rules it rounds `curvatures`, in place. That moves Newton's steps a little, but not their goal.
    """
    count = len(diagonal)
    lower = np.zeros((logits, count, count))
    if count <= _FEW_RULES:
        _sum_pairs(cells, curvatures, diagonal, np.zeros((count, count, LANES)), lower)
        return lower
    for label, own in enumerate(lower, 1 if logits == 1 else 0):
        _sum_rounded_pairs(cells, curvatures[:, label], own)
        own[np.diag_indices(count)] += diagonal[:, label] + _JITTER * own[0, 0]
    return lower


def _sum_rounded_pairs(cells: Cells, curvatures: Floats, lower: Floats) -> None:
    """A cell's *term* is its curvature times its size. Those within a factor of √2 are a *level*.

    Each gets its level's mean term, so that a level's cells can be counted 64 at a time.
    """
    (counted,) = cells.sizes.nonzero()
    terms = curvatures[counted] * cells.sizes[counted]
    levels = 1 - np.frexp((terms / terms.max(initial=1e-300) + _FAINT_TERM) ** 2)[1]
    members = np.bincount(levels)
    means, words = np.bincount(levels, terms) / np.maximum(members, 1), -(-members // WORD_BITS)
    curvatures[counted] = means[levels] / cells.sizes[counted]
    places, covers = (words.cumsum() - words) * WORD_BITS, np.zeros((len(lower), words.sum()), np.uint64)
    _count_pairs(cells, counted, levels, places, means.repeat(words), covers, lower)


@summing_kernel
def _count_pairs(
    cells: Cells, counted: Indices, levels: Codes, places: Indices, terms: Floats, covers: Bits, lower: Floats
) -> None:
    """`places` has each level's first bit, and `terms` is by word. OUT: the rules' `covers`, and `lower`."""
    for at in range(len(counted)):
        cell, place = counted[at], places[levels[at]]
        places[levels[at]] += 1
        for entry in range(cells.starts[cell], cells.starts[cell + 1]):
            covers[cells.rules[entry], np.uint64(place >> 6)] |= np.uint64(1 << (place & 63))
    for row in range(len(lower)):
        for column in range(row + 1):
            total = 0.0
            for word in range(len(terms)):
                total += word_count(covers[row, word] & covers[column, word]) * terms[word]
            lower[row, column] = total


@kernel
def _sum_pairs(cells: Cells, curvatures: Floats, diagonal: Floats, sums: Floats, lower: Floats) -> None:
    """OUT: `lower`. `sums` serves one register of classes at a time. Cells of held-out rows are skipped."""
    _, starts, rules, _, sizes, _ = cells
    (count, width), first = diagonal.shape, 1 if len(lower) == 1 else 0
    for lane in range(0, width, LANES):
        for cell in range(len(curvatures)):
            curvature = load(curvatures, cell * width + lane) * sizes[cell]
            for at in range(starts[cell], starts[cell + (sizes[cell] > 0)]):
                line = rules[at] * count
                for before in range(starts[cell], at + 1):
                    add_to(sums, (line + rules[np.uint64(before)]) * LANES, curvature)
        for label in range(max(lane, first), min(lane + LANES, first + len(lower))):
            jitter = _JITTER * sums[0, 0, label - lane]
            for row in range(count):
                for column in range(row + 1):
                    lower[label - first, row, column] = sums[row, column, label - lane]
                    sums[row, column, label - lane] = 0
                lower[label - first, row, row] += diagonal[row, label] + jitter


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


@summing_kernel
def solve_lower(factors: Floats, by_rule: Floats, solved: Floats) -> float:
    """OUT: `solved`, inverse(L) times each logit's column of `by_rule`. Returns its squared length."""
    first, length = 1 if len(factors) == 1 else 0, 0.0
    for row in range(factors.shape[1]):
        for logit in range(len(factors)):
            rest = by_rule[row, first + logit]
            for column in range(row):
                rest -= factors[logit, row, column] * solved[logit, column]
            solved[logit, row] = rest / factors[logit, row, row]
            length += solved[logit, row] * solved[logit, row]
    return length


@kernel
def _solve_upper(factors: Floats, vectors: Floats, share: float, by_rule: Floats) -> None:
    """Keep this share of each logit's column of `by_rule`, and add inverse(L') times its vector."""
    first = 1 if len(factors) == 1 else 0
    for logit in range(len(factors)):
        for row in range(factors.shape[1] - 1, -1, -1):
            value = vectors[logit, row] / factors[logit, row, row]
            by_rule[row, first + logit] = value + share * by_rule[row, first + logit]
            for column in range(row):
                vectors[logit, column] -= factors[logit, row, column] * value
