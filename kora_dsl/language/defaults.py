"""Completes a few statements into a whole spec."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

from kora_dsl.diagnostics import KoraError
from kora_dsl.ir import Classifier
from kora_dsl.language.parser import parse, source_of
from kora_dsl.language.syntax import parse_tree
from kora_dsl.language.words import quote


@lru_cache(maxsize=16)  # a search or a cross-validation fits the same spec many times
def parse_with_defaults(statements: str, name: str, target: str, method: str) -> Classifier:
    """Supply the `classifier`, `target`, `rules` and `otherwise best` that the statements leave out."""
    written = parse_tree(source_of(statements, "spec")).statements
    given = {str(node.data) for _, statement in written for node in statement.iter_subtrees()}
    if "format" in given:
        raise KoraError("these statements are a model, not a spec", hint="read a model with kora_dsl.load()")
    defaults = {
        "classifier": f"classifier {quote(name)}",
        "target": f"target {quote(target)}",
        "method": method,
    }
    lines = [statements, *(line for keyword, line in defaults.items() if keyword not in given)]
    spec = parse("\n".join(lines), "spec")
    return spec if "otherwise" in given else replace(spec, vote=replace(spec.vote, otherwise="best"))
