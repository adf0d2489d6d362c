"""Names for the kinds of array that this package passes around."""

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Bits = NDArray[np.uint64]
"""A bitset of rows, or one on each line."""
Codes = NDArray[np.int32]
Indices = NDArray[np.int64]
Unsigned = NDArray[np.uint32]
"""Indices for kernels. numba tests each signed index for being negative."""
Hashes = NDArray[np.uint64]
Singles = NDArray[np.float32]
Floats = NDArray[np.float64]
