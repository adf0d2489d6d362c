"""Runs many independent trainings, such as folds or shuffles, on threads or on a cluster."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import partial

from kora_dsl.ir import Classifier
from kora_dsl.runner import Chunk, Reporter, Result, Runner, Shared
from kora_dsl.table.observations import Floats, Observations


def run_trials(
    label: str,
    function: Callable[[Shared, Chunk, Runner], Result],
    shared: Shared,
    trials: Sequence[Chunk],
    runner: Runner,
) -> list[Result]:
    """Give `function(shared, trial, a serial and quiet runner)` for each trial."""
    results = []
    with runner.reporter.stage(label, len(trials)) as advance:
        for result in runner.map(partial(_run, function, _FirstForecast(runner.reporter)), shared, trials):
            results.append(result)
            advance(1)
    return results


def train_parts(
    label: str, observations: Observations, parts: Sequence[tuple[Classifier, Floats]], runner: Runner
) -> list[Classifier]:
    """Train each spec on those shares of the rows."""
    return run_trials(label, _train_part, observations, parts, runner)


def train(spec: Classifier, observations: Observations, runner: Runner) -> Classifier:
    from kora_dsl.mining.task import Task
    from kora_dsl.mining.training import learn  # numba loads slowly, and scoring a model needs none

    return learn(Task(spec, observations, runner))


def _train_part(observations: Observations, part: tuple[Classifier, Floats], runner: Runner) -> Classifier:
    return train(part[0], observations.part(part[1]), runner)


def _run(
    function: Callable[[Shared, Chunk, Runner], Result], reporter: Reporter, shared: Shared, trial: Chunk
) -> Result:
    return function(shared, trial, Runner(1, reporter=reporter))


class _FirstForecast(Reporter):
    """The trials are alike, so the user hears the size of one search, and nothing else of them."""

    def __init__(self, user: Reporter) -> None:
        self._user = user
        self._turn = threading.Semaphore()

    def __reduce__(self) -> tuple[type[Reporter], tuple[()]]:
        return Reporter, ()  # nobody listens on another machine

    def forecast(self, message: str) -> None:
        if self._turn.acquire(blocking=False):
            self._user.forecast(f"each of several trainings is {message}")
