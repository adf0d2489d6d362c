"""Chooses the features for `features N`, by recursive elimination.

Taking the first N that rules happen to test would favour those that are strong alone over those that serve
well together. So grow a quick model on all, drop the least needed, and grow again, until few enough are left.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

import numpy as np

from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.expert import written_rules
from kora_dsl.mining.weighted.grower import Effort, Grower
from kora_dsl.mining.weighted.problem import Problem, Targets

_EFFORT = Effort(beam=4, kept=4, least_sample=1500, sampled_share=1 / 16, least_share=0.8)
_RIDGE = 4.0
_MOST_BUDGET, _BUDGET_PER_FEATURE = 60, 4  # the greater holds; a larger model would add only noise
_KEPT_SHARE = 0.7  # twins share their credit, so they must not go at once


def with_few_features(problem: Problem) -> Problem:
    """The same, with only as many features allowed as the spec's cap. The written rules' count too."""
    spec, space = problem.task.spec, problem.space
    assert spec.method is not None
    names = np.array([feature.name for feature in space.grid.features])
    if spec.method.features is None or len(set(names)) <= spec.method.features:
        return problem
    room = spec.method.features - len(spec.used_names)
    budget = min(problem.budget, max(_MOST_BUDGET, _BUDGET_PER_FEATURE * spec.method.features))
    targets, written = Targets.of(problem.task, problem.rows), written_rules(problem, problem.rows, None)
    with problem.task.runner.reporter.stage("Choosing the features", 1) as advance:
        while True:
            grower = Grower(Ensemble(targets, _RIDGE, written, budget, np.inf), space, _EFFORT)
            grower.grow(False, lambda _: advance(0))
            ranked = [
                name for name in _by_need(grower.ensemble, names.tolist()) if name not in spec.used_names
            ]
            kept = ranked[: max(room, int(_KEPT_SHARE * len(ranked)))]
            space = space._replace(allowed=space.allowed & np.isin(names, [*kept, *spec.used_names]))
            if len(kept) <= room:
                advance(1)
                return replace(problem, space=space)


def _by_need(ensemble: Ensemble, names: list[str]) -> list[str]:
    """The tested features, by how far the objective would rise without their rules: p' inverse(cov(p)) p."""
    rules_on: dict[str, set[int]] = defaultdict(set)
    for number, rule in ensemble.mined.items():
        for comparison in rule:
            rules_on[names[comparison.feature]].add(number)
    covariances = np.linalg.inv(ensemble.hessians())

    def need(name: str) -> float:
        own = sorted(rules_on[name])
        points = ensemble.points[:, own, None]
        return float((points * np.linalg.solve(covariances[:, own][:, :, own], points)).sum())

    return sorted(rules_on, key=need, reverse=True)
