"""Splits labelled rows into stratified folds, whatever their order."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kora_dsl.table.fingerprint import row_hashes, scramble
from kora_dsl.table.table import Table


def assign_folds(table: Table, count: int, seed: int = 0) -> NDArray[np.int32]:
    """Each row's fold. A group stays whole, and no fold is empty while there are `count` groups or rows."""
    assert table.labels is not None
    hashes = scramble(row_hashes(table) + np.uint64(seed))
    if table.groups is None:
        return _deal(np.lexsort((hashes, table.labels)), count)
    groups = np.unique(table.groups, return_inverse=True)[1]
    sizes = np.bincount(groups, table.weights)
    # A group counts as its rarest class, so that the rare rows are the ones spread evenly.
    rarity = np.bincount(table.labels, table.weights).argsort(kind="stable").argsort()
    rarest, least_hash = np.full(len(sizes), len(rarity)), np.full(len(sizes), hashes.max())
    np.minimum.at(rarest, groups, rarity[table.labels])
    np.minimum.at(least_hash, groups, hashes)
    # Sizes within a factor of two count alike: the folds come out even, and still change with the seed.
    return _deal(np.lexsort((least_hash, -np.frexp(sizes)[1], rarest)), count)[groups]


def _deal(order: NDArray[np.intp], count: int) -> NDArray[np.int32]:
    folds = np.empty(len(order), np.int32)
    folds[order] = np.arange(len(order)) % count
    return folds
