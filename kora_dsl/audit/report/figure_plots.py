"""Lays out the confusion matrix, the curve of coverage against accuracy, and the calibration plot."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kora_dsl.audit.calibration import Band
from kora_dsl.audit.metrics import Figures, Trade

_MOST_CLASSES = 30
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 340, 22, 200
_LABEL_GAP = 26
_WELL_OFF = 0.1


class Cell(NamedTuple):
    rows: float
    share: float
    """Of the true class."""


@dataclass(frozen=True)
class ConfusionPlot:
    codes: list[int | None]
    """The class of each row and column, None for the rarest together. A last column holds abstentions."""
    cells: list[list[Cell]]


class Point(NamedTuple):
    x: float
    y: float
    trade: Trade
    is_labelled: bool


@dataclass(frozen=True)
class TradePlot:
    points: list[Point]
    x_ticks: list[tuple[float, float]]
    y_ticks: list[tuple[float, float]]
    """(coordinate, percentage)"""


class Mark(NamedTuple):
    x: float
    y: float
    low: float
    high: float
    """The ends of its interval, as `y`."""


@dataclass(frozen=True)
class CalibrationPlot:
    marks: list[Mark]
    x_ticks: list[tuple[float, float]]
    y_ticks: list[tuple[float, float]]


def confusion_plot(figures: Figures) -> ConfusionPlot:
    counts = np.array(figures.confusion)
    codes: list[int | None] = list(range(len(counts)))
    if len(counts) > _MOST_CLASSES:
        shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[: _MOST_CLASSES - 1])
        places = np.full(len(counts), len(shown))
        places[shown] = range(len(shown))
        merged = np.zeros((_MOST_CLASSES, _MOST_CLASSES + 1))
        np.add.at(merged, np.ix_(places, np.append(places, _MOST_CLASSES)), counts)
        counts, codes = merged, [*shown.tolist(), None]
    return ConfusionPlot(codes, [[Cell(n, n and n / sum(row)) for n in row] for row in counts.tolist()])


def trade_plot(figures: Figures, own_threshold: int) -> TradePlot | None:
    """None if no threshold decides any row."""
    known = [(trade, trade.accuracy) for trade in figures.thresholds if trade.accuracy is not None]
    if not known:
        return None
    across = _Axis(min(trade.coverage for trade, _ in known), _LEFT, _RIGHT)
    up = _Axis(min(accuracy for _, accuracy in known), _BOTTOM, _TOP)
    taken: list[float] = []
    points = []
    for trade, accuracy in sorted(known, key=lambda pair: pair[0].threshold != own_threshold):
        x = across.place(trade.coverage * 100)
        if has_room := all(abs(x - other) >= _LABEL_GAP for other in taken):
            taken.append(x)
        points.append(Point(x, up.place(accuracy * 100), trade, has_room))
    return TradePlot(sorted(points, key=lambda point: point.trade.threshold), across.ticks, up.ticks)


def calibration_plot(figures: Figures) -> CalibrationPlot | None:
    """Both axes run from 0 to the same round percentage."""
    if not (bands := figures.calibration):
        return None
    greatest = 100 * max(max(band.predicted, band.observed, *(band.interval or ())) for band in bands)
    step = next(step for step in (0.2, 0.5, 1, 2, 5, 10, 20) if 5 * step >= min(greatest, 100))

    def across(share: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * share * 20 / step, 1)

    def up(share: float) -> float:
        return round(_BOTTOM + (_TOP - _BOTTOM) * share * 20 / step, 1)

    marks = [
        Mark(across(b.predicted), up(b.observed), *map(up, b.interval or [b.observed] * 2)) for b in bands
    ]
    ticks = [round(step * number, 1) for number in range(6)]
    return CalibrationPlot(marks, *([(place(tick / 100), tick) for tick in ticks] for place in (across, up)))


def is_miscalibrated(band: Band) -> bool:
    """By more than chance would give, and by enough to matter."""
    low, high = band.interval or (0, 1)
    return not low <= band.predicted <= high and abs(band.predicted - band.observed) >= _WELL_OFF


class _Axis:
    """Runs from a round percentage under the least share up to 100."""

    def __init__(self, least_share: float, start: int, end: int) -> None:
        shortfall = 100 * (1 - least_share)
        step = next(step for step in (1, 2, 5, 10, 20) if 5 * step >= shortfall)
        lowest = 100 - step * max(2, math.ceil(shortfall / step))
        self._lowest, self._start, self._length = lowest, start, end - start
        self.ticks: list[tuple[float, float]] = [
            (self.place(tick), tick) for tick in range(lowest, 101, step)
        ]

    def place(self, percentage: float) -> float:
        return round(self._start + self._length * (percentage - self._lowest) / (100 - self._lowest), 1)
