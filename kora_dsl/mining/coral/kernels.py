"""Counts the rows in a box, and tries every side that could be added to it.

The slots of all axes lie end to end: axis `a` has `starts[a]:starts[a + 1]`, and its last is for gaps.
Evidence against chance is a *surprise*, minus the log of a p-value. A *price* is the log of a number of
alternatives, any of which chance might have favoured.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kora_dsl.mining.jit import bare_kernel

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Bytes = NDArray[np.uint8]

# The role of a row.
REMAINING, COVERED, FOREIGN = range(3)
# The sides that an axis allows: none, sets of names, runs of grades, or runs that reach the top or bottom.
CLOSED, NAMES, RUNS, RISING, FALLING = range(5)
# The entries of `goal` that follow the total weight in each role. `covering.py` fills them.
LEAST_OWN, FIRST_FOREIGN, LAST_FOREIGN, OWN_ROWS, FOREIGN_ROWS, LEAST_SURPRISE, PRICE_PAID = range(3, 10)
# A row of `found`: a regularity's rank (less is better) and its side's price, then the same for a sprout.
LEVEL, MINUS_OWN, FOREIGN_SHARE, COST, MINUS_POINTS, PRICE, MINUS_PROMISE, SPROUT_PRICE, SPROUT_OWN = range(9)
FOUND_WIDTH = 9

# A side must cut the ratio of foreign to own rows to this part, or any coin flip would pass for one.
SHARPENING = 2 / 3
_FOREIGN_STEP = 0.02
_SLACK = 1e-12
_CAUTION = 8.0  # how much a sprout's foreign share counts against its promise
_FREE_PRICE = 12.0  # about 160,000 alternatives; for one side, only a long list of names has more


@bare_kernel
def find_inside(
    slots: NDArray[Any], box_axes: Integers, admitted: Bytes, starts: Integers, rows: Integers
) -> int:
    """Write the rows of a box to the start of `rows`, and count them. `admitted` is 1 for its slots."""
    count = len(slots)
    for row in range(count):
        rows[row] = row
    for axis in box_axes:
        start, kept = starts[axis], 0
        for place in range(count):
            rows[kept] = row = rows[place]
            kept += admitted[start + slots[row, axis]]
        count = kept
    return count


@bare_kernel
def count_slots(
    slots: NDArray[Any],
    weights: Floats,
    roles: Bytes,
    rows: Integers,
    starts: Integers,
    axes: tuple[int, int],
    counts: Floats,
) -> None:
    """Add the weight of these rows to `counts[role, slot]`, on a range of the axes."""
    for row in rows:
        role_counts, row_slots, weight = counts[roles[row]], slots[row], weights[row]
        for axis in range(np.uint64(axes[0]), np.uint64(axes[1])):  # unsigned: no test for wrapping
            role_counts[np.uint64(starts[axis] + row_slots[axis])] += weight


@bare_kernel
def find_sides(
    counts: Floats,
    starts: Integers,
    shapes: Bytes,
    tries: Floats,
    goal: Floats,
    stem_price: float,
    optional: bool,
    order: Integers,
    sums: Floats,
    found: Floats,
    admitted: Bytes,
) -> int:
    """For each axis, find the side that makes the best regularity, and the sprout: the best side to grow on.

    They go to `found[axis]`, which starts infinite, and their slots to `admitted[0]` and `admitted[1]`.
    An `optional` side is one that `length` does not demand, so it must sharpen the stem.
    `order` and `sums` are working space. Returns the axis of the best regularity.
    """
    best_axis = 0
    for axis in range(len(shapes)):
        shape, start, size = shapes[axis], starts[axis], starts[axis + 1] - starts[axis] - 1
        if shape == CLOSED:
            continue
        for place in range(size + 1):
            order[place] = start + place
        occupied = _sort_names(counts, order, size) if shape == NAMES else size
        for place in range(size + 1):
            for role in range(3):
                sums[place + 1, role] = sums[place, role] + counts[role, order[place]]
        runs = _best_runs(sums, size, occupied, shape, tries[axis], goal, stem_price, optional, found[axis])
        for choice in range(2):
            low, high = runs[2 * choice], runs[2 * choice + 1]
            for place in range(low, high):
                admitted[choice, order[place]] = 1
            # Names with no rows in the box go with the unlisted values, so that the printed list is short.
            unlisted = start + size - 1
            takes_most = high < occupied < 2 * high
            takes_empty = admitted[choice, unlisted] > 0 if _weight(counts, unlisted) > 0 else takes_most
            if takes_empty and high < size:
                for place in range(occupied, size):
                    admitted[choice, order[place]] = 1
        if _ranks_before(_rank(found[axis]), _rank(found[best_axis])):
            best_axis = axis
    return best_axis


@bare_kernel
def _weight(counts: Floats, slot: int) -> float:
    return float(counts[REMAINING, slot] + counts[COVERED, slot] + counts[FOREIGN, slot])


@bare_kernel
def _sort_names(counts: Floats, order: Integers, size: int) -> int:
    """Put the names with the highest own share first and those with no rows last, and count the others."""
    occupied, stride = 0, size
    for place in range(size):
        occupied += _weight(counts, order[place]) > 0
    while stride > 1:  # Shell sort, since numba's own sorts take seconds to compile
        stride = (stride + 1) // 3 if stride > 2 else 1
        for end in range(stride, size):
            place, slot = end, order[end]
            key = _name_key(counts, slot)
            while place >= stride and _name_key(counts, order[place - stride]) > key:
                order[place] = order[place - stride]
                place -= stride
            order[place] = slot
    return occupied


@bare_kernel
def _name_key(counts: Floats, slot: int) -> float:
    own, foreign, weight = counts[REMAINING, slot], counts[FOREIGN, slot], _weight(counts, slot)
    return float(foreign / (own + foreign) if own > 0 else 2 + foreign / weight if weight > 0 else 4.0)


@bare_kernel
def _best_runs(
    sums: Floats,
    size: int,
    occupied: int,
    shape: int,
    tries: float,
    goal: Floats,
    stem_price: float,
    optional: bool,
    found: Floats,
) -> tuple[int, int, int, int]:
    """Try each run `low:high` of the summed slots. Gives those of the best regularity and the best sprout."""
    best_low = best_high = sprout_low = sprout_high = 0
    has_gaps = _weight(sums.T, size + 1) > _weight(sums.T, size)
    stem_own, stem_foreign, _ = _shares(sums, 0, size + 1, goal)
    for low in range(0, size + 1, size if shape == NAMES else 1):
        for high in range(max(size, low + 1), low, -1):
            own, foreign, points = _shares(sums, low, high, goal)
            if own <= 0 or own < goal[LEAST_OWN] - _SLACK:
                break
            cost = _comparisons(shape, low, high, size, occupied, has_gaps)
            if cost == 0:
                continue
            level = max(0.0, np.ceil((foreign - goal[FIRST_FOREIGN] - _SLACK) / _FOREIGN_STEP))
            rank = (level, -own, foreign, float(cost), -points)
            regular = foreign <= goal[LAST_FOREIGN] + _SLACK and min(own, points) > foreign + _SLACK
            useful = not optional or foreign * stem_own < SHARPENING * own * stem_foreign
            leads = regular and useful and _ranks_before(rank, _rank(found))
            promise = (own - foreign) / math.sqrt(own + _CAUTION * foreign) - cost * 1e-9
            if not leads and -promise >= found[MINUS_PROMISE]:
                continue
            price = math.log(2) if low == size or high - low == size else _price(shape, cost, occupied, tries)
            if _names_fit_by_luck(own, foreign, stem_own, stem_foreign, price, goal):
                continue
            if -promise < found[MINUS_PROMISE]:
                sprout_low, sprout_high = low, high
                found[MINUS_PROMISE], found[SPROUT_PRICE], found[SPROUT_OWN] = -promise, price, own
            if leads and _beats_chance(own, foreign, points, stem_price + price, goal):
                best_low, best_high, found[PRICE] = low, high, price
                found[LEVEL], found[MINUS_OWN], found[FOREIGN_SHARE], found[COST], found[MINUS_POINTS] = rank
    return best_low, best_high, sprout_low, sprout_high


@bare_kernel
def _shares(sums: Floats, low: int, high: int, goal: Floats) -> tuple[float, float, float]:
    """A run's share of the remaining own rows, of the foreign rows, and of all own rows."""
    remaining = sums[high, REMAINING] - sums[low, REMAINING]
    own = remaining + sums[high, COVERED] - sums[low, COVERED]
    foreign = sums[high, FOREIGN] - sums[low, FOREIGN]
    return remaining / goal[REMAINING], foreign / goal[FOREIGN], own / (goal[REMAINING] + goal[COVERED])


