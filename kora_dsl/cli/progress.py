"""Progress on standard error: a bar on a terminal, and an occasional line elsewhere."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from kora_dsl.cli.console import notice
from kora_dsl.diagnostics import printable
from kora_dsl.runner import Reporter

_SECONDS_BEFORE_BAR = 0.5
_SECONDS_BEFORE_LINE = 2.0
_MOST_SECONDS_BETWEEN_LINES = 60.0


class ConsoleReporter(Reporter):
    def __init__(self) -> None:
        self._said: set[str] = set()

    def notice(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            notice(message)

    @contextmanager
    def stage(self, label: str, total: float) -> Iterator[Callable[[float], None]]:
        with ExitStack() as cleanup:
            yield _Stage(printable(label), total or 1, cleanup).advance


class _Stage:
    """Shows nothing until the work has proved long."""

    def __init__(self, label: str, total: float, cleanup: ExitStack) -> None:
        self._label, self._total, self._cleanup = label, total, cleanup
        self._done, self._turn = 0.0, threading.Lock()
        self._started = time.monotonic()
        self._on_terminal = sys.stderr.isatty()
        self._due = _SECONDS_BEFORE_BAR if self._on_terminal else _SECONDS_BEFORE_LINE
        self._move_bar: Callable[[float], None] | None = None

    def advance(self, amount: float) -> None:
        with self._turn:
            self._done += amount
            self._show()

    def _show(self) -> None:
        share, elapsed = min(1.0, self._done / self._total), time.monotonic() - self._started
        if elapsed < self._due:
            return
        if self._on_terminal:
            self._move_bar = self._move_bar or self._open_bar()
            self._move_bar(share)
        else:
            print(f"{self._label}: {share:.1%} after {elapsed:.0f} s", file=sys.stderr, flush=True)
            self._due = elapsed + min(elapsed, _MOST_SECONDS_BETWEEN_LINES)

    def _open_bar(self) -> Callable[[float], None]:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
        task = self._cleanup.enter_context(bar).add_task(escape(self._label), total=1)
        return lambda share: bar.update(task, completed=share)
