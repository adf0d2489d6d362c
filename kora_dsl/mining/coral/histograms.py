"""Finds the rows in a box, adds up their weights by slot, and draws samples."""

from __future__ import annotations

import threading
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from kora_dsl.mining.bits import WORD_BITS, Bitsets, set_bits
from kora_dsl.mining.coral.boxes import ANY_AXIS, Bytes, Floats, Integers, Records
from kora_dsl.mining.coral.significance import SHARPENING
from kora_dsl.mining.jit import borrowed, helper, kernel

Indices = NDArray[np.uint32]
"""Of rows. They are unsigned so that no kernel tests them for wrapping."""
Sides = tuple[Records, Bytes, Integers]
"""The boxes' records, the slots that each side admits, and each axis's first slot."""

REMAINING, COVERED, FOREIGN = range(3)
"""The roles of rows."""
NO_SIDE = cast(int, np.int64(-1))  # a plain -1 would make numba compile the callee again, for that literal
_CACHED_WORDS = 1_000_000


class Subset(NamedTuple):
    """The listed `rows` of a table: either own ones or foreign ones."""

    slots: NDArray[Any]
    """Flat, so that one compiled kernel reads a table by row or by axis."""
    row_step: int
    axis_step: int
    weights: Floats
    roles: Bytes
    rows: Indices
    first_role: int


class Cache(NamedTuple):
    """Of one subset, since a search keeps meeting the same sides and boxes. Each key has one place."""

    side_keys: Bitsets
    side_rows: Bitsets
    """Bit `i` is for the subset's `rows[i]`."""
    box_keys: Bitsets
    histograms: Floats
    """Shape (boxes, the subset's roles, slots)."""
    joint: Bitsets
    inside: Indices
    """These two are scratch."""


