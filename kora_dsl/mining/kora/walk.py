"""The search kernel: a depth-first walk over the conjunctions of one length, in their fixed order.

Every test of a candidate stops as soon as its answer is known. The last condition is found sideways:
each foreign row that the prefix covers strikes out, 256 at a time, the conditions that hold on that row.
"""

from __future__ import annotations

from typing import cast

import numpy as np

from kora_dsl.mining.jit import WORD_BITS, bare_kernel, lowest_bit, word_count
from kora_dsl.mining.kora.blocks import (
    BLOCK_BITS,
    BLOCK_WORDS,
    Bitsets,
    Block,
    Integers,
    count,
    filled,
    inlined,
    is_empty,
    load,
    pack,
    store,
)
from kora_dsl.mining.kora.state import (
    CONDITIONS,
    ERRORS,
    LENGTH,
    VOLLEY,
    Bar,
    Finds,
    Foreign,
    Grammar,
    Own,
    Trail,
)

_NONE = -1
_NEVER = 2**63 - 1
_ZERO = cast(int, np.int64(0))
"""Passing a plain 0 would make numba compile the callee again, for that literal."""
_TAILS = pack(np.arange(BLOCK_BITS) >= np.arange(BLOCK_BITS + 1)[:, None])
"""Block `i` has the bits from `i` on."""
_TEST_COST = 24
"""The fuel for testing one candidate, besides a step for each block. A strike by one row is one step."""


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
    found: Finds,
) -> tuple[int, int]:
    """Find the sufficient conjunctions that beat the bar, and whose prefixes run from `start` up to `stop`.

    A prefix is all but the last condition. Returns the number found and a depth: 0 if the walk is complete,
    or else it ran out of fuel or room just before the prefixes that begin with `trail.path[:depth]`.
    """
    last, path = len(start), trail.path
    depth = size = _ZERO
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
        spent, has_followers = _admit_followers(own, foreign, grammar, bar, trail, depth)
        fuel -= spent
        if not has_followers:
            continue
        fuel -= _descend(own, foreign, trail, depth)
        if depth + 1 == last:
            size, spent = _finish(own, foreign, grammar, bar, trail, last, found, size)
            fuel -= spent
        else:
            depth += 1
            fuel -= _narrow(own, foreign, grammar, bar, trail, depth)
            path[depth] = start[depth] - 1 if resuming else _NONE
    return size, 0


@bare_kernel
def measure(own: Own, finds: Finds, joint: Bitsets, gains: Integers) -> None:
    """Add each conjunction's gain to its row of `gains`, unless it has a superior."""
    for entry in range(len(finds)):
        first = finds[entry, CONDITIONS]
        for block in range(len(own.weights)):
            rows = load(own.rows, first, block)
            for place in range(1, finds[entry, LENGTH]):
                rows = rows & load(own.rows, finds[entry, CONDITIONS + place], block)
            store(joint, 0, block, rows)
        if not _is_subordinate(own, joint, _ZERO, first):
            for level in range(len(own.level_ends)):
                for block in range(own.level_ends[level - 1] if level else 0, own.level_ends[level]):
                    gains[entry, level] += own.weights[block] * count(load(joint, 0, block))


