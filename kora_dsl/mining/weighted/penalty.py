"""The pilot: grows a model on part of the rows and tries it on the rest, above all to choose the penalty.

More rules need a heavier penalty, and the penalty changes which rules are found. So the pilot grows in
stages, and after each it refits its points under other penalties and goes on with the best.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.weighted.arrays import Floats, Unsigned
from kora_dsl.mining.weighted.calibration import calibrate
from kora_dsl.mining.weighted.chance import skill_of, standard_errors
from kora_dsl.mining.weighted.ensemble import Ensemble, WrittenRule
from kora_dsl.mining.weighted.grower import LARGE_BUDGET, Effort, Grower
from kora_dsl.mining.weighted.newton import Precision
from kora_dsl.mining.weighted.problem import Problem, Targets
from kora_dsl.runner import Advance
from kora_dsl.table.observations import Fold, Observations

SMALL_BUDGET = 45
"""Up to this, the pilot has one stage."""
LIGHT_RIDGE = 0.1

_FOLDS = 3
_TRAINED_SHARE = 1 - 1 / _FOLDS
_FIRST_BUDGET = 30
_EFFORT = Effort(beam=2, kept=4, least_sample=800, sampled_share=1 / 32)
_PRECISION = Precision(0.1, 0.03)
_ROWS_FOR_ONE_FOLD = 800  # outside the largest class
_FIRST_RIDGE, _MOST_RIDGE = 2.0, 1e4
_RIDGE_STEP = 3.0
_MARGIN = 1.8  # with two classes, the real search, which is wider, finds more noise than the pilot's
_CLEAR_LEAD, _JOIN_LEAD = 2.0, 0.5  # in standard errors
_PLAIN_SKILL = 18  # where the pattern is this plain, the folds are precise, and any lead will do
_PRIOR_ROWS = 50
_CONFIDENCES = 0.2, 1.5


class Findings(NamedTuple):
    ridge: float = LIGHT_RIDGE
    skill: float = 0.0
    """By how many standard errors the mined rules helped on rows that they had not seen."""
    significant_suffice: bool = False
    """Whether the rules that stood out from chance did clearly better alone than the whole budget."""
    joins_pay: bool = True
    """Whether it helped to let other rules than those join features."""
    confidence: float = 1.0
    """For a scorecard: the factor on the scores that made its risks right on rows that it had not seen."""


class _Forecast(NamedTuple):
    """The probabilities of each cell, and each row's cell."""

    probabilities: Floats
    of_row: Unsigned


class _Trial:
    def __init__(self, problem: Problem, written: Sequence[WrittenRule], fold: Fold, joins: bool) -> None:
        """Grow the significant rules on the fold's training rows."""
        targets, self.tested = (Targets.of(problem.task, problem.rows, shares) for shares in fold)
        space = problem.space._replace(support=problem.space.support * _TRAINED_SHARE)
        self._ensemble = Ensemble(targets, _FIRST_RIDGE, written, problem.budget, np.inf)
        self._grower = Grower(self._ensemble, space, _EFFORT)
        self.bare = self.forecast(_FIRST_RIDGE)
        self._bare_errors = self._errors(self.bare)
        while self._grower.grow(min(problem.budget, _FIRST_BUDGET), significant_only=True):
            pass
        self.significant, self.has_significant = self.forecast(_FIRST_RIDGE), bool(self._ensemble.mined)
        if not joins:
            self._grower.space = space._replace(longest=1)

    def grow(self, budget: int, ridge: float, advance: Advance) -> None:
        self.forecast(ridge)
        spent = self._ensemble.cost
        while self._grower.grow(budget):
            advance(self._ensemble.cost - spent)
            spent = self._ensemble.cost

    def forecast(self, ridge: float) -> _Forecast:
        """Refit under this penalty."""
        ensemble = self._ensemble
        if ridge != ensemble.ridge:
            ensemble.penalise(ridge)
            ensemble.refit(_PRECISION)
        return _Forecast(ensemble.probabilities[:, : ensemble.targets.class_count], ensemble.cells.of_row)

    def savings(self, forecast: _Forecast) -> Floats:
        """What the mined rules take off each held-out row's squared error."""
        return self.tested.weights * (self._bare_errors - self._errors(forecast))

    def _errors(self, forecast: _Forecast) -> Floats:
        """Each row's Brier score, less 1."""
        probabilities, cells = forecast
        squares: Floats = np.einsum("gc,gc->g", probabilities, probabilities)
        return squares[cells] - 2 * probabilities[cells, self.tested.labels]


