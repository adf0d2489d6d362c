"""The features as the search sees them, and the way back from a box to printed conditions.

Each value of a feature falls in a *slot*: its grade or its name. One more slot, the last, takes the gaps.
"""

from __future__ import annotations

import math
import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.ir import Classifier, Condition, Entropy, Feature, IsMissing, IsSet, Kind, OneOf
from kora_dsl.mining.cuts import run_condition
from kora_dsl.mining.grading import grade_codes
from kora_dsl.table.table import Column, Table

CLOSED, NAMES, RUNS, RISING, FALLING = range(5)
"""The shapes of sides: none, sets of names, runs of grades, or runs that reach the top or the bottom."""
# A cut that was placed with the labels in view has had about this many independent tries at fitting them.
_TRIES_OF_A_LEARNED_CUT = 8


class Side(NamedTuple):
    """What a box asks of one axis."""

    axis: int
    slots: bytes
    """1 for each slot that it admits, else 0."""


Box = tuple[Side, ...]


@dataclass(frozen=True)
class Axis:
    feature: Feature
    cuts: tuple[str, ...]
    tries: int
    """How many cuts chance could choose from."""

    @property
    def size(self) -> int:
        """The number of slots. A nominal has one for all its unlisted values."""
        if self.feature.kind is Kind.NOMINAL:
            return len(self.feature.values) + 2
        return 3 if self.feature.kind is Kind.FLAG else len(self.cuts) + 2

    def slots_of(self, column: Column) -> NDArray[np.int16]:
        if self.feature.kind.is_ordered:
            slots = grade_codes(self.feature, self.cuts, column)
            slots[slots < 0] = self.size - 1
            return slots
        return np.asarray(np.fmin(column, self.size - 1), np.int16)

    def condition(self, slots: bytes) -> Condition:
        name, kind = self.feature.name, self.feature.kind
        if slots[-1] or all(slots[:-1]):
            return IsMissing(name, negated=not slots[-1])
        if kind is Kind.NOMINAL:
            return self._set_of_names(slots)
        first, last = slots.index(1), slots.rindex(1)
        if kind is Kind.FLAG:
            return IsSet(name, negated=first == 0)
        if kind is Kind.ORDINAL:
            ends = [0, *(self.feature.codes[cut] + 1 for cut in self.cuts), len(self.feature.values)]
            if len(levels := self.feature.values[ends[first] : ends[last + 1]]) == 1:
                return OneOf(name, levels)
        edges = None, *self.cuts, None
        return run_condition(name, edges[first], edges[last + 1])

    def _set_of_names(self, slots: bytes) -> OneOf:
        """The names that differ from the unlisted values, so that the condition means exactly these slots."""
        negated = bool(slots[-2])
        names = (name for name, slot in zip(self.feature.values, slots, strict=False) if slot != negated)
        return OneOf(self.feature.name, tuple(names), negated)


class Axes(list[Axis]):
    """One for each feature that can part rows. `seed` orders them, and the earlier wins a tie."""

    def __init__(
        self, spec: Classifier, cuts: Mapping[str, tuple[str, ...]], table: Table, seed: int
    ) -> None:
        for feature in spec.testable_features:
            own_cuts = cuts.get(feature.name, ())
            if own_cuts or not feature.kind.is_ordered or math.isnan(table.columns[feature.name].min()):
                learned = feature.kind.is_numeric and isinstance(spec.policy_for(feature), Entropy | None)
                self.append(Axis(feature, own_cuts, max(1, len(own_cuts), learned * _TRIES_OF_A_LEARNED_CUT)))
        if seed:
            draw = random.Random(seed).random  # the one method whose stream Python promises to keep
            self.sort(key=lambda _: draw())
        self.tried = len(spec.testable_features)
        """With the features that grading dropped."""
        self.starts = np.cumsum([0, *(axis.size for axis in self)], dtype=np.int64)
        self.slots, self.widest = int(self.starts[-1]), max((axis.size for axis in self), default=0)
        self.tries = np.array([axis.tries for axis in self], np.float64)
        places = {axis.feature.name: place for place, axis in enumerate(self)}
        pairs = [[places[name] for name in pair] for pair in spec.forbid if set(pair) <= places.keys()]
        self.clashes = np.array(pairs + [pair[::-1] for pair in pairs], np.int64).reshape(-1, 2)

    def shapes_for(self, spec: Classifier, label: str) -> NDArray[np.uint8]:
        """Which sets of each axis's slots a rule for this class may admit."""
        bounded = {
            trend.feature: RISING if trend.direction_for(label) > 0 else FALLING for trend in spec.monotone
        }
        features = (axis.feature for axis in self)
        return np.array(
            [bounded.get(f.name, NAMES if f.kind is Kind.NOMINAL else RUNS) for f in features], np.uint8
        )

    def conditions(self, box: Box) -> tuple[Condition, ...]:
        return tuple(self[side.axis].condition(side.slots) for side in box)
