"""Turns a matrix of bits on its side."""

from __future__ import annotations

import numpy as np

from kora_dsl.mining.jit import WORD_BITS, bare_kernel
from kora_dsl.mining.kora.blocks import Bitsets, Integers, empty_bitsets


def transposed(bitsets: Bitsets, order: Integers, count: int) -> Bitsets:
    """`count` bitsets: bit `i` of the `j`th is bit `j` of `bitsets[order[i]]`, or 0 if `order[i]` is -1."""
    result = empty_bitsets(count, len(order))
    _transpose(bitsets, order, np.empty(WORD_BITS, np.uint64), result)
    return result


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
