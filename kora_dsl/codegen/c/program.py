"""The rules as a list of steps, and the narrowest types in which C can run them.

The source file expands the one list either into a table, which is small, or into straight code, which is
fast. In the table a step is a code, an operand and up to two keys. A key is an integer that is ordered as
the values are, so that comparing floats needs no floating-point routine.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from kora_dsl.codegen.c.interface import (
    ENUM_LIMITS,
    Field,
    Interface,
    Storage,
    score_range,
    signed_bits,
    signed_type,
)
from kora_dsl.codegen.checks import Check, clauses_of
from kora_dsl.codegen.inputs import gaps_of
from kora_dsl.codegen.literals import c_comment, c_integer, ordered_bits, shortest_text
from kora_dsl.ir import Always, Classifier, Kind, Rule
from kora_dsl.ir.regions import domain, next_below
from kora_dsl.language.printer import format_rule

_ACTIONS = 8
_COMPARISONS = ("ABOVE", "AT_MOST", "EQUALS", "DIFFERS", "MISSING")

# A packed award is one byte: this bit, two bits of its class, and five of points.
_PACKED_BIT = 128
_PACKED_REACH = 4
_PACKED_POINTS = range(-16, 16)
_UNPACKING_BYTES = 30

_UNROLLED_STEPS = 1_500
_UNROLLED_STEPS_ON_AVR = 300


class Step(NamedTuple):
    macro: str
    arguments: tuple[str, ...]
    can_pack: bool = False


class Reader(NamedTuple):
    """How one type of field is read."""

    name: str
    lines: list[str]


class Program:
    def __init__(self, model: Classifier, interface: Interface) -> None:
        self._model, self._interface = model, interface
        self._needed = [interface.fields[feature.name] for feature in model.needed_features]
        self.gaps_settle = _gaps_settle(model)
        storages = dict.fromkeys(field.storage for field in self._needed)
        self.readers = [Reader(storage.name, self._reading(storage)) for storage in storages]
        self.enums = [
            (s.type, s.type.upper(), ENUM_LIMITS[s.name]) for s in storages if s.name in ENUM_LIMITS
        ]
        self.key_bits = max(map(_key_bits, self._needed), default=8)
        self.key_type = "int" if self.key_bits <= 16 else f"int{self.key_bits}_t"
        lows = {int(domain(field.feature)[0]) for field in self._needed if _can_be_invalid(field)}
        self.shared_low = str(lows.pop()) if len(lows) == 1 else ""
        """Where all ranges start, if they agree. The table then leaves it out."""
        sections = [(comment, steps) for comment, steps in self._sections() if steps]
        steps = [step for _, steps in sections for step in steps]

        self.uses = {step.macro for step in steps}
        """The source leaves out the code for other kinds of step."""
        compared = {step.arguments[2] for step in steps if step.macro in ("IF", "AND", "OR")}
        self.comparisons = [name for name in _COMPARISONS if name in compared]
        self.comparison_slots = 1 << max(1, (len(compared) - 1).bit_length())
        codes = _ACTIONS * max(self.comparison_slots * len(self.readers), len(model.classes))
        self.no_score, highest = score_range(model)
        self.fast_score = f"int_fast{signed_bits(self.no_score, highest)}_t"
        self.margin_type = signed_type(self.no_score, max(highest - self.no_score, model.vote.threshold + 1))
        self.class_bits = 8 if len(model.classes) < 256 else 16
        self.fast_class = f"uint_fast{self.class_bits}_t"
        self.unit_bits = self._unit_bits(codes)
        self.fast_unit = f"uint_fast{self.unit_bits}_t"
        self.key_shifts = range(0, self.key_bits, self.unit_bits)[::-1]
        self.packs = codes <= _PACKED_BIT and sum(step.can_pack for step in steps) > _UNPACKING_BYTES
        self.unrolls = len(steps) <= _UNROLLED_STEPS
        self.unrolls_on_avr = len(steps) <= _UNROLLED_STEPS_ON_AVR
        self.sections = [(comment, list(map(self._text, steps))) for comment, steps in sections]

    def _text(self, step: Step) -> str:
        return f"{'GIVE_PACKED' if self.packs and step.can_pack else step.macro}({', '.join(step.arguments)})"

    def _unit_bits(self, codes: int) -> int:
        """The width of the table's entries, each of which holds a code, a field's offset or some points."""
        model, needed = self._model, {field.name for field in self._needed}
        offset = last_offset = 0
        for field in self._interface.fields.values():
            offset += -offset % field.storage.size
            last_offset = offset if field.name in needed else last_offset
            offset += field.storage.size
        points = [points or 0 for rule in model.rules for _, points in rule.points]
        points += [self.no_score] if model.vote.strongest else model.base_scores
        return max(signed_bits(min(points), max(points)), signed_bits(0, max(last_offset, codes - 1) // 2))

    def _reading(self, storage: Storage) -> list[str]:
        """Statements that set a field's key, and return whether it has a value."""
        gaps, value = gaps_of(self._model), f"*(const {storage.type} *)field"
        if storage.marker is not None:
            low, high = storage.limits or (1, 0)
            listed = [int(number) for number in gaps.numbers if low <= number <= high and number.is_integer()]
            tests = [f"*key != {c_integer(key)}" for key in dict.fromkeys([storage.marker, *listed])]
            return [f"*key = {value};", f"return {' && '.join(tests)};"]
        kind, bits = Kind.FLOAT32 if storage.size == 4 else Kind.NUMBER, 8 * storage.size
        tests = [f"(number.bits & INT{bits}_MAX) <= {_float_key(kind, math.inf)}"]
        tests += (f"*key != {_float_key(kind, number)}" for number in gaps.numbers_as(kind))
        is_flipped = "number.bits < 0" if gaps.numbers else "number.bits < 0 && !sign_only"
        return [
            f"union {{ {storage.type} value; int{bits}_t bits; }} number;",
            f"number.value = {value};",
            f"*key = {is_flipped} ? INT{bits}_MIN - number.bits : number.bits;",
            f"return {' && '.join(tests)};",
        ]

    def _sections(self) -> Iterator[tuple[str, list[Step]]]:
        model, classes = self._model, self._interface.classes.values()
        yield "What the fields must hold", [step for field in self._needed for step in self._demands(field)]
        if model.vote.strongest:
            yield "No rule has fired yet", [Step("START", (name, "NONE")) for name in classes]
        else:
            bases = zip(classes, model.base_scores, strict=True)
            yield "Base points", [Step("START", (name, f"{base:+}")) for name, base in bases]
        for position, rule in enumerate(model.all_rules):
            yield f"[{position}] {c_comment(format_rule(rule))}", [*self._tests(rule), *self._results(rule)]

    def _demands(self, field: Field) -> Iterator[Step]:
        # Under `otherwise best`, a gap in a required field changes no answer.
        is_required = field.feature.required and self._model.vote.otherwise != "best"
        place = field.storage.name, field.name
        if _can_be_invalid(field):
            low, high = (_key(field, limit) for limit in domain(field.feature))
            limits = "LOW_END" if self.shared_low else low, high
            yield Step("LIMIT", (*place, "REQUIRED" if is_required else "OPTIONAL", *limits))
        elif is_required:
            yield Step("REQUIRE", place)

    def _tests(self, rule: Rule | Always) -> Iterator[Step]:
        joint = "IF"
        for clause in clauses_of(rule.conditions, self._model.feature_named):
            for check in clause:
                field = self._interface.fields[check.feature.name]
                for comparison, key in _comparisons(check, field):
                    yield Step(joint, (field.storage.name, field.name, comparison, key))
                    joint = "AND" if comparison == "DIFFERS" else "OR"
            joint = "AND"

    def _results(self, rule: Rule | Always) -> Iterator[Step]:
        names, codes = self._interface.classes, self._model.class_codes
        if isinstance(rule, Always):
            yield Step("DECIDE", (names[rule.label],))
            return
        previous = -1
        for label, points in sorted(rule.points, key=lambda award: codes[award[0]]):
            can_pack = points in _PACKED_POINTS and codes[label] - previous <= _PACKED_REACH
            yield Step("GIVE", (names[label], f"{points:+}"), can_pack)
            previous = codes[label]


