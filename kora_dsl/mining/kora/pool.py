"""A bounded pool of the best candidates met so far, which often spares the cover another search."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.mining.kora.blocks import Integers
from kora_dsl.mining.kora.search import Found, no_bar
from kora_dsl.mining.kora.space import Space
from kora_dsl.mining.kora.stretches import Stretch
from kora_dsl.mining.kora.walk import Bar, Own, measure

CAPACITY = 1024


class Candidate(NamedTuple):
    gain: tuple[int, ...]
    """The units of own rows that it covers among those covered never, once, twice and so on."""
    errors: int
    conjunction: tuple[int, ...]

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
        self._members = Found.nothing()
        self._gains = np.empty((0, 0), np.int64)

    def best(self) -> Candidate | None:
        return self._candidate(0) if len(self._gains) else None

    def proves_best(self) -> bool:
        best = self.best()
        return self.floor is None or (best is not None and best.rank() <= self.floor.rank())

    def remeasure(self, own: Own) -> None:
        """Rank the members for new levels, and drop those that have become subordinate."""
        self._keep_best(self._members, _gains(own, self._members))

    def restart(self) -> None:
        """Make way for a new search, which need only find what beats the best member."""
        self.floor = self._candidate(min(len(self._gains) - 1, KEEP)) if len(self._gains) else None
        self._keep_best(Found(*(part[: KEEP + 1] for part in self._members)), self._gains[: KEEP + 1])

    def add(self, own: Own, found: Found) -> None:
        if len(found.errors):
            members = Found(*map(np.concatenate, zip(self._members, found, strict=True)))
            self._keep_best(members, np.concatenate([self._gains, _gains(own, found)]))

    def bar_for(self, space: Space, stretch: Stretch) -> Bar:
        if self.floor is None:
            return no_bar(space, stretch)
        gain, errors, conjunction = self.floor
        comes_first = (len(conjunction), list(conjunction[:-1])) < (
            stretch.length,
            stretch.prefix(stretch.start),
        )
        return Bar(np.array(gain, np.int64), errors - comes_first)

    def _keep_best(self, members: Found, gains: Integers) -> None:
        conjunctions, errors = members
        lengths = (conjunctions >= 0).sum(axis=1)
        order = np.lexsort((*conjunctions.T[::-1], lengths, errors, *-gains.T[::-1]))
        order = order[gains.any(axis=1)[order]]
        is_repeat = (conjunctions[order[1:]] == conjunctions[order[:-1]]).all(axis=1)
        order = np.delete(order, np.flatnonzero(is_repeat))
        kept = order[:CAPACITY]
        self._members, self._gains = Found(conjunctions[kept], errors[kept]), gains[kept]
        if len(order) > CAPACITY:
            worst = self._candidate(-1)
            self.floor = min(worst, self.floor or worst, key=Candidate.rank)

    def _candidate(self, index: int) -> Candidate:
        conjunction = tuple(member for member in self._members.conjunctions[index].tolist() if member >= 0)
        return Candidate(tuple(self._gains[index].tolist()), int(self._members.errors[index]), conjunction)


KEEP = 0


def _gains(own: Own, found: Found) -> Integers:
    gains = np.zeros((len(found.errors), len(own.level_ends)), np.int64)
    measure(own, found.conjunctions, np.empty_like(own.rows[:1]), gains)
    return gains
