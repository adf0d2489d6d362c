"""The statements that turn a row's fields into keys and compute features, and their functions."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from kora_dsl.codegen.arithmetic import Apply, Expression, Number, Read
from kora_dsl.codegen.c.interface import Field, Interface
from kora_dsl.codegen.c.keys import (
    KEY16_UNSIGNED,
    KEY32,
    KEY_TYPES,
    KeyType,
    exact_type,
    key_range,
    narrowest_type,
    number_text,
    tested_range,
)
from kora_dsl.codegen.c.layout import all_of, any_of
from kora_dsl.codegen.literals import c_comment
from kora_dsl.codegen.lowering import Derived, Program
from kora_dsl.codegen.names import Scope, identifier
from kora_dsl.ir import Feature, Kind
from kora_dsl.ir.regions import domain, special_positions
from kora_dsl.language.words import quote

_KIND_WORDS = {Kind.INTEGER: "integer", Kind.FLOAT32: "float", Kind.NUMBER: "double"}

_SHORTEST_RUN = 4
"""A loop over fewer fields is larger than a statement for each."""


class Key(NamedTuple):
    variable: str
    type: KeyType


class Reader(NamedTuple):
    """A function from a field, or from another key, to a key. Features that are declared alike share one."""

    parameter: str
    type: KeyType
    is_present: str
    limits: tuple[tuple[str, str, str], ...] = ()
    """(operator, cut, key): a value beyond the key's type takes its nearer end."""
    is_invalid: str = ""
    """Empty if no value needs that check."""
    is_required: bool = False

    @property
    def finds_faults(self) -> bool:
        return self.is_required or bool(self.is_invalid)


class Run(NamedTuple):
    """Places in the array of keys whose fields are read alike, in one loop."""

    start: int
    end: int
    type: str
    key: str


class Reading:
    """With `in_array`, the keys that the rules test share one type and one array."""

    def __init__(self, program: Program, interface: Interface, *, in_array: bool) -> None:
        self._interface = interface
        self._scope = Scope(interface.taken, lambda name: name.startswith(f"{interface.prefix}_"))
        self._inputs = {source.feature.name: source for source in program.inputs}
        self._readers: dict[Reader, tuple[str, dict[str, None]]] = {}
        self._required = {feature.name for feature in program.voiding}
        self._types: set[KeyType] = set()
        self._exact: dict[str, Key] = {}
        self.helpers: set[str] = set()
        """The functions that are called, besides the readers."""
        self.statements: list[str] = []
        self.runs: list[Run] = []
        self.slots: dict[str, int] = {}
        self.keys: dict[str, Key] = {}

        ranges = _tested_ranges(program)
        self.shared_type = narrowest_type(ranges.values())
        for derived in program.derived:
            self._compute(derived)
        for feature in program.model.needed_features:
            if feature.name not in ranges:  # it can only be a gap, or invalid
                self.statements.append(f"(void){self._key(feature, exact_type(feature.kind))};")
        if in_array:
            self._fill_array([program.model.feature_named[name] for name in ranges])
        else:
            for name, keys in ranges.items():
                self.keys[name] = self._own_key(program.model.feature_named[name], narrowest_type([keys]))

    @property
    def readers(self) -> list[tuple[str, str, Reader]]:
        """Each with its name, and the features that it is for."""
        return [(name, c_comment(", ".join(served)), r) for r, (name, served) in self._readers.items()]

    @property
    def can_be_invalid(self) -> bool:
        return any(reader.is_invalid for reader in self._readers)

    @property
    def finds_faults(self) -> bool:
        return self.can_be_invalid or bool(self._required)

    @property
    def types(self) -> list[KeyType]:
        return [type_ for type_ in KEY_TYPES if type_ in self._types]

    def gap(self, type_: KeyType) -> str:
        self._types.add(type_)
        return self._interface.own(type_.gap_name)

    def variable(self, text: str, suffix: str) -> str:
        return self._scope.claim(f"{identifier(text)}_{suffix}")

    def _own_key(self, feature: Feature, type_: KeyType) -> Key:
        if feature.name in self._inputs:
            return self._declared(feature, "key", type_, self._read(feature, type_))
        return self._exact[feature.name]

    def _fill_array(self, features: list[Feature]) -> None:
        type_, alike = self.shared_type, defaultdict(list)
        for feature in features:
            field = self._interface.fields.get(feature.name)
            if field and not field.members:
                alike[field.type, self._key(feature, type_, "*field")].append(feature.name)
        for (field_type, key), names in alike.items():
            if len(names) >= _SHORTEST_RUN:
                start = len(self.slots)
                self.slots |= {name: slot for slot, name in enumerate(names, start)}
                self.runs.append(Run(start, len(self.slots), field_type, key))
        for feature in features:
            if feature.name not in self.slots:
                slot = self.slots[feature.name] = len(self.slots)
                key = self._key(feature, type_)
                self.statements.append(f"keys[{slot}] = {key};")

    def _key(self, feature: Feature, type_: KeyType, place: str = "") -> str:
        """As the rules see it."""
        if feature.name in self._inputs:
            return self._read(feature, type_, place)
        return self._fitted(feature, type_)

    def _declared(self, feature: Feature, suffix: str, type_: KeyType, value: str) -> Key:
        key = Key(self.variable(feature.name, suffix), type_)
        self.statements.append(f"const {type_.name} {key.variable} = {value};")
        return key

    def _compute(self, derived: Derived) -> None:
        feature, value = derived.feature, self._value(derived.expression)
        self.statements.append(f"/* {c_comment(derived.text)} */")
        key = self._exact[feature.name] = self._declared(feature, "key", exact_type(feature.kind), value)
        if feature.name in self._required:
            is_gap = f"{key.variable} == {self.gap(key.type)}"
            self.statements.append(f"faults.has_gap = faults.has_gap || ({is_gap});")

    def _value(self, expression: Expression) -> str:
        type_ = exact_type(expression.kind)
        match expression:
            case Number(kind, value):
                return self.gap(type_) if math.isnan(value) else number_text(kind, value, type_)
            case Read(_, feature) if feature.name not in self._inputs:
                return self._fitted(feature, type_, special_positions(feature))
            case Read(_, feature):
                if feature.name not in self._exact:
                    value_ = self._read(feature, type_, as_operand=True)
                    self._exact[feature.name] = self._declared(feature, "operand", type_, value_)
                return self._exact[feature.name].variable
            case Apply(kind, operator, operands, may_overflow):
                self.gap(type_)
                word = f"from_{_KIND_WORDS[operands[0].kind]}" if operator == "convert" else operator
                return self._call(
                    f"{_KIND_WORDS[kind]}_{word}" + "_checked" * may_overflow, *map(self._value, operands)
                )

    def _call(self, helper: str, *arguments: str) -> str:
        self.helpers.add(helper)
        return f"{self._interface.own(helper)}({', '.join(arguments)})"

    def _read(self, feature: Feature, type_: KeyType, place: str = "", *, as_operand: bool = False) -> str:
        """The key of an input's field, or of what lies at `place`. To a formula, a special value is a gap."""
        is_required = feature.name in self._required and not as_operand
        field = self._interface.fields[feature.name]
        place = place or f"x->{field.name}"
        codes = [*self._inputs[feature.name].gap_positions]
        codes += special_positions(feature) if as_operand else []
        codes += [len(feature.values)] if feature.is_closed else []
        if field.storage.limits is not None:
            reader = _integer_reader(field, type_, codes)
            if feature.formula and not as_operand:  # the stream keeps a statistic in range
                reader = reader._replace(is_invalid="")
            cast = f"({reader.parameter})" * (reader.parameter != field.type)
            return self._through(reader._replace(is_required=is_required), feature, cast + place)
        exact, address = exact_type(feature.kind), f"&{place}".removeprefix("&*")
        reader = self._converter(feature, exact, type_, codes)._replace(parameter=field.type)
        key = self._call(f"{field.type}_key", address)
        if type_ is exact and not codes and not is_required:
            return key
        return self._through(reader._replace(is_required=is_required), feature, address)

    def _fitted(self, feature: Feature, type_: KeyType, codes: Sequence[float] = ()) -> str:
        """A computed feature's key in this type."""
        key = self._exact[feature.name]
        if key.type is type_ and not codes:
            return key.variable
        return self._through(self._converter(feature, key.type, type_, codes), feature, key.variable)

    def _converter(self, feature: Feature, exact: KeyType, type_: KeyType, codes: Sequence[float]) -> Reader:
        """From an exact key to one of another type, and to a gap if it is one of the codes."""
        gaps = [self.gap(exact), *(number_text(feature.kind, code, exact) for code in codes)]
        return Reader(
            exact.name, type_, all_of([f"value != {g}" for g in gaps]), _limits(feature, exact, type_)
        )

    def _through(self, reader: Reader, feature: Feature, value: str) -> str:
        self.gap(reader.type)
        name = self._interface.own(f"read_{len(self._readers) + 1}")
        name, served = self._readers.setdefault(reader, (name, {}))
        served[quote(feature.name)] = None
        return f"{name}({value}{', &faults' * reader.finds_faults})"


