"""Goes through rows: finds those in a box, counts them by slot, and draws samples."""

from __future__ import annotations

import threading
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from kora_dsl.mining.coral.candidates import ANY_AXIS, Bytes, Floats, Integers, Records
from kora_dsl.mining.coral.sides import FOREIGN, REMAINING, SHARPENING
from kora_dsl.mining.jit import WORD_BITS, bare_kernel, lowest_bit

Indices = NDArray[np.uint32]
"""Of rows. They are unsigned so that no kernel tests them for wrapping."""
Words = NDArray[np.uint64]

_REMEMBERED_WORDS = 1_000_000
# Passing a plain int would make numba compile the callee again, for that literal.
NO_SIDE, _ANY_STEP, _REMAINING, _FOREIGN = (cast(int, np.int64(each)) for each in (-1, 0, REMAINING, FOREIGN))


class Part(NamedTuple):
    """The listed `rows` of a table."""

    slots: NDArray[Any]
    """Flat, so that one compiled kernel reads a table by row or by axis."""
    row_step: int
    axis_step: int
    weights: Floats
    roles: Bytes
    rows: Indices

    @classmethod
    def of(cls, slots: NDArray[Any], weights: Floats, roles: Bytes, rows: Indices) -> Part:
        row_step, axis_step = (stride // slots.itemsize for stride in slots.strides)
        return cls(slots.ravel("K"), row_step, axis_step, weights, roles, rows)


class Memory(NamedTuple):
    """What is known of a part, since a search keeps meeting the same sides and boxes.

    Each has one place, chosen by its key, and pushes out what was there.
    """

    side_keys: Words
    side_rows: Words
    """Bit `i` is for the part's `rows[i]`."""
    box_keys: Words
    box_counts: Floats
    """Shape (boxes, the part's roles, slots)."""
    joint: Words
    inside: Indices
    """These two are working space."""


class Remembered(threading.local):
    """A part with rows in so many roles, and this thread's memory of it."""

    def __init__(self, part: Part, roles: int, slots: int, most: int) -> None:
        rows, words = len(part.rows), -(-len(part.rows) // WORD_BITS)
        sides, boxes = (
            1 + min(most, rows, _REMEMBERED_WORDS // max(1, size)) for size in (words, roles * slots)
        )
        self.part = part
        self.memory = Memory(
            np.zeros(sides, np.uint64),
            np.empty((sides, words), np.uint64),
            np.zeros(boxes, np.uint64),
            np.empty((boxes, roles, slots)),
            np.empty(words, np.uint64),
            np.empty(rows, np.uint32),
        )


@bare_kernel
def count_slots(
    own: Part,
    own_memory: Memory,
    foreign: Part,
    memory: Memory,
    records: Records,
    admitted: Bytes,
    starts: Integers,
    stems: Integers,
    step: int,
    counts: Floats,
) -> None:
    """Add the weight of each stem's rows to `counts[stem, role, slot]`, on the axes where it may grow.

    Own rows change their roles at each `step` of a covering, so their counts are known for one step only.
    """
    for place, stem in enumerate(stems):
        _count_box(own, own_memory, records, admitted, starts, stem, step, counts[place], _REMAINING)
        _count_box(foreign, memory, records, admitted, starts, stem, _ANY_STEP, counts[place], _FOREIGN)


@bare_kernel
def _count_box(
    part: Part,
    memory: Memory,
    records: Records,
    admitted: Bytes,
    starts: Integers,
    box: int,
    step: int,
    counts: Floats,
    first_role: int,
) -> None:
    only = records[box].next_axis
    first, stop = (0, len(starts) - 1) if only == ANY_AXIS else (only, only + 1)
    key = records[box].key + np.uint64(step * len(starts) + only + 2)
    entry = key % np.uint64(len(memory.box_keys))
    source, target = memory.box_counts[entry], counts[first_role:]
    if memory.box_keys[entry] != key:
        memory.box_keys[entry], source, target = key, target, source
        slots, axis_step = part.slots, np.uint64(part.axis_step)  # unsigned: no test for wrapping
        for row in memory.inside[: find_inside(part, memory, records, admitted, starts, box, NO_SIDE)]:
            role_counts, weight = counts[part.roles[row]], part.weights[row]
            cell = np.uint64(row * part.row_step + first * part.axis_step)
            for _ in range(first, stop):
                role_counts[slots[cell]] += weight
                cell += axis_step
    for role in range(memory.box_counts.shape[1]):
        for slot in range(np.uint64(starts[first]), np.uint64(starts[stop])):
            target[role, slot] = source[role, slot]


@bare_kernel
def keep_sharp(
    own: Part,
    own_memory: Memory,
    foreign: Part,
    memory: Memory,
    records: Records,
    admitted: Bytes,
    starts: Integers,
    ranked: Integers,
    wanted: int,
) -> int:
    """Move to the front the first so many whose every side sharpens them, and count those."""
    kept = 0
    for candidate in ranked:
        box, own_weight, foreign_weight = records[candidate], 0.0, 0.0
        # First the whole box, and then without each side but the last, which `find_sides` has tested.
        for left_out in range(NO_SIDE, NO_SIDE if box.is_sharp else box.length - 1):
            inside = find_inside(own, own_memory, records, admitted, starts, candidate, left_out)
            wider_own = _weight_in_role(own, own_memory.inside[:inside], _REMAINING)
            inside = find_inside(foreign, memory, records, admitted, starts, candidate, left_out)
            wider_foreign = _weight_in_role(foreign, memory.inside[:inside], _FOREIGN)
            if left_out == NO_SIDE:
                own_weight, foreign_weight = wider_own, wider_foreign
            elif foreign_weight * wider_own >= SHARPENING * own_weight * wider_foreign:
                break
        else:
            box.is_sharp, ranked[kept] = 1, candidate
            kept += 1
            if kept == wanted:
                break
    return kept


@bare_kernel
def _weight_in_role(part: Part, rows: Indices, role: int) -> float:
    weight = 0.0
    for row in rows:
        weight += part.weights[row] * (part.roles[row] == role)
    return weight


@bare_kernel
def find_inside(
    part: Part, memory: Memory, records: Records, admitted: Bytes, starts: Integers, box: int, left_out: int
) -> int:
    """Write the rows in a box to the start of `memory.inside`, and count them. One side may be left out."""
    joint, rows = memory.joint, part.rows
    for word in range(len(joint)):
        joint[word] = ~np.uint64(0) >> np.uint64(max(0, WORD_BITS * (word + 1) - len(rows)))
    for place in range(records[box].length):
        if place != left_out:
            side = records[box].sides[place]
            key, axis = records[side].side_key, records[side].axis
            entry = key % np.uint64(len(memory.side_keys))
            side_rows = memory.side_rows[entry]
            if memory.side_keys[entry] != key:
                memory.side_keys[entry] = key
                _mark_admitted(part, axis, starts[axis], admitted[side], side_rows)
            for word in range(len(joint)):
                joint[word] &= side_rows[word]
    count = np.uint64(0)
    for word in range(len(joint)):
        bits = joint[word]
        while bits:
            memory.inside[count] = rows[np.uint64(WORD_BITS * word + lowest_bit(bits))]
            bits &= bits - np.uint64(1)
            count += np.uint64(1)
    return int(count)


@bare_kernel
def _mark_admitted(part: Part, axis: int, start: int, admitted: Bytes, marks: Words) -> None:
    column = part.slots[axis * part.axis_step :]
    for word in range(len(marks)):
        bits = np.uint64(0)
        for row in part.rows[WORD_BITS * word : WORD_BITS * word + WORD_BITS][::-1]:
            bits += bits + admitted[np.uint64(column[np.uint64(row * part.row_step)] - start)]
        marks[word] = bits


@bare_kernel
def draw_sample(part: Part, role: int, size: int, rows: Indices, weights: Floats) -> int:
    """Write at most `size` of the rows in a role, drawn by weight, and weights that let them stand for all.

    Returns how many they are. `rows` and `weights` need room for all in the role, and one more.
    """
    count = np.uint64(0)
    for row in part.rows:
        rows[count], weights[count] = row, part.weights[row]
        count += np.uint64(part.roles[row] == role)
    if count <= size:
        return int(count)
    total = 0.0
    for place in range(count):
        total += weights[place]
    stride, running, draws, kept = total / size, 0.0, 0, np.uint64(0)
    for place in range(count):
        running += weights[place]
        # Draw number `d` falls at `(d + 0.5) * stride`. Division guesses how many are behind, to within one.
        guess = int(running / stride)
        reached = min(size, guess + ((guess + 0.5) * stride <= running))
        rows[kept], weights[kept] = rows[place], (reached - draws) * stride
        kept += np.uint64(reached > draws)
        draws = reached
    return int(kept)
