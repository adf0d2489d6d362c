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
    points = (
        np.concatenate((np.maximum(-logits, 0), np.maximum(logits, 0))) if len(logits) == 1 else logits.copy()
    )
    written = [
        rule
        if rule.has_points
        else replace(rule, points=_awards(classes, points[:, number]) or ((rule.points[0][0], 0),))
        for number, rule in enumerate(task.spec.rules, 1)
    ]
    importances = _importances(ensemble, logits)
    mined = [
        Rule("", conditions[number], _awards(classes, points[:, number]))
        for number in sorted(conditions, key=lambda number: -importances[number])
        if points[:, number].any()
    ]

    logits[:, 0] = 0
    scores, masses = ensemble.scores_with(logits.astype(np.float64)), ensemble.cells.masses[:, : len(classes)]
    if problem.is_scorecard:  # so few points are far from the fit, so find the scale that comes nearest to it
        nearest, _ = calibrate(
            scores, ensemble.probabilities[:, : len(classes)] * ensemble.cells.sizes[:, None]
        )
        unit = max(nearest, unit / 4) if np.ptp(scores[:, 1]) else unit
    scale = as_scale(unit * confidence)

    def base_for(masses: Floats) -> Floats:
        return calibrate(scores, masses, scale)[1] / scale

    result = Mined((*written, *mined), scale=scale)
    if problem.is_scorecard:
        base = base_for(masses)
        return as_scorecard(
            task, result, base, base_for(masses / task.class_factors) if task.spec.balance else base
        )
    points[:, 0] = _base(points, ensemble.targets.class_totals() > 0)
    shift = (
        as_shift(classes, points[:, 0] - base_for(masses / task.class_factors)) if task.spec.balance else ()
    )
    return replace(result, base=_awards(classes, points[:, 0]), shift=shift)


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
    _, starts, rules, _, sizes = ensemble.cells
    shares = np.bincount(rules, np.repeat(sizes, np.diff(starts)), ensemble.size) / sizes.sum()
    variances: Floats = shares * (1 - shares) * (points.astype(np.float64) ** 2).sum(axis=0)
    return variances


def _base(points: Indices, has_rows: Mask) -> Indices:
    """A class without rows starts below what some other class is sure to score."""
    assured = (points[:, 0] + np.minimum(points[:, 1:], 0).sum(axis=1))[has_rows].max()
    return np.where(has_rows | (len(points) == 2), points[:, 0], np.minimum(points[:, 0], assured - 1))