class CachedSubset(threading.local):
    """Each thread has its own cache."""

    def __init__(
        self, slots: NDArray[Any], weights: Floats, roles: Bytes, rows: Indices, role: int, width: int
    ) -> None:
        row_step, axis_step = (stride // slots.itemsize for stride in slots.strides)
        self.subset = Subset(slots.ravel("K"), row_step, axis_step, weights, roles, rows, role)
        # Foreign rows serve for the whole class, and own rows change their roles with every regularity.
        most, role_count = (4096, 1) if role == FOREIGN else (256, 2)
        words = -(-len(rows) // WORD_BITS)
        sides, boxes = (
            1 + min(most, len(rows), _CACHED_WORDS // max(1, size)) for size in (words, role_count * width)
        )
        self.cache = Cache(
            np.zeros(sides, np.uint64),
            np.empty((sides, words), np.uint64),
            np.zeros(boxes, np.uint64),
            np.empty((boxes, role_count, width)),
            np.empty(words, np.uint64),
            np.empty(len(rows), np.uint32),
        )


@kernel
def fill_histograms(
    subset: Subset, cache: Cache, sides: Sides, boxes: Integers, step: int, histograms: Floats
) -> None:
    """OUT: the weight of each box's rows at `histograms[box, role, slot]`, on the axes where it may grow.

    A cached histogram serves only for the same `step`.
    """
    subset, cache, sides, histograms = borrowed((subset, cache, sides, histograms))
    records, _, starts = sides
    slots, axis_step = subset.slots, np.uint64(subset.axis_step)  # unsigned: no test for wrapping
    for place in range(len(boxes)):
        box, histogram = boxes[place], histograms[place]
        only = records[box].next_axis
        first, stop = (0, len(starts) - 1) if only == ANY_AXIS else (only, only + 1)
        key = records[box].key + np.uint64(step * len(starts) + only + 2)
        entry = key % np.uint64(len(cache.box_keys))
        source, target = cache.histograms[entry], histogram[subset.first_role :]
        if cache.box_keys[entry] != key:
            cache.box_keys[entry], source, target = key, target, source
            for row in cache.inside[: find_inside(subset, cache, sides, box, NO_SIDE)]:
                by_slot, weight = histogram[subset.roles[row]], subset.weights[row]
                cell = np.uint64(row * subset.row_step + first * subset.axis_step)
                for _ in range(first, stop):
                    by_slot[slots[cell]] += weight
                    cell += axis_step
        for role in range(cache.histograms.shape[1]):
            for slot in range(np.uint64(starts[first]), np.uint64(starts[stop])):
                target[role, slot] = source[role, slot]


@kernel
def keep_sharp(
    subsets: tuple[Subset, Subset], caches: tuple[Cache, Cache], sides: Sides, ranked: Integers, wanted: int
) -> int:
    """Bring to the front of `ranked` the first so many boxes that every side sharpens, and count them."""
    subsets, caches, sides = borrowed((subsets, caches, sides))
    kept = 0
    for place in ranked:
        box, own, foreign = sides[0][place], 0.0, 0.0
        # First the whole box, and then without each side but the last, which `add_sides` has tested.
        for left_out in range(NO_SIDE, NO_SIDE if box.is_sharp else box.length - 1):
            wider_own = wider_foreign = 0.0
            for which in range(2):
                subset, cache = subsets[which], caches[which]
                for row in cache.inside[: find_inside(subset, cache, sides, place, left_out)]:
                    wider_own += subset.weights[row] * (subset.roles[row] == REMAINING)
                    wider_foreign += subset.weights[row] * which
            if left_out == NO_SIDE:
                own, foreign = wider_own, wider_foreign
            elif foreign * wider_own >= SHARPENING * own * wider_foreign:
                break
        else:
            box.is_sharp, ranked[kept] = 1, place
            kept += 1
            if kept == wanted:
                break
    return kept


@kernel
def find_inside(subset: Subset, cache: Cache, sides: Sides, box: int, left_out: int) -> int:
    """OUT: the box's rows, at the start of `cache.inside`. Returns their count. One side may be left out."""
    subset, cache, (records, admitted, starts) = borrowed((subset, cache, sides))
    joint, rows = cache.joint, subset.rows
    for word in range(len(joint)):
        joint[word] = ~np.uint64(0) >> np.uint64(-len(rows) % WORD_BITS if word == len(joint) - 1 else 0)
    for place in range(records[box].length):
        if place != left_out:
            side = records[box].sides[place]
            key, axis = records[side].side_key, records[side].axis
            entry = key % np.uint64(len(cache.side_keys))
            side_rows = cache.side_rows[entry]
            if cache.side_keys[entry] != key:
                cache.side_keys[entry] = key
                _mark_admitted(subset, axis, starts[axis], admitted[side], side_rows)
            for word in range(len(joint)):
                joint[word] &= side_rows[word]
    count = 0
    for word in range(len(joint)):
        for member in set_bits(joint[word], word):
            cache.inside[np.uint64(count)] = rows[np.uint64(member)]
            count += 1
    return count


@helper
def _mark_admitted(subset: Subset, axis: int, start: int, admitted: Bytes, marks: Bitsets) -> None:
    """OUT: `marks`, the rows that one side admits."""
    column = subset.slots[axis * subset.axis_step :]
    for word in range(len(marks)):
        bits = np.uint64(0)
        for row in subset.rows[WORD_BITS * word : WORD_BITS * word + WORD_BITS][::-1]:
            bits += bits + admitted[np.uint64(column[np.uint64(row * subset.row_step)] - start)]
        marks[word] = bits


@kernel
def draw_sample(subset: Subset, role: int, size: int, rows: Indices, weights: Floats) -> int:
    """OUT: at most `size` of the rows in a role, drawn by weight, and weights that let them stand for all.

    Returns how many they are. `rows` and `weights` need room for all in the role, and one more.
    """
    count = 0
    for row in subset.rows:
        rows[np.uint64(count)], weights[np.uint64(count)] = row, subset.weights[row]
        count += subset.roles[row] == role
    if count <= size:
        return count
    total = 0.0
    for place in range(count):
        total += weights[place]
    stride, running, draws, kept = total / size, 0.0, 0, 0
    for place in range(count):
        running += weights[place]
        # Draw number `d` falls at `(d + 0.5) * stride`. Division guesses how many are behind, to within one.
        guess = int(running / stride)
        reached = min(size, guess + ((guess + 0.5) * stride <= running))
        rows[np.uint64(kept)], weights[np.uint64(kept)] = rows[place], (reached - draws) * stride
        kept += reached > draws
        draws = reached
    return kept
