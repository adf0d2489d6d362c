"""Comparisons and their conjunctions, as the miner holds them."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.weighted.arrays import Codes, Mask

ABOVE, AT_MOST, EQUAL, UNEQUAL, MISSING, PRESENT = range(6)
GAP = np.iinfo(np.int32).max
"""The rank of a missing value."""


class Comparison(NamedTuple):
    feature: int
    operator: int
    rank: int
    """A value's place among the feature's distinct values, or else the code of its category or grade."""

    def holds(self, ranks: Codes) -> Mask:
        """On each of these ranks of its feature."""
        if self.operator == AT_MOST:
            return ranks <= self.rank
        if self.operator in (EQUAL, MISSING):
            return np.equal(ranks, self.rank)
        held = ranks > self.rank if self.operator == ABOVE else np.not_equal(ranks, self.rank)
        return held & np.not_equal(ranks, GAP)


Conjunction = tuple[Comparison, ...]
"""Sorted. Its length is its cost against the budget. Several `EQUAL`s on one feature are a set of values."""


def joined(comparisons: Iterable[Comparison], *more: Comparison) -> Conjunction:
    return tuple(sorted((*comparisons, *more)))


def terms(conjunction: Conjunction) -> list[Conjunction]:
    """The parts that count towards `length`: each set of values, and each other comparison."""
    return [tuple(term) for _, term in groupby(conjunction, lambda comparison: comparison[:2])]


def without(conjunction: Conjunction, term: Conjunction) -> Conjunction:
    return tuple(comparison for comparison in conjunction if comparison not in term)
