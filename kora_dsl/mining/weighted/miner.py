"""Mines `rules weighted`: the steps in their order."""

from __future__ import annotations

from dataclasses import replace

from kora_dsl.mining.bits import as_bits
from kora_dsl.mining.task import Mined, Task
from kora_dsl.mining.weighted.chance import beats_chance, independent_weights
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.notices import NO_PATTERN, why_no_rule
from kora_dsl.mining.weighted.problem import Problem, pose
from kora_dsl.mining.weighted.scorecard import scorecard
from kora_dsl.mining.weighted.stages import bare_ensemble, grow_ensemble
from kora_dsl.mining.weighted.wording import Wording
from kora_dsl.vote import fires

_FEW_ROWS = 500
_UNPROVEN_RULES = 2


def mine(task: Task) -> Mined:
    problem = pose(task)
    ensemble, unit, proven = grow_ensemble(problem)
    rules = ensemble.mined.values()
    is_noise = bool(rules) and not proven and not any(beats_chance(problem, rule) for rule in rules)
    if is_noise:
        _discard_noise(problem, ensemble)
    wording = Wording(problem, list(rules))
    if problem.is_thinned:
        ensemble = _on_all_rows(problem, ensemble, wording, unit)
    mined = scorecard(problem, ensemble, wording, unit)
    if len(mined.rules) == len(task.spec.rules):
        task.runner.reporter.notice(why_no_rule(problem))
    elif is_noise:
        task.runner.reporter.notice(NO_PATTERN)
    return replace(mined, cuts=wording.listed_cuts(mined.rules))


def _discard_noise(problem: Problem, ensemble: Ensemble) -> None:
    """A few rows cannot prove even a true pattern, so there the first rules stay."""
    kept = _UNPROVEN_RULES if independent_weights(problem).sum() < _FEW_ROWS else 0
    for number in list(ensemble.mined)[kept:]:
        ensemble.remove(number)


def _on_all_rows(problem: Problem, sampled: Ensemble, wording: Wording, unit: float | None) -> Ensemble:
    """The rules that were found on a sample, ready to be fitted on every row."""
    task, rows = problem.task, problem.all_rows
    ensemble = bare_ensemble(problem, rows, sampled.ridge, unit)
    sources = list(range(ensemble.size))
    with task.runner.reporter.stage("Fitting on all rows", len(sampled.mined)) as advance:
        for number, rule in sampled.mined.items():
            covered = as_bits(
                fires(wording.conditions(rule), task.spec.feature_named, task.table)[rows.index]
            )
            if ensemble.add(rule, covered, problem.space):
                sources.append(number)
            advance(1)
    ensemble.points[:] = sampled.points[:, sources]
    return ensemble
