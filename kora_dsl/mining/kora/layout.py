"""Lays out one class's rows as bitsets, in blocks of one weight each, and defines what the search reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.mining.bits import (
    BLOCK_BITS,
    BLOCK_WORDS,
    WORD_BITS,
    Bitsets,
    as_bits,
    block_count,
    load_block,
    store_block,
)
from kora_dsl.mining.jit import kernel
from kora_dsl.runner import Runner

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
Conjunction = tuple[int, ...]
"""Conditions, by their ascending places in the fixed order."""

_SIDES = (1 << np.arange(6, dtype=np.uint64))[:, None].repeat(BLOCK_WORDS, axis=1)
_QUARTERS = as_bits(np.arange(BLOCK_BITS, dtype=np.uint64) & _SIDES[:, :1] == 0)
_NO_PAIRS = np.empty((0, 0), np.int64)
_MOST_PAIRED_CONDITIONS = 1024
_BLOCKS_PER_CHUNK = 10_000_000
_LEAST_COUNTEREXAMPLES_FOR_BOUNDS = 8
_COUNTEREXAMPLE_SHARE = 0.7  # only the heaviest foreign rows serve, since each counts as the lightest of them


class Own(NamedTuple):
    """The class's rows, in levels that each fill whole blocks."""

    rows: Bitsets
    """For each condition, the rows that it holds on."""
    weights: Integers
    """Of a row in each block."""
    level_ends: Integers
    """The block after each level."""
    support: int
    superiors: Bitsets
    """A conjunction whose rows all lie in one of these is subordinate."""
    pairs: Integers = _NO_PAIRS
    """As for the foreign rows, but of the first level."""


class Foreign(NamedTuple):
    rows: Bitsets
    weights: Integers
    errors: int
    conditions: Bitsets
    """For each of the heaviest rows, the conditions that hold on it, and then one empty bitset."""
    refuting: int
    """Any this many of those rows weigh more than `errors`."""
    pairs: Integers = _NO_PAIRS
    """At `[a, b]` with `a <= b`, the weight under both conditions. One more row has that under each alone."""

    @property
    def repays_bounds(self) -> bool:
        """Where a few counterexamples refute a candidate, meeting them is quicker than a bound."""
        return self.refuting >= _LEAST_COUNTEREXAMPLES_FOR_BOUNDS


class Groups(NamedTuple):
    """Rows in groups of one weight. A row may be a member of several, whose weights add up to its own."""

    members: Integers
    group_of: Integers
    """For each member."""
    weights: Integers
    """For each group, heaviest first."""

    def take(self, chosen: Mask) -> Groups:
        return self if chosen.all() else Groups(self.members[chosen], self.group_of[chosen], self.weights)


class Layout(NamedTuple):
    slots: Integers
    """The row at each bit, or -1 for padding."""
    weights: Integers
    """The units that a bit of each block counts for, heaviest first within a level."""
    level_ends: Integers
    bits: Integers
    """Where each member is."""


