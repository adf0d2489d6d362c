"""Splits one sorted column into grades. `docs/grading.md` numbers the steps.

Rows come in ascending order of value, without gaps. Grade `j` is the rows `edges[j]:edges[j + 1]`.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from kora_dsl.mining.jit import kernel

Floats = NDArray[np.float64]
Edges = NDArray[np.int64]

_TIE = 1e-12  # entropies this close are equal, so that rounding never picks a cut


@kernel
def equal_count_edges(values: Floats, weights: Floats, count: int) -> Edges:
    """End each grade at the boundary nearest to an equal share of the rows that remain (the later of two).

    It ends sooner where the values that follow are only just enough for the grades that follow.
    """
    values_left, weight_left = 1, weights[0]
    for row in range(1, len(values)):
        values_left += values[row] != values[row - 1]
        weight_left += weights[row]
    edges = np.empty(count + 1, np.int64)
    edges[0] = 0
    closed, held, start, run = 0, 0.0, 0, 0.0
    for row in range(len(values)):
        run += weights[row]
        if row + 1 < len(values) and values[row + 1] == values[row]:
            continue
        grades_left = count - closed
        overshoots = (held + run / 2) * grades_left > weight_left * (1 + 1e-9)
        if start > 0 and grades_left > 1 and (overshoots or values_left < grades_left):
            closed += 1
            edges[closed] = start
            weight_left -= held
            held = 0.0
        held += run
        start, run = row + 1, 0.0
        values_left -= 1
    edges[closed + 1] = len(values)
    return edges[: closed + 2]


@kernel
def extremal_edges(
    values: Floats, labels: NDArray[np.int32], weights: Floats, edges: Edges, class_count: int, loss: float
) -> Edges:
    """Steps 2 to 5, in place on the starting `edges`. A feature that is dropped keeps one grade."""
    grades = len(edges) - 1
    counts = np.zeros((grades, class_count))
    for grade in range(grades):
        for row in range(edges[grade], edges[grade + 1]):
            counts[grade, labels[row]] += weights[row]
    entropies, merged, total = _merge_path(counts)
    kept = _grades_to_keep(entropies, total, class_count, loss)
    for size in range(grades, kept, -1):
        for edge in range(merged[size] + 1, size):
            edges[edge] = edges[edge + 1]
    for cut in range(1, kept):
        edges[cut] = _purest_boundary(values, labels, weights, edges[cut - 1 : cut + 2], class_count)
    return edges[: kept + 1]


@kernel
def _x_log_x(x: float) -> float:
    return x * math.log(x) if x > 0 else 0.0


@kernel
def _grade_entropy(counts: Floats, first: int, last: int, units: Floats) -> float:
    """The part of H from one grade that joins `first` and `last`: neighbours, or the same."""
    share, entropy = 0.0, 0.0
    for label in range(len(units)):
        joint = (counts[first, label] + counts[last, label] * (last - first) + 1) * units[label]
        share += joint
        entropy -= _x_log_x(joint)
    return entropy + _x_log_x(share)


@kernel
def _merge_path(counts: Floats) -> tuple[Floats, Edges, float]:
    """Merge down to one grade. By the number of grades: H, and the left one of the pair merged next."""
    grades, class_count = counts.shape
    class_totals, total = np.zeros(class_count), 0.0
    for grade in range(grades):
        for label in range(class_count):
            class_totals[label] += counts[grade, label]
            total += counts[grade, label]
    entropies, merged = np.zeros(grades + 1), np.empty(grades + 1, np.int64)
    units, alone = np.zeros(class_count), np.zeros(grades)
    for size in range(grades, 0, -1):
        # Any step but the first sees one grade too many, and merges a pair to reach `size`.
        before = min(size + 1, grades)
        for label in range(class_count):
            units[label] = (class_totals[label] + 1) / (total + class_count) / (class_totals[label] + size)
        for grade in range(before):
            alone[grade] = _grade_entropy(counts, grade, grade, units)
            entropies[size] += alone[grade]
        if before > size:
            merged[before], change = _merge_best_pair(counts, alone, before, units)
            entropies[size] += change
    return entropies, merged, total


@kernel
def _merge_best_pair(counts: Floats, alone: Floats, grades: int, units: Floats) -> tuple[int, float]:
    best, least = 0, math.inf
    for left in range(grades - 1):
        change = _grade_entropy(counts, left, left + 1, units) - alone[left] - alone[left + 1]
        if change < least - _TIE:
            best, least = left, change
    for label in range(len(units)):
        counts[best, label] += counts[best + 1, label]
        for grade in range(best + 1, grades - 1):
            counts[grade, label] = counts[grade + 1, label]
    return best, least


@kernel
def _grades_to_keep(entropies: Floats, total: float, class_count: int, loss: float) -> int:
    price = max(1.0, (class_count - 1) / 2) * math.log(max(total, 2.0)) / total
    best, informative = 1, False
    for size in range(2, len(entropies)):
        informative |= entropies[1] - entropies[size] > (size - 1) * price
        if entropies[size] < entropies[best] - _TIE:
            best = size
    if not informative:
        return 1
    enough = (1 - loss) * (entropies[1] - entropies[best]) - _TIE
    while best > 1 and entropies[1] - entropies[best - 1] >= enough:
        best -= 1
    return best


@kernel
def _purest_boundary(
    values: Floats, labels: NDArray[np.int32], weights: Floats, edges: Edges, class_count: int
) -> int:
    """Where to move the middle one of three edges: the leftmost boundary with the least class entropy."""
    totals, left = np.zeros(class_count), np.zeros(class_count)
    total = 0.0
    for row in range(edges[0], edges[2]):
        if row == edges[1]:
            for label in range(class_count):
                left[label] = totals[label]
        totals[labels[row]] += weights[row]
        total += weights[row]
    known = _split_entropy(left, totals)
    # Moving a unit of weight lowers the entropy by at most this, so a poor boundary rules out the next ones.
    slope = math.log(max(total, 1.0) * class_count) + 1
    best, least, to_skip = edges[1], math.inf, 0.0
    left = np.zeros(class_count)
    for row in range(edges[0], edges[2] - 1):
        left[labels[row]] += weights[row]
        to_skip -= weights[row]
        if to_skip <= 0 and values[row] != values[row + 1]:
            entropy = _split_entropy(left, totals)
            if entropy < least - _TIE * total:
                best, least = row + 1, entropy
            to_skip = (entropy - min(known, least)) / slope - 1
    return int(best)


@kernel
def _split_entropy(left: Floats, totals: Floats) -> float:
    """The plain class entropy of two grades, times their weight."""
    on_left, on_right, entropy = 0.0, 0.0, 0.0
    for label in range(len(left)):
        on_left += left[label]
        on_right += totals[label] - left[label]
        entropy -= _x_log_x(left[label]) + _x_log_x(totals[label] - left[label])
    return entropy + _x_log_x(on_left) + _x_log_x(on_right)
