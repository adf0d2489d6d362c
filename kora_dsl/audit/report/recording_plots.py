"""Recordings through time: the outline of their signals, over their true and decided classes."""

from __future__ import annotations

from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.ir import ABSTAIN, Classifier
from kora_dsl.table.table import Column, Table

_MOST_WINDOWS = 1000
_MOST_SIGNALS = 8
_COLUMNS = 400
_LEVELS = 30  # so few that the outline gives no sample's value away


class Run(NamedTuple):
    """Samples of one class. The code is -1 where they have no label, or no answer."""

    code: int
    start: int
    length: int


class RecordingPlot(NamedTuple):
    title: str
    first_row: int
    """Counted from 1."""
    samples: int
    outlines: dict[str, str]
    """By signal, an SVG path in a box of `box`."""
    truth: list[Run]
    decided: list[Run]
    box: str = f"0 0 {_COLUMNS} {_LEVELS + 1}"


def recording_plots(
    model: Classifier, samples: Table, windows: Table, decisions: NDArray[np.int32]
) -> list[RecordingPlot]:
    """A typical recording and the worst: by their errors, or without labels by their changes of answer."""
    assert windows.recordings is not None
    recordings = np.unique(windows.recordings, return_inverse=True)[1]
    if windows.labels is None:
        faults, worst = np.append(0, (np.diff(decisions) != 0) & (np.diff(recordings) == 0)), "changes most"
    else:
        faults, worst = (decisions != windows.labels) & (windows.labels >= 0), "is most often wrong"
    ranked = np.argsort(np.bincount(recordings, faults) / np.bincount(recordings), kind="stable")
    titles = {ranked[-1]: f"The recording whose answer {worst}"}
    titles[ranked[(len(ranked) - 1) // 2]] = "A typical recording" if len(ranked) > 1 else "The recording"
    return [
        _plot(title, model, samples, windows, decisions, np.flatnonzero(recordings == code)[:_MOST_WINDOWS])
        for code, title in reversed(titles.items())
    ]


def _plot(
    title: str,
    model: Classifier,
    samples: Table,
    windows: Table,
    decisions: NDArray[np.int32],
    own: NDArray[np.intp],
) -> RecordingPlot:
    assert model.window is not None and windows.positions is not None
    length, hop = model.window.length, model.window.hop
    rows = slice(int(windows.positions[own[0]]) + 1 - length, int(windows.positions[own[-1]]) + 1)
    outlines = {s.name: _outline(samples.columns[s.name][rows]) for s in model.needed_signals[:_MOST_SIGNALS]}
    truth = [] if samples.labels is None else _runs(samples.labels[rows], 0, 1)
    answers = np.full((rows.stop - rows.start - length) // hop + 1, ABSTAIN, np.int32)
    answers[(windows.positions[own] - windows.positions[own[0]]) // hop] = decisions[own]
    decided = _runs(answers, length - hop, hop)  # each over the newest samples of its window
    return RecordingPlot(title, rows.start + 1, rows.stop - rows.start, outlines, truth, decided)


def _runs(codes: NDArray[np.int32], start: int, step: int) -> list[Run]:
    runs = []
    for code, members in groupby(codes.tolist()):
        runs.append(Run(code, start, step * sum(1 for _ in members)))
        start += runs[-1].length
    return runs


def _outline(values: Column) -> str:
    """In each column, a line from the least sample to the greatest. A column of gaps has none."""
    starts = np.arange(_COLUMNS) * len(values) // _COLUMNS
    lows, highs = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    if not len(present := np.flatnonzero(~np.isnan(lows))):
        return ""
    least, greatest = lows[present].min(), highs[present].max()
    tops, bottoms = (np.rint((greatest - ends) / (greatest - least or 1) * _LEVELS) for ends in (highs, lows))
    return "".join(f"M{column}.5 {tops[column]:.0f}V{bottoms[column] + 1:.0f}" for column in present)
