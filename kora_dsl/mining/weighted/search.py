"""The beam search for promising conjunctions, on histograms of a sample of the rows.

Each sampled row brings a line of *tallies*: the constants below name its first places, and a gradient and
a Hessian follow for each logit. The line is padded to whole SIMD registers.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from kora_dsl.mining.jit import kernel, summing_kernel
from kora_dsl.mining.weighted.arrays import Bins, Codes, Floats, Indices, Mask, Singles
from kora_dsl.mining.weighted.conjunctions import AT_MOST, FEATURE_SHIFT, NOTHING, OPERATOR_SHIFT, UNEQUAL
from kora_dsl.mining.weighted.grid import Menu

ROWS, SUPPORT, GRADIENT, HESSIAN = range(4)
LANES = 4


@intrinsic  # type: ignore[untyped-decorator]
def _add_lanes(typing_context: Any, target: Any, target_at: Any, source: Any, source_at: Any) -> Any:
    """Add `LANES` floats of `source` to those of `target` in one instruction. Offsets are flat."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def lanes(place: int) -> Any:
            array = context.make_array(signature.args[place])(context, builder, arguments[place])
            vector = ir.VectorType(ir.FloatType(), LANES)
            return builder.bitcast(builder.gep(array.data, [arguments[place + 1]]), vector.as_pointer())

        total = builder.fadd(builder.load(lanes(0), align=4), builder.load(lanes(2), align=4))
        builder.store(total, lanes(0), align=4)

    return types.void(target, types.int64, source, types.int64), generate


@kernel
def draw_sample(
    groups: Codes,
    labels: Codes,
    weights: Floats,
    counts: Floats,
    chances: Floats,
    size: int,
    phase: float,
) -> tuple[Indices, Singles]:
    """About `size` rows, the misjudged and the doubtful first, and their tallies, weighted back.

    `chances` has shape (groups, classes). Another `phase`, from 0 to 1, draws other rows.
    """
    classes = chances.shape[1]
    first = 1 if classes == 2 else 0
    urgency, total = np.zeros(len(groups)), 0.0
    for row in range(len(groups)):
        miss = 1 - chances[groups[row], labels[row]]
        urgency[row] = weights[row] * (miss + 1e-4)
        total += urgency[row]
    stride = total / size
    for _ in range(2):  # no row is drawn twice, so share out what the most urgent ones leave over
        total = 0.0
        for row in range(len(groups)):
            total += min(urgency[row], stride)
        stride = total / size
    rows, drawn, passed = np.zeros(len(groups), np.int64), 0, phase * stride
    for row in range(len(groups)):
        passed += min(urgency[row], stride)
        rows[drawn] = row
        taken = passed >= stride and urgency[row] > 0
        drawn += taken
        passed -= stride * taken
    width = (GRADIENT + 2 * (classes - first) + LANES - 1) // LANES * LANES
    tallies = np.zeros((drawn, width), np.float32)
    for place in range(drawn):
        row = rows[place]
        boost = max(1.0, stride / urgency[row])
        tallies[place, ROWS], tallies[place, SUPPORT] = 1, counts[row] * boost
        for label in range(first, classes):
            chance, lane = chances[groups[row], label], 2 * (label - first)
            tallies[place, GRADIENT + lane] = weights[row] * boost * (chance - (label == labels[row]))
            tallies[place, HESSIAN + lane] = weights[row] * boost * chance * (1 - chance)
    return rows[:drawn], tallies


@kernel
def sum_slots(bins: Bins, menu: Menu, rows: Indices, tallies: Singles, places: Indices) -> Singles:
    """Shape (tallies, slots): the sums over the rows that each slot holds on, among `rows[places]`."""
    first_bins, width = menu.first_bins, tallies.shape[1]
    bin_count = first_bins[-1]
    sums = np.zeros((width, 2 * bin_count), np.float32)
    for block in range(0, width, LANES):
        histogram = np.zeros((bin_count, LANES), np.float32)
        for place in places:
            row = rows[place]
            for feature in range(bins.shape[1]):
                at = (first_bins[feature] + bins[row, feature]) * LANES
                _add_lanes(histogram, at, tallies, place * width + block)
        for feature in range(bins.shape[1]):
            start, gap = first_bins[feature], first_bins[feature + 1] - 1
            carried = np.float32(menu.ordered[feature])
            for lane in range(LANES):
                present = np.float32(0)
                for own in range(start, gap):
                    sums[block + lane, 2 * own] = histogram[own, lane] + carried * present
                    present += histogram[own, lane]
                for own in range(start, gap):
                    sums[block + lane, 2 * own + 1] = present - sums[block + lane, 2 * own]
                sums[block + lane, 2 * gap], sums[block + lane, 2 * gap + 1] = histogram[gap, lane], present
    return sums


