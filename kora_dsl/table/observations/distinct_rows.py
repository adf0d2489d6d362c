"""The distinct rows of a table: what they are worth as evidence, and their folds and samples."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.table.fingerprint import Hashes, scramble
from kora_dsl.table.observations.contrasts import Sample, differs_between, differs_within, too_few_to_test
from kora_dsl.table.observations.copies import Codes, Floats, Indices
from kora_dsl.table.table import Table

STRETCHES = 30
_STRETCHES_JOINED = 3  # to measure their spread, since neighbours are still alike
_WORTH_WITHIN = 300  # independent rows: enough to find a moderate pattern
_WORTH_BETWEEN = 100  # or a strong one
_CONTRASTED_ROWS = 5000
_MOST_DEALT = 200_000  # beyond one for each row; more draws than this are dealt in bundles


class Fold(NamedTuple):
    """The share of each distinct row that trains a model, and the share that tests it."""

    train: Floats
    test: Floats


@dataclass(frozen=True, eq=False)
class Observations:
    """The distinct rows of a labelled table. Each array has an entry for each, in a random order."""

    table: Table
    """One row for each, in the source's order, with `weights` as below (None if all are 1)."""
    rows: Indices
    """Where each lies in `table`."""
    labels: Codes
    weights: Floats
    """What each weighs in a fit or a figure. A typical observation weighs 1."""
    counts: Floats
    """How many observations each stands for: at least 1."""
    groups: Codes | None = None
    stretches: Codes | None = None
    """Stretches of time, numbered in order. If each group is brief, it lies in one and `groups` is None."""
    unit: float = 1.0
    """The weight in the source, summed over copies, that became 1."""
    of_source: Indices | None = None
    """For each row of the source, the distinct row that it is, or -1 if it weighs 0. A part has none."""
    source_sums: Hashes | None = None
    """The source's `feature_sums`, which take long to make."""
    most_design_effect: float = math.inf
    """Finite where the clusters are few, but no reason to doubt that the table holds a pattern."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def clusters(self) -> Codes | None:
        return self.stretches if self.groups is None else self.groups

    def class_totals(self, class_count: int, shares: Floats | float = 1.0) -> Floats:
        return np.bincount(self.labels, self.weights * shares, class_count).astype(np.float64)

    def take(self, chosen: Indices, weights: Floats | None = None) -> Observations:
        """Some of the rows, perhaps with new weights. They still point into the whole `table`."""
        return replace(
            self,
            rows=self.rows[chosen],
            labels=self.labels[chosen],
            weights=self.weights[chosen] if weights is None else weights,
            counts=self.counts[chosen],
            groups=None if self.groups is None else self.groups[chosen],
            stretches=None if self.stretches is None else self.stretches[chosen],
            of_source=None,
            source_sums=None,
        )

    def of_class(self, code: int) -> Observations:
        return self.take(np.flatnonzero(self.labels == code))

    def strict(self) -> Observations:
        """With the full design effect of its clusters, which mining may be spared."""
        return replace(self, most_design_effect=math.inf)

    def apart(self) -> Observations:
        """As if there were no clusters."""
        return replace(self, groups=None, stretches=None)

    def part(self, shares: Floats) -> Observations:
        """This share of each row, with a table of its own."""
        chosen = np.flatnonzero(shares)
        part = self.take(chosen, (self.weights * shares)[chosen])
        return with_own_table(replace(part, counts=np.maximum(1, part.counts * shares[chosen])))

    def in_table_order(self, values: NDArray[Any]) -> NDArray[Any]:
        ordered = np.zeros(self.table.rows, values.dtype)
        ordered[self.rows] = values
        return ordered

    def draws_of(self, source: Table) -> Floats:
        """The observations that each row of the source stands for. Copies share one."""
        assert self.of_source is not None
        weights = np.ones(source.rows) if source.weights is None else source.weights
        totals = np.bincount(self.of_source + 1, weights)[1:]  # less the rows of weight 0
        draws: Floats = weights / totals[self.of_source] * self.counts[self.of_source]
        return draws

    def tally_of(self, source: Table) -> Floats | None:
        """The source's weights as whole numbers, if they count rows."""
        if source.weights is None or self.counts.sum() <= np.count_nonzero(source.weights):
            return None
        return np.rint(source.weights)

    def rows_in(self, source: Table) -> int:
        """A tally counts as its expanded rows."""
        tally = self.tally_of(source)
        return source.rows if tally is None else int(tally.sum())

    def sum_of_squares(self, totals: Floats) -> float:
        """Over the independent units, given each row's total. For centred ones, their sum's variance."""
        if (clusters := self.clusters) is None:
            return float((totals * totals / self.counts).sum())
        return float(np.square(np.bincount(clusters, totals)).sum())

    def design_effect(self, weights: Floats) -> float:
        """How many times more the class totals vary than if each unit of weight were drawn on its own."""
        shares = np.bincount(self.labels, weights) / weights.sum()
        spreads = weights * (1 - 2 * shares + (shares * shares).sum())[self.labels]
        if spreads.sum() <= 0:
            return 1.0
        variance = (spreads * weights / self.counts).sum()
        if (clusters := self.clusters) is not None:
            totals = np.zeros((clusters.max() + 1, len(shares)))
            np.add.at(totals, (clusters, self.labels), weights)
            between = np.square(totals - totals.sum(axis=1, keepdims=True) * shares).sum()
            variance = max(variance, min(between, variance * self.most_design_effect))
        return float(variance / spreads.sum())

    def clustering(self, values: Floats) -> list[tuple[float, float]]:
        """For groups and for stretches: how many times they multiply the variance of the values' mean, and
        the degrees of freedom behind that figure."""
        moves = self.weights * (values - np.average(values, weights=self.weights))
        independent, found = (moves * moves / self.counts).sum(), []
        stretches = self.stretches
        if stretches is not None and np.count_nonzero(np.bincount(stretches)) >= STRETCHES // 2:
            stretches = stretches // _STRETCHES_JOINED
        for clusters in self.groups, stretches:
            if clusters is not None and clusters.min() < clusters.max() and independent:
                totals = np.bincount(clusters, moves)
                shares = np.bincount(clusters, self.weights / self.weights.sum())
                freedom = max(1.0, 1 / float(shares @ shares) - 1)
                found.append((float(totals @ totals / independent) * (1 + 1 / freedom), freedom))
        return found

    def variance_factor(self, values: Floats) -> float:
        """The greatest of those in `clustering`, and at least 1."""
        return max([1.0, *(factor for factor, _ in self.clustering(values))])

    def evidence(self) -> Floats:
        """The weights, scaled class by class so that they vary as counts of independent rows would."""
        totals = np.bincount(self.labels, self.weights)[self.labels]
        squares = np.bincount(self.labels, self.weights * self.weights / self.counts)[self.labels]
        evidence: Floats = self.weights * (totals / squares)  # a class then sums to Kish's effective size
        return evidence if self.clusters is None else evidence / max(1.0, self.design_effect(evidence))

    def class_evidence(self, class_count: int = 0) -> Floats:
        """How many independent rows each class is worth."""
        return np.bincount(self.labels, self.evidence(), class_count).astype(np.float64)

    def effective_size(self) -> float:
        """How many independent rows the whole is worth."""
        return float(self.evidence().sum())

    @property
    def is_panel(self) -> bool:
        """Whether groups last through time, so that a fold must hold out both."""
        return self.groups is not None and self.stretches is not None

    @property
    def has_too_few_clusters(self) -> bool:
        """For any test to tell what marks a class from what marks its clusters."""
        return self.clusters is not None and too_few_to_test(self.labels, self.clusters)

    def most_folds(self) -> int:
        sizes = [len(np.unique(codes)) for codes in (self.groups, self.stretches) if codes is not None]
        return min(sizes, default=int(np.rint(self.counts).sum()))

    def folds(self, count: int, seed: int = 0) -> list[Fold]:
        """`count` folds, or `most_folds` if that is fewer. They test each row once, and each class evenly.

        Where groups last through time, a fold tests some groups in one stretch, and trains on the other
        groups in the other stretches. Then `count` seeds in a row test each row once.
        """
        count = min(count, self.most_folds())
        if self.groups is not None and self.stretches is not None:
            group = self._deal_groups(self.groups, count, seed // count)
            stretch = (_in_runs(self.stretches, count) + seed) % count
            both = [(group == fold) + (stretch == fold) * 1 for fold in range(count)]
            return [Fold((held == 0) * 1.0, (held == 2) * 1.0) for held in both]
        if self.groups is not None:
            tests = np.eye(count)[:, self._deal_groups(self.groups, count, seed)]
        elif self.stretches is not None:
            tests = np.eye(count)[:, _in_runs(self.stretches, count)]
        else:
            row, pieces = self._pieces()
            place = _places(_random_within(self.labels[row], seed)) % count * len(self) + row
            tests = np.bincount(place, minlength=count * len(self)).reshape(count, -1) / pieces
        return [Fold(1 - test, test) for test in tests]

    def latest(self, share: float) -> Fold:
        """Tests that share of the rows, and trains on earlier ones. Groups stay whole if they are brief."""
        assert self.table.times is not None
        is_late = shares_before(self.table.times[self.rows], self.weights) > 1 - share
        is_early = ~is_late
        if self.table.groups is not None and self.groups is None:
            groups = self.table.groups[self.rows]
            is_early &= ~np.isin(groups, groups[is_late]) | (groups.min() == groups.max())
        return Fold(is_early.astype(np.float64), is_late.astype(np.float64))

    def sample(self, size: int) -> Observations:
        """About `size` of the observations, with each class in its share and at least one of it."""
        row, pieces = self._pieces()
        if self.counts.sum() <= size:
            return self
        labels, totals = self.labels[row], np.bincount(self.labels[row])
        place_in_class = _places(_random_within(labels, 0)) - (totals.cumsum() - totals)[labels]
        drawn = place_in_class < totals[labels] * size / self.counts.sum()
        return self.part(np.bincount(row[drawn], minlength=len(self)) / pieces)

    def shuffled(self, seed: int) -> Observations:
        """With the labels, and their weights, dealt at random. Those of a cluster move as a block."""
        row, pieces = self._pieces()
        units = np.arange(len(row)) if self.clusters is None else self.clusters[row]
        giver = np.empty_like(row)
        giver[units.argsort(kind="stable")] = row[_random(units, seed + 1).argsort(kind="stable")]
        dealt = self.take(row, (self.weights / pieces)[giver])
        return with_own_table(replace(dealt, labels=self.labels[giver], counts=(self.counts / pieces)[giver]))

    def _pieces(self) -> tuple[Indices, Indices]:
        """The row of each piece that can be dealt on its own, and how many each row has."""
        bundle = max(1.0, (self.counts.sum() - len(self)) / _MOST_DEALT)
        pieces = np.ceil(np.rint(self.counts) / bundle).astype(np.intp)
        return np.repeat(np.arange(len(self)), pieces), pieces

    def _deal_groups(self, groups: Codes, count: int, seed: int) -> Indices:
        names, places = np.unique(groups, return_inverse=True)
        # A group counts as its rarest class, so that the rare rows are the ones spread evenly.
        rarity = _places(np.bincount(self.labels, self.weights))
        rarest = np.full(len(names), len(rarity))
        np.minimum.at(rarest, places, rarity[self.labels])
        # Sizes within a factor of two count alike: the folds come out even, and still change with the seed.
        sizes = np.frexp(np.bincount(places, self.weights))[1]
        return (np.lexsort((_random(names, seed), -sizes, rarest)).argsort() % count)[places]


def shares_before(values: Floats, weights: Floats) -> Floats:
    """For each row, the share of the weight that has lower values. Rows with its own value count half."""
    levels = np.unique(values, return_inverse=True)[1]
    totals = np.bincount(levels, weights / weights.max())
    shares: Floats = ((totals.cumsum() - totals / 2) / totals.sum())[levels]
    return shares


def with_own_table(observations: Observations) -> Observations:
    table, rows, weights = observations.table, observations.rows, observations.weights
    uses = np.bincount(rows, minlength=table.rows)
    if uses.max() > 1:
        table, rows = table.take(np.sort(rows)), _places(rows)
    elif len(rows) < table.rows:
        table, rows = table.take(np.flatnonzero(uses)), (uses.cumsum() - 1)[rows]
    own = replace(observations, table=table, rows=rows)
    labels, is_even = own.in_table_order(own.labels), (weights == 1).all()
    table = replace(table, labels=labels, weights=None if is_even else own.in_table_order(weights))
    return _with_contrasts(replace(own, table=table).strict())


def _with_contrasts(rows: Observations) -> Observations:
    """A few clusters that differ in their classes are worth few rows. Where a test that allows for them
    finds a pattern, or none could, the rows count for enough that a miner can find it too."""
    if rows.clusters is None or not rows.table.columns or np.ptp(rows.labels) == 0:
        return rows
    apart, size = rows.apart().effective_size(), rows.effective_size()
    if size >= min(_WORTH_WITHIN, apart / 2):
        return rows
    arrays = rows.rows, rows.labels, rows.weights, rows.counts, rows.clusters
    sample = Sample(rows.table.columns.values(), *(array[:_CONTRASTED_ROWS] for array in arrays))  # type: ignore[arg-type]
    if differs_within(sample):
        size = _WORTH_WITHIN
    elif size < _WORTH_BETWEEN and (rows.has_too_few_clusters or differs_between(sample)):
        size = _WORTH_BETWEEN
    else:
        return rows
    return replace(rows, most_design_effect=max(1.0, apart / size))


def _places(keys: NDArray[Any]) -> Indices:
    """Where each key would stand if they were sorted."""
    places = np.empty(len(keys), np.intp)
    places[keys.argsort(kind="stable")] = np.arange(len(keys))
    return places


def _random(numbers: NDArray[Any], seed: int) -> Hashes:
    return scramble(numbers.astype(np.uint64) + np.uint64(seed << 40))


def _random_within(labels: Codes, seed: int) -> Hashes:
    """Keys that sort by label, and at random within one."""
    return labels.astype(np.uint64) << np.uint64(44) | _random(np.arange(len(labels)), seed) >> np.uint64(20)


def _in_runs(stretches: Codes, count: int) -> Indices:
    names, places = np.unique(stretches, return_inverse=True)
    return places * count // len(names)
