"""The conditions that rules are made of, in their fixed order, and which of them may share a rule."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl import ir
from kora_dsl.ir import Bound, Feature, IsMissing, IsSet, Kind, KoraMethod, OneOf
from kora_dsl.ir.regions import Region, region_of
from kora_dsl.mining.bits import BLOCK_BITS, Bitsets, as_bits
from kora_dsl.mining.cuts import run_condition
from kora_dsl.mining.grading import grade_codes
from kora_dsl.mining.kora.layout import Integers, Mask, empty_bitsets, transposed
from kora_dsl.table.table import Column, Table
from kora_dsl.vote import values_of


class Constraints(NamedTuple):
    """Which conjunctions are candidates, as the search reads it."""

    allowed: Bitsets
    successors: Integers
    mask_of: Integers
    partner_masks: Bitsets
    shortest: int
    """From this length on, a conjunction stands for the longer ones that cannot improve on it."""


class Run(NamedTuple):
    """A condition as a run of a feature's grades or categories, `low` to `high` inclusive."""

    condition: ir.Condition
    low: int
    high: int
    negated: bool = False
    direction: int | None = None
    """1 if a higher value can only make it true, -1 if a lower one, 0 if any value is alike, else None."""
    follower: int | None = None
    """How far on the next condition of the same feature is that may join it. All later ones may too."""

    def rows(self, codes: Column | NDArray[np.int16], column: Column) -> Mask:
        if isinstance(self.condition, IsMissing):
            return np.isnan(column)
        inside: Mask = (
            codes == self.low if self.low == self.high else (codes >= self.low) & (codes <= self.high)
        )
        return (codes >= 0) ^ inside if self.negated else inside


