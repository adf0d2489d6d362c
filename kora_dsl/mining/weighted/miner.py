"""Mines `rules weighted`: the steps in their order."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from kora_dsl.ir import Condition
from kora_dsl.mining.task import Mined, Task
from kora_dsl.mining.weighted.backfit import revise, sharpen
from kora_dsl.mining.weighted.chance import beats_chance, independent_rows
from kora_dsl.mining.weighted.ensemble import FINE, Ensemble
from kora_dsl.mining.weighted.expert import given_rules, has_points, unit_for
from kora_dsl.mining.weighted.growth import Effort, Grower
from kora_dsl.mining.weighted.notices import NO_PATTERN, why_no_rule
from kora_dsl.mining.weighted.pilot import run_pilot
from kora_dsl.mining.weighted.points import MOST_POINTS
from kora_dsl.mining.weighted.problem import Problem, pose
from kora_dsl.mining.weighted.scorecard import scorecard
from kora_dsl.mining.weighted.wording import Wording
from kora_dsl.vote import fires

_EFFORT = Effort(beam=4, kept=4, least_sample=1000, sampled_share=1 / 8)
_REVISIONS = 2
_CLEAR_SKILL = 3.0  # in standard errors
_FEW_ROWS = 500
_UNPROVEN_RULES = 2


def mine(task: Task) -> Mined:
    with task.runner.reporter.stage("mining weighted rules", 3 + _REVISIONS) as advance:
        problem = pose(task)
        advance(1)
        given = given_rules(task, problem.rows, None)
        ridge, skill = run_pilot(problem, given, advance)
        unit = None
        if any(map(has_points, task.spec.rules)):
            unit = unit_for(task.spec, _grown(problem, ridge, None, lambda done: None), given)
        ensemble = _grown(problem, ridge, unit, advance)
    patterned = skill > _CLEAR_SKILL or any(beats_chance(problem, rule) for rule in ensemble.mined.values())
    if doubtful := bool(ensemble.mined) and not patterned:
        # A few rows cannot prove even a true pattern, so there the first rules stay.
        for column in list(ensemble.mined)[_UNPROVEN_RULES if independent_rows(problem) < _FEW_ROWS else 0 :]:
            ensemble.remove(column)
    wording = Wording(task, problem.space.grid, problem.rows.index, list(ensemble.mined.values()))
    conditions = {column: wording.conditions(rule) for column, rule in ensemble.mined.items()}
    if problem.is_thinned:
        ensemble, conditions = _on_all_rows(problem, ensemble, conditions, unit)
    ensemble.refit(FINE)
    mined = scorecard(problem, ensemble, conditions, unit)
    if doubtful:
        task.runner.reporter.notice(NO_PATTERN)
    elif len(mined.rules) == len(task.spec.rules):
        task.runner.reporter.notice(why_no_rule(problem))
    return replace(mined, cuts=wording.listed_cuts(mined.rules))


def _grown(problem: Problem, ridge: float, unit: float | None, advance: Callable[[float], None]) -> Ensemble:
    """Fill the budget, and then revise each rule and fill it again. `advance` hears of 1 for each such pass."""
    space, budget = problem.space, problem.budget
    given = given_rules(problem.task, problem.rows, unit)
    ensemble = Ensemble(problem.evidence(problem.rows), ridge, given, _reach(unit))
    grower = Grower(ensemble, space, _EFFORT)
    spent = 0
    while grower.grow(budget):
        advance((ensemble.cost - spent) / budget)
        spent = ensemble.cost
    advance(1 - spent / max(1, budget))
    for _ in range(_REVISIONS):
        columns = list(ensemble.mined)
        for column in columns:
            revise(ensemble, space, column, budget, grower.price)
            sharpen(ensemble, space, column)
            advance(1 / len(columns))
        ensemble.refit()
        while grower.grow(budget):
            pass
    return ensemble


def _on_all_rows(
    problem: Problem, sampled: Ensemble, conditions: Mapping[int, tuple[Condition, ...]], unit: float | None
) -> tuple[Ensemble, dict[int, tuple[Condition, ...]]]:
    """The rules that were found on a sample, ready to be fitted on every row, and their conditions by column."""
    task, rows = problem.task, problem.all_rows
    given = given_rules(task, rows, unit)
    ensemble = Ensemble(problem.evidence(rows), sampled.ridge, given, _reach(unit))
    sources, kept = list(range(1 + len(given))), {}
    for column, rule in sampled.mined.items():
        covered = fires(conditions[column], task.spec.feature_named, task.table)[rows.index]
        if rows.counts.sum(where=covered) >= problem.space.support:
            kept[ensemble.add(rule, covered, problem.space.sign(rule))] = conditions[column]
            sources.append(column)
    ensemble.points = np.ascontiguousarray(sampled.points[:, sources])
    return ensemble, kept


def _reach(unit: float | None) -> float:
    return np.inf if unit is None else MOST_POINTS * unit
