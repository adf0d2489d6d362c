"""Runs the spec's miner, and makes a model that can vote of what it finds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib import import_module
from itertools import count
from typing import TypeVar

import numpy as np

from kora_dsl import ir
from kora_dsl.diagnostics import KoraError, span_of
from kora_dsl.mining.feature_limit import within_feature_limit
from kora_dsl.mining.gaps import with_marks
from kora_dsl.mining.task import Mined, Task
from kora_dsl.runner import Runner, uninterrupted
from kora_dsl.signals.guards import with_guards
from kora_dsl.table.derive import with_computed
from kora_dsl.table.observations import observe
from kora_dsl.table.table import Table

SomeRule = TypeVar("SomeRule", ir.Rule, ir.Always)


def make_task(spec: ir.Classifier, table: Table, runner: Runner) -> Task:
    totals = table.class_totals(len(spec.classes))
    if isinstance(spec.method, ir.NormalMethod):
        if not totals[0]:
            raise KoraError("the training rows hold no normal row", span_of(spec.method.normal))
    elif np.count_nonzero(totals) < 2:
        message = "the training rows hold fewer than two classes"
        raise KoraError(message, span_of(spec.target), "each class needs rows whose weight is above 0")
    return Task(spec, observe(table, spec.weight_kind, spec.independent, runner), runner)


def fit(task: Task, rough: bool = False) -> ir.Classifier:
    """`rough` asks for a quicker search, where the model serves only to show how sure another can be."""
    spec = with_marks(task.spec, task.observations, task.spec.needed_features if task.table.unlisted else ())
    mined = _mine(replace(task, spec=spec), rough)
    totals = task.observations.class_totals(len(spec.classes))
    ties = spec.vote.ties or tuple(spec.classes[code] for code in np.argsort(-totals, kind="stable"))
    cutoff = spec.vote.cutoff or mined.cutoff
    given, found = mined.rules[: len(spec.rules)], mined.rules[len(spec.rules) :]
    model = replace(
        spec,
        format=ir.FORMAT,
        data=replace(spec.data, path=None),
        features=tuple(_with_cuts(feature, mined) for feature in (*spec.features, *mined.features)),
        base=mined.base,
        rules=(*given, *found),
        vote=replace(
            spec.vote, ties=() if cutoff else ties, scale=mined.scale, shift=mined.shift, cutoff=cutoff
        ),
    )
    # A gap in a feature that only a miner's `always` rule tests is no reason to refuse a row.
    used = [f for f in model.needed_features if not any(map(_tests_gap, _conditions_on(f, spec.rules)))]
    observations = replace(task.observations, table=with_features(model, task.table))
    model = with_marks(model, observations, used)
    return replace(
        model,
        always=(*spec.always, *_named(mined.always, "u", spec)),
        rules=(*given, *_named((rule for rule in found if _can_count(rule, model)), "r", spec)),
    )


def with_features(model: ir.Classifier, table: Table) -> Table:
    """The training table, or a part of it, with the features that training added to the model."""
    if model.signals:
        table = with_guards(model, table)
    is_whole = all(feature.name in table.columns for feature in model.features)
    return table if is_whole else with_computed(model, table)


def with_smooth(model: ir.Classifier, smooth: int) -> ir.Classifier:
    return replace(model, vote=replace(model.vote, smooth=smooth))


def _mine(task: Task, rough: bool) -> Mined:
    spec, seen = task.spec, task
    if spec.signals:
        from kora_dsl.signals.training import seen_by_miner

        narrowed, table, ridge = seen_by_miner(spec, task.table, rough)
        seen = replace(make_task(narrowed, table, task.runner), ridge=ridge)
    assert spec.method is not None
    package = "weighted" if isinstance(spec.method, ir.WeightedMethod) else spec.method.keyword
    seen = replace(seen, spec=testable(seen.spec))
    with uninterrupted():  # a half-imported numba would fail for the rest of the process
        miner = import_module(f"kora_dsl.mining.{package}.miner")
    leaves_limit = isinstance(spec.method, ir.KoraMethod | ir.CoralMethod)
    mined: Mined = within_feature_limit(miner.mine, seen) if leaves_limit else miner.mine(seen)
    if spec.vote.unfamiliar:
        whole = replace(task, spec=testable(spec))
        mined = import_module("kora_dsl.mining.normal.unfamiliar").with_unfamiliar(whole, mined)
    return mined


def testable(spec: ir.Classifier) -> ir.Classifier:
    """To a miner, a computed feature is a column like any other, and an input is not there."""
    if not any(feature.formula or feature.input_only for feature in spec.features):
        return spec
    features = tuple(replace(feature, formula=None) for feature in spec.testable_features)
    return replace(spec, features=features, forbid=spec.forbidden_pairs)


def _with_cuts(feature: ir.Feature, mined: Mined) -> ir.Feature:
    cuts = mined.cuts.get(feature.name)
    grades = feature.grades if isinstance(feature.grades, ir.Cuts) else ir.Cuts(cuts) if cuts else None
    return feature.marked(grades, feature.required)


def _conditions_on(feature: ir.Feature, rules: Iterable[ir.Rule]) -> Iterator[ir.Condition]:
    return (condition for rule in rules for condition in rule.conditions if condition.feature == feature.name)


def _tests_gap(condition: ir.Condition) -> bool:
    return isinstance(condition, ir.IsMissing) and not condition.negated


def _can_count(rule: ir.Rule, model: ir.Classifier) -> bool:
    """A rule that needs a gap in a required feature fires only on rows that the points do not decide."""
    needs_gap = any(_tests_gap(c) and model.feature_named[c.feature].required for c in rule.conditions)
    return not needs_gap or model.vote.otherwise == "best"


def _named(rules: Iterable[SomeRule], prefix: str, spec: ir.Classifier) -> list[SomeRule]:
    taken = {rule.name for rule in spec.all_rules}
    names = (name for number in count(1) if (name := f"{prefix}{number}") not in taken)
    return [replace(rule, name=rule.name or next(names)) for rule in rules]
