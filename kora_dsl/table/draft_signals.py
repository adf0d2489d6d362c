"""What a draft says of recordings: each signal's unit, step and range, the rate, and the window."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kora_dsl.ir import Feature, Kind, Window
from kora_dsl.table.builder import TableBuilder
from kora_dsl.table.cells import Coded
from kora_dsl.table.identifiers import words_of
from kora_dsl.table.numeric import signal_range
from kora_dsl.table.table import Column, Table
from kora_dsl.table.units import without_unit

DRAFT_WINDOW = Window(128, 64)
"""Marks a spec as one for recordings, until the data shows a better window."""

_MOST_SETTINGS = 100
_UNIT_IN_NAME = re.compile(r"(.+?)\s*[\[(]([^\[\]()]+)[\])]")
_TICKS_IN_A_SECOND = {"s": 1, "sec": 1, "seconds": 1, "ms": 1e3, "millis": 1e3, "us": 1e6, "µs": 1e6}
_TICKS_IN_A_SECOND |= {"micros": 1e6, "ns": 1e9}
_LARGEST_SAMPLE = 2**14  # half of what 16 bits hold, to leave room for larger readings
_16_BITS = (-32_767, 32_767)
_WINDOW_SECONDS = 2.5
_SHORTEST_WINDOW, _LONGEST_WINDOW = 8, 1024
_WINDOWS_OF_A_CLASS = 20


def is_setting(readings: Column) -> bool:
    """Such as a fold's number or a load, which changes only between recordings."""
    present = readings[~np.isnan(readings)]
    changes = int(np.count_nonzero(np.diff(present)))
    return changes <= len(present) / 100 and len(np.unique(present)) <= _MOST_SETTINGS


def as_signals(
    readings: Sequence[tuple[Feature, Column]], rate: float | None, is_normal: bool
) -> list[Feature]:
    """`rate` is that of a WAV file. `is_normal` says that the readings show no faults."""
    signals: list[Feature] = []
    for feature, column in readings:
        signals.append(_signal(feature, column, {signal.name for signal in signals}, rate))
    signals = _with_shared_ranges(signals)
    if is_normal:  # a fault may be far larger than any normal reading
        return [replace(signal, bounds=min(signal.bounds or _16_BITS, _16_BITS)) for signal in signals]
    return signals


def _signal(feature: Feature, readings: Column, taken: set[str], rate: float | None) -> Feature:
    """Its step is the finest power of ten that the readings show, and with which its range fits 16 bits."""
    found = _UNIT_IN_NAME.fullmatch(feature.name)
    name, unit = found.groups() if found else (feature.name, feature.unit)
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
        ends = [end * float(axis.step or 1) / float(step or 1) for axis in axes for end in axis.bounds or ()]
        if step is None and any(axis.step for axis in axes):
            step = "1"
        shared.append(replace(signal, step=step, bounds=(round(min(ends)), round(max(ends)))))
    return shared


def likely_window(builder: TableBuilder, table: Table) -> Window:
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
    unit = without_unit(cells, builder.notation).unit if isinstance(cells, Coded) else cells.unit
    if unit and unit not in _TICKS_IN_A_SECOND:
        return None
    words = [*words_of(builder.spec.time), unit]
    named = [_TICKS_IN_A_SECOND[word] for word in words if word in _TICKS_IN_A_SECOND]
    unix = [ticks for ticks in (1, 1e3, 1e6, 1e9) if 6e8 < np.nanmax(table.times) / ticks < 4e9]
    is_written = isinstance(cells, Coded) or cells.are_dates
    step = float(np.nanmean(steps))
    ticks = (named or ([1] if is_written or (step < 1 and not unix) else unix) or [0])[-1]
    return float(f"{ticks / step:.3g}") if ticks and step > 0 else None
