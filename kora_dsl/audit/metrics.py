"""Figures that say how well decisions match the true classes. Every figure honours row weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from kora_dsl import ir, vote
from kora_dsl.audit.calibration import Calibration, calibration_of
from kora_dsl.audit.intervals import Interval, interval, share_interval
from kora_dsl.audit.predictions import Predictions
from kora_dsl.ir.card import even_score, event_of, risk_of
from kora_dsl.table.observations import Floats

_COVERAGE_STEPS = (0.99, 0.98, 0.95, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5, 0.35, 0.2, 0.1)
_RISKS = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_MOST_CUTOFFS = 40
_MIXED_FOLDS = 0.8
_SETTLED = np.iinfo(np.int32).max
"""The margin of a row that an `always` rule decides: no threshold takes it away."""


class Basis(NamedTuple):
    """What the rows are to the models that decided them."""

    is_held_out: bool
    accuracy_gain: float | None = None
    area_gain: float | None = None
    """For folds: the final model's figure on its training rows, less those of the folds' models on theirs."""


@dataclass(frozen=True)
class ClassFigures:
    """A figure is None where it would divide by no rows."""

    label: str
    rows: float
    predicted: float
    precision: float | None
    recall: float | None
    specificity: float | None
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
class Cutoff:
    """What giving the positive class to every row with at least this score, or this risk, would do."""

    score: int | None
    """A model's own score. Folds differ in their points, so for them it is the class's lead, or None."""
    risk: float | None
    sensitivity: float | None
    specificity: float | None
    precision: float | None


@dataclass(frozen=True, kw_only=True)
class Figures(Calibration):
    """Intervals are at 95%, and None on rows that the model may have been trained on."""

    accuracy: float
    """An abstention counts as an error."""
    accuracy_interval: Interval | None
    balanced_accuracy: float
    abstained: float
    majority_class: str
    majority_baseline: float
    positive_class: str | None
    """Of two classes, the one that is looked for. More classes give the mean of their ranking figures."""
    roc_auc: float | None
    roc_auc_interval: Interval | None
    average_precision: float | None
    false_alarms: float | None
    """The share of the other class's rows that are given the positive class."""
    false_alarms_interval: Interval | None
    classes: tuple[ClassFigures, ...]
    confusion: tuple[tuple[float, ...], ...]
    """A row for each true class; a column for each decided class, and a last one for abstentions."""
    thresholds: tuple[Trade, ...]
    cutoffs: tuple[Cutoff, ...]


class _Ranking(NamedTuple):
    area: float
    average_precision: float


def positive_code(classifier: ir.Classifier, totals: Floats) -> int | None:
    """Of two classes, a model's event. For a spec, the event that it names, or else the rarer."""
    method, cutoff = classifier.method, classifier.vote.cutoff
    if len(classifier.classes) != 2:
        return None
    if classifier.is_model and (event := event_of(classifier)):  # whatever rows it is tested on
        return classifier.class_codes[event]
    if named := cutoff[0] if cutoff else method.event if isinstance(method, ir.ScorecardMethod) else None:
        return classifier.class_codes[named]
    return int(isinstance(method, ir.NormalMethod) or totals[1] <= totals[0])


