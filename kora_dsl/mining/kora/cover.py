"""`select cover`: chooses one class's rules so that they cover its rows as evenly as possible."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kora_dsl.mining.kora.blocks import WORD_BITS, Bitsets, Mask
from kora_dsl.mining.kora.conditions import Conditions
from kora_dsl.mining.kora.goal import Goal
from kora_dsl.mining.kora.pool import Candidate, Pool
from kora_dsl.mining.kora.search import Search
from kora_dsl.mining.kora.space import own_side, space_for
from kora_dsl.mining.kora.state import Conjunction
from kora_dsl.mining.kora.written import Written
from kora_dsl.runner import Advance


def rows_of(conjunction: Conjunction, by_row: Bitsets) -> Mask:
    rows = np.ones(len(by_row), np.bool_)
    for condition in conjunction:
        rows &= by_row[:, condition // WORD_BITS] & np.uint64(1 << condition % WORD_BITS) != 0
    return rows


def cover(
    goal: Goal, conditions: Conditions, by_row: Bitsets, written: Written, search: Search, progress: Advance
) -> Iterator[Conjunction]:
    """Yield the best next conjunction for as long as there is one. Each attempt adds 1 to the progress."""
    own, superiors = goal.own, written.superiors(goal)
    times_covered = np.zeros(len(own.indices), np.int64)
    for rows in written.covering(goal):
        times_covered += rows[own.indices]
    space, pool, has_searched = space_for(goal, conditions, by_row), Pool(), False
    while True:
        levels = [own.take(times_covered == times) for times in range(times_covered.max() + 1)]
        space = space._replace(own=own_side(levels, goal.support, superiors, by_row, len(conditions)))
        pool.remeasure(space.own)
        best = pool.best()
        if has_searched and pool.proves(best):
            progress(1)
        else:
            pool.restart()
            for found in search.run(space, pool.bar_for, progress):
                pool.add(space.own, found)
            best, has_searched = pool.best(), True
        if best is None:
            return
        yield best.conjunction
        superiors.append(rows_of(best.conjunction, by_row))
        # No candidate left covers a row of the levels that the best one skipped.
        coverable = times_covered >= _first_level(best)
        own = own.take(coverable)
        times_covered = times_covered[coverable] + superiors[-1][own.indices]


def _first_level(candidate: Candidate) -> int:
    return next(level for level, units in enumerate(candidate.gain) if units)
