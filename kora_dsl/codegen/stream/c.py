"""Streaming C. Both forms of the rules share it.

Each term is computed in the narrowest signed type that holds it and its operands. Only a filter's state is
unsigned, with an offset, since C leaves the shift of a negative number to the compiler.
"""

from __future__ import annotations

from typing import NamedTuple

from kora_dsl.codegen.c.interface import Interface, integer_storage, signed_bits
from kora_dsl.codegen.c.layout import any_of
from kora_dsl.codegen.c.reserved import is_reserved
from kora_dsl.codegen.literals import c_comment
from kora_dsl.codegen.lowering import Program, declaration_of
from kora_dsl.codegen.names import Scope
from kora_dsl.codegen.stream.pipeline import Pipeline, empty_total
from kora_dsl.ir import Feature
from kora_dsl.ir.regions import domain
from kora_dsl.ir.terms import FILTERS, TOTALS, Term


class SampleField(NamedTuple):
    name: str
    type: str
    size: int
    marker: int
    macro: str
    comment: str


class _Value(NamedTuple):
    text: str
    bits: int
    """0 for a test or a constant, which takes the type of what it meets."""
    is_composite: bool = False

    @property
    def bracketed(self) -> str:
        return f"({self.text})" if self.is_composite else self.text


def sample_fields(program: Program, interface: Interface) -> dict[str, SampleField]:
    """For every signal, read or not, so that retraining keeps the struct."""
    signals = program.model.signals
    names = Scope(is_reserved=is_reserved).claim_all([signal.name for signal in signals])

    def field(signal: Feature) -> SampleField:
        storage, name = integer_storage(*domain(signal)), names[signal.name]
        assert storage.marker is not None
        macro = interface.own(f"NO_{name.upper()}_SAMPLE")
        return SampleField(
            name, storage.type, storage.size, storage.marker, macro, c_comment(declaration_of(signal))
        )

    return {signal.name: field(signal) for signal in signals}


def emit(program: Program, interface: Interface, compact: bool) -> dict[str, str]:
    """What the header and the source gain."""
    pipeline, fields = Pipeline(program, interface.prefix), sample_fields(program, interface)
    writer = _Writer(pipeline, interface)
    per_sample = writer.per_sample(fields)
    per_window = writer.per_window()
    totals = [(_total_type(term), pipeline.name(term), term) for term in pipeline.totals]
    states = [(*_state_type(term), pipeline.name(term)) for term in pipeline.filters]
    values = {
        "program": program,
        "interface": interface,
        "compact": compact,
        "window": pipeline.window,
        "earlier": pipeline.window.length // pipeline.window.hop - 1,
        "smooth": program.model.vote.smooth,
        "fields": fields.values(),
        "literal": _literal,
        "empty_total": empty_total,
        "masks": dict.fromkeys(word for word, _ in writer.gap_bits.values()),
        "restarts": dict.fromkeys(writer.gap_bits[term.signals[0]][0] for term in pipeline.filters),
        # The smallest first, which a processor reaches with the shortest instructions.
        "totals": sorted(totals, key=lambda total: int(total[0].strip("uint_"))),
        "states": sorted(states),
        "per_sample": per_sample,
        "per_window": per_window,
        "helpers": sorted(writer.helpers.items()),
    }
    return {suffix: interface.render(f"stream/{name}", **values) for suffix, name in _TEMPLATES.items()}


_TEMPLATES = {"h": "header.h", "c": "source.c"}


