"""Conditions and numbers as a reader who does not program would write them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import assert_never

from kora_dsl import ir
from kora_dsl.audit.figure_text import percent
from kora_dsl.ir import statistics
from kora_dsl.ir.card import scaling_of
from kora_dsl.ir.features import FLAG_WORDS
from kora_dsl.ir.regions import region_of
from kora_dsl.language.printer import format_formula
from kora_dsl.language.words import is_number

_MOST_NAMED = 3
_COMPARISONS = {"<=": "at most", "<": "under", ">": "over", ">=": "at least"}


def predicate(condition: ir.Condition) -> str:
    """What follows the feature's name."""
    if isinstance(condition, ir.Bound):
        return f"is {_bound(condition.operator, condition.cut)}"
    match condition:
        case ir.Interval(negated=False):
            low = _bound(">=" if condition.low_closed else ">", condition.low)
            return f"is {low} and {_bound('<=' if condition.high_closed else '<', condition.high)}"
        case ir.Interval():
            low = _bound("<" if condition.low_closed else "<=", condition.low)
            return f"is either {low} or {_bound('>' if condition.high_closed else '>=', condition.high)}"
        case ir.OneOf(values=(value,)):
            return f"is not “{value}”" if condition.negated else f"is “{value}”"
        case ir.OneOf():
            return f"is {'none' if condition.negated else 'one'} of {_quoted(condition.values)}"
        case ir.IsSet():
            return "is no" if condition.negated else "is yes"
        case ir.IsMissing():
            return "is present" if condition.negated else "is missing"
        case _:
            assert_never(condition)


def conjunction(conditions: Sequence[ir.Condition]) -> str:
    return " and ".join(f"{condition.feature} {predicate(condition)}" for condition in conditions)


def band(condition: ir.Condition) -> str:
    """A line of a card or a plot, under the feature's name and among its other lines."""
    match condition:
        case ir.Bound(operator=">=", cut="-inf"):
            return "any number"
        case ir.Interval(low_closed=True, high_closed=True):
            return span(condition.low, condition.high)
        case ir.OneOf(negated=True):
            return "any other value" if condition.values else "any value"
        case ir.OneOf():
            return _quoted(condition.values)
    return predicate(condition).removeprefix("is ")


def card_band(condition: ir.Condition, model: ir.Classifier) -> str:
    """The line for a gap in a required feature gives the answer, since no points can change it."""
    feature = model.feature_named[condition.feature]
    if isinstance(condition, ir.OneOf) and condition.values[:1] and condition.values[0] in feature.special:
        return f"{band(condition)} (special)"
    if feature.kind is ir.Kind.INTEGER and isinstance(condition, ir.Bound | ir.Interval):
        return _whole_numbers(condition, feature)
    if not isinstance(condition, ir.IsMissing):
        return band(condition)
    gap = "missing or unlisted" if feature.is_closed else "missing"
    is_settled = feature.required and model.vote.otherwise != "best"
    return f"{gap} ({answer(model, model.vote.fallback)})" if is_settled else gap


def answer(model: ir.Classifier, label: str | None) -> str:
    return label if label in model.class_codes and label else "no answer"


def class_words(model: ir.Classifier, label: str) -> str:
    """A class that is called "1" or "yes" means nothing without its column."""
    return f"{model.target} = {label}" if is_number(label) or label.lower() in FLAG_WORDS else label


def definition(model: ir.Classifier, feature: ir.Feature) -> str:
    """What a feature is and its unit, as far as the model says: "the mean of ax, in mg"."""
    words, unit = "", feature.unit
    if isinstance(formula := feature.formula, ir.Statistic) and model.window:
        signal = model.signal_named[formula.signals[0]]
        words = statistics.words(formula.name, formula.signals, formula.parameters, model.window.rate)
        unit = unit or statistics.unit(formula.name, signal.unit, float(signal.step or 0))
    elif formula:
        words = format_formula(formula)
    return ", ".join(filter(None, [words, unit and f"in {unit}"]))


def signed(points: int | None) -> str:
    return "none" if points is None else f"{points:+d}" if points else "0"


def span(low: object, high: object) -> str:
    return str(low) if low == high else f"{low} to {high}"


