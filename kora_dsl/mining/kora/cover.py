"""`select cover`: chooses one class's rules so that they cover its rows as evenly as possible."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kora_dsl.mining.bits import unpack
from kora_dsl.mining.kora.blocks import Bitsets, intersections, pack
from kora_dsl.mining.kora.conditions import Conditions
from kora_dsl.mining.kora.goal import Goal
from kora_dsl.mining.kora.pool import Candidate, Pool
from kora_dsl.mining.kora.search import Search
from kora_dsl.mining.kora.space import own_side, space_for
from kora_dsl.mining.kora.state import Conjunction
from kora_dsl.mining.kora.weights import grouped, lay_out
from kora_dsl.mining.kora.written import Written
from kora_dsl.runner import Advance


def cover(
    goal: Goal, conditions: Conditions, by_row: Bitsets, written: Written, search: Search, progress: Advance
) -> Iterator[Conjunction]:
    """Yield the best next conjunction for as long as there is one. Each attempt adds 1 to the progress."""
    own, written_superiors = grouped(goal.own), written.superiors(goal)
    times_covered = np.zeros(len(own.members), np.int64)
    for rows in written.covering(goal):
        times_covered += rows[own.members]
    space, pool = space_for(goal, conditions, by_row), Pool()
    chosen: list[Conjunction] = []
    while True:
        layout = lay_out(own, times_covered)
        side = own_side(layout, goal.support, by_row, len(conditions))
        superiors = [pack(rows[None, layout.slots]) for rows in written_superiors]
        superiors.append(intersections(side.rows, chosen))
        space = space._replace(own=side._replace(superiors=np.concatenate(superiors)))
        pool.remeasure(space.own)
        best = pool.best()
        if chosen and pool.proves(best):
            progress(1)
        else:
            pool.restart()
            space = search.prepare(space)
            for found in search.run(space, pool.bar_for, progress):
                pool.add(space.own, found)
            best = pool.best()
        if best is None:
            return
        yield best.conjunction
        chosen.append(best.conjunction)
        covered = unpack(intersections(side.rows, [best.conjunction]))[layout.bits]
        # No candidate left covers a row of the levels that the best one skipped.
        coverable = times_covered >= _first_level(best)
        own, times_covered = own.take(coverable), (times_covered + covered)[coverable]


def _first_level(candidate: Candidate) -> int:
    return next(level for level, units in enumerate(candidate.gain) if units)
