"""Says why mining gave no rules, and what to change."""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.weighted.conjunctions import FEATURE_SHIFT, NOTHING
from kora_dsl.mining.weighted.problem import Problem

NO_PATTERN = (
    "found no pattern: no rule does better than chance would on these rows, so do not rely on this model. "
    "More rows, other features or a greater `length` may show one"
)


def why_no_rule(problem: Problem) -> str:
    spec, space = problem.task.spec, problem.space
    offered = space.grid.menu.comparisons
    usable = len(np.unique(offered[offered != NOTHING] >> FEATURE_SHIFT))
    if problem.budget == 0 and spec.always and spec.comparisons < problem.task.spec.method.budget:
        reason = "the `always` rules decide every training row; narrow them to leave some to the vote"
    elif problem.budget < space.shortest:
        reason = (
            f"the budget leaves {problem.budget} comparisons, and a rule needs {space.shortest}; "
            "raise `budget`" + " or lower `length`" * (space.shortest > 1)
        )
    elif usable == 0:
        advice = "change `grades`" if space.grid.given_cuts else "add `features` that vary"
        reason = f"no feature tells any two rows apart; {advice}"
    elif usable < space.shortest:
        reason = (
            f"a rule must test {space.shortest} features, and only {usable} can be tested; lower `length`"
        )
    elif space.support > 1:
        reason = f"found no pattern that holds on {space.support:g} rows; lower `support`"
    elif spec.all_rules:
        reason = "found no pattern beyond the written rules; a greater `length` may show one"
    elif spec.monotone or spec.forbid:
        reason = "found no pattern that `monotone` and `forbid` allow; loosen them"
    else:
        return NO_PATTERN
    return f"no rule qualifies: {reason}"
