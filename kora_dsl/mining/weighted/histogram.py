"""Sums the rows' statistics by bin, and from those sums scores every slot of a feature at once.

Rival rules mostly cover the same rows, or opposite ones. So a sum over a set of rows is made from the sum
over the most similar earlier set, its *reference*: sum(set) = sum(reference) + sum(added) - sum(removed).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.mining.bits import WORD_BITS, set_bits, word_count
from kora_dsl.mining.jit import helper
from kora_dsl.mining.simd import SINGLE_LANES, add_to, larger, load, odds, prefetch, spread, store
from kora_dsl.mining.weighted.arrays import Bits, Indices, Singles, Unsigned
from kora_dsl.mining.weighted.binning import Bins, Grid, Slots

ROWS, SUPPORT, GRADIENT, HESSIAN = range(4)
"""The first of a row's *statistics*. Each further logit adds a gradient and a Hessian, and zeros pad them."""
COST = GRADIENT
"""When a rule is revised, each row has its exact cost in place of derivatives."""

_MOST_FLOATS = 1 << 22  # in the histograms that are kept
_AHEAD = 8  # rows. Those of a long table lie far apart, and waiting for each would take longer than adding it
_CACHE_LINE = 16  # entries
_ROUNDING = 1e-5  # of a Hessian: more than the error in a sum


class Histograms(NamedTuple):
    """That of some rows, and those of their latest few subsets, from which the next is made."""

    statistics: Singles
    """By row."""
    sets: Bits
    sums: Singles
    """Shape (sets, registers, bins, lanes). The last bin holds the set's total."""
    made: Indices
    """Holds one number: how many there have been."""
    changes: Unsigned
    """Room for `list_changes`."""


def new_histograms(grid: Grid, statistics: Singles, rows: Bits, subsets: int) -> Histograms:
    width, bins = statistics.shape[1], len(grid.slots.tops) + 1
    kept = max(2, min(1 + subsets, _MOST_FLOATS // (bins * width)))
    sets = np.empty((kept, len(rows)), np.uint64)
    sums = np.empty((kept, width // SINGLE_LANES, bins, SINGLE_LANES), np.float32)
    sets[0], sums[0] = rows, 0
    return Histograms(statistics, sets, sums, np.zeros(1, np.int64), np.empty(len(statistics), np.uint32))


@helper
def list_changes(sets: Bits, known: int, wanted: Bits, changes: Unsigned) -> tuple[int, bool, int]:
    """Find the reference among the first `known` sets, and whether `wanted` is like its opposite.

    Only the rows of `sets[0]` count. OUT: `changes`, with `2 * row + 1` for an added row and `2 * row` for a
    removed one. Their count is returned last.
    """
    size = count = 0
    for word in range(len(wanted)):
        size += word_count(sets[0, word])
    reference, opposite, fewest = 0, True, size + 1  # the opposite of the first set is empty
    for other in range(known):
        differing = 0
        for word in range(len(wanted)):
            differing += word_count((sets[other, word] ^ wanted[word]) & sets[0, word])
        if min(differing, size - differing) < fewest:
            reference, opposite, fewest = other, 2 * differing >= size, min(differing, size - differing)
    for word in range(len(wanted)):
        like = ~sets[reference, word] if opposite else sets[reference, word]
        for row in set_bits((like ^ wanted[word]) & sets[0, word], word):
            changes[np.uint64(count)] = 2 * row + (np.int64(wanted[word]) >> (row & WORD_BITS - 1) & 1)
            count += 1
    return reference, opposite, count


@helper
def add_histogram(histograms: Histograms, bins: Bins, wanted: Bits) -> int:
    """Make the histogram of the wanted rows, unless it is there, and return its place."""
    (statistics, sets, sums, made, changes), (starts, entries) = histograms, bins
    reference, opposite, count = list_changes(sets, min(made[0], len(sets)), wanted, changes)
    if count == 0 and not opposite:
        return reference
    own = 1 + (made[0] - 1) % (len(sets) - 1) if made[0] else 0
    made[0] += 1
    for word in range(len(wanted)):
        sets[own, word] = wanted[word] & sets[0, word]
    width, registers, size = statistics.shape[1], sums.shape[1], sums.shape[2] * SINGLE_LANES
    for register in range(registers):
        start, total = (own * registers + register) * size, spread(np.float32(0))
        for at in range(0, size, SINGLE_LANES):
            line = load(sums, (reference * registers + register) * size + at)
            store(sums, start + at, load(sums, register * size + at) - line if opposite else line)
        for place in range(count):
            row, coming = changes[place] >> 1, changes[np.uint64(min(place + _AHEAD, count - 1))] >> 1
            prefetch(statistics, coming * width + register * SINGLE_LANES)
            for step in range(0, 3 * _CACHE_LINE, _CACHE_LINE):
                prefetch(entries, np.int64(starts[coming]) + step)
            line = load(statistics, row * width + register * SINGLE_LANES) * (2 * (changes[place] & 1) - 1)
            total += line
            for entry in range(starts[row], starts[row + 1]):
                add_to(sums, start + entries[entry] * SINGLE_LANES, line)
        add_to(sums, start + size - SINGLE_LANES, total)
    return own


@helper
def sum_slots(sums: Singles, own: int, register: int, slots: Slots, feature: int, by_slot: Singles) -> None:
    """OUT: `by_slot`, one register of the sums of one feature's slots, from histogram `own`."""
    base = (own * sums.shape[1] + register) * sums.shape[2]
    start, default = base + slots.first_bins[feature], base + slots.default_bins[feature]
    gap = base + slots.first_bins[feature + 1] - 1
    total, listed = load(sums, (base + sums.shape[2] - 1) * SINGLE_LANES), spread(np.float32(0))
    for at in range(start, gap + 1):
        listed += load(sums, at * SINGLE_LANES)
    rest = total - listed
    missing = rest if default == gap else load(sums, gap * SINGLE_LANES)
    present, below = total - missing, spread(np.float32(0))
    for at in range(start, gap):
        line = rest if at == default else load(sums, at * SINGLE_LANES)
        below = below + line if slots.ordered[feature] else line
        store(by_slot, 2 * (at - start) * SINGLE_LANES, below)
        store(by_slot, (2 * (at - start) + 1) * SINGLE_LANES, present - below)
    store(by_slot, 2 * (gap - start) * SINGLE_LANES, missing)
    store(by_slot, (2 * (gap - start) + 1) * SINGLE_LANES, present)


@helper
def add_gains(sums: Singles, register: int, ridges: Singles, by_slot: Singles, gains: Singles) -> None:
    """Add to `gains` twice what each slot would gain, were the base refitted too. `ridges` is by lane.

    With G and H over all rows, that is (g - h G / H)^2 / (h - h^2 / H + ridge) in the lane of each gradient.
    The last register starts the sum.
    """
    zero, tiny = spread(np.float32(0)), spread(np.float32(1e-30))
    whole = load(sums, ((register + 1) * sums.shape[2] - 1) * SINGLE_LANES)
    curvature = larger(odds(whole), tiny)
    mean, inverse = whole / curvature, spread(np.float32(1)) / curvature
    ridge = load(ridges, register * SINGLE_LANES) + curvature * _ROUNDING
    for at in range(0, gains.size, SINGLE_LANES):
        line = load(by_slot, at)
        hessian = odds(line)
        excess = line - hessian * mean
        gain = excess * (excess / (larger(hessian - hessian * inverse * hessian, zero) + ridge))
        store(gains, at, gain if register == sums.shape[1] - 1 else gain + load(gains, at))
