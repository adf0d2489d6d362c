"""What each word of a statement stands for. It reads tokens alone, so it works on half a statement too."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

from kora_dsl.ir.formulas import FUNCTIONS
from kora_dsl.ir.statistics import STATISTICS
from kora_dsl.language.syntax import BLOCKS, Leaf, keywords
from kora_dsl.language.words import is_number


class Role(Enum):
    KEYWORD = auto()
    CHOICE = auto()
    COLUMN = auto()
    FEATURE = auto()
    """Or a signal."""
    FUNCTION = auto()
    VALUE = auto()
    """A cut or a category of one feature."""
    CLASS = auto()
    RULE = auto()
    OTHER = auto()


class Slot(NamedTuple):
    role: Role
    defines: bool = False
    owner: str = ""
    """A value's feature, or a choice's keyword. It is "=" for a feature in a formula."""


class Symbol(NamedTuple):
    slot: Slot
    name: str
    start: int
    end: int


_COLUMN, _FEATURE, _VALUE, _CLASS = Slot(Role.COLUMN), Slot(Role.FEATURE), Slot(Role.VALUE), Slot(Role.CLASS)
_RULE, _CHOICE, _KEYWORD, _OTHER = Slot(Role.RULE), Slot(Role.CHOICE), Slot(Role.KEYWORD), Slot(Role.OTHER)
_NEW_FEATURE, _NEW_VALUE = Slot(Role.FEATURE, defines=True), Slot(Role.VALUE, defines=True)

# The names that follow each keyword or mark. A comma starts them again.
_SLOTS: dict[str, tuple[Slot, ...]] = {
    **dict.fromkeys(("target", "id", "group", "time", "recording", "ignore", "from"), (_COLUMN,)),
    **dict.fromkeys(("if", "and", "not", "forbid", "with", "gaps"), (_FEATURE,)),
    **dict.fromkeys(("given required", "added features", "added open"), (_FEATURE,)),
    **dict.fromkeys(("then", "base", "covers", "ties", "shift", "answers"), (_CLASS,)),
    **dict.fromkeys(("recall", "cost", "cutoff", "event", "normal"), (_CLASS,)),
    **dict.fromkeys(("rules", "emit", "select", "coding", "by", "is", "labels", "grades"), (_CHOICE,)),
    **dict.fromkeys(("rule", "always"), (Slot(Role.RULE, defines=True),)),
    **dict.fromkeys(("given rules", "given conditions", "added rules"), (_RULE,)),
    **dict.fromkeys(("nominal", "ordinal"), (_NEW_VALUE,)),
    **dict.fromkeys(("features", "signals"), (_NEW_FEATURE,)),
    "in": (_VALUE,),
    "=": (Slot(Role.FEATURE, owner="="),),
    "target {": (Slot(Role.CLASS, defines=True),),
    "weight": (_COLUMN, _CHOICE),
    "monotone": (_FEATURE, _CHOICE, _CLASS),
    "otherwise": (_CHOICE, _CLASS),
    "given grades": (_FEATURE, _CHOICE),
    "require": (_CHOICE, _CLASS),
}
_KEYWORD_KINDS = {word.upper() for word in keywords()} | {"NEGATION"}


class Reader:
    """Takes the leaves of whole statements in order, and knows what the next name would stand for."""

    def __init__(self) -> None:
        self.block = ""
        """The keyword of the block that it is in."""
        self.method = ""
        self._statement = self._keyword = self._feature = self._last = ""
        self._depth = self._names = 0

    @property
    def slot(self) -> Slot:
        slots = _SLOTS.get(self._keyword, ())
        if self._names >= len(slots):
            return _OTHER
        slot = slots[self._names]
        if slot.role is Role.VALUE:
            return Slot(slot.role, slot.defines, self._feature)
        return Slot(slot.role, owner=self._keyword.split()[-1]) if slot.role is Role.CHOICE else slot

    def symbols(self, leaves: Iterable[Leaf]) -> Iterator[Symbol]:
        words = [leaf for leaf in leaves if leaf.kind != "COMMENT"]
        for leaf, following in zip(words, [*words[1:], None], strict=False):
            if leaf.kind in ("WORD", "STRING"):
                yield self._name(leaf, is_called=following is not None and following.text == "(")
            elif leaf.kind in _KEYWORD_KINDS:
                self._statement = self._statement or leaf.text
                is_second = self._last in ("GIVEN", "ADDED")
                self._start(f"{self._keyword} {leaf.text}" if is_second else leaf.text)
                if self.block == "rules" and leaf.text == "features":
                    self._start("")
                yield Symbol(_KEYWORD, leaf.text, leaf.start, leaf.start + len(leaf.text))
            else:
                self._mark(leaf)
            if leaf.kind != "NEWLINE":
                self._last = leaf.kind

    def _start(self, keyword: str) -> None:
        self._keyword, self._names = keyword, 0

    def _name(self, leaf: Leaf, is_called: bool) -> Symbol:
        slot, name, start = self.slot, _unquoted(leaf), leaf.start
        if self._keyword == "=" and leaf.kind == "WORD":
            if is_number(name):
                slot = _OTHER
            elif name.startswith("-"):
                name, start = name[1:], start + 1
            if is_called and name in (*FUNCTIONS, *STATISTICS):
                slot = Slot(Role.FUNCTION)
        self._names += self._keyword != "="
        if slot.role is Role.FEATURE:
            self._feature = name
        elif slot.role is Role.CHOICE and slot.owner == "rules":
            self.method = name
        elif slot.role is Role.CHOICE and name == "cuts":
            self._start("in")
        elif slot.role is Role.CHOICE and slot.owner == "grades":
            self._start("")
        return Symbol(slot, name, start, leaf.start + len(leaf.text))

    def _mark(self, leaf: Leaf) -> None:
        match leaf.kind:
            case "_OPEN":
                self._depth += 1
                if self._depth == 1 and self._statement in BLOCKS:
                    self.block = self._statement
                    self._start_item()
                elif self._statement == "target":
                    self._start("target {")
            case "RBRACE":
                self._depth -= 1
                self.block = self.block if self._depth else ""
                self._start("")
            case "_COMMA":
                self._names = 0
            case "COMPARISON" | "LESS":
                self._start("ordinal" if self._keyword == "ordinal" else "" if self.block else "in")
            case "EQUAL" if self._keyword == "features":
                self._start("=")
            case "NEWLINE" | "SEMICOLON" | "ERROR" if self._last not in ("_COMMA", "AND"):
                if self._depth <= bool(self.block):
                    self._statement = self.block
                    self._start_item()

    def _start_item(self) -> None:
        self._start(self.block if self.block in ("features", "signals", "require") else "")


def _unquoted(leaf: Leaf) -> str:
    if leaf.kind != "STRING":
        return leaf.text
    with suppress(ValueError):
        return str(json.loads(leaf.text, strict=False))
    return leaf.text[1:-1]
