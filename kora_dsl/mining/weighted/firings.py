"""Groups the rows by which rules fire on them, so that a fit works on groups and not on rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.mining.jit import kernel
from kora_dsl.mining.weighted.arrays import Codes, Floats, Indices, Mask


class Firings(NamedTuple):
    groups: Codes
    """By row."""
    starts: Indices
    rules: Codes
    """Those of group `g`, ascending, are `rules[starts[g] : starts[g + 1]]`. Rule 0, the base, is in all."""
    masses: Floats
    """Shape (groups, classes): the rows' summed weights."""


def one_group(rows: int, class_totals: Floats) -> Firings:
    return Firings(np.zeros(rows, np.int32), np.arange(2), np.zeros(1, np.int32), class_totals[None, :])


def regroup(old: Firings, rule: int, covered: Mask, labels: Codes, weights: Floats) -> Firings:
    """Make `rule`, old or new, fire on exactly the covered rows."""
    return Firings(*_split(*old, rule, covered, labels, weights))


@kernel
def _split(
    old_groups: Codes,
    old_starts: Indices,
    old_rules: Codes,
    old_masses: Floats,
    rule: int,
    covered: Mask,
    labels: Codes,
    weights: Floats,
) -> tuple[Codes, Indices, Codes, Floats]:
    """Half `2 * g + 1` is the covered part of old group `g`. Each half that has rows becomes a group."""
    renumbered = np.zeros(2 * len(old_masses), np.int64)
    for row in range(len(covered)):
        renumbered[np.uint32(2 * old_groups[row] + covered[row])] = 1
    count = size = 0
    for half in range(len(renumbered)):
        count += renumbered[half]
        size += renumbered[half] * (old_starts[half // 2 + 1] - old_starts[half // 2] + 1)
    starts, rules = np.zeros(count + 1, np.int64), np.zeros(size, np.int32)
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
    groups, masses = np.zeros(len(covered), np.int32), np.zeros((count, old_masses.shape[1]))
    for row in range(len(covered)):
        groups[row] = renumbered[np.uint32(2 * old_groups[row] + covered[row])]
        masses[np.uint32(groups[row]), np.uint32(labels[row])] += weights[row]
    return groups, starts, rules[:end], masses
