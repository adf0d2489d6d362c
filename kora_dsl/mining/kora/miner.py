"""The Kora miner: from a task to each class's sufficient conjunctions, as rules of one point."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from kora_dsl import limits
from kora_dsl.ir import Entropy, KoraMethod, Rule
from kora_dsl.mining.bits import unpack
from kora_dsl.mining.grading import grade_features
from kora_dsl.mining.kora import messages
from kora_dsl.mining.kora.blocks import Integers, empty_bitsets, intersections
from kora_dsl.mining.kora.conditions import Conditions, list_conditions
from kora_dsl.mining.kora.cover import cover
from kora_dsl.mining.kora.goal import Goal, goal_for
from kora_dsl.mining.kora.search import Search
from kora_dsl.mining.kora.size import refuse_before_grading, state_size
from kora_dsl.mining.kora.space import space_for
from kora_dsl.mining.kora.state import Conjunction, conjunction_of
from kora_dsl.mining.kora.transpose import transposed
from kora_dsl.mining.kora.written import Written
from kora_dsl.mining.task import Mined, Task
from kora_dsl.runner import Advance

_RULES_AT_ONCE = 32


def mine(task: Task) -> Mined:
    spec, method = task.spec, task.spec.method
    assert isinstance(method, KoraMethod)
    refuse_before_grading(task, method)
    cuts = grade_features(task, Entropy())
    conditions = list_conditions(spec, method, cuts, task.table)
    state_size(task, conditions)
    miner = _Miner(task, conditions)
    with task.runner.reporter.stage("Searching", len(spec.classes)) as progress:
        for code in range(len(spec.classes)):
            miner.add_class(goal_for(task, method, code), progress)
    for notice in messages.no_rules(miner.reasons_for_no_rule):
        task.runner.reporter.notice(notice)
    if miner.uncovered:
        task.runner.reporter.notice(messages.uncovered(task, method, miner.uncovered))
    return Mined(tuple(miner.rules), cuts)


class _Miner:
    """Gathers the rules, and what they leave undone, one class at a time."""

    def __init__(self, task: Task, conditions: Conditions) -> None:
        self.rules = [_with_points(rule) for rule in task.spec.rules]
        self.reasons_for_no_rule: dict[str, str] = {}
        self.uncovered: list[messages.Uncovered] = []
        self._conditions, self._method = conditions, conditions.method
        self._by_row = conditions.by_row(task.table)
        self._written = Written(task.spec, task.table)
        self._search = Search(range(self._method.length[0], self._method.length[1] + 1), task.runner)

    def add_class(self, goal: Goal, progress: Advance) -> None:
        """Adds 1 to the progress."""
        chosen = self._choose(goal, progress)
        self.rules += [Rule("", self._conditions.spell(each), ((goal.label, 1),)) for each in chosen]
        if not chosen and not self._written.covering(goal):
            self.reasons_for_no_rule[goal.label] = messages.why_no_rule(goal, self._conditions)
        elif len(rows := self._rows_left(goal, chosen)):
            is_full = self._method.select == "cover" and len(chosen) == self._method.per_class
            self.uncovered.append(messages.Uncovered(goal.label, rows, is_full))

    def _choose(self, goal: Goal, progress: Advance) -> list[Conjunction]:
        if not len(goal.own.indices) or not len(self._conditions):
            progress(1)
            return []
        is_cover = self._method.select == "cover"
        room = limits.RULES - len(self._conditions.spec.always) - len(self.rules)
        chosen = list(islice((self._cover if is_cover else self._all)(goal, progress), room + 1))
        if len(chosen) > room:
            raise messages.too_many_rules(self._method)
        return chosen if is_cover else sorted(chosen, key=lambda each: (len(each), each))

    def _cover(self, goal: Goal, progress: Advance) -> Iterator[Conjunction]:
        wanted = self._method.per_class
        conjunctions = cover(
            goal,
            self._conditions,
            self._by_row,
            self._written,
            self._search,
            lambda done: progress(done / wanted),
        )
        for attempt in range(1, wanted + 1):
            if (conjunction := next(conjunctions, None)) is None:
                progress(1 - attempt / wanted)
                return
            yield conjunction

    def _all(self, goal: Goal, progress: Advance) -> Iterator[Conjunction]:
        space = self._search.prepare(space_for(goal, self._conditions, self._by_row))
        for found in self._search.run(space, progress=progress):
            for conjunction in map(conjunction_of, found.tolist()):
                if not self._written.has(self._conditions.spell(conjunction)):
                    yield conjunction

    def _rows_left(self, goal: Goal, chosen: list[Conjunction]) -> Integers:
        left = goal.own.indices
        for rows in self._written.covering(goal):
            left = left[~rows[left]]
        by_condition = transposed(self._by_row, left, len(self._conditions))
        (covered,) = empty_bitsets(1, len(left))
        for start in range(0, len(chosen), _RULES_AT_ONCE):
            covered |= np.bitwise_or.reduce(
                intersections(by_condition, chosen[start : start + _RULES_AT_ONCE])
            )
        return left[~unpack(covered)[: len(left)]]


def _with_points(rule: Rule) -> Rule:
    points = tuple((label, 1 if points is None else points) for label, points in rule.points)
    return replace(rule, points=points)
