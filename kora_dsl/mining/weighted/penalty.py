"""Chooses the penalty on points, by growing a model on part of the rows and trying it on the rest.

More rules need a heavier penalty, and the penalty changes which rules are found. So the pilot grows in
stages, and after each it refits its points under other penalties and goes on with the best.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.weighted.arrays import Floats
from kora_dsl.mining.weighted.ensemble import Ensemble, WrittenRule
from kora_dsl.mining.weighted.evidence import FOLDS, held_out_shares
from kora_dsl.mining.weighted.expert import written_rules
from kora_dsl.mining.weighted.grower import Effort, Grower
from kora_dsl.mining.weighted.newton import Precision
from kora_dsl.mining.weighted.problem import Problem

SMALL_BUDGET = 45
"""Up to this, the pilot has one stage."""
_FIRST_BUDGET = 30
_EFFORT = Effort(beam=2, kept=4, least_sample=800, sampled_share=1 / 32, rules_per_extra=12)
_PRECISION = Precision(0.1, 0.03)
_ROWS_FOR_ONE_FOLD = 800  # outside the largest class
_FIRST_RIDGE = 2.0
_LEAST_RIDGE, _MOST_RIDGE = 0.1, 1e4
_RIDGE_STEP = 3.0
_MARGIN = 1.8  # with two classes, the real search, which is wider, finds more noise than the pilot's
_CLEAR_LEAD = 2.0  # in standard errors
_PLAIN_SKILL = 18  # where the pattern is this plain, the folds are precise, and any lead will do


class Findings(NamedTuple):
    ridge: float
    skill: float
    """By how many standard errors the mined rules helped on rows that they had not seen."""
    significant_suffice: bool
    """Whether the rules that stood out from chance did clearly better alone than the whole budget."""


class _Fold:
    def __init__(self, problem: Problem, written: Sequence[WrittenRule], shares: Floats) -> None:
        """Hold out these shares of the rows, and grow the significant rules on the rest."""
        targets = problem.targets(problem.rows)
        space = problem.space._replace(support=problem.space.support * (1 - 1 / FOLDS))
        self._ensemble = Ensemble(targets.part(1 - shares), _FIRST_RIDGE, written, problem.budget, np.inf)
        self._grower = Grower(self._ensemble, space, _EFFORT)
        self._held = np.flatnonzero(shares)
        self._labels, self._weights = targets.labels[self._held], (targets.weights * shares)[self._held]
        self._errors_without_rules = self._errors()
        while self._grower.grow(min(problem.budget, _FIRST_BUDGET), significant_only=True):
            pass
        self.significant_savings = self.savings(_FIRST_RIDGE)

    def grow(self, budget: int, ridge: float) -> None:
        self._penalise(ridge)
        while self._grower.grow(budget):
            pass

    def savings(self, ridge: float) -> Floats:
        """What the mined rules take off each held-out row's squared error, under this penalty."""
        self._penalise(ridge)
        return self._weights * (self._errors_without_rules - self._errors())

    def _penalise(self, ridge: float) -> None:
        if ridge != self._ensemble.ridge:
            self._ensemble.penalise(ridge)
            self._ensemble.refit(_PRECISION)

    def _errors(self) -> Floats:
        """Each held-out row's Brier score, less 1."""
        cells, probabilities = self._ensemble.cells.of_row[self._held], self._ensemble.probabilities
        errors: Floats = (
            np.einsum("gc,gc->g", probabilities, probabilities)[cells]
            - 2 * probabilities[cells, self._labels]
        )
        return errors


def run_pilot(problem: Problem) -> Findings:
    sizes = np.bincount(problem.rows.labels)
    count = 1 if sizes.sum() - sizes.max() > _ROWS_FOR_ONE_FOLD else FOLDS
    written, budgets = written_rules(problem.task, problem.rows, None), _stages(problem.budget)
    ridge, skill = _FIRST_RIDGE, 0.0
    with problem.task.runner.reporter.stage("Choosing the penalty", count * sum(budgets)) as advance:
        folds = [
            _Fold(problem, written, shares) for shares in held_out_shares(problem.rows, problem.draws)[:count]
        ]
        for stage, budget in enumerate(budgets):
            ridge *= budget / budgets[stage - 1] if stage else 1
            for fold in folds:
                fold.grow(budget, ridge)
                advance(budget)
            ridge, savings = _best_ridge(folds, ridge)
            skill = max(skill, _standard_errors(savings))
    lead = _standard_errors(np.concatenate([fold.significant_savings for fold in folds]) - savings)
    # On a handful of rows the folds say nothing, and a heavy penalty would drown a plain pattern.
    most = float(problem.rows.counts.sum() / problem.observation) ** 2 / 32
    ridge = min(ridge * (_MARGIN if len(problem.factors) == 2 else 1), most)
    return Findings(ridge, skill, lead > (0 if skill > _PLAIN_SKILL else _CLEAR_LEAD))


def _standard_errors(savings: Floats) -> float:
    return float(savings.sum() / math.sqrt((savings * savings).sum() + 1e-300))


def _stages(budget: int) -> list[int]:
    """Budgets that grow evenly from the first to this one, about threefold each time."""
    if budget <= SMALL_BUDGET:
        return [budget]
    steps = max(1, round(math.log(budget / _FIRST_BUDGET, 3)))
    return [round(_FIRST_BUDGET * (budget / _FIRST_BUDGET) ** (step / steps)) for step in range(steps + 1)]


def _best_ridge(folds: Sequence[_Fold], start: float) -> tuple[float, Floats]:
    """The penalty that saves most, by whole steps and then the top of a parabola, and the best savings."""
    saved: dict[int, Floats] = {}

    def total(step: int) -> float:
        if step not in saved:
            saved[step] = np.concatenate([fold.savings(start * _RIDGE_STEP**step) for fold in folds])
        return float(saved[step].sum())

    best, way = 0, 1 if total(0) < total(1) else -1
    while total(best + way) > total(best):
        best += way
        if not _LEAST_RIDGE < start * _RIDGE_STEP**best < _MOST_RIDGE:
            return _MOST_RIDGE if way > 0 else _LEAST_RIDGE, saved[best]
    before, at, after = total(best - 1), total(best), total(best + 1)
    peak = best + (after - before) / (2 * (2 * at - before - after) + 1e-300)
    return min(max(start * _RIDGE_STEP**peak, _LEAST_RIDGE), _MOST_RIDGE), saved[best]
