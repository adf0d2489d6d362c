"""A model as a list of steps, each a macro that C expands either into a table or into straight code."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from kora_dsl.codegen.c.interface import Field, Interface
from kora_dsl.codegen.c.keys import key_of
from kora_dsl.codegen.checks import Check, clauses_of
from kora_dsl.codegen.literals import c_comment
from kora_dsl.ir import Always, AnyRule, Classifier
from kora_dsl.ir.regions import domain, next_below
from kora_dsl.language.printer import format_rule

# A small award fits in one byte: five bits of points, and two of a class that closely follows the last.
_SMALL_POINTS = range(-16, 16)
_SMALL_REACH = 4


class Step(NamedTuple):
    macro: str
    arguments: tuple[str, ...]
    is_small: bool = False


class Section(NamedTuple):
    """A rule, or the steps that come before the first."""

    comment: str
    preparations: list[Step]
    tests: list[Step]
    results: list[Step]


def sections_of(model: Classifier, interface: Interface, *, shares_low: bool) -> Iterator[Section]:
    """A field is checked just before the first rule that tests it, so that straight code reads it once.

    A wide field that can only be a gap is checked first of all, while a call has no scores to save.
    """
    fields = [interface.fields[feature.name] for feature in model.needed_features]
    demands = {field.feature.name: _demands(field, model, shares_low) for field in fields}
    early = [
        step
        for field in fields
        if field.feature.name not in model.used_names
        or (field.storage.size >= 4 and not can_be_invalid(field))
        for step in demands.pop(field.feature.name)
    ]
    if early:
        yield Section("Required fields", early, [], [])
    yield _start(model, interface)
    for position, rule in enumerate(model.all_rules):
        first_uses = [step for condition in rule.conditions for step in demands.pop(condition.feature, ())]
        tests, results = list(_tests(rule, model, interface)), list(_results(rule, model, interface))
        yield Section(f"[{position}] {c_comment(format_rule(rule))}", first_uses, tests, results)


def can_be_invalid(field: Field) -> bool:
    """Can it hold a value that is neither in its range nor its mark for a gap?"""
    if field.storage.limits is None:
        return bool(field.members)
    low, high = domain(field.feature)
    return high - low < field.storage.limits[1] - field.storage.limits[0] - 1


def _start(model: Classifier, interface: Interface) -> Section:
    names = interface.classes.values()
    if model.vote.strongest:
        return Section("No rule has fired yet", [Step("START", (n, "KORA_NO_SCORE")) for n in names], [], [])
    bases = zip(names, model.base_scores, strict=True)
    return Section("Base points", [Step("START", (name, f"{base:+}")) for name, base in bases], [], [])


def _demands(field: Field, model: Classifier, shares_low: bool) -> list[Step]:
    # Under `otherwise best`, a gap in a required field changes no answer.
    is_required = field.feature.required and model.vote.otherwise != "best"
    place = field.storage.name, field.name
    if not can_be_invalid(field):
        return [Step("REQUIRE", place)] if is_required else []
    low, high = (key_of(field, limit) for limit in domain(field.feature))
    need = "REQUIRED" if is_required else "OPTIONAL"
    return [Step("LIMIT", (*place, need, "KORA_LOW_END" if shares_low else low, high))]


def _tests(rule: AnyRule, model: Classifier, interface: Interface) -> Iterator[Step]:
    joint = "IF"
    for clause in clauses_of(rule.conditions, model.feature_named):
        for check in clause:
            field = interface.fields[check.feature.name]
            for comparison, key in _comparisons(check, field):
                yield Step(joint, (field.storage.name, field.name, comparison, key))
                joint = "AND" if comparison == "DIFFERS" else "OR"
        joint = "AND"


def _comparisons(check: Check, field: Field) -> list[tuple[str, str]]:
    match check.operator:
        case "missing":
            return [("MISSING", "0")]
        case "present" | "never":
            greatest = key_of(field, domain(field.feature)[1])
            return [("AT_MOST" if check.operator == "present" else "ABOVE", greatest)]
        case "in" | "not in":
            comparison = "EQUALS" if check.operator == "in" else "DIFFERS"
            return [(comparison, key_of(field, value)) for value in check.values]
        case operator:
            (cut,) = check.values
            cut = next_below(field.feature.kind, cut) if operator in ("<", ">=") else cut
            return [("AT_MOST" if operator in ("<", "<=") else "ABOVE", key_of(field, cut))]


def _results(rule: AnyRule, model: Classifier, interface: Interface) -> Iterator[Step]:
    if isinstance(rule, Always):
        yield Step("DECIDE", (interface.classes[rule.label],))
        return
    codes, previous = model.class_codes, -1
    for label, points in sorted(rule.points, key=lambda award: codes[award[0]]):
        is_small = points in _SMALL_POINTS and codes[label] - previous <= _SMALL_REACH
        yield Step("GIVE", (interface.classes[label], f"{points:+}"), is_small)
        previous = codes[label]
