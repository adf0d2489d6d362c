"""Which files belong to a spec or a model."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from kora_dsl.diagnostics import KoraError, span_of, suggest
from kora_dsl.ir import EMIT_TARGETS, Classifier

DEFAULT_TARGETS = ("python", "c")


def data_path(spec: Classifier, spec_path: str | Path | None) -> Path:
    """The spec's `data` file, which is relative to the spec's own file if it has one."""
    if spec.data.path is None:
        raise KoraError("this spec names no data", span_of(spec.name), 'add data "file.csv", or pass --data')
    return Path(spec_path or ".").parent / spec.data.path


def model_path(classifier: Classifier, folder: Path) -> Path:
    return folder / f"{classifier.name}.model.kora"


def code_files(model: Classifier, folder: Path, targets: Iterable[str] = ()) -> dict[Path, str]:
    """The generated code for these targets, or else for the model's own."""
    from kora_dsl.codegen import generate

    chosen = tuple(dict.fromkeys(targets or model.emit or DEFAULT_TARGETS))
    for target in chosen:
        if target not in EMIT_TARGETS:
            raise KoraError(f'no target language "{target}"', hint=suggest(target, EMIT_TARGETS))
    return {folder / name: text for name, text in generate(model, chosen).items()}
