"""The Python target: one module for CPython and MicroPython."""

from __future__ import annotations

import keyword
import math
from collections.abc import Iterable
from typing import NamedTuple

from kora_dsl.codegen.arithmetic import SYMBOLS, Apply, Expression, Number, Read
from kora_dsl.codegen.checks import Check, Clause
from kora_dsl.codegen.inputs import SPACES, Input, spellings_of
from kora_dsl.codegen.literals import binary_fraction, python_string, shortest_repr, wrapped
from kora_dsl.codegen.lowering import Branch, Program, declaration_of
from kora_dsl.codegen.names import Scope, short_words
from kora_dsl.codegen.rendering import Heading, render, template_text
from kora_dsl.codegen.risk import Cost, Reasons, Total, reasons_of, single_score
from kora_dsl.ir import ABSTAIN, Feature, Kind
from kora_dsl.ir.regions import domain, special_positions
from kora_dsl.table.spelling import GAP_WORDS

_OWN_NAMES = {"row", "count", "fired", "holds", "array", "type", "float", "int", "str", "abs", "min", "max"}
"""What the functions that hold the features' values need for themselves."""

_EXACT_INTEGERS = 2**22
"""Below this, a whole number compares exactly with a float on every port of MicroPython."""

_SETTLERS = {Kind.INTEGER: "_as_integer", Kind.FLOAT32: "_as_float32", Kind.NUMBER: "_as_number"}


class _Reading(NamedTuple):
    """A usual value is read quickly. Any other raises doubt, and is read again with care."""

    comment: str
    variable: str
    quick: str
    doubt: str
    careful: str


class _Statement(NamedTuple):
    comment: str
    name: str
    text: str
    test: str
    awards: list[str]


def emit(program: Program, heading: Heading) -> dict[str, str]:
    text = _Module(program).text(heading)
    if program.model.window:
        from kora_dsl.codegen.stream import python as stream

        text += stream.emit(program)
    return {"py": text}


