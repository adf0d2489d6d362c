"""What terms cost a small processor. The unit is about one cycle of an AVR, for each sample."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from kora_dsl.ir import Classifier
from kora_dsl.ir.statistics import term_of
from kora_dsl.ir.terms import TOTALS, Term
from kora_dsl.signals.menu import menu, menu_source
from kora_dsl.signals.plan import Plan
from kora_dsl.signals.windows import statistics_of

_CYCLES_PER_BYTE = {
    "constant": 0, "sample": 15, "previous": 5, "deviation": 20, "band": 45, "*": 9,
    "sum": 6, "least": 6, "greatest": 6, "//": 100, "root": 200,
}  # fmt: skip
_PLAIN_CYCLES_PER_BYTE = 2


def cost(term: Term, hop: int) -> float:
    """Without that of its operands."""
    # The processor has no registers to spare for 64 bits, so those cost double again.
    size = 1 if term.peak < 2**8 else 2 if term.peak < 2**15 else 4 if term.peak < 2**31 else 16
    cycles = size * _CYCLES_PER_BYTE.get(term.operator, _PLAIN_CYCLES_PER_BYTE)
    return cycles / term.stride if term.is_per_sample or term.operator in TOTALS else cycles / hop


class Prices:
    """A feature costs only the terms that the chosen ones do not need already."""

    def __init__(self, spec: Classifier) -> None:
        """The spec's features are some of its menu."""
        self._costs, parts = _menu_costs(menu_source(spec))
        self._parts = [parts[feature.name] for feature in spec.features]
        self._every_part = np.concatenate(self._parts)
        self._starts = np.cumsum([0, *map(len, self._parts[:-1])])

    def given(self, chosen: Sequence[int]) -> NDArray[np.float64]:
        return np.add.reduceat(self._unpaid(chosen).take(self._every_part), self._starts)

    def of(self, chosen: Sequence[int]) -> float:
        return float((self._costs - self._unpaid(chosen)).sum())

    def _unpaid(self, chosen: Sequence[int]) -> NDArray[np.float64]:
        unpaid = self._costs.copy()
        for feature in chosen:
            unpaid[self._parts[feature]] = 0
        return unpaid


@lru_cache(maxsize=4)  # each fold asks again
def _menu_costs(spec: Classifier) -> tuple[NDArray[np.float64], dict[str, NDArray[np.intp]]]:
    """Each term's cost, and the terms that each feature is made of."""
    assert spec.window is not None
    features = menu(spec)
    plan = Plan(tuple(term_of(statistic, spec) for statistic in statistics_of(features)))
    parts = (np.array(plan.parts_of([result])) for result in plan.results)
    costs = np.array([cost(term, spec.window.hop) for term in plan.terms])
    return costs, {feature.name: own for feature, own in zip(features, parts, strict=True)}
