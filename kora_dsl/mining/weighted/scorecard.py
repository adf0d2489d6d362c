"""Turns an ensemble into the rules, base points and scale of a model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kora_dsl.ir import Rule
from kora_dsl.mining.task import Mined
from kora_dsl.mining.weighted.arrays import Floats, Indices, Mask
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.expert import least_sizes
from kora_dsl.mining.weighted.points import whole_points
from kora_dsl.mining.weighted.problem import Problem
from kora_dsl.mining.weighted.wording import Wording


def scorecard(problem: Problem, ensemble: Ensemble, wording: Wording, unit: float | None) -> Mined:
    """Mined rules whose points round to nothing are left out."""
    spec = problem.task.spec
    logits, unit = whole_points(ensemble, unit, least_sizes(spec, ensemble.points.shape))
    scale = float(f"{unit:.4g}")
    points = np.concatenate((np.maximum(-logits, 0), np.maximum(logits, 0))) if len(logits) == 1 else logits
    points[:, 0] = _base(points, ensemble.evidence.class_totals() > 0)
    awards = [
        tuple(
            sorted(
                ((label, own) for label, own in zip(spec.classes, line, strict=True) if own),
                key=lambda award: -award[1],
            )
        )
        for line in points.T.tolist()
    ]
    written = [
        rule if rule.has_points else replace(rule, points=awards[number])
        for number, rule in enumerate(spec.rules, 1)
    ]
    importances = _importances(ensemble, logits)
    mined = [
        Rule("", wording.conditions(ensemble.mined[number]), awards[number])
        for number in sorted(ensemble.mined, key=lambda number: -importances[number])
        if awards[number]
    ]
    shift = _shift(problem, ensemble, logits, scale) if spec.balance else ()
    return Mined((*written, *mined), {}, awards[0], scale, shift)


def _importances(ensemble: Ensemble, points: Indices) -> Floats:
    """For each rule: the variance, from row to row, of what it adds to the scores."""
    _, starts, rules, _, sizes = ensemble.firings
    shares = np.bincount(rules, np.repeat(sizes, np.diff(starts)), ensemble.size) / sizes.sum()
    variances: Floats = shares * (1 - shares) * (points.astype(np.float64) ** 2).sum(axis=0)
    return variances


def _base(points: Indices, has_rows: Mask) -> Indices:
    """A class without rows starts below what some other class is sure to score."""
    assured = (points[:, 0] + np.minimum(points[:, 1:], 0).sum(axis=1))[has_rows].max()
    return np.where(has_rows | (len(points) == 2), points[:, 0], np.minimum(points[:, 0], assured - 1))


def _shift(
    problem: Problem, ensemble: Ensemble, points: Indices, scale: float
) -> tuple[tuple[str, float], ...]:
    """The points to take off each class, so that the mean probabilities are the classes' real shares."""
    shifts, logits = np.zeros(len(problem.factors)), points.astype(np.float64) * scale
    shifts[-len(logits) :] = (logits[:, 0] - ensemble.base_for(logits, 1 / problem.factors)) / scale
    rounded = np.round(shifts - shifts.min(), 2).tolist()
    return tuple((label, own) for label, own in zip(problem.task.spec.classes, rounded, strict=True) if own)
