"""Weighs the rows under every pair of conditions, which bounds the rows under longer conjunctions."""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.jit import bare_kernel
from kora_dsl.mining.kora.blocks import BLOCK_BITS, Bitsets, Integers, blocks_for, count, load
from kora_dsl.mining.kora.state import Space, repays_bounds
from kora_dsl.runner import Runner

_MOST_CONDITIONS = 1024
_BLOCKS_PER_CHUNK = 10_000_000


def with_pairs(space: Space, longest: int, runner: Runner) -> Space:
    """The space with any pairs that it lacks, if they will repay a search of this length."""
    own, foreign, _ = space
    if longest < 3 or not repays_bounds(foreign) or len(own.rows) > _MOST_CONDITIONS:
        return space
    if not len(foreign.pairs):
        foreign = foreign._replace(pairs=_pair_weights(foreign.rows, foreign.weights, runner))
    own = own._replace(pairs=_pair_weights(own.rows, own.weights[: own.level_ends[0]], runner))
    return space._replace(own=own, foreign=foreign)


def _pair_weights(rows: Bitsets, weights: Integers, runner: Runner) -> Integers:
    pairs = np.zeros((len(rows) + 1, blocks_for(len(rows)) * BLOCK_BITS), np.int64)
    step = max(1, _BLOCKS_PER_CHUNK // max(1, len(rows) * len(weights)))
    runner.map_here(
        lambda start: _weigh_pairs(rows, weights, start, min(start + step, len(rows)), pairs),
        range(0, len(rows), step),
    )
    pairs[-1, : len(rows)] = pairs.diagonal()[: len(rows)]
    return pairs


@bare_kernel
def _weigh_pairs(rows: Bitsets, weights: Integers, start: int, stop: int, pairs: Integers) -> None:
    for second in range(start, len(rows)):
        for first in range(start, min(stop, second + 1)):
            weight = 0
            for block in range(len(weights)):
                weight += weights[block] * count(load(rows, first, block) & load(rows, second, block))
            pairs[first, second] = weight
