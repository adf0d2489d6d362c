"""A file or frame to the `Table` that a spec or model describes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kora_dsl.diagnostics import KoraError, Notify, counted, name_list, span_of
from kora_dsl.ir import Classifier, Feature
from kora_dsl.table.builder import TableBuilder
from kora_dsl.table.candidates import add_inferred_features
from kora_dsl.table.cells import shown
from kora_dsl.table.header import Request, training_request
from kora_dsl.table.sources import open_grid
from kora_dsl.table.table import Table


def read_training(
    spec: Classifier, source: Any, notify: Notify, jobs: int | None = None
) -> tuple[Classifier, Table]:
    """Give the spec with every feature typed and its classes and categories listed, and the labelled rows."""
    typed, table, _ = survey(spec, source, notify, jobs)
    return typed, table


def survey(
    spec: Classifier, source: Any, notify: Notify, jobs: int | None = None
) -> tuple[Classifier, Table, dict[str, str]]:
    """As `read_training`, with what each column that inference left out was taken for."""
    request = training_request(spec, jobs)
    with open_grid(source, request) as grid:
        builder = TableBuilder(request, grid, request.names, notify)
        builder.add_roles(labelled=True)
        for feature in spec.features:
            with builder.checking(feature.column):
                builder.add_for_training(feature, builder.cells(feature.column))
        if not spec.features:
            add_inferred_features(builder)
        table = builder.finish()
    _check_classes(spec.target, builder.classes, table, grid.name)
    if not builder.features:
        hint = "declare the columns to use in a `features` block"
        raise KoraError(f"{grid.name} has no column to use as a feature", hint=hint)
    for feature in spec.features:
        if feature.values and feature.name in table.unlisted:
            notify(_unlisted_notice(feature, table, "outside its declared list"))
    return replace(spec, classes=builder.classes, features=tuple(builder.features)), table, builder.left_out


def read_rows(
    model: Classifier,
    source: Any,
    notify: Notify,
    *,
    labelled: bool | None = False,
    every_feature: bool = False,
    jobs: int | None = None,
) -> Table:
    """Read the model's needed features, and its `id` if that is there.

    `labelled` adds the labels, with any weights and groups; None adds them only if the source has any.
    `every_feature` adds each other feature that is there and valid, since those cannot change a decision.
    """
    features = model.features if every_feature else model.needed_features
    request = Request(model, features, labelled is True, jobs)
    needed = [feature.column for feature in model.needed_features]
    with open_grid(source, request) as grid:
        builder = TableBuilder(request, grid, [*needed, model.target] if labelled else needed, notify)
        builder.add_roles(builder.has_labels() if labelled is None else labelled)
        for feature in features:
            if feature.column in builder.positions:
                with builder.checking(
                    feature.column, fatal=feature.required or feature.name in model.used_names
                ):
                    builder.add(feature, builder.cells(feature.column))
        table = builder.finish()
    for feature in model.needed_features:
        if feature.name in table.unlisted:
            notify(_unlisted_notice(feature, table, "unseen in training, or not listed in the model"))
    return table


def _check_classes(target: str, classes: Sequence[str], table: Table, source: str) -> None:
    present = np.flatnonzero(table.class_totals(len(classes)))
    if len(present) < 2:
        rows = f"every row of {source}" + ("" if table.weights is None else " with a weight above zero")
        raise KoraError(
            f'the target "{target}" has only one class: {rows} is {shown(classes[present[0]])}',
            span_of(target),
            "training needs rows of two or more classes",
        )


def _unlisted_notice(feature: Feature, table: Table, why: str) -> str:
    texts = table.unlisted[feature.name][table.columns[feature.name] == len(feature.values)]
    examples = name_list(list(map(shown, sorted(set(texts)))), 3)
    count = counted(len(texts), "value")
    return f'"{feature.name}" has {count} {why} ({examples}); such a value equals no listed category'
