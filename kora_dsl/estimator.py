"""Kora as a scikit-learn classifier."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from kora_dsl import ir, limits, vote
from kora_dsl.api import LogReporter, Model, checked_jobs
from kora_dsl.diagnostics import FilePath, KoraError
from kora_dsl.language.defaults import parse_with_defaults
from kora_dsl.runner import Runner, available_cores
from kora_dsl.table.cells import Coded, text_of, value_of
from kora_dsl.table.frames import column_names, frame_columns, typed_column
from kora_dsl.table.reading import read_rows, read_training

_DEFAULT_BUDGET = ir.WeightedMethod().budget


def _is_weighted(estimator: KoraClassifier) -> bool:
    spec = estimator.model_.ir if hasattr(estimator, "model_") else estimator._spec("y")
    return isinstance(spec.method, ir.WeightedMethod)


class KoraClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Short rules that vote. Takes arrays, and pandas, polars and Arrow tables.

    Parameters
    ----------
    method : "weighted", "kora" or "coral"
        The miner, unless `spec` has a `rules` statement.
    budget : int
        The most comparisons in a weighted model.
    spec : str
        Any other statements of the language, such as "balance classes; monotone age increasing 1".
        The columns of an array are called x0, x1 and so on.
    n_jobs : int or None
        Threads. None and -1 use every core.
    executor : concurrent.futures.Executor or None
        Runs the search and the folds instead of threads.

    Attributes
    ----------
    model_ : kora_dsl.Model
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def __init__(
        self,
        *,
        method: str = "weighted",
        budget: int = _DEFAULT_BUDGET,
        spec: str = "",
        n_jobs: int | None = None,
        executor: Executor | None = None,
    ) -> None:
        self.method = method
        self.budget = budget
        self.spec = spec
        self.n_jobs = n_jobs
        self.executor = executor

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        from kora_dsl.mining.training import train_table

        columns = self._columns(X, y, fitting=True)
        spec = self._spec(_free_name(str(getattr(y, "name", None) or "target"), columns))
        first_column = next(iter(columns.values()))
        if not spec.features:
            excluded = {spec.weight, spec.id, spec.group, *spec.ignore}
            typed = [typed_column(name, column) for name, column in columns.items() if name not in excluded]
            spec = replace(spec, features=tuple(feature for feature, _ in typed))
            columns |= {feature.name: column for feature, column in typed}
        if spec.target in columns:
            raise KoraError(f'the target "{spec.target}" is also a column of X', hint="pass it as y alone")
        classes, labels = _labels(y)
        texts = _texts(classes)
        check_consistent_length(first_column, labels)
        columns[spec.target] = Coded([*texts, ""], labels)
        if sample_weight is not None:
            if spec.weight is not None:
                raise KoraError("both `weight` and sample_weight are given", hint="keep one of them")
            spec = replace(spec, weight=_free_name("weight", columns))
            columns[str(spec.weight)] = _check_sample_weight(sample_weight, labels, ensure_non_negative=True)
        # scikit-learn expects predict to be the first argmax of predict_proba. The other miners leave
        # many rows to a tie, and there the most frequent class must win.
        ties = spec.vote.ties or (texts if isinstance(spec.method, ir.WeightedMethod) else ())
        spec = replace(spec, classes=spec.classes or texts, vote=replace(spec.vote, ties=ties))
        runner = self._runner()
        self.model_ = Model(train_table(*read_training(spec, columns, runner.reporter.notice), runner))
        self.classes_ = classes
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """One of `classes_` for each row, or None where a spec with `otherwise abstain` abstains."""
        decisions = self._decide(X).decisions
        model = self.model_.ir
        # A class that the spec declares and y lacks has no value in classes_, so it comes back as text.
        value_of_text = dict(zip(_texts(self.classes_), self.classes_, strict=True))
        labels = [value_of_text.get(label, str(label)) for label in model.classes]
        if model.vote.otherwise == "abstain" or len(labels) > len(self.classes_):
            return np.array([*labels, None], object)[decisions]
        return np.array(labels, self.classes_.dtype)[decisions]

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Each class's points. For two classes, the lead of `classes_[1]` over `classes_[0]`.

        Under Kora and CORAL, the winner of a tie gets half a point more.
        """
        outcome = self._decide(X)
        scores = outcome.scores.astype(np.float64)
        if not _is_weighted(self):
            tied = np.flatnonzero((outcome.margins == 0) & (outcome.decisions != vote.ABSTAIN))
            scores[tied, outcome.decisions[tied]] += 0.5
        scores = self._in_class_order(scores)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    @available_if(_is_weighted)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        scores = self._decide(X).scores
        shares = self._in_class_order(vote.probabilities(self.model_.ir, scores))
        return shares if shares.shape == scores.shape else shares / shares.sum(axis=1, keepdims=True)

    def save(self, path: FilePath, *, force: bool = False) -> None:
        """Write the `.kora` model file."""
        check_is_fitted(self)
        self.model_.save(path, force=force)

    def compile(
        self, out: FilePath = "generated", emit: str | Iterable[str] = (), *, force: bool = False
    ) -> list[Path]:
        """Write C and Python, or the targets in `emit`, and return the files."""
        check_is_fitted(self)
        return self.model_.compile(out, emit, force=force)

    def report(
        self, X: Any, y: Any, out: FilePath, *, include_rows: bool = False, force: bool = False
    ) -> None:
        """Write the HTML audit report on these rows."""
        check_is_fitted(self)
        columns = self._columns(X) | {self.model_.ir.target: column_or_1d(y)}
        self.model_.report(columns, out, include_rows=include_rows, force=force)

    def _spec(self, target: str) -> ir.Classifier:
        if self.method not in tuple(ir.METHODS):
            raise KoraError(f"method cannot be {self.method!r}", hint='choose "weighted", "kora" or "coral"')
        spec = parse_with_defaults(self.spec, "model", target, f"rules {self.method}")
        if not isinstance(spec.method, ir.WeightedMethod) or self.budget == _DEFAULT_BUDGET:
            return spec
        if not isinstance(self.budget, int | np.integer) or not 1 <= self.budget <= limits.BUDGET:
            hint = f"give a whole number from 1 to the limit of {limits.BUDGET:,}"
            raise KoraError(f"budget cannot be {self.budget!r}", hint=hint)
        if spec.method.budget not in (_DEFAULT_BUDGET, self.budget):
            raise KoraError("both budget= and the spec set a budget", hint="keep one of them")
        return replace(spec, method=replace(spec.method, budget=int(self.budget)))

    def _columns(self, X: Any, y: Any = "no_validation", fitting: bool = False) -> dict[str, Any]:
        """X's columns by name, uncopied. A table is matched by name to a model that was fitted on one."""
        names = None if issparse(X) else column_names(X)  # one kind of sparse matrix is a dict
        if names is None:
            X = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        arrays = list(X.T) if names is None else frame_columns(X)
        if fitting:
            validate_data(self, np.empty((0, len(arrays))), y, skip_check_array=True)
            if not arrays or (names and len(set(names)) < len(names)):
                raise KoraError("X needs at least one column, and a different name for each")
            if names and not all(name.isdecimal() for name in names):
                self.feature_names_in_ = np.array(names, object)
        known = getattr(self, "feature_names_in_", None)
        if known is not None and names is not None:
            return dict(zip(names, arrays, strict=True))
        if len(arrays) != self.n_features_in_:
            expected = f"{type(self).__name__} is expecting {self.n_features_in_} features as input"
            raise KoraError(f"X has {len(arrays)} features, but {expected}")
        return {f"x{index}" if known is None else known[index]: array for index, array in enumerate(arrays)}

    def _decide(self, X: Any) -> vote.Outcome:
        check_is_fitted(self)
        model, runner = self.model_.ir, self._runner()
        by_name = hasattr(self, "feature_names_in_") and not issparse(X) and column_names(X) is not None
        rows = X if by_name else self._columns(X)  # the reader fetches only the columns that the rules need
        return vote.decide(model, read_rows(model, rows, runner.reporter.notice), runner)

    def _in_class_order(self, by_class: NDArray[Any]) -> NDArray[Any]:
        order = [self.model_.ir.class_codes[text] for text in _texts(self.classes_)]
        return by_class if order == list(range(by_class.shape[1])) else by_class[:, order]

    def _runner(self) -> Runner:
        jobs = self.n_jobs
        if isinstance(jobs, int | np.integer) and jobs < 0:  # -1 is every core, -2 all but one
            jobs = max(1, available_cores() + 1 + jobs)
        return Runner(checked_jobs(jobs), self.executor, LogReporter(logging.INFO))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _repr_html_(self) -> str:
        return self.model_._repr_html_() if hasattr(self, "model_") else str(self._repr_html_inner())


def _labels(y: Any) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The sorted classes, and each row's position among them."""
    y = column_or_1d(y, warn=True)
    is_doubtful = not len(y) or y.dtype.kind not in "biuU"  # Booleans, integers and texts are always labels
    if is_doubtful:
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
    if y.dtype != object:
        classes, codes = np.unique(y, return_inverse=True)
    else:  # sorting only the distinct objects is many times faster
        distinct = set(y)
        if None in distinct:
            raise KoraError(f"row {y.tolist().index(None) + 1} of y has no label")
        classes = np.array(sorted(distinct), object)
        code_of = {label: code for code, label in enumerate(classes)}
        codes = np.fromiter(map(code_of.__getitem__, y), np.intp, len(y))
    if is_doubtful:
        check_classification_targets(classes.repeat(2))  # repeated, or it warns that every label is different
    return classes, codes


def _texts(classes: NDArray[Any]) -> tuple[str, ...]:
    return tuple(str(label) if isinstance(label, str) else text_of(value_of(label)) for label in classes)


def _free_name(name: str, taken: Iterable[str]) -> str:
    while name in taken:
        name += "_"
    return name
