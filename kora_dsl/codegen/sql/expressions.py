"""Comparisons, and long expressions in shapes that every engine accepts."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Sequence

from kora_dsl.codegen.checks import Check
from kora_dsl.codegen.literals import last_double_rounding_to, sql_double, sql_string, wrapped
from kora_dsl.ir import Kind
from kora_dsl.ir.regions import next_below

INDENT = 8
"""Of the later lines of a column's expression."""
NEW_LINE = "\n" + " " * INDENT

_CHAIN = 40
"""The most terms that stand side by side without brackets. Engines limit an expression's depth."""

_LIST = 4
"""The most values after one IN. DuckDB plans a join for each longer list, which is slow by the hundred."""


def comparison(name: str, check: Check) -> str:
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
    return any_of([f"{name} IN ({', '.join(group)})" for group in groups(list(values), _LIST)])


def any_of(tests: Sequence[str]) -> str:
    return tests[0] if len(tests) == 1 else f"({chained(tests, 'OR')})"


def chained(tests: Sequence[str], operator: str) -> str:
    while len(tests) > _CHAIN:
        tests = [f"({chained(group, operator)})" for group in groups(tests, _CHAIN)]
    return wrapped(tests, INDENT, f" {operator}")


def summed(start: int, terms: Sequence[str]) -> str:
    """Each term begins with its sign."""
    while len(terms) > _CHAIN:
        terms = [f"+ ({summed(0, group)})" for group in groups(terms, _CHAIN)]
    return wrapped([str(start), *terms], INDENT, "")


def case(branches: Iterable[str], subject: str = "") -> str:
    return NEW_LINE.join([f"CASE {subject}".rstrip(), *branches]) + " END"


def one_if(test: str) -> str:
    """Never NULL. Only under WHEN does SQLite stop an AND or OR as soon as it is settled."""
    return f"CASE WHEN {test} THEN 1 ELSE 0 END"


def groups(items: Sequence[str], size: int) -> list[Sequence[str]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
