"""Hashes of a table's values, which do not depend on the order of its rows or on the file's format."""

from __future__ import annotations

import hashlib
import math
import re
import string

import numpy as np
from numpy.typing import NDArray

from kora_dsl.ir import Classifier
from kora_dsl.runner import Runner
from kora_dsl.table.table import Table

Hashes = NDArray[np.uint64]
Floats = NDArray[np.float64]

_BLOCK_ROWS = 8192
_CACHED_CELLS = 1 << 15
_HASH_DIGITS = 16
_SKETCH_SIZE, _LEAST_SKETCH_SIZE = 96, 24
_DIGITS = string.digits + string.ascii_letters + "+/"
_SKETCH = re.compile(rf"([1-9]\d{{0,29}}):([0-9a-zA-Z+/]{{1,{_SKETCH_SIZE}}})", re.ASCII)
_BITS_FOR_DIGIT = 6  # a digit tells about 2
_STEP = 0.5  # in standard deviations of a projection
_MOST_RATIO = 8  # against fewer rows, differences would wrap round the digits
_SURE = 2.9  # standard deviations: new rows pass for old ones once in 500 times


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


def fingerprints(model: Classifier, table: Table, sums: Hashes, draws: Floats) -> tuple[str, str]:
    """The `data_hash` and `sketch` of training rows, given their `sums_for` and their observations."""
    data_hash = _hash_of(table, sums)
    size = _sketch_size(model, table, sums)
    if size < _LEAST_SKETCH_SIZE:
        return data_hash[:_HASH_DIGITS], ""
    total = round(draws.sum())
    seed = np.uint64(int(data_hash[-16:], 16))  # the part of the hash that is not published
    noise = scramble(np.arange(size, dtype=np.uint64) + seed) / 2.0**64 - 0.5
    levels = np.rint((_projections(sums, draws)[:size] / math.sqrt(total) + noise) / _STEP).astype(np.int64)
    return data_hash[:_HASH_DIGITS], f"{total}:{''.join(_DIGITS[level % len(_DIGITS)] for level in levels)}"


def data_hash(model: Classifier, table: Table) -> str:
    """Recognises a model's training rows. It is empty for a table that lacks the labels or a feature."""
    if (table.labels is None and model.target) or not _has_features(model, table):
        return ""
    return _hash_of(table, sums_for(model, table))[:_HASH_DIGITS]


def shares_rows(model: Classifier, table: Table, draws: Floats) -> bool | None:
    """Do these rows lie nearer the sketch than new ones would? None if the sketch cannot tell.

    A projection gives each row a random sign. Its means over n training rows and m new ones differ with a
    variance of 1/n + 1/m, and each row that both hold takes 2/(n m) off that.
    """
    match = _SKETCH.fullmatch(model.trained.sketch if model.trained else "")
    if match is None or not _has_features(model, table):
        return None
    sums = sums_for(model, table)
    total, ratio = int(match[1]), int(match[1]) / draws.sum()
    if ratio > _MOST_RATIO:
        return None
    stored = np.array([_DIGITS.index(digit) for digit in match[2]]) * _STEP
    period = len(_DIGITS) * _STEP
    gaps = _projections(sums, draws)[: len(stored)] * ratio / math.sqrt(total) - stored
    gaps = (gaps + period / 2) % period - period / 2
    repeats = np.bincount(np.unique(sums, return_inverse=True)[1], draws)
    alike = max(0.0, float(repeats @ (repeats - 1) / draws.sum() ** 2))  # the chance that two rows are equal
    expected = (1 + ratio) * (1 - alike) + (1 + _STEP**2) / 12
    spread = 2 / 9 * (1 / len(stored) + alike)  # Wilson and Hilferty: a chi-square's cube root is normal
    return bool(np.cbrt(np.mean(gaps**2) / expected) < 1 - spread - _SURE * math.sqrt(spread))


def _sketch_size(model: Classifier, table: Table, sums: Hashes) -> int:
    """Its digits must say far less than the distinct rows do, so that they give none of them away."""
    rows = int(np.count_nonzero(np.diff(np.sort(sums)))) + 1
    if rows >= 2 * _SKETCH_SIZE:
        return _SKETCH_SIZE
    levels = (len(np.unique(table.columns[f.name])) for f in model.features if not f.formula)
    bits = sum(map(math.log2, levels)) - math.log2(rows)  # of a row, less those of its place among the others
    return min(_SKETCH_SIZE, int(rows * max(0.5, bits / _BITS_FOR_DIGIT)))


def sums_for(model: Classifier, table: Table, runner: Runner | None = None) -> Hashes:
    """Of the model's features alone."""
    return feature_sums(Table(table.rows, {f.name: table.columns[f.name] for f in model.features}), runner)


def _has_features(model: Classifier, table: Table) -> bool:
    return model.feature_named.keys() <= table.columns.keys()


def _hash_of(table: Table, sums: Hashes) -> str:
    labels = np.zeros(table.rows, np.uint64) if table.labels is None else table.labels.astype(np.uint64)
    return hashlib.sha256(np.sort(scramble(sums + scramble(labels))).astype("<u8").tobytes()).hexdigest()


def _projections(sums: Hashes, draws: Floats) -> Floats:
    """For each of the sketch's bits of the rows' hashes, the draws that have it less those that lack it."""
    first = scramble(sums)
    octets = np.column_stack([first, scramble(first)]).astype("<u8").view(np.uint8)
    signs = 2.0 * (np.arange(256)[:, None] >> np.arange(8) & 1) - 1
    return np.concatenate([np.bincount(octet, draws, 256) @ signs for octet in octets.T[: _SKETCH_SIZE // 8]])
