"""What changed around the rules: the vote, the inputs, the generated interface and the training.

Every field of the IR is compared. One that this file does not name counts as able to change a decision.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

from kora_dsl import ir
from kora_dsl.audit.diff.meaning import counterparts
from kora_dsl.audit.diff.rules import RuleChanges
from kora_dsl.diagnostics import name_list
from kora_dsl.ir.card import event_of, scaling_of
from kora_dsl.language import printer
from kora_dsl.language.words import number_text, quote

TOPICS = ("vote", "inputs", "interface", "training")
"""Only "training" can neither change a decision nor break a program that calls the model."""

_NAMES_SHOWN = 12
_TRAINING_FIELDS = {
    "path", "weight", "weight_kind", "id", "group", "independent", "balance", "ignore", "grades", "method",
    "forbid", "monotone", "requirements", "emit", "recall", "cost", "unfamiliar", "input_only",
}  # fmt: skip
_INTERFACE_FIELDS = {"name", "target", "window", "unit", "step"}
_SUBJECTS = {
    "name": "name of the classifier",
    "balance": "balance classes",
    "independent": "independent rows",
    "missing": "cells that count as missing",
    "path": "data file",
    "threshold": "threshold that a lead must exceed",
    "shift": "shift of the probabilities",
    "special": "special values",
}


class Change(NamedTuple):
    subject: str
    old: str | None
    """None where the subject is new."""
    new: str | None
    """None where it is gone."""

    def __str__(self) -> str:
        if self.old is not None and self.new is not None:
            return f"{self.subject}: was {self.old}; now {self.new}"
        return f"{self.subject}: {'added' if self.old is None else 'removed'} {self.old or self.new}"


Changes = Iterator[tuple[str, Change]]
"""Each with its topic."""


def compare_settings(old: ir.Classifier, new: ir.Classifier, rules: RuleChanges) -> dict[str, list[Change]]:
    found: dict[str, list[Change]] = {topic: [] for topic in TOPICS}
    for changes in (_always_order(old, new, rules), *(part(old, new) for part in (_vote, _inputs, _rest))):
        for topic, change in changes:
            if change.old != change.new:
                found[topic].append(change)
    return found


def _always_order(old: ir.Classifier, new: ir.Classifier, rules: RuleChanges) -> Changes:
    successors = {match.old.name: match.new.name for match in (*rules.changed, *rules.unchanged)}
    kept = [successors[rule.name] for rule in old.always if rule.name in successors]
    added = {rule.name for rule in rules.added if isinstance(rule, ir.Always)}
    now = [rule.name for rule in new.always]
    if now[: len(kept)] != kept:
        was = [successors.get(rule.name, rule.name) for rule in old.always] if added else kept
        subject = "order of the `always` rules (the first that fires decides)"
        yield "vote", Change(subject, _listed(was), _listed(now))


def _vote(old: ir.Classifier, new: ir.Classifier) -> Changes:
    shared = [label for label in new.classes if label in old.class_codes]

    def described(model: ir.Classifier) -> dict[str, str]:
        vote, base = model.vote, dict(model.base)
        otherwise = vote.otherwise.replace("best", "take the best score")
        ties = (model.classes[code] for code in model.tie_order)
        return {
            **{f"base points for {quote(c)}": f"{base.get(c, 0):+d}" for c in old.classes + new.classes},
            "otherwise (too small a lead, or a required value missing)": (
                f"answer {quote(vote.fallback)}" if vote.fallback else otherwise
            ),
            "a class scores": "its strongest rule" if vote.strongest else "the sum of its rules",
            "order of ties (used by `otherwise best`)": _listed(label for label in ties if label in shared),
            "cut-off": "{} at {} or more".format(*map(_text, vote.cutoff)) if vote.cutoff else "none",
            "scale of the probabilities": _text(model.scale),
            "scaled score": "{:.6g} - {:.6g} x score".format(*line)
            if (line := scaling_of(model))
            else "none",
        }

    was, now = described(old), described(new)
    yield from (("vote", Change(subject, was[subject], now[subject])) for subject in now)
    lost = [name for name in _outputs(old) if name not in _outputs(new)]
    yield "interface", Change("outputs", ", ".join(lost) or None, None)
    if (was_event := event_of(old)) and (event := event_of(new)):
        yield (
            "interface",
            Change("class that the score and the reasons count towards", quote(was_event), quote(event)),
        )
    done = {"otherwise", "fallback", "strongest", "ties", "cutoff", "scale"}
    yield from _other_fields(old.vote, new.vote, "vote", done)


def _outputs(model: ir.Classifier) -> list[str]:
    """Those that not every model's code has."""
    parts = {"probabilities": model.scale, "scaled score": scaling_of(model), "reasons": event_of(model)}
    return [name for name, part in parts.items() if part is not None]


