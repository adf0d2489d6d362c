"""`select cover`: chooses one class's rules so that they cover its rows as evenly as possible."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from kora_dsl.mining.kora.blocks import WORD_BITS, Bitsets
from kora_dsl.mining.kora.goal import Goal
from kora_dsl.mining.kora.pool import Candidate, Pool
from kora_dsl.mining.kora.search import Progress, Search
from kora_dsl.mining.kora.space import Space, own_side

Mask = NDArray[np.bool_]


def rows_of(conjunction: Iterable[int], by_row: Bitsets) -> Mask:
    rows = np.ones(len(by_row), np.bool_)
    for condition in conjunction:
        rows &= by_row[:, condition // WORD_BITS] & np.uint64(1 << condition % WORD_BITS) > 0
    return rows


def cover(
    goal: Goal,
    space: Space,
    by_row: Bitsets,
    search: Search,
    covering: Iterable[Mask],
    superiors: Iterable[Mask],
    progress: Progress,
) -> Iterator[tuple[int, ...]]:
    """Yield the best next conjunction for as long as there is one. Each adds 1 to the progress.

    `covering` and `superiors` are the rows of rules that stand already: those that count as covering
    their rows, and those that make a candidate subordinate.
    """
    own, superiors = goal.own, list(superiors)
    times_covered = sum((rows[own.indices] for rows in covering), np.zeros(len(own.indices), np.int64))
    pool, has_searched = Pool(), False
    while True:
        levels = [own.take(times_covered == times) for times in range(times_covered.max() + 1)]
        space = space._replace(own=own_side(levels, goal.support, superiors, by_row, len(space.own.rows)))
        pool.remeasure(space.own)
        if has_searched and pool.proves_best():
            progress(1)
        else:
            pool.restart()
            for found in search.run(space, pool.bar_for, progress):
                pool.add(space.own, found)
            has_searched = True
        if (best := pool.best()) is None:
            return
        yield best.conjunction
        superiors.append(rows_of(best.conjunction, by_row))
        # No candidate left covers a row of the levels that the best one skipped.
        coverable = times_covered >= _first_level(best)
        own = own.take(coverable)
        times_covered = times_covered[coverable] + superiors[-1][own.indices]


def _first_level(candidate: Candidate) -> int:
    return next(level for level, units in enumerate(candidate.gain) if units)
