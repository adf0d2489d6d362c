"""Conditions and numbers as a reader who does not program would write them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import assert_never

from kora_dsl import ir

_MOST_NAMED = 3
_COMPARISONS = {"<=": "at most", "<": "under", ">": "over", ">=": "at least"}


def predicate(condition: ir.Condition) -> str:
    """What follows the feature's name."""
    if isinstance(condition, ir.Bound):
        return f"is {_bound(condition.operator, condition.cut)}"
    match condition:
        case ir.Interval(negated=False):
            low = _bound(">=" if condition.low_closed else ">", condition.low)
            return f"is {low} and {_bound('<=' if condition.high_closed else '<', condition.high)}"
        case ir.Interval():
            low = _bound("<" if condition.low_closed else "<=", condition.low)
            return f"is either {low} or {_bound('>' if condition.high_closed else '>=', condition.high)}"
        case ir.OneOf(values=(value,)):
            return f"is not “{value}”" if condition.negated else f"is “{value}”"
        case ir.OneOf():
            return f"is {'none' if condition.negated else 'one'} of {_quoted(condition.values)}"
        case ir.IsSet():
            return "is no" if condition.negated else "is yes"
        case ir.IsMissing():
            return "is present" if condition.negated else "is missing"
        case _:
            assert_never(condition)


def signed(points: int) -> str:
    return f"{points:+d}" if points else "0"


def classes_named(codes: Sequence[int], classes: Sequence[str]) -> str:
    """The classes that a rule favours, or the others if those are fewer."""
    if len(codes) == 1:
        return classes[codes[0]]
    if 2 * len(codes) <= len(classes):
        names = " or ".join(classes[code] for code in codes)
        return names if len(codes) <= _MOST_NAMED else f"one of the {len(codes)} classes that it gives most"
    others = [label for code, label in enumerate(classes) if code not in codes]
    if len(others) > _MOST_NAMED:
        return f"none of the {len(others)} classes that it gives least"
    return "not " + ", nor ".join(others)


def large(count: float) -> str:
    if count < 1e12:
        return f"{float(f'{count:.3g}'):,.0f}"
    return "10" + str(round(math.log10(count))).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))


def error_bound(share: float) -> str:
    """Rounded up, so that it stays a bound."""
    return f"{math.ceil(share * 1000) / 10}%" if share < 1 else "a figure above 100%"


def _bound(operator: str, cut: str) -> str:
    return f"{_COMPARISONS[operator]} {cut}"


def _quoted(values: Sequence[str]) -> str:
    return ", ".join(f"“{value}”" for value in values)
