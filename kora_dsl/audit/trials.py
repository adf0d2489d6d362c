"""Runs many independent trainings, such as folds or shuffles, on threads or on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor
from dataclasses import dataclass

from kora_dsl.ir import Classifier
from kora_dsl.runner import Chunk, Result, Runner
from kora_dsl.table.table import Table


@dataclass
class Job:
    """What all trials share. It pickles, so that they can go to a cluster."""

    table: Table
    abandoned: bool = False

    @property
    def runner(self) -> Runner:
        return _TrialRunner(self)

    def train(self, spec: Classifier, table: Table) -> Classifier:
        from kora_dsl.mining.training import train_table  # numba loads slowly, and scoring a model needs none

        return train_table(spec, table, self.runner)


class _TrialRunner(Runner):
    """Serial and silent. It stops between chunks once the job is abandoned, so Ctrl-C waits for no trial."""

    def __init__(self, job: Job) -> None:
        super().__init__(1)
        self._job = job

    def _in_order(
        self, executor: Executor | None, function: Callable[[Chunk], Result], chunks: Iterable[Chunk]
    ) -> Iterator[Result]:
        for chunk in chunks:
            if self._job.abandoned:
                raise CancelledError
            yield function(chunk)


def run_trials(
    label: str,
    function: Callable[[Job, Chunk], Result],
    table: Table,
    trials: Sequence[Chunk],
    runner: Runner,
) -> list[Result]:
    job, results = Job(table), []
    try:
        with runner.reporter.stage(label, len(trials)) as advance:
            for result in runner.map(function, job, trials):
                results.append(result)
                advance(1)
    finally:
        job.abandoned = True
    return results
