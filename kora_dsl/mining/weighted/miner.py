"""Mines `rules weighted` and `rules scorecard`: the steps in their order."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.bits import as_bits
from kora_dsl.mining.task import Mined, Task
from kora_dsl.mining.weighted.chance import NO_PATTERN, beats_chance, why_no_rule
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.expert import unit_for, written_rules
from kora_dsl.mining.weighted.grower import LARGE_BUDGET, Effort, Grower
from kora_dsl.mining.weighted.penalty import LIGHT_RIDGE, SMALL_BUDGET, Findings, run_pilot
from kora_dsl.mining.weighted.points import with_points
from kora_dsl.mining.weighted.problem import Problem, Targets, pose
from kora_dsl.mining.weighted.ranking import better_ranking
from kora_dsl.mining.weighted.revise import revise
from kora_dsl.mining.weighted.scorecard import centre_bands, round_cuts
from kora_dsl.mining.weighted.selection import with_few_features
from kora_dsl.mining.weighted.wording import Wording
from kora_dsl.table.observations import Observations

_SIGNIFICANT_SHARE = 0.4  # of the budget
_CLEAN_SHARE = 0.15  # of the loss
_RULES_THAT_PROVE = 5  # noise gives one significant rule now and then, but not this many
_CLEAR_SKILL = 2.0  # in standard errors
_FEW_ROWS = 75  # outside the largest class
_UNPROVEN_RULES = 2


def mine(task: Task) -> Mined:
    problem = with_few_features(pose(task))
    ensemble, unit, proven, confidence = grow_ensemble(problem)
    rules = ensemble.mined.values()
    is_noise = bool(rules) and not proven and not any(beats_chance(problem, rule) for rule in rules)
    if is_noise:
        _discard_noise(problem, ensemble)
    texts = {}
    if problem.is_scorecard:
        texts = round_cuts(problem, ensemble)
        centre_bands(ensemble, problem.space)
    wording = Wording(problem, list(rules), texts)
    if problem.rows is not problem.all_rows:
        ensemble = _on_all_rows(problem, ensemble, wording, unit)
    conditions = {number: wording.conditions(rule) for number, rule in ensemble.mined.items()}
    mined = with_points(problem, ensemble, conditions, unit, confidence)
    if len(mined.rules) == len(task.spec.rules):
        task.runner.reporter.notice(why_no_rule(problem))
    elif is_noise:
        task.runner.reporter.notice(NO_PATTERN)
    return replace(mined, cuts=wording.listed_cuts(mined.rules))


def _discard_noise(problem: Problem, ensemble: Ensemble) -> None:
    """A few rows cannot prove even a true pattern, so there the first rules stay."""
    sizes = np.bincount(problem.rows.labels, problem.rows.counts)
    kept = _UNPROVEN_RULES if sizes.sum() - sizes.max() < _FEW_ROWS else 0
    for number in list(ensemble.mined)[kept:]:
        ensemble.remove(number)


def _on_all_rows(problem: Problem, sampled: Ensemble, wording: Wording, unit: float | None) -> Ensemble:
    """The rules that were found on a sample, ready to be fitted on every row."""
    task, rows = problem.task, problem.all_rows
    ensemble = bare_ensemble(problem, rows, sampled.ridge, unit)
    sources = list(range(ensemble.size))
    with task.runner.reporter.stage("Fitting on all rows", len(sampled.mined)) as advance:
        for number, rule in sampled.mined.items():
            covered = as_bits(task.fires(wording.conditions(rule))[rows.rows])
            if ensemble.targets.support(covered) >= problem.space.support and ensemble.add(
                rule, covered, problem.space
            ):
                sources.append(number)
            advance(1)
    ensemble.points[:] = sampled.points[:, sources]
    return ensemble


class Grown(NamedTuple):
    ensemble: Ensemble
    unit: float | None
    """The logit that a point stands for, where the expert's points have settled it."""
    proven: bool
    """Whether growing it has shown that the table holds a pattern."""
    confidence: float
    """As in `Findings`."""


