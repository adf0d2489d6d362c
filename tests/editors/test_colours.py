"""The TextMate grammar, the Pygments lexer and the help on hover, held to the one Lark grammar."""

import json
import re
from pathlib import Path

import pytest
from lark import Lark
from pygments.token import Comment, Error, Keyword, Number, String

from kora_dsl import __version__
from kora_dsl.language.highlighting import KoraLexer
from kora_dsl.language.vocabulary import HELP

ROOT = Path(__file__).parents[2]
GRAMMAR = ROOT / "grammar"
PATTERNS = json.loads((GRAMMAR / "kora.tmLanguage.json").read_text(encoding="utf-8"))["patterns"]
TERMINALS = Lark((GRAMMAR / "kora.lark").read_text(encoding="utf-8"), parser="lalr").terminals
KEYWORDS = {t.pattern.value for t in TERMINALS if t.pattern.type == "str" and t.pattern.value[0].isalpha()}


def by_textmate(line):
    """The earliest match wins, and among those the first pattern."""
    kinds = {"comment": Comment, "string": String, "constant": Number, "keyword": Keyword, "storage": Keyword}
    patterns = [pattern for pattern in PATTERNS if "operator" not in pattern["name"]]
    matches = re.finditer("|".join(f"({pattern['match']})" for pattern in patterns), line)
    return [(match[0], kinds[patterns[match.lastindex - 1]["name"].split(".")[0]]) for match in matches]


def by_pygments(line):
    tokens = KoraLexer().get_tokens(line)
    return [
        (text, kind) for token, text in tokens for kind in (Comment, String, Number, Keyword) if token in kind
    ]


def test_each_list_of_keywords_is_the_grammars():
    listed = [re.search(r"\(\?:([\w|]+)\)", pattern["match"]) for pattern in PATTERNS]
    assert {word for match in listed if match for word in match[1].split("|")} == KEYWORDS == set(HELP)


@pytest.mark.parametrize("colour", [by_textmate, by_pygments])
def test_whole_words_are_coloured(colour):
    assert colour(" ".join(KEYWORDS)) == [(word, Keyword) for word in KEYWORDS]
    assert colour('rule-1 if_x 2x a.if "if # 1" -1.5e3 0..9 time: # if') == [
        ('"if # 1"', String),
        ("-1.5e3", Number),
        ("0", Number),
        ("9", Number),
        ("# if", Comment),
    ]


@pytest.mark.parametrize("path", sorted(ROOT.glob("*/*.kora")), ids=lambda path: path.name)
def test_the_lexer_reads_every_example(path):
    assert Error not in {token for token, _ in KoraLexer().get_tokens(path.read_text(encoding="utf-8"))}


def test_the_extension_names_files_that_exist():
    package = json.loads((GRAMMAR / "package.json").read_text(encoding="utf-8"))
    (language,), (grammar,) = package["contributes"]["languages"], package["contributes"]["grammars"]
    assert all(
        (GRAMMAR / name).is_file() for name in (package["main"], language["configuration"], grammar["path"])
    )
    assert package["version"] == __version__
