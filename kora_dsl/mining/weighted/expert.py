"""The rules that the spec itself holds, as terms of the fit."""

from __future__ import annotations

import numpy as np

from kora_dsl.ir import Classifier, Rule
from kora_dsl.mining.weighted.arrays import Floats
from kora_dsl.mining.weighted.ensemble import Ensemble, WrittenRule
from kora_dsl.mining.weighted.problem import Problem
from kora_dsl.mining.weighted.rounding import FINEST_UNIT
from kora_dsl.table.observations import Observations

_COARSEST_UNIT = 0.5  # in logits


def written_points(spec: Classifier, rule: Rule) -> Floats:
    """By logit. A rule that leaves its points to training gives its class 1."""
    points = np.zeros(len(spec.classes))
    for label, own in rule.points:
        points[spec.class_codes[label]] += 1 if own is None else own
    return np.diff(points) if len(points) == 2 else points


def written_rules(problem: Problem, rows: Observations, unit: float | None) -> list[WrittenRule]:
    """Until the `unit` is known, written points are free to take any value."""
    task, rules = problem.task, []
    for rule in task.spec.rules:
        covered = task.fires(rule.conditions)[rows.rows]
        points = written_points(task.spec, rule)
        if not rule.has_points:
            reach = np.inf if unit is None else problem.most_points * unit
            lowest, highest = np.where(points < 0, -reach, 0), np.where(points > 0, reach, 0)
        elif unit is None:
            lowest, highest = np.where(points != 0, -np.inf, 0), np.where(points != 0, np.inf, 0)
        else:
            lowest = highest = points * unit
        rules.append(WrittenRule(covered, lowest, highest, points * (not rule.has_points)))
    return rules


def unit_for(problem: Problem, trial: Ensemble) -> float:
    """The logit that a point stands for, from a trial in which the written points were free.

    It is the one that brings them nearest to the trial's, as far as the other rules still fit the scale.
    """
    spec, most = problem.task.spec, problem.most_points
    agreement = size = 0.0
    others = np.abs(trial.points).max(axis=0)
    largest, others[0] = others[1:].max(), 0
    for column, rule in enumerate(spec.rules, 1):
        if rule.has_points:
            written, weight = written_points(spec, rule), trial.targets.weights[trial.fires(column)].sum()
            agreement += weight * (written * trial.points[:, column]).sum()
            size += weight * (written * written).sum()
            others[column] = 0
    if agreement <= 0:
        return float(max(largest / most, FINEST_UNIT))
    finest = others.max() / most
    coarsest = max(3 * finest, _COARSEST_UNIT) if finest else np.inf
    return float(np.clip(agreement / size, max(finest, FINEST_UNIT / most), coarsest))
