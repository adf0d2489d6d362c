"""Figures that say how well decisions match the true classes. Every figure honours row weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

import numpy as np
from numpy.typing import NDArray

from kora_dsl import vote
from kora_dsl.ir import Classifier
from kora_dsl.table.table import Table

_Z_95 = NormalDist().inv_cdf(0.975)
_COVERAGE_STEPS = (0.99, 0.98, 0.95, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5, 0.35, 0.2, 0.1)
_SETTLED = np.iinfo(np.int32).max
"""The margin of a row that an `always` rule decides: no threshold takes it away."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """What one model, or the models of several folds, said of labelled rows."""

    labels: NDArray[np.int32]
    weights: NDArray[np.float64]
    decisions: NDArray[np.int32]
    leaders: NDArray[np.int32]
    """The class that a row gets from any threshold under its margin."""
    margins: NDArray[np.int32]
    """0 where a required feature is missing, so that no threshold accepts the row."""
    scores: NDArray[np.int32]
    probabilities: NDArray[np.float64] | None


@dataclass(frozen=True)
class ClassFigures:
    """A figure is None where it would divide by no rows."""

    label: str
    rows: float
    predicted: float
    precision: float | None
    recall: float | None
    roc_auc: float | None
    average_precision: float | None


@dataclass(frozen=True)
class Trade:
    threshold: int
    coverage: float
    """The share of rows that are decided without `otherwise`."""
    accuracy: float | None
    """Among those rows."""


@dataclass(frozen=True)
class Figures:
    accuracy: float
    """An abstention counts as an error."""
    accuracy_interval: tuple[float, float] | None
    """At 95% confidence. None on rows that the model may have been trained on."""
    balanced_accuracy: float
    abstained: float
    majority_class: str
    majority_baseline: float
    roc_auc: float | None
    average_precision: float | None
    positive_class: str | None
    """The rarer of two classes, whose ranking figures are given. More classes give the mean of theirs."""
    log_loss: float | None
    classes: tuple[ClassFigures, ...]
    confusion: tuple[tuple[float, ...], ...]
    """A row for each true class; a column for each decided class, and a last one for abstentions."""
    thresholds: tuple[Trade, ...]


def predictions_of(model: Classifier, table: Table, outcome: vote.Outcome) -> Predictions:
    assert table.labels is not None
    forced = outcome.reasons == vote.Reason.ALWAYS
    margins = np.where(outcome.reasons == vote.Reason.GAP, 0, outcome.margins)
    return Predictions(
        table.labels,
        row_weights(table),
        outcome.decisions,
        np.where(forced, outcome.decisions, outcome.scores.argmax(axis=1)).astype(np.int32),
        np.where(forced, _SETTLED, margins),
        outcome.scores,
        None if model.scale is None else vote.softmax(model, outcome.scores),
    )


def pooled(parts: Sequence[Predictions]) -> Predictions:
    chances = [part.probabilities for part in parts if part.probabilities is not None]
    return Predictions(
        np.concatenate([part.labels for part in parts]),
        np.concatenate([part.weights for part in parts]),
        np.concatenate([part.decisions for part in parts]),
        np.concatenate([part.leaders for part in parts]),
        np.concatenate([part.margins for part in parts]),
        np.concatenate([part.scores for part in parts]),
        np.concatenate(chances) if len(chances) == len(parts) else None,
    )


def row_weights(table: Table) -> NDArray[np.float64]:
    return np.ones(table.rows) if table.weights is None else table.weights


def independent_rows(table: Table, among: NDArray[np.intp] | slice = slice(None)) -> float:
    """How many independent observations the rows are worth: Kish's effective size.

    A group counts as one observation, since nothing says how alike its rows are.
    """
    weights = row_weights(table)[among]
    if table.groups is not None:
        weights = np.bincount(table.groups[among], weights).astype(np.float64)
    shares = weights / weights.sum()
    return float(1 / np.square(shares).sum())


def wilson_interval(share: float, observations: float) -> tuple[float, float]:
    """The 95% score interval of a proportion, which stays sound near 0 and 1 and on few observations."""
    pull = _Z_95**2 / observations
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(0.0, min(share, centre - reach)), min(1.0, max(share, centre + reach))


def measure(
    classifier: Classifier, predictions: Predictions, observations: float | None, repeats: int = 1
) -> Figures:
    """`predictions` holds each row `repeats` times, and counts are means over those."""
    confusion = (
        vote.confusion(
            predictions.labels, predictions.decisions, predictions.weights, len(classifier.classes)
        )
        / repeats
    )
    total = confusion.sum()
    accuracy = min(1.0, float(confusion.trace() / total))
    classes = tuple(
        _class_figures(label, code, confusion, predictions) for code, label in enumerate(classifier.classes)
    )
    majority = max(classes, key=lambda figures: figures.rows)
    positive = min(reversed(classes), key=lambda figures: figures.rows) if len(classes) == 2 else None
    ranked = (positive,) if positive else classes
    return Figures(
        accuracy=accuracy,
        accuracy_interval=None if observations is None else wilson_interval(accuracy, observations),
        balanced_accuracy=fmean(figures.recall for figures in classes if figures.recall is not None),
        abstained=float(confusion[:, -1].sum() / total),
        majority_class=majority.label,
        majority_baseline=float(majority.rows / total),
        roc_auc=_mean([figures.roc_auc for figures in ranked]),
        average_precision=_mean([figures.average_precision for figures in ranked]),
        positive_class=positive.label if positive else None,
        log_loss=_log_loss(predictions),
        classes=classes,
        confusion=tuple(map(tuple, confusion.tolist())),
        thresholds=_trades(predictions, classifier.vote.threshold),
    )


def _class_figures(
    label: str, code: int, confusion: NDArray[np.float64], predictions: Predictions
) -> ClassFigures:
    right, rows, predicted = confusion[code, code], confusion[code].sum(), confusion[:, code].sum()
    area, average_precision = _ranking(predictions, code) if rows else (None, None)
    precision, recall = _ratio(right, predicted), _ratio(right, rows)
    return ClassFigures(label, float(rows), float(predicted), precision, recall, area, average_precision)


def _ranking(predictions: Predictions, code: int) -> tuple[float | None, float | None]:
    """The ROC AUC and average precision of one class against the rest."""
    _, level_of_row = np.unique(-_strength(predictions, code), return_inverse=True)
    is_own = predictions.labels == code
    own = np.bincount(level_of_row, predictions.weights * is_own)
    foreign = np.bincount(level_of_row, predictions.weights * ~is_own)
    own_above, foreign_above = own.cumsum(), foreign.cumsum()
    if not foreign_above[-1]:
        return None, None
    area = (foreign * (own_above - own / 2)).sum() / (own_above[-1] * foreign_above[-1])
    steps = own > 0
    precisions = own_above[steps] / (own_above[steps] + foreign_above[steps])
    return float(area), float(np.average(precisions, weights=own[steps]))


def _strength(predictions: Predictions, code: int) -> NDArray[np.float64]:
    """The class's probability or, without one, its lead over the best other class."""
    if predictions.probabilities is not None:
        return predictions.probabilities[:, code]
    rival = np.delete(predictions.scores, code, axis=1).max(axis=1)
    return np.asarray(predictions.scores[:, code] - rival, np.float64)


