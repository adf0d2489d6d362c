"""Takes an ensemble from no rules to its full size, under the right penalty."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.mining.weighted.backfit import revise
from kora_dsl.mining.weighted.candidates import Effort
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.expert import given_rules, unit_for
from kora_dsl.mining.weighted.growth import Grower
from kora_dsl.mining.weighted.pilot import SMALL_BUDGET, run_pilot
from kora_dsl.mining.weighted.points import MOST_POINTS
from kora_dsl.mining.weighted.problem import Problem
from kora_dsl.mining.weighted.rows import Rows

_EFFORT = Effort(beam=6, kept=6, least_sample=2000, sampled_share=1 / 8, rules_per_extra=16)
_LIGHT_RIDGE, _HEAVY_RIDGE = 0.1, 10.0
_LARGE_BUDGET = 150
_SURE_SHARE = 0.4  # of the budget
_CLEAN_SHARE = 0.15  # of the loss
_RULES_THAT_PROVE = 5  # noise gives one sure rule now and then, but not this many
_CLEAR_SKILL = 2.5  # in standard errors


class Grown(NamedTuple):
    ensemble: Ensemble
    unit: float | None
    """The logit that a point stands for, where the expert's points have settled it."""
    proven: bool
    """Whether growing it has shown that the table holds a pattern."""


def grow_ensemble(problem: Problem) -> Grown:
    """First take the *sure* rules, those that stand out from chance, under a light penalty.

    If they leave room for many more, those would be partly noise, and a pilot must say how far to shrink
    them all, or that the sure ones suffice.
    """
    grower, sure_only = _grower(problem, _LIGHT_RIDGE, None), False
    _fill(problem, grower, sure_only=True)
    proven = len(grower.ensemble.mined) >= _RULES_THAT_PROVE
    if not _leaves_little_to_chance(grower, problem.budget):
        findings = run_pilot(problem)
        proven = findings.skill > _CLEAR_SKILL
        if not (sure_only := findings.sure_rules_suffice and bool(grower.ensemble.mined)):
            grower = _grower(problem, findings.ridge, None)
    _finish(problem, grower, sure_only)
    unit = None
    if any(rule.has_points for rule in problem.task.spec.rules):
        unit = unit_for(problem.task.spec, grower.ensemble, given_rules(problem.task, problem.rows, None))
        grower = _grower(problem, grower.ensemble.ridge, unit)
        _finish(problem, grower, sure_only)
    return Grown(grower.ensemble, unit, proven)


def bare_ensemble(problem: Problem, rows: Rows, ridge: float, unit: float | None) -> Ensemble:
    """The base and the expert's rules, fitted on these rows."""
    given, reach = given_rules(problem.task, rows, unit), np.inf if unit is None else MOST_POINTS * unit
    return Ensemble(problem.evidence(rows), ridge, given, problem.budget, reach)


def _grower(problem: Problem, ridge: float, unit: float | None) -> Grower:
    return Grower(bare_ensemble(problem, problem.rows, ridge, unit), problem.space, _EFFORT)


def _leaves_little_to_chance(grower: Grower, budget: int) -> bool:
    ensemble = grower.ensemble
    clean = ensemble.fit.objective < _CLEAN_SHARE * ensemble.bare_objective
    return grower.is_exact or ensemble.cost >= _SURE_SHARE * budget or (clean and budget <= SMALL_BUDGET)


def _fill(problem: Problem, grower: Grower, sure_only: bool) -> None:
    ensemble, spent = grower.ensemble, 0
    if ensemble.cost < problem.budget:
        with problem.task.runner.reporter.stage("Adding rules", problem.budget) as advance:
            going = True
            while going:
                going = grower.grow(problem.budget, sure_only)
                advance(ensemble.cost - spent)
                spent = ensemble.cost


def _revisions(budget: int, ridge: float) -> int:
    """Very many rules that are much shrunk act as an average, and revising each would only fit noise."""
    if budget <= SMALL_BUDGET:
        return 1
    return 0 if budget > _LARGE_BUDGET and ridge >= _HEAVY_RIDGE else 2


def _finish(problem: Problem, grower: Grower, sure_only: bool) -> None:
    """Fill the budget, revise each rule, and spend whatever that frees."""
    ensemble = grower.ensemble
    _fill(problem, grower, sure_only)
    price = grower.progress.price
    if sure_only or grower.is_exact:
        price = min(price, problem.space.chance_gain)
    for _ in range(_revisions(problem.budget, ensemble.ridge)):
        with problem.task.runner.reporter.stage("Revising rules", len(ensemble.mined)) as advance:
            for number in list(ensemble.mined):
                revise(ensemble, problem.space, number, problem.budget, price)
                advance(1)
        ensemble.refit()
        _fill(problem, grower, sure_only)
