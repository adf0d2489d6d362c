"""The names and types in the C header. They follow from the declarations alone, so retraining keeps them."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple

from kora_dsl.codegen.c.keys import KEY32, key_range
from kora_dsl.codegen.c.reserved import is_reserved
from kora_dsl.codegen.inputs import Input, input_of
from kora_dsl.codegen.literals import c_comment, shortest_repr
from kora_dsl.codegen.lowering import Program
from kora_dsl.codegen.names import Scope, short_words, words
from kora_dsl.codegen.rendering import render, template_text
from kora_dsl.ir import ABSTAIN, Feature, Kind
from kora_dsl.language.printer import format_feature
from kora_dsl.language.words import quote

ENUM_MISSING = -1

_FIXED_NAMES = """
    class clear fired flag input label predict risk rule_name score scores
    ABSTAIN CLASS_COUNT FLAG_FALSE FLAG_MISSING FLAG_TRUE INVALID INPUTS_READ KORA_H
    NO_RISK RULE_COUNT RULES_HASH
"""
"""What the header declares after the prefix. No name of the user's may take one of these."""
_STREAM_NAMES = "push reset sample state totals HOP MILLIHERTZ WAIT WINDOW"


class Storage(NamedTuple):
    """How a field holds its values."""

    type: str
    size: int
    """In bytes."""
    marker: int | None = None
    """The value for a gap, where that is not NaN."""
    limits: tuple[int, int] | None = None
    """All that an integer type can hold. An enum is read as a 16-bit integer."""


class Field(NamedTuple):
    feature: Feature
    name: str
    type: str
    storage: Storage
    members: tuple[str, ...]
    """An enum's members, by their values."""
    missing: str
    """The constant that marks a gap."""
    comment: str


class Enum(NamedTuple):
    name: str
    members: list[tuple[str, int, str]]
    """(name, value, comment)"""


class Interface(NamedTuple):
    prefix: str
    classes: list[str]
    """The members of the class enum, by code."""
    fields: dict[str, Field]
    enums: list[Enum]
    """The classes first."""
    read_macros: list[str]
    score_range: tuple[int, int]
    """The lower end is never reached: it means no score."""
    taken: frozenset[str]
    """The identifiers that come from the user's names."""

    @property
    def score_bits(self) -> int:
        return signed_bits(*self.score_range)

    @property
    def markers(self) -> list[tuple[str, str]]:
        """The macro for a gap in each integer field, and its value."""
        integers = (field for field in self.fields.values() if field.feature.kind is Kind.INTEGER)
        return [(f.missing, f"(({f.type}){KEY32.literal(f.storage.marker or 0)})") for f in integers]

    @property
    def kinds(self) -> set[str]:
        return {field.feature.kind.value for field in self.fields.values()}

    def answer(self, code: int) -> str:
        return self.own("ABSTAIN") if code == ABSTAIN else self.classes[code]

    def own(self, word: str) -> str:
        """The identifier for something of the generated code's own, which gives way to the user's names."""
        name = f"{self.prefix.upper() if word.isupper() else self.prefix}_{word}"
        while name in self.taken or is_reserved(name):
            name += "_0"
        return name

    def named(self, text: str) -> str:
        """A template with each `prefix_word` and `PREFIX_WORD` spelt out. Tags would be slow to compile."""
        return re.sub(r"\b(?:prefix|PREFIX)_(\w+)", lambda found: self.own(found[1]), text)

    def render(self, template: str, /, **values: object) -> str:
        return render(self.named(template_text(template)), **values)


def interface_of(program: Program) -> Interface:
    model = program.model
    prefix = words(model.name)
    prefix = f"model_{prefix}" if prefix[0].isdigit() else prefix
    upper = prefix.upper()
    own = _FIXED_NAMES.split() + (_STREAM_NAMES.split() if model.window else [])
    fixed = {f"{upper if name.isupper() else prefix}_{name}" for name in own}
    scope = Scope(fixed, is_reserved)
    names = scope.claim_all([feature.name for feature in program.declared_inputs])
    classes = tuple(_members(scope, upper, model.classes).values())
    fields = {
        f.name: _field(input_of(f, model), names[f.name], prefix, scope) for f in program.declared_inputs
    }
    if model.window:
        names = Scope(is_reserved=is_reserved).claim_all([signal.name for signal in model.signals])
    macros = {text: scope.claim(f"{upper}_READS_{name.rstrip('_').upper()}") for text, name in names.items()}
    verdicts = [(f"{upper}_WAIT", -3, "no window ends at this sample")] if model.window else []
    verdicts += [
        (f"{upper}_INVALID", -2, "a field holds a value that its type does not allow"),
        (f"{upper}_ABSTAIN", -1, "the model gives no answer"),
    ]
    enums = [Enum(f"{prefix}_class", verdicts + _numbered(classes, model.classes))]
    enums += {field.type: _enum(field) for field in fields.values() if field.members}.values()
    lowest, highest = program.score_range
    read_macros = [macros[feature.name] for feature in (*model.needed_inputs, *model.needed_signals)]
    scores = lowest * model.vote.smooth - 1, highest * model.vote.smooth
    return Interface(prefix, list(classes), fields, enums, read_macros, scores, scope.taken - fixed)


