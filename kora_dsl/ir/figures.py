"""The figures that `require` can name, and the check of a requirement against what a command measured."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from kora_dsl.diagnostics import Diagnostic, span_of, suggest
from kora_dsl.ir.rules import HOLDS
from kora_dsl.ir.settings import Requirement


class Figure(NamedTuple):
    command: Literal["evaluate", "verify"]
    is_share: bool = False
    """It runs from 0 to 1, and so may be given as a percentage."""
    of_class: Literal["never", "maybe", "always"] = "never"


FIGURES = {
    "accuracy": Figure("evaluate", True),
    "balanced_accuracy": Figure("evaluate", True),
    "abstained": Figure("evaluate", True),
    "majority_baseline": Figure("evaluate", True),
    "precision": Figure("evaluate", True, "always"),
    "recall": Figure("evaluate", True, "always"),
    "specificity": Figure("evaluate", True, "always"),
    "roc_auc": Figure("evaluate", True, "maybe"),
    "average_precision": Figure("evaluate", True, "maybe"),
    "log_loss": Figure("evaluate"),
    "brier_score": Figure("evaluate"),
    "calibration_slope": Figure("evaluate"),
    "mean_confidence": Figure("evaluate", True),
    "false_alarms": Figure("evaluate", True),
    "false_changes": Figure("evaluate"),
    "delay": Figure("evaluate"),
    "rules": Figure("evaluate"),
    "comparisons": Figure("evaluate"),
    **dict.fromkeys(["flash", "ram", "stack", "mean_cycles", "most_cycles", "mismatches"], Figure("verify")),
}

_DIGITS = 12  # 9 of 10 is 90%, whatever the rounding of floats says


class Verdict(NamedTuple):
    requirement: Requirement
    value: float | None
    """None where the figure is undefined, which meets no requirement."""
    is_met: bool


def check(requirements: Iterable[Requirement], measured: Mapping[str, float | None]) -> list[Verdict]:
    """Judge those that were measured. The key of a class's figure is as written: `recall fault`."""

    def verdict(requirement: Requirement, value: float | None) -> Verdict:
        holds, limit = HOLDS[requirement.operator], round(requirement.limit.of(1), _DIGITS)
        return Verdict(requirement, value, value is not None and holds(round(value, _DIGITS), limit))

    return [verdict(one, measured[key_of(one)]) for one in requirements if key_of(one) in measured]


def key_of(requirement: Requirement) -> str:
    return requirement.figure if requirement.label is None else f"{requirement.figure} {requirement.label}"


def requirement_faults(requirements: Iterable[Requirement]) -> Iterator[Diagnostic]:
    for requirement in requirements:
        name, limit = requirement.figure, requirement.limit
        figure, span = FIGURES.get(name), span_of(name)
        if figure is None:
            yield Diagnostic(f'there is no figure "{name}"', span, suggest(name, FIGURES))
        elif requirement.label is None and figure.of_class == "always":
            yield Diagnostic(f"`{name}` is a figure of one class", span, f"write `{name} CLASS`")
        elif requirement.label is not None and figure.of_class == "never":
            yield Diagnostic(f"`{name}` is not a figure of one class", span, "leave out the class")
        elif limit.percent and not figure.is_share:
            yield Diagnostic(f"`{name}` is not a percentage", span, "leave out the %")
        elif figure.is_share and limit.of(1) > 1:
            yield Diagnostic(f"`{name}` is at most 100%", span, "write a share such as 0.9, or 90%")
