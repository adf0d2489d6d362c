"""Places in a source file, and the errors that point at them."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

FilePath = str | os.PathLike[str]
Notify = Callable[[str], None]
"""Receives a notice: something that the user should know, though nothing failed."""

_EXCERPT_WIDTH = 120
_NAMES_SHOWN = 12


class Source(NamedTuple):
    name: str
    text: str


class Span(NamedTuple):
    """The characters `start:end` of a source."""

    source: Source
    start: int
    end: int

    def line_and_column(self) -> tuple[int, int]:
        text = self.source.text
        return text.count("\n", 0, self.start) + 1, self.start - text.rfind("\n", 0, self.start)


@dataclass(eq=False, slots=True)
class Origin:
    """Where a piece of a source starts. An editor moves it, and so all its words, as the text changes."""

    source: Source
    start: int

    def span(self, start: int, end: int) -> Span:
        return Span(self.source, self.start + start, self.start + end)


class Word(str):
    """Text that remembers where it was typed, so that any later stage can point at it."""

    __slots__ = ("end", "origin", "start")
    origin: Origin
    start: int
    end: int


def span_of(text: str | None) -> Span | None:
    return text.origin.span(text.start, text.end) if isinstance(text, Word) else None


class Diagnostic(NamedTuple):
    message: str
    span: Span | None = None
    hint: str = ""
    severity: str = "error"

    def __str__(self) -> str:
        head = f"{self.severity}: {printable(self.message)}"
        hint = printable(self.hint)
        if self.span is None:
            return f"{head}\n  hint: {hint}" if hint else head
        (name, text), start, end = self.span
        number, column = self.span.line_and_column()
        line_end = len(text) if (found := text.find("\n", start)) < 0 else found
        shown_from = start - min(column - 1, _EXCERPT_WIDTH)
        shown_to = min(line_end, start + _EXCERPT_WIDTH)
        end = min(end, shown_to)
        before, marked, after = (
            printable(part.replace("\t", " "))
            for part in (text[shown_from:start], text[start:end], text[end:shown_to])
        )
        gutter = " " * len(str(number))
        return (
            f"{head}\n{gutter} --> {printable(name)}:{number}:{column}\n"
            f" {number} | {before}{marked}{after}\n"
            f" {gutter} | {' ' * display_width(before)}{'^' * max(1, display_width(marked))} {hint}"
        ).rstrip()


class KoraError(ValueError):
    """One or more faults in a user's spec, model or data."""

    def __init__(self, message: str, span: Span | None = None, hint: str = "") -> None:
        super().__init__(message)
        self.diagnostics: tuple[Diagnostic, ...] = (Diagnostic(message, span, hint),)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


def raise_all(diagnostics: Iterable[Diagnostic]) -> None:
    """Raise one error that holds all of these, in source order. Do nothing if there are none."""
    ordered = sorted(diagnostics, key=lambda fault: fault.span.start if fault.span else 0)
    if ordered:
        error = KoraError(ordered[0].message)
        error.diagnostics = tuple(ordered)
        raise error


def printable(text: str) -> str:
    """Spell out line breaks, escape codes and direction marks, so that a terminal shows them as text."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def display_width(text: str) -> int:
    """The terminal cells that printable text takes."""
    return sum(
        0 if unicodedata.combining(char) else 2 if unicodedata.east_asian_width(char) in "WF" else 1
        for char in text
    )


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A hint that names the nearest known word. It is empty if none is near."""
    by_folded = {option.casefold(): option for option in known}
    nearest = _nearest(word.casefold(), tuple(by_folded))
    return f'did you mean "{by_folded[nearest[0]]}"?' if nearest else ""


@lru_cache(maxsize=32)  # a renamed feature is unknown in every rule that tests it
def _nearest(word: str, known: tuple[str, ...]) -> list[str]:
    from difflib import get_close_matches

    return get_close_matches(word, known, n=1)


def suggest(word: str, known: Iterable[str]) -> str:
    """A hint that names the nearest known word, or else lists the first few."""
    options = list(known)
    return did_you_mean(word, options) or (f"choose from {name_list(options)}" if options else "")


def name_list(names: Sequence[object], most: int = _NAMES_SHOWN) -> str:
    """The first few, as in `a, b and 3 more`."""
    return ", ".join(map(str, names[:most])) + (
        f" and {len(names) - most:,} more" if len(names) > most else ""
    )


def quoted_list(names: Iterable[str], most: int = _NAMES_SHOWN) -> str:
    """The first few, as in `"a", "b" and 3 more`."""
    return name_list([f'"{name}"' for name in names], most)


def counted(count: int, noun: str) -> str:
    """`1 row`, or `1,200 rows`"""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
