"""Warns of rules that are valid but cannot be what their author meant. It says only what it can prove."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import reduce
from operator import and_

from kora_dsl import ir
from kora_dsl.audit.reachability import Contest, Index, shadowing
from kora_dsl.diagnostics import Diagnostic, quoted_list, span_of
from kora_dsl.ir.features import FLAG_WORDS
from kora_dsl.ir.formulas import nodes
from kora_dsl.ir.regions import Box, box_of, can_hold, region_of, to_float32, valid_region
from kora_dsl.language.printer import format_condition, format_conditions
from kora_dsl.language.words import is_number

Features = Mapping[str, ir.Feature]

_NAMES_SHOWN = 6


def lint(classifier: ir.Classifier) -> list[Diagnostic]:
    """The warnings for a checked spec or model, in the order of its text."""
    features = _known_features(classifier)
    rules = [rule for rule in classifier.all_rules if all(c.feature in features for c in rule.conditions)]
    boxes = [box_of(rule.conditions, features) for rule in rules]
    valid = {name: valid_region(features[name]) for name in set().union(*boxes)}
    live: list[tuple[ir.AnyRule, Box]] = []
    warnings: list[Diagnostic] = []
    for rule, box in zip(rules, boxes, strict=True):
        if not can_hold(box):
            warnings.append(_never_fires(rule, box))
            continue
        live.append((rule, box))
        if len(box) < len(rule.conditions) or not valid.items().isdisjoint(box.items()):
            warnings += _redundant_conditions(rule, features)
    warnings += _duplicates([(rule, box) for rule, box in live if isinstance(rule, ir.Rule)])
    shadowed = _shadowed([(rule, box) for rule, box in live if isinstance(rule, ir.Always)], features)
    warnings += shadowed.values()
    warnings += _formula_faults(classifier)
    if classifier.is_model and classifier.vote.smooth == 1:  # a sum of windows may win where none does alone
        forced = {r.label for r, _ in live if isinstance(r, ir.Always) and r.name not in shadowed}
        warnings += _hopeless_classes(classifier, Index(boxes, features), {*forced, classifier.vote.fallback})
    return sorted(warnings, key=lambda warning: warning.span.start if warning.span else 0)


def _warning(place: str, message: str, hint: str) -> Diagnostic:
    return Diagnostic(message, span_of(place), hint, "warning")


def _title(rule: ir.AnyRule) -> str:
    return f'{"rule" if isinstance(rule, ir.Rule) else "always"} "{rule.name}"'


def _never_fires(rule: ir.AnyRule, box: Box) -> Diagnostic:
    name = next(name for name, region in box.items() if region.is_empty)
    clash = format_conditions(condition for condition in rule.conditions if condition.feature == name)
    message = f'{_title(rule)} can never fire: no value of "{name}" satisfies `{clash}`'
    return _warning(rule.name, message, "correct the condition, or remove the rule")


def _redundant_conditions(rule: ir.AnyRule, features: Features) -> Iterator[Diagnostic]:
    """All that this names can be rewritten at once: of two equal conditions it names only the later."""
    kept = {at: (c, region_of(c, features[c.feature])) for at, c in enumerate(rule.conditions)}
    for at, (condition, region) in reversed(list(kept.items())):
        name = condition.feature
        others = [kept[other] for other in kept if other != at and kept[other][0].feature == name]
        if others and reduce(and_, (region for _, region in others)).within(region):
            del kept[at]
            reason, hint = f"it follows from `{format_conditions(c for c, _ in others)}`", "remove it"
        elif not isinstance(condition, ir.IsMissing) and region == valid_region(features[name]):
            reason, hint = f'it holds for every value of "{name}"', "correct it, or write `is present`"
        else:
            continue
        yield _warning(
            name, f"`{format_condition(condition)}` is redundant in {_title(rule)}: {reason}", hint
        )


def _duplicates(rules: Sequence[tuple[ir.Rule, Box]]) -> Iterator[Diagnostic]:
    firsts: dict[Hashable, dict[str, ir.Rule]] = {}
    for rule, box in rules:
        by_class = firsts.setdefault(frozenset(box.items()), {})
        namesakes = [by_class.setdefault(label, rule) for label, _ in rule.points]
        if first := next((other for other in namesakes if other is not rule), None):
            message = f"{_title(rule)} is a duplicate of {_title(first)}: they fire on the same rows"
            yield _warning(rule.name, message, "keep one, with the points that you intend")


def _shadowed(rules: Sequence[tuple[ir.Always, Box]], features: Features) -> dict[str, Diagnostic]:
    index = Index([box for _, box in rules], features)
    firsts: dict[Hashable, int] = {}
    warnings = {}
    for number, (rule, box) in enumerate(rules):
        twin = firsts.setdefault(frozenset(box.items()), number)
        if culprits := [twin] if twin < number else shadowing(index, number):
            names = quoted_list((rules[culprit][0].name for culprit in culprits), _NAMES_SHOWN)
            how = "together decide" if len(culprits) > 1 else "decides"
            message = f"{_title(rule)} is shadowed: the earlier {names} {how} every row that it fires on"
            if twin < number and rules[twin][0].label == rule.label:
                message = f"{_title(rule)} is a duplicate of {names}, and so is shadowed by it"
            warnings[rule.name] = _warning(rule.name, message, "move it up, or remove it")
    return warnings


def _hopeless_classes(model: ir.Classifier, index: Index, forced: set[str | None]) -> Iterator[Diagnostic]:
    if not (doubtful := [label for label in model.classes if label not in forced]):
        return
    contest = Contest(model, index)
    needs = (
        "the top score"
        if model.vote.otherwise == "best" or model.vote.cutoff
        else f"a lead of more than {model.vote.threshold}"
    )
    needs += " that no `always` overrules" if model.always else ""
    for label in doubtful:
        if contest.never_wins(model.class_codes[label]):
            message = f'class "{label}" can never win: no row can give it {needs}'
            yield _warning(label, message, "give it a rule, more points or base points")


def _formula_faults(classifier: ir.Classifier) -> Iterator[Diagnostic]:
    read = {name for own, names in classifier.sources.items() for name in names if name != own}
    firsts: dict[ir.Formula, str] = {}
    for feature in classifier.features:
        name, formula = feature.name, feature.formula
        if feature.input_only and name not in read and not (feature.required or classifier.is_model):
            yield _warning(
                name, f'"{name}" is an input only, and no formula reads it', "use it, or remove it"
            )
        if formula is None:
            continue
        if (first := firsts.setdefault(formula, name)) != name:
            yield _warning(name, f'"{name}" has the same formula as "{first}"', "keep one")
        divisors = (
            n.operands[1] for n in nodes(formula) if isinstance(n, ir.Operation) and n.operator == "/"
        )
        if any(isinstance(divisor, ir.Constant) and not float(divisor.text) for divisor in divisors):
            yield _warning(name, f'"{name}" divides by 0, so it is always missing', "correct the formula")


def _known_features(classifier: ir.Classifier) -> Features:
    """The declared features, and stand-ins for those whose type or categories a spec leaves to the data."""
    features = dict(classifier.feature_named)
    for name, conditions in classifier.conditions_on.items():
        declared = features.get(name)
        if declared and (declared.values or declared.kind is not ir.Kind.NOMINAL):
            continue
        texts = tuple(dict.fromkeys(text for condition in conditions for text in _texts(condition)))
        if kind := ir.Kind.NOMINAL if declared else _widest_kind(conditions, texts):
            required = declared.required if declared else None
            features[name] = ir.Feature(
                name, kind, texts if kind is ir.Kind.NOMINAL else (), required=required
            )
    return features


def _widest_kind(conditions: Sequence[ir.Condition], texts: Sequence[str]) -> ir.Kind | None:
    """A type under which whatever is proved also holds under the type that the data may bring."""
    if any(isinstance(condition, ir.IsSet) for condition in conditions):
        compared = any(isinstance(condition, ir.Bound | ir.Interval) for condition in conditions)
        return None if compared or any(text.lower() not in FLAG_WORDS for text in texts) else ir.Kind.FLAG
    if any(isinstance(condition, ir.Bound | ir.Interval) for condition in conditions):
        numbers = {float(text) for text in texts if is_number(text)}
        apart = len(set(map(to_float32, numbers))) == len(numbers)
        return ir.Kind.NUMBER if apart and all(map(is_number, texts)) else None
    readings = {
        to_float32(float(text)) if is_number(text) else FLAG_WORDS.get(text.lower(), text) for text in texts
    }
    return ir.Kind.NOMINAL if len(readings) == len(texts) else None


def _texts(condition: ir.Condition) -> tuple[str, ...]:
    match condition:
        case ir.Bound():
            return (condition.cut,)
        case ir.Interval():
            return condition.low, condition.high
        case ir.OneOf():
            return condition.values
    return ()
