"""IR to text. Parsing what this prints gives the same IR."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple
from typing import assert_never

from kora_dsl import ir
from kora_dsl.language.words import is_number, number_text, quote, string_literal

_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2}
_FACTOR = 3
_NAME_RECORDS = (
    "given required",
    "given rules",
    "given conditions",
    "added features",
    "added rules",
    "added open",
)


def format_classifier(classifier: ir.Classifier) -> str:
    # `trained` comes first and `vote` last, so that a trained model that was cut short cannot pass for whole.
    text = _paragraphs(
        _heading(classifier),
        _trained(classifier.trained) if classifier.trained else (),
        _settings(classifier),
        [_body(classifier)],
        [format_vote(classifier)],
    )
    return text + "\n"


def _body(classifier: ir.Classifier) -> str:
    """The signals, the features and the rules."""
    signals = _block("signals", map(format_feature, classifier.signals)) if classifier.signals else []
    signals += [format_window(classifier.window)] if classifier.window else []
    features = _block("features", map(format_feature, classifier.features)) if classifier.features else ()
    return _paragraphs(signals, features, format_rules(classifier))


def format_rules(classifier: ir.Classifier) -> Iterator[str]:
    """One line for each `always`, for the base points and for each rule."""
    yield from map(format_rule, classifier.always)
    if classifier.base:
        yield f"base {_points(classifier.base)}"
    yield from map(format_rule, classifier.rules)


def format_rule(rule: ir.AnyRule) -> str:
    keyword, result = (
        ("rule", _points(rule.points)) if isinstance(rule, ir.Rule) else ("always", quote(rule.label))
    )
    line = f"{keyword} {quote(rule.name)}: if {format_conditions(rule.conditions)} then {result}"
    return f"{line} covers {{{_counts(rule.covers)}}}" if rule.covers else line


def format_conditions(conditions: Iterable[ir.Condition]) -> str:
    return " and ".join(map(format_condition, conditions))


def format_condition(condition: ir.Condition) -> str:
    name = quote(condition.feature)
    if isinstance(condition, ir.Bound):
        return f"{name} {condition.operator} {quote(condition.cut)}"
    negation = "not " if condition.negated else ""
    match condition:
        case ir.Interval():
            opening, closing = "[" if condition.low_closed else "(", "]" if condition.high_closed else ")"
            return f"{name} {negation}in {opening}{quote(condition.low)}, {quote(condition.high)}{closing}"
        case ir.OneOf(values=(value,)):
            return f"{name} {'!=' if condition.negated else '=='} {quote(value)}"
        case ir.OneOf():
            return f"{name} {negation}in {{{_names(condition.values)}}}"
        case ir.IsSet():
            return negation + name
        case ir.IsMissing():
            return f"{name} is {'present' if condition.negated else 'missing'}"
        case _:
            assert_never(condition)


def format_feature(feature: ir.Feature) -> str:
    source = "" if feature.renamed_from is None else f" from {string_literal(feature.renamed_from)}"
    parts = [f"{quote(feature.name)}{source}:", format_type(feature)]
    if feature.formula:
        parts = [quote(feature.name), "=", format_formula(feature.formula)]
    if feature.values:
        joint = " < " if feature.kind is ir.Kind.ORDINAL else ", "
        parts.append(f"{{{joint.join(map(quote, feature.values))}}}")
    if feature.open:
        parts.append("open")
    if feature.step is not None:
        parts.append(f"step {feature.step}")
    if feature.unit is not None:
        parts.append(f"unit {string_literal(feature.unit)}")
    if feature.missing:
        parts.append(f"missing {{{_names(feature.missing)}}}")
    if feature.special:
        parts.append(f"special {{{_names(feature.special)}}}")
    if feature.input_only:
        parts.append("input")
    if feature.grades:
        parts.append(f"grades {format_policy(feature.grades)}")
    if feature.required is not None:
        parts.append("required" if feature.required else "optional")
    if feature.reason is not None:
        parts.append(f"reason {string_literal(feature.reason)}")
    return " ".join(parts)


def format_type(feature: ir.Feature) -> str:
    return "{} {}..{}".format(feature.kind, *feature.bounds) if feature.bounds else feature.kind.value


def format_formula(formula: ir.Formula, binding: int = 0) -> str:
    """In brackets if its operator has a lower precedence than `binding`."""
    match formula:
        case ir.Name():
            return format_operand(formula.name)
        case ir.Constant():
            return formula.text
        case ir.Statistic():
            arguments = [*map(format_operand, formula.signals), *map(str, formula.parameters)]
            return f"{formula.name}({', '.join(arguments)})"
        case ir.Operation("neg", (operand,)):
            return f"- {format_formula(operand, _FACTOR)}"
        case ir.Operation(operator, (left, right)) if operator in _PRECEDENCE:
            own = _PRECEDENCE[operator]
            text = f"{format_formula(left, own)} {operator} {format_formula(right, own + 1)}"
            return f"({text})" if own < binding else text
    return f"{formula.operator}({', '.join(map(format_formula, formula.operands))})"


def format_operand(name: str) -> str:
    return string_literal(name) if is_number(name) or name.startswith(("-", "+")) else quote(name)


def format_window(window: ir.Window) -> str:
    rate = [] if window.rate is None else [f"rate {number_text(window.rate)}"]
    return _inline("window", [f"length {window.length}", f"hop {window.hop}", *rate])


def format_requirement(requirement: ir.Requirement) -> str:
    label = "" if requirement.label is None else f" {quote(requirement.label)}"
    return f"{requirement.figure}{label} {requirement.operator} {_amount(requirement.limit)}"


def format_policy(policy: ir.GradePolicy) -> str:
    match policy:
        case ir.Entropy() if policy == ir.Entropy():
            return "entropy"
        case ir.Entropy(start, loss):
            return f"entropy(start = {start}, loss = {number_text(loss)})"
        case ir.Quantiles(count):
            return f"quantiles({count})"
        case ir.Uniform(count):
            return f"uniform({count})"
        case ir.Cuts(values):
            return f"cuts({_names(values)})"


def format_length(method: ir.Method) -> str:
    shortest, longest = method.length
    return f"length {shortest}" if shortest == longest else f"length {shortest}..{longest}"


def format_method(method: ir.Method) -> str:
    options = [format_length(method)]
    match method:
        case ir.KoraMethod():
            options += [f"select {method.select}", f"per_class {method.per_class}"]
            options.append(f"support {_amount(method.support)}")
            if method.errors:
                options.append(f"errors {_amount(method.errors)}")
            options.append(f"coding {method.coding}")
        case ir.CoralMethod():
            for name, shares in (("own", method.own), ("foreign", method.foreign)):
                options.append("{} {}%..{}%".format(name, *map(number_text, shares)))
            options += [f"coverings {method.coverings}", f"seed {method.seed}"]
        case ir.WeightedMethod():
            options += [f"budget {method.budget}", f"support {_amount(method.support)}"]
        case ir.NormalMethod():
            options = [f"budget {method.budget}", f"false_alarms {number_text(method.false_alarms)}%"]
            options += [] if method.normal is None else [f"normal {quote(method.normal)}"]
    if isinstance(method, ir.ScorecardMethod):
        options += [] if method.event is None else [f"event {quote(method.event)}"]
        options.append(f"points {method.points}")
        if method.scaling:
            options.append("scaling {} odds {} double {}".format(*map(number_text, astuple(method.scaling))))
    if method.features is not None:
        options.append(f"features {method.features}")
    return _inline(f"rules {method.keyword}", options)


def format_vote(classifier: ir.Classifier) -> str:
    vote = classifier.vote
    fallback = "" if vote.fallback is None else f" {quote(vote.fallback)}"
    first = (
        f"cutoff {quote(vote.cutoff[0])} {vote.cutoff[1]}" if vote.cutoff else f"threshold {vote.threshold}"
    )
    options = [first, f"otherwise {vote.otherwise}{fallback}"]
    if vote.smooth > 1:
        options.append(f"smooth {vote.smooth}")
    if vote.unfamiliar is not None:
        options.append(f"unfamiliar {number_text(vote.unfamiliar)}%")
    if vote.ties:
        options.append(f"ties {_names(vote.ties)}")
    if vote.strongest or isinstance(classifier.method, ir.CoralMethod):
        options.append("by strongest" if vote.strongest else "by sum")
    options += (f"recall {quote(label)} {number_text(share)}%" for label, share in vote.recall)
    options += (f"cost {quote(label)} {number_text(cost)}" for label, cost in vote.cost)
    if vote.scale is not None:
        options.append(f"scale {number_text(vote.scale)}")
    if vote.shift:
        options.append("shift " + ", ".join(f"{quote(label)} {number_text(by)}" for label, by in vote.shift))
    return _inline("vote", options)


def _heading(classifier: ir.Classifier) -> Iterator[str]:
    if classifier.is_model:
        yield f"format {classifier.format}"
    yield f"classifier {quote(classifier.name)}"
    classes = f" {{{_names(classifier.classes)}}}" if classifier.classes else ""
    if not isinstance(classifier.method, ir.NormalMethod):
        yield f"target {quote(classifier.target)}{classes}"
    elif classifier.target:
        yield f"target {quote(classifier.target)}"


def _trained(trained: ir.Trained) -> list[str]:
    records = [f"rows {trained.rows}"]
    if trained.observations is not None:
        records.append(f"observations {number_text(trained.observations)}")
    for name in ("gaps", "answers"):
        if counts := getattr(trained, name):
            records.append(f"{name} {_counts(counts)}")
    for name in ("version", "data_hash", "spec_hash", "rules_hash", "points_hash", "scale_hash", "sketch"):
        if text := getattr(trained, name):
            records.append(f"{name} {string_literal(text)}")
    records += (
        f"given grades {quote(name)} {format_policy(policy)}" for name, policy in trained.given_grades
    )
    records += ["given cutoff"] * trained.given_cutoff
    for name in _NAME_RECORDS:
        if names := getattr(trained, name.replace(" ", "_")):
            records.append(f"{name} {_names(names)}")
    return _block("trained", records)


def _settings(classifier: ir.Classifier) -> Iterator[str]:
    if classifier.data != ir.DataSource():
        yield format_data(classifier.data)
    if classifier.weight is not None:
        yield f"weight {quote(classifier.weight)} {classifier.weight_kind or ''}".rstrip()
    for role in ("id", "group", "time", "recording"):
        if (column := getattr(classifier, role)) is not None:
            yield f"{role} {quote(column)}"
    if classifier.independent:
        yield "independent rows"
    if classifier.balance:
        yield "balance classes"
    if classifier.ignore:
        yield f"ignore {_names(classifier.ignore)}"
    if classifier.grades:
        yield f"grades {format_policy(classifier.grades)}"
    if classifier.method:
        yield format_method(classifier.method)
    for first, second in classifier.forbid:
        yield f"forbid {quote(first)} with {quote(second)}"
    for trend in classifier.monotone:
        direction = "increasing" if trend.increasing else "decreasing"
        yield f"monotone {quote(trend.feature)} {direction} {quote(trend.label)}"
    if classifier.requirements:
        yield _inline("require", list(map(format_requirement, classifier.requirements)))
    if classifier.emit:
        yield f"emit {_names(classifier.emit)}"


def format_data(data: ir.DataSource) -> str:
    head = "data" if data.path is None else f"data {string_literal(data.path)}"
    options = [f"missing {', '.join(map(string_literal, data.missing))}"] if data.missing else []
    for name in ("encoding", "separator", "decimal", "sheet"):
        if (value := getattr(data, name)) is not None:
            options.append(f"{name} {string_literal(value)}")
    options += [f"columns {_names(data.columns)}"] if data.columns else []
    options += [f"labels {data.labels}"] if data.labels else []
    return _inline(head, options) if options else head


def _points(points: Iterable[tuple[str, int | None]]) -> str:
    return ", ".join(
        [quote(label) if value is None else f"{quote(label)} {value:+d}" for label, value in points]
    )


def _counts(counts: Iterable[tuple[str, int]]) -> str:
    return ", ".join([f"{quote(name)} {count}" for name, count in counts])


def _amount(amount: ir.Amount) -> str:
    return number_text(amount.value) + "%" * amount.percent


def _names(names: Iterable[str]) -> str:
    return ", ".join(map(quote, names))


def _inline(head: str, options: Sequence[str]) -> str:
    return f"{head} {{ {'; '.join(options)} }}"


def _block(head: str, lines: Iterable[str]) -> list[str]:
    return [head + " {", *[f"  {line}" for line in lines], "}"]


def _paragraphs(*sections: Iterable[str]) -> str:
    return "\n\n".join(filter(None, map("\n".join, sections)))
