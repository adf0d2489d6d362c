"""Computed features, with a column for each operation. Every value is a double, and a gap is NULL."""

from __future__ import annotations

import math
import sys
from collections import defaultdict
from collections.abc import Mapping

from kora_dsl import limits
from kora_dsl.codegen.arithmetic import SYMBOLS, Apply, Expression, Number, Read
from kora_dsl.codegen.literals import last_double_rounding_to, sql_double
from kora_dsl.codegen.lowering import Program
from kora_dsl.codegen.sql.chain import Chain, named
from kora_dsl.codegen.sql.expressions import any_of, as_double, case, equals
from kora_dsl.ir import Feature, Kind
from kora_dsl.ir.formulas import LEAST_NORMAL
from kora_dsl.ir.regions import domain, next_below, special_positions

_UP, _DOWN = sql_double(2.0**512), sql_double(2.0**-512)
_SPLITTER = 2**29 + 1
"""Veltkamp's split: with p = x * (2^29 + 1), p - (p - x) is the double x rounded to 24 bits, ties to even."""


def derive_features(chain: Chain, program: Program, names: Mapping[str, str]) -> None:
    """Operations go in the first step in which their operands are there."""
    steps: dict[int, list[str]] = defaultdict(list)
    ready = {source.feature.name: 0 for source in program.inputs}
    parts: dict[Expression, tuple[str, int]] = {}

    def add(expression: Expression, name: str, comment: str = "") -> int:
        step = ready[expression.feature.name] + 1 if isinstance(expression, Read) else 1
        match expression:
            case Number(_, value):
                text = as_double("NULL" if math.isnan(value) else sql_double(value))
            case Read(_, feature):
                text = _operand(feature, names[feature.name])
            case Apply():
                operands, made_in = zip(*map(part, expression.operands), strict=True)
                text, step = _result(expression, *operands), max(made_in) + 1
        steps[step].append(named(name, text, comment))
        return step

    def part(expression: Expression) -> tuple[str, int]:
        if isinstance(expression, Read) and _is_operand(expression.feature):
            return names[expression.feature.name], ready[expression.feature.name]
        if expression not in parts:
            name = chain.column("part")
            parts[expression] = name, add(expression, name)
        return parts[expression]

    for feature, text, expression in program.derived:
        ready[feature.name] = add(expression, names[feature.name], text)
    for step in sorted(steps):
        comment = "Computed features. SQLite has no 32-bit float, so Veltkamp's split rounds to one."
        chain.add("computed", comment * (step == 1), ["*", *steps[step]])


def _is_operand(feature: Feature) -> bool:
    return not feature.special and (feature.formula is not None or feature.kind in LEAST_NORMAL)


def _operand(feature: Feature, name: str) -> str:
    """An invalid integer voids the row anyway, but must not make an engine raise an error first."""
    special = [equals(name, feature.kind, value) for value in special_positions(feature)]
    gaps = [(any_of(special), "NULL")] if special else []
    if feature.kind in LEAST_NORMAL:
        return case([*gaps, ("", name)]) if gaps else name
    low, high = domain(feature)
    return case([*gaps, (f"{name} BETWEEN {low} AND {high}", f"ROUND({as_double(name)})")])


def _result(operation: Apply, first: str, second: str = "") -> str:
    kind, operator = operation.kind, operation.operator
    if operator in ("negate", "abs"):
        return f"-{first}" if operator == "negate" else f"ABS({first})"
    if operator in ("min", "max"):
        low, high = (first, second) if operator == "min" else (second, first)
        return f"CASE WHEN {first} <= {second} THEN {low} WHEN {first} > {second} THEN {high} END"
    value = f"({first} {SYMBOLS[operator]} {second})" if second else first
    if operator == "divide":
        value = f"({first} / NULLIF({second}, 0))"
    if kind is Kind.INTEGER:
        fits = f"ABS{value} <= {limits.INTEGER_RANGE[1]}"
        return case([(fits, value)]) if operation.may_overflow else value
    least, greatest, rounded = LEAST_NORMAL[kind], sys.float_info.max, value
    if kind is Kind.FLOAT32:
        least, greatest = map(last_double_rounding_to, (least, next_below(kind, math.inf)))
        rounded = f"{value} * {_SPLITTER} - ({value} * {_SPLITTER} - {value})"
    size = f"ABS{value}" if second else f"ABS({value})"
    guards = _guards(operator, first, second) if kind is Kind.NUMBER and second else []
    settled = [(f"{size} <= {sql_double(least)}", "0"), (f"{size} <= {sql_double(greatest)}", rounded)]
    return case([*guards, *settled])


def _guards(operator: str, first: str, second: str) -> list[tuple[str, str]]:
    """PostgreSQL fails where a double overflows, or underflows to 0. Scaled operands foretell both."""
    if operator in ("add", "subtract"):
        return [(f"ABS({first} / 2 {SYMBOLS[operator]} {second} / 2) >= {sql_double(2.0**1023)}", "NULL")]
    a, b = f"ABS({first})", f"ABS({second})"
    if operator == "multiply":
        large = f"{a} > 1 AND {b} > 1", f"({a} * {_DOWN}) * ({b} * {_DOWN}) >= 1"
        small = f"{a} < 1 AND {b} < 1", f"({a} * {_UP}) * ({b} * {_UP}) < 2"
    else:
        large = f"{a} > 4 AND {b} < 1 AND {b} > 0", f"({a} * {_DOWN}) / ({b} * {_UP}) >= 1"
        small = f"{a} < 1 AND {b} > 1", f"({a} * {_UP}) / ({b} * {_DOWN}) < 2"
    return [
        ("CASE WHEN {} THEN {} END".format(*large), "NULL"),
        ("CASE WHEN {} THEN {} END".format(*small), "0"),
    ]
