"""What the Kora miner tells the user: the size of a search, and what it could not cover."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kora_dsl import limits
from kora_dsl.diagnostics import KoraError, name_list, quoted_list
from kora_dsl.ir import KoraMethod
from kora_dsl.language.printer import format_length
from kora_dsl.mining.kora.blocks import Integers
from kora_dsl.mining.kora.conditions import Conditions
from kora_dsl.mining.kora.goal import Goal
from kora_dsl.mining.task import Task

_ANNOUNCED_SIZE = 10**8
_TO_SHRINK = "lower `length`, use fewer grades, or `ignore` some features"


class Uncovered(NamedTuple):
    """The rows of one class that none of its rules fires on."""

    label: str
    rows: Integers
    is_full: bool
    """Whether the class has all the rules that `per_class` allows."""


def state_size(task: Task, conditions: Conditions) -> None:
    """Announce a large search, and refuse one past the limits."""
    method = conditions.method
    shortest, longest = method.length
    size = sum(map(conditions.count_conjunctions, range(shortest, longest + 1)))
    described = f"{_large(size)} conjunctions of {format_length(method)} over {len(conditions):,} conditions"
    if size > limits.SEARCH_CANDIDATES:
        raise KoraError(
            f"the search has {described}; the limit on a search is {_large(limits.SEARCH_CANDIDATES)}",
            hint=_TO_SHRINK,
        )
    if task.table.rows * len(conditions) > limits.SEARCH_CELLS:
        raise KoraError(
            f"the search has {task.table.rows:,} rows of {len(conditions):,} conditions;"
            f" the limit on rows times conditions is {limits.SEARCH_CELLS:,}",
            hint="use fewer grades, `ignore` some features, or use `rules weighted`",
        )
    if size >= _ANNOUNCED_SIZE:
        task.runner.reporter.forecast(
            f"searching {described} for each class; if that takes too long, raise `support`, {_TO_SHRINK}"
        )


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
    rows = sorted(row for each in classes for row in each.rows.tolist())
    notice = f"{len(rows):,} {'row is' if len(rows) == 1 else 'rows are'} left uncovered by the rules: "
    notice += name_list([f'{len(each.rows):,} of "{each.label}"' for each in classes])
    if task.table.ids is not None:
        notice += f" (ids {name_list(task.table.ids[rows].astype(str).tolist())})"
    elif task.table.weights is None:  # else rows of weight 0 may be gone, and the numbers off
        notice += f" (rows {name_list([str(row + 1) for row in rows])})"
    remedies = (
        "raise `per_class`" if each.is_full else _to_loosen(method.support != KoraMethod().support)
        for each in classes
    )
    return f"{notice}; to cover more, {', or '.join(dict.fromkeys(remedies))}"


def _to_loosen(has_support: bool) -> str:
    return "lower `support`, or raise `errors` or `length`" if has_support else "raise `errors` or `length`"


def _large(number: float) -> str:
    return f"{number:,.0f}" if number < 1e15 else f"{number:.2g}".replace("e+", "e")
