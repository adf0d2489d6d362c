"""The SQL target: one SELECT, in what SQLite, DuckDB and PostgreSQL have in common."""

from __future__ import annotations

import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from kora_dsl.codegen.checks import Check, clauses_of
from kora_dsl.codegen.inputs import gaps_of, meaning_of, spellings_of
from kora_dsl.codegen.literals import last_double_rounding_to, sql_double, sql_name, sql_string
from kora_dsl.codegen.names import Scope
from kora_dsl.codegen.rendering import Heading, render
from kora_dsl.ir import Always, Classifier, Feature, Kind, Rule
from kora_dsl.ir.features import FLAG_WORDS
from kora_dsl.ir.regions import domain, next_below
from kora_dsl.language.printer import format_feature, format_rule, format_vote
from kora_dsl.table.spelling import GAP_WORDS

_CHAIN = 40
"""The most terms that one operator joins without brackets. Engines limit an expression's depth."""

_INVALID_CODE = -1

_LIST = 4
"""The most values after one IN. DuckDB plans a join for each longer list, which is slow by the hundred."""


class _Input(NamedTuple):
    name: str
    comment: str
    text: str
    """The cell as trimmed text, empty for NULL."""
    form: str
    """For a numeric feature, what kind of thing that text spells."""
    value: str
    """NULL for a gap; else a double, a category, or the code of a level or flag."""


def emit(model: Classifier, heading: Heading) -> dict[str, str]:
    return {"sql": _Query(model).text(heading)}


