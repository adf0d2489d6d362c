"""Runs many independent trainings, such as folds or shuffles, on threads or on a cluster."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor

from kora_dsl.ir import Classifier
from kora_dsl.runner import Advance, Chunk, Reporter, Result, Runner
from kora_dsl.table.table import Table


class Job:
    """What all trials share. Of this, only the table goes to another process."""

    def __init__(
        self, table: Table, advance: Advance = lambda done: None, reporter: Reporter | None = None
    ) -> None:
        self.table = table
        self.runner: Runner = _TrialRunner(self, _FirstForecast(reporter or Reporter()))
        self._advance: Advance | None = advance
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type[Job], tuple[Table]]:
        return Job, (self.table,)

    def train(self, spec: Classifier, table: Table) -> Classifier:
        from kora_dsl.mining.fitting import make_task  # numba loads slowly, and scoring a model needs none
        from kora_dsl.mining.training import learn

        return learn(make_task(spec, table, self.runner))

    def advance(self, trials: int) -> None:
        """Show progress; or, once the job is abandoned, end the trial that calls this."""
        with self._lock:
            if self._advance is None:
                raise CancelledError
            self._advance(trials)

    def abandon(self) -> None:
        with self._lock:
            self._advance = None


class _FirstForecast(Reporter):
    """The trials are alike, so the user hears the size of one search, and nothing else of them."""

    def __init__(self, user: Reporter) -> None:
        self._user = user
        self._turn = threading.Semaphore()

    def forecast(self, message: str) -> None:
        if self._turn.acquire(blocking=False):
            self._user.forecast(f"each of several trainings is {message}")


class _TrialRunner(Runner):
    """Serial. It checks in before each chunk, so a long trial shows life and yields to Ctrl-C."""

    def __init__(self, job: Job, reporter: Reporter) -> None:
        super().__init__(1, reporter=reporter)
        self._job = job

    def _in_order(
        self, executor: Executor | None, function: Callable[[Chunk], Result], chunks: Iterable[Chunk]
    ) -> Iterator[Result]:
        for chunk in chunks:
            self._job.advance(0)
            yield function(chunk)


def run_trials(
    label: str,
    function: Callable[[Job, Chunk], Result],
    table: Table,
    trials: Sequence[Chunk],
    runner: Runner,
) -> list[Result]:
    with runner.reporter.stage(label, len(trials)) as advance:
        job, results = Job(table, advance, runner.reporter), []
        try:
            for result in runner.map(function, job, trials):
                results.append(result)
                job.advance(1)
        finally:
            job.abandon()
    return results
