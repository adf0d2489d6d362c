"""Lays out one class's rows as bitsets, in blocks of one weight each, and weighs sets of them."""

from __future__ import annotations

from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from kora_dsl.mining.bits import (
    BLOCK_BITS,
    BLOCK_WORDS,
    WORD_BITS,
    Bitsets,
    as_bits,
    filled,
    load_block,
    store_block,
    word_counts,
)
from kora_dsl.mining.jit import borrowed, helper, kernel
from kora_dsl.mining.simd import lane_sum, padded
from kora_dsl.runner import Runner

Integers = NDArray[np.int64]

_SIDES = (1 << np.arange(6, dtype=np.uint64))[:, None].repeat(BLOCK_WORDS, axis=1)
_QUARTERS = as_bits(np.arange(BLOCK_BITS, dtype=np.uint64) & _SIDES[:, :1] == 0)
MOST_REFUTING = 8
NO_LIMIT = cast(int, np.int64(2**62))
_BLOCKS_PER_CHUNK = 10_000_000


class Own(NamedTuple):
    """The class's rows."""

    rows: Bitsets
    """For each condition, the rows that it holds on."""
    weights: Integers
    """The units that a row in each block counts for, heaviest first."""
    support: int
    levels: Bitsets
    superiors: Bitsets
    """A conjunction whose rows all lie in one of these is subordinate. The first is only their union."""


class Foreign(NamedTuple):
    rows: Bitsets
    weights: Integers
    errors: int
    total: int
    alone: Integers
    """The weight under each condition."""
    pairs: Integers
    """At `[a, b]` with `a < b`, the weight under both; or else one row of zeros."""
    refuting: int
    """Any this many rows weigh more than `errors`."""
    conditions: Bitsets
    """If those are few: for each row, the conditions that hold on it. An empty bitset follows every 64."""


def lay_out(rows: Integers, units: Integers) -> tuple[Integers, Integers]:
    """The row at each bit, or -1 for padding; and the weight of a row in each block.

    Rows are grouped by weight or, if that takes fewer blocks, listed under each power of two in their weight.
    """
    weights = 1 << np.arange(int(units.max(initial=1)).bit_length(), dtype=np.int64)[::-1]
    groups = [rows[units & power > 0] for power in weights]
    if len(weights) > 1:
        negated, sizes = np.unique(-units, return_counts=True)
        if (-(-sizes // BLOCK_BITS)).sum() <= sum(-(-len(group) // BLOCK_BITS) for group in groups):
            weights, groups = -negated, np.split(rows[np.argsort(-units, kind="stable")], sizes.cumsum()[:-1])
    groups = [np.append(group, np.full(-len(group) % BLOCK_BITS, -1)) for group in groups]
    return np.concatenate(groups), weights.repeat([len(group) // BLOCK_BITS for group in groups])


def foreign_rows(rows: Integers, units: Integers, errors: int, by_row: Bitsets, width: int) -> Foreign:
    slots, weights = lay_out(rows, units if errors else np.ones_like(units))
    bitsets, refuting = transposed(by_row, slots, width), errors // int(weights.min(initial=errors + 1)) + 1
    alone, no_pairs = np.zeros((2, 1, padded(width, BLOCK_BITS)), np.int64)
    alone[0, :width] = np.bitwise_count(bitsets) @ weights.repeat(BLOCK_WORDS)
    listed = np.insert(
        slots.reshape(-1, WORD_BITS)[: None if refuting <= MOST_REFUTING else 0], WORD_BITS, -1, 1
    )
    conditions = by_row.take(listed.ravel(), axis=0)
    conditions[listed.ravel() < 0] = 0
    total = int(units.sum()) if errors else len(units)
    return Foreign(bitsets, weights, errors, total, alone[0], no_pairs, refuting, conditions)


def with_pairs(foreign: Foreign, runner: Runner) -> Foreign:
    width = len(foreign.rows)
    pairs = np.zeros((width, len(foreign.alone)), np.int64)
    step = max(1, _BLOCKS_PER_CHUNK // max(1, width * len(foreign.weights)))
    runner.map_here(lambda start: _weigh_pairs(foreign, start, start + step, pairs), range(0, width, step))
    return foreign._replace(pairs=pairs)


@kernel
def _weigh_pairs(foreign: Foreign, start: int, stop: int, pairs: Integers) -> None:
    """OUT: rows `start:stop` of `pairs`."""
    foreign = borrowed(foreign)
    for second in range(start, len(foreign.rows)):
        for first in range(start, min(stop, second)):
            pairs[first, second] = weight_in(
                foreign, second, foreign.rows, first, foreign.rows, first, NO_LIMIT
            )


@helper
def weight_in(
    side: Own | Foreign, condition: int, sets: Bitsets, one: int, more: Bitsets, other: int, limit: int
) -> int:
    """Of a condition's rows that are in `sets[one]` and `more[other]`, or some weight above `limit`."""
    sums = filled(False)
    for block in range(len(side.weights)):
        rows = load_block(side.rows, condition, block) & load_block(sets, one, block)
        sums += word_counts(rows & load_block(more, other, block)) * side.weights[block]
        if block % 4 == 0 and lane_sum(sums) > limit:
            break
    return int(lane_sum(sums))


def empty_bitsets(count: int, bits: int) -> Bitsets:
    return np.zeros((count, padded(bits, BLOCK_BITS) // WORD_BITS), np.uint64)


def transposed(bitsets: Bitsets, order: Integers, count: int) -> Bitsets:
    """`count` bitsets: bit `i` of the `j`th is bit `j` of `bitsets[order[i]]`, or 0 if `order[i]` is -1."""
    result = empty_bitsets(count, len(order))
    starts = np.zeros(result.shape[1] * WORD_BITS, np.uint64)
    starts[: len(order)] = np.maximum(order, 0) * bitsets.shape[1]
    present, tiles = as_bits(order[None] >= 0, BLOCK_BITS), empty_bitsets(WORD_BITS, BLOCK_BITS)
    _transpose(bitsets.ravel(), starts, present, tiles, result)
    return result


@kernel
def _transpose(words: Bitsets, starts: Bitsets, present: Bitsets, tiles: Bitsets, result: Bitsets) -> None:
    """OUT: `result`, by square tiles of 64 bits, one in each word of a block. `tiles` is scratch."""
    for block in range(result.shape[1] // BLOCK_WORDS):
        sources, mask_of_rows = starts[block * BLOCK_BITS :], load_block(present, 0, block)
        for left in range(0, len(result), WORD_BITS):
            word = np.uint64(left // WORD_BITS)
            for line in range(WORD_BITS):
                for tile in range(BLOCK_WORDS):
                    tiles[line, tile] = words[sources[tile * WORD_BITS + line] + word]
            for power in range(len(_SIDES)):  # swap the off-diagonal quarters of ever larger squares
                side, sides, mask = 1 << power, load_block(_SIDES, power, 0), load_block(_QUARTERS, power, 0)
                for pair in range(WORD_BITS // 2):
                    line = pair + (pair & -side)
                    upper, lower = load_block(tiles, line, 0), load_block(tiles, line + side, 0)
                    swapped = ((upper >> sides) ^ lower) & mask
                    store_block(tiles, line, 0, upper ^ (swapped << sides))
                    store_block(tiles, line + side, 0, lower ^ swapped)
            for line in range(min(WORD_BITS, len(result) - left)):
                store_block(result, left + line, block, load_block(tiles, line, 0) & mask_of_rows)
