"""Chooses a few features from many, and blurs them so that the rules keep a margin."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist, geometric_mean

import numpy as np
from numpy.typing import NDArray

from kora_dsl.signals.costs import Prices
from kora_dsl.table.fingerprint import scramble
from kora_dsl.table.observations import Floats
from kora_dsl.table.observations.contrasts import critical_chi_square
from kora_dsl.table.table import Column, Table, column_blocks

_CHANCE = 0.005  # that noise passes for a pattern
_RIDGE = 0.1  # of a feature's variance: a few cuts cannot use finer differences
_SOFTNESS = 5.0
_HALVING_COSTS = 80.0, 1000.0  # at which a feature's gain counts half
_LOSS_PER_CYCLE = 5e-5
_REVISIONS = 2
_BY_SIZE = 0.4  # the part of a value's place that its size gives
_TAIL = 0.01  # of the values at each end, whose sizes count alike
_JOINT_BLUR, _OWN_BLUR = 0.6, 0.4  # of the spread within a class
_NORMAL_QUANTILES = np.array([NormalDist().inv_cdf((n + 0.5) / 2**10) for n in range(2**10)])


class _Scales:
    """Places each feature's values from 0 to 1: partly by rank, as a rule sees them, and partly by size.

    Ranks alone would hide how much room there is between two classes. A gap lies in the middle.
    """

    def __init__(self, columns: Sequence[Column], weights: Floats) -> None:
        values = np.array(columns)
        gaps, numbers = np.isnan(values), np.arange(len(values))
        np.copyto(values, np.nan_to_num(np.fmax.reduce(values, 1, keepdims=True)), where=gaps)
        order = values.argsort() + numbers[:, None] * len(weights)
        ordered = values.take(order)
        is_new = np.diff(ordered, prepend=np.nan) != 0
        # The features' distinct values lie end to end, so the running sum of their shares is number + rank.
        self._values, counts = ordered[is_new], is_new.sum(axis=1)
        self._ends = counts.cumsum()
        firsts, owners = self._ends - counts, numbers.repeat(counts)
        codes = np.empty(values.size, np.intp)
        codes[order.ravel()] = is_new.cumsum() - 1
        totals = np.bincount(codes, np.where(gaps, 1e-30, weights).ravel())
        shares = totals / np.add.reduceat(totals, firsts)[owners]
        ranks = shares.cumsum() - shares / 2
        sizes = np.where((self._values[firsts] >= 0)[owners], np.log1p(np.abs(self._values)), self._values)
        tails = np.add.outer([_TAIL, 1 - _TAIL], numbers).clip(ranks[firsts], ranks[self._ends - 1])
        low, high = np.interp(tails, ranks, sizes)
        by_size = (sizes - low[owners]) / np.where(high > low, high - low, 1)[owners]
        self._places = (1 - _BY_SIZE) * (ranks - owners) + _BY_SIZE * by_size.clip(0, 1)
        self.places = np.where(gaps, 0.5, self._places[codes].reshape(values.shape))

    def values_at(self, places: Floats) -> Floats:
        own = (np.split(flat, self._ends[:-1]) for flat in (self._places, self._values))
        return np.rint(list(map(np.interp, places, *own))) + 0.0  # an integer has no -0


class Separation:
    """How well a set of features tells the classes apart, by linear discriminant analysis.

    With D the Mahalanobis distance between two classes, the loss is the sum over pairs of exp(-D^2 / 5).
    """

    def __init__(self, windows: Table, most_rows: int, overlap: int) -> None:
        """Each sample lies in `overlap` windows."""
        windows = windows.take(_even_sample(windows, most_rows))
        assert windows.groups is not None
        labels, weights = _balanced(windows)
        counts = np.bincount(labels)
        blocks = column_blocks(windows.columns.values(), windows.rows)
        places = np.vstack([_Scales(block, weights).places for block in blocks])
        places -= (places @ weights)[:, None]
        places /= np.sqrt(places**2 @ weights)[:, None] + 1e-9
        self.means = _means(places, labels)
        residuals = places - self.means[:, labels]
        # What a whole group has in common will differ in a new one, so it counts twice.
        cells = np.unique(windows.groups.astype(np.int64) * len(counts) + labels, return_inverse=True)[1]
        shared = _means(residuals, cells)
        spread = residuals * np.sqrt(weights), shared * np.sqrt(np.bincount(cells, weights))
        self._spread = np.hstack(spread, dtype=np.float32)
        self._variances = np.square(self._spread, dtype=np.float64).sum(axis=1) + _RIDGE
        self._covariances: dict[int, Floats] = {}
        order = np.argsort(-counts, kind="stable")
        first, second = np.triu_indices(len(counts), 1)
        near = second - first <= 30  # every pair, unless there are very many classes
        self._differences = (self.means[:, order[first[near]]] - self.means[:, order[second[near]]]).T

        between = (self.means - (self.means @ counts / windows.rows)[:, None]) ** 2 @ counts
        sizes = np.bincount(cells)
        by_groups = shared**2 @ sizes / max(len(sizes) - len(counts), 1)
        by_windows = overlap * (residuals**2).sum(axis=1) / max(windows.rows - len(counts), 1)
        chi_squares = between / (np.maximum(by_groups, by_windows) + 1e-9)
        bar = critical_chi_square(max(len(counts) - 1, 1), _CHANCE / len(chi_squares))
        self.beats_chance = bool(chi_squares.max() > bar)
        """Whether some feature differs more between the classes than between their windows or groups."""

    def loss(self, chosen: list[int]) -> float:
        """For each class, so that it is like a rate of errors."""
        distances, _, _ = self._given(chosen)
        return float(np.exp(-distances / _SOFTNESS).sum() / self.means.shape[1])

    def gains(self, chosen: list[int]) -> Floats:
        """For each feature: the logarithm of the factor by which adding it to these cuts the loss."""
        distances, differences, variances = self._given(chosen)
        losses = np.exp((distances.min() - distances) / _SOFTNESS)
        kept = np.exp(-(differences**2) / np.maximum(variances, _RIDGE) / _SOFTNESS)
        gains: Floats = np.log(losses.sum() / (losses[:, None] * kept).sum(axis=0).clip(1e-300))
        return gains

    def _given(self, chosen: list[int]) -> tuple[Floats, Floats, Floats]:
        """Each pair's D^2, and the part of each feature's differences and variance that is still new."""
        if not chosen:
            return np.zeros(1), self._differences, self._variances
        rows = np.array([self._covariance(feature) for feature in chosen])
        inverse, known = np.linalg.inv(rows[:, chosen]), self._differences[:, chosen]
        slopes = inverse @ rows
        distances = (known @ inverse * known).sum(axis=1)
        return distances, self._differences - known @ slopes, self._variances - (slopes * rows).sum(axis=0)

    def _covariance(self, feature: int) -> Floats:
        if feature not in self._covariances:
            row = np.einsum("ij,j", self._spread, self._spread[feature]).astype(np.float64)
            row[feature] = self._variances[feature]
            self._covariances[feature] = row
        return self._covariances[feature]


def choose(separation: Separation, prices: Prices, count: int, rough: bool) -> list[int]:
    """A cheap choice, unless a costly one cuts the loss by more than its further cycles are worth."""
    if rough:
        return _greedy_choice(separation, prices, count, geometric_mean(_HALVING_COSTS), revisions=0)
    choices = (_greedy_choice(separation, prices, count, halving, _REVISIONS) for halving in _HALVING_COSTS)
    return min(choices, key=lambda chosen: separation.loss(chosen) + _LOSS_PER_CYCLE * prices.of(chosen))


def _greedy_choice(
    separation: Separation, prices: Prices, count: int, halving_cost: float, revisions: int
) -> list[int]:
    """Add the feature with the best gain for its cost, `count` times. Then choose each anew, in turn."""
    count = min(count, len(separation.means))
    chosen: list[int] = []
    kept = 0
    for _ in range(count * (1 + revisions)):
        dropped = chosen.pop(0) if len(chosen) == count else None
        merits = separation.gains(chosen) / (1 + prices.given(chosen) / halving_cost)
        merits[chosen] = -1
        chosen.append(int(merits.astype(np.float32).argmax()))  # rounded, so that equals go by their order
        kept = kept + 1 if chosen[-1] == dropped else 0
        if kept == count:  # each is the best beside the others
            break
    return sorted(chosen)


def blurred(windows: Table, copies: int) -> Table:
    """So many copies of the windows, in which each value has moved a little, at random.

    A few cuts often part the training classes perfectly, and then fail on the next person or machine. On
    blurred windows the miner must spread its points over many features, and keep its cuts at a distance.
    Features that vary together within a class move together, since their differences still tell.
    """
    labels, weights = _balanced(windows)
    copied = np.tile(np.arange(windows.rows), copies)
    scales = _Scales(list(windows.columns.values()), weights)
    places = scales.places
    residuals = places - _means(places, labels)[:, labels]
    within = residuals * weights @ residuals.T
    blur = _JOINT_BLUR**2 * within + _OWN_BLUR**2 * np.diag(within.diagonal() + 1e-12)
    moved = places[:, copied] + np.linalg.cholesky(blur) @ _normal_noise(len(places), len(copied))
    columns = {
        name: np.where(np.isnan(column[copied]), np.nan, values)
        for (name, column), values in zip(windows.columns.items(), scales.values_at(moved), strict=True)
    }
    return replace(replace(windows, columns={}, groups=None).take(copied), columns=columns)


def _normal_noise(rows: int, columns: int) -> Floats:
    """Not from numpy's generator, whose stream may change between releases."""
    bits = scramble(np.arange(1, rows * columns + 1, dtype=np.uint64)).reshape(rows, columns)
    return _NORMAL_QUANTILES.take((bits >> np.uint64(54)).astype(np.intp))


def _balanced(windows: Table) -> tuple[NDArray[np.intp], Floats]:
    """Codes for the classes present, and weights that make them alike, so that none is overlooked."""
    assert windows.labels is not None
    labels = np.unique(windows.labels, return_inverse=True)[1]
    counts = np.bincount(labels)
    return labels, 1 / (counts[labels] * len(counts))


def _even_sample(windows: Table, size: int) -> NDArray[np.intp]:
    """Evenly spaced rows of each class, with all those of a rare class."""
    assert windows.labels is not None
    classes = [np.flatnonzero(windows.labels == label) for label in np.unique(windows.labels)]
    most = max(size // len(classes), 100)
    return np.concatenate(
        [rows[np.linspace(0, len(rows) - 1, min(len(rows), most), dtype=int)] for rows in classes]
    )


def _means(rows: Floats, codes: NDArray[np.intp]) -> Floats:
    """Of each row, for each code."""
    counts = np.bincount(codes)
    ordered = rows.take(codes.argsort(kind="stable"), axis=1)
    return np.add.reduceat(ordered, counts.cumsum() - counts, axis=1) / counts
