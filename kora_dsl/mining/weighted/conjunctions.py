"""Comparisons as the miner holds them, and the rows that a conjunction of them covers.

A comparison tests the *rank* of a value: its place among the feature's distinct values, or else its
category's or grade's code. It is packed into one integer, so that sorting groups a rule's comparisons by
feature. Several `EQUAL`s on one feature are a value set: any of them may hold.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from kora_dsl.mining.jit import WORD_BITS, bare_kernel
from kora_dsl.mining.simd import padded, within
from kora_dsl.mining.weighted.arrays import Bits, Codes, Indices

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


@bare_kernel
def length_of(line: Indices) -> int:
    """The comparisons in a line that is padded with `NOTHING`."""
    length = 0
    while length < len(line) and line[length] != NOTHING:
        length += 1
    return length


def blank_ranks(features: int, rows: int) -> Codes:
    """Shape (features, rows padded to whole words). No comparison holds on the padding."""
    ranks = np.empty((features, padded(rows, WORD_BITS)), np.int32)
    ranks[:, rows:] = -1
    return ranks


def cover(ranks: Codes, conjunction: Conjunction) -> Bits:
    """The rows on which it holds."""
    covered = np.empty(ranks.shape[1] // WORD_BITS, np.uint64)
    fill_cover(ranks, np.array(conjunction, np.int64), covered)
    return covered


@bare_kernel
def fill_cover(ranks: Codes, comparisons: Indices, covered: Bits) -> None:
    """The same for an array of comparisons, which `NOTHING` may end early."""
    for word in range(len(covered)):
        covered[word] = ~np.uint64(0)
    covered[-1] = within(ranks, ranks.shape[1] - WORD_BITS, 0, GAP)
    place = 0
    while place < len(comparisons) and comparisons[place] != NOTHING:
        comparison, end = comparisons[place], place + 1
        start = (comparison >> FEATURE_SHIFT) * ranks.shape[1]
        operator, rank = comparison >> OPERATOR_SHIFT & 7, comparison & GAP
        if EQUAL <= operator <= UNEQUAL:
            while (
                end < len(comparisons) and comparisons[end] >> OPERATOR_SHIFT == comparison >> OPERATOR_SHIFT
            ):
                end += 1
            for word in range(len(covered)):
                at = start + word * WORD_BITS
                listed = np.uint64(0) if operator == EQUAL else within(ranks, at, GAP, GAP)
                for member in range(place, end):
                    listed |= within(ranks, at, comparisons[member] & GAP, comparisons[member] & GAP)
                covered[word] &= listed if operator == EQUAL else ~listed
        else:
            low = rank + 1 if operator == ABOVE else GAP if operator == MISSING else 0
            high = rank if operator == AT_MOST else GAP if operator == MISSING else GAP - 1
            for word in range(len(covered)):
                covered[word] &= within(ranks, start + word * WORD_BITS, low, high)
        place = end
