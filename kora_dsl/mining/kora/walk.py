"""The search kernel: a depth-first branch and bound over the conjunctions of one length, in order.

Every test of a candidate stops as soon as its answer is known. Work is counted in *steps*, each about a
nanosecond.
"""

from __future__ import annotations

from typing import NamedTuple, cast

import numpy as np

from kora_dsl import limits
from kora_dsl.mining.bits import (
    BLOCK_BITS,
    BLOCK_WORDS,
    WORD_BITS,
    Bitsets,
    as_bits,
    filled,
    is_empty,
    load_block,
    lowest_bit,
    set_bits,
    store_block,
    word_counts,
)
from kora_dsl.mining.jit import borrowed, helper, kernel
from kora_dsl.mining.kora.conditions import Constraints
from kora_dsl.mining.kora.layout import MOST_REFUTING, NO_LIMIT, Foreign, Integers, Own, weight_in
from kora_dsl.mining.simd import lane_sum

ERRORS, LENGTH, CONDITIONS = range(-limits.RULE_LENGTH - 2, -limits.RULE_LENGTH + 1)
"""A found conjunction is a row: minus its gain in each level, and then these. The least row is the best."""

Problem = tuple[Own, Foreign, Constraints]

_ZERO = cast(int, np.int64(0))  # a plain 0 would make numba compile the callee again, for that literal
_NONE = -1
_TAILS = as_bits(np.arange(BLOCK_BITS) >= np.arange(BLOCK_BITS + 1)[:, None])  # block i: the bits from i on
_TEST_STEPS = 24  # to test one candidate, besides a step for each block
_BATCH = 8


class Stack(NamedTuple):
    """Entry `depth` of each array belongs to the prefix `path[:depth]`."""

    path: Integers
    own: Bitsets
    foreign: Bitsets
    viable: Bitsets
    """The conditions that may still follow."""
    errors: Integers
    """With each of those added. Where its test is deferred, a bound from below."""
    least_errors: Integers
    """The least of those in each word of `viable`."""
    least_from: Integers
    """The least from each word on."""
    allowed: Integers
    """The most errors with which each would be good enough."""
    pair_gains: Integers
    """Laid out as `Foreign.pairs` is: 1 more than a pair's gain in the first level, or 0 if unknown."""


def new_stack(problem: Problem, start: tuple[int, ...]) -> Stack:
    own, foreign, constraints = problem
    depths, words = len(start), constraints.allowed.shape[1]
    return Stack(
        np.array(start, np.int64),
        np.full((depths, own.rows.shape[1]), ~np.uint64(0)),
        np.full((depths, foreign.rows.shape[1]), ~np.uint64(0)),
        constraints.allowed.repeat(depths, axis=0),
        np.zeros((depths, words * WORD_BITS), np.int64),
        np.empty((depths, words), np.int64),
        np.full((depths, words + 1), NO_LIMIT),
        np.empty((depths, words * WORD_BITS), np.int64),
        np.zeros(foreign.pairs.shape, np.int64),
    )


@kernel
def walk(
    problem: Problem,
    stack: Stack,
    stop: int,
    incumbent: Integers,
    improves: bool,
    steps: int,
    found: Integers,
) -> tuple[int, bool]:
    """OUT: `found`, the sufficient conjunctions that beat the incumbent, and take its place if it `improves`.

    The incumbent is minus a gain in each level, and the most errors that will do at that gain. The walk goes
    from `stack.path` until the first condition is `stop`. Returns the number found, and whether it came so
    far. If it ran out of steps or room instead, `stack.path` is where to go on.
    """
    problem, stack, incumbent, found = borrowed((problem, stack, incumbent, found))
    (own, foreign, _), path = problem, stack.path
    depth, size, last = _ZERO, _ZERO, len(path) - 1
    while True:
        spent, has_survivors = _refute(foreign, stack, depth) if depth == last else (0, True)
        if has_survivors:
            size, testing = _test(problem, stack, depth, incumbent, improves, found, size)
            spent += testing
        steps, added, has_followers = steps - spent, path[depth] - 1, False
        while not has_followers:
            added = _next_member(stack.viable, depth, added + 1) if depth < last else _NONE
            if added == _NONE or (depth == 0 and added >= stop):
                if depth == 0:
                    return size, True
                depth, added = depth - 1, path[depth - 1]
                continue
            if added != path[depth]:
                for place in range(depth, last):
                    path[place] = added if place == depth else 0
                if steps < 0 or size + len(own.rows) > len(found):
                    return size, False
            spent, has_followers = _admit_followers(problem, stack, depth, incumbent)
            steps -= spent
        _intersect(stack.own, own.rows, depth, added)
        _intersect(stack.foreign, foreign.rows, depth, added)
        steps, depth = steps - len(own.weights) - len(foreign.weights), depth + 1


