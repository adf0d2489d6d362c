"""Tests whether a feature tells the classes apart within clusters, where no cluster's luck can explain it."""

from __future__ import annotations

from collections.abc import Collection
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kora_dsl.table.observations.copies import Codes, Floats, Indices

_CHANCE = 0.005
_QUARTILES = np.array([0.25, 0.5, 0.75])
_MOST_CLASSES = 10
_LEAST_FREEDOM = 0.3
_AGREEING = 2.5  # a dispersion of 1 is what independent rows give
_FEW = 1.5


def has_contrast(
    columns: Collection[NDArray[Any]],
    rows: Indices,
    labels: Codes,
    weights: Floats,
    counts: Floats,
    clusters: Codes,
) -> bool:
    """Cochran, Mantel and Haenszel's test of each common class, against each feature cut at its quartiles.

    Its variance is widened by as much as the clusters disagree, since their rows may come in runs.
    """
    places = np.unique(clusters, return_inverse=True)[1]
    sizes, totals = np.bincount(places, weights), np.bincount(labels, weights)
    classes = np.argsort(-totals, kind="stable")[: min(np.count_nonzero(totals) - 1, _MOST_CLASSES)]
    shares = np.array([np.bincount(places, weights * (labels == code)) / sizes for code in classes])
    if not (shares * (1 - shares) > 1e-9).any():
        return False
    residuals = weights * ((labels == classes[:, None]) - shares[:, places])
    tests = []
    for column in columns:
        values = column[rows]
        for cut in np.unique(np.sort(values)[(_QUARTILES * len(rows)).astype(np.intp)]):
            is_low = values < cut if cut > values.min() else values <= cut
            apart = is_low - (np.bincount(places, weights * is_low) / sizes)[places]
            variances = shares * (1 - shares) * np.bincount(places, np.square(weights * apart) / counts)
            contrasts = (np.bincount(places, own * apart) for own in residuals)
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
