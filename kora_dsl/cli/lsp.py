"""`kora lsp`"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec

from kora_dsl.diagnostics import KoraError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--stdio", action="store_true", help="use standard input and output, as it always does"
    )


def run(arguments: Namespace) -> int:
    if find_spec("pygls") is None:
        raise KoraError("kora lsp needs pygls", hint='in the Kora checkout, run pip install ".[lsp]"')
    from kora_dsl.lsp.server import serve

    serve()
    return 0
