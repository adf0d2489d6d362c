"""Runs long pieces of work, such as whole classes, on one thread each."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError

from kora_dsl.runner import Advance, Chunk, Result, Runner


class _Branch(Runner):
    """Serial. It checks in before each chunk, so that long work still yields to Ctrl-C."""

    def __init__(self) -> None:
        super().__init__(1)
        self.is_abandoned = False

    def map_here(
        self,
        function: Callable[[Chunk], Result],
        chunks: Sequence[Chunk],
        advance: Advance = lambda done: None,
    ) -> list[Result]:
        def unless_abandoned(chunk: Chunk) -> Result:
            if self.is_abandoned:
                raise CancelledError
            return function(chunk)

        return super().map_here(unless_abandoned, chunks, advance)


def side_by_side(
    work: Callable[[Chunk, Runner, Advance], Result],
    pieces: Sequence[Chunk],
    runner: Runner,
    advance: Advance,
) -> list[Result]:
    """`work` gets a piece, the runner for its short chunks, and an `advance` that any thread may call."""
    branch, turn = _Branch(), threading.Lock()

    def advance_in_turn(done: float) -> None:
        with turn:
            if not branch.is_abandoned:
                advance(done)

    try:
        return runner.map_here(lambda piece: work(piece, branch, advance_in_turn), pieces)
    finally:
        with turn:
            branch.is_abandoned = True
