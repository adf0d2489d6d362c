"""Turns columns into ranks, and ranks into the coarse bins on which the search runs.

Bins are numbered through all features, and a feature's last bin holds its gaps. Each bin offers two
comparisons, its *slots*. Slot `2 * bin` tests for that bin, and for those below it if the feature is ordered.
The next slot tests for the feature's other values.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.ir import Classifier, Feature, Kind, ScorecardMethod
from kora_dsl.ir.regions import position
from kora_dsl.mining.bits import WORD_BITS, as_bits
from kora_dsl.mining.gaps import enough_gaps
from kora_dsl.mining.grading import grade_codes
from kora_dsl.mining.jit import kernel
from kora_dsl.mining.simd import padded
from kora_dsl.mining.task import Task
from kora_dsl.mining.weighted.arrays import Bits, Codes, Floats, Indices, Mask, Unsigned
from kora_dsl.mining.weighted.conjunctions import (
    ABOVE,
    AT_MOST,
    EQUAL,
    GAP,
    MISSING,
    PRESENT,
    UNEQUAL,
    Comparison,
    Conjunction,
    narrow,
    terms,
)
from kora_dsl.table.derive import on_scale
from kora_dsl.table.observations import Observations
from kora_dsl.table.table import Column
from kora_dsl.vote import values_of

NO_SLOT = -1
_QUANTILES = 32
_TAIL_ROWS = 8  # the outermost bins halve until they are about this small
_COMMON_SHARE = 0.25
_FEWEST_FOR_SETS = 8  # with fewer values, separate rules with their own points do as well
_CHUNK_CELLS = 1 << 18


class Bins(NamedTuple):
    """The bins of row `r` are `entries[starts[r] : starts[r + 1]]`. Default bins are left out."""

    starts: NDArray[np.uint64]
    entries: Unsigned


class Slots(NamedTuple):
    first_bins: Unsigned
    """Where each feature's bins start, and then their total."""
    default_bins: Unsigned
    """By feature: a common bin, or else that of the gaps. Its sums are what the other bins leave."""
    ordered: Mask
    """By feature."""
    features: Unsigned
    """By bin."""
    tops: Indices
    """By bin: its highest rank."""
    operators: NDArray[np.uint8]
    """By slot."""
    offered: Mask
    """By slot: whether it parts the rows, and can be worded."""
    signs: NDArray[np.int8]
    """By slot: 1 or -1 if `monotone` asks that sign of the points of a rule with it, and else 0."""


class _Binned(NamedTuple):
    tops: Indices
    """The highest rank in each bin."""
    default: int


