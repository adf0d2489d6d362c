"""Sets up one class's search, and runs it in short chunks on the runner's threads or on its cluster."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.bits import BLOCK_BITS, Bitsets, as_bits, unpack
from kora_dsl.mining.kora.conditions import Conditions, Conjunction, Constraints
from kora_dsl.mining.kora.goal import Goal
from kora_dsl.mining.kora.layout import (
    MOST_REFUTING,
    Integers,
    Own,
    foreign_rows,
    lay_out,
    transposed,
    with_pairs,
)
from kora_dsl.mining.kora.walk import CONDITIONS, ERRORS, LENGTH, Problem, new_stack, walk
from kora_dsl.runner import Advance, Runner
from kora_dsl.vote import Mask

_MOST_STEPS = 25_000_000  # a chunk then stops, and hands back the rest
_FIRST_SHARE = 0.2  # of those, for a search's first chunk. One that ends in it is not worth sharing.
_MOST_FOUND = 1024  # a chunk also stops after finding this many, so that the incumbent can improve
_MOST_PAIRED = 1024  # conditions

Incumbent = tuple[list[int], bool]
"""The row to beat, and whether each conjunction that does so takes its place."""


class Part(NamedTuple):
    """Of a search: the conjunctions as long as `start`, from that one until the first condition is `stop`."""

    start: tuple[int, ...]
    stop: int

    def split(self, pieces: int) -> list[Part]:
        first, zeros = self.start[0], [0] * (len(self.start) - 1)
        ends = sorted({first + (self.stop - first) * piece // pieces for piece in range(pieces + 1)})
        return [
            Part((start, *zeros) if start > first else self.start, stop) for start, stop in pairwise(ends)
        ]

    def size(self, width: int) -> float:
        """About its share of all the conjunctions of that length."""
        start = sum(condition / width**place for place, condition in enumerate(self.start[:-1]))
        return float((1 - start / width) ** len(self.start) - (1 - self.stop / width) ** len(self.start))


class Search:
    """Of all candidates for one class or, for a cover, of all but those that could never be chosen."""

    def __init__(self, goal: Goal, conditions: Conditions, by_row: Bitsets, runner: Runner) -> None:
        method, width = conditions.method, len(conditions)
        self._lengths, self._runner = range(method.length[0], method.length[1] + 1), runner
        self._slots, weights = lay_out(goal.own.rows, goal.own.units)
        rows = transposed(by_row, self._slots, width)
        self.own = Own(rows, weights, goal.support, as_bits(self._slots[None] >= 0), superiors=rows[:0])
        self._foreign = foreign = foreign_rows(
            goal.foreign.rows, goal.foreign.units, goal.errors, by_row, width
        )
        if (
            self._lengths[-1] > 2
            and foreign.refuting > MOST_REFUTING
            and width <= min(_MOST_PAIRED, 1.5 * conditions.first_broad)
        ):
            self._foreign = with_pairs(foreign, runner)
        shortest = method.length[0] if method.select == "cover" else method.length[1] + 1
        allowed, (mask_of, masks) = conditions.allowed_for(goal.label), conditions.partners
        if shortest == 1 and not conditions.spec.forbid:
            unmasked = (allowed & (mask_of == 0))[: conditions.first_broad]
            allowed[self._duplicates(np.flatnonzero(unmasked).tolist())] = False
        allowed_bits = as_bits(allowed[None], BLOCK_BITS)
        self._constraints = Constraints(allowed_bits, conditions.successors, mask_of, masks, shortest)
        # No conjunction begins where the later conditions all shed too few foreign rows, as broad ones do.
        least_errors = foreign.total - self._lengths[-1] * (foreign.total - foreign.alone[:width])
        self._stop = int(np.flatnonzero(least_errors <= goal.errors).max(initial=0)) + 1

    def as_bits(self, rows: Mask) -> Bitsets:
        """The own ones among these rows of the table."""
        return as_bits(rows[self._slots] & (self._slots >= 0))

    def rows_of(self, conjunction: Conjunction) -> Bitsets:
        return np.asarray(np.bitwise_and.reduce(self.own.rows.take(conjunction, axis=0)))

    def in_table(self, rows: Bitsets) -> Integers:
        return self._slots[unpack(rows)]

    def run(
        self, progress: Advance, to_beat: Callable[[], Incumbent] = lambda: ([0] * (1 - ERRORS), False)
    ) -> Iterator[Integers]:
        """Yield the rows of the sufficient conjunctions, in batches and in no fixed order.

        `to_beat` is asked for a row as each chunk sets out, so the caller may improve it between batches.
        `progress` hears the share of this search that each chunk settled.
        """
        problem, width, waiting = (
            (self.own, self._foreign, self._constraints),
            len(self.own.rows),
            deque[Part](),
        )

        def draw(share: float) -> Iterator[tuple[Part, Incumbent, int]]:
            while waiting:
                yield waiting.popleft(), to_beat(), int(share * _MOST_STEPS)

        for length in self._lengths:
            whole, runner, share = Part((0,) * length, self._stop), Runner(1), _FIRST_SHARE
            waiting.append(whole)
            while waiting:  # the last chunks to return may leave more
                chunks = draw(share) if runner is self._runner else [next(draw(share))]
                for found, done, rest in runner.map(_search_chunk, problem, chunks):
                    if rest:
                        waiting.extendleft(
                            reversed(rest.split(1 if len(found) > _MOST_FOUND else 2 * self._runner.jobs))
                        )
                    progress(done / whole.size(width) * (length == self._lengths[-1]))
                    yield found
                runner, share = self._runner, 1.0

    def _duplicates(self, conditions: list[int]) -> list[int]:
        """Those that hold on the same rows as an earlier one, which would win every tie with them."""
        first: dict[bytes, int] = {}
        for condition in conditions:
            rows = self.own.rows[condition].tobytes() + self._foreign.rows[condition].tobytes()
            first.setdefault(rows, condition)
        return list(set(conditions).difference(first.values()))


def conjunction_of(row: list[int]) -> Conjunction:
    return tuple(row[CONDITIONS:][: row[LENGTH]])


def _search_chunk(
    problem: Problem, chunk: tuple[Part, Incumbent, int]
) -> tuple[Integers, float, Part | None]:
    """What the chunk found, the size of what it settled, and any part that it left."""
    (own, _, _), (part, (to_beat, only_best), steps) = problem, chunk
    wins_ties = (to_beat[LENGTH], conjunction_of(to_beat)) < (len(part.start), part.start)
    incumbent = np.array([*to_beat[:ERRORS], to_beat[ERRORS] - wins_ties], np.int64)
    stack, width = new_stack(problem, part.start), len(own.rows)
    found = np.empty((_MOST_FOUND + width, len(to_beat)), np.int64)
    steps = max(steps, own.rows.size * len(part.start))  # on a huge table, resuming alone takes long
    size, is_done = walk(problem, stack, part.stop, incumbent, only_best, steps, found)
    rest = None if is_done else Part((*stack.path[:-1].tolist(), 0), part.stop)
    return found[:size], part.size(width) - (rest.size(width) if rest else 0), rest
