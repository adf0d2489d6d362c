"""Sets up one class's search, and runs it in short chunks on the runner's threads or on its cluster."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.bits import Bitsets, as_bits, unpack
from kora_dsl.mining.kora.conditions import Conditions, Conjunction
from kora_dsl.mining.kora.goal import Goal
from kora_dsl.mining.kora.layout import Integers, Own, foreign_rows, lay_out, transposed, with_pairs
from kora_dsl.mining.kora.walk import CONDITIONS, ERRORS, LENGTH, Problem, new_stack, walk
from kora_dsl.runner import Advance, Runner
from kora_dsl.vote import Mask

_MOST_STEPS = 25_000_000  # a chunk then stops, and hands back the rest
_MOST_FOUND = 1024  # a chunk also stops after finding this many, so that the incumbent can improve
_MOST_PAIRED = 1024  # conditions

Incumbent = tuple[list[int], bool]
"""The row to beat, and whether each conjunction that does so takes its place."""
_NONE = [0] * (1 - ERRORS), False


class Part(NamedTuple):
    """Of a search: the conjunctions as long as `start`, from that one until the first condition is `stop`."""

    start: tuple[int, ...]
    stop: int

    def split(self, pieces: int) -> list[Part]:
        first, zeros = self.start[0], [0] * (len(self.start) - 1)
        ends = sorted({first + (self.stop - first) * piece // pieces for piece in range(pieces + 1)})
        return [Part(max(self.start, (start, *zeros)), stop) for start, stop in pairwise(ends)]

    def size(self, width: int) -> float:
        """About its share of all the conjunctions of that length."""
        start = sum(condition / width**place for place, condition in enumerate(self.start))
        return float((1 - start / width) ** len(self.start) - (1 - self.stop / width) ** len(self.start))


class Search:
    """Of all candidates for one class or, for a cover, of all but those that could never be chosen."""

    def __init__(self, goal: Goal, conditions: Conditions, runner: Runner) -> None:
        (shortest, longest), width = conditions.method.length, len(conditions)
        self._lengths, self._runner = range(shortest, longest + 1), runner
        self._slots, weights = lay_out(goal.own.rows, goal.own.units)
        rows = transposed(conditions.by_row, self._slots, width)
        self.own = Own(rows, weights, goal.support, as_bits(self._slots[None] >= 0), superiors=rows[:0])
        foreign = foreign_rows(goal.foreign.rows, goal.foreign.units, goal.errors, conditions.by_row, width)
        # Where a third of the conditions are broad, the search meets too few pairs to repay the work.
        wants_pairs = longest > 2 and width <= min(_MOST_PAIRED, 1.5 * conditions.first_broad)
        self._foreign = (
            with_pairs(foreign, runner) if wants_pairs and not len(foreign.conditions) else foreign
        )
        self._constraints = conditions.constraints_for(goal.label)
        # No conjunction begins where the later conditions all shed too few foreign rows, as broad ones do.
        least_errors = foreign.total - longest * (foreign.total - foreign.alone[:width])
        self._stop = int(np.flatnonzero(least_errors <= goal.errors).max(initial=0)) + 1

    def as_bits(self, rows: Mask) -> Bitsets:
        """The own ones among these rows of the table."""
        return as_bits(rows[self._slots] & (self._slots >= 0))

    def rows_of(self, conjunction: Conjunction) -> Bitsets:
        return np.asarray(np.bitwise_and.reduce(self.own.rows.take(conjunction, axis=0)))

    def in_table(self, rows: Bitsets) -> Integers:
        return self._slots[unpack(rows)]

    def run(self, progress: Advance, to_beat: Callable[[], Incumbent] = lambda: _NONE) -> Iterator[Integers]:
        """Yield the rows of the sufficient conjunctions that beat the incumbent, in batches and in no order.

        `to_beat` is asked as each chunk sets out, so the caller may improve it between batches.
        `progress` hears the share of this search that each chunk settled.
        """
        problem, waiting = (self.own, self._foreign, self._constraints), deque[Part]()

        def draw() -> Iterator[tuple[Part, Incumbent, int]]:
            while waiting:
                yield waiting.popleft(), to_beat(), _MOST_STEPS

        for length in self._lengths:
            whole = Part((0,) * length, self._stop)
            # Most searches end so soon that a trip to another thread or machine would be wasted.
            results = iter([_search_chunk(problem, (whole, to_beat(), _MOST_STEPS // 5))])
            while True:
                for found, done, rest in results:
                    pieces = 1 if len(found) > _MOST_FOUND else 2 * self._runner.jobs
                    waiting.extendleft(reversed(rest.split(pieces)))
                    progress(done / whole.size(len(self.own.rows)) * (length == self._lengths[-1]))
                    if len(found):
                        yield found
                if not waiting:  # the last chunks to return may leave more
                    break
                results = self._runner.map(_search_chunk, problem, draw())


def conjunction_of(row: list[int]) -> Conjunction:
    return tuple(row[CONDITIONS:][: row[LENGTH]])


def _search_chunk(problem: Problem, chunk: tuple[Part, Incumbent, int]) -> tuple[Integers, float, Part]:
    """What the chunk found, the size of what it settled, and the part that it left."""
    (own, _, _), (part, (to_beat, only_best), steps) = problem, chunk
    wins_ties = (to_beat[LENGTH], conjunction_of(to_beat)) < (len(part.start), part.start)
    incumbent = np.array([*to_beat[:ERRORS], to_beat[ERRORS] - wins_ties], np.int64)
    stack, width = new_stack(problem, part.start), len(own.rows)
    found = np.empty((_MOST_FOUND + width, len(to_beat)), np.int64)
    steps = max(steps, own.rows.size * len(part.start))  # on a huge table, resuming alone takes long
    size, is_done = walk(problem, stack, part.stop, incumbent, only_best, steps, found)
    reached = (part.stop, *[0] * (len(part.start) - 1)) if is_done else (*stack.path[:-1].tolist(), 0)
    rest = Part(reached, part.stop)
    return found[:size], part.size(width) - rest.size(width), rest
