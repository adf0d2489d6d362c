"""The C target: a header with the interface, and a source file with the rules."""

from __future__ import annotations

import re

from kora_dsl.codegen.c.interface import Interface, interface_of
from kora_dsl.codegen.c.keys import comparing, reading
from kora_dsl.codegen.c.program import Program
from kora_dsl.codegen.inputs import gaps_of
from kora_dsl.codegen.literals import c_comment, c_string, wrapped
from kora_dsl.codegen.rendering import Heading, render
from kora_dsl.ir import Classifier
from kora_dsl.language.printer import format_vote


def emit(model: Classifier, heading: Heading) -> dict[str, str]:
    interface = interface_of(model)
    shared = {
        "heading": "/* " + "\n * ".join(map(c_comment, heading.lines)),
        "interface": interface,
        "rule_count": len(model.all_rules),
    }
    return {
        "c": _source(model, interface, shared),
        "h": render("header.h", interface.prefix, rules_hash=heading.rules_hash, **shared),
    }


def _source(model: Classifier, interface: Interface, shared: dict[str, object]) -> str:
    vote = model.vote
    fallback = None if vote.fallback is None else interface.classes[vote.fallback]
    is_reordered = vote.otherwise == "best" and model.tie_order != tuple(range(len(model.classes)))
    tie_order = [interface.classes[model.classes[code]] for code in model.tie_order]
    program = Program(model, interface)
    text = render(
        "source.c",
        interface.prefix,
        header=f"{model.name}.h",
        program=program,
        reading=reading(program.storages, gaps_of(model)),
        comparing=comparing(program.comparisons),
        # Where a gap settles the answer, what the rules make of it shows only in scores and fired flags.
        present="present || answer_only" if program.gaps_settle else "present",
        base=wrapped(map(str, model.base_scores), 8),
        vote=vote,
        vote_comment=c_comment(format_vote(model)),
        otherwise=fallback or f"{interface.prefix.upper()}_ABSTAIN",
        tie_order=wrapped(tie_order, 8) if is_reordered else "",
        ranking=wrapped((f"KORA_RANK({name})" for name in tie_order), 4, ""),
        labels=_strings(model.classes),
        rule_names=_strings(tuple(rule.name for rule in model.all_rules)),
        **shared,
    )
    text = _without_unused_macros(text, program.uses)
    macros = dict.fromkeys(re.findall(r"^#define (KORA_\w+)", text, re.MULTILINE))
    return text + "".join(f"#undef {macro}\n" for macro in macros)


def _without_unused_macros(text: str, used: set[str]) -> str:
    """The template defines every kind of step, and few models have them all."""
    for macro in {"AND", "DECIDE", "GIVE", "GIVE_SMALL", "LIMIT", "OR", "REQUIRE"} - used:
        text = re.sub(rf"^#define KORA_{macro}\((?:.*\\\n)*.*\n", "", text, flags=re.MULTILINE)
    return text


def _strings(texts: tuple[str, ...]) -> dict[str, object]:
    """For an array of equally wide strings, which needs no table of pointers in RAM."""
    width = 1 + max((len(text.encode()) for text in texts), default=0)
    return {"width": width, "items": wrapped(map(c_string, (*texts, "")), 8)}
