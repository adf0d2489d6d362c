"""Merges a table's equal rows, counts the observations in each, and finds their clusters."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kora_dsl.runner import Runner
from kora_dsl.table.fingerprint import Hashes, feature_sums, scramble
from kora_dsl.table.observations.copies import Codes, Floats, Indices, draws_among, weights_are_counts
from kora_dsl.table.observations.distinct_rows import STRETCHES, Observations, shares_before, with_own_table
from kora_dsl.table.table import Table

_HEAVIEST = 1e12  # in observations; past this, float sums would lose every other row
_MOST_DRAWS = 1e9


def observe(
    table: Table, weight_kind: str | None = None, independent: bool = False, runner: Runner | None = None
) -> Observations:
    """`weight_kind` and `independent` are the spec's. Rows of weight 0 are left out."""
    of_source = np.full(table.rows, -1)
    weighty = np.arange(table.rows) if table.weights is None else np.flatnonzero(table.weights)
    table = table.without_weightless()
    assert table.labels is not None
    weights = np.ones(table.rows) if table.weights is None else table.weights
    groups, stretches = _clusters(table, weights)
    clusters = [codes for codes in (groups, stretches) if codes is not None]
    sums = feature_sums(table, runner)
    hashes = scramble(sums)
    order = _sorted_by(hashes, [table.weights, table.labels, *clusters])
    new_cell = _changes(hashes[order])
    new_in_cluster = np.logical_or.reduce([new_cell, *(_changes(codes[order]) for codes in clusters)])
    is_new = new_in_cluster | _changes(table.labels[order])
    firsts = np.flatnonzero(is_new)
    rows, weights = order[firsts], weights[order]
    labels, totals = table.labels[rows], np.add.reduceat(weights, firsts)

    def draws(repeats: Floats) -> Floats:
        columns = [*(table.columns[name] for name in sorted(table.columns)), *clusters]
        return draws_among(repeats, labels, new_in_cluster[firsts].cumsum(dtype=np.int32), columns, rows)

    repeats = np.diff(firsts, append=table.rows).astype(np.float64)
    if table.weights is None:
        counts = repeats if independent else draws(repeats)
    elif weight_kind == "counts":
        counts = np.maximum(1, totals / max(1.0, float(np.median(totals)) / _MOST_DRAWS))
    elif weight_kind is None and weights_are_counts(weights, len(rows)):
        counts = draws(totals)
    else:
        shares = weights / np.repeat(totals, repeats.astype(np.intp))
        evenness = np.round(1 / np.add.reduceat(shares * shares, firsts) / repeats, 9)  # Kish's, for one row
        counts = np.maximum(1, (repeats if independent else draws(repeats)) * evenness)

    of_source[weighty[order]] = is_new.cumsum() - 1
    unit = _typical(totals / counts)
    observations = Observations(
        table,
        rows,
        labels,
        np.minimum(totals / unit, counts * _HEAVIEST),
        counts,
        None if groups is None else groups[rows],
        None if stretches is None else stretches[rows],
        unit,
        of_source,
        sums if len(sums) == len(of_source) else None,
    )
    return with_own_table(observations)


def _clusters(table: Table, weights: Floats) -> tuple[Codes | None, Codes | None]:
    """Each row's group and stretch of time. One for each row, or one for all, is none."""
    groups, times = table.groups, table.times
    if groups is not None and np.count_nonzero(np.bincount(groups)) in (1, table.rows):
        groups = None
    if times is None:
        return groups, None
    elapsed = shares_before(times, weights)
    if groups is not None:
        middles = np.bincount(groups, elapsed * weights)[groups] / np.bincount(groups, weights)[groups]
        if np.average(abs(elapsed - middles), weights=weights) < 0.05:
            groups, elapsed = None, middles
    stretches = np.minimum(np.round(elapsed * STRETCHES, 6), STRETCHES - 1).astype(np.int32)
    return groups, stretches if np.ptp(stretches) else None


def _typical(weights: Floats) -> float:
    """The lower median, which is one of the weights, so that scaling them all changes nothing."""
    middle = (len(weights) - 1) // 2
    return float(np.partition(weights, middle)[middle])


def _sorted_by(hashes: Hashes, tie_breakers: list[NDArray[Any] | None]) -> Indices:
    """The order of the hashes. Only the rows that tie are sorted by the other keys, the last one first."""
    order = hashes.argsort()
    tied = ~_changes(hashes[order])
    tied[:-1] |= tied[1:]
    twins = order[tied]
    order[tied] = twins[np.lexsort([key[twins] for key in (*tie_breakers, hashes) if key is not None])]
    return order


def _changes(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.append(True, values[1:] != values[:-1])
