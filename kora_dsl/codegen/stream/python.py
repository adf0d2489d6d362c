"""Streaming Python, for CPython and MicroPython. Its integers have no width, so a term is one expression."""

from __future__ import annotations

from kora_dsl.codegen.literals import python_string
from kora_dsl.codegen.lowering import Program
from kora_dsl.codegen.rendering import render, template_text
from kora_dsl.codegen.stream.pipeline import Pipeline, empty_total
from kora_dsl.diagnostics import printable
from kora_dsl.ir.terms import FILTERS, TOTALS, Term

_CALLS = {"abs": "abs", "min": "min", "max": "max", "root": "_stream_root"}
_MERGERS = {"sum": "sum", "least": "min", "greatest": "max"}


def emit(program: Program) -> str:
    """What the module gains."""
    pipeline = Pipeline(program)
    writer = _Writer(pipeline)
    return render(
        template_text("stream/module.py"),
        window=pipeline.window,
        smooth=program.model.vote.smooth,
        voids=bool(program.voiding),
        samples=[
            (pipeline.name(term), python_string(name), term, pipeline.gap_codes(name))
            for name, term in pipeline.samples.items()
        ],
        totals=[(pipeline.name(t), empty_total(t), _MERGERS[t.operator]) for t in pipeline.totals],
        passes={stride: writer.per_sample(stride) for stride in pipeline.strides},
        per_window=writer.per_window(),
        has_root=any(term.operator == "root" for term in pipeline.readers),
    )


class _Writer:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._lines: list[str] = []
        self._known: dict[Term, str] = {}

    def per_sample(self, stride: int) -> list[str]:
        self._lines = []
        for sample, filters, totals in self._pipeline.steps(stride):
            now = self._known[sample] = self._pipeline.name(self._pipeline.samples[sample.signal])
            if filters:
                starts = (f"    {self._start(term, now)}" for term in filters)
                self._lines += [f"if self._restarts_{stride} & {self._mask(sample)}:", *starts]
            for total in totals:
                target, value = self._text(total), self._text(total.operands[0])
                merger = _MERGERS[total.operator]
                self._lines.append(
                    f"{target} += {value}" if merger == "sum" else f"{target} = {merger}({target}, {value})"
                )
        return self._lines

    def per_window(self) -> list[str]:
        self._lines = []
        for feature, term in self._pipeline.results.items():
            self._lines.append(f"# {printable(self._pipeline.description(feature))}")
            value = self._text(term)
            self._lines.append(
                f"row[{python_string(feature)}] = None if gaps & {self._mask(term)} else {value}"
            )
        return self._lines

    def _mask(self, term: Term) -> str:
        return hex(sum(1 << bit for bit, name in enumerate(self._pipeline.samples) if name in term.signals))

    def _start(self, term: Term, now: str) -> str:
        """The state of a filter that has only ever seen this sample."""
        state = f"self._{self._pipeline.name(term)}"
        if term.operator == "previous":
            return f"{state} = {'False' if term.is_test else now}"
        bits = term.coefficients[-1]
        if term.operator == "deviation":
            return f"{state} = {now} << {bits}"
        return f"{state}_low, {state} = {now} << {bits + 1}, 0"

    def _text(self, term: Term, bracketed: bool = False) -> str:
        if term in self._known:
            return self._known[term]
        operator = term.operator
        if operator == "constant":
            return str(term.low)
        if operator in TOTALS:
            return f'totals["{self._pipeline.name(term)}"]'
        if operator in FILTERS:
            return self._filter(term)
        operands = [self._text(operand, operator not in _CALLS) for operand in term.operands]
        if operator in _CALLS:
            text = f"{_CALLS[operator]}({', '.join(operands)})"
        else:
            text = f" {operator} ".join(operands)
        if self._pipeline.readers[term] > 1:
            return self._declare(term, text)
        return f"({text})" if bracketed and operator not in _CALLS else text

    def _declare(self, term: Term, text: str) -> str:
        name = self._known[term] = self._pipeline.name(term)
        self._lines.append(f"{name} = {text}")
        return name

    def _filter(self, term: Term) -> str:
        source, state = self._text(term.operands[0], True), f"self._{self._pipeline.name(term)}"
        if term.operator == "previous":
            name = self._declare(term, state)
            self._lines.append(f"{state} = {source}")
        elif term.operator == "deviation":
            gain, bits = term.coefficients
            name = self._declare(term, f"{source} - ({state} >> {bits})")
            self._lines.append(f"{state} += {gain} * {name}")
        else:
            damping, tuning, bits = term.coefficients
            band, low = f"({state} >> {bits})", f"({state}_low >> {bits})"
            self._lines += [
                f"{state}_low += {tuning} * {band}",
                f"{state} += {damping} * ({source} - {low} - {band})",
            ]
            name = self._declare(term, f"{state} >> {bits}")
        return name