class _Query:
    def __init__(self, model: Classifier) -> None:
        self.model = model
        self.gaps = gaps_of(model)
        scope = Scope(["code", "label", "infinity", "score", "stray"])
        claimed = scope.claim_all([feature.name for feature in model.needed_features])
        self.names = {feature: sql_name(name) for feature, name in claimed.items()}
        self.gap_words = sorted({word.lower() for word in (*GAP_WORDS, *self.gaps.texts)})

    def text(self, heading: Heading) -> str:
        model, vote = self.model, self.model.vote
        needed = model.needed_features
        columns = [model.target, model.id, model.group, model.weight, *(f.column for f in model.features)]
        strays = [f"{self.names[feature.name]} = 'word'" for feature in needed if feature.kind.is_numeric]
        faults = [fault for feature in needed if (fault := self._fault(feature))]
        gaps = [f"{self.names[feature.name]} IS NULL" for feature in needed if feature.required]
        return render(
            "query.sql",
            heading=heading,
            table=sql_name(model.name),
            prediction=Scope(column.lower() for column in columns if column).claim("prediction"),
            inputs=[self._input(feature) for feature in needed],
            stray=_chained(strays, "OR", 8) or "FALSE",
            invalid=_chained(["stray", *faults], "OR", 6),
            gap=_chained(gaps, "OR", 6),
            always=[(format_rule(rule), self._test(rule), sql_string(rule.label)) for rule in model.always],
            classes=[(rank, sql_string(model.classes[code])) for rank, code in enumerate(model.tie_order)],
            scores=self._scores(),
            vote=vote,
            vote_comment=format_vote(model),
            fallback="NULL" if vote.fallback is None else sql_string(vote.fallback),
        )

    def _input(self, feature: Feature) -> _Input:
        name, cell = self.names[feature.name], f"source.{sql_name(feature.column)}"
        text = f"COALESCE(TRIM(CAST({cell} AS TEXT)), '')"
        if feature.kind.is_numeric:
            parts = f"LOWER({text})", self._number_form(name), self._number(feature, cell)
        elif feature.kind is Kind.FLAG:
            parts = f"LOWER({text})", name, self._flag(name)
        else:
            parts = text, name, self._category(feature)
        return _Input(name, format_feature(replace(feature, grades=None)), *parts)

    def _number_form(self, name: str) -> str:
        forms = {
            "gap": _among(name, map(sql_string, self.gap_words)),
            "decimal": _is_decimal(name),
            "inf": f"{name} IN ('inf', 'infinity')",
            "-inf": f"{name} IN ('-inf', '-infinity')",
        }
        cases = [f"WHEN {test} THEN '{form}'" for form, test in forms.items()]
        return _case([*cases, "ELSE 'word'"])

    def _number(self, feature: Feature, cell: str) -> str:
        """A word never reaches the cast, where it would be an error or a silent 0."""
        number = f"CAST({cell} AS DOUBLE PRECISION)"
        markers = self.gaps.numbers_as(feature.kind)
        if markers:
            listed = " OR ".join(_equals(number, feature.kind, marker) for marker in markers)
            number = f"CASE WHEN NOT ({listed}) THEN {number} END"
        signs = [sign for sign in ("", "-") if float(f"{sign}inf") not in markers]
        infinities = " ".join(f"WHEN '{sign}inf' THEN {sign}infinity" for sign in signs)
        return f"CASE {self.names[feature.name]} WHEN 'decimal' THEN {number} {infinities} END"

    def _flag(self, name: str) -> str:
        gaps = dict.fromkeys([*self.gap_words, *_number_texts(self.gaps.numbers)])
        cases = [f"WHEN {_among(name, map(sql_string, gaps))} THEN NULL"]
        for code in (0, 1):
            texts = [f"{code}.0", *(word for word, meaning in FLAG_WORDS.items() if meaning == code)]
            cases.append(f"WHEN {_among(name, map(sql_string, texts))} THEN {code}")
        return _case([*cases, f"ELSE {_INVALID_CODE}"])

    def _category(self, feature: Feature) -> str:
        name, is_nominal = self.names[feature.name], feature.kind is Kind.NOMINAL
        spellings = spellings_of(feature, self.gaps)
        meanings: dict[str, str | None] = {
            text: to for text, to in spellings.items() if isinstance(text, str)
        }
        meanings |= dict.fromkeys(("", *self.gaps.texts, *_number_texts(self.gaps.numbers)))
        if not any(isinstance(meaning_of(category), str) for category in feature.values):
            # The column may hold numbers or Booleans, which each engine spells in its own way.
            meanings = dict.fromkeys(("nan", "-nan", "NaN")) | meanings
            for number, category in spellings.items():
                if not isinstance(number, str):
                    words = [str(bool(number)).lower()] if number in (0, 1) else []
                    meanings |= {
                        text: category for text in _number_texts([number]) + words if text not in meanings
                    }
        results = {
            text: "NULL" if to is None else sql_string(to) if is_nominal else str(feature.codes[to])
            for text, to in meanings.items()
            if not (is_nominal and text == to)
        }
        cases = " ".join(f"WHEN {sql_string(text)} THEN {result}" for text, result in results.items())
        return f"CASE {name} {cases} ELSE {name if is_nominal else _INVALID_CODE} END"

    def _fault(self, feature: Feature) -> str:
        name = self.names[feature.name]
        if feature.kind is Kind.INTEGER:
            return "{0} NOT BETWEEN {1} AND {2} OR {0} <> ROUND({0})".format(name, *domain(feature))
        return f"{name} = {_INVALID_CODE}" if feature.kind in (Kind.FLAG, Kind.ORDINAL) else ""

    def _scores(self) -> list[str]:
        """Each class's score, in the order that wins ties."""
        awards = defaultdict(list)
        for rule in self.model.rules:
            comment, test = f"-- {format_rule(rule)}\n        ", self._test(rule)
            for label, points in rule.points:
                awards[label].append((comment, test, points or 0))
        scores = []
        for code in self.model.tie_order:
            own = awards[self.model.classes[code]]
            if self.model.vote.strongest and own:
                own.sort(key=lambda award: -award[2])
                cases = "".join(
                    f"\n        {comment}WHEN {test} THEN {points}" for comment, test, points in own
                )
                terms = [f"CASE{cases} ELSE 0 END"]
            else:
                terms = [
                    f"{comment}CASE WHEN {test} THEN {points} ELSE 0 END" for comment, test, points in own
                ]
            scores.append(_chained([str(self.model.base_scores[code]), *terms], "+", 8))
        return scores

    def _test(self, rule: Rule | Always) -> str:
        clauses = clauses_of(rule.conditions, self.model.feature_named)
        return _chained([_any([self._check(check) for check in clause]) for clause in clauses], "AND")

    def _check(self, check: Check) -> str:
        feature, operator, values = check
        name = self.names[feature.name]
        match operator:
            case "never":
                return "FALSE"
            case "missing" | "present":
                return f"{name} IS {'NULL' if operator == 'missing' else 'NOT NULL'}"
            case "in" | "not in" if feature.kind in (Kind.FLOAT32, Kind.NUMBER):
                listed = _chained([_equals(name, feature.kind, value) for value in values], "OR")
                return f"({listed})" if operator == "in" else f"NOT ({listed})"
            case "in" | "not in":
                is_nominal = feature.kind is Kind.NOMINAL
                texts = [sql_string(feature.values[int(v)]) if is_nominal else sql_double(v) for v in values]
                if len(texts) == 1:
                    return f"{name} {'=' if operator == 'in' else '<>'} {texts[0]}"
                return _among(name, texts) if operator == "in" else f"NOT {_among(name, texts)}"
            case _:
                return _bound(name, feature.kind, operator, values[0])


