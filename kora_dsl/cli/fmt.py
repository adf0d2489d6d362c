"""`kora fmt`"""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from kora_dsl.diagnostics import KoraError, printable
from kora_dsl.language.formatter import formatted
from kora_dsl.language.parser import read_text
from kora_dsl.output import write_files


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths", type=Path, nargs="+", metavar="FILE", help="specs, models, or folders of them"
    )
    parser.add_argument(
        "--check", action="store_true", help="change nothing, and fail if a file would change"
    )


def run(arguments: Namespace) -> int:
    changed: dict[Path, str] = {}
    for given in arguments.paths:
        for path in sorted(filter(Path.is_file, given.rglob("*.kora"))) if given.is_dir() else [given]:
            old = read_text(path)
            if (new := formatted(old, str(path))) != old:
                changed[path] = new
    if not arguments.check:
        for path in changed:
            if not os.access(path, os.W_OK):
                raise KoraError(f"will not format {path}: it is read-only")
        write_files({path.resolve(): text for path, text in changed.items()}, force=True)
    for path in changed:
        print("would format" if arguments.check else "formatted", printable(str(path)))
    return int(arguments.check and bool(changed))
