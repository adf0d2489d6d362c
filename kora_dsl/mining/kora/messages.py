"""What the Kora miner tells the user: what it could not cover, and why."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kora_dsl import limits
from kora_dsl.diagnostics import KoraError, name_list, quoted_list
from kora_dsl.ir import KoraMethod
from kora_dsl.language.printer import format_length
from kora_dsl.mining.kora.blocks import Integers
from kora_dsl.mining.kora.conditions import Conditions
from kora_dsl.mining.kora.goal import Goal
from kora_dsl.mining.task import Task


class Uncovered(NamedTuple):
    """The rows of one class that none of its rules fires on."""

    label: str
    rows: Integers
    is_full: bool
    """Whether the class has all the rules that `per_class` allows."""


def too_many_rules(method: KoraMethod) -> KoraError:
    limit = f"more than the limit of {limits.RULES:,} rules"
    if method.select == "cover":
        return KoraError(f"`per_class {method.per_class}` gives {limit}", hint="lower `per_class`")
    return KoraError(
        f"`select all` finds {limit}",
        hint="raise `support`, lower `length` or `errors`, or use `select cover`",
    )


def why_no_rule(goal: Goal, conditions: Conditions) -> str:
    method, spec = conditions.method, conditions.spec
    if not len(goal.own.indices):
        return "the class has no training rows"
    if not len(conditions):
        return "no feature gives a condition; try `grades quantiles(4)`"
    if not conditions.count_conjunctions(method.length[0]):
        return f"the features give no conjunction of {format_length(method)}; lower `length`"
    if goal.support > goal.own.units.sum():
        return f"the rows of the class count for only {float(goal.own.total):,.6g}; lower `support`"
    allowed = " that `forbid` and `monotone` allow" if spec.forbid or spec.monotone else ""
    support = f"at least {float(goal.support * goal.own.unit):,.6g}" if goal.support > 1 else "any"
    return (
        f"no conjunction of {format_length(method)}{allowed} holds on {support} of the class's rows and on at"
        f" most {float(goal.errors * goal.foreign.unit):,.6g} of the others; {_to_loosen(goal.support > 1)}"
    )


def no_rules(reasons: dict[str, str]) -> Iterator[str]:
    """One notice for each reason, given the reason of each class that has no rule."""
    for reason in dict.fromkeys(reasons.values()):
        labels = (label for label in reasons if reasons[label] == reason)
        yield f"no rule qualifies for {quoted_list(labels)}: {reason}"


def uncovered(task: Task, method: KoraMethod, classes: Sequence[Uncovered]) -> str:
    rows = np.sort(np.concatenate([each.rows for each in classes]))
    notice = f"{len(rows):,} {'row is' if len(rows) == 1 else 'rows are'} left uncovered by the rules: "
    notice += name_list([f'{len(each.rows):,} of "{each.label}"' for each in classes])
    if task.table.ids is not None:
        notice += f" (ids {name_list(task.table.ids[rows].tolist())})"
    elif task.table.weights is None:  # else rows of weight 0 may be gone, and the numbers off
        notice += f" (rows {name_list((rows + 1).tolist())})"
    remedies = (
        "raise `per_class`" if each.is_full else _to_loosen(method.support != KoraMethod().support)
        for each in classes
    )
    return f"{notice}; to cover more, {', or '.join(dict.fromkeys(remedies))}"


def _to_loosen(has_support: bool) -> str:
    return "lower `support`, or raise `errors` or `length`" if has_support else "raise `errors` or `length`"
