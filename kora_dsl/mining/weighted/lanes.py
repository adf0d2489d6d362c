"""One SIMD instruction that numba would not find by itself: short lines of an array, added in one go.

numba's cache does not notice edits to this file. After one, delete the package's `__pycache__`.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 4
"""The 64-bit floats in one register."""
SINGLE_LANES = 2 * LANES


def padded(width: int) -> int:
    """The least width that holds this many numbers and is made of whole lanes."""
    return -(-width // LANES) * LANES


@intrinsic  # type: ignore[untyped-decorator]
def add_lanes(typer: Any, target: Any, target_at: Any, source: Any, source_at: Any, factor: Any) -> Any:
    """Add `factor` times a register's worth of `source` to `target`, at flat places in contiguous arrays."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        count = LANES * 64 // target.dtype.bitwidth
        vector = ir.VectorType(context.get_value_type(target.dtype), count)

        def lanes(place: int) -> Any:
            array = context.make_array(signature.args[place])(context, builder, arguments[place])
            return builder.bitcast(builder.gep(array.data, [arguments[place + 1]]), vector.as_pointer())

        factors = ir.Constant(vector, None)
        for lane in range(count):
            factors = builder.insert_element(factors, arguments[4], ir.IntType(32)(lane))
        added = builder.fmul(builder.load(lanes(2), align=1), factors)
        builder.store(builder.fadd(builder.load(lanes(0), align=1), added), lanes(0), align=1)

    return types.void(target, types.int64, source, types.int64, target.dtype), generate
