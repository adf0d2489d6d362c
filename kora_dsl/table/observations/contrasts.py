"""Tests whether some feature tells the classes apart in a way that no cluster's luck can explain."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.table.observations.copies import Codes, Floats, Indices
from kora_dsl.table.table import column_blocks

_CHANCE = 0.005
_QUARTILES = np.array([0.25, 0.5, 0.75])
_MOST_CLASSES = 10
_LEAST_FREEDOM = 0.3  # under this, one cluster has nearly all the say
_AGREEING = 2.5  # a dispersion of 1 is what independent rows give
_FEW = 1.5  # over the degrees of freedom: how much more is asked of a few clusters
_FEWEST_SPARE = 4  # clusters beyond one for each class


class Sample(NamedTuple):
    columns: Collection[NDArray[Any]]
    rows: Indices
    """Where the values of the other arrays' rows lie in the columns."""
    labels: Codes
    weights: Floats
    counts: Floats
    clusters: Codes

    def blocks(self) -> Iterator[Floats]:
        """The values of a few columns at a time, with a row for each."""
        for block in column_blocks(self.columns, len(self.rows)):
            yield np.array([column[self.rows] for column in block], np.float64)


def too_few_to_test(labels: Codes, clusters: Codes) -> bool:
    """Each cluster has one class, and so few share theirs that nothing could stand out."""
    count = np.count_nonzero(np.bincount(clusters))
    if count - np.count_nonzero(np.bincount(labels)) > _FEWEST_SPARE:
        return False
    return bool(len(np.unique(clusters.astype(np.int64) << 32 | labels)) == count)


def differs_between(sample: Sample) -> bool:
    """An analysis of variance of the clusters' means, each over the rows of its commonest class."""
    places = np.unique(sample.clusters, return_inverse=True)[1]
    totals = np.zeros((places.max() + 1, sample.labels.max() + 1))
    np.add.at(totals, (places, sample.labels), sample.weights)
    classes = np.unique(totals.argmax(axis=1), return_inverse=True)[1]
    weights = sample.weights * (sample.labels == totals.argmax(axis=1)[places])
    freedom, spare = int(classes.max()), len(classes) - int(classes.max()) - 1
    if not freedom or not spare:
        return False
    bar = critical_chi_square(freedom, _CHANCE / len(sample.columns))
    return any(
        (_chi_squares(_means(block, places, weights), classes) > bar).any() for block in sample.blocks()
    )


def critical_chi_square(freedom: int, chance: float) -> float:
    """What noise exceeds with this chance. By Wilson and Hilferty, a chi-square's cube root is normal."""
    spread = 2 / (9 * freedom)
    return freedom * (1 - spread + NormalDist().inv_cdf(1 - chance) * math.sqrt(spread)) ** 3


def _sums(values: Floats, codes: Indices, count: int = 0) -> Floats:
    """Of each row, for each of at least `count` codes."""
    count = max(count, codes.max() + 1)
    places = codes + count * np.arange(len(values))[:, None]
    return np.bincount(places.ravel(), values.ravel(), count * len(values)).reshape(-1, count).astype(float)


def _means(values: Floats, places: Indices, weights: Floats) -> Floats:
    """Of each feature in each cluster, on any scale. A gap counts as the median."""
    is_known = np.isfinite(values)
    for own, known in zip(values, is_known, strict=True) if not is_known.all() else ():
        own[~known] = np.median(own[known]) if known.any() else 0
    sizes = np.abs(values).max(axis=1, keepdims=True)
    return _sums(weights * values / np.where(sizes, sizes, 1), places) / np.bincount(places, weights)


def _chi_squares(means: Floats, classes: Indices) -> Floats:
    """Bartlett's statistic. Clusters that follow their neighbours, as in a slow drift, count for less."""
    residuals = means - (_sums(means, classes) / np.bincount(classes))[:, classes]
    left, whole = np.square(residuals).sum(axis=1), len(classes) * means.var(axis=1)
    has_ties = (np.diff(np.sort(means)) == 0).any(axis=1)  # a feature with a few values may fit by luck
    left = np.maximum(left, whole * np.where(has_ties, 2 / len(classes), 1e-12))
    is_strong = (whole >= 1e-20) & (left <= whole / 2)  # a weaker pattern is for the miner's own test
    residuals, left, whole = residuals[is_strong], left[is_strong], whole[is_strong]
    alike = ((residuals[:, 1:] * residuals[:, :-1]).sum(axis=1) / left).clip(0)
    spare = (len(classes) - classes.max() - 1) * (1 - alike) / (1 + alike)
    chi_squares: Floats = (spare + classes.max() / 2 - 1) * np.log(whole / left)
    return chi_squares


