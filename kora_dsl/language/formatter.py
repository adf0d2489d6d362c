"""Lays out a spec or model. Only spaces, semicolons and line breaks change, so comments and order stay."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from kora_dsl.diagnostics import raise_all
from kora_dsl.language.parser import analyse, source_of
from kora_dsl.language.syntax import BLOCKS, Leaf, Section, parse_sections

_INDENT = "  "
_NO_SPACE_AFTER = {"(", "[", ".."}
_NO_SPACE_BEFORE = {",", ":", ")", "]", "..", "%"}


@dataclass
class _Brace:
    is_block: bool
    """Else it is a set."""
    is_broken: bool
    """Whether it spans lines. A block then has a line for each item."""


def formatted(text: str, name: str = "<text>") -> str:
    """Raises for faults of syntax, since their layout would be a guess."""
    source = source_of(text, name)
    sections = list(parse_sections(source))
    if any(section.faults for section in sections):
        raise_all(analyse(source, sections)[1])
    return joined(map(section_lines, sections)).replace("\n", "\r\n" if "\r\n" in text else "\n")


def section_lines(section: Section) -> list[str]:
    leaves = list(section.leaves())
    is_broken = _spans_lines(leaves)
    lines: list[str] = []
    braces: list[_Brace] = []
    line, gap, statement = "", "", ""  # `gap` is what came since the last word: nothing, ";" or line breaks
    last: Leaf | None = None  # less comments
    for leaf in leaves:
        if leaf.kind in ("NEWLINE", "SEMICOLON"):
            gap += leaf.text
            continue
        inner = braces[-1] if braces else _Brace(is_block=True, is_broken=True)
        closes, opens = leaf.kind == "RBRACE", last is not None and last.kind == "_OPEN"
        goes_on = last is not None and last.kind in ("AND", "_COMMA") and inner.is_block
        breaks = min(gap.count("\n"), 1 if goes_on or closes or line.endswith("{") else 2)
        if inner.is_block and inner.is_broken and leaf.kind != "COMMENT" and (gap or opens or closes):
            breaks = max(breaks, 1)
        if not braces and leaf.kind != "COMMENT" and (last is None or (gap and not goes_on)):
            statement = leaf.text
        if not line or breaks:
            lines += [line] * bool(line) + [""] * (breaks - bool(line) > 0)
            line = _INDENT * (len(braces) - closes + goes_on)
        elif leaf.kind == "COMMENT":
            line += "  "
        elif last is not None:
            line += "; " if gap and inner.is_block and not (opens or closes) else _space(last, leaf, inner)
        line += leaf.text.rstrip() if leaf.kind == "COMMENT" else leaf.text
        gap, last = "", last if leaf.kind == "COMMENT" else leaf
        if leaf.kind == "_OPEN":
            braces.append(_Brace(not braces and statement in BLOCKS, next(is_broken)))
        elif closes:
            braces.pop()
    return [*lines, line]


def joined(sections_lines: Iterable[list[str]]) -> str:
    """The text of a file, with no two blank lines in a row."""
    lines: list[str] = []
    for line in chain.from_iterable(sections_lines):
        if line or (lines and lines[-1]):
            lines.append(line)
    return "\n".join(lines).rstrip("\n") + "\n" * bool(lines)


def _spans_lines(leaves: list[Leaf]) -> Iterator[bool]:
    """For each opening brace."""
    found: list[bool] = []
    unclosed: list[int] = []
    for leaf in leaves:
        if leaf.kind == "_OPEN":
            unclosed.append(len(found))
            found.append(False)
        elif leaf.kind == "RBRACE":
            unclosed.pop()
        elif leaf.kind == "NEWLINE":
            for brace in unclosed:
                found[brace] = True
    return iter(found)


def _space(before: Leaf, after: Leaf, inner: _Brace) -> str:
    if before.kind == "_OPEN" or after.kind == "RBRACE":
        return " " * (inner.is_block and (before.kind, after.kind) != ("_OPEN", "RBRACE"))
    is_call = before.kind == "WORD" and after.text == "("
    return "" if is_call or before.text in _NO_SPACE_AFTER or after.text in _NO_SPACE_BEFORE else " "
