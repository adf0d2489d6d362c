"""The search kernel: a depth-first walk over the conjunctions of one length, in their fixed order.

Every test of a candidate stops as soon as its answer is known. The last condition is found sideways:
each foreign row that the prefix covers strikes out, 256 at a time, the conditions that hold on that row.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.mining.jit import bare_kernel
from kora_dsl.mining.kora.blocks import (
    BLOCK_WORDS,
    WORD_BITS,
    Bitsets,
    Integers,
    count,
    filled,
    is_empty,
    load,
    lowest_bit,
    store,
)

_NONE = -1
_TEST_COST = 24
"""Roughly how many steps of striking it takes to test one candidate directly."""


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
    """For each of the leading rows, the conditions that hold on it."""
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
    counters: Bitsets
    """One block of strike counts, a binary digit to a row."""


@bare_kernel
def walk(
    own: Own,
    foreign: Foreign,
    grammar: Grammar,
    bar: Bar,
    trail: Trail,
    start: Integers,
    stop: Integers,
    fuel: int,
    found: Integers,
) -> tuple[int, int]:
    """Find the sufficient conjunctions that beat the bar, and whose prefixes run from `start` up to `stop`.

    A prefix is all but the last condition. Each row of `found` takes a conjunction and then its errors.
    Returns the number found and a depth: 0 if the walk is complete, or else it ran out of fuel or room
    just before the prefixes that begin with `trail.path[:depth]`.
    """
    last, path = len(start), trail.path
    depth = size = np.int64(0)
    if last == 0:
        return _finish(own, foreign, grammar, bar, trail, depth, found, size)[0], 0
    _narrow(own, foreign, grammar, bar, trail, depth)
    path[0] = start[0] - 1
    while depth >= 0:
        path[depth] = _next_member(trail.viable, depth, path[depth] + 1)
        if path[depth] == _NONE:
            depth -= 1
            continue
        if _compare(path, stop, depth + 1) >= (0 if depth + 1 == last else 1):
            break
        resuming = _compare(path, start, depth + 1) == 0
        if not resuming and (fuel < 0 or size + len(own.rows) > len(found)):
            return size, depth + 1
        fuel -= _descend(own, foreign, grammar, trail, depth)
        if depth + 1 == last:
            size, spent = _finish(own, foreign, grammar, bar, trail, last, found, size)
            fuel -= spent
        else:
            depth += 1
            fuel -= _narrow(own, foreign, grammar, bar, trail, depth)
            path[depth] = start[depth] - 1 if resuming else _NONE
    return size, 0


@bare_kernel
def measure(own: Own, conjunctions: Integers, joint: Bitsets, gains: Integers) -> None:
    """Fill in the gain of each conjunction, padded with -1, or leave zeros where it has a superior."""
    for entry in range(len(conjunctions)):
        first = conjunctions[entry, 0]
        for block in range(len(own.weights)):
            rows = load(own.rows, first, block)
            for place in range(1, conjunctions.shape[1]):
                if conjunctions[entry, place] != _NONE:
                    rows = rows & load(own.rows, conjunctions[entry, place], block)
            store(joint, 0, block, rows)
        if not _is_subordinate(own, joint, np.int64(0), first):
            for level in range(len(own.level_ends)):
                for block in range(own.level_ends[level - 1] if level else 0, own.level_ends[level]):
                    gains[entry, level] += own.weights[block] * count(load(joint, 0, block))


@bare_kernel
def _descend(own: Own, foreign: Foreign, grammar: Grammar, trail: Trail, depth: int) -> int:
    """Add `path[depth]` to the prefix. Returns the fuel spent, as the other steps do."""
    condition = trail.path[depth]
    for block in range(len(own.weights)):
        store(trail.own, depth + 1, block, load(trail.own, depth, block) & load(own.rows, condition, block))
    for block in range(len(foreign.weights)):
        rows = load(trail.foreign, depth, block) & load(foreign.rows, condition, block)
        store(trail.foreign, depth + 1, block, rows)
    successor, mask = grammar.successors[condition], grammar.mask_of[condition]
    for word in range(trail.viable.shape[1]):
        skipped = max(0, successor - word * WORD_BITS)
        later = np.uint64(-1 << skipped if skipped < WORD_BITS else 0)
        trail.viable[depth + 1, word] = trail.viable[depth, word] & grammar.partner_masks[mask, word] & later
    return _TEST_COST + len(own.weights) + len(foreign.weights) + trail.viable.shape[1]


@bare_kernel
def _narrow(own: Own, foreign: Foreign, grammar: Grammar, bar: Bar, trail: Trail, depth: int) -> int:
    """Drop the conditions that can be in no better conjunction with this prefix, at any later place."""
    spent = 0
    for word in range(trail.viable.shape[1]):
        members = trail.viable[depth, word]
        while members:
            bit = lowest_bit(members)
            members &= members - np.uint64(1)
            condition = word * WORD_BITS + bit
            spent += _TEST_COST + len(own.weights)
            if (
                _errors_allowed(own, foreign, bar, trail, depth, condition) < 0
                or _is_needless(own, foreign, grammar, trail, depth, condition)
                or (
                    depth + 1 >= grammar.shortest
                    and _errors(foreign, trail, depth, condition, np.int64(0)) == 0
                )
            ):
                trail.viable[depth, word] ^= np.uint64(1 << bit)
    return spent


@bare_kernel
def _finish(
    own: Own,
    foreign: Foreign,
    grammar: Grammar,
    bar: Bar,
    trail: Trail,
    depth: int,
    found: Integers,
    size: int,
) -> tuple[int, int]:
    """Record every last condition that makes the prefix good enough. Returns the new size, and fuel spent."""
    spent = 0
    for block in range(trail.viable.shape[1] // BLOCK_WORDS):
        if not is_empty(load(trail.viable, depth, block)):
            spent += _strike(foreign, trail, depth, block)
    for word in range(trail.viable.shape[1]):
        members = trail.viable[depth, word]
        while members:
            condition = word * WORD_BITS + lowest_bit(members)
            members &= members - np.uint64(1)
            spent += _TEST_COST + len(own.weights)
            allowed = _errors_allowed(own, foreign, bar, trail, depth, condition)
            if allowed < 0:
                continue
            spent += len(foreign.weights)
            errors = _errors(foreign, trail, depth, condition, allowed)
            if errors <= allowed and not _is_needless(own, foreign, grammar, trail, depth, condition):
                for place in range(depth):
                    found[size, place] = trail.path[place]
                found[size, depth] = condition
                found[size, -1] = errors
                size += 1
    return size, spent


@bare_kernel
def _strike(foreign: Foreign, trail: Trail, depth: int, block: int) -> int:
    """Remove last conditions that too many of the prefix's foreign rows satisfy, for as long as that pays."""
    counters, digits, spent = trail.counters, len(trail.counters), 0
    for digit in range(digits):  # start each count so that it overflows at the last strike
        store(counters, digit, 0, filled(-foreign.strikes >> digit & 1))
    alive = load(trail.viable, depth, block)
    for word in range(len(foreign.conditions) // WORD_BITS):
        if count(alive) * _TEST_COST < spent // (word + 1) * 4 + 1:
            break
        rows = trail.foreign[depth, word]
        while rows:
            carry = load(foreign.conditions, word * WORD_BITS + lowest_bit(rows), block)
            rows &= rows - np.uint64(1)
            for digit in range(digits):
                bits = load(counters, digit, 0)
                store(counters, digit, 0, bits ^ carry)
                carry = carry & bits
            alive = alive - carry
            spent += 1 + digits
        spent += 4
    store(trail.viable, depth, block, alive)
    return spent


@bare_kernel
def _errors_allowed(own: Own, foreign: Foreign, bar: Bar, trail: Trail, depth: int, condition: int) -> int:
    """The most errors with which the prefix and this condition would be good enough; negative if none."""
    allowed, block, total = bar.errors, 0, 0
    for level in range(len(bar.gain)):
        lead = -bar.gain[level]
        while block < own.level_ends[level] and lead <= 0:
            lead += own.weights[block] * count(
                load(trail.own, depth, block) & load(own.rows, condition, block)
            )
            block += 1
        if lead < 0:
            return _NONE
        total += lead + bar.gain[level]
        if lead > 0:
            allowed = foreign.errors
            break
    while total < own.support and block < len(own.weights):
        total += own.weights[block] * count(load(trail.own, depth, block) & load(own.rows, condition, block))
        block += 1
    return allowed if total >= own.support else _NONE


@bare_kernel
def _errors(foreign: Foreign, trail: Trail, depth: int, condition: int, limit: int) -> int:
    """The weight of the foreign rows under the prefix and this condition, or some weight above `limit`."""
    errors = 0
    for block in range(len(foreign.weights)):
        rows = load(trail.foreign, depth, block) & load(foreign.rows, condition, block)
        errors += foreign.weights[block] * count(rows)
        if errors > limit:
            break
    return errors


@bare_kernel
def _is_needless(
    own: Own, foreign: Foreign, grammar: Grammar, trail: Trail, depth: int, condition: int
) -> bool:
    """Whether the condition makes the prefix subordinate, or excludes no foreign row and could be left out."""
    if _is_subordinate(own, trail.own, depth, condition):
        return True
    if len(trail.path) <= grammar.shortest:
        return False
    for block in range(len(foreign.weights)):
        if not is_empty(load(trail.foreign, depth, block) - load(foreign.rows, condition, block)):
            return False
    return True


@bare_kernel
def _is_subordinate(own: Own, prefixes: Bitsets, depth: int, condition: int) -> bool:
    for superior in range(len(own.superiors)):
        for block in range(len(own.weights)):
            rows = load(prefixes, depth, block) & load(own.rows, condition, block)
            if not is_empty(rows - load(own.superiors, superior, block)):
                break
        else:
            return True
    return False


@bare_kernel
def _next_member(bitsets: Bitsets, row: int, first: int) -> int:
    for word in range(first // WORD_BITS, bitsets.shape[1]):
        members = bitsets[row, word] & np.uint64(-1 << max(0, first - word * WORD_BITS))
        if members:
            return int(word * WORD_BITS + lowest_bit(members))
    return _NONE


@bare_kernel
def _compare(path: Integers, other: Integers, length: int) -> int:
    """Negative, zero or positive as the path's beginning comes before, with or after the other's."""
    for place in range(length):
        if path[place] != other[place]:
            return int(path[place] - other[place])
    return 0
