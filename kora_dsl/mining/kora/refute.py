"""Finds a conjunction's last condition without trying them one by one.

Each foreign row under the prefix is a counterexample to every condition that holds on it. A bit-sliced
counter tallies those for 256 conditions at once, and a condition is refuted when its count overflows.
"""

from __future__ import annotations

from typing import NamedTuple, cast

import numpy as np

from kora_dsl.mining.bits import (
    BLOCK_BITS,
    BLOCK_WORDS,
    WORD_BITS,
    Bitsets,
    Block,
    block_count,
    filled,
    load_block,
    lowest_bit,
    store_block,
    word_count,
)
from kora_dsl.mining.jit import helper
from kora_dsl.mining.kora.layout import Foreign, Integers, empty_bitsets

ZERO = cast(int, np.int64(0))
"""Passing a plain 0 would make numba compile the callee again, for that literal."""
_BATCH = 8  # counterexamples are listed and counted this many at a time


class Tally(NamedTuple):
    """Working memory."""

    rows: Integers
    """The prefix's foreign rows, listed as far as they were needed."""
    digits: Bitsets
    """One block of counts: a row for each binary digit, at least three, or none if one row refutes."""


def new_tally(foreign: Foreign) -> Tally:
    digits = 0 if foreign.refuting == 1 else (max(_BATCH, foreign.refuting) - 1).bit_length()
    return Tally(np.empty(len(foreign.conditions) + _BATCH, np.int64), empty_bitsets(digits, BLOCK_BITS))


@helper
def refute(
    foreign: Foreign, tally: Tally, prefixes: Bitsets, viable: Bitsets, depth: int, test_cost: int
) -> tuple[int, int]:
    """Remove from `viable[depth]` the conditions that hold on too many of the rows in `prefixes[depth]`.

    A block is left once counting has cost more than testing its survivors one by one will.
    Returns the steps taken, and the number of survivors.
    """
    batch = _BATCH * (1 + foreign.refuting // (2 * _BATCH))
    word = listed = steps = survivors = ZERO
    for block in range(viable.shape[1] // BLOCK_WORDS):
        alive = load_block(viable, depth, block)
        left, used = block_count(alive), ZERO
        if left * test_cost > 2 * foreign.refuting:
            for digit in range(len(tally.digits)):  # start each count so that the refuting row overflows it
                store_block(tally.digits, digit, 0, filled(-foreign.refuting >> digit & 1))
            while used < left * test_cost:
                if listed < used + batch:
                    word, listed = _list_rows(
                        foreign.conditions, prefixes[depth], tally.rows, word, listed, used + batch
                    )
                    if listed <= used:
                        break
                alive = alive & ~_overflows(foreign.conditions, tally, block, used, min(listed, used + batch))
                left, used = block_count(alive), used + batch
            store_block(viable, depth, block, alive)
        steps, survivors = steps + used, survivors + left
    return steps + listed + word, survivors


@helper
def _list_rows(
    conditions: Bitsets, prefix: Bitsets, rows: Integers, word: int, listed: int, wanted: int
) -> tuple[int, int]:
    """OUT: more of the prefix's `rows`, from this word on. Returns the next word and the new length."""
    while listed < wanted and word < len(conditions) // WORD_BITS:
        bits, place = prefix[word], listed
        listed += word_count(bits)
        while bits:
            for _ in range(_BATCH):  # overshooting is cheaper than a mispredicted branch
                rows[np.uint64(place)] = word * WORD_BITS + lowest_bit(bits)
                bits &= bits - np.uint64(1)
                place += 1
        word += 1
    if listed < wanted:
        for place in range(listed, listed + _BATCH):
            rows[place] = len(conditions) - 1
    return word, listed


@helper
def _overflows(conditions: Bitsets, tally: Tally, block: int, start: int, stop: int) -> Block:
    """Count the listed rows from `start` to `stop` against a block of conditions, and give those refuted."""
    rows, digits = tally
    refuted = filled(False)
    if not len(digits):
        for place in range(_BATCH):
            refuted = refuted | load_block(conditions, rows[np.uint64(start + place)], block)
        return refuted
    ones, twos, fours = load_block(digits, 0, 0), load_block(digits, 1, 0), load_block(digits, 2, 0)
    for place in range(start, stop, _BATCH):
        ones, twos, first = _add_four(ones, twos, conditions, rows[place:], block)
        ones, twos, second = _add_four(ones, twos, conditions, rows[place + 4 :], block)
        fours, carry = _add(fours, first, second)
        for digit in range(3, len(digits)):
            bits = load_block(digits, digit, 0)
            store_block(digits, digit, 0, bits ^ carry)
            carry = carry & bits
        refuted = refuted | carry
    store_block(digits, 0, 0, ones)
    store_block(digits, 1, 0, twos)
    store_block(digits, 2, 0, fours)
    return refuted


@helper
def _add_four(
    ones: Block, twos: Block, conditions: Bitsets, rows: Integers, block: int
) -> tuple[Block, Block, Block]:
    """Add the first four of these rows to two binary digits, and give those and the carry."""
    ones, first = _add(ones, load_block(conditions, rows[0], block), load_block(conditions, rows[1], block))
    ones, second = _add(ones, load_block(conditions, rows[2], block), load_block(conditions, rows[3], block))
    twos, carry = _add(twos, first, second)
    return ones, twos, carry


@helper
def _add(digit: Block, first: Block, second: Block) -> tuple[Block, Block]:
    """256 full adders: the sums and the carries."""
    differ = first ^ second
    return digit ^ differ, (first & second) | (digit & differ)
