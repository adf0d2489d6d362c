"""The boxes that one search meets, kept in arrays so that kernels can rank them and take them apart.

A box is known by its place in those arrays. One that was made by adding a side holds that side, and so its
place names the side too.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kora_dsl import limits
from kora_dsl.mining.jit import borrowed, helper, kernel

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Records = NDArray[Any]

MIXER = np.uint64(0x9E3779B97F4A7C15)
"""For hashes: multiplying by it spreads each bit over the higher ones."""
RANK_WIDTH = 6
EMPTY_BOX = 0
ANY_AXIS = -1

_FIRST_ROOM = 256
_RECORD = np.dtype(
    [
        ("rank", np.float64, RANK_WIDTH),  # less is better
        ("own_share", np.float64),  # 0 if the place holds no box
        ("length", np.int64),
        ("sides", np.int64, limits.RULE_LENGTH),
        ("key", np.uint64),  # the sum of its sides' keys, so their order does not matter
        ("next_axis", np.int64),  # where it may get its next side
        ("is_sharp", np.int64),  # 1 once every side is known to sharpen it
        # The side that it holds:
        ("axis", np.int64),
        ("log_tests", np.float64),
        ("side_key", np.uint64),  # a hash of the axis and the slots
    ]
)


class Boxes:
    def __init__(self, widest: int) -> None:
        self.records: Records = np.zeros(_FIRST_ROOM, _RECORD)
        self.admitted: Bytes = np.zeros((_FIRST_ROOM, widest), np.uint8)
        """For each side, 1 for each slot of its axis that it admits."""
        self.records["next_axis"][EMPTY_BOX] = ANY_AXIS
        self.clear()

    def clear(self) -> None:
        self._used = EMPTY_BOX + 1

    def reserve(self, count: int) -> Integers:
        """The places for so many more."""
        self._used += count
        if self._used > len(self.records):
            self.records = np.resize(self.records, 2 * self._used)
            self.admitted = np.resize(self.admitted, (2 * self._used, self.admitted.shape[1]))
        return np.arange(self._used - count, self._used, dtype=np.int64)

    def ranked(
        self, among: Integers, own_share_over: float = 0.0, without: Integers | None = None
    ) -> Integers:
        """The best first, and each box once, in whatever order its sides come."""
        ranked, without = np.empty_like(among), among[:0] if without is None else without
        return ranked[: _rank(self.records, self.admitted, among, own_share_over, without, ranked)]

    def parents(self, boxes: Integers, fewest_sides: int, on_same_axis: bool = False) -> Integers:
        """The boxes without one or two sides; or else without one, and bound to that side's axis."""
        first = self._used
        self.reserve(len(boxes) * limits.RULE_LENGTH * (limits.RULE_LENGTH + 1) // 2)
        self._used = _take_sides_off(self.records, boxes, fewest_sides, on_same_axis, first)
        return np.arange(first, self._used, dtype=np.int64)


@helper
def add_side(
    records: Records, admitted: Bytes, parent_place: int, axis: int, slots: Bytes, place: int
) -> None:
    """OUT: at `place`, the parent with one more side."""
    parent, box, key = records[parent_place], records[place], np.uint64(axis + 1) * MIXER
    for slot in range(len(slots)):
        admitted[place, slot] = slots[slot]
        key = (key + slots[slot]) * MIXER
        key = (key ^ (key >> np.uint64(29))) * MIXER
        key ^= key >> np.uint64(32)
    for at in range(parent.length):
        box.sides[at] = parent.sides[at]
    box.sides[parent.length], box.length, box.next_axis = place, parent.length + 1, ANY_AXIS
    box.axis, box.side_key, box.key = axis, key, parent.key + key


@kernel
def _rank(
    records: Records, admitted: Bytes, among: Integers, over: float, without: Integers, ranked: Integers
) -> int:
    """OUT: `ranked`, by an insertion sort. Returns its length."""
    records, admitted = borrowed((records, admitted))
    count = kept = 0
    for box in among:
        if records[box].own_share > over:
            place = count
            while place and _precedes(records, admitted, box, ranked[place - 1]):
                ranked[place] = ranked[place - 1]
                place -= 1
            ranked[place] = box
            count += 1
    for place in range(count):
        key, is_repeat = records[ranked[place]].key, False
        for other in range(-len(without), kept):
            is_repeat |= records[without[other] if other < 0 else ranked[other]].key == key
        ranked[kept] = ranked[place]
        kept += not is_repeat
    return kept


@helper
def _precedes(records: Records, admitted: Bytes, box: int, other: int) -> bool:
    """By rank, then by the sides as words in a dictionary, and then by their numbers of tests."""
    first, second = records[box], records[other]
    for place in range(RANK_WIDTH):
        if first.rank[place] != second.rank[place]:
            return bool(first.rank[place] < second.rank[place])
    fewer_tests = 0.0
    for place in range(min(first.length, second.length)):
        side, other_side = first.sides[place], second.sides[place]
        if records[side].axis != records[other_side].axis:
            return bool(records[side].axis < records[other_side].axis)
        if records[side].side_key != records[other_side].side_key:
            slot = 0
            while admitted[side, slot] == admitted[other_side, slot]:
                slot += 1
            return bool(admitted[side, slot] < admitted[other_side, slot])
        fewer_tests = fewer_tests or records[other_side].log_tests - records[side].log_tests
    return bool(first.length < second.length if first.length != second.length else fewer_tests > 0)


@kernel
def _take_sides_off(
    records: Records, boxes: Integers, fewest_sides: int, on_same_axis: bool, free: int
) -> int:
    """OUT: the parents, in `records` from place `free` on. Returns the next free place."""
    for child in boxes:
        box = records[child]
        for first in range(box.length):
            for second in range(first, first + 1 if on_same_axis else box.length):
                parent = records[free]
                parent.length, parent.key, parent.own_share = 0, 0, 1.0
                parent.next_axis = records[box.sides[first]].axis if on_same_axis else ANY_AXIS
                for place in range(RANK_WIDTH):
                    parent.rank[place] = 0.0
                for place in range(box.length):
                    if place != first and place != second:
                        parent.sides[parent.length] = box.sides[place]
                        parent.key += records[box.sides[place]].side_key
                        parent.length += 1
                free += parent.length >= fewest_sides
    return free
