"""The coarse bins on which the search runs: which values share one, and which ones each row lies in."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.mining.jit import kernel
from kora_dsl.mining.simd import SINGLE_LANES
from kora_dsl.mining.weighted.arrays import Codes, Floats, Indices
from kora_dsl.mining.weighted.conjunctions import GAP

BATCH = 4
"""Each row has a multiple of this many entries. Spare bins, after the features' own, make up the number."""
_TAIL_ROWS = 8  # the outermost bins halve until they are about this small
_COMMON_SHARE = 0.25


class Bins(NamedTuple):
    starts: Indices
    entries: NDArray[np.uint32]
    """Those of row `r` are `entries[starts[r] : starts[r + 1]]`: its bins, as flat places in a histogram."""
    unlisted: Indices
    """By feature: a bin that gets no entries, since the rows that the other bins leave must lie in it."""


@kernel
def fill_bins(ranks: Codes, weights: Floats, quantiles: int, bins: NDArray[np.uint16]) -> tuple[Indices, int]:
    """Write each row's bin of one feature. Give the highest rank in each bin, and the bin to leave unlisted.

    Bins hold equal weights, except that they shrink towards either end, where rare faults lie. Each rank
    has a bin of its own if there are few of them or if `quantiles` is 0. The last bin holds the gaps.
    """
    levels = 0
    for row in range(len(bins)):
        levels = max(levels, 0 if ranks[row] == GAP else ranks[row] + 1)
    masses, total = np.zeros(levels + 2), 0.0
    for row in range(len(bins)):
        masses[np.uint64(min(ranks[row], levels + 1))] += weights[row]
    for rank in range(levels):
        total += masses[rank]
    bin_of_rank, tops = np.zeros(levels + 1, np.int64), np.zeros(levels + 1, np.int64)
    count, filled, passed, fullest, most = 0, 0.0, 0.0, 0, 0.0
    least = total * _TAIL_ROWS / len(bins)
    for rank in range(levels):
        bin_of_rank[rank] = count
        filled += masses[rank]
        passed += masses[rank]
        if masses[rank] == 0:
            continue
        wanted = 0.0
        if 0 < quantiles < levels:
            wanted = min(total / quantiles, max(least, min(passed - filled, total - passed)))
        if filled + masses[rank + 1] / 2 >= wanted or rank == levels - 1:
            if filled > most:
                fullest, most = count, filled
            tops[count], count, filled = rank, count + 1, 0.0
    tops[count], bin_of_rank[levels] = GAP, count
    for row in range(len(bins)):
        bins[row] = bin_of_rank[np.uint64(min(ranks[row], levels))]
    is_common = most > max(masses[-1], _COMMON_SHARE * total)
    return tops[: count + 1].copy(), fullest if is_common else count


@kernel
def list_bins(bins: NDArray[np.uint16], first_bins: Indices, unlisted: Indices) -> Bins:
    """`bins`, of shape (features, rows), and `unlisted` count from each feature's first bin."""
    features, rows = bins.shape
    size = rows * BATCH
    for feature in range(features):
        for row in range(rows):
            size += bins[feature, row] != unlisted[feature]
    starts, entries, end = np.zeros(rows + 1, np.int64), np.empty(size, np.uint32), 0
    for row in range(rows):
        for feature in range(features):
            entries[np.uint64(end)] = (first_bins[feature] + bins[feature, row]) * SINGLE_LANES
            end += bins[feature, row] != unlisted[feature]
        for spare in range(BATCH - 1):
            entries[np.uint64(end + spare)] = (first_bins[-1] + spare) * SINGLE_LANES
        starts[row + 1] = end = (end + BATCH - 1) // BATCH * BATCH
    return Bins(starts, entries, unlisted)
