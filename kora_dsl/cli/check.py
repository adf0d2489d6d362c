"""`kora check`"""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from kora_dsl.audit.lint import lint
from kora_dsl.cli import console
from kora_dsl.diagnostics import Diagnostic, KoraError, printable
from kora_dsl.files import data_path
from kora_dsl.language.parser import load
from kora_dsl.table.sources import check_columns


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a spec or a model")
    parser.add_argument("--strict", action="store_true", help="fail on warnings too")
    console.add_json_argument(parser)


def run(arguments: Namespace) -> int:
    findings = _findings(arguments.file)
    if arguments.json:
        console.print_json({"findings": [_as_json(finding) for finding in findings]})
    elif findings:
        print(*findings, sep="\n\n", file=sys.stderr)
    else:
        print(f"{printable(str(arguments.file))}: no faults found")
    return int(any(arguments.strict or finding.severity == "error" for finding in findings))


def _findings(path: Path) -> list[Diagnostic]:
    findings: list[Diagnostic] = []
    try:
        classifier = load(path)
        console.notice_edits(classifier, path)
        findings += lint(classifier)
        if not classifier.is_model and classifier.data.path is not None:
            if (data := data_path(classifier, path)).exists():
                check_columns(classifier, data)
            else:
                console.notice(f"{data} does not exist, so the columns were not checked")
    except KoraError as error:
        findings[:0] = error.diagnostics
    return findings


def _as_json(finding: Diagnostic) -> dict[str, object]:
    line, column = finding.span.line_and_column() if finding.span else (None, None)
    return {
        "severity": finding.severity,
        "message": finding.message,
        "hint": finding.hint,
        "line": line,
        "column": column,
    }
