"""Sets of rows as bits.

Rival rules mostly cover the same rows, or opposite ones. So a sum over one set is quickest made from the
same sum over another, mended on the rows where they differ.
"""

from __future__ import annotations

from typing import SupportsIndex

import numpy as np

from kora_dsl.mining.bits import unpack
from kora_dsl.mining.jit import WORD_BITS, bare_kernel, lowest_bit, word_count
from kora_dsl.mining.weighted.arrays import Bits, Codes, Floats, Indices


def rows_of(bits: Bits) -> Indices:
    return np.flatnonzero(unpack(bits))


@bare_kernel
def holds(bits: Bits, row: SupportsIndex) -> bool:
    place = np.uint64(row)
    return bool(bits[place // np.uint64(WORD_BITS)] >> place % np.uint64(WORD_BITS) & np.uint64(1))


@bare_kernel
def include(bits: Bits, row: SupportsIndex) -> None:
    place = np.uint64(row)
    bits[place // np.uint64(WORD_BITS)] |= np.uint64(1) << place % np.uint64(WORD_BITS)


@bare_kernel
def list_rows(bits: Bits, rows: Codes) -> int:
    """Write the set's rows at the start of `rows`, and give their count."""
    count = 0
    for word in range(len(bits)):
        left = bits[word]
        while left:
            rows[np.uint64(count)] = word * WORD_BITS + lowest_bit(left)
            left, count = left & (left - np.uint64(1)), count + 1
    return count


@bare_kernel
def sum_over(bits: Bits, values: Floats) -> float:
    total = 0.0
    for word in range(len(bits)):
        left = bits[word]
        while left:
            total += values[np.uint64(word * WORD_BITS + lowest_bit(left))]
            left &= left - np.uint64(1)
    return total


@bare_kernel
def nearest(known: Bits, wanted: Bits, changes: Bits) -> tuple[int, bool]:
    """The line of `known` that is most like `wanted`, and whether it is so once turned into its opposite.

    Only the rows of the first line count. Those on which the two differ are written to `changes`.
    """
    size = 0
    for word in range(len(wanted)):
        size += word_count(known[0, word])
    best, opposite, fewest = 0, False, size + 1
    for line in range(len(known)):
        differing = 0
        for word in range(len(wanted)):
            differing += word_count((known[line, word] ^ wanted[word]) & known[0, word])
        if min(differing, size - differing) < fewest:
            best, opposite, fewest = line, 2 * differing >= size, min(differing, size - differing)
    for word in range(len(wanted)):
        like = ~known[best, word] if opposite else known[best, word]
        changes[word] = (like ^ wanted[word]) & known[0, word]
    return best, opposite
