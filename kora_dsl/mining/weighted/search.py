"""The beam search for promising conjunctions, and the best comparison to add to a given one."""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.jit import WORD_BITS, kernel
from kora_dsl.mining.simd import SINGLE_LANES
from kora_dsl.mining.weighted.arrays import Bits, Codes, Floats, Indices, Singles
from kora_dsl.mining.weighted.bins import Bins
from kora_dsl.mining.weighted.conjunctions import NOTHING, fill_cover, length_of
from kora_dsl.mining.weighted.histograms import new_histograms, sum_slots
from kora_dsl.mining.weighted.leaders import Limits, offer_slots
from kora_dsl.mining.weighted.menu import Menu, sign_of
from kora_dsl.mining.weighted.scores import fill_terms, score_slots, strike_wrong_trends
from kora_dsl.mining.weighted.tallies import COST


@kernel
def beam_search(
    ranks: Codes,
    bins: Bins,
    menu: Menu,
    limits: Limits,
    drawn: Bits,
    tallies: Singles,
    ridge: float,
    beam: int,
    lines: Indices,
    covered: Bits,
) -> None:
    """Write the best conjunctions on the drawn rows, as many of each length, and all rows that each covers.

    `lines` come filled with `NOTHING`, but for any single comparisons from which the search is to start.
    """
    lengths, has_starts = lines.shape[1], lines[0, 0] != NOTHING
    kept = len(lines) // lengths
    histograms = new_histograms(menu, tallies, drawn, beam * (lengths - 1))
    sums, leading = histograms.by_slot, np.empty(kept)
    scores, terms = np.empty(sums.shape[1], np.float32), np.empty((3, len(sums), SINGLE_LANES), np.float32)
    sum_slots(histograms, bins, menu, tallies, drawn)
    fill_terms(terms, sums, ridge)
    for length in range(lengths):
        first = length * kept
        for leader in range(kept):
            leading[leader] = -1  # below 0, which an exact XOR scores until its last condition
        for rival in range(beam if length else 0 if has_starts else 1):
            stem = lines[first - kept + rival, :length]
            if length:
                if stem[0] == NOTHING:
                    break
                sum_slots(histograms, bins, menu, tallies, covered[first - kept + rival])
            sign = sign_of(menu.trends, stem)
            score_slots(sums, terms, scores)
            strike_wrong_trends(menu, sums, terms, sign, scores)
            offer_slots(menu, limits, stem, sign, sums, scores, lines[first : first + kept], leading)
        for line in range(first, first + kept):
            fill_cover(ranks, lines[line], covered[line])


@kernel
def best_additions(
    ranks: Codes, bins: Bins, menu: Menu, limits: Limits, stems: Indices, signs: Indices, tallies: Singles
) -> tuple[Indices, Floats]:
    """For each stem: the comparison that most lowers the summed cost of its rows, or `NOTHING`.

    And a line of that cost without the comparison and with it. Stems are padded with `NOTHING`.
    """
    covered = np.zeros((len(stems) + 1, ranks.shape[1] // WORD_BITS), np.uint64)
    for number in range(len(stems)):
        fill_cover(ranks, stems[number], covered[number])
        for word in range(covered.shape[1]):
            covered[-1, word] |= covered[number, word]
    histograms = new_histograms(menu, tallies, covered[-1], len(stems))
    sums, best, saving = histograms.by_slot, np.empty((1, stems.shape[1] + 1), np.int64), np.empty(1)
    savings = np.empty(sums.shape[1], np.float32)
    additions, costs = np.empty(len(stems), np.int64), np.empty((len(stems), 2))
    for number in range(len(stems)):
        length, saving[0] = length_of(stems[number]), -np.inf
        for place in range(length + 1):
            best[0, place] = NOTHING
        sum_slots(histograms, bins, menu, tallies, covered[number])
        for slot in range(len(savings)):
            savings[slot] = -sums[0, slot, COST]
        offer_slots(menu, limits, stems[number, :length], signs[number], sums, savings, best, saving)
        additions[number], costs[number, 0], costs[number, 1] = best[0, length], sums[0, -1, COST], -saving[0]
    return additions, costs
