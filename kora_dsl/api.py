"""The Python interface: specs, models, and training."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kora_dsl import vote
from kora_dsl.diagnostics import FilePath, KoraError, counted, printable
from kora_dsl.files import code_files, data_path
from kora_dsl.ir import Classifier
from kora_dsl.language import parser
from kora_dsl.language.hashes import EDITED_NOTICE, STALE_SCALE, is_edited
from kora_dsl.language.printer import format_classifier
from kora_dsl.output import write_files
from kora_dsl.runner import Reporter, Runner
from kora_dsl.signals.reading import read_cases
from kora_dsl.table.reading import read_training


class LogReporter(Reporter):
    """Sends notices to the `kora_dsl` logger, which shows warnings on standard error unless configured."""

    def __init__(self, level: int = logging.WARNING) -> None:
        self._level = level

    def notice(self, message: str) -> None:
        logging.getLogger("kora_dsl").log(self._level, "note: %s", printable(message))


_notify = LogReporter().notice


@dataclass(frozen=True, repr=False)
class Spec:
    """What to learn. `str(spec)` is its text."""

    ir: Classifier
    path: Path | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return format_classifier(self.ir)

    def __repr__(self) -> str:
        return f"<Kora spec {self.ir.name!r}>"


@dataclass(frozen=True, repr=False)
class Model:
    """Rules that decide. `str(model)` is the model file's text.

    Wherever a method takes `data`, that is a path, a pandas, polars or Arrow table, or a dict of columns.
    A model on signals takes samples, and answers for each window.
    """

    ir: Classifier

    @property
    def classes(self) -> list[str]:
        """The labels, in the order of the columns of `scores` and `predict_proba`."""
        return list(map(str, self.ir.classes))

    def predict(self, data: Any, *, jobs: int | None = None) -> list[str | None]:
        """One label for each row, and None where the model abstains."""
        labels = np.array([*self.classes, None], dtype=object)
        predictions: list[str | None] = labels[self._decide(data, jobs, keep_scores=False).decisions].tolist()
        return predictions

    def scores(self, data: Any, *, jobs: int | None = None) -> NDArray[np.int32]:
        """Each class's points, with shape (rows, classes)."""
        return self._decide(data, jobs).scores

    def predict_proba(self, data: Any, *, jobs: int | None = None) -> NDArray[np.float64]:
        """Each class's probability, with shape (rows, classes). It is NaN where the points did not decide."""
        if self.ir.scale is None:
            hint = "they need the `scale` of `rules weighted`" if self.ir.vote.scale is None else STALE_SCALE
            raise KoraError("this model gives no probabilities", hint=hint)
        return vote.probabilities(self.ir, self._decide(data, jobs))

    def reasons(self, data: Any, count: int = 4, *, jobs: int | None = None) -> list[list[str]]:
        """For each row, up to `count` features that cost it the most points, the costliest first."""
        from kora_dsl.audit.reasons import top_reasons

        runner = Runner(checked_jobs(jobs))
        table = read_cases(self.ir, data, _notify, jobs=runner.jobs)
        words, _ = top_reasons(self.ir, table, vote.decide(self.ir, table, runner), count)
        return [list(filter(None, row)) for row in words.tolist()]

    def save(self, path: FilePath, *, force: bool = False) -> None:
        """Write the model file. Only `force` replaces one that was edited or written by hand."""
        write_files({Path(path): str(self)}, force=force)

    def compile(
        self, out: FilePath = "generated", emit: str | Iterable[str] = (), *, force: bool = False
    ) -> list[Path]:
        """Write code for the targets in `emit`, or else for the model's own, and return the files."""
        targets = emit.replace(",", " ").split() if isinstance(emit, str) else list(emit)
        files = code_files(self.ir, Path(out), targets)
        write_files(files, force=force)
        return list(files)

    def report(
        self,
        data: Any,
        out: FilePath,
        *,
        include_rows: bool = False,
        by: str | None = None,
        force: bool = False,
    ) -> None:
        """Write the HTML audit report. `by` names a column, for each of whose values it gives the figures."""
        from kora_dsl.audit.report import report_on

        page = report_on(self.ir, data, Runner(reporter=LogReporter()), include_rows=include_rows, by=by)
        write_files({Path(out): page}, [data] if isinstance(data, str | os.PathLike) else [], force)

    def _decide(self, data: Any, jobs: int | None, keep_scores: bool = True) -> vote.Outcome:
        runner = Runner(checked_jobs(jobs))
        return vote.decide(
            self.ir, read_cases(self.ir, data, _notify, jobs=runner.jobs), runner, keep_scores=keep_scores
        )

    def __str__(self) -> str:
        return format_classifier(self.ir)

    def __repr__(self) -> str:
        return f"<Kora model {self.ir.name!r}: {counted(len(self.ir.all_rules), 'rule')}>"

    def _repr_html_(self) -> str:
        from kora_dsl.audit.notebook import rule_table

        return rule_table(self.ir)


def parse(text: str) -> Spec | Model:
    """Read a spec or a model from text."""
    if not isinstance(text, str):
        raise KoraError(f"parse() takes text, not {type(text).__name__}", hint="load() reads a file")
    return _wrapped(parser.parse(text), None)


def load(path: FilePath) -> Spec | Model:
    """Read a spec or a model from a file."""
    return _wrapped(parser.load(path), Path(path).absolute())


def train(
    spec: Spec | Model, data: Any = None, *, jobs: int | None = None, executor: Executor | None = None
) -> Model:
    """Mine the rules that `spec` asks for from `data`, or else from the spec's own data file.

    `jobs` is the number of threads, by default one for each core. With an `executor`, the search and the
    folds run there, `jobs` at a time. Neither changes the model.
    """
    from kora_dsl.mining.training import train_table

    if not isinstance(spec, Spec):
        raise KoraError(f"train() takes a spec, not a {type(spec).__name__}", hint="parse() or load() one")
    runner = Runner(checked_jobs(jobs), executor, LogReporter())
    source = data_path(spec.ir, spec.path) if data is None else data
    return Model(train_table(*read_training(spec.ir, source, _notify, jobs=runner.jobs), runner))


def _wrapped(classifier: Classifier, path: Path | None) -> Spec | Model:
    if is_edited(classifier):
        _notify(EDITED_NOTICE)
    return Model(classifier) if classifier.is_model else Spec(classifier, path)


def checked_jobs(jobs: object) -> int | None:
    if jobs is None:
        return None
    if not isinstance(jobs, Integral) or int(jobs) < 1:
        raise KoraError(
            f"jobs cannot be {jobs!r}", hint="give a whole number of at least 1, or None for all cores"
        )
    return int(jobs)
