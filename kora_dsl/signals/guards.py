"""The rules that give no answer while a sensor is stuck or saturated."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kora_dsl import ir
from kora_dsl.language.words import free_name
from kora_dsl.signals.menu import GUARDS, feature_of, stride_for
from kora_dsl.table.table import Table


def signal_guards(spec: ir.Classifier) -> tuple[ir.Feature, ...]:
    """Each guard's statistic for each signal alone. Training keeps these beside the features."""
    pairs = ((name, signal.name) for name in GUARDS for signal in spec.signals)
    return tuple(_guard(_column(name, signal), name, (signal,), spec) for name, signal in pairs)


def guarded(model: ir.Classifier, windows: Table) -> ir.Classifier:
    """With a rule for each fault, over the signals that the model reads and that never had it in training."""
    assert model.window is not None
    length = model.window.length // stride_for(model.window)
    always_faulty = 100 * (length - 1) // length  # the first sample of a stuck window may still be a step
    taken = {*model.feature_named, *model.signal_named, model.target, *windows.columns}
    is_normal = isinstance(model.method, ir.NormalMethod)
    learned = windows.labels == 0 if is_normal and windows.labels is not None else slice(None)
    features, rules = [], []
    for name, fault in GUARDS.items():
        columns = {s.name: windows.columns[_column(name, s.name)][learned] for s in model.needed_signals}
        worst = {signal: int(np.nanmax(column, initial=0)) for signal, column in columns.items()}
        sound = {signal: percent for signal, percent in worst.items() if percent < always_faulty}
        if sound:
            feature = _guard(free_name(name, taken), name, tuple(sound), model)
            seen = max(sound.values())
            # A quiet sensor repeats itself often, whereas a sound one has no reason to reach its limits.
            cut = min((seen + 100) // 2, always_faulty - 1, 100 if name == "repeats" else 2 * seen + 20)
            rule_name = free_name(fault, {rule.name for rule in model.all_rules})
            # To a model of normal running, a sensor that is driven to its limits has seen something unusual.
            answer = ir.NormalMethod.classes[1] if is_normal and name == "clipped" else model.abstain_label
            features.append(feature)
            rules.append(ir.Always(rule_name, (ir.Bound(feature.name, ">", str(cut)),), answer))
    return replace(model, features=(*model.features, *features), always=(*model.always, *rules))


def with_guards(model: ir.Classifier, windows: Table) -> Table:
    """A table from `training_windows`, with the columns that the model's guards test."""
    columns = dict(windows.columns)
    for feature in model.features:
        statistic = feature.formula
        if feature.name not in columns and isinstance(statistic, ir.Statistic) and statistic.name in GUARDS:
            columns[feature.name] = np.max(
                [columns[_column(statistic.name, s)] for s in statistic.signals], 0
            )
    return replace(windows, columns=columns)


def _guard(name: str, statistic: str, signals: tuple[str, ...], spec: ir.Classifier) -> ir.Feature:
    assert spec.window is not None
    stride = stride_for(spec.window)
    feature = feature_of(name, ir.Statistic(statistic, signals, (stride,) * (stride > 1)), spec)
    assert feature is not None
    return feature


def _column(statistic: str, signal: str) -> str:
    return f"{statistic}({signal})"
