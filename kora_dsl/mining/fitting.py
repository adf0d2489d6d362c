"""Runs the spec's miner, and makes a model that can vote of what it finds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from itertools import count

import numpy as np

from kora_dsl import ir
from kora_dsl.diagnostics import KoraError, span_of
from kora_dsl.mining.task import Mined, Task
from kora_dsl.runner import Runner
from kora_dsl.table.observations import observe
from kora_dsl.table.table import Table


def make_task(spec: ir.Classifier, table: Table, runner: Runner) -> Task:
    if np.count_nonzero(table.class_totals(len(spec.classes))) < 2:
        message = "the training rows hold fewer than two classes"
        raise KoraError(message, span_of(spec.target), "each class needs rows whose weight is above 0")
    return Task(spec, observe(table, spec.weight_kind, spec.independent, runner), runner)


def fit(task: Task) -> ir.Classifier:
    spec = task.spec
    assert spec.method is not None
    mined: Mined = import_module(f"kora_dsl.mining.{spec.method.keyword}.miner").mine(task)
    names = _free_names(spec)
    by_frequency = np.argsort(-task.table.class_totals(len(spec.classes)), kind="stable")
    ties = spec.vote.ties or tuple(spec.classes[code] for code in by_frequency)
    model = replace(
        spec,
        format=ir.FORMAT,
        data=replace(spec.data, path=None),
        base=mined.base,
        rules=(
            *mined.rules[: len(spec.rules)],
            *(ir.Rule(next(names), rule.conditions, rule.points) for rule in mined.rules[len(spec.rules) :]),
        ),
        vote=replace(spec.vote, ties=ties, scale=mined.scale, shift=mined.shift),
    )
    return replace(model, features=tuple(_filled_in(f, model, mined, task.table) for f in spec.features))


def _free_names(spec: ir.Classifier) -> Iterator[str]:
    taken = {rule.name for rule in spec.all_rules}
    return (name for number in count(1) if (name := f"r{number}") not in taken)


def _filled_in(feature: ir.Feature, model: ir.Classifier, mined: Mined, table: Table) -> ir.Feature:
    cuts = mined.cuts.get(feature.name)
    grades = feature.grades if isinstance(feature.grades, ir.Cuts) else ir.Cuts(cuts) if cuts else None
    required = feature.required
    if (
        required is None
        and feature.name in model.used_names
        and not np.isnan(table.columns[feature.name]).any()
    ):
        required = True
    return feature.marked(grades, required)
