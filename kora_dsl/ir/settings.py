"""The settings of a spec, which its model keeps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Literal

from kora_dsl.ir.rules import Operator


@dataclass(frozen=True)
class DataSource:
    path: str | None = None
    missing: tuple[str, ...] = ()
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    columns: tuple[str, ...] = ()
    """The names for a file that has no header."""
    labels: Literal["folder", "name"] | None = None
    """What tells the class of each file in a folder of recordings."""


@dataclass(frozen=True)
class Window:
    """`length` and `hop` count samples, and `rate` is in hertz."""

    length: int
    hop: int
    rate: float | None = None


@dataclass(frozen=True)
class Amount:
    """A count of rows, or a percentage of them."""

    value: float
    percent: bool = False

    def of(self, total: float) -> float:
        return self.value * total / 100 if self.percent else self.value


@dataclass(frozen=True)
class KoraMethod:
    keyword: ClassVar[str] = "kora"
    length: tuple[int, int] = (1, 3)
    select: Literal["cover", "all"] = "cover"
    per_class: int = 10
    support: Amount = Amount(1)
    errors: Amount | None = None
    """None takes the default of `select`."""
    coding: Literal["thresholds", "grades"] = "thresholds"
    features: int | None = None
    """The most features that the rules may test, here and in the other methods."""


@dataclass(frozen=True)
class CoralMethod:
    keyword: ClassVar[str] = "coral"
    length: tuple[int, int] = (1, 3)
    own: tuple[float, float] = (100, 5)
    """Percentages, from strict to relaxed, as in `foreign`."""
    foreign: tuple[float, float] = (2, 20)
    coverings: int = 1
    seed: int = 0
    features: int | None = None


@dataclass(frozen=True)
class WeightedMethod:
    keyword: ClassVar[str] = "weighted"
    length: tuple[int, int] = (1, 3)
    budget: int = 30
    support: Amount = Amount(1)
    features: int | None = None


@dataclass(frozen=True)
class Scaling:
    """`score` points stand for `odds` to 1 against the event, and `double` more points double those odds."""

    score: int
    odds: float
    double: float


@dataclass(frozen=True)
class ScorecardMethod(WeightedMethod):
    keyword: ClassVar[str] = "scorecard"
    length: tuple[int, int] = (1, 1)
    budget: int = 10
    event: str | None = None
    """None takes the rarer class."""
    points: int = 5
    scaling: Scaling | None = None


@dataclass(frozen=True)
class NormalMethod:
    keyword: ClassVar[str] = "normal"
    classes: ClassVar[tuple[str, str]] = ("normal", "unusual")
    length: ClassVar[tuple[int, int]] = (1, 1)
    budget: int = 90
    false_alarms: float = 1
    """A percentage."""
    normal: str | None = None
    """The label of the normal rows, where there is a target."""
    features: int | None = None


Method = KoraMethod | CoralMethod | WeightedMethod | NormalMethod
METHODS: dict[str, type[Method]] = {
    kind.keyword: kind for kind in (WeightedMethod, KoraMethod, CoralMethod, ScorecardMethod, NormalMethod)
}


@dataclass(frozen=True)
class Monotone:
    feature: str
    increasing: bool
    label: str

    def direction_for(self, label: str) -> int:
        """1 if a higher value may only count for this one of the two classes, and -1 if only against it."""
        return 1 if self.increasing == (self.label == label) else -1


@dataclass(frozen=True)
class Vote:
    threshold: int = 0
    otherwise: Literal["abstain", "best", "class"] = "abstain"
    fallback: str | None = None
    """The label of `otherwise class LABEL`."""
    ties: tuple[str, ...] = ()
    strongest: bool = False
    recall: tuple[tuple[str, float], ...] = ()
    """(class, percentage of it to catch)"""
    cost: tuple[tuple[str, float], ...] = ()
    scale: float | None = None
    shift: tuple[tuple[str, float], ...] = ()
    """(class, points) that `balance`, `recall` or `cost` added, and that probabilities leave out."""
    cutoff: tuple[str, int] | None = None
    """(class, score): of two classes, this one wins at that score or more, and the other below it."""
    smooth: int = 1
    """How many windows' scores are summed."""
    unfamiliar: float | None = None
    """The percentage of rows like those of training on which added rules may abstain."""


@dataclass(frozen=True)
class Requirement:
    """`recall fault >= 95%`"""

    figure: str
    label: str | None
    operator: Operator
    limit: Amount
