"""Kora as a scikit-learn classifier."""

from __future__ import annotations

import copy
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
from sklearn.utils import check_array, check_consistent_length, column_or_1d, estimator_html_repr
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from kora_dsl import ir, limits, vote
from kora_dsl.api import LogReporter, Model, checked_jobs
from kora_dsl.diagnostics import FilePath, KoraError, Source
from kora_dsl.language.defaults import parse_with_defaults
from kora_dsl.language.syntax import parse_tree
from kora_dsl.runner import Runner, available_cores
from kora_dsl.table.cells import Coded, shown, text_of, value_of
from kora_dsl.table.identifiers import name_order
from kora_dsl.table.inference import feature_of_dtype
from kora_dsl.table.reading import read_rows, read_training
from kora_dsl.table.sources.frames import frame_grid, is_frame
from kora_dsl.table.sources.grid import role_columns
from kora_dsl.table.table import Table

_DEFAULT_BUDGET = ir.WeightedMethod().budget
_METHODS = ("weighted", "scorecard", "kora", "coral")


def _is_weighted(estimator: KoraClassifier) -> bool:
    spec = estimator.model_.ir if hasattr(estimator, "model_") else estimator._spec("y")
    return isinstance(spec.method, ir.WeightedMethod)


class KoraClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Short rules that vote. Takes arrays, and pandas, polars and Arrow tables.

    Parameters
    ----------
    method : "weighted", "scorecard", "kora" or "coral"
        The miner, unless `spec` has a `rules` statement.
    budget : int
        The most comparisons in a weighted model or a scorecard.
    spec : str
        Any other statements of the language, such as "balance classes; monotone age increasing 1".
        The columns of an array are called x0, x1 and so on. A gap that training did not teach the model
        to read is an error, unless this says `vote { otherwise best }` or another `otherwise`.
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
        if spec.target in columns:
            raise KoraError(f'the target "{spec.target}" is also a column of X', hint="pass it as y alone")
        classes, labels = _labels(y)
        texts = _texts(classes)
        check_consistent_length(next(iter(columns.values())), labels)
        if not spec.features:
            names = sorted(columns.keys() - {*role_columns(spec), *spec.ignore}, key=name_order)
            typed = [feature_of_dtype(name, columns[name]) for name in names]
            spec = replace(spec, features=tuple(feature for feature, _ in typed))
            columns |= {feature.name: column for feature, column in typed}
        columns[spec.target] = Coded([*texts, ""], labels)
        if sample_weight is not None:
            if spec.weight is not None:
                raise KoraError("both `weight` and sample_weight are given", hint="keep one of them")
            spec = replace(spec, weight=_free_name("weight", columns))
            columns[str(spec.weight)] = _weights(sample_weight, len(labels))
        # scikit-learn expects predict to be the first argmax of predict_proba. The other miners leave
        # many rows to a tie, and there the most frequent class must win.
        ties = spec.vote.ties or (texts if type(spec.method) is ir.WeightedMethod else ())
        spec = replace(spec, classes=spec.classes or texts, vote=replace(spec.vote, ties=ties))
        runner = self._runner()
        self.model_ = Model(train_table(*read_training(spec, columns, runner.reporter.notice), runner))
        self.classes_, self._refuses_gaps = classes, not _states_otherwise(self.spec)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """One of `classes_` for each row, or None where the spec has the model abstain."""
        decisions = self._decide(X).decisions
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
        outcome = self._decide(X)
        scores, answers = outcome.scores.astype(np.float64), outcome.decisions
        first = np.take(self._class_order(), scores[:, self._class_order()].argmax(axis=1))
        behind = np.flatnonzero((answers != first) & (answers != vote.ABSTAIN))
        scores[behind, answers[behind]] = scores[behind].max(axis=1) + 0.5
        scores = scores[:, self._class_order()]
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    @available_if(_is_weighted)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """An answer that the points did not give has probability 1. With no answer, all classes are equal."""
        outcome = self._decide(X)
        shares = vote.probabilities(self.model_.ir, outcome)
        overruled = np.flatnonzero(np.isnan(shares[:, 0]))
        shares[overruled] = np.arange(shares.shape[1]) == outcome.decisions[overruled, None]
        shares = shares[:, self._class_order()]
        shares[~shares.any(axis=1)] = 1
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
        return np.array(list(moved.values())) / (sum(moved.values()) or 1)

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
        if self.method not in _METHODS:
            raise KoraError(f"method cannot be {self.method!r}", hint=f"choose from {', '.join(_METHODS)}")
        spec = parse_with_defaults(self.spec, "model", target, f"rules {self.method}")
        if spec.signals or isinstance(spec.method, ir.NormalMethod):
            problem = (
                "the estimator gives each row one of y's classes, which signals and `rules normal` do not"
            )
            raise KoraError(problem, hint="use kora_dsl.train()")
        if not _states_otherwise(self.spec):
            # No vote is close, so only a gap goes to `otherwise`. A cut-off has that by itself.
            has_cutoff = isinstance(spec.method, ir.ScorecardMethod) or spec.vote.cutoff
            spec = replace(
                spec, vote=replace(spec.vote, otherwise="abstain", threshold=0 if has_cutoff else -1)
            )
        if not isinstance(spec.method, ir.WeightedMethod) or self.budget == _DEFAULT_BUDGET:
            return spec
        if not isinstance(self.budget, int | np.integer) or not 1 <= self.budget <= limits.BUDGET:
            hint = f"give a whole number from 1 to the limit of {limits.BUDGET:,}"
            raise KoraError(f"budget cannot be {self.budget!r}", hint=hint)
        if spec.method.budget not in (type(spec.method)().budget, self.budget):
            raise KoraError("both budget= and the spec set a budget", hint="keep one of them")
        return replace(spec, method=replace(spec.method, budget=int(self.budget)))

    def _columns(self, X: Any, y: Any = "no_validation", fitting: bool = False) -> dict[str, Any]:
        """X's columns by name, uncopied. They go by position only where X or the fitted X has no names."""
        if is_frame(X) and not issparse(X):  # one kind of sparse matrix is a dict
            grid = frame_grid(X, with_index=False)
            names, arrays = list(grid.header.names), list(map(grid.column, range(len(grid.header.names))))
        else:
            arrays = list(check_array(X, dtype=None, ensure_all_finite=False, estimator=self).T)
            names = list(map(str, range(len(arrays))))
        is_numbered = set(names) == set(map(str, range(len(names))))  # as pandas names an array's columns
        if fitting:
            validate_data(self, np.empty((0, len(arrays))), y, skip_check_array=True)
            if not arrays or len(set(names)) < len(names):
                raise KoraError("X needs at least one column, and a different name for each")
            self._column_names = [f"x{name}" for name in names] if is_numbered else names
            if not is_numbered:
                self.feature_names_in_ = np.array(names, object)
        if hasattr(self, "feature_names_in_") and not is_numbered:
            return dict(zip(names, arrays, strict=True))
        if len(arrays) != self.n_features_in_:
            expected = f"{type(self).__name__} is expecting {self.n_features_in_} features as input"
            raise KoraError(f"X has {len(arrays)} features, but {expected}")
        if is_numbered and is_frame(X) and not hasattr(self, "feature_names_in_"):
            return {f"x{name}": array for name, array in zip(names, arrays, strict=True)}
        return dict(zip(self._column_names, arrays, strict=True))

    def _decide(self, X: Any) -> vote.Outcome:
        check_is_fitted(self)
        model, runner = self.model_.ir, self._runner()
        table = read_rows(model, self._columns(X), runner.reporter.notice)
        outcome = vote.decide(model, table, runner)
        if self._refuses_gaps and (gaps := outcome.reasons == vote.Reason.GAP).any():
            raise _gap_error(model, table, int(gaps.argmax()))
        return outcome

    def _class_order(self) -> list[int]:
        """The model's code of each of `classes_`."""
        return [self.model_.ir.class_codes[text] for text in _texts(self.classes_)]

    def _runner(self) -> Runner:
        jobs = self.n_jobs
        if isinstance(jobs, int | np.integer) and jobs < 0:  # -1 is every core, -2 all but one
            jobs = max(1, available_cores() + 1 + jobs)
        return Runner(checked_jobs(jobs), self.executor, LogReporter(logging.INFO))

    def __getstate__(self) -> dict[str, Any]:
        """An executor holds threads or connections, which cannot be copied. No model depends on it."""
        return {**super().__getstate__(), "executor": None}

    def __sklearn_clone__(self) -> Any:
        return BaseEstimator.__sklearn_clone__(copy.copy(self)).set_params(executor=self.executor)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _repr_html_(self) -> str:
        return self.model_._repr_html_() if hasattr(self, "model_") else str(estimator_html_repr(self))


def _states_otherwise(statements: str) -> bool:
    return bool(statements) and any(parse_tree(Source("spec", statements)).tree.find_data("otherwise"))


def _gap_error(model: ir.Classifier, table: Table, row: int) -> KoraError:
    at = slice(row, row + 1)
    lacking = next(f for f in model.needed_features if f.required and np.isnan(vote.values_of(f, table, at)))
    text = table.unlisted[lacking.name][row] if lacking.name in table.unlisted else None
    what = "a gap" if text is None else f"the unseen value {shown(text)}"
    return KoraError(
        f'row {row + 1} has {what} in "{lacking.name}", and training had too few to learn what that means',
        hint='fill it in; or pass spec="vote { otherwise best }" to let the other rules decide such rows, '
        'or spec="vote { otherwise abstain }" to get None for them',
    )


def _weights(sample_weight: Any, rows: int) -> NDArray[np.float64]:
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise KoraError(f"sample_weight has shape {weights.shape}, and there are {rows} rows")
    return np.asarray(weights)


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