@bare_kernel
def _comparisons(shape: int, low: int, high: int, size: int, occupied: int, has_gaps: bool) -> int:
    """What a run costs to print, or 0 if it is not allowed."""
    if low == size or high - low == size:  # `is missing` and `is present`
        return int(has_gaps and shape != RISING and shape != FALLING)
    if shape == NAMES:
        return max(0, min(high, occupied - high)) if occupied > 1 else int(high == 1)
    if (shape == RISING and high < size) or (shape == FALLING and low > 0):
        return 0
    return (low > 0) + (high < size)


@bare_kernel
def _rank(found: Floats) -> tuple[float, ...]:
    return found[LEVEL], found[MINUS_OWN], found[FOREIGN_SHARE], found[COST], found[MINUS_POINTS]


@bare_kernel
def _ranks_before(rank: tuple[float, ...], other: tuple[float, ...]) -> bool:
    for place in range(len(rank)):
        if rank[place] != other[place]:
            return rank[place] < other[place]
    return False


@bare_kernel
def _price(shape: int, cost: int, names: int, tries: float) -> float:
    if shape == NAMES:
        return _log_choose(float(names), float(cost)) + math.log(2) * (2 * cost < names)
    return math.log(2 * tries if cost == 1 else tries * tries)


@bare_kernel
def _names_fit_by_luck(
    own: float, foreign: float, stem_own: float, stem_foreign: float, price: float, goal: Floats
) -> bool:
    """Enough names can be picked to fit any rows, so a long list must beat chance inside its stem too."""
    return price > _FREE_PRICE and _surprise(own, foreign, stem_own, stem_foreign, goal) < price - _FREE_PRICE


