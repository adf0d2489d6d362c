"""The beam search: extends conjunctions by one comparison at a time, and keeps the best of each length.

A conjunction is here a *line* of slots, padded with `NO_SLOT`. The one that is being extended is the *stem*.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.jit import borrowed, helper, kernel
from kora_dsl.mining.simd import SINGLE_LANES, lane_sum, load
from kora_dsl.mining.weighted.arrays import Bits, Codes, Indices, Mask, Singles
from kora_dsl.mining.weighted.binning import NO_SLOT, Bins, Slots
from kora_dsl.mining.weighted.conjunctions import ABOVE, AT_MOST, UNEQUAL, Conjunction, narrow
from kora_dsl.mining.weighted.histogram import (
    COST,
    GRADIENT,
    HESSIAN,
    ROWS,
    SUPPORT,
    Histograms,
    add_gains,
    add_histogram,
    sum_slots,
)
from kora_dsl.mining.weighted.problem import SearchSpace

_ANY_OPERATOR = 0xFF
_TIE = 1e-5  # scores this close differ only by rounding, so the first cut keeps its place


class Goal(NamedTuple):
    ridge: float
    """The score is twice the gain of a Newton step under this penalty, or if it is 0, the cost saved."""
    offered: Mask
    """By slot: whether it may be used."""
    sign: int = 0
    """That of the rule's points, where they are settled. Comparisons must suit it under `monotone`."""


class Found(NamedTuple):
    """The stems, and then the conjunctions of each further length, the best first."""

    lines: Indices
    covers: Bits
    scores: Singles

    def joined(self, other: Found) -> Found:
        lines, covers = np.vstack((self.lines, other.lines)), np.vstack((self.covers, other.covers))
        return Found(lines, covers, np.append(self.scores, other.scores))


def beam_search(
    space: SearchSpace,
    histograms: Histograms,
    goal: Goal,
    stems: Sequence[Conjunction],
    longest: int,
    beam: int,
    kept: int,
) -> Found:
    """Keep `kept` conjunctions of each length, and extend the best `beam`. The stems are of one length."""
    grid, length = space.grid, len(stems[0])
    room = len(stems) + kept * (longest - length)
    lines = np.full((room, longest), NO_SLOT)
    covers, scores = np.empty((room, histograms.sets.shape[1]), np.uint64), np.empty(room, np.float32)
    for place, stem in enumerate(stems):
        lines[place, :length], covers[place] = [*map(grid.slot_of, stem)], grid.cover(stem)
    ridges = np.full(histograms.statistics.shape[1], goal.ridge, np.float32)
    ridges[ROWS] = np.inf  # which silences the one pair of lanes that is no logit's
    support = space.support if space.support > 1 else -np.inf  # rounding must not bar a single row
    limits = support, goal.sign, space.shortest > 1, space.forbidden, space.allowed, goal.offered
    shape = len(stems), length, beam, kept
    scratch = np.empty((2, 2 * grid.most_bins, SINGLE_LANES), np.float32)
    count = _search(
        grid.ranks, grid.bins, grid.slots, histograms, ridges, limits, shape, scratch, lines, covers, scores
    )
    return Found(lines[:count], covers[:count], scores[:count])


