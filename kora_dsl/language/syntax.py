"""Text to a lossless syntax tree, going on past a faulty statement so that one run reports them all.

The text is cut into sections that end with a line, and each is parsed by itself. So an error spoils only
its own section, and after an edit only the changed sections need parsing again.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken
from lark.lark import PostLex

from kora_dsl.diagnostics import Diagnostic, Source, Span, did_you_mean
from kora_dsl.language.words import SPACES_HINT

Node = Tree[Any]

BLOCKS = ("data", "signals", "window", "features", "rules", "vote", "require", "trained")

_MOST_ERRORS = 30
_ERRORS_OF_ANOTHER_KIND_OF_FILE = 3  # in a row, from its start

_TEXT = r'"(?:[^"\\\n]|\\.)*"|“[^”\n]*”|#[^\n]*'
_STRUCTURE = re.compile(rf"{_TEXT}|(?:,|\band\b)(?:[^\S\n]*(?:#[^\n]*)?\n)++|(?P<mark>[{{}};\n])")
_OPENS_BLOCK = re.compile(rf"\s*(?:{'|'.join(BLOCKS)})\b")
_OUTER_LINE = re.compile(
    r"(?<=\n)(?=(?:rule|always) \S+:|(?:rules \w+|vote|features|emit|target|base) (?![:=]))"
)
_TRIVIA = re.compile(r"(?P<COMMENT>#[^\n]*)|(?P<NEWLINE>\n)|(?P<SPACE>[^\S\n]+)|(?P<SEMICOLON>;)")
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


class Leaf(NamedTuple):
    kind: str
    """A terminal of the grammar; COMMENT, NEWLINE, SPACE or SEMICOLON; or ERROR for a faulty statement."""
    text: str
    start: int


class Fault(NamedTuple):
    message: str
    hint: str
    start: int
    end: int


@dataclass(frozen=True, eq=False)
class Section:
    """Whole lines that hold whole statements. All positions count from the start of its text."""

    text: str
    statements: list[Node]
    """Less the faulty ones, and the faulty lines of a block."""
    tokens: list[Token]
    """All of those statements' tokens, keywords and punctuation too."""
    faults: list[Fault]
    skipped: list[tuple[int, int]]

    def leaves(self) -> Iterator[Leaf]:
        """Every character, in order."""
        spans = [(start, end, "ERROR") for start, end in self.skipped]
        for token in self.tokens:
            start = token.start_pos or 0
            if token.type != "_END":  # it is all trivia, as is what follows the first character of these two
                spans.append(
                    (start, start + (1 if token.type in ("_OPEN", "_COMMA") else len(token)), token.type)
                )
        done = 0
        for start, end, kind in [*sorted(spans), (len(self.text), len(self.text), "")]:
            if done < start:
                for match in _TRIVIA.finditer(self.text, done, start):
                    yield Leaf(str(match.lastgroup), match[0], match.start())
            if text := self.text[start:end]:
                yield Leaf(kind, text, start)
            done = end


class SyntaxTree(NamedTuple):
    source: Source
    sections: list[tuple[int, Section]]
    """Each with its start. Their texts, joined, are the source."""

    @property
    def statements(self) -> list[tuple[int, Node]]:
        return [(start, node) for start, section in self.sections for node in section.statements]

    @property
    def skipped(self) -> str:
        """The text of the faulty statements."""
        return "\n".join(s.text[start:end] for _, s in self.sections for start, end in s.skipped)

    @property
    def faults(self) -> list[Diagnostic]:
        faults = [
            Diagnostic(fault.message, Span(self.source, start + fault.start, start + fault.end), fault.hint)
            for start, section in self.sections
            for fault in section.faults
        ]
        if self.is_foreign:
            hint = "a spec begins with `classifier NAME`, and a model with `format`"
            return [Diagnostic("this is not a Kora spec or model", faults[0].span, hint)]
        return faults[:_MOST_ERRORS]

    @property
    def is_foreign(self) -> bool:
        leading = 0
        for _, section in self.sections:
            leading += len(section.faults)
            if section.statements or leading >= _ERRORS_OF_ANOTHER_KIND_OF_FILE:
                return not section.statements
        return False