class _Writer:
    """Writes statements that MISRA C allows: no operands of mixed types, and no widened expression."""

    def __init__(self, pipeline: Pipeline, interface: Interface) -> None:
        self._pipeline, self._interface = pipeline, interface
        self._lines: list[str] = []
        self._known: dict[Term, _Value] = {}
        self.helpers: dict[str, tuple[str, int, int]] = {}
        """By name: (what it does, its width, a filter's fractional bits)."""
        self.gap_bits = {
            signal: ("gaps" + f"_{number // 8 + 1}" * (number >= 8), 1 << number % 8)
            for number, signal in enumerate(pipeline.samples)
        }

    def per_sample(self, fields: dict[str, SampleField]) -> list[str]:
        """Signal by signal, so that few values are alive at once."""
        self._lines = []
        for signal, totals in self._pipeline.totals_by_signal():
            at_limit = [total for total in totals if total.operands[0].operator == "at_limit"]
            self._read(self._pipeline.samples[signal], fields[signal], at_limit)
            if filters := self._pipeline.filters_of(signal):
                word, bit = self.gap_bits[signal]
                starts = [statement for term in filters for statement in self._start(term)]
                self._block(f"(state->{word} & 0x{bit:02X}u) != 0u", starts)
            for total in totals:
                if total not in at_limit:
                    self._add(total)
        return self._lines

    def per_window(self) -> list[str]:
        self._lines = []
        spoilt: dict[str, list[str]] = {}
        for feature, term in self._pipeline.results.items():
            field = self._interface.fields[feature]
            self._lines += ["", f"/* {c_comment(self._pipeline.description(feature))} */"]
            value = self._value(term) if field.type.startswith("int") else self._simple(term)
            if value.is_composite and value.bits < 8 * field.storage.size:
                value = self._simple(term)
            self._lines.append(f"x->{field.name} = ({field.type}){value.bracketed};")
            masks: dict[str, int] = {}
            for word, bit in map(self.gap_bits.__getitem__, term.signals):
                masks[word] = masks.get(word, 0) | bit
            test = any_of([f"(totals->{word} & 0x{mask:02X}u) != 0u" for word, mask in sorted(masks.items())])
            spoilt.setdefault(test, []).append(f"x->{field.name} = {field.missing};")
        self._lines.append("")
        for test, statements in spoilt.items():
            self._block(test, statements)
        return self._lines

    def _block(self, test: str, statements: list[str]) -> None:
        self._lines += [f"if ({test}) {{", *(f"    {statement}" for statement in statements), "}"]

    def _read(self, sample: Term, field: SampleField, at_limit: list[Term]) -> None:
        """One test finds both a gap and a sample at a limit, since both are rare."""
        name, bits, (word, bit) = self._pipeline.name(sample), _bits(sample), self.gap_bits[sample.signal]
        is_unsigned, top = field.type.startswith("u"), 2 ** (8 * field.size)
        least, greatest = (0, top - 1) if is_unsigned else (-top // 2, top // 2 - 1)
        codes = [
            ("==", code)
            for code in self._pipeline.gap_codes(self._pipeline.model.signal_named[sample.signal])
        ]

        def test(comparisons: list[tuple[str, int]]) -> str:
            unsigned = "u" * is_unsigned
            return any_of(
                [f"sample->{field.name} {sign} {_literal(cut)}{unsigned}" for sign, cut in comparisons]
            )

        beyond = [("<", sample.low)] * (sample.low > least) + [(">", sample.high)] * (sample.high < greatest)
        harmless = _literal(min(max(0, sample.low), sample.high))
        lines = [
            f"if ({test(beyond + codes)}) {{",
            f"    {word} |= 0x{bit:02X}u;",
            f"    {name} = {harmless};",
        ]
        for total in at_limit:
            ends = [
                ("<=" if beyond[0][0] == "<" else "==", sample.low),
                (">=" if beyond[-1][0] == ">" else "==", sample.high),
            ]
            lines += ["} else {", f"    state->hop.{self._pipeline.name(total)}++;", "}"]
            lines = [f"if ({test(ends + codes)}) {{", *(f"    {line}" for line in lines)]
        self._lines += ["", f"int{bits}_t {name} = (int{bits}_t)sample->{field.name};", *lines, "}"]
        self._known[sample] = _Value(name, bits)

    def _start(self, term: Term) -> list[str]:
        """The state of a filter that has only ever seen this sample."""
        state, sample = f"state->{self._pipeline.name(term)}", self._pipeline.samples[term.signals[0]]
        now = self._known[sample].text
        if term.operator == "previous":
            return [f"{state} = {'false' if term.is_test else now};"]
        bits, shift = _filter_bits(term), term.coefficients[-1]
        if term.operator == "deviation":
            return [f"{state} = ((uint{bits}_t){now} + {_offset(term)}u) << {shift}u;"]
        middle = f"0x{1 << bits - 1:X}u"
        return [f"{state}[0] = ((uint{bits}_t){now} << {shift + 1}u) + {middle};", f"{state}[1] = {middle};"]

    def _add(self, total: Term) -> None:
        target, source = f"state->hop.{self._pipeline.name(total)}", total.operands[0]
        if source.is_test:
            self._block(self._value(source).text, [f"{target}++;"])
        elif total.operator == "sum":
            addend = self._at(source, _bits(total))
            self._lines.append(f"{target} += {addend.text};")
        else:
            value = self._simple(source).text
            self._block(
                f"{value} {'<' if total.operator == 'least' else '>'} {target}", [f"{target} = {value};"]
            )

    def _value(self, term: Term) -> _Value:
        if term in self._known:
            return self._known[term]
        if term.operator == "constant":
            return _Value(_literal(term.low), 0)
        if term.operator in TOTALS:
            cast = "(int16_t)" * (_total_type(term) == "uint8_t")
            return _Value(f"{cast}totals->{self._pipeline.name(term)}", _bits(term))
        if term.operator in FILTERS:
            return self._filter(term)
        value = self._operation(term)
        is_narrower = not term.is_test and _bits(term) < value.bits
        return self._declare(term, value) if is_narrower or self._pipeline.readers[term] > 1 else value

    def _simple(self, term: Term) -> _Value:
        """One that may be written twice, or cast."""
        value = self._value(term)
        return self._declare(term, value) if value.is_composite or value.text.endswith(")") else value

    def _at(self, term: Term, bits: int, simple: bool = False) -> _Value:
        if term.operator == "constant" or _bits(term) == bits:
            return self._simple(term) if simple and term.operator != "constant" else self._value(term)
        value = self._value(term)
        value = self._declare(term, value) if simple or value.is_composite else value
        return _Value(f"(int{bits}_t){value.text.removeprefix('(int16_t)')}", bits)

    def _declare(self, term: Term, value: _Value) -> _Value:
        if term not in self._known:
            name, bits = self._pipeline.name(term), 0 if term.is_test else _bits(term)
            text = f"(int{bits}_t){value.bracketed}" if bits < value.bits else value.text
            self._lines.append(f"const {f'int{bits}_t' if bits else 'bool'} {name} = {text};")
            self._known[term] = _Value(name, bits)
        return self._known[term]

    def _operation(self, term: Term) -> _Value:
        operator, operands = term.operator, term.operands
        bits = max(map(_bits, (term, *operands)))
        if operator in ("//", "root"):
            bits, divisor = max(bits, 32), operands[-1]
            if operator == "//" and divisor.operator == "constant" and divisor.low.bit_count() == 1:
                arguments = [self._at(operands[0], bits).text, f"{divisor.low.bit_length() - 1}u"]
                return self._call("shift", bits, arguments)
            arguments = [self._at(operand, bits).text for operand in operands]
            return self._call("divide" if operator == "//" else "root", bits, arguments)
        if operands[0].is_test:
            left, right = (self._value(operand).bracketed for operand in operands)
            return _Value(f"{left} {operator} {right}", 0, True)
        texts = [self._at(operand, bits, operator in ("abs", "min", "max")).bracketed for operand in operands]
        if operator == "abs":
            return _Value("({0} < 0) ? -{0} : {0}".format(*texts), bits, True)
        if operator in ("min", "max"):
            return _Value("({0} {2} {1}) ? {0} : {1}".format(*texts, "<>"[operator == "max"]), bits, True)
        return _Value(f" {operator} ".join(texts), 0 if term.is_test else bits, True)

    def _call(self, helper: str, bits: int, arguments: list[str], shift: int = 0) -> _Value:
        name = self._interface.own(f"{helper}{bits}" + f"_{shift}" * bool(shift))
        self.helpers[name] = helper, bits, shift
        return _Value(f"{name}({', '.join(arguments)})", bits)

    def _filter(self, term: Term) -> _Value:
        name, source = self._pipeline.name(term), term.operands[0]
        if term.operator == "previous":
            now = self._simple(source)
            value = self._declare(term, now._replace(text=f"state->{name}"))
            self._lines.append(f"state->{name} = {now.text};")
            return value
        bits, (*factors, shift) = _filter_bits(term), term.coefficients
        if term.operator == "band":
            arguments = [f"state->{name}", self._at(source, bits).text, *(f"{factor}u" for factor in factors)]
            return self._declare(term, self._call("band", bits, arguments, shift))
        level = f"{name}_level"
        now = self._simple(source).text
        self._lines.append(f"const uint{bits}_t {level} = state->{name} >> {shift}u;")
        difference = f"((int{bits}_t){now} + {_offset(term)}) - (int{bits}_t){level}"
        value = self._declare(term, _Value(difference, bits, True))
        self._lines.append(f"state->{name} += (uint{bits}_t){value.text} * {factors[0]}u;")
        return value


def _bits(term: Term) -> int:
    return max(16, signed_bits(term.low, term.high))


def _filter_bits(term: Term) -> int:
    peak = max(term.peak, term.operands[0].magnitude << term.coefficients[-1])
    return max(32, signed_bits(-peak, peak))


def _offset(deviation: Term) -> int:
    """What keeps its level from being negative."""
    return max(0, -deviation.operands[0].low)


def _total_type(total: Term) -> str:
    return "uint8_t" if total.operands[0].is_test and total.high < 256 else f"int{_bits(total)}_t"


def _state_type(term: Term) -> tuple[int, str, str]:
    """Its alignment, its type, and any dimension."""
    if term.operator == "previous":
        return (8, "bool", "") if term.is_test else (_bits(term), f"int{_bits(term)}_t", "")
    return _filter_bits(term), f"uint{_filter_bits(term)}_t", "[2]" * (term.operator == "band")


def _literal(value: int) -> str:
    """The least value of a type has no literal of its own."""
    return f"({value + 1} - 1)" if value in (-(2**15), -(2**31)) else str(value)
