"""Turns a fitted ensemble into a model's numbers: each rule's points, the base, the scale and the shift."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kora_dsl.ir import Condition, Rule
from kora_dsl.mining.task import Mined
from kora_dsl.mining.weighted.arrays import Floats, Indices, Mask
from kora_dsl.mining.weighted.calibration import as_scale, as_shift, calibrate
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.problem import Problem
from kora_dsl.mining.weighted.rounding import card_points, whole_points
from kora_dsl.mining.weighted.scorecard import as_scorecard


def with_points(
    problem: Problem,
    ensemble: Ensemble,
    conditions: Mapping[int, tuple[Condition, ...]],
    unit: float | None,
    confidence: float,
) -> Mined:
    """`conditions` are the mined rules', by number. Those whose points round to nothing are left out."""
    task, classes = problem.task, problem.task.spec.classes
    if problem.is_scorecard:
        free = {n: rule.conditions for n, rule in enumerate(task.spec.rules, 1) if not rule.has_points}
        logits, unit = card_points(ensemble, unit, problem.most_points, _by_feature({**free, **conditions}))
    else:
        logits, unit = whole_points(ensemble, unit, problem.most_points)
    points = np.maximum([-logits[0], logits[0]], 0) if len(logits) == 1 else logits
    awards = [_awards(classes, line) for line in points.T]
    written = [
        rule if rule.has_points else replace(rule, points=awards[number] or ((rule.points[0][0], 0),))
        for number, rule in enumerate(task.spec.rules, 1)
    ]
    importances = _importances(ensemble, logits)
    order = sorted(conditions, key=lambda number: -importances[number])
    rules = (*written, *(Rule("", conditions[number], awards[number]) for number in order if awards[number]))

    scores = ensemble.scores_with(np.where(np.arange(ensemble.size) > 0, logits, 0.0))  # without the base
    masses = ensemble.cells.masses[:, : len(classes)]
    if problem.is_scorecard and np.ptp(scores[:, 1]):
        # So few points lie far from the fit. Find the scale that brings them nearest to it.
        fitted = ensemble.probabilities[:, : len(classes)] * ensemble.cells.sizes[:, None]
        unit = max(calibrate(scores, fitted)[0], unit / 4)
    mined = Mined(rules, scale=(scale := as_scale(unit * confidence)))

    def base_for(class_factors: Floats | float) -> Floats:
        """The base, in points, that suits the rows once their classes' weights are divided by these."""
        return calibrate(scores, masses / class_factors, scale)[1] / scale

    if problem.is_scorecard:
        return as_scorecard(task, mined, base_for(1), base_for(task.class_factors))
    base = _base(points, ensemble.targets.class_totals() > 0)
    shift = as_shift(classes, base - base_for(task.class_factors)) if task.spec.balance else ()
    return replace(mined, base=_awards(classes, base), shift=shift)


def _by_feature(conditions: Mapping[int, tuple[Condition, ...]]) -> list[list[int]]:
    """For each feature, the rules that test it alone."""
    numbers: dict[str, list[int]] = {}
    for number, (first, *others) in conditions.items():
        if all(other.feature == first.feature for other in others):
            numbers.setdefault(first.feature, []).append(number)
    return list(numbers.values())


def _awards(classes: Sequence[str], points: Indices) -> tuple[tuple[str, int], ...]:
    awards = [(label, own) for label, own in zip(classes, points.tolist(), strict=True) if own]
    return tuple(sorted(awards, key=lambda award: -award[1]))


def _importances(ensemble: Ensemble, points: Indices) -> Floats:
    """For each rule: the variance, from row to row, of what it adds to the scores."""
    starts, rules, _, sizes = ensemble.cells[1:5]
    shares = np.bincount(rules[: starts[-1]], np.repeat(sizes, np.diff(starts)), ensemble.size) / sizes.sum()
    variances: Floats = shares * (1 - shares) * (points.astype(np.float64) ** 2).sum(axis=0)
    return variances


def _base(points: Indices, has_rows: Mask) -> Indices:
    """A class without rows starts below what some other class is sure to score."""
    assured = (points[:, 0] + np.minimum(points[:, 1:], 0).sum(axis=1))[has_rows].max()
    return np.where(has_rows | (len(points) == 2), points[:, 0], np.minimum(points[:, 0], assured - 1))
