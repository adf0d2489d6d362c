"""The beam search for promising conjunctions, on histograms of a sample of the rows."""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.jit import kernel, summing_kernel
from kora_dsl.mining.weighted.arrays import Bins, Floats, Indices, Mask, Singles
from kora_dsl.mining.weighted.conjunctions import AT_MOST, FEATURE_SHIFT, NOTHING, OPERATOR_SHIFT, UNEQUAL
from kora_dsl.mining.weighted.lanes import SINGLE_LANES, add_lanes
from kora_dsl.mining.weighted.menu import Menu
from kora_dsl.mining.weighted.tallies import COST, GRADIENT, HESSIAN, ROWS, SUPPORT


@kernel
def sum_slots(bins: Bins, menu: Menu, rows: Indices, tallies: Singles, places: Indices) -> Singles:
    """For each slot, the summed tallies of the rows that it holds on, among `rows[places]`."""
    first_bins, width = menu.first_bins, tallies.shape[1]
    sums = np.zeros((2 * first_bins[-1], width), np.float32)
    for lane in range(0, width, SINGLE_LANES):
        histogram = np.zeros((first_bins[-1], SINGLE_LANES), np.float32)
        for at in range(len(places)):
            place = np.uint64(places[at])
            row, source = np.uint64(rows[place]), places[at] * width + lane
            for feature in range(bins.shape[1]):
                add_lanes(
                    histogram, (first_bins[feature] + bins[row, feature]) * SINGLE_LANES, tallies, source, 1.0
                )
        for feature in range(bins.shape[1]):
            start, gap = first_bins[feature], first_bins[feature + 1] - 1
            present = (2 * gap + 1) * width + lane
            add_lanes(sums, present - width, histogram, gap * SINGLE_LANES, 1.0)
            for own in range(start, gap):
                if menu.ordered[feature]:
                    add_lanes(sums, 2 * own * width + lane, sums, present, 1.0)
                add_lanes(sums, 2 * own * width + lane, histogram, own * SINGLE_LANES, 1.0)
                add_lanes(sums, present, histogram, own * SINGLE_LANES, 1.0)
            for own in range(start, gap):
                add_lanes(sums, (2 * own + 1) * width + lane, sums, present, 1.0)
                add_lanes(sums, (2 * own + 1) * width + lane, sums, 2 * own * width + lane, -1.0)
    return sums


@kernel
def usable_slots(
    menu: Menu, stem: Indices, sign: int, distinct: bool, sums: Singles, rows: int, support: float
) -> Mask:
    """The slots that may join a stem that holds on this many rows: they narrow it, but leave it support.

    The points are to have this `sign`, or either if it is 0. A feature may come twice only as the ends of
    an interval or in `not in`, and not at all if `distinct`.
    """
    comparisons, first_bins = menu.comparisons, menu.first_bins
    usable = np.zeros(len(comparisons), np.bool_)
    least = support if support > 1 else -np.inf  # rounding in the sums must not bar a single row
    for slot in range(len(usable)):
        narrows = (sums[slot, ROWS] > 0) & (sums[slot, ROWS] < rows) & (sums[slot, SUPPORT] >= least)
        usable[slot] = narrows & (comparisons[slot] != NOTHING) & (menu.signs[slot] * sign >= 0)
    for place in range(len(stem)):
        feature, operator = stem[place] >> FEATURE_SHIFT, stem[place] >> OPERATOR_SHIFT & 7
        partner = AT_MOST - operator if operator <= AT_MOST else UNEQUAL if operator == UNEQUAL else NOTHING
        for slot in range(2 * first_bins[feature], 2 * first_bins[feature + 1]):
            usable[slot] &= (not distinct) & (comparisons[slot] >> OPERATOR_SHIFT & 7 == partner)
        for pair in range(len(menu.forbidden)):
            if menu.forbidden[pair, 0] == feature:
                other = menu.forbidden[pair, 1]
                for slot in range(2 * first_bins[other], 2 * first_bins[other + 1]):
                    usable[slot] = False
    return usable


@kernel
def _places_within(bins: Bins, menu: Menu, rows: Indices, slots: Indices) -> Indices:
    """The places in `rows` where all these slots hold."""
    places, count = np.zeros(len(rows), np.int64), len(rows)
    for place in range(count):
        places[place] = place
    for depth in range(len(slots)):
        feature, others = menu.comparisons[slots[depth]] >> FEATURE_SHIFT, slots[depth] % 2 == 1
        own = slots[depth] // 2 - menu.first_bins[feature]
        gap = menu.first_bins[feature + 1] - 1 - menu.first_bins[feature]
        low = 0 if menu.ordered[feature] and own != gap else own
        kept = 0
        for at in range(count):
            found = bins[np.uint64(rows[np.uint64(places[at])]), np.uint64(feature)]
            inside = (found >= low) & (found <= own)
            places[np.uint64(kept)] = places[at]
            kept += (not inside) & (found != gap) if others else inside
        count = kept
    return places[:count]


