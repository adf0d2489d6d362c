"""Turns graded columns into bitsets, and bitsets on their side."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kora_dsl.mining.jit import bare_kernel
from kora_dsl.mining.kora.blocks import WORD_BITS, Bitsets, Integers, empty_bitsets


def mark_runs(codes: NDArray[np.int16], runs: Integers, marked: Bitsets) -> None:
    """Fill `marked[i]` with the rows whose code is within `runs[i] = (low, high, negated)`.

    A gap has the code -1, and is in no negated run. No code exceeds the highest `high` by more than one.
    """
    _mark_runs(codes, runs, np.zeros((runs[:, 1].max() + 4, marked.shape[1]), np.uint64), marked)


def transposed(bitsets: Bitsets, order: Integers, count: int) -> Bitsets:
    """`count` bitsets, where bit `i` of the `j`th is bit `j` of `bitsets[order[i]]`, or 0 for an order of -1."""
    result = empty_bitsets(count, len(order))
    _transpose(bitsets, order, np.empty(WORD_BITS, np.uint64), result)
    return result


@bare_kernel
def _mark_runs(codes: NDArray[np.int16], runs: Integers, below: Bitsets, marked: Bitsets) -> None:
    # below[code + 1] comes to hold the rows with a lower code.
    for row in range(len(codes)):
        below[codes[row] + 2, row >> 6] |= np.uint64(1 << (row & 63))
    for slot in range(1, len(below)):
        for word in range(below.shape[1]):
            below[slot, word] |= below[slot - 1, word]
    for run in range(len(runs)):
        low, high, negated = runs[run, 0], runs[run, 1], runs[run, 2]
        for word in range(below.shape[1]):
            inside = below[high + 2, word] ^ below[low + 1, word]
            marked[run, word] = inside ^ below[-1, word] ^ below[1, word] if negated else inside


@bare_kernel
def _transpose(bitsets: Bitsets, order: Integers, tile: Bitsets, result: Bitsets) -> None:
    for top in range(0, len(order), WORD_BITS):
        for left in range(0, len(result), WORD_BITS):
            for line in range(WORD_BITS):
                source = order[top + line] if top + line < len(order) else -1
                tile[line] = bitsets[source, left >> 6] if source >= 0 else np.uint64(0)
            # Swap the off-diagonal quarters of ever smaller squares.
            side, mask = 32, np.uint64(0xFFFFFFFF)
            while side:
                for pair in range(WORD_BITS // 2):
                    upper = np.uint64(pair + (pair & -side))
                    lower = upper + np.uint64(side)
                    swapped = ((tile[upper] >> np.uint64(side)) ^ tile[lower]) & mask
                    tile[upper] ^= swapped << np.uint64(side)
                    tile[lower] ^= swapped
                side >>= 1
                mask ^= mask << np.uint64(side)
            for line in range(min(WORD_BITS, len(result) - left)):
                result[left + line, top >> 6] = tile[line]