@kernel
def measure(own: Own, prefix: Bitsets, found: Integers) -> None:
    """OUT: the gains in `found`, but for those that are subordinate. `prefix` is scratch."""
    own, prefix, found = borrowed((own, prefix, found))
    for row in found:
        for block in range(len(own.weights)):
            rows = filled(True)
            for place in range(1, row[LENGTH]):
                rows = rows & load_block(own.rows, row[CONDITIONS + place], block)
            store_block(prefix, 0, block, rows)
        if not _is_subordinate(own, prefix, _ZERO, row[CONDITIONS]):
            for level in range(len(own.levels)):
                row[level] = -weight_in(own, row[CONDITIONS], prefix, _ZERO, own.levels, level, NO_LIMIT)


@helper
def _test(
    problem: Problem,
    stack: Stack,
    depth: int,
    incumbent: Integers,
    improves: bool,
    found: Integers,
    size: int,
) -> tuple[int, int]:
    """Try each viable condition on the prefix. Returns the new size of `found`, and the steps taken.

    At the last place, record those that are good enough. Before it, drop those that can be in no better
    conjunction, at any later place.
    """
    (own, foreign, constraints), path, steps = problem, stack.path, 0
    is_last, may_shorten = depth + 1 == len(path), len(path) > constraints.shortest
    prefix_errors, is_bounded = _prefix_errors(foreign, stack, depth), foreign.refuting > MOST_REFUTING
    # A sufficient prefix is superior to every longer conjunction that loses one of its own rows.
    is_superior = depth >= constraints.shortest and prefix_errors <= foreign.errors
    # A condition that cannot remove half of the excess errors is tested only once a stronger one joins it.
    defers, half = is_bounded and 0 < depth == len(path) - 2, (prefix_errors - foreign.errors) // 2
    previous, parent_errors = path[depth - 1], _prefix_errors(foreign, stack, max(_ZERO, depth - 1))
    for word in range(stack.viable.shape[1]):
        kept, least = np.uint64(0), NO_LIMIT
        for condition in set_bits(stack.viable[depth, word], word):
            if depth > 1 and _pair_falls_short(own, stack.pair_gains, previous, condition, -incumbent[0]):
                steps += 2
                continue
            without_previous = stack.errors[depth - 1, condition] if depth else NO_LIMIT
            allowed, errors = foreign.errors, prefix_errors - (parent_errors - without_previous)  # at least
            if not defers or prefix_errors - errors >= half:
                steps += _TEST_STEPS + len(own.weights) + len(foreign.weights)
                if is_superior and not _is_within(own, stack.own, depth, previous, own.rows, condition):
                    continue
                allowed = _errors_allowed(own, foreign.errors, incumbent, stack.own, depth, condition)
                if allowed < 0:
                    continue
                limit = allowed if is_last else NO_LIMIT * (may_shorten or is_bounded)
                errors = _errors(foreign, stack, depth, condition, limit)
                if errors > allowed if is_last else errors == 0 and depth + 1 >= constraints.shortest:
                    continue
                # This condition and the one before are each needless unless they remove some errors.
                is_needless = may_shorten and errors == min(prefix_errors, without_previous)
                if is_needless or _is_subordinate(own, stack.own, depth, condition):
                    continue
            kept, least = kept | np.uint64(1 << condition % WORD_BITS), min(least, errors)
            stack.errors[depth, condition], stack.allowed[depth, condition] = errors, allowed
            if is_last:
                path[depth] = condition
                _record(own, stack, errors, found[size])
                for place in range(len(incumbent) * improves):  # a later one must have fewer errors to tie
                    incumbent[place] = found[size, place] - (place == len(own.levels))
                size += 1
        stack.viable[depth, word], stack.least_errors[depth, word] = kept, least
    least = NO_LIMIT
    for word in range(-1 if is_last else stack.viable.shape[1] - 1, -1, -1):
        least = min(least, stack.least_errors[depth, word])
        stack.least_from[depth, word] = least
    return size, steps


