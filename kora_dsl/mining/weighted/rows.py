"""Puts the training rows in a form that forgets their order, and whether a row was repeated or weighted."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kora_dsl.mining.jit import kernel
from kora_dsl.mining.task import Task, as_row_counts
from kora_dsl.mining.weighted.arrays import Codes, Floats, Hashes, Indices, Mask

MIXER = np.uint64(0x9E3779B97F4A7C15)
_BLOCK_CELLS = 1 << 18  # small enough that the columns of a row-major matrix share the cache
_HEAVIEST = 1e12  # in rows; past this, float sums would lose every other row


@dataclass(frozen=True, eq=False)
class Rows:
    """Distinct training rows, in an order that looks random and depends only on their values."""

    index: Indices
    """Where one copy of each lies in the table."""
    labels: Codes
    counts: Floats
    """The summed weights of the copies."""
    cells: Codes
    """Ascending. Rows with equal features share a number."""
    groups: Hashes | None
    """The user's groups, each named after the rows that it holds."""

    def __len__(self) -> int:
        return len(self.index)

    def take(self, chosen: Indices, counts: Floats) -> Rows:
        groups = None if self.groups is None else self.groups[chosen]
        return Rows(self.index[chosen], self.labels[chosen], counts, self.cells[chosen], groups)


def distinct_rows(task: Task) -> Rows:
    table = task.table
    hashes = _feature_hashes(task)
    groups = None if table.groups is None else _group_names(table.groups, hashes)
    order = _canonical_order(hashes, task.labels, groups, table.weights)
    starts_cell = _changes(hashes[order])
    starts_row = starts_cell | _changes(task.labels[order])
    if groups is not None:
        starts_row |= _changes(groups[order])
    firsts = np.flatnonzero(starts_row)
    weights = np.ones(len(order)) if table.weights is None else table.weights[order]
    counts = as_row_counts(np.add.reduceat(weights, firsts))
    assert counts is not None
    counts = np.minimum(counts, max(1.0, counts.min()) * _HEAVIEST)
    index = order[firsts]
    cells = starts_cell[firsts].cumsum(dtype=np.int32) - 1
    return Rows(index, task.labels[index], counts, cells, None if groups is None else groups[index])


def thinned(rows: Rows, limit: int) -> Rows:
    """About `limit` rows that stand for them all. Rare classes are kept whole, and heavy rows come first."""
    if len(rows) <= limit:
        return rows
    sizes = np.bincount(rows.labels)
    ascending = np.sort(sizes)
    even_shares = (limit - ascending.cumsum() + ascending) / np.arange(len(sizes), 0, -1)
    quota = even_shares.max()
    chosen, counts = [], []
    for label in np.flatnonzero(sizes):
        members = np.flatnonzero(rows.labels == label)
        own = rows.counts[members]
        if len(members) > quota:
            stride = _stride(own, quota)
            drawn = np.diff(np.floor(np.minimum(own, stride).cumsum() / stride + 0.5), prepend=0) > 0
            members, own = members[drawn], np.maximum(own[drawn], stride)
        chosen.append(members)
        counts.append(own)
    merged = np.concatenate(chosen)
    order = merged.argsort()
    return rows.take(merged[order], np.concatenate(counts)[order])


def _stride(counts: Floats, quota: float) -> float:
    """The weight per drawn row that draws about `quota` rows, when no row is drawn twice."""
    stride = float(counts.sum() / quota)
    for _ in range(8):
        stride = float(np.minimum(counts, stride).sum() / quota)
    return stride


def _changes(values: Hashes | Codes) -> Mask:
    changed = np.ones(len(values), np.bool_)
    np.not_equal(values[1:], values[:-1], out=changed[1:])
    return changed


def _canonical_order(hashes: Hashes, labels: Codes, groups: Hashes | None, weights: Floats | None) -> Indices:
    order = hashes.argsort()
    tied = ~_changes(hashes[order])
    tied[:-1] |= tied[1:]
    twins = order[tied]
    keys = [key[twins] for key in (weights, groups, labels, hashes) if key is not None]
    order[tied] = twins[np.lexsort(keys)]
    return order


def _group_names(groups: Codes, hashes: Hashes) -> Hashes:
    least = np.full(groups.max() + 1, np.iinfo(np.uint64).max, np.uint64)
    greatest = np.zeros_like(least)
    np.minimum.at(least, groups, hashes)
    np.maximum.at(greatest, groups, hashes)
    return (least * MIXER + greatest)[groups]


def _feature_hashes(task: Task) -> Hashes:
    columns = [task.table.columns[feature.name] for feature in task.spec.features]
    hashes = np.zeros(task.table.rows, np.uint64)
    step = max(1024, _BLOCK_CELLS // max(1, len(columns)))

    def hash_block(start: int) -> None:
        block = np.array([column[start : start + step] for column in columns], np.float64, ndmin=2)
        _mix(block, hashes[start : start + step])

    task.runner.map_here(hash_block, range(0, task.table.rows, step))
    return hashes


@kernel
def _mix(block: Floats, hashes: Hashes) -> None:
    """Fold each line of `block`, shaped (features, rows), into the rows' hashes."""
    for feature in range(len(block)):
        values = block[feature]
        for row in range(len(values)):
            value = np.float64(values[row] + 0.0)  # adding 0.0 turns -0.0 into 0.0
            bits = value.view(np.uint64) if value == value else MIXER
            mixed = ((hashes[row] ^ bits ^ (bits >> np.uint64(32))) + np.uint64(1)) * MIXER
            hashes[row] = mixed ^ (mixed >> np.uint64(29))
