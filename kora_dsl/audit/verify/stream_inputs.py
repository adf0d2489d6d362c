"""The samples that `kora verify` streams, and what the model says of them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl import vote
from kora_dsl.codegen.c.interface import integer_storage
from kora_dsl.codegen.stream.pipeline import Pipeline
from kora_dsl.ir.statistics import BAND_SCALE, band_and_stride
from kora_dsl.runner import Runner
from kora_dsl.signals.windows import hops_of, windows_of
from kora_dsl.table.fingerprint import scramble
from kora_dsl.table.table import Table

WAIT = -3

_WINDOWS_IN_A_STRETCH = 8
_LONG_STAYS = 16


class Decisions(NamedTuple):
    """At the end of each hop."""

    answers: NDArray[np.int32]
    """A class's code, `vote.ABSTAIN` or `WAIT`."""
    statistics: NDArray[np.float64]
    """Shape (hops, statistics), with NaN for a gap. They mean nothing where the answer is `WAIT`."""


@dataclass(frozen=True, eq=False)
class Hops:
    samples: NDArray[np.int32]
    """Shape (hops, samples in a hop, signals that the model reads)."""
    starts: NDArray[np.bool_]
    """Where the stream is reset."""
    rows: NDArray[np.int64]
    """The row of the data in which each ends, from 1. It is 0 in a worst case."""

    def __len__(self) -> int:
        return len(self.starts)

    def __add__(self, other: Hops) -> Hops:
        return Hops(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def thinned(self, most_samples: int, window_length: int) -> Hops:
        """Evenly spaced stretches, with about so many samples."""
        hop = self.samples.shape[1]
        stretches = np.arange(len(self)) // (_WINDOWS_IN_A_STRETCH * window_length // hop)
        kept = np.flatnonzero(stretches % (len(self) * hop // most_samples + 1) == 0)
        return Hops(self.samples[kept], self.starts[kept] | (np.diff(kept, prepend=-1) > 1), self.rows[kept])


def recorded(pipeline: Pipeline, samples: Table) -> Hops:
    hop = pipeline.window.hop
    firsts, numbers = hops_of(samples, pipeline.window)
    packed = np.empty((len(firsts), hop, len(pipeline.samples)), np.int32)
    for place, (name, term) in enumerate(pipeline.samples.items()):
        values = np.lib.stride_tricks.sliding_window_view(samples.columns[name], hop)[firsts]
        packed[..., place] = _faults(pipeline, name)[0]
        is_valid = (values >= term.low) & (values <= term.high)
        np.copyto(packed[..., place], values, casting="unsafe", where=is_valid)
    return Hops(packed, numbers == 0, firsts + hop)


def worst_cases(pipeline: Pipeline) -> Hops:
    """Each starts with a reset. The last is long enough for the sums of `smooth` to drop old windows."""
    window = pipeline.window
    count = 2 * window.length // window.hop + 1
    stays = [1] * 4 * count + [pipeline.model.vote.smooth] * _LONG_STAYS
    columns = [
        np.concatenate([*_cases(pipeline, name, count * window.hop), _levels(pipeline, name, stays)])
        for name in pipeline.samples
    ]
    total = len(columns[0]) // window.hop if columns else sum(stays)
    samples = np.array(columns, np.int32).T.reshape(total, window.hop, len(columns))
    places = np.arange(total)
    return Hops(samples, (places % count == 0) & (places <= total - sum(stays)), np.zeros_like(places))


def _noise(pipeline: Pipeline, name: str, size: int) -> NDArray[np.int64]:
    """Not from numpy's generator, whose stream may change from one release to the next."""
    start = size * list(pipeline.samples).index(name)
    return (scramble(np.arange(start, start + size, dtype=np.uint64)) >> np.uint64(8)).astype(np.int64)


def _levels(pipeline: Pipeline, name: str, stays: list[int]) -> NDArray[np.int64]:
    """Noise whose level and spread stay for so many hops at a time."""
    term, hop = pipeline.samples[name], pipeline.window.hop
    noise = _noise(pipeline, name, sum(stays) * hop)
    draws = (noise[: len(stays)] >> 32).repeat(stays).repeat(hop)
    spans = (term.high - term.low) >> (1 + draws % 8)
    lows = (term.low + term.high) // 2 - spans * (draws // 8 % 3) // 2
    return np.asarray(lows + noise % (spans + 1))


def _cases(pipeline: Pipeline, name: str, size: int) -> Iterator[NDArray[np.int64]]:
    """One signal's part in each worst case."""
    term, number, time = pipeline.samples[name], list(pipeline.samples).index(name), np.arange(size)
    low, high, middle = term.low, term.high, (term.low + term.high) // 2
    noise = _noise(pipeline, name, size)
    # A filter swings furthest on a square wave in the middle of its band.
    bands = dict.fromkeys(band_and_stride(s.name, s.parameters)[0] for s in pipeline.model.needed_statistics)
    half_periods: list[float] = [*pipeline.strides, pipeline.window.length]
    half_periods += [BAND_SCALE / 2 / math.sqrt(low * high) for low, high in filter(None, bands)]
    for is_high in (
        time < 0,
        time >= 0,
        time == size // 2,
        *(time // half % 2 == 1 for half in half_periods),
    ):
        yield np.where(is_high, high, low)
    yield np.where((time + number) % 2, high, low)  # against its neighbours
    yield np.where(noise % 2, high, low)
    yield np.full(size, min(max(0, low), high))
    for span in (high - low, (high - low) // 30, min(high - low, 2)):
        yield middle - span // 2 + noise % (span + 1)
    lively = low + noise % (high - low + 1)
    for has_gap in (time == 0, time == pipeline.window.hop - 1, noise % 7 == 0):
        yield np.where(has_gap, _faults(pipeline, name)[0], lively)
    # One gap alone, so that no other hides it.
    lone = [(other, fault) for other in pipeline.samples for fault in _faults(pipeline, other)]
    for place, (other, fault) in enumerate(lone):
        yield np.where((time == place % pipeline.window.hop) & (other == name), fault, lively)


def _faults(pipeline: Pipeline, name: str) -> list[int]:
    """Samples that are gaps, with the usual marker first."""
    term = pipeline.samples[name]
    storage = integer_storage(term.low, term.high)
    assert storage.limits is not None and storage.marker is not None
    beyond = [
        value for value in (term.low - 1, term.high + 1) if storage.limits[0] <= value <= storage.limits[1]
    ]
    return list(dict.fromkeys([storage.marker, *beyond, *pipeline.gap_codes(name)]))


def expected_decisions(pipeline: Pipeline, hops: Hops) -> Decisions:
    model, window = pipeline.model, pipeline.window
    decisions = Decisions(np.full(len(hops), WAIT, np.int32), np.zeros((len(hops), len(pipeline.results))))
    recordings = hops.starts.cumsum(dtype=np.int32)
    if np.bincount(recordings).max() * window.hop < window.length:
        return decisions
    columns = {
        name: hops.samples[..., place].astype(np.float64).ravel()
        for place, name in enumerate(pipeline.samples)
    }
    samples = Table(len(hops) * window.hop, columns, recordings=recordings.repeat(window.hop))
    features = {feature.name: feature for feature in (*model.needed_computed, *pipeline.features)}
    windows = windows_of(replace(model, features=tuple(features.values())), samples, Runner())
    assert windows.positions is not None
    ends = windows.positions // window.hop
    decisions.answers[ends] = vote.decide(model, windows).decisions
    for place, name in enumerate(pipeline.results):
        decisions.statistics[ends, place] = windows.columns[name]
    return decisions