@helper
def _pair_falls_short(own: Own, pair_gains: Integers, first: int, second: int, gain: int) -> bool:
    """No conjunction gains more than its last two conditions, which follow many prefixes."""
    if len(pair_gains) == 1 or gain == 0:
        return False
    if not pair_gains[first, second]:
        pair_gains[first, second] = 1 + weight_in(own, second, own.rows, first, own.levels, _ZERO, NO_LIMIT)
    return bool(pair_gains[first, second] <= gain)


@helper
def _prefix_errors(foreign: Foreign, stack: Stack, depth: int) -> int:
    return stack.errors[depth - 1, stack.path[depth - 1]] if depth else foreign.total


@helper
def _errors(foreign: Foreign, stack: Stack, depth: int, condition: int, limit: int) -> int:
    """Of the prefix and this condition, or some number above `limit`."""
    if depth == 0 or (depth == 1 and len(foreign.pairs) > 1):
        return int(foreign.pairs[stack.path[0], condition] if depth else foreign.alone[condition])
    return weight_in(foreign, condition, stack.foreign, depth, stack.foreign, depth, limit)


@helper
def _record(own: Own, stack: Stack, errors: int, row: Integers) -> None:
    """OUT: the `row` of the whole path."""
    depth = len(stack.path) - 1
    for level in range(len(own.levels)):
        row[level] = -weight_in(own, stack.path[depth], stack.own, depth, own.levels, level, NO_LIMIT)
    row[ERRORS], row[LENGTH] = errors, depth + 1
    for place in range(limits.RULE_LENGTH):
        row[CONDITIONS + place] = stack.path[place] if place <= depth else 0


