"""The window statistics, each defined once in exact integers, for training and for every target."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import TYPE_CHECKING

from kora_dsl import limits
from kora_dsl.ir import terms
from kora_dsl.ir.terms import Term, greatest, holds, larger, least, previous, root, smaller, total

if TYPE_CHECKING:
    from kora_dsl.ir.classifier import Classifier
    from kora_dsl.ir.features import Feature
    from kora_dsl.ir.formulas import Statistic

BAND_SCALE = 1000
"""A band's edges are in thousandths of the rate."""

_LARGEST_RATIO = 10_000

_shared = lru_cache(maxsize=1024)
"""Many statistics have these parts, and the very same term is quicker to find in a set than an equal one."""


@dataclass(frozen=True)
class Definition:
    build: Callable[..., Term]
    """Takes the number of samples, then each signal's sample, then the edges of any band."""
    words: str
    """{0} and {1} are signals, {all} lists them all, {worst} is any, and {band} is a range of frequencies."""
    unit: str | None = None
    """None for the signal's own."""
    signal_count: int = 1
    takes_more: bool = False
    """Whether any number of further signals may follow."""
    has_band: bool = False


def _per_sample(amount: Term, length: int) -> Term:
    """Rounded to the nearest, and halves upwards."""
    return (amount + length // 2) // length


def _percent(part: Term, whole: Term) -> Term:
    """Rounded down. A whole of 0 counts as 1."""
    return part * 100 // larger(whole, 1)


def _ratio(part: Term, whole: Term) -> Term:
    return smaller(_percent(part, whole), _LARGEST_RATIO)


def _share(parts: Sequence[Term]) -> Term:
    """Of the first. Sorting makes the whole one term for every signal's share, so it is computed once."""
    return _percent(parts[0], reduce(Term.__add__, sorted(parts, key=lambda part: part.signals))).within(
        0, 100
    )


def _how_often(n: int, condition: Term) -> Term:
    return total(condition, n) * 100 // n


@_shared
def _deviation(n: int, x: Term) -> Term:
    """From the slow average, which follows the signal over about a quarter of a window."""
    return terms.deviation(x, n // 4)


@_shared
def _is_above(n: int, x: Term) -> Term:
    return holds(_deviation(n, x), ">", 0).called("above")


@_shared
def _is_rising(x: Term) -> Term:
    return holds(x, ">", previous(x)).called("rising")


def _changes(n: int, condition: Term) -> Term:
    return total(holds(condition, "!=", previous(condition)).called(f"{condition.label}_changes"), n)


@_shared
def _levels(n: int, x: Term) -> Term:
    return total(abs(x), n)


@_shared
def _swings(n: int, x: Term) -> Term:
    return total(abs(_deviation(n, x)).called("swing"), n)


@_shared
def _steps(n: int, x: Term) -> Term:
    return total(abs((x - previous(x)).called("step")).called("step_size"), n)


@_shared
def _band_levels(n: int, x: Term, low: int, high: int) -> Term:
    """Twice their sum."""
    edges = (edge * x.stride / BAND_SCALE for edge in (low, high))
    passed = terms.band_pass(x, *edges).called(f"band_{low}_{high}")
    return total(abs(passed).called(f"level_{low}_{high}"), n)


@_shared
def _mean(n: int, x: Term) -> Term:
    return _per_sample(total(x, n), n).within(x.low, x.high).called("mean")


def _range(n: int, x: Term) -> Term:
    return (greatest(x) - least(x)).within(0, x.high - x.low)


@_shared
def _squares(n: int, x: Term) -> Term:
    """sum((x - m)^2) = sum(x^2) - m (2 sum(x) - n m), where m is the rounded mean."""
    mean = _mean(n, x)
    squares = total((x * x).called("square"), n) - mean * (total(x, n) * 2 - mean * n)
    return squares.within(0, n * ((x.high - x.low) // 2 + 2) ** 2).called("scatter")


def _correlation(n: int, x: Term, y: Term) -> Term:
    """About the rounded means. It is 0 if either signal is constant."""
    mean_x, mean_y = _mean(n, x), _mean(n, y)
    products = (
        total((x * y).called("product"), n) - mean_x * total(y, n) - mean_y * (total(x, n) - mean_x * n)
    )
    scale = larger(root(_squares(n, x)) * root(_squares(n, y)), 1)
    return smaller(larger(products + scale, 0) * 100 // scale, 200) - 100


def _most_often(n: int, conditions: Sequence[Term]) -> Term:
    return reduce(larger, [total(condition, n) for condition in conditions]) * 100 // n


def _is_at_limit(x: Term) -> Term:
    return holds(holds(x, "==", x.low), "or", holds(x, "==", x.high)).called("at_limit")


STATISTICS = {
    "mean": Definition(_mean, "the mean of {0}"),
    "rms": Definition(
        lambda n, x: root(total((x * x).called("square"), n) // n), "the root mean square of {0}"
    ),
    "level": Definition(lambda n, x: _per_sample(_levels(n, x), n), "the mean distance of {0} from zero"),
    "std": Definition(lambda n, x: root(_squares(n, x) // n), "the standard deviation of {0}"),
    "swing": Definition(
        lambda n, x: _per_sample(_swings(n, x), n), "the mean distance of {0} from its slow average"
    ),
    "lowest": Definition(lambda n, x: least(x), "the lowest value of {0}"),
    "highest": Definition(lambda n, x: greatest(x), "the highest value of {0}"),
    "range": Definition(_range, "the highest value of {0} less its lowest"),
    "peak": Definition(
        lambda n, x: (greatest(x) - _mean(n, x)).within(0, x.high - x.low),
        "the highest value of {0} less its mean",
    ),
    "dip": Definition(
        lambda n, x: (_mean(n, x) - least(x)).within(0, x.high - x.low),
        "the mean of {0} less its lowest value",
    ),
    "crest": Definition(
        lambda n, x: _ratio(_range(n, x) * n, _swings(n, x)), "the range of {0} over its swing", "%"
    ),
    "trend": Definition(
        lambda n, x: _per_sample(total(_deviation(n, x), n), n),
        "the mean height of {0} above its slow average",
    ),
    "change": Definition(
        lambda n, x: _per_sample(_steps(n, x), n), "the mean size of the step between samples of {0}"
    ),
    "roughness": Definition(
        lambda n, x: _ratio(_steps(n, x), _swings(n, x)), "the mean step of {0} over its swing", "%"
    ),
    "crossings": Definition(
        lambda n, x: _changes(n, _is_above(n, x)), "how often {0} crosses its slow average", ""
    ),
    "turns": Definition(lambda n, x: _changes(n, _is_rising(x)), "how often {0} starts or stops rising", ""),
    "above": Definition(
        lambda n, x: _how_often(n, _is_above(n, x)), "the time that {0} is above its slow average", "%"
    ),
    "rising": Definition(lambda n, x: _how_often(n, _is_rising(x)), "the time that {0} is rising", "%"),
    "band": Definition(
        lambda n, x, low, high: _per_sample(_band_levels(n, x, low, high), 2 * n),
        "the mean level of {0} {band}",
        has_band=True,
    ),
    "band_share": Definition(
        lambda n, x, low, high: _ratio(_band_levels(n, x, low, high), _swings(n, x) * 2),
        "the mean level of {0} {band}, over its swing",
        "%",
        has_band=True,
    ),
    "corr": Definition(_correlation, "the correlation of {0} and {1}", "%", 2),
    "agreement": Definition(
        lambda n, x, y: _how_often(n, holds(_is_above(n, x), "==", _is_above(n, y)).called("agree")),
        "the time that {0} and {1} are on the same side of their slow averages",
        "%",
        2,
    ),
    "lead": Definition(
        lambda n, x, y: _how_often(n, holds(_is_above(n, x), "==", _is_rising(y)).called("lead")),
        "the time that {1} rises while {0} is above its slow average, or does not while it is not",
        "%",
        2,
    ),
    "level_share": Definition(
        lambda n, *xs: _share([_levels(n, x) for x in xs]),
        "the share of {0} in the levels of {all}",
        "%",
        2,
        takes_more=True,
    ),
    "swing_share": Definition(
        lambda n, *xs: _share([_swings(n, x) for x in xs]),
        "the share of {0} in the swings of {all}",
        "%",
        2,
        takes_more=True,
    ),
    "change_share": Definition(
        lambda n, *xs: _share([_steps(n, x) for x in xs]),
        "the share of {0} in the steps of {all}",
        "%",
        2,
        takes_more=True,
    ),
    "repeats": Definition(
        lambda n, *xs: _most_often(n, [holds(x, "==", previous(x)).called("repeat") for x in xs]),
        "the time that {worst} repeats its previous sample",
        "%",
        takes_more=True,
    ),
    "clipped": Definition(
        lambda n, *xs: _most_often(n, [_is_at_limit(x) for x in xs]),
        "the time that {worst} is at an end of its range",
        "%",
        takes_more=True,
    ),
}

Ranges = Sequence[tuple[int, int]]


def band_and_stride(name: str, parameters: Sequence[int]) -> tuple[tuple[int, ...], int]:
    """The parameters are the edges of any band, and then a stride, unless that is 1."""
    edges = 2 * STATISTICS[name].has_band
    return tuple(parameters[:edges]), parameters[edges] if len(parameters) > edges else 1


def gap_samples(signal: Feature, gap_numbers: Iterable[float]) -> list[int]:
    """The samples within its range that mark a gap. A code that is no whole number of steps has none."""
    low, high = signal.bounds or limits.INTEGER_RANGE
    steps = (number / float(signal.step or 1) for number in gap_numbers)
    return sorted({round(n) for n in steps if low - 0.5 < n < high + 0.5 and abs(n - round(n)) < 1e-6})


def term_of(statistic: Statistic, classifier: Classifier) -> Term:
    assert classifier.window is not None
    ranges = tuple(classifier.signal_named[name].bounds or limits.INTEGER_RANGE for name in statistic.signals)
    return _term(statistic.name, statistic.signals, ranges, statistic.parameters, classifier.window.length)


@lru_cache(maxsize=8192)
def _term(name: str, signals: Sequence[str], ranges: Ranges, parameters: Sequence[int], length: int) -> Term:
    band, stride = band_and_stride(name, parameters)
    samples = (terms.sample(signal, *ends, stride) for signal, ends in zip(signals, ranges, strict=True))
    return STATISTICS[name].build(length // stride, *samples, *band)


def fault(name: str, signal_count: int, parameters: Sequence[int], length: int) -> str:
    """Why a known statistic cannot be written so, or else nothing."""
    definition, (band, stride) = STATISTICS[name], band_and_stride(name, parameters)
    wanted = max(definition.signal_count, signal_count * definition.takes_more)
    if signal_count != wanted or len(parameters) - 2 * definition.has_band not in (0, 1):
        signals = ("one signal", "two signals")[definition.signal_count - 1]
        edges = f" and the two edges of a band, as in {name}(x, 50, 100)" * definition.has_band
        return f"`{name}` takes {signals}{' or more' * definition.takes_more}{edges}, and then any stride"
    if not 2 <= length <= limits.WINDOW:
        return f"a window holds from 2 to {limits.WINDOW:,} samples"
    if stride.bit_count() != 1 or length < 2 * stride:
        return "a stride is 2, 4, 8 or another power of two, and at most half of the window"
    top = (BAND_SCALE // 2 - 1) // stride
    if band and not 0 < band[0] < band[1] <= top:
        return f"a band's edges are thousandths of the rate, from 1 to {top}, with the lower one first"
    return ""


def hop_fault(name: str, parameters: Sequence[int], hop: int) -> str:
    """Why a statistic that has no `fault` cannot be computed with this hop, or else nothing."""
    stride = band_and_stride(name, parameters)[1]
    return f"the stride {stride} does not divide the window's hop, {hop}" if hop % stride else ""


def range_fault(name: str, ranges: Ranges, parameters: Sequence[int], length: int) -> str:
    """Why a statistic that has no `fault` cannot be computed on signals this wide, or else nothing."""
    term = _unnamed(name, ranges, parameters, length)
    if fits(term):
        return ""
    return f"`{name}` could overflow on this range and window; declare a narrower range, or a larger `step`"


def fits(term: Term) -> bool:
    """Whether the value fits an integer feature, and every step towards it fits 64 bits."""
    return term.magnitude < 2**31 and term.greatest_peak < 2**62


def bounds(name: str, ranges: Ranges, parameters: Sequence[int], length: int) -> tuple[int, int]:
    term = _unnamed(name, ranges, parameters, length)
    return term.low, term.high


def _unnamed(name: str, ranges: Ranges, parameters: Sequence[int], length: int) -> Term:
    return _term(name, tuple(map(str, range(len(ranges)))), tuple(ranges), tuple(parameters), length)


def words(name: str, signals: Sequence[str], parameters: Sequence[int], rate: float | None) -> str:
    """Such as "the mean level of ax between 2.5 and 5 Hz"."""
    band, (edges, stride) = "", band_and_stride(name, parameters)
    if edges:
        low, high = (float(f"{edge / BAND_SCALE * (rate or 1):.3g}") for edge in edges)
        band = f"between {low:g} and {high:g} {'Hz' if rate else 'cycles a sample'}"
    return _phrase(name, signals, band) + f", from one sample in {stride}" * (stride > 1)


def meaning(name: str) -> str:
    """In general, of the signals x and y."""
    return _phrase(name, "xy"[: STATISTICS[name].signal_count], "in a band of frequencies")


def _phrase(name: str, signals: Sequence[str], band: str) -> str:
    every = " and ".join(filter(None, [", ".join(signals[:-1]), signals[-1]]))
    worst = every if len(signals) == 1 else f"the worst of {every}"
    return STATISTICS[name].words.format(*signals, all=every, worst=worst, band=band)


def unit(name: str, signal_unit: str | None, step: float | None = None) -> str:
    """What 1 of the statistic stands for, given its first signal's unit and step: "mg", "0.001 g" or "%"."""
    own = STATISTICS[name].unit
    return " ".join(filter(None, [f"{step:g}" if step else "", signal_unit])) if own is None else own