def _tested_ranges(program: Program) -> dict[str, tuple[int, int]]:
    """For each feature that the rules test."""
    cuts: dict[str, set[float]] = defaultdict(set)
    for check in (check for rule in program.branches for clause in rule.clauses for check in clause):
        cuts[check.feature.name].update(check.values)
    return {f.name: tested_range(f, cuts[f.name]) for f in program.model.features if f.name in cuts}


def _integer_reader(field: Field, type_: KeyType, codes: Sequence[float]) -> Reader:
    feature, storage = field.feature, field.storage
    assert storage.limits is not None and storage.marker is not None
    (least, greatest), (low, high) = storage.limits, map(int, domain(feature))
    spelt = KEY16_UNSIGNED if storage.type == "uint16_t" else KEY32
    gaps = dict.fromkeys([storage.marker, *(int(c) for c in codes if least <= c <= greatest and c % 1 == 0)])
    special = [int(value) for value in special_positions(feature) if value not in gaps]
    allowed = {*gaps, *special}
    outside = [f"value < {spelt.literal(low)}"] * (low - least > sum(value < low for value in allowed))
    outside += [f"value > {spelt.literal(high)}"] * (greatest - high > sum(value > high for value in allowed))
    is_invalid = [any_of(outside), *(f"value != {spelt.literal(v)}" for v in special if not low <= v <= high)]
    return Reader(
        "int_fast16_t" if field.members or storage.size == 1 else storage.type,
        type_,
        all_of([f"value != {spelt.literal(gap)}" for gap in gaps]),
        _limits(feature, spelt, type_),
        all_of(is_invalid) if outside else "",
    )


def _limits(feature: Feature, spelt: KeyType, type_: KeyType) -> tuple[tuple[str, str, str], ...]:
    low, high = key_range(feature)
    ends = [("<", type_.low)] * (low < type_.low) + [(">", type_.high)] * (high > type_.high)
    return tuple((operator, spelt.literal(end), type_.literal(end)) for operator, end in ends)
