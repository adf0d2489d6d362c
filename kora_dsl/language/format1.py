"""Migrates a model of format 1.

Its hashes are of the text that version 0.1 printed, so this file keeps a frozen copy of that printer.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from kora_dsl import ir
from kora_dsl.language.hashes import stamped
from kora_dsl.language.words import number_text, quote, string_literal
from kora_dsl.seal import digest


def migrated(old: ir.Classifier) -> ir.Classifier:
    """The same decisions in the current format. A hash that showed an edit goes on showing it."""
    if old.format != 1:
        return old
    # In format 1, a value outside a nominal's list is never a gap.
    opened = tuple(feature.name for feature in old.features if feature.is_closed)
    features = tuple(replace(f, open=True) if f.is_closed else f for f in old.features)
    model = replace(old, format=ir.FORMAT, features=features)
    if (stored := old.trained) is None:
        return model
    model = stamped(replace(model, trained=replace(stored, added_open=opened)))
    record = model.trained
    assert record is not None
    if stored.spec_hash != digest(_text(ir.spec_of(old))):
        record = replace(record, spec_hash=stored.spec_hash)
    if stored.rules_hash != digest(_text(_deciding(old))) or _has_later_settings(old):
        # Nothing tells whether the edit was to the points, so the scale is not trusted.
        record = replace(record, rules_hash=stored.rules_hash, points_hash="")
    return replace(model, trained=record)


def _has_later_settings(model: ir.Classifier) -> bool:
    """Format 1 lacks these, so only an edit can have added them, and its hash would not see them."""
    vote = model.vote
    has_marks = any(f.formula or f.missing or f.special for f in model.features)
    return bool(has_marks or model.signals or model.data.columns or vote.cutoff)


def _deciding(model: ir.Classifier) -> ir.Classifier:
    data = ir.DataSource(missing=model.data.missing, decimal=model.data.decimal)
    kept = {name: getattr(model, name) for name in ("features", "always", "base", "rules", "vote")}
    return ir.Classifier("", model.target, model.classes, data=data, **kept)


def _text(model: ir.Classifier) -> str:
    base = [f"base {_points(model.base)}"] if model.base else []
    paragraphs: list[Iterable[str]] = [
        [f"classifier {quote(model.name)}", f"target {quote(model.target)} {{{_names(model.classes)}}}"],
        _settings(model),
        ["features {", *(f"  {' '.join(_feature(feature))}" for feature in model.features), "}"],
        [*map(_rule, model.always), *base, *map(_rule, model.rules)],
        [_inline("vote", _vote(model))],
    ]
    return "\n\n".join(filter(None, map("\n".join, paragraphs))) + "\n"


def _settings(model: ir.Classifier) -> Iterator[str]:
    data = model.data
    options = [f"missing {', '.join(map(string_literal, data.missing))}"] if data.missing else []
    for name in ("encoding", "separator", "decimal", "sheet"):
        if (value := getattr(data, name)) is not None:
            options.append(f"{name} {string_literal(value)}")
    if options or data.path is not None:
        yield _inline("data" if data.path is None else f"data {string_literal(data.path)}", options)
    for role in ("weight", "id", "group"):
        if (column := getattr(model, role)) is not None:
            yield f"{role} {quote(column)}"
    if model.balance:
        yield "balance classes"
    if model.ignore:
        yield f"ignore {_names(model.ignore)}"
    if model.grades:
        yield f"grades {_policy(model.grades)}"
    if model.method:
        yield _inline(f"rules {model.method.keyword}", _method(model.method))
    for first, second in model.forbid:
        yield f"forbid {quote(first)} with {quote(second)}"
    for trend in model.monotone:
        direction = "increasing" if trend.increasing else "decreasing"
        yield f"monotone {quote(trend.feature)} {direction} {quote(trend.label)}"
    if model.emit:
        yield f"emit {_names(model.emit)}"


def _method(method: ir.Method) -> Iterator[str]:
    yield "length " + "..".join(map(str, dict.fromkeys(method.length)))
    match method:
        case ir.KoraMethod():
            yield f"select {method.select}; per_class {method.per_class}; support {_amount(method.support)}"
            if method.errors:
                yield f"errors {_amount(method.errors)}"
            yield f"coding {method.coding}"
        case ir.CoralMethod():
            yield "own {}%..{}%; foreign {}%..{}%".format(*map(number_text, method.own + method.foreign))
            yield f"coverings {method.coverings}; seed {method.seed}"
        case ir.WeightedMethod():
            yield f"budget {method.budget}; support {_amount(method.support)}"


def _feature(feature: ir.Feature) -> Iterator[str]:
    source = "" if feature.renamed_from is None else f" from {string_literal(feature.renamed_from)}"
    yield f"{quote(feature.name)}{source}: {feature.kind}"
    if feature.bounds:
        yield "{}..{}".format(*feature.bounds)
    if feature.values:
        yield (
            "{" + (" < " if feature.kind is ir.Kind.ORDINAL else ", ").join(map(quote, feature.values)) + "}"
        )
    if feature.grades:
        yield f"grades {_policy(feature.grades)}"
    if feature.required is not None:
        yield "required" if feature.required else "optional"


def _policy(policy: ir.GradePolicy) -> str:
    match policy:
        case ir.Entropy(32, 0.05):
            return "entropy"
        case ir.Entropy():
            return f"entropy(start = {policy.start}, loss = {number_text(policy.loss)})"
        case ir.Cuts():
            return f"cuts({_names(policy.values)})"
    return f"{'quantiles' if isinstance(policy, ir.Quantiles) else 'uniform'}({policy.count})"


def _rule(rule: ir.AnyRule) -> str:
    keyword, result = (
        ("rule", _points(rule.points)) if isinstance(rule, ir.Rule) else ("always", quote(rule.label))
    )
    line = f"{keyword} {quote(rule.name)}: if {' and '.join(map(_condition, rule.conditions))} then {result}"
    counts = ", ".join(f"{quote(label)} {count}" for label, count in rule.covers)
    return f"{line} covers {{{counts}}}" if counts else line


def _condition(condition: ir.Condition) -> str:
    name = quote(condition.feature)
    if isinstance(condition, ir.Bound):
        return f"{name} {condition.operator} {quote(condition.cut)}"
    negation = "not " * condition.negated
    match condition:
        case ir.Interval():
            ends = _names([condition.low, condition.high])
            return f"{name} {negation}in {'(['[condition.low_closed]}{ends}{')]'[condition.high_closed]}"
        case ir.OneOf(values=(value,)):
            return f"{name} {'!=' if negation else '=='} {quote(value)}"
        case ir.OneOf():
            return f"{name} {negation}in {{{_names(condition.values)}}}"
        case ir.IsSet():
            return negation + name
    return f"{name} is {'present' if negation else 'missing'}"


def _vote(model: ir.Classifier) -> Iterator[str]:
    vote = model.vote
    yield f"threshold {vote.threshold}"
    yield f"otherwise {vote.otherwise}" + ("" if vote.fallback is None else f" {quote(vote.fallback)}")
    if vote.ties:
        yield f"ties {_names(vote.ties)}"
    if vote.strongest or isinstance(model.method, ir.CoralMethod):
        yield "by strongest" if vote.strongest else "by sum"
    yield from (f"recall {quote(label)} {number_text(share)}%" for label, share in vote.recall)
    yield from (f"cost {quote(label)} {number_text(cost)}" for label, cost in vote.cost)
    if vote.scale is not None:
        yield f"scale {number_text(vote.scale)}"
    if vote.shift:
        yield "shift " + ", ".join(f"{quote(label)} {number_text(by)}" for label, by in vote.shift)


def _points(points: Iterable[tuple[str, int | None]]) -> str:
    return ", ".join(quote(label) + ("" if value is None else f" {value:+d}") for label, value in points)


def _amount(amount: ir.Amount) -> str:
    return number_text(amount.value) + "%" * amount.percent


def _names(names: Iterable[str]) -> str:
    return ", ".join(map(quote, names))


def _inline(head: str, options: Iterable[str]) -> str:
    return f"{head} {{ {'; '.join(options)} }}"
