"""Gathers typed columns from a `Grid`, and the first fault in each."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kora_dsl.diagnostics import Diagnostic, KoraError, Notify, did_you_mean, raise_all
from kora_dsl.ir import Classifier, Feature, Kind
from kora_dsl.table import categories, spelling
from kora_dsl.table.cells import CellError, Cells, Coded, Grid, as_coded, is_empty, shown
from kora_dsl.table.header import Request, locate, require
from kora_dsl.table.numeric import notation_of, numeric_column, read_weights
from kora_dsl.table.repeats import RepeatedHeader
from kora_dsl.table.table import Column, Table

_REPORTED_FAULTS = 10


class TableBuilder:
    def __init__(self, request: Request, grid: Grid, needed: Iterable[str], notify: Notify) -> None:
        self.spec, self.grid, self.notify = request.spec, grid, notify
        self.positions = locate(grid.header, request.names, grid.name)
        require(needed, self.positions, grid.header, grid.name)
        if request.labelled and not grid.rows:
            raise KoraError(f"{grid.name} has no rows", hint="it has a header, but no data")
        self.notation = notation_of(self.spec.data.missing, self.spec.data.decimal, grid.decimal)
        self.classes = self.spec.classes
        self.features: list[Feature] = []
        self.left_out: dict[str, str] = {}
        """What inference took each column for that it did not make a feature."""
        self._roles: dict[str, NDArray[Any]] = {}
        self._columns: dict[str, Column] = {}
        self._unlisted: dict[str, NDArray[np.object_]] = {}
        self._faults: list[tuple[int, Diagnostic]] = []
        self._repeats = RepeatedHeader()

    def cells(self, column: str) -> Cells:
        return self.cells_at(self.positions[column])

    def cells_at(self, position: int) -> Cells:
        cells = self.grid.cells(position)
        self._repeats.see(self.grid.header[position], cells)
        return cells

    def has_labels(self) -> bool:
        """A file of new cases often keeps the target's column, left empty."""
        if self.spec.target not in self.positions:
            return False
        with self.checking(self.spec.target):
            return not is_empty(self.cells(self.spec.target))
        return False

    @contextmanager
    def checking(self, column: str, fatal: bool = True) -> Iterator[None]:
        """Note a fault in this column and go on, so that one run reports several."""
        try:
            yield
        except CellError as fault:
            if fatal:
                place = f'{self.grid.name}, {self.grid.place(fault.row)}, column "{column}"'
                self._faults.append((fault.row, Diagnostic(f"{place}: {fault.problem}", hint=fault.hint)))
        if len(self._faults) >= _REPORTED_FAULTS:
            self.finish()

    def finish(self) -> Table:
        if (row := self._repeats.first_row(is_faulty=bool(self._faults))) is not None:
            raise KoraError(
                f"{self.grid.name}, {self.grid.place(row)}: the row repeats the header",
                hint="delete it; joining files leaves such rows",
            )
        raise_all(fault for _, fault in sorted(self._faults, key=lambda fault: fault[0]))
        return Table(self.grid.rows, self._columns, unlisted=self._unlisted, **self._roles)

    def leave_out(self, column: str, role: str) -> None:
        self.left_out[column] = role
        self.notify(f'left out "{column}": it looks like {role}; to use it, declare it in a `features` block')

    def add_roles(self, labelled: bool) -> None:
        self._add_role("ids", self.spec.id, categories.row_names)
        if labelled:
            self._add_role("labels", self.spec.target, self._labels)
            self._add_role("weights", self.spec.weight, lambda cells: read_weights(cells, self.notation))
            self._add_role(
                "groups", self.spec.group, lambda cells: categories.group_codes(cells, self.notation)
            )

    def _add_role(self, field: str, column: str | None, read: Callable[[Cells], NDArray[Any]]) -> None:
        if column is not None and column in self.positions:
            with self.checking(column):
                self._roles[field] = read(self.cells(column))

    def _labels(self, cells: Cells) -> NDArray[np.int32]:
        cells = as_coded(cells)
        if not self.classes:
            self.classes = categories.list_classes(
                self.spec.target, cells, self.notation, _named_classes(self.spec)
            )
            self._mention_lookalikes(self.spec.target, self.classes)
            for label in sorted(spelling.GAP_WORDS.intersection(self.classes)):
                self.notify(f'the label "{label}" is read as a class; if it marks a gap, delete those rows')
        return categories.label_codes(self.classes, cells, self.notation)

    def add_for_training(self, feature: Feature, cells: Cells) -> None:
        """Add a feature, after listing its categories if the spec leaves them open."""
        if feature.kind is Kind.NOMINAL and not feature.values:
            cells = as_coded(cells)
            named = self.spec.named_values(feature.name)
            values = categories.list_categories(cells, self.notation, self._roles.get("weights"), named)
            feature = replace(feature, values=values)
            self._mention_lookalikes(feature.name, values)
            self._mention_absent(feature.name, named, cells)
            if (count := len(cells.values) - 1) > max(len(values), categories.LISTED_IN_FULL):
                self.notify(
                    f'"{feature.name}" has {count:,} values; only the {len(values):,} most frequent are used'
                )
        self.add(feature, cells)
        if math.isnan((column := self._columns[feature.name])[0]) and np.isnan(column).all():
            self.notify(f'"{feature.name}" has no value in any row')

    def add(self, feature: Feature, cells: Cells) -> None:
        if feature.kind in (Kind.NOMINAL, Kind.ORDINAL):
            column, unlisted = categories.category_column(feature, as_coded(cells), self.notation)
            if unlisted is not None:
                self._unlisted[feature.name] = unlisted
        else:
            column = numeric_column(feature, cells, self.notation)
        self._columns[feature.name] = column
        self.features.append(feature)

    def _mention_lookalikes(self, name: str, texts: Sequence[str]) -> None:
        if len(texts) <= categories.LISTED_IN_FULL and (pair := categories.lookalikes(texts)):
            self.notify(f'"{name}" has both {shown(pair[0])} and {shown(pair[1])}, which are kept apart')

    def _mention_absent(self, name: str, named: Sequence[str], cells: Coded) -> None:
        """An open list takes in whatever a rule names, so only the rows can show a misspelling."""
        if not named:
            return
        present = set(categories.texts_of(cells, self.notation, named))
        for value in named:
            if value not in present:
                hint = did_you_mean(value, sorted(present)[: categories.LISTED_IN_FULL])
                self.notify(
                    f'a rule names {shown(value)}, but no row has that in "{name}"{hint and "; "}{hint}'
                )


def _named_classes(spec: Classifier) -> list[str]:
    vote = spec.vote
    pairs = (*spec.base, *vote.recall, *vote.cost, *(pair for rule in spec.rules for pair in rule.points))
    labels = [label for label, _ in pairs] + [rule.label for rule in spec.always]
    labels += [trend.label for trend in spec.monotone]
    return list(dict.fromkeys([*labels, *vote.ties, *([vote.fallback] if vote.fallback else [])]))
