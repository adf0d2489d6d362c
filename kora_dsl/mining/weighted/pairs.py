"""Finds two features that matter only together, as in XOR, where no beam has a reason to start."""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.jit import kernel, word_count
from kora_dsl.mining.weighted.arrays import Hashes, Indices, Mask, Singles
from kora_dsl.mining.weighted.conjunctions import NOTHING
from kora_dsl.mining.weighted.grid import Grid
from kora_dsl.mining.weighted.search import sum_slots
from kora_dsl.mining.weighted.tallies import GRADIENT, ROWS

_MOST_ROWS = 4096
_MOST_BITS = 1e10  # counted in one search, which is quadratic in the features


def interacting_slots(grid: Grid, rows: Indices, tallies: Singles) -> list[int]:
    """The slots that halve the pair of features whose quadrants best foretell the sign of the gradient.

    There are none if chance would do as well.
    """
    menu, features = grid.menu, grid.bins.shape[1]
    count = min(len(rows), _MOST_ROWS, int(2 * _MOST_BITS / features**2))
    if features < 2 or count == 0:
        return []
    halving = _halving_bins(grid, rows, tallies, count)
    own, bins = halving - menu.first_bins[:-1], grid.bins[rows[:count]]
    halves = np.where(menu.ordered & (halving + 1 < menu.first_bins[1:]), bins <= own, bins == own)
    gradients = tallies[:count, GRADIENT::2]
    pushes = gradients[:, np.abs(gradients).sum(axis=0).argmax()]
    pushed = np.abs(pushes) > np.abs(pushes).mean() / 4  # only signs are counted, so leave out the faint
    positive = _bitsets(pushes[None, pushed] > 0)[0]
    first, second, score = _best_pair(_bitsets(halves[pushed].T), positive, int(pushed.sum()))
    if score < 4 * np.log(features) + 4:
        return []
    slots = 2 * halving[[first, first, second, second]] + (0, 1, 0, 1)
    offered: list[int] = slots[menu.comparisons[slots] != NOTHING].tolist()
    return offered


def _halving_bins(grid: Grid, rows: Indices, tallies: Singles, count: int) -> Indices:
    """For each feature, the bin whose first slot holds on nearest to half of the first `count` rows."""
    first_bins = grid.menu.first_bins
    sizes = sum_slots(grid.bins, grid.menu, rows, tallies, np.arange(count))[::2, ROWS]
    imbalance = np.where(grid.menu.comparisons[::2] == NOTHING, np.inf, np.abs(sizes - count / 2))
    features = np.repeat(np.arange(len(first_bins) - 1), np.diff(first_bins))
    halving: Indices = np.lexsort((imbalance, features))[first_bins[:-1]]
    return halving


def _bitsets(lines: Mask) -> Hashes:
    padded = np.zeros((len(lines), -(-lines.shape[1] // 64) * 64), np.bool_)
    padded[:, : lines.shape[1]] = lines
    return np.packbits(padded, axis=1).view(np.uint64)


@kernel
def _best_pair(halves: Hashes, positive: Hashes, rows: int) -> tuple[int, int, float]:
    """The two lines whose centred product goes best with the rows' signs, and the chi-square of that."""
    sizes, sums, total = np.zeros(len(halves)), np.zeros(len(halves)), -rows
    for word in positive:
        total += 2 * word_count(word)
    best, best_score = (0, 0), 0.0
    for first in range(len(halves)):
        for second in range(first, -1, -1):
            both = agreeing = 0
            for word in range(len(positive)):
                bits = halves[first, word] & halves[second, word]
                both += word_count(bits)
                agreeing += word_count(bits & positive[word])
            signed = 2 * agreeing - both - both * total / rows
            if second == first:
                sizes[first], sums[first] = both / rows, signed
                continue
            excess = signed - sizes[first] * sums[second] - sizes[second] * sums[first]
            spread = sizes[first] * (1 - sizes[first]) * sizes[second] * (1 - sizes[second])
            score = excess**2 / (rows * spread + 1)
            if score > best_score:
                best, best_score = (first, second), score
    return best[0], best[1], best_score
