"""Sums the rows' tallies for every comparison on the menu at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kora_dsl.mining.jit import bare_kernel, kernel
from kora_dsl.mining.simd import SINGLE_LANES, add_to, load, prefetch, spread, store
from kora_dsl.mining.weighted.arrays import Bits, Codes, Indices, Singles
from kora_dsl.mining.weighted.bins import BATCH, Bins
from kora_dsl.mining.weighted.bitsets import holds, list_rows, nearest
from kora_dsl.mining.weighted.menu import Menu

_AHEAD = 8  # rows. Those of a long table lie far apart, and waiting for each would take longer than adding it
_CACHE_LINE = 16  # entries
_MOST_FLOATS = 1 << 22  # in the histograms that are kept


class Histograms(NamedTuple):
    """Those of the latest few sets of rows, from which the next is made. Tallies are split into registers."""

    sets: Bits
    """The first is of all the rows that count."""
    by_bin: Singles
    """Shape (sets, registers, bins, lanes). The last bin holds the set's total."""
    made: Indices
    """Holds one number: how many there have been."""
    by_slot: Singles
    """Shape (registers, slots, lanes), for the latest set. The last slot holds its total."""
    changes: Bits
    rows: Codes


@kernel
def new_histograms(menu: Menu, tallies: Singles, counted: Bits, sets: int) -> Histograms:
    """Room for sums over this many subsets of the `counted` rows."""
    registers, bins = tallies.shape[1] // SINGLE_LANES, menu.first_bins[-1] + BATCH
    kept = max(2, min(1 + sets, _MOST_FLOATS // (bins * tallies.shape[1])))
    by_bin = np.empty((kept, registers, bins, SINGLE_LANES), np.float32)
    known, slots = np.empty((kept, len(counted)), np.uint64), (2 * bins // SINGLE_LANES + 1) * SINGLE_LANES
    for word in range(len(counted)):
        known[0, word] = counted[word]
    by_slot = np.empty((registers, slots, SINGLE_LANES), np.float32)
    for register in range(registers):
        for slot in range(len(menu.comparisons), slots):
            store(by_slot, (register * slots + slot) * SINGLE_LANES, spread(np.float32(0)))
    rows = np.empty(len(tallies), np.int32)
    return Histograms(known, by_bin, np.zeros(1, np.int64), by_slot, np.empty(len(counted), np.uint64), rows)


@bare_kernel
def sum_slots(histograms: Histograms, bins: Bins, menu: Menu, tallies: Singles, wanted: Bits) -> None:
    """Fill `by_slot` with the tallies of the wanted rows on which each slot holds."""
    sets, by_bin, made, by_slot, changes, rows = histograms
    size = by_bin[0].size
    if made[0] == 0:
        for at in range(0, size, SINGLE_LANES):
            store(by_bin, at, spread(np.float32(0)))
        _add_rows(by_bin[0], bins, tallies, rows[: list_rows(sets[0], rows)], sets[0])
        made[0] = 1
    like, opposite = nearest(sets[: made[0]], wanted, changes)
    own, count = like, list_rows(changes, rows)
    if opposite or count:
        own = 1 + (made[0] - 1) % (len(sets) - 1)
        made[0] += 1
        for at in range(0, size, SINGLE_LANES):
            line = load(by_bin, like * size + at)
            store(by_bin, own * size + at, load(by_bin, at) - line if opposite else line)
        for word in range(len(wanted)):
            sets[own, word] = wanted[word]
        _add_rows(by_bin[own], bins, tallies, rows[:count], wanted)
    for register in range(len(by_slot)):
        _cumulate(by_bin[own, register], bins, menu, by_slot[register])


@bare_kernel
def _add_rows(by_bin: Singles, bins: Bins, tallies: Singles, rows: Codes, added: Bits) -> None:
    """Those of the rows that are not in `added` are taken off instead."""
    starts, entries, _ = bins
    for register in range(len(by_bin)):
        histogram, total = by_bin[register], spread(np.float32(0))
        for place in range(len(rows)):
            row, coming = np.uint32(rows[place]), np.uint32(rows[min(place + _AHEAD, len(rows) - 1)])
            prefetch(tallies, coming * tallies.shape[1] + register * SINGLE_LANES)
            for step in range(0, 3 * _CACHE_LINE, _CACHE_LINE):
                prefetch(entries, starts[coming] + step)
            line = load(tallies, row * tallies.shape[1] + register * SINGLE_LANES) * (
                2 * holds(added, row) - 1
            )
            total += line
            at, end = np.uint64(starts[row]), np.uint64(starts[np.uint32(row + 1)])
            while at < end:
                for step in range(BATCH):
                    add_to(histogram, entries[at + np.uint64(step)], line)
                at += np.uint64(BATCH)
        add_to(histogram, histogram.size - SINGLE_LANES, total)


@bare_kernel
def _cumulate(by_bin: Singles, bins: Bins, menu: Menu, by_slot: Singles) -> None:
    zero, total = spread(np.float32(0)), load(by_bin, by_bin.size - SINGLE_LANES)
    store(by_slot, by_slot.size - SINGLE_LANES, total)
    for feature in range(len(menu.ordered)):
        start, gap = menu.first_bins[feature], menu.first_bins[feature + 1] - 1
        unlisted, listed = start + bins.unlisted[feature], zero
        for own in range(start, gap + 1):
            listed += load(by_bin, own * SINGLE_LANES)
        rest = total - listed
        missing = rest if unlisted == gap else load(by_bin, gap * SINGLE_LANES)
        present, below = total - missing, zero
        for own in range(start, gap):
            line = rest if own == unlisted else load(by_bin, own * SINGLE_LANES)
            below = below + line if menu.ordered[feature] else line
            store(by_slot, 2 * own * SINGLE_LANES, below)
            store(by_slot, (2 * own + 1) * SINGLE_LANES, present - below)
        store(by_slot, 2 * gap * SINGLE_LANES, missing)
        store(by_slot, (2 * gap + 1) * SINGLE_LANES, present)
