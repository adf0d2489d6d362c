"""The rules as tables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from kora_dsl.codegen.c.interface import Interface, signed_bits
from kora_dsl.codegen.c.keys import value_text
from kora_dsl.codegen.c.reading import Reading
from kora_dsl.codegen.literals import c_comment, wrapped
from kora_dsl.codegen.lowering import Branch, Program
from kora_dsl.codegen.names import Scope

_COMPARISONS = {
    "<": ("IS_BELOW", ["<"]),
    "in": ("IS_EQUAL", ["in"]),
    "<=": ("IS_AT_MOST", ["<", "in"]),
    ">": ("IS_ABOVE", [">"]),
    "not in": ("IS_UNEQUAL", ["<", ">"]),
    ">=": ("IS_AT_LEAST", ["in", ">"]),
    "present": ("IS_PRESENT", ["<", "in", ">"]),
    "missing": ("IS_MISSING", ["missing"]),
    "never": ("IS_NOTHING", []),
}
"""Each with the outcomes on which it holds: a key is below the cut, equal to it, above it, or a gap."""

_SPARSE_BYTES = 16
"""What the loop over a list of points costs, beyond the loop over every class."""


class Table(NamedTuple):
    """A constant array in flash."""

    name: str
    type: str
    length: int
    lines: list[str]

    @property
    def reader(self) -> str:
        return f"fetch_{self.type.removesuffix('_t')}"


class _Test(NamedTuple):
    slot: int
    operator: str
    link: str
    """What joins it to the next test: nothing for `and`."""
    cut: str


def table_of(name: str, rows: Sequence[tuple[str, Sequence[int]]]) -> Table:
    """Rows of numbers, each with a comment, in the narrowest type."""
    numbers = [number for _, row in rows for number in row]
    type_ = f"int{signed_bits(min(numbers), max(numbers))}_t"
    return _table(name, type_, [(comment, list(map(str, row))) for comment, row in rows])


def _table(name: str, type_: str, rows: Sequence[tuple[str, Sequence[str]]]) -> Table:
    lines = []
    for comment, row in rows:
        remark, items = f"/* {c_comment(comment)} */" * bool(comment), wrapped(row, 8) + ","
        lines += [f"{items} {remark}".rstrip()] if len(items + remark) < 100 else [remark, items]
    return Table(name, type_, sum(len(row) for _, row in rows), list(filter(None, lines)))


def compact_rules(program: Program, interface: Interface, reading: Reading) -> dict[str, object]:
    """What `compact.c.jinja` needs."""
    tests = [_tests(rule, reading) for rule in program.branches]
    flags = _flags([test for own in tests for test in own])
    shift = flags["ENDS_RULE"].bit_length()
    words = Scope().claim_all(list(reading.slots)).values()
    places = [interface.own(f"KEY_{word.upper()}") for word in words]
    tables = [*_test_tables(program.branches, tests, places, shift, interface, reading.shared_type.name)]
    tables += _point_tables(program)
    if program.always:
        tables.append(table_of("answers", [(rule.name, [rule.answer or 0]) for rule in program.always]))
    if reading.runs:
        tables.append(_offsets(interface, reading))
    return {
        "tables": {table.name: table for table in tables},
        "flags": flags,
        "shift": shift,
        "places": places,
        "key": reading.shared_type,
        "gap": reading.gap(reading.shared_type) if reading.slots else "",
    }


def _flags(tests: Sequence[_Test]) -> dict[str, int]:
    """The low bits of a test, by name. Only the outcomes that some test tells apart get one."""
    used = {test.operator for test in tests}
    if used <= {"<=", ">"}:
        flags = {"IS_AT_MOST": 1, "IS_ABOVE": 2}
    else:
        bits = {"<": 1, "in": 2, ">": 4, "missing": 8}
        flags = {
            name: sum(map(bits.__getitem__, holds))
            for op, (name, holds) in _COMPARISONS.items()
            if op in {*used, *bits}
        }
    for link in ("OR_NEXT", "ENDS_RULE"):
        if link == "ENDS_RULE" or any(test.link == link for test in tests):
            flags[link] = 1 << max(flags.values()).bit_length()
    return flags


def _tests(rule: Branch, reading: Reading) -> list[_Test]:
    tests = []
    for clause in rule.clauses:
        for check in clause:
            type_, slot = reading.shared_type, reading.slots[check.feature.name]
            cuts = [value_text(check.feature, value, type_) for value in check.values] or [type_.literal(0)]
            link = "" if check.operator == "not in" else "OR_NEXT"
            tests += [_Test(slot, check.operator, link, cut) for cut in cuts]
        tests[-1] = tests[-1]._replace(link="")
    return [*tests[:-1], tests[-1]._replace(link="ENDS_RULE")]


def _test_tables(
    rules: Iterable[Branch],
    tests: list[list[_Test]],
    places: list[str],
    shift: int,
    interface: Interface,
    key: str,
) -> Iterator[Table]:
    def entry(test: _Test) -> str:
        words = filter(None, (_COMPARISONS[test.operator][0], test.link))
        return " | ".join([places[test.slot], *map(interface.own, words)])

    pairs = list(zip(rules, tests, strict=True))
    if pairs:
        type_ = _unsigned(len(places) << shift)
        yield _table("tests", type_, [(rule.text, list(map(entry, own))) for rule, own in pairs])
        yield _table("cuts", key, [(r.name, [t.cut for t in own]) for r, own in pairs])


def _unsigned(count: int) -> str:
    """The narrowest type for that many values."""
    return f"uint{next(bits for bits in (8, 16, 32) if count <= 2**bits)}_t"


def _offsets(interface: Interface, reading: Reading) -> Table:
    size = 0  # at most, since an enum may take four bytes
    for field in interface.fields.values():
        width = 4 if field.members else field.storage.size
        size += -size % width + width
    type_ = _unsigned(size)
    fields = (interface.fields[name].name for name in list(reading.slots)[: reading.runs[-1].end])
    return _table(
        "offsets", type_, [("", [f"({type_})offsetof({interface.own('input')}, {f})" for f in fields])]
    )


def _point_tables(program: Program) -> Iterator[Table]:
    """Each rule's points for every class; or, where that is smaller, only for the classes that it names."""
    rules, base = program.rules, program.vote.base
    listed = 2 * sum(len(rule.awards) for rule in rules) + len(rules) + _SPARSE_BYTES
    if program.vote.strongest:
        yield table_of("base", [("", base)])
    if rules and (program.vote.strongest or listed < len(rules) * len(base)):
        yield table_of("starts", [("", [0, *accumulate(len(rule.awards) for rule in rules)])])
        yield table_of("classes", [(rule.name, [code for code, _ in rule.awards]) for rule in rules])
        yield table_of("points", [(rule.name, [points for _, points in rule.awards]) for rule in rules])
    elif rules:
        awards = [(rule.name, dict(rule.awards)) for rule in rules]
        yield table_of("points", [(name, [own.get(c, 0) for c in range(len(base))]) for name, own in awards])
