"""Tells a rule that marks a pattern from the best of many rules on noise, and says why none was found."""

from __future__ import annotations

import math

import numpy as np

from kora_dsl.mining.bits import unpack
from kora_dsl.mining.weighted.conjunctions import Conjunction
from kora_dsl.mining.weighted.problem import Problem

_SURPRISE = 6.0  # noise passes about once in e to this power times
_ROWS_PER_SURPRISE = 8  # a tiny table could never be that surprising
_NO_BETTER = "no rule does better than chance would on these rows"
_MAY_HELP = "more rows, other features or a greater `length` may show one"
NO_PATTERN = f"found no pattern: {_NO_BETTER}, so do not rely on the mined rules; {_MAY_HELP}"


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
    surprise = (
        ratio - (half_freedom - 1) * math.log(ratio) + math.lgamma(half_freedom)
    )  # of chi-square's tail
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
