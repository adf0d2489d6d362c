"""Runs many independent trainings, such as folds or shuffles, on threads or on a cluster."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

from kora_dsl.ir import Classifier
from kora_dsl.runner import Chunk, Reporter, Result, Runner, Shared
from kora_dsl.table.observations import Floats, Observations

_FEW_CELLS = 40_000
_QUICK_SECONDS, _LOADING_SECONDS = 0.08, 1


def run_trials(
    label: str,
    function: Callable[[Shared, Chunk, Runner], Result],
    shared: Shared,
    trials: Sequence[Chunk],
    rows: Observations,
    runner: Runner,
) -> list[Result]:
    """Give `function(shared, trial, a serial and quiet runner)` for each trial on these rows.

    A quick training on a small table is mostly Python, and threads that share the GIL would take twice as
    long. So such trials run one at a time, until one proves slow. The first also loads the kernels.
    """
    run, results = partial(_run, function, _FirstForecast(runner.reporter)), list[Result]()
    with runner.reporter.stage(label, len(trials)) as advance:
        is_quick = len(rows) * len(rows.table.columns) < _FEW_CELLS
        while len(results) < len(trials):
            start, waiting = time.monotonic(), trials[len(results) :]
            for result in runner.map(run, shared, waiting[:1] if is_quick else waiting):
                results.append(result)
                advance(1)
            is_quick = time.monotonic() - start < (_LOADING_SECONDS if len(results) == 1 else _QUICK_SECONDS)
    return results


def train_parts(
    label: str, observations: Observations, parts: Sequence[tuple[Classifier, Floats]], runner: Runner
) -> list[Classifier]:
    """Train each spec on those shares of the rows."""
    return run_trials(label, _train_part, observations, parts, observations, runner)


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
