"""The Kora miner: from a task to each class's sufficient conjunctions, as rules of one point."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from kora_dsl import limits
from kora_dsl.ir import Entropy, KoraMethod, Rule
from kora_dsl.ir.regions import box_of
from kora_dsl.mining.grading import grade_features
from kora_dsl.mining.kora import messages
from kora_dsl.mining.kora.blocks import Bitsets
from kora_dsl.mining.kora.conditions import Conditions, list_conditions
from kora_dsl.mining.kora.cover import Mask, cover, rows_of
from kora_dsl.mining.kora.goal import Goal, goal_for
from kora_dsl.mining.kora.search import Progress, Search
from kora_dsl.mining.kora.space import space_for
from kora_dsl.mining.task import Mined, Task
from kora_dsl.vote import fires

Conjunction = tuple[int, ...]


def mine(task: Task) -> Mined:
    spec, method = task.spec, task.spec.method
    assert isinstance(method, KoraMethod)
    cuts = grade_features(task, Entropy())
    conditions = list_conditions(spec, method, cuts, task.table)
    messages.state_size(task, method, conditions)
    given = {
        _with_points(rule): fires(rule.conditions, spec.feature_named, task.table) for rule in spec.rules
    }
    selection = _Selection(task, method, conditions, conditions.by_row(task.table), given)
    rules, notices = list(given), []
    with task.runner.reporter.stage("Searching", len(spec.classes)) as progress:
        for code in range(len(spec.classes)):
            goal = goal_for(task, method, code)
            chosen = selection.choose(goal, limits.RULES - len(spec.always) - len(rules), progress)
            rules += [selection.rule(goal, conjunction) for conjunction in chosen]
            notices += selection.shortcomings(goal, chosen)
    for notice in notices:
        task.runner.reporter.notice(notice)
    return Mined(tuple(rules), cuts)


def _with_points(rule: Rule) -> Rule:
    return replace(
        rule, points=tuple((label, 1 if points is None else points) for label, points in rule.points)
    )


@dataclass(frozen=True, eq=False)
class _Selection:
    task: Task
    method: KoraMethod
    conditions: Conditions
    by_row: Bitsets
    given: dict[Rule, Mask]
    """The spec's own rules, and the rows that they fire on."""

    def choose(self, goal: Goal, room: int, progress: Progress) -> list[Conjunction]:
        """The class's conjunctions, of which the model has room for so many. It adds 1 to the progress."""
        if not len(goal.own.indices) or not len(self.conditions):
            progress(1)
            return []
        shortest, longest = self.method.length
        search = Search(range(shortest, longest + 1), self.task.runner)
        is_cover = self.method.select == "cover"
        chosen = list(islice((self._cover if is_cover else self._all)(goal, search, progress), room + 1))
        if len(chosen) > room:
            raise messages.too_many_rules(f"per_class {self.method.per_class}" if is_cover else "select all")
        return chosen if is_cover else sorted(chosen, key=lambda conjunction: (len(conjunction), conjunction))

    def rule(self, goal: Goal, conjunction: Conjunction) -> Rule:
        return Rule("", tuple(self.conditions.listed[index] for index in conjunction), ((goal.label, 1),))

    def shortcomings(self, goal: Goal, chosen: list[Conjunction]) -> Iterator[str]:
        covering = self._covering(goal)
        if not chosen and not covering:
            yield messages.no_rule(goal, self.method, self.conditions)
            return
        left = goal.own.indices
        for rows in covering:
            left = left[~rows[left]]
        rows_left = self.by_row[left]
        for conjunction in chosen:
            if len(rows_left):
                rows_left = rows_left[~rows_of(conjunction, rows_left)]
        if len(rows_left):
            is_full = self.method.select == "cover" and len(chosen) == self.method.per_class
            yield messages.uncovered(goal, len(rows_left), is_full)

    def _cover(self, goal: Goal, search: Search, progress: Progress) -> Iterator[Conjunction]:
        wanted, foreign = self.method.per_class, goal.foreign
        superiors = [
            rows for rows in self.given.values() if foreign.units @ rows[foreign.indices] <= goal.errors
        ]
        space = space_for(goal, self.conditions, self.by_row, self.method.length[0])
        conjunctions = cover(
            goal,
            space,
            self.by_row,
            search,
            self._covering(goal),
            superiors,
            lambda done: progress(done / wanted),
        )
        taken = 0
        for conjunction in islice(conjunctions, wanted):
            taken += 1
            yield conjunction
        progress(max(0, wanted - taken - 1) / wanted)

    def _all(self, goal: Goal, search: Search, progress: Progress) -> Iterator[Conjunction]:
        features = self.task.spec.feature_named
        written = {frozenset(box_of(rule.conditions, features).items()) for rule in self.given}
        for found in search.run(space_for(goal, self.conditions, self.by_row), progress=progress):
            for padded in found.conjunctions.tolist():
                conjunction = tuple(member for member in padded if member >= 0)
                conditions = (self.conditions.listed[member] for member in conjunction)
                if not written or frozenset(box_of(conditions, features).items()) not in written:
                    yield conjunction

    def _covering(self, goal: Goal) -> list[Mask]:
        """The rows of each written rule that votes for the class."""
        return [rows for rule, rows in self.given.items() if (dict(rule.points).get(goal.label) or 0) > 0]