def measure(classifier: ir.Classifier, predictions: Predictions, basis: Basis) -> Figures:
    rows, names, whole = predictions.tested, classifier.classes, predictions.observations
    confusion = vote.confusion(rows.labels, predictions.decisions, rows.weights * rows.unit, len(names))
    confusion = np.vectorize(lambda cell: float(f"{cell:.12g}"))(confusion)  # shares of a row add up again
    total, totals = confusion.sum(), confusion.sum(axis=1)
    positive = positive_code(classifier, whole.class_totals(2))
    ranked = range(len(names)) if positive is None else [positive]
    influences = np.zeros(len(rows))
    rankings = [
        _ranking(predictions, code, influences if code in ranked else None) for code in range(len(names))
    ]
    known = [ranking for code in ranked if (ranking := rankings[code])]
    classes = tuple(
        _class_figures(label, code, confusion, rankings[code]) for code, label in enumerate(names)
    )
    area = fmean(ranking.area for ranking in known) if known else None
    is_held_out, gain = basis.is_held_out, basis.accuracy_gain
    area_interval = alarms = alarms_interval = None
    if is_held_out and area is not None:
        sizes = rows.class_evidence()
        area_interval = interval(rows, area, influences / len(known), sizes[sizes > 0].min(), basis.area_gain)
    if positive is not None and len(others := np.flatnonzero(rows.labels != positive)):
        alarms = float(confusion[1 - positive, positive] / totals[1 - positive])
        is_alarm = 1.0 * (predictions.decisions[others] == positive)
        alarms_interval = (
            share_interval(rows.take(others), is_alarm, None if gain is None else 0) if is_held_out else None
        )
    is_right = 1.0 * (predictions.decisions == rows.labels)
    return Figures(
        accuracy=min(1.0, float(confusion.trace() / total)),
        accuracy_interval=share_interval(rows, is_right, gain) if is_held_out else None,
        balanced_accuracy=fmean(figures.recall for figures in classes if figures.recall is not None),
        abstained=float(confusion[:, -1].sum() / total),
        majority_class=names[totals.argmax()],
        majority_baseline=float(totals.max() / total),
        positive_class=None if positive is None else names[positive],
        roc_auc=area,
        roc_auc_interval=area_interval,
        average_precision=fmean(ranking.average_precision for ranking in known) if known else None,
        false_alarms=alarms,
        false_alarms_interval=alarms_interval,
        classes=classes,
        confusion=tuple(map(tuple, confusion.tolist())),
        thresholds=() if classifier.has_cutoff else _trades(predictions, classifier.threshold),
        cutoffs=() if positive is None else _cutoffs(classifier, predictions, positive),
        **vars(calibration_of(predictions, positive, is_held_out)),
    )


def basis_of_folds(final: Predictions, folds: Sequence[Predictions]) -> Basis:
    """Each is what one model says of its own training rows."""

    def fit(part: Predictions) -> tuple[float, float]:
        codes = range(part.scores.shape[1] if part.scores.shape[1] > 2 else 1)
        areas = [ranking.area for code in codes if (ranking := _ranking(part, code, None))]
        return float(np.average(part.decisions == part.labels, weights=part.weights)), fmean(areas or [0])

    return Basis(True, *(fit(final) - np.mean(list(map(fit, folds)), axis=0)).tolist())


def _class_figures(label: str, code: int, confusion: Floats, ranking: _Ranking | None) -> ClassFigures:
    right, rows, predicted = confusion[code, code], confusion[code].sum(), confusion[:, code].sum()
    others = np.delete(confusion, code, axis=0)
    specificity = _ratio(np.delete(others, code, axis=1).sum(), others.sum())
    shares = _ratio(right, predicted), _ratio(right, rows), specificity
    return ClassFigures(label, float(rows), float(predicted), *shares, *(ranking or (None, None)))


def _ranking(predictions: Predictions, code: int, influences: Floats | None) -> _Ranking | None:
    """Of one class against the rest. Adds each row's influence on the area, as DeLong has it."""
    is_own, chances = predictions.labels == code, predictions.probabilities
    if is_own.all() or not is_own.any():
        return None
    strengths = _leads(predictions, code) if chances is None else chances[:, code]
    levels = np.unique(-strengths, return_inverse=True)[1]
    own, foreign = predictions.weights * is_own, predictions.weights * ~is_own
    found = np.bincount(levels, own)
    precisions = found.cumsum() / np.bincount(levels, predictions.weights).cumsum()
    # A fold with more of the class was left out of a model that expects less of it. Comparing rows across
    # folds would count that against the spec, so they are compared within folds wherever those allow it.
    folds = predictions.folds
    is_mixed = (np.bincount(folds, own) > 0) & (np.bincount(folds, foreign) > 0)
    if is_mixed.mean() < _MIXED_FOLDS:
        folds, is_mixed = np.zeros_like(folds), np.ones(1, np.bool_)
    wins, pairs = np.zeros((2, len(levels)))  # of each row, against the other side of its fold
    for fold in np.flatnonzero(is_mixed):
        rows = np.flatnonzero(folds == fold)
        at, total = levels[rows], predictions.weights[rows].sum()
        own_at, foreign_at = np.bincount(at, own[rows] / total), np.bincount(at, foreign[rows] / total)
        beats = foreign_at.sum() - foreign_at.cumsum() + foreign_at / 2
        wins[rows] = np.where(is_own[rows], beats[at], (own_at.cumsum() - own_at / 2)[at])
        pairs[rows] = np.where(is_own[rows], foreign_at.sum(), own_at.sum())
    all_pairs = (own * pairs).sum()
    area = min(1.0, float((own * wins).sum() / all_pairs))
    if influences is not None:
        influences += (wins - area * pairs) / all_pairs
    return _Ranking(area, float(np.average(precisions, weights=found)))


