"""Tells rows that repeat by chance, as in a tally of a few flags, from rows that were copied."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Codes = NDArray[np.int32]
Indices = NDArray[np.intp]

_FEW_ROWS = 64
_FILLED_SHARE = 0.25
_LARGEST_COUNT = 1e12
_SMALL_MEAN_COUNT = 2.75
_REPEATED_SHARE = 0.02
_ROWS_FOR_COMMON_FACTOR = 10  # counts that are all even by chance: one table in 2^10
_MIXED_SHARE, _MIXED_SHARE_WITH_LONG_TAIL = 0.8, 0.2
_EXCESS = 1.3  # features that depend a little on each other repeat a little more
_SAMPLED_ROWS = 4096


def weights_are_counts(weights: Floats, distinct_rows: int) -> bool:
    """Could these weights be a tally? One lists each row once, unless its counts are small or it is short."""
    if weights.max() > _LARGEST_COUNT or (weights != np.floor(weights)).any():
        return False
    if len(weights) <= _FEW_ROWS or distinct_rows >= (1 - _REPEATED_SHARE) * len(weights):
        return True
    return bool(weights.mean() < _SMALL_MEAN_COUNT * np.gcd.reduce(weights.astype(np.int64)))


def draws_among(
    repeats: Floats, labels: Codes, cells: Codes, columns: Sequence[NDArray[Any]], rows: Indices
) -> Floats:
    """For each distinct row, how many of its `repeats` are independent draws. The rest are copies.

    Distinct rows with equal features share a cell, and their values are `column[rows]`.
    """
    if repeats.max() == 1:
        return repeats
    is_mixed = np.bincount(cells)[cells] > 1
    if not is_mixed.any() and _is_truth_table(columns, rows):
        return repeats
    draws = repeats / _common_factor(repeats)
    members_of = np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum()[:-1])
    for members in members_of:
        draws[members] /= _common_factor(draws[members])
    is_short_tally = len(rows) <= _FEW_ROWS and np.median(draws) > 2 and _have_few_values(columns, rows)
    if is_short_tally or _are_mixed(draws, is_mixed):
        return draws
    in_cell, total = np.bincount(cells, draws)[cells], draws.sum()
    for members in members_of:
        own = draws[members]
        if own.max(initial=1) == 1:
            continue
        # Two rows are equal by chance as often as a row equals one of another class, or else as often as
        # independent features would make them.
        across = _dot(own, in_cell[members] - own) / max(1.0, own.sum() * (total - own.sum()))
        least = _least_chance(own)
        if across < least and not _features_repeat(least, own, columns, rows[members]):
            draws[members] = 1
    return draws


def _dot(left: NDArray[Any], right: NDArray[Any]) -> float:
    """`@` would wake BLAS's threads, which takes far longer than the sum."""
    return float((left * right).sum())


def _common_factor(repeats: Floats) -> int:
    """How many times over these rows were all pasted."""
    if len(repeats) < _ROWS_FOR_COMMON_FACTOR or repeats.min() == 1:
        return 1
    return int(np.gcd.reduce(repeats.astype(np.int64)))


def _levels(columns: Sequence[NDArray[Any]], rows: Indices) -> list[int]:
    return [len(np.unique(column[rows])) for column in columns]


def _have_few_values(columns: Sequence[NDArray[Any]], rows: Indices) -> bool:
    return max(_levels(columns, rows), default=0) <= max(2, len(rows) // 2)


def _is_truth_table(columns: Sequence[NDArray[Any]], rows: Indices) -> bool:
    """A few rows that cover much of what their values could make: any long sample must repeat them."""
    if len(rows) > _FEW_ROWS:
        return False
    possible = math.prod(_levels(columns, rows))
    return len(rows) < _ROWS_FOR_COMMON_FACTOR or possible <= len(rows) / _FILLED_SHARE


def _are_mixed(repeats: Floats, is_mixed: NDArray[np.bool_]) -> bool:
    """Do the rows recur with other labels, which copies never do?

    Many single rows beside a few very common ones are the long tail of real data, so less proof will do.
    """
    has_long_tail = np.mean(repeats == 1) >= 0.25 and _dot(repeats, repeats) > 8 * repeats.sum()
    needed = _MIXED_SHARE_WITH_LONG_TAIL if has_long_tail else _MIXED_SHARE
    return bool(_dot(repeats, is_mixed) > needed * repeats.sum())


def _least_chance(repeats: Floats) -> float:
    """How often any two rows must be equal by chance, to explain the pairs of equal rows that there are.

    With e pairs expected, up to _EXCESS e + 3 sqrt(e) may be seen. This solves that for e.
    The second term counts only from e = 1.
    """
    total, pairs = float(repeats.sum()), _dot(repeats, repeats - 1) / 2
    root = (math.sqrt(9 + 4 * _EXCESS * pairs) - 3) / (2 * _EXCESS)
    return min(pairs / _EXCESS, max(1.0, root**2)) / (total * (total - 1) / 2)


def _features_repeat(least: float, repeats: Floats, columns: Sequence[NDArray[Any]], rows: Indices) -> bool:
    """Would independent features make two rows equal with at least this chance?"""
    chance, sample = 1.0, slice(_SAMPLED_ROWS)  # the rows are in a random order
    for column in columns:
        values = column[rows[sample]]
        totals = np.bincount(np.unique(values).searchsorted(values), repeats[sample])
        chance *= _dot(totals, totals) / totals.sum() ** 2
        if chance < least:
            return False
    return True
