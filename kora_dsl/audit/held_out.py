"""The labelled rows or windows on which models are tested, and how a fold of them is held out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kora_dsl import vote
from kora_dsl.audit.predictions import Predictions, predictions_of
from kora_dsl.diagnostics import KoraError
from kora_dsl.ir import Classifier
from kora_dsl.mining.fitting import with_features, with_smooth
from kora_dsl.runner import Runner
from kora_dsl.table.observations import Floats, Fold, Indices, Observations, observe
from kora_dsl.table.table import Table

Split = Sequence[tuple[Classifier, Fold]]
"""Folds that test each row once at most, each with the model that it trained."""


@dataclass(frozen=True, eq=False)
class Cases:
    table: Table
    observations: Observations

    def training_shares(self, fold: Fold) -> Floats:
        return fold.train

    def test(self, split: Split, runner: Runner) -> list[Predictions]:
        return [self._test(model, fold.test, runner) for model, fold in split if fold.test.any()]

    def _test(self, model: Classifier, shares: Floats, runner: Runner) -> Predictions:
        observations, rows = self.observations, np.flatnonzero(shares)
        in_table = np.flatnonzero(observations.in_table_order(shares))
        table = observations.table if shares.all() else observations.table.take(in_table)
        outcome = vote.decide(model, with_features(model, table), runner)
        outcome = outcome.take(np.searchsorted(in_table, observations.rows[rows]))
        return predictions_of(model, outcome, observations, rows, shares[rows])


@dataclass(frozen=True, eq=False)
class Windows(Cases):
    """`table` has the windows with one label. A device sees the others too, so `smooth` sums over all."""

    samples: Table
    every_window: Table
    pure: Indices
    """Where the rows of `table` lie in `every_window`."""
    length: int

    def training_shares(self, fold: Fold) -> Floats:
        """Less the windows that share a sample with a held-out one."""
        from kora_dsl.signals.windows import shares_samples

        overlap = shares_samples(self.every_window, self.length, fold.test[self._rows()] > 0)
        shares = fold.train.copy()
        shares[self._rows()[self.pure][overlap[self.pure]]] = 0
        return shares

    def test(self, split: Split, runner: Runner) -> list[Predictions]:
        outcome = self.smoothed(split[0][0], self.outcome_alone(split, runner))
        rows, numbers = self._rows()[self.pure], self._fold_numbers(split)[self.pure]
        shares = 1 / np.bincount(rows)[rows]
        members = (np.flatnonzero(numbers == number) for number in range(len(split)))
        return [
            predictions_of(model, outcome.take(self.pure[own]), self.observations, rows[own], shares[own])
            for (model, _), own in zip(split, members, strict=True)
        ]

    def outcome_alone(self, split: Split, runner: Runner) -> vote.Outcome:
        """Of every window, before smoothing, from the model that held it out."""
        numbers, parts = self._fold_numbers(split), []
        for number, (model, _) in enumerate(split):
            windows = with_features(model, self.every_window.take(np.flatnonzero(numbers == number)))
            parts.append(vote.decide(with_smooth(model, 1), windows, runner))
        arrays = zip(*((p.decisions, p.scores, p.margins, p.reasons) for p in parts), strict=True)
        return vote.Outcome(*map(np.concatenate, arrays)).take(numbers.argsort(kind="stable").argsort())

    def smoothed(self, model: Classifier, alone: vote.Outcome) -> vote.Outcome:
        return vote.smoothed(model, self.every_window, alone) if model.vote.smooth > 1 else alone

    def _fold_numbers(self, split: Split) -> Indices:
        numbers: Indices = np.argmax([fold.test for _, fold in split], axis=0)
        return numbers[self._rows()]

    def _rows(self) -> Indices:
        """Each window's observation. One with several labels goes with a neighbour in its recording."""
        recordings, of_source = self.every_window.recordings, self.observations.of_source
        assert recordings is not None and of_source is not None
        after = np.searchsorted(self.pure, np.arange(len(recordings))).clip(max=len(self.pure) - 1)
        nearest: Indices = np.maximum(0, after - (recordings[self.pure[after]] > recordings))
        return of_source[nearest]


def labelled_cases(classifier: Classifier, table: Table, runner: Runner) -> tuple[Classifier, Cases]:
    """`table` is as the readers give it. A spec that leaves its window features to Kora gets the menu."""
    if classifier.window is None:
        if not table.without_weightless().rows:
            raise KoraError("the data has no row whose weight is above 0")
        return classifier, Cases(
            table, observe(table, classifier.weight_kind, classifier.independent, runner)
        )
    from kora_dsl.signals.training import training_windows  # numba loads slowly, and tables need none
    from kora_dsl.signals.windows import one_label

    if classifier.is_model:
        windows = grouped_windows(classifier, table, runner)
    else:
        classifier, windows = training_windows(classifier, table, runner, mixed=True)
    assert classifier.window is not None
    length = classifier.window.length
    is_pure = one_label(table, windows, length)
    pure = np.flatnonzero(is_pure if windows.weights is None else is_pure & (windows.weights > 0))
    if not len(pure):
        raise KoraError(f"no window of {length:,} samples has one label throughout")
    labelled = windows if len(pure) == windows.rows else windows.take(pure)
    observations = observe(labelled, classifier.weight_kind, classifier.independent, runner)
    return classifier, Windows(labelled, observations, table, windows, pure, length)


def grouped_windows(model: Classifier, samples: Table, runner: Runner) -> Table:
    """Neighbouring windows are alike, so they go by groups, by recordings, or else by stretches of time."""
    from kora_dsl.signals.windows import windows_of

    windows = replace(windows_of(model, samples, runner), times=None)
    for groups in windows.groups, windows.recordings:
        if groups is not None and groups.min() < groups.max():
            return replace(windows, groups=groups)
    return replace(windows, times=np.arange(windows.rows, dtype=np.float64))
