"""The frozen, typed form of a `.kora` file. It imports nothing outside the standard library."""

from kora_dsl.ir.classifier import EMIT_TARGETS, FORMAT, Classifier, Trained, spec_of
from kora_dsl.ir.features import Cuts, Entropy, Feature, GradePolicy, Kind, Quantiles, Uniform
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
    Vote,
    WeightedMethod,
)

__all__ = [
    "EMIT_TARGETS", "FORMAT", "METHODS", "Always", "Amount", "AnyRule", "Bound", "Classifier", "Condition",
    "CoralMethod", "Cuts", "DataSource", "Entropy", "Feature", "GradePolicy", "Interval", "IsMissing",
    "IsSet", "Kind", "KoraMethod", "Method", "Monotone", "OneOf", "Quantiles", "Rule", "Trained", "Uniform",
    "Vote", "WeightedMethod", "comparisons", "spec_of",
]  # fmt: skip
