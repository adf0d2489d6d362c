"""A model's steps as C text, and the narrowest types in which C can run them.

The source file expands the one list either into a table, which is small, or into straight code, which is
fast. In the table a step is a code, an operand and up to two keys.
"""

from __future__ import annotations

from collections.abc import Iterator

from kora_dsl.codegen.c.interface import ENUM_LIMITS, Interface, score_range, signed_bits, signed_type
from kora_dsl.codegen.c.keys import COMPARISONS, key_bits
from kora_dsl.codegen.c.steps import Section, Step, can_be_invalid, sections_of
from kora_dsl.ir import Classifier
from kora_dsl.ir.regions import domain

_ACTIONS = 8
"""A code is an action, plus this times a class or a way to read a field."""
_SMALL_FLAG = 128
"""The bit of a code that marks a small award, if no other code needs it."""
_UNPACKING_BYTES = 30
"""What the code that unpacks small awards costs. Each of them saves one byte."""

_UNROLLED_STEPS = 1_500
_UNROLLED_STEPS_ON_AVR = 300


class Program:
    def __init__(self, model: Classifier, interface: Interface) -> None:
        self._model, self._interface = model, interface
        fields = [interface.fields[feature.name] for feature in model.needed_features]
        self.storages = list(dict.fromkeys(field.storage for field in fields))
        self.key_bits = max(map(key_bits, fields), default=8)
        lows = {int(domain(field.feature)[0]) for field in fields if can_be_invalid(field)}
        self.shared_low = str(lows.pop()) if len(lows) == 1 else ""
        """Where all ranges start, if they agree. The table then leaves it out."""

        self._sections = list(sections_of(model, interface, shares_low=bool(self.shared_low)))
        steps = [step for _, *parts in self._sections for part in parts for step in part]
        self.unrolls = len(steps) <= _UNROLLED_STEPS
        self.unrolls_on_avr = len(steps) <= _UNROLLED_STEPS_ON_AVR
        compared = {step.arguments[2] for section in self._sections for step in section.tests}
        self.comparisons = [name for name in COMPARISONS if name in compared]
        self.comparison_slots = 1 << max(1, (len(compared) - 1).bit_length())
        codes = _ACTIONS * max(self.comparison_slots * len(self.storages), len(model.classes))
        self.packs = codes <= _SMALL_FLAG and sum(step.is_small for step in steps) > _UNPACKING_BYTES
        self.uses = set(map(self._macro, steps))
        """The source leaves out the code for other kinds of step."""

        self.no_score, highest = score_range(model)
        self.fast_score = f"int_fast{signed_bits(self.no_score, highest)}_t"
        self.margin_type = signed_type(self.no_score, max(highest - self.no_score, model.vote.threshold + 1))
        self.class_bits = 8 if len(model.classes) < 256 else 16
        self.fast_class = f"uint_fast{self.class_bits}_t"
        self.unit_bits = max(self._points_bits(), _unsigned_bits(max(self._last_offset(), codes - 1)))
        """The width of the table's entries, each of which holds a code, a field's offset or some points."""
        self.fast_unit = f"uint_fast{self.unit_bits}_t"

    @property
    def gaps_settle(self) -> bool:
        """Do the rules test every field that counts, and does a gap in any of them settle the answer?"""
        model = self._model
        if model.always or model.vote.otherwise == "best":
            return False
        return all(feature.required and feature.name in model.used_names for feature in model.needed_features)

    @property
    def key_type(self) -> str:
        return "int" if self.key_bits <= 16 else f"int{self.key_bits}_t"

    @property
    def key_parts(self) -> str:
        """A key as entries of the table, the most significant first."""
        return " ".join(f"KORA_PART(key, {shift})" for shift in range(0, self.key_bits, self.unit_bits)[::-1])

    @property
    def enums(self) -> list[tuple[str, str, int]]:
        """For each size of enum that is read: a type that stands for it, its stem and its greatest member."""
        return [(s.type, s.type.upper(), ENUM_LIMITS[s.name]) for s in self.storages if s.name in ENUM_LIMITS]

    @property
    def constants(self) -> str:
        series = ([storage.name for storage in self.storages], self.comparisons, ["OPTIONAL", "REQUIRED"])
        lines = [f"#define KORA_{name} {number}" for names in series for number, name in enumerate(names)]
        if self.shared_low:
            lines.append(f"#define KORA_LOW_END ({self.shared_low}) /* of every field's range */")
        if self._model.vote.strongest:
            lines.append(f"#define KORA_NO_SCORE ({self.no_score}) /* until one of a class's rules fires */")
        return "\n".join(lines)

    @property
    def listing(self) -> str:
        """The body of the macro that holds the steps."""
        blocks = (" \\\n".join(f"    {line}" for line in self._lines(section)) for section in self._sections)
        return " \\\n    \\\n".join(blocks)

    def _lines(self, section: Section) -> Iterator[str]:
        yield f"/* {section.comment} */"
        yield from map(self._text, section.preparations)
        if section.tests:
            yield "KORA_RULE("
            for steps, closing in ((section.tests, ","), (section.results, ")")):
                yield from (f"    {self._text(step)}" for step in steps[:-1])
                yield f"    {self._text(steps[-1])}{closing}"

    def _text(self, step: Step) -> str:
        return f"KORA_{self._macro(step)}({', '.join(step.arguments)})"

    def _macro(self, step: Step) -> str:
        return "GIVE_SMALL" if self.packs and step.is_small else step.macro

    def _points_bits(self) -> int:
        points = [points or 0 for rule in self._model.rules for _, points in rule.points]
        points += [self.no_score] if self._model.vote.strongest else self._model.base_scores
        return signed_bits(min(points), max(points))

    def _last_offset(self) -> int:
        """The most at which a needed field can lie in the struct."""
        needed = {feature.name for feature in self._model.needed_features}
        offset = last_offset = 0
        for name, field in self._interface.fields.items():
            offset += -offset % field.storage.size
            last_offset = offset if name in needed else last_offset
            offset += field.storage.size
        return last_offset


def _unsigned_bits(greatest: int) -> int:
    return next(bits for bits in (8, 16, 32) if greatest < 2**bits)
