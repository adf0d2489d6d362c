"""A file, folder or frame to the `Table` that a spec or model describes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from kora_dsl.diagnostics import KoraError, Notify, counted, name_list, span_of, suggest
from kora_dsl.ir import Classifier, Feature, NormalMethod
from kora_dsl.table import recordings
from kora_dsl.table.builder import TableBuilder
from kora_dsl.table.candidates import Inference
from kora_dsl.table.cells import CellError, as_coded, shown, text_of
from kora_dsl.table.derive import with_computed
from kora_dsl.table.inference import infer_kind
from kora_dsl.table.roles import add_group_and_time
from kora_dsl.table.sources import open_grid
from kora_dsl.table.sources.grid import Request
from kora_dsl.table.table import Column, Table


def read_training(
    spec: Classifier,
    source: Any,
    notify: Notify,
    jobs: int | None = None,
    *,
    extra: Sequence[str] = (),
    names: bool = False,
) -> tuple[Classifier, Table]:
    """Give the spec with its types, classes, categories, `group` and `time` filled in, and the labelled rows.

    The rows of a spec with signals are its samples. `extra` names further columns to read as text.
    `names` adds the group's column to those, and each sample's recording.
    """
    request = Request(spec, labelled=True, jobs=jobs)
    builder = TableBuilder(request, open_grid(source, request), [*request.names, *extra], notify)
    builder.add_ids()
    builder.add_labels()
    builder.add_weights()
    builder.add_extra(extra)
    for column in set(extra) - set(request.names):  # it may still be a feature, the group or the time
        del builder.positions[column]
    add_group_and_time(builder)
    if names:
        builder.add_group_names()
    for signal in spec.signals:
        with builder.checking(signal.column):
            builder.add_signal(signal)
    for feature in spec.features:
        if feature.formula is None:
            with builder.checking(feature.column):
                builder.add_for_training(feature, builder.cells_for(feature))
    if not spec.features and not spec.signals:
        Inference(builder).add_features()
    return finish_training(builder, names)


def finish_training(builder: TableBuilder, named: bool = False) -> tuple[Classifier, Table]:
    spec, table = builder.spec, builder.finish()
    features = [builder.features.get(feature.name, feature) for feature in spec.features]
    typed = replace(spec, classes=builder.classes, features=tuple(features or builder.features.values()))
    _check_classes(builder, table)
    if spec.signals:
        typed = replace(typed, signals=tuple(builder.signals.get(s.name, s) for s in spec.signals))
        return typed, recordings.with_recordings(builder, table, named=named)
    if not typed.features:
        hint = "declare the columns to use in a `features` block"
        raise KoraError(f"{builder.grid.name} has no column to use as a feature", hint=hint)
    for feature in spec.features:
        if feature.values and feature.name in table.unlisted:
            builder.notify(_unlisted_notice(feature, table, "outside its declared list"))
    return typed, with_computed(typed, table)


def read_rows(
    model: Classifier,
    source: Any,
    notify: Notify,
    *,
    labelled: bool | None = False,
    every_feature: bool = False,
    jobs: int | None = None,
    extra: Sequence[str] = (),
    names: bool = False,
) -> Table:
    """Read what the model needs, and its `id` if that is there. For a model with signals, give the samples.

    `labelled` adds the labels; None adds them only if the source has any.
    `every_feature` adds each other feature that is there and valid, since those cannot change a decision.
    Either of those adds any weights, groups and times.
    `extra` names further columns to read as text, and `names` adds the group's column if it is there.
    """
    request = Request(model, labelled is True, jobs)
    needed = {f.name: f.column for f in (model.needed_signals if model.signals else model.needed_inputs)}
    targets = [model.target] if labelled and model.target else []
    builder = TableBuilder(request, open_grid(source, request), [*needed.values(), *targets, *extra], notify)
    builder.add_ids()
    builder.add_extra(extra)
    if names:
        builder.add_group_names()
    is_audit = every_feature or labelled is None
    if labelled is None:
        labelled = builder.has_labels()
    if labelled:
        builder.add_labels()
    if labelled or is_audit:
        builder.add_weights(fatal=labelled)
    if labelled or is_audit or model.signals:  # a new group or a jump in time ends a recording
        builder.add_groups(gaps_allowed=True)
        builder.add_times(fatal=labelled or bool(model.signals))
    for feature in model.signals or model.features:
        if feature.name in needed or (every_feature and not feature.formula and builder.has(feature.column)):
            with builder.checking(feature.column, fatal=feature.name in needed):
                if model.signals:
                    builder.add_signal(feature)
                else:
                    builder.add(feature, builder.cells_for(feature))
    table = builder.finish()
    if model.signals:
        return recordings.with_recordings(builder, table, named=True)
    for feature in model.needed_inputs:
        if feature.name in table.unlisted:
            notify(_unlisted_notice(feature, table, "unseen in training, or not listed in the model"))
    return with_computed(model, table)


def describe_columns(spec: Classifier, source: Any) -> dict[str, tuple[Feature, Column] | None]:
    """Every named column, with the type that inference would give it and its values, if it has a type."""
    request = Request(spec, labelled=False)
    builder = TableBuilder(request, open_grid(source, request), [], notify=lambda _: None)
    described: dict[str, tuple[Feature, Column] | None] = {}
    for position, name in enumerate(builder.grid.header.names):
        described[name] = None
        with suppress(CellError, KoraError):
            Inference(builder).add(name, *infer_kind(builder.cells_at(position), builder.notation))
            described[name] = builder.features[name], builder.columns[name]
    return {name: description for name, description in described.items() if name}


def _check_classes(builder: TableBuilder, table: Table) -> None:
    assert table.labels is not None
    spec, source = builder.spec, builder.grid.name
    totals = np.bincount(table.labels + 1, table.weights, 2)[1:]  # a sample may have no label
    present = np.flatnonzero(totals)
    if isinstance(spec.method, NormalMethod):
        if not totals[0] and (normal := spec.method.normal) is not None:
            labels = sorted({text_of(value) for value in as_coded(builder.cells(spec.target)).values} - {""})
            problem = f'no row of {source} has the normal class "{normal}"'
            raise KoraError(problem, span_of(normal), suggest(normal, labels))
    elif len(present) < 2:
        rows = f"every row of {source}" + ("" if table.weights is None else " with a weight above zero")
        label = shown(builder.classes[present[0]]) if len(present) else "without a label"
        raise KoraError(
            f'the target "{spec.target}" has only one class: {rows} is {label}',
            span_of(spec.target),
            "training needs rows of two or more classes; `rules normal` learns from normal rows alone",
        )


def _unlisted_notice(feature: Feature, table: Table, why: str) -> str:
    texts = table.unlisted[feature.name][table.columns[feature.name] == len(feature.values)]
    examples = name_list(list(map(shown, sorted(set(texts)))), 3)
    effect = "counts as a gap" if feature.is_closed else "equals no listed category"
    return f'"{feature.name}" has {counted(len(texts), "value")} {why} ({examples}); such a value {effect}'
