"""Why a model gives one row its answer."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from kora_dsl import vote
from kora_dsl.audit.numbering import case_names, row_numbers
from kora_dsl.audit.reasons import cost_of, top_reasons
from kora_dsl.ir import AnyRule, Classifier, Condition, Feature, Kind
from kora_dsl.ir.reasons import reason_codes
from kora_dsl.ir.regions import box_of, can_hold, region_of, special_positions
from kora_dsl.language.hashes import is_edited
from kora_dsl.mining.cuts import shortest_text
from kora_dsl.table.table import Table

_NEAREST_RULES = 5


@dataclass(frozen=True)
class Check:
    """One condition, tried on the row."""

    condition: Condition
    holds: bool
    distance: float
    """How far it is from holding: up to 2 for a number, relative to its size, and 1 for anything else."""


@dataclass(frozen=True)
class Trial:
    """One rule, tried on the row."""

    rule: AnyRule
    checks: tuple[Check, ...]

    @property
    def failures(self) -> int:
        return sum(not check.holds for check in self.checks)


@dataclass(frozen=True)
class Explanation:
    number: int
    """Of the row, or of a window's last one, from 1."""
    name: str | None
    """Its id, or its recording's name."""
    values: dict[str, str | None]
    """Of each input and computed feature that can change the answer, as text. None is a gap."""
    decision: str | None
    reason: vote.Reason
    fired: tuple[Trial, ...]
    """In the model's order, so an `always` that decides comes first."""
    scores: dict[str, int]
    """The highest first, and of equals the one that wins a tie."""
    margin: int
    missing_required: tuple[str, ...]
    probabilities: dict[str, float] | None
    reasons: dict[str, tuple[int, list[str]]]
    """By their words: the points that they cost, and the features. Empty unless there is a single score."""
    summed: int
    """How many windows the scores are the sum of."""
    nearest: tuple[Trial, ...]
    """Rules that did not fire: the fewest failed conditions first, then the closest values."""
    edited: bool
    """Whether a hand edit has outdated the counts beside the rules."""


def explain(model: Classifier, table: Table, row_index: int) -> Explanation:
    earlier = table.take(np.arange(max(0, row_index + 1 - model.vote.smooth), row_index + 1))
    row, outcome = table.take(np.array([row_index])), vote.decide(model, earlier)
    decision, scores = int(outcome.decisions[-1]), outcome.scores[-1].tolist()
    trials = [Trial(rule, tuple(_check(c, model, row) for c in rule.conditions)) for rule in model.all_rules]
    missed = [
        trial
        for trial in trials
        if trial.failures and can_hold(box_of(trial.rule.conditions, model.feature_named))
    ]
    missed.sort(key=lambda trial: (trial.failures, sum(check.distance for check in trial.checks)))
    values = {f.name: value_text(f, row, 0) for f in model.needed_values}
    probabilities = None
    if model.scale is not None and vote.has_probabilities(model, outcome.reasons)[-1]:
        probabilities = dict(zip(model.classes, vote.probabilities(model, outcome)[-1].tolist(), strict=True))
    reasons = {}
    if codes := reason_codes(model):
        words, costs = top_reasons(model, earlier, outcome, len(values))
        for text, cost in zip(filter(None, words[-1]), costs[-1].tolist(), strict=False):
            costly = (code for code in codes if code.words == text and cost_of(code, model, row)[0])
            reasons[text] = cost, [name for code in costly for name in code.features]
    return Explanation(
        number=int(row_numbers(table)[row_index]),
        name=next((names[0] for names in case_names(model, row).values()), None),
        values=values,
        decision=None if decision == vote.ABSTAIN else model.classes[decision],
        reason=vote.Reason(outcome.reasons[-1]),
        fired=tuple(trial for trial in trials if not trial.failures),
        scores={
            model.classes[code]: scores[code]
            for code in sorted(model.tie_order, key=lambda code: -scores[code])
        },
        margin=int(outcome.margins[-1]),
        missing_required=tuple(
            f.name for f in model.needed_features if f.required and np.isnan(vote.values_of(f, row)[0])
        ),
        probabilities=probabilities,
        reasons=reasons,
        summed=1 if outcome.summed is None else int(outcome.summed[-1]),
        nearest=tuple(missed[:_NEAREST_RULES]),
        edited=is_edited(model),
    )


def _check(condition: Condition, model: Classifier, row: Table) -> Check:
    feature = model.feature_named[condition.feature]
    region, value = region_of(condition, feature), float(vote.values_of(feature, row)[0])
    if region.holds(value):
        return Check(condition, True, 0)
    edges = [edge for ends in region.ranges for edge in ends if math.isfinite(edge)]
    if not (feature.kind.is_numeric and math.isfinite(value) and edges) or value in special_positions(
        feature
    ):
        return Check(condition, False, 1)
    return Check(condition, False, min(abs(value - edge) / max(abs(value), abs(edge)) for edge in edges))


def value_text(
    feature: Feature, table: Table, row: int, flags: tuple[str, str] = ("false", "true")
) -> str | None:
    """A row's value. None is a gap, but an unlisted value keeps its text even where it counts as one."""
    value = float(table.columns[feature.name][row])
    if math.isnan(value):
        return None
    if feature.kind.is_numeric:
        return shortest_text(feature, value)
    names = flags if feature.kind is Kind.FLAG else feature.values
    return names[int(value)] if value < len(names) else str(table.unlisted[feature.name][row])
