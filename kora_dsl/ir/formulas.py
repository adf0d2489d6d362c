"""The formulas of computed features, and their types.

Arithmetic is defined here once, and `table.derive` is its reference:

- A gap or a `special` value in an operand gives a gap.
- Integers are exact. A result outside `limits.INTEGER_RANGE` is a gap.
- A float operation converts each operand to its own kind, and rounds once, to the nearest and ties to even.
- A float operand or result that is not finite is a gap, so x / 0 is one. If it is no larger than
  `LEAST_NORMAL`, it is 0, because processors differ on smaller numbers.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from kora_dsl import limits
from kora_dsl.ir import statistics
from kora_dsl.ir.features import Feature, Kind

Operator = Literal["+", "-", "*", "/", "neg", "abs", "min", "max"]
Bounds = tuple[int, int]

FUNCTIONS = ("abs", "min", "max")
LEAST_NORMAL = {Kind.FLOAT32: 2.0**-126, Kind.NUMBER: 2.0**-1022}

_WHOLE = re.compile(r"[+-]?[0-9]{1,10}")


@dataclass(frozen=True, kw_only=True)
class _Node:
    """`computed` works these out."""

    kind: Kind = field(default=Kind.INTEGER, compare=False)
    """`integer`, `float32` or `number`"""
    bounds: Bounds | None = field(default=None, compare=False)
    """An integer's least and greatest exact result, which may lie beyond `limits.INTEGER_RANGE`."""


@dataclass(frozen=True)
class Name(_Node):
    """A column, or a computed feature from further up. A flag counts as 0 or 1."""

    name: str


@dataclass(frozen=True)
class Constant(_Node):
    text: str


@dataclass(frozen=True)
class Operation(_Node):
    operator: Operator
    operands: tuple[Formula, ...]
    """One for `neg` and `abs`, and else two."""


@dataclass(frozen=True)
class Statistic(_Node):
    """Of one window of these signals. `ir.statistics` defines it."""

    name: str
    signals: tuple[str, ...]
    parameters: tuple[int, ...] = ()


Formula = Name | Constant | Operation | Statistic


def nodes(formula: Formula) -> Iterator[Formula]:
    """Every node, each after its operands."""
    if isinstance(formula, Operation):
        for operand in formula.operands:
            yield from nodes(operand)
    yield formula


def valid_bounds(node: Formula) -> Bounds:
    """The range of an integer node's results that are no gap."""
    assert node.bounds is not None
    least, greatest = limits.INTEGER_RANGE
    low, high = (min(max(end, least), greatest) for end in node.bounds)
    return low, high


def may_overflow(node: Formula) -> bool:
    return node.bounds is not None and node.bounds != valid_bounds(node)


def computed(name: str, formula: Formula, known: Mapping[str, Feature], window_length: int = 0) -> Feature:
    """The feature that a formula gives. `known` has the features and signals that it names.

    Its floats have 64 bits if it reads a `number`, and else 32.
    """
    read = {known[node.name].kind for node in nodes(formula) if isinstance(node, Name)}
    floats = Kind.NUMBER if Kind.NUMBER in read else Kind.FLOAT32

    def typed(node: Formula) -> Formula:
        bounds: Bounds | None = None
        match node:
            case Name() if known[node.name].kind in LEAST_NORMAL:
                return replace(node, kind=known[node.name].kind)
            case Name():
                feature = known[node.name]
                bounds = (0, 1) if feature.kind is Kind.FLAG else feature.bounds or limits.INTEGER_RANGE
            case Constant() if _WHOLE.fullmatch(node.text) and abs(int(node.text)) <= limits.INTEGER_RANGE[1]:
                bounds = int(node.text), int(node.text)
            case Statistic():
                ranges = tuple(known[signal].bounds or limits.INTEGER_RANGE for signal in node.signals)
                bounds = statistics.bounds(node.name, ranges, node.parameters, window_length)
            case Operation():
                node = replace(node, operands=tuple(map(typed, node.operands)))
                if node.operator != "/" and all(operand.bounds for operand in node.operands):
                    bounds = _result_bounds(node.operator, *map(valid_bounds, node.operands))
        return replace(node, kind=Kind.INTEGER if bounds else floats, bounds=bounds)

    root = typed(formula)
    return Feature(name, root.kind, bounds=valid_bounds(root) if root.bounds else None, formula=root)


def _result_bounds(operator: Operator, first: Bounds, second: Bounds = (0, 0)) -> Bounds:
    (a, b), (c, d) = first, second
    products = a * c, a * d, b * c, b * d
    return {
        "+": (a + c, b + d),
        "-": (a - d, b - c),
        "*": (min(products), max(products)),
        "neg": (-b, -a),
        "abs": (max(a, -b, 0), max(-a, b)),
        "min": (min(a, c), min(b, d)),
        "max": (max(a, c), max(b, d)),
    }[operator]
