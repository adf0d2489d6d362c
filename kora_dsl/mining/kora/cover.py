"""`select cover`: chooses one class's rules so that they cover its rows as evenly as possible."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kora_dsl.mining.bits import Bitsets
from kora_dsl.mining.kora.conditions import Conjunction
from kora_dsl.mining.kora.goal import Goal
from kora_dsl.mining.kora.layout import Integers, Own
from kora_dsl.mining.kora.search import Incumbent, Search, conjunction_of
from kora_dsl.mining.kora.walk import ERRORS, measure
from kora_dsl.runner import Advance

_POOL_SIZE = 1024
_FEW_ROWS = 32


def cover(goal: Goal, search: Search, count: int, progress: Advance) -> Iterator[Conjunction]:
    """Yield the best next conjunction, up to `count` times. It adds 1 to the progress."""
    levels = search.own.levels
    superiors = np.vstack([np.zeros_like(levels), *map(search.as_bits, goal.superiors)])
    for rows in map(search.as_bits, goal.covered):
        levels = _covered_again(levels, rows)
    # Where errors are allowed, the best candidate rules out so many others that a pool does not pay.
    pool = _Pool(may_overflow=not goal.errors)
    for done in range(count):
        superiors[0] = np.bitwise_or.reduce(superiors)
        search.own = search.own._replace(levels=levels, superiors=superiors)
        pool.remeasure(search.own)
        if done and pool.size > 1 and (best := pool.best()) <= pool.floor:
            progress(1 / count)
        else:
            pool.restart()
            for found in search.run(lambda share: progress(share / count), pool.incumbent):
                pool.add(found)
            best = pool.best()
        if not any(best):
            progress(1 - (done + 1) / count)
            return
        yield (conjunction := conjunction_of(best))
        # No candidate left covers a row of the levels that the best one skipped.
        rows, skipped = search.rows_of(conjunction), next(level for level, gain in enumerate(best) if gain)
        levels, superiors = _covered_again(levels[skipped:], rows), np.concatenate([superiors, rows[None]])
        pool.floor = pool.floor[skipped:]


def _covered_again(levels: Bitsets, rows: Bitsets) -> Bitsets:
    """With these rows one level later."""
    moved = np.concatenate([levels & ~rows, levels[-1:] & rows])
    moved[1:-1] |= levels[:-1] & rows
    return moved if moved[-1].any() else moved[:-1]


class _Pool:
    """The best candidates met so far, which often spare the cover another search.

    Every eligible candidate outside it ranks after the floor. Taking a rule only moves rows to later levels,
    so no rank improves and a floor stays true. A row of zeros stands for no candidate.
    """

    def __init__(self, may_overflow: bool) -> None:
        self.size, self._may_overflow = _POOL_SIZE, may_overflow
        self._members = np.empty((0, -ERRORS), np.int64)
        self.floor = [0] * -ERRORS

    def remeasure(self, own: Own) -> None:
        """Rank the members for new levels, and drop those that have become subordinate."""
        rows = np.zeros((len(self._members), len(own.levels) - ERRORS), np.int64)
        rows[:, ERRORS:] = self._members[:, ERRORS:]
        measure(own, np.empty_like(own.levels[:1]), rows)
        self._members = rows[rows[:, :ERRORS].any(axis=1)]
        self.floor = self.floor[:ERRORS] + [0] * (rows.shape[1] - len(self.floor)) + self.floor[ERRORS:]

    def restart(self) -> None:
        """Make way for a new search, which need only find what beats the best member."""
        self._members = _least(self._members, 1)
        self.floor = self.best()

    def best(self) -> list[int]:
        return min(_least(self._members, 1).tolist(), default=[0] * self._members.shape[1])

    def incumbent(self) -> Incumbent:
        return self.floor, self.size == 1

    def add(self, found: Integers) -> None:
        self._members = np.concatenate([self._members, found])
        if len(self._members) >= self.size:
            self.size = self.size if self._may_overflow else 1
            self._members = _least(self._members, self.size)
            self.floor = min(self.floor, self._members[-1].tolist())


def _least(rows: Integers, wanted: int) -> Integers:
    """The first so many in dictionary order. The greatest of them is last; the rest are in no order."""
    if len(rows) <= _FEW_ROWS:
        return rows[np.lexsort(rows.T[::-1])[:wanted]]
    ahead, tied = [], np.arange(len(rows))
    for column in rows.T:
        if len(tied) > 1:
            keys = column.take(tied)
            last = keys.min() if wanted == 1 else np.partition(keys, wanted - 1)[wanted - 1]
            ahead.append(tied[keys < last])
            tied, wanted = tied[keys == last], wanted - len(ahead[-1])
    return rows.take(np.concatenate([*ahead, tied[:wanted]]), axis=0)
