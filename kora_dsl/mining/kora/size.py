"""Announces a large search, and refuses one past the limits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kora_dsl import limits
from kora_dsl.diagnostics import KoraError
from kora_dsl.ir import Cuts, Feature, Kind, KoraMethod, Quantiles, Uniform
from kora_dsl.ir.regions import special_positions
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
    features = task.spec.testable_features

    def refusal(cuts_of: Callable[[Task, Feature], int]) -> KoraError | None:
        widths = [2 * (cuts_of(task, f) if f.kind.is_ordered else len(f.values) or 1) for f in features]
        by_length = [1] + [0] * method.length[1]  # only the conjunctions of distinct features
        for width in widths:
            for length in range(method.length[1], 0, -1):
                by_length[length] += width * by_length[length - 1]
        return _refusal(task, method, sum(by_length[method.length[0] :]), sum(widths), "at least ")

    asks_for_cuts = any(_most_cuts(task, feature) for feature in features if feature.kind.is_ordered)
    if asks_for_cuts and refusal(_most_cuts) and (error := refusal(_fewest_cuts)):
        raise error


def _most_cuts(task: Task, feature: Feature) -> int:
    policy = task.spec.policy_for(feature)
    if isinstance(policy, Quantiles | Uniform):
        return policy.count - 1
    return len(policy.values) if isinstance(policy, Cuts) else 0


def _fewest_cuts(task: Task, feature: Feature) -> int:
    policy, column = task.spec.policy_for(feature), task.table.columns[feature.name]
    if isinstance(policy, Cuts):
        return len(distinct_cuts(replace(feature, name=""), policy.values))
    values = np.setdiff1d(column[np.isfinite(column)], special_positions(feature))
    count = len(values)
    if isinstance(policy, Uniform) and count > 1:
        # With far more values of its type in the range than there can be grades, no two cuts meet.
        is_whole = feature.kind in (Kind.INTEGER, Kind.ORDINAL)
        spacing = 1 if is_whole else 1000 * float(np.spacing(np.abs(values).max()))
        count += limits.GRADES * (float(values[-1]) - float(values[0]) >= limits.GRADES * spacing)
    return min(_most_cuts(task, feature), max(0, count - 1))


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
