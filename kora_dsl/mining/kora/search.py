"""Sets up one class's search, and runs it in short chunks on the runner's threads or on its cluster."""

from __future__ import annotations

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from math import comb
from typing import NamedTuple

import numpy as np

from kora_dsl import limits
from kora_dsl.mining.bits import BLOCK_BITS, BLOCK_WORDS, Bitsets, as_bits
from kora_dsl.mining.kora.conditions import Conditions, Constraints
from kora_dsl.mining.kora.goal import Goal
from kora_dsl.mining.kora.layout import (
    Conjunction,
    Foreign,
    Integers,
    Own,
    foreign_rows,
    grouped,
    lay_out,
    own_rows,
    with_pairs,
)
from kora_dsl.mining.kora.refute import new_tally
from kora_dsl.mining.kora.walk import CONDITIONS, LENGTH, Incumbent, new_stack, walk
from kora_dsl.runner import Advance, Runner

_MOST_STEPS = 25_000_000  # a chunk then stops, and hands back the rest
_MOST_FOUND = 1024  # it also stops after finding this many, so that the incumbent can improve
_MOST_PIECES = 8
_BROAD_SHARE = 0.3  # of the conditions; with so many broad ones, most of the search is of narrow prefixes
_LEAST_STEPS = 2_000_000  # less work is not worth a chunk of its own
_LEAST_STEPS_ELSEWHERE = 100_000  # or a trip to another thread or machine


