"""How `evaluate` and `verify` print what became of the spec's `require` block."""

from __future__ import annotations

from collections.abc import Sequence

from kora_dsl.audit.figure_text import measured
from kora_dsl.cli.console import format_table
from kora_dsl.ir.figures import Verdict
from kora_dsl.language.printer import format_requirement


def verdict_table(verdicts: Sequence[Verdict]) -> str:
    rows = [
        (format_requirement(one.requirement), measured(one), "met" if one.is_met else "MISSED")
        for one in verdicts
    ]
    return format_table([("requirement", "measured", ""), *rows], "<><")


def verdict_records(verdicts: Sequence[Verdict]) -> list[dict[str, object]]:
    return [
        {"requirement": format_requirement(one.requirement), "value": one.value, "met": one.is_met}
        for one in verdicts
    ]
