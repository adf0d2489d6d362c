"""What the Kora miner tells the user: the size of a search, and what it could not cover."""

from __future__ import annotations

from kora_dsl import limits
from kora_dsl.diagnostics import KoraError
from kora_dsl.ir import KoraMethod
from kora_dsl.mining.kora.conditions import Conditions
from kora_dsl.mining.kora.goal import Goal
from kora_dsl.mining.task import Task

_ANNOUNCED_SIZE = 10**8
_TO_SHRINK = "lower `length`, use fewer grades, or `ignore` some features"


def state_size(task: Task, method: KoraMethod, conditions: Conditions) -> None:
    """Announce a large search, and refuse one past the limits."""
    shortest, longest = method.length
    size = sum(conditions.conjunctions(length) for length in range(shortest, longest + 1))
    described = f"{size:.2g} conjunctions of {_length(method)} over {len(conditions):,} conditions"
    if size > limits.SEARCH_CANDIDATES:
        raise KoraError(
            f"the search has {described}; the limit on the size of a search is {limits.SEARCH_CANDIDATES:.0e}",
            hint=_TO_SHRINK,
        )
    if task.table.rows * len(conditions) > limits.SEARCH_CELLS:
        raise KoraError(
            f"the search has {task.table.rows:,} rows of {len(conditions):,} conditions;"
            f" the limit on rows times conditions is {limits.SEARCH_CELLS:.0e}",
            hint="use fewer grades, `ignore` some features, or use `rules weighted`",
        )
    if size >= _ANNOUNCED_SIZE:
        task.runner.reporter.notice(
            f"searching {described} for each class; if that takes too long, raise `support`, {_TO_SHRINK}"
        )


def too_many_rules(setting: str) -> KoraError:
    return KoraError(
        f"`{setting}` gives more than the limit of {limits.RULES:,} rules",
        hint="raise `support`, lower `length` or `errors`, or use `select cover` with a small `per_class`",
    )


def no_rule(goal: Goal, method: KoraMethod, conditions: Conditions) -> str:
    return f'no rule qualifies for "{goal.label}": {_why_no_rule(goal, method, conditions)}'


def uncovered(goal: Goal, rows: int, is_full: bool) -> str:
    remedy = "raise `per_class`" if is_full else "raise `errors` or `length`"
    if not is_full and goal.support > 1:
        remedy += ", or lower `support`"
    return (
        f'{rows:,} of the {len(goal.own.indices):,} rows of "{goal.label}" {"is" if rows == 1 else "are"}'
        f" left uncovered by its rules; to cover more, {remedy}"
    )


def _why_no_rule(goal: Goal, method: KoraMethod, conditions: Conditions) -> str:
    support, errors = float(goal.support * goal.own.unit), float(goal.errors * goal.foreign.unit)
    if not len(goal.own.indices):
        return "it has no training rows"
    if not len(conditions):
        return "no feature gives a condition; try `grades quantiles(4)`"
    if not conditions.conjunctions(method.length[0]):
        return f"the features give no conjunction of {_length(method)}; lower `length`"
    if support > goal.own.total:
        return f"its rows count for only {float(goal.own.total):,.10g}; lower `support`"
    within = (
        " that `forbid` and `monotone` allow" if conditions.spec.forbid or conditions.spec.monotone else ""
    )
    return (
        f"no conjunction of {_length(method)}{within} holds on at least {support:,.10g} of its rows and at most"
        f" {errors:,.10g} of the others; raise `errors` or `length`"
        f"{', lower `support`' if goal.support > 1 else ''}, or use `rules weighted`"
    )


def _length(method: KoraMethod) -> str:
    shortest, longest = method.length
    return f"length {longest}" if shortest == longest else f"length {shortest}..{longest}"
