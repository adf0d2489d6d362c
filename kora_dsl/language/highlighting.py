"""A Pygments lexer, for Sphinx, MkDocs and the like."""

from __future__ import annotations

from typing import Any, ClassVar

from pygments.lexer import RegexLexer, words
from pygments.token import Comment, Keyword, Name, Number, Operator, Punctuation, String, Whitespace

from kora_dsl.language.syntax import keywords

_WORD_END = r"(?![.-]?\w)"


class KoraLexer(RegexLexer):
    name = "Kora"
    aliases = ["kora"]  # noqa: RUF012
    filenames = ["*.kora"]  # noqa: RUF012

    tokens: ClassVar[dict[str, Any]] = {
        "root": [
            (r"\s+", Whitespace),
            (r"#.*", Comment.Single),
            (r'"(?:[^"\\\n]|\\.)*"|“[^”\n]*”', String),
            (rf"[+-]?(?:(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][+-]?\d+)?|inf){_WORD_END}", Number),
            (words(keywords(), suffix=rf"{_WORD_END}(?!\s*[:,])"), Keyword),
            (r"[<>=!]=|\.\.|[-+*/<>=%]", Operator),
            (r"[{}()\[\],;:]", Punctuation),
            (r"(?:[^\s\x00-\x2f\x3a-\x40\x5b-\x5e\x60\x7b-\x7f]|[.-](?=\w))+", Name),
        ]
    }
