"""Announces a large search, and refuses one past the limits."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kora_dsl import limits
from kora_dsl.diagnostics import KoraError
from kora_dsl.ir import Cuts, Feature, Kind, KoraMethod, Quantiles, Uniform
from kora_dsl.language.printer import format_length
from kora_dsl.mining.cuts import distinct_cuts
from kora_dsl.mining.task import Task
from kora_dsl.table.derive import on_scale

_ANNOUNCED_SIZE = 10**8
_GLIMPSED_ROWS = 8 * limits.GRADES
_TO_SHRINK = "lower `length`, use fewer grades, or `ignore` some features"


def check_size(task: Task, method: KoraMethod, size: float, conditions: int, is_least: bool = False) -> None:
    """Of a search of so many conjunctions and conditions, or of at least so many."""
    hedge = "at least " * is_least
    described = (
        f"{hedge}{_large(size)} conjunctions of {format_length(method)} over {conditions:,} conditions"
    )
    if size > limits.SEARCH_CANDIDATES:
        limit = _large(limits.SEARCH_CANDIDATES)
        raise KoraError(f"the search has {described}; the limit on a search is {limit}", hint=_TO_SHRINK)
    if task.table.rows * conditions > limits.SEARCH_CELLS:
        raise KoraError(
            f"the search has {task.table.rows:,} rows of {hedge}{conditions:,} conditions;"
            f" the limit on rows times conditions is {limits.SEARCH_CELLS:,}",
            hint="use fewer grades, `ignore` some features, or use `rules weighted`",
        )
    if size >= _ANNOUNCED_SIZE and not is_least:
        advice = f"if that takes too long, raise `support`, {_TO_SHRINK}"
        task.runner.reporter.forecast(f"searching {described} for each class; {advice}")


def refuse_before_grading(task: Task, method: KoraMethod) -> None:
    """Millions of cuts take minutes to write down, so refuse now if those that are certain are too many."""
    features = task.spec.testable_features
    if any(f.kind.is_ordered and task.spec.policy_for(f) for f in features):
        widths = [2 * (_fewest_cuts(task, f) if f.kind.is_ordered else len(f.values) or 1) for f in features]
        by_length = np.eye(method.length[1] + 1)[0]  # only the conjunctions of distinct features
        for width in widths:
            by_length[1:] += width * by_length[:-1]
        check_size(task, method, by_length[method.length[0] :].sum(), sum(widths), is_least=True)


def _fewest_cuts(task: Task, feature: Feature) -> int:
    policy = task.spec.policy_for(feature)
    if not isinstance(policy, Quantiles | Uniform):
        return len(distinct_cuts(replace(feature, name=""), policy.values)) if isinstance(policy, Cuts) else 0
    column = on_scale(feature, task.table.columns[feature.name][:: 1 + task.table.rows // _GLIMPSED_ROWS])
    values = np.unique(column[np.isfinite(column)])
    if isinstance(policy, Uniform) and len(values) > 1:
        # With far more values of its type in the range than there can be grades, no two cuts meet.
        spacing = 1 if feature.kind in (Kind.INTEGER, Kind.ORDINAL) else 1000 * np.spacing(abs(values).max())
        if float(values[-1]) - float(values[0]) >= limits.GRADES * float(spacing):
            return policy.count - 1
    return max(0, min(policy.count, len(values)) - 1)


def _large(number: float) -> str:
    return f"{number:,.0f}" if number < 1e15 else f"{number:.2g}".replace("e+", "e")
