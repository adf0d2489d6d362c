"""The search kernel: a depth-first branch and bound over the conjunctions of one length, in order.

Every test of a candidate stops as soon as its answer is known. Work is counted in *steps*, each about a
nanosecond.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.mining.bits import (
    BLOCK_BITS,
    BLOCK_WORDS,
    WORD_BITS,
    Bitsets,
    as_bits,
    block_count,
    is_empty,
    load_block,
    set_bits,
    store_block,
)
from kora_dsl.mining.jit import borrowed, helper, kernel
from kora_dsl.mining.kora.conditions import Constraints
from kora_dsl.mining.kora.layout import Foreign, Integers, Own, empty_bitsets
from kora_dsl.mining.kora.refute import ZERO, Tally, refute

ERRORS, LENGTH, CONDITIONS = range(3)
"""The columns of an array of found conjunctions, in the order in which they break ties."""

_NONE = -1
_NEVER = 2**63 - 1
_TAILS = as_bits(np.arange(BLOCK_BITS) >= np.arange(BLOCK_BITS + 1)[:, None])  # block i: the bits from i on
_TEST_STEPS = 24  # to test one candidate, besides a step for each block


class Incumbent(NamedTuple):
    """What a conjunction must beat: a gain, compared level by level, and at an equal gain the errors."""

    gain: Integers
    errors: int
    """The most that will do at an equal gain."""


class Stack(NamedTuple):
    """Entry `depth` of each array belongs to the prefix `path[:depth]`."""

    path: Integers
    own: Bitsets
    foreign: Bitsets
    viable: Bitsets
    """The conditions that may still follow."""


class Bounds(NamedTuple):
    """On the weight of the foreign rows under each prefix of the stack. Empty unless they repay the work."""

    errors: Integers
    least_errors: Integers
    """From below, with each viable condition added."""
    least_in_word: Integers
    """The least of those in each word of `viable`."""


def new_stack(own: Own, foreign: Foreign, constraints: Constraints, length: int) -> tuple[Stack, Bounds]:
    stack = Stack(
        np.zeros(length, np.int64),
        ~empty_bitsets(length, len(own.weights) * BLOCK_BITS),
        ~empty_bitsets(length, len(foreign.weights) * BLOCK_BITS),
        constraints.allowed.repeat(length, axis=0),
    )
    depths, words = length if foreign.repays_bounds else 0, stack.viable.shape[1]
    least_errors = np.zeros((depths, words * WORD_BITS), np.int64)
    if len(foreign.pairs):
        least_errors[0] = foreign.pairs[-1]
    return stack, Bounds(np.zeros(depths, np.int64), least_errors, np.zeros((depths, words), np.int64))


@kernel
def walk(
    problem: tuple[Own, Foreign, Constraints, Incumbent],
    memory: tuple[Stack, Bounds, Tally],
    start: Integers,
    stop: Integers,
    steps: int,
    found: Integers,
) -> tuple[int, int]:
    """OUT: `found`, the sufficient conjunctions that beat the incumbent, from prefix `start` to `stop`.

    A prefix is all but the last condition. Returns the number found and a depth: 0 if the walk is complete,
    or else it ran out of steps or room just before the prefixes that begin with `stack.path[:depth]`.
    """
    own, foreign, constraints, incumbent = borrowed(problem)
    (stack, bounds, tally), start, stop, found = borrowed((memory, start, stop, found))
    last, path, viable = len(start), stack.path, stack.viable
    test_steps = (_TEST_STEPS + len(own.weights) + len(foreign.weights)) // 3  # most tests end early
    depth, size, resuming = ZERO, ZERO, True
    while True:
        survivors = 1
        if depth == last:
            spent, survivors = refute(foreign, tally, stack.foreign, viable, depth, test_steps)
            steps -= spent
        if survivors:
            size, spent = _test(own, foreign, incumbent, constraints.shortest, stack, depth, found, size)
            steps -= spent
        if depth == last:
            depth -= 1
        else:
            steps -= _bound_errors(foreign, stack, bounds, depth) if len(bounds.errors) else 0
            path[depth] = start[depth] - 1 if resuming else _NONE
        has_followers = False
        while not has_followers:
            if depth < 0:
                return size, 0
            path[depth] = _next_member(viable, depth, path[depth] + 1)
            if path[depth] == _NONE:
                depth -= 1
                continue
            if _compare(path, stop, depth + 1) >= (0 if depth + 1 == last else 1):
                return size, 0
            resuming = _compare(path, start, depth + 1) == 0
            if not resuming and (steps < 0 or size + len(own.rows) > len(found)):
                return size, depth + 1
            spent, has_followers = _admit_followers(
                own, foreign, constraints, incumbent, stack, bounds, depth
            )
            steps -= spent
        _intersect(stack.own, own.rows, depth, path[depth])
        _intersect(stack.foreign, foreign.rows, depth, path[depth])
        steps -= _TEST_STEPS + len(own.weights) + len(foreign.weights)
        depth += 1


@kernel
def measure(own: Own, found: Integers, joint: Bitsets, gains: Integers) -> None:
    """OUT: each conjunction's row of `gains`, which stays 0 if it is subordinate. `joint` is scratch."""
    own, joint = borrowed((own, joint))
    for entry in range(len(found)):
        first = found[entry, CONDITIONS]
        for block in range(len(own.weights)):
            rows = load_block(own.rows, first, block)
            for place in range(1, found[entry, LENGTH]):
                rows = rows & load_block(own.rows, found[entry, CONDITIONS + place], block)
            store_block(joint, 0, block, rows)
        if not _is_subordinate(own, joint, ZERO, first):
            for level in range(len(own.level_ends)):
                for block in range(own.level_ends[level - 1] if level else 0, own.level_ends[level]):
                    gains[entry, level] += own.weights[block] * block_count(load_block(joint, 0, block))


