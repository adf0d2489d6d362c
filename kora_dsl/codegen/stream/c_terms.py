"""Terms as C statements that MISRA C allows: no operands of mixed types, and no widened expression.

Each term is computed in the narrowest signed type that holds it and its operands. Only a filter's state is
unsigned, with an offset, since C leaves the shift of a negative number to the compiler.
"""

from __future__ import annotations

from typing import NamedTuple

from kora_dsl.codegen.c.interface import Field, Interface, signed_bits
from kora_dsl.codegen.stream.pipeline import Pipeline
from kora_dsl.ir.terms import FILTERS, TOTALS, Term

_LONGEST_EXPRESSION = 50  # in characters, before it gets a name


class _Value(NamedTuple):
    text: str
    bits: int
    """0 for a test or a constant, which takes the type of what it meets."""
    is_composite: bool = False

    @property
    def bracketed(self) -> str:
        return f"({self.text})" if self.is_composite else self.text


class TotalArray(NamedTuple):
    """The totals of one kind and type, which one loop merges."""

    name: str
    type: str
    operator: str
    places: dict[Term, str]
    """The constant for each one's index."""


class Statements:
    def __init__(self, pipeline: Pipeline, interface: Interface) -> None:
        self._pipeline, self._interface = pipeline, interface
        self._lines: list[str] = []
        self._known: dict[Term, _Value] = {}
        arrays = total_arrays(pipeline, interface)
        self._totals = {t: f"{array.name}[{place}]" for array in arrays for t, place in array.places.items()}
        self.helpers: dict[str, tuple[str, int, int]] = {}
        """By name: (what it does, its width, a filter's fractional bits)."""

    def finished(self) -> list[str]:
        """Those that were written since the last call."""
        lines, self._lines = self._lines, []
        return lines

    def write(self, *lines: str) -> None:
        self._lines += lines

    def write_if(self, test: str, statements: list[str]) -> None:
        self.write(f"if ({test}) {{", *(f"    {statement}" for statement in statements), "}")

    def take(self, sample: Term, source: str, qualifier: str = "const ") -> str:
        name, bits = self._pipeline.name(sample), _bits(sample)
        self.write("", f"{qualifier}int{bits}_t {name} = (int{bits}_t){source};")
        self._known[sample] = _Value(name, bits)
        return name

    def assign(self, field: Field, term: Term) -> None:
        value = self._value(term) if field.type.startswith("int") else self._simple(term)
        if value.is_composite and value.bits < 8 * field.storage.size:
            value = self._simple(term)
        is_exact = field.type == f"int{value.bits}_t" and not value.is_composite
        self.write(f"x->{field.name} = {value.text if is_exact else f'({field.type}){value.bracketed}'};")

    def start(self, term: Term, sample: Term) -> list[str]:
        """The state of a filter that has only ever seen this sample."""
        state, now = f"state->{self._pipeline.name(term)}", self._known[sample].text
        if term.operator == "previous":
            return [f"{state} = {'0u' if term.is_test else now};"]
        bits, shift = _filter_bits(term), term.coefficients[-1]
        if term.operator == "deviation":
            return [f"{state} = {_with_offset(term, f'(uint{bits}_t){now}', 'u')} << {shift}u;"]
        middle = f"0x{1 << bits - 1:X}u"
        return [f"{state}[0] = ((uint{bits}_t){now} << {shift + 1}u) + {middle};", f"{state}[1] = {middle};"]

    def add(self, total: Term) -> None:
        target, source = f"state->hop.{self._totals[total]}", total.operands[0]
        if source.is_test:
            self.write_if(self._value(source).text, [f"{target}++;"])
        elif total.operator == "sum":
            addend = self._at(source, _bits(total))
            narrow = f"{target} = (int16_t)({target} + {addend.bracketed});"
            self.write(narrow if _bits(total) == 16 else f"{target} += {addend.text};")
        else:
            now, beyond = self._simple(source).text, "<" if total.operator == "least" else ">"
            self.write_if(f"{now} {beyond} {target}", [f"{target} = {now};"])

    def _value(self, term: Term) -> _Value:
        if term in self._known:
            return self._known[term]
        if term.operator == "constant":
            return _Value(literal(term.low), 0)
        if term.operator in TOTALS:
            cast = "(int16_t)" * (_total_bits(term) == 8)
            return self._declare(term, _Value(f"{cast}totals->{self._totals[term]}", _bits(term)))
        if term.operator in FILTERS:
            return self._filter(term)
        value = self._operation(term)
        is_narrower = not term.is_test and _bits(term) < value.bits
        is_named = is_narrower or self._pipeline.readers[term] > 1 or len(value.text) > _LONGEST_EXPRESSION
        return self._declare(term, value) if is_named else value

    def _simple(self, term: Term) -> _Value:
        """One that may be written twice, or cast."""
        value = self._value(term)
        return self._declare(term, value) if value.is_composite or value.text.endswith(")") else value

    def _at(self, term: Term, bits: int, simple: bool = False) -> _Value:
        if term.operator == "constant" or _bits(term) == bits:
            return self._simple(term) if simple else self._value(term)
        return _Value(f"(int{bits}_t){self._simple(term).text}", bits)

    def _declare(self, term: Term, value: _Value) -> _Value:
        if term not in self._known:
            name, bits = self._pipeline.name(term), 0 if term.is_test else _bits(term)
            is_wider = bits < value.bits or (bits == 16 and value.is_composite)  # C promotes to `int`
            text = f"(int{bits}_t){value.bracketed}" if is_wider else value.text
            self.write(f"const {f'int{bits}_t' if bits else 'bool'} {name} = {text};")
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
            left, right = (self._simple(operand).text for operand in operands)
            return _Value(f"{left} {'||' if operator == 'or' else operator} {right}", 0, True)
        if operator in ("min", "max"):
            return self._call(operator, bits, [self._at(operand, bits, True).text for operand in operands])
        texts = [self._at(operand, bits, operator == "abs").bracketed for operand in operands]
        if operator == "abs":
            return _Value("({0} < 0) ? -{0} : {0}".format(*texts), bits, True)
        return _Value(f" {operator} ".join(texts), 0 if term.is_test else bits, True)

    def _call(self, helper: str, bits: int, arguments: list[str], shift: int = 0) -> _Value:
        name = self._interface.own(f"{helper}{bits}" + f"_{shift}" * bool(shift))
        self.helpers[name] = helper, bits, shift
        return _Value(f"{name}({', '.join(arguments)})", bits)

    def _filter(self, term: Term) -> _Value:
        name, source = self._pipeline.name(term), term.operands[0]
        if term.operator == "previous":
            now = self._simple(source)
            value = self._declare(term, now._replace(text=f"state->{name}" + " != 0u" * term.is_test))
            self.write(f"state->{name} = {now.text}{' ? 1u : 0u' * term.is_test};")
            return value
        bits, (*factors, shift) = _filter_bits(term), term.coefficients
        if term.operator == "band":
            arguments = [f"state->{name}", self._at(source, bits).text, *(f"{factor}u" for factor in factors)]
            return self._declare(term, self._call("band", bits, arguments, shift))
        level = f"{name}_level"
        sample = self._simple(source).text
        self.write(f"const uint{bits}_t {level} = state->{name} >> {shift}u;")
        difference = f"{_with_offset(term, f'(int{bits}_t){sample}')} - (int{bits}_t){level}"
        value = self._declare(term, _Value(difference, bits, True))
        self.write(f"state->{name} += (uint{bits}_t){value.text} * {factors[0]}u;")
        return value


