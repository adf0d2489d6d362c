"""`kora verify`"""

from __future__ import annotations

import math
import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from kora_dsl.audit.verify.machines import HOST, MACHINES, Machine
from kora_dsl.audit.verify.verification import Answer, Code, Mismatch, Result, Verification, find_code
from kora_dsl.cli import console
from kora_dsl.cli.requirements import verdict_records, verdict_table
from kora_dsl.codegen.literals import shortest_repr
from kora_dsl.diagnostics import printable
from kora_dsl.ir import Classifier, Kind
from kora_dsl.ir.figures import FIGURES, Verdict, check
from kora_dsl.language.hashes import rules_hash
from kora_dsl.language.printer import format_condition, format_requirement, format_rule
from kora_dsl.language.words import quote
from kora_dsl.table.reading import read_rows

_RULES_SHOWN = 5
_TITLES = {
    "rows": "rows",
    "flash": "flash (bytes)",
    "ram": "RAM (bytes)",
    "stack": "stack (bytes)",
    "mean_cycles": "cycles (mean)",
    "most_cycles": "cycles (most)",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("--data", type=Path, metavar="FILE", help="run these rows as well as the probes")
    parser.add_argument(
        "--on", type=_machines, default=[HOST], metavar=",".join(MACHINES), help="default: host"
    )
    parser.add_argument(
        "--code", type=Path, metavar="DIR", help="where NAME.c and NAME.h are (default: beside the model)"
    )
    parser.add_argument(
        "--cflags",
        type=_flags,
        default=[],
        metavar="FLAGS",
        help="for the compiler, as in --cflags='-O2 -flto'",
    )
    console.add_json_argument(parser)


def run(arguments: Namespace) -> int:
    model = console.load_model(arguments.model)
    machines = [machine.with_flags(arguments.cflags) for machine in arguments.on]
    for machine in machines:
        machine.check_tools()
    code = find_code(model, arguments.code or arguments.model.parent, must_exist=arguments.code is not None)
    for path in code.paths:
        if rules_hash(model).encode() not in code.files[path.name]:
            console.notice(f"{path} was generated from other rules than this model's; compile it again")
    has_rows = arguments.data is not None and not model.window
    verification = Verification(
        model, code, read_rows(model, arguments.data, console.notice) if has_rows else None
    )
    for condition in verification.one_sided:
        console.notice(
            f"no inputs were found on one side of `{format_condition(condition)}`, so it is half tested"
        )
    results = list(verification.results(machines))
    if model.window:
        from kora_dsl.audit.verify.stream import verify_streams  # which loads the kernels

        # The streams' figures cover the whole pipeline, and so replace those of the rules alone.
        results = [Result(f"{r.target} (rules)", r.rows, r.mismatches, r.first_mismatch) for r in results]
        results[:0] = verify_streams(model, code, machines, arguments.data, console.notice)
    verdicts = _verdicts(model, results)
    is_ok = not any(result.mismatches for result in results) and all(verdict.is_met for verdict in verdicts)
    if arguments.json:
        rows = {"data_rows": verification.data_rows, "probes": verification.probes}
        summary = {"ok": is_ok, "rules_hash": rules_hash(model), "files": list(map(str, code.paths)), **rows}
        details = {"results": list(map(_as_json, results)), "requirements": verdict_records(verdicts)}
        console.print_json(summary | details)
    else:
        _print_results(model, code, verification, results)
        if verdicts:
            print(f"\n{verdict_table(verdicts)}")
    return 0 if is_ok else 1


def _verdicts(model: Classifier, results: list[Result]) -> list[Verdict]:
    """A requirement must hold on every chip that was run. The host's figures count only if none was."""
    on_chips = [result for result in results if result.target in MACHINES and MACHINES[result.target].chip]
    verdicts = []
    for requirement in model.requirements:
        name = requirement.figure
        if FIGURES[name].command == "verify":
            counted = on_chips if on_chips and name != "mismatches" else results
            values = sorted({getattr(result, name) for result in counted} - {None}, reverse=True)
            if judged := [check([requirement], {name: value})[0] for value in values]:
                verdicts.append(min(judged, key=lambda verdict: verdict.is_met))
            else:
                where = "avr" if name.endswith("cycles") else "cortex-m"
                console.notice(f"`{format_requirement(requirement)}` was not checked; use --on {where}")
    return verdicts


def _print_results(model: Classifier, code: Code, verification: Verification, results: list[Result]) -> None:
    read = {path.name: str(path) for path in code.paths}
    suffixes = ["c", "h", "py"] if any(result.target == "python" for result in results) else ["c", "h"]
    names = (f"{model.name}.{suffix}" for suffix in suffixes)
    print("Code:", printable(", ".join(read.get(name, f"{name} (generated afresh)") for name in names)))
    probes = f"{verification.probes:,} around cuts, gaps and limits"
    if model.window:
        print(f"Rows: windows of samples; and for the rules alone, {probes}\n")
    else:
        print(f"Rows: {verification.data_rows:,} of data, {probes}\n")
    titles = {name: title for name, title in _TITLES.items() if name != "ram" or model.window}
    lines: list[tuple[str, ...]] = [("target", "result", *titles.values())]
    for result in results:
        figures = (getattr(result, name) for name in titles)
        verdict = f"{result.mismatches:,} DIFFER" if result.mismatches else "agrees"
        lines.append((result.target, verdict, *("" if n is None else f"{n:,}" for n in figures)))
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
    risk = "" if answer.risk is None else f", and a risk of {answer.risk:.2%}"
    return f"{verdict}, with scores {scores}{risk}" if scores else verdict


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


def _flags(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        raise ArgumentTypeError(f"a quote is not closed in {text!r}") from None


def _machines(text: str) -> list[Machine]:
    return [MACHINES[name] for name in console.list_of("machine", MACHINES, text)]
