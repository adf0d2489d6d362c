"""What training does for signals, before and after a miner runs."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl import ir
from kora_dsl.diagnostics import KoraError, quoted_list
from kora_dsl.runner import Runner
from kora_dsl.signals.choice import Separation, blurred, choose
from kora_dsl.signals.costs import Prices
from kora_dsl.signals.filters import Mask
from kora_dsl.signals.guards import guarded, signal_guards
from kora_dsl.signals.menu import GUARDS, menu, without_aliases
from kora_dsl.signals.windows import one_label, windows_of
from kora_dsl.table.table import Table

DEFAULT_FEATURES = 16

_STRETCHES = 5
_ROWS, _ROUGH_ROWS = 12_000, 1_500  # on which features are chosen, and to which few windows are copied
_COPIES, _ROUGH_COPIES = 30, 5  # at most
_RIDGE = 0.0005  # for each row


def training_windows(
    spec: ir.Classifier, samples: Table, runner: Runner, mixed: bool = False
) -> tuple[ir.Classifier, Table]:
    """The spec, with the whole menu if it lists no features, and its windows in groups.

    Windows with more than one label, or with no weight, are left out, unless `mixed`.
    """
    spec = replace(spec, features=spec.features or menu(spec))
    assert spec.window is not None
    windows = windows_of(replace(spec, features=(*spec.features, *signal_guards(spec))), samples, runner)
    is_pure = one_label(samples, windows, spec.window.length)
    _check_classes(spec, samples, windows, is_pure, runner)
    counts = is_pure if windows.weights is None else is_pure & (windows.weights > 0)
    if not counts.any():
        raise KoraError("every window with one label ends in a sample whose weight is 0")
    if all(np.isnan(windows.columns[feature.name]).all() for feature in spec.features):
        hint = "a sample outside its signal's range is a gap too; check the ranges, or try a shorter `length`"
        raise KoraError("every window holds a gap, so there is nothing to learn from", hint=hint)
    windows = replace(windows, groups=_groups(windows, counts), times=None)
    return spec, windows if mixed or counts.all() else windows.take(np.flatnonzero(counts))


class Seen(NamedTuple):
    """What a miner is given."""

    spec: ir.Classifier
    table: Table
    ridge: float | None = None
    """Set for blurred copies, whose pattern is proven already, and on which no pilot could find a penalty."""


def seen_by_miner(spec: ir.Classifier, windows: Table, rough: bool = False) -> Seen:
    """Of the menu, the few features that are worth their cost. A `rough` model only tests the method."""
    method, window = spec.method, spec.window
    assert method is not None and window is not None
    if isinstance(method, ir.WeightedMethod | ir.NormalMethod):
        least = min(spec.comparisons + 1, method.budget)
        method = replace(method, budget=max(method.budget - len(GUARDS), least))
    if not _is_menu(spec):
        return Seen(replace(spec, method=method), _only(windows, spec.features))
    count = method.features or DEFAULT_FEATURES
    spec = replace(
        spec, features=without_aliases(spec.features, windows), method=replace(method, features=count)
    )
    everything = Seen(spec, _only(windows, spec.features))
    if isinstance(method, ir.NormalMethod):
        return everything
    rows, most_copies = (_ROUGH_ROWS, _ROUGH_COPIES) if rough else (_ROWS, _COPIES)
    separation = Separation(everything.table, rows, window.length // window.hop)
    is_weighted = isinstance(method, ir.WeightedMethod)
    if is_weighted and not separation.beats_chance:
        return everything  # the miner's own test must allow for all that was tried
    chosen = choose(separation, Prices(spec), count, rough)
    spec = replace(spec, features=tuple(spec.features[place] for place in chosen))
    if not is_weighted:
        return Seen(spec, _only(windows, spec.features))
    copies = blurred(_only(windows, spec.features), min(math.ceil(rows / windows.rows), most_copies))
    return Seen(spec, copies, _RIDGE * min(copies.rows, rows))


def finished(model: ir.Classifier, spec: ir.Classifier, windows: Table) -> ir.Classifier:
    """Without the menu's unused features, and with guards."""
    if _is_menu(spec):
        needed = {feature.name for feature in model.needed_computed or model.features[:1]}  # it must have one
        model = replace(model, features=tuple(f for f in model.features if f.name in needed))
    return guarded(model, windows)


def _is_menu(spec: ir.Classifier) -> bool:
    return not spec.all_rules and spec.features == menu(spec)


def _only(windows: Table, features: tuple[ir.Feature, ...]) -> Table:
    return replace(windows, columns={feature.name: windows.columns[feature.name] for feature in features})


def _groups(windows: Table, counts: Mask) -> NDArray[np.int32]:
    """The spec's groups, or else the recordings, with stretches of time for a class that lies in only one.

    Only the windows that count have a say. The others go with their neighbours.
    """
    assert windows.recordings is not None
    has_groups = windows.groups is not None and np.ptp(windows.groups[counts]) > 0
    groups = np.array(windows.groups if has_groups else windows.recordings, np.int32)
    labels = np.zeros(windows.rows, np.int32) if windows.labels is None else windows.labels
    for label in np.unique(labels[counts]):
        counted = np.flatnonzero((labels == label) & counts)
        if np.ptp(groups[counted]) == 0:
            rows = np.flatnonzero((labels == label) & (groups == groups[counted[0]]))
            places = np.searchsorted(counted[:-1], rows)
            groups[rows] = groups.max() + 1 + places * _STRETCHES // len(counted)
    return np.unique(groups, return_inverse=True)[1].astype(np.int32)


def _check_classes(
    spec: ir.Classifier, samples: Table, windows: Table, is_pure: Mask, runner: Runner
) -> None:
    if samples.labels is None or windows.labels is None:
        return
    assert spec.window is not None
    hint = f"a window needs {spec.window.length:,} samples in a row with one label; try a shorter `length`"
    if not is_pure.any():
        raise KoraError("every window holds more than one label", hint=hint)
    lost = np.setdiff1d(np.flatnonzero(np.bincount(samples.labels + 1)[1:]), windows.labels[is_pure])
    if len(lost):
        runner.reporter.notice(f"no window of {quoted_list(spec.classes[code] for code in lost)}: {hint}")
