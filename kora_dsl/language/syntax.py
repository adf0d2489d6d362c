"""Text to parse tree, going on past a faulty statement so that one run reports them all."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken
from lark.lark import PostLex

from kora_dsl.diagnostics import Diagnostic, Source, Span, did_you_mean
from kora_dsl.language.words import SPACES_HINT

_MOST_ERRORS = 30
_ERRORS_OF_ANOTHER_KIND_OF_FILE = 3  # in a row, from its start
_MOST_REPARSED = 2_000_000  # characters; each error costs another pass over the text

_STRUCTURE = re.compile(r'"(?:[^"\\\n]|\\.)*"|#[^\n]*|[{};\n]')
_OPENS_BLOCK = re.compile(r"\s*(?:data|signals|window|features|rules|vote|require|trained)\b")
_DESCRIPTIONS = {
    "WORD": "a name or number",
    "STRING": "a name or number",
    "NEGATION": "a name or number",
    "COMPARISON": "a comparison such as <=",
    "LESS": "a comparison such as <=",
    "_OPEN": "`{`",
    "_COMMA": "`,`",
    "_END": "the end of the line",
    "$END": "the end of the file",
}
_HINTS = {
    '"': "close the quote on the same line",
    "'": "text goes in double quotes",
    "=": "write == to compare; a setting takes its value with no =",
    "≤": "write <=",
    "≥": "write >=",
    "≠": "write !=",
    "or": "a rule joins its conditions with `and`; write two rules, or `in {a, b}`",
    "+": "write the sign against its number, as in +5",
    "/": "a comment starts with #, and a path goes in double quotes",
}


class Parsed(NamedTuple):
    tree: Tree[Any] | None
    faults: list[Diagnostic]
    skipped: str
    """The text of the statements that the tree leaves out."""


class _WholeWords(PostLex):
    """Without this the lexer would read `weights` as the keyword `weight` and then the name `s`."""

    always_accept = ("WORD",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        return stream


@cache
def _parser() -> Lark:
    here = Path(__file__).resolve()
    in_wheel, in_checkout = here.with_name("kora.lark"), here.parents[2] / "grammar" / "kora.lark"
    grammar = (in_wheel if in_wheel.exists() else in_checkout).read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", postlex=_WholeWords())


def parse_tree(source: Source) -> Parsed:
    text, skipped = source.text + "\n", ""
    faults: list[Diagnostic] = []
    while True:
        try:
            return Parsed(_parser().parse(text), faults, skipped)
        except UnexpectedInput as error:
            faults.append(fault := _explain(error, source))
        assert fault.span is not None
        start, end = _statement_at(text, fault.span.start)
        if start == end or len(faults) >= min(_MOST_ERRORS, _MOST_REPARSED / len(text)):
            return Parsed(None, faults, skipped)
        skipped += text[start:end] + "\n"
        text = text[:start] + " " * (end - start) + text[end:]
        if len(faults) == _ERRORS_OF_ANOTHER_KIND_OF_FILE and not text[:end].strip(" \t\n;"):
            hint = "a spec begins with `classifier NAME`, and a model with `format`"
            return Parsed(None, [Diagnostic("this is not a Kora spec or model", faults[0].span, hint)], "")


def _explain(error: UnexpectedInput, source: Source) -> Diagnostic:
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        end = len(source.text.rstrip())
        hint = "a closing } is missing, or the file is truncated"
        return Diagnostic("the file ends in the middle of a statement", Span(source, end, end), hint)
    start = error.pos_in_stream or 0
    if isinstance(error, UnexpectedToken):
        found = error.token.value[:1] if error.token.type.startswith("_") else error.token.value
    else:
        found = source.text[start]
    literals = {terminal.name: terminal.pattern.value for terminal in _parser().terminals}
    accepted: set[str] = error.interactive_parser.accepts()
    expected = sorted({_DESCRIPTIONS.get(name) or f"`{literals[name]}`" for name in accepted})
    hint = _HINTS.get(found) or _expectation(found, expected, name_may_end=bool(accepted & {"COLON", "_END"}))
    if "TIMES" in accepted and found[0] in "+-":
        hint = SPACES_HINT
    if start >= len(source.text):
        hint += "; is the file truncated?"
    message = "the line ends too soon" if found == "\n" else f"unexpected `{found[:40]}`"
    return Diagnostic(message, Span(source, start, start + len(found)), hint)


def _expectation(found: str, expected: list[str], name_may_end: bool) -> str:
    if hint := did_you_mean(found, (item.strip("`") for item in expected if item.startswith("`"))):
        return hint
    hint = "expected " + (" or " if len(expected) < 3 else ", ").join(expected)
    return (
        f"{hint}; a name with spaces goes in double quotes" if name_may_end and found[0].isalpha() else hint
    )


def _statement_at(text: str, position: int) -> tuple[int, int]:
    """The innermost statement around a position; empty where unbalanced braces leave that in doubt."""
    marks = [mark for mark in _STRUCTURE.finditer(text) if len(mark[0]) == 1]
    starts, open_sets = [0], 0
    if sum((mark[0] == "{") - (mark[0] == "}") for mark in marks) != 0:
        return 0, 0
    for mark in marks:
        if mark[0] == "{":
            at_top = not open_sets and len(starts) == 1
            if at_top and mark.start() < position and _OPENS_BLOCK.match(text, starts[0]):
                starts.append(mark.end())
            else:
                open_sets += 1
        elif open_sets:
            open_sets -= mark[0] == "}"
        elif mark.start() >= position:
            return (starts[-1], mark.start()) if text[starts[-1] : mark.start()].strip() else (0, 0)
        elif mark[0] == "}" and len(starts) > 1:
            starts.pop()
        else:
            starts[-1] = mark.end()
    return 0, 0
