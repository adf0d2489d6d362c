"""Reads single tokens as names and numbers, collecting faults instead of stopping at the first."""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

from lark import Token

from kora_dsl.diagnostics import Diagnostic, Origin, Source, Word, suggest
from kora_dsl.language.syntax import Node
from kora_dsl.language.words import is_number, number_text, stray_character

Placed = tuple[Origin, Node]


class TokenReader:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.faults: list[Diagnostic] = []
        self.origin = Origin(source, 0)
        """That of the section that is being read."""

    def each(self, placed: Iterable[Placed]) -> Iterator[Node]:
        for origin, node in placed:
            self.origin = origin
            yield node

    def fault(self, token: Token, message: str, hint: str = "") -> None:
        span = self.origin.span(token.start_pos or 0, token.end_pos or 0)
        self.faults.append(Diagnostic(message, span, hint))

    def placed(self, text: str, token: Token) -> Word:
        word = Word(text)
        word.origin, word.start, word.end = self.origin, token.start_pos or 0, token.end_pos or 0
        return word

    def word(self, token: Token) -> Word:
        word = self.placed(self._string(token) if token.type == "STRING" else token.value, token)
        if token.type == "WORD" and not word.isascii() and (stray := stray_character(word)):
            name = unicodedata.name(stray, "a symbol").lower()
            self.fault(
                token, f'"{stray}" ({name}) cannot be part of a bare word', "put the text in double quotes"
            )
        return word

    def words(self, tokens: list[Token]) -> tuple[Word, ...]:
        return tuple(map(self.word, tokens))

    def number(self, token: Token, what: str, low: float, high: float) -> float:
        """A number from `low` to `high`. After a fault it gives some such number, to go on with."""
        if is_number(token) and low <= (value := float(token)) <= high:
            return value
        self.fault(token, f"{what} cannot be {token}", f"write a number {_range_text(low, high)}")
        return min(max(1, low), high)

    def whole(self, token: Token, what: str, low: int, high: int) -> int:
        if is_number(token) and (value := float(token)).is_integer() and low <= value <= high:
            return int(value)
        hint = f"write a whole number {_range_text(low, high)}"
        past_limit = is_number(token) and float(token) > high
        self.fault(token, f"{what} cannot be {token}" + f": the limit is {high:,}" * past_limit, hint)
        return min(max(1, low), high)

    def choice(self, token: Token, what: str, *options: str) -> Any:
        if token in options:
            return str(token)
        self.fault(token, f'unknown {what} "{token}"', suggest(token, options))
        return options[0]

    def _string(self, token: Token) -> str:
        if token[0] != '"':  # the curly quotes of a word processor
            return token[1:-1]
        try:
            text: str = json.loads(token, strict=False)
            text.encode()
        except ValueError:
            self.fault(token, "this text has an invalid escape", r"write \\ for a backslash, or / in a path")
            return token[1:-1]
        return text


def _range_text(low: float, high: float) -> str:
    return f"from {number_text(low)} to {number_text(high)}"
