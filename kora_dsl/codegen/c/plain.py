"""The rules as `if` statements."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from kora_dsl.codegen.c.interface import Interface
from kora_dsl.codegen.c.keys import value_text
from kora_dsl.codegen.c.layout import all_of, any_of
from kora_dsl.codegen.c.reading import Reading
from kora_dsl.codegen.checks import Check
from kora_dsl.codegen.literals import c_comment
from kora_dsl.codegen.lowering import Branch, Program


class Statement(NamedTuple):
    comment: str
    test: str
    awards: list[tuple[str, int]]
    answer: str | None


def plain_rules(program: Program, interface: Interface, reading: Reading) -> dict[str, object]:
    """What `plain.c.jinja` needs."""
    totals = [reading.variable(label, "score") for label in program.model.classes]
    statements = [
        Statement(
            c_comment(rule.text),
            _test(rule, reading),
            [(totals[code], points) for code, points in rule.awards],
            None if rule.answer is None else interface.answer(rule.answer),
        )
        for rule in program.branches
    ]
    return {
        "statements": statements,
        "totals": list(zip(totals, interface.classes, program.vote.base, strict=True)),
    }


def _test(rule: Branch, reading: Reading) -> str:
    """A gap's key lies at one end of its type, so only a test that would hold there asks for a value."""
    settled = {c[0].feature.name for c in rule.clauses if not any(_passes_gap(check, reading) for check in c)}
    tests: list[str] = []
    for clause in rule.clauses:
        feature = clause[0].feature
        if feature.name not in settled and clause[0].operator != "missing":
            settled.add(feature.name)
            tests += _comparisons(Check(feature, "present"), reading)
        parts = [part for check in clause for part in _comparisons(check, reading)]
        tests += parts if clause[0].operator in ("not in", "never") else [any_of(parts)]
    return all_of(tests)


def _passes_gap(check: Check, reading: Reading) -> bool:
    is_least = reading.keys[check.feature.name].type.gap < 0
    return check.operator in ("missing", "not in", *(("<", "<=") if is_least else (">", ">=")))


def _comparisons(check: Check, reading: Reading) -> Iterator[str]:
    variable, type_ = reading.keys[check.feature.name]
    if check.operator in ("missing", "never"):
        yield f"{variable} == {reading.gap(type_)}"
    if check.operator in ("present", "never"):
        yield f"{variable} != {reading.gap(type_)}"
    operator = {"in": "==", "not in": "!="}.get(check.operator, check.operator)
    yield from (f"{variable} {operator} {value_text(check.feature, value, type_)}" for value in check.values)