def _leads(predictions: Predictions, code: int) -> Floats:
    """The class's points less those of the best other class."""
    rival = np.delete(predictions.scores, code, axis=1).max(axis=1)
    return np.asarray(predictions.scores[:, code] - rival, np.float64)


def _cutoffs(classifier: ir.Classifier, predictions: Predictions, code: int) -> tuple[Cutoff, ...]:
    """A row that `always` or a gap settles keeps its answer at every cut-off."""
    is_settled = np.isin(predictions.reasons, [vote.Reason.ALWAYS, vote.Reason.GAP])
    is_card = classifier.is_model and event_of(classifier) is not None and classifier.vote.smooth == 1
    marks: Sequence[tuple[int | None, float | None]]
    if predictions.probabilities is not None and not is_card:
        values, marks = predictions.probabilities[:, code], [(None, risk) for risk in _RISKS]
    else:
        event = classifier.classes[code]
        values = _leads(predictions, code) + (even_score(classifier, event) if is_card else 0)
        scores = np.unique(values[~is_settled]).astype(np.int64)
        if len(scores) > _MOST_CUTOFFS:
            scores = scores[np.linspace(0, len(scores) - 1, _MOST_CUTOFFS // 2).round().astype(np.intp)]
        if is_card and classifier.vote.cutoff:
            scores = np.union1d(scores, [classifier.vote.cutoff[1]])
        marks = [
            (score, risk_of(classifier, event, score) if is_card and classifier.scale else None)
            for score in scores.tolist()
        ]
    values = np.where(is_settled, np.where(predictions.decisions == code, np.inf, -np.inf), values)
    own, foreign = (predictions.weights * (predictions.labels == side) for side in (code, 1 - code))

    def cutoff(score: int | None, risk: float | None) -> Cutoff:
        is_given = values >= (risk or 0 if score is None else score)
        caught, claimed = own[is_given].sum(), foreign[is_given].sum()
        specificity = _ratio(foreign[~is_given].sum(), foreign.sum())
        return Cutoff(score, risk, _ratio(caught, own.sum()), specificity, _ratio(caught, caught + claimed))

    return tuple(cutoff(*mark) for mark in marks)


def _trades(predictions: Predictions, own_threshold: int) -> tuple[Trade, ...]:
    """The thresholds that change something, thinned to steps of coverage, and the model's own."""
    is_forced = predictions.reasons == vote.Reason.ALWAYS
    is_open = (predictions.reasons == vote.Reason.GAP) | (is_forced & (predictions.decisions == vote.ABSTAIN))
    margins = np.where(is_open, 0, np.where(is_forced, _SETTLED, predictions.margins))
    margins, level_of_row = np.unique(margins, return_inverse=True)
    leaders = np.where(is_forced, predictions.decisions, predictions.scores.argmax(axis=1))

    def from_level(weights: Floats) -> Floats:
        return np.bincount(level_of_row, weights, len(margins) + 1)[::-1].cumsum(dtype=np.float64)[::-1]

    decided = from_level(predictions.weights)
    right = from_level(predictions.weights * (leaders == predictions.labels))
    offered = margins[:-1]  # the greatest margin, as a threshold, would leave nothing decided
    if len(offered) > len(_COVERAGE_STEPS):
        steps = np.digitize(decided[1:-1] / decided[0], _COVERAGE_STEPS)
        offered = offered[np.unique(steps, return_index=True)[1]]
    thresholds = sorted({0, max(0, own_threshold), *offered.tolist()})
    return tuple(
        Trade(threshold, float(decided[level] / decided[0]), _ratio(right[level], decided[level]))
        for threshold, level in zip(thresholds, np.searchsorted(margins, thresholds, "right"), strict=True)
    )


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
