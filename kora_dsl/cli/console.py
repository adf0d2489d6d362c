"""What the commands share: notices, tables, JSON, and the arguments that several of them take."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from kora_dsl.diagnostics import KoraError, display_width, printable, suggest
from kora_dsl.ir import Classifier
from kora_dsl.language.hashes import EDITED_NOTICE, STALE_SCALE, is_edited
from kora_dsl.language.parser import load

if TYPE_CHECKING:
    from kora_dsl.runner import Runner


def notice(text: str) -> None:
    print(f"note: {printable(text)}", file=sys.stderr, flush=True)


def wrote(paths: Sequence[Path]) -> None:
    print("wrote", printable(", ".join(map(str, paths))), file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def format_table(rows: Sequence[Sequence[object]], align: str = "") -> str:
    """Columns of text. `align` has `<` or `>` for each; without it the first is left and the rest right."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(display_width, column)) for column in zip(*cells, strict=True)]
    sides = (align or "<").ljust(len(widths), ">")

    def padded(cell: str, width: int, side: str) -> str:
        space = " " * (width - display_width(cell))
        return cell + space if side == "<" else space + cell

    return "\n".join("  ".join(map(padded, row, widths, sides)).rstrip() for row in cells)


def load_model(path: str | Path) -> Classifier:
    model = load(path)
    if not model.is_model:
        raise KoraError(f"{path} is a spec, and this needs a model", hint=f"make one with: kora train {path}")
    notice_edits(model, path)
    return model


def notice_edits(model: Classifier, path: str | Path) -> None:
    if is_edited(model):
        notice(f"{path}: {EDITED_NOTICE}")


def notice_stale_scale(model: Classifier) -> None:
    if model.scale != model.vote.scale:
        notice(f"this model gives no probabilities: {STALE_SCALE}")


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def list_of(what: str, options: Collection[str], text: str) -> list[str]:
    names = list(dict.fromkeys(name.strip() for name in text.split(",")))
    for name in names:
        if name not in options:
            raise ArgumentTypeError(f"no {what} {name!r}; {suggest(name, options)}")
    return names


def add_json_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_output_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, default=Path("generated"), metavar="DIR", help="default: generated"
    )
    parser.add_argument("--force", action="store_true", help="replace edited files and files of other origin")


def add_runner_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--jobs", type=positive_integer, metavar="N", help="threads to use (default: all cores)"
    )
    parser.add_argument("--cluster", metavar="ADDRESS", help="run on this dask.distributed scheduler")


@contextmanager
def open_runner(arguments: Namespace) -> Iterator[Runner]:
    from kora_dsl.cli.progress import ConsoleReporter
    from kora_dsl.cluster import connect
    from kora_dsl.runner import Runner

    with ExitStack() as stack:
        executor = stack.enter_context(connect(arguments.cluster)) if arguments.cluster else None
        yield Runner(arguments.jobs, executor, ConsoleReporter(), executor.threads if executor else None)
