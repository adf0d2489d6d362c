"""Tries every side that could be added to a box, given the histogram of its rows."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.mining.coral.axes import CLOSED, FALLING, NAMES, RISING, RUNS, Bytes, Space
from kora_dsl.mining.coral.rows import COVERED, FOREIGN, REMAINING, Boxes, Rows, fill_histogram, find_inside
from kora_dsl.mining.coral.significance import SHARPENING, Goal, beats_chance, log_choose, luck_deficit
from kora_dsl.mining.jit import borrowed, helper, kernel
from kora_dsl.table.observations import Floats, Indices

Rank = tuple[float, ...]
"""Less is better. Of a regularity: steps of relaxation, minus its share of the remaining rows, length,
foreign share, comparisons, and minus its share of all own rows. A child has minus its promise first."""
NO_RANK = math.inf, 0.0, 0.0, 0.0, 0.0, 0.0
REGULARITY, CHILD = range(2)
ANY_AXIS = -1

_FOREIGN_STEP = 0.02
_ROUNDING = 1e-12
_CAUTION = 8.0  # how much a child's foreign share counts against it
_EVIDENCE_PER_NAME = 3.0  # about the most that a list gains on chance by dropping one


class Scratch(NamedTuple):
    inside: NDArray[np.uint32]
    axes: NDArray[np.uint64]
    histogram: Floats
    order: Indices
    keys: Floats
    buckets: Indices
    sums: Floats


def new_scratch(space: Space, rows: Rows) -> Scratch:
    return Scratch(
        np.empty(len(rows.roles), np.uint32),
        np.empty(len(space.shapes), np.uint64),
        np.empty((3, space.starts[-1])),
        np.empty(space.widest, np.intp),
        np.empty(space.widest),
        np.empty(3 * space.widest, np.intp),
        np.zeros((space.widest + 1, 3)),
    )


@kernel
def try_sides(
    problem: tuple[Rows, Space, Goal, Rank],
    parents: Boxes,
    only_on: Indices,
    is_growing: bool,
    scratch: Scratch,
    found: Floats,
    chosen: Bytes,
) -> None:
    """OUT: the best side's rank and `log_tests` in `found[parent, kind, axis]`, and its slots in `chosen`.

    A regularity must beat the given rank, and those on the parent's earlier axes.
    """
    (rows, space, goal, to_beat), parents, scratch = borrowed((problem, parents, scratch))
    for at in range(len(found)):
        length, best = parents.starts[at + 1] - parents.starts[at] + 1, to_beat
        demand = space.log_tests[length - 1] + parents.log_tests[at], length, space.shortest, is_growing
        axes = scratch.axes[: _open_axes(space, parents, at, only_on[at], scratch.axes)]
        inside = scratch.inside[: find_inside(rows, parents, at, scratch.inside)]
        fill_histogram(rows, inside, axes, space.starts, scratch.histogram)
        for axis in axes:
            start, stop, shape = space.starts[axis], space.starts[axis + np.uint64(1)], space.shapes[axis]
            occupied = _accumulate(scratch.histogram[:, start:stop], shape, goal, scratch)
            layout = stop - start - 1, occupied, shape, space.tries[axis]
            for kind, side in enumerate(_best_runs(scratch.sums, layout, goal, demand, best)):
                rank, low, high, log_tests = side
                if low < high:
                    best = rank if kind == REGULARITY else best
                    for place, value in enumerate((*rank, log_tests)):
                        found[at, kind, axis, place] = value
                    _mark(scratch.order, occupied, low, high, chosen[at, kind, start:stop])


@helper
def _open_axes(space: Space, boxes: Boxes, box: int, only_on: int, axes: NDArray[np.uint64]) -> int:
    """OUT: the `axes` on which the box may get another side. Returns their count."""
    for axis in range(len(axes)):
        axes[axis] = space.shapes[axis] != CLOSED and (only_on < 0 or only_on == axis)
    for axis in boxes.axes[boxes.starts[box] : boxes.starts[box + 1]]:
        axes[axis] = False
        for pair in range(len(space.clashes)):
            if space.clashes[pair, 0] == axis:
                axes[space.clashes[pair, 1]] = False
    count = 0
    for axis in range(len(axes)):  # from marks to a list
        if axes[axis]:
            axes[count] = axis
            count += 1
    return count


@helper
def _accumulate(histogram: Floats, shape: int, goal: Goal, scratch: Scratch) -> int:
    """OUT: an axis's slots in `order`, and their running `sums`. Returns the count, less any empty names.

    Grades keep their order. Names with the highest own share come first, and those with no rows last.
    """
    order, sums, size = scratch.order, scratch.sums, histogram.shape[1] - 1
    for place in range(size + 1):
        order[place] = place
    occupied = (
        _sort_names(histogram, size, goal.remaining / goal.foreign, scratch) if shape == NAMES else size
    )
    own = covered = foreign = 0.0
    for place in range(size + 1):
        slot = np.uint64(order[place])
        sums[place + 1, REMAINING] = own = own + histogram[REMAINING, slot]
        sums[place + 1, COVERED] = covered = covered + histogram[COVERED, slot]
        sums[place + 1, FOREIGN] = foreign = foreign + histogram[FOREIGN, slot]
    return occupied


@helper
def _sort_names(histogram: Floats, size: int, scale: float, scratch: Scratch) -> int:
    """OUT: `order`, by a bucket sort that an insertion sort completes. Returns how many names have rows."""
    order, keys, ends, occupied = scratch.order, scratch.keys, scratch.buckets, size
    for bucket in range(3 * size + 2):
        ends[bucket] = 0
    for slot in range(size):
        own, foreign = histogram[REMAINING, slot], histogram[FOREIGN, slot] * scale  # so that keys spread out
        weight = own + foreign + histogram[COVERED, slot] * (own == 0)
        keys[slot] = size * (foreign / (weight + (weight == 0)) + (own == 0) + 2 * (weight == 0))
        occupied -= weight == 0
    for slot in range(size):
        ends[np.uint64(keys[slot]) + np.uint64(1)] += 1
    for bucket in range(3 * size):
        ends[bucket + 1] += ends[bucket]
    for slot in range(size):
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
def _mark(order: Indices, occupied: int, low: int, high: int, chosen: Bytes) -> None:
    """OUT: 1 in `chosen` for the slots of the run, and 0 for the axis's others."""
    size = len(chosen) - 1
    for place in range(size + 1):
        chosen[order[place]] = low <= place < high
    # Names with no rows in the box go with the unlisted values, so that the printed list is short.
    has_unlisted = order[size - 1] != size - 1
    if high < occupied < size and (chosen[size - 1] > 0 if has_unlisted else occupied < 2 * high):
        for place in range(occupied, size):
            chosen[order[place]] = 1


