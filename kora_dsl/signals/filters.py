"""The kernels of the two recursive filters, whose equations are in `ir.terms`.

Each starts anew where `restarts` is set. `state` (IN and OUT) carries it from one run of samples to the next.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kora_dsl.runner import uninterrupted

with uninterrupted():  # a half-imported numba would fail for the rest of the process
    from kora_dsl.mining.jit import kernel

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]


@kernel
def deviation(inputs: Integers, restarts: Mask, state: Integers, out: Integers, gain: int, bits: int) -> None:
    level = state[0]
    for at in range(len(inputs)):
        if restarts[at]:
            level = inputs[at] << bits
        out[at] = inputs[at] - (level >> bits)
        level += gain * out[at]
    state[0] = level


@kernel
def band_levels(inputs: Integers, restarts: Mask, state: Integers, out: Integers, bands: Integers) -> None:
    """`out` (IN and OUT) gains the sum of the sizes of each band's output, with a row for each hop.

    `bands` and `state` have a column for each band. A filter's steps wait on each other, so side by side
    several take hardly longer than one.
    """
    damping, tuning, bits = bands[0], bands[1], bands[2]
    lows, passes, hop = state[0], state[1], len(inputs) // len(out)
    for row in range(len(out)):
        sums = out[row]
        for at in range(row * hop, (row + 1) * hop):
            now = inputs[at]
            if restarts[at]:
                for band in range(len(bits)):
                    lows[band], passes[band] = now << bits[band], 0
            for band in range(len(bits)):
                shift = bits[band] & 63  # which tells the compiler that it needs no check
                before = passes[band] >> shift
                low = lows[band] + tuning[band] * before
                passed = passes[band] + damping[band] * (now - (low >> shift) - before)
                lows[band], passes[band] = low, passed
                sums[band] += abs(passed >> shift)
