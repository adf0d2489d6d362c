"""Evaluates terms on many samples at once: each total for each hop, and then each term for each window."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from kora_dsl.ir import Window
from kora_dsl.ir.terms import FILTERS, TOTALS, Term
from kora_dsl.runner import Runner
from kora_dsl.signals import filters
from kora_dsl.signals.filters import Integers, Mask
from kora_dsl.signals.plan import Plan, plan_of
from kora_dsl.table.table import Column

_CHUNK_SAMPLES = 32_768

States = dict[tuple[str, int], Integers]
"""Of each filter by its number, and of each bank by its input's."""


def _root(values: Integers) -> Integers:
    guess: Integers = np.sqrt(values).astype(np.int64)  # a float's root may be off by one
    guess -= guess * guess > values
    guess += (guess + 1) * (guess + 1) <= values
    return guess


_OPERATIONS: dict[str, Callable[..., NDArray[Any]]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "//": np.floor_divide,
    "abs": np.abs,
    "root": _root,
    "min": np.minimum,
    "max": np.maximum,
    ">": np.greater,
    "==": np.equal,
    "!=": np.not_equal,
    "or": np.logical_or,
}
_COMBINATIONS: dict[str, np.ufunc] = {"sum": np.add, "least": np.minimum, "greatest": np.maximum}


@dataclass(frozen=True, eq=False)
class _Chunk:
    """Whole hops, of one or more recordings."""

    hops: int
    samples: dict[str, NDArray[np.int32]]
    gaps: dict[str, Mask]
    restarts: dict[tuple[str, int], Mask]
    """By signal and stride, where the filters start anew: at a recording's first sample, and after a gap."""
    states: States
    """Before the first sample."""

    def restarts_of(self, term: Term) -> Mask:
        return self.restarts[term.signals[0], term.stride]


class Signal(NamedTuple):
    samples: Column
    gap_codes: list[int]


def window_values(
    terms: Sequence[Term],
    signals: Mapping[str, Signal],
    hop_starts: Integers,
    hop_numbers: Integers,
    window: Window,
    runner: Runner,
) -> NDArray[np.float64]:
    """Each term's value in each window, or NaN if one of its signals has a gap there.

    For each hop, `hop_starts` has its first row, and `hop_numbers` its place in its recording.
    """
    hops = window.length // window.hop
    plan, is_last = plan_of(tuple(terms)), hop_numbers >= hops - 1
    results = np.empty((len(terms), np.count_nonzero(is_last)))
    if not results.size:
        return results
    reads = np.array([[name in term.signals for name in plan.signals] for term in terms])
    chunks = _chunks(plan, signals, hop_starts, hop_numbers, window.hop)
    recent, seen, done = np.zeros((len(plan.totals) + len(plan.signals), hops - 1), np.int64), 0, 0
    with runner.reporter.stage("Computing window statistics", len(hop_starts)) as advance:
        for found in runner.map(_hop_totals, plan, chunks):
            count, recent = found.shape[1], np.hstack([recent, found])
            values, gaps = _formulas(plan, recent, hops, is_last[seen : seen + count])
            part = results[:, done : done + values.shape[1]]
            part[:] = np.where(reads @ gaps, np.nan, values) if gaps.any() else values
            recent, seen, done = recent[:, count:], seen + count, done + values.shape[1]
            advance(count)
    return results


def _formulas(plan: Plan, by_hop: Integers, hops: int, wanted: Mask) -> tuple[Integers, Mask]:
    """The results and each signal's gaps, in those windows that end with a `wanted` hop."""
    operators = np.array([plan.terms[n].operator for n in plan.totals] + ["greatest"] * len(plan.signals))
    by_window = np.empty((len(by_hop), np.count_nonzero(wanted)), np.int64)
    for operator in TOTALS:
        rows = operators == operator
        by_window[rows] = _over_windows(operator, by_hop[rows], hops)[:, wanted]
    values: dict[int, Any] = plan.constants | dict(zip(plan.totals, by_window, strict=False))
    for number in plan.formulas:
        values[number] = _OPERATIONS[plan.terms[number].operator](*(values[n] for n in plan.operands[number]))
    return np.array([values[number] for number in plan.results]), by_window[len(plan.totals) :] > 0


def _over_windows(operator: str, by_hop: Integers, hops: int) -> Integers:
    combined: Integers = by_hop
    if hops > 8 and operator == "sum":  # a running sum may wrap around, and its differences are still right
        running = np.cumsum(by_hop, axis=-1)
        combined = running[..., hops - 1 :] - (running - by_hop)[..., : 1 - hops]
    elif hops > 1:
        combined = _COMBINATIONS[operator].reduce(sliding_window_view(by_hop, hops, axis=-1), axis=-1)
    return combined


