"""The Kora miner: each class's sufficient conjunctions as rules of one point, and notices of what is left."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import reduce
from itertools import islice

import numpy as np

from kora_dsl import limits
from kora_dsl.diagnostics import KoraError, name_list, quoted_list
from kora_dsl.ir import Condition, Entropy, KoraMethod, Rule
from kora_dsl.ir.regions import box_of
from kora_dsl.language.printer import format_length
from kora_dsl.mining.grading import TRIES_OF_A_LEARNED_CUT, grade_features
from kora_dsl.mining.kora.conditions import Conditions, Conjunction
from kora_dsl.mining.kora.cover import cover
from kora_dsl.mining.kora.goal import Goal, goals
from kora_dsl.mining.kora.layout import Integers
from kora_dsl.mining.kora.search import Search, conjunction_of
from kora_dsl.mining.kora.size import refuse_before_grading
from kora_dsl.mining.task import Mined, Task
from kora_dsl.runner import Advance, Runner
from kora_dsl.vote import Mask

_SIGNIFICANCE = 0.01


def mine(task: Task) -> Mined:
    spec, method, reporter = task.spec, task.spec.method, task.runner.reporter
    assert isinstance(method, KoraMethod)
    refuse_before_grading(task, method)
    cuts = grade_features(task, Entropy())
    conditions = Conditions(task, method, cuts)
    rules = [_with_points(rule) for rule in spec.rules]
    without_rules: dict[str, list[str]] = defaultdict(list)
    uncovered: dict[str, Integers] = {}
    remedies = []
    with reporter.stage("Searching", len(spec.classes)) as progress:
        for goal in goals(task, method):
            room = limits.RULES - len(spec.always) - len(rules)
            chosen, left = _choose(goal, conditions, room, task.runner, progress)
            rules += [Rule("", conditions.spell(each), ((goal.label, 1),)) for each in chosen]
            if not chosen and not goal.covered:
                without_rules[_why_no_rule(goal, conditions)].append(goal.label)
            elif len(left):
                uncovered[goal.label] = left
                is_full = method.select == "cover" and len(chosen) == method.per_class
                remedies.append("raise `per_class`" if is_full else _to_loosen(goal))
    for reason, labels in without_rules.items():
        reporter.notice(f"no rule qualifies for {quoted_list(labels)}: {reason}")
    if uncovered:
        reporter.notice(f"{_listed(task, uncovered)}; to cover more, {', or '.join(dict.fromkeys(remedies))}")
    if method.select == "cover" and _is_like_chance(task, rules[len(spec.rules) :], len(conditions)):
        reporter.notice(
            "found no pattern: chance alone gives rules like these, so do not rely on them for new rows; "
            "more rows, or fewer features, may show one"
        )
    return Mined(tuple(rules), cuts)


def _with_points(rule: Rule) -> Rule:
    points = tuple((label, 1 if points is None else points) for label, points in rule.points)
    return replace(rule, points=points)


def _choose(
    goal: Goal, conditions: Conditions, room: int, runner: Runner, progress: Advance
) -> tuple[list[Conjunction], Integers]:
    """The class's conjunctions, and its rows that no rule then covers. Adds 1 to the progress."""
    is_left = np.zeros(len(conditions.by_row), np.bool_)
    is_left[goal.own.rows] = True
    for rows in goal.covered:
        is_left &= ~rows
    if not len(goal.own.rows) or not len(conditions):
        progress(1)
        return [], np.flatnonzero(is_left)
    method, search = conditions.method, Search(goal, conditions, runner)
    if method.select == "cover":
        chosen = list(islice(cover(goal, search, method.per_class, progress), room + 1))
        cause, hint = f"`per_class {method.per_class}` gives", "lower `per_class`"
    else:
        chosen = list(islice(_all_unwritten(search, conditions, progress), room + 1))
        chosen.sort(key=lambda conjunction: (len(conjunction), conjunction))
        cause = "`select all` finds"
        hint = "raise `support`, lower `length` or `errors`, or use `select cover`"
    if len(chosen) > room:
        raise KoraError(f"{cause} more than the limit of {limits.RULES:,} rules", hint=hint)
    if chosen:
        is_left[search.in_table(reduce(np.bitwise_or, map(search.rows_of, chosen)))] = False
    return chosen, np.flatnonzero(is_left)


