"""`features N` for Kora and CORAL, by backward elimination: drop the weakest features, and mine again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import replace

import numpy as np

from kora_dsl.ir import Rule
from kora_dsl.mining.task import Mined, Task
from kora_dsl.runner import Advance, Reporter
from kora_dsl.vote import fires

_KEPT_SHARE = 0.7  # of the features in use, each round: one that is weak beside its twin may be strong alone


class _HeldNotices(Reporter):
    """Only the last round's notices describe the model."""

    def __init__(self, user: Reporter) -> None:
        self.messages: list[str] = []
        self._user = user

    def notice(self, message: str) -> None:
        self.messages.append(message)

    def forecast(self, message: str) -> None:
        self._user.forecast(message)

    def stage(self, label: str, total: float) -> AbstractContextManager[Advance]:
        return self._user.stage(label, total)


def within_feature_limit(mine: Callable[[Task], Mined], task: Task) -> Mined:
    """The features of the spec's own rules count, and always stay."""
    spec, reporter, runner = task.spec, task.runner.reporter, copy(task.runner)
    if spec.method is None or (limit := spec.method.features) is None:
        return mine(task)
    room = limit - len(spec.used_names)
    while True:
        runner.reporter = held = _HeldNotices(reporter)
        mined = mine(replace(task, runner=runner))
        ranked = _by_credit(task, mined.rules[len(spec.rules) :])
        if len(ranked) <= room:
            for message in held.messages:
                reporter.notice(message)
            return mined
        kept = spec.used_names.union(ranked[: max(room, int(_KEPT_SHARE * len(ranked)))])
        features = tuple(f if f.name in kept else replace(f, input_only=True) for f in spec.features)
        task = replace(task, spec=replace(spec, features=features))


def _by_credit(task: Task, rules: tuple[Rule, ...]) -> list[str]:
    """The features that only these rules test, the strongest first.

    Each class has one unit of credit. A row passes its share on to the rules that cover it, and they to
    their features.
    """
    observations, credit = task.observations, defaultdict[str, float](float)
    for code, label in enumerate(task.spec.classes):
        own = observations.of_class(code)
        table, own_rules = task.table.take(own.rows), [rule for rule in rules if label in rule.favoured]
        times = sum(fires(rule.conditions, task.spec.feature_named, table) for rule in own_rules)
        shares = own.weights / own.weights.sum() / np.maximum(times, 1)
        for rule in own_rules:
            tested = dict.fromkeys(condition.feature for condition in rule.conditions)
            earned = shares[fires(rule.conditions, task.spec.feature_named, table)].sum()
            for name in tested:
                credit[name] += earned / len(tested)
    names = [name for name in credit if name not in task.spec.used_names]
    return sorted(names, key=lambda name: -round(credit[name], 9))
