"""What makes a conjunction sufficient for one class, with every weight as a whole number."""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.ir import Always, Amount, KoraMethod
from kora_dsl.mining.kora.layout import Integers
from kora_dsl.mining.task import Task
from kora_dsl.vote import Mask

_DEFAULT_SHARE_OF_FOREIGN = Fraction(2, 100)
_DEFAULT_SHARE_OF_OWN = Fraction(10, 100)
_DIGITS = 4  # a fractional weight of average size keeps this many significant digits
_LARGEST_TOTAL_DIGITS = 15


class Weighed(NamedTuple):
    """Row `rows[i]` weighs `units[i] * unit`. Whole numbers keep every tie exact, in any order of rows."""

    rows: Integers
    units: Integers
    unit: Fraction

    @property
    def total(self) -> Fraction:
        return int(self.units.sum()) * self.unit


class Goal(NamedTuple):
    label: str
    own: Weighed
    foreign: Weighed
    evidence: float
    """How many independent rows the own ones are worth."""
    support: int
    """The least units of own rows."""
    errors: int
    """The most units of foreign rows."""
    covered: list[Mask]
    """The rows of each of the spec's rules that speaks for the class."""
    superiors: list[Mask]
    """The rows of each that is as exact as a mined one must be, or that leaves no vote to cast."""


def goals(task: Task, method: KoraMethod) -> Iterator[Goal]:
    """One for each class. Only errors count the rows after any balancing."""
    spec, weights = task.spec, task.table.weights
    written = [(rule, task.fires(rule.conditions)) for rule in spec.all_rules]
    for code, label in enumerate(spec.classes):
        is_own, evidence = task.labels == code, task.class_evidence[code]
        own = _weighed(np.flatnonzero(is_own), weights)
        # The search meets foreign rows in this order, and refutes a candidate sooner if they are mixed.
        foreign = _weighed(np.random.default_rng(0).permutation(np.flatnonzero(~is_own)), weights)
        own_total = own.total
        if spec.balance:
            own_total = (own.total + foreign.total) / int(np.count_nonzero(np.bincount(task.labels)))
            foreign = _balanced(foreign, task.labels, own_total)
        errors = _most_errors(method, own_total, foreign)
        covered = [rows for rule, rows in written if label in rule.favoured]
        superiors = [
            rows
            for rule, rows in written
            if isinstance(rule, Always) or foreign.units @ rows[foreign.rows] <= errors
        ]
        support = _least_support(method.support, own, evidence)
        yield Goal(label, own, foreign, evidence, support, errors, covered, superiors)


def _least_support(support: Amount, own: Weighed, evidence: float) -> int:
    """A count is of independent rows, of which the class has `evidence`. `support 1` accepts any row."""
    if support == Amount(1) or not evidence:
        return 1
    share = Fraction(str(support.value)) / (100 if support.percent else Fraction(f"{evidence:.12g}"))
    units = int(own.units.sum())
    return max(1, min(math.ceil(share * units), units + 1))


def _most_errors(method: KoraMethod, own_total: Fraction, foreign: Weighed) -> int:
    if method.errors is not None:
        typed = Fraction(str(method.errors.value))
        errors = min(typed * foreign.total / 100 if method.errors.percent else typed, foreign.total)
    elif method.select == "cover":
        errors = min(_DEFAULT_SHARE_OF_FOREIGN * foreign.total, _DEFAULT_SHARE_OF_OWN * own_total)
    else:
        return 0
    return math.floor(errors / foreign.unit)


def _weighed(rows: Integers, weights: NDArray[np.float64] | None) -> Weighed:
    """These rows with their weights, in the largest unit that measures them all."""
    if weights is None or not len(rows):
        return Weighed(rows, np.ones(len(rows), np.int64), Fraction(1))
    weights = weights[rows]
    finest = min(0, math.floor(math.log10(weights.mean())) + 1 - _DIGITS)
    step = Fraction(10) ** max(finest, math.ceil(math.log10(weights.sum())) - _LARGEST_TOTAL_DIGITS)
    steps = np.maximum(1, np.rint(weights / float(step))).astype(np.int64)
    divisor = int(np.gcd.reduce(steps))
    return Weighed(rows, steps // divisor, divisor * step)


def _balanced(foreign: Weighed, labels: NDArray[np.int32], class_total: Fraction) -> Weighed:
    """These rows, with each class among them brought to this total.

    It is each class's factor that is rounded, and not each row's weight, so a weight of 2 stays two rows.
    """
    classes = labels[foreign.rows]
    totals = np.bincount(classes, foreign.units)
    largest = int(totals.max())
    precision = min(10 ** (_DIGITS - 1), 2**62 // (len(totals) * largest))
    factors = np.rint(precision * (largest / np.maximum(totals, 1))).astype(np.int64)
    units = foreign.units * factors[classes]
    divisor = int(np.gcd.reduce(units))
    return Weighed(foreign.rows, units // divisor, class_total * divisor / (precision * largest))
