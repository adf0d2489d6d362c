"""The window statistics, each defined once in exact integers, for training and for every target."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

from kora_dsl import limits
from kora_dsl.ir import terms
from kora_dsl.ir.terms import Term, greatest, holds, larger, least, previous, root, smaller, total

if TYPE_CHECKING:
    from kora_dsl.ir.classifier import Classifier
    from kora_dsl.ir.formulas import Statistic

LONGEST_WINDOW = 65_536
BAND_SCALE = 1000
"""A band's edges are in thousandths of the rate."""

_LARGEST_RATIO = 10_000


@dataclass(frozen=True)
class Definition:
    build: Callable[..., Term]
    """Takes the window's length, then each signal's sample, then the parameters."""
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


def _deviation(n: int, x: Term) -> Term:
    """From the slow average, which follows the signal over about a quarter of a window."""
    return terms.deviation(x, n // 4)


def _is_above(n: int, x: Term) -> Term:
    return holds(_deviation(n, x), ">", 0).called("above")


def _is_rising(x: Term) -> Term:
    return holds(x, ">", previous(x)).called("rising")


def _changes(n: int, condition: Term) -> Term:
    return total(holds(condition, "!=", previous(condition)).called(f"{condition.label}_changes"), n)


def _swings(n: int, x: Term) -> Term:
    return total(abs(_deviation(n, x)).called("swing"), n)


def _steps(n: int, x: Term) -> Term:
    return total(abs((x - previous(x)).called("step")).called("step_size"), n)


def _band_levels(n: int, x: Term, low: int, high: int) -> Term:
    """Twice their sum."""
    passed = terms.band_pass(x, low / BAND_SCALE, high / BAND_SCALE).called(f"band_{low}_{high}")
    return total(abs(passed).called(f"level_{low}_{high}"), n)


def _mean(n: int, x: Term) -> Term:
    return _per_sample(total(x, n), n).within(x.low, x.high).called("mean")


def _range(n: int, x: Term) -> Term:
    return (greatest(x) - least(x)).within(0, x.high - x.low)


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


STATISTICS = {
    "mean": Definition(_mean, "the mean of {0}"),
    "rms": Definition(
        lambda n, x: root(total((x * x).called("square"), n) // n), "the root mean square of {0}"
    ),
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
        lambda n, x: _changes(n, _is_above(n, x)), "how often {0} crosses its slow average", "times"
    ),
    "turns": Definition(
        lambda n, x: _changes(n, _is_rising(x)), "how often {0} starts or stops rising", "times"
    ),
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
        lambda n, *xs: _most_often(n, [terms.at_limit(x) for x in xs]),
        "the time that {worst} is at an end of its range",
        "%",
        takes_more=True,
    ),
}

Ranges = Sequence[tuple[int, int]]


def term_of(statistic: Statistic, classifier: Classifier) -> Term:
    assert classifier.window is not None
    signals = (classifier.signal_named[name] for name in statistic.signals)
    samples = (terms.sample(signal.name, *signal.bounds or limits.INTEGER_RANGE) for signal in signals)
    return STATISTICS[statistic.name].build(classifier.window.length, *samples, *statistic.parameters)


def fault(name: str, signal_count: int, parameters: Sequence[int], length: int) -> str:
    """Why a known statistic cannot be written so, or else nothing."""
    definition = STATISTICS[name]
    wanted = max(definition.signal_count, signal_count * definition.takes_more)
    if signal_count != wanted or len(parameters) != 2 * definition.has_band:
        signals = ("one signal", "two signals")[
            definition.signal_count - 1
        ] + " or more" * definition.takes_more
        edges = f" and the two edges of a band, as in {name}(x, 50, 100)" if definition.has_band else ""
        return f"`{name}` takes {signals}{edges}"
    if definition.has_band and not 0 < parameters[0] < parameters[1] < BAND_SCALE // 2:
        return "a band's edges are thousandths of the rate, from 1 to 499, with the lower one first"
    if not 2 <= length <= LONGEST_WINDOW:
        return f"a window holds from 2 to {LONGEST_WINDOW:,} samples"
    return ""


def range_fault(name: str, ranges: Ranges, parameters: Sequence[int], length: int) -> str:
    """Why a statistic that has no `fault` cannot be computed on signals this wide, or else nothing."""
    term = _unnamed(name, ranges, parameters, length)
    if fits(term):
        return ""
    return f"`{name}` could overflow on this range and window; declare a narrower range, or a larger `step`"


def fits(term: Term) -> bool:
    """Whether the value fits an integer feature, and every step towards it fits 64 bits."""
    return term.magnitude < 2**31 and all(part.peak < 2**62 for part in terms.in_order([term]))


def bounds(name: str, ranges: Ranges, parameters: Sequence[int], length: int) -> tuple[int, int]:
    term = _unnamed(name, ranges, parameters, length)
    return term.low, term.high


def _unnamed(name: str, ranges: Ranges, parameters: Sequence[int], length: int) -> Term:
    samples = (terms.sample(str(number), *ends) for number, ends in enumerate(ranges))
    return STATISTICS[name].build(length, *samples, *parameters)


def words(name: str, signals: Sequence[str], parameters: Sequence[int], rate: float | None) -> str:
    """Such as "the mean level of ax between 2.5 and 5 Hz"."""
    band = ""
    if STATISTICS[name].has_band:
        low, high = (float(f"{edge / BAND_SCALE * (rate or 1):.3g}") for edge in parameters)
        band = f"between {low:g} and {high:g} {'Hz' if rate else 'cycles a sample'}"
    every = " and ".join(filter(None, [", ".join(signals[:-1]), signals[-1]]))
    worst = every if len(signals) == 1 else f"the worst of {every}"
    return STATISTICS[name].words.format(*signals, all=every, worst=worst, band=band)


def unit(name: str, signal_unit: str | None, step: float | None = None) -> str:
    """What 1 of the statistic stands for, given its first signal's unit and step: "mg", "0.001 g" or "%"."""
    return STATISTICS[name].unit or " ".join(filter(None, [f"{step:g}" if step else "", signal_unit]))
