"""Conditions and rules, as a person reads them.

Cuts and categories are kept as typed, because the printed number is the cut. `regions` gives their meaning.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Literal

Operator = Literal["<=", "<", ">", ">="]
HOLDS = {"<=": operator.le, "<": operator.lt, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Bound:
    """`x <= 5`"""

    feature: str
    operator: Operator
    cut: str


@dataclass(frozen=True)
class Interval:
    """`x in (1, 5]`, or `x not in (1, 5]`"""

    feature: str
    low: str
    high: str
    low_closed: bool = False
    high_closed: bool = True
    negated: bool = False


@dataclass(frozen=True)
class OneOf:
    """`x == a` or `x in {a, b}`; negated, `x != a` or `x not in {a, b}`"""

    feature: str
    values: tuple[str, ...]
    negated: bool = False


@dataclass(frozen=True)
class IsSet:
    """`x`, or `not x`, for a flag"""

    feature: str
    negated: bool = False


@dataclass(frozen=True)
class IsMissing:
    """`x is missing`; negated, `x is present`"""

    feature: str
    negated: bool = False


Condition = Bound | Interval | OneOf | IsSet | IsMissing


@dataclass(frozen=True)
class Rule:
    name: str
    conditions: tuple[Condition, ...]
    points: tuple[tuple[str, int | None], ...]
    """(class, points). None, in a spec only, leaves the points to training."""
    covers: tuple[tuple[str, int], ...] = ()
    """(class, training rows that the rule fires on). A class that is left out has none."""

    @property
    def has_points(self) -> bool:
        return self.points[0][1] is not None

    @property
    def favoured(self) -> tuple[str, ...]:
        """The classes that gain when it fires."""
        return tuple(label for label, points in self.points if points is None or points > 0)


@dataclass(frozen=True)
class Always:
    name: str
    conditions: tuple[Condition, ...]
    label: str
    """A class, or the classifier's `abstain_label`."""
    covers: tuple[tuple[str, int], ...] = ()

    @property
    def favoured(self) -> tuple[str, ...]:
        return (self.label,)


AnyRule = Rule | Always


def comparisons(conditions: tuple[Condition, ...]) -> int:
    """What these conditions cost against a `budget`."""
    return sum(
        len(condition.values) if isinstance(condition, OneOf) else 2 if isinstance(condition, Interval) else 1
        for condition in conditions
    )
