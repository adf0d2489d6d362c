"""Gathers typed columns from a `Grid`, and the first fault in each."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kora_dsl.diagnostics import Diagnostic, KoraError, Notify, counted, did_you_mean, raise_all
from kora_dsl.ir import Classifier, Feature, Kind, NormalMethod
from kora_dsl.table import categories, spelling, stray_rows, timeline, units
from kora_dsl.table.cells import CellError, Cells, Coded, Value, as_coded, is_empty, shown
from kora_dsl.table.convert import are_unique_texts, cells_of, some_values
from kora_dsl.table.numeric import (
    Notation,
    notation_of,
    numeric_column,
    read_weights,
    sample_column,
    signal_range,
)
from kora_dsl.table.sources.grid import FIRST_ROWS, Grid, Request
from kora_dsl.table.table import Column, Table

_REPORTED_FAULTS = 10
_LONG_ROWS = 10_000


class TableBuilder:
    def __init__(self, request: Request, grid: Grid, needed: Sequence[str], notify: Notify) -> None:
        self.spec, self.grid, self.notify = request.spec, grid, notify
        self.runner = request.runner_for(grid.rows)
        self.classes = self.spec.classes
        self.positions = grid.header.locate(list(dict.fromkeys([*request.names, *needed])))
        grid.header.require(needed, self.positions)
        if request.labelled and not grid.rows:
            raise KoraError(f"{grid.name} has no rows", hint="it has a header, but no data")
        self.notation = notation_of(self.spec.data.missing, self.spec.data.decimal, grid.decimal)
        self._name_counts = Counter(grid.header.names)
        self.features: dict[str, Feature] = {}
        self.signals: dict[str, Feature] = {}
        self.roles: dict[str, NDArray[Any]] = {}
        """By the name of the `Table`'s field."""
        self.extra: dict[str, NDArray[np.object_]] = {}
        self.columns: dict[str, Column] = {}
        self._unlisted: dict[str, NDArray[np.object_]] = {}
        self._coded: dict[int, Coded] = {}
        self._faults: list[tuple[int, Diagnostic]] = []
        self._first: dict[int, list[Value]] = {}
        self._is_unique: dict[int, bool] = {}
        self._times: dict[int, NDArray[np.float64]] = {}
        self._repeats = stray_rows.RepeatedHeader()

    def cells(self, column: str, numbers: Notation | None = None) -> Cells:
        return self.cells_at(self.positions[column], numbers)

    def cells_at(self, position: int, numbers: Notation | None = None) -> Cells:
        name = self.grid.header.names[position]
        if name and self.is_duplicate(position):
            raise self.grid.header.duplicate_error(name)
        read = self.grid.values if numbers else self.grid.column
        cells = self._coded.pop(position, None) or cells_of(read(position), numbers)
        self._repeats.see(name, cells)
        return cells

    def coded_at(self, position: int) -> Coded:
        """For a look at a column that may yet be read. Text is coded only once."""
        if isinstance(cells := cells_of(self.grid.column(position)), Coded):
            self._coded[position] = cells
        return as_coded(cells)

    def first_values(self, position: int) -> list[Value]:
        if position not in self._first:
            read = self.grid.top or self.grid.values
            self._first[position] = some_values(read(position), slice(FIRST_ROWS))
        return self._first[position]

    def has_unique_texts(self, position: int) -> bool:
        """Can a long column be seen, without coding it, to have no text in two rows?"""
        if self.grid.rows < _LONG_ROWS:
            return False
        if position not in self._is_unique:
            texts = [value for value in self.first_values(position) if isinstance(value, str) and value]
            may_be = 0 < len(texts) == len(set(texts))
            self._is_unique[position] = may_be and are_unique_texts(self.grid.values(position))
        return self._is_unique[position]

    def times_at(self, position: int) -> NDArray[np.float64]:
        if position not in self._times:
            self._times[position] = timeline.read_times(self.cells_at(position, self.notation), self.notation)
        return self._times[position]

    def has(self, column: str) -> bool:
        """Is it there, and just once?"""
        return column in self.positions and not self.is_duplicate(self.positions[column])

    def is_duplicate(self, position: int) -> bool:
        return self._name_counts[self.grid.header.names[position]] > 1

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
                place = self.grid.cell(fault.row, column)
                self._faults.append((fault.row, Diagnostic(f"{place}: {fault.problem}", hint=fault.hint)))
        if len(self._faults) >= _REPORTED_FAULTS:
            self.finish()

    def finish(self) -> Table:
        self._refuse_stray_rows()
        raise_all(fault for _, fault in sorted(self._faults, key=lambda fault: fault[0]))
        table = Table(self.grid.rows, self.columns, unlisted=self._unlisted, extra=self.extra)
        return replace(table, **self.roles)  # type: ignore[arg-type]

    def _refuse_stray_rows(self) -> None:
        grid = self.grid
        if (row := self._repeats.first_row(is_faulty=bool(self._faults))) is not None:
            hint = "delete it; joining files leaves such rows"
            raise KoraError(f"{grid.name}, {grid.place(row)}: the row repeats the header", hint=hint)
        amounts = [self.columns[f.name] for f in self.features.values() if f.kind.is_numeric]
        if totals := stray_rows.find_totals(self.spec, grid, amounts, self.positions):
            row, problem = totals
            hint = "delete it; or if it is a case like the others, move it to the middle"
            raise KoraError(f"{grid.name}, {grid.place(row)}: {problem}", hint=hint)

    def add_ids(self) -> None:
        if (column := self.spec.id) in self.positions:
            with self.checking(column):
                self.roles["ids"] = categories.row_names(self.cells(column))

    def add_labels(self) -> None:
        if not (column := self.spec.target):  # all rows are normal
            self.roles["labels"] = np.zeros(self.grid.rows, np.int32)
        elif column in self.positions:
            with self.checking(column):
                self.roles["labels"] = self._labels(column)

    def add_weights(self, fatal: bool = True) -> None:
        if (column := self.spec.weight) in self.positions:
            with self.checking(column, fatal):
                self.roles["weights"] = read_weights(self.cells(column, self.notation), self.notation)

    def add_groups(self, gaps_allowed: bool) -> None:
        if (column := self.spec.group) in self.positions:
            with self.checking(column):
                self.roles["groups"] = categories.group_codes(self.cells(column), self.notation, gaps_allowed)

    def add_times(self, fatal: bool = True) -> None:
        """Rows with no time come first, together. A sample with none keeps its gap."""
        if (column := self.spec.time) in self.positions:
            with self.checking(column, fatal):
                times = self.times_at(self.positions[column])
                if not self.spec.window and (gaps := np.isnan(times)).any():
                    times = np.where(gaps, 0 if gaps.all() else np.nanmin(times), times)
                self.roles["times"] = times

    def add_extra(self, columns: Iterable[str]) -> None:
        for column in columns:
            with self.checking(column):
                self.extra[column] = categories.row_names(self.cells(column))

    def add_group_names(self) -> None:
        self.add_extra([self.spec.group] if self.spec.group in self.positions else [])

    def _labels(self, target: str) -> NDArray[np.int32]:
        spec, cells = self.spec, as_coded(self.cells(target))
        if isinstance(spec.method, NormalMethod) and spec.method.normal is not None:
            return categories.normal_codes(spec.method.normal, cells, self.notation, bool(spec.window))
        if not spec.classes:
            self.classes = categories.list_classes(target, cells, self.notation, _named_classes(spec))
            self._mention_lookalikes(target, self.classes)
            for label in sorted(spelling.GAP_WORDS.intersection(self.classes)):
                self.notify(f'the label "{label}" is read as a class; if it marks a gap, delete those rows')
        return categories.label_codes(self.classes, cells, self.notation, bool(spec.window))

    def notation_for(self, feature: Feature) -> Notation:
        if not feature.missing:
            return self.notation
        return notation_of(self.spec.gap_codes(feature), self.spec.data.decimal, self.grid.decimal)

    def cells_for(self, feature: Feature) -> Cells:
        """Numbers come without their unit."""
        if feature.kind in (Kind.NOMINAL, Kind.ORDINAL):
            return self.cells(feature.column)
        notation = self.notation_for(feature)
        cells = self.cells(feature.column, notation)
        if isinstance(cells, Coded) and feature.kind.is_numeric:
            cells = units.without_unit(cells, notation, feature.unit)
        units.check_unit(self.spec, feature, cells, self.grid.is_workbook)
        return cells

    def add_for_training(self, feature: Feature, cells: Cells) -> None:
        """Add a feature, with its unit, and its categories if the spec leaves them open."""
        if feature.kind is Kind.NOMINAL and not feature.values:
            cells, notation = as_coded(cells), self.notation_for(feature)
            named = self.spec.named_values(feature.name)
            values = categories.list_categories(cells, notation, self.roles.get("weights"), named)
            feature = replace(feature, values=values)
            self._mention_lookalikes(feature.name, values)
            self._mention_absent(feature.name, named, cells)
            if (count := len(cells.values) - 1) > max(len(values), categories.LISTED_IN_FULL):
                self.notify(
                    f'"{feature.name}" has {count:,} values; only the {len(values):,} most frequent are used'
                )
        self.add(replace(feature, unit=feature.unit or cells.unit) if cells.unit else feature, cells)
        if len(column := self.columns[feature.name]) and math.isnan(column[0]) and np.isnan(column).all():
            self.notify(f'"{feature.name}" has no value in any row')

    def add(self, feature: Feature, cells: Cells) -> None:
        notation = self.notation_for(feature)
        if feature.kind in (Kind.NOMINAL, Kind.ORDINAL):
            column, unlisted = categories.category_column(feature, as_coded(cells), notation)
            if unlisted is not None:
                self._unlisted[feature.name] = unlisted
        else:
            column = numeric_column(feature, cells, notation)
        self.columns[feature.name] = column
        self.features[feature.name] = feature

    def add_signal(self, signal: Feature) -> None:
        """A signal with no range gets one from its samples. To a model, a sample out of range is a gap."""
        is_model, notation = self.spec.is_model, self.notation_for(signal)
        samples = sample_column(signal, self.cells_for(signal), notation, in_range=not is_model)
        if is_model and signal.bounds:
            low, high = signal.bounds
            if count := int(np.count_nonzero((samples < low) | (samples > high))):
                self.notify(f'"{signal.name}" has {counted(count, "sample")} out of its range, each a gap')
        self.columns[signal.name] = samples
        self.signals[signal.name] = signal if signal.bounds else replace(signal, bounds=signal_range(samples))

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
    labels += [monotone.label for monotone in spec.monotone]
    labels += [*vote.ties, vote.fallback or "", getattr(spec.method, "event", None) or ""]
    return [label for label in dict.fromkeys(labels) if label not in ("", "abstain")]
