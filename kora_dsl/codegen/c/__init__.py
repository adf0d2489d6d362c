"""The C targets: a header with the interface, and a source file with the rules as statements or as tables."""

from __future__ import annotations

from typing import Any

from kora_dsl.codegen.c.arithmetic import operations_of, with_callees
from kora_dsl.codegen.c.compact import compact_rules, table_of
from kora_dsl.codegen.c.interface import interface_of, signed_bits
from kora_dsl.codegen.c.plain import plain_rules
from kora_dsl.codegen.c.reading import Reading
from kora_dsl.codegen.c.risk import risk_table
from kora_dsl.codegen.literals import c_comment, c_string, wrapped
from kora_dsl.codegen.lowering import Program
from kora_dsl.codegen.rendering import Heading
from kora_dsl.ir import Kind


def emit(program: Program, heading: Heading, *, compact: bool = False) -> dict[str, str]:
    model, vote, interface = program.model, program.vote, interface_of(program)
    reading = Reading(program, interface, in_array=compact)
    rules: dict[str, Any] = (compact_rules if compact else plain_rules)(program, interface, reading)
    tables = rules.pop("tables", {})
    if not vote.can_be_close and list(vote.tie_order) != sorted(vote.tie_order):
        tables["tie_order"] = table_of("tie_order", [("", vote.tie_order)])
    risk = risk_table(program)
    fetchers = {table.reader: table.type for table in tables.values()}
    lowest, highest = interface.score_range
    longest = max(len(model.classes), len(reading.slots), *(table.length for table in tables.values()))
    values = {
        "heading": "/* " + "\n * ".join(map(c_comment, heading.lines)),
        "rules_hash": heading.rules_hash,
        "interface": interface,
        "program": program,
        "compact": compact,
        "reading": reading,
        "helpers": with_callees(reading.helpers),
        "operations": operations_of(reading.helpers),
        "doubles_refusal": _doubles_refusal(program),
        "tables": tables,
        "fetchers": fetchers | ({"fetch_int16": "int16_t"} if risk else {}),
        "risk": risk,
        "risks": wrapped(map(str, risk.risks if risk else ()), 8),
        "risk_bits": max(16, signed_bits(0, max(2 * (highest - lowest), vote.threshold))),
        "sum_bits": max(16, signed_bits(lowest, max(highest - lowest, vote.threshold + 1))),
        "index_bits": signed_bits(0, max(longest, len(program.branches))),
        "vote_comment": c_comment(vote.text),
        "otherwise": None if vote.otherwise is None else interface.answer(vote.otherwise),
        "labels": _strings(model.classes),
        "rule_names": _strings(tuple(rule.name for rule in program.branches)),
    }
    stream = {"c": "", "h": ""}
    if model.window:
        from kora_dsl.codegen.stream import c as stream_c

        stream = stream_c.emit(program, interface, compact)
    steps = ("preamble", "keys", "arithmetic", "compact" if compact else "plain", "vote", "risk")
    return {
        "c": "".join(interface.render(f"c/{step}.c", **values, **rules) for step in steps) + stream["c"],
        "h": interface.render("c/header.h", **values, stream=stream["h"]),
    }


def _doubles_refusal(program: Program) -> str:
    """For an x87 processor, which rounds a double twice."""
    names = ", ".join(d.feature.name for d in program.derived if d.feature.kind is Kind.NUMBER)
    return c_string(
        f"{names}: this processor cannot compute a `number` exactly; use float32, or -mfpmath=sse"
    )


def _strings(texts: tuple[str, ...]) -> dict[str, object]:
    """For an array of equally wide strings, which needs no table of pointers in RAM."""
    width = 1 + max((len(text.encode()) for text in texts), default=0)
    return {"width": width, "texts": wrapped((f"{{{c_string(text)}}}" for text in (*texts, "")), 8)}
