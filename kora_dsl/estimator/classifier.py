"""Kora as a scikit-learn classifier."""

from __future__ import annotations

from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from kora_dsl import ir, vote
from kora_dsl.diagnostics import FilePath, KoraError
from kora_dsl.estimator.base import KoraEstimator
from kora_dsl.language.words import free_name, quote
from kora_dsl.table.cells import Coded, text_of, value_of
from kora_dsl.table.sources.frames import common_length

_METHODS = ("weighted", "scorecard", "kora", "coral")


def _is_weighted(estimator: KoraClassifier) -> bool:
    spec = estimator.model_.ir if hasattr(estimator, "model_") else estimator._spec("y")
    return isinstance(spec.method, ir.WeightedMethod)


class KoraClassifier(ClassifierMixin, KoraEstimator):  # type: ignore[misc]
    """Short rules that vote. Takes arrays, and pandas, polars and Arrow tables.

    Parameters
    ----------
    method : "weighted", "scorecard", "kora" or "coral"
        The miner, unless `spec` has a `rules` statement.
    budget : int or None
        The most comparisons in a weighted model (30 if None) or a scorecard (10).
    spec : str
        Any other statements of the language, such as "balance classes; monotone age increasing 1".
        The columns of an array are called x0, x1 and so on. A gap in a used feature that had none in
        training is an error, unless this says `vote { otherwise best }` or another `otherwise`.
    n_jobs : int or None
        Threads. None and -1 use every core.
    executor : concurrent.futures.Executor or None
        Runs the search and the folds instead of threads. A clone shares it, and a pickle leaves it out.

    Attributes
    ----------
    model_ : kora_dsl.Model
    classes_, n_features_in_, feature_names_in_, feature_importances_
        As in scikit-learn.
    """

    def __init__(
        self,
        *,
        method: str = "weighted",
        budget: int | None = None,
        spec: str = "",
        n_jobs: int | None = None,
        executor: Executor | None = None,
    ) -> None:
        self.method = method
        self.budget = budget
        self.spec = spec
        self.n_jobs = n_jobs
        self.executor = executor

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """`groups` names each row's patient or device, so that its rows count as one observation."""
        columns = self._columns(X, y, fitting=True)
        spec = self._spec(free_name(str(getattr(y, "name", None) or "target"), columns))
        if spec.target in columns:
            raise KoraError(f'the target "{spec.target}" is also a column of X', hint="pass it as y alone")
        classes, labels = _labels(y)
        texts = _texts(classes)
        if isinstance(spec.method, ir.ScorecardMethod) and len(classes) > 2:
            problem = (
                f"Only binary classification is supported. A scorecard cannot have {len(classes)} classes"
            )
            raise KoraError(problem, hint='use method="weighted"')
        check_consistent_length(range(common_length(columns)), labels)
        columns[spec.target] = Coded([*texts, ""], labels)
        # scikit-learn expects predict to be the first argmax of predict_proba. The other miners leave
        # many rows to a tie, and there the most frequent class must win.
        ties = spec.vote.ties or (texts if type(spec.method) is ir.WeightedMethod else ())
        spec = replace(spec, classes=spec.classes or texts, vote=replace(spec.vote, ties=ties))
        self._train(spec, columns, sample_weight, groups)
        self.classes_ = classes
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """One of `classes_` for each row, or None where the spec has the model abstain."""
        decisions = self._decide(X, keep_scores=False).decisions
        model = self.model_.ir
        # A class that the spec declares and y lacks has no value in classes_, so it comes back as text.
        value_of_text = dict(zip(_texts(self.classes_), self.classes_, strict=True))
        labels = [value_of_text.get(label, str(label)) for label in model.classes]
        if len(labels) > len(self.classes_) or (decisions == vote.ABSTAIN).any():
            return np.array([*labels, None], object)[decisions]
        return np.array(labels, self.classes_.dtype)[decisions]

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Each class's points. For two classes, the lead of `classes_[1]` over `classes_[0]`.

        An answer that would not come first, after a tie or an `always` rule, is put half a point ahead.
        """
        outcome, order = self._decide(X), self._class_order()
        scores, answers = outcome.scores.astype(np.float64), outcome.decisions
        first = np.take(order, scores[:, order].argmax(axis=1))
        behind = np.flatnonzero((answers != first) & (answers != vote.ABSTAIN))
        scores[behind, answers[behind]] = scores[behind].max(axis=1) + 0.5
        scores = scores[:, order]
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    @available_if(_is_weighted)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """An answer that the points did not give has probability 1. With no answer, all classes are equal."""
        outcome, order = self._decide(X), self._class_order()
        shares, answers = vote.probabilities(self.model_.ir, outcome), outcome.decisions
        overruled = np.flatnonzero(np.isnan(shares[:, 0]))
        shares[overruled] = np.arange(shares.shape[1]) == answers[overruled, None]
        shares[overruled[answers[overruled] == vote.ABSTAIN]] = 1 / shares.shape[1]
        # The answer to a tie must be the argmax, also where a cut-off gives it to the second class.
        tied = np.flatnonzero((outcome.margins == 0) & (outcome.reasons == vote.Reason.VOTE))
        shares[tied, answers[tied]] = np.nextafter(shares[tied, answers[tied]], 1)
        if order == list(range(shares.shape[1])):
            return shares
        shares = shares[:, order] + np.finfo(float).tiny  # the spec may declare classes that y lacks
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of how far the rules move the training rows' scores.

        A rule of p points that fires on a share s of the rows moves them by p * 2s(1 - s) on average.
        That is split evenly among its features, and a computed feature's part among its columns.
        """
        check_is_fitted(self)
        model = self.model_.ir
        assert model.trained is not None
        moved = dict.fromkeys(self._column_names, 0.0)
        for rule in model.rules:
            points = [dict(rule.points).get(label) or 0 for label in model.classes]
            share = sum(rows for _, rows in rule.covers) / model.trained.rows
            tested = {condition.feature for condition in rule.conditions}
            for name in tested:
                columns = [f.column for f in model.needed_inputs if f.name in model.sources[name]]
                for column in moved.keys() & columns:
                    moved[column] += np.ptp(points) * share * (1 - share) / len(tested) / len(columns)
        return np.fromiter(moved.values(), np.float64) / float(sum(moved.values()) or 1)

    def report(
        self, X: Any, y: Any, out: FilePath, *, include_rows: bool = False, force: bool = False
    ) -> None:
        """Write the HTML audit report on these rows."""
        check_is_fitted(self)
        columns = self._columns(X) | {self.model_.ir.target: column_or_1d(y)}
        self.model_.report(columns, out, include_rows=include_rows, force=force)

    def _spec(self, target: str) -> ir.Classifier:
        if self.method not in _METHODS:
            raise KoraError(f"method cannot be {self.method!r}", hint=f"choose from {', '.join(_METHODS)}")
        spec = self._completed_spec(target=f"target {quote(target)}", method=f"rules {self.method}")
        if isinstance(spec.method, ir.NormalMethod):
            raise KoraError("`rules normal` does not learn y's classes", hint="use KoraDetector")
        return spec

    def _class_order(self) -> list[int]:
        """The model's code of each of `classes_`."""
        return [self.model_.ir.class_codes[text] for text in _texts(self.classes_)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.method != "scorecard"
        return tags


def _labels(y: Any) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The sorted classes, and each row's position among them."""
    is_plain = getattr(y, "ndim", 0) == 1 and getattr(y.dtype, "kind", None) in ("O", "U")
    y = np.asarray(y) if is_plain else column_or_1d(y, warn=True)
    is_doubtful = not len(y) or y.dtype.kind not in "biuU"  # Booleans, integers and texts are always labels
    if y.dtype != object:
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y") if is_doubtful else y
        classes, codes = np.unique(y, return_inverse=True)
    else:  # sorting only the distinct objects is many times faster
        distinct = set(items := y.tolist())
        if any(value_of(label) == "" for label in distinct):
            raise KoraError(f"row {list(map(value_of, y)).index('') + 1} of y has no label")
        if len({isinstance(label, str) for label in distinct}) > 1:
            raise KoraError("y mixes texts with other values", hint="make all labels text, or all numbers")
        classes = np.array(sorted(distinct), object)
        code_of = {label: code for code, label in enumerate(classes)}
        codes = np.fromiter(map(code_of.__getitem__, items), np.intp, len(y))
        is_doubtful = not len(y) or not isinstance(classes[0], str)
    if is_doubtful:
        check_classification_targets(classes.repeat(2))  # repeated, or it warns that every label is different
    return classes, codes


def _texts(classes: NDArray[Any]) -> tuple[str, ...]:
    return tuple(str(label) if isinstance(label, str) else text_of(value_of(label)) for label in classes)