class _Pilot:
    """A trial on each fold, all under one penalty."""

    def __init__(self, trials: list[_Trial]) -> None:
        self.trials, self.ridge = trials, _FIRST_RIDGE

    def grow(self, budget: int, factor: float, advance: Advance) -> None:
        """Grow under this many times the penalty. Then find the best, by whole steps and a parabola's top."""
        start, tried = self.ridge * factor, dict[int, list[_Forecast]]()
        for trial in self.trials:
            trial.grow(budget, start, advance)

        @cache
        def total(step: int) -> float:
            tried[step] = [trial.forecast(start * _RIDGE_STEP**step) for trial in self.trials]
            return float(self.savings(tried[step]).sum())

        best, way = 0, 1 if total(0) < total(1) else -1
        while total(best + way) > total(best):
            best += way
            if not LIGHT_RIDGE < start * _RIDGE_STEP**best < _MOST_RIDGE:
                peak = float(best)
                break
        else:
            before, at, after = total(best - 1), total(best), total(best + 1)
            peak = best + (after - before) / (2 * (2 * at - before - after) + 1e-300)
        self.ridge = min(max(start * _RIDGE_STEP**peak, LIGHT_RIDGE), _MOST_RIDGE)
        self.forecasts = tried[best]
        self.saved = self.savings(self.forecasts)

    def savings(self, forecasts: Sequence[_Forecast]) -> Floats:
        return sum(map(_Trial.savings, self.trials, forecasts), np.zeros(1))

    def skill(self, rows: Observations) -> float:
        changes = (
            (
                trial.tested.weights,
                now.probabilities[now.of_row] - trial.bare.probabilities[trial.bare.of_row],
            )
            for trial, now in zip(self.trials, self.forecasts, strict=True)
        )
        return skill_of(rows, self.saved, changes)

    def confidence(self, forecasts: Sequence[_Forecast]) -> float:
        """The calibration slope. Made-up rows bear the forecasts out, so that a few cannot sway it."""
        probabilities, masses = np.concatenate([each.probabilities for each in forecasts]), []
        for trial, (own, cells) in zip(self.trials, forecasts, strict=True):
            masses.append(np.bincount(2 * cells + trial.tested.labels, trial.tested.weights, own.size))
        seen = np.concatenate(masses).reshape(-1, 2)
        made_up = probabilities * seen.sum(axis=1, keepdims=True) * (_PRIOR_ROWS / seen.sum())
        return float(np.clip(calibrate(np.log(probabilities), seen + made_up)[0], *_CONFIDENCES))


def run_pilot(problem: Problem, written: Sequence[WrittenRule]) -> Findings:
    """With two classes, a model that is meant to be read has a rival that mostly keeps features apart."""
    rows, space, budgets = problem.rows, problem.space, _stages(problem.budget)
    sizes, is_binary = np.bincount(rows.labels), len(problem.task.spec.classes) == 2
    is_long = sizes.sum() - sizes.max() > _ROWS_FOR_ONE_FOLD and rows.clusters is None
    folds, skill = [fold for fold in rows.folds(_FOLDS)[: 1 if is_long else None] if fold.test.any()], 0.0
    is_read = is_binary and (0 < problem.budget <= SMALL_BUDGET or problem.is_scorecard)
    kinds = (True, False) if is_read and space.shortest == 1 < space.longest else (True,)
    with problem.task.runner.reporter.stage(
        "Choosing the penalty", len(kinds) * len(folds) * budgets[-1]
    ) as advance:
        pilots = [_Pilot([_Trial(problem, written, fold, joins) for fold in folds]) for joins in kinds]
        for before, budget in pairwise([budgets[0], *budgets]):
            for pilot in pilots:
                pilot.grow(budget, budget / before if before else 1, advance)
                skill = max(skill, pilot.skill(rows))
    best = pilots[0 if standard_errors(rows, pilots[0].saved - pilots[-1].saved) > _JOIN_LEAD else -1]
    forecasts = [trial.significant for trial in best.trials]
    lead = standard_errors(rows, best.savings(forecasts) - best.saved)
    if any(trial.has_significant for trial in best.trials) and lead > (
        0 if skill > _PLAIN_SKILL else _CLEAR_LEAD
    ):
        findings = Findings(skill=skill, significant_suffice=True)
    else:
        ridge = best.ridge * (_MARGIN if is_binary else 1)
        if problem.is_scorecard:
            forecasts = [trial.forecast(ridge * _TRAINED_SHARE) for trial in best.trials]
        # On a handful of rows the folds say nothing, and a heavy penalty would drown a plain pattern.
        ridge = min(ridge * max(1, problem.budget / max(1, budgets[-1])), float(rows.weights.sum()) ** 2 / 32)
        findings = Findings(ridge, skill, joins_pay=best is pilots[0])
    return findings._replace(confidence=best.confidence(forecasts)) if problem.is_scorecard else findings


def _stages(budget: int) -> list[int]:
    """Budgets that grow evenly from the first to this one, about threefold each time.

    A large budget would take too long, so the penalty is extrapolated from the stage before.
    """
    if budget <= SMALL_BUDGET:
        return [budget]
    steps = max(1, round(math.log(budget / _FIRST_BUDGET, 3)))
    stages = [round(_FIRST_BUDGET * (budget / _FIRST_BUDGET) ** (step / steps)) for step in range(steps + 1)]
    return stages[:-1] if budget > LARGE_BUDGET else stages
