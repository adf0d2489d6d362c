"""A whole `.kora` file: a spec, or the model that training makes of it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from kora_dsl.ir.canonical import hash_of
from kora_dsl.ir.features import Cuts, Feature, GradePolicy, Kind
from kora_dsl.ir.formulas import Name, Statistic, nodes
from kora_dsl.ir.rules import Always, AnyRule, Condition, OneOf, Rule, comparisons
from kora_dsl.ir.settings import (
    DataSource,
    Method,
    Monotone,
    NormalMethod,
    Requirement,
    ScorecardMethod,
    Vote,
    WeightedMethod,
    Window,
)

FORMAT = 2
EMIT_TARGETS = ("python", "c", "c-compact", "sql", "json")
ABSTAIN = -1
"""In place of a class's code."""


@dataclass(frozen=True)
class Trained:
    """What a model was trained on, and the parts of its spec that training wrote over."""

    rows: int = 0
    version: str = ""
    data_hash: str = ""
    spec_hash: str = ""
    rules_hash: str = ""
    points_hash: str = ""
    scale_hash: str = ""
    observations: float | None = None
    """How many independent rows the training rows are worth."""
    sketch: str = ""
    """A summary that recognises a large part of the training rows, and no single one."""
    gaps: tuple[tuple[str, int], ...] = ()
    """(feature, training rows that lack it)"""
    answers: tuple[tuple[str, int], ...] = ()
    """(class, training rows that are given it)"""
    given_grades: tuple[tuple[str, GradePolicy], ...] = ()
    given_required: tuple[str, ...] = ()
    given_rules: tuple[str, ...] = ()
    """The expert's rules, kept as written."""
    given_conditions: tuple[str, ...] = ()
    """The expert's rules whose points training set."""
    given_cutoff: bool = False
    added_features: tuple[str, ...] = ()
    added_rules: tuple[str, ...] = ()
    """The `always` rules that training wrote."""
    added_open: tuple[str, ...] = ()
    """The nominals that training marked `open`."""


