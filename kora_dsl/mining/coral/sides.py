"""Tries every side that could be added to a box, given the histogram of its rows.

The slots of all axes lie end to end: axis `a` has `starts[a]:starts[a + 1]`, and its last is for gaps.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.coral.axes import CLOSED, FALLING, NAMES, RISING, RUNS
from kora_dsl.mining.coral.boxes import ANY_AXIS, RANK_WIDTH, Bytes, Floats, Integers, add_side
from kora_dsl.mining.coral.histograms import COVERED, FOREIGN, REMAINING, Sides
from kora_dsl.mining.coral.significance import SHARPENING, Goal, beats_chance, fits_by_luck, log_choose
from kora_dsl.mining.jit import borrowed, helper, kernel

Rank = tuple[float, float, float, float, float, float]
"""Of a regularity: steps of relaxation, minus its share of the remaining rows, length, foreign share,
comparisons, and minus its share of all own rows."""

# A row of `Scratch.found`: the `log_tests` of an axis's best regularity, then what describes its best child.
_LOG_TESTS, _CHILD_RANK, _CHILD_LOG_TESTS, _CHILD_OWN = range(4)
_FOREIGN_STEP = 0.02
_ROUNDING = 1e-12
_CAUTION = 8.0  # how much a child's foreign share counts against it


class Constraints(NamedTuple):
    """Which boxes there are."""

    shapes: Bytes
    tries: Floats
    clashes: Integers
    """The pairs of axes that may not share a box, each in both orders."""
    shortest: int
    log_tests: Floats
    """For each length from 1, of choosing it and the features."""


class Scratch(NamedTuple):
    shapes: Bytes
    order: Integers
    keys: Floats
    buckets: Integers
    sums: Floats
    found: Floats
    chosen: Bytes
    """The slots of each axis's best regularity, and then those of its best child."""


def new_scratch(axes: int, widest: int, slots: int) -> Scratch:
    return Scratch(
        np.empty(axes, np.uint8),
        np.empty(widest, np.int64),
        np.empty(slots),
        np.empty(3 * widest, np.int64),
        np.zeros((widest + 1, 3)),
        np.empty((axes, 4)),
        np.empty((2, slots), np.uint8),
    )


@kernel
def add_sides(
    histograms: Floats,
    goal: Goal,
    constraints: Constraints,
    scratch: Scratch,
    sides: Sides,
    parents: Integers,
    places: Integers,
) -> None:
    """OUT: each parent with one more side, at its row of `places`.

    The first is its best regularity. The others are its best children to grow on, one to an axis.
    """
    histograms, scratch, (records, admitted, starts) = borrowed((histograms, scratch, sides))
    shapes, clashes, found = scratch.shapes, constraints.clashes, scratch.found
    for at in range(len(parents)):
        parent, log_tests = records[parents[at]], 0.0
        for axis in range(len(shapes)):
            is_open = parent.next_axis == ANY_AXIS or parent.next_axis == axis
            shapes[axis], found[axis, _CHILD_RANK] = constraints.shapes[axis] if is_open else CLOSED, math.inf
        for place in range(parent.length):
            side = records[parent.sides[place]]
            log_tests += side.log_tests
            shapes[side.axis] = CLOSED
            for pair in range(len(clashes)):
                if clashes[pair, 0] == side.axis:
                    shapes[clashes[pair, 1]] = CLOSED
        length, log_tests = parent.length + 1, log_tests + constraints.log_tests[parent.length]
        # A side that the spec's `length` does not demand is optional, and must sharpen the parent.
        demand = log_tests, length * 1.0, length > constraints.shortest, places.shape[1] > 1
        best_axis, best = 0, (math.inf, 0.0, 0.0, 0.0, 0.0, 0.0)
        for axis in range(len(shapes)):
            if shapes[axis] != CLOSED:
                start, size = starts[axis], starts[axis + 1] - starts[axis] - 1
                occupied = _accumulate(histograms[at], start, size, shapes[axis], scratch)
                layout = size, occupied, shapes[axis], constraints.tries[axis]
                runs, best = _best_runs(scratch.sums, layout, goal, demand, best, found[axis])
                best_axis = axis if runs[0][0] < runs[0][1] else best_axis
                for way in range(2):
                    _mark(
                        histograms[at], start, size, occupied, scratch.order, runs[way], scratch.chosen[way]
                    )
        for way in range(places.shape[1]):
            box, axis, rank = records[places[at, way]], best_axis, best
            box.own_share = -best[1] * (length >= constraints.shortest)
            box.log_tests = found[axis, _LOG_TESTS]
            if way:
                for other in range(len(found)):
                    if other == 0 or found[other, _CHILD_RANK] < found[axis, _CHILD_RANK]:
                        axis = other
                rank = found[axis, _CHILD_RANK], 0.0, 0.0, 0.0, 0.0, 0.0
                box.own_share, box.log_tests = found[axis, _CHILD_OWN], found[axis, _CHILD_LOG_TESTS]
                found[axis, _CHILD_RANK] = math.inf
            if rank[0] == math.inf:
                box.own_share = 0.0
                continue
            for entry in range(RANK_WIDTH):
                box.rank[entry] = rank[entry]
            box.is_sharp = length == constraints.shortest
            slots = scratch.chosen[1 if way else 0, starts[axis] : starts[axis + 1]]
            add_side(records, admitted, parents[at], axis, slots, places[at, way])