def _gaps_settle(model: Classifier) -> bool:
    """Do the rules test every field that counts, and does a gap in any of them settle the answer?"""
    if model.always or model.vote.otherwise == "best":
        return False
    return all(feature.required and feature.name in model.used_names for feature in model.needed_features)


def _comparisons(check: Check, field: Field) -> list[tuple[str, str]]:
    match check.operator:
        case "missing":
            return [("MISSING", "0")]
        case "present" | "never":
            greatest = _key(field, domain(field.feature)[1])
            return [("AT_MOST" if check.operator == "present" else "ABOVE", greatest)]
        case "in" | "not in":
            return [("EQUALS" if check.operator == "in" else "DIFFERS", _key(field, v)) for v in check.values]
        case operator:
            (cut,) = check.values
            cut = next_below(field.feature.kind, cut) if operator in ("<", ">=") else cut
            return [("AT_MOST" if operator in ("<", "<=") else "ABOVE", _key(field, cut))]


def _can_be_invalid(field: Field) -> bool:
    if field.storage.limits is None:
        return bool(field.members)
    low, high = domain(field.feature)
    return high - low < field.storage.limits[1] - field.storage.limits[0] - 1


def _key_bits(field: Field) -> int:
    """Wide enough for all that the field can hold."""
    if field.members:
        return signed_bits(0, len(field.members) - 1)
    return signed_bits(*field.storage.limits) if field.storage.limits else 8 * field.storage.size


def _key(field: Field, value: float) -> str:
    if field.members:
        return field.members[int(value)]
    return c_integer(int(value)) if field.storage.limits else _float_key(field.feature.kind, value)


def _float_key(kind: Kind, value: float) -> str:
    key = ordered_bits(value, kind is Kind.FLOAT32)
    # Without a suffix, a small hexadecimal constant may be unsigned, and so keep no minus.
    suffix = "LL" if kind is Kind.NUMBER else "L"
    return f"{'-' * (key < 0)}0x{abs(key):08X}{suffix} /* {shortest_text(value, kind is Kind.FLOAT32)} */"
