"""The training rows in slots, with equal rows merged, in an order that depends only on what they hold.

So neither the order of a file nor the choice between a weight and a repeated row can change a rule.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kora_dsl.mining.coral.axes import Axes
from kora_dsl.mining.coral.boxes import MIXER, Floats
from kora_dsl.mining.task import Task
from kora_dsl.vote import values_of

_CELLS_PER_CHUNK = 1_000_000
_ROWS_IN_CACHE = 4096
_SAMPLE_ROWS = 4_000  # own ones; twice as many are foreign
_SAMPLE_ROWS_PER_SLOT = 20


class DistinctRows:
    def __init__(self, task: Task, axes: Axes, settled: NDArray[np.bool_]) -> None:
        slots, hashes = _slots_and_hashes(task, axes, settled)
        order = hashes.argsort()
        words, labels, settled = slots.view(np.uint64).take(order, axis=0), task.labels[order], settled[order]
        differs = (words[1:] != words[:-1]).any(axis=1) | (np.diff(labels * 2 + settled) != 0)
        starts, given = np.flatnonzero(np.append(True, differs)), task.table.weights
        offsets = axes.starts[:-1].astype(np.uint16 if axes.slots <= 2**16 else np.uint32)
        self.axes, self.labels = axes, labels[starts]
        self.slots = words.take(starts, axis=0).view(slots.dtype)[:, : len(axes)] + offsets
        """Shape (rows, axes). The slots of all axes are numbered end to end."""
        self.weights = np.add.reduceat(
            np.ones(len(order)) if given is None else summable(given)[order], starts
        )
        """Before any balancing."""
        self.evidence = task.observations.class_evidence(len(task.spec.classes))
        """How many independent rows each class is worth."""
        self.settled = settled[starts]
        """Where one of the spec's own rules already speaks for the row's class."""
        self.sample_size = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_SLOT * axes.widest)
        self.is_sampled = len(starts) > 4 * self.sample_size

    @cached_property
    def by_axis(self) -> NDArray[Any]:
        """`slots` again, with each axis contiguous."""
        copy: NDArray[Any] = np.empty_like(self.slots, order="F")
        for start in range(0, len(copy), _ROWS_IN_CACHE):
            copy[start : start + _ROWS_IN_CACHE] = self.slots[start : start + _ROWS_IN_CACHE]
        return copy


def _slots_and_hashes(
    task: Task, axes: Axes, settled: NDArray[np.bool_]
) -> tuple[NDArray[Any], NDArray[np.uint64]]:
    """Each row's slots, padded to whole words, and a hash of all that it holds."""
    slots = np.zeros((task.table.rows, -(-len(axes) // 8) * 8), np.uint8 if axes.widest <= 256 else np.uint16)
    hashes = (task.labels * 2 + settled).astype(np.uint64)

    def fill(part: slice) -> None:
        for place, axis in enumerate(axes):
            slots[part, place] = axis.slots_of(values_of(axis.feature, task.table, part))
        mixed = hashes[part]
        for word in slots[part].view(np.uint64).T:
            mixed *= MIXER
            mixed ^= (mixed >> np.uint64(29)) + word
        mixed *= MIXER

    task.runner.map_here(fill, task.table.blocks(max(_ROWS_IN_CACHE, _CELLS_PER_CHUNK // len(axes))))
    return slots, hashes


def summable(weights: Floats) -> Floats:
    """Rounded to a power of two at which every sum of them is exact, so that equal shares really tie."""
    unit = 2.0 ** (math.frexp(weights.sum())[1] - 50)
    return np.asarray(np.maximum(np.rint(weights / unit), 1) * unit)
