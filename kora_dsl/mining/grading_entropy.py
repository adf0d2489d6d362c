"""The `entropy` policy: joins grades, and then moves the cuts. `docs/grading.md` numbers the steps.

Rows come in ascending order of value, without gaps. Grade `j` is the rows `edges[j]:edges[j + 1]`.
"""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from kora_dsl.mining.jit import helper, kernel

Floats = NDArray[np.float64]
Labels = NDArray[np.int32]

_TIE = 1e-12  # entropies this close are equal, so that rounding never picks a cut


def joined_edges(
    labels: Labels, weights: Floats, edges: list[int], class_count: int, loss: float
) -> list[int]:
    """Steps 2 to 4, from the starting `edges`. A feature that is dropped keeps one grade."""
    grades = len(edges) - 1
    cells = np.arange(0, grades * class_count, class_count).repeat(np.diff(edges)) + labels
    counts = np.bincount(cells, weights, grades * class_count).reshape(grades, class_count).astype(np.float64)
    totals, edges = counts.sum(axis=0), list(edges)
    entropies, merged = np.zeros(len(edges)), np.zeros(len(edges), np.int64)
    _merge_path(counts, totals, totals.sum(), entropies, merged)
    kept = _grades_to_keep((entropies[1] - entropies).tolist(), totals.sum(), class_count, loss)
    for size in range(grades, kept, -1):
        del edges[merged[size] + 1]
    return edges


def purest_edges(
    values: Floats, labels: Labels, weights: Floats, edges: list[int], class_count: int
) -> list[int]:
    """Step 5."""
    moved = [0]
    for middle, stop in pairwise(edges[1:]):
        start, sums = moved[-1], np.zeros((2, class_count))
        part = values[start:stop], labels[start:stop], weights[start:stop]
        moved.append(start + _purest_boundary(*part, middle - start, sums))
    return [*moved, len(values)]


def separating_edges(values: Floats, labels: Labels) -> list[int]:
    """Step 6: the boundaries that have no class on both sides."""
    lasts = np.zeros(labels.max() + 1, np.int64)
    np.maximum.at(lasts, labels, np.arange(len(labels)))
    edges, reach, row = [0], 0, 0
    while row < len(labels):  # widen the grade to the last row of each class in it, until that adds no row
        reach, row = lasts[labels[row : reach + 1]].max(), reach + 1
        if reach < row:
            if row == len(labels) or values[row] != values[row - 1]:
                edges.append(int(row))
            reach = row
    return edges


def _grades_to_keep(information: list[float], total: float, class_count: int, loss: float) -> int:
    """Given J for each number of grades."""
    penalty = max(1.0, (class_count - 1) / 2) * math.log(max(total, 2.0)) / total
    sizes = range(2, len(information))
    if not any(information[size] > (size - 1) * penalty for size in sizes):
        return 1
    best = 1
    for size in sizes:
        if information[size] > information[best] + _TIE:
            best = size
    enough = (1 - loss) * information[best] - _TIE
    while best > 1 and information[best - 1] >= enough:
        best -= 1
    return best


@kernel
def _merge_path(
    counts: Floats, totals: Floats, total: float, entropies: Floats, merged: NDArray[np.int64]
) -> None:
    """Merge `counts` down to one grade. OUT, by the number of grades: H, and the left of the next pair."""
    grades = len(counts)
    for size in range(grades, 0, -1):
        # Any step but the first sees one grade too many, and merges a pair to reach `size`.
        before, least, previous = size + (size < grades), math.inf, 0.0
        for grade in range(before):
            alone = _grade_entropy(counts, grade, grade, totals, total, size)
            entropies[size] += alone
            if grade and before > size:
                change = _grade_entropy(counts, grade - 1, grade, totals, total, size) - previous - alone
                if change < least - _TIE:
                    merged[before], least = grade - 1, change
            previous = alone
        if before > size:
            entropies[size] += least
            for label in range(len(totals)):
                counts[merged[before], label] += counts[merged[before] + 1, label]
                for grade in range(merged[before] + 1, size):
                    counts[grade, label] = counts[grade + 1, label]


@helper
def _grade_entropy(counts: Floats, first: int, last: int, totals: Floats, total: float, size: int) -> float:
    """The part of H from one of `size` grades that joins `first` and `last`: neighbours, or the same."""
    share, entropy = 0.0, 0.0
    for label in range(len(totals)):
        unit = (totals[label] + 1) / ((total + len(totals)) * (totals[label] + size))
        joint = (counts[first, label] + counts[last, label] * (last - first) + 1) * unit
        share += joint
        entropy -= _x_log_x(joint)
    return entropy + _x_log_x(share)


@kernel
def _purest_boundary(values: Floats, labels: Labels, weights: Floats, middle: int, sums: Floats) -> int:
    """The leftmost boundary with the least class entropy. `sums` is scratch: two rows of zeros."""
    left, totals, total = sums[0], sums[1], 0.0
    for row in range(len(values)):
        left[labels[row]] += weights[row] * (row < middle)
        totals[labels[row]] += weights[row]
        total += weights[row]
    known = _split_entropy(left, totals)
    for label in range(len(left)):
        left[label] = 0
    # Moving a unit of weight lowers the entropy by at most this, so a poor boundary rules out the next ones.
    slope = math.log((total + 1) * len(totals)) + 1
    best, least, to_skip = middle, math.inf, 0.0
    for row in range(len(values) - 1):
        left[labels[row]] += weights[row]
        to_skip -= weights[row]
        if to_skip <= 0 and values[row] != values[row + 1]:
            entropy = _split_entropy(left, totals)
            if entropy < least - _TIE * total:
                best, least = row + 1, entropy
            to_skip = (entropy - min(known, least)) / slope - 1
    return best


@helper
def _split_entropy(left: Floats, totals: Floats) -> float:
    """The plain class entropy of two grades, times their weight."""
    on_left, on_right, entropy = 0.0, 0.0, 0.0
    for label in range(len(left)):
        on_left += left[label]
        on_right += totals[label] - left[label]
        entropy -= _x_log_x(left[label]) + _x_log_x(totals[label] - left[label])
    return entropy + _x_log_x(on_left) + _x_log_x(on_right)


@helper
def _x_log_x(x: float) -> float:
    return x * math.log(x) if x > 0 else 0.0
