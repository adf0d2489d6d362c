"""Between Boolean arrays and bitsets, in which member `m` is bit `m % 64` of word `m // 64`."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kora_dsl.mining.jit import WORD_BITS


def as_bits(members: NDArray[np.bool_], unit: int = WORD_BITS) -> NDArray[np.uint64]:
    """Packs the last axis, padded with zeros to a multiple of `unit` bits."""
    *others, count = members.shape
    bitsets = np.zeros((*others, -(-count // unit) * unit // WORD_BITS), np.uint64)
    packed = np.packbits(members, axis=-1, bitorder="little")
    bitsets.view(np.uint8)[..., : packed.shape[-1]] = packed
    return bitsets


def unpack(bitset: NDArray[np.uint64]) -> NDArray[np.bool_]:
    return np.unpackbits(bitset.view(np.uint8), bitorder="little").view(np.bool_)