@kernel
def _search(
    ranks: Codes,
    bins: Bins,
    slots: Slots,
    histograms: Histograms,
    ridges: Singles,
    limits: tuple[float, int, bool, Indices, Mask, Mask],
    shape: tuple[int, int, int, int],
    scratch: Singles,
    lines: Indices,
    covers: Bits,
    scores: Singles,
) -> int:
    """OUT: the last three, which start with the stems. Returns how many lines there are."""
    bins, slots, histograms, limits, scratch = borrowed((bins, slots, histograms, limits, scratch))
    ridges, lines, covers, scores = borrowed((ridges, lines, covers, scores))
    (support, points_sign, distinct, forbidden, allowed, offered), (end, shortest, beam, kept) = limits, shape
    sums, by_slot, is_gain, start = histograms.sums, scratch[0], ridges[GRADIENT] > 0, 0
    add_histogram(histograms, bins, histograms.sets[0])
    mean = sums[0, 0, -1, GRADIENT] / sums[0, 0, -1, HESSIAN]
    for length in range(shortest, lines.shape[1]):
        leaders, leading, count = lines[end : end + kept], scores[end : end + kept], 0
        for parent in range(start, min(start + beam, end)):
            own, stem = add_histogram(histograms, bins, covers[parent]), lines[parent, :length]
            rows, sign = sums[own, 0, -1, ROWS], points_sign
            for depth in range(0 if points_sign else length):
                sign += slots.signs[stem[depth]]
            for feature in range(len(allowed)):
                operators = _operators_after(slots, stem, feature, distinct, forbidden)
                if operators == 0 or not allowed[feature]:
                    continue
                first = 2 * slots.first_bins[feature]
                gains = scratch[1, : 2 * slots.first_bins[feature + 1] - first]
                for register in range(sums.shape[1] - 1, -1, -1):  # so that the first stays in `by_slot`
                    sum_slots(sums, own, register, slots, feature, by_slot)
                    add_gains(sums, register, ridges, by_slot, gains)
                for side in range(2):
                    # A slot must narrow the stem, leave it support, and suit `monotone`.
                    best, bar = NO_SLOT, leading[-1] if count == kept else np.float32(-np.inf)
                    for pair in range(len(gains) // 2):
                        at, slot = 2 * pair + side, first + 2 * pair + side
                        score = lane_sum(load(gains, at * SINGLE_LANES)) if is_gain else -by_slot[at, COST]
                        if score > bar and offered[slot] and operators >> slots.operators[slot] & 1:
                            slope = is_gain * (by_slot[at, GRADIENT] - by_slot[at, HESSIAN] * mean)
                            narrows = 0 < by_slot[at, ROWS] < rows and by_slot[at, SUPPORT] >= support
                            trend = slots.signs[slot]
                            if narrows and sign * trend >= 0 and not (sign + trend) * slope > 0:
                                best, top, bar = slot, score, np.float32(score + abs(score) * _TIE)
                    if best != NO_SLOT:
                        count = _offer(leaders, leading, count, stem, best, top)
        for child in range(end, end + count):
            parent, slot = start, lines[child, length]
            while _shared(lines[parent, :length], lines[child, :length]) < length:
                parent += 1
            # Adding 0 widens them to the types that `narrow` gets from Python.
            axis, operator = slots.features[slot // 2] + 0, slots.operators[slot] + 0
            narrow(ranks, axis, operator, slots.tops[slot // 2], covers[parent], covers[child])
        start, end = end, end + count
    return end


@helper
def _operators_after(slots: Slots, stem: Indices, feature: int, distinct: bool, forbidden: Indices) -> int:
    """A bit for each operator with which the feature may join the stem."""
    operators = _ANY_OPERATOR
    for depth in range(len(stem)):
        tested, operator = slots.features[stem[depth] // 2], slots.operators[stem[depth]]
        if tested == feature:  # again only for the other end of an interval, or a further value left out
            partner = AT_MOST if operator == ABOVE else ABOVE if operator == AT_MOST else UNEQUAL
            operators &= 1 << partner if not distinct and (operator <= AT_MOST or operator == UNEQUAL) else 0
        for pair in range(len(forbidden)):
            if forbidden[pair, 0] == tested and forbidden[pair, 1] == feature:
                return 0
    return operators


@helper
def _shared(first: Indices, second: Indices) -> int:
    """The number of slots that both have."""
    count = 0
    for ours in range(len(first)):
        for theirs in range(len(second)):
            count += first[ours] == second[theirs]
    return count


@helper
def _offer(leaders: Indices, scores: Singles, count: int, stem: Indices, slot: int, score: float) -> int:
    """Put the stem, with one more slot, in its place among the `count` leaders. Return their new count."""
    for leader in range(count):
        has_slot = False
        for depth in range(len(stem) + 1):
            has_slot |= leaders[leader, depth] == slot
        if has_slot and _shared(stem, leaders[leader]) == len(stem):
            return count
    place = min(count, len(leaders) - 1)
    while place > 0 and scores[place - 1] < score:
        scores[place] = scores[place - 1]
        for depth in range(len(stem) + 1):
            leaders[place, depth] = leaders[place - 1, depth]
        place -= 1
    scores[place], leaders[place, len(stem)] = score, slot
    for depth in range(len(stem)):
        leaders[place, depth] = stem[depth]
    return min(count + 1, len(leaders))
