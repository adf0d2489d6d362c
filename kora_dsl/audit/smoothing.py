"""How steady and how prompt the answers are along recordings, and what each `smooth` trades."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kora_dsl.audit.held_out import Split, Windows
from kora_dsl.ir import ABSTAIN
from kora_dsl.mining.fitting import with_smooth
from kora_dsl.runner import Runner
from kora_dsl.table.table import Table

_SMOOTHS = (1, 2, 3, 5, 8)
_SAMPLES_FOR_MINUTE = 1000  # what false changes are counted over where no rate is known


@dataclass(frozen=True)
class Smoothing:
    """Times are in seconds, or in samples if the window has no `rate`."""

    smooth: int
    span: float
    """How far back the samples of one decision reach."""
    accuracy: float
    false_changes: float
    """A minute, or in 1,000 samples."""
    delay: float | None
    """None if no recording changes its class."""


def smoothings(windows: Windows, splits: Sequence[Split], runner: Runner) -> tuple[Smoothing, ...]:
    model, stream = splits[0][0][0], windows.every_window
    assert model.window is not None and stream.labels is not None
    rate, hop = model.window.rate, model.window.hop
    minutes = np.count_nonzero(stream.labels >= 0) * hop / (60 * rate if rate else _SAMPLES_FOR_MINUTE)
    starts = _label_starts(windows.samples, stream)
    outcomes = [windows.outcome_alone(split, runner) for split in splits]

    def smoothing(smooth: int) -> Smoothing:
        answers = np.array([windows.smoothed(with_smooth(model, smooth), one).decisions for one in outcomes])
        is_right = (answers == stream.labels)[:, windows.pure].mean(axis=0)
        counts, delays = zip(*(changes(stream, starts, one) for one in answers), strict=True)
        return Smoothing(
            smooth,
            span=(windows.length + (smooth - 1) * hop) / (rate or 1),
            accuracy=float(np.average(is_right, weights=windows.table.weights)),
            false_changes=float(np.mean(counts) / minutes),
            delay=float(np.mean(delays) / (rate or 1)) if len(delays[0]) else None,
        )

    return tuple(map(smoothing, sorted({*_SMOOTHS, model.vote.smooth})))


def changes(
    windows: Table, starts: NDArray[np.intp], answers: NDArray[np.int32]
) -> tuple[int, NDArray[np.int64]]:
    """The number of false changes, and the samples from each true change to the first right answer.

    A change that is never followed lasts until its last window. An abstention changes nothing.
    """
    labels, recordings, ends = windows.labels, windows.recordings, windows.positions
    assert labels is not None and recordings is not None and ends is not None
    firsts = np.flatnonzero(np.diff(starts, prepend=-1))
    lasts = np.append(firsts[1:], windows.rows) - 1
    is_true_change = (firsts > 0) & (recordings[firsts] == recordings[firsts - 1]) & (labels[firsts] >= 0)
    right = np.append(np.flatnonzero(answers == labels), windows.rows)
    arrivals = right[np.searchsorted(right, firsts)]
    answered = np.flatnonzero(answers != ABSTAIN)
    is_change = (np.diff(answers[answered]) != 0) & (np.diff(recordings[answered]) == 0)
    changed = answered[1:][is_change]
    false = np.setdiff1d(changed[labels[changed] >= 0], arrivals[is_true_change & (arrivals <= lasts)])
    return len(false), (ends[np.minimum(arrivals, lasts)] + 1 - starts[firsts])[is_true_change]


def _label_starts(samples: Table, windows: Table) -> NDArray[np.intp]:
    """For each window, the sample since which the label and the recording have been those of its last."""
    is_start = np.arange(samples.rows) == 0
    for codes in samples.labels, samples.recordings:
        if codes is not None:
            is_start[1:] |= codes[1:] != codes[:-1]
    starts = np.flatnonzero(is_start)
    assert windows.positions is not None
    return starts[np.searchsorted(starts, windows.positions, "right") - 1]
