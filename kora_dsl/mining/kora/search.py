"""Runs the walk in short chunks, on the runner's threads or on its cluster."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from kora_dsl import limits
from kora_dsl.mining.kora.blocks import BLOCK_BITS, Integers, empty_bitsets
from kora_dsl.mining.kora.space import Space
from kora_dsl.mining.kora.stretches import Stretch
from kora_dsl.mining.kora.walk import Bar, Trail, walk
from kora_dsl.runner import Runner

FUEL = 40_000_000
"""A chunk stops after this many steps of the kernel, each about a nanosecond, and hands back the rest."""
ROOM = 2048
"""It also stops once it has found this many, so that the bar can rise."""
_MOST_PIECES = 8

Progress = Callable[[float], None]


class Found(NamedTuple):
    conjunctions: Integers
    """One to a row, as ascending conditions padded with -1."""
    errors: Integers

    @classmethod
    def nothing(cls) -> Found:
        return cls(np.empty((0, limits.RULE_LENGTH), np.int64), np.empty(0, np.int64))


class Chunk(NamedTuple):
    stretch: Stretch
    bar: Bar


def no_bar(space: Space, stretch: Stretch) -> Bar:
    return Bar(np.empty(0, np.int64), space.foreign.errors)


@dataclass(frozen=True)
class Search:
    lengths: range
    runner: Runner

    def run(
        self,
        space: Space,
        bar_for: Callable[[Space, Stretch], Bar] = no_bar,
        progress: Progress = lambda share: None,
    ) -> Iterator[Found]:
        """Yield the sufficient conjunctions that beat the bar, in batches and in no fixed order.

        `bar_for` is asked as each chunk sets out, so the caller may raise the bar between batches.
        `progress` hears the share of this search that each chunk settled.
        """
        wholes = [Stretch.whole(len(space.own.rows), length) for length in self.lengths]
        prefixes = sum(whole.size for whole in wholes)
        for whole in wholes:
            chunks = 1 + whole.size * whole.width // FUEL
            waiting = deque(whole.split(min(chunks, 2 * self.runner.jobs)))
            # A quick search of a shorter length is not worth a trip to another thread or machine.
            is_preliminary = chunks == 1 and whole is not wholes[-1]
            while waiting:
                drawn = _draw(waiting, partial(bar_for, space))
                runner = Runner(1) if is_preliminary else self.runner
                for found, done, rest in runner.map(_search_chunk, space, drawn):
                    pieces = min(_MOST_PIECES, 1 + math.ceil(rest.size / max(1, done)))
                    waiting.extendleft(reversed(rest.split(pieces)))
                    progress(done / prefixes)
                    yield found


def _draw(waiting: deque[Stretch], bar_for: Callable[[Stretch], Bar]) -> Iterator[Chunk]:
    while waiting:
        stretch = waiting.popleft()
        yield Chunk(stretch, bar_for(stretch))


def _search_chunk(space: Space, chunk: Chunk) -> tuple[Found, int, Stretch]:
    """What the chunk found, how many prefixes it settled, and the stretch that it left."""
    stretch, bar = chunk
    trail = _new_trail(space, stretch.length)
    start, stop = (np.array(stretch.prefix(end), np.int64) for end in (stretch.start, stretch.stop))
    room = np.empty((ROOM + stretch.width, stretch.length + 1), np.int64)
    size, depth = walk(*space, bar, trail, start, stop, FUEL, room)
    reached = stretch.number_of(trail.path[:depth].tolist()) if depth else stretch.stop
    conjunctions = np.full((size, limits.RULE_LENGTH), -1, np.int64)
    conjunctions[:, : stretch.length] = room[:size, :-1]
    found = Found(conjunctions, room[:size, -1].copy())
    return found, reached - stretch.start, stretch._replace(start=reached)


def _new_trail(space: Space, length: int) -> Trail:
    return Trail(
        path=np.zeros(length, np.int64),
        own=~empty_bitsets(length, len(space.own.weights) * BLOCK_BITS),
        foreign=~empty_bitsets(length, len(space.foreign.weights) * BLOCK_BITS),
        viable=space.grammar.allowed.repeat(length, axis=0),
        counters=empty_bitsets((space.foreign.strikes - 1).bit_length(), BLOCK_BITS),
    )
