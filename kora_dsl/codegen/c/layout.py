"""Conditions in C, with the brackets that MISRA C asks for."""

from __future__ import annotations

from collections.abc import Sequence

from kora_dsl.codegen.literals import wrapped

_INDENT = 8


def all_of(tests: Sequence[str]) -> str:
    return _joined(tests, "&&")


def any_of(tests: Sequence[str]) -> str:
    return _joined(tests, "||")


def _joined(tests: Sequence[str], operator: str) -> str:
    return tests[0] if len(tests) == 1 else wrapped((f"({test})" for test in tests), _INDENT, f" {operator}")
