"""Diagnostics, and the edits that an editor offers: quick fixes, renaming and formatting."""

from __future__ import annotations

import re
from collections.abc import Iterable

from lsprotocol import types

from kora_dsl.diagnostics import Diagnostic, KoraError, printable, span_of
from kora_dsl.language.formatter import joined
from kora_dsl.language.printer import format_operand
from kora_dsl.language.symbols import Role, Symbol
from kora_dsl.language.syntax import Leaf
from kora_dsl.language.words import quote, string_literal
from kora_dsl.lsp.document import Document, Scanned

_SUGGESTION = re.compile(r'did you mean "(.*)"\?$', re.DOTALL)


def as_diagnostics(document: Document, faults: Iterable[Diagnostic]) -> list[types.Diagnostic]:
    """A fault with no place is about the data."""
    found = []
    for fault in faults:
        span = fault.span or span_of(document.classifier.data.path)
        suggestion = _SUGGESTION.search(fault.hint)
        found.append(
            types.Diagnostic(
                document.range(span.start, span.end) if span else document.range(0, 0),
                "\n".join(map(printable, filter(None, (fault.message, fault.hint)))),
                types.DiagnosticSeverity[fault.severity.title()],
                source="kora",
                data=quote(suggestion[1]) if suggestion and fault.span else None,
            )
        )
    return found


def quick_fixes(uri: str, diagnostics: Iterable[types.Diagnostic]) -> list[types.CodeAction]:
    return [
        types.CodeAction(
            f"Change to {fault.data}",
            types.CodeActionKind.QuickFix,
            diagnostics=[fault],
            is_preferred=True,
            edit=types.WorkspaceEdit({uri: [types.TextEdit(fault.range, fault.data)]}),
        )
        for fault in diagnostics
        if fault.data
    ]


def formatting(document: Document) -> list[types.TextEdit]:
    if not document.is_parsed:
        return []
    text = joined(scanned.lines for scanned in document.sections)
    whole = document.range(0, len(document.text))
    return [] if text == document.text else [types.TextEdit(whole, text.replace("\n", document.newline))]


def definition_to_rename(document: Document, symbol: Symbol | None) -> Symbol:
    """Raises for a name that the data fixes."""
    if symbol is None or symbol.slot.role not in (Role.FEATURE, Role.RULE):
        raise KoraError("only a feature, a signal or a rule can be renamed; other names must match the data")
    if not document.is_parsed:
        raise KoraError("correct the errors first, or some uses may be missed")
    for use in document.uses(symbol.slot, symbol.name):
        if use.slot.defines:
            return use
    raise KoraError(f'"{symbol.name}" is a column of the data; declare it in a `features` block first')


def renaming(document: Document, symbol: Symbol | None, name: str) -> list[types.TextEdit]:
    """A renamed feature goes on reading its old column."""
    definition = definition_to_rename(document, symbol)
    if name == definition.name:
        return []
    if not name or any(use.slot.defines for use in document.uses(definition.slot, name)):
        raise KoraError(f'"{name}" is taken' if name else "the name cannot be empty")
    edits = {}
    for use in document.uses(definition.slot, definition.name):
        text = format_operand(name) if use.slot.owner == "=" else quote(name)
        is_negated = use.slot.owner == "=" and document.text[use.start - 1] == "-"
        edits[use.start, use.end] = " " * (is_negated and text.startswith('"')) + text
    spec = document.classifier
    feature = spec.feature_named.get(definition.name) or spec.signal_named.get(definition.name)
    reads_own_name = feature and not feature.formula and feature.renamed_from is None
    if definition.slot.role is Role.FEATURE and reads_own_name:
        edits |= _redeclared(definition, name, document.section_at(definition.start))
    return [types.TextEdit(document.range(*span), text) for span, text in edits.items()]


def _redeclared(definition: Symbol, name: str, scanned: Scanned) -> dict[tuple[int, int], str]:
    """Add `from`. A line of several names is split around this one, since callers depend on their order."""
    edits = {(definition.start, definition.end): f"{quote(name)} from {string_literal(definition.name)}"}
    words = [leaf for leaf in scanned.section.leaves() if leaf.kind != "COMMENT"]
    at = next(index for index, leaf in enumerate(words) if scanned.start + leaf.start == definition.start)
    colon = next(index for index in range(at, len(words)) if words[index].kind == "COLON")
    last = _last_of_item(words[colon:])
    declaration = scanned.section.text[words[colon].start : last.start + len(last.text)]
    for leaf in (next(leaf for leaf in reversed(words[:at]) if leaf.kind != "NEWLINE"), words[at + 1]):
        if leaf.kind == "_COMMA":
            edits[scanned.start + leaf.start, scanned.start + leaf.start + 1] = f"{declaration};"
    return edits


def _last_of_item(words: list[Leaf]) -> Leaf:
    depth, last = 0, words[0]
    for leaf in words:
        depth += (leaf.kind == "_OPEN") - (leaf.kind == "RBRACE")
        ends_line = leaf.kind in ("NEWLINE", "SEMICOLON")
        if depth < 0 or (ends_line and not depth and last.kind != "_COMMA"):
            break
        last = last if ends_line else leaf
    return last
