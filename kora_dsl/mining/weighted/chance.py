"""Tells a pattern from the best of many rules on noise, and says why none was found."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from kora_dsl.mining.bits import unpack
from kora_dsl.mining.weighted.arrays import Floats
from kora_dsl.mining.weighted.conjunctions import Conjunction
from kora_dsl.mining.weighted.problem import Problem
from kora_dsl.table.observations import Observations

_SURPRISE = 6.0  # noise passes about once in e to this power times
_ROWS_PER_SURPRISE = 8  # a tiny table could never be that surprising
_STRETCHES_IN_ERA = 6
_SECOND_LOOK = 0.25  # in standard errors: two tests pass noise more often than one
_NO_BETTER = "no rule does better than chance would on these rows"
_MAY_HELP = "more rows, other features or a greater `length` may show one"
NO_PATTERN = f"found no pattern: {_NO_BETTER}, so do not rely on the mined rules; {_MAY_HELP}"


def standard_errors(rows: Observations, values: Floats) -> float:
    """How far the sum of a value for each row lies above 0."""
    return float(values.sum() / math.sqrt(rows.sum_of_squares(values) + 1e-300))


def skill_of(rows: Observations, savings: Floats, changes: Iterable[tuple[Floats, Floats]]) -> float:
    """The evidence, in standard errors, that rules help on held-out rows, where they saved so much error.

    Each cluster has its own luck, which can hide that. So it also counts if, within clusters, the rules raise
    the true classes. `changes` has each fold's held-out weights, and what the rules add to the probabilities.
    """
    if (clusters := rows.clusters) is None:
        return standard_errors(rows, savings)
    raised = np.zeros(len(rows))
    for weights, added in changes:
        means = np.array([np.bincount(clusters, weights * column) for column in added.T])
        means = means / (np.bincount(clusters, weights) + 1e-300)
        raised += weights * (added[np.arange(len(rows)), rows.labels] - means[rows.labels, clusters]).round(
            12
        )
    if rows.groups is not None:
        return max(standard_errors(rows, savings), standard_errors(rows, raised) - _SECOND_LOOK)
    # Two things that drift go together for long, even if they have nothing to do with each other.
    eras = replace(rows, stretches=clusters // _STRETCHES_IN_ERA)
    return max(standard_errors(eras, savings), standard_errors(rows, raised) - 2 * _SECOND_LOOK)


def beats_chance(problem: Problem, conjunction: Conjunction) -> bool:
    """A likelihood-ratio test of the rule against the classes, corrected for all the rules of its length."""
    rows, space = problem.rows, problem.space
    weights = rows.evidence()
    cells = 2 * rows.labels + unpack(space.grid.cover(conjunction))[: len(rows)]
    observed = np.bincount(cells, weights, 2 * len(problem.task.spec.classes)).reshape(-1, 2)
    expected = observed.sum(axis=1, keepdims=True) * observed.sum(axis=0) / observed.sum()
    seen = observed > 0
    ratio = float((observed[seen] * np.log(observed[seen] / expected[seen])).sum())
    half_freedom = (np.count_nonzero(seen.any(axis=1)) - 1) / 2
    if half_freedom == 0 or ratio <= half_freedom:
        return False
    # Minus the log of chi-square's tail.
    surprise = ratio - (half_freedom - 1) * math.log(ratio) + math.lgamma(half_freedom)
    rivals = math.log(max(1, math.comb(space.grid.choices, len(conjunction))))
    return bool(surprise > rivals + min(_SURPRISE, weights.sum() / _ROWS_PER_SURPRISE))


def why_no_rule(problem: Problem) -> str:
    spec, space = problem.task.spec, problem.space
    usable = len(np.unique(space.grid.slots.features.repeat(2)[space.grid.slots.offered]))
    if problem.all_decided:
        reason = "the `always` rules decide every training row; narrow them to leave some to the vote"
    elif problem.budget < space.shortest:
        advice = "raise `budget` or lower `length`" if space.shortest > 1 else "raise `budget`"
        reason = (
            f"the budget leaves {problem.budget} comparisons, and a rule needs {space.shortest}; {advice}"
        )
    elif usable == 0:
        advice = "change `grades`" if problem.given_cuts else "add `features` that vary"
        reason = f"no feature tells any two rows apart; {advice}"
    elif usable < space.shortest:
        reason = (
            f"a rule must test {space.shortest} features, and only {usable} can be tested; lower `length`"
        )
    elif (support := round(space.support, 6)) > 1:
        return f"found no pattern that holds on {support:g} rows; lower `support`"
    elif spec.monotone or spec.forbid:
        return "found no pattern that `monotone` and `forbid` allow; loosen them"
    elif spec.all_rules:
        return f"found no pattern beyond the written rules; {_MAY_HELP}"
    else:
        return f"found no pattern: {_NO_BETTER}; {_MAY_HELP}"
    return f"no rule qualifies: {reason}"
