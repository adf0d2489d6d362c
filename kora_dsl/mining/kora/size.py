"""Announces a large search, and refuses one past the limits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from kora_dsl import limits
from kora_dsl.diagnostics import KoraError
from kora_dsl.ir import Cuts, Feature, Kind, KoraMethod, Quantiles, Uniform
from kora_dsl.language.printer import format_length
from kora_dsl.mining.kora.conditions import Conditions, distinct_cuts
from kora_dsl.mining.task import Task

_ANNOUNCED_SIZE = 10**8
_TO_SHRINK = "lower `length`, use fewer grades, or `ignore` some features"


def state_size(task: Task, conditions: Conditions) -> None:
    method = conditions.method
    size = sum(map(conditions.count_conjunctions, range(method.length[0], method.length[1] + 1)))
    if refusal := _refusal(task, method, size, len(conditions), ""):
        raise refusal
    if size >= _ANNOUNCED_SIZE:
        task.runner.reporter.forecast(
            f"searching {_described(method, size, len(conditions), '')} for each class; "
            f"if that takes too long, raise `support`, {_TO_SHRINK}"
        )


def refuse_before_grading(task: Task, method: KoraMethod) -> None:
    """Millions of cuts take minutes to write down, so refuse now if those that are certain are too many."""

    def refusal(cuts_of: Callable[[Feature], int]) -> KoraError | None:
        widths = [
            2 * (cuts_of(f) if f.kind.is_ordered else 1 if f.kind is Kind.FLAG else len(f.values))
            for f in task.spec.features
        ]
        by_length = [1] + [0] * method.length[1]  # only the conjunctions of distinct features
        for width in widths:
            for length in range(method.length[1], 0, -1):
                by_length[length] += width * by_length[length - 1]
        return _refusal(task, method, sum(by_length[method.length[0] :]), sum(widths), "at least ")

    def asked_for(feature: Feature) -> int:
        policy = task.spec.policy_for(feature)
        if isinstance(policy, Quantiles | Uniform):
            return policy.count - 1
        return len(policy.values) if isinstance(policy, Cuts) else 0

    @cache
    def meanings(unnamed: Feature, cuts: Cuts) -> int:
        return len(distinct_cuts(unnamed, cuts.values))

    def certain(feature: Feature) -> int:
        policy, column = task.spec.policy_for(feature), task.table.columns[feature.name]
        if isinstance(policy, Cuts):
            return meanings(replace(feature, name=""), policy)
        if not asked_for(feature):
            return 0
        values = np.unique(column[np.isfinite(column)])
        if (
            isinstance(policy, Uniform)
            and len(values) > 1
            and _holds_many_values(feature, values[0], values[-1])
        ):
            return asked_for(feature)
        return min(asked_for(feature), max(0, len(values) - 1))

    asks_for_cuts = any(asked_for(feature) for feature in task.spec.features if feature.kind.is_ordered)
    if asks_for_cuts and refusal(asked_for) and (error := refusal(certain)):
        raise error


def _holds_many_values(feature: Feature, low: np.floating[Any], high: np.floating[Any]) -> bool:
    """Whether the feature's type has so many values in this range that no two cuts of `uniform` can meet."""
    if feature.kind in (Kind.INTEGER, Kind.ORDINAL):
        return float(high) - float(low) >= limits.GRADES
    return float(high) - float(low) > 1000 * limits.GRADES * float(np.spacing(max(abs(low), abs(high))))


def _refusal(task: Task, method: KoraMethod, size: float, conditions: int, hedge: str) -> KoraError | None:
    if size > limits.SEARCH_CANDIDATES:
        return KoraError(
            f"the search has {_described(method, size, conditions, hedge)}; "
            f"the limit on a search is {_large(limits.SEARCH_CANDIDATES)}",
            hint=_TO_SHRINK,
        )
    if task.table.rows * conditions > limits.SEARCH_CELLS:
        return KoraError(
            f"the search has {task.table.rows:,} rows of {hedge}{conditions:,} conditions;"
            f" the limit on rows times conditions is {limits.SEARCH_CELLS:,}",
            hint="use fewer grades, `ignore` some features, or use `rules weighted`",
        )
    return None


def _described(method: KoraMethod, size: float, conditions: int, hedge: str) -> str:
    return f"{hedge}{_large(size)} conjunctions of {format_length(method)} over {conditions:,} conditions"


def _large(number: float) -> str:
    return f"{number:,.0f}" if number < 1e15 else f"{number:.2g}".replace("e+", "e")
