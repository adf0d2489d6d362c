"""Hashes of a table's values, which do not depend on the order of its rows or on the file's format."""

from __future__ import annotations

import hashlib

import numpy as np
from numpy.typing import NDArray

from kora_dsl.ir import Classifier
from kora_dsl.runner import Runner
from kora_dsl.table.table import Table

Hashes = NDArray[np.uint64]

_BLOCK_ROWS = 8192
_CACHED_CELLS = 1 << 15


def scramble(values: Hashes) -> Hashes:
    """The finaliser of SplitMix64: every bit of the input moves every bit of the output."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def feature_sums(table: Table, runner: Runner | None = None) -> Hashes:
    """For each row, the sum over its features of the value's bits times an odd factor, modulo 2^64."""
    columns = [table.columns[name] for name in sorted(table.columns)]
    factors = scramble(np.arange(len(columns), dtype=np.uint64)) | np.uint64(1)
    sums = np.zeros(table.rows, np.uint64)

    def add_block(block: slice) -> None:
        step = _CACHED_CELLS // len(sums[block])
        for first in range(0, len(columns), step):
            values = np.array([column[block] for column in columns[first : first + step]], np.float64)
            values += 0.0  # -0.0 is 0.0
            bits = values.view(np.uint64)
            np.copyto(bits, np.uint64(1), where=np.isnan(values))  # all gaps are alike
            bits ^= bits >> np.uint64(32)  # round numbers differ only in their high bits
            sums[block] += np.einsum("c,cr->r", factors[first : first + step], bits)

    (runner or Runner(1)).map_here(add_block, table.blocks(_BLOCK_ROWS))
    return sums


def row_hashes(table: Table, runner: Runner | None = None) -> Hashes:
    """One hash for each row's features and label."""
    labels = np.zeros(table.rows, np.uint64) if table.labels is None else table.labels.astype(np.uint64)
    return scramble(feature_sums(table, runner) + scramble(labels))


def data_hash(model: Classifier, table: Table, runner: Runner | None = None) -> str:
    """Recognises a model's training rows. It is empty for a table that lacks the labels or a feature."""
    if table.labels is None or any(feature.name not in table.columns for feature in model.features):
        return ""
    return hashlib.sha256(np.sort(row_hashes(table, runner)).astype("<u8").tobytes()).hexdigest()[:16]