@helper
def _best_runs(
    sums: Floats,
    layout: tuple[int, int, int, float],
    goal: Goal,
    demand: tuple[float, int, int, bool],
    to_beat: Rank,
) -> tuple[tuple[Rank, int, int, float], ...]:
    """The best regularity and child among the runs of summed slots: their rank, low, high, `log_tests`."""
    (size, occupied, shape, tries), (parent_log_tests, length, shortest, is_growing) = layout, demand
    best, child = (to_beat, 0, 0, 0.0), (NO_RANK, 0, 0, 0.0)
    (all_own, _, all_foreign), (present_own, _, present_foreign) = sums[size + 1], sums[size]
    parent_own, parent_foreign = all_own / goal.remaining, all_foreign / goal.foreign
    has_gaps = all_own > present_own or all_foreign > present_foreign
    for low in range(0, size + 1, size if shape == NAMES else 1):
        skip_to = size + 1
        for high in range(size + (low == size), low, -1):
            if high > skip_to:
                continue
            remaining = sums[high, REMAINING] - sums[low, REMAINING]
            own = remaining / goal.remaining
            foreign = (sums[high, FOREIGN] - sums[low, FOREIGN]) / goal.foreign
            is_beaten = best[0][0] == 0 and own < -best[0][1]
            if own <= 0 or own < goal.least_own - _ROUNDING or (is_beaten and not is_growing):
                break
            cost = _comparisons(shape, low, high, size, occupied, has_gaps)
            if cost == 0:
                continue
            promise = (own - foreign) / math.sqrt(own + _CAUTION * foreign) - cost * 1e-9 if is_growing else 0
            is_promising = is_growing and -promise < child[0][0]
            if not is_promising and (is_beaten or foreign > goal.relaxed_foreign + _ROUNDING):
                continue
            covered = sums[high, COVERED] - sums[low, COVERED]
            of_all_own = (remaining + covered) / (goal.remaining + goal.covered)
            relaxation = max(0.0, np.ceil((foreign - goal.strict_foreign - _ROUNDING) / _FOREIGN_STEP))
            rank = relaxation, -own, length * 1.0, foreign, cost * 1.0, -of_all_own
            # A side that the spec's `length` does not demand must sharpen the parent.
            is_sharp = length > shortest and foreign * parent_own < SHARPENING * own * parent_foreign
            leads = foreign <= goal.relaxed_foreign + _ROUNDING and min(own, of_all_own) > foreign + _ROUNDING
            leads = leads and (length == shortest or is_sharp) and rank < best[0]
            if not leads and not is_promising:
                continue
            if low == size or high - low == size:
                log_tests = math.log(2)
            elif shape == NAMES:
                log_tests = log_choose(occupied * 1.0, cost * 1.0) + math.log(2) * (2 * cost < occupied)
            else:
                log_tests = math.log(2 * tries if cost == 1 else tries * tries)
            deficit = luck_deficit(own, foreign, parent_own, parent_foreign, log_tests, goal)
            if deficit > 0:
                skip_to = high - 1 - int(deficit / _EVIDENCE_PER_NAME)
                continue
            if is_promising:
                child = (-promise, -own, 0.0, 0.0, 0.0, 0.0), low, high, log_tests
            if leads and beats_chance(own, foreign, of_all_own, parent_log_tests + log_tests, goal):
                best = rank, low, high, log_tests
    return best, child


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