@dataclass(frozen=True)
class Classifier:
    name: str
    target: str
    """Empty where `rules normal` learns without labels."""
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
    weight_kind: Literal["counts", "importance"] | None = None
    time: str | None = None
    independent: bool = False
    """No column is taken for the `group` or the `time` unless the spec names it."""
    recording: str | None = None
    signals: tuple[Feature, ...] = ()
    window: Window | None = None
    requirements: tuple[Requirement, ...] = ()

    @property
    def is_model(self) -> bool:
        return self.format is not None

    @cached_property
    def feature_named(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in self.features}

    @cached_property
    def signal_named(self) -> dict[str, Feature]:
        return {signal.name: signal for signal in self.signals}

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
        """Those that the vote looks at: tested or required."""
        return tuple(f for f in self.features if f.required or f.name in self.used_names)

    @cached_property
    def sources(self) -> dict[str, frozenset[str]]:
        """For each feature: itself, and all features that its formula reads, directly or not."""
        found = {f.name: frozenset([f.name]) for f in self.features}
        for feature in self.features:
            for node in nodes(feature.formula) if feature.formula else ():
                if isinstance(node, Name):
                    found[feature.name] |= found[node.name]
        return found

    @cached_property
    def _needed_sources(self) -> tuple[Feature, ...]:
        names = frozenset().union(*(self.sources[feature.name] for feature in self.needed_features))
        return tuple(feature for feature in self.features if feature.name in names)

    @cached_property
    def needed_inputs(self) -> tuple[Feature, ...]:
        """The columns that can change a decision. Every evaluator reads and checks these, and no others."""
        return tuple(feature for feature in self._needed_sources if feature.formula is None)

    @cached_property
    def needed_computed(self) -> tuple[Feature, ...]:
        """The computed features that can change a decision, each after those that it reads."""
        return tuple(feature for feature in self._needed_sources if feature.formula is not None)

    @property
    def needed_values(self) -> tuple[Feature, ...]:
        return (*self.needed_inputs, *self.needed_computed)

    @cached_property
    def needed_statistics(self) -> tuple[Statistic, ...]:
        formulas = (feature.formula for feature in self.needed_computed if feature.formula)
        return tuple(dict.fromkeys(n for f in formulas for n in nodes(f) if isinstance(n, Statistic)))

    @cached_property
    def needed_signals(self) -> tuple[Feature, ...]:
        names = {name for statistic in self.needed_statistics for name in statistic.signals}
        return tuple(signal for signal in self.signals if signal.name in names)

    @property
    def testable_features(self) -> tuple[Feature, ...]:
        return tuple(feature for feature in self.features if not feature.input_only)

    @cached_property
    def forbidden_pairs(self) -> tuple[tuple[str, str], ...]:
        """Those of `forbid`, and those that would bring them together through a formula."""

        def readers(name: str) -> list[str]:
            return [f.name for f in self.testable_features if name in self.sources[f.name]]

        return tuple((a, b) for first, second in self.forbid for a in readers(first) for b in readers(second))

    def gap_codes(self, feature: Feature) -> tuple[str, ...]:
        """The values that mark a gap in a column."""
        return () if feature.formula else (*self.data.missing, *feature.missing)

    @property
    def abstain_label(self) -> str:
        """What an `always` rule that abstains has after `then`. No class is empty."""
        return "" if "abstain" in self.classes else "abstain"

    def class_of(self, always: Always) -> str | None:
        """None if it abstains."""
        return always.label if always.label in self.class_codes else None

    def answer_of(self, always: Always) -> int:
        return self.class_codes.get(always.label, ABSTAIN)

    # A cut-off is a vote that is never close, in which the rival class has that many points and loses ties.

    @property
    def has_cutoff(self) -> bool:
        """Whether its vote has one, or its method gives it one in training."""
        return bool(self.vote.cutoff) or isinstance(self.method, ScorecardMethod | NormalMethod)

    @property
    def _cutoff_points(self) -> dict[str, int]:
        cutoff = self.vote.cutoff
        return {label: cutoff[1] for label in self.classes if label != cutoff[0]} if cutoff else {}

    @property
    def threshold(self) -> int:
        """The top class wins with a margin above this."""
        return -1 if self.vote.cutoff else self.vote.threshold

    @property
    def base_scores(self) -> tuple[int, ...]:
        base, rival = dict(self.base), self._cutoff_points
        return tuple(base.get(label, 0) + rival.get(label, 0) for label in self.classes)

    @property
    def shifts(self) -> tuple[float, ...]:
        """The points of each class that move its decisions, and not its probability."""
        shift, rival = dict(self.vote.shift), self._cutoff_points
        return tuple(shift.get(label, 0.0) + rival.get(label, 0) for label in self.classes)

    @property
    def tie_order(self) -> tuple[int, ...]:
        """Every class's code, the winner of a tie first."""
        first = self.vote.cutoff[:1] if self.vote.cutoff else self.vote.ties
        return tuple(self.class_codes[label] for label in dict.fromkeys(first + self.classes))

    @property
    def points_hash(self) -> str:
        return hash_of((self.base, *(rule.points for rule in self.rules)))

    @cached_property
    def scale(self) -> float | None:
        """The vote's `scale`, unless that was fitted to other points than these."""
        fitted = self.trained
        if (
            fitted
            and fitted.scale_hash == hash_of(self.vote.scale)
            and fitted.points_hash != self.points_hash
        ):
            return None
        return self.vote.scale

    @property
    def comparisons(self) -> int:
        return sum(comparisons(rule.conditions) for rule in self.all_rules)


def spec_of(model: Classifier) -> Classifier:
    """The spec that a model's stored settings describe, with the model's types and classes."""
    given = model.trained or Trained()
    policies = dict(given.given_grades)

    def as_given(feature: Feature) -> Feature:
        marked_by_training = feature.required and feature.name not in given.given_required
        if feature.name in given.added_open:
            feature = replace(feature, open=False)
        return feature.marked(policies.get(feature.name), None if marked_by_training else feature.required)

    def as_written(rule: Rule) -> Rule:
        if rule.name in given.given_rules:
            return replace(rule, covers=())
        label, points = rule.points[0]
        if model.vote.cutoff and points and points < 0:  # a card takes the other class's points off the event
            (label,) = set(model.classes) - {label}
        return Rule(rule.name, rule.conditions, ((label, None),))

    rules = tuple(as_written(r) for r in model.rules if r.name in given.given_rules + given.given_conditions)
    return replace(
        model,
        format=None,
        features=tuple(as_given(f) for f in model.features if f.name not in given.added_features),
        method=model.method or WeightedMethod(),
        always=tuple(replace(rule, covers=()) for rule in model.always if rule.name not in given.added_rules),
        base=(),
        rules=rules,
        vote=replace(
            model.vote, scale=None, shift=(), cutoff=model.vote.cutoff if given.given_cutoff else None
        ),
        trained=None,
    )
