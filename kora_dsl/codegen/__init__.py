"""A model to C, Python, SQL and JSON. Each target decides exactly as `vote.decide` does."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import import_module

from kora_dsl.codegen.rendering import heading_of
from kora_dsl.ir import Classifier
from kora_dsl.seal import sealed


def generate(model: Classifier, targets: Iterable[str]) -> dict[str, str]:
    """Each file's sealed text by its name, for some of `ir.EMIT_TARGETS`."""
    heading = heading_of(model)
    files = {}
    for target in dict.fromkeys(targets):
        for suffix, text in import_module(f"{__name__}.{target}").emit(model, heading).items():
            files[f"{model.name}.{suffix}"] = sealed(text)
    return files
