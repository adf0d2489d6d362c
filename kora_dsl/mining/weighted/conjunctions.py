"""Comparisons as the miner holds them, and the rows that a conjunction of them covers.

A comparison tests the *rank* of a value: its place among the feature's distinct values, or else its
category's or grade's code. It is packed into one integer, so that sorting groups a rule's comparisons by
feature. Several `EQUAL`s on one feature are a value set: any of them may hold.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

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


def covers(ranks: Codes, conjunctions: Sequence[Conjunction]) -> Mask:
    """Shape (conjunctions, rows), from `ranks` of shape (features, rows)."""
    width = max(map(len, conjunctions), default=0) + 1
    padded = np.array([(*each, *(NOTHING,) * (width - len(each))) for each in conjunctions], np.int64)
    covered = np.ones((len(conjunctions), ranks.shape[1]), np.bool_)
    _narrow(ranks, padded.reshape(-1, width), covered, np.zeros(ranks.shape[1], np.bool_))
    return covered


def cover(ranks: Codes, conjunction: Conjunction) -> Mask:
    covered: Mask = covers(ranks, [conjunction])[0]
    return covered


@kernel
def _narrow(ranks: Codes, padded: Indices, covered: Mask, in_set: Mask) -> None:
    """Clear the rows of `covered` that fail each conjunction. `in_set` is scratch, all false."""
    for conjunction in range(len(padded)):
        rows = covered[conjunction]
        for place in range(padded.shape[1] - 1):
            comparison = padded[conjunction, place]
            if comparison == NOTHING:
                break
            column = ranks[comparison >> FEATURE_SHIFT]
            operator, rank = comparison >> OPERATOR_SHIFT & 7, np.int32(comparison & GAP)
            if operator == EQUAL:
                for row in range(len(rows)):
                    in_set[row] |= column[row] == rank
                if padded[conjunction, place + 1] >> OPERATOR_SHIFT != comparison >> OPERATOR_SHIFT:
                    for row in range(len(rows)):
                        rows[row] &= in_set[row]
                        in_set[row] = False
                continue
            low = np.int32(rank + 1 if operator == ABOVE else GAP if operator == MISSING else 0)
            high = np.int32(rank if operator == AT_MOST else GAP if operator == MISSING else GAP - 1)
            barred = np.int32(rank if operator == UNEQUAL else -1)
            for row in range(len(rows)):
                rows[row] &= (column[row] >= low) & (column[row] <= high) & (column[row] != barred)
