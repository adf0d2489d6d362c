"""Tries every side that could be added to a box, given the counts of its rows.

The slots of all axes lie end to end: axis `a` has `starts[a]:starts[a + 1]`, and its last is for gaps.
Evidence against chance is a *surprise*, minus the log of a p-value. A *price* is the log of a number of
alternatives, any of which chance might have favoured.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.coral.candidates import ANY_AXIS, RANK_WIDTH, Bytes, Floats, Integers, Records
from kora_dsl.mining.jit import MIXER, bare_kernel

Rank = tuple[float, float, float, float, float]
"""Of a regularity: steps of relaxation, minus the own share, the foreign share, cost, minus the points."""

# The role of a row.
REMAINING, COVERED, FOREIGN = range(3)
# The sides that an axis allows: none, sets of names, runs of grades, or runs that reach the top or bottom.
CLOSED, NAMES, RUNS, RISING, FALLING = range(5)
# The entries of `goal` that follow the total weight in each role. `covering.py` fills them.
LEAST_OWN, FIRST_FOREIGN, LAST_FOREIGN, OWN_ROWS, FOREIGN_ROWS, LEAST_SURPRISE, PRICE_PAID = range(3, 10)
# A row of `found`: the price of an axis's best regularity, and then what describes its best sprout.
PRICE, MINUS_PROMISE, SPROUT_PRICE, SPROUT_OWN = range(4)


# A side must cut the ratio of foreign to own rows to this part, or any coin flip would pass for one.
SHARPENING = 2 / 3
_FOREIGN_STEP = 0.02
_SLACK = 1e-12
_CAUTION = 8.0  # how much a sprout's foreign share counts against its promise
_FREE_PRICE = 12.0  # about 160,000 alternatives; for one side, only a long list of names has more


class Form(NamedTuple):
    """Which boxes there are."""

    starts: Integers
    shapes: Bytes
    tries: Floats
    clashes: Integers
    """The pairs of axes that may not share a box, each in both orders."""
    shortest: int
    prices: Floats
    """For each length from 1, the price of choosing it and the features."""


class Room(NamedTuple):
    """Working space."""

    shapes: Bytes
    order: Integers
    sums: Floats
    found: Floats
    chosen: Bytes
    """The slots of each axis's best regularity, and then those of its best sprout."""


def room_for(form: Form, widest: int) -> Room:
    return Room(
        np.empty_like(form.shapes),
        np.empty(widest, np.int64),
        np.zeros((widest + 1, 3)),
        np.empty((len(form.shapes), 4)),
        np.empty((2, form.starts[-1]), np.uint8),
    )


@bare_kernel
def find_sides(
    counts: Floats,
    goal: Floats,
    form: Form,
    room: Room,
    records: Records,
    admitted: Bytes,
    stems: Integers,
    places: Integers,
) -> None:
    """Add one more side to each stem, and put the results at its row of `places`.

    The first is its best regularity. The others are its *sprouts*, the best boxes to grow on, one to an axis.
    """
    for at, stem_place in enumerate(stems):
        stem, price = records[stem_place], 0.0
        for axis, shape in enumerate(form.shapes):
            room.shapes[axis] = shape if stem.next_axis == ANY_AXIS or stem.next_axis == axis else CLOSED
        for side in stem.sides[: stem.length]:
            price += records[side].price
            room.shapes[records[side].axis] = CLOSED
            for pair in range(len(form.clashes)):
                if form.clashes[pair, 0] == records[side].axis:
                    room.shapes[form.clashes[pair, 1]] = CLOSED
        # A side that `length` does not demand is optional, and must sharpen the stem.
        demand = price + form.prices[stem.length], stem.length >= form.shortest, places.shape[1] > 1
        axis, best = _try_axes(counts[at], goal, form, room, demand)
        for way, place in enumerate(places[at]):
            box = records[place]
            if way == 0:
                level, minus_own, foreign, cost, minus_points = best
                rank = level, minus_own, stem.length + 1.0, foreign, cost, minus_points
                box.own_share, box.price = -minus_own, room.found[axis, PRICE]
            else:
                for other in range(len(room.found)):
                    if other == 0 or room.found[other, MINUS_PROMISE] < room.found[axis, MINUS_PROMISE]:
                        axis = other
                rank = room.found[axis, MINUS_PROMISE], 0.0, 0.0, 0.0, 0.0, 0.0
                box.own_share, box.price = room.found[axis, SPROUT_OWN], room.found[axis, SPROUT_PRICE]
                room.found[axis, MINUS_PROMISE] = math.inf
            if rank[0] == math.inf or (way == 0 and stem.length + 1 < form.shortest):
                box.own_share = 0.0
                continue
            for entry in range(RANK_WIDTH):
                box.rank[entry] = rank[entry]
            box.is_sharp = stem.length + 1 == form.shortest
            slots = room.chosen[min(way, 1), form.starts[axis] : form.starts[axis + 1]]
            _add_side(records, admitted, stem_place, axis, slots, place)


@bare_kernel
def _add_side(
    records: Records, admitted: Bytes, stem_place: int, axis: int, slots: Bytes, place: int
) -> None:
    stem, box, key = records[stem_place], records[place], np.uint64(axis + 1) * MIXER
    for slot, admits in enumerate(slots):
        admitted[place, slot] = admits
        key = (key + admits) * MIXER
        key = (key ^ (key >> np.uint64(29))) * MIXER
        key ^= key >> np.uint64(32)
    for at in range(stem.length):
        box.sides[at] = stem.sides[at]
    box.sides[stem.length], box.length, box.next_axis = place, stem.length + 1, ANY_AXIS
    box.axis, box.side_key, box.key = axis, key, stem.key + key


