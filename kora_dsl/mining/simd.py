"""SIMD registers as values in a kernel, for loops that numba would not vectorise by itself.

A register holds four 64-bit floats or eight 32-bit ones. It takes `+ - * /`, lane by lane, with another or
with a number on its right. Places in arrays are flat and unchecked, and the arrays must be contiguous.
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 4
"""The 64-bit floats in one register."""
SINGLE_LANES = 2 * LANES


def padded(width: int, unit: int = LANES) -> int:
    """The least multiple of `unit` that holds this many numbers."""
    return -(-width // unit) * unit


class Register(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, LANES * 64 // dtype.bitwidth
        super().__init__(f"Register({dtype})")


@register_model(Register)
class _RegisterModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, register: Register) -> None:
        lane = manager.lookup(register.dtype).get_value_type()
        super().__init__(manager, register, ir.VectorType(lane, register.count))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any) -> Any:
    """Of the place that the first two arguments, an array and an index, name."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), vector.as_pointer())


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(order))(order))


def _filled(builder: Any, number: Any, count: int) -> Any:
    one = builder.insert_element(ir.VectorType(number.type, count)(None), number, ir.IntType(32)(0))
    return _shuffled(builder, one, [0] * count)


def _load(typer: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, arguments, vector), align=1)

    return Register(array.dtype)(array, types.int64), generate


def _store(typer: Any, array: Any, at: Any, register: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, arguments[2].type)
        builder.store(arguments[2], address, align=1)

    return types.void(array, types.int64, Register(array.dtype)), generate


def _add_to(typer: Any, array: Any, at: Any, register: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, arguments[2].type)
        builder.store(builder.fadd(builder.load(address, align=1), arguments[2]), address, align=1)

    return types.void(array, types.int64, Register(array.dtype)), generate


def _prefetch(typer: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, number = _address(context, builder, signature, arguments, ir.IntType(8)), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(hint, [address, number(0), number(3), number(1)])  # to read, keep near, data

    return types.void(array, types.int64), generate


def _spread(typer: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _filled(builder, arguments[0], signature.return_type.count)

    return Register(number)(number), generate


def _larger(typer: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return first(first, first), generate


def _lane_sum(typer: Any, register: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, count = arguments[0], register.count
        while count := count // 2:
            left = builder.fadd(*(_shuffled(builder, left, [*range(at, at + count)]) for at in (0, count)))
        return builder.extract_element(left, ir.IntType(32)(0))

    return register.dtype(register), generate


def _odds(typer: Any, register: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _shuffled(builder, arguments[0], [lane | 1 for lane in range(register.count)])

    return register(register), generate


def _define(operation: Any, instruction: str) -> None:
    def type_of(left: Any, right: Any) -> Any:
        applies = isinstance(left, Register) and (right == left or right in types.number_domain)
        return left if applies else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (left, right), (register, other) = arguments, signature.args
        if other != register:
            right = _filled(builder, context.cast(builder, right, other, register.dtype), register.count)
        return getattr(builder, instruction)(left, right)

    type_callable(operation)(lambda context: type_of)
    lower_builtin(operation, Register, types.Any)(generate)


load = intrinsic(_load)
"""`load(array, at)`: the register that starts there."""
store = intrinsic(_store)
"""`store(array, at, register)`"""
add_to = intrinsic(_add_to)
"""`add_to(array, at, register)`"""
prefetch = intrinsic(_prefetch)
"""`prefetch(array, at)`: start to bring that place into the cache. It may lie past the end."""
spread = intrinsic(_spread)
"""`spread(number)`: a register with it in every lane."""
larger = intrinsic(_larger)
"""`larger(first, second)`, lane by lane."""
lane_sum = intrinsic(_lane_sum)
"""`lane_sum(register)`: the sum of its lanes."""
odds = intrinsic(_odds)
"""`odds(register)`: each odd lane in its own place, and in that of the even lane before it."""

_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
