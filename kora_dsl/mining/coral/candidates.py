"""The boxes that one search meets, kept in arrays so that kernels can rank them and take them apart.

A candidate is known by its place in those arrays. One that was made by adding a side holds that side, and
so names it too.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kora_dsl import limits
from kora_dsl.mining.jit import bare_kernel

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Records = NDArray[Any]

RANK_WIDTH = 6
EMPTY_BOX = 0
ANY_AXIS = -1

_CANDIDATE = np.dtype(
    [
        # Less is better. A regularity's starts with its steps of relaxation; a sprout's is minus its promise.
        ("rank", np.float64, RANK_WIDTH),
        ("own_share", np.float64),  # 0 if the place holds no candidate
        ("length", np.int64),
        ("sides", np.int64, limits.RULE_LENGTH),
        ("key", np.uint64),  # the sum of its sides' keys, so their order does not matter
        ("next_axis", np.int64),  # where a stem may get its next side
        ("is_sharp", np.int64),  # 1 once every side is known to sharpen it
        # The side that it holds:
        ("axis", np.int64),
        ("price", np.float64),
        ("side_key", np.uint64),  # a hash of the axis and the slots
    ]
)
_FIRST_ROOM = 256


class Candidates:
    def __init__(self, widest: int) -> None:
        self.records: Records = np.zeros(_FIRST_ROOM, _CANDIDATE)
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

    def distinct(
        self, among: Integers, own_share_over: float = 0.0, without: Integers | None = None
    ) -> Integers:
        """The best first, and each box once, in whatever order its sides come."""
        ranked = np.empty_like(among)
        without = among[:0] if without is None else without
        return ranked[: _rank_distinct(self.records, self.admitted, among, own_share_over, without, ranked)]

    def stems(self, boxes: Integers, fewest_sides: int, on_same_axis: bool = False) -> Integers:
        """The boxes without one or two sides; or else without one, and bound to that side's axis."""
        first = self._used
        places = self.reserve(len(boxes) * limits.RULE_LENGTH * (limits.RULE_LENGTH + 1) // 2)
        self._used = first + _take_sides_off(self.records, boxes, fewest_sides, on_same_axis, places)
        return places[: self._used - first]


@bare_kernel
def _rank_distinct(
    records: Records,
    admitted: Bytes,
    among: Integers,
    own_share_over: float,
    without: Integers,
    ranked: Integers,
) -> int:
    count = 0
    for candidate in among:
        if records[candidate].own_share > own_share_over:
            place = count
            while place and _precedes(records, admitted, candidate, ranked[place - 1]):
                ranked[place] = ranked[place - 1]
                place -= 1
            ranked[place] = candidate
            count += 1
    kept = 0
    for candidate in ranked[:count]:
        if not _has_box(records, ranked[:kept], candidate) and not _has_box(records, without, candidate):
            ranked[kept] = candidate
            kept += 1
    return kept


@bare_kernel
def _has_box(records: Records, among: Integers, candidate: int) -> bool:
    matches = 0
    for other in among:
        matches += records[other].key == records[candidate].key
    return matches > 0


@bare_kernel
def _precedes(records: Records, admitted: Bytes, candidate: int, other: int) -> bool:
    """By rank, then by the sides as words in a dictionary, and then by their prices."""
    first, second = records[candidate], records[other]
    for place in range(RANK_WIDTH):
        if first.rank[place] != second.rank[place]:
            return bool(first.rank[place] < second.rank[place])
    for place in range(min(first.length, second.length)):
        side, other_side = first.sides[place], second.sides[place]
        if records[side].axis != records[other_side].axis:
            return bool(records[side].axis < records[other_side].axis)
        if records[side].side_key != records[other_side].side_key:
            slot = 0
            while admitted[side, slot] == admitted[other_side, slot]:
                slot += 1
            return bool(admitted[other_side, slot])
    if first.length != second.length:
        return bool(first.length < second.length)
    for place in range(first.length):
        price, other_price = records[first.sides[place]].price, records[second.sides[place]].price
        if price != other_price:
            return bool(price < other_price)
    return False


@bare_kernel
def _take_sides_off(
    records: Records, boxes: Integers, fewest_sides: int, on_same_axis: bool, places: Integers
) -> int:
    count = 0
    for candidate in boxes:
        box = records[candidate]
        for first in range(box.length):
            for second in range(first, first + 1 if on_same_axis else box.length):
                stem = records[places[count]]
                stem.length, stem.key, stem.own_share = 0, 0, 1.0
                stem.next_axis = records[box.sides[first]].axis if on_same_axis else ANY_AXIS
                for place in range(RANK_WIDTH):
                    stem.rank[place] = 0.0
                for place in range(box.length):
                    if place != first and place != second:
                        stem.sides[stem.length] = box.sides[place]
                        stem.key += records[box.sides[place]].side_key
                        stem.length += 1
                count += stem.length >= fewest_sides
    return count
