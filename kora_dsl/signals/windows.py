"""From a table of samples to a table of windows, for every command."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from kora_dsl import ir
from kora_dsl.diagnostics import KoraError, Notify, counted
from kora_dsl.ir.formulas import nodes
from kora_dsl.ir.statistics import gap_samples, term_of
from kora_dsl.runner import Runner
from kora_dsl.signals.filters import Integers, Mask
from kora_dsl.signals.totals import Signal, window_values
from kora_dsl.table.derive import with_computed
from kora_dsl.table.numeric import notation_of
from kora_dsl.table.table import Table


def windows_of(
    classifier: ir.Classifier, samples: Table, runner: Runner, notify: Notify | None = None
) -> Table:
    """Every window, with each feature whose signals were read. All else is that of its last sample."""
    window = classifier.window
    assert window is not None
    hop_starts, hop_numbers = hops_of(samples, window, notify or runner.reporter.notice)
    hops = window.length // window.hop
    positions = hop_starts[hop_numbers >= hops - 1] + (window.hop - 1)
    statistics = [s for s in statistics_of(classifier.features) if set(s.signals) <= samples.columns.keys()]
    terms = [term_of(statistic, classifier) for statistic in statistics]
    signals = {
        s.name: _signal(s, classifier, samples) for s in classifier.signals if s.name in samples.columns
    }
    values = window_values(terms, signals, hop_starts, hop_numbers, window, runner)
    found = dict(zip(statistics, values, strict=True))
    # A feature that is just a statistic needs no arithmetic, and so no copy of a column that may be huge.
    columns = {
        f.name: found[f.formula]
        for f in classifier.features
        if isinstance(f.formula, ir.Statistic) and f.formula in found
    }
    rest = tuple(replace(f, formula=None) if f.name in columns else f for f in classifier.features)
    windows = replace(replace(samples, columns={}).take(positions), columns=columns, positions=positions)
    return with_computed(replace(classifier, features=rest), windows, found)


def _signal(signal: ir.Feature, classifier: ir.Classifier, samples: Table) -> Signal:
    """A device sees only samples, so a reading that rounds to a gap code is a gap."""
    notation = notation_of(classifier.gap_codes(signal), classifier.data.decimal, None)
    return Signal(samples.columns[signal.name], gap_samples(signal, notation.gap_numbers))


def hops_of(samples: Table, window: ir.Window, notify: Notify = lambda _: None) -> tuple[Integers, Integers]:
    """For each hop that lies in a window: its first row, and its place in its recording."""
    assert samples.recordings is not None
    firsts = np.flatnonzero(np.append(True, samples.recordings[1:] != samples.recordings[:-1]))
    sizes = np.diff(firsts, append=samples.rows)
    _check_sizes(sizes, window.length, notify)
    counts = np.where(sizes < window.length, 0, sizes // window.hop)
    numbers = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return np.repeat(firsts, counts) + numbers * window.hop, numbers


def one_label(samples: Table, windows: Table, length: int) -> Mask:
    """The windows whose samples all have one label, and one group."""
    assert windows.positions is not None
    is_pure = np.ones(windows.rows, np.bool_) if windows.labels is None else windows.labels >= 0
    for codes in samples.labels, samples.groups:
        if codes is not None:
            changes = np.flatnonzero(codes[1:] != codes[:-1]) + 1
            is_pure &= ~_any_between(changes, windows.positions - length + 2, windows.positions)
    return is_pure


def shares_samples(windows: Table, length: int, held_out: Mask) -> Mask:
    """The windows that are held out, or that overlap one that is."""
    assert windows.positions is not None
    ends = windows.positions
    return _any_between(np.sort(ends[held_out]), ends - length + 1, ends + length - 1)


def _any_between(ascending: Integers, lows: Integers, highs: Integers) -> Mask:
    return np.searchsorted(ascending, highs, "right") > np.searchsorted(ascending, lows)


def statistics_of(features: Iterable[ir.Feature]) -> list[ir.Statistic]:
    found = (node for feature in features if feature.formula for node in nodes(feature.formula))
    return list(dict.fromkeys(node for node in found if isinstance(node, ir.Statistic)))


def _check_sizes(sizes: Integers, length: int, notify: Notify) -> None:
    if sizes.max() < length:
        raise KoraError(
            f"no recording fills a window of {length:,} samples; the longest has {sizes.max():,}",
            hint="a recording is an unbroken run of rows; check `recording`, `time` and `length`",
        )
    if short := int(np.count_nonzero(sizes < length)):
        notify(f"left out {counted(short, 'recording')} with fewer than the window's {length:,} samples")
