"""A file or frame to the `Table` that a spec or model describes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kora_dsl.diagnostics import Diagnostic, KoraError, Notify, raise_all, span_of
from kora_dsl.ir import Classifier, Feature, Kind, OneOf
from kora_dsl.table import categories, header
from kora_dsl.table.candidates import infer_features
from kora_dsl.table.cells import CellError, Cells, Grid, as_coded, shown
from kora_dsl.table.numeric import notation_of, numeric_column, read_numbers, refuse
from kora_dsl.table.sources import open_grid
from kora_dsl.table.table import Column, Table

_REPORTED_FAULTS = 10


def read_training(spec: Classifier, source: Any, notify: Notify) -> tuple[Classifier, Table]:
    """Give the spec with every feature typed and its classes and categories listed, and the labelled rows."""
    names = header.training_columns(spec)
    with open_grid(source, spec, spec.features or None, notify) as grid:
        reader = _Reader(spec, grid, names)
        header.require(names, reader.positions, grid.header, grid.name)
        if not grid.rows:
            raise KoraError(f"{grid.name} has no rows", hint="training needs rows of data below the header")
        reader.read_roles(labelled=True)
        features = tuple(reader.train_features(notify))
        table = reader.finish()
    if not features:
        raise KoraError(
            f"{grid.name} has no column to use as a feature", hint="declare one in a `features` block"
        )
    _check_classes(spec, reader.classes, table, grid.name)
    for feature in spec.features:
        if feature.values and feature.name in table.unlisted:
            notify(_unlisted_notice(feature, table, "outside its declared list"))
    return replace(spec, classes=reader.classes, features=features), table


def read_rows(
    model: Classifier,
    source: Any,
    notify: Notify,
    *,
    labelled: bool | None = False,
    every_feature: bool = False,
) -> Table:
    """Read the model's needed features and its `id`; with `every_feature`, its other features that are there."""
    features = model.features if every_feature else model.needed_features
    with open_grid(source, model, features, notify, labelled=bool(labelled)) as grid:
        reader = _Reader(model, grid, header.training_columns(model))
        needed = [feature.column for feature in model.needed_features] + [model.target] * bool(labelled)
        header.require(needed, reader.positions, grid.header, grid.name)
        if labelled and not grid.rows:
            raise KoraError(f"{grid.name} has no rows")
        reader.read_roles(labelled is not False and model.target in reader.positions)
        for feature in features:
            if feature.column in reader.positions:
                with reader.checking(
                    feature.column, fatal=feature.required or feature.name in model.used_names
                ):
                    reader.add(feature, reader.cells(feature.column))
        table = reader.finish()
    for feature in model.needed_features:
        if feature.name in table.unlisted:
            notify(_unlisted_notice(feature, table, "unseen in training, or not listed in the model"))
    return table


