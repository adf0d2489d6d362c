"""Comparisons and their conjunctions, as the miner holds them."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.bits import WORD_BITS
from kora_dsl.mining.jit import kernel
from kora_dsl.mining.weighted.arrays import Bits, Codes

ABOVE, AT_MOST, EQUAL, UNEQUAL, MISSING, PRESENT = range(6)
GAP = np.iinfo(np.int32).max
"""The rank of a missing value."""


class Comparison(NamedTuple):
    feature: int
    operator: int
    rank: int
    """A value's place among the feature's distinct values, or else the code of its category or grade."""


Conjunction = tuple[Comparison, ...]
"""Sorted. Its length is its cost against the budget. Several `EQUAL`s on one feature are a set of values."""


def joined(comparisons: Iterable[Comparison], *more: Comparison) -> Conjunction:
    return tuple(sorted((*comparisons, *more)))


def terms(conjunction: Conjunction) -> list[Conjunction]:
    """The parts that count towards `length`: each set of values, and each other comparison."""
    return [tuple(term) for _, term in groupby(conjunction, itemgetter(0, 1))]


def without(conjunction: Conjunction, term: Conjunction) -> Conjunction:
    return tuple(comparison for comparison in conjunction if comparison not in term)


@kernel
def narrow(ranks: Codes, feature: int, operator: int, rank: int, among: Bits, covered: Bits) -> None:
    """OUT: `covered`, those rows of `among` on which a comparison holds. `ranks` is padded to whole words."""
    is_single = (operator == EQUAL) | (operator == MISSING)
    low = np.int32(rank + 1 if operator == ABOVE else rank if is_single else 0)
    high = np.int32(rank if is_single or operator == AT_MOST else GAP - 1)
    excepted = np.int32(rank if operator == UNEQUAL else -1)
    for word in range(len(covered)):
        bits = 0
        for bit in range(WORD_BITS):
            own = ranks[np.uint64(feature), np.uint64(word * WORD_BITS + bit)]
            bits |= ((low <= own) & (own <= high) & (own != excepted)) << bit
        covered[word] = among[word] & np.uint64(bits)
