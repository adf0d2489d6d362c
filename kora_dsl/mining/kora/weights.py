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


class Rows(NamedTuple):
    """Row `indices[i]` weighs `units[i] * unit`. Whole numbers keep every tie exact, in any order of rows."""

    indices: Integers
    units: Integers
    unit: Fraction

    @property
    def total(self) -> Fraction:
        return int(self.units.sum()) * self.unit


class Groups(NamedTuple):
    """Rows in groups of one weight. A row may be a member of several, whose weights add up to its own."""

    members: Integers
    group_of: Integers
    """For each member."""
    weights: Integers
    """For each group, heaviest first."""

    def take(self, chosen: Mask) -> Groups:
        return self if chosen.all() else Groups(self.members[chosen], self.group_of[chosen], self.weights)


class Layout(NamedTuple):
    slots: Integers
    """The row at each bit, or -1 for padding."""
    weights: Integers
    """The units that a bit of each block counts for, heaviest first within a level."""
    level_ends: Integers
    """The block after each level."""
    bits: Integers
    """Where each member is."""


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


def grouped(rows: Rows) -> Groups:
    """Group rows by weight or, if it takes fewer blocks, list each under every power of two in its weight."""
    heaviest = int(rows.units.max(initial=1))
    if heaviest == 1:
        return Groups(rows.indices, np.zeros_like(rows.indices), np.ones(1, np.int64))
    powers = 1 << np.arange(heaviest.bit_length(), dtype=np.int64)[::-1]
    by_power = [rows.indices[rows.units & power > 0] for power in powers]
    sizes = [len(members) for members in by_power]
    negated, group_of, counts = np.unique(-rows.units, return_inverse=True, return_counts=True)
    if (-(-counts // BLOCK_BITS)).sum() > sum(map(blocks_for, sizes)):
        return Groups(np.concatenate(by_power), np.arange(len(powers)).repeat(sizes), powers)
    return Groups(rows.indices, group_of, -negated)


def lay_out(groups: Groups, level_of: Integers | None = None) -> Layout:
    """Give whole blocks to the members of each group in each level, and keep their order."""
    levels, width = 1 if level_of is None else int(level_of.max(initial=0)) + 1, len(groups.weights)
    cell_of = groups.group_of if level_of is None else level_of * width + groups.group_of
    sizes = np.bincount(cell_of, minlength=levels * width)
    blocks = -(-sizes // BLOCK_BITS)
    padding = blocks * BLOCK_BITS - sizes
    bits = np.empty_like(cell_of)
    order = cell_of.astype(np.min_scalar_type(len(sizes))).argsort(kind="stable")  # small types sort by radix
    bits[order] = np.arange(len(order)) + (padding.cumsum() - padding).repeat(sizes)
    ends = blocks.cumsum()
    slots = np.full(ends[-1] * BLOCK_BITS, -1, np.int64)
    slots[bits] = groups.members
    weights = groups.weights[np.arange(len(sizes)) % width].repeat(blocks)
    return Layout(slots, weights, ends[width - 1 :: width].copy(), bits)
