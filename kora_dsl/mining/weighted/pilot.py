"""Chooses the penalty on points, by growing a small model on part of the rows and trying it on the rest."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kora_dsl.mining.weighted.arrays import Floats
from kora_dsl.mining.weighted.ensemble import Ensemble, GivenRule
from kora_dsl.mining.weighted.evidence import FOLDS, held_out_shares
from kora_dsl.mining.weighted.growth import Effort, Grower
from kora_dsl.mining.weighted.problem import Problem

BUDGET = 30
_EFFORT = Effort(beam=2, kept=4, least_sample=800, sampled_share=1 / 32)
_GROWING_RIDGE = 2.0
_RIDGES = 0.125 * 4.0 ** np.arange(6)
_ENOUGH_ROWS = 2000
_A, _B = 1.5, 0.75


class Findings(NamedTuple):
    ridge: float
    skill: float
    """By how many standard errors the mined rules helped on rows that they had not seen."""


def run_pilot(problem: Problem, given: list[GivenRule], advance: Callable[[float], None]) -> Findings:
    """`advance` hears of 1 unit of work in all."""
    evidence, budget = problem.evidence(problem.rows), min(problem.budget, BUDGET)
    space = replace(problem.space, support=problem.space.support * (1 - 1 / FOLDS))
    folds = 1 if len(problem.rows) > _ENOUGH_ROWS else FOLDS
    savings, variances = np.zeros(len(_RIDGES)), np.full(len(_RIDGES), 1e-300)
    for shares in held_out_shares(problem.rows, problem.draws)[:folds]:
        ensemble = Ensemble(evidence.part(1 - shares), _GROWING_RIDGE, given, np.inf)
        held = np.flatnonzero(shares)
        weights, labels = evidence.weights[held] * shares[held], evidence.labels[held]
        before = _squared_errors(ensemble, held, labels)
        grower = Grower(ensemble, space, _EFFORT)
        while grower.grow(budget):
            pass
        for step, ensemble.ridge in enumerate(_RIDGES.tolist()):
            ensemble.refit()
            saved = weights * (before - _squared_errors(ensemble, held, labels))
            savings[step] += saved.sum()
            variances[step] += (saved * saved).sum()
        advance(1 / folds)
    ridge = _RIDGES[0] * 4 ** _peak(savings) * _A * max(1, problem.budget / BUDGET) ** _B
    # On a handful of rows the folds say nothing, and a heavy penalty would drown a plain pattern.
    ridge = min(ridge, evidence.weights.sum() ** 2 / 32)
    return Findings(float(ridge), float((savings / np.sqrt(variances))[savings.argmax()]))


def _squared_errors(ensemble: Ensemble, rows, labels) -> Floats:
    """Each row's Brier score, less a constant."""
    groups, chances = ensemble.firings.groups[rows], ensemble.chances
    errors: Floats = np.einsum("gc,gc->g", chances, chances)[groups] - 2 * chances[groups, labels]
    return errors


def _peak(values: Floats) -> float:
    """Where a parabola through the greatest value and its neighbours is highest, as a fractional index."""
    best = int(values.argmax())
    if best in (0, len(values) - 1):
        return best
    before, at, after = values[best - 1 : best + 2]
    return float(best + (before - after) / (2 * (before + after - 2 * at)))
