"""Chooses the penalty on points, by growing a model on part of the rows and trying it on the rest.

More rules need a heavier penalty, and the penalty changes which rules are found. So the pilot grows in
stages, and after each it refits its points under other penalties and goes on with the best.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.weighted.arrays import Floats
from kora_dsl.mining.weighted.calibration import calibrate
from kora_dsl.mining.weighted.ensemble import Ensemble, WrittenRule
from kora_dsl.mining.weighted.grower import Effort, Grower
from kora_dsl.mining.weighted.newton import Precision
from kora_dsl.mining.weighted.problem import Problem, Targets
from kora_dsl.runner import Advance
from kora_dsl.table.observations import Fold, Observations

SMALL_BUDGET = 45
"""Up to this, the pilot has one stage."""
_FOLDS = 3
_FIRST_BUDGET = 30
_EFFORT = Effort(beam=2, kept=4, least_sample=800, sampled_share=1 / 32, rules_per_extra=12)
_PRECISION = Precision(0.1, 0.03)
_ROWS_FOR_ONE_FOLD = 800  # outside the largest class
_FIRST_RIDGE = 2.0
_LEAST_RIDGE, _MOST_RIDGE = 0.1, 1e4
_RIDGE_STEP = 3.0
_LAST_STAGE_BUDGET = 150
_JOIN_LEAD = 0.5
_PRIOR_ROWS = 50
_CONFIDENCES = 0.2, 1.5
_MARGIN = 1.8  # with two classes, the real search, which is wider, finds more noise than the pilot's
_CLEAR_LEAD = 2.0  # in standard errors
_PLAIN_SKILL = 18  # where the pattern is this plain, the folds are precise, and any lead will do


class Findings(NamedTuple):
    ridge: float
    skill: float
    """By how many standard errors the mined rules helped on rows that they had not seen."""
    significant_suffice: bool
    """Whether the rules that stood out from chance did clearly better alone than the whole budget."""
    joins_pay: bool
    """Whether it helped to let further rules join features."""
    confidence: float
    """The factor on the scores that made the probabilities right on rows that they had not seen."""


class _Trial:
    def __init__(
        self, problem: Problem, written: Sequence[WrittenRule], fold: Fold, joins: bool = True
    ) -> None:
        """Grow the significant rules on the fold's training rows."""
        targets, tested = (Targets.of(problem.task, problem.rows, shares) for shares in fold)
        space = problem.space._replace(support=problem.space.support * (1 - 1 / _FOLDS))
        self._ensemble = Ensemble(targets, _FIRST_RIDGE, written, problem.budget, np.inf)
        self._grower = Grower(self._ensemble, space, _EFFORT)
        self._labels, self._weights = tested.labels, tested.weights
        self._errors_without_rules = self._errors()
        while self._grower.grow(min(problem.budget, _FIRST_BUDGET), significant_only=True):
            pass
        self.significant_savings = self.savings(_FIRST_RIDGE)
        self.significant_forecast = self.forecast(_FIRST_RIDGE)
        if not joins:
            self._grower.space = space._replace(longest=1)

    def grow(self, budget: int, ridge: float, advance: Advance) -> None:
        self._penalise(ridge)
        while self._grower.grow(budget):
            advance(0)

    def savings(self, ridge: float) -> Floats:
        """What the mined rules take off each held-out row's squared error, under this penalty."""
        self._penalise(ridge)
        return self._weights * (self._errors_without_rules - self._errors())

    def forecast(self, ridge: float) -> tuple[Floats, Floats]:
        """By cell and class: the probability under this penalty, and the held-out weight."""
        self._penalise(ridge)
        classes, cells = self._ensemble.targets.class_count, self._ensemble.cells
        masses = np.bincount(cells.of_row * classes + self._labels, self._weights, len(cells.sizes) * classes)
        return self._ensemble.probabilities[:, :classes], masses.reshape(-1, classes)

    def _penalise(self, ridge: float) -> None:
        if ridge != self._ensemble.ridge:
            self._ensemble.penalise(ridge)
            self._ensemble.refit(_PRECISION)

    def _errors(self) -> Floats:
        """Each row's Brier score, less 1."""
        cells, probabilities = self._ensemble.cells.of_row, self._ensemble.probabilities
        errors: Floats = (
            np.einsum("gc,gc->g", probabilities, probabilities)[cells]
            - 2 * probabilities[cells, self._labels]
        )
        return errors


