"""A model as the four steps that every target takes: read the inputs, derive features, test, and vote."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from kora_dsl.codegen.arithmetic import Expression, expression_of
from kora_dsl.codegen.checks import Clause, clauses_of
from kora_dsl.codegen.inputs import Input, input_of
from kora_dsl.codegen.names import Scope
from kora_dsl.ir import ABSTAIN, Always, AnyRule, Classifier, Feature, Statistic
from kora_dsl.ir.formulas import valid_bounds
from kora_dsl.language.printer import format_feature, format_rule, format_vote


class Derived(NamedTuple):
    feature: Feature
    text: str
    expression: Expression


class Branch(NamedTuple):
    """A rule. It fires when all its clauses hold."""

    name: str
    text: str
    clauses: list[Clause]
    awards: list[tuple[int, int]]
    """(a class's code, points)"""
    answer: int | None
    """Of an `always`: a class's code, or `ABSTAIN`."""


class Voting(NamedTuple):
    text: str
    base: tuple[int, ...]
    strongest: bool
    tie_order: tuple[int, ...]
    threshold: int
    """The top class must lead by more than this."""
    otherwise: int | None
    """The answer to a closer vote or a required gap: a class's code, `ABSTAIN`, or None for the top class."""

    @property
    def can_be_close(self) -> bool:
        """Whether a small lead can change the answer."""
        return self.otherwise is not None and self.threshold >= 0

    @property
    def with_probabilities(self) -> tuple[str, ...]:
        """What may have settled a row that has probabilities. On any other they could contradict it."""
        if self.otherwise is None:
            return "vote", "close", "gap"
        return ("vote", "close") if self.otherwise == ABSTAIN else ("vote",)


@dataclass(frozen=True)
class Program:
    model: Classifier
    statistics: dict[Statistic, Feature]
    """To the rules, a window's statistic is an integer input, which `codegen.stream` fills."""
    inputs: list[Input]
    derived: list[Derived]
    """Each after those that it reads."""
    always: list[Branch]
    rules: list[Branch]
    vote: Voting

    @property
    def branches(self) -> list[Branch]:
        return self.always + self.rules

    @property
    def features(self) -> list[Feature]:
        """Those that are read, then those that are computed."""
        return [step.feature for step in self.inputs] + [step.feature for step in self.derived]

    @property
    def declared_inputs(self) -> list[Feature]:
        """Read or not."""
        return [*(f for f in self.model.features if f.formula is None), *self.statistics.values()]

    @property
    def required(self) -> list[Feature]:
        return [feature for feature in self.model.features if feature.required]

    @property
    def voiding(self) -> list[Feature]:
        """The features in which a gap changes the answer to `otherwise`."""
        return [] if self.vote.otherwise is None else self.required

    @cached_property
    def score_range(self) -> tuple[int, int]:
        """Bounds on every score, also part-way through the rules."""
        losses, gains = [[0] for _ in self.vote.base], [[0] for _ in self.vote.base]
        for rule in self.rules:
            for code, points in rule.awards:
                (losses if points < 0 else gains)[code].append(points)
        lost, gained = (min, max) if self.vote.strongest else (sum, sum)
        return (
            min(min(base, 0) + lost(own) for base, own in zip(self.vote.base, losses, strict=True)),
            max(max(base, 0) + gained(own) for base, own in zip(self.vote.base, gains, strict=True)),
        )


def lower(model: Classifier) -> Program:
    vote = model.vote
    otherwise = ABSTAIN if vote.fallback is None else model.class_codes[vote.fallback]
    statistics = _statistics(model)
    named = {feature.name for feature in statistics.values()}
    return Program(
        model,
        statistics,
        [input_of(feature, model) for feature in (*model.needed_inputs, *statistics.values())],
        [
            Derived(f, declaration_of(f), expression_of(f.formula, model.feature_named, statistics))
            for f in model.needed_computed
            if f.formula and f.name not in named
        ],
        [_branch(rule, model) for rule in model.always],
        [_branch(rule, model) for rule in model.rules],
        Voting(
            format_vote(model),
            model.base_scores,
            vote.strongest,
            model.tie_order,
            model.threshold,
            None if vote.otherwise == "best" else otherwise,
        ),
    )


def declaration_of(feature: Feature) -> str:
    """For a comment."""
    return format_feature(replace(feature, grades=None))


def _statistics(model: Classifier) -> dict[Statistic, Feature]:
    """The feature that is just this statistic, or else one made for it."""
    named = {f.formula: f for f in reversed(model.needed_computed) if not f.special}
    scope = Scope(model.feature_named)

    def unnamed(node: Statistic) -> Feature:
        name = scope.claim("_".join(map(str, (node.name, *node.signals, *node.parameters))))
        return Feature(name, node.kind, bounds=valid_bounds(node), formula=node)

    return {node: named.get(node) or unnamed(node) for node in model.needed_statistics}


def _branch(rule: AnyRule, model: Classifier) -> Branch:
    tested = rule.name, format_rule(rule), clauses_of(rule.conditions, model.feature_named)
    if isinstance(rule, Always):
        return Branch(*tested, [], model.answer_of(rule))
    return Branch(*tested, [(model.class_codes[label], points or 0) for label, points in rule.points], None)
