"""`kora compile`"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from kora_dsl.cli import console
from kora_dsl.files import code_files
from kora_dsl.ir import EMIT_TARGETS, Classifier
from kora_dsl.language.hashes import rules_hash
from kora_dsl.output import write_files
from kora_dsl.seal import has_seal


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument(
        "--emit",
        type=partial(console.list_of, "target language", EMIT_TARGETS),
        default=(),
        metavar=",".join(EMIT_TARGETS),
        help="default: the model's `emit`",
    )
    console.add_output_arguments(parser)


def run(arguments: Namespace) -> int:
    model = console.load_model(arguments.model)
    files = code_files(model, arguments.out, arguments.emit)
    write_files(files, [arguments.model], arguments.force)
    announce_files(model, list(files))
    return 0


def announce_files(model: Classifier, written: list[Path]) -> None:
    """Say what was written, and name any code beside it that other rules produced."""
    console.wrote(written)
    for suffix in ("c", "py", "sql", "scores.sql", "json"):
        path = written[0].with_name(f"{model.name}.{suffix}")
        if path not in written and path.is_file():
            text = path.read_text(encoding="utf-8", errors="replace")
            if has_seal(text) and rules_hash(model) not in text:
                console.notice(f"{path} holds other rules than this model; generate it again or delete it")
