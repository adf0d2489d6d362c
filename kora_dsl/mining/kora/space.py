"""Lays out one class's rows as the kernel reads them."""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.kora.blocks import BLOCK_BITS, Bitsets, pack
from kora_dsl.mining.kora.conditions import Conditions
from kora_dsl.mining.kora.goal import Goal
from kora_dsl.mining.kora.state import Foreign, Grammar, Own, Space
from kora_dsl.mining.kora.transpose import transposed
from kora_dsl.mining.kora.weights import Layout, grouped, lay_out

_STRIKING_WEIGHT_SHARE = 0.7
"""Only the heaviest foreign rows strike, since each is counted as the lightest of them."""


def space_for(goal: Goal, conditions: Conditions, by_row: Bitsets) -> Space:
    """The space of all candidates or, for a cover, of all but those that could never be chosen."""
    method = conditions.method
    shortest = method.length[0] if method.select == "cover" else method.length[1] + 1
    own = own_side(lay_out(grouped(goal.own)), goal.support, by_row, len(conditions))
    foreign = _foreign_side(goal, by_row, len(conditions))
    allowed, (mask_of, masks) = conditions.allowed_for(goal.label), conditions.partners
    if shortest == 1:
        allowed[_later_twins(np.flatnonzero(allowed & (mask_of == 0)).tolist(), own, foreign)] = False
    return Space(own, foreign, Grammar(pack(allowed[None]), conditions.successors, mask_of, masks, shortest))


def own_side(layout: Layout, support: int, by_row: Bitsets, width: int) -> Own:
    rows = transposed(by_row, layout.slots, width)
    return Own(rows, layout.weights, layout.level_ends, support, superiors=rows[:0])


def _foreign_side(goal: Goal, by_row: Bitsets, width: int) -> Foreign:
    rows = goal.foreign if goal.errors else goal.foreign._replace(units=np.ones_like(goal.foreign.units))
    slots, weights, _, _ = lay_out(grouped(rows))
    heavy = weights.cumsum() >= _STRIKING_WEIGHT_SHARE * weights.sum()
    lightest = int(weights[heavy].max(initial=1))
    striking = np.append(slots[: np.count_nonzero(weights >= lightest) * BLOCK_BITS], -1)
    conditions = by_row.take(striking, axis=0)
    conditions[striking < 0] = 0
    return Foreign(
        transposed(by_row, slots, width), weights, goal.errors, conditions, goal.errors // lightest + 1
    )


def _later_twins(conditions: list[int], own: Own, foreign: Foreign) -> list[int]:
    """The conditions that hold on the same rows as an earlier one, which would win every tie with them."""
    first: dict[tuple[bytes, bytes], int] = {}
    return [
        condition
        for condition in conditions
        if first.setdefault((own.rows[condition].tobytes(), foreign.rows[condition].tobytes()), condition)
        < condition
    ]
