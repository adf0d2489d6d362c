"""What makes a conjunction sufficient for one class."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from kora_dsl.ir import Amount, KoraMethod
from kora_dsl.mining.kora.weights import Rows, balanced, weigh
from kora_dsl.mining.task import Task, as_row_counts

_DEFAULT_SHARE_OF_FOREIGN = Fraction(2, 100)
_DEFAULT_SHARE_OF_OWN = Fraction(10, 100)


class Goal(NamedTuple):
    label: str
    own: Rows
    foreign: Rows
    support: int
    """The least units of own rows."""
    errors: int
    """The most units of foreign rows."""


def goal_for(task: Task, method: KoraMethod, code: int) -> Goal:
    """Support is evidence, so it counts the user's own weights; errors count them after any balancing."""
    is_own = task.labels == code
    weights = as_row_counts(task.table.weights)
    own = weigh(np.flatnonzero(is_own), weights)
    # The search meets foreign rows in this order, and refutes a candidate sooner if they are mixed.
    foreign = weigh(np.random.default_rng(0).permutation(np.flatnonzero(~is_own)), weights)
    own_total = own.total
    if task.spec.balance:
        own_total = (own.total + foreign.total) / int(np.count_nonzero(np.bincount(task.labels)))
        foreign = balanced(foreign, task.labels, own_total)
    # `support 1` accepts any row, however light.
    support = 0 if method.support == Amount(1) else _amount(method.support, own.total)
    if method.errors is not None:
        errors = _amount(method.errors, foreign.total)
    elif method.select == "cover":
        errors = min(_DEFAULT_SHARE_OF_FOREIGN * foreign.total, _DEFAULT_SHARE_OF_OWN * own_total)
    else:
        errors = Fraction(0)
    return Goal(
        task.spec.classes[code],
        own,
        foreign,
        support=max(1, math.ceil(min(support, own.total + own.unit) / own.unit)),
        errors=math.floor(min(errors, foreign.total) / foreign.unit),
    )


def _amount(amount: Amount, total: Fraction) -> Fraction:
    typed = Fraction(str(amount.value))
    return typed * total / 100 if amount.percent else typed
