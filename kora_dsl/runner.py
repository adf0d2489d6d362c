"""Runs chunks of work on threads or on an executor, and hands back their results in a fixed order."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

Shared = TypeVar("Shared")
Chunk = TypeVar("Chunk")
Result = TypeVar("Result")
Advance = Callable[[float], None]
"""Hears how much more of a stage is done."""

_MOST_THREADS = 256
_abandoned: ContextVar[tuple[threading.Event, ...]] = ContextVar("abandoned", default=())
"""On a runner's thread: an event for each `map` that its work is part of, set when that ends."""


def _stop_if_abandoned() -> None:
    """Lets a long chunk, such as a whole training, yield to a Ctrl-C that only the main thread receives."""
    if any(event.is_set() for event in _abandoned.get()):
        raise CancelledError


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds back Ctrl-C and SIGTERM until the block ends."""
    arrived: list[int] = []
    with ExitStack() as afterwards:
        afterwards.callback(lambda: list(map(signal.raise_signal, arrived)))
        if threading.current_thread() is threading.main_thread():  # no other may set a handler
            for stop in (signal.SIGINT, signal.SIGTERM):
                if (handler := signal.getsignal(stop)) is not None:  # one set from C cannot be put back
                    afterwards.callback(signal.signal, stop, handler)
                    signal.signal(stop, lambda number, _: arrived.append(number))
        yield


class Reporter:
    """Hears of notices and progress. This one says nothing."""

    def notice(self, message: str) -> None:
        """Tell the user something that they should know, though nothing failed."""

    def forecast(self, message: str) -> None:
        """A notice that long work lies ahead, which is worth hearing even from one fold of many."""
        self.notice(message)

    def stage(self, label: str, total: float) -> AbstractContextManager[Advance]:
        """Track long work. Tell the function that it gives each amount done, from any thread."""
        return nullcontext(lambda done: _stop_if_abandoned())


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Runner:
    """No result may depend on `jobs`, and no thread outlives the call that started it.

    After Ctrl-C, though, the chunks under way run to their end. So keep each to 10-100 ms, or let it use a
    `Runner(1)` that often.
    """

    def __init__(
        self,
        jobs: int | None = None,
        executor: Executor | None = None,
        reporter: Reporter | None = None,
        executor_slots: int | None = None,
    ) -> None:
        self.jobs = min(jobs or available_cores(), _MOST_THREADS)
        self._chunks_ahead = 2 * (executor_slots or self.jobs)
        self.reporter = Reporter() if reporter is None else reporter
        self._executor = executor

    def map(
        self, function: Callable[[Shared, Chunk], Result], shared: Shared, chunks: Iterable[Chunk]
    ) -> Iterator[Result]:
        """Yield `function(shared, chunk)` for each chunk in order, perhaps computed on another machine.

        The function must be importable and pure. Chunks are drawn lazily, a few ahead of the results.
        """
        if self._executor is not None:
            return self._in_order(self._executor, partial(function, shared), chunks)
        return self._on_threads(self.jobs, partial(function, shared), chunks)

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
        with closing(self._on_threads(min(self.jobs, len(chunks)), function, chunks)) as in_order:
            for result in in_order:
                results.append(result)
                advance(1)
        return results

    def _on_threads(
        self, count: int, function: Callable[[Chunk], Result], chunks: Iterable[Chunk]
    ) -> Generator[Result, None, None]:
        if count <= 1:
            for chunk in chunks:
                _stop_if_abandoned()
                yield function(chunk)
            return
        events = *_abandoned.get(), threading.Event()
        threads = ThreadPoolExecutor(count, initializer=_abandoned.set, initargs=(events,))
        try:
            yield from self._in_order(threads, function, chunks)
        finally:
            events[-1].set()
            # A chunk may be compiling a kernel, which takes seconds.
            threads.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt | SystemExit))

    def _in_order(
        self, executor: Executor, function: Callable[[Chunk], Result], chunks: Iterable[Chunk]
    ) -> Iterator[Result]:
        pending: deque[Future[Result]] = deque()
        try:
            for chunk in chunks:
                _stop_if_abandoned()
                pending.append(executor.submit(function, chunk))
                if len(pending) > self._chunks_ahead:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()
