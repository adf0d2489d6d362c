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
def band(
    inputs: Integers, restarts: Mask, state: Integers, out: Integers, damping: int, tuning: int, bits: int
) -> None:
    low, passed = state[0], state[1]
    for at in range(len(inputs)):
        if restarts[at]:
            low, passed = inputs[at] << bits, 0
        low += tuning * (passed >> bits)
        passed += damping * (inputs[at] - (low >> bits) - (passed >> bits))
        out[at] = passed >> bits
    state[0], state[1] = low, passed