@helper
def _admit_followers(problem: Problem, stack: Stack, depth: int, incumbent: Integers) -> tuple[int, bool]:
    """Find the conditions that may follow `path[depth]`, reading no row. Returns the steps, and if any do.

    A last one's errors have a bound. For three sets, in any order: |A & B & C| >= |A & B| + |A & C| - |A|.
    """
    (_, foreign, constraints), added, viable = problem, stack.path[depth], stack.viable
    is_bounded = depth + 2 == len(stack.path) and foreign.refuting > MOST_REFUTING
    with_prefix, with_added = stack.errors[depth], foreign.pairs[min(added, len(foreign.pairs) - 1)]
    prefix_errors = _prefix_errors(foreign, stack, depth)
    only_prefix, only_added = prefix_errors - with_prefix[added], foreign.alone[added] - with_prefix[added]
    most = stack.allowed[depth, added]
    if most < foreign.errors:  # at best it ties on gain, and the incumbent may have improved since
        most = min(most, incumbent[-1])
    successor, mask = constraints.successors[added], constraints.mask_of[added]
    if is_bounded and stack.least_from[depth, successor // WORD_BITS] - only_prefix > most:
        if 2 * stack.least_from[depth, added // WORD_BITS] - prefix_errors > foreign.errors:
            viable[depth, added // WORD_BITS] = 0  # no two from this word on remove enough
        return _TEST_STEPS, False
    for block in range(viable.shape[1] // BLOCK_WORDS):
        later = load_block(_TAILS, min(max(_ZERO, successor - block * BLOCK_BITS), BLOCK_BITS), 0)
        partners = load_block(constraints.partner_masks, mask, block)
        store_block(viable, depth + 1, block, load_block(viable, depth, block) & partners & later)
    steps, followers = _TEST_STEPS + viable.shape[1], np.uint64(0)
    for word in range(successor // WORD_BITS, viable.shape[1]):
        if is_bounded and viable[depth + 1, word]:
            within = np.uint64(0)
            if stack.least_errors[depth, word] - only_prefix <= most:
                for bit in range(np.uint64(WORD_BITS)):
                    other = np.uint64(word * WORD_BITS) + bit
                    least = max(with_prefix[other] - only_prefix, with_added[other] - only_added)
                    least = max(least, with_prefix[other] + with_added[other] - foreign.alone[other])
                    within |= np.uint64(least <= most) << bit
                steps += _TEST_STEPS
            viable[depth + 1, word] &= within
        followers |= viable[depth + 1, word]
    return steps, followers != 0


@helper
def _refute(foreign: Foreign, stack: Stack, depth: int) -> tuple[int, bool]:
    """Drop the conditions that hold on too many foreign rows. Returns the steps taken, and whether any stay.

    Three binary digits count the prefix's rows for 256 conditions at once, and overflow at the refuting one.
    A block is left once counting has cost more than testing its survivors one by one will.
    """
    steps, start, test_steps = 0, MOST_REFUTING - foreign.refuting, (_TEST_STEPS + len(foreign.weights)) // 3
    has_survivors = start < 0
    for block in range(stack.viable.shape[1] // BLOCK_WORDS * (start >= 0)):
        alive, used, word, bits = load_block(stack.viable, depth, block), 0, -1, np.uint64(0)
        ones, twos, fours = filled(start & 1), filled(start & 2), filled(start & 4)
        while used < lane_sum(word_counts(alive)) * test_steps and (
            bits or word + 1 < stack.foreign.shape[1]
        ):
            if not bits:
                word, bits, used = word + 1, stack.foreign[depth, word + 1], used + 1
                continue
            for _ in range(_BATCH):  # to overshoot, onto an empty bitset, beats a mispredicted branch
                carry = load_block(foreign.conditions, word * (WORD_BITS + 1) + lowest_bit(bits), block)
                bits &= bits - np.uint64(1)
                if foreign.refuting > 1:
                    ones, carry = ones ^ carry, ones & carry
                    twos, carry = twos ^ carry, twos & carry
                    fours, carry = fours ^ carry, fours & carry
                alive = alive & (carry ^ filled(True))
            used += _BATCH
        store_block(stack.viable, depth, block, alive)
        steps, has_survivors = steps + used, has_survivors or not is_empty(alive)
    return steps, has_survivors


@helper
def _errors_allowed(
    own: Own, errors: int, incumbent: Integers, prefixes: Bitsets, depth: int, last: int
) -> int:
    """The most errors with which the prefix and a `last` condition would be good enough; negative if none."""
    is_ahead, total = False, 0
    for level in range(len(own.levels)):
        enough = max(-incumbent[level], own.support - total - 1)
        gain = weight_in(own, last, prefixes, depth, own.levels, level, enough)
        if gain < -incumbent[level] and not is_ahead:
            return _NONE
        is_ahead, total = is_ahead or gain > -incumbent[level], total + gain
        if is_ahead and total >= own.support:
            return errors
    return incumbent[-1] if total >= own.support else _NONE


@helper
def _is_subordinate(own: Own, prefixes: Bitsets, depth: int, condition: int) -> bool:
    for superior in range(len(own.superiors)):
        is_within = _is_within(own, prefixes, depth, condition, own.superiors, superior)
        if is_within == (superior > 0):  # outside their union, or inside one
            return is_within
    return False


@helper
def _is_within(own: Own, prefixes: Bitsets, depth: int, condition: int, others: Bitsets, other: int) -> bool:
    """Whether the own rows under the prefix and this condition all lie in `others[other]`."""
    for block in range(len(own.weights)):
        rows = load_block(prefixes, depth, block) & load_block(own.rows, condition, block)
        if not is_empty(rows & (load_block(others, other, block) ^ filled(True))):
            return False
    return True


@helper
def _intersect(prefixes: Bitsets, rows: Bitsets, depth: int, condition: int) -> None:
    """OUT: `prefixes[depth + 1]`, the rows under the prefix and this condition."""
    for block in range(rows.shape[1] // BLOCK_WORDS):
        both = load_block(prefixes, depth, block) & load_block(rows, condition, block)
        store_block(prefixes, depth + 1, block, both)


@helper
def _next_member(bitsets: Bitsets, row: int, first: int) -> int:
    for word in range(first // WORD_BITS, bitsets.shape[1]):
        later = bitsets[row, word] & np.uint64(-1 << max(_ZERO, first - word * WORD_BITS))
        if later:
            return int(word * WORD_BITS + lowest_bit(later))
    return _NONE
