"""Figures that say how well probabilities match what happened."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kora_dsl.audit.intervals import Interval, share_interval
from kora_dsl.audit.predictions import Predictions
from kora_dsl.table.observations import Floats, Observations
from kora_dsl.table.observations.distinct_rows import shares_before

_LEAST_PROBABILITY = np.finfo(np.float64).eps
_ROWS_FOR_TEN_BANDS = 500
_NEWTON_STEPS = 30


@dataclass(frozen=True)
class Band:
    """Rows of similar probability: that of the positive class, or with more classes that of the likeliest."""

    low: float
    high: float
    rows: float
    predicted: float
    observed: float
    interval: Interval | None
    """Of `observed`."""


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """Only rows that get probabilities count. A figure is None if there are none."""

    log_loss: float | None = None
    brier_score: float | None = None
    calibration_slope: float | None = None
    """1 is right. Under 1, the probabilities are too extreme."""
    mean_confidence: float | None = None
    """The mean probability of the class that leads."""
    calibration: tuple[Band, ...] = ()


def calibration_of(predictions: Predictions, positive: int | None, with_intervals: bool) -> Calibration:
    given = np.flatnonzero(predictions.has_probabilities)
    if predictions.probabilities is None or not len(given):
        return Calibration()
    rows, chances = predictions.tested.take(given), predictions.probabilities[given]
    each, logs = np.arange(len(given)), np.log(np.maximum(chances, _LEAST_PROBABILITY))
    squares = (chances * chances).sum(axis=1) - 2 * chances[each, rows.labels] + 1
    shown = chances.argmax(axis=1) if positive is None else np.full(len(given), positive)

    same_fold = np.diff(predictions.folds) == 0
    has_rules = np.diff(predictions.scores, axis=0)[same_fold].any()  # or only the folds' base rates differ

    def mean(values: Floats) -> float:
        return float(np.average(values, weights=rows.weights))

    return Calibration(
        log_loss=mean(-logs[each, rows.labels]),
        brier_score=mean(squares if positive is None else squares / 2),
        calibration_slope=_slope(rows, logs) if has_rules else None,
        mean_confidence=mean(chances[each, predictions.scores[given].argmax(axis=1)]),
        calibration=_bands(rows, chances[each, shown], 1.0 * (rows.labels == shown), with_intervals),
    )


def _slope(rows: Observations, logs: Floats) -> float | None:
    """The likeliest b in p' = softmax(b ln p), by Newton's method. Two classes have an intercept too."""
    terms = np.stack([logs, np.broadcast_to([1.0, 0.0], logs.shape)]) if logs.shape[1] == 2 else logs[None]
    weights = rows.weights / rows.weights.sum()
    observed, factors = terms[:, np.arange(len(logs)), rows.labels] @ weights, np.zeros(len(terms))
    for _ in range(_NEWTON_STEPS):
        logits = np.tensordot(factors, terms, 1)
        chances = np.exp(logits - logits.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        means = np.einsum("trc,rc->tr", terms, chances)
        curvature = np.einsum("trc,urc,rc->tu", terms, terms, chances * weights[:, None])
        curvature -= means * weights @ means.T
        if np.linalg.eigvalsh(curvature)[0] < 1e-10:  # the probabilities are all alike, or never wrong
            return None
        step = np.linalg.solve(curvature, observed - means @ weights)
        factors += step
        if np.abs(step).max() < 1e-6:
            return float(factors[0])
    return None


def _bands(rows: Observations, chances: Floats, happened: Floats, with_intervals: bool) -> tuple[Band, ...]:
    """Of about equal weight. Equal probabilities share a band."""
    count = 10 if rows.counts.sum() >= _ROWS_FOR_TEN_BANDS else 5
    numbers = np.minimum(np.round(shares_before(chances, rows.weights) * count, 9).astype(np.intp), count - 1)
    bands = []
    for number in np.flatnonzero(np.bincount(numbers)):
        members = np.flatnonzero(numbers == number)
        band, own = rows.take(members), chances[members]
        means = (float(np.average(values, weights=band.weights)) for values in (own, happened[members]))
        predicted, observed = means
        spread = share_interval(band, happened[members]) if with_intervals else None
        bands.append(
            Band(
                float(own.min()),
                float(own.max()),
                float(band.weights.sum() * rows.unit),
                predicted,
                observed,
                spread,
            )
        )
    return tuple(bands)
