"""What the search kernel reads and writes. Every weight is a whole number of units."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl import limits
from kora_dsl.mining.jit import WORD_BITS
from kora_dsl.mining.kora.blocks import BLOCK_BITS, Bitsets, Integers, empty_bitsets

VOLLEY = 8
"""Foreign rows strike this many at a time."""
LEAST_STRIKES_FOR_BOUNDS = 8

Conjunction = tuple[int, ...]
"""Conditions, by their ascending places in the fixed order."""
Finds = Integers
"""Sufficient conjunctions, one to a row. The columns are in the order in which they break ties."""
ERRORS, LENGTH, CONDITIONS = range(3)
NO_PAIRS = np.empty((0, 0), np.int64)


def blank_finds(count: int) -> Finds:
    return np.zeros((count, CONDITIONS + limits.RULE_LENGTH), np.int64)


def conjunction_of(find: list[int]) -> Conjunction:
    return tuple(find[CONDITIONS : CONDITIONS + find[LENGTH]])


class Own(NamedTuple):
    """The class's rows, in levels that each fill whole blocks. A gain has one weight for each level."""

    rows: Bitsets
    """For each condition, the rows that it holds on."""
    weights: Integers
    """Of each block."""
    level_ends: Integers
    """The block after each level."""
    support: int
    superiors: Bitsets
    """A conjunction whose rows all lie in one of these is passed over."""
    pairs: Integers = NO_PAIRS
    """As for the foreign rows, but of the first level."""


class Foreign(NamedTuple):
    rows: Bitsets
    weights: Integers
    errors: int
    conditions: Bitsets
    """For each of the leading rows, the conditions that hold on it, and then one empty bitset."""
    strikes: int
    """Any this many of the leading rows weigh more than `errors`."""
    pairs: Integers = NO_PAIRS
    """At `[a, b]` with `a <= b`, the weight under both conditions. One more row has that under each alone."""


def repays_bounds(foreign: Foreign) -> bool:
    """Where a few foreign rows refute a candidate, meeting them is quicker than working out a bound."""
    return foreign.strikes >= LEAST_STRIKES_FOR_BOUNDS


class Grammar(NamedTuple):
    """Which conjunctions are candidates."""

    allowed: Bitsets
    successors: Integers
    mask_of: Integers
    partner_masks: Bitsets
    shortest: int
    """From this length on, a conjunction stands for the longer ones that cannot improve on it."""


class Space(NamedTuple):
    """All that the chunks of one search share."""

    own: Own
    foreign: Foreign
    grammar: Grammar


class Bar(NamedTuple):
    """What a conjunction must beat: a gain, compared level by level, and at an equal gain the errors."""

    gain: Integers
    errors: int
    """The most that will do at an equal gain."""


class Trail(NamedTuple):
    """The walk's working memory. Entry `depth` of a stack belongs to the prefix `path[:depth]`."""

    path: Integers
    own: Bitsets
    foreign: Bitsets
    viable: Bitsets
    """The conditions that may still follow."""
    least_errors: Integers
    """For each of them, a bound from below on the weight of the prefix's foreign rows that it holds on."""
    least_in_word: Integers
    """The least of those bounds in each word of `viable`."""
    errors: Integers
    """A bound from above on the weight of all the prefix's foreign rows. These three may be empty."""
    strikers: Integers
    """The prefix's foreign rows, listed as far as they were needed."""
    counters: Bitsets
    """One block of strike counts: a row for each binary digit, at least three, or none for one strike."""


def new_trail(space: Space, length: int) -> Trail:
    strikes, words = space.foreign.strikes, space.grammar.allowed.shape[1]
    bounded = length if repays_bounds(space.foreign) else 0
    least_errors = np.zeros((bounded, words * WORD_BITS), np.int64)
    if len(space.foreign.pairs):
        least_errors[0] = space.foreign.pairs[-1]
    return Trail(
        path=np.zeros(length, np.int64),
        own=~empty_bitsets(length, len(space.own.weights) * BLOCK_BITS),
        foreign=~empty_bitsets(length, len(space.foreign.weights) * BLOCK_BITS),
        viable=space.grammar.allowed.repeat(length, axis=0),
        least_errors=least_errors,
        least_in_word=np.zeros((bounded, words), np.int64),
        errors=np.zeros(bounded, np.int64),
        strikers=np.empty(len(space.foreign.conditions) + VOLLEY, np.int64),
        counters=empty_bitsets(0 if strikes == 1 else (max(VOLLEY, strikes) - 1).bit_length(), BLOCK_BITS),
    )
