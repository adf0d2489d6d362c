"""Chooses the penalty on points, by growing a model on part of the rows and trying it on the rest.

More rules need a heavier penalty, and the penalty changes which rules are found. So the pilot grows in
stages, and after each it refits its points under other penalties and goes on with the best.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.weighted.arrays import Floats
from kora_dsl.mining.weighted.ensemble import Ensemble, GivenRule, Precision
from kora_dsl.mining.weighted.evidence import FOLDS, held_out_shares
from kora_dsl.mining.weighted.expert import given_rules
from kora_dsl.mining.weighted.growth import Effort, Grower
from kora_dsl.mining.weighted.problem import Problem

_EFFORT = Effort(beam=2, kept=4, least_sample=800, sampled_share=1 / 32, rules_per_extra=4)
_PRECISION = Precision(0.1, 0.03)
_ROWS_FOR_ONE_FOLD = 2000
_FIRST_BUDGET = 30
_FIRST_RIDGE = 2.0
_LEAST_RIDGE, _MOST_RIDGE = 0.1, 1e4
_RIDGE_STEP = 3.0
_MARGIN = 1.5  # the real search is wider than the pilot's, and finds more noise


class Findings(NamedTuple):
    ridge: float
    skill: float
    """By how many standard errors the mined rules helped on rows that they had not seen."""


class _Fold:
    def __init__(self, problem: Problem, given: Sequence[GivenRule], shares: Floats) -> None:
        """`shares` of the rows are held out."""
        evidence = problem.evidence(problem.rows)
        space = replace(problem.space, support=problem.space.support * (1 - 1 / FOLDS))
        self._ensemble = Ensemble(evidence.part(1 - shares), _FIRST_RIDGE, given, problem.budget, np.inf)
        self._grower = Grower(self._ensemble, space, _EFFORT)
        self._held = np.flatnonzero(shares)
        self._labels, self._weights = evidence.labels[self._held], (evidence.weights * shares)[self._held]
        self._errors_without_rules = self._errors()

    def grow(self, budget: int, ridge: float) -> None:
        if ridge != self._ensemble.ridge:
            self._refit(ridge)
        while self._grower.grow(budget):
            pass

    def savings(self, ridge: float) -> Floats:
        """What the mined rules take off each held-out row's squared error, under this penalty."""
        self._refit(ridge)
        return self._weights * (self._errors_without_rules - self._errors())

    def _refit(self, ridge: float) -> None:
        self._ensemble.penalise(ridge)
        self._ensemble.refit(_PRECISION)

    def _errors(self) -> Floats:
        """Each held-out row's Brier score, less 1."""
        groups, chances = self._ensemble.firings.groups[self._held], self._ensemble.chances
        errors: Floats = np.einsum("gc,gc->g", chances, chances)[groups] - 2 * chances[groups, self._labels]
        return errors


def run_pilot(problem: Problem) -> Findings:
    given = given_rules(problem.task, problem.rows, None)
    count = 1 if len(problem.rows) > _ROWS_FOR_ONE_FOLD else FOLDS
    folds = [_Fold(problem, given, shares) for shares in held_out_shares(problem.rows, problem.draws)[:count]]
    budgets = _stages(problem.budget)
    ridge, skill = _FIRST_RIDGE, 0.0
    with problem.task.runner.reporter.stage("choosing the penalty", count * sum(budgets)) as advance:
        for stage, budget in enumerate(budgets):
            ridge *= budget / budgets[stage - 1] if stage else 1
            for fold in folds:
                fold.grow(budget, ridge)
                advance(budget)
            ridge, own_skill = _best_ridge(folds, ridge)
            skill = max(skill, own_skill)
    # On a handful of rows the folds say nothing, and a heavy penalty would drown a plain pattern.
    most = (problem.rows.counts.sum() / problem.observation) ** 2 / 32
    return Findings(float(min(ridge * _MARGIN, most)), skill)


def _stages(budget: int) -> list[int]:
    """Budgets that grow evenly from the first to this one, about threefold each time."""
    if budget <= 1.5 * _FIRST_BUDGET:
        return [budget]
    steps = max(1, round(math.log(budget / _FIRST_BUDGET, 3)))
    return [round(_FIRST_BUDGET * (budget / _FIRST_BUDGET) ** (step / steps)) for step in range(steps + 1)]


def _best_ridge(folds: Sequence[_Fold], start: float) -> Findings:
    """Climb by whole steps to the penalty that saves most, and then take the top of a parabola."""
    saved: dict[int, Floats] = {}

    def total(step: int) -> float:
        if step not in saved:
            saved[step] = np.concatenate([fold.savings(start * _RIDGE_STEP**step) for fold in folds])
        return float(saved[step].sum())

    best, way = 0, 1 if total(0) < total(1) else -1
    while (inside := _LEAST_RIDGE < start * _RIDGE_STEP**best < _MOST_RIDGE) and total(best + way) > total(
        best
    ):
        best += way
    peak = float(best)
    if inside and (bend := total(best - 1) + total(best + 1) - 2 * total(best)) < 0:
        peak += (total(best - 1) - total(best + 1)) / (2 * bend)
    skill = total(best) / math.sqrt((saved[best] ** 2).sum() + 1e-300)
    return Findings(min(max(start * _RIDGE_STEP**peak, 1.01 * _LEAST_RIDGE), 0.99 * _MOST_RIDGE), skill)