def _chunks(
    plan: Plan, signals: Mapping[str, Signal], hop_starts: Integers, hop_numbers: Integers, hop: int
) -> Iterator[_Chunk]:
    """Where a chunk ends within a recording, its filters are run here too, so that the next need not wait."""
    strides = {term.stride for term in plan.terms}
    firsts = np.append(np.flatnonzero(hop_numbers == 0), len(hop_starts))
    size, start = max(_CHUNK_SAMPLES // hop, 1), 0
    states: States = {}
    ended_in_gap = dict.fromkeys(plan.signals, False)
    while start < len(hop_starts):
        next_first = int(firsts[np.searchsorted(firsts[:-1], start + size)])
        end = next_first if next_first <= start + 4 * size else start + 2 * size
        rows = (hop_starts[start:end, None] + np.arange(hop)).ravel()
        chunk = _Chunk(end - start, {}, {}, {}, states)
        for name, signal in plan.signals.items():
            values = signals[name].samples[rows]
            gaps = ~((values >= signal.low) & (values <= signal.high))
            for code in signals[name].gap_codes:
                gaps |= values == code
            restarts = np.concatenate([[ended_in_gap[name]], gaps[:-1]])
            restarts[::hop] |= hop_numbers[start:end] == 0
            chunk.samples[name] = np.where(gaps, signal.low, values).astype(np.int32)
            chunk.gaps[name], ended_in_gap[name] = gaps, gaps[-1]
            for stride in strides:
                chunk.restarts[name, stride] = np.zeros(len(rows) // stride, np.bool_)
                chunk.restarts[name, stride][np.flatnonzero(restarts) // stride] = True
        yield chunk
        start, states = end, {} if end == next_first else _run(plan, plan.for_filters, chunk)[1]


def _hop_totals(plan: Plan, chunk: _Chunk) -> Integers:
    """A row for each total, and then one for each signal's gaps, with a column for each hop."""
    totals, _ = _run(plan, plan.for_totals, chunk)
    gaps = [chunk.gaps[name].reshape(chunk.hops, -1).any(axis=1) for name in plan.signals]
    return np.array([*(totals[number] for number in plan.totals), *gaps], np.int64)


def _run(plan: Plan, steps: list[int], chunk: _Chunk) -> tuple[dict[int, Integers], States]:
    """The totals among these terms, for each hop, and the filters' states after the last sample."""
    last_reader = {operand: number for number in steps for operand in plan.operands[number]}
    values: dict[int, Any] = {}
    totals: dict[int, Integers] = {}
    states = {key: state.copy() for key, state in chunk.states.items()}
    for number in steps:
        term, operands = plan.terms[number], [values[operand] for operand in plan.operands[number]]
        if term.operator == "constant":
            values[number] = term.low
        elif term.operator == "sample":
            values[number] = chunk.samples[term.signal][term.stride - 1 :: term.stride].astype(np.int64)
        elif term.operator in FILTERS:
            state = states.setdefault(("filter", number), np.zeros(1, np.int64))
            values[number] = _filtered(term, operands[0], chunk.restarts_of(term), state)
        elif term.operator in TOTALS:
            totals[number] = _COMBINATIONS[term.operator].reduce(operands[0].reshape(chunk.hops, -1), 1)
        else:
            values[number] = _OPERATIONS[term.operator](*operands)
        if bank := plan.banks.get(number):
            state = states.setdefault(("bank", number), np.zeros((2, len(bank.sums)), np.int64))
            sums = np.zeros((chunk.hops, len(bank.sums)), np.int64)
            filters.band_levels(values[number], chunk.restarts_of(term), state, sums, bank.bands)
            totals.update(zip(bank.sums, sums.T, strict=True))
        for done in (number, *plan.operands[number]):
            if last_reader.get(done, number) == number:
                values.pop(done, None)
    return totals, states


def _filtered(term: Term, inputs: NDArray[Any], restarts: Mask, state: Integers) -> NDArray[Any]:
    out = np.empty_like(inputs)
    if term.operator == "previous":
        out[0], out[1:], state[0] = state[0], inputs[:-1], inputs[-1]
        np.copyto(out, inputs, where=restarts)
    else:
        filters.deviation(inputs, restarts, state, out, *term.coefficients)
    return out