class Prefixes(NamedTuple):
    """A part of a search: the conjunctions of `length` out of `width` conditions, by their prefixes.

    The prefixes are the ascending combinations of `length - 1` conditions, numbered in dictionary order.
    """

    width: int
    length: int
    start: int
    stop: int

    @classmethod
    def before(cls, first: int, width: int, length: int) -> Prefixes:
        """Those that begin before this condition. There is always the empty one."""
        return cls(width, length, 0, comb(width, length - 1) - comb(width - first, length - 1) * (length > 1))

    @property
    def size(self) -> int:
        return self.stop - self.start

    def split(self, pieces: int) -> list[Prefixes]:
        ends = (self.start + self.size * piece // pieces for piece in range(pieces + 1))
        return [self._replace(start=start, stop=stop) for start, stop in pairwise(ends) if start < stop]

    def number_of(self, beginning: Sequence[int]) -> int:
        """How many prefixes come before those with this beginning."""
        places = self.length - 1
        later = sum(comb(self.width - 1 - member, places - place) for place, member in enumerate(beginning))
        alike = comb(self.width - 1 - beginning[-1], places - len(beginning))
        return comb(self.width, places) - later - alike

    def prefix(self, number: int) -> list[int]:
        """The prefix with this number. Past the last one, a path that comes after them all."""
        places = self.length - 1
        later = comb(self.width, places) - 1 - number
        if later < 0:
            return [self.width] * places
        members = []
        for remaining in range(places, 0, -1):
            above = bisect_right(range(self.width), later, key=lambda size: comb(size, remaining)) - 1
            later -= comb(above, remaining)
            members.append(self.width - 1 - above)
        return members


class Search:
    """Of all candidates for one class or, for a cover, of all but those that could never be chosen."""

    def __init__(self, goal: Goal, conditions: Conditions, by_row: Bitsets, runner: Runner) -> None:
        method, width = conditions.method, len(conditions)
        self._lengths, self._runner = range(method.length[0], method.length[1] + 1), runner
        self.own = own_rows(lay_out(grouped(goal.own.rows, goal.own.units)), goal.support, by_row, width)
        units = goal.foreign.units if goal.errors else np.ones_like(goal.foreign.units)
        self._foreign = foreign_rows(lay_out(grouped(goal.foreign.rows, units)), goal.errors, by_row, width)
        shortest = method.length[0] if method.select == "cover" else method.length[1] + 1
        allowed, (mask_of, masks) = conditions.allowed_for(goal.label), conditions.partners
        if shortest == 1 and not conditions.spec.forbid:
            unmasked = (allowed & (mask_of == 0))[: conditions.first_broad]
            allowed[self._duplicates(np.flatnonzero(unmasked).tolist())] = False
        # Only broad conditions follow a broad one, and together they may shed too few foreign rows.
        held = np.bitwise_count(self._foreign.rows[conditions.first_broad :])
        most_shed = (units.sum() - held @ self._foreign.weights.repeat(BLOCK_WORDS)).max(initial=0)
        is_hopeless = units.sum() - self._lengths[-1] * most_shed > goal.errors
        self.is_broad = width - conditions.first_broad > _BROAD_SHARE * width
        self._first_hopeless = conditions.first_broad if is_hopeless else width
        allowed_bits = as_bits(allowed[None], BLOCK_BITS)
        self._constraints = Constraints(allowed_bits, conditions.successors, mask_of, masks, shortest)

    def run(
        self, progress: Advance, incumbent_for: Callable[[Prefixes], Incumbent | None] = lambda part: None
    ) -> Iterator[Integers]:
        """Yield the sufficient conjunctions that beat the incumbent, in batches and in no fixed order.

        `incumbent_for` is asked as each chunk sets out, so the caller may improve it between batches.
        `progress` hears the share of this search that each chunk settled.
        """
        own = self.own
        if self._lengths[-1] > 2 and not self.is_broad:
            own, self._foreign = with_pairs(own, self._foreign, self._runner)
        problem = own, self._foreign, self._constraints
        wholes = [Prefixes.before(self._first_hopeless, len(own.rows), length) for length in self._lengths]
        total = sum(whole.size for whole in wholes)
        waiting: deque[Prefixes] = deque()

        def draw() -> Iterator[tuple[Prefixes, Incumbent | None]]:
            while waiting:
                part = waiting.popleft()
                yield part, incumbent_for(part)

        for whole in wholes:
            steps = whole.size * (whole.width + len(self._foreign.weights))
            is_quick = steps < (_LEAST_STEPS_ELSEWHERE if whole is wholes[-1] else _LEAST_STEPS)
            runner = Runner(1) if is_quick else self._runner
            waiting += whole.split(min(1 + steps // _LEAST_STEPS, 2 * runner.jobs if runner.jobs > 1 else 1))
            while waiting:  # the last chunks to return may leave more
                for found, done, rest in runner.map(_search_chunk, problem, draw()):
                    # Cut up the rest by how far this chunk came on its steps.
                    pieces = 1 if len(found) > _MOST_FOUND else 1 + rest.size // max(1, done)
                    waiting.extendleft(reversed(rest.split(min(_MOST_PIECES, pieces))))
                    progress(done / total)
                    yield found

    def _duplicates(self, conditions: list[int]) -> list[int]:
        """Those that hold on the same rows as an earlier one, which would win every tie with them."""
        first: dict[tuple[bytes, bytes], int] = {}
        for condition in conditions:
            first.setdefault(
                (self.own.rows[condition].tobytes(), self._foreign.rows[condition].tobytes()), condition
            )
        return list(set(conditions).difference(first.values()))


def room_for(count: int) -> Integers:
    """For so many found conjunctions, one to a row."""
    return np.zeros((count, CONDITIONS + limits.RULE_LENGTH), np.int64)


def conjunction_of(found: list[int]) -> Conjunction:
    return tuple(found[CONDITIONS : CONDITIONS + found[LENGTH]])


def _search_chunk(
    problem: tuple[Own, Foreign, Constraints], chunk: tuple[Prefixes, Incumbent | None]
) -> tuple[Integers, int, Prefixes]:
    """What the chunk found, how many prefixes it settled, and those that it left."""
    (own, foreign, _), (part, incumbent) = problem, chunk
    incumbent = incumbent or Incumbent(np.empty(0, np.int64), foreign.errors)
    stack, bounds = new_stack(*problem, part.length)
    start, stop = (np.array(part.prefix(end), np.int64) for end in (part.start, part.stop))
    found = room_for(_MOST_FOUND + part.width)
    steps = max(_MOST_STEPS, own.rows.size * part.length)  # on a huge table, resuming alone takes long
    size, depth = walk((*problem, incumbent), (stack, bounds, new_tally(foreign)), start, stop, steps, found)
    reached = part.number_of(stack.path[:depth].tolist()) if depth else part.stop
    return found[:size], reached - part.start, part._replace(start=reached)