@helper
def _accumulate(histogram: Floats, start: int, size: int, shape: int, scratch: Scratch) -> int:
    """OUT: an axis's slots in `order`, and their running `sums`. Returns the count, less any empty names.

    Grades keep their order. Names with the highest own share come first, and those with no rows last.
    """
    order, sums = scratch.order, scratch.sums
    for place in range(size + 1):
        order[place] = start + place
    occupied = _sort_names(histogram, start, size, scratch) if shape == NAMES else size
    own = covered = foreign = 0.0
    for place in range(size + 1):
        slot = np.uint64(order[place])
        sums[place + 1, REMAINING] = own = own + histogram[REMAINING, slot]
        sums[place + 1, COVERED] = covered = covered + histogram[COVERED, slot]
        sums[place + 1, FOREIGN] = foreign = foreign + histogram[FOREIGN, slot]
    return occupied


@helper
def _sort_names(histogram: Floats, start: int, size: int, scratch: Scratch) -> int:
    """OUT: `order`, by a bucket sort that an insertion sort completes. Returns how many names have rows."""
    order, keys, ends, occupied = scratch.order, scratch.keys, scratch.buckets, size
    for bucket in range(3 * size + 2):
        ends[bucket] = 0
    for slot in range(start, start + size):
        own, foreign = histogram[REMAINING, slot], histogram[FOREIGN, slot]
        weight = own + foreign + histogram[COVERED, slot]
        keys[slot] = size * (foreign / (own + foreign) if own > 0 else 1 + foreign / weight if weight else 3)
        ends[np.uint64(keys[slot]) + np.uint64(1)] += 1
        occupied -= weight == 0
    for bucket in range(3 * size):
        ends[bucket + 1] += ends[bucket]
    for slot in range(start, start + size):
        order[ends[np.uint64(keys[slot])]] = slot
        ends[np.uint64(keys[slot])] += 1
    for end in range(1, size):
        place, slot = end, order[end]
        while place and keys[order[place - 1]] > keys[slot]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = slot
    return occupied


@helper
def _mark(
    histogram: Floats,
    start: int,
    size: int,
    occupied: int,
    order: Integers,
    run: tuple[int, int],
    chosen: Bytes,
) -> None:
    """OUT: 1 in `chosen` for the slots of the run, and 0 for the axis's others."""
    low, high = run
    for place in range(size + 1):
        chosen[order[place]] = low <= place < high
    # Names with no rows in the box go with the unlisted values, so that the printed list is short.
    unlisted = start + size - 1
    has_unlisted = (
        histogram[REMAINING, unlisted] + histogram[COVERED, unlisted] + histogram[FOREIGN, unlisted] > 0
    )
    if high < size and (chosen[unlisted] > 0 if has_unlisted else high < occupied < 2 * high):
        for place in range(occupied, size):
            chosen[order[place]] = 1


