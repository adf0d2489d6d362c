"""The features as the search sees them, and the way back from a box to printed conditions.

Each value of a feature falls in a *slot*: its grade or its name. One more slot, the last, takes the gaps.
A feature with `special` values has a second axis, on which those are names. Its grades take them for gaps.
"""

from __future__ import annotations

import math
import random
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.ir import Condition, CoralMethod, Entropy, Feature, IsMissing, IsSet, Kind, OneOf
from kora_dsl.mining.cuts import run_condition
from kora_dsl.mining.grading import TRIES_OF_A_LEARNED_CUT, grade_codes, grade_features
from kora_dsl.mining.task import Task
from kora_dsl.table.observations import Floats, Indices
from kora_dsl.table.table import Column

CLOSED, NAMES, RUNS, GRADES, RISING, FALLING = range(6)
"""The shapes of sides: none, sets of names, or runs of grades. From `GRADES` on there is no test for gaps,
and the last two must reach the top or the bottom."""


class Side(NamedTuple):
    """What a box asks of one axis."""

    axis: int
    slots: bytes
    """1 for each slot that it admits, else 0."""
    log_tests: float
    """The log of the number of sides of its form."""


Box = tuple[Side, ...]
Bytes = NDArray[np.uint8]


@dataclass(frozen=True)
class Axis:
    feature: Feature
    cuts: tuple[str, ...]
    tries: int
    """How many cuts chance could choose from."""
    names: tuple[str, ...] | None = None
    """A nominal's values, or the special ones. They are followed by one slot for all others."""

    @property
    def size(self) -> int:
        """The number of slots."""
        if self.names is not None:
            return len(self.names) + 2
        return 3 if self.feature.kind is Kind.FLAG else len(self.cuts) + 2

    def slots_of(self, column: Column) -> NDArray[np.int16]:
        slots = grade_codes(self.feature, self.cuts, column)
        if self.feature.special and self.names:
            slots = np.where(slots >= 0, len(self.names), np.where(slots == -1, slots, -2 - slots))
        slots[slots < 0] = self.size - 1
        return slots

    def condition(self, slots: bytes) -> Condition:
        name, kind = self.feature.name, self.feature.kind
        if slots[-1] or all(slots[:-1]):
            return IsMissing(name, negated=not slots[-1])
        if self.names is not None:
            negated = bool(slots[-2])  # it lists the names that differ from all the others
            listed = (value for value, slot in zip(self.names, slots, strict=False) if slot != negated)
            return OneOf(name, tuple(listed), negated)
        first, last = slots.index(1), slots.rindex(1)
        if kind is Kind.FLAG:
            return IsSet(name, negated=first == 0)
        if kind is Kind.ORDINAL:
            ends = [0, *(self.feature.codes[cut] + 1 for cut in self.cuts), len(self.feature.values)]
            if len(levels := self.feature.values[ends[first] : ends[last + 1]]) == 1:
                return OneOf(name, levels)
        edges = None, *self.cuts, None
        return run_condition(name, edges[first], edges[last + 1])


class Space(NamedTuple):
    """Which boxes there are for one class, as kernels read it."""

    starts: Indices
    """The slots of all axes lie end to end: axis `a` has `starts[a]:starts[a + 1]`."""
    widest: int
    tries: Floats
    clashes: Indices
    """The pairs of axes that may not share a box, each in both orders."""
    shortest: int
    log_tests: Floats
    """For each length from 1, of choosing it and the features."""
    shapes: Bytes


class Axes(list[Axis]):
    """Those that can part rows. `seed` orders them, and the earlier wins a tie."""

    def __init__(self, task: Task) -> None:
        self._spec = spec = task.spec
        assert isinstance(spec.method, CoralMethod)
        self.method, self.cuts = spec.method, grade_features(task, Entropy())
        for feature in spec.testable_features:
            if (feature.name, feature.name) not in spec.forbidden_pairs:
                self.extend(_axes_of(feature, task, self.cuts.get(feature.name, ())))
        if self.method.seed:
            stream = random.Random(self.method.seed)
            self.sort(key=lambda _: stream.random())  # the one method whose stream Python promises to keep

    def space_for(self, label: str, barred: Container[str]) -> Space:
        spec, (shortest, longest), sizes = self._spec, self.method.length, [axis.size for axis in self]
        runs = {feature.name: GRADES if feature.special else RUNS for feature in spec.features}
        runs |= {one.feature: RISING if one.direction_for(label) > 0 else FALLING for one in spec.monotone}
        shapes, places = np.empty(len(self), np.uint8), defaultdict[str, list[int]](list)
        for place, axis in enumerate(self):
            name = axis.feature.name
            shapes[place] = CLOSED if name in barred else runs[name] if axis.names is None else NAMES
            places[name].append(place)
        pairs = [pair for a, b in spec.forbidden_pairs for pair in product(places[a], places[b])]
        pairs += [(both[0], both[1]) for both in places.values() if len(both) == 2]
        clashes = np.array(pairs + [pair[::-1] for pair in pairs], np.intp).reshape(-1, 2)
        # Chance also chose the features, dropped or not. Each further length gets half the allowance.
        log_tests = [
            math.log(math.comb(max(len(spec.features), len(self)), sides) << max(1, sides - shortest + 1))
            for sides in range(1, min(longest, len(self)) + 1)
        ]
        tries = np.array([axis.tries for axis in self], np.float64)
        return Space(
            np.cumsum([0, *sizes]), max(sizes), tries, clashes, shortest, np.array(log_tests), shapes
        )

    def conditions(self, box: Box) -> tuple[Condition, ...]:
        return tuple(self[side.axis].condition(side.slots) for side in box)


def _axes_of(feature: Feature, task: Task, cuts: tuple[str, ...]) -> Iterator[Axis]:
    spec, column = task.spec, task.table.columns[feature.name]
    if cuts or feature.kind is Kind.FLAG or (feature.kind.is_ordered and math.isnan(column.min())):
        learned = feature.kind.is_numeric and isinstance(spec.policy_for(feature), Entropy | None)
        yield Axis(feature, cuts, max(1, len(cuts), learned * TRIES_OF_A_LEARNED_CUT))
    if feature.kind is Kind.NOMINAL or feature.special:
        yield Axis(feature, (), 1, feature.special or feature.values)
