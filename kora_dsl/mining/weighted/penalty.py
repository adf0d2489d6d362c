"""The pilot: grows a model on part of the rows and tries it on the rest, above all to choose the penalty.

More rules need a heavier penalty. A large pilot would take long, so its penalty is scaled up to the budget.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.weighted.arrays import Floats, Unsigned
from kora_dsl.mining.weighted.calibration import calibrate
from kora_dsl.mining.weighted.chance import skill_of, standard_errors
from kora_dsl.mining.weighted.ensemble import Ensemble, WrittenRule
from kora_dsl.mining.weighted.grower import Effort, Grower
from kora_dsl.mining.weighted.newton import Precision
from kora_dsl.mining.weighted.problem import Problem, SearchSpace, Targets
from kora_dsl.runner import Advance

SMALL_BUDGET = 45
"""A model of up to this size is meant to be read, and its pilot is as large."""
LIGHT_RIDGE = 0.1

_FOLDS = 3
_SPENT_SHARE = 1 / 6  # of a large budget
_TRAINED_SHARE = 1 - 1 / _FOLDS
_EFFORT = Effort(beam=2, kept=6, least_sample=800, sampled_share=1 / 32, least_share=0.8)
_PRECISION = Precision(0.1, 0.03)
_ROWS_FOR_ONE_FOLD = 800  # outside the largest class
_FIRST_RIDGE, _MOST_RIDGE = 2.0, 1e4
_RIDGE_STEP = 3.0
_GROWTH = 0.75  # the best penalty goes with about this power of the budget
_MARGIN = 1.8  # with two classes, the real search, which is wider, finds more noise than the pilot's
_JOIN_LEAD = 0.5  # in standard errors
_ROWS_PER_COMPARISON = 3  # a short table runs out of rules before it fills a large budget
_PRIOR_ROWS = 50
_CONFIDENCES = 0.2, 1.5


class Findings(NamedTuple):
    ridge: float = LIGHT_RIDGE
    skill: float = 0.0
    """By how many standard errors the mined rules helped on rows that they had not seen."""
    significant_suffice: bool = False
    """Whether the rules that stood out from chance did better alone than the whole budget."""
    joins_pay: bool = True
    """Whether it helped to let other rules than those join features."""
    confidence: float = 1.0
    """For a scorecard: the factor on the scores that made its risks right on rows that it had not seen."""


_Forecast = list[tuple[Floats, Unsigned]]
"""For each fold: the probabilities of each cell, and each row's cell."""


class _Pilot:
    """An ensemble for each fold, all under one penalty."""

    def __init__(self, ensembles: list[Ensemble], space: SearchSpace, tested: list[Targets]) -> None:
        self.growers, self.tested = [Grower(ensemble, space, _EFFORT) for ensemble in ensembles], tested

    def grow(self, significant_only: bool, advance: Advance) -> None:
        for grower in self.growers:
            grower.grow(significant_only, advance)

    def forecast(self, ridge: float = _FIRST_RIDGE) -> _Forecast:
        """Refit under this penalty."""
        ensembles = [grower.ensemble for grower in self.growers]
        for ensemble in ensembles:
            if ridge != ensemble.ridge:
                ensemble.penalise(ridge)
                ensemble.refit(_PRECISION)
        return [(each.probabilities[:, : each.targets.class_count], each.cells.of_row) for each in ensembles]

    def errors(self, forecast: _Forecast) -> Floats:
        """Each row's Brier score, less 1, times the weight with which it was held out."""
        errors = np.zeros(1)
        for (probabilities, cells), (labels, _, weights, _, _) in zip(forecast, self.tested, strict=True):
            squares = np.einsum("gc,gc->g", probabilities, probabilities)
            errors = errors + weights * (squares[cells] - 2 * probabilities[cells, labels])
        return errors

    def tune(self) -> _Tuned:
        """Find the best penalty, by whole steps and then a parabola's top."""

        @cache
        def tried(step: int) -> _Tuned:
            forecast = self.forecast(ridge := _FIRST_RIDGE * _RIDGE_STEP**step)
            return _Tuned(self, ridge, forecast, self.errors(forecast))

        def error(step: int) -> float:
            return float(tried(step).errors.sum())

        best, way = 0, 1 if error(0) > error(1) else -1
        while LIGHT_RIDGE < tried(best).ridge < _MOST_RIDGE:
            if error(best + way) >= error(best):
                before, at, after = map(error, (best - 1, best, best + 1))
                peak = (before - after) / (2 * (before + after - 2 * at) + 1e-300)
                return tried(best)._replace(ridge=max(tried(best).ridge * _RIDGE_STEP**peak, LIGHT_RIDGE))
            best += way
        return tried(best)._replace(ridge=min(max(tried(best).ridge, LIGHT_RIDGE), _MOST_RIDGE))

    def confidence(self, forecast: _Forecast) -> float:
        """The calibration slope. Made-up rows bear the forecast out, so that a few cannot sway it."""
        probabilities, masses = np.concatenate([own for own, _ in forecast]), []
        for (own, cells), tested in zip(forecast, self.tested, strict=True):
            masses.append(np.bincount(2 * cells + tested.labels, tested.weights, own.size))
        seen = np.concatenate(masses).reshape(-1, 2)
        made_up = probabilities * seen.sum(axis=1, keepdims=True) * (_PRIOR_ROWS / seen.sum())
        return float(np.clip(calibrate(np.log(probabilities), seen + made_up)[0], *_CONFIDENCES))


