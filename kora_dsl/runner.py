"""Runs chunks of work on threads or on an executor, and hands back their results in a fixed order."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

Shared = TypeVar("Shared")
Chunk = TypeVar("Chunk")
Result = TypeVar("Result")
Advance = Callable[[float], None]
"""Hears how much more of a stage is done."""

_MOST_THREADS = 256


class Reporter:
    """Hears of notices and progress. This one says nothing."""

    def notice(self, message: str) -> None:
        """Tell the user something that they should know, though nothing failed."""

    def forecast(self, message: str) -> None:
        """A notice that long work lies ahead, which is worth hearing even from one fold of many."""
        self.notice(message)

    @contextmanager
    def stage(self, label: str, total: float) -> Iterator[Advance]:
        """Track long work. Tell the yielded function each amount done, from one thread at a time."""
        yield lambda done: None


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Runner:
    """Keep a chunk to 10-100 ms: Ctrl-C waits for those under way. No result may depend on `jobs`."""

    def __init__(
        self,
        jobs: int | None = None,
        executor: Executor | None = None,
        reporter: Reporter | None = None,
        executor_slots: int | None = None,
    ) -> None:
        self.jobs = min(jobs or available_cores(), _MOST_THREADS)
        self._chunks_ahead = 2 * (executor_slots or self.jobs)
        self.reporter = reporter or Reporter()
        self._executor = executor
        self._threads = ThreadPoolExecutor(self.jobs) if self.jobs > 1 else None  # starts threads on demand

    def map(
        self, function: Callable[[Shared, Chunk], Result], shared: Shared, chunks: Iterable[Chunk]
    ) -> Iterator[Result]:
        """Yield `function(shared, chunk)` for each chunk in order, perhaps computed on another machine.

        The function must be importable and pure. Chunks are drawn lazily, a few ahead of the results.
        """
        return self._in_order(self._executor or self._threads, partial(function, shared), chunks)

    def map_here(
        self,
        function: Callable[[Chunk], Result],
        chunks: Sequence[Chunk],
        advance: Advance = lambda done: None,
    ) -> list[Result]:
        """The same on this process's threads, so the function may be a closure and fill shared arrays.

        `advance` hears 1 for each chunk, on the caller's thread.
        """
        results = []
        for result in self._in_order(self._threads if len(chunks) > 1 else None, function, chunks):
            results.append(result)
            advance(1)
        return results

    def _in_order(
        self, executor: Executor | None, function: Callable[[Chunk], Result], chunks: Iterable[Chunk]
    ) -> Iterator[Result]:
        if executor is None:
            yield from map(function, chunks)
            return
        pending: deque[Future[Result]] = deque()
        try:
            for chunk in chunks:
                pending.append(executor.submit(function, chunk))
                if len(pending) > self._chunks_ahead:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()
