"""A model to C, Python, SQL and JSON. Each target decides exactly as `vote.decide` does."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import import_module

from kora_dsl.codegen.lowering import lower
from kora_dsl.codegen.rendering import heading_of
from kora_dsl.diagnostics import KoraError
from kora_dsl.ir import Classifier
from kora_dsl.seal import sealed


def generate(model: Classifier, targets: Iterable[str]) -> dict[str, str]:
    """Each file's sealed text by its name, for some of `ir.EMIT_TARGETS`."""
    targets = dict.fromkeys(targets)
    if "c" in targets and "c-compact" in targets:
        raise KoraError("`c` and `c-compact` write the same two files", hint="choose one of them")
    program, heading = lower(model), heading_of(model)
    files: dict[str, str] = {}
    for target in targets:
        language, _, form = target.partition("-")
        emit = import_module(f"{__name__}.{language}").emit
        texts = emit(program, heading, compact=True) if form else emit(program, heading)
        files |= {f"{model.name}.{suffix}": sealed(text) for suffix, text in texts.items()}
    return files