class _Reader:
    """Gathers typed columns from a grid, and the first fault in each."""

    def __init__(self, spec: Classifier, grid: Grid, names: Sequence[str]) -> None:
        self.spec, self.grid = spec, grid
        self.positions = header.locate(grid.header, names, grid.header_place or grid.name)
        self.notation = notation_of(spec.data.missing, spec.data.decimal, grid.decimal)
        self.classes = spec.classes
        self.table = Table(grid.rows, {})
        self.columns: dict[str, Column] = {}
        self.unlisted: dict[str, NDArray[np.object_]] = {}
        self.faults: list[tuple[int, Diagnostic]] = []

    def cells(self, column: str) -> Cells:
        return self.grid.cells(self.positions[column])

    @contextmanager
    def checking(self, column: str, fatal: bool = True) -> Iterator[None]:
        try:
            yield
        except CellError as fault:
            if fatal:
                place = f'{self.grid.name}, {self.grid.place(fault.row)}, column "{column}"'
                self.faults.append((fault.row, Diagnostic(f"{place}: {fault.problem}", hint=fault.hint)))
            if len(self.faults) >= _REPORTED_FAULTS:
                self.finish()

    def finish(self) -> Table:
        raise_all(fault for _, fault in sorted(self.faults, key=lambda fault: fault[0]))
        return replace(self.table, columns=self.columns, unlisted=self.unlisted)

    def read_roles(self, labelled: bool) -> None:
        spec, found = self.spec, {}
        roles = [("ids", spec.id, lambda cells: categories.row_names(as_coded(cells)))]
        if labelled:
            roles += [
                ("labels", spec.target, self._labels),
                ("weights", spec.weight, self._weights),
                ("groups", spec.group, lambda cells: categories.group_codes(as_coded(cells), self.notation)),
            ]
        for field, column, read in roles:
            if column is not None and column in self.positions:
                with self.checking(column):
                    found[field] = read(self.cells(column))
        self.table = replace(self.table, **found)

    def _labels(self, cells: Cells) -> NDArray[np.int32]:
        labels = as_coded(cells)
        if not self.classes:
            self.classes = categories.list_classes(
                self.spec.target, labels, self.notation, _named_classes(self.spec)
            )
        return categories.label_codes(self.classes, labels, self.notation)

    def _weights(self, cells: Cells) -> NDArray[np.float64]:
        weights = np.ascontiguousarray(read_numbers(cells, self.notation), np.float64)
        hint = "a weight is a finite number, zero or more"
        if (gaps := np.isnan(weights)).any():
            raise CellError(int(gaps.argmax()), "the row has no weight", hint)
        refuse(weights, weights < 0, "is a negative weight", hint)
        refuse(weights, weights > 1e100, "is too great a weight", hint)
        if not weights.any():
            raise CellError(0, "every row's weight is zero", "give some rows a weight above zero")
        return weights

    def train_features(self, notify: Notify) -> Iterator[Feature]:
        named = _named_categories(self.spec)
        if not self.spec.features:
            for feature, cells in infer_features(
                self.spec, self.grid, self.positions, self.notation, self.checking, notify
            ):
                yield self._add_listed(feature, cells, named.get(feature.name, []), notify)
        for feature in self.spec.features:
            with self.checking(feature.column):
                feature = self._add_listed(
                    feature, self.cells(feature.column), named.get(feature.name, []), notify
                )
            yield feature

    def _add_listed(self, feature: Feature, cells: Cells, named: list[str], notify: Notify) -> Feature:
        if feature.kind is not Kind.NOMINAL or feature.values:
            self.add(feature, cells)
            return feature
        cells = as_coded(cells)
        values = categories.list_categories(cells, self.notation, self.table.weights, named)
        feature = replace(feature, values=values)
        self.add(feature, cells)
        if feature.name in self.unlisted and len(cells.values) > categories.LISTED_IN_FULL:
            notify(
                f'"{feature.name}" has {len(cells.values) - 1:,} values; only the {len(values):,} most frequent are used'
            )
        return feature

    def add(self, feature: Feature, cells: Cells) -> None:
        if feature.kind in (Kind.NOMINAL, Kind.ORDINAL):
            self.columns[feature.name], unlisted = categories.category_column(
                feature, as_coded(cells), self.notation
            )
            if unlisted is not None:
                self.unlisted[feature.name] = unlisted
        else:
            self.columns[feature.name] = numeric_column(feature, cells, self.notation)


def _named_categories(spec: Classifier) -> dict[str, list[str]]:
    named: dict[str, list[str]] = {}
    for rule in spec.all_rules:
        for condition in rule.conditions:
            if isinstance(condition, OneOf):
                named.setdefault(condition.feature, []).extend(condition.values)
    return named


def _named_classes(spec: Classifier) -> list[str]:
    vote = spec.vote
    pairs = (*spec.base, *vote.recall, *vote.cost, *(pair for rule in spec.rules for pair in rule.points))
    labels = (
        [label for label, _ in pairs]
        + [rule.label for rule in spec.always]
        + [m.label for m in spec.monotone]
    )
    return list(dict.fromkeys([*labels, *vote.ties, *([vote.fallback] if vote.fallback else [])]))


def _check_classes(spec: Classifier, classes: Sequence[str], table: Table, source: str) -> None:
    assert table.labels is not None
    present = np.flatnonzero(np.bincount(table.labels, table.weights))
    if len(present) < 2:
        rows = "every row" if table.weights is None else "every row with a weight"
        raise KoraError(
            f'the target "{spec.target}" has only one class: {rows} of {source} is {shown(classes[present[0]])}',
            span_of(spec.target),
            "training needs rows of two or more classes",
        )


def _unlisted_notice(feature: Feature, table: Table, why: str) -> str:
    texts = table.unlisted[feature.name][table.columns[feature.name] == len(feature.values)]
    distinct = sorted(set(texts))
    examples = ", ".join(map(shown, distinct[:3])) + (", ..." if len(distinct) > 3 else "")
    count = "1 value" if len(texts) == 1 else f"{len(texts):,} values"
    return f'"{feature.name}" has {count} {why} ({examples}); such a value equals no listed category'
