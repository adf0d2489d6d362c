"""Sums the rows' statistics by bin, and from those sums scores every comparison at once.

Rival rules mostly cover the same rows, or opposite ones. So a sum over a set of rows is made from the sum over
the most similar earlier set, its *reference*: sum(set) = sum(reference) + sum(added) - sum(removed).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.mining.bits import WORD_BITS, set_bits, word_count
from kora_dsl.mining.jit import borrowed, helper, kernel
from kora_dsl.mining.simd import SINGLE_LANES, add_to, lane_sum, larger, load, odds, prefetch, spread, store
from kora_dsl.mining.weighted.arrays import Bits, Indices, Mask, Singles, Unsigned
from kora_dsl.mining.weighted.binning import Bins, Grid, Slots
from kora_dsl.mining.weighted.conjunctions import MISSING

ROWS, SUPPORT, GRADIENT, HESSIAN = range(4)
"""The first of a row's *statistics*. Each further logit adds a gradient and a Hessian, and zeros pad them."""
COST = GRADIENT
"""When a rule is revised, each row has its exact cost in place of derivatives."""

_MOST_FLOATS = 1 << 23  # in the histograms that are kept
_AHEAD = 8  # rows. Those of a long table lie far apart, and waiting for each would take longer than adding it
_CACHE_LINE = 16  # entries
_ROUNDING = 1e-5  # of a Hessian: more than the error in a sum
_TIE = 1e-5  # scores this close differ only by rounding, so the first cut keeps its place


class Changes(NamedTuple):
    """How each of several sets of rows differs from its reference."""

    references: Indices
    opposite: Mask
    """Whether the set is like the rows that its reference leaves out."""
    starts: Unsigned
    rows: Unsigned
    """Those of set `s` are `rows[starts[s] : starts[s + 1]]`: `2 * row + 1` if added, `2 * row` if removed."""


