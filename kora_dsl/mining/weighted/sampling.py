"""What a beam search starts from: the gradients of a sample of the rows, and features that interact."""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.bits import WORD_BITS, as_bits, set_bits, unpack, word_count
from kora_dsl.mining.jit import kernel, summing_kernel
from kora_dsl.mining.simd import SINGLE_LANES, padded, spread, store
from kora_dsl.mining.weighted.arrays import Bits, Floats, Indices, Singles, Unsigned
from kora_dsl.mining.weighted.binning import Slots
from kora_dsl.mining.weighted.conjunctions import AT_MOST, Conjunction, narrow
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.histogram import GRADIENT, HESSIAN, ROWS, SUPPORT, Histograms
from kora_dsl.mining.weighted.problem import SearchSpace

_PAIR_ROWS = 4096
_PAIR_BITS = 1e10  # counted in one search for a pair, which is quadratic in the features


def draw_sample(ensemble: Ensemble, size: int, phase: float) -> tuple[Singles, Bits]:
    """The statistics, weighted back, of about `size` rows, and those rows. The misjudged come first.

    Other rows' statistics are left unwritten.
    Another `phase`, from 0 to 1, draws other rows.
    """
    (labels, classes, weights, counts, counted), first = ensemble.targets, ensemble.logits.start
    statistics = np.empty((len(labels), padded(GRADIENT + 2 * (classes - first), SINGLE_LANES)), np.float32)
    drawn, by_row = np.zeros(len(counted), np.uint64), (labels, weights, counts, ensemble.cells.of_row)
    _draw(
        by_row,
        ensemble.probabilities,
        (first, classes),
        size,
        phase,
        np.empty(len(labels)),
        drawn,
        statistics,
    )
    return statistics, drawn


@summing_kernel
def _draw(
    by_row: tuple[Unsigned, Floats, Floats, Unsigned],
    probabilities: Floats,
    logits: tuple[int, int],
    size: int,
    phase: float,
    errors: Floats,
    drawn: Bits,
    statistics: Singles,
) -> None:
    """Systematic sampling in proportion to each row's error. OUT: the last three."""
    (labels, weights, counts, of_row), (first, end), stride = by_row, logits, np.inf
    for row in range(len(labels)):
        errors[row] = weights[row] * (1 - probabilities[of_row[row], labels[row]] + 1e-4)
    for _ in range(3):  # no row is drawn twice, so share out what the worst ones leave over
        total = 0.0
        for row in range(len(labels)):
            total += errors[row] if errors[row] < stride else stride
        stride = total / size
    passed, rate = phase, 1 / stride
    for word in range(len(drawn)):
        bits = 0
        for row in range(word * WORD_BITS, min(word * WORD_BITS + WORD_BITS, len(labels))):
            reached, passed = np.int64(passed), passed + min(errors[np.uint64(row)] * rate, 1.0)
            bits |= int(np.int64(passed) > reached) << (row & WORD_BITS - 1)
        drawn[word] = bits
        for row in set_bits(drawn[word], word):
            copies = max(stride / errors[row], 1.0)
            store(statistics, (row + 1) * statistics.shape[1] - SINGLE_LANES, spread(np.float32(0)))
            statistics[row, ROWS], statistics[row, SUPPORT] = 1, counts[row] * copies
            for label in range(first, end):
                probability, at = probabilities[of_row[row], label], 2 * (label - first)
                statistics[row, GRADIENT + at] = (
                    weights[row] * copies * (probability - (label == labels[row]))
                )
                statistics[row, HESSIAN + at] = weights[row] * copies * probability * (1 - probability)


def interacting_halves(space: SearchSpace, histograms: Histograms) -> list[Conjunction]:
    """The halves of the two features whose quadrants best foretell the gradient's sign, if beyond chance.

    Where two features matter only together, as in XOR, no beam has a reason to start from either.
    """
    grid, usable = space.grid, np.flatnonzero(space.allowed)
    if len(usable) < 2:
        return []
    rows = unpack(histograms.sets[0]).nonzero()[0][: min(_PAIR_ROWS, int(2 * _PAIR_BITS / len(usable) ** 2))]
    gradients = histograms.statistics[rows, GRADIENT::2]
    gradient = gradients[:, np.abs(gradients).sum(axis=0).argmax()]
    is_clear = np.abs(gradient) > np.abs(gradient).mean() / 4  # only signs count, so faint rows are left out
    rows, positive = rows[is_clear], as_bits(gradient[is_clear] > 0)
    ranks = grid.ranks.take(np.resize(rows, len(positive) * WORD_BITS), axis=1)
    slots, chosen = _halving_slots(grid.slots, histograms)[usable].tolist(), as_bits(rows >= 0)
    halves = np.zeros((len(usable), len(positive)), np.uint64)
    for slot, half in zip(slots, halves, strict=True):
        narrow(ranks, *grid.comparison(slot), chosen, half)
    first, second, score = _best_pair(halves, positive, len(rows), np.empty((2, len(usable))))
    if score < 4 * np.log(len(usable)) + 4:
        return []
    sides = [slots[place] + side for place in (first, second) for side in (0, 1)]
    return [(grid.comparison(slot),) for slot in sides if grid.slots.offered[slot]]


def _halving_slots(slots: Slots, histograms: Histograms) -> Indices:
    """For each feature: the even slot that best halves the histograms' rows."""
    starts, total = slots.first_bins[:-1], histograms.sums[0, 0, -1, ROWS]
    rows = histograms.sums[0, 0, :-1, ROWS].astype(np.float64)
    rows[slots.default_bins] = total - np.add.reduceat(rows, starts)
    rows = np.where(slots.operators[::2] == AT_MOST, rows.cumsum() - float(total) * slots.features, rows)
    imbalances = np.where(slots.offered[::2], np.abs(rows - total / 2), np.inf)
    return 2 * np.lexsort((imbalances, slots.features))[starts]


@kernel
def _best_pair(halves: Bits, positive: Bits, rows: int, scratch: Floats) -> tuple[int, int, float]:
    """The two lines whose centred product goes best with the rows' signs, and the chi-square of that."""
    sizes, sums, total = scratch[0], scratch[1], -rows
    for word in range(len(positive)):
        total += 2 * word_count(positive[word])
    best = 0, 0, 0.0
    for first in range(len(halves)):
        for second in range(first, -1, -1):
            both = agreeing = 0
            for word in range(len(positive)):
                bits = halves[first, word] & halves[second, word]
                both += word_count(bits)
                agreeing += word_count(bits & positive[word])
            signed = 2 * agreeing - both - both * total / rows
            if second == first:
                sizes[first], sums[first] = both / rows, signed
                continue
            excess = signed - sizes[first] * sums[second] - sizes[second] * sums[first]
            variance = sizes[first] * (1 - sizes[first]) * sizes[second] * (1 - sizes[second])
            score = excess * excess / (rows * variance + 1)
            if score > best[2]:
                best = first, second, score
    return best