@bare_kernel
def _beats_chance(own: float, foreign: float, points: float, price: float, goal: Floats) -> bool:
    needed = goal[LEAST_SURPRISE]
    # Only a box that also stands out among all own rows may pay less than the full price.
    all_own = 1 + goal[COVERED] / goal[REMAINING]
    stands_out = _surprise(points * all_own, foreign, all_own, 1.0, goal) > needed
    paid = goal[PRICE_PAID] if stands_out and foreign < SHARPENING * points else 1.0
    if points >= 1 and foreign == 0 and price < _FREE_PRICE:  # a very small table can offer no better proof
        needed = min(needed, 0.0)
    return bool(_surprise(own, foreign, 1.0, 1.0, goal) > needed + paid * price)


@bare_kernel
def _surprise(own: float, foreign: float, among_own: float, among_foreign: float, goal: Floats) -> float:
    """By Fisher's one-sided test on shares of the rows. A geometric series bounds its tail from above."""
    if own * among_foreign <= foreign * among_own:
        return 0.0
    own, among_own = own * goal[OWN_ROWS], among_own * goal[OWN_ROWS]
    foreign, among_foreign = foreign * goal[FOREIGN_ROWS], among_foreign * goal[FOREIGN_ROWS]
    ways = _log_choose(among_own, own) + _log_choose(among_foreign, foreign)
    ratio = (among_own - own) * foreign / ((own + 1) * (among_foreign - foreign + 1))
    return _log_choose(among_own + among_foreign, own + foreign) - ways + math.log1p(-ratio)


@bare_kernel
def _log_choose(total: float, part: float) -> float:
    return math.lgamma(total + 1) - math.lgamma(part + 1) - math.lgamma(total - part + 1)