def _log_loss(predictions: Predictions) -> float | None:
    if predictions.probabilities is None:
        return None
    of_truth = predictions.probabilities[np.arange(len(predictions.labels)), predictions.labels]
    losses = -np.log(np.maximum(of_truth, np.finfo(np.float64).eps))
    return float(np.average(losses, weights=predictions.weights))


def _trades(predictions: Predictions, own_threshold: int) -> tuple[Trade, ...]:
    """The thresholds that change something, thinned to steps of coverage, and the model's own."""
    margins, level_of_row = np.unique(predictions.margins, return_inverse=True)
    is_right = predictions.leaders == predictions.labels

    def from_level(weights: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.bincount(level_of_row, weights, len(margins) + 1)[::-1].cumsum(dtype=np.float64)[::-1]

    decided, right = from_level(predictions.weights), from_level(predictions.weights * is_right)
    offered = margins[:-1]  # the greatest margin, as a threshold, would leave nothing decided
    if len(offered) > len(_COVERAGE_STEPS):
        steps = np.digitize(decided[1:-1] / decided[0], _COVERAGE_STEPS)
        offered = offered[np.unique(steps, return_index=True)[1]]
    thresholds = sorted({0, own_threshold, *offered.tolist()})
    return tuple(
        Trade(threshold, float(decided[level] / decided[0]), _ratio(right[level], decided[level]))
        for threshold, level in zip(thresholds, np.searchsorted(margins, thresholds, "right"), strict=True)
    )


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
