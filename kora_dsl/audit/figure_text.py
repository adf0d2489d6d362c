"""Figures as text."""

from __future__ import annotations

from kora_dsl.ir.figures import Verdict

_UNDEFINED = "-"


def percent(share: float | None) -> str:
    """Rounding never turns nearly all into all, or a few into none."""
    if share is None:
        return _UNDEFINED
    text = f"{share:.1%}"
    return (
        ">99.9%" if text == "100.0%" and share < 1 - 1e-12 else "<0.1%" if text == "0.0%" and share else text
    )


def percent_range(interval: tuple[float, float]) -> str:
    return f"{percent(interval[0])} to {percent(interval[1])}"


def decimal(value: float | None) -> str:
    return _UNDEFINED if value is None else f"{value:.3f}"


def measured(verdict: Verdict) -> str:
    """With enough digits that a near miss does not look like the limit."""
    if verdict.value is None:
        return "undefined"
    limit = verdict.requirement.limit
    value = verdict.value * (100 if limit.percent else 1)
    shown = round(value) if abs(value) >= 1000 else float(f"{value:.4g}")
    return f"{value if shown == limit.value else shown:,.12g}" + "%" * limit.percent


def amount(count: float) -> str:
    """A count of rows, which weights and repeated folds can make fractional."""
    return f"{count:.2g}" if count < 1 else f"{count:,.1f}".removesuffix(".0")
