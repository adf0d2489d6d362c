"""The terms that a model needs, in the order in which streaming code computes them, and their names.

Samples go into running totals for the hop. When that ends, they join each window that is under way.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from kora_dsl.codegen.inputs import input_of
from kora_dsl.codegen.lowering import Program
from kora_dsl.codegen.names import Scope, identifier
from kora_dsl.ir.regions import domain
from kora_dsl.ir.statistics import gap_samples, term_of, unit, words
from kora_dsl.ir.terms import FILTERS, TOTALS, Term, in_order, sample

_WORDS = {
    "sample": "now", "+": "plus", "-": "minus", "*": "times", "//": "quotient", "abs": "size",
}  # fmt: skip
_LONGEST_STEM = 20  # so that C tells every two names apart


class Step(NamedTuple):
    sample: Term
    filters: list[Term]
    """Those that a gap in this signal restarts."""
    totals: list[Term]
    """Those that can be brought up to date once this signal is read."""


class Pipeline:
    def __init__(self, program: Program, prefix: str = "") -> None:
        """No name starts with the `prefix` of the code's other names, if there is one."""
        model = self.model = program.model
        assert model.window is not None
        self.window = model.window
        self.results = {feature.name: term_of(node, model) for node, feature in program.statistics.items()}
        self.features = list(program.statistics.values())
        self._statistics = {feature.name: node for node, feature in program.statistics.items()}
        terms = [term for term in in_order(self.results.values()) if term.operator != "constant"]
        self.samples = {s.name: sample(s.name, *map(int, domain(s))) for s in model.needed_signals}
        """Of the signals that are read, before any stride."""
        self.strides = sorted({1, *(term.stride for term in terms)})
        self._taken = [term for term in terms if term.operator == "sample"]
        self.filters = [term for term in terms if term.operator in FILTERS]
        self.totals = [term for term in terms if term.operator in TOTALS]
        self.readers = Counter(operand for term in terms for operand in term.operands)
        self.readers.update(self.results.values())
        self._scope, self._prefix = Scope(), prefix
        self._names: dict[Term, str] = {}

    def name(self, term: Term) -> str:
        if term not in self._names:
            stem = "_".join(map(identifier, term.signals[: 1 if len(term.signals) > 2 else 2]))
            stem = stem[:_LONGEST_STEM].rstrip("_")
            name = f"{stem}_{_word(term)}" + f"_by_{term.stride}" * (term.stride > 1)
            self._names[term] = self._scope.claim(
                f"of_{name}" if self._prefix and name.startswith(f"{self._prefix}_") else name
            )
        return self._names[term]

    def steps(self, stride: int) -> Iterator[Step]:
        """Signal by signal, so that few values are alive at once."""
        order = list(self.samples)
        taken = {term.signal: term for term in self._taken if term.stride == stride}
        for signal in order:
            if stride == 1 or signal in taken:
                yield Step(
                    taken.get(signal, self.samples[signal]),
                    [t for t in self.filters if t.stride == stride and t.signals == (signal,)],
                    [
                        t
                        for t in self.totals
                        if t.stride == stride and max(t.signals, key=order.index) == signal
                    ],
                )

    def gap_codes(self, name: str) -> list[int]:
        signal = self.model.signal_named[name]
        return gap_samples(signal, input_of(signal, self.model).gap_numbers)

    def description(self, feature: str) -> str:
        node = self._statistics[feature]
        signal = self.model.signal_named[node.signals[0]]
        measure = unit(node.name, signal.unit, float(signal.step) if signal.step else None)
        meaning = words(node.name, node.signals, node.parameters, self.window.rate)
        return f"{meaning} ({measure})" if measure else meaning


def empty_total(total: Term) -> int:
    """Its value before any sample."""
    return {"sum": 0, "least": total.high, "greatest": total.low}[total.operator]


def _word(term: Term) -> str:
    if term.operator in (*TOTALS, "previous"):
        source = term.operands[0]
        own = "count" if source.is_test and term.operator == "sum" else term.operator
        return own if source.operator == "sample" else f"{_word(source)}_{own}"
    return term.label or _WORDS.get(term.operator, term.operator if term.operator.isalpha() else "test")