def total_arrays(pipeline: Pipeline, interface: Interface) -> list[TotalArray]:
    """The smallest types first, which a processor reaches with the shortest instructions."""
    arrays: dict[str, TotalArray] = {}
    for total in sorted(pipeline.totals, key=_total_bits):
        bits = _total_bits(total)
        name, type_ = ("counts", "uint8_t") if bits == 8 else (f"{total.operator}{bits}", f"int{bits}_t")
        array = arrays.setdefault(name, TotalArray(name, type_, total.operator, {}))
        array.places[total] = interface.own(pipeline.name(total).upper())
    return list(arrays.values())


def _bits(term: Term) -> int:
    return max(16, signed_bits(term.low, term.high))


def _filter_bits(term: Term) -> int:
    peak = max(term.peak, term.operands[0].magnitude << term.coefficients[-1])
    return max(32, signed_bits(-peak, peak))


def _with_offset(deviation: Term, sample: str, suffix: str = "") -> str:
    """The offset keeps its level from being negative."""
    low = deviation.operands[0].low
    return f"({sample} + {-low}{suffix})" if low < 0 else sample


def _total_bits(total: Term) -> int:
    return 8 if total.operands[0].is_test and total.high < 256 else _bits(total)


def state_type(term: Term) -> tuple[int, str, str]:
    """Its alignment, its type, and any dimension."""
    if term.operator == "previous":
        return (8, "uint8_t", "") if term.is_test else (_bits(term), f"int{_bits(term)}_t", "")
    return _filter_bits(term), f"uint{_filter_bits(term)}_t", "[2]" * (term.operator == "band")


def literal(value: int) -> str:
    """The least value of a type has no literal of its own."""
    return f"({value + 1} - 1)" if value in (-(2**15), -(2**31)) else str(value)
