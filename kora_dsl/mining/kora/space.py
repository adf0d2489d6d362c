"""Lays out one class's rows as the kernel reads them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl import limits
from kora_dsl.mining.kora.blocks import BLOCK_BITS, Bitsets, pack
from kora_dsl.mining.kora.conditions import Conditions
from kora_dsl.mining.kora.goal import Goal
from kora_dsl.mining.kora.packing import transposed
from kora_dsl.mining.kora.walk import Foreign, Grammar, Own
from kora_dsl.mining.kora.weights import Rows, lay_out

_STRIKING_WEIGHT_SHARE = 0.7
"""Only the heaviest foreign rows strike, since each is counted as the lightest of them."""


class Space(NamedTuple):
    """All that a chunk of the search needs."""

    own: Own
    foreign: Foreign
    grammar: Grammar


def space_for(
    goal: Goal, conditions: Conditions, by_row: Bitsets, shortest: int = limits.RULE_LENGTH + 1
) -> Space:
    """With the default `shortest`, no sufficient conjunction is passed over for a better one."""
    return Space(
        own_side([goal.own], goal.support, [], by_row, len(conditions)),
        _foreign_side(goal, by_row, len(conditions)),
        Grammar(conditions.allowed_for(goal.label), conditions.successors, *conditions.partners, shortest),
    )


def own_side(
    levels: Sequence[Rows], support: int, superiors: Sequence[NDArray[np.bool_]], by_row: Bitsets, width: int
) -> Own:
    """`superiors` mark rows of the whole table."""
    layouts = [lay_out(level) for level in levels]
    slots = np.concatenate([layout.slots for layout in layouts])
    return Own(
        transposed(by_row, slots, width),
        np.concatenate([layout.weights for layout in layouts]),
        np.cumsum([len(layout.weights) for layout in layouts], dtype=np.int64),
        support,
        pack(np.array([rows[slots] for rows in superiors], np.bool_).reshape(len(superiors), len(slots))),
    )


def _foreign_side(goal: Goal, by_row: Bitsets, width: int) -> Foreign:
    rows = goal.foreign if goal.errors else goal.foreign._replace(units=np.ones_like(goal.foreign.units))
    slots, weights = lay_out(rows)
    heavy = weights.cumsum() >= _STRIKING_WEIGHT_SHARE * weights.sum()
    lightest = int(weights[heavy].max(initial=1))
    striking = slots[: np.count_nonzero(weights >= lightest) * BLOCK_BITS]
    conditions = by_row.take(striking, axis=0)
    conditions[striking < 0] = 0
    return Foreign(
        transposed(by_row, slots, width), weights, goal.errors, conditions, goal.errors // lightest + 1
    )
