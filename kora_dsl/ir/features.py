"""Features, their types and their grade policies."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kora_dsl.ir.formulas import Formula


class Kind(StrEnum):
    NUMBER = "number"
    FLOAT32 = "float32"
    INTEGER = "integer"
    FLAG = "flag"
    NOMINAL = "nominal"
    ORDINAL = "ordinal"

    @property
    def is_numeric(self) -> bool:
        return self in _NUMERIC_KINDS

    @property
    def is_ordered(self) -> bool:
        return self.is_numeric or self is Kind.ORDINAL


_NUMERIC_KINDS = (Kind.NUMBER, Kind.FLOAT32, Kind.INTEGER)


@dataclass(frozen=True)
class Entropy:
    start: int = 32
    loss: float = 0.05


@dataclass(frozen=True)
class Quantiles:
    count: int


@dataclass(frozen=True)
class Uniform:
    count: int


@dataclass(frozen=True)
class Cuts:
    """Ascending cuts as typed: numbers, or an ordinal's levels. A grade is `low < x <= high`."""

    values: tuple[str, ...]


GradePolicy = Entropy | Quantiles | Uniform | Cuts

FLAG_WORDS = {"false": 0, "true": 1, "0": 0, "1": 1, "no": 0, "yes": 1}


@dataclass(frozen=True)
class Feature:
    """A column, a value computed from columns or signals, or a signal."""

    name: str
    kind: Kind
    values: tuple[str, ...] = ()
    """A nominal's categories or an ordinal's levels. A value's code is its position here."""
    bounds: tuple[int, int] | None = None
    """An integer's range, both ends included: as declared, or as follows from its formula."""
    grades: GradePolicy | None = None
    required: bool | None = None
    """True for `required`, False for `optional`, None where the text says neither."""
    renamed_from: str | None = None
    formula: Formula | None = None
    input_only: bool = False
    """Formulas may read it, but no rule may test it."""
    missing: tuple[str, ...] = ()
    """Its own gap codes, beside those of the `data` block."""
    open: bool = False
    """For a nominal: values outside its list are to be expected."""
    special: tuple[str, ...] = ()
    """Valid codes that lie outside a numeric feature's scale."""
    reason: str | None = None
    """The words for it where it costs a row points."""
    unit: str | None = None
    step: str | None = None
    """For a signal with decimal readings: sample = round(reading / step)."""

    @property
    def is_closed(self) -> bool:
        """Whether a value outside its list is a gap."""
        return self.kind is Kind.NOMINAL and bool(self.required and self.values) and not self.open

    @property
    def column(self) -> str:
        return self.name if self.renamed_from is None else self.renamed_from

    def marked(self, grades: GradePolicy | None, required: bool | None) -> Feature:
        """With these in place of its own. Most features of a wide table stay the very same."""
        if (grades, required) == (self.grades, self.required):
            return self
        return replace(self, grades=grades, required=required)

    @cached_property
    def codes(self) -> dict[str, int]:
        return {value: code for code, value in enumerate(self.values)}
