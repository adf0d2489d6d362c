"""Reads a table, or recordings, for which there is no spec yet, and settles what a spec has to say."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kora_dsl.diagnostics import FilePath, KoraError, Notify
from kora_dsl.ir import Classifier, Feature, Kind, NormalMethod, Window
from kora_dsl.table import identifiers
from kora_dsl.table.builder import TableBuilder
from kora_dsl.table.candidates import Inference
from kora_dsl.table.cells import CellError, Coded, as_coded
from kora_dsl.table.identifiers import Source, words_of
from kora_dsl.table.inference import infer_kind
from kora_dsl.table.numeric import StrayWord, signal_range
from kora_dsl.table.reading import finish_training
from kora_dsl.table.roles import add_group_and_time, is_clock
from kora_dsl.table.sources import open_grid
from kora_dsl.table.sources.file_names import labels_come_from_names
from kora_dsl.table.sources.folder import SUBFOLDER, SUBJECT, recording_files
from kora_dsl.table.sources.grid import Request
from kora_dsl.table.table import Column, Table

DRAFT_WINDOW = Window(128, 64)
"""Marks a spec as one for recordings, until the data shows a better window."""

_LABEL_NAMES = {"class", "label", "activity", "gesture", "target"}
_MOST_GAP_WORDS = 3
_MOST_CODES = 100
_USUAL_GAP_CODE = re.compile(r"-?9+(\.9+)?|-9+[0-8]|-[125]0+|-[1-8]|0|255|65535|-?3276[78]|-127")
_UNIT_IN_NAME = re.compile(r"(.+?)\s*[\[(]([^\[\]()]+)[\])]")
_TICKS_IN_A_SECOND = {"s": 1, "sec": 1, "seconds": 1, "ms": 1e3, "millis": 1e3, "us": 1e6, "µs": 1e6}
_TICKS_IN_A_SECOND |= {"micros": 1e6, "ns": 1e9}
_LARGEST_SAMPLE = 2**14  # half of what 16 bits hold, to leave room for larger readings
_16_BITS = (-32_767, 32_767)
_WINDOW_SECONDS = 2.5
_SHORTEST_WINDOW, _LONGEST_WINDOW = 8, 1024
_WINDOWS_OF_A_CLASS = 20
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
        typed = replace(typed, window=_window(builder, table))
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
        if builder.name_counts[name] > 1:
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


def likely_gap_code(column: Column) -> str | None:
    """A number such as -9, -200 or 0 that recurs at one end of the column, far from all its other values."""
    values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    for order in (slice(None), slice(None, None, -1)) if len(values) > 3 else ():
        (code, nearest, *_, farthest), count = values[order][[0, 1, 2, -1]].tolist(), counts[order][0]
        text = f"{code:.7g}"
        distance, steps = abs(nearest - code), np.abs(np.diff(values[order][1:6]))
        is_apart = distance > max(5 * float(steps.mean()), abs(farthest - nearest) / 10)
        is_only_negative = code < 0 <= nearest and code != -1 and distance >= 3 * float(steps.mean())
        is_repeated = count > 1 or len(text) > 3
        if _USUAL_GAP_CODE.fullmatch(text) and is_repeated and (is_apart or is_only_negative):
            return text
    return None


def _add_recording(builder: TableBuilder, data: FilePath) -> None:
    """In one table a column names the recordings. In a folder, subfolders that are no classes are groups."""
    spec, header = builder.spec, builder.grid.header
    if builder.grid.files is None:
        for position, name in enumerate(header.names):
            source = identifiers.source_named(words := words_of(name))
            if name not in builder.positions and (
                source is Source.RECORDING or words[:1] in (["trial"], ["run"])
            ):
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
        signals: list[Feature] = []
        for feature in sorted(
            builder.features.values(), key=lambda f: builder.grid.header.names.index(f.name)
        ):
            readings = builder.columns.pop(feature.name)
            if not feature.kind.is_numeric or _is_setting(readings):
                self._ignore(feature.name, "it is no reading that changes from sample to sample")
            else:
                signals.append(
                    _signal(feature, readings, {signal.name for signal in signals}, builder.grid.rate)
                )
        if not signals:
            raise KoraError(f"{builder.grid.name} has no column of readings to use as a signal")
        signals = _with_shared_ranges(signals)
        if isinstance(builder.spec.method, NormalMethod):  # a fault may be far larger than any normal reading
            signals = [replace(s, bounds=min(s.bounds or _16_BITS, _16_BITS)) for s in signals]
        builder.features.clear()
        builder.spec = replace(builder.spec, signals=tuple(signals))


def _is_setting(readings: Column) -> bool:
    """Such as a fold's number or a load, which changes only between recordings."""
    present = readings[~np.isnan(readings)]
    return (
        int(np.count_nonzero(np.diff(present))) <= len(present) / 100
        and len(np.unique(present)) <= _MOST_CODES
    )


