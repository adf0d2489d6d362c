"""Identifiers for the user's names: ASCII, distinct, and the same for as long as the declarations are."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

LONGEST = 48
"""Leaves room for a prefix and a suffix in the 63 characters that C99 and PostgreSQL tell apart."""

_SIGNS = {"<=": "le", ">=": "ge", "<": "lt", ">": "gt", "+": "plus", "-": "minus", "%": "percent"}
_SIGN = re.compile(r"[<>]=?|[+%]|(?<!\w)-(?=[\d.]|$)|-$")


def words(text: str) -> str:
    """Lower-case words joined by `_`. A letter without an ASCII form is spelt as its code point."""
    text = _SIGN.sub(lambda sign: f" {_SIGNS[sign[0]]} ", text)
    if not text.isascii():
        bare = (char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))
        text = "".join(
            char if char.isascii() or not char.isalnum() else f" u{ord(char):04x} " for char in bare
        )
    return "_".join(re.findall("[a-z0-9]+", text.lower())) or "x"


def short_words(text: str) -> str:
    return words(text)[:LONGEST].rstrip("_")


def identifier(text: str) -> str:
    name = short_words(text)
    return f"x{name}" if name[0].isdigit() else name


class Scope:
    """Hands out each identifier once."""

    def __init__(self, taken: Iterable[str] = (), is_reserved: Callable[[str], object] = lambda name: False):
        self._taken = set(taken)
        self._is_reserved = is_reserved
        self._numbers: dict[str, int] = {}

    @property
    def taken(self) -> frozenset[str]:
        return frozenset(self._taken)

    def claim(self, wanted: str) -> str:
        """A reserved word gains `_`, and a name in use gains `_2`, `_3` and so on."""
        name = f"{wanted}_" if self._is_reserved(wanted) else wanted
        while name in self._taken:
            self._numbers[wanted] = self._numbers.get(wanted, 1) + 1
            name = f"{wanted}_{self._numbers[wanted]}"
        self._taken.add(name)
        return name

    def claim_all(self, texts: Sequence[str], spell: Callable[[str], str] = identifier) -> dict[str, str]:
        """By text. One that needs no respelling has the first claim on its name."""
        claimed = {
            text: self.claim(spell(text)) for text in sorted(texts, key=lambda text: words(text) != text)
        }
        return {text: claimed[text] for text in texts}
