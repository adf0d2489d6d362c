"""Finds the next regularity of a class: a beam search, and then a local search."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.coral.axes import Box, Side, Space
from kora_dsl.mining.coral.rows import FOREIGN, REMAINING, Rows, packed
from kora_dsl.mining.coral.sides import ANY_AXIS, CHILD, NO_RANK, REGULARITY, new_scratch, try_sides
from kora_dsl.mining.coral.significance import SHARPENING, Goal
from kora_dsl.runner import Runner

_STARTS = 48  # the most features that a box is grown from
_BEAM = 8  # boxes that are kept at each later length
_CHILDREN = 2  # ways to grow each of them
_CELLS_PER_CHUNK = 20_000_000
_CELLS_PER_SLOT = 50  # what trying the sides costs, beside counting


class Candidate(NamedTuple):
    rank: tuple[float, ...]
    box: Box


class Search:
    """For the best regularity of these rows. `best.box` is empty until it has found one."""

    def __init__(self, space: Space, rows: Rows, goal: Goal, runner: Runner) -> None:
        self._space, self._rows, self._goal, self._runner = space, rows, goal, runner
        self._tried: set[frozenset[Side]] = set()
        self.best = Candidate(NO_RANK, ())

    def run(self) -> Box:
        longest = len(self._space.log_tests)
        firsts = self._improve(list(self._untried([()])), len(self._space.shapes) * (longest > 1))
        # Features that matter only together look poor alone, until a box has covered part of their rows.
        for starts in (_BEAM, _STARTS) if self._goal.covered else (_STARTS,):
            children = firsts
            for length in range(2, longest + 1):
                boxes = self._untried(child.box for child in children)
                beam = list(islice(boxes, starts if length == 2 else _BEAM))
                children = self._improve(beam, _CHILDREN * (length < longest))
            if self.best.box:
                break
        return self._refine(self.best.box)

    def settle(self, box: Box) -> Box:
        """For a box that grew on a sample: the best with up to two sides chosen anew on their own axes."""
        for _ in range(min(2, len(box))):
            parents = [(*box[:place], *box[place + 1 :]) for place in range(len(box))]
            self.best = next(self._extend(parents, 0, [side.axis for side in box])[0], self.best)
            if not self.best.box:
                return self._refine(box)
            box = self.best.box
        return box

    def _refine(self, box: Box) -> Box:
        """The best, once one or two sides have been taken off this box and another tried in their place."""
        lengths = range(max(self._space.shortest - 1, len(box) - 2), len(box))
        self._improve(list(self._untried(part for size in lengths for part in combinations(box, size))), 0)
        return self.best.box

    def _untried(self, boxes: Iterable[Box]) -> Iterator[Box]:
        """Each once, in whatever order its sides come."""
        for box in boxes:
            if (sides := frozenset(box)) not in self._tried:
                self._tried.add(sides)
                yield box

    def _improve(self, parents: list[Box], ways: int) -> Iterator[Candidate]:
        """Improve `best` by adding a side to a parent. Gives `ways` children of each, the best first."""
        if not parents:
            return iter(())
        regularities, children = self._extend(parents, ways, [ANY_AXIS] * len(parents))
        self.best = next((each for each in regularities if self._is_sharp(each.box)), self.best)
        return children

    def _extend(
        self, parents: list[Box], ways: int, only_on: list[int]
    ) -> tuple[Iterator[Candidate], Iterator[Candidate]]:
        """With one more side: the regularities that beat `best`, and the children. The best come first."""
        rows, space, starts = self._rows, self._space, self._space.starts
        found = np.full((len(parents), 2, len(space.shapes), len(NO_RANK) + 1), math.inf)
        chosen = np.empty((len(parents), 2, starts[-1]), np.uint8)
        size = max(1, _CELLS_PER_CHUNK // (rows.slots.size + _CELLS_PER_SLOT * starts.item(-1)))

        def try_chunk(start: int) -> None:
            part, scratch = slice(start, start + size), new_scratch(space, rows)
            problem, axes = (rows, space, self._goal, self.best.rank), np.array(only_on[part], np.intp)
            try_sides(problem, packed(parents[part]), axes, ways > 0, scratch, found[part], chosen[part])

        def ranked(kind: int, most_of_a_parent: int) -> Iterator[Candidate]:
            entries, taken = found[:, kind].reshape(-1, found.shape[-1]), [0] * len(parents)
            # A box only shrinks as it grows, so a child must already cover more than a strict regularity.
            to_beat = self.best.rank[1] if kind == CHILD and self.best.rank[0] == 0 else 0
            (places,) = (entries[:, 0] < math.inf).nonzero()
            for place in places[np.lexsort(entries[places, len(NO_RANK) - 1 :: -1].T)].tolist():
                parent, axis = divmod(place, len(space.shapes))
                taken[parent] += 1
                if taken[parent] <= most_of_a_parent and entries.item(place, 1) < to_beat:
                    *rank, log_tests = entries[place].tolist()
                    slots = chosen[parent, kind, starts[axis] : starts[axis + 1]].tobytes()
                    yield Candidate(tuple(rank), (*parents[parent], Side(axis, slots, log_tests)))

        self._runner.map_here(try_chunk, range(0, len(parents), size))
        return ranked(REGULARITY, len(space.shapes)), ranked(CHILD, ways)

    def _is_sharp(self, box: Box) -> bool:
        """Whether each side cuts the ratio of foreign to remaining rows. `try_sides` has tested the last."""
        if len(box) == self._space.shortest:
            return True
        wider = (box[:place] + box[place + 1 :] for place in range(len(box) - 1))
        (own, _, foreign), *others = self._rows.totals([box, *wider])
        return all(foreign * other[REMAINING] < SHARPENING * own * other[FOREIGN] for other in others)
