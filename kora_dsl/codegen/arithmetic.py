"""A formula with every conversion spelt out, so that a target needs one small function for each operation."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kora_dsl import ir
from kora_dsl.ir import Feature, Kind
from kora_dsl.ir.formulas import LEAST_NORMAL, may_overflow
from kora_dsl.ir.regions import to_float32

_WORDS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "neg": "negate"}
SYMBOLS = {word: symbol for symbol, word in _WORDS.items() if symbol != "neg"}


class Read(NamedTuple):
    """A feature's value, or a gap for a `special` one."""

    kind: Kind
    feature: Feature


class Number(NamedTuple):
    kind: Kind
    value: float
    """NaN for a gap."""


class Apply(NamedTuple):
    """`operator` is one of `SYMBOLS`, `negate`, `abs`, `min`, `max`, `convert` or `settle`.

    Only the operand of `convert` has another kind. `settle` makes a float that is not finite a gap, and one
    no larger than `LEAST_NORMAL` zero. Every other operation takes and gives settled values.
    """

    kind: Kind
    operator: str
    operands: tuple[Expression, ...]
    may_overflow: bool = False


Expression = Read | Number | Apply


def expression_of(
    node: ir.Formula, features: Mapping[str, Feature], statistics: Mapping[ir.Statistic, Feature]
) -> Expression:
    match node:
        case ir.Constant():
            return _number(node.kind, float(node.text))
        case ir.Statistic():
            return Read(Kind.INTEGER, statistics[node])
        case ir.Name():
            read = Read(node.kind, features[node.name])
            is_settled = node.kind is Kind.INTEGER or read.feature.formula is not None
            return read if is_settled else Apply(node.kind, "settle", (read,))
        case ir.Operation():
            operands = (expression_of(operand, features, statistics) for operand in node.operands)
            converted = tuple(_converted(node.kind, operand) for operand in operands)
            return Apply(node.kind, _WORDS.get(node.operator, node.operator), converted, may_overflow(node))


def parts_of(expression: Expression) -> Iterator[Expression]:
    """Each after its operands."""
    for operand in expression.operands if isinstance(expression, Apply) else ():
        yield from parts_of(operand)
    yield expression


def _converted(kind: Kind, operand: Expression) -> Expression:
    if operand.kind is kind:
        return operand
    return _number(kind, operand.value) if isinstance(operand, Number) else Apply(kind, "convert", (operand,))


def _number(kind: Kind, value: float) -> Number:
    value = to_float32(value) if kind is Kind.FLOAT32 else value
    is_zero = abs(value) <= LEAST_NORMAL.get(kind, 0)
    return Number(kind, math.nan if math.isinf(value) else 0.0 if is_zero else value)
