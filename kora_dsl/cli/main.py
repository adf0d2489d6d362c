"""Finds the command, runs it, and turns its faults into an exit status."""

from __future__ import annotations

import argparse
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from kora_dsl.diagnostics import KoraError
from kora_dsl.version import __version__

COMMANDS = {
    "init": "print a starter spec for a table",
    "check": "report every error in a spec or model",
    "fmt": "lay out specs and models in the standard way",
    "train": "mine rules, and write the model and its code",
    "evaluate": "cross-validate a spec, or score a model on new rows",
    "predict": "print a model's decision on each row, as CSV",
    "drift": "say whether new rows differ from those that a model was trained on",
    "refit": "fit a model's points, or only its probabilities, again",
    "card": "print a model as a card of points by feature",
    "explain": "say why one row got its answer",
    "report": "write an HTML audit report",
    "diff": "show what changed between two models",
    "compile": "generate code from a model",
    "verify": "build and run the generated code, and compare it with the model",
    "lsp": "serve an editor through the Language Server Protocol",
}
_INTERRUPTED, _BROKEN_PIPE, _TERMINATED = 130, 141, 143  # as a shell reports those signals


def main(argv: Sequence[str]) -> int:
    try:
        arguments = _parser(argv).parse_args(argv)
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except SystemExit as stop:  # argparse has printed the help or the wrong usage, or SIGTERM came
        return int(stop.code or 0)
    except KoraError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        return _BROKEN_PIPE
    except MemoryError:
        print("error: out of memory\n  hint: use fewer rows, features or --jobs", file=sys.stderr)
        return 1
    except OSError as error:  # such as standard output on a full disk
        place = "" if error.filename is None else f"{error.filename}: "
        print(KoraError(f"{place}{error.strerror or error}"), file=sys.stderr)
        return 1
    return status


def run_program() -> NoReturn:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # the shell closed it, and `print` would send notices among the results
            setattr(sys, name, stream := Path(os.devnull).open("w"))  # noqa: SIM115
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    gc.set_threshold(1_000_000)  # imports make many objects and few cycles, so collecting only slows them
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, on the cores of --jobs
    status = main(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError:
        status = status or _BROKEN_PIPE
    # All output is in place. A normal exit would wait for work that Ctrl-C left running, and unload numba.
    os._exit(status)


def _stop(number: int, _: object) -> NoReturn:
    """Unwind, so that no temporary file stays and the terminal gets its cursor back."""
    # Python wraps or drops an exception that is raised during an import or in a finaliser.
    sys.excepthook = lambda *_: os._exit(128 + number)
    sys.unraisablehook = lambda _: os._exit(128 + number)
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(_TERMINATED)


def _parser(argv: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kora", description="Mine readable rules, and compile them to code."
    )
    parser.add_argument("--version", action="version", version=f"kora {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name in argv[:1]:  # only the chosen command pays for its imports
            module = import_module(f"kora_dsl.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser
