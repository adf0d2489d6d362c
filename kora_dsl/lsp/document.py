"""One version of an open file: its syntax tree, its symbols and its positions."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from kora_dsl import ir
from kora_dsl.diagnostics import Diagnostic, Source
from kora_dsl.language.builder import Builder
from kora_dsl.language.formatter import section_lines
from kora_dsl.language.parser import analyse
from kora_dsl.language.symbols import Reader, Role, Slot, Symbol
from kora_dsl.language.syntax import Leaf, Section, SyntaxTree, parse_section, parse_tree


@dataclass
class Scanned:
    """A section, and what is worked out from it alone. It outlives edits elsewhere in the file."""

    section: Section
    colours: list[int] | None = None

    @cached_property
    def leaves(self) -> list[Leaf]:
        return list(self.section.leaves())

    @cached_property
    def symbols(self) -> list[Symbol]:
        return list(Reader().symbols(self.leaves))

    @cached_property
    def lines(self) -> list[str]:
        return section_lines(self.section)


class Document:
    def __init__(self, text: str, path: Path | None, codec: PositionCodec, earlier: Document | None) -> None:
        self.text, self.path, self.codec = re.sub(r"\r\n?", "\n", text), path, codec
        self.newline = "\r\n" if "\r\n" in text else "\n"
        known = earlier._scanned if earlier else {}
        self._scanned: dict[str, Scanned] = {}

        def remembered(part: str) -> Section:
            self._scanned[part] = known.get(part) or Scanned(parse_section(part))
            return self._scanned[part].section

        source = Source(str(path), re.sub("^\ufeff", " ", self.text))
        self.tree = parse_tree(source, remembered)
        self.sections = [(at, self.scanned(s)) for at, s in self.tree.sections]
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", self.text))]

    def scanned(self, section: Section) -> Scanned:
        return self._scanned.get(section.text) or Scanned(section)

    @cached_property
    def analysis(self) -> tuple[ir.Classifier, list[Diagnostic]]:
        return analyse(self.tree)

    @cached_property
    def declarations(self) -> ir.Classifier:
        """The IR without the rules, which are nearly all of the work in a large model."""
        return self._built([entry for entry in self.tree.sections if not _is_rule(entry[1])])

    def rule_at(self, offset: int, name: str) -> ir.AnyRule | None:
        start, scanned = self.section_at(offset)
        return next((r for r in self._built([(start, scanned.section)]).all_rules if r.name == name), None)

    def _built(self, sections: list[tuple[int, Section]]) -> ir.Classifier:
        return Builder(self.tree.source).classifier(SyntaxTree(self.tree.source, sections).statements)

    def section_at(self, offset: int) -> tuple[int, Scanned]:
        if not self.sections or (offset == len(self.text) and self.text.endswith("\n") and self._is_closed):
            return offset, Scanned(parse_section(""))
        return self.sections[bisect_right(self.sections, offset, key=lambda entry: entry[0]) - 1]

    @property
    def _is_closed(self) -> bool:
        return not self.sections[-1][1].section.faults

    def symbol_at(self, offset: int) -> Symbol | None:
        start, scanned = self.section_at(offset)
        found = (symbol for symbol in scanned.symbols if symbol.start <= offset - start <= symbol.end)
        return next((_moved(symbol, start) for symbol in found), None)

    def symbols(self, role: Role, name: str | None = None) -> Iterator[Symbol]:
        for start, scanned in self.sections:
            for symbol in scanned.symbols:
                if symbol.slot.role is role and name in (None, symbol.name):
                    yield _moved(symbol, start)

    def uses(self, slot: Slot, name: str) -> list[Symbol]:
        found = self.symbols(slot.role, name)
        return [symbol for symbol in found if slot.role is not Role.VALUE or symbol.slot.owner == slot.owner]

    def offset(self, position: types.Position) -> int:
        if position.line >= len(self._line_starts):
            return len(self.text)
        start, units = self._line_starts[position.line], position.character
        end = start
        while units > 0 and self.text[end : end + 1] not in ("", "\n"):
            units -= self.codec.client_num_units(self.text[end])
            end += 1
        return end

    def position(self, offset: int) -> types.Position:
        line = bisect_right(self._line_starts, offset) - 1
        return types.Position(line, self.width(self.text[self._line_starts[line] : offset]))

    def range(self, start: int, end: int) -> types.Range:
        return types.Range(self.position(start), self.position(end))

    def width(self, text: str) -> int:
        return len(text) if text.isascii() else self.codec.client_num_units(text)


def _is_rule(section: Section) -> bool:
    return all(statement.data in ("rule", "always") for statement in section.statements)


def _moved(symbol: Symbol, start: int) -> Symbol:
    return Symbol(symbol.slot, symbol.name, start + symbol.start, start + symbol.end)
