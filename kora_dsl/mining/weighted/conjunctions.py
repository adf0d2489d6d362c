"""Comparisons as the miner holds them, and the rows that a conjunction of them covers.

A comparison tests the *rank* of a value: its place among the feature's distinct values, or else its
category's or grade's code. It is packed into one integer, so that sorting groups a rule's comparisons by
feature. Several `EQUAL`s on one feature are a value set: any of them may hold.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from kora_dsl.mining.jit import kernel
from kora_dsl.mining.weighted.arrays import Codes, Indices, Mask

Conjunction = tuple[int, ...]
"""Ascending comparisons. Its length is its cost against the budget."""

ABOVE, AT_MOST, EQUAL, UNEQUAL, MISSING, PRESENT = range(6)
GAP = np.iinfo(np.int32).max
"""The rank of a missing value."""
NOTHING = -1
"""Pads a conjunction in an array."""
OPERATOR_SHIFT = 32
FEATURE_SHIFT = 35


def pack(feature: int, operator: int, rank: int) -> int:
    return feature << FEATURE_SHIFT | operator << OPERATOR_SHIFT | rank


def unpack(comparison: int) -> tuple[int, int, int]:
    """The feature, the operator and the rank."""
    return comparison >> FEATURE_SHIFT, comparison >> OPERATOR_SHIFT & 7, comparison & GAP


def joined(comparisons: Iterable[int], *more: int) -> Conjunction:
    return tuple(sorted((*comparisons, *more)))


def terms(conjunction: Conjunction) -> list[Conjunction]:
    """The parts that count towards `length`: each value set, and each other comparison."""
    parts: dict[int, list[int]] = {}
    for comparison in conjunction:
        parts.setdefault(comparison >> OPERATOR_SHIFT, []).append(comparison)
    return [tuple(part) for part in parts.values()]


def without(conjunction: Conjunction, term: Conjunction) -> Conjunction:
    return tuple(comparison for comparison in conjunction if comparison not in term)


def cover(ranks: Codes, conjunction: Conjunction) -> Mask:
    """The rows on which it holds, from `ranks` of shape (features, rows)."""
    covered: Mask = covers(ranks, np.array([conjunction], np.int64))[0]
    return covered


@kernel
def covers(ranks: Codes, padded: Indices) -> Mask:
    """The same for each line of comparisons, which `NOTHING` may end early."""
    covered = np.zeros((len(padded), ranks.shape[1]), np.bool_)
    in_set = np.zeros(ranks.shape[1], np.bool_)
    for conjunction in range(len(padded)):
        rows = covered[conjunction]
        for row in range(len(rows)):
            rows[row] = True
        for place in range(padded.shape[1]):
            comparison = padded[conjunction, place]
            if comparison == NOTHING:
                break
            column = ranks[comparison >> FEATURE_SHIFT]
            operator, rank = comparison >> OPERATOR_SHIFT & 7, np.int32(comparison & GAP)
            if operator == EQUAL:
                for row in range(len(rows)):
                    in_set[row] |= column[row] == rank
                following = padded[conjunction, place + 1] if place + 1 < padded.shape[1] else NOTHING
                if following >> OPERATOR_SHIFT != comparison >> OPERATOR_SHIFT:
                    for row in range(len(rows)):
                        rows[row] &= in_set[row]
                        in_set[row] = False
                continue
            low = np.int32(rank + 1 if operator == ABOVE else GAP if operator == MISSING else 0)
            high = np.int32(rank if operator == AT_MOST else GAP if operator == MISSING else GAP - 1)
            barred = np.int32(rank if operator == UNEQUAL else -1)
            for row in range(len(rows)):
                rows[row] &= (column[row] >= low) & (column[row] <= high) & (column[row] != barred)
    return covered
