"""The features that Kora tries when a spec lists none."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import combinations, pairwise, product

import numpy as np

from kora_dsl import ir
from kora_dsl.ir.statistics import BAND_SCALE, STATISTICS, fits, term_of
from kora_dsl.language.words import free_name
from kora_dsl.table.table import Table

GUARDS = {"repeats": "stuck", "clipped": "saturated"}
"""The statistics that tell of a faulty sensor and not of a class, and what each fault is called."""

_TOP_EDGE = 490
_OCTAVES = 7
_STRIDES = (1, 2, 4)
_FEWEST_SAMPLES = 24  # that a stride must leave in a window
_MOST_ALIAS, _ALIAS_ROWS = 0.25, 2000  # of a band's level, judged on so many windows
_FEW_SIGNALS = 3  # get half octaves too
_PAIR_REACH = 8  # in the order of declaration, which keeps the number of pairs linear


def menu(spec: ir.Classifier) -> tuple[ir.Feature, ...]:
    return _menu(menu_source(spec))


def menu_source(spec: ir.Classifier) -> ir.Classifier:
    """Only what the menu depends on, as a key for caches."""
    roles = {role: getattr(spec, role) for role in ("group", "recording", "time", "weight", "id")}
    return ir.Classifier("", spec.target, signals=spec.signals, window=spec.window, **roles)


@lru_cache(maxsize=4)  # each fold asks again
def _menu(spec: ir.Classifier) -> tuple[ir.Feature, ...]:
    taken = {*spec.signal_named, spec.target, spec.group, spec.recording, spec.time, spec.weight, spec.id}
    features = []
    for statistic in _statistics(spec):
        named = statistic.signals if len(statistic.signals) < 3 else statistic.signals[:1]
        name = free_name("_".join([statistic.name, *named, *map(str, statistic.parameters)]), taken)
        if feature := feature_of(name, statistic, spec):
            features.append(feature)
            taken.add(name)
    return tuple(features)


def without_aliases(features: tuple[ir.Feature, ...], windows: Table) -> tuple[ir.Feature, ...]:
    """Of the menu. A band with a stride stays only if it follows the same band without one.

    Otherwise it hears higher frequencies than its words say.
    """
    step = windows.rows // _ALIAS_ROWS + 1
    statistics = [(f, f.formula) for f in features if isinstance(f.formula, ir.Statistic)]
    levels = {
        (s.signals, s.parameters): windows.columns[f.name][::step] for f, s in statistics if s.name == "band"
    }

    @cache
    def is_true(signals: tuple[str, ...], parameters: tuple[int, ...]) -> bool:
        full, strided = levels.get((signals, parameters[:2])), levels.get((signals, parameters))
        if full is None or strided is None:
            return False
        excess = np.abs(strided - full) - _MOST_ALIAS * full
        return bool(excess.sum(where=excess == excess) <= 0)

    return tuple(f for f, s in statistics if len(s.parameters) < 3 or is_true(s.signals, s.parameters))


def feature_of(name: str, statistic: ir.Statistic, spec: ir.Classifier) -> ir.Feature | None:
    """None if it could overflow."""
    term = term_of(statistic, spec)
    ends = term.low, term.high
    formula = ir.Statistic(statistic.name, statistic.signals, statistic.parameters, bounds=ends)
    return ir.Feature(name, ir.Kind.INTEGER, bounds=ends, formula=formula) if fits(term) else None


def _statistics(spec: ir.Classifier) -> Iterator[ir.Statistic]:
    assert spec.window is not None
    names = list(spec.signal_named)
    pairs = [(a, b) for (i, a), (j, b) in combinations(enumerate(names), 2) if j - i < _PAIR_REACH]
    bands = _bands(spec.window.length, 1) + _bands(spec.window.length, 2) * (len(names) <= _FEW_SIGNALS)
    for stride, (name, definition) in product(sorted({1, stride_for(spec.window)}), STATISTICS.items()):
        if name in GUARDS:
            continue
        operands: list[tuple[str, ...]] = [*pairs] if definition.signal_count == 2 else [(n,) for n in names]
        if definition.takes_more:  # a share, which means nothing between different units
            operands = [pair for pair in operands if _are_alike(*map(spec.signal_named.__getitem__, pair))]
            operands += _each_among_its_like(spec.signals)
        passable = [band for band in dict.fromkeys(bands) if band[1] * stride <= _TOP_EDGE]
        for signals, band in product(operands, passable if definition.has_band else [()]):
            yield ir.Statistic(name, signals, (*band, stride) if stride > 1 else band)


def stride_for(window: ir.Window) -> int:
    """A slow signal loses nothing when samples are skipped, and its steps then stand out from noise."""
    return max(
        s for s in _STRIDES if s == 1 or (window.hop % s == 0 and window.length >= s * _FEWEST_SAMPLES)
    )


def _bands(length: int, per_octave: int) -> list[tuple[int, ...]]:
    """Down to the frequency of which a window holds about one cycle."""
    edges = (_TOP_EDGE / 2 ** (step / per_octave) for step in range(_OCTAVES * per_octave + 1))
    return [(low, high) for high, low in pairwise(round(e) for e in edges if e > 0.9 * BAND_SCALE / length)]


def _each_among_its_like(signals: tuple[ir.Feature, ...]) -> Iterator[tuple[str, ...]]:
    """Each signal, followed by the others with its unit, if those are at least two."""
    for signal in signals:
        like = [s.name for s in signals if s is not signal and _are_alike(s, signal)]
        if len(like) >= 2:
            yield signal.name, *like


def _are_alike(first: ir.Feature, second: ir.Feature) -> bool:
    return (first.unit, first.step) == (second.unit, second.step)
