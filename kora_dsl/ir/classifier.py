"""A whole `.kora` file: a spec, or the model that training makes of it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from kora_dsl.ir.features import Cuts, Feature, GradePolicy, Kind
from kora_dsl.ir.rules import Always, AnyRule, Condition, OneOf, Rule, comparisons
from kora_dsl.ir.settings import DataSource, Method, Monotone, Vote, WeightedMethod

FORMAT = 1
EMIT_TARGETS = ("python", "c", "sql", "json")


@dataclass(frozen=True)
class Trained:
    """What a model was trained on, and the parts of its spec that training wrote over."""

    rows: int = 0
    version: str = ""
    data_hash: str = ""
    spec_hash: str = ""
    rules_hash: str = ""
    given_grades: tuple[tuple[str, GradePolicy], ...] = ()
    given_required: tuple[str, ...] = ()
    given_rules: tuple[str, ...] = ()
    """The expert's rules, kept as written."""
    given_conditions: tuple[str, ...] = ()
    """The expert's rules whose points training set."""


@dataclass(frozen=True)
class Classifier:
    name: str
    target: str
    classes: tuple[str, ...] = ()
    format: int | None = None
    """Set in a model, None in a spec."""
    data: DataSource = DataSource()
    weight: str | None = None
    id: str | None = None
    group: str | None = None
    balance: bool = False
    ignore: tuple[str, ...] = ()
    features: tuple[Feature, ...] = ()
    """Empty in a spec that leaves them to inference."""
    grades: GradePolicy | None = None
    method: Method | None = None
    """None only in a model written by hand."""
    forbid: tuple[tuple[str, str], ...] = ()
    monotone: tuple[Monotone, ...] = ()
    always: tuple[Always, ...] = ()
    base: tuple[tuple[str, int], ...] = ()
    rules: tuple[Rule, ...] = ()
    vote: Vote = Vote()
    emit: tuple[str, ...] = ()
    trained: Trained | None = None

    @property
    def is_model(self) -> bool:
        return self.format is not None

    @cached_property
    def feature_named(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in self.features}

    @cached_property
    def class_codes(self) -> dict[str, int]:
        return {label: code for code, label in enumerate(self.classes)}

    @property
    def all_rules(self) -> tuple[AnyRule, ...]:
        return (*self.always, *self.rules)

    @cached_property
    def conditions_on(self) -> dict[str, list[Condition]]:
        """For each feature that some rule tests, its conditions in the order of the text."""
        found: dict[str, list[Condition]] = {}
        for rule in self.all_rules:
            for condition in rule.conditions:
                found.setdefault(condition.feature, []).append(condition)
        return found

    @cached_property
    def used_names(self) -> frozenset[str]:
        """The features that some condition tests."""
        return frozenset(self.conditions_on)

    def named_values(self, name: str) -> list[str]:
        """The distinct values of a feature that the rules name with `==`, `!=` or a set, sorted."""
        conditions = self.conditions_on.get(name, ())
        return sorted({value for c in conditions if isinstance(c, OneOf) for value in c.values})

    def policy_for(self, feature: Feature) -> GradePolicy | None:
        """An ordered feature's own policy, or else the one for all, whose `cuts` are numbers."""
        if feature.grades or (feature.kind is Kind.ORDINAL and isinstance(self.grades, Cuts)):
            return feature.grades
        return self.grades

    @cached_property
    def needed_features(self) -> tuple[Feature, ...]:
        """Those that can change a decision. Every evaluator reads and validates these, and no others."""
        return tuple(f for f in self.features if f.required or f.name in self.used_names)

    @property
    def base_scores(self) -> tuple[int, ...]:
        base = dict(self.base)
        return tuple(base.get(label, 0) for label in self.classes)

    @property
    def shifts(self) -> tuple[float, ...]:
        """The vote's `shift` of each class."""
        shift = dict(self.vote.shift)
        return tuple(shift.get(label, 0.0) for label in self.classes)

    @property
    def tie_order(self) -> tuple[int, ...]:
        """Every class's code, the winner of a tie first."""
        return tuple(self.class_codes[label] for label in dict.fromkeys(self.vote.ties + self.classes))

    @property
    def comparisons(self) -> int:
        return sum(comparisons(rule.conditions) for rule in self.all_rules)


def spec_of(model: Classifier) -> Classifier:
    """The spec that a model's stored settings describe, with the model's types and classes."""
    given = model.trained or Trained()
    policies = dict(given.given_grades)

    def as_given(feature: Feature) -> Feature:
        marked_by_training = feature.required and feature.name not in given.given_required
        return feature.marked(policies.get(feature.name), None if marked_by_training else feature.required)

    rules = tuple(
        Rule(
            rule.name,
            rule.conditions,
            rule.points if rule.name in given.given_rules else ((rule.points[0][0], None),),
        )
        for rule in model.rules
        if rule.name in given.given_rules or rule.name in given.given_conditions
    )
    return replace(
        model,
        format=None,
        features=tuple(map(as_given, model.features)),
        method=model.method or WeightedMethod(),
        always=tuple(replace(rule, covers=()) for rule in model.always),
        base=(),
        rules=rules,
        vote=replace(model.vote, scale=None, shift=()),
        trained=None,
    )