class _Pilot:
    """A trial on each fold, all under one penalty."""

    def __init__(self, trials: list[_Trial]) -> None:
        self.trials, self.ridge = trials, _FIRST_RIDGE

    def grow(self, budget: int, factor: float, advance: Advance) -> None:
        """Grow under this many times the penalty, and then move to the best."""
        for trial in self.trials:
            trial.grow(budget, self.ridge * factor, advance)
        self.ridge, self.savings = _best_ridge(self.trials, self.ridge * factor)


def run_pilot(problem: Problem, written: Sequence[WrittenRule]) -> Findings:
    rows, space, budgets = problem.rows, problem.space, _stages(problem.budget)
    sizes, is_binary = np.bincount(rows.labels), len(problem.task.spec.classes) == 2
    is_long = sizes.sum() - sizes.max() > _ROWS_FOR_ONE_FOLD and rows.clusters is None
    folds, skill = rows.folds(_FOLDS)[: 1 if is_long else None], 0.0
    with problem.task.runner.reporter.stage("Choosing the penalty", sum(budgets)) as advance:
        free = _Pilot([_Trial(problem, written, fold) for fold in folds])
        additive = None
        if (
            is_binary
            and (problem.budget <= SMALL_BUDGET or problem.is_scorecard)
            and space.shortest == 1 < space.longest
        ):
            additive = _Pilot([_Trial(problem, written, fold, joins=False) for fold in folds])
        for before, budget in pairwise([budgets[0], *budgets]):
            for pilot in filter(None, (free, additive)):
                pilot.grow(budget, budget / before if before else 1, advance)
                skill = max(skill, _standard_errors(rows, pilot.savings))
            if additive and _standard_errors(rows, free.savings - additive.savings) > _JOIN_LEAD:
                additive = None
            advance(budget)
    best = additive or free
    lead = _standard_errors(rows, sum(trial.significant_savings for trial in best.trials) - best.savings)
    ridge = best.ridge * (_MARGIN if is_binary else 1)
    suffice = lead > (0 if skill > _PLAIN_SKILL else _CLEAR_LEAD)
    confidence = 1.0
    if problem.is_calibrated:
        forecasts = [
            trial.significant_forecast if suffice else trial.forecast(ridge) for trial in best.trials
        ]
        confidence = _confidence(*map(np.concatenate, zip(*forecasts, strict=True)))
    ridge *= problem.budget / budgets[-1] if budgets[-1] else 1
    # On a handful of rows the folds say nothing, and a heavy penalty would drown a plain pattern.
    ridge = min(ridge, float(rows.weights.sum()) ** 2 / 32)
    return Findings(ridge, skill, suffice, best is free, confidence)


def _confidence(probabilities: Floats, masses: Floats) -> float:
    """The calibration slope. Some made-up rows bear the probabilities out, so that a few cannot sway it."""
    sizes = masses.sum(axis=1, keepdims=True)
    slope, _ = calibrate(np.log(probabilities), masses + probabilities * sizes * (_PRIOR_ROWS / sizes.sum()))
    return float(np.clip(slope, *_CONFIDENCES))


def _standard_errors(rows: Observations, savings: Floats) -> float:
    return float(savings.sum() / math.sqrt(rows.sum_of_squares(savings) + 1e-300))


def _stages(budget: int) -> list[int]:
    """Budgets that grow evenly from the first to this one, about threefold each time."""
    if budget <= SMALL_BUDGET:
        return [budget]
    steps = max(1, round(math.log(budget / _FIRST_BUDGET, 3)))
    return [
        round(_FIRST_BUDGET * (budget / _FIRST_BUDGET) ** (step / steps))
        for step in range(steps + (budget <= _LAST_STAGE_BUDGET))
    ]


def _best_ridge(trials: Sequence[_Trial], start: float) -> tuple[float, Floats]:
    """The penalty that saves most, by whole steps and then the top of a parabola, and the best savings."""
    saved: dict[int, Floats] = {}

    def total(step: int) -> float:
        if step not in saved:
            saved[step] = np.sum([trial.savings(start * _RIDGE_STEP**step) for trial in trials], axis=0)
        return float(saved[step].sum())

    best, way = 0, 1 if total(0) < total(1) else -1
    while total(best + way) > total(best):
        best += way
        if not _LEAST_RIDGE < start * _RIDGE_STEP**best < _MOST_RIDGE:
            return _MOST_RIDGE if way > 0 else _LEAST_RIDGE, saved[best]
    before, at, after = total(best - 1), total(best), total(best + 1)
    peak = best + (after - before) / (2 * (2 * at - before - after) + 1e-300)
    return min(max(start * _RIDGE_STEP**peak, _LEAST_RIDGE), _MOST_RIDGE), saved[best]
