"""Takes an ensemble from no rules to a full budget, under the right penalty."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.mining.weighted.backfit import revise
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.expert import given_rules, has_points, unit_for
from kora_dsl.mining.weighted.growth import Effort, Grower
from kora_dsl.mining.weighted.pilot import run_pilot
from kora_dsl.mining.weighted.points import MOST_POINTS
from kora_dsl.mining.weighted.problem import Problem
from kora_dsl.mining.weighted.rows import Rows

_EFFORT = Effort(beam=3, kept=8, least_sample=1000, sampled_share=1 / 8, rules_per_extra=16)
_LIGHT_RIDGE = 0.25
_SURE_SHARE = 0.6  # of the budget
_CLEAN_SHARE = 0.15  # of the loss
_SMALL_BUDGET = 45
_SURE_RULES = 5
_CLEAR_SKILL = 3.0  # in standard errors


class Grown(NamedTuple):
    ensemble: Ensemble
    unit: float | None
    """The logit that a point stands for, where the expert's points have settled it."""
    proven: bool
    """Whether growing it has shown that the table holds a pattern."""


def grow_ensemble(problem: Problem) -> Grown:
    """Where rules that stand out from chance fill most of the budget, or leave almost no loss to a small
    one, a light penalty will do.

    Elsewhere the later rules will be partly noise, and a pilot must find how far to shrink them.
    """
    grower = _grower(problem, _LIGHT_RIDGE, None)
    _fill(problem, grower, problem.space.chance_gain)
    proven = len(grower.ensemble.mined) >= _SURE_RULES
    if not _leaves_little_to_chance(grower.ensemble, problem.budget):
        ridge, skill = run_pilot(problem)
        grower, proven = _grower(problem, ridge, None), skill > _CLEAR_SKILL
    _finish(problem, grower)
    unit = None
    if any(map(has_points, problem.task.spec.rules)):
        unit = unit_for(problem.task.spec, grower.ensemble, given_rules(problem.task, problem.rows, None))
        grower = _grower(problem, grower.ensemble.ridge, unit)
        _finish(problem, grower)
    return Grown(grower.ensemble, unit, proven)


def bare_ensemble(problem: Problem, rows: Rows, ridge: float, unit: float | None) -> Ensemble:
    """The base and the expert's rules, fitted on these rows."""
    reach = np.inf if unit is None else MOST_POINTS * unit
    return Ensemble(
        problem.evidence(rows), ridge, given_rules(problem.task, rows, unit), problem.budget, reach
    )


def _leaves_little_to_chance(ensemble: Ensemble, budget: int) -> bool:
    clean = ensemble.fit.objective < _CLEAN_SHARE * ensemble.bare_objective
    return ensemble.cost >= _SURE_SHARE * budget or (clean and budget <= _SMALL_BUDGET)


def _grower(problem: Problem, ridge: float, unit: float | None) -> Grower:
    return Grower(bare_ensemble(problem, problem.rows, ridge, unit), problem.space, _EFFORT)


def _fill(problem: Problem, grower: Grower, least_worth: float = 0.0) -> None:
    ensemble, spent = grower.ensemble, 0
    if ensemble.cost < problem.budget:
        with problem.task.runner.reporter.stage("adding rules", problem.budget) as advance:
            while grower.grow(problem.budget, least_worth):
                advance(ensemble.cost - spent)
                spent = ensemble.cost


def _finish(problem: Problem, grower: Grower) -> None:
    """Fill the budget, revise each rule, and spend whatever that frees."""
    ensemble = grower.ensemble
    _fill(problem, grower)
    with problem.task.runner.reporter.stage("revising rules", len(ensemble.mined)) as advance:
        for number in list(ensemble.mined):
            revise(ensemble, problem.space, number, problem.budget, grower.price)
            advance(1)
    ensemble.refit()
    _fill(problem, grower)