@inlined
def _admit_followers(
    own: Own, foreign: Foreign, grammar: Grammar, bar: Bar, trail: Trail, depth: int
) -> tuple[int, bool]:
    """Find the conditions that may follow `path[depth]`, reading no row.

    Returns the fuel spent, as the other steps do, and whether there are any.
    """
    condition = trail.path[depth]
    successor, mask = grammar.successors[condition], grammar.mask_of[condition]
    for block in range(trail.viable.shape[1] // BLOCK_WORDS):
        later = load(_TAILS, min(max(0, successor - block * BLOCK_BITS), BLOCK_BITS), 0)
        partners = load(grammar.partner_masks, mask, block)
        store(trail.viable, depth + 1, block, load(trail.viable, depth, block) & partners & later)
    spent, followers = _TEST_COST, np.uint64(0)
    hopeless = _NEVER
    if len(trail.errors) and depth + 2 == len(trail.path):
        # The condition spares a follower at most the errors that it spares the prefix.
        hopeless = foreign.errors + trail.errors[depth] - trail.least_errors[depth, condition]
    for word in range(successor // WORD_BITS, trail.viable.shape[1]):
        if hopeless < _NEVER and trail.least_in_word[depth, word] > hopeless:
            trail.viable[depth + 1, word] = 0
        if len(own.pairs) and trail.viable[depth + 1, word]:
            trail.viable[depth + 1, word] &= _within_bounds(own, foreign, bar, trail, depth, word)
            spent += WORD_BITS
        followers |= trail.viable[depth + 1, word]
    return spent, bool(followers)


@inlined
def _within_bounds(own: Own, foreign: Foreign, bar: Bar, trail: Trail, depth: int, word: int) -> np.uint64:
    """Which of one word's conditions the pairs do not rule out, after the prefix and `path[depth]`.

    Of three sets, each has at least as many rows in both others as its two overlaps exceed it by.
    """
    added = trail.path[depth]
    least_gain = bar.gain[0] if len(bar.gain) else own.support * (len(own.level_ends) == 1)
    is_last = depth + 2 == len(trail.path)  # else a later condition may yet remove any errors
    most_errors = foreign.errors if is_last else _NEVER
    gains, with_added, alone = own.pairs[added], foreign.pairs[added], foreign.pairs[len(foreign.rows)]
    with_prefix, with_both = trail.least_errors[depth], trail.least_errors[depth + 1]
    spare_in_prefix, spare_in_added = (
        trail.errors[depth] - with_prefix[added],
        alone[added] - with_prefix[added],
    )
    within = np.uint64(0)
    for bit in range(np.uint64(WORD_BITS)):
        other = np.uint64(word * WORD_BITS) + bit
        with_both[other] = least = max(
            with_prefix[other] - spare_in_prefix,
            with_added[other] - spare_in_added,
            with_prefix[other] + with_added[other] - alone[other],
        )
        within |= np.uint64((least <= most_errors) & (gains[other] >= least_gain)) << bit
    return within


@inlined
def _descend(own: Own, foreign: Foreign, trail: Trail, depth: int) -> int:
    """Add `path[depth]` to the prefix."""
    condition = trail.path[depth]
    for block in range(len(own.weights)):
        store(trail.own, depth + 1, block, load(trail.own, depth, block) & load(own.rows, condition, block))
    for block in range(len(foreign.weights)):
        rows = load(trail.foreign, depth, block) & load(foreign.rows, condition, block)
        store(trail.foreign, depth + 1, block, rows)
    return _TEST_COST + len(own.weights) + len(foreign.weights)


@inlined
def _narrow(own: Own, foreign: Foreign, grammar: Grammar, bar: Bar, trail: Trail, depth: int) -> int:
    """Drop the conditions that can be in no better conjunction with this prefix, at any later place."""
    spent = 0
    for word in range(trail.viable.shape[1]):
        members = trail.viable[depth, word]
        while members:
            bit = lowest_bit(members)
            members &= members - np.uint64(1)
            condition = word * WORD_BITS + bit
            spent += _TEST_COST + len(own.weights) + len(own.superiors)
            if (
                _errors_allowed(own, foreign, bar, trail, depth, condition) < 0
                or _is_needless(own, foreign, grammar, trail, depth, condition)
                or (depth + 1 >= grammar.shortest and _errors(foreign, trail, depth, condition, _ZERO) == 0)
            ):
                trail.viable[depth, word] ^= np.uint64(1 << bit)
    return spent + (_bound_errors(foreign, trail, depth) if len(trail.errors) else 0)


@inlined
def _bound_errors(foreign: Foreign, trail: Trail, depth: int) -> int:
    """Complete the trail's bounds for this prefix. Without pairs, that takes counting."""
    spent, trail.errors[depth] = len(foreign.weights), 0
    for block in range(len(foreign.weights)):
        trail.errors[depth] += foreign.weights[block] * count(load(trail.foreign, depth, block))
    for word in range(trail.viable.shape[1]):
        members, least = trail.viable[depth, word], _NEVER
        while members:
            condition = word * WORD_BITS + lowest_bit(members)
            members &= members - np.uint64(1)
            if not len(foreign.pairs):
                trail.least_errors[depth, condition] = _errors(
                    foreign, trail, depth, condition, trail.errors[depth]
                )
                spent += len(foreign.weights)
            least = min(least, trail.least_errors[depth, condition])
        trail.least_in_word[depth, word] = least
    return spent


@inlined
def _finish(
    own: Own,
    foreign: Foreign,
    grammar: Grammar,
    bar: Bar,
    trail: Trail,
    depth: int,
    found: Finds,
    size: int,
) -> tuple[int, int]:
    """Record every last condition that makes the prefix good enough. Returns the new size, and fuel spent."""
    test_cost = (_TEST_COST + len(own.weights) + len(foreign.weights)) // 3  # most tests end early
    spent, survivors = _strike(foreign, trail, depth, test_cost)
    if survivors == 0:
        return size, spent
    for word in range(trail.viable.shape[1]):
        members = trail.viable[depth, word]
        while members:
            condition = word * WORD_BITS + lowest_bit(members)
            members &= members - np.uint64(1)
            spent += _TEST_COST + len(own.weights)
            allowed = _errors_allowed(own, foreign, bar, trail, depth, condition)
            if allowed < 0:
                continue
            spent += len(foreign.weights) + len(own.superiors)
            errors = _errors(foreign, trail, depth, condition, allowed)
            if errors <= allowed and not _is_needless(own, foreign, grammar, trail, depth, condition):
                found[size, ERRORS], found[size, LENGTH] = errors, depth + 1
                for place in range(depth):
                    found[size, CONDITIONS + place] = trail.path[place]
                found[size, CONDITIONS + depth] = condition
                size += 1
    return size, spent


@inlined
def _strike(foreign: Foreign, trail: Trail, depth: int, test_cost: int) -> tuple[int, int]:
    """Remove the last conditions that too many of the prefix's foreign rows satisfy.

    A block is left once striking has cost more than testing its survivors one by one will.
    Returns the fuel spent, and the number of survivors.
    """
    batch = VOLLEY * (1 + foreign.strikes // (2 * VOLLEY))
    word = listed = spent = survivors = _ZERO
    for block in range(trail.viable.shape[1] // BLOCK_WORDS):
        alive = load(trail.viable, depth, block)
        left, used = count(alive), _ZERO
        if left * test_cost > 2 * foreign.strikes:
            for digit in range(len(trail.counters)):  # start each count so that the last strike overflows it
                store(trail.counters, digit, 0, filled(-foreign.strikes >> digit & 1))
            while used < left * test_cost:
                if listed < used + batch:
                    word, listed = _list_strikers(foreign, trail, depth, word, listed, used + batch)
                    if listed <= used:
                        break
                alive = alive - _struck_out(foreign, trail, block, used, min(listed, used + batch))
                left, used = count(alive), used + batch
            store(trail.viable, depth, block, alive)
        spent, survivors = spent + used, survivors + left
    return spent + listed + word, survivors


@inlined
def _list_strikers(
    foreign: Foreign, trail: Trail, depth: int, word: int, listed: int, wanted: int
) -> tuple[int, int]:
    """List more of the prefix's foreign rows, from this word on. Returns the next word and the new length."""
    while listed < wanted and word < len(foreign.conditions) // WORD_BITS:
        rows, place = trail.foreign[depth, word], listed
        listed += word_count(rows)
        while rows:
            for _ in range(VOLLEY):  # overshooting is cheaper than a mispredicted branch
                trail.strikers[np.uint64(place)] = word * WORD_BITS + lowest_bit(rows)
                rows &= rows - np.uint64(1)
                place += 1
        word += 1
    if listed < wanted:
        for place in range(listed, listed + VOLLEY):
            trail.strikers[place] = len(foreign.conditions) - 1
    return word, listed


@inlined
def _struck_out(foreign: Foreign, trail: Trail, block: int, start: int, stop: int) -> Block:
    """Count the listed rows from `start` to `stop` against a block of conditions, and give the overflows."""
    conditions, strikers, counters = foreign.conditions, trail.strikers, trail.counters
    out = filled(False)
    if foreign.strikes == 1:
        for place in range(VOLLEY):
            out = out | load(conditions, strikers[np.uint64(start + place)], block)
        return out
    ones, twos, fours = load(counters, 0, 0), load(counters, 1, 0), load(counters, 2, 0)
    for place in range(start, stop, VOLLEY):
        ones, twos, first = _add_four(ones, twos, conditions, strikers[place:], block)
        ones, twos, second = _add_four(ones, twos, conditions, strikers[place + 4 :], block)
        fours, carry = _add(fours, first, second)
        for digit in range(3, len(counters)):
            bits = load(counters, digit, 0)
            store(counters, digit, 0, bits ^ carry)
            carry = carry & bits
        out = out | carry
    store(counters, 0, 0, ones)
    store(counters, 1, 0, twos)
    store(counters, 2, 0, fours)
    return out


@inlined
def _add_four(
    ones: Block, twos: Block, conditions: Bitsets, rows: Integers, block: int
) -> tuple[Block, Block, Block]:
    """Add the first four of these rows to two binary digits, and give those and the carry."""
    ones, first = _add(ones, load(conditions, rows[0], block), load(conditions, rows[1], block))
    ones, second = _add(ones, load(conditions, rows[2], block), load(conditions, rows[3], block))
    twos, carry = _add(twos, first, second)
    return ones, twos, carry


@inlined
def _add(digit: Block, first: Block, second: Block) -> tuple[Block, Block]:
    """256 full adders: the sums and the carries."""
    differ = first ^ second
    return digit ^ differ, (first & second) | (digit & differ)


@inlined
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


@inlined
def _errors(foreign: Foreign, trail: Trail, depth: int, condition: int, limit: int) -> int:
    """The weight of the foreign rows under the prefix and this condition, or some weight above `limit`."""
    errors = 0
    for block in range(len(foreign.weights)):
        rows = load(trail.foreign, depth, block) & load(foreign.rows, condition, block)
        errors += foreign.weights[block] * count(rows)
        if errors > limit:
            break
    return errors


@inlined
def _is_needless(
    own: Own, foreign: Foreign, grammar: Grammar, trail: Trail, depth: int, condition: int
) -> bool:
    """Whether the prefix with this condition is subordinate, or as exact without one of the last two."""
    if _is_subordinate(own, trail.own, depth, condition):
        return True
    if len(trail.path) <= grammar.shortest or depth == 0:
        return False
    previous = trail.path[depth - 1]
    return _implies(foreign, trail, depth - 1, previous, condition) or _implies(
        foreign, trail, depth - 1, condition, previous
    )


@inlined
def _implies(foreign: Foreign, trail: Trail, depth: int, condition: int, other: int) -> bool:
    """Whether the other holds on every foreign row under the prefix and the condition."""
    for block in range(len(foreign.weights)):
        rows = load(trail.foreign, depth, block) & load(foreign.rows, condition, block)
        if not is_empty(rows - load(foreign.rows, other, block)):
            return False
    return True


@inlined
def _is_subordinate(own: Own, prefixes: Bitsets, depth: int, condition: int) -> bool:
    for superior in range(len(own.superiors)):
        for block in range(len(own.weights)):
            rows = load(prefixes, depth, block) & load(own.rows, condition, block)
            if not is_empty(rows - load(own.superiors, superior, block)):
                break
        else:
            return True
    return False


@inlined
def _next_member(bitsets: Bitsets, row: int, first: int) -> int:
    for word in range(first // WORD_BITS, bitsets.shape[1]):
        members = bitsets[row, word] & np.uint64(-1 << max(0, first - word * WORD_BITS))
        if members:
            return int(word * WORD_BITS + lowest_bit(members))
    return _NONE


@inlined
def _compare(path: Integers, other: Integers, length: int) -> int:
    """Negative, zero or positive as the path's beginning comes before, with or after the other's."""
    for place in range(length):
        if path[place] != other[place]:
            return int(path[place] - other[place])
    return 0
