"""The Python target: one module for CPython and MicroPython."""

from __future__ import annotations

import keyword
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from kora_dsl.codegen.checks import Check, clauses_of
from kora_dsl.codegen.inputs import Input, gaps_of, spellings_of
from kora_dsl.codegen.literals import binary_fraction, python_string, shortest_repr, wrapped
from kora_dsl.codegen.names import Scope, short_words
from kora_dsl.codegen.rendering import Heading, render, template_text
from kora_dsl.ir import AnyRule, Classifier, Feature, Kind, Rule
from kora_dsl.ir.regions import domain
from kora_dsl.language.printer import format_feature, format_rule, format_vote
from kora_dsl.table.spelling import GAP_WORDS

_OWN_NAMES = {"row", "fired", "gap", "array", "type", "float", "int", "max", *keyword.kwlist}
"""What the function that holds the rules needs for itself."""

_EXACT_INTEGERS = 2**22
"""Below this, a whole number compares exactly with a float on every port of MicroPython."""


class _Input(NamedTuple):
    """A usual value is read quickly. Any other raises doubt, and is read again with care."""

    comment: str
    variable: str
    quick: str
    doubt: str
    careful: str


class _Branch(NamedTuple):
    comment: str
    name: str
    text: str
    test: str
    awards: list[str]


def emit(program, heading: Heading) -> dict[str, str]:
    return {"py": _Module(program.model).text(heading)}


