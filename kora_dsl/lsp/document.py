"""One version of an open file: its syntax tree, its symbols and its positions."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from kora_dsl import ir
from kora_dsl.audit.lint import lint
from kora_dsl.diagnostics import Diagnostic, KoraError, Origin, Source
from kora_dsl.language import format1
from kora_dsl.language.formatter import section_lines
from kora_dsl.language.parser import analyse, source_of
from kora_dsl.language.symbols import Reader, Role, Slot, Symbol
from kora_dsl.language.syntax import Section, parse_section, parse_sections


@dataclass
class Scanned:
    """A section, and what is worked out from it alone. It outlives edits elsewhere in the file."""

    section: Section
    colours: list[int] | None = None

    @property
    def start(self) -> int:
        return self.section.origin.start

    @cached_property
    def symbols(self) -> list[Symbol]:
        return list(Reader().symbols(self.section.leaves()))

    @cached_property
    def lines(self) -> list[str]:
        return [] if self.section.skipped or self.section.faults else section_lines(self.section)


class Document:
    """It takes over the unchanged sections of the earlier version, which must not be used again."""

    def __init__(self, text: str, path: Path | None, codec: PositionCodec, earlier: Document | None) -> None:
        self.text, self.path, self.codec = text.replace("\r\n", "\n").replace("\r", "\n"), path, codec
        self.newline = "\r\n" if "\r\n" in text else "\n"
        self.source = Source(str(path), re.sub("^\ufeff", " ", self.text, count=1))
        known = {scanned.section: scanned for scanned in earlier.sections} if earlier else {}
        self.sections: list[Scanned] = [
            known.get(s) or Scanned(s) for s in parse_sections(self.source, known)
        ]
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", self.text))]

    @property
    def is_parsed(self) -> bool:
        return not any(scanned.section.faults for scanned in self.sections)

    @cached_property
    def analysis(self) -> tuple[ir.Classifier, list[Diagnostic]]:
        return analyse(self.source, (scanned.section for scanned in self.sections))

    @property
    def classifier(self) -> ir.Classifier:
        return self.analysis[0]

    def findings(self) -> list[Diagnostic]:
        """The errors, or else the warnings. No warning depends on the hashes, which are slow to migrate."""
        try:
            source_of(self.source.text, self.source.name)
        except KoraError as error:
            return list(error.diagnostics)
        classifier, faults = self.analysis
        return faults or lint(format1.migrated(replace(classifier, trained=None)))

    def section_at(self, offset: int) -> Scanned:
        is_after_all = offset == len(self.text) and self.text.endswith("\n")
        if not self.sections or (is_after_all and not self.sections[-1].section.faults):
            return Scanned(parse_section(Origin(self.source, offset), ""))
        return self.sections[bisect_right(self.sections, offset, key=lambda scanned: scanned.start) - 1]

    def symbol_at(self, offset: int) -> Symbol | None:
        scanned = self.section_at(offset)
        found = (s for s in scanned.symbols if s.start <= offset - scanned.start <= s.end)
        return next((_moved(symbol, scanned.start) for symbol in found), None)

    def symbols(self, role: Role, name: str | None = None) -> Iterator[Symbol]:
        for scanned in self.sections:
            for symbol in scanned.symbols:
                if (name is None or symbol.name == name) and symbol.slot.role is role:
                    yield _moved(symbol, scanned.start)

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


def _moved(symbol: Symbol, start: int) -> Symbol:
    return Symbol(symbol.slot, symbol.name, start + symbol.start, start + symbol.end)