class Grid:
    """The searched rows as ranks and bins, and the comparisons on offer."""

    def __init__(self, task: Task, observations: Observations, given_cuts: Mapping[str, Sequence[str]]):
        rows, weights = observations.rows, observations.weights
        self.features = features = _axes(task.spec)
        self.ranks: Codes = np.zeros((len(features), padded(len(rows), WORD_BITS)), np.int32)
        self.all_rows = as_bits(np.ones(len(rows), np.bool_))
        bins = np.empty((len(features), len(rows)), np.uint16)

        def place(number: int) -> _Binned:
            feature, ranks = features[number], self.ranks[number, : len(rows)]
            cuts = given_cuts.get(feature.name) if feature.kind.is_ordered else None
            quantiles = _fill_ranks(feature, axis_values(task, feature, rows), cuts, ranks)
            return _fill_bins(ranks, weights, quantiles, bins[number])

        step = max(1, _CHUNK_CELLS // len(rows))
        chunks = [range(len(features))[start : start + step] for start in range(0, len(features), step)]
        with task.runner.reporter.stage("Ranking values", len(chunks)) as advance:
            binned = list(chain(*task.runner.map_here(lambda chunk: [*map(place, chunk)], chunks, advance)))

        by_name = {trend.feature: trend.direction_for(task.spec.classes[1]) for trend in task.spec.monotone}
        self._trends = [by_name.get(each.name, 0) * (each.kind is not Kind.NOMINAL) for each in features]
        self.has_gaps: Mask = self.ranks.max(axis=1) == GAP
        """By feature: whether it has gaps that the points will have to decide."""
        for number in np.flatnonzero(self.has_gaps):
            is_gap = self.ranks[number, : len(rows)] == GAP
            self.has_gaps[number] = _scores_gaps(task.spec, features[number], observations.counts, is_gap)
        self.slots = slots = _list_slots(features, binned, self.has_gaps, self._trends)
        slots.offered[_unwanted(features, slots, isinstance(task.spec.method, ScorecardMethod))] = False
        self.bins = _list_bins(bins, slots)
        sizes = np.diff(slots.first_bins).astype(np.int64)
        is_cut = np.array([each.kind.is_numeric and each.name not in given_cuts for each in features])
        levels = np.where(is_cut & (sizes > 1), slots.tops[sizes.cumsum() - 2] + 1, sizes - 1)
        self.is_coarse: Mask = levels > sizes - 1
        """By feature: whether it has more ranks than bins, so that a cut may lie inside a bin."""
        self.takes_sets: Mask = ~slots.ordered & (sizes > _FEWEST_FOR_SETS)
        self.most_bins = int(sizes.max())
        self.choices = int(np.count_nonzero(slots.offered))

    def numbers_of(self, name: str) -> list[int]:
        return [number for number, feature in enumerate(self.features) if feature.name == name]

    def comparison(self, slot: int) -> Comparison:
        slots = self.slots
        return Comparison(
            slots.features.item(slot // 2), slots.operators.item(slot), slots.tops.item(slot // 2)
        )

    def slot_of(self, comparison: Comparison) -> int:
        """That of the bin in which its rank lies."""
        start, end = self.slots.first_bins[comparison.feature : comparison.feature + 2].tolist()
        even = 2 * (start + int(self.slots.tops[start:end].searchsorted(comparison.rank)))
        return int(even + (self.slots.operators.item(even) != comparison.operator))

    def cover(self, conjunction: Conjunction) -> Bits:
        """The rows on which it holds. The caller must not change them."""
        covered = self.all_rows
        for term in terms(conjunction):
            parts = [np.empty_like(covered) for _ in term]
            for comparison, part in zip(term, parts, strict=True):
                narrow(self.ranks, *comparison, covered, part)
            covered = reduce(np.bitwise_or if term[0].operator == EQUAL else np.bitwise_and, parts)
        return covered

    def sign(self, conjunction: Conjunction) -> int:
        """1 or -1 if `monotone` asks that sign of the rule's points, and else 0."""
        for comparison in conjunction:
            if self._trends[comparison.feature] and (sign := self.slots.signs.item(self.slot_of(comparison))):
                return int(sign)
        return 0


def _axes(spec: Classifier) -> list[Feature]:
    """The features by name, so that the order of the columns breaks no tie.

    One with `special` values comes twice: as its scale, and as a nominal of those values and the gap.
    """
    features = spec.testable_features
    codes = [Feature(f.name, Kind.NOMINAL, f.special, special=f.special) for f in features if f.special]
    return sorted([*features, *codes], key=attrgetter("name"))


def axis_values(task: Task, axis: Feature, rows: Indices) -> Column:
    feature = task.spec.feature_named[axis.name]
    values = (values_of(feature, task.table) if feature.is_closed else task.table.columns[axis.name])[rows]
    if not axis.special:
        return values
    if axis.kind.is_numeric:
        return on_scale(feature, values)
    is_code = [values == position(feature, code) for code in axis.values]
    return np.select([*is_code, np.isnan(values)], [*range(len(is_code)), np.nan], len(is_code))


def _scores_gaps(spec: Classifier, axis: Feature, counts: Floats, is_gap: Mask) -> bool:
    """A gap in a required feature goes to `otherwise`, and training requires one that has few."""
    required = spec.feature_named[axis.name].required
    if required is None:
        required = bool(counts[is_gap].sum() < enough_gaps(counts.sum()))
    return not required or (axis.kind.is_numeric and bool(axis.special))


def _unwanted(features: Sequence[Feature], slots: Slots, positive_only: bool) -> Mask:
    """A scale has no test for gaps, since its `special` values lie among them. A scorecard has no "not"."""
    traits = np.array([(bool(f.special), f.kind is Kind.FLAG) for f in features])[slots.features.repeat(2)]
    (has_special, is_flag), operators = traits.T, slots.operators
    is_on_scale = slots.ordered[slots.features].repeat(2)
    negative = np.isin(operators, (UNEQUAL, PRESENT)) | (is_flag & (slots.tops.repeat(2) == 0))
    unwanted: Mask = has_special & np.where(is_on_scale, operators >= MISSING, operators == UNEQUAL)
    return unwanted | negative if positive_only else unwanted


def _list_slots(
    features: Sequence[Feature], binned: list[_Binned], has_gaps: Mask, trends: list[int]
) -> Slots:
    sizes, tops = (
        np.array([len(each.tops) for each in binned]),
        np.concatenate([each.tops for each in binned]),
    )
    first_bins = np.concatenate(([0], sizes.cumsum())).astype(np.uint32)
    owners, gap_bins = np.repeat(np.arange(len(features), dtype=np.uint32), sizes), sizes.cumsum() - 1
    ordered = np.array([feature.kind.is_ordered for feature in features])
    operators = np.where(ordered[owners, None], (AT_MOST, ABOVE), (EQUAL, UNEQUAL)).astype(np.uint8)
    operators[gap_bins] = MISSING, PRESENT

    is_other = (
        tops == np.array([len(each.values) if each.kind is Kind.NOMINAL else -1 for each in features])[owners]
    )
    two_valued = ~ordered & (sizes == 3) & ~is_other[gap_bins - 1]
    offered = np.repeat(sizes[owners, None] > 2, 2, axis=1)
    offered[gap_bins[ordered & (sizes > 1)] - 1] = False  # no cut lies above the top bin
    offered[two_valued[owners], 1] = False  # `x != a` is `x == b`, which reads better
    offered[is_other] = False
    offered[gap_bins] = (has_gaps & (sizes > 1))[:, None]

    is_upper = (operators == ABOVE) | ((operators == EQUAL) & (tops[:, None] == 1))  # a flag that is set
    signs = (np.array(trends)[owners, None] * np.where(is_upper, 1, -1) * (operators < MISSING)).astype(
        np.int8
    )
    defaults = first_bins[:-1] + np.array([each.default for each in binned], np.uint32)
    return Slots(
        first_bins, defaults, ordered, owners, tops, operators.ravel(), offered.ravel(), signs.ravel()
    )


def _fill_ranks(feature: Feature, values: Column, cuts: Sequence[str] | None, ranks: Codes) -> int:
    """Write `ranks`, and return the number of quantiles to bin them by: 0 for a bin for each rank."""
    gaps, is_cut = np.isnan(values), feature.kind.is_numeric and cuts is None
    if gaps.any():  # sorting is several times slower with NaN
        values = np.where(gaps, np.inf if is_cut else 0, values)
    if is_cut:
        order = values.argsort()
        ascending = values[order]
        ranks[order[0]] = 0
        ranks[order[1:]] = np.not_equal(ascending[1:], ascending[:-1]).cumsum(dtype=np.int32)
    else:
        ranks[:] = values if cuts is None else grade_codes(feature, cuts, values)
    ranks[gaps] = GAP
    return _QUANTILES if is_cut else 0


def _fill_bins(ranks: Codes, weights: Floats, quantiles: int, bins: NDArray[np.uint16]) -> _Binned:
    """Write each row's bin, counting from the feature's first."""
    levels = (ranks + 1).max()  # GAP wraps round to below 0
    places = np.minimum(ranks, max(levels, 0), dtype=np.intp)
    masses = np.bincount(places, weights, max(levels, 0) + 1).astype(np.float64)
    tops, bin_of_rank = np.empty(len(masses), np.int64), np.empty(len(masses), np.uint16)
    total = masses[:-1].sum()
    count, fullest, most = _merge_ranks(masses, total, quantiles, len(ranks), tops, bin_of_rank)
    bins[:] = bin_of_rank[places]
    return _Binned(
        tops[: count + 1].copy(), fullest if most > max(masses[-1], _COMMON_SHARE * total) else count
    )


@kernel
def _merge_ranks(
    masses: Floats, total: float, quantiles: int, rows: int, tops: Indices, bin_of_rank: NDArray[np.uint16]
) -> tuple[int, int, float]:
    """Merge ranks into bins of equal weight, which shrink towards either end, where rare faults lie.

    The last of `masses` is that of the gaps. OUT: `tops` and `bin_of_rank`. Returns the number of bins of
    values, and the fullest with its weight.
    """
    levels, least = len(masses) - 1, total * _TAIL_ROWS / rows
    count, filled, passed, fullest, most = 0, 0.0, 0.0, 0, 0.0
    for rank in range(levels):
        bin_of_rank[rank] = count
        filled += masses[rank]
        passed += masses[rank]
        wanted = 0.0
        if 0 < quantiles < levels:
            wanted = min(total / quantiles, max(least, min(passed - filled, total - passed)))
        if masses[rank] > 0 and (filled + masses[rank + 1] / 2 >= wanted or rank == levels - 1):
            if filled > most:
                fullest, most = count, filled
            tops[count], count, filled = rank, count + 1, 0.0
    tops[count], bin_of_rank[levels] = GAP, count
    return count, fullest, most


def _list_bins(bins: NDArray[np.uint16], slots: Slots) -> Bins:
    """`bins`, of shape (features, rows), counts from each feature's first bin."""
    defaults = (slots.default_bins - slots.first_bins[:-1]).astype(np.uint16)
    starts = np.zeros(bins.shape[1] + 1, np.uint64)
    entries = np.empty(np.count_nonzero(bins != defaults[:, None]) + 1, np.uint32)
    _fill_entries(bins, defaults, slots.first_bins, starts, entries)
    return Bins(starts, entries)


@kernel
def _fill_entries(
    bins: NDArray[np.uint16],
    defaults: NDArray[np.uint16],
    first_bins: Unsigned,
    starts: NDArray[np.uint64],
    entries: Unsigned,
) -> None:
    end = 0
    for row in range(bins.shape[1]):
        for feature in range(len(bins)):
            entries[end] = first_bins[feature] + bins[feature, row]
            end += bins[feature, row] != defaults[feature]
        starts[row + 1] = end