def _bound(name: str, kind: Kind, operator: str, cut: float) -> str:
    """SQLite has no 32-bit float, so the cut moves to where rounding would change the answer."""
    if kind is Kind.FLOAT32:
        cut = last_double_rounding_to(next_below(kind, cut) if operator in ("<", ">=") else cut)
        operator = "<=" if operator in ("<", "<=") else ">"
    elif math.isinf(cut):
        cut = math.copysign(sys.float_info.max, cut)
        operator = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}[operator]
    return f"{name} {operator} {sql_double(cut)}"


def _equals(name: str, kind: Kind, value: float) -> str:
    if math.isinf(value):
        return _bound(name, kind, ">=" if value > 0 else "<=", value)
    if kind is Kind.FLOAT32:
        return f"{_bound(name, kind, '>=', value)} AND {_bound(name, kind, '<=', value)}"
    return f"{name} = {sql_double(value)}"


def _is_decimal(text: str) -> str:
    """The engines share no regular expressions, so this trims each part of a number away in turn."""
    digits = "'0123456789'"
    mantissa = f"LTRIM(LTRIM(LTRIM(LTRIM(RTRIM({text}, {digits}), '+-'), {digits}), '.'), {digits})"
    return f"TRIM({text}, '+-.e') <> '' AND {mantissa} IN ('', 'e', 'e+', 'e-')"


def _number_texts(numbers: Iterable[float]) -> list[str]:
    whole = (
        str(int(number)) if math.isfinite(number) and number % 1 == 0 else repr(number) for number in numbers
    )
    return [
        text
        for plain in whole
        for text in ([plain, f"{plain}.0"] if plain.lstrip("-").isdigit() else [plain])
    ]


def _among(name: str, values: Iterable[str]) -> str:
    values = list(values)
    starts = range(0, len(values), _LIST)
    return _any([f"{name} IN ({', '.join(values[start : start + _LIST])})" for start in starts])


def _case(branches: Sequence[str]) -> str:
    return "\n            ".join(["CASE", *branches]) + " END"


def _any(tests: Sequence[str]) -> str:
    return tests[0] if len(tests) == 1 else f"({_chained(tests, 'OR')})"


def _chained(terms: Sequence[str], operator: str, indent: int = 0) -> str:
    """The terms joined by the operator; with an indent, one on each line."""
    joint = f" {operator}\n{' ' * indent}" if indent else f" {operator} "
    while len(terms) > _CHAIN:
        terms = [f"({joint.join(terms[start : start + _CHAIN])})" for start in range(0, len(terms), _CHAIN)]
    return joint.join(terms)