@helper
def _test(
    own: Own,
    foreign: Foreign,
    incumbent: Incumbent,
    shortest: int,
    stack: Stack,
    depth: int,
    found: Integers,
    size: int,
) -> tuple[int, int]:
    """Try each viable condition on the prefix. Returns the new size of `found`, and the steps taken.

    At the last place, record those that are good enough. Before it, drop those that can be in no better
    conjunction, at any later place.
    """
    is_last, steps = depth + 1 == len(stack.path), 0
    for word in range(stack.viable.shape[1]):
        for condition in set_bits(stack.viable[depth, word], word):
            steps += _TEST_STEPS + len(own.weights)
            allowed = _errors_allowed(own, foreign.errors, incumbent, stack.own, depth, condition)
            is_kept, errors = allowed >= 0, ZERO
            if is_kept and (is_last or depth + 1 >= shortest):
                steps += len(foreign.weights) * is_last + len(own.superiors)
                errors = _errors(foreign, stack.foreign, depth, condition, allowed * is_last)
                is_kept = errors <= allowed if is_last else errors > 0  # lengthening only removes errors
            is_kept = is_kept and not _is_subordinate(own, stack.own, depth, condition)
            if is_kept and depth and len(stack.path) > shortest:
                is_kept = not _either_implies(
                    foreign.rows, stack.foreign, depth - 1, stack.path[depth - 1], condition
                )
            if not is_kept:
                stack.viable[depth, word] ^= np.uint64(1 << condition % WORD_BITS)
            elif is_last:
                found[size, ERRORS], found[size, LENGTH] = errors, depth + 1
                for place in range(depth + 1):
                    found[size, CONDITIONS + place] = stack.path[place] if place < depth else condition
                size += 1
    return size, steps