def _all_unwritten(search: Search, conditions: Conditions, progress: Advance) -> Iterator[Conjunction]:
    """Every sufficient conjunction but those of the spec's rules, however it spells them."""

    def meaning(spelled: Iterable[Condition]) -> frozenset[object]:
        return frozenset(box_of(spelled, conditions.spec.feature_named).items())

    written = {meaning(rule.conditions) for rule in conditions.spec.rules}
    for found in search.run(progress):
        for conjunction in map(conjunction_of, found.tolist()):
            if not written or meaning(conditions.spell(conjunction)) not in written:
                yield conjunction


def _why_no_rule(goal: Goal, conditions: Conditions) -> str:
    method, spec = conditions.method, conditions.spec
    if not len(goal.own.rows):
        return "the class has no training rows"
    if not len(conditions):
        return "no feature gives a condition; try `grades quantiles(4)`"
    if not conditions.count(method.length[0]):
        return f"the features give no conjunction of {format_length(method)}; lower `length`"
    if goal.support > goal.own.units.sum():
        return f"the rows of the class count for only {goal.evidence:,.6g}; lower `support`"
    allowed = " that `forbid` and `monotone` allow" if spec.forbid or spec.monotone else ""
    support = f"at least {method.support.of(goal.evidence):,.6g}" if goal.support > 1 else "any"
    return (
        f"no conjunction of {format_length(method)}{allowed} holds on {support} of the class's rows and on at"
        f" most {float(goal.errors * goal.foreign.unit):,.6g} of the others; {_to_loosen(goal)}"
    )


def _listed(task: Task, uncovered: Mapping[str, Integers]) -> str:
    rows, observations = np.sort(np.concatenate(list(uncovered.values()))), task.observations
    counts = observations.in_table_order(observations.counts)
    sizes = {label: round(counts[left].sum()) for label, left in uncovered.items()}
    total = sum(sizes.values())
    text = f"{total:,} {'row is' if total == 1 else 'rows are'} left uncovered by the rules: "
    text += name_list([f'{size:,} of "{label}"' for label, size in sizes.items()])
    if task.table.ids is not None:
        return f"{text} (ids {name_list(task.table.ids[rows].tolist())})"
    # Only if the table's rows are the source's: none merged, none left out, and no windows.
    if task.table.weights is None and observations.unit == 1 and not (task.spec.weight or task.spec.window):
        return f"{text} (rows {name_list((rows + 1).tolist())})"
    return text


def _to_loosen(goal: Goal) -> str:
    return f"{'lower `support`, or ' * (goal.support > 1)}raise `errors` or `length`"


def _is_like_chance(task: Task, rules: Iterable[Rule], listed: int) -> bool:
    """Do all rules, and all their conditions, fail a G-test that a perfect one would pass?

    Bonferroni's correction is for the `listed` conditions, and those that grading or `features` dropped.
    """
    spec, evidence = task.spec, task.observations.in_table_order(task.observations.evidence())
    tests = (TRIES_OF_A_LEARNED_CUT if f.kind.is_numeric else len(f.values) or 1 for f in spec.features)
    tried, is_testable = max(listed, 2 * sum(tests)), False

    def passes(is_own: Mask, inside: Mask, length: int) -> bool:
        cells = np.bincount(2 * is_own + inside, evidence, 4)
        expected = np.outer(cells[::2] + cells[1::2], cells[:2] + cells[2:]).ravel() / cells.sum()
        half_g = sum(cell * math.log(cell / mean) for cell, mean in zip(cells, expected, strict=True) if cell)
        return bool(half_g > math.log(math.comb(tried, length) * (len(spec.classes) - 1) / _SIGNIFICANCE))

    for rule in rules:
        is_own = task.labels == spec.class_codes[rule.favoured[0]]
        parts = *((condition,) for condition in rule.conditions), rule.conditions
        if any(passes(is_own, task.fires(part), len(part)) for part in parts):
            return False
        is_testable = is_testable or passes(is_own, is_own, 1)
    return is_testable
