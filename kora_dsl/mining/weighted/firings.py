"""Groups the rows by which rules fire on them, so that a fit works on groups and not on rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.mining.jit import WORD_BITS, kernel
from kora_dsl.mining.simd import LANES, lane_sum, load, padded
from kora_dsl.mining.weighted.arrays import Bits, Codes, Floats, Indices


class Firings(NamedTuple):
    groups: Codes
    """By row."""
    starts: Indices
    rules: Codes
    """Those of group `g`, ascending, are `rules[starts[g] : starts[g + 1]]`. Rule 0, the base, is in all."""
    masses: Floats
    """Shape (groups, classes padded to whole lanes): the rows' summed weights."""
    sizes: Floats
    """By group: the same over all classes."""


def one_group(rows: int, class_totals: Floats) -> Firings:
    masses = np.zeros((1, padded(len(class_totals))))
    masses[0, : len(class_totals)] = class_totals
    return Firings(np.zeros(rows, np.int32), np.arange(2), np.zeros(1, np.int32), masses, masses.sum(axis=1))


@kernel
def regroup(old: Firings, rule: int, covered: Bits, labels: Codes, weights: Floats) -> Firings:
    """Make `rule`, old or new, fire on exactly the covered rows.

    Half `2 * g + 1` is the covered part of old group `g`. Each half that has rows becomes a group.
    """
    old_groups, old_starts, old_rules, old_masses, _ = old
    renumbered = np.zeros(2 * len(old_masses), np.int64)
    groups = np.empty(len(labels), np.int32)
    for word in range(len(covered)):
        bits = covered[word]
        for row in range(word * WORD_BITS, min(word * WORD_BITS + WORD_BITS, len(groups))):
            half = groups[np.uint64(row)] = 2 * old_groups[np.uint64(row)] + np.int64(bits & np.uint64(1))
            renumbered[np.uint64(half)], bits = 1, bits >> np.uint64(1)
    count = size = 0
    for half in range(len(renumbered)):
        count += renumbered[half]
        size += renumbered[half] * (old_starts[half // 2 + 1] - old_starts[half // 2] + 1)
    starts, rules = np.zeros(count + 1, np.int64), np.empty(size, np.int32)
    group = end = 0
    for half in range(len(renumbered)):
        if renumbered[half]:
            for at in range(old_starts[half // 2], old_starts[half // 2 + 1]):
                rules[np.uint64(end)] = old_rules[np.uint64(at)]
                end += old_rules[np.uint64(at)] != rule
            if half % 2:
                place = end
                while rules[place - 1] > rule:
                    rules[place], place = rules[place - 1], place - 1
                rules[place], end = rule, end + 1
            renumbered[half], starts[group + 1], group = group, end, group + 1
    masses = np.zeros((count, old_masses.shape[1]))
    for row in range(len(groups)):
        groups[row] = renumbered[np.uint32(groups[row])]
        masses[np.uint32(groups[row]), np.uint32(labels[row])] += weights[row]
    sizes = np.zeros(count)
    for group in range(count):
        for lane in range(0, masses.shape[1], LANES):
            sizes[group] += lane_sum(load(masses, group * masses.shape[1] + lane))
    return Firings(groups, starts, rules[:end], masses, sizes)
