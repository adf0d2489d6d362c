"""Tests whether some feature tells the classes apart in a way that no cluster's luck can explain."""

from __future__ import annotations

import math
from collections.abc import Collection
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.table.observations.copies import Codes, Floats, Indices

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
    means = (_means(column[sample.rows], places, weights) for column in sample.columns)
    return any(_chi_square(one, classes) > bar for one in means)


def critical_chi_square(freedom: int, chance: float) -> float:
    """What noise exceeds with this chance. By Wilson and Hilferty, a chi-square's cube root is normal."""
    spread = 2 / (9 * freedom)
    return freedom * (1 - spread + NormalDist().inv_cdf(1 - chance) * math.sqrt(spread)) ** 3


def _means(values: NDArray[Any], places: Indices, weights: Floats) -> Floats:
    """Of each cluster, on any scale. A gap counts as the median."""
    is_known = np.isfinite(values)
    values = np.where(is_known, values, np.median(values[is_known]) if is_known.any() else 0).astype(
        np.float64
    )
    return np.bincount(places, weights * values / (np.abs(values).max() or 1)) / np.bincount(places, weights)


def _chi_square(means: Floats, classes: Indices) -> float:
    """Bartlett's statistic. Clusters that follow their neighbours, as in a slow drift, count for less."""
    residuals = means - (np.bincount(classes, means) / np.bincount(classes))[classes]
    left, whole = residuals @ residuals, len(means) * means.var()
    if whole < 1e-20:
        return 0.0
    if len(np.unique(means)) < len(means):  # a feature with a few values may fit exactly by luck
        left = max(left, 2 * means.var())
    if left > whole / 2:  # a weaker pattern is for the miner's own test
        return 0.0
    left = max(left, whole * 1e-12)
    alike = max(0.0, float(residuals[1:] @ residuals[:-1] / left))
    spare = (len(means) - classes.max() - 1) * (1 - alike) / (1 + alike)
    return float((spare + classes.max() / 2 - 1) * math.log(whole / left))


def differs_within(sample: Sample) -> bool:
    """Cochran, Mantel and Haenszel's test of each common class, against each feature cut at its quartiles.

    Its variance is widened by as much as the clusters disagree, since their rows may come in runs.
    """
    columns, rows, labels, weights, counts, clusters = sample
    places = np.unique(clusters, return_inverse=True)[1]
    sizes, totals = np.bincount(places, weights), np.bincount(labels, weights)
    classes = np.argsort(-totals, kind="stable")[: min(np.count_nonzero(totals) - 1, _MOST_CLASSES)]
    shares = np.array([np.bincount(places, weights * (labels == code)) / sizes for code in classes])
    if not (shares * (1 - shares) > 1e-9).any():
        return False
    residuals = weights * ((labels == classes[:, None]) - shares[:, places])
    tests: list[tuple[float, float, float]] = []
    for column in columns:
        values = column[rows]
        for cut in np.unique(np.sort(values)[(_QUARTILES * len(rows)).astype(np.intp)]):
            is_low = values < cut if cut > values.min() else values <= cut
            apart = is_low - (np.bincount(places, weights * is_low) / sizes)[places]
            variances: Floats = (
                shares * (1 - shares) * np.bincount(places, np.square(weights * apart) / counts)
            )
            contrasts = np.array([np.bincount(places, own * apart) for own in residuals], np.float64)
            tests += filter(None, map(_test, contrasts, variances))
    if not tests:
        return False
    squares, dispersions, freedoms = np.array(tests).T
    bar, usual = NormalDist().inv_cdf(1 - _CHANCE / (2 * len(tests))) ** 2, np.median(dispersions)
    students = squares / np.maximum(dispersions, max(1.0, usual))
    is_real = freedoms * np.log1p(students / freedoms) > bar  # as squares of normal deviates
    # A few clusters cannot pass that test. They may, where the rows behave as independent ones for most
    # features and for this one, in a good part of the clusters.
    doubt = 1 + _FEW / freedoms
    is_plain = (usual < _AGREEING) & (dispersions < _AGREEING * doubt) & (freedoms + 1 > len(sizes) / 3)
    return bool((is_real | (is_plain & (students > bar * doubt))).any())


def _test(contrasts: Floats, variances: Floats) -> tuple[float, float, float] | None:
    """Chi-square, the dispersion between clusters and its degrees of freedom.

    Each cluster has a contrast, and the variance that independent rows would give it.
    """
    if (variance := variances.sum()) < 1e-9:
        return None
    shares = variances / variance
    if (freedom := 1 / (shares @ shares) - 1) < _LEAST_FREEDOM:
        return None
    dispersion = np.square(contrasts - contrasts.sum() * shares).sum() / variance * (1 + 1 / freedom)
    return contrasts.sum() ** 2 / variance, dispersion, freedom