@summing_kernel
def _score_slots(menu: Menu, sums: Singles, usable: Mask, totals: Singles, sign: int, ridge: float) -> Floats:
    """Twice the fall in loss that each usable slot promises, were the base refitted too; else -1."""
    scores = np.zeros(len(sums))
    listed, count = np.zeros(len(sums), np.int64), 0
    for slot in range(len(sums)):
        excess = sums[slot, GRADIENT] * totals[0, HESSIAN] - sums[slot, HESSIAN] * totals[0, GRADIENT]
        agrees = usable[slot] & ((sign + menu.signs[slot]) * excess <= 0)
        scores[slot], listed[np.uint64(count)] = agrees - 1.0, slot
        count += agrees
    for lane in range(GRADIENT, totals.shape[1], 2):
        total = totals[0, lane + 1]
        if total > 0:  # else it is padding
            mean, inverse = totals[0, lane] / total, np.float32(1) / total
            floor = np.float32(ridge + 1e-5 * total)  # above the rounding error of the sums
            for at in range(count):
                own = np.uint64(listed[at])
                hessian = sums[own, np.uint64(lane + 1)]
                excess = sums[own, np.uint64(lane)] - hessian * mean
                scores[own] += excess * (excess / (hessian - hessian * inverse * hessian + floor))
    return scores


@kernel
def _sign_of(menu: Menu, slots: Indices) -> int:
    sign = 0
    for depth in range(len(slots)):
        sign += menu.signs[slots[depth]]
    return sign


@kernel
def _offer(leaders: Indices, scores: Floats, stem: Indices, slot: int, score: float) -> None:
    """Put the stem, with one more slot, in its place among the leaders, unless it is there already."""
    for leader in range(len(leaders)):
        shared = 0
        for theirs in range(len(stem) + 1):
            shared += leaders[leader, theirs] == slot
            for ours in range(len(stem)):
                shared += leaders[leader, theirs] == stem[ours]
        if shared > len(stem):
            return
    place = len(leaders) - 1
    while place > 0 and scores[place - 1] < score:
        scores[place] = scores[place - 1]
        for depth in range(len(stem) + 1):
            leaders[place, depth] = leaders[place - 1, depth]
        place -= 1
    scores[place], leaders[place, len(stem)] = score, slot
    for depth in range(len(stem)):
        leaders[place, depth] = stem[depth]


@kernel
def beam_search(
    bins: Bins,
    menu: Menu,
    rows: Indices,
    tallies: Singles,
    ridge: float,
    support: float,
    distinct: bool,
    beam: int,
    leaders: Indices,
) -> None:
    """Fill `leaders`, of shape (lengths, kept, lengths), with the slots of each length's best conjunctions.

    It comes filled with `NOTHING`, but for any single slots from which the search is to start. Each stem
    offers only its best slot for each feature and side, which keeps the beam varied.
    """
    width, first_bins = tallies.shape[1], menu.first_bins
    totals = np.zeros((1, width), np.float32)
    for place in range(len(rows)):
        for lane in range(0, width, SINGLE_LANES):
            add_lanes(totals, lane, tallies, place * width + lane, 1.0)
    for length in range(0 if leaders[0, 0, 0] == NOTHING else 1, len(leaders)):
        leading = np.zeros(leaders.shape[1])
        for rival in range(beam if length else 1):
            if length and leaders[length - 1, rival, 0] == NOTHING:
                break
            slots, stem = np.zeros(length, np.int64), np.zeros(length, np.int64)
            for depth in range(length):
                slots[depth] = leaders[length - 1, rival, depth]
                stem[depth] = menu.comparisons[slots[depth]]
            sign = _sign_of(menu, slots)
            places = _places_within(bins, menu, rows, slots)
            sums = sum_slots(bins, menu, rows, tallies, places)
            usable = usable_slots(menu, stem, sign, distinct, sums, len(places), support)
            scores = _score_slots(menu, sums, usable, totals, sign, ridge)
            for start in range(2 * bins.shape[1]):
                best = 2 * first_bins[start // 2] + start % 2
                for slot in range(best, 2 * first_bins[start // 2 + 1], 2):
                    best = slot if scores[np.uint64(slot)] > scores[np.uint64(best)] else best
                if scores[best] + 1e-30 > leading[-1]:  # an exact XOR scores 0 until its last condition
                    _offer(leaders[length], leading, slots, best, scores[best] + 1e-30)


@kernel
def best_addition(
    bins: Bins,
    menu: Menu,
    stem: Indices,
    covered: Mask,
    tallies: Singles,
    sign: int,
    distinct: bool,
    support: float,
) -> tuple[float, int, float]:
    """The summed cost of the rows that a stem covers, the comparison that lowers it most, and to what."""
    rows, places = np.zeros(len(covered), np.int64), np.zeros(len(covered), np.int64)
    count, whole = 0, 0.0
    for row in range(len(covered)):
        rows[row] = places[np.uint64(count)] = row
        count += covered[row]
        whole += tallies[row, COST] * covered[row]
    places = places[:count]
    sums = sum_slots(bins, menu, rows, tallies, places)
    usable = usable_slots(menu, stem, sign, distinct, sums, len(places), support)
    best, least = NOTHING, np.inf
    for slot in range(len(sums)):
        if usable[slot] and sums[slot, COST] < least:
            best, least = menu.comparisons[slot], sums[slot, COST]
    return whole, best, least