class _Module:
    def __init__(self, model: Classifier) -> None:
        self.model = model
        self.gaps = gaps_of(model)
        self.scope = Scope(is_reserved=_OWN_NAMES.__contains__)
        self.variables = self.scope.claim_all([feature.name for feature in model.needed_features])
        self.scores = self.scope.claim_all(model.classes, lambda label: f"score_{short_words(label)}")
        self.constants: dict[tuple[Kind, float], tuple[str, str, str]] = {}

    def text(self, heading: Heading) -> str:
        model, vote = self.model, self.model.vote
        branches = [self._branch(rule) for rule in model.all_rules]
        needed = model.needed_features
        kinds = {feature.kind.value for feature in needed}
        return render(
            template_text("module.py"),
            heading=heading.commented("#"),
            rules_hash=heading.rules_hash,
            classes=_tuple(map(python_string, model.classes)),
            features=_tuple(python_string(feature.name) for feature in needed),
            inputs=map(self._input, needed),
            tables=[self._table(f) for f in needed if f.kind in (Kind.NOMINAL, Kind.ORDINAL)],
            kinds=kinds,
            precision=52 if "number" in kinds else 23 if "float32" in kinds else 0,
            rounded=_tuple((self.variables[f.name] for f in needed if f.kind is Kind.FLOAT32), 8),
            gap_words=_tuple(map(python_string, sorted(GAP_WORDS))),
            gap_texts=_tuple(map(python_string, ("", *self.gaps.texts))),
            gap_numbers=_tuple(map(_exact, self.gaps.numbers)),
            rounded_gaps=_tuple(map(_exact, self.gaps.numbers_as(Kind.FLOAT32))),
            has_gap_numbers=bool(self.gaps.numbers),
            gap=" or ".join(self._test(Check(f, "missing")) for f in model.features if f.required) or "False",
            constants=self.constants.values(),
            branches=branches,
            starts=self._starts(),
            totals=self._totals(),
            forced=_tuple(str(model.class_codes[rule.label]) for rule in model.always),
            tie_order=_tuple(map(str, model.tie_order)),
            vote=vote,
            vote_comment=format_vote(model),
            fallback="None" if vote.fallback is None else python_string(vote.fallback),
            shifts=_tuple(map(repr, model.shifts)),
        )

    def _starts(self) -> list[str]:
        starts = ["None"] * len(self.scores) if self.model.vote.strongest else self.model.base_scores
        return [f"{score} = {start}" for score, start in zip(self.scores.values(), starts, strict=True)]

    def _totals(self) -> str:
        if not self.model.vote.strongest:
            return _tuple(self.scores.values(), 8)
        pairs = zip(self.model.base_scores, self.scores.values(), strict=True)
        return _tuple((f"{base} + ({score} or 0)" for base, score in pairs), 8)

    def _input(self, feature: Feature) -> _Input:
        name, key = self.variables[feature.name], python_string(feature.name)
        cell, table = f"row[{key}]", self._table_name(feature)
        is_marker = f" or {name} in _GAP_NUMBERS" if self.gaps.numbers else ""
        match feature.kind:
            case Kind.NOMINAL:
                reading = f"{table}.get({cell})", f"{name} is None", f"_category({cell}, {table})"
            case Kind.ORDINAL:
                reading = f"{table}.get({cell})", f"{name} is None", f"_level(row, {key}, {table})"
            case Kind.FLAG:
                reading = f"_FLAG.get({cell})", f"{name} is None", f"_flag(row, {key})"
            case Kind.INTEGER:
                low, high = domain(feature)
                doubt = f"type({name}) is not int or not {low} <= {name} <= {high}{is_marker}"
                reading = cell, doubt, f"_integer(row, {key}, {low}, {high})"
            case _:
                reading = cell, f"type({name}) is not float{is_marker}", f"_number(row, {key})"
        return _Input(format_feature(replace(feature, grades=None)), name, *reading)

    def _table_name(self, feature: Feature) -> str:
        return f"_VALUES_OF_{self.variables[feature.name].upper()}"

    def _table(self, feature: Feature) -> tuple[str, str]:
        """The dictionary that maps what a row may hold to a category, or to a level's rank."""
        pairs = (
            (value, python_string(category) if feature.kind is Kind.NOMINAL else feature.codes[category])
            for value, category in spellings_of(Input(feature, *self.gaps)).items()
        )
        return self._table_name(feature), wrapped(
            (f"{_key(value)}: {meaning}" for value, meaning in pairs), 4
        )

    def _branch(self, rule: AnyRule) -> _Branch:
        clauses = clauses_of(rule.conditions, self.model.feature_named)
        tests = (" or ".join(map(self._test, clause)) for clause in clauses)
        test = " and ".join(
            f"({text})" if len(clause) > 1 else text for text, clause in zip(tests, clauses, strict=True)
        )
        awards = [self._award(*award) for award in rule.points] if isinstance(rule, Rule) else []
        text = format_rule(rule)
        return _Branch(text, python_string(rule.name), python_string(text), test, awards)

    def _award(self, label: str, points: int | None) -> str:
        score, points = self.scores[label], points or 0
        if self.model.vote.strongest:
            return f"{score} = {points} if {score} is None else max({score}, {points})"
        return f"{score} {'-=' if points < 0 else '+='} {abs(points)}"

    def _test(self, check: Check) -> str:
        """A gap is None in a nominal and NaN in all else, which makes most comparisons false by itself."""
        name = self.variables[check.feature.name]
        is_nominal = check.feature.kind is Kind.NOMINAL
        values = [self._value(check.feature, value) for value in check.values]
        present = f"{name} is not None" if is_nominal else f"{name} == {name}"
        match check.operator, values:
            case "never", _:
                return "False"
            case "missing", _:
                return f"{name} is None" if is_nominal else f"{name} != {name}"
            case "present", _:
                return present
            case "in", [value]:
                return f"{name} == {value}"
            case "not in", [value]:
                return f"{present} and {name} != {value}"
            case "in", _:
                return f"{name} in ({', '.join(values)})"
            case "not in", _:
                return f"{present} and {name} not in ({', '.join(values)})"
            case operator, _:
                return f"{name} {operator} {values[0]}"

    def _value(self, feature: Feature, value: float) -> str:
        if feature.kind is Kind.NOMINAL:
            return python_string(feature.values[int(value)])
        if feature.kind not in (Kind.NUMBER, Kind.FLOAT32) or _is_small_whole(value):
            return str(int(value))
        if (feature.kind, value) not in self.constants:
            shown = shortest_repr(value, feature.kind is Kind.FLOAT32)
            name = self.scope.claim(f"_CUT_{short_words(shown).upper()}")
            self.constants[feature.kind, value] = name, _exact(value), f"{shown} as a {feature.kind}"
        return self.constants[feature.kind, value][0]


def _is_small_whole(value: float) -> bool:
    return abs(value) < _EXACT_INTEGERS and value == int(value)


def _exact(value: float) -> str:
    """Not a decimal, because MicroPython may read one to a neighbouring float."""
    if math.isinf(value):
        return f'float("{value}")'
    return str(int(value)) if _is_small_whole(value) else "{} * 2.0**{}".format(*binary_fraction(value))


def _key(value: str | float) -> str:
    if isinstance(value, str):
        return python_string(value)
    return f'float("{value}")' if math.isinf(value) else repr(value)


def _tuple(items: Iterable[str], indent: int = 4) -> str:
    items = list(items)
    if sum(len(item) + 2 for item in items) > 60:
        return f"(\n{' ' * indent}{wrapped(items, indent)},\n{' ' * (indent - 4)})"
    return f"({', '.join(items)}{',' * (len(items) == 1)})"