def _inputs(old: ir.Classifier, new: ir.Classifier) -> Changes:
    pairs = counterparts(old, new)
    new_names = {feature.name: pairs.get(feature.name, feature).name for feature in old.features}
    old_roles, new_roles = {new_names[name]: role for name, role in _roles(old).items()}, _roles(new)
    for name in old_roles | new_roles:
        yield "inputs", Change(quote(name), old_roles.get(name, "not read"), new_roles.get(name, "not read"))

    read = {new_names[feature.name] for feature in old.needed_inputs} | {s.name for s in old.needed_signals}
    fresh = [one.name for one in (*new.needed_inputs, *new.needed_signals) if one.name not in read]
    yield "interface", Change("inputs that the caller must supply", None, _listed(fresh) or None)
    yield from _members("classes", old.classes, new.classes)
    columns = [new_names[feature.name] for feature in old.features if not feature.formula]
    yield from _members("features", columns, [f.name for f in new.features if not f.formula])
    yield from _members("signals", list(old.signal_named), list(new.signal_named))

    for name, now in pairs.items():
        yield from _feature(old.feature_named[name], now)
    for feature in old.features:
        if feature.formula and feature.name not in pairs:
            yield "inputs", Change("computed feature", printer.format_feature(feature), None)
    for feature in new.features:
        if feature.formula and feature.name not in new_names.values():
            yield "inputs", Change("computed feature", None, printer.format_feature(feature))
    for signal in new.signals:
        yield from _feature(old.signal_named.get(signal.name, signal), signal)


def _roles(model: ir.Classifier) -> dict[str, str]:
    return {
        feature.name: "required" if feature.required else "read, and may be missing"
        for feature in model.needed_values
    }


def _feature(was: ir.Feature, now: ir.Feature) -> Changes:
    """A caller sees nothing of a computed feature."""
    topic, shown = "inputs" if was.formula and now.formula else "interface", quote(now.name)
    yield topic, Change("name of a feature", quote(was.name), shown)
    if topic == "interface":
        yield topic, Change(f"column of {shown}", quote(was.column), quote(now.column))
    yield topic, Change(f"type of {shown}", printer.format_type(was), printer.format_type(now))
    members = "levels" if now.kind is ir.Kind.ORDINAL else "categories"
    yield from _members(f"{members} of {shown}", was.values, now.values)
    if was.kind is now.kind is ir.Kind.NOMINAL:
        meanings = ("a gap" if feature.is_closed else "any other value" for feature in (was, now))
        yield "inputs", Change(f"an unlisted value of {shown} counts as", *meanings)
    done = {"name", "renamed_from", "kind", "bounds", "values", "required", "open"}
    for own_topic, change in _other_fields(was, now, "inputs", done, f" of {shown}"):
        yield topic if own_topic == "interface" else own_topic, change


def _members(what: str, old: Sequence[str], new: Sequence[str]) -> Changes:
    """Generated code numbers the members, so one that only moves is a change too."""
    old_places, new_places = ({name: place for place, name in enumerate(names)} for names in (old, new))
    yield "interface", Change(what, _listed(name for name in old if name not in new_places) or None, None)
    yield "interface", Change(what, None, _listed(name for name in new if name not in old_places) or None)
    if moved := [name for name in new if old_places.get(name, new_places[name]) != new_places[name]]:
        was, now = (
            name_list([f"{quote(name)} at {places[name]}" for name in moved], _NAMES_SHOWN)
            for places in (old_places, new_places)
        )
        yield "interface", Change(f"order of the {what}, counted from 0", was, now)


def _rest(old: ir.Classifier, new: ir.Classifier) -> Changes:
    def described(model: ir.Classifier) -> Mapping[str, str]:
        trained = model.trained
        pairs = sorted(" with ".join(map(quote, sorted(pair))) for pair in model.forbid)
        return {
            "training data": f"{trained.rows:,} rows with hash {trained.data_hash}" if trained else "none",
            "forbid": ", ".join(pairs) or "none",
        }

    was, now = described(old), described(new)
    yield from (("training", Change(subject, was[subject], now[subject])) for subject in now)
    # A jump in time ends a recording. In a table, the time only shapes the folds.
    yield "inputs" if new.window else "training", Change("time", _text(old.time), _text(new.time))
    yield from _other_fields(old.data, new.data, "inputs", ())
    done = {
        "format", "classes", "features", "signals", "always", "base", "rules", "vote", "data", "trained",
        "forbid", "time",
    }  # fmt: skip
    yield from _other_fields(old, new, "inputs", done)


def _other_fields(old: Any, new: Any, topic: str, done: Collection[str], owner: str = "") -> Changes:
    for name in (field.name for field in fields(old) if field.name not in done):
        own = "training" if name in _TRAINING_FIELDS else "interface" if name in _INTERFACE_FIELDS else topic
        was, now = getattr(old, name), getattr(new, name)
        if was != now:
            text = _listed if name == "columns" else _text  # the one list whose order counts
            yield own, Change(_SUBJECTS.get(name, name.replace("_", " ")) + owner, text(was), text(now))


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(quote, names))


def _text(value: Any) -> str:
    match value:
        case None | ():
            return "none"
        case bool():
            return "on" if value else "off"
        case str():
            return quote(value)
        case int() | float():
            return number_text(value)
        case tuple():
            items = (" ".join(map(_text, item)) if isinstance(item, tuple) else _text(item) for item in value)
            return ", ".join(sorted(items))
        case ir.Monotone(feature, increasing, label):
            return f"{quote(feature)} {'increasing' if increasing else 'decreasing'} {quote(label)}"
        case ir.Window():
            return printer.format_window(value)
        case ir.Requirement():
            return printer.format_requirement(value)
    if isinstance(value, ir.Formula):
        return printer.format_formula(value)
    if isinstance(value, ir.Method):
        return printer.format_method(value)
    return printer.format_policy(value) if isinstance(value, ir.GradePolicy) else repr(value)
