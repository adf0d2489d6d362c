"""The conditions that rules are made of, in their fixed order, and which of them may share a rule."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl import ir
from kora_dsl.ir import Bound, Feature, Interval, IsMissing, IsSet, Kind, KoraMethod, OneOf
from kora_dsl.ir.regions import Region, region_of
from kora_dsl.mining.grading import grade_codes
from kora_dsl.mining.kora.blocks import Bitsets, Integers, Mask, empty_bitsets, pack
from kora_dsl.mining.kora.transpose import transposed
from kora_dsl.table.table import Column, Table


class Offer(NamedTuple):
    """A condition as a run of a feature's grades or categories, `low` to `high` inclusive."""

    condition: ir.Condition
    low: int
    high: int
    negated: bool = False
    direction: int | None = None
    """1 if a higher value can only make it true, -1 if a lower one, 0 if any value is alike, else None."""
    follower: int | None = None
    """How far on the next condition of the same feature is that may join it. All later ones may too."""

    def rows(self, codes: Column | NDArray[np.int16], gaps: Mask) -> Mask:
        if isinstance(self.condition, IsMissing):
            return gaps
        inside: Mask = (
            codes == self.low if self.low == self.high else (codes >= self.low) & (codes <= self.high)
        )
        return ~(inside | gaps) if self.negated else inside


@dataclass(frozen=True, eq=False)
class Conditions:
    spec: ir.Classifier
    method: KoraMethod
    cuts: Mapping[str, Sequence[str]]
    offers: Mapping[str, Sequence[Offer]]
    """By feature name, for the features that offer anything."""

    def __len__(self) -> int:
        return len(self._listed)

    @cached_property
    def _listed(self) -> list[ir.Condition]:
        return [offer.condition for offers in self.offers.values() for offer in offers]

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each feature's conditions are in the list."""
        bounds = pairwise(accumulate(map(len, self.offers.values()), initial=0))
        return {name: slice(*ends) for name, ends in zip(self.offers, bounds, strict=True)}

    @cached_property
    def successors(self) -> Integers:
        """For each condition, the first that may come after it in a rule."""
        distinct_features = self.method.select == "all"
        successors = [
            span.stop if distinct_features or offer.follower is None else index + offer.follower
            for name, span in self.spans.items()
            for index, offer in enumerate(self.offers[name], span.start)
        ]
        return np.array(successors, np.int64)

    @cached_property
    def partners(self) -> tuple[Integers, Bitsets]:
        """What `forbid` leaves: condition `c` may join those in `masks[mask_of[c]]`. Gives both arrays."""
        pairs = [pair for pair in self.spec.forbid if all(name in self.spans for name in pair)]
        names = dict.fromkeys(name for pair in pairs for name in pair)
        slots = {name: slot for slot, name in enumerate(names, 1)}
        mask_of, masks = np.zeros(len(self), np.int64), np.ones((len(slots) + 1, len(self)), np.bool_)
        for pair in pairs:
            for name, other in (pair, pair[::-1]):
                mask_of[self.spans[name]] = slots[name]
                masks[slots[name], self.spans[other]] = False
        return mask_of, pack(masks)

    def allowed_for(self, label: str) -> Mask:
        """The conditions that `monotone` leaves to this class's rules."""
        allowed = np.ones(len(self), np.bool_)
        for trend in self.spec.monotone:
            if trend.feature in self.offers:
                direction = trend.direction_for(label)
                fitting = [offer.direction in (0, direction) for offer in self.offers[trend.feature]]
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
        for name, offers in self.offers.items():
            feature, column = self.spec.feature_named[name], np.ascontiguousarray(table.columns[name])
            codes = grade_codes(feature, self.cuts[name], column) if feature.kind.is_ordered else column
            gaps = np.isnan(column)
            for index, offer in enumerate(offers, self.spans[name].start):
                packed[index] = np.packbits(offer.rows(codes, gaps), bitorder="little")
        return transposed(by_condition, np.arange(len(self)), table.rows)


def list_conditions(
    spec: ir.Classifier, method: KoraMethod, cuts: Mapping[str, Sequence[str]], table: Table
) -> Conditions:
    cuts = {name: distinct_cuts(spec.feature_named[name], texts) for name, texts in cuts.items()}
    offers = {
        feature.name: list(_offers(feature, method, cuts.get(feature.name, ()), table.columns[feature.name]))
        for feature in spec.features
    }
    return Conditions(spec, method, cuts, {name: offered for name, offered in offers.items() if offered})


def distinct_cuts(feature: Feature, cuts: Sequence[str]) -> list[str]:
    """One cut for each meaning: to an integer, the user's 2.2 and 2.7 are the same."""
    by_meaning: dict[Region, str] = {}
    for cut in cuts:
        by_meaning.setdefault(region_of(Bound(feature.name, "<=", cut), feature), cut)
    return list(by_meaning.values())


def _offers(feature: Feature, method: KoraMethod, cuts: Sequence[str], column: Column) -> Iterator[Offer]:
    name = feature.name
    if feature.kind is Kind.FLAG:
        yield Offer(IsSet(name), 1, 1, direction=1)
        yield Offer(IsSet(name, negated=True), 0, 0, direction=-1)
    elif feature.kind is Kind.NOMINAL:
        yield from _category_offers(feature)
    elif method.coding == "thresholds":
        yield from _threshold_offers(name, cuts)
    elif cuts:
        yield from _grade_offers(name, cuts)
    if np.isnan(column).any():
        yield Offer(IsMissing(name), -1, -1, direction=0)


def _category_offers(feature: Feature) -> Iterator[Offer]:
    for code, value in enumerate(feature.values):
        yield Offer(OneOf(feature.name, (value,)), code, code)
    for code, value in enumerate(feature.values):
        yield Offer(OneOf(feature.name, (value,), negated=True), code, code, negated=True, follower=1)


def _threshold_offers(name: str, cuts: Sequence[str]) -> Iterator[Offer]:
    top = len(cuts)
    for grade, cut in enumerate(cuts):
        follower = top + 1 if grade + 1 < top else None
        yield Offer(Bound(name, ">", cut), grade + 1, top, direction=1, follower=follower)
    for grade, cut in enumerate(cuts):
        yield Offer(Bound(name, "<=", cut), 0, grade, direction=-1)


def _grade_offers(name: str, cuts: Sequence[str]) -> Iterator[Offer]:
    top = len(cuts)
    yield Offer(Bound(name, "<=", cuts[0]), 0, 0, direction=-1)
    for grade, (low, high) in enumerate(pairwise(cuts), 1):
        yield Offer(Interval(name, low, high), grade, grade)
    yield Offer(Bound(name, ">", cuts[-1]), top, top, direction=1)
    if top > 1:  # each of two grades is the other's negation
        yield Offer(Bound(name, ">", cuts[0]), 0, 0, negated=True, direction=1, follower=1)
        for grade, (low, high) in enumerate(pairwise(cuts), 1):
            yield Offer(Interval(name, low, high, negated=True), grade, grade, negated=True, follower=1)
        yield Offer(Bound(name, "<=", cuts[-1]), top, top, negated=True, direction=-1)
