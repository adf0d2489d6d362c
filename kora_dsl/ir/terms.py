"""Integer terms over a stream of samples, in which `statistics` defines every window statistic.

A term has a value at each sample, until a total (`sum`, `least`, `greatest`) makes one value of a window.
Every term knows its bounds, so each target can pick a type in which it cannot overflow.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from zlib import crc32

FILTERS = ("previous", "deviation", "band")
"""The operators that remember earlier samples. Each starts as if its first input had always been there."""
TESTS = (">", "==", "!=", "or")
TOTALS = ("sum", "least", "greatest")

_LEAST_BITS = 8  # of a filter's fractions; an 8-bit processor shifts by whole bytes at no cost
_LEAST_COEFFICIENT = 12  # so that rounding moves a coefficient by at most 4%


@dataclass(slots=True)
class Term:
    """Never changed once it is made."""

    operator: str
    operands: tuple[Term, ...]
    low: int
    high: int
    signal: str = ""
    """The name of a `sample`."""
    coefficients: tuple[int, ...] = ()
    """A `sample`'s stride, or a filter's factors and then the number of fractional bits in those."""
    label: str = field(default="", compare=False)
    """What generated code calls it, after its signals' names."""
    signals: tuple[str, ...] = field(init=False, compare=False)
    stride: int = field(init=False, compare=False)
    """It takes in the last of every so many samples, and skips the others."""
    is_per_sample: bool = field(init=False, compare=False)
    greatest_peak: int = field(init=False, compare=False)
    """Of this term and all that it is made of."""
    _hash: int = field(init=False, compare=False)

    def __post_init__(self) -> None:
        if self.operator == "sample":
            self.signals, self.stride, self.is_per_sample = (self.signal,), self.coefficients[0], True
        else:
            self.signals, self.stride, self.is_per_sample = (), 1, False
        self.greatest_peak = self.peak
        for operand in self.operands:
            self.greatest_peak = max(self.greatest_peak, operand.greatest_peak)
            self.signals += tuple(name for name in operand.signals if name not in self.signals)
            self.stride = max(self.stride, operand.stride)
            self.is_per_sample |= operand.is_per_sample and self.operator not in TOTALS
        # Of integers only, since a stored hash of text would be wrong in the process that unpickles it.
        own = crc32(f"{self.operator} {self.signal}".encode())
        self._hash = hash((own, self.operands, self.low, self.coefficients))

    def __hash__(self) -> int:
        return self._hash

    @property
    def is_test(self) -> bool:
        return self.operator in TESTS or (self.operator == "previous" and self.operands[0].is_test)

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    @property
    def peak(self) -> int:
        """A bound on the size of this term and of its operands, or of a filter's state."""
        if self.operator == "deviation":
            return self.high + 1 << self.coefficients[-1]
        if self.operator == "band":
            return max(_band_bounds(self.operands[0], self.coefficients)) + 1 << self.coefficients[-1]
        return max(term.magnitude for term in (self, *self.operands))

    def called(self, label: str) -> Term:
        return replace(self, label=label)

    def within(self, low: int, high: int) -> Term:
        """With bounds that are known to hold, though they do not follow from the operands' own."""
        return replace(self, low=max(low, self.low), high=min(high, self.high))

    def __add__(self, other: Term | int) -> Term:
        right = _term(other)
        if right.magnitude == 0:
            return self
        return Term("+", (self, right), self.low + right.low, self.high + right.high)

    def __sub__(self, other: Term | int) -> Term:
        right = _term(other)
        if right.operator == "constant" and right.low <= 0:
            return self + -right.low
        return Term("-", (self, right), self.low - right.high, self.high - right.low)

    def __mul__(self, other: Term | int) -> Term:
        right = _term(other)
        corners = [a * b for a in (self.low, self.high) for b in (right.low, right.high)]
        return Term("*", (self, right), 0 if right == self else min(corners), max(corners))

    def __floordiv__(self, other: Term | int) -> Term:
        """The operator `//` never sees a negative number, on which the targets would round differently."""
        right = _term(other)
        if self.low < 0:
            offset = -(self.low // right.low)
            assert right.operator == "constant"
            return (self + offset * right.low) // right - offset
        return Term("//", (self, right), self.low // right.high, self.high // right.low)

    def __abs__(self) -> Term:
        return self if self.low >= 0 else Term("abs", (self,), 0, self.magnitude)


def _term(value: Term | int) -> Term:
    return value if isinstance(value, Term) else Term("constant", (), value, value)


def sample(signal: str, low: int, high: int, stride: int = 1) -> Term:
    return Term("sample", (), low, high, signal, (stride,))


def holds(left: Term, operator: str, right: Term | int) -> Term:
    """1 where the comparison holds, and otherwise 0."""
    return Term(operator, (left, _term(right)), 0, 1)


def smaller(left: Term, other: Term | int) -> Term:
    right = _term(other)
    return Term("min", (left, right), min(left.low, right.low), min(left.high, right.high))


def larger(left: Term, other: Term | int) -> Term:
    right = _term(other)
    return Term("max", (left, right), max(left.low, right.low), max(left.high, right.high))


def root(term: Term) -> Term:
    """The square root, rounded down."""
    return Term("root", (term,), math.isqrt(term.low), math.isqrt(term.high))


def total(term: Term, length: int) -> Term:
    """The bounds also hold for the sum of only some of the window's samples."""
    return Term("sum", (term,), min(term.low, 0) * length, max(term.high, 0) * length)


def least(term: Term) -> Term:
    return Term("least", (term,), term.low, term.high)


def greatest(term: Term) -> Term:
    return Term("greatest", (term,), term.low, term.high)


def previous(term: Term) -> Term:
    return Term("previous", (term,), term.low, term.high)


def deviation(term: Term, samples: int) -> Term:
    """From a slow average, whose time constant is about `samples`, from 2 to 256. At each sample:

    output = input - (level >> 8);  level += gain * output
    """
    gain, span = (1 << _LEAST_BITS) // min(max(samples, 2), 1 << _LEAST_BITS), term.high - term.low
    return Term("deviation", (term,), -span, span, coefficients=(gain, _LEAST_BITS))


def band_pass(term: Term, low_edge: float, high_edge: float) -> Term:
    """Twice the output of the two-pole Butterworth filter between these fractions of the rate.

    It is in state-variable form, which needs two multiplications and passes no constant at all:

    low += tuning * (band >> bits);  band += damping * (input - (low >> bits) - (band >> bits))
    output = band >> bits, where input = this sample + the previous one
    """
    width, centre = math.pi * (high_edge - low_edge), math.pi * (high_edge + low_edge)
    damping = 2 * math.tan(width) / (1 + math.tan(width))
    tuning = (2 - damping) * (1 - math.cos(centre) / math.cos(width)) / damping
    bits = _LEAST_BITS
    while not _is_faithful(damping, tuning, 1 << bits):
        bits += 2
    coefficients = round(damping * (1 << bits)), round(tuning * (1 << bits)), bits
    source = term + previous(term)
    bound, _ = _band_bounds(source, coefficients)
    return Term("band", (source,), -bound, bound, coefficients=coefficients)


def _is_faithful(damping: float, tuning: float, one: int) -> bool:
    """Whether rounding leaves the band where it was. The filter is stable while damping (tuning + 2) < 4."""
    margin = 4 - damping * (tuning + 2)
    rounded_margin = 4 - round(damping * one) * (round(tuning * one) + 2 * one) / one**2
    return min(damping, tuning) * one >= _LEAST_COEFFICIENT and abs(rounded_margin / margin - 1) < 0.05


def _band_bounds(source: Term, coefficients: tuple[int, ...]) -> tuple[int, int]:
    """On the sizes of `band >> bits` and `low >> bits`. Rounding acts as an input of 1 + 1 / damping."""
    damping, _, bits = coefficients
    drive = (source.high - source.low) / 2 + 1 + (1 << bits) / damping
    band_gain, low_gain = _worst_gains(coefficients)
    return math.ceil(band_gain * drive), math.ceil(low_gain * drive + abs(source.high + source.low) / 2) + 1


@cache
def _worst_gains(coefficients: tuple[int, ...]) -> tuple[float, float]:
    """The sums of the sizes of the two impulse responses, and 1% for their tails."""
    damping, tuning = (coefficient / (1 << coefficients[2]) for coefficient in coefficients[:2])
    band, low, band_gain, low_gain = damping, 0.0, damping, 0.0
    while abs(band) + abs(low) > 1e-9:
        low += tuning * band
        band -= damping * (low + band)
        band_gain, low_gain = band_gain + abs(band), low_gain + abs(low)
    return 1.01 * band_gain, 1.01 * low_gain


def in_order(terms: Iterable[Term]) -> list[Term]:
    """These terms and all that they are made of, each once, and after its operands."""
    found: dict[Term, None] = {}

    def visit(term: Term) -> None:
        if term not in found:
            for operand in term.operands:
                visit(operand)
            found[term] = None

    for term in terms:
        visit(term)
    return list(found)
