"""The training rows in slots, with equal rows merged, in an order that depends only on what they hold.

So neither the order of a file nor the choice between a weight and a repeated row can change a rule.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kora_dsl.mining.coral.axes import Space
from kora_dsl.mining.coral.candidates import Floats
from kora_dsl.mining.jit import MIXER
from kora_dsl.mining.task import Task, as_row_counts

_CELLS_PER_CHUNK = 1_000_000
_ROWS_IN_CACHE = 4096


@dataclass(frozen=True, eq=False)
class Rows:
    slots: NDArray[np.unsignedinteger[Any]]
    """Shape (rows, axes). The slots of all axes are numbered end to end."""
    labels: NDArray[np.int32]
    weights: Floats
    """As row counts, before any balancing."""
    settled: NDArray[np.bool_]
    """Where one of the spec's own rules already speaks for the row's class."""

    @cached_property
    def by_axis(self) -> NDArray[Any]:
        """`slots` again, with each axis contiguous."""
        copy = np.empty_like(self.slots, order="F")
        for start in range(0, len(copy), _ROWS_IN_CACHE):
            copy[start : start + _ROWS_IN_CACHE] = self.slots[start : start + _ROWS_IN_CACHE]
        return copy


def distinct_rows(task: Task, space: Space, settled: NDArray[np.bool_]) -> Rows:
    count, axes = task.table.rows, space.axes
    narrow = all(axis.size <= 256 for axis in axes)
    slots = np.zeros((count, -(-len(axes) // 8) * 8), np.uint8 if narrow else np.uint16)
    words = slots.view(np.uint64)
    hashes = (task.labels * 2 + settled).astype(np.uint64)
    step = max(_ROWS_IN_CACHE, _CELLS_PER_CHUNK // max(1, len(axes)))

    def fill(start: int) -> None:
        part = slice(start, start + step)
        for place, axis in enumerate(axes):
            slots[part, place] = axis.slots_of(task.table.columns[axis.feature.name][part])
        mixed = hashes[part]
        for word in words[part].T:
            mixed *= MIXER
            mixed ^= (mixed >> np.uint64(29)) + word
        mixed *= MIXER

    task.runner.map_here(fill, range(0, count, step))
    order = hashes.argsort()
    words, labels, settled = words.take(order, axis=0), task.labels[order], settled[order]
    differs = (
        (words[1:] != words[:-1]).any(axis=1) | (labels[1:] != labels[:-1]) | (settled[1:] != settled[:-1])
    )
    starts = np.flatnonzero(np.append(True, differs))
    given = as_row_counts(task.table.weights)
    weights = np.add.reduceat(np.ones(count) if given is None else summable(given)[order], starts)
    offsets = space.starts[:-1].astype(np.uint16 if space.starts[-1] <= 2**16 else np.uint32)
    slots = words.take(starts, axis=0).view(slots.dtype)[:, : len(axes)] + offsets
    return Rows(slots, labels[starts], weights, settled[starts])


def summable(weights: Floats) -> Floats:
    """Rounded to a power of two at which every sum of them is exact, so that equal shares really tie."""
    unit = 2.0 ** (math.frexp(weights.sum())[1] - 50)
    return np.asarray(np.maximum(np.rint(weights / unit), 1) * unit)