def risk_span(risks: tuple[float, float] | None) -> str:
    """No risk is quite 0 or 1, though it may round to that."""
    return span(*(percent(min(max(risk, 1e-9), 1 - 1e-9)) for risk in risks)) if risks else percent(None)


def fallback(model: ir.Classifier) -> str:
    """What `otherwise` does."""
    if model.vote.otherwise == "best":
        return "the top class is the answer all the same"
    return (
        "the model gives no answer" if model.vote.fallback is None else f"the answer is {model.vote.fallback}"
    )


def card_steps(model: ir.Classifier, event: str | None) -> list[str]:
    """How to get from a card to the answer."""
    has_joint = any(len({c.feature for c in rule.conditions}) > 1 for rule in model.rules)
    lines = "one line of each feature" + ", and of each joint rule that holds" * has_joint
    steps = ["The first overriding rule that holds gives the answer, whatever the points."] * bool(
        model.always
    )
    if model.vote.strongest:
        steps.append(f"For each class, add to its start the greatest of the points of {lines} (0 if none).")
    else:
        steps.append(f"{'Add' if event else 'For each class, add'} to the start the points of {lines}.")
    if any(feature.special for feature in model.needed_features):
        steps.append("A special value lies in no range, whatever its number.")
    if model.vote.smooth > 1:
        steps.append(
            f"That is one window's score. The answer goes by the mean of the last {model.vote.smooth}."
        )
    if event:
        steps.append(f"Look up that score below. A higher score speaks for {class_words(model, event)}.")
        if scaling := scaling_of(model):
            steps.append("The scaled score is {:.2f} - {:.3f} x score, rounded.".format(*scaling))
    else:
        ties = ", ".join(model.classes[code] for code in model.tie_order)
        steps.append(
            f"The top class is the answer if it leads the next by more than {model.vote.threshold}. "
            f"Otherwise {fallback(model)}"
            + (f", and a tie goes to the first of {ties}." if model.vote.otherwise == "best" else ".")
        )
        if model.scale is not None:
            odds = math.exp(min(model.scale, 700))
            steps.append(f"Each point multiplies a class's odds against any other by {odds:.3g}.")
    required = [feature.name for feature in model.needed_features if feature.required]
    if required and model.vote.otherwise != "best":
        names = _any_of(required)
        if len(optional := [f.name for f in model.needed_features if not f.required]) < len(required):
            names = "any feature" + f" other than {_any_of(optional)}" * bool(optional)
        steps.append(f"If {names} is missing, {fallback(model)}.")
    return steps


def classes_named(codes: Sequence[int], classes: Sequence[str]) -> str:
    """The classes that a rule favours, or the others if those are fewer."""
    if len(codes) == 1:
        return classes[codes[0]]
    if 2 * len(codes) <= len(classes):
        names = " or ".join(classes[code] for code in codes)
        return names if len(codes) <= _MOST_NAMED else f"one of the {len(codes)} classes that it gives most"
    others = [label for code, label in enumerate(classes) if code not in codes]
    if len(others) > _MOST_NAMED:
        return f"none of the {len(others)} classes that it gives least"
    return "not " + ", nor ".join(others)


def large(count: float) -> str:
    if count < 1e12:
        return f"{float(f'{count:.3g}'):,.0f}"
    return "10" + str(round(math.log10(count))).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))


def error_bound(share: float) -> str:
    """Rounded up, so that it stays a bound."""
    return f"{math.ceil(share * 1000) / 10}%" if share < 1 else "a figure above 100%"


def _whole_numbers(condition: ir.Bound | ir.Interval, feature: ir.Feature) -> str:
    """Such as "1 to 2", in place of "over 0 and at most 2"."""
    ranges = region_of(condition, feature).ranges
    low, high = int(ranges[0][0]), int(ranges[-1][1])
    if low == high or isinstance(condition, ir.Interval):
        return span(low, high)
    if condition.cut == "-inf":
        return band(condition)
    return f"{high} or less" if condition.operator in ("<", "<=") else f"{low} or more"


def _any_of(names: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _bound(operator: str, cut: str) -> str:
    return f"{_COMPARISONS[operator]} {cut}"


def _quoted(values: Sequence[str]) -> str:
    return ", ".join(f"“{value}”" for value in values)
