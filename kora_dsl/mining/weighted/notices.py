"""Says why mining gave no rules, and what to change."""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.weighted.conjunctions import FEATURE_SHIFT, NOTHING
from kora_dsl.mining.weighted.problem import Problem

_NO_BETTER = "no rule does better than chance would on these rows"
_MAY_HELP = "more rows, other features or a greater `length` may show one"
NO_PATTERN = f"found no pattern: {_NO_BETTER}, so do not rely on the mined rules; {_MAY_HELP}"


def why_no_rule(problem: Problem) -> str:
    spec, space = problem.task.spec, problem.space
    offered = space.grid.menu.comparisons
    usable = len(np.unique(offered[offered != NOTHING] >> FEATURE_SHIFT))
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
    elif (support := round(space.support * problem.observation, 6)) > 1:
        return f"found no pattern that holds on {support:g} rows; lower `support`"
    elif spec.monotone or spec.forbid:
        return "found no pattern that `monotone` and `forbid` allow; loosen them"
    elif spec.all_rules:
        return f"found no pattern beyond the written rules; {_MAY_HELP}"
    else:
        return f"found no pattern: {_NO_BETTER}; {_MAY_HELP}"
    return f"no rule qualifies: {reason}"
