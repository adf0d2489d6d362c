"""What the editor knows of a spec's data. It is read in another process, so that typing never waits."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from kora_dsl import ir
from kora_dsl.diagnostics import Diagnostic, KoraError, Source, did_you_mean, span_of
from kora_dsl.language.checker import find_faults
from kora_dsl.language.parser import analyse
from kora_dsl.language.syntax import parse_sections
from kora_dsl.language.words import number_text

if TYPE_CHECKING:
    from kora_dsl.table.table import Table


@dataclass(frozen=True)
class ColumnProfile:
    kind: ir.Kind
    rows: int
    gaps: int
    values: tuple[str, ...]
    """Its categories; or its numbers, if they are few enough to be classes."""
    extremes: tuple[float, float] | None


@dataclass(frozen=True)
class Profile:
    columns: dict[str, ColumnProfile | None] = field(default_factory=dict)
    covers: dict[str, dict[str, int]] = field(default_factory=dict)
    """By rule: the rows of each class that it fires on."""
    faults: tuple[Diagnostic, ...] = ()


_FEW_NUMBERS = 20


def profile_of(source: Source, path: Path) -> Profile:
    """Only a spec without faults is held against the rows. Text is much quicker to send than its IR."""
    from kora_dsl.table.reading import read_training
    from kora_dsl.table.sources import check_columns

    spec, errors = analyse(source, parse_sections(source))
    is_sound = not errors
    profile = Profile()
    try:
        stamp = path.stat().st_mtime_ns
        profile = Profile(_columns(spec.data, path, stamp))
        if is_sound:
            check_columns(spec, path)
        if is_sound and spec.all_rules and not spec.signals:
            typed, table = read_training(spec, path, lambda notice: None, jobs=1)
            if faults := tuple(find_faults(typed)):
                return replace(profile, faults=faults)
            return Profile(profile.columns, _covers(typed, table), tuple(_absent_values(spec, profile)))
    except KoraError as error:
        return replace(profile, faults=error.diagnostics)
    except OSError as error:
        return Profile(faults=(Diagnostic(f"cannot read {path}: {error.strerror}", severity="warning"),))
    return profile


def _absent_values(spec: ir.Classifier, profile: Profile) -> Iterator[Diagnostic]:
    """Where the spec lists no categories, a misspelt one is no error, but its rule never fires."""
    for name in spec.conditions_on:
        feature = spec.feature_named.get(name, ir.Feature(name, ir.Kind.NOMINAL))
        column = profile.columns.get(feature.column)
        if column and column.kind is feature.kind is ir.Kind.NOMINAL and not feature.values:
            for value in sorted(set(spec.named_values(name)) - set(column.values)):
                if hint := did_you_mean(value, column.values):
                    yield Diagnostic(f'no row has "{value}" in "{name}"', span_of(value), hint, "warning")


@lru_cache(maxsize=8)
def _columns(data: ir.DataSource, path: Path, stamp: int) -> dict[str, ColumnProfile | None]:
    import numpy as np

    from kora_dsl.table.reading import describe_columns

    profiles: dict[str, ColumnProfile | None] = {}
    for name, described in describe_columns(ir.Classifier("", "", data=data), path).items():
        profiles[name] = None
        if described:
            feature, column = described
            numbers = np.unique(column[:0] if feature.values else column[~np.isnan(column)])
            values = feature.values or tuple(
                map(number_text, numbers if len(numbers) <= _FEW_NUMBERS else ())
            )
            extremes = (float(numbers[0]), float(numbers[-1])) if len(numbers) else None
            profiles[name] = ColumnProfile(
                feature.kind, len(column), int(np.isnan(column).sum()), values, extremes
            )
    return profiles


def _covers(spec: ir.Classifier, table: Table) -> dict[str, dict[str, int]]:
    import numpy as np

    from kora_dsl.vote import firings

    assert table.labels is not None
    return {
        str(rule.name): dict(zip(spec.classes, np.bincount(table.labels[rows]).tolist(), strict=False))
        for rule, rows in zip(spec.all_rules, firings(spec, table), strict=True)
    }
