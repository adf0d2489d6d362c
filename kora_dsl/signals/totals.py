"""Evaluates terms on many samples at once: each total for each hop, and then each term for each window."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from kora_dsl.ir.terms import FILTERS, TOTALS, Term, in_order
from kora_dsl.runner import Runner
from kora_dsl.signals import filters
from kora_dsl.signals.filters import Integers, Mask
from kora_dsl.table.table import Column

_CHUNK_SAMPLES = 32_768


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

    samples: dict[str, NDArray[np.int32]]
    gaps: dict[str, Mask]
    restarts: dict[tuple[str, int], Mask]
    """By signal and stride, where the filters start anew: at a recording's first sample, and after a gap."""
    states: dict[Term, Integers]
    """Those of the filters before the first sample."""


def window_values(
    terms: Sequence[Term],
    columns: Mapping[str, Column],
    hop_starts: Integers,
    hop_numbers: Integers,
    hop: int,
    hops: int,
    runner: Runner,
) -> list[NDArray[np.float64]]:
    """Each term's value in each window of `hops` hops, or NaN if one of its signals has a gap there.

    For each hop, `hop_starts` has its first row, and `hop_numbers` its place in its recording.
    """
    totals = [term for term in in_order(terms) if term.operator in TOTALS]
    formulas = [term for term in in_order(terms) if not term.is_per_sample]
    is_last = hop_numbers >= hops - 1
    results = [np.empty(np.count_nonzero(is_last)) for _ in terms]
    if not terms or not is_last.any():
        return results
    signals = list(dict.fromkeys(name for term in totals for name in term.signals))
    chunks = _chunks(totals, columns, hop_starts, hop_numbers, hop)
    recent, seen, done = np.zeros((len(totals) + len(signals), hops - 1), np.int64), 0, 0
    with runner.reporter.stage("Computing window statistics", len(hop_starts)) as advance:
        for found in runner.map(_hop_totals, (totals, signals, hop), chunks):
            count, recent = found.shape[1], np.hstack([recent, found])
            wanted = is_last[seen : seen + count]
            values = {
                term: _over_windows(term.operator, row, hops)[wanted]
                for term, row in zip(totals, recent, strict=False)
            }
            gaps = _over_windows("sum", recent[len(totals) :], hops)[:, wanted] > 0
            for term in formulas:
                if term.operator not in TOTALS:
                    values[term] = _apply(term, values)
            part = slice(done, done + int(wanted.sum()))
            for term, result in zip(terms, results, strict=True):
                result[part] = values[term]
                if gaps.any():
                    result[part][gaps[[signals.index(name) for name in term.signals]].any(axis=0)] = np.nan
            recent, seen, done = recent[:, count:], seen + count, part.stop
            advance(count)
    return results


def _over_windows(operator: str, by_hop: Integers, hops: int) -> Integers:
    combined: Integers = by_hop
    if hops > 8 and operator == "sum":  # a running sum may wrap around, and its differences are still right
        running = np.cumsum(by_hop, axis=-1)
        combined = running[..., hops - 1 :] - (running - by_hop)[..., : 1 - hops]
    elif hops > 1:
        combined = _COMBINATIONS[operator].reduce(sliding_window_view(by_hop, hops, axis=-1), axis=-1)
    return combined


def _chunks(
    totals: list[Term], columns: Mapping[str, Column], hop_starts: Integers, hop_numbers: Integers, hop: int
) -> Iterator[_Chunk]:
    """Where a chunk ends within a recording, its filters are run here too, so that the next need not wait."""
    terms = in_order(totals)
    filtered = in_order(term for term in terms if term.operator in FILTERS)
    signals = {term.signal: term for term in terms if term.operator == "sample"}
    strides = {term.stride for term in terms}
    firsts = np.append(np.flatnonzero(hop_numbers == 0), len(hop_starts))
    size, start = max(_CHUNK_SAMPLES // hop, 1), 0
    states: dict[Term, Integers] = {}
    ended_in_gap = dict.fromkeys(signals, False)
    while start < len(hop_starts):
        next_first = int(firsts[np.searchsorted(firsts[:-1], start + size)])
        end = next_first if next_first <= start + 4 * size else start + 2 * size
        rows = (hop_starts[start:end, None] + np.arange(hop)).ravel()
        chunk = _Chunk({}, {}, {}, states)
        for name, signal in signals.items():
            values = columns[name][rows]
            gaps = ~((values >= signal.low) & (values <= signal.high))
            restarts = np.concatenate([[ended_in_gap[name]], gaps[:-1]])
            restarts[::hop] |= hop_numbers[start:end] == 0
            chunk.samples[name] = np.where(gaps, signal.low, values).astype(np.int32)
            chunk.gaps[name], ended_in_gap[name] = gaps, gaps[-1]
            for stride in strides:
                chunk.restarts[name, stride] = np.zeros(len(rows) // stride, np.bool_)
                chunk.restarts[name, stride][np.flatnonzero(restarts) // stride] = True
        yield chunk
        start, states = end, {}
        if end != next_first:
            for _ in _series(filtered, chunk, states):
                pass


def _hop_totals(shared: tuple[list[Term], list[str], int], chunk: _Chunk) -> Integers:
    """A row for each total, and then one for each signal's gaps, with a column for each hop."""
    totals, signals, hop = shared
    found = {}
    for term, values in _series([t for t in in_order(totals) if t.operator != "constant"], chunk, {}):
        if term.operator in TOTALS:
            found[term] = _COMBINATIONS[term.operator].reduce(
                values.reshape(-1, hop // term.stride), 1, np.int64
            )
    gaps = [chunk.gaps[name].reshape(-1, hop).any(axis=1) for name in signals]
    return np.vstack([*(found[term] for term in totals), *gaps])


def _series(
    terms: list[Term], chunk: _Chunk, states: dict[Term, Integers]
) -> Iterator[tuple[Term, NDArray[Any]]]:
    """Each term's value at each sample, or a total's operand's. `states` (OUT) gets the filters' own."""
    last_reader = {operand: term for term in terms for operand in term.operands}
    values: dict[Term, NDArray[Any]] = {}
    for term in terms:
        if term.operator == "sample":
            values[term] = chunk.samples[term.signal][term.stride - 1 :: term.stride].astype(np.int64)
        elif term.operator in FILTERS:
            states[term] = chunk.states.get(term, np.zeros(2, np.int64)).copy()
            restarts = chunk.restarts[term.signals[0], term.stride]
            values[term] = _filtered(term, values[term.operands[0]], restarts, states[term])
        else:
            values[term] = values[term.operands[0]] if term.operator in TOTALS else _apply(term, values)
        yield term, values[term]
        for done in (term, *term.operands):
            if last_reader.get(done, term) is term:
                values.pop(done, None)


def _filtered(term: Term, inputs: NDArray[Any], restarts: Mask, state: Integers) -> NDArray[Any]:
    out = np.empty_like(inputs)
    if term.operator == "previous":
        out[0], out[1:], state[0] = state[0], inputs[:-1], inputs[-1]
        np.copyto(out, inputs, where=restarts)
    else:
        getattr(filters, term.operator)(inputs, restarts, state, out, *term.coefficients)
    return out


def _apply(term: Term, values: Mapping[Term, NDArray[Any]]) -> NDArray[Any]:
    if term.operator == "constant":
        return np.array(term.low)
    operands = (part.low if part.operator == "constant" else values[part] for part in term.operands)
    return _OPERATIONS[term.operator](*operands)
