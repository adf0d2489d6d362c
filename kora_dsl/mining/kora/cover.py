"""`select cover`: chooses one class's rules so that they cover its rows as evenly as possible."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.bits import BLOCK_BITS, Bitsets, as_bits, unpack
from kora_dsl.mining.kora.goal import Goal
from kora_dsl.mining.kora.layout import Conjunction, Integers, Own, grouped, intersections, lay_out, own_rows
from kora_dsl.mining.kora.search import Prefixes, Search, conjunction_of, room_for
from kora_dsl.mining.kora.walk import ERRORS, Incumbent, measure
from kora_dsl.runner import Advance

_POOL_SIZE = 1024


class _Candidate(NamedTuple):
    gain: tuple[int, ...]
    """The units of own rows that it covers among those covered never, once, twice and so on."""
    errors: int
    conjunction: Conjunction

    def rank(self) -> tuple[object, ...]:
        """The best has the least. A gain that it had with fewer levels compares as if padded with zeros."""
        shortfalls = [(level, -units) for level, units in enumerate(self.gain) if units]
        return [*shortfalls, (np.inf,)], self.errors, len(self.conjunction), self.conjunction


def cover(
    goal: Goal, search: Search, by_row: Bitsets, count: int, progress: Advance
) -> Iterator[Conjunction]:
    """Yield the best next conjunction, up to `count` times. It adds 1 to the progress."""
    # Broad conditions would fill a pool with variants of its best member, and so only weaken the incumbent.
    own, pool = grouped(goal.own.rows, goal.own.units), _Pool(1 if search.is_broad else _POOL_SIZE)
    times_covered = np.zeros(len(own.members), np.int64)
    for rows in goal.covered:
        times_covered += rows[own.members]
    chosen: list[Conjunction] = []
    while len(chosen) < count:
        layout = lay_out(own, times_covered)
        side = own_rows(layout, goal.support, by_row, len(search.own.rows))
        superiors = [as_bits(rows[None, layout.slots], BLOCK_BITS) for rows in goal.superiors]
        search.own = side._replace(superiors=np.concatenate([*superiors, intersections(side.rows, chosen)]))
        pool.remeasure(search.own)
        best = pool.best()
        if chosen and pool.proves(best):
            progress(1 / count)
        else:
            pool.restart()
            for found in search.run(lambda done: progress(done / count), pool.incumbent_for):
                pool.add(search.own, found)
            best = pool.best()
        if best is None:
            progress(1 - (len(chosen) + 1) / count)
            return
        yield best.conjunction
        chosen.append(best.conjunction)
        covered = unpack(intersections(side.rows, [best.conjunction]))[layout.bits]
        # No candidate left covers a row of the levels that the best one skipped.
        coverable = times_covered >= np.flatnonzero(best.gain)[0]
        own, times_covered = own.take(coverable), (times_covered + covered)[coverable]


class _Pool:
    """The best candidates met so far, which often spare the cover another search.

    Every eligible candidate outside it ranks after the floor, or there is none if that is None. Taking a rule
    only moves rows to later levels, so no rank improves and a floor stays true.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._floor: _Candidate | None = None
        self._members, self._gains = room_for(0), np.empty((0, 0), np.int64)

    def best(self) -> _Candidate | None:
        return self._candidate(self._leading(1)[0]) if len(self._members) else None

    def proves(self, best: _Candidate | None) -> bool:
        """Whether no candidate outside the pool can beat its best."""
        return self._floor is None or (best is not None and best.rank() <= self._floor.rank())

    def remeasure(self, own: Own) -> None:
        """Rank the members for new levels, and drop those that have become subordinate."""
        self._gains = _gains(own, self._members)
        self._keep(np.flatnonzero(self._gains.any(axis=1)))

    def restart(self) -> None:
        """Make way for a new search, which need only find what beats the best member."""
        if len(self._members):
            self._keep(self._leading(1))
        self._floor = self.best()

    def add(self, own: Own, found: Integers) -> None:
        if not len(found):
            return
        self._members = np.concatenate([self._members, found])
        self._gains = np.concatenate([self._gains, _gains(own, found)])
        if len(self._members) > self._size:
            self._keep(self._leading(self._size))
            worst = self._candidate(-1)
            self._floor = min(worst, self._floor or worst, key=_Candidate.rank)

    def incumbent_for(self, part: Prefixes) -> Incumbent | None:
        if self._floor is None:
            return None
        gain, errors, conjunction = self._floor
        wins_ties = (len(conjunction), list(conjunction[:-1])) < (part.length, part.prefix(part.start))
        return Incumbent(np.array(gain, np.int64), errors - 1 if wins_ties else errors)

    def _leading(self, wanted: int) -> Integers:
        """The indices of the best so many members. The worst of them is last; the rest are in no order."""
        ahead, tied = [], np.arange(len(self._members))
        for column in (*-self._gains.T, *self._members.T):
            keys = column.take(tied)
            last = keys.min() if wanted == 1 else np.partition(keys, wanted - 1)[wanted - 1]
            ahead.append(tied[keys < last])
            tied, wanted = tied[keys == last], wanted - len(ahead[-1])
            if len(tied) == 1:
                break
        return np.concatenate([*ahead, tied[:wanted]])

    def _keep(self, indices: Integers) -> None:
        self._members, self._gains = self._members.take(indices, axis=0), self._gains.take(indices, axis=0)

    def _candidate(self, index: int) -> _Candidate:
        found = self._members[index].tolist()
        return _Candidate(tuple(self._gains[index].tolist()), found[ERRORS], conjunction_of(found))


def _gains(own: Own, found: Integers) -> Integers:
    gains = np.zeros((len(found), len(own.level_ends)), np.int64)
    measure(own, found, np.empty_like(own.rows[:1]), gains)
    return gains
