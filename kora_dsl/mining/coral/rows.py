"""The training rows in slots: merges and samples them, and adds up those in a box."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.mining.coral.axes import Axes, Box, Bytes
from kora_dsl.mining.jit import borrowed, helper, kernel
from kora_dsl.mining.task import Task
from kora_dsl.table.fingerprint import scramble
from kora_dsl.table.observations import Floats, Indices
from kora_dsl.vote import Mask, values_of

REMAINING, COVERED, FOREIGN = range(3)
"""The roles of rows."""
_CELLS_PER_CHUNK = 1_000_000


class Rows(NamedTuple):
    slots: NDArray[np.uint16]
    """Shape (axes, rows)."""
    weights: Floats
    roles: Bytes

    def sample(self, sizes: Sequence[int]) -> Rows:
        """Up to about so many rows of each role. A light row is drawn by chance, and stands for others."""
        least = (np.array(self.totals([()])[0]) / sizes).take(self.roles)
        # The rows' order is random, so a row's place serves as its lot.
        drawn = np.flatnonzero(self.weights > least * np.linspace(0, 1, len(least), endpoint=False))
        weights = summable(np.maximum(self.weights[drawn], least[drawn]))
        return Rows(self.slots.take(drawn, axis=1), weights, self.roles[drawn])

    def totals(self, boxes: Sequence[Box], cover: bool = False) -> list[list[float]]:
        """The weight of each box's rows, by role. With `cover`, its remaining rows then become covered."""
        totals, inside = np.zeros((len(boxes), 3)), np.empty(len(self.roles), np.uint32)
        _weigh(self, packed(boxes), cover, inside, totals)
        return list(totals.tolist())


class Boxes(NamedTuple):
    """As kernels read them. Box `b` has the sides `starts[b]:starts[b + 1]`."""

    starts: Indices
    log_tests: Floats
    axes: Indices
    """For each side."""
    offsets: Indices
    """Where each side's slots begin in `admitted`."""
    admitted: Bytes


def packed(boxes: Sequence[Box]) -> Boxes:
    starts, log_tests, axes, offsets, admitted = [0], [0.0] * len(boxes), [], [], bytearray()
    for place, box in enumerate(boxes):
        for side in box:
            axes.append(side.axis)
            offsets.append(len(admitted))
            admitted += side.slots
            log_tests[place] += side.log_tests
        starts.append(len(axes))
    return Boxes(
        np.array(starts, np.intp),
        np.array(log_tests),
        np.array(axes, np.intp),
        np.array(offsets, np.intp),
        np.frombuffer(admitted, np.uint8),
    )


def merged_rows(task: Task, axes: Axes, settled: Mask) -> tuple[Rows, NDArray[np.int32]]:
    """With the `settled` ones as covered, and their labels. Equal rows are one, in the order of a hash.

    So neither the order of a file nor the choice between a weight and a repeated row can change a rule.
    """
    table, factors = task.table, np.random.PCG64(0).random_raw(len(axes)) | np.uint64(1)
    slots = np.empty((len(axes), table.rows), np.uint16)
    hashes = (task.labels * 2 + settled).astype(np.uint64)

    def fill(part: slice) -> None:
        for axis, column, factor in zip(axes, slots[:, part], factors, strict=True):
            column[:] = axis.slots_of(values_of(axis.feature, table, part))
            hashes[part] += column * factor

    task.runner.map_here(fill, table.blocks(max(4096, _CELLS_PER_CHUNK // len(axes))))
    order = scramble(hashes).argsort()
    starts = np.flatnonzero(np.append(True, np.diff(hashes[order]) != 0))
    weights = np.ones(table.rows) if table.weights is None else summable(table.weights)[order]
    firsts = order[starts]
    rows = Rows(slots.take(firsts, axis=1), np.add.reduceat(weights, starts), settled[firsts].view(np.uint8))
    return rows, task.labels[firsts]


def summable(weights: Floats) -> Floats:
    """Rounded to a power of two at which every sum of them is exact, so that equal shares really tie."""
    unit = 2.0 ** (math.frexp(weights.sum())[1] - 50)
    return np.asarray(np.maximum(np.rint(weights / unit), 1) * unit)


@helper
def find_inside(rows: Rows, boxes: Boxes, box: int, inside: NDArray[np.uint32]) -> np.uint64:
    """OUT: the box's rows, at the start of `inside`. Returns their count."""
    count = np.uint64(len(inside))  # unsigned, so that no index is tested for wrapping
    for row in range(len(inside)):
        inside[row] = row
    for side in range(boxes.starts[box], boxes.starts[box + 1]):
        column, admitted = rows.slots[boxes.axes[side]], boxes.admitted[boxes.offsets[side] :]
        kept = np.uint64(0)
        for row in inside[:count]:
            inside[kept] = row
            kept += admitted[column[row]]
        count = kept
    return count


@kernel
def _weigh(rows: Rows, boxes: Boxes, cover: bool, inside: NDArray[np.uint32], totals: Floats) -> None:
    """OUT: `totals`, and the rows' roles if it is to `cover` them. `inside` is scratch."""
    rows, boxes, inside = borrowed((rows, boxes, inside))
    for box in range(len(totals)):
        for row in inside[: find_inside(rows, boxes, box, inside)]:
            totals[box, rows.roles[row]] += rows.weights[row]
            if cover:
                rows.roles[row] += rows.roles[row] == REMAINING


@helper
def fill_histogram(
    rows: Rows, inside: NDArray[np.uint32], axes: NDArray[np.uint64], starts: Indices, histogram: Floats
) -> None:
    """OUT: the weight of the rows `inside` at `histogram[role, slot]`, on these axes."""
    for role in range(3):
        for slot in range(histogram.shape[1]):
            histogram[role, slot] = 0
    for row in inside:
        by_slot, weight = histogram[rows.roles[row]], rows.weights[row]
        for axis in axes:
            by_slot[np.uint64(starts[axis] + rows.slots[axis, row])] += weight
