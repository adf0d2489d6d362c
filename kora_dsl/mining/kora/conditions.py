"""The conditions that rules are made of, in their fixed order, and which of them may share a rule."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, chain, pairwise, product
from typing import NamedTuple

import numpy as np

from kora_dsl import ir
from kora_dsl.ir import Bound, Feature, IsMissing, IsSet, Kind, KoraMethod, OneOf
from kora_dsl.ir.regions import Region, region_of
from kora_dsl.mining.bits import BLOCK_BITS, Bitsets, as_bits
from kora_dsl.mining.cuts import run_condition
from kora_dsl.mining.grading import grade_codes
from kora_dsl.mining.kora.layout import Integers, Mask, empty_bitsets, transposed
from kora_dsl.table.table import Column, Table
from kora_dsl.vote import values_of

MANY_VALUES = 16


class Constraints(NamedTuple):
    """Which conjunctions are candidates, as the search reads it."""

    allowed: Bitsets
    successors: Integers
    mask_of: Integers
    partner_masks: Bitsets
    shortest: int
    """From this length on, a conjunction stands for the longer ones that cannot improve on it."""


class Run(NamedTuple):
    """A condition as a run of a feature's codes, `low` to `high` inclusive, as `grade_codes` gives them."""

    condition: ir.Condition
    low: int
    high: int
    negated: bool = False
    direction: int | None = None
    """1 if a higher value can only make it true, -1 if a lower one, 0 if any value is alike, else None."""
    follower: int | None = None
    """How far on the next condition of the same feature is that may join it. All later ones may too."""


@dataclass(frozen=True, eq=False)
class Conditions:
    spec: ir.Classifier
    method: KoraMethod
    cuts: Mapping[str, Sequence[str]]
    parts: Sequence[tuple[str, Sequence[Run]]]
    """Each feature's conditions, and then the `!=` ones of each nominal with many values."""

    def __len__(self) -> int:
        return len(self._runs)

    @cached_property
    def _runs(self) -> list[Run]:
        return [run for _, runs in self.parts for run in runs]

    @cached_property
    def _spans(self) -> dict[str, list[slice]]:
        """Where each feature's parts are in the list."""
        spans = defaultdict(list)
        bounds = pairwise(accumulate((len(runs) for _, runs in self.parts), initial=0))
        for (name, _), ends in zip(self.parts, bounds, strict=True):
            spans[name].append(slice(*ends))
        return spans

    @cached_property
    def first_broad(self) -> int:
        """Where the second parts begin. Their conditions each hold on nearly every row."""
        return min((spans[1].start for spans in self._spans.values() if spans[1:]), default=len(self))

    @cached_property
    def successors(self) -> Integers:
        """For each condition, the first that may come after it in a rule."""
        successors, may_repeat = np.empty(len(self), np.int64), self.method.select == "cover"
        for span in chain(*self._spans.values()):
            successors[span] = [
                index + run.follower if may_repeat and run.follower else span.stop
                for index, run in enumerate(self._runs[span], span.start)
            ]
        return successors

    @cached_property
    def partners(self) -> tuple[Integers, Bitsets]:
        """Condition `c` may be followed by those in `masks[mask_of[c]]`. Gives both arrays."""
        clashes = [pair for a, b in self.spec.forbid for pair in product(self._spans[a], self._spans[b])]
        clashes += [(spans[0], spans[1]) for spans in self._spans.values() if spans[1:]]
        clashes = [(a, b) if a.start < b.start else (b, a) for a, b in clashes]
        starts = sorted({earlier.start for earlier, _ in clashes})
        mask_of, masks = np.zeros(len(self), np.int64), np.ones((len(starts) + 1, len(self)), np.bool_)
        for earlier, later in clashes:
            mask_of[earlier] = mask = bisect_right(starts, earlier.start)
            masks[mask, later] = False
        return mask_of, as_bits(masks, BLOCK_BITS)

    def allowed_for(self, label: str) -> Mask:
        """The conditions that `monotone` leaves to this class's rules."""
        allowed = np.ones(len(self), np.bool_)
        for trend in self.spec.monotone:
            for span in self._spans[trend.feature]:
                allowed[span] &= [
                    run.direction in (0, trend.direction_for(label)) for run in self._runs[span]
                ]
        return allowed

    def spell(self, conjunction: Iterable[int]) -> tuple[ir.Condition, ...]:
        return tuple(self._runs[place].condition for place in conjunction)

    def count_conjunctions(self, length: int) -> float:
        """About how many there are of one length, `forbid` and `monotone` aside."""
        starting_from = np.ones(len(self) + 1)
        for _ in range(length):
            starting_from = np.append(starting_from[self.successors][::-1].cumsum()[::-1], 0)
        return float(starting_from[0])

    def by_row(self, table: Table) -> Bitsets:
        """For each row, the conditions that hold on it."""
        by_condition = empty_bitsets(len(self), table.rows)
        packed = iter(by_condition.view(np.uint8)[:, : -(-table.rows // 8)])
        for name, runs in self.parts:
            feature = self.spec.feature_named[name]
            codes = grade_codes(feature, self.cuts.get(name, ()), values_of(feature, table))
            on_scale = np.packbits(codes >= 0, bitorder="little")
            for (_, low, high, negated, _, _), bits in zip(runs, packed, strict=False):
                inside = codes == low if low == high else (codes >= low) & (codes <= high)
                bits[:] = np.packbits(inside, bitorder="little")
                if negated:
                    bits ^= on_scale
        return transposed(by_condition, np.arange(len(self)), table.rows)


def list_conditions(
    spec: ir.Classifier, method: KoraMethod, cuts: Mapping[str, tuple[str, ...]], table: Table
) -> Conditions:
    distinct = {name: distinct_cuts(spec.feature_named[name], texts) for name, texts in cuts.items()}
    parts, broad = [], []
    for feature in spec.testable_features:
        if (feature.name, feature.name) not in spec.forbid:
            runs = list(_runs(feature, method, distinct.get(feature.name, ()), values_of(feature, table)))
            if feature.kind is Kind.NOMINAL and len(feature.values) > MANY_VALUES:
                broad.append((feature.name, [run for run in runs if run.negated]))
                runs = [run for run in runs if not run.negated]
            parts.append((feature.name, runs))
    return Conditions(spec, method, distinct, [part for part in parts + broad if part[1]])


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
            condition = run_condition(name, low, high, negated)
            follower = 1 if negated and grade < top else None
            yield Run(condition, grade, grade, negated, directions.get(grade), follower)
