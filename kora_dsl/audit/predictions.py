"""What one model, or the models of several folds, said of labelled rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kora_dsl import vote
from kora_dsl.ir import Classifier
from kora_dsl.table.observations import Floats, Indices, Observations


@dataclass(frozen=True, eq=False)
class Predictions:
    """Each array has an entry for each time that a row was tested."""

    observations: Observations
    rows: Indices
    """Positions in `observations`."""
    shares: Floats
    """Of the row's weight. Those of one row add up to 1 at most."""
    folds: NDArray[np.int32]
    """Entries of one model share a number."""
    decisions: NDArray[np.int32]
    reasons: NDArray[np.int8]
    margins: NDArray[np.int32]
    scores: NDArray[np.int32]
    has_probabilities: vote.Mask
    probabilities: Floats | None
    """Of the points alone, even on a row that they do not decide."""

    @cached_property
    def tested(self) -> Observations:
        rows = self.observations.take(self.rows).strict()
        return replace(rows, weights=rows.weights * self.shares, counts=rows.counts * self.shares)

    @property
    def labels(self) -> NDArray[np.int32]:
        return self.tested.labels

    @property
    def weights(self) -> Floats:
        return self.tested.weights

    def scaled(self, factors: Floats) -> Predictions:
        """With each row's weight multiplied by its factor. A row whose factor is 0 is left out."""
        kept = np.flatnonzero(factors[self.rows])
        arrays = {name: None if (array := getattr(self, name)) is None else array[kept] for name in _ARRAYS}
        arrays["shares"] = self.shares[kept] * factors[self.rows[kept]]
        return replace(self, **arrays)  # type: ignore[arg-type]


_ARRAYS = [member.name for member in fields(Predictions)[1:]]


def predictions_of(
    model: Classifier, outcome: vote.Outcome, observations: Observations, rows: Indices, shares: Floats
) -> Predictions:
    """The outcome has an entry for each of `rows`."""
    means = outcome.scores if outcome.summed is None else outcome.scores / outcome.summed[:, None]
    return Predictions(
        observations,
        rows,
        shares,
        np.zeros(len(rows), np.int32),
        outcome.decisions,
        outcome.reasons,
        outcome.margins,
        outcome.scores,
        vote.has_probabilities(model, outcome.reasons),
        None if model.scale is None else vote.softmax(model, means),
    )


def pooled(parts: Sequence[Predictions]) -> Predictions:
    """A row that was tested several times counts once in all."""
    columns = ([getattr(part, name) for part in parts] for name in _ARRAYS)
    arrays = (
        None if any(piece is None for piece in column) else np.concatenate(column) for column in columns
    )
    whole = Predictions(parts[0].observations, *arrays)  # type: ignore[arg-type]
    folds = np.repeat(np.arange(len(parts), dtype=np.int32), [len(part.rows) for part in parts])
    return replace(
        whole, folds=folds, shares=whole.shares / np.bincount(whole.rows, whole.shares)[whole.rows]
    )
