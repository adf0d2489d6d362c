"""The names and types in the C header. They follow from the declarations alone, so retraining keeps them."""

from __future__ import annotations

from typing import NamedTuple

from kora_dsl.codegen.c.reserved import is_reserved
from kora_dsl.codegen.inputs import gaps_of
from kora_dsl.codegen.literals import c_comment, c_integer
from kora_dsl.codegen.names import Scope, short_words, words
from kora_dsl.ir import Classifier, Feature, Kind
from kora_dsl.ir.regions import domain
from kora_dsl.language.printer import format_feature, quote

ENUM_MISSING = -1
ENUM_LIMITS = {"ENUM": 127, "WIDE_ENUM": 32767}
"""The greatest member of each size of enum. Compilers for ARM choose the smallest size that will do."""

_FIXED_NAMES = """
    class clear fired flag input label predict rule_name score scores
    compare decide enum is_gap key next_key read unit wide_enum
    ABSTAIN CLASS_COUNT FLAG_FALSE FLAG_MISSING FLAG_TRUE INVALID KORA_H RULE_COUNT RULES_HASH UNROLL
    ENUM_LOW ENUM_HIGH WIDE_ENUM_LOW WIDE_ENUM_HIGH
"""
"""What the templates declare after the prefix."""


class Storage(NamedTuple):
    """How a field holds its values."""

    name: str
    type: str
    size: int
    """In bytes. For an enum, the most that a compiler gives it."""
    marker: int | None = None
    """The value for a gap, where that is not NaN."""
    limits: tuple[int, int] | None = None
    """All that an integer type can hold."""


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
    classes: dict[str, str]
    """Each label's member of the class enum."""
    fields: dict[str, Field]
    enums: list[Enum]
    """The classes first."""
    score_type: str
    gap_numbers: str

    @property
    def markers(self) -> list[tuple[str, str]]:
        """The macro for a gap in each integer field, and its value."""
        integers = (field for field in self.fields.values() if field.storage.limits)
        return [(f.missing, f"(({f.type}){c_integer(f.storage.marker or 0)})") for f in integers]

    @property
    def kinds(self) -> set[str]:
        return {field.feature.kind.value for field in self.fields.values()}


def interface_of(model: Classifier) -> Interface:
    prefix = words(model.name)
    prefix = f"model_{prefix}" if prefix[0].isdigit() else prefix
    upper = prefix.upper()
    fixed = [f"{upper if name.isupper() else prefix}_{name}" for name in _FIXED_NAMES.split()]
    scope = Scope(fixed, is_reserved)
    names = scope.claim_all([feature.name for feature in model.features])
    classes = _members(scope, upper, model.classes)
    fields = {f.name: _field(f, names[f.name], prefix, scope) for f in model.features}
    verdicts = [
        (f"{upper}_INVALID", -2, "a field holds a value that its type does not allow"),
        (f"{upper}_ABSTAIN", -1, "no answer: the vote is too close, or a required field is missing"),
    ]
    enums = [Enum(f"{prefix}_class", verdicts + _numbered(tuple(classes.values()), model.classes))]
    enums += {field.type: _enum(field) for field in fields.values() if field.members}.values()
    gap_numbers = ", ".join(f"{number:.15g}" for number in gaps_of(model).numbers)
    return Interface(prefix, classes, fields, enums, signed_type(*score_range(model)), gap_numbers)


def score_range(model: Classifier) -> tuple[int, int]:
    """Bounds on every score, also part-way through the rules. The lowest is never reached: it means none."""
    losses, gains = dict.fromkeys(model.classes, 0), dict.fromkeys(model.classes, 0)
    for rule in model.rules:
        for label, points in rule.points:
            loss, gain = min(points or 0, 0), max(points or 0, 0)
            losses[label] = min(losses[label], loss) if model.vote.strongest else losses[label] + loss
            gains[label] = max(gains[label], gain) if model.vote.strongest else gains[label] + gain
    bases = dict(zip(model.classes, model.base_scores, strict=True))
    lowest = min(min(base, 0) + losses[label] for label, base in bases.items())
    return lowest - 1, max(max(base, 0) + gains[label] for label, base in bases.items())


def signed_bits(low: float, high: float) -> int:
    return next(bits for bits in (8, 16, 32, 64) if -(2 ** (bits - 1)) <= low and high < 2 ** (bits - 1))


def signed_type(low: float, high: float) -> str:
    return f"int{signed_bits(low, high)}_t"


def _members(scope: Scope, prefix: str, texts: tuple[str, ...]) -> dict[str, str]:
    return scope.claim_all(texts, lambda text: f"{prefix}_{short_words(text).upper()}")


def _field(feature: Feature, name: str, prefix: str, scope: Scope) -> Field:
    stem = f"{prefix}_{name.rstrip('_')}"
    storage = _storage(feature, prefix)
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
    declaration = format_feature(
        Feature(feature.name, feature.kind, (), feature.bounds, None, feature.required)
    )
    return Field(feature, name, kind_type, storage, members, missing, c_comment(declaration))


def _storage(feature: Feature, prefix: str) -> Storage:
    low, high = domain(feature)
    match feature.kind:
        case Kind.NUMBER:
            return Storage("DOUBLE", "double", 8)
        case Kind.FLOAT32:
            return Storage("FLOAT", "float", 4)
        case Kind.INTEGER:
            return _integer_storage(low, high)
        case _:
            name = next(name for name, greatest in ENUM_LIMITS.items() if high <= greatest)
            return Storage(name, f"{prefix}_{name.lower()}", 4, ENUM_MISSING)


def _integer_storage(low: float, high: float) -> Storage:
    """The narrowest type with an end to spare. The usual marker is the end that is farther from zero."""
    for bits in (8, 16):
        half = 2 ** (bits - 1)
        signed, unsigned = (-half, half - 1), (0, 2 * half - 1)
        for name, limits, marker, suffix in (
            ("int", signed, signed[0], ""),
            ("uint", unsigned, unsigned[1], ""),
            ("int", signed, signed[1], "_ALT"),
            ("uint", unsigned, unsigned[0], "_ALT"),
        ):
            if limits[0] <= low and high <= limits[1] and marker not in (low, high):
                return Storage(f"{name.upper()}{bits}{suffix}", f"{name}{bits}_t", bits // 8, marker, limits)
    return Storage("INT32", "int32_t", 4, -(2**31), (-(2**31), 2**31 - 1))


def _enum(field: Field) -> Enum:
    texts = ("false", "true") if field.feature.kind is Kind.FLAG else field.feature.values
    members = [(field.missing, ENUM_MISSING, "a gap"), *_numbered(field.members, texts)]
    if field.feature.kind is Kind.NOMINAL:
        members.append((field.members[-1], len(texts), "any value that is not listed"))
    return Enum(field.type, members)


def _numbered(names: tuple[str, ...], texts: tuple[str, ...]) -> list[tuple[str, int, str]]:
    return [(names[code], code, c_comment(quote(text))) for code, text in enumerate(texts)]