class _WholeWords(PostLex):
    """Without this the lexer would read `weights` as the keyword `weight` and then the name `s`."""

    always_accept = ("WORD",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        return stream


def grammar_text() -> str:
    here = Path(__file__).resolve()
    in_wheel, in_checkout = here.with_name("kora.lark"), here.parents[2] / "grammar" / "kora.lark"
    return (in_wheel if in_wheel.exists() else in_checkout).read_text(encoding="utf-8")


def keywords() -> list[str]:
    return sorted(set(re.findall(r'"([a-z][a-z0-9_]+)"', grammar_text())))


@cache
def _parser() -> Lark:
    return Lark(grammar_text(), parser="lalr", postlex=_WholeWords())


def parse_section(text: str) -> Section:
    """Blank out each faulty statement in turn, and close a brace that is left open."""
    parsed = text + "\n"
    faults: list[Fault] = []
    skipped: list[tuple[int, int]] = []
    while len(faults) < _MOST_ERRORS:
        parser = _parser().parse_interactive(parsed)
        try:
            tokens = parser.exhaust_lexer()
            return Section(text, parser.feed_eof().children, tokens, faults, skipped)
        except UnexpectedInput as error:
            faults.append(fault := _explain(error, parser.accepts(), text))
            if _is_end(error) and len(parsed) == len(text) + 1 and _depth(text) == 1:
                parsed += "}\n"
                continue
        start, end = _statement_at(parsed, fault.start)
        if not parsed[start:end].strip():
            break
        skipped = [span for span in skipped if not start <= span[0] < end] + [(start, min(end, len(text)))]
        parsed = parsed[:start] + " " * (end - start) + parsed[end:]
    return Section(text, [], [], faults, [(0, len(text))])


def parse_tree(source: Source, parse: Callable[[str], Section] = parse_section) -> SyntaxTree:
    """An editor passes a `parse` that remembers sections."""
    tree = SyntaxTree(source, [])
    text, start, faults = source.text, 0, 0
    while start < len(text):
        end = _section_end(text, start)
        if faults >= _MOST_ERRORS:
            section = Section(text[start:], [], [], [], [(0, len(text) - start)])
        else:
            section = parse(text[start:end])
        tree.sections.append((start, section))
        start, faults = start + len(section.text), faults + len(section.faults)
    return tree


def _section_end(text: str, start: int) -> int:
    """The end of the first line that closes all braces and does not go on after a comma or an `and`."""
    depth = 0
    for match in _STRUCTURE.finditer(text, start):
        depth += (match["mark"] == "{") - (match["mark"] == "}")
        if match["mark"] == "\n" and depth <= 0:
            return match.end()
    outer = _OUTER_LINE.search(text, start + 1) if depth > 0 else None  # the } is missing before here
    return outer.start() if outer else len(text)


def _depth(text: str) -> int:
    return sum((match["mark"] == "{") - (match["mark"] == "}") for match in _STRUCTURE.finditer(text))


def _statement_at(text: str, position: int) -> tuple[int, int]:
    """The innermost statement around a position; empty where unbalanced braces leave that in doubt."""
    starts, open_sets = [0], 0
    for match in _STRUCTURE.finditer(text):
        if match["mark"] == "{":
            at_top = not open_sets and len(starts) == 1
            if at_top and match.start() < position and _OPENS_BLOCK.match(text, starts[0]):
                starts.append(match.end())
            else:
                open_sets += 1
        elif open_sets or not match["mark"]:
            open_sets -= match["mark"] == "}"
        elif match.start() >= position:
            return starts[-1], match.start()
        elif match["mark"] == "}" and len(starts) > 1:
            starts.pop()
        else:
            starts[-1] = match.end()
    return 0, 0


def continuations(text: str) -> tuple[list[Leaf], set[str]]:
    """For the start of a statement: its leaves, and the terminals that may follow. None may after a fault."""
    parser = _parser().parse_interactive(text)
    try:
        tokens = parser.exhaust_lexer()
    except UnexpectedInput:
        return [], set()
    return list(Section(text, [], tokens, [], []).leaves()), parser.accepts()


def _is_end(error: UnexpectedInput) -> bool:
    return isinstance(error, UnexpectedToken) and error.token.type == "$END"


def _explain(error: UnexpectedInput, accepted: set[str], text: str) -> Fault:
    start = error.pos_in_stream or 0
    if _is_end(error) or start > len(text):
        end = len(text.rstrip())
        hint = "a closing } is missing, or the file is truncated"
        return Fault("the text ends in the middle of a statement", hint, end, end)
    if isinstance(error, UnexpectedToken):
        found = error.token.value[:1] if error.token.type.startswith("_") else error.token.value
    else:
        found = text[start]
    literals = {terminal.name: terminal.pattern.value for terminal in _parser().terminals}
    expected = sorted({_DESCRIPTIONS.get(name) or f"`{literals[name]}`" for name in accepted})
    hint = _HINTS.get(found) or _expectation(found, expected, name_may_end=bool(accepted & {"COLON", "_END"}))
    if "TIMES" in accepted and found[0] in "+-":
        hint = SPACES_HINT
    if start == len(text):
        hint += "; is the file truncated?"
    message = "the line ends too soon" if found == "\n" else f"unexpected `{found[:40]}`"
    return Fault(message, hint, start, min(start + len(found), len(text)))


def _expectation(found: str, expected: list[str], name_may_end: bool) -> str:
    if hint := did_you_mean(found, (item.strip("`") for item in expected if item.startswith("`"))):
        return hint
    hint = "expected " + (" or " if len(expected) < 3 else ", ").join(expected)
    return (
        f"{hint}; a name with spaces goes in double quotes" if name_may_end and found[0].isalpha() else hint
    )
