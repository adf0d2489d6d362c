"""`kora verify`"""

from __future__ import annotations

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from kora_dsl.audit.verify.machines import HOST, MACHINES, Machine
from kora_dsl.audit.verify.verification import Answer, Code, Mismatch, Result, Verification, find_code
from kora_dsl.cli import console
from kora_dsl.codegen.literals import shortest_repr
from kora_dsl.diagnostics import printable, suggest
from kora_dsl.ir import Classifier, Kind
from kora_dsl.language.hashes import rules_hash
from kora_dsl.language.printer import format_rule, quote

_RULES_SHOWN = 5


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("--data", type=Path, metavar="FILE", help="run these rows as well as the probes")
    parser.add_argument(
        "--on", type=_machines, default=[HOST], metavar=",".join(MACHINES), help="default: host"
    )
    parser.add_argument(
        "--code", type=Path, metavar="DIR", help="where NAME.c and NAME.h are (default: beside the model)"
    )
    console.add_json_argument(parser)


def run(arguments: Namespace) -> int:
    model = console.load_model(arguments.model)
    for machine in arguments.on:
        machine.check_tools()
    code = find_code(model, arguments.code or arguments.model.parent, must_exist=arguments.code is not None)
    for path in code.paths:
        if rules_hash(model).encode() not in code.files[path.name]:
            console.notice(f"{path} was generated from other rules than this model's; compile it again")
    table = None
    if arguments.data is not None:
        from kora_dsl.table.reading import read_rows

        table = read_rows(model, arguments.data, console.notice)
    verification = Verification(model, code, table)
    results = list(verification.results(arguments.on))
    agrees = not any(result.mismatches for result in results)
    if arguments.json:
        rows = {"data_rows": verification.data_rows, "probes": verification.probes}
        summary = {"ok": agrees, "rules_hash": rules_hash(model), "files": list(map(str, code.paths)), **rows}
        console.print_json(summary | {"results": list(map(_as_json, results))})
    else:
        _print_results(model, code, verification, results)
    return 0 if agrees else 1


def _print_results(model: Classifier, code: Code, verification: Verification, results: list[Result]) -> None:
    read = {path.name: str(path) for path in code.paths}
    suffixes = ["c", "h", "py"] if any(result.target == "python" for result in results) else ["c", "h"]
    names = (f"{model.name}.{suffix}" for suffix in suffixes)
    print("Code:", printable(", ".join(read.get(name, f"{name} (generated afresh)") for name in names)))
    print(f"Rows: {verification.data_rows:,} of data, {verification.probes:,} around cuts, gaps and limits\n")
    header = ("target", "result", "rows", "flash (bytes)", "stack (bytes)", "cycles (mean)", "cycles (most)")
    lines: list[tuple[str, ...]] = [header]
    for result in results:
        figures = (result.rows, result.flash, result.stack, result.mean_cycles, result.most_cycles)
        verdict = f"{result.mismatches:,} DIFFER" if result.mismatches else "agrees"
        lines.append(
            (result.target, verdict, *("" if figure is None else f"{figure:,}" for figure in figures))
        )
    columns = [column for column in zip(*lines, strict=True) if any(column[1:])]
    print(console.format_table(list(zip(*columns, strict=True)), "<<"))
    for result in results:
        if result.first_mismatch:
            print("", *map(printable, _describe(model, result.target, result.first_mismatch)), sep="\n")


def _describe(model: Classifier, target: str, mismatch: Mismatch) -> list[str]:
    row = "this probe row" if mismatch.row is None else f"row {mismatch.row}"
    lines = [f"Mismatch on {target}, in {row}:"]
    for name, value in mismatch.values.items():
        if isinstance(value, float):
            value = shortest_repr(value, model.feature_named[name].kind is Kind.FLOAT32)
        lines.append(f"  {quote(name)} = {'(missing)' if value is None else value}")
    lines += [f"the model says {_said(mismatch.expected)}", f"the code says  {_said(mismatch.found)}"]
    if "invalid" not in (mismatch.expected.outcome, mismatch.found.outcome):
        in_model = set(mismatch.expected.fired)
        disputed = in_model.symmetric_difference(mismatch.found.fired)
        for rule in [rule for rule in model.all_rules if rule.name in disputed][:_RULES_SHOWN]:
            lines.append(
                f"fires in the {'model' if rule.name in in_model else 'code'} only: {format_rule(rule)}"
            )
    return lines


def _said(answer: Answer) -> str:
    verdict = answer.outcome if answer.label is None else quote(answer.label)
    scores = ", ".join(f"{quote(label)} {score}" for label, score in answer.scores.items())
    return f"{verdict}, with scores {scores}" if scores else verdict


def _as_json(result: Result) -> dict[str, object]:
    described = dict(vars(result))
    if mismatch := result.first_mismatch:
        described["first_mismatch"] = {
            "row": mismatch.row,
            "values": {
                name: str(value) if isinstance(value, float) and math.isinf(value) else value
                for name, value in mismatch.values.items()
            },
            "expected": mismatch.expected._asdict(),
            "found": mismatch.found._asdict(),
        }
    return described


def _machines(text: str) -> list[Machine]:
    names = dict.fromkeys(name.strip() for name in text.split(","))
    for name in names:
        if name not in MACHINES:
            raise ArgumentTypeError(f"no machine {name!r}; {suggest(name, MACHINES)}")
    return [MACHINES[name] for name in names]