def grow_ensemble(problem: Problem) -> Grown:
    """First take the *significant* rules, those that stand out from chance, under a light penalty.

    If they leave room for many more, those would be partly noise, and a pilot must say how far to shrink
    them all, or that the significant ones suffice.
    """
    given = problem.task.ridge
    grower = _grower(problem, given or LIGHT_RIDGE, None)
    _fill(problem, grower, significant_only=True)
    findings = Findings()
    proven = len(grower.ensemble.mined) >= _RULES_THAT_PROVE
    if given and not problem.is_scorecard:
        findings, proven = Findings(given, significant_suffice=True), True
    elif problem.is_scorecard or not _leaves_little_to_chance(grower, problem.budget):
        findings = run_pilot(problem, written_rules(problem, problem.rows, None))
        proven = findings.skill > _CLEAR_SKILL
        if not findings.significant_suffice:
            grower = _grower(problem, findings.ridge, None)
    _finish(problem, grower, findings)
    unit = None
    if any(rule.has_points for rule in problem.task.spec.rules):
        unit = unit_for(problem, grower.ensemble)
        grower = _grower(problem, grower.ensemble.ridge, unit)
        _finish(problem, grower, findings)
    ensemble = grower.ensemble
    if problem.is_scorecard and not grower.is_exact:
        ensemble = better_ranking(problem, ensemble)
    return Grown(ensemble, unit, proven, findings.confidence)


def bare_ensemble(problem: Problem, rows: Observations, ridge: float, unit: float | None) -> Ensemble:
    """The base and the expert's rules, fitted on these rows."""
    written = written_rules(problem, rows, unit)
    reach = np.inf if unit is None else problem.most_points * unit
    return Ensemble(Targets.of(problem.task, rows), ridge, written, problem.budget, reach)


def _grower(problem: Problem, ridge: float, unit: float | None) -> Grower:
    """The more rules, the more they make up for each other, so the less care each needs."""
    beam = 3 if problem.budget > LARGE_BUDGET else 6
    share = (SMALL_BUDGET / max(SMALL_BUDGET, problem.budget)) ** 0.5
    effort = Effort(beam, kept=6, least_sample=2000, sampled_share=1 / 8, least_share=share)
    return Grower(bare_ensemble(problem, problem.rows, ridge, unit), problem.space, effort)


def _leaves_little_to_chance(grower: Grower, budget: int) -> bool:
    ensemble = grower.ensemble
    is_clean = ensemble.fit.objective < _CLEAN_SHARE * ensemble.bare_objective and budget <= SMALL_BUDGET
    return grower.is_exact or is_clean or budget - ensemble.room >= _SIGNIFICANT_SHARE * budget


def _fill(problem: Problem, grower: Grower, significant_only: bool) -> None:
    if grower.ensemble.room:
        with problem.task.runner.reporter.stage("Adding rules", grower.ensemble.room) as advance:
            grower.grow(significant_only, advance)


def _finish(problem: Problem, grower: Grower, findings: Findings) -> None:
    """Fill the budget, revise each rule, and spend whatever that frees."""
    ensemble, significant_only = grower.ensemble, findings.significant_suffice
    if not findings.joins_pay:
        _fill(problem, grower, significant_only=True)
        grower.space = grower.space._replace(longest=1)
    _fill(problem, grower, significant_only)
    if problem.budget > LARGE_BUDGET or not findings.joins_pay:
        return  # such rules act as an average, and revising each would gain little
    price = grower.price
    if significant_only or grower.is_exact:
        price = min(price, problem.space.chance_gain)
    with problem.task.runner.reporter.stage("Revising rules", len(ensemble.mined)) as advance:
        for number in list(ensemble.mined):
            revise(ensemble, grower.space, number, price)
            advance(1)
    ensemble.refit()
    _fill(problem, grower, significant_only)
