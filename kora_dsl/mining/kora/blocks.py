"""A kernel type for 256 bits, which LLVM keeps in vector registers on any processor that has them.

numba's own vectoriser gives up on loops that exit early, and every loop of the search does.
A bitset is one row of a C-ordered uint64 matrix, padded to whole blocks.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

from kora_dsl.mining.bits import as_bits
from kora_dsl.mining.jit import WORD_BITS, Function

BLOCK_WORDS = 4
BLOCK_BITS = WORD_BITS * BLOCK_WORDS

Bitsets = NDArray[np.uint64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
Block = Any

_WORD = ir.IntType(WORD_BITS)
_VECTOR = ir.VectorType(_WORD, BLOCK_WORDS)


def blocks_for(bits: int) -> int:
    return -(-bits // BLOCK_BITS)


def empty_bitsets(count: int, bits: int) -> Bitsets:
    return np.zeros((count, blocks_for(bits) * BLOCK_WORDS), np.uint64)


def pack(members: Mask) -> Bitsets:
    """One bitset for each row of a Boolean matrix."""
    return as_bits(members, BLOCK_BITS)


def intersections(bitsets: Bitsets, choices: Sequence[Sequence[int]]) -> Bitsets:
    """For each choice of these bitsets, the bits that they all have."""
    most = max(map(len, choices), default=1)
    padded = np.array([[*choice, *[choice[0]] * (most - len(choice))] for choice in choices], np.intp)
    common: Bitsets = np.bitwise_and.reduce(bitsets[padded.reshape(-1, most)], axis=1)
    return common


def inlined(function: Function) -> Function:
    """Compile a part of a bare kernel into its callers, which then need not pass it their many arrays."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, njit(error_model="numpy", **options)(function))


class BlockType(types.Type):  # type: ignore[misc]
    pass


_BLOCK = BlockType("Block")
register_model(BlockType)(lambda manager, block: models.PrimitiveModel(manager, block, _VECTOR))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _address(context: Any, builder: Any, array_type: Any, bitsets: Any, row: Any, block: Any) -> Any:
    array = context.make_array(array_type)(context, builder, bitsets)
    start = cgutils.get_item_pointer(context, builder, array_type, array, [row, _WORD(0)])
    return builder.gep(builder.bitcast(start, _VECTOR.as_pointer()), [block])


def _load(typing: Any, bitsets: Any, row: Any, block: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, bitsets, *arguments), align=8)

    return _BLOCK(bitsets, types.int64, types.int64), emit


def _store(typing: Any, bitsets: Any, row: Any, block: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _address(context, builder, bitsets, *arguments[:3]), align=8)

    return types.none(bitsets, types.int64, types.int64, _BLOCK), emit


def _filled(typing: Any, bit: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(arguments[0], _VECTOR([-1] * BLOCK_WORDS), _VECTOR([0] * BLOCK_WORDS))

    return _BLOCK(types.boolean), emit


def _count(typing: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        counts = _call(builder, "llvm.ctpop.v4i64", _VECTOR, *arguments)
        return _call(builder, "llvm.vector.reduce.add.v4i64", _WORD, counts)

    return types.int64(_BLOCK), emit


def _is_empty(typing: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        union = _call(builder, "llvm.vector.reduce.or.v4i64", _WORD, *arguments)
        return builder.icmp_unsigned("==", union, _WORD(0))

    return types.boolean(_BLOCK), emit


def _define_operator(function: Callable[[Any, Any], Any], instruct: Callable[[Any, Any, Any], Any]) -> None:
    def lower(typing: Any, left: Any, right: Any) -> Any:
        return _BLOCK(_BLOCK, _BLOCK), lambda context, builder, signature, pair: instruct(builder, *pair)

    apply = intrinsic(lower)

    def select(left, right):  # type: ignore[no-untyped-def]  # numba compares annotations with the lambda's
        return (lambda left, right: apply(left, right)) if left == right == _BLOCK else None

    overload(function)(select)


load = intrinsic(_load)
"""`load(bitsets, row, block)`"""
store = intrinsic(_store)
"""`store(bitsets, row, block, bits)`"""
filled = intrinsic(_filled)
"""`filled(bit)`: a block of all ones or all zeros."""
count = intrinsic(_count)
is_empty = intrinsic(_is_empty)

# Blocks combine as Python's sets do.
_define_operator(operator.and_, ir.IRBuilder.and_)
_define_operator(operator.or_, ir.IRBuilder.or_)
_define_operator(operator.xor, ir.IRBuilder.xor)
_define_operator(operator.sub, lambda builder, left, right: builder.and_(left, builder.not_(right)))
