"""The outline of a file, and its semantic colours."""

from __future__ import annotations

from collections.abc import Iterator

from lsprotocol import types
from lsprotocol.types import SymbolKind

from kora_dsl.language.symbols import Role
from kora_dsl.language.words import is_number
from kora_dsl.lsp.document import Document, Scanned

_COLOURS = {
    Role.KEYWORD: "keyword",
    Role.CHOICE: "type",
    Role.COLUMN: "property",
    Role.FEATURE: "variable",
    Role.FUNCTION: "function",
    Role.VALUE: "enumMember",
    Role.CLASS: "class",
    Role.RULE: "function",
    Role.OTHER: "string",
}
_TYPES = [*dict.fromkeys(_COLOURS.values()), "number", "comment"]
LEGEND = types.SemanticTokensLegend(_TYPES, ["declaration"])

_OUTLINED = {
    Role.FEATURE: SymbolKind.Field,
    Role.CLASS: SymbolKind.EnumMember,
    Role.RULE: SymbolKind.Function,
}


def outline(document: Document) -> list[types.DocumentSymbol]:
    """Each rule, and each other statement with the names that it declares."""
    entries = []
    for scanned in document.sections:
        if not scanned.symbols:
            continue
        start, first = scanned.start, scanned.symbols[0]
        whole = document.range(start + first.start, start + len(scanned.section.text.rstrip()))
        members = []
        for symbol in (s for s in scanned.symbols if s.slot.defines and s.slot.role in _OUTLINED):
            place = document.range(start + symbol.start, start + symbol.end)
            members.append(
                types.DocumentSymbol(symbol.name.strip() or '""', _OUTLINED[symbol.slot.role], place, place)
            )
        if first.name in ("rule", "always") and len(members) == 1:
            members[0].range = whole
            entries += members
        else:
            place = document.range(start + first.start, start + first.end)
            entries.append(
                types.DocumentSymbol(first.name, SymbolKind.Namespace, whole, place, children=members)
            )
    return entries


def semantic_tokens(document: Document) -> list[int]:
    """Five numbers for each token, with its line and column counted from the token before."""
    numbers: list[int] = []
    line = last_line = 0
    for scanned in document.sections:
        if colours := colours_of(document, scanned):
            numbers += (line - last_line + colours[0], *colours[1:])
            last_line = line + sum(colours[::5])
        line += scanned.section.text.count("\n")
    return numbers


def colours_of(document: Document, scanned: Scanned) -> list[int]:
    if scanned.colours is None:
        scanned.colours = list(_encoded(document, scanned))
    return scanned.colours


def _encoded(document: Document, scanned: Scanned) -> Iterator[int]:
    text = scanned.section.text
    comments = (leaf for leaf in scanned.section.leaves() if leaf.kind == "COMMENT") if "#" in text else ()
    tokens = [(leaf.start, leaf.start + len(leaf.text), "comment", False) for leaf in comments]
    for slot, name, start, end in scanned.symbols:
        is_quantity = slot.role in (Role.VALUE, Role.OTHER) and is_number(name)
        tokens.append((start, end, "number" if is_quantity else _COLOURS[slot.role], slot.defines))
    done = 0
    for start, end, colour, defines in sorted(tokens):
        lines = text.count("\n", done, start)
        column = document.width(text[text.rfind("\n", 0, start) + 1 if lines else done : start])
        yield from (lines, column, document.width(text[start:end]), _TYPES.index(colour), int(defines))
        done = start
