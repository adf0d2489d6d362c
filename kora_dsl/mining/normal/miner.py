"""`rules normal`: nested ranges that give points, and the cut-off that sets the rate of false alarms."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kora_dsl import ir
from kora_dsl.ir.rules import comparisons
from kora_dsl.mining.normal.held_out import HeldOut, Rows, correlations, cross_fit
from kora_dsl.mining.normal.ranges import Floats, Usual, exceeded_by, usual_values
from kora_dsl.mining.task import Mined, Task

_UNUSUAL = ir.NormalMethod.classes[1]
_STEPS = ((0.0, 1),)  # (excess, points)
_NEW_POINTS = 3
_FAR_SHARE, _NEW_SHARE = 0.5, 0.25  # of the false alarms


class Watch(NamedTuple):
    """The rules on one feature: some steps, and an outer limit."""

    usual: Usual
    steps: tuple[tuple[float, int], ...]

    def rules(self, stretch: float, outer_points: int) -> list[ir.Rule]:
        points: dict[ir.Condition | None, int] = {}
        for excess, gain in (*self.steps, (stretch * self.usual.reach, outer_points)):
            condition = self.usual.condition(excess)
            points[condition] = points.get(condition, 0) + gain
        return [ir.Rule("", (c,), ((_UNUSUAL, gain),)) for c, gain in points.items() if c]

    @property
    def cost(self) -> int:
        return sum(comparisons(rule.conditions) for rule in self.rules(1, 1))


def mine(task: Task) -> Mined:
    spec, method = task.spec, _method(task.spec)
    rate = method.false_alarms / 100
    normal = task.observations.take(np.flatnonzero(task.observations.labels == 0))
    watches, held_out = cross_fit(spec, normal, _watches, _scores, task.runner)
    stretch, new_alarms, cutoff = _calibrated(held_out, rate)
    rules = [r if r.has_points else replace(r, points=((r.points[0][0], cutoff),)) for r in spec.rules]
    for watch in watches:
        rules += watch.rules(stretch, _NEW_POINTS if watch.usual.is_fixed and not new_alarms else cutoff)
    relations = tuple(watch.usual.feature for watch in watches if watch.usual.feature.formula)
    return Mined(tuple(rules), cutoff=(_UNUSUAL, cutoff), features=relations)


def _method(spec: ir.Classifier) -> ir.NormalMethod:
    assert isinstance(spec.method, ir.NormalMethod)
    return spec.method


def _watches(rows: Rows) -> list[Watch]:
    spec, method = rows.spec, _method(rows.spec)
    room = method.budget - spec.comparisons
    found = correlations(rows, method.features and method.features - len(spec.used_names), spec.used_names)
    rate = _FAR_SHARE * method.false_alarms / 100 / max(1, room / 4)
    watches = []
    for feature in found.ranked(spec):
        if room < 2:
            break
        if usual := usual_values(feature, rows.column(feature), rows.weights, rate):
            for watch in Watch(usual, _STEPS), Watch(usual, ()):
                if (cost := watch.cost) <= room:
                    watches.append(watch)
                    room -= cost
                    break
    return watches


def _scores(watches: list[Watch], rows: Rows) -> Floats:
    """Each row's points from the steps, its greatest excess in reaches, and its count of new values."""
    points, farthest, new = scores = np.zeros((3, len(rows.places)))
    for usual, steps in watches:
        excess = usual.excess(rows.column(usual.feature))
        for least, gain in steps:
            points += gain * (excess > least)
        if usual.is_fixed:
            new += excess > usual.reach
        else:
            np.maximum(farthest, excess / usual.reach, out=farthest)
    return scores


def _calibrated(held_out: HeldOut, rate: float) -> tuple[float, bool, int]:
    """How far to stretch the outer limits, whether one new value is an alarm, and the cut-off."""
    points, farthest, new = held_out.scores
    stretch = max(1, exceeded_by(farthest, held_out.weights, _FAR_SHARE * rate))
    new_alarms = not exceeded_by(new, held_out.weights, _NEW_SHARE * rate)
    points = points + _NEW_POINTS * new
    alarms = (farthest > stretch) | (new_alarms & (new > 0))
    points[alarms] = points[~alarms].max()
    return stretch, new_alarms, math.floor(held_out.bound(points, rate)) + 1
