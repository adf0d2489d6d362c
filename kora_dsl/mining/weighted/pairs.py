"""Finds two features that matter only together, as in XOR, where no beam has a reason to start."""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.jit import WORD_BITS, inline_kernel, kernel, word_count
from kora_dsl.mining.simd import within
from kora_dsl.mining.weighted.arrays import Bits, Codes, Indices, Singles
from kora_dsl.mining.weighted.bitsets import include, list_rows
from kora_dsl.mining.weighted.conjunctions import AT_MOST, GAP, NOTHING, OPERATOR_SHIFT
from kora_dsl.mining.weighted.grid import Grid
from kora_dsl.mining.weighted.histograms import new_histograms, sum_slots
from kora_dsl.mining.weighted.menu import Menu
from kora_dsl.mining.weighted.tallies import GRADIENT, ROWS

STARTS = 4
"""Both halves of two features."""
_MOST_ROWS = 4096
_MOST_BITS = 1e10  # counted in one search, which is quadratic in the features


@inline_kernel
def write_interacting(grid: Grid, drawn: Bits, tallies: Singles, lines: Indices) -> bool:
    """Begin lines with the halves of the two features whose quadrants best foretell the sign of the gradient.

    Say whether they do so better than chance would.
    """
    menu, features = grid.menu, len(grid.ranks)
    histograms = new_histograms(menu, tallies, drawn, 0)
    sum_slots(histograms, grid.bins, menu, tallies, drawn)
    rows, positive = _pushed_rows(drawn, tallies, min(_MOST_ROWS, int(2 * _MOST_BITS / features**2)))
    slots, halves = _halves(grid.ranks, menu, histograms.by_slot[0], rows)
    first, second, score = _best_pair(halves, positive, len(rows))
    written = 0
    if score >= 4 * np.log(features) + 4:
        for start in range(STARTS):
            comparison = menu.comparisons[slots[first if start < 2 else second] + start % 2]
            if comparison != NOTHING:
                lines[written, 0], written = comparison, written + 1
    return written > 0


@kernel
def _pushed_rows(drawn: Bits, tallies: Singles, most: int) -> tuple[Codes, Bits]:
    """Some drawn rows, and the places among them where the gradient of the most pushed logit is positive.

    Only signs are counted, so rows with a faint gradient are left out.
    """
    rows = np.empty(len(tallies), np.int32)
    count, logit, strongest = min(list_rows(drawn, rows), most), GRADIENT, 0.0
    for lane in range(GRADIENT, tallies.shape[1], 2):
        strength = 0.0
        for place in range(count):
            strength += abs(tallies[rows[place], lane])
        if strength > strongest:
            logit, strongest = lane, strength
    kept, positive = 0, np.zeros(count // WORD_BITS + 1, np.uint64)
    for place in range(count):
        push = tallies[rows[place], logit]
        if abs(push) > strongest / count / 4:
            if push > 0:
                include(positive, kept)
            rows[kept], kept = rows[place], kept + 1
    return rows[:kept], positive


@kernel
def _halves(ranks: Codes, menu: Menu, sums: Singles, rows: Codes) -> tuple[Indices, Bits]:
    """For each feature: the slot that best halves the summed rows, and where in `rows` it holds."""
    words = len(rows) // WORD_BITS + 1
    slots, halves = np.zeros(len(ranks), np.int64), np.zeros((len(ranks), words), np.uint64)
    gathered = np.empty(words * WORD_BITS, np.int32)
    for place in range(len(rows), len(gathered)):
        gathered[place] = -1
    for feature in range(len(ranks)):
        least = np.inf
        for slot in range(2 * menu.first_bins[feature], 2 * menu.first_bins[feature + 1], 2):
            imbalance = abs(sums[slot, ROWS] - sums[-1, ROWS] / 2)
            if menu.comparisons[slot] != NOTHING and imbalance < least:
                slots[feature], least = slot, imbalance
        if least < np.inf:
            comparison = menu.comparisons[slots[feature]]
            high = comparison & GAP
            low = 0 if comparison >> OPERATOR_SHIFT & 7 == AT_MOST else high
            for place in range(len(rows)):
                gathered[place] = ranks[feature, np.uint32(rows[place])]
            for word in range(words):
                halves[feature, word] = within(gathered, word * WORD_BITS, low, high)
    return slots, halves


@kernel
def _best_pair(halves: Bits, positive: Bits, rows: int) -> tuple[int, int, float]:
    """The two lines whose centred product goes best with the rows' signs, and the chi-square of that."""
    sizes, sums, total = np.zeros(len(halves)), np.zeros(len(halves)), -rows
    for word in range(halves.shape[1]):
        total += 2 * word_count(positive[word])
    best, best_score = (0, 0), 0.0
    for first in range(len(halves)):
        for second in range(first, -1, -1):
            both = agreeing = 0
            for word in range(halves.shape[1]):
                bits = halves[first, word] & halves[second, word]
                both += word_count(bits)
                agreeing += word_count(bits & positive[word])
            signed = 2 * agreeing - both - both * total / rows
            if second == first:
                sizes[first], sums[first] = both / rows, signed
                continue
            excess = signed - sizes[first] * sums[second] - sizes[second] * sums[first]
            spread = sizes[first] * (1 - sizes[first]) * sizes[second] * (1 - sizes[second])
            score = excess**2 / (rows * spread + 1)
            if score > best_score:
                best, best_score = (first, second), score
    return best[0], best[1], best_score
