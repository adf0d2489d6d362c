"""Runs the walk in short chunks, on the runner's threads or on its cluster."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.kora.pairs import with_pairs
from kora_dsl.mining.kora.state import Bar, Finds, Space, blank_finds, new_trail
from kora_dsl.mining.kora.stretches import Stretch
from kora_dsl.mining.kora.walk import walk
from kora_dsl.runner import Advance, Runner

FUEL = 25_000_000
"""A chunk stops after this many steps of the kernel, each about a nanosecond, and hands back the rest."""
ROOM = 1024
"""It also stops once it has found this many, so that the bar can rise."""
_MOST_PIECES = 8
_LEAST_STEPS = 2_000_000
"""Less work than this is not worth a chunk of its own."""
_LEAST_STEPS_ELSEWHERE = 100_000


class Chunk(NamedTuple):
    stretch: Stretch
    bar: Bar


def no_bar(space: Space, stretch: Stretch) -> Bar:
    return Bar(np.empty(0, np.int64), space.foreign.errors)


@dataclass(frozen=True)
class Search:
    lengths: range
    runner: Runner

    def prepare(self, space: Space) -> Space:
        """Optional: a space in which `run` finds the same, and often sooner."""
        return with_pairs(space, self.lengths[-1], self.runner)

    def run(
        self,
        space: Space,
        bar_for: Callable[[Space, Stretch], Bar] = no_bar,
        progress: Advance = lambda share: None,
    ) -> Iterator[Finds]:
        """Yield the sufficient conjunctions that beat the bar, in batches and in no fixed order.

        `bar_for` is asked as each chunk sets out, so the caller may raise the bar between batches.
        `progress` hears the share of this search that each chunk settled.
        """
        wholes = [Stretch.whole(len(space.own.rows), length) for length in self.lengths]
        prefixes = sum(whole.size for whole in wholes)
        for whole in wholes:
            steps = whole.size * (whole.width + len(space.foreign.weights))
            chunks = 1 + steps // _LEAST_STEPS
            # A quick search is not worth a trip to another thread or machine.
            is_quick = steps < _LEAST_STEPS_ELSEWHERE if whole is wholes[-1] else chunks == 1
            runner = Runner(1) if is_quick else self.runner
            waiting = deque(whole.split(min(chunks, 2 * runner.jobs if runner.jobs > 1 else 1)))
            while waiting:  # the last chunks to return may leave more
                drawn = _draw(waiting, partial(bar_for, space))
                for found, done, rest in runner.map(_search_chunk, space, drawn):
                    waiting.extendleft(reversed(rest.split(_pieces(found, done, rest))))
                    progress(done / prefixes)
                    yield found


def _pieces(found: Finds, done: int, rest: Stretch) -> int:
    """Into how many chunks to cut the rest, judging by how far the last one came on its fuel."""
    return 1 if len(found) > ROOM else min(_MOST_PIECES, 1 + rest.size // max(1, done))


def _draw(waiting: deque[Stretch], bar_for: Callable[[Stretch], Bar]) -> Iterator[Chunk]:
    while waiting:
        stretch = waiting.popleft()
        yield Chunk(stretch, bar_for(stretch))


def _search_chunk(space: Space, chunk: Chunk) -> tuple[Finds, int, Stretch]:
    """What the chunk found, how many prefixes it settled, and the stretch that it left."""
    stretch, bar = chunk
    trail = new_trail(space, stretch.length)
    start, stop = (np.array(stretch.prefix(end), np.int64) for end in (stretch.start, stretch.stop))
    room = blank_finds(ROOM + stretch.width)
    fuel = max(FUEL, space.own.rows.size * stretch.length)  # on a huge table, resuming alone takes long
    size, depth = walk(*space, bar, trail, start, stop, fuel, room)
    reached = stretch.number_of(trail.path[:depth].tolist()) if depth else stretch.stop
    return room[:size], reached - stretch.start, stretch._replace(start=reached)
