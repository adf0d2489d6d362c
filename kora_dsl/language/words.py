"""How names, labels and numbers are spelt."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Container, Iterable
from itertools import count

SPACES_HINT = "operators need spaces around them, as in a - b, because a-b is a name"

_NUMBER = re.compile(r"[+-]?(?:(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|inf)")
_PARTS = re.compile(r"[+-]?[^.+-]+(?:[.-][^.+-]+)*")
# The two joiners are part of ordinary words in Persian and Indic scripts.
_DOUBTFUL = re.compile(r"[^A-Za-z0-9_.+\-\u200c\u200d]")
_as_json = json.JSONEncoder(ensure_ascii=False).encode


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def is_gap_code(value: str, gap_codes: Iterable[str]) -> bool:
    """`-999` covers `-999.0` too."""
    return any(
        value == code or (is_number(value) and is_number(code) and float(value) == float(code))
        for code in gap_codes
    )


def stray_character(word: str) -> str | None:
    """The first character that cannot stand in a word without quotes."""
    for char in _DOUBTFUL.findall(word):
        if unicodedata.category(char)[0] not in "LMN":
            return str(char)
    return None


def quote(text: str) -> str:
    """A name or label as it is written in a `.kora` file: bare where it can be."""
    is_bare = (
        text.isalnum()
        or _NUMBER.fullmatch(text)
        or (_PARTS.fullmatch(text) and text.isprintable() and not stray_character(text))
    )
    return str(text) if is_bare and text != "not" else string_literal(text)


def string_literal(text: str) -> str:
    """Invisible characters are escaped, so that what a person reads is all there is."""
    literal = _as_json(text)
    if literal.isprintable():
        return literal
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in literal)


def free_name(name: str, taken: Container[str | None]) -> str:
    """The name, or else the first of `name_2`, `name_3` and so on that is not taken."""
    return next(n for number in count(1) if (n := f"{name}_{number}" if number > 1 else name) not in taken)


def number_text(value: float) -> str:
    return repr(float(value)).removesuffix(".0")
