"""Reads a table, or recordings, for which there is no spec yet, and settles what a spec has to say."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.diagnostics import FilePath, KoraError, Notify
from kora_dsl.ir import Classifier, Feature, Kind, NormalMethod
from kora_dsl.table import identifiers
from kora_dsl.table.builder import TableBuilder
from kora_dsl.table.candidates import Inference
from kora_dsl.table.cells import CellError, Coded, as_coded, text_of, value_of
from kora_dsl.table.draft_signals import as_signals, is_setting, likely_window
from kora_dsl.table.identifiers import Source, words_of
from kora_dsl.table.inference import infer_kind
from kora_dsl.table.numeric import StrayWord, to_float32
from kora_dsl.table.reading import finish_training
from kora_dsl.table.roles import add_group_and_time, is_clock
from kora_dsl.table.sources import open_grid
from kora_dsl.table.sources.file_names import labels_come_from_names
from kora_dsl.table.sources.folder import SUBFOLDER, SUBJECT, recording_files
from kora_dsl.table.sources.grid import Request
from kora_dsl.table.table import Column, Table

_LABEL_NAMES = {"class", "label", "activity", "gesture", "target"}
_MOST_GAP_WORDS = 3
_MOST_CODES = 100
_USUAL_GAP_CODE = re.compile(r"-?9+(\.9+)?|-9+[0-8]|9+[78]|-[125]0+|-[1-8]|0|255|65535|-?3276[78]|-127")
_GAP_CODES_AT_AN_END = 3
_SAMPLES_IN_A_RUN, _MOST_SIGNALS = 100, 24


class Draft(NamedTuple):
    spec: Classifier
    table: Table
    left_out: dict[str, str]
    """Why each column that is no feature is none."""
    remarks: dict[str, str]
    """What to check, by the name of a feature."""
    has_ungrouped_rows: bool


def draft(spec: Classifier, source: FilePath, notify: Notify) -> Draft:
    """With a `window`, the spec gets signals, and else features."""
    request = Request(spec, labelled=True)
    builder = TableBuilder(request, open_grid(source, request), request.names, notify)
    builder.add_labels()
    if spec.window:
        _add_recording(builder, source)
    add_group_and_time(builder, Source.OTHER if spec.window else Source.PLACE)
    inference = _Signals(builder) if spec.window else _Features(builder)
    inference.add_features()
    if isinstance(inference, _Signals):
        inference.add_signals()
    typed, table = finish_training(builder)
    if spec.window:
        typed = replace(typed, window=likely_window(builder, table))
    names = as_coded(builder.cells(typed.group)) if typed.group else Coded([""], np.zeros(0, np.int32))
    is_gap = [builder.notation.is_gap(name) for name in names.values]
    return Draft(typed, table, inference.left_out, inference.remarks, bool(names.totals()[is_gap].any()))


def folder_target(spec: Classifier, folder: FilePath) -> str:
    """The files' own column of labels, or else a name for the classes that their paths tell."""
    request = Request(replace(spec, target="", ignore=()), labelled=False)
    names = open_grid(Path(folder, recording_files(folder)[0]), request).header.names
    return next((name for name in names if name.lower() in _LABEL_NAMES and not spec.data.labels), "class")


@dataclass
class _Features(Inference):
    """Where training would stop at a column, this settles for the likeliest fix, and says so."""

    remarks: dict[str, str] = field(default_factory=dict)

    def consider(self, name: str, position: int, is_only: bool) -> None:
        builder = self.builder
        if builder.is_duplicate(position):
            self._ignore(name, "two columns have this name")
            return
        try:
            super().consider(name, position, is_only)
        except StrayWord as fault:
            if fault.may_be_unit and self._first_label_is_unique():
                raise
            self._mend(name, position, fault)
        except CellError as fault:
            if is_only:
                raise
            self._ignore(name, f"{builder.grid.place(fault.row)}: {fault.problem}; {fault.hint}")

    def _first_label_is_unique(self) -> bool:
        labels = self.builder.roles.get("labels")
        return labels is None or np.count_nonzero(labels == labels[0]) == 1

    def _mend(self, name: str, position: int, fault: StrayWord) -> None:
        """Several words among a few whole numbers are categories, and a few among measurements are gaps."""
        builder = self.builder
        cells = as_coded(builder.cells_at(position))
        are_codes = len(cells.values) <= _MOST_CODES and not any("." in str(value) for value in cells.values)
        if are_codes and len(fault.words) > 1 and not builder.spec.window:
            builder.add_for_training(Feature(name, Kind.NOMINAL), cells)
            self._remark(name, f"{fault.problem}, so this is nominal")
        elif len(fault.words) <= _MOST_GAP_WORDS:
            feature = Feature(name, Kind.NUMBER, missing=tuple(fault.words))
            kind, numbers, _ = infer_kind(cells, builder.notation_for(feature))
            builder.add_for_training(replace(feature, kind=kind), numbers)
            self._remark(name, f"{fault.problem}, so it is taken for a gap")
        else:
            self._ignore(name, f"{builder.grid.place(fault.row)}: {fault.problem}, among other words")

    def _remark(self, name: str, remark: str) -> None:
        self.remarks[name] = remark
        self.builder.notify(f'in "{name}", {remark}')

    def _ignore(self, name: str, why: str) -> None:
        if name not in self.left_out:
            self.builder.notify(f'left out "{name}": {why}')
        self.left_out[name] = why


