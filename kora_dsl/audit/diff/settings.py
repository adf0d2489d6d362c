"""What changed around the rules: the vote, the inputs, the generated interface and the training."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from kora_dsl.audit.diff.meaning import counterparts
from kora_dsl.audit.diff.rules import RuleChanges
from kora_dsl.diagnostics import name_list
from kora_dsl.ir import Always, Classifier, Feature, Kind
from kora_dsl.language.printer import format_method, format_policy, quote
from kora_dsl.language.words import number_text

_NAMES_SHOWN = 12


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


Changes = Iterator[Change]


def compare_settings(old: Classifier, new: Classifier, rules: RuleChanges) -> dict[str, list[Change]]:
    """By topic. Only "training" can neither change a decision nor break a program that calls the model."""
    topics = {
        "vote": (*_always_order(old, new, rules), *_vote(old, new)),
        "inputs": _inputs(old, new),
        "interface": _interface(old, new),
        "training": _training(old, new),
    }
    return {topic: [c for c in changes if c.old != c.new] for topic, changes in topics.items()}


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(quote, names))


def _always_order(old: Classifier, new: Classifier, rules: RuleChanges) -> Changes:
    successors = {match.old.name: match.new.name for match in (*rules.changed, *rules.unchanged)}
    kept = [successors[rule.name] for rule in old.always if rule.name in successors]
    added = {rule.name for rule in rules.added if isinstance(rule, Always)}
    now = [rule.name for rule in new.always]
    if now[: len(kept)] != kept:
        was = [successors.get(rule.name, rule.name) for rule in old.always] if added else kept
        yield Change("order of the `always` rules (the first that fires decides)", _listed(was), _listed(now))


def _vote(old: Classifier, new: Classifier) -> Changes:
    shared = [label for label in new.classes if label in old.class_codes]

    def described(model: Classifier) -> dict[str, str]:
        vote, base = model.vote, dict(model.base)
        otherwise = (
            f"answer {quote(vote.fallback)}"
            if vote.fallback
            else vote.otherwise.replace("best", "take the best score")
        )
        ties = (model.classes[code] for code in model.tie_order)
        return {
            **{
                f"base points for {quote(label)}": f"{base.get(label, 0):+d}"
                for label in old.classes + new.classes
            },
            "threshold that a lead must exceed": str(vote.threshold),
            "otherwise (too small a lead, or a required value missing)": otherwise,
            "a class scores": "its strongest rule" if vote.strongest else "the sum of its rules",
            "order of ties (used by `otherwise best`)": _listed(label for label in ties if label in shared),
            "scale of the probabilities": "none" if vote.scale is None else number_text(vote.scale),
            "shift of the probabilities": _amounts(vote.shift),
        }

    was, now = described(old), described(new)
    return (Change(subject, was[subject], now[subject]) for subject in now)


def _amounts(pairs: Iterable[tuple[str, float]], unit: str = "") -> str:
    return (
        ", ".join(f"{quote(label)} {number_text(amount)}{unit}" for label, amount in sorted(pairs)) or "none"
    )


def _inputs(old: Classifier, new: Classifier) -> Changes:
    def role(feature: Feature | None, model: Classifier) -> str:
        if feature and feature.required:
            return "required"
        return "read, and may be missing" if feature and feature.name in model.used_names else "not read"

    pairs = counterparts(old, new)
    for feature in old.features:
        yield Change(quote(feature.name), role(feature, old), role(pairs.get(feature.name), new))
    kept = {feature.name for feature in pairs.values()}
    yield from (
        Change(quote(f.name), role(None, old), role(f, new)) for f in new.features if f.name not in kept
    )
    markers = (_listed(sorted(model.data.missing)) or "none" for model in (old, new))
    yield Change("cells that count as missing", *markers)


def _interface(old: Classifier, new: Classifier) -> Changes:
    yield Change("name of the classifier", quote(old.name), quote(new.name))
    yield Change("target", quote(old.target), quote(new.target))
    yield from _members("classes", old.classes, new.classes)
    pairs = counterparts(old, new)
    old_names = [pairs.get(feature.name, feature).name for feature in old.features]
    yield from _members("features", old_names, [feature.name for feature in new.features])
    for name, now in pairs.items():
        was, shown = old.feature_named[name], quote(now.name)
        yield Change("name of a feature", quote(was.name), shown)
        yield Change(f"column of {shown}", quote(was.column), quote(now.column))
        yield Change(f"type of {shown}", _type(was), _type(now))
        yield from _members(
            f"{'levels' if now.kind is Kind.ORDINAL else 'categories'} of {shown}", was.values, now.values
        )


def _type(feature: Feature) -> str:
    return "{} {}..{}".format(feature.kind, *feature.bounds) if feature.bounds else str(feature.kind)


def _members(what: str, old: Sequence[str], new: Sequence[str]) -> Changes:
    """Generated code numbers the members, so one that only moves is a change too."""
    old_places, new_places = ({name: place for place, name in enumerate(names)} for names in (old, new))
    yield Change(what, _listed(name for name in old if name not in new_places) or None, None)
    yield Change(what, None, _listed(name for name in new if name not in old_places) or None)
    if moved := [name for name in new if old_places.get(name, new_places[name]) != new_places[name]]:
        was, now = (
            name_list([f"{quote(name)} at {places[name]}" for name in moved], _NAMES_SHOWN)
            for places in (old_places, new_places)
        )
        yield Change(f"order of the {what}, counted from 0", was, now)


def _training(old: Classifier, new: Classifier) -> Changes:
    def described(model: Classifier) -> dict[str, str]:
        trained = model.trained
        trends = (
            f"{quote(t.feature)} {'increasing' if t.increasing else 'decreasing'} {quote(t.label)}"
            for t in model.monotone
        )
        return {
            "training data": f"{trained.rows:,} rows with hash {trained.data_hash}" if trained else "none",
            "method": format_method(model.method) if model.method else "written by hand",
            "grades": format_policy(model.grades) if model.grades else "the default",
            "weight": "none" if model.weight is None else quote(model.weight),
            "balance classes": "on" if model.balance else "off",
            "recall": _amounts(model.vote.recall, "%"),
            "cost": _amounts(model.vote.cost),
            "forbid": ", ".join(sorted(" with ".join(map(quote, sorted(pair))) for pair in model.forbid))
            or "none",
            "monotone": ", ".join(sorted(trends)) or "none",
        }

    was, now = described(old), described(new)
    return (Change(subject, was[subject], now[subject]) for subject in now)
