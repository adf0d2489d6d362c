"""`vote { unfamiliar P% }`: rules that abstain past the limits of the training rows."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import islice

from kora_dsl import ir
from kora_dsl.mining.normal.held_out import Rows, Watch, cross_fit
from kora_dsl.mining.normal.selection import Selection
from kora_dsl.mining.normal.usual import Categories, Usual, usual_values
from kora_dsl.mining.task import Mined, Task

_FURTHER_RULES = 16  # beside one for each feature that the model tests
_MOST_CATEGORIES = 12


def with_unfamiliar(task: Task, mined: Mined) -> Mined:
    spec, method = task.spec, task.spec.method
    assert spec.vote.unfamiliar is not None and method is not None
    rate, tested = spec.vote.unfamiliar / 100, replace(spec, rules=mined.rules).used_names
    most = len(tested) if spec.signals and tested else method.features  # a statistic is costly on a device
    watches, held_out = cross_fit(task, partial(_watches, tested, most, rate))
    takes_fixed = held_out.has_few_new_values(rate)
    limits = held_out.limits(watches, takes_fixed & (held_out.new_values > 0), rate)
    outside = {
        usual.feature: usual.condition(excess)
        for (usual, _), excess in zip(watches, limits, strict=True)
        if takes_fixed or not usual.is_fixed
    }
    rules = [ir.Always("", (condition,), spec.abstain_label) for condition in outside.values() if condition]
    if not rules:
        task.runner.reporter.notice("`unfamiliar` adds no rule: the training rows span all that can be told")
    relations = (feature for feature, condition in outside.items() if condition and feature.formula)
    return replace(mined, features=(*mined.features, *relations), always=tuple(rules))


def _watches(tested: frozenset[str], most: int | None, rate: float, rows: Rows) -> list[Watch]:
    selection = Selection(rows, tested, most)
    own = [feature for feature in selection.features if feature.name in tested]
    further = islice(
        (feature for feature in selection.ranked() if feature.name not in tested), _FURTHER_RULES
    )
    features = [*own, *further]
    found = (usual_values(f, rows.column(f), rows.weights, rate / len(features)) for f in features)
    return [Watch(usual) for usual in found if usual and _is_worth_a_rule(usual, tested)]


def _is_worth_a_rule(usual: Usual, tested: frozenset[str]) -> bool:
    """In a nominal that the model reads, a value that is not listed is either a gap or expected."""
    if not isinstance(usual, Categories):
        return True
    feature, seen = usual.feature, len(usual.common + usual.rare)
    is_read = feature.name in tested or feature.required
    return seen <= _MOST_CATEGORIES and (not is_read or seen < len(feature.values))