def differs_within(sample: Sample) -> bool:
    """Cochran, Mantel and Haenszel's test of each common class, against each feature cut at its quartiles.

    Its variance is widened by as much as the clusters disagree, since their rows may come in runs.
    """
    _, _, labels, weights, counts, clusters = sample
    places = np.unique(clusters, return_inverse=True)[1]
    sizes, totals = np.bincount(places, weights), np.bincount(labels, weights)
    classes = np.argsort(-totals, kind="stable")[: min(np.count_nonzero(totals) - 1, _MOST_CLASSES)]
    shares = np.array([np.bincount(places, weights * (labels == code)) / sizes for code in classes])
    if not (shares * (1 - shares) > 1e-9).any():
        return False
    ranks = np.full(len(totals), len(classes))  # the other classes share the last
    ranks[classes] = np.arange(len(classes))
    cells, shape = ranks[labels] * len(sizes) + places, (len(classes) + 1, len(sizes))
    tests = []
    for block in sample.blocks():
        is_low = _quartile_splits(block)
        low = _sums(weights * is_low, cells, math.prod(shape)).reshape(-1, *shape)
        low_share = low.sum(axis=1) / sizes
        spreads = _sums(np.square(is_low - low_share[:, places]) * (weights**2 / counts), places)
        contrasts = low[:, :-1] - shares * (low_share * sizes)[:, None]
        tests.append(_tests(contrasts, shares * (1 - shares) * spreads[:, None]))
    squares, dispersions, freedoms = np.hstack(tests)
    if not len(squares):
        return False
    bar, usual = NormalDist().inv_cdf(1 - _CHANCE / (2 * len(squares))) ** 2, np.median(dispersions)
    students = squares / np.maximum(dispersions, max(1.0, usual))
    is_real = freedoms * np.log1p(students / freedoms) > bar  # as squares of normal deviates
    # A few clusters cannot pass that test. They may, where the rows behave as independent ones for most
    # features and for this one, in a good part of the clusters.
    doubt = 1 + _FEW / freedoms
    is_plain = (usual < _AGREEING) & (dispersions < _AGREEING * doubt) & (freedoms + 1 > len(sizes) / 3)
    return bool((is_real | (is_plain & (students > bar * doubt))).any())


def _quartile_splits(values: Floats) -> NDArray[np.bool_]:
    """For each distinct quartile of each feature, the rows below it, or at it if it is the least value."""
    cuts = np.sort(values)[:, (_QUARTILES * values.shape[1]).astype(np.intp)]
    is_new = np.ones(cuts.shape, np.bool_)
    is_new[:, 1:] = cuts[:, 1:] != cuts[:, :-1]
    values, cuts = values[is_new.nonzero()[0]], cuts[is_new][:, None]
    return np.where(cuts > values.min(axis=1, keepdims=True), values < cuts, values <= cuts)


def _tests(contrasts: Floats, variances: Floats) -> Floats:
    """Chi-square, the dispersion between clusters and its degrees of freedom, for each test that has enough.

    Along the last axis, each cluster has a contrast, and the variance that independent rows would give it.
    """
    varies = variances.sum(axis=-1) >= 1e-9
    contrasts, variances = contrasts[varies], variances[varies]
    contrast, variance = contrasts.sum(axis=1), variances.sum(axis=1)
    shares = variances / variance[:, None]
    freedom = 1 / np.square(shares).sum(axis=1) - 1
    scatter = np.square(contrasts - contrast[:, None] * shares).sum(axis=1) / variance
    dispersion = scatter * (1 + 1 / freedom.clip(_LEAST_FREEDOM))
    tests: Floats = np.array([contrast**2 / variance, dispersion, freedom])[:, freedom >= _LEAST_FREEDOM]
    return tests
