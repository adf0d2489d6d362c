"""What the search kernel reads and writes. Every weight is a whole number of units."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl import limits
from kora_dsl.mining.kora.blocks import BLOCK_BITS, Bitsets, Integers, empty_bitsets

VOLLEY = 8
"""Foreign rows strike this many at a time."""

Conjunction = tuple[int, ...]
"""Conditions, by their ascending places in the fixed order."""
Finds = Integers
"""Sufficient conjunctions, one to a row. The columns are in the order in which they break ties."""
ERRORS, LENGTH, CONDITIONS = range(3)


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


class Foreign(NamedTuple):
    rows: Bitsets
    weights: Integers
    errors: int
    conditions: Bitsets
    """For each of the leading rows, the conditions that hold on it, and then one empty bitset."""
    strikes: int
    """Any this many of the leading rows weigh more than `errors`."""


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
    strikers: Integers
    """The prefix's foreign rows, listed as far as they were needed."""
    counters: Bitsets
    """One block of strike counts: a row for each binary digit, at least three, or none for one strike."""


def new_trail(space: Space, length: int) -> Trail:
    strikes = space.foreign.strikes
    return Trail(
        path=np.zeros(length, np.int64),
        own=~empty_bitsets(length, len(space.own.weights) * BLOCK_BITS),
        foreign=~empty_bitsets(length, len(space.foreign.weights) * BLOCK_BITS),
        viable=space.grammar.allowed.repeat(length, axis=0),
        strikers=np.empty(len(space.foreign.conditions) + VOLLEY, np.int64),
        counters=empty_bitsets(0 if strikes == 1 else (max(VOLLEY, strikes) - 1).bit_length(), BLOCK_BITS),
    )
