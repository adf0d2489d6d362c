"""The rules as a list of steps, and the narrowest types in which C can run them.

The source file expands the one list either into a table, which is small, or into straight code, which is
fast. A step is a code, an operand and up to two keys. A key is an integer that is ordered as the values are,
so that comparing floats needs no floating-point routine.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from kora_dsl.codegen.c.interface import Field, Interface, Storage, score_range, signed_bits
from kora_dsl.codegen.checks import Check, clauses_of
from kora_dsl.codegen.inputs import gaps_of
from kora_dsl.codegen.literals import c_comment, ordered_bits, shortest_text
from kora_dsl.ir import Always, Classifier, Kind, Rule
from kora_dsl.ir.regions import domain, next_below
from kora_dsl.language.printer import format_rule

_ACTIONS, _COMPARISONS = 8, 4
"""How many values each has in a step's code."""

_UNROLLED_STEPS = 1_000
_UNROLLED_STEPS_ON_AVR = 200


class Section(NamedTuple):
    comment: str
    steps: list[str]


class Reader(NamedTuple):
    """How one type of field becomes a key."""

    storage: Storage
    gap_keys: list[str]
    """The keys that stand for a gap, apart from `GAP` itself."""


class Program:
    def __init__(self, model: Classifier, interface: Interface) -> None:
        self._model, self._interface = model, interface
        self._needed = [interface.fields[feature.name] for feature in model.needed_features]
        self.uses: set[str] = set()
        """The kinds of step and comparison that occur. The source leaves out the code for others."""
        self.key_bits = max((_key_bits(field) for field in self._needed), default=8)
        self.gap = _integer(-(2 ** (self.key_bits - 1)))
        self.readers = [self._reader(storage) for storage in dict.fromkeys(f.storage for f in self._needed)]
        self.storages = {reader.storage.name for reader in self.readers}
        self.sections = [section for section in self._sections() if section.steps]
        lowest, highest = score_range(model)
        self.no_score = lowest
        self.margin_bits = signed_bits(
            lowest, max(highest - lowest, model.vote.threshold + 1, len(model.classes))
        )
        self.unit_bits = self._unit_bits()
        self.key_shifts = range(0, self.key_bits, self.unit_bits)
        steps = sum(len(section.steps) for section in self.sections)
        self.unrolls, self.unrolls_on_avr = steps <= _UNROLLED_STEPS, steps <= _UNROLLED_STEPS_ON_AVR

    def _unit_bits(self) -> int:
        """The width of a table's entries, each of which holds a code, a field's offset or some points."""
        model = self._model
        offset = last_offset = 0
        for field in self._interface.fields.values():
            offset += -offset % field.storage.size
            last_offset = (
                offset if field.feature.required or field.feature.name in model.used_names else last_offset
            )
            offset += field.storage.size
        codes = _ACTIONS * max(_COMPARISONS * len(self.readers), len(model.classes))
        points = [*model.base_scores, *(points or 0 for rule in model.rules for _, points in rule.points)]
        if model.vote.strongest:
            points.append(self.no_score)
        return max(signed_bits(min(points), max(points)), signed_bits(0, max(last_offset, codes - 1) // 2))

    def _reader(self, storage: Storage) -> Reader:
        gaps = gaps_of(self._model)
        if storage.marker is None:
            kind = Kind.FLOAT32 if storage.size == 4 else Kind.NUMBER
            nan = ["INT32_MIN"] if self.key_bits > 8 * storage.size else []
            return Reader(storage, nan + [_float_key(kind, number) for number in gaps.numbers_as(kind)])
        if storage.limits is None:
            return Reader(storage, [])
        low, high = storage.limits
        listed = [int(number) for number in gaps.numbers if low <= number <= high and number.is_integer()]
        keys = dict.fromkeys(map(_integer, [storage.marker, *listed]))
        return Reader(storage, [key for key in keys if key != self.gap])

    def _sections(self) -> Iterator[Section]:
        model = self._model
        bases = list(zip(self._interface.classes.values(), model.base_scores, strict=True))
        yield Section("What the fields must hold", [step for f in self._needed for step in self._demands(f)])
        if model.vote.strongest:
            yield Section("No rule has fired yet", [self._step("START", name, "NONE") for name, _ in bases])
        else:
            yield Section("Base points", [self._step("START", name, f"{base:+}") for name, base in bases])
        for position, rule in enumerate(model.all_rules):
            yield Section(f"[{position}] {c_comment(format_rule(rule))}", list(self._rule(rule)))
        if model.vote.strongest:
            yield Section("Base points", [self._step("FINISH", name, f"{base:+}") for name, base in bases])

    def _step(self, macro: str, *arguments: str) -> str:
        self.uses.add(macro)
        return f"{macro}({', '.join(arguments)})"

    def _demands(self, field: Field) -> Iterator[str]:
        # Under `otherwise best`, a gap in a required field changes no answer.
        is_required = field.feature.required and self._model.vote.otherwise != "best"
        low, high = domain(field.feature)
        place = field.storage.name, field.name
        if _can_be_invalid(field):
            need = "REQUIRED" if is_required else "OPTIONAL"
            self.uses.add(need)
            yield self._step("LIMIT", *place, need, _key(field, low), _key(field, high))
        elif is_required:
            self.uses.add("REQUIRED")
            yield self._step("REQUIRE", *place)

    def _rule(self, rule: Rule | Always) -> Iterator[str]:
        joint = "IF"
        for clause in clauses_of(rule.conditions, self._model.feature_named):
            for check in clause:
                field = self._interface.fields[check.feature.name]
                for comparison, key in _comparisons(check, field):
                    self.uses.add(comparison)
                    yield self._step(joint, field.storage.name, field.name, comparison, key)
                    joint = "AND" if comparison == "DIFFERS" else "OR"
            joint = "AND"
        if isinstance(rule, Always):
            yield self._step("DECIDE", self._interface.classes[rule.label])
        else:
            for label, points in rule.points:
                yield self._step("GIVE", self._interface.classes[label], f"{points or 0:+}")


def _comparisons(check: Check, field: Field) -> list[tuple[str, str]]:
    match check.operator:
        case "missing":
            return [("EQUALS", "GAP")]
        case "present":
            return [("ABOVE", "GAP")]
        case "never":
            return [("AT_MOST", "GAP")]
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
    return high - low + 1 < field.storage.limits[1] - field.storage.limits[0]


def _key_bits(field: Field) -> int:
    """Wide enough for all that the field can hold, and for `GAP` below that."""
    if field.members:
        return signed_bits(0, len(field.members))
    if field.storage.limits is None:
        return 8 * field.storage.size
    low, high = field.storage.limits
    return signed_bits(low if field.storage.marker == low else low - 1, high)


def _key(field: Field, value: float) -> str:
    if field.members:
        return field.members[int(value)]
    return _integer(int(value)) if field.storage.limits else _float_key(field.feature.kind, value)


def _float_key(kind: Kind, value: float) -> str:
    key = ordered_bits(value, kind is Kind.FLOAT32)
    # Without a suffix, a small hexadecimal constant may be unsigned, and so keep no minus.
    suffix = "LL" if kind is Kind.NUMBER else "L"
    return f"{'-' * (key < 0)}0x{abs(key):08X}{suffix} /* {shortest_text(value, kind is Kind.FLOAT32)} */"


def _integer(value: int) -> str:
    return {-(2**31): "INT32_MIN", -(2**63): "INT64_MIN"}.get(value, str(value))
