"""Finds the faults in a spec or model that the grammar cannot see.

A spec may leave its features, categories and classes to the data, so training checks it again.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence, Sized
from itertools import islice, pairwise

from kora_dsl import ir, limits
from kora_dsl.diagnostics import Diagnostic, span_of, suggest
from kora_dsl.ir.features import FLAG_WORDS
from kora_dsl.ir.figures import requirement_faults
from kora_dsl.ir.regions import position
from kora_dsl.language.knowledge import broken_constraints, tested_gap_codes
from kora_dsl.language.words import is_gap_code, is_number, quote

Faults = Iterator[Diagnostic]

_UNSAFE_IN_FILE_NAME = re.compile(r'[/\\:*?"<>|]|^[-. ]|[. ]$|^$')
_NAME_BYTES = 100
_MOST_FAULTS = 100


def find_faults(classifier: ir.Classifier) -> list[Diagnostic]:
    faults: list[Diagnostic] = []
    checks = _heading, _columns, _features, _signals, _rules, _constraints, _method, _vote, _spec_or_model
    for check in checks:
        faults += islice(check(classifier), _MOST_FAULTS)
    return faults or [*broken_constraints(classifier), *tested_gap_codes(classifier)]


def _at(word: str | None, message: str, hint: str = "") -> Diagnostic:
    return Diagnostic(message, span_of(word), hint)


def _a(kind: ir.Kind) -> str:
    return f"an {kind}" if kind in (ir.Kind.INTEGER, ir.Kind.ORDINAL) else f"a {kind}"


def _repeats(words: Iterable[str], what: str) -> Faults:
    seen: set[str] = set()
    for word in words:
        if word in seen:
            yield _at(word, f'{what} "{word}" appears twice', "remove or rename one")
        seen.add(word)


def _unknown(words: Iterable[str], known: Collection[str], what: str) -> Faults:
    """With nothing known yet, any word may turn out right."""
    for word in words:
        if known and word not in known:
            yield _at(word, f'no {what} "{word}"', suggest(word, known))


def _too_many(items: Sized, limit: int, what: str, place: str) -> Faults:
    if len(items) > limit:
        yield _at(place, f"{len(items):,} {what} are too many: the limit is {limit:,}")


def _heading(classifier: ir.Classifier) -> Faults:
    name = classifier.name
    if _UNSAFE_IN_FILE_NAME.search(name) or not name.isprintable() or len(name.encode()) > _NAME_BYTES:
        hint = f"use up to {_NAME_BYTES} letters, digits and _; choose the folder with --out"
        yield _at(name, f'"{name}" cannot name a classifier, because it names its files too', hint)
    yield from _repeats(classifier.classes, "class")
    yield from _too_many(classifier.classes, limits.CLASSES, "classes", classifier.target)
    if len(classifier.classes) == 1:
        yield _at(classifier.classes[0], "one class leaves nothing to decide", "list at least two")
    yield from _empty(classifier.classes, "class")
    yield from _unknown(classifier.emit, ir.EMIT_TARGETS, "target language")
    if "c" in classifier.emit:
        for form in (target for target in classifier.emit if target == "c-compact"):
            yield _at(form, "`c` and `c-compact` write the same files", "keep one of them")
    yield from _repeats(classifier.data.columns, "column")
    yield from requirement_faults(classifier.requirements)
    yield from _unknown(
        (r.label for r in classifier.requirements if r.label), classifier.class_codes, "class"
    )


def _empty(values: Iterable[str], what: str) -> Faults:
    return (_at(v, f"a {what} cannot be empty", "an empty cell is a missing value") for v in values if not v)


def _columns(classifier: ir.Classifier) -> Faults:
    """No column has two jobs, though one may both name and group the rows, and the time may be a feature."""
    jobs = [(classifier.target or None, "the target"), (classifier.weight, "the weight")]
    jobs += [
        (column, "the id or group") for column in (classifier.id, classifier.group, classifier.recording)
    ]
    declared = [f for f in (classifier.feature_named | classifier.signal_named).values() if not f.formula]
    if classifier.time in (classifier.target, classifier.weight):
        jobs.append((classifier.time, "the time"))
    jobs += [(feature.column, f'feature "{feature.name}"') for feature in declared]
    taken: dict[str, str] = {}
    for column, job in jobs:
        if column is not None and taken.setdefault(column, job) != job:
            yield _at(column, f'column "{column}" cannot be both {taken[column]} and {job}', "keep one")
    columns = {feature.column for feature in declared}
    for column in classifier.ignore:
        if column in columns:
            yield _at(column, f'column "{column}" is both ignored and a feature', "keep one")


def _features(classifier: ir.Classifier) -> Faults:
    yield from _too_many(classifier.features, limits.FEATURES, "features", classifier.target)
    yield from _repeats((feature.name for feature in classifier.features), "feature")
    kinds = {feature.kind for feature in classifier.features if not feature.grades}
    coarsest = ir.Kind.FLOAT32 if ir.Kind.FLOAT32 in kinds else ir.Kind.NUMBER
    yield from _policy(ir.Feature("a numeric feature", coarsest), classifier.grades)
    for feature in classifier.features:
        if not feature.name:
            yield _at(feature.name, "a feature's name cannot be empty", 'name it, as in x from "": float32')
        if feature.values:
            yield from _repeats(feature.values, "value")
            yield from _empty(feature.values, "category")
            for value in feature.values if classifier.format != 1 else ():
                if value != value.strip() and value.strip() in ("", *feature.codes):
                    yield _at(value, f'no cell can be "{value}", since cells are trimmed', "remove it")
            yield from _too_many(feature.values, limits.CATEGORIES, "categories", feature.name)
        yield from _policy(feature, feature.grades)
        yield from _special(feature, classifier.gap_codes(feature))
    if classifier.features and not classifier.testable_features and not classifier.signals:
        yield _at(classifier.features[0].name, "every feature is an `input`", "leave one for rules to test")
    given = classifier.trained.given_grades if classifier.trained else ()
    for name, policy in given:
        if name in classifier.feature_named:
            yield from _policy(classifier.feature_named[name], policy)


def _special(feature: ir.Feature, gap_codes: tuple[str, ...]) -> Faults:
    low, high = limits.INTEGER_RANGE
    for code in feature.special:
        if faults := list(_value(feature, code)):
            yield from faults
        elif feature.kind is ir.Kind.INTEGER and not (
            float(code).is_integer() and low <= float(code) <= high
        ):
            yield _at(code, f'the integer "{feature.name}" cannot hold {code}')
        elif is_gap_code(code, gap_codes):
            yield _at(code, f"{code} cannot be both special and missing", "keep one")


def _signals(classifier: ir.Classifier) -> Faults:
    signals = classifier.signals
    yield from _repeats((signal.name for signal in signals), "signal")
    if signals and not classifier.window:
        yield _at(signals[0].name, "signals need a window", "add one, as in window { length 128; hop 64 }")
    for feature in classifier.features if signals else ():
        if feature.name in classifier.signal_named:
            yield _at(feature.name, f'"{feature.name}" is both a signal and a feature', "rename the feature")
        elif not feature.formula:
            hint = f"move it to `signals`, and use a statistic such as mean({quote(feature.name)})"
            yield _at(feature.name, f'"{feature.name}" is a column, and rules on signals see windows', hint)
    for target in (target for target in classifier.emit if signals and target == "sql"):
        yield _at(target, "SQL cannot run a model on signals", "emit `python`, `c` or `json`")
    needs_signals = {
        "window": classifier.window,
        "recording": classifier.recording,
        "labels": classifier.data.labels,
        "smooth": classifier.vote.smooth > 1,
    }
    for keyword, setting in needs_signals.items():
        if setting and not signals:
            place = setting if isinstance(setting, str) else classifier.name
            yield _at(place, f"`{keyword}` needs signals", "add a `signals` block, or remove it")


def _policy(feature: ir.Feature, policy: ir.GradePolicy | None) -> Faults:
    if policy and not feature.kind.is_ordered:
        hint = "only numeric and ordinal features are graded"
        yield _at(feature.name, f'the {feature.kind} "{feature.name}" cannot have grades', hint)
    elif isinstance(policy, ir.Cuts):
        if faults := [fault for cut in policy.values for fault in _value(feature, cut)]:
            yield from faults
            return
        for lower, upper in pairwise(policy.values):
            if position(feature, lower) >= position(feature, upper):
                message = f"the cut {upper} is not above {lower} as {_a(feature.kind)}"
                yield _at(upper, message, "list cuts ascending")


def _value(feature: ir.Feature, text: str) -> Faults:
    if feature.kind is ir.Kind.FLAG:
        if text.lower() not in FLAG_WORDS:
            yield _at(text, f'the flag "{feature.name}" cannot be "{text}"', "write true or false")
    elif not feature.kind.is_numeric:
        yield from _unknown([text], feature.codes, f'value of "{feature.name}" called')
    elif not is_number(text):
        yield _at(text, f'"{text}" is not a number', f"{feature.name} takes numbers such as 36.6 or 1e-3")
    elif math.isinf(position(feature, text)) and not text.endswith("inf"):
        yield _at(text, f"{text} is too large for {_a(feature.kind)}", "write inf for infinity")


def _rules(classifier: ir.Classifier) -> Faults:
    yield from _too_many(classifier.all_rules, limits.RULES, "rules", classifier.name)
    yield from _repeats((rule.name for rule in classifier.all_rules), "rule")
    for rule in classifier.all_rules:
        yield from _too_many(rule.conditions, limits.CONDITIONS, "conditions in one rule", rule.name)
        for condition in rule.conditions:
            if feature := classifier.feature_named.get(condition.feature):
                yield from _condition(condition, feature)
            else:
                yield from _unknown([condition.feature], classifier.feature_named, "feature")
        yield from _labels(classifier, [label for label, _ in rule.covers])
    for always in classifier.always:
        yield from _labels(classifier, [] if always.label in ("", "abstain") else [always.label])
    totals: Counter[str] = Counter()
    for awards in (classifier.base, *(rule.points for rule in classifier.rules)):
        yield from _labels(classifier, [label for label, _ in awards])
        for label, points in awards:
            totals[label] += abs(points or 0)
            if points is None and (classifier.is_model or len(awards) > 1):
                hint = f"write {quote(label)} +1, say; only a spec's rule for one class may leave them out"
                yield _at(label, f'no points for "{label}"', hint)
    for label, total in totals.items():
        if total * classifier.vote.smooth > limits.POINTS:
            yield _at(label, f'the points for "{label}" add up to over the limit of {limits.POINTS:,}')


def _labels(classifier: ir.Classifier, labels: Sequence[str]) -> Faults:
    if len(classifier.class_codes.keys() & labels) < len(labels):
        yield from _unknown(labels, classifier.class_codes, "class")
        yield from _repeats(labels, "class")


def _condition(condition: ir.Condition, feature: ir.Feature) -> Faults:
    name = condition.feature
    match condition:
        case _ if feature.input_only:
            yield _at(name, f'"{name}" is an input only, so no rule may test it', "remove its `input` mark")
        case ir.IsSet() if feature.kind is not ir.Kind.FLAG:
            yield _at(name, f'"{name}" is {_a(feature.kind)}, not a flag', "compare it with a value")
        case ir.Bound() | ir.Interval() if not feature.kind.is_ordered:
            hint = "use == or !=, or declare it ordinal"
            yield _at(name, f'the {feature.kind} "{name}" has no order', hint)
        case ir.Bound():
            yield from _value(feature, condition.cut)
        case ir.Interval():
            yield from _value(feature, condition.low)
            yield from _value(feature, condition.high)
        case ir.OneOf():
            for value in condition.values:
                if value not in feature.codes:
                    yield from _value(feature, value)


def _constraints(classifier: ir.Classifier) -> Faults:
    for first, second in classifier.forbid:
        yield from _unknown((first, second), classifier.feature_named, "feature")
        if first == second:
            yield _at(second, "`forbid` takes two different features", "to leave one out, use `ignore`")
    yield from _repeats((trend.feature for trend in classifier.monotone), "the monotone feature")
    for trend in classifier.monotone:
        yield from _unknown([trend.feature], classifier.feature_named, "feature")
        yield from _labels(classifier, [trend.label])
        feature = classifier.feature_named.get(trend.feature)
        if feature and feature.kind is ir.Kind.NOMINAL:
            message = f'the nominal "{feature.name}" has no order to be monotone in'
            yield _at(trend.feature, message, "declare it ordinal")
        if len(classifier.classes) > 2:
            message = f"`monotone` needs two classes, and there are {len(classifier.classes)}"
            yield _at(trend.feature, message, "remove it, or merge classes")


def _method(classifier: ir.Classifier) -> Faults:
    method = classifier.method
    if isinstance(method, ir.WeightedMethod) and method.budget > limits.BUDGET and not classifier.is_model:
        yield _at(classifier.name, f"`budget` cannot be {method.budget}: the limit is {limits.BUDGET:,}")
    if isinstance(method, ir.ScorecardMethod):
        yield from _labels(classifier, [] if method.event is None else [method.event])
        if len(classifier.classes) > 2:
            message = f"a scorecard needs two classes, and there are {len(classifier.classes)}"
            yield _at(classifier.target, message, "use `rules weighted`, or merge classes")
    if isinstance(method, ir.NormalMethod):
        if classifier.classes != method.classes:
            message = "the classes of `rules normal` are normal and unusual"
            yield _at(classifier.classes[0], message, "remove this list")
        if classifier.target and method.normal is None:
            hint = "name its class, as in rules normal { normal ok }"
            yield _at(classifier.target, "which rows are the normal ones?", hint)
        if method.normal is not None and not classifier.target:
            yield _at(method.normal, "this class needs a target", "add `target COLUMN`, or remove `normal`")
        vote = classifier.vote
        unused = {
            "unfamiliar": vote.unfamiliar,
            "recall": vote.recall,
            "cost": vote.cost,
            "by strongest": vote.strongest,
            "balance classes": classifier.balance,
            "grades": classifier.grades or any(feature.grades for feature in classifier.features),
        }
        for setting in (name for name, is_set in unused.items() if is_set and not classifier.is_model):
            hint = "remove it; this method places its own limits, and `false_alarms` sets its cut-off"
            yield _at(classifier.name, f"`rules normal` has no use for `{setting}`", hint)
    if method and not classifier.is_model and len(classifier.used_names) > (method.features or math.inf):
        message = f"the written rules alone test {len(classifier.used_names)} features"
        yield _at(classifier.all_rules[-1].name, message, f"raise `features` from {method.features}")


def _cutoff(classifier: ir.Classifier, label: str) -> Faults:
    yield from _labels(classifier, [label])
    if len(classifier.classes) > 2:
        yield _at(label, f"`cutoff` needs two classes, and there are {len(classifier.classes)}")
    if classifier.vote.threshold or classifier.vote.strongest:
        yield _at(label, "`cutoff` alone decides", "remove `threshold` and `by strongest`")
    if not classifier.is_model:
        if not isinstance(classifier.method, ir.ScorecardMethod):
            yield _at(label, "`cutoff` needs `rules scorecard`", "use `recall` or `cost` with other methods")
        elif (event := classifier.method.event) not in (None, label):
            yield _at(label, f'the score is for the event "{event}"', f"write cutoff {quote(event)}")
        if classifier.vote.recall or classifier.vote.cost:
            yield _at(label, "`recall` and `cost` set the cut-off", "keep one of them")
        return
    for awards in (classifier.base, *(rule.points for rule in classifier.rules)):
        for other in (other for other, _ in awards if other != label):
            hint = f"give {quote(label)} the opposite points"
            yield _at(other, f'under `cutoff`, only "{label}" has a score', hint)


def _vote(classifier: ir.Classifier) -> Faults:
    vote, method = classifier.vote, classifier.method
    if vote.cutoff:
        yield from _cutoff(classifier, vote.cutoff[0])
    elif vote.threshold and method and classifier.has_cutoff and not classifier.is_model:
        yield _at(classifier.name, f"under `rules {method.keyword}` a cut-off decides", "remove `threshold`")
    yield from _labels(classifier, vote.ties)
    yield from _labels(classifier, [] if vote.fallback is None else [vote.fallback])
    for pairs in (vote.recall, vote.cost, vote.shift):
        yield from _labels(classifier, [label for label, _ in pairs])
    if vote.recall and vote.cost:
        yield _at(vote.cost[0][0], "`recall` and `cost` both set the base points", "keep one of them")
    if vote.strongest and isinstance(method, ir.WeightedMethod) and not classifier.is_model:
        hint = "its points are fitted to be summed; remove `by strongest`, or use `rules coral`"
        yield _at(classifier.name, "`rules weighted` cannot vote `by strongest`", hint)


def _spec_or_model(classifier: ir.Classifier) -> Faults:
    if classifier.is_model:
        if not classifier.classes:
            hint = "write them as in target state {ok, fault}"
            yield _at(classifier.target, "a model must list its classes", hint)
        if not classifier.features:
            hint = "add a `features` block; is the file truncated?"
            yield _at(None, "a model must declare its features", hint)
        return
    written_by_training = {
        "base": classifier.base and classifier.base[0][0],
        "covers": next((rule.name for rule in classifier.all_rules if rule.covers), None),
        "scale": classifier.vote.scale is not None and classifier.name,
        "shift": classifier.vote.shift and classifier.vote.shift[0][0],
        "trained": classifier.trained and classifier.name,
    }
    for keyword, place in written_by_training.items():
        if place:
            hint = f"remove it, or start the file with `format {ir.FORMAT}` if this is a model"
            yield _at(place, f"`{keyword}` belongs in a model, and this is a spec", hint)
