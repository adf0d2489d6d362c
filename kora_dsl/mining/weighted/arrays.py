"""Names for the kinds of array that this package passes around."""

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Bits = NDArray[np.uint64]
"""A set of rows, or one on each line: row `r` is bit `r % 64` of word `r // 64`."""
Codes = NDArray[np.int32]
Indices = NDArray[np.int64]
Hashes = NDArray[np.uint64]
Singles = NDArray[np.float32]
Floats = NDArray[np.float64]