@dataclass(frozen=True, eq=False)
class Conditions:
    spec: ir.Classifier
    method: KoraMethod
    cuts: Mapping[str, Sequence[str]]
    runs: Mapping[str, Sequence[Run]]
    """By feature name, for the features that have any."""

    def __len__(self) -> int:
        return len(self._listed)

    @cached_property
    def _listed(self) -> list[ir.Condition]:
        return [run.condition for runs in self.runs.values() for run in runs]

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each feature's conditions are in the list."""
        bounds = pairwise(accumulate(map(len, self.runs.values()), initial=0))
        return {name: slice(*ends) for name, ends in zip(self.runs, bounds, strict=True)}

    @cached_property
    def successors(self) -> Integers:
        """For each condition, the first that may come after it in a rule."""
        distinct_features = self.method.select == "all"
        successors = [
            span.stop if distinct_features or run.follower is None else index + run.follower
            for name, span in self.spans.items()
            for index, run in enumerate(self.runs[name], span.start)
        ]
        return np.array(successors, np.int64)

    @cached_property
    def partners(self) -> tuple[Integers, Bitsets]:
        """What `forbid` leaves: condition `c` may join those in `masks[mask_of[c]]`. Gives both arrays."""
        pairs = [pair for pair in self.spec.forbidden_pairs if all(name in self.spans for name in pair)]
        names = dict.fromkeys(name for pair in pairs for name in pair)
        slots = {name: slot for slot, name in enumerate(names, 1)}
        mask_of, masks = np.zeros(len(self), np.int64), np.ones((len(slots) + 1, len(self)), np.bool_)
        for pair in pairs:
            for name, other in (pair, pair[::-1]):
                mask_of[self.spans[name]] = slots[name]
                masks[slots[name], self.spans[other]] = False
        return mask_of, as_bits(masks, BLOCK_BITS)

    def allowed_for(self, label: str) -> Mask:
        """The conditions that `monotone` leaves to this class's rules."""
        allowed = np.ones(len(self), np.bool_)
        for trend in self.spec.monotone:
            if trend.feature in self.runs:
                direction = trend.direction_for(label)
                fitting = [run.direction in (0, direction) for run in self.runs[trend.feature]]
                allowed[self.spans[trend.feature]] &= np.array(fitting)
        return allowed

    def spell(self, conjunction: Iterable[int]) -> tuple[ir.Condition, ...]:
        return tuple(self._listed[place] for place in conjunction)

    def count_conjunctions(self, length: int) -> float:
        """How many there are of one length, `forbid` and `monotone` aside."""
        starting_from = np.ones(len(self) + 1)
        for _ in range(length):
            starting_from = np.append(starting_from[self.successors][::-1].cumsum()[::-1], 0)
        return float(starting_from[0])

    def by_row(self, table: Table) -> Bitsets:
        """For each row, the conditions that hold on it."""
        by_condition = empty_bitsets(len(self), table.rows)
        packed = by_condition.view(np.uint8)[:, : -(-table.rows // 8)]
        for name, runs in self.runs.items():
            feature, column = self.spec.feature_named[name], values_of(self.spec.feature_named[name], table)
            codes = grade_codes(feature, self.cuts[name], column) if feature.kind.is_ordered else column
            for index, run in enumerate(runs, self.spans[name].start):
                packed[index] = np.packbits(run.rows(codes, column), bitorder="little")
        return transposed(by_condition, np.arange(len(self)), table.rows)


def list_conditions(
    spec: ir.Classifier, method: KoraMethod, cuts: Mapping[str, tuple[str, ...]], table: Table
) -> Conditions:
    distinct = {name: distinct_cuts(spec.feature_named[name], texts) for name, texts in cuts.items()}
    runs = {
        feature.name: list(_runs(feature, method, distinct.get(feature.name, ()), values_of(feature, table)))
        for feature in spec.testable_features
        if (feature.name, feature.name) not in spec.forbidden_pairs
    }
    return Conditions(spec, method, distinct, {name: listed for name, listed in runs.items() if listed})


@lru_cache(maxsize=16)  # thousands of features may share one list of cuts
def distinct_cuts(feature: Feature, cuts: tuple[str, ...]) -> list[str]:
    """One cut for each meaning: to an integer, the user's 2.2 and 2.7 are the same."""
    by_meaning: dict[Region, str] = {}
    for cut in cuts:
        by_meaning.setdefault(region_of(Bound(feature.name, "<=", cut), feature), cut)
    return list(by_meaning.values())


def _runs(feature: Feature, method: KoraMethod, cuts: Sequence[str], column: Column) -> Iterator[Run]:
    name = feature.name
    if feature.kind is Kind.FLAG:
        yield Run(IsSet(name), 1, 1, direction=1)
        yield Run(IsSet(name, negated=True), 0, 0, direction=-1)
    elif feature.kind is Kind.NOMINAL:
        yield from _category_runs(feature)
    elif method.coding == "thresholds":
        yield from _threshold_runs(name, cuts)
    elif cuts:
        yield from _grade_runs(name, cuts)
    for code, value in enumerate(feature.special, 2):
        yield Run(OneOf(name, (value,)), -code, -code, direction=0)
    if np.isnan(column).any():
        yield Run(IsMissing(name), -1, -1, direction=0)


def _category_runs(feature: Feature) -> Iterator[Run]:
    for code, value in enumerate(feature.values):
        yield Run(OneOf(feature.name, (value,)), code, code)
    for code, value in enumerate(feature.values):
        yield Run(OneOf(feature.name, (value,), negated=True), code, code, negated=True, follower=1)


def _threshold_runs(name: str, cuts: Sequence[str]) -> Iterator[Run]:
    top = len(cuts)
    for grade, cut in enumerate(cuts):
        follower = top + 1 if grade + 1 < top else None
        yield Run(Bound(name, ">", cut), grade + 1, top, direction=1, follower=follower)
    for grade, cut in enumerate(cuts):
        yield Run(Bound(name, "<=", cut), 0, grade, direction=-1)


def _grade_runs(name: str, cuts: Sequence[str]) -> Iterator[Run]:
    top = len(cuts)
    for negated in (False, True) if top > 1 else (False,):  # each of two grades is the other's negation
        directions = {0: 1, top: -1} if negated else {0: -1, top: 1}
        for grade, (low, high) in enumerate(pairwise([None, *cuts, None])):
            condition, follower = (
                run_condition(name, low, high, negated),
                1 if negated and grade < top else None,
            )
            yield Run(condition, grade, grade, negated, directions.get(grade), follower)