@kernel
def open_slots(menu: Menu, conjunction: Indices, sign: int, distinct: bool) -> Mask:
    """The slots that may join a conjunction whose points must have this sign, or either if it is 0.

    A feature may come twice only as the two ends of an interval, and not at all if `distinct`.
    """
    is_open = np.zeros(len(menu.comparisons), np.bool_)
    for slot in range(len(is_open)):
        is_open[slot] = (menu.comparisons[slot] != NOTHING) & (menu.signs[slot] * sign >= 0)
    for comparison in conjunction:
        feature, operator = comparison >> FEATURE_SHIFT, comparison >> OPERATOR_SHIFT & 7
        partner = AT_MOST - operator if operator <= AT_MOST else UNEQUAL if operator == UNEQUAL else NOTHING
        for slot in range(2 * menu.first_bins[feature], 2 * menu.first_bins[feature + 1]):
            is_open[slot] &= not distinct and menu.comparisons[slot] >> OPERATOR_SHIFT & 7 == partner
        for pair in range(len(menu.forbidden)):
            if menu.forbidden[pair, 0] == feature:
                other = menu.forbidden[pair, 1]
                for slot in range(2 * menu.first_bins[other], 2 * menu.first_bins[other + 1]):
                    is_open[slot] = False
    return is_open


@summing_kernel
def score_slots(sums: Singles, totals: Singles, ridge: float) -> Singles:
    """Twice the fall in loss that each slot's rows promise, were the base points fitted along with them."""
    scores = np.zeros(sums.shape[1], np.float32)
    for lane in range(GRADIENT, len(totals), 2):
        if totals[lane + 1] <= 0:
            continue
        gradients, hessians = sums[lane], sums[lane + 1]
        mean, inverse = totals[lane] / totals[lane + 1], np.float32(1) / totals[lane + 1]
        floor = np.float32(ridge + 1e-5 * totals[lane + 1])  # above the rounding error of the sums
        for slot in range(len(scores)):
            excess, hessian = gradients[slot] - hessians[slot] * mean, hessians[slot]
            scores[slot] += excess * excess / (hessian - hessian * hessian * inverse + floor)
    return scores


@kernel
def _places_within(bins: Bins, menu: Menu, rows: Indices, slots: Indices) -> Indices:
    """The places in `rows` where all these slots hold."""
    places, count = np.arange(len(rows)), len(rows)
    for slot in slots:
        feature = menu.comparisons[slot] >> FEATURE_SHIFT
        own = slot // 2 - menu.first_bins[feature]
        gap = menu.first_bins[feature + 1] - 1 - menu.first_bins[feature]
        low = 0 if menu.ordered[feature] and own != gap else own
        kept = 0
        for place in places[:count]:
            found = bins[rows[place], feature]
            inside = (found >= low) & (found <= own)
            places[kept] = place
            kept += (not inside) & (found != gap) if slot % 2 else inside
        count = kept
    return places[:count]


@kernel
def _offer(leaders: Indices, scores: Floats, parent: Indices, slot: int, score: float) -> None:
    """Put the parent, with one more slot, in its place among the leaders, unless it is there already."""
    for leader in range(len(leaders)):
        shared = 0
        for theirs in leaders[leader]:
            shared += theirs == slot
            for ours in parent:
                shared += theirs == ours
        if shared > len(parent):
            return
    place = len(leaders) - 1
    while place > 0 and scores[place - 1] < score:
        scores[place] = scores[place - 1]
        for depth in range(len(parent) + 1):
            leaders[place, depth] = leaders[place - 1, depth]
        place -= 1
    scores[place], leaders[place, len(parent)] = score, slot
    for depth in range(len(parent)):
        leaders[place, depth] = parent[depth]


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

    It comes filled with `NOTHING`, but for any single slots from which the search is to start.
    """
    totals = np.zeros(tallies.shape[1], np.float32)
    for place in range(len(rows)):
        for block in range(0, len(totals), LANES):
            _add_lanes(totals, block, tallies, place * len(totals) + block)
    for length in range(0 if leaders[0, 0, 0] == NOTHING else 1, len(leaders)):
        best_scores = np.zeros(leaders.shape[1])
        for rival in range(beam if length else 1):
            parent = leaders[length - 1, rival, :length]
            if length and parent[0] == NOTHING:
                break
            conjunction, sign = np.zeros(length, np.int64), 0
            for depth in range(length):
                conjunction[depth] = menu.comparisons[parent[depth]]
                sign += menu.signs[parent[depth]]
            places = _places_within(bins, menu, rows, parent)
            sums = sum_slots(bins, menu, rows, tallies, places)
            scores = score_slots(sums, totals, ridge)
            is_open = open_slots(menu, conjunction, sign, distinct)
            for slot in range(len(scores)):
                narrows = (sums[ROWS, slot] > 0) & (sums[ROWS, slot] < len(places))
                excess = sums[GRADIENT, slot] * totals[HESSIAN] - sums[HESSIAN, slot] * totals[GRADIENT]
                agrees = (sign + menu.signs[slot]) * excess <= 0
                usable = is_open[slot] & narrows & agrees & (sums[SUPPORT, slot] >= support)
                scores[slot] = scores[slot] + np.float32(1e-30) if usable else np.float32(0)
            for feature in range(bins.shape[1]):
                for side in range(2):
                    best, best_score = NOTHING, np.float32(best_scores[-1])
                    for slot in range(
                        2 * menu.first_bins[feature] + side, 2 * menu.first_bins[feature + 1], 2
                    ):
                        if scores[slot] > best_score:
                            best, best_score = slot, scores[slot]
                    if best != NOTHING:
                        _offer(leaders[length], best_scores, parent, best, best_score)