def list_changes(sets: Bits, first: int) -> Changes:
    """For each of `sets[first:]`, against those before it. Only the rows of `sets[0]` count."""
    count = len(sets) - first
    rows = np.empty((count + 1) * sets.shape[1] * WORD_BITS // 2, np.uint32)
    starts = np.zeros(len(sets) + 1, np.uint32)
    changes = Changes(np.empty(len(sets), np.int64), np.empty(len(sets), np.bool_), starts, rows)
    _fill_changes(sets, first, *changes)
    return changes


@kernel
def _fill_changes(
    sets: Bits, first: int, references: Indices, opposite: Mask, starts: Unsigned, rows: Unsigned
) -> None:
    size = end = 0
    for word in range(sets.shape[1]):
        size += word_count(sets[0, word])
    for own in range(first, len(sets)):
        nearest, is_opposite, fewest = (
            0,
            True,
            size + 1,
        )  # set 0 is made from its own opposite, which is empty
        for other in range(own):
            differing = 0
            for word in range(sets.shape[1]):
                differing += word_count((sets[other, word] ^ sets[own, word]) & sets[0, word])
            if min(differing, size - differing) < fewest:
                nearest, is_opposite, fewest = other, 2 * differing >= size, min(differing, size - differing)
        for word in range(sets.shape[1]):
            wanted, like = sets[own, word], ~sets[nearest, word] if is_opposite else sets[nearest, word]
            for row in set_bits((like ^ wanted) & sets[0, word], word):
                rows[np.uint64(end)] = 2 * row + (np.int64(wanted) >> row % WORD_BITS & 1)
                end += 1
        references[own], opposite[own], starts[own + 1] = nearest, is_opposite, end


class Histograms:
    """The histogram of some rows, and those of the latest few subsets, from which the next are made."""

    def __init__(self, grid: Grid, statistics: Singles, rows: Bits, subsets: int) -> None:
        self._grid, self._statistics, self._made = grid, statistics, 0
        registers, bins = statistics.shape[1] // SINGLE_LANES, len(grid.slots.operators) // 2 + 1
        kept = 1 + max(1, min(subsets, _MOST_FLOATS // (bins * statistics.shape[1])))
        self._sets = np.empty((kept, len(rows)), np.uint64)
        self.sums = np.empty((kept, registers, bins, SINGLE_LANES), np.float32)
        """The last bin holds the set's total."""
        self._sets[0], self.sums[0] = rows, 0
        self._scratch = np.zeros((2, 2 * grid.most_bins, SINGLE_LANES), np.float32)

    def best_slots(
        self,
        stems: Sequence[Bits],
        operators: NDArray[np.uint8],
        signs: Indices,
        support: float,
        ridge: float,
    ) -> tuple[Indices, Singles]:
        """For each stem, feature and side: the slot that best narrows the stem's rows, and its score.

        `operators`, of shape (stems, features), and `signs` say which slots may join each stem. The score is
        twice the gain of a Newton step under `ridge`, or with a `ridge` of 0 the cost saved, or else -inf.
        """
        slots = np.empty((*operators.shape, 2), np.int64)
        scores = np.full(slots.shape, -np.inf, np.float32)
        ridges = np.full(self._statistics.shape[1], ridge, np.float32)
        ridges[ROWS] = np.inf  # which silences the one pair of lanes that is no logit's
        least = support if support > 1 else -np.inf  # rounding in the sums must not bar a single row
        for start in range(0, len(stems), len(self._sets) - 1):
            batch = slice(start, start + len(self._sets) - 1)
            limits = operators[batch], signs[batch], least
            first = self._add(stems[batch])
            _score(
                self.sums, first, self._grid.slots, limits, ridges, self._scratch, slots[batch], scores[batch]
            )
        return slots, scores

    def halving_slots(self) -> Indices:
        """For each feature: the even slot that best halves all the rows. Call `best_slots` first."""
        first_bins, default_bins, ordered, operators, _ = self._grid.slots
        starts, owners, total = first_bins[:-1], self._grid.bin_features, self.sums[0, 0, -1, ROWS]
        rows = self.sums[0, 0, :-1, ROWS].astype(np.float64)
        rows[default_bins] = total - np.add.reduceat(rows, starts)
        is_cumulative = ordered[owners] & (operators[::2] != 1 << MISSING)
        rows = np.where(is_cumulative, rows.cumsum() - total * owners, rows)
        imbalances = np.where(operators[::2], np.abs(rows - total / 2), np.inf)
        return 2 * np.lexsort((imbalances, owners))[starts]

    def _add(self, subsets: Sequence[Bits]) -> int:
        """Make their histograms, and return the place of the first."""
        made = self._made if self._made + len(subsets) <= len(self._sets) else 1
        first = max(made, 1)
        self._made = end = first + len(subsets)
        self._sets[first:end] = subsets
        _sum_by_bin(list_changes(self._sets[:end], made), made, self._grid.bins, self._statistics, self.sums)
        return first


@kernel
def _sum_by_bin(changes: Changes, first: int, bins: Bins, statistics: Singles, sums: Singles) -> None:
    """OUT: `sums`, from `first` on."""
    (references, opposite, row_starts, rows), (starts, entries) = changes, bins
    width, size = statistics.shape[1], sums.shape[2] * SINGLE_LANES
    for own in range(first, len(references)):
        for register in range(sums.shape[1]):
            whole = register * size
            base, like = own * sums.shape[1] * size + whole, references[own] * sums.shape[1] * size + whole
            for at in range(0, size, SINGLE_LANES):
                line = load(sums, like + at)
                store(sums, base + at, load(sums, whole + at) - line if opposite[own] else line)
            total, end = spread(np.float32(0)), row_starts[own + 1]
            for place in range(row_starts[own], end):
                row, coming = rows[place] >> 1, rows[np.uint32(min(place + _AHEAD, end - 1))] >> 1
                prefetch(statistics, coming * width + register * SINGLE_LANES)
                for step in range(0, 3 * _CACHE_LINE, _CACHE_LINE):
                    prefetch(entries, np.int64(starts[coming]) + step)
                line = load(statistics, row * width + register * SINGLE_LANES) * (2 * (rows[place] & 1) - 1)
                total += line
                for entry in range(starts[row], starts[row + 1]):
                    add_to(sums, base + entries[entry] * SINGLE_LANES, line)
            add_to(sums, base + size - SINGLE_LANES, total)


@kernel
def _score(
    sums: Singles,
    first: int,
    slots: Slots,
    limits: tuple[NDArray[np.uint8], Indices, float],
    ridges: Singles,
    scratch: Singles,
    best_slots: Indices,
    best_scores: Singles,
) -> None:
    """See `Histograms.best_slots`. The stems' histograms start at `sums[first]`. OUT: the last two."""
    sums, slots, scratch = borrowed((sums, slots, scratch))
    (operators, signs, support), by_slot, gains = limits, scratch[0], scratch[1]
    zero, tiny = spread(np.float32(0)), spread(np.float32(1e-30))
    _, registers, bins, _ = sums.shape
    mean_gradient = sums[0, 0, -1, GRADIENT] / sums[0, 0, -1, HESSIAN]
    for stem in range(len(operators)):
        rows, sign = sums[first + stem, 0, -1, ROWS], signs[stem]
        for feature in range(operators.shape[1]):
            if operators[stem, feature] == 0:
                continue
            start = 2 * slots.first_bins[feature]
            count = 2 * slots.first_bins[feature + 1] - start
            for register in range(registers - 1, -1, -1):  # so that the first is left in `by_slot`
                _cumulate(sums, ((first + stem) * registers + register) * bins, slots, feature, by_slot)
                # With the base refitted too: gain = (g - h G / H)^2 / (h - h^2 / H + ridge)
                whole = load(sums, ((register + 1) * bins - 1) * SINGLE_LANES)
                curvature = larger(odds(whole), tiny)
                mean, inverse = whole / curvature, spread(np.float32(1)) / curvature
                ridge = load(ridges, register * SINGLE_LANES) + curvature * _ROUNDING + tiny
                for at in range(0, count * SINGLE_LANES, SINGLE_LANES):
                    line = load(by_slot, at)
                    hessian = odds(line)
                    excess = line - hessian * mean
                    gain = excess * (excess / (larger(hessian - hessian * inverse * hessian, zero) + ridge))
                    store(gains, at, gain if register == registers - 1 else gain + load(gains, at))
            for side in range(2):
                bar = np.float32(-np.inf)
                for pair in range(count // 2):
                    own = 2 * pair + side
                    score = (
                        lane_sum(load(gains, own * SINGLE_LANES)) if ridges[GRADIENT] else -by_slot[own, COST]
                    )
                    if score > bar and slots.operators[start + own] & operators[stem, feature]:
                        narrows = 0 < by_slot[own, ROWS] < rows and by_slot[own, SUPPORT] >= support
                        trend = slots.signs[start + own]
                        slope = by_slot[own, GRADIENT] - by_slot[own, HESSIAN] * mean_gradient
                        is_against = (sign * trend < 0) | (
                            (ridges[GRADIENT] > 0) & ((sign + trend) * slope > 0)
                        )
                        if narrows and not is_against:
                            best_slots[stem, feature, side], best_scores[stem, feature, side] = (
                                start + own,
                                score,
                            )
                            bar = np.float32(score + abs(score) * _TIE)


@helper
def _cumulate(sums: Singles, base: int, slots: Slots, feature: int, by_slot: Singles) -> None:
    """From one register of a histogram, whose bins start at `base`, to the sums of one feature's slots."""
    start, default = base + slots.first_bins[feature], base + slots.default_bins[feature]
    gap = base + slots.first_bins[feature + 1] - 1
    total, listed = load(sums, (base + sums.shape[2] - 1) * SINGLE_LANES), spread(np.float32(0))
    for own in range(start, gap + 1):
        listed += load(sums, own * SINGLE_LANES)
    rest = total - listed
    missing = rest if default == gap else load(sums, gap * SINGLE_LANES)
    present, below = total - missing, spread(np.float32(0))
    for own in range(start, gap):
        line = rest if own == default else load(sums, own * SINGLE_LANES)
        below = below + line if slots.ordered[feature] else line
        store(by_slot, 2 * (own - start) * SINGLE_LANES, below)
        store(by_slot, (2 * (own - start) + 1) * SINGLE_LANES, present - below)
    store(by_slot, 2 * (gap - start) * SINGLE_LANES, missing)
    store(by_slot, (2 * (gap - start) + 1) * SINGLE_LANES, present)