def _signal(feature: Feature, readings: Column, taken: set[str], rate: float | None) -> Feature:
    """Its step is the finest power of ten that the readings show, and with which its range fits 16 bits."""
    name, unit = (
        found.groups() if (found := _UNIT_IN_NAME.fullmatch(feature.name)) else (feature.name, feature.unit)
    )
    name = re.sub(r"\W+", "_", name).strip("_")
    name = feature.name if not name or name in taken or name[0].isdigit() else name
    present = readings[np.isfinite(readings)].astype(np.float64)
    first, largest = present[:: 1 + len(present) // 100_000], float(np.abs(present).max())
    shown = (n for n in range(12) if np.allclose(first * 10**n, np.rint(first * 10**n), rtol=3e-7, atol=0))
    digits = next(shown, 12)
    while digits > 0 and largest * 10**digits > _LARGEST_SAMPLE:
        digits -= 1
    is_whole = digits == 0 and (present == np.rint(present)).all()
    bounds = (-32768, 32767) if rate else signal_range(np.rint(present * 10**digits))
    step = None if is_whole else f"{10.0**-digits:.{digits}f}"
    renamed = None if name == feature.name else feature.name
    return Feature(
        name, Kind.INTEGER, bounds=bounds, renamed_from=renamed, unit=unit, step=step, missing=feature.missing
    )


def _with_shared_ranges(signals: list[Feature]) -> list[Feature]:
    """The axes of one sensor have one unit. They get one step and one range, so that they can be compared."""
    shared = []
    for signal in signals:
        axes = [
            other for other in signals if (other.unit or other.name[:-1]) == (signal.unit or signal.name[:-1])
        ]
        step = max((axis.step for axis in axes), key=lambda step: float(step or 1))
        ends = [end for axis in axes if axis.step == step and axis.bounds for end in axis.bounds]
        finer = [end * float(axis.step or 1) / float(step or 1) for axis in axes for end in axis.bounds or ()]
        if step is None and any(axis.step for axis in axes):
            step = "1"
        shared.append(replace(signal, step=step, bounds=(round(min(ends + finer)), round(max(ends + finer)))))
    return shared


def _window(builder: TableBuilder, table: Table) -> Window:
    """A power of two near 2.5 seconds, halved until every class has enough windows."""
    assert table.labels is not None and table.recordings is not None
    rate = builder.grid.rate or _rate(builder, table)
    length = 2 ** round(np.log2(rate * _WINDOW_SECONDS)) if rate else DRAFT_WINDOW.length
    length = min(max(length, _SHORTEST_WINDOW), _LONGEST_WINDOW)
    starts = np.flatnonzero(np.diff(table.recordings, prepend=-1) | np.diff(table.labels, prepend=-2))
    sizes, labels = np.diff(starts, append=table.rows), table.labels[starts]
    while length > _SHORTEST_WINDOW:
        windows = np.bincount(labels + 1, np.maximum(0, 2 * sizes // length - 1))[1:]
        if windows.min() >= _WINDOWS_OF_A_CLASS:
            break
        length //= 2
    return Window(length, length // 2, rate)


def _rate(builder: TableBuilder, table: Table) -> float | None:
    """From the times, if their type, their name or their size tells their unit."""
    if table.times is None or builder.spec.time is None or table.recordings is None:
        return None
    steps = np.diff(table.times)[np.diff(table.recordings) == 0]
    if not (steps > 0).any():
        return None
    cells = builder.cells(builder.spec.time, builder.notation)
    named = [
        _TICKS_IN_A_SECOND[word]
        for word in [*words_of(builder.spec.time), cells.unit]
        if word in _TICKS_IN_A_SECOND
    ]
    unix = [ticks for ticks in (1, 1e3, 1e6, 1e9) if 6e8 < np.nanmax(table.times) / ticks < 4e9]
    is_written = isinstance(cells, Coded) or cells.array.dtype.kind == "M"
    step = float(np.nanmean(steps))
    ticks = (named or ([1] if is_written or (step < 1 and not unix) else unix) or [0])[-1]
    return float(f"{ticks / step:.3g}") if ticks and step > 0 else None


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