def signed_bits(low: float, high: float) -> int:
    return next(bits for bits in (8, 16, 32, 64) if -(2 ** (bits - 1)) <= low and high < 2 ** (bits - 1))


def _members(scope: Scope, prefix: str, texts: tuple[str, ...]) -> dict[str, str]:
    return scope.claim_all(texts, lambda text: f"{prefix}_{short_words(text).upper()}")


def _field(source: Input, name: str, prefix: str, scope: Scope) -> Field:
    feature, stem = source.feature, f"{prefix}_{name.rstrip('_')}"
    storage = _storage(feature)
    kind_type, members, missing = storage.type, tuple[str, ...](), "NAN"
    if feature.kind is Kind.FLAG:
        flag = f"{prefix}_flag".upper()
        kind_type, members, missing = f"{prefix}_flag", (f"{flag}_FALSE", f"{flag}_TRUE"), f"{flag}_MISSING"
    elif storage.marker is not None:
        missing = scope.claim(f"{stem}_missing".upper())
    if feature.kind in (Kind.NOMINAL, Kind.ORDINAL):
        other = [scope.claim(f"{stem}_other".upper())] if feature.kind is Kind.NOMINAL else []
        kind_type, members = (
            scope.claim(stem),
            (*_members(scope, stem.upper(), feature.values).values(), *other),
        )
    declaration = format_feature(replace(feature, values=(), grades=None))
    codes = [
        shortest_repr(code, feature.kind is Kind.FLOAT32)
        for code in source.gap_numbers
        if feature.kind.is_numeric
    ]
    comment = c_comment(f"{declaration}; for a gap, {' or '.join([missing, *codes])}")
    return Field(feature, name, kind_type, storage, members, missing, comment)


def _storage(feature: Feature) -> Storage:
    match feature.kind:
        case Kind.NUMBER:
            return Storage("double", 8)
        case Kind.FLOAT32:
            return Storage("float", 4)
        case Kind.INTEGER:
            return integer_storage(*key_range(feature))
        case _:
            return Storage("int16_t", 2, ENUM_MISSING, (-(2**15), 2**15 - 1))


def integer_storage(low: float, high: float) -> Storage:
    """The narrowest type with an end to spare. The usual marker is the end that is farther from zero."""
    for bits in (8, 16):
        half = 2 ** (bits - 1)
        signed, unsigned = (-half, half - 1), (0, 2 * half - 1)
        for name, limits, marker in (
            ("int", signed, signed[0]),
            ("uint", unsigned, unsigned[1]),
            ("int", signed, signed[1]),
            ("uint", unsigned, unsigned[0]),
        ):
            if limits[0] <= low and high <= limits[1] and marker not in (low, high):
                return Storage(f"{name}{bits}_t", bits // 8, marker, limits)
    return Storage("int32_t", 4, KEY32.gap, (KEY32.gap, KEY32.high))


def _enum(field: Field) -> Enum:
    texts = ("false", "true") if field.feature.kind is Kind.FLAG else field.feature.values
    members = [(field.missing, ENUM_MISSING, "a gap"), *_numbered(field.members, texts)]
    if field.feature.kind is Kind.NOMINAL:
        meaning = "any value that is not listed" + ", which counts as a gap" * field.feature.is_closed
        members.append((field.members[-1], len(texts), meaning))
    return Enum(field.type, members)


def _numbered(names: tuple[str, ...], texts: tuple[str, ...]) -> list[tuple[str, int, str]]:
    return [(names[code], code, c_comment(quote(text))) for code, text in enumerate(texts)]