@helper
def _best_runs(
    sums: Floats,
    layout: tuple[int, int, int, float],
    goal: Goal,
    demand: tuple[float, float, bool, bool],
    best: Rank,
    found: Floats,
) -> tuple[tuple[tuple[int, int], tuple[int, int]], Rank]:
    """Try each run `low:high` of the summed slots. OUT: the axis's row of `found`.

    Gives the runs of the best regularity, if it beats `best`, and of the best child; and the best rank now.
    """
    (size, occupied, shape, tries), (parent_log_tests, length, is_optional, is_growing) = layout, demand
    best_run = child_run = 0, 0
    has_gaps = False
    for role in range(3):
        has_gaps |= sums[size + 1, role] > sums[size, role]
    parent_own = sums[size + 1, REMAINING] / goal.remaining
    parent_foreign = sums[size + 1, FOREIGN] / goal.foreign
    for low in range(0, size + 1, size if shape == NAMES else 1):
        for high in range(size + (low == size), low, -1):
            remaining = sums[high, REMAINING] - sums[low, REMAINING]
            own = remaining / goal.remaining
            foreign = (sums[high, FOREIGN] - sums[low, FOREIGN]) / goal.foreign
            is_beaten = not is_growing and best[0] == 0 and own < -best[1]
            if own <= 0 or own < goal.least_own - _ROUNDING or is_beaten:
                break
            cost = _comparisons(shape, low, high, size, occupied, has_gaps)
            if cost == 0:
                continue
            covered = sums[high, COVERED] - sums[low, COVERED]
            of_all_own = (remaining + covered) / (goal.remaining + goal.covered)
            rank, child_rank = best, math.inf
            leads = foreign <= goal.relaxed_foreign + _ROUNDING and min(own, of_all_own) > foreign + _ROUNDING
            leads = leads and (not is_optional or foreign * parent_own < SHARPENING * own * parent_foreign)
            if leads:
                relaxation = max(0.0, np.ceil((foreign - goal.strict_foreign - _ROUNDING) / _FOREIGN_STEP))
                rank = relaxation, -own, length, foreign, cost * 1.0, -of_all_own
                leads = _ranks_before(rank, best)
            if is_growing:
                child_rank = cost * 1e-9 - (own - foreign) / math.sqrt(own + _CAUTION * foreign)
            if not leads and child_rank >= found[_CHILD_RANK]:
                continue
            if low == size or high - low == size:
                log_tests = math.log(2)
            elif shape == NAMES:
                log_tests = log_choose(occupied * 1.0, cost * 1.0) + math.log(2) * (2 * cost < occupied)
            else:
                log_tests = math.log(2 * tries if cost == 1 else tries * tries)
            if fits_by_luck(own, foreign, parent_own, parent_foreign, log_tests, goal):
                continue
            if child_rank < found[_CHILD_RANK]:
                child_run = low, high
                found[_CHILD_RANK], found[_CHILD_LOG_TESTS], found[_CHILD_OWN] = child_rank, log_tests, own
            if leads and beats_chance(own, foreign, of_all_own, parent_log_tests + log_tests, goal):
                best_run, found[_LOG_TESTS], best = (low, high), log_tests, rank
    return (best_run, child_run), best


@helper
def _comparisons(shape: int, low: int, high: int, size: int, occupied: int, has_gaps: bool) -> int:
    """What a run costs to print, or 0 if it is not allowed."""
    if low == size or high - low == size:  # `is missing` and `is present`
        return 1 if has_gaps and shape <= RUNS else 0
    if shape == NAMES:
        return min(high, occupied - high) if high < occupied else 1 if high == 1 else 0
    if (shape == RISING and high < size) or (shape == FALLING and low > 0):
        return 0
    return (low > 0) + (high < size)


@helper
def _ranks_before(rank: Rank, other: Rank) -> bool:
    for place in range(len(rank)):
        if rank[place] != other[place]:
            return rank[place] < other[place]
    return False
