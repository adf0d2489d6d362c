"""Completion, and help on hover."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import fields

from lsprotocol import types
from lsprotocol.types import CompletionItemKind as Icon

from kora_dsl import ir
from kora_dsl.audit import wording
from kora_dsl.diagnostics import counted, name_list, printable
from kora_dsl.ir import statistics
from kora_dsl.language.printer import format_feature, format_rule, format_type
from kora_dsl.language.symbols import Reader, Role, Slot, Symbol
from kora_dsl.language.syntax import continuations
from kora_dsl.language.vocabulary import CHOICES, HELP
from kora_dsl.language.words import quote
from kora_dsl.lsp.document import Document
from kora_dsl.lsp.profile import Profile

_STARTED_WORD = re.compile(r'(?P<code>(?:[^"#]|"(?:[^"\\]|\\.)*")*?)(?P<word>"(?:[^"\\]|\\.)*|[\w.-]*)')
_FUNCTIONS = {
    "abs": "The size of a value",
    "min": "The least of its values",
    "max": "The greatest of its values",
}


def completions(document: Document, offset: int, profile: Profile) -> list[types.CompletionItem]:
    line_start = document.text.rfind("\n", 0, offset) + 1
    typed = _STARTED_WORD.fullmatch(document.text, line_start, offset)
    if typed is None:  # in a comment
        return []
    scanned = document.section_at(offset)
    before = list(document.source.text[scanned.start : typed.start("word")])
    for first, end in scanned.section.skipped:
        if scanned.start + end < line_start:  # a fault further up the block
            before[first:end] = " " * (end - first)
    leaves, accepted = continuations("".join(before))
    reader = Reader()
    list(reader.symbols(leaves))
    words = [word for word in HELP if word.upper() in accepted]
    if reader.block == "rules" and reader.method in ir.METHODS and "BUDGET" in accepted:
        words = [option.name for option in fields(ir.METHODS[reader.method])]
    offers = [(word, Icon.Keyword, HELP[word]) for word in words]
    if "WORD" in accepted:
        offers += _names(document, reader.slot, profile)
    end = offset + (typed["word"].startswith('"') and document.text.startswith('"', offset))
    replaced = document.range(typed.start("word"), end)
    return [
        types.CompletionItem(
            label=name,
            kind=icon,
            detail=detail or None,
            filter_text=f'"{name}' if typed["word"].startswith('"') else name,
            text_edit=types.TextEdit(replaced, name if icon is Icon.Keyword else quote(name)),
        )
        for name, icon, detail in dict.fromkeys(offers)
    ]


def _names(document: Document, slot: Slot, profile: Profile) -> list[tuple[str, Icon, str]]:
    spec = document.classifier

    def values_in(column: str) -> tuple[str, ...]:
        found = profile.columns.get(column)
        return found.values if found else ()

    def offered(names: Iterable[str], icon: Icon) -> list[tuple[str, Icon, str]]:
        return [(name, icon, "") for name in names]

    columns = [(name, Icon.Field, _column_text(name, profile)) for name in profile.columns]
    match slot.role:
        case Role.CHOICE:
            return offered(CHOICES.get(slot.owner, ()), Icon.Keyword)
        case Role.COLUMN:
            return columns
        case Role.FEATURE if slot.defines or not (spec.features or spec.signals):
            taken = {spec.target, *(f.column for f in (*spec.features, *spec.signals))}
            return [offer for offer in columns if offer[0] not in taken]
        case Role.FEATURE if slot.owner == "=":
            functions = [*_FUNCTIONS, *(statistics.STATISTICS if spec.signals else ())]
            operands = [f.name for f in (*spec.features, *spec.signals)]
            return offered(operands, Icon.Variable) + offered(functions, Icon.Function)
        case Role.FEATURE:
            return [(f.name, Icon.Variable, format_feature(f)[:200]) for f in spec.testable_features]
        case Role.VALUE:
            feature = spec.feature_named.get(slot.owner)
            listed = feature.values + feature.special if feature and not slot.defines else ()
            return offered(listed or values_in(feature.column if feature else slot.owner), Icon.EnumMember)
        case Role.CLASS:
            return offered((not slot.defines and spec.classes) or values_in(spec.target), Icon.Class)
        case Role.RULE if not slot.defines:
            return offered((rule.name for rule in spec.all_rules), Icon.Reference)
    return []


def help_on(document: Document, symbol: Symbol, profile: Profile) -> str:
    """Plain text, so that no name from a file can become a link or an image."""
    name, spec = symbol.name, document.classifier
    match symbol.slot.role:
        case Role.KEYWORD:
            lines = [HELP[name]]
        case Role.CHOICE:
            lines = [HELP[symbol.slot.owner]]
        case Role.FUNCTION:
            lines = [_FUNCTIONS.get(name) or statistics.meaning(name).capitalize()]
        case Role.COLUMN:
            lines = [_column_text(name, profile)]
        case Role.FEATURE:
            feature = spec.feature_named.get(name) or spec.signal_named.get(name)
            lines = [format_feature(feature)[:500]] if feature else []
            if feature and feature.formula:
                lines.append(f"{format_type(feature)}: {wording.definition(spec, feature)}")
            else:
                lines.append(_column_text(feature.column if feature else name, profile))
        case Role.RULE:
            rule = next((rule for rule in spec.all_rules if rule.name == name), None)
            lines = [format_rule(rule), _coverage_text(rule, spec, profile)] if rule else []
        case _:
            lines = []
    return "\n\n".join(map(printable, filter(None, lines)))


def _column_text(name: str, profile: Profile) -> str:
    if not (column := profile.columns.get(name)):
        return ""
    held = "from {:.7g} to {:.7g}".format(*column.extremes) if column.extremes else name_list(column.values)
    return f"In the data: {held}; {counted(column.gaps, 'gap')} in {counted(column.rows, 'row')}"


def _coverage_text(rule: ir.AnyRule, spec: ir.Classifier, profile: Profile) -> str:
    counts = dict(rule.covers) or profile.covers.get(rule.name)
    if counts is None:
        return ""
    fired = sum(counts.values())
    share = f" ({fired / spec.trained.rows:.1%})" if spec.trained and spec.trained.rows else ""
    classes = name_list([f"{count:,} {label}" for label, count in counts.items() if count])
    return f"Fires on {counted(fired, 'training row')}{share}" + f": {classes}" * bool(fired)