@helper
def _admit_followers(
    own: Own,
    foreign: Foreign,
    constraints: Constraints,
    incumbent: Incumbent,
    stack: Stack,
    bounds: Bounds,
    depth: int,
) -> tuple[int, bool]:
    """Find the conditions that may follow `path[depth]`, reading no row. Returns the steps, and if any do."""
    added, viable = stack.path[depth], stack.viable
    successor, mask = constraints.successors[added], constraints.mask_of[added]
    for block in range(viable.shape[1] // BLOCK_WORDS):
        later = load_block(_TAILS, min(max(ZERO, successor - block * BLOCK_BITS), BLOCK_BITS), 0)
        partners = load_block(constraints.partner_masks, mask, block)
        store_block(viable, depth + 1, block, load_block(viable, depth, block) & partners & later)
    least_gain = incumbent.gain[0] if len(incumbent.gain) else own.support * (len(own.level_ends) == 1)
    most_errors = hopeless = _NEVER  # before the last place, a later condition may yet remove any errors
    if len(bounds.errors) and depth + 2 == len(stack.path):
        # The added condition spares a follower at most the errors that it spares the prefix.
        most_errors = foreign.errors
        hopeless = most_errors + bounds.errors[depth] - bounds.least_errors[depth, added]
    steps, followers = _TEST_STEPS, np.uint64(0)
    for word in range(successor // WORD_BITS, viable.shape[1]):
        if hopeless < _NEVER and bounds.least_in_word[depth, word] > hopeless:
            viable[depth + 1, word] = 0
        if len(own.pairs) and viable[depth + 1, word]:
            limits = least_gain, most_errors
            viable[depth + 1, word] &= _within(limits, own.pairs, foreign.pairs, bounds, depth, added, word)
            steps += WORD_BITS
        followers |= viable[depth + 1, word]
    return steps, followers != 0


@helper
def _within(
    limits: tuple[int, int],
    gains: Integers,
    pairs: Integers,
    bounds: Bounds,
    depth: int,
    added: int,
    word: int,
) -> np.uint64:
    """Which of one word's conditions the pairs do not rule out, after the prefix and the added condition.

    For three sets, in any order: |A & B & C| >= |A & B| + |A & C| - |A|.
    """
    least_gain, most_errors = limits
    own, with_added, alone = gains[added], pairs[added], pairs[len(pairs) - 1]
    with_prefix, with_both = bounds.least_errors[depth], bounds.least_errors[depth + 1]
    spare_in_prefix = bounds.errors[depth] - with_prefix[added]
    spare_in_added = alone[added] - with_prefix[added]
    within = np.uint64(0)
    for bit in range(np.uint64(WORD_BITS)):
        other = np.uint64(word * WORD_BITS) + bit
        least = max(with_prefix[other] - spare_in_prefix, with_added[other] - spare_in_added)
        with_both[other] = least = max(least, with_prefix[other] + with_added[other] - alone[other])
        within |= np.uint64((least <= most_errors) & (own[other] >= least_gain)) << bit
    return within


@helper
def _bound_errors(foreign: Foreign, stack: Stack, bounds: Bounds, depth: int) -> int:
    """Complete the bounds for this prefix, and return the steps taken. Without pairs, that takes counting."""
    steps, errors = len(foreign.weights), ZERO
    for block in range(len(foreign.weights)):
        errors += foreign.weights[block] * block_count(load_block(stack.foreign, depth, block))
    bounds.errors[depth] = errors
    for word in range(stack.viable.shape[1]):
        least = _NEVER
        for condition in set_bits(stack.viable[depth, word], word):
            if not len(foreign.pairs):
                bounds.least_errors[depth, condition] = _errors(
                    foreign, stack.foreign, depth, condition, errors
                )
                steps += len(foreign.weights)
            least = min(least, bounds.least_errors[depth, condition])
        bounds.least_in_word[depth, word] = least
    return steps


@helper
def _errors_allowed(
    own: Own, errors: int, incumbent: Incumbent, prefixes: Bitsets, depth: int, condition: int
) -> int:
    """The most errors with which the prefix and this condition would be good enough; negative if none."""
    allowed, block, total = incumbent.errors, 0, 0
    for level in range(len(incumbent.gain)):
        lead = -incumbent.gain[level]
        while block < own.level_ends[level] and lead <= 0:
            rows = load_block(prefixes, depth, block) & load_block(own.rows, condition, block)
            lead += own.weights[block] * block_count(rows)
            block += 1
        if lead < 0:
            return _NONE
        total += lead + incumbent.gain[level]
        if lead > 0:
            allowed = errors
            break
    while total < own.support and block < len(own.weights):
        rows = load_block(prefixes, depth, block) & load_block(own.rows, condition, block)
        total += own.weights[block] * block_count(rows)
        block += 1
    return allowed if total >= own.support else _NONE


@helper
def _errors(foreign: Foreign, prefixes: Bitsets, depth: int, condition: int, limit: int) -> int:
    """The weight of the foreign rows under the prefix and this condition, or some weight above `limit`."""
    errors = 0
    for block in range(len(foreign.weights)):
        rows = load_block(prefixes, depth, block) & load_block(foreign.rows, condition, block)
        errors += foreign.weights[block] * block_count(rows)
        if errors > limit:
            break
    return errors


@helper
def _either_implies(rows: Bitsets, prefixes: Bitsets, depth: int, first: int, second: int) -> bool:
    """Whether, on the foreign rows under the prefix, one condition makes the other needless."""
    only_first = only_second = False
    for block in range(rows.shape[1] // BLOCK_WORDS):
        prefix = load_block(prefixes, depth, block)
        in_first = prefix & load_block(rows, first, block)
        in_second = prefix & load_block(rows, second, block)
        only_first |= not is_empty(in_first & ~in_second)
        only_second |= not is_empty(in_second & ~in_first)
        if only_first and only_second:
            return False
    return True


@helper
def _is_subordinate(own: Own, prefixes: Bitsets, depth: int, condition: int) -> bool:
    for superior in range(len(own.superiors)):
        for block in range(len(own.weights)):
            rows = load_block(prefixes, depth, block) & load_block(own.rows, condition, block)
            if not is_empty(rows & ~load_block(own.superiors, superior, block)):
                break
        else:
            return True
    return False


@helper
def _intersect(prefixes: Bitsets, rows: Bitsets, depth: int, condition: int) -> None:
    """OUT: `prefixes[depth + 1]`, the rows under the prefix and this condition."""
    for block in range(rows.shape[1] // BLOCK_WORDS):
        both = load_block(prefixes, depth, block) & load_block(rows, condition, block)
        store_block(prefixes, depth + 1, block, both)


@helper
def _next_member(bitsets: Bitsets, row: int, first: int) -> int:
    for word in range(first // WORD_BITS, bitsets.shape[1]):
        later = np.uint64(-1 << max(ZERO, first - word * WORD_BITS))
        for member in set_bits(bitsets[row, word] & later, word):
            return int(member)
    return _NONE


@helper
def _compare(path: Integers, other: Integers, length: int) -> int:
    """Negative, zero or positive as the path's beginning comes before, with or after the other's."""
    for place in range(length):
        if path[place] != other[place]:
            return -1 if path[place] < other[place] else 1
    return 0
