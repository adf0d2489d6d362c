"""What the estimators share: X's columns, the spec, training, gaps, and the model's files."""

from __future__ import annotations

import copy
import logging
import warnings
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_consistent_length, estimator_html_repr
from sklearn.utils.validation import check_is_fitted, validate_data

from kora_dsl import ir, limits, vote
from kora_dsl.api import LogReporter, Model, checked_jobs
from kora_dsl.diagnostics import FilePath, KoraError
from kora_dsl.language.parser import parse, source_of
from kora_dsl.language.syntax import parse_sections
from kora_dsl.language.words import free_name
from kora_dsl.runner import Runner, available_cores
from kora_dsl.table.cells import shown
from kora_dsl.table.identifiers import name_order
from kora_dsl.table.inference import feature_of_dtype
from kora_dsl.table.reading import read_rows, read_training
from kora_dsl.table.sources.frames import common_length, frame_grid, is_frame
from kora_dsl.table.sources.grid import role_columns
from kora_dsl.table.table import Table

_OPT_OUT = (
    'fill it in; or pass spec="vote { otherwise best }" to let the other rules decide such rows, '
    'or spec="vote { otherwise abstain }" to get None for them'
)


class KoraEstimator(BaseEstimator):  # type: ignore[misc]
    budget: int | None
    spec: str
    n_jobs: int | None
    executor: Executor | None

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

    def _completed_spec(self, **defaults: str) -> ir.Classifier:
        """`defaults` has a statement for each keyword that the user's may leave out."""
        given = _keywords(self.spec)
        if "format" in given:
            raise KoraError(
                "these statements are a model, not a spec", hint="read a model with kora_dsl.load()"
            )
        defaults["classifier"] = "classifier model"
        spec = _parsed(
            "\n".join([self.spec, *(line for word, line in defaults.items() if word not in given)])
        )
        if spec.signals:
            raise KoraError("an estimator answers for each row, not each window", hint="use kora_dsl.train()")
        if "otherwise" not in given and not spec.has_cutoff:  # no vote is close, so only a gap abstains
            spec = replace(spec, vote=replace(spec.vote, threshold=-1))
        if self.budget is None or not isinstance(spec.method, ir.WeightedMethod | ir.NormalMethod):
            return spec
        if not isinstance(self.budget, int | np.integer) or not 1 <= self.budget <= limits.BUDGET:
            hint = f"give a whole number from 1 to the limit of {limits.BUDGET:,}"
            raise KoraError(f"budget cannot be {self.budget!r}", hint=hint)
        if "budget" in given and spec.method.budget != self.budget:
            raise KoraError("both budget= and the spec set a budget", hint="keep one of them")
        return replace(spec, method=replace(spec.method, budget=int(self.budget)))

    def _train(self, spec: ir.Classifier, columns: dict[str, Any], sample_weight: Any, groups: Any) -> None:
        from kora_dsl.mining.training import train_table

        rows = common_length(columns)
        if not spec.features:
            names = sorted(columns.keys() - {*role_columns(spec), *spec.ignore}, key=name_order)
            typed = [feature_of_dtype(name, columns[name]) for name in names]
            spec = replace(spec, features=tuple(feature for feature, _ in typed))
            columns |= {feature.name: column for feature, column in typed}
        if sample_weight is not None:
            if spec.weight is not None:
                raise KoraError("both `weight` and sample_weight are given", hint="keep one of them")
            spec = replace(spec, weight=free_name("weight", columns))
            columns[str(spec.weight)] = _weights(sample_weight, rows)
        if groups is not None:
            if spec.group is not None:
                raise KoraError("both `group` and groups are given", hint="keep one of them")
            check_consistent_length(range(rows), groups)
            spec = replace(spec, group=free_name("group", columns))
            columns[str(spec.group)] = groups
        runner = self._runner()
        self.model_ = Model(train_table(*read_training(spec, columns, runner.reporter.notice), runner))
        self._guards_gaps = "otherwise" not in _keywords(self.spec)

    def _columns(self, X: Any, y: Any = "no_validation", fitting: bool = False) -> dict[str, Any]:
        """X's columns by name, uncopied. They go by position only where X or the fitted X has no names."""
        if is_frame(X) and not issparse(X):  # one kind of sparse matrix is a dict
            grid = frame_grid(X, with_index=False)
            names, arrays = list(grid.header.names), list(map(grid.column, range(len(grid.header.names))))
        else:
            matrix = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
            if matrix.dtype.kind == "U" and isinstance(X, Sequence):  # numpy made text of the numbers too
                matrix = np.array(X, object)
            arrays = list(matrix.T)
            names = list(map(str, range(len(arrays))))
        is_numbered = _are_numbered(names)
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

    def _decide(self, X: Any, keep_scores: bool = True) -> vote.Outcome:
        check_is_fitted(self)
        model, runner = self.model_.ir, self._runner()
        # A frame gives up its columns slowly, so the reader takes only those that the model needs.
        is_pandas = hasattr(X, "iloc") and is_frame(X)
        is_named = is_pandas and hasattr(self, "feature_names_in_") and not _are_numbered(X.columns)
        table = read_rows(model, X if is_named else self._columns(X), runner.reporter.notice)
        outcome = vote.decide(model, table, runner, keep_scores=keep_scores)
        if self._guards_gaps and len(rows := np.flatnonzero(outcome.reasons == vote.Reason.GAP)):
            _object_to_gaps(model, table.take(rows), rows)
            return vote.decide(replace(model, vote=replace(model.vote, otherwise="best")), table, runner)
        return outcome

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


@lru_cache(maxsize=16)  # a search or a cross-validation fits the same spec many times
def _keywords(statements: str) -> frozenset[str]:
    if not isinstance(statements, str):
        raise KoraError(f"spec takes text, not {type(statements).__name__}", hint='pass "" for none')
    written = (node for part in parse_sections(source_of(statements, "spec")) for node in part.statements)
    return frozenset(str(node.data) for statement in written for node in statement.iter_subtrees())


@lru_cache(maxsize=16)
def _parsed(text: str) -> ir.Classifier:
    return parse(text, "spec")


def _are_numbered(names: Collection[Any]) -> bool:
    """As pandas names an array's columns."""
    return set(map(str, names)) == set(map(str, range(len(names))))


def _object_to_gaps(model: ir.Classifier, table: Table, rows: NDArray[np.intp]) -> None:
    """A gap that training never met is an error. One that it met only warns, since X may be its own rows."""
    assert model.trained is not None
    met = dict(model.trained.gaps)
    for feature in sorted(model.needed_features, key=lambda feature: feature.name in met):
        if not feature.required or not (gaps := np.isnan(vote.values_of(feature, table))).any():
            continue
        first = int(gaps.argmax())
        text = table.unlisted[feature.name][first] if feature.name in table.unlisted else None
        what = "a gap" if text is None else f"the unseen value {shown(text)}"
        problem = f'row {rows[first] + 1} has {what} in "{feature.name}", and training had'
        if feature.name not in met:
            raise KoraError(f"{problem} none to learn from", hint=_OPT_OUT)
        effect = "the other rules decide here, and the exported code gives no answer"
        warnings.warn(f"{problem} too few to learn from: {effect}", stacklevel=4)


def _weights(sample_weight: Any, rows: int) -> NDArray[np.float64]:
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise KoraError(f"sample_weight has shape {weights.shape}, and there are {rows} rows")
    return np.asarray(weights)
