"""Streaming C, for both forms of the rules: the state, and the work at each sample and each window."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from kora_dsl.codegen.c.interface import Interface, Storage, integer_storage
from kora_dsl.codegen.c.layout import any_of
from kora_dsl.codegen.c.reserved import is_reserved
from kora_dsl.codegen.literals import c_comment
from kora_dsl.codegen.lowering import Program, declaration_of
from kora_dsl.codegen.names import Scope
from kora_dsl.codegen.stream.c_terms import Statements, literal, state_type, total_arrays
from kora_dsl.codegen.stream.pipeline import Pipeline, Step, empty_total
from kora_dsl.ir import Feature
from kora_dsl.ir.regions import domain
from kora_dsl.ir.terms import previous


class SampleField(NamedTuple):
    name: str
    storage: Storage
    macro: str
    """For a gap."""
    comment: str


def sample_fields(program: Program, interface: Interface) -> dict[str, SampleField]:
    """For every signal, read or not, so that retraining keeps the struct."""
    signals = program.model.signals
    names = Scope(is_reserved=is_reserved).claim_all([signal.name for signal in signals])

    def field(signal: Feature, name: str) -> SampleField:
        macro = interface.own(f"NO_{name.upper()}_SAMPLE")
        return SampleField(name, integer_storage(*domain(signal)), macro, c_comment(declaration_of(signal)))

    return {signal.name: field(signal, names[signal.name]) for signal in signals}


def emit(program: Program, interface: Interface, compact: bool) -> dict[str, str]:
    """What the header and the source gain."""
    pipeline, fields = Pipeline(program, interface.prefix), sample_fields(program, interface)
    writer = _Writer(pipeline, interface, fields)
    values = {
        "program": program,
        "compact": compact,
        "interface": interface,
        "window": pipeline.window,
        "earlier": pipeline.window.length // pipeline.window.hop - 1,
        "smooth": program.model.vote.smooth,
        "fields": fields.values(),
        "literal": literal,
        "empty_total": empty_total,
        "masks": writer.masks(pipeline.samples),
        "arrays": total_arrays(pipeline, interface),
        "states": sorted((*state_type(term), pipeline.name(term)) for term in writer.remembered),
        "passes": {stride: writer.per_sample(stride) for stride in pipeline.strides},
        "restarts": writer.restarts,
        "per_window": writer.per_window(),
        "helpers": sorted(writer.code.helpers.items()),
    }
    return {
        suffix: interface.render(f"stream/{name}.{suffix}", **values) for suffix, name in _TEMPLATES.items()
    }


_TEMPLATES = {"h": "header", "c": "source"}


class _Writer:
    def __init__(self, pipeline: Pipeline, interface: Interface, fields: dict[str, SampleField]) -> None:
        self._pipeline, self._interface, self._fields = pipeline, interface, fields
        self.code = Statements(pipeline, interface)
        strided = (step.sample.signal for stride in pipeline.strides[1:] for step in pipeline.steps(stride))
        self._latest = {signal: previous(pipeline.samples[signal]) for signal in strided}
        """A pass with a stride finds its samples in the state."""
        self.remembered = list(dict.fromkeys([*pipeline.filters, *self._latest.values()]))
        self.restarts: dict[str, tuple[int, str]] = {}
        """For each byte that tells which signals' filters start anew: their stride, and its byte of gaps."""

    def masks(self, signals: Iterable[str]) -> dict[str, str]:
        """These signals' bits, in each byte of gaps that has any."""
        numbers = sorted(map(list(self._pipeline.samples).index, signals))
        return {
            "gaps"
            + f"_{byte + 1}" * (byte > 0): f"0x{sum(1 << n % 8 for n in numbers if n // 8 == byte):02X}u"
            for byte in dict.fromkeys(number // 8 for number in numbers)
        }

    def per_sample(self, stride: int) -> list[str]:
        for step in self._pipeline.steps(stride):
            signal = step.sample.signal
            if stride == 1:
                self._read(step)
            else:
                self.code.take(step.sample, f"state->{self._pipeline.name(self._latest[signal])}")
            if step.filters:
                ((byte, bit),) = self.masks([signal]).items()
                restarts = byte.replace("gaps", "restarts") + f"_by_{stride}" * (stride > 1)
                self.restarts[restarts] = stride, byte
                starts = [
                    statement for term in step.filters for statement in self.code.start(term, step.sample)
                ]
                self.code.write_if(f"(state->{restarts} & {bit}) != 0u", starts)
            for total in step.totals:
                self.code.add(total)
        return self.code.finished()

    def per_window(self) -> list[str]:
        spoilt: dict[str, list[str]] = {}
        for feature, term in self._pipeline.results.items():
            field = self._interface.fields[feature]
            self.code.write(f"/* {c_comment(self._pipeline.description(feature))} */")
            self.code.assign(field, term)
            self.code.write("")
            test = any_of(
                [f"(totals->{byte} & {bits}) != 0u" for byte, bits in self.masks(term.signals).items()]
            )
            spoilt.setdefault(test, []).append(f"x->{field.name} = {field.missing};")
        for test, statements in spoilt.items():
            self.code.write_if(test, statements)
        return self.code.finished()

    def _read(self, step: Step) -> None:
        sample, field = step.sample, self._fields[step.sample.signal]
        assert field.storage.limits is not None
        ends = zip("<>", (sample.low, sample.high), field.storage.limits, strict=True)
        faults = [(sign, end) for sign, end, limit in ends if end != limit]
        faults += [("==", code) for code in self._pipeline.gap_codes(sample.signal)]
        unsigned = "u" * field.storage.type.startswith("u")
        test = any_of([f"sample->{field.name} {sign} {literal(cut)}{unsigned}" for sign, cut in faults])
        ((byte, bit),) = self.masks([sample.signal]).items()
        name = self.code.take(sample, f"sample->{field.name}", "")
        harmless = literal(min(max(0, sample.low), sample.high))
        self.code.write_if(test, [f"{byte} |= {bit};", f"{name} = {harmless};"])
        if (latest := self._latest.get(sample.signal)) and latest not in step.filters:
            self.code.write(f"state->{self._pipeline.name(latest)} = {name};")