class _Tuned(NamedTuple):
    pilot: _Pilot
    ridge: float
    forecast: _Forecast
    errors: Floats


def run_pilot(problem: Problem, written: Sequence[WrittenRule]) -> Findings:
    """With two classes, a model that is meant to be read has a rival that mostly keeps features apart."""
    task, rows, space = problem.task, problem.rows, problem.space
    sizes, is_binary = np.bincount(rows.labels), len(task.spec.classes) == 2
    is_long = sizes.sum() - sizes.max() > _ROWS_FOR_ONE_FOLD and rows.clusters is None
    folds = [fold for fold in rows.folds(_FOLDS)[: 1 if is_long else None] if fold.test.any()]
    trained, tested = ([Targets.of(task, rows, fold[part]) for fold in folds] for part in range(2))
    budget = problem.budget
    if not problem.is_scorecard:
        budget = min(budget, max(SMALL_BUDGET, int(_SPENT_SHARE * budget)))
    has_rival = is_binary and 0 < budget == problem.budget and space.shortest == 1 < space.longest
    ensembles = [Ensemble(targets, _FIRST_RIDGE, written, budget, np.inf) for targets in trained]
    space = space._replace(support=space.support * _TRAINED_SHARE)
    pilots = [first := _Pilot(ensembles, space, tested)]
    with task.runner.reporter.stage("Choosing the penalty", (1 + has_rival) * len(folds) * budget) as advance:
        bare = first.forecast()
        first.grow(True, advance)
        significant, has_significant = first.forecast(), any(each.mined for each in ensembles)
        if has_rival:
            copies = [each.with_rules(each.mined.values(), _FIRST_RIDGE, space) for each in ensembles]
            pilots.append(_Pilot(copies, space._replace(longest=1), tested))
        for pilot in pilots:
            pilot.grow(False, advance)
        results = [pilot.tune() for pilot in pilots]

    def skill_with(result: _Tuned) -> float:
        by_fold = zip(tested, result.forecast, bare, strict=True)
        changes = ((own.weights, now[cells] - then[old]) for own, (now, cells), (then, old) in by_fold)
        return skill_of(rows, first.errors(bare) - result.errors, changes)

    skill = max(0.0, *map(skill_with, results))
    best = results[0 if standard_errors(rows, results[-1].errors - results[0].errors) > _JOIN_LEAD else -1]
    if has_significant and first.errors(significant).sum() < best.errors.sum():
        confidence = first.confidence(significant) if problem.is_scorecard else 1
        return Findings(skill=skill, significant_suffice=True, confidence=confidence)
    ridge = best.ridge * (_MARGIN if is_binary else 1)
    confidence = first.confidence(best.pilot.forecast(ridge * _TRAINED_SHARE)) if problem.is_scorecard else 1
    ridge *= (
        max(1, min(problem.budget, space.rows / _ROWS_PER_COMPARISON) / budget) ** _GROWTH if budget else 1
    )
    # On a handful of rows the folds say nothing, and a heavy penalty would drown a plain pattern.
    ridge = min(ridge, float(rows.weights.sum()) ** 2 / 32)
    return Findings(ridge, skill, joins_pay=best.pilot is first, confidence=confidence)