class _Module:
    def __init__(self, program: Program) -> None:
        self.program, self.model = program, program.model
        self.scope = Scope(is_reserved=lambda name: name in _OWN_NAMES or keyword.iskeyword(name))
        self.variables = self.scope.claim_all([feature.name for feature in program.features])
        self.scores = self.scope.claim_all(self.model.classes, lambda label: f"score_{short_words(label)}")
        self.numbers: dict[tuple[Kind, float], tuple[str, str, str]] = {}
        self.tables: dict[str, str] = {}
        """The name of each tuple of gap codes and each dictionary of categories, by its text."""
        self.helpers: set[str] = set()

    def text(self, heading: Heading) -> str:
        program, model, vote = self.program, self.model, self.program.vote
        kinds = {feature.kind.value for feature in program.features}
        floats = [source for source in program.inputs if source.feature.kind is Kind.FLOAT32]
        required = (self._check(Check(f, "missing")) for f in program.required)
        # `helpers`, `numbers` and `tables` fill as the rest is written.
        return render(
            template_text("module.py"),
            heading=heading.commented("#"),
            rules_hash=heading.rules_hash,
            classes=_tuple(map(python_string, model.classes)),
            features=_tuple(python_string(source.feature.name) for source in program.inputs),
            kinds=kinds,
            precision=52 if "number" in kinds else 23 if "float32" in kinds else 0,
            readings=list(map(self._reading, program.inputs)),
            rounded=_tuple((self._variable(source.feature) for source in floats), 8) if floats else "",
            rounded_gaps=[(self._variable(s.feature), self._gap_codes(s)) for s in floats if s.gap_numbers],
            derived=[(d.text, self._variable(d.feature), self._value(d.expression)) for d in program.derived],
            values=_tuple(map(self._variable, model.needed_features), 8),
            statements=list(map(self._statement, program.branches)),
            starts=self._starts(),
            totals=self._totals(),
            gap=" or ".join(required) or "False",
            forced=_tuple(self._label(rule.answer) for rule in program.always),
            vote=vote,
            tie_order=_tuple(map(str, vote.tie_order)),
            otherwise=None if vote.otherwise is None else self._label(vote.otherwise),
            scale=model.scale,
            shifts=_tuple(map(repr, model.shifts)),
            with_probabilities=_tuple(python_string(reason) for reason in vote.with_probabilities),
            single=single_score(model),
            reasons=self._reasons(reasons) if (reasons := reasons_of(model)) else None,
            spaces=python_string("".join(map(chr, SPACES))),
            gap_words=_tuple(map(python_string, sorted(GAP_WORDS))),
            helpers=self.helpers,
            numbers=self.numbers.values(),
            tables=self.tables,
        )

    def _variable(self, feature: Feature) -> str:
        return self.variables[feature.name]

    def _label(self, answer: int | None) -> str:
        return "None" if answer is None or answer == ABSTAIN else python_string(self.model.classes[answer])

    def _reading(self, source: Input) -> _Reading:
        feature, codes = source.feature, self._gap_codes(source)
        name, key = self._variable(feature), python_string(feature.name)
        quick, doubt, reader, arguments = f"row[{key}]", f"{name} is None", "_number", [codes]
        match feature.kind:
            case Kind.NOMINAL | Kind.ORDINAL:
                texts, numbers, booleans = spellings_of(source)
                table = self._categories("_VALUES", feature, [*texts.items(), *numbers.items()])
                if any(numbers.get(truth) not in (None, booleans.get(truth)) for truth in (False, True)):
                    doubt += f" or type({quick}) is not str"  # to a dictionary, True is 1
                reader = "_level" if feature.kind is Kind.ORDINAL else "_category"
                truths = self._categories("_BOOLEANS", feature, booleans.items()) if booleans else "{}"
                quick, arguments = f"{table}.get({quick})", [codes, table, truths]
                arguments += ["is_closed=True"] * feature.is_closed
            case Kind.FLAG:
                quick, reader = f"_FLAG.get({quick})", "_flag"
            case Kind.INTEGER:
                low, high = domain(feature)
                doubt, reader = f"type({name}) is not int or not {low} <= {name} <= {high}", "_integer"
                arguments += [str(low), str(high), *(str(int(value)) for value in special_positions(feature))]
            case _:
                doubt = f"type({name}) is not float"
        if source.gap_numbers and not feature.values:
            doubt += f" or {name} in {codes}"
        careful = f"{reader}(row, {key}, {', '.join(arguments)})"
        return _Reading(declaration_of(feature), name, quick, doubt, careful)

    def _gap_codes(self, source: Input) -> str:
        codes = [*map(python_string, source.gap_texts), *map(_exact, source.gap_numbers)]
        return self._table("_GAP_CODES", _tuple(codes)) if codes else "()"

    def _categories(self, name: str, feature: Feature, spellings: Iterable[tuple[str | float, str]]) -> str:
        """The dictionary that maps what a row may hold to a category, or to a level's rank."""
        pairs = (
            f"{python_string(value) if isinstance(value, str) else _exact(value)}: "
            f"{python_string(category) if feature.kind is Kind.NOMINAL else feature.codes[category]}"
            for value, category in spellings
        )
        text = f"{{\n    {wrapped(pairs, 4)}\n}}"
        return self._table(f"{name}_OF_{self._variable(feature).upper()}", text)

    def _table(self, name: str, text: str) -> str:
        if text not in self.tables:
            self.tables[text] = self.scope.claim(name)
        return self.tables[text]

    def _value(self, expression: Expression) -> str:
        """A gap is NaN. A float32 result is computed as a double and rounded, which gives the same bits."""
        match expression:
            case Number(kind, value):
                return self._number(kind, value)
            case Read(kind, feature):
                special = [self._number(kind, value) for value in special_positions(feature)]
                name = self._variable(feature)
                return f"(_NAN if {name} in {_tuple(special, 8)} else {name})" if special else name
            case Apply(kind, operator, operands, may_overflow):
                first, *others = texts = list(map(self._value, operands))
        if operator in ("min", "max"):
            return self._call(f"_{operator}", *texts)
        if operator in ("negate", "abs"):
            return f"-{first}" if operator == "negate" else f"abs({first})"
        result = f" {SYMBOLS[operator]} ".join(texts) if others else first
        if operator == "divide":
            result = self._call("_quotient", *texts)
        is_exact = kind is Kind.INTEGER and not may_overflow
        return f"({result})" if is_exact else self._call(_SETTLERS[kind], result)

    def _call(self, helper: str, *arguments: str) -> str:
        self.helpers.add(helper)
        return f"{helper}({', '.join(arguments)})"

    def _number(self, kind: Kind, value: float) -> str:
        if math.isnan(value):
            return "_NAN"
        if kind not in (Kind.NUMBER, Kind.FLOAT32) or _is_small_whole(value):
            return str(int(value))
        if (kind, value) not in self.numbers:
            shown = shortest_repr(value, kind is Kind.FLOAT32)
            name = self.scope.claim(f"_NUMBER_{short_words(shown).upper()}")
            self.numbers[kind, value] = name, _exact(value), f"{shown} as a {kind}"
        return self.numbers[kind, value][0]

    def _starts(self) -> list[str]:
        starts = ["None"] * len(self.scores) if self.program.vote.strongest else self.program.vote.base
        return [f"{score} = {start}" for score, start in zip(self.scores.values(), starts, strict=True)]

    def _totals(self) -> str:
        if not self.program.vote.strongest:
            return _tuple(self.scores.values(), 8)
        pairs = zip(self.program.vote.base, self.scores.values(), strict=True)
        return _tuple((f"{base} + ({score} or 0)" for base, score in pairs), 8)

    def _statement(self, rule: Branch) -> _Statement:
        awards = [self._award(self.scores[self.model.classes[code]], points) for code, points in rule.awards]
        name, text = python_string(rule.name), python_string(rule.text)
        return _Statement(rule.text, name, text, self._test(rule.clauses), awards)

    def _award(self, score: str, points: int) -> str:
        if self.program.vote.strongest:
            return f"{score} = {points} if {score} is None else max({score}, {points})"
        return f"{score} {'-=' if points < 0 else '+='} {abs(points)}"

    def _test(self, clauses: list[Clause]) -> str:
        tests = ((" or ".join(map(self._check, clause)), len(clause)) for clause in clauses)
        return " and ".join(f"({text})" if count > 1 else text for text, count in tests) or "True"

    def _check(self, check: Check) -> str:
        """A gap is None in a nominal and NaN in all else, which makes most comparisons false by itself."""
        feature, name = check.feature, self._variable(check.feature)
        is_nominal = feature.kind is Kind.NOMINAL
        values = [
            python_string(feature.values[int(value)]) if is_nominal else self._number(feature.kind, value)
            for value in check.values
        ]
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

    def _reasons(self, reasons: Reasons) -> dict[str, object]:
        costs = {python_string(words): " + ".join(map(_cost, own)) for words, own in reasons.costs.items()}
        return {"tests": list(map(self._test, reasons.tests)), "costs": costs}


def _cost(cost: Cost) -> str:
    least = f" - min([{wrapped(map(_total, cost.alternatives), 12)}])" if cost.alternatives else ""
    return f"holds[{cost.when}] * max(0, {_total(cost.own)}{least})"


def _total(total: Total) -> str:
    terms = (f"{'-' if points < 0 else '+'} {abs(points)} * holds[{test}]" for points, test in total.terms)
    return wrapped([str(total.constant), *terms], 12, "").removeprefix("0 + ")


def _is_small_whole(value: float) -> bool:
    return abs(value) < _EXACT_INTEGERS and value == int(value)


def _exact(value: float) -> str:
    """Not a decimal, because MicroPython may read one to a neighbouring float."""
    if math.isinf(value):
        return f'float("{value}")'
    if isinstance(value, int) or _is_small_whole(value):
        return str(int(value))
    return "{} * 2.0**{}".format(*binary_fraction(value))


def _tuple(items: Iterable[str], indent: int = 4) -> str:
    items = list(items)
    if sum(len(item) + 2 for item in items) > 60:
        return f"(\n{' ' * indent}{wrapped(items, indent)},\n{' ' * (indent - 4)})"
    return f"({', '.join(items)}{',' * (len(items) == 1)})"
