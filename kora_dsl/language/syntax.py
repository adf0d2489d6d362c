"""Text to a lossless syntax tree, going on past a faulty statement so that one run reports them all.

The text is cut into sections that end with a line, and each is parsed by itself. So an error spoils only
its own section, and after an edit only the changed sections need parsing again.
"""

from __future__ import annotations

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any, NamedTuple

import lark
from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken
from lark.lark import PostLex

from kora_dsl.diagnostics import Origin, Source, did_you_mean
from kora_dsl.ir import AnyRule
from kora_dsl.language.words import SPACES_HINT
from kora_dsl.seal import digest

Node = Tree[Any]

BLOCKS = ("data", "signals", "window", "features", "rules", "vote", "require", "trained")

MOST_ERRORS = 30

_TEXT = re.compile(r'"(?:[^"\\\n]|\\.)*"|“[^”\n]*”|#[^\n]*')
# The next four apply to what `_code` gives. A line goes on after a comma or an `and`.
_LINE = re.compile(r"(?:.*(?:,|\band)[^\S\n]*\n\s*)*+.*\n?")
_STRUCTURE = re.compile(r"(?:,|\band)[^\S\n]*\n\s*|(?P<mark>[{};\n])")
_OPENS_BLOCK = re.compile(rf"\s*(?:{'|'.join(BLOCKS)})\b")
_OUTER_LINE = re.compile(
    r"(?<=\n)(?=(?:rule|always) \S+:|(?:rules \w+|vote|features|emit|target|base) (?![:=]))"
)
_TRIVIA = re.compile(r"(?P<COMMENT>#[^\n]*)|(?P<NEWLINE>\n)|(?P<SEMICOLON>;)")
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
    "=": "compare with ==, <= or >=; a setting takes its value with no =",
    "≤": "write <=",
    "≥": "write >=",
    "≠": "write !=",
    "or": "a rule joins its conditions with `and`; write two rules, or `in {a, b}`",
    "+": "write the sign against its number, as in +5",
    "/": "a comment starts with #, and a path goes in double quotes",
}


class Leaf(NamedTuple):
    kind: str
    """A terminal of the grammar; COMMENT, NEWLINE or SEMICOLON; or ERROR for a faulty statement."""
    text: str
    start: int


class Fault(NamedTuple):
    message: str
    hint: str
    start: int
    end: int


@dataclass(eq=False)
class Section:
    """Whole lines that hold whole statements. All positions count from the start of its text."""

    origin: Origin
    text: str
    statements: list[Node]
    """Less the faulty ones, and the faulty lines of a block."""
    tokens: list[Token]
    """All of those statements' tokens, keywords and punctuation too."""
    faults: list[Fault]
    skipped: list[tuple[int, int]]
    rules: list[AnyRule] | None = None
    """The builder leaves them here, so that an edit elsewhere does not build them again."""

    def leaves(self) -> Iterator[Leaf]:
        """Everything but the spaces between them, in order."""
        spans = [(start, end, "ERROR") for start, end in self.skipped]
        for token in self.tokens:
            start = token.start_pos or 0
            if token.type != "_END":  # it is all trivia, as is what follows the first character of these two
                length = 1 if token.type in ("_OPEN", "_COMMA") else len(token)
                spans.append((start, start + length, token.type))
        done = 0
        for start, end, kind in [*sorted(spans), (len(self.text), len(self.text), "")]:
            if self.text[done:start] not in ("", " "):
                for match in _TRIVIA.finditer(self.text, done, start):
                    yield Leaf(str(match.lastgroup), match[0], match.start())
            if text := self.text[start:end]:
                yield Leaf(kind, text, start)
            done = end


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
    """Its tables are cached beside this module's bytecode. Lark writes in place, so it is given a draft."""
    grammar, folder = grammar_text(), Path(cache_from_source(__file__)).parent
    tables = folder / f"{digest(grammar + lark.__version__ + sys.version)}.lark"
    path = tables if os.access(tables, os.R_OK) else folder / f"{os.urandom(8).hex()}.tmp"
    parser = Lark(grammar, parser="lalr", postlex=_WholeWords(), cache=str(path))
    with suppress(OSError):  # the folder is absent or read-only
        path.replace(tables)
    return parser


def parse_sections(source: Source, earlier: Iterable[Section] = ()) -> Iterator[Section]:
    """Their texts, joined, are the source. Those of an earlier version move here if they are unchanged."""
    known: dict[str, list[Section]] = defaultdict(list)
    for section in earlier:
        if section.faults or not section.skipped:  # else it was never parsed
            known[section.text].append(section)
    code, start, faults = _code(source.text), 0, 0
    while start < len(code) and faults < MOST_ERRORS:
        text = source.text[start : _section_end(code, start)]
        if same := known.get(text):
            section = same.pop()
            section.origin.source, section.origin.start = source, start
        else:
            section = parse_section(Origin(source, start), text)
        yield section
        start, faults = start + len(text), faults + len(section.faults)
    if rest := source.text[start:]:
        yield Section(Origin(source, start), rest, [], [], [], [(0, len(rest))])


def parse_section(origin: Origin, text: str) -> Section:
    """Blank out each faulty statement in turn, and close a brace that is left open."""
    parsed = text + "\n"
    faults: list[Fault] = []
    skipped: list[tuple[int, int]] = []
    while len(faults) < MOST_ERRORS:
        parser = _parser().parse_interactive(parsed)
        try:
            tokens = parser.exhaust_lexer()
            return Section(origin, text, parser.feed_eof().children, tokens, faults, skipped)
        except UnexpectedInput as error:
            faults.append(fault := _explain(error, parser.accepts(), text))
            if _is_end(error) and len(parsed) == len(text) + 1 and _depth(_code(text)) == 1:
                parsed += "}\n"
                continue
        start, end = _statement_at(_code(parsed), fault.start)
        if not parsed[start:end].strip():
            break
        skipped = [span for span in skipped if not start <= span[0] < end] + [(start, min(end, len(text)))]
        parsed = parsed[:start] + " " * (end - start) + parsed[end:]
    return Section(origin, text, [], [], faults, [(0, len(text))])


def _code(text: str) -> str:
    """The text with its quoted words and its comments blanked out."""
    return _TEXT.sub(lambda match: (" " if match[0][0] == "#" else '"') * len(match[0]), text)


def _section_end(code: str, start: int) -> int:
    """The end of the first line that closes all braces."""
    depth = 0
    for line in _LINE.finditer(code, start):
        if (depth := depth + _depth(line[0])) <= 0:
            return line.end()
    outer = _OUTER_LINE.search(code, start + 1)  # the } is missing before here
    return outer.start() if outer else len(code)


def _depth(code: str) -> int:
    return code.count("{") - code.count("}")


def _statement_at(code: str, position: int) -> tuple[int, int]:
    """The innermost statement around a position; empty where unbalanced braces leave that in doubt."""
    starts, open_sets = [0], 0
    for match in _STRUCTURE.finditer(code):
        if match["mark"] == "{":
            at_top = not open_sets and len(starts) == 1
            if at_top and match.start() < position and _OPENS_BLOCK.match(code, starts[0]):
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
    return list(Section(Origin(Source("", text), 0), text, [], tokens, [], []).leaves()), parser.accepts()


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
    if "CLASSIFIER" in accepted and found in ("and", "then", "{"):
        hint = f"move `{found}` up to the line before; a line may break only after `and`, `,` or `{{`"
    if "THEN" in accepted and found in ("<", "<=", ">", ">="):
        hint = "write a range as in x in (1, 3]"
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
