"""`rules normal`: a point for each unusual value, an alarm for one past its limit, and the cut-off."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kora_dsl import ir
from kora_dsl.diagnostics import KoraError, name_list
from kora_dsl.mining.normal.held_out import HeldOut, Rows, Watch, cross_fit, operands_of
from kora_dsl.mining.normal.selection import Selection
from kora_dsl.mining.normal.usual import Range, Usual, usual_values
from kora_dsl.mining.task import Mined, Task
from kora_dsl.table.observations import Floats

_UNUSUAL = ir.NormalMethod.classes[1]
_POINTS_SHARE = 0.6  # of the false alarms; the rest are for values past a limit
_NEW_POINTS = 3  # for a new value, where those are too frequent to be alarms
_RANGE_COST = 2
_FEW_GROUPS = 5
_LARGEST_SHARE = 0.25  # of the budget, for the categories of one nominal
_RESERVED_SHARE = 0.75  # of the budget: if a limit for every feature costs more, only the ranking counts


def mine(task: Task) -> Mined:
    spec, rate = task.spec, _method(task.spec).false_alarms / 100
    normal = replace(task, observations=task.observations.of_class(0))
    watches, held_out = cross_fit(normal, _watches)
    new_alarms = held_out.has_few_new_values(rate)
    points = held_out.points + _written_points(task)[held_out.places]
    points += 0 if new_alarms else _NEW_POINTS * held_out.new_values
    cutoff = max(0, math.floor(held_out.bound(points, _POINTS_SHARE * rate))) + 1
    limits = held_out.limits(watches, (points >= cutoff) | (new_alarms & (held_out.new_values > 0)), rate)
    alarm = max(cutoff, spec.vote.cutoff[1]) if spec.vote.cutoff else cutoff
    rules = [r if r.has_points else replace(r, points=((r.favoured[0], alarm),)) for r in spec.rules]
    for watch, excess in zip(watches, limits, strict=True):
        rules += _rules(watch, excess, _NEW_POINTS if watch.usual.is_fixed and not new_alarms else alarm)
    if not rules and not spec.always:
        hint = "a range takes two comparisons of the `budget`, and a nominal one for each of its values"
        raise KoraError(
            "no feature has values that the budget can watch, so every row would be normal", hint=hint
        )
    for notice in _notices(normal, watches, held_out):
        task.runner.reporter.notice(notice)
    relations = tuple(usual.feature for usual, _ in watches if usual.feature.formula)
    return Mined(tuple(rules), cutoff=(_UNUSUAL, cutoff), features=relations)


def _method(spec: ir.Classifier) -> ir.NormalMethod:
    assert isinstance(spec.method, ir.NormalMethod)
    return spec.method


def _watches(rows: Rows) -> list[Watch]:
    """Spend the budget down the ranking, but keep back enough for every feature to get a limit."""
    spec, method = rows.spec, _method(rows.spec)
    selection, room = Selection(rows, spec.used_names, method.features), method.budget - spec.comparisons
    rate = (1 - _POINTS_SHARE) * method.false_alarms / 100 / max(1, room / (2 * _RANGE_COST))
    dearest = max(2 * _RANGE_COST, _LARGEST_SHARE * method.budget)
    unbounded = {frozenset([feature.name]) for feature in selection.features}
    if _RANGE_COST * len(unbounded) > _RESERVED_SHARE * room:
        unbounded.clear()
    watches = []
    for feature in selection.ranked():
        others = _still_unbounded(unbounded, operands_of(feature))
        allowed = min(room - _RANGE_COST * len(others), dearest)
        if allowed >= _RANGE_COST:
            usual = usual_values(feature, rows.column(feature), rows.weights, rate)
            options = [Watch(_one_sided(usual, spec), scores) for scores in (True, False)] if usual else []
            if watch := next((watch for watch in options if 0 < watch.cost <= allowed), None):
                watches.append(watch)
                room -= watch.cost
            unbounded = others
        if room < _RANGE_COST:
            break
    return watches


def _still_unbounded(sets: set[frozenset[str]], watched: list[str]) -> set[frozenset[str]]:
    """Features that only relations tie to each other can stray together, so each such set needs a limit."""
    touched = [names for names in sets if not names.isdisjoint(watched)]
    joined = frozenset().union(*touched)
    return sets.difference(touched) | ({joined} if len(watched) > 1 and joined.issuperset(watched) else set())


def _one_sided(usual: Usual, spec: ir.Classifier) -> Usual:
    for trend in spec.monotone:
        if trend.feature == usual.feature.name and isinstance(usual, Range):
            rises = trend.direction_for(_UNUSUAL) > 0
            return replace(usual, low=-math.inf) if rises else replace(usual, high=math.inf)
    return usual


def _rules(watch: Watch, excess: float, limit_points: int) -> list[ir.Rule]:
    points = Counter({watch.usual.condition(0): 1} if watch.scores else {})
    points[watch.usual.condition(excess)] += limit_points
    return [ir.Rule("", (condition,), ((_UNUSUAL, gain),)) for condition, gain in points.items() if condition]


def _written_points(task: Task) -> Floats:
    """For each row, the lead that the spec's own points give to `unusual`."""
    lead = np.zeros(task.table.rows)
    for rule in task.spec.rules:
        gain = sum((points or 0) * (1 if label == _UNUSUAL else -1) for label, points in rule.points)
        lead += gain * task.fires(rule.conditions)
    return lead


def _notices(task: Task, watches: list[Watch], held_out: HeldOut) -> Iterator[str]:
    spec, method = task.spec, _method(task.spec)
    count, groups = round(held_out.count), task.observations.groups
    if spec.group and groups is not None and (known := len(np.unique(groups))) < _FEW_GROUPS:
        yield f'"{spec.group}" has only {known} values in the normal rows, so a new one may raise more alarms'
    if count * method.false_alarms < 100:
        yield (
            f"`false_alarms {method.false_alarms:g}%` takes {math.ceil(100 / method.false_alarms):,} "
            f"independent normal rows to confirm, and these are worth {count:,}; the cut-off lies beyond them"
        )
    watched = spec.used_names.union(*(operands_of(usual.feature) for usual, _ in watches))
    if not method.features and (left := [f.name for f in spec.features if f.name not in watched]):
        yield f"no rule watches {name_list(left)}; to watch more, raise `budget`"
