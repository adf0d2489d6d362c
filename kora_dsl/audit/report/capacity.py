"""The bound on a Kora model's true error that follows from how many models its search could have chosen."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from kora_dsl.audit.evaluate import Evaluation
from kora_dsl.audit.held_out import Cases
from kora_dsl.audit.origin import Origin
from kora_dsl.ir import Classifier, Cuts, Feature, Kind, KoraMethod, spec_of
from kora_dsl.language.hashes import is_edited
from kora_dsl.table.table import Table

RISK = 0.05
"""The probability that the bound fails."""


@dataclass(frozen=True)
class Capacity:
    candidates: float
    log_models: float
    allowance: float
    """What the true error may exceed a training error above zero by."""
    training_error: float | None
    bound: float | None
    """On the true error. Like `training_error`, it is known only from the training rows."""


def capacity_of(model: Classifier, cases: Cases, result: Evaluation) -> Capacity | None:
    """`result` is the model's own on these rows. None where the bound does not hold, or cannot be known."""
    if model.trained is None or not isinstance(model.method, KoraMethod) or model.signals or is_edited(model):
        return None
    if result.origin is Origin.TRAINING:
        rows = cases.observations
        independent = rows.weights.sum() ** 2 / rows.sum_of_squares(rows.weights)  # a cluster counts once
        return capacity(model, cases.table, independent, 1 - result.figures.accuracy)
    if model.group or model.time or (model.weight and model.trained.observations is None):
        return None  # the number of independent training rows is not recorded
    return capacity(model, cases.table, max(1, model.trained.observations or model.trained.rows), None)


def capacity(model: Classifier, table: Table, observations: float, training_error: float | None) -> Capacity:
    """`table` holds the training rows exactly if `training_error` is given."""
    method, spec = model.method, spec_of(model)
    assert isinstance(method, KoraMethod) and model.trained is not None
    choices = []
    for feature in spec.testable_features:
        may_have_gaps = training_error is None or bool(np.isnan(table.columns[feature.name]).any())
        choices.append(_conditions(spec, method, feature, model.trained.rows, may_have_gaps))
    candidates = conjunctions(choices, method.length)
    most_rules = method.per_class if method.select == "cover" else None
    log_models = len(model.classes) * _log_subsets(candidates, most_rules) + _log_other_choices(model)
    excess = (log_models - math.log(RISK)) / observations
    allowance = math.sqrt(excess / 2)
    bound = None if training_error is None else training_error + allowance if training_error else excess
    return Capacity(candidates, log_models, allowance, training_error, bound)


def conjunctions(choices: Iterable[tuple[int, bool]], length: tuple[int, int]) -> float:
    """How many have these lengths, given each feature's conditions and whether a rule may take several."""
    shortest, longest = length
    ways = np.zeros(longest + 1)
    ways[0] = 1
    for conditions, several in choices:
        of_feature = [float(math.comb(conditions, taken)) for taken in range(longest + 1 if several else 2)]
        ways = np.convolve(ways, of_feature)[: longest + 1]
    return float(ways[shortest:].sum())


def _conditions(
    spec: Classifier, method: KoraMethod, feature: Feature, rows: int, may_have_gaps: bool
) -> tuple[int, bool]:
    if feature.kind is Kind.FLAG:
        return 2 + may_have_gaps, False
    policy = spec.policy_for(feature)
    if feature.kind is Kind.NOMINAL:
        tests = len(feature.values)
    else:
        # A learned cut might have gone between any two neighbouring values.
        cuts = (len(feature.values) or max(1, rows)) - 1
        grades = math.comb(cuts + 2, 2)
        if isinstance(policy, Cuts):
            cuts, grades = len(policy.values), len(policy.values) + 1
        tests = cuts if method.coding == "thresholds" else grades
    return 2 * (tests + len(feature.special)) + may_have_gaps, method.select == "cover"


def _log_subsets(candidates: float, most: int | None) -> float:
    """The logarithm of the number of ways to take at most so many candidates."""
    if most is None or most >= candidates:
        return candidates * math.log(2)
    taken = np.arange(most)
    return float(np.logaddexp.reduce(np.cumsum(np.log((candidates - taken) / (taken + 1))), initial=0.0))


def _log_other_choices(model: Classifier) -> float:
    """Training may also set the points of the expert's rules, the base points, and the order of ties."""
    assert model.trained is not None
    classes = len(model.classes)
    reach = sum(abs(points or 0) for rule in model.rules for _, points in rule.points)
    fitted = len(model.trained.given_conditions) + classes * bool(model.vote.recall or model.vote.cost)
    ties = math.lgamma(classes + 1) if model.vote.otherwise == "best" else 0
    return fitted * math.log(2 * (reach + model.vote.threshold + 1) + 1) + ties