@bare_kernel
def _try_axes(
    counts: Floats, goal: Floats, form: Form, room: Room, demand: tuple[float, bool, bool]
) -> tuple[int, Rank]:
    """Fill `room.found` and `room.chosen`. Returns the axis and the rank of the best regularity."""
    order, sums = room.order, room.sums
    best_axis, best = 0, (math.inf, 0.0, 0.0, 0.0, 0.0)
    for axis, shape in enumerate(room.shapes):
        room.found[axis, MINUS_PROMISE] = math.inf
        if shape == CLOSED:
            continue
        start, size = form.starts[axis], form.starts[axis + 1] - form.starts[axis] - 1
        for place in range(size + 1):
            order[place] = start + place
            room.chosen[0, start + place] = room.chosen[1, start + place] = 0
        occupied = _sort_names(counts, order, sums, size) if shape == NAMES else size
        for place in range(size + 1):
            for role in range(3):
                sums[place + 1, role] = sums[place, role] + counts[role, order[place]]
        runs, best = _best_runs(
            sums, size, occupied, shape, form.tries[axis], goal, demand, best, room.found[axis]
        )
        if runs[0] < runs[1]:
            best_axis = axis
        for choice in range(2):
            low, high, chosen = runs[2 * choice], runs[2 * choice + 1], room.chosen[choice]
            for place in range(low, high):
                chosen[order[place]] = 1
            # Names with no rows in the box go with the unlisted values, so that the printed list is short.
            unlisted = start + size - 1
            takes_most = high < occupied < 2 * high
            takes_empty = chosen[unlisted] > 0 if _weight(counts, unlisted) > 0 else takes_most
            if takes_empty and high < size:
                for place in range(occupied, size):
                    chosen[order[place]] = 1
    return best_axis, best


@bare_kernel
def _weight(counts: Floats, slot: int) -> float:
    return float(counts[REMAINING, slot] + counts[COVERED, slot] + counts[FOREIGN, slot])


@bare_kernel
def _sort_names(counts: Floats, order: Integers, room: Floats, size: int) -> int:
    """Put the names with the highest own share first and those with no rows last, and count the others."""
    keys, occupied, stride = room[1:, 0], 0, size
    for place in range(size):
        keys[place] = _name_key(counts, order[place])
        occupied += _weight(counts, order[place]) > 0
    while stride > 1:  # Shell sort, since numba's own sorts take seconds to compile
        stride = (stride + 1) // 3 if stride > 2 else 1
        for end in range(stride, size):
            place, slot, key = end, order[end], keys[end]
            while place >= stride and keys[place - stride] > key:
                order[place], keys[place] = order[place - stride], keys[place - stride]
                place -= stride
            order[place], keys[place] = slot, key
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
    demand: tuple[float, bool, bool],
    best: Rank,
    found: Floats,
) -> tuple[tuple[int, int, int, int], Rank]:
    """Try each run `low:high` of the summed slots.

    Gives the runs of the best regularity, if it beats `best`, and of the best sprout; and the best rank now.
    """
    stem_price, optional, growing = demand
    best_low = best_high = sprout_low = sprout_high = 0
    has_gaps = _weight(sums.T, size + 1) > _weight(sums.T, size)
    stem_own, stem_foreign, _ = _shares(sums, 0, size + 1, goal)
    for low in range(0, size + 1, size if shape == NAMES else 1):
        for high in range(max(size, low + 1), low, -1):
            own, foreign, points = _shares(sums, low, high, goal)
            if (
                own <= 0
                or own < goal[LEAST_OWN] - _SLACK
                or (not growing and best[0] == 0 and own < -best[1])
            ):
                break
            cost = _comparisons(shape, low, high, size, occupied, has_gaps)
            if cost == 0:
                continue
            regular = foreign <= goal[LAST_FOREIGN] + _SLACK and min(own, points) > foreign + _SLACK
            leads = regular and (not optional or foreign * stem_own < SHARPENING * own * stem_foreign)
            rank, promise = best, 0.0
            if leads:
                level = max(0.0, np.ceil((foreign - goal[FIRST_FOREIGN] - _SLACK) / _FOREIGN_STEP))
                rank = (level, -own, foreign, float(cost), -points)
                leads = _ranks_before(rank, best)
            if growing:
                promise = (own - foreign) / math.sqrt(own + _CAUTION * foreign) - cost * 1e-9
            sprouts = growing and -promise < found[MINUS_PROMISE]
            if not leads and not sprouts:
                continue
            price = math.log(2) if low == size or high - low == size else _price(shape, cost, occupied, tries)
            if _names_fit_by_luck(own, foreign, stem_own, stem_foreign, price, goal):
                continue
            if sprouts:
                sprout_low, sprout_high = low, high
                found[MINUS_PROMISE], found[SPROUT_PRICE], found[SPROUT_OWN] = -promise, price, own
            if leads and _beats_chance(own, foreign, points, stem_price + price, goal):
                best_low, best_high, found[PRICE], best = low, high, price, rank
    return (best_low, best_high, sprout_low, sprout_high), best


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
def _ranks_before(rank: Rank, other: Rank) -> bool:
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
