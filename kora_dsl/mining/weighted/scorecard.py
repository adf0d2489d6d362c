"""Turns a fitted ensemble into the rules, base points and scale of a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kora_dsl.ir import Condition, Rule
from kora_dsl.mining.task import Mined
from kora_dsl.mining.weighted.arrays import Indices
from kora_dsl.mining.weighted.ensemble import FINE, Ensemble
from kora_dsl.mining.weighted.expert import has_points, least_sizes
from kora_dsl.mining.weighted.newton import fit_points
from kora_dsl.mining.weighted.points import whole_points
from kora_dsl.mining.weighted.problem import Problem


def scorecard(
    problem: Problem, ensemble: Ensemble, conditions: Mapping[int, tuple[Condition, ...]], unit: float | None
) -> Mined:
    """`conditions` words the mined rules, by column. Rules whose points round to nothing are left out."""
    spec = problem.task.spec
    logits, unit = whole_points(ensemble, unit, least_sizes(spec, ensemble.points.shape))
    scale = float(f"{unit:.4g}")
    points = np.concatenate((np.maximum(-logits, 0), np.maximum(logits, 0))) if len(logits) == 1 else logits

    def awards(own: Indices) -> tuple[tuple[str, int], ...]:
        return tuple(
            (spec.classes[code], int(own[code])) for code in np.argsort(-own, kind="stable") if own[code]
        )

    written = [
        rule if has_points(rule) else replace(rule, points=awards(points[:, column]))
        for column, rule in enumerate(spec.rules, 1)
    ]
    mined = [
        Rule("", conditions[column], awards(points[:, column]))
        for column in _by_importance(ensemble, logits, list(conditions))
        if points[:, column].any()
    ]
    base = awards(_base(points, ensemble.evidence.class_totals() > 0))
    shift = _shift(problem, ensemble, logits * scale, scale) if spec.balance else ()
    return Mined((*written, *mined), {}, base, scale, shift)


def _by_importance(ensemble: Ensemble, points: Indices, columns: Sequence[int]) -> list[int]:
    """The rules that move the scores most from row to row come first."""
    firings = ensemble.firings
    sizes = firings.masses.sum(axis=1)
    shares = (
        np.bincount(firings.rules, np.repeat(sizes, np.diff(firings.starts)), points.shape[1]) / sizes.sum()
    )
    variances = shares * (1 - shares) * (points.astype(np.float64) ** 2).sum(axis=0)
    return sorted(columns, key=lambda column: -variances[column])


def _base(points: Indices, has_rows) -> Indices:
    """No rule can make a class without rows win, unless the expert's names it."""
    base = points[:, 0].copy()
    assured = (base + np.minimum(points[:, 1:], 0).sum(axis=1))[has_rows].max()
    base[~has_rows] = np.minimum(base[~has_rows], assured - 1)
    return base


def _shift(problem: Problem, ensemble: Ensemble, logits, scale: float) -> tuple[tuple[str, float], ...]:
    """The points to take off each class, so that the mean probabilities are the classes' real shares."""
    real = ensemble.firings._replace(masses=ensemble.firings.masses / problem.factors)
    moved, lowest, highest = logits.copy(), logits.copy(), logits.copy()
    lowest[:, 0], highest[:, 0] = -np.inf, np.inf
    fit_points(real, moved, ensemble.ridges, lowest, highest, FINE)
    shifts = np.zeros(len(problem.factors))
    shifts[-len(logits) :] = (logits[:, 0] - moved[:, 0]) / scale
    rounded = np.round(shifts - shifts.min(), 2).tolist()
    return tuple(
        (label, shift) for label, shift in zip(problem.task.spec.classes, rounded, strict=True) if shift
    )
