"""Comparisons, and long expressions in shapes that every engine accepts."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, TypeVar

from kora_dsl.codegen.checks import Check, Clause
from kora_dsl.codegen.literals import last_double_rounding_to, sql_double, sql_string, wrapped
from kora_dsl.ir import Kind
from kora_dsl.ir.regions import next_below

INDENT = 8
"""Of the later lines of a column's expression."""
NEW_LINE = "\n" + " " * INDENT

_Item = TypeVar("_Item")

_CHAIN = 40
"""The most terms that stand side by side without brackets. Engines limit an expression's depth."""

_COMPARED = 16
"""The most values that are each compared with all others. DuckDB is slow to plan many subqueries."""

_LIST = 4
"""The most values after one IN. DuckDB plans a join for each longer list, which is slow by the hundred."""


def holds(clauses: Iterable[Clause], names: Mapping[str, str]) -> str:
    tests = ([_comparison(names[check.feature.name], check) for check in clause] for clause in clauses)
    return chained(list(map(any_of, tests)), "AND") or "1 = 1"


def _comparison(name: str, check: Check) -> str:
    """Of the column that holds the feature's value. On a gap it is false or NULL."""
    feature, operator, values = check
    match operator:
        case "never":
            return "1 = 0"  # to SQLite, FALSE may name a column
        case "missing" | "present":
            return f"{name} IS {'NULL' if operator == 'missing' else 'NOT NULL'}"
        case "in" | "not in" if feature.kind in (Kind.FLOAT32, Kind.NUMBER):
            listed = chained([equals(name, feature.kind, value) for value in values], "OR")
            return f"({listed})" if operator == "in" else f"NOT ({listed})"
        case "in" | "not in":
            is_nominal = feature.kind is Kind.NOMINAL
            texts = [sql_string(feature.values[int(v)]) if is_nominal else sql_double(v) for v in values]
            if len(texts) == 1:
                return f"{name} {'=' if operator == 'in' else '<>'} {texts[0]}"
            return among(name, texts) if operator == "in" else f"NOT {among(name, texts)}"
        case _:
            return _bound(name, feature.kind, operator, values[0])


def equals(name: str, kind: Kind, value: float) -> str:
    if math.isinf(value):
        return _bound(name, kind, ">=" if value > 0 else "<=", value)
    if kind is Kind.FLOAT32:
        return f"{_bound(name, kind, '>=', value)} AND {_bound(name, kind, '<=', value)}"
    return f"{name} = {sql_double(value)}"


def _bound(name: str, kind: Kind, operator: str, cut: float) -> str:
    """SQLite has no 32-bit float, so the cut moves to where rounding would change the answer."""
    if kind is Kind.FLOAT32:
        cut = last_double_rounding_to(next_below(kind, cut) if operator in ("<", ">=") else cut)
        operator = "<=" if operator in ("<", "<=") else ">"
    elif math.isinf(cut):
        cut = math.copysign(sys.float_info.max, cut)
        operator = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}[operator]
    return f"{name} {operator} {sql_double(cut)}"


def among(name: str, values: Iterable[str]) -> str:
    return any_of([f"{name} IN ({', '.join(group)})" for group in _groups(list(values), _LIST)])


def any_of(tests: Sequence[str]) -> str:
    return tests[0] if len(tests) == 1 else f"({chained(tests, 'OR')})"


def chained(tests: Sequence[str], operator: str) -> str:
    while len(tests) > _CHAIN:
        tests = [f"({chained(group, operator)})" for group in _groups(tests, _CHAIN)]
    return wrapped(tests, INDENT, f" {operator}")


def summed(start: int, terms: Sequence[tuple[int, str]]) -> str:
    """Each term has a factor."""
    while len(terms) > _CHAIN:
        terms = [(1, f"({summed(0, group)})") for group in _groups(terms, _CHAIN)]
    signed = (f"{'-' if n < 0 else '+'} {f'{abs(n)} * ' * (abs(n) != 1)}{term}" for n, term in terms)
    return wrapped([str(start), *signed], INDENT, "").removeprefix("0 + ")


def case(branches: Iterable[tuple[str, str]]) -> str:
    """Of (test, result). An empty test stands for ELSE."""
    lines = (f"WHEN {test} THEN {result}" if test else f"ELSE {result}" for test, result in branches)
    return NEW_LINE.join(["CASE", *lines]) + " END"


def lookup(subject: str, results: Mapping[str, str], other: str) -> str:
    branches = [f"WHEN {value} THEN {result}" for value, result in results.items()]
    return f"CASE {subject} {wrapped(branches, INDENT, '')} ELSE {other} END" if results else other


def one_if(test: str) -> str:
    """Never NULL. Only under WHEN does SQLite stop an AND or OR as soon as it is settled."""
    return f"CASE WHEN {test} THEN 1 ELSE 0 END"


def as_double(value: str) -> str:
    return f"CAST({value} AS DOUBLE PRECISION)"


def as_text(value: str) -> str:
    return f"CAST({value} AS TEXT)"


def is_decimal(text: str) -> str:
    """The engines share no regular expressions: this is [+-]?([0-9]+.?[0-9]*|.[0-9]+)(e[+-]?[0-9]+)?"""
    exponent = f"RTRIM(LTRIM(LTRIM(LOWER({text}), '+-'), digits || '.'), digits)"
    tests = [
        f"{exponent} IN ('', 'e', 'e+', 'e-')",
        f"LTRIM({text}, '+-.') BETWEEN '0' AND '9z'",
        f"RTRIM({text}, 'Ee+-') = {text}",
        f"SUBSTR({text}, 2, 1) NOT IN ('+', '-')",
        f"LENGTH({text}) - LENGTH(REPLACE({text}, '.', '')) < 2",
    ]
    return wrapped(tests, INDENT + 2, " AND")


def infinities(text: str) -> list[tuple[str, str]]:
    return [
        (f"LOWER({text}) IN ('inf', '+inf', 'infinity', '+infinity')", "infinity"),
        (f"LOWER({text}) IN ('-inf', '-infinity')", "-infinity"),
    ]


def extreme(which: Literal["MIN", "MAX"], values: Sequence[str]) -> str:
    """SQLite has no LEAST or GREATEST, and in the others MIN and MAX take only a column."""
    if len(values) > _COMPARED:
        return from_list(f"{which}(item)", values)
    operator = "<=" if which == "MIN" else ">="
    tests = ([f"{value} {operator} {later}" for later in values[at + 1 :]] for at, value in enumerate(values))
    return case(zip((chained(own, "AND") for own in tests), values, strict=True)) if values[1:] else values[0]


def from_list(result: str, items: Sequence[str], condition: str = "") -> str:
    """A subquery on a table that has a row for each `item`."""
    rows = wrapped((f"({item})" for item in items), INDENT)
    where = f" WHERE {condition}" if condition else ""
    return f"(WITH listed(item) AS (VALUES {rows}) SELECT {result} FROM listed{where})"


def _groups(items: Sequence[_Item], size: int) -> list[Sequence[_Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