def grouped(rows: Integers, units: Integers) -> Groups:
    """Group rows by weight or, if it takes fewer blocks, list each under every power of two in its weight."""
    heaviest = int(units.max(initial=1))
    if heaviest == 1:
        return Groups(rows, np.zeros_like(rows), np.ones(1, np.int64))
    powers = 1 << np.arange(heaviest.bit_length(), dtype=np.int64)[::-1]
    by_power = [rows[units & power > 0] for power in powers]
    sizes = [len(members) for members in by_power]
    negated, group_of, counts = np.unique(-units, return_inverse=True, return_counts=True)
    if (-(-counts // BLOCK_BITS)).sum() > sum(map(_blocks_for, sizes)):
        return Groups(np.concatenate(by_power), np.arange(len(powers)).repeat(sizes), powers)
    return Groups(rows, group_of, -negated)


def lay_out(groups: Groups, level_of: Integers | None = None) -> Layout:
    """Give whole blocks to the members of each group in each level, and keep their order."""
    levels, width = 1 if level_of is None else int(level_of.max(initial=0)) + 1, len(groups.weights)
    cell_of = groups.group_of if level_of is None else level_of * width + groups.group_of
    sizes = np.bincount(cell_of, minlength=levels * width)
    blocks = -(-sizes // BLOCK_BITS)
    padding = blocks * BLOCK_BITS - sizes
    bits = np.empty_like(cell_of)
    order = cell_of.astype(np.min_scalar_type(len(sizes))).argsort(kind="stable")  # small types sort by radix
    bits[order] = np.arange(len(order)) + (padding.cumsum() - padding).repeat(sizes)
    ends = blocks.cumsum()
    slots = np.full(ends[-1] * BLOCK_BITS, -1, np.int64)
    slots[bits] = groups.members
    weights = groups.weights[np.arange(len(sizes)) % width].repeat(blocks)
    return Layout(slots, weights, ends[width - 1 :: width].copy(), bits)


def own_rows(layout: Layout, support: int, by_row: Bitsets, width: int) -> Own:
    rows = transposed(by_row, layout.slots, width)
    return Own(rows, layout.weights, layout.level_ends, support, superiors=rows[:0])


def foreign_rows(layout: Layout, errors: int, by_row: Bitsets, width: int) -> Foreign:
    slots, weights = layout.slots, layout.weights
    lightest = int(weights[weights.cumsum() >= _COUNTEREXAMPLE_SHARE * weights.sum()].max(initial=1))
    heaviest = np.append(slots[: np.count_nonzero(weights >= lightest) * BLOCK_BITS], -1)
    conditions = by_row.take(heaviest, axis=0)
    conditions[heaviest < 0] = 0
    return Foreign(transposed(by_row, slots, width), weights, errors, conditions, errors // lightest + 1)


def with_pairs(own: Own, foreign: Foreign, runner: Runner) -> tuple[Own, Foreign]:
    """Add any weights of pairs that are lacking, if they will repay the work."""
    if not foreign.repays_bounds or len(own.rows) > _MOST_PAIRED_CONDITIONS:
        return own, foreign
    if not len(foreign.pairs):
        foreign = foreign._replace(pairs=_pair_weights(foreign.rows, foreign.weights, runner))
    return own._replace(pairs=_pair_weights(own.rows, own.weights[: own.level_ends[0]], runner)), foreign


def _pair_weights(rows: Bitsets, weights: Integers, runner: Runner) -> Integers:
    pairs = np.zeros((len(rows) + 1, _blocks_for(len(rows)) * BLOCK_BITS), np.int64)
    step = max(1, _BLOCKS_PER_CHUNK // max(1, len(rows) * len(weights)))
    runner.map_here(
        lambda start: _weigh_pairs(rows, weights, start, min(start + step, len(rows)), pairs),
        range(0, len(rows), step),
    )
    pairs[-1, : len(rows)] = pairs.diagonal()[: len(rows)]
    return pairs


@kernel
def _weigh_pairs(rows: Bitsets, weights: Integers, start: int, stop: int, pairs: Integers) -> None:
    """OUT: rows `start:stop` of `pairs`."""
    for second in range(start, len(rows)):
        for first in range(start, min(stop, second + 1)):
            weight = 0
            for block in range(len(weights)):
                both = load_block(rows, first, block) & load_block(rows, second, block)
                weight += weights[block] * block_count(both)
            pairs[first, second] = weight


def empty_bitsets(count: int, bits: int) -> Bitsets:
    return np.zeros((count, _blocks_for(bits) * BLOCK_WORDS), np.uint64)


def _blocks_for(bits: int) -> int:
    return -(-bits // BLOCK_BITS)


def intersections(bitsets: Bitsets, conjunctions: Sequence[Conjunction]) -> Bitsets:
    """For each choice of these bitsets, the bits that they all have."""
    most = max(map(len, conjunctions), default=1)
    padded = np.array([each + each[:1] * (most - len(each)) for each in conjunctions], np.intp)
    common: Bitsets = np.bitwise_and.reduce(bitsets[padded.reshape(-1, most)], axis=1)
    return common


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
