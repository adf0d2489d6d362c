"""Terms in the order of their computation. They go by number there, since a term is slow to look up."""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.ir.terms import FILTERS, TOTALS, Term, in_order


class Bank(NamedTuple):
    """The band-pass filters on one input. Only the sum of the sizes of a filter's output is ever used."""

    bands: NDArray[np.int64]
    """A column of coefficients for each."""
    sums: list[int]


class Plan:
    def __init__(self, results: tuple[Term, ...]) -> None:
        terms = self.terms = in_order(results)
        numbers = {term: number for number, term in enumerate(terms)}
        self.operands = [[numbers[operand] for operand in term.operands] for term in terms]
        self.results = [numbers[term] for term in results]
        self.constants = {n: term.low for n, term in enumerate(terms) if term.operator == "constant"}
        self.totals = [n for n, term in enumerate(terms) if term.operator in TOTALS]
        self.formulas = [n for n, t in enumerate(terms) if t.operands and not _reads_samples(t)]
        """Computed from the totals, once for each window."""
        self.signals = {term.signal: term for term in terms if term.operator == "sample"}
        self.banks = self._banks()
        """By their input."""
        banked = {number for bank in self.banks.values() for number in bank.sums}
        filters = [n for n, term in enumerate(terms) if term.operator in FILTERS and term.operator != "band"]
        self.for_totals = self.parts_of([*(n for n in self.totals if n not in banked), *self.banks])
        self.for_filters = self.parts_of([*filters, *self.banks])

    def parts_of(self, numbers: list[int]) -> list[int]:
        """These terms and all that they are made of, in order."""
        found, unseen = set(numbers), list(numbers)
        while unseen:
            new = set(self.operands[unseen.pop()]) - found
            found |= new
            unseen += new
        return sorted(found)

    def _banks(self) -> dict[int, Bank]:
        members = defaultdict(list)
        for total in self.totals:
            size = self.operands[total][0]
            for band in self.operands[size]:
                if self.terms[band].operator == "band":
                    assert (self.terms[total].operator, self.terms[size].operator) == ("sum", "abs")
                    members[self.operands[band][0]].append((self.terms[band].coefficients, total))
        return {
            source: Bank(np.array([band for band, _ in own]).T.copy(), [total for _, total in own])
            for source, own in members.items()
        }


plan_of = lru_cache(maxsize=4)(Plan)  # a program may predict many times


def _reads_samples(term: Term) -> bool:
    return term.is_per_sample or term.operator in TOTALS