def likely_gap_code(column: Column) -> str:
    """A list of the numbers, such as -9, -200 or 0, that recur at an end of the column, far from the rest."""
    values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    if (to_float32(values) == values).all():  # so that 999.9 is spelled as it was read
        values = to_float32(values)
    return ", ".join(_gap_codes_before(values, counts) + _gap_codes_before(values[::-1], counts[::-1])[::-1])


def _gap_codes_before(values: Column, counts: NDArray[np.intp]) -> list[str]:
    """Among the first of these sorted values. A survey may have several, such as -9, -8 and -7."""
    for count in range(min(_GAP_CODES_AT_AN_END, len(values) - 3), 0, -1):
        texts = [text_of(value_of(code)) for code in values[:count]]
        code, *others = values[count - 1 : count + 5].tolist()
        distance, span = abs(others[0] - code), abs(values[-1].item() - others[0])
        is_apart = distance >= 3 * np.median(np.abs(np.diff(others)))
        is_far = distance > span / 10 or code < 0 <= others[0]
        if is_apart and is_far and all(map(partial(_may_be_code, distance > 2 * span), texts, counts)):
            return texts
    return []


def _may_be_code(is_very_far: bool, text: str, rows: int) -> bool:
    if _USUAL_GAP_CODE.fullmatch(text):
        return rows > 1 or len(text) > 3
    return rows > 2 and is_very_far


def _add_recording(builder: TableBuilder, data: FilePath) -> None:
    """In one table a column names the recordings. In a folder, subfolders that are no classes are groups."""
    spec, header = builder.spec, builder.grid.header
    if builder.grid.files is None:
        for position, name in enumerate(header.names):
            source = identifiers.source_named(words := words_of(name))
            is_recording = source is Source.RECORDING or words[:1] in (["trial"], ["run"])
            if is_recording and name not in builder.positions:
                builder.spec, builder.positions[name] = replace(spec, recording=name), position
                return
    elif SUBFOLDER in header.names and SUBJECT not in header.names:
        builder.positions[SUBFOLDER] = header.names.index(SUBFOLDER)
        are_many = len(set(as_coded(builder.cells(SUBFOLDER)).values)) > 3
        if are_many and labels_come_from_names(recording_files(data), spec):
            builder.spec = replace(spec, group=SUBFOLDER)


@dataclass
class _Signals(_Features):
    def consider(self, name: str, position: int, is_only: bool) -> None:
        if name not in (SUBFOLDER, SUBJECT) or self.builder.grid.files is None:
            super().consider(name, position, is_only)

    def add_signals(self) -> None:
        """Each numeric column that moves within a recording becomes a signal."""
        builder = self.builder
        builder.finish()
        readings = []
        for name in sorted(builder.features, key=builder.grid.header.names.index):
            feature, column = builder.features[name], builder.columns.pop(name)
            if feature.kind.is_numeric and not is_setting(column):
                readings.append((feature, column))
            else:
                self._ignore(name, "it is no reading that changes from sample to sample")
        if not readings:
            raise KoraError(f"{builder.grid.name} has no column of readings to use as a signal")
        signals = as_signals(readings, builder.grid.rate, isinstance(builder.spec.method, NormalMethod))
        builder.features.clear()
        builder.spec = replace(builder.spec, signals=tuple(signals))


def are_samples(found: Draft) -> bool:
    """Long runs of one class, in a table of readings that names its recordings or is timed to the sample."""
    spec, table = found.spec, found.table
    assert table.labels is not None
    runs = int(np.count_nonzero(np.diff(table.labels))) + 1
    if table.rows < _SAMPLES_IN_A_RUN * max(runs, 5) or not any(f.kind.is_numeric for f in spec.features):
        return False
    names = [*found.left_out, spec.group or ""]
    if any(identifiers.source_named(words_of(name)) is Source.RECORDING for name in names):
        return len(spec.features) <= _MOST_SIGNALS
    clocks = [table.columns[f.name] for f in spec.features if is_clock(words_of(f.name))]
    if table.times is not None:
        return bool(np.mean((np.diff(table.times) > 0) & (np.diff(table.times) < 1)) > 0.9)
    return any(np.mean(np.diff(clock) > 0) > 0.95 for clock in clocks)
