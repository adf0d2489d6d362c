"""Trains a model's stored spec again, to cross-validate it and to see what luck could have done."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kora_dsl.audit.evaluate import Evaluation, evaluate_spec
from kora_dsl.audit.held_out import Cases, labelled_cases
from kora_dsl.audit.report.chance import Chance, chance
from kora_dsl.audit.stability import DEFAULT_RESAMPLES, Stability, resampled
from kora_dsl.diagnostics import KoraError
from kora_dsl.ir import Classifier, CoralMethod, KoraMethod
from kora_dsl.mining.value_lists import retrainable
from kora_dsl.runner import Runner
from kora_dsl.table.table import Table

_SMALL_TABLE = 20_000  # distinct rows times classes
_FEW_RESAMPLES = 6


@dataclass(frozen=True)
class Retraining:
    """What training the model's spec again shows, on its training rows."""

    validation: Evaluation | None = None
    obstacle: str = ""
    """Why there is no cross-validation."""
    stability: Stability | None = None
    chance: Chance | None = None
    gives_other_rules: bool = False
    """Than the model's, on all of the rows."""


def retrained(
    model: Classifier, source: Table, seen: Cases | None, runner: Runner, by: str | None
) -> Retraining:
    """`seen` are the source's cases as the model reads them. Without them, it only cross-validates."""
    if model.method is None:
        return Retraining(obstacle="its rules were written by hand, so there is no training to repeat")
    spec, source = retrainable(model, source)
    if any(feature.name not in source.columns for feature in spec.signals or spec.features):
        return Retraining(obstacle="the data lacks some of the features that training looked at")
    found = Retraining()
    try:
        found = Retraining(validation := evaluate_spec(spec, source, runner, by=by))
        if seen and len(model.rules) > len(spec.rules):
            is_small = len(seen.observations) * len(model.classes) <= _SMALL_TABLE
            goalless = replace(spec, vote=replace(spec.vote, recall=(), cost=()))  # goals change no rule
            count = DEFAULT_RESAMPLES if is_small else _FEW_RESAMPLES
            returns = resampled(goalless, source, runner, count, validation.final)
            own, fresh = ({rule.conditions for rule in one.rules} for one in (model, returns.model))
            found = replace(found, stability=_of_own_rules(returns, model), gives_other_rules=own != fresh)
        if seen and isinstance(model.method, KoraMethod | CoralMethod):
            spec, cases = labelled_cases(spec, source, runner)
            found = replace(found, chance=chance(model, seen.observations, spec, cases.observations, runner))
    except KoraError as error:
        return replace(found, obstacle=error.diagnostics[0].message)
    return found


def _of_own_rules(stability: Stability, model: Classifier) -> Stability:
    """It is of a model trained afresh. After an edit, or on slightly other rows, that has other rules."""
    by_conditions = {rule.conditions: stability.rules.get(rule.name) for rule in stability.model.rules}
    counts = {rule.name: by_conditions.get(rule.conditions) for rule in model.rules}
    return replace(stability, rules={name: count for name, count in counts.items() if count is not None})
