"""The frozen, typed form of a `.kora` file. It imports nothing outside the standard library."""

from kora_dsl.ir.classifier import ABSTAIN, EMIT_TARGETS, FORMAT, Classifier, Trained, spec_of
from kora_dsl.ir.features import Cuts, Entropy, Feature, GradePolicy, Kind, Quantiles, Uniform
from kora_dsl.ir.formulas import Constant, Formula, Name, Operation, Statistic
from kora_dsl.ir.rules import (
    Always,
    AnyRule,
    Bound,
    Condition,
    Interval,
    IsMissing,
    IsSet,
    OneOf,
    Rule,
    comparisons,
)
from kora_dsl.ir.settings import (
    METHODS,
    Amount,
    CoralMethod,
    DataSource,
    KoraMethod,
    Method,
    Monotone,
    NormalMethod,
    Requirement,
    Scaling,
    ScorecardMethod,
    Vote,
    WeightedMethod,
    Window,
)

__all__ = [
    "ABSTAIN", "EMIT_TARGETS", "FORMAT", "METHODS", "Always", "Amount", "AnyRule", "Bound", "Classifier",
    "Condition", "Constant", "CoralMethod", "Cuts", "DataSource", "Entropy", "Feature", "Formula",
    "GradePolicy", "Interval", "IsMissing", "IsSet", "Kind", "KoraMethod", "Method", "Monotone", "Name",
    "NormalMethod", "OneOf", "Operation", "Quantiles", "Requirement", "Rule", "Scaling", "ScorecardMethod",
    "Statistic", "Trained", "Uniform", "Vote", "WeightedMethod", "Window", "comparisons", "spec_of",
]  # fmt: skip
