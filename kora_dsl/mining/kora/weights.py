"""Row weights as whole numbers, and rows laid out in blocks of one weight each."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.mining.kora.blocks import BLOCK_BITS, Integers, Mask, blocks_for

_DIGITS = 4
"""A fractional weight of average size keeps this many significant digits."""
_LARGEST_TOTAL_DIGITS = 15
_PADDING = np.full(BLOCK_BITS, -1, np.int64)


class Rows(NamedTuple):
    """Row `indices[i]` weighs `units[i] * unit`. Whole numbers keep every tie exact, in any order of rows."""

    indices: Integers
    units: Integers
    unit: Fraction

    @property
    def total(self) -> Fraction:
        return int(self.units.sum()) * self.unit

    def take(self, chosen: Mask) -> Rows:
        places = np.flatnonzero(chosen)
        return Rows(self.indices[places], self.units[places], self.unit)


class Layout(NamedTuple):
    slots: Integers
    """The row at each bit, or -1 for padding."""
    weights: Integers
    """The units that a bit of each block counts for, heaviest first."""


def weigh(indices: Integers, weights: NDArray[np.float64] | None) -> Rows:
    """These rows with their weights, in the largest unit that measures them all."""
    if weights is None or not len(indices):
        return Rows(indices, np.ones(len(indices), np.int64), Fraction(1))
    weights = weights[indices]
    finest = min(0, math.floor(math.log10(weights.mean())) + 1 - _DIGITS)
    step = Fraction(10) ** max(finest, math.ceil(math.log10(weights.sum())) - _LARGEST_TOTAL_DIGITS)
    steps = np.maximum(1, np.rint(weights / float(step))).astype(np.int64)
    divisor = int(np.gcd.reduce(steps))
    return Rows(indices, steps // divisor, divisor * step)


def balanced(rows: Rows, labels: NDArray[np.int32], class_total: Fraction) -> Rows:
    """These rows, with each class among them brought to this total.

    It is each class's factor that is rounded, and not each row's weight, so a weight of 2 stays two rows.
    """
    classes = labels[rows.indices]
    totals = np.bincount(classes, rows.units)
    largest = int(totals.max())
    precision = min(10 ** (_DIGITS - 1), 2**62 // (len(totals) * largest))
    factors = np.rint(precision * (largest / np.maximum(totals, 1))).astype(np.int64)
    units = rows.units * factors[classes]
    divisor = int(np.gcd.reduce(units))
    return Rows(rows.indices, units // divisor, class_total * divisor / (precision * largest))


def lay_out(rows: Rows) -> Layout:
    """Group rows by weight or, if it takes fewer blocks, list each under every power of two in its weight."""
    slots, weights = [], []
    for weight, members in _groups(rows):
        slots += [members, _PADDING[: -len(members) % BLOCK_BITS]]
        weights += [weight] * blocks_for(len(members))
    return Layout(np.concatenate(slots), np.array(weights, np.int64))


def _groups(rows: Rows) -> list[tuple[int, Integers]]:
    heaviest = int(rows.units.max(initial=1))
    if heaviest == 1:
        return [(1, rows.indices)]
    powers = [1 << bit for bit in reversed(range(heaviest.bit_length()))]
    by_power = [(power, rows.indices[rows.units & power > 0]) for power in powers]
    weights, counts = np.unique(rows.units, return_counts=True)
    if (-(-counts // BLOCK_BITS)).sum() > sum(blocks_for(len(members)) for _, members in by_power):
        return by_power
    return [(int(weight), rows.indices[rows.units == weight]) for weight in weights[::-1]]
