"""`rules normal` as a scikit-learn outlier detector."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin

from kora_dsl import ir, vote
from kora_dsl.diagnostics import KoraError
from kora_dsl.estimator.base import KoraEstimator
from kora_dsl.table.sources.frames import common_length


class KoraDetector(OutlierMixin, KoraEstimator):  # type: ignore[misc]
    """Short rules that say what is unusual, learned from normal rows alone.

    Parameters
    ----------
    false_alarms : float or None
        The share of new normal rows that may be called unusual (0.01 if None).
    budget : int or None
        The most comparisons (90 if None).
    spec, n_jobs, executor
        As for KoraClassifier.

    Attributes
    ----------
    model_ : kora_dsl.Model
    offset_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def __init__(
        self,
        *,
        false_alarms: float | None = None,
        budget: int | None = None,
        spec: str = "",
        n_jobs: int | None = None,
        executor: Executor | None = None,
    ) -> None:
        self.false_alarms = false_alarms
        self.budget = budget
        self.spec = spec
        self.n_jobs = n_jobs
        self.executor = executor

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Every row of X is taken for normal, and y is not used."""
        spec = self._completed_spec(method="rules normal")
        if not isinstance(spec.method, ir.NormalMethod) or spec.target:
            raise KoraError("KoraDetector runs `rules normal` with no target", hint="use KoraClassifier")
        if (share := self.false_alarms) is not None:
            if not isinstance(share, float | np.floating) or not 0 < share < 1:
                raise KoraError(f"false_alarms cannot be {share!r}", hint="give a share, such as 0.01")
            spec = replace(spec, method=replace(spec.method, false_alarms=float(f"{100 * share:.6g}")))
        columns = self._columns(X, fitting=True)
        if common_length(columns) == 1:
            raise KoraError("X has one sample, which cannot show what is usual")
        self._train(spec, columns, sample_weight, groups)
        self.offset_ = 0.5 - self.model_.ir.base_scores[0]  # the class `normal` has the cut-off as its points
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """1 for a normal row, -1 for an unusual one, and None where the spec has the model abstain."""
        decisions = self._decide(X, keep_scores=False).decisions
        return np.array([1, -1, None] if (decisions == vote.ABSTAIN).any() else [1, -1])[decisions]

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """How many points a row is short of being unusual, less a half. It is negative for an unusual row."""
        outcome = self._decide(X)
        short = outcome.scores[:, 0] - outcome.scores[:, 1] - 0.5
        is_overruled = (outcome.decisions != vote.ABSTAIN) & ((short < 0) != (outcome.decisions == 1))
        return np.where(is_overruled, 0.5 - outcome.decisions, short)

    def score_samples(self, X: Any) -> NDArray[np.float64]:
        """Minus a row's points, so that lower is more unusual."""
        return np.asarray(self.decision_function(X) + self.offset_)
