"""A bounded pool of the best candidates met so far, which often spares the cover another search."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.mining.jit import bare_kernel
from kora_dsl.mining.kora.blocks import Integers, inlined
from kora_dsl.mining.kora.search import no_bar
from kora_dsl.mining.kora.state import (
    ERRORS,
    Bar,
    Conjunction,
    Finds,
    Own,
    Space,
    blank_finds,
    conjunction_of,
)
from kora_dsl.mining.kora.stretches import Stretch
from kora_dsl.mining.kora.walk import measure

CAPACITY = 1024


class Candidate(NamedTuple):
    gain: tuple[int, ...]
    """The units of own rows that it covers among those covered never, once, twice and so on."""
    errors: int
    conjunction: Conjunction

    def rank(self) -> tuple[object, ...]:
        """The best has the least. A gain that it had with fewer levels compares as if padded with zeros."""
        shortfalls = [(level, -units) for level, units in enumerate(self.gain) if units]
        return [*shortfalls, (np.inf,)], self.errors, len(self.conjunction), self.conjunction


class Pool:
    """Every eligible candidate outside the pool ranks after `floor`, or there is none if that is None.

    Taking a rule only moves rows to later levels, so no rank improves and a floor stays true.
    """

    def __init__(self) -> None:
        self.floor: Candidate | None = None
        self._members = blank_finds(0)
        self._gains = np.empty((0, 0), np.int64)

    def best(self) -> Candidate | None:
        return self._candidate(self._leading(1)[0]) if len(self._members) else None

    def proves(self, best: Candidate | None) -> bool:
        """Whether no candidate outside the pool can beat its best."""
        return self.floor is None or (best is not None and best.rank() <= self.floor.rank())

    def remeasure(self, own: Own) -> None:
        """Rank the members for new levels, and drop those that have become subordinate."""
        self._gains = _gains(own, self._members)
        self._keep(np.flatnonzero(self._gains.any(axis=1)))

    def restart(self) -> None:
        """Make way for a new search, which need only find what beats the best member."""
        if len(self._members):
            self._keep(self._leading(1))
        self.floor = self.best()

    def add(self, own: Own, found: Finds) -> None:
        if not len(found):
            return
        self._members = np.concatenate([self._members, found])
        self._gains = np.concatenate([self._gains, _gains(own, found)])
        if len(self._members) > CAPACITY:
            self._keep(self._leading(CAPACITY))
            worst = self._candidate(-1)
            self.floor = min(worst, self.floor or worst, key=Candidate.rank)

    def bar_for(self, space: Space, stretch: Stretch) -> Bar:
        if self.floor is None:
            return no_bar(space, stretch)
        gain, errors, conjunction = self.floor
        floor_place = len(conjunction), list(conjunction[:-1])
        wins_ties = floor_place < (stretch.length, stretch.prefix(stretch.start))
        return Bar(np.array(gain, np.int64), errors - 1 if wins_ties else errors)

    def _leading(self, wanted: int) -> Integers:
        """The indices of the best so many members. The worst of them is last; the rest are in no order."""
        order = np.arange(len(self._members))
        _select(self._gains, self._members, order, wanted - 1)
        return order[:wanted]

    def _keep(self, indices: Integers) -> None:
        self._members, self._gains = self._members.take(indices, axis=0), self._gains.take(indices, axis=0)

    def _candidate(self, index: int) -> Candidate:
        find = self._members[index].tolist()
        return Candidate(tuple(self._gains[index].tolist()), find[ERRORS], conjunction_of(find))


def _gains(own: Own, finds: Finds) -> Integers:
    gains = np.zeros((len(finds), len(own.level_ends)), np.int64)
    measure(own, finds, np.empty_like(own.rows[:1]), gains)
    return gains


@bare_kernel
def _select(gains: Integers, finds: Finds, order: Integers, place: int) -> None:
    """Quickselect: bring to `order[place]` the member of that rank, with the better ones before it."""
    low, high = 0, len(order) - 1
    while low < high:
        pivot, left, right = order[(low + high) // 2], low, high
        while left <= right:
            while _outranks(gains, finds, order[left], pivot):
                left += 1
            while _outranks(gains, finds, pivot, order[right]):
                right -= 1
            if left <= right:
                order[left], order[right] = order[right], order[left]
                left, right = left + 1, right - 1
        if right < place:
            low = left
        if place < left:
            high = right


@inlined
def _outranks(gains: Integers, finds: Finds, member: int, other: int) -> bool:
    for level in range(gains.shape[1]):
        if gains[member, level] != gains[other, level]:
            return bool(gains[member, level] > gains[other, level])
    for column in range(finds.shape[1]):
        if finds[member, column] != finds[other, column]:
            return bool(finds[member, column] < finds[other, column])
    return False
