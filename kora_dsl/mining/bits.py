"""Bitsets, in which member `m` is bit `m % 64` of word `m // 64`, and how kernels read them.

A *block* is four words in one SIMD register. It takes `& | ^ ~ << >>`, and serves loops that exit early,
which numba would not vectorise. A matrix with one bitset to a row is C-ordered, and padded to whole blocks.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, imputils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from kora_dsl.mining.simd import LANES, Register

WORD_BITS = 64
BLOCK_WORDS = LANES
BLOCK_BITS = WORD_BITS * BLOCK_WORDS

Bitsets = NDArray[np.uint64]
Block = Any

_BLOCK = Register(types.uint64)
_WORD = ir.IntType(WORD_BITS)
_VECTOR = ir.VectorType(_WORD, BLOCK_WORDS)


def as_bits(members: NDArray[np.bool_], unit: int = WORD_BITS) -> Bitsets:
    """Packs the last axis, padded with zeros to a multiple of `unit` bits."""
    *others, count = members.shape
    bitsets = np.zeros((*others, -(-count // unit) * unit // WORD_BITS), np.uint64)
    packed = np.packbits(members, axis=-1, bitorder="little")
    bitsets.view(np.uint8)[..., : packed.shape[-1]] = packed
    return bitsets


def unpack(bitset: Bitsets) -> NDArray[np.bool_]:
    return np.unpackbits(bitset.view(np.uint8), bitorder="little").view(np.bool_)


def _instruction(signature: Any, emit: Any) -> Any:
    """An intrinsic of one argument, whose code is `emit(builder, argument)`."""
    return intrinsic(lambda typer, value: (signature, lambda _, builder, __, given: emit(builder, *given)))


def _call(builder: Any, name: str, result: Any, argument: Any) -> Any:
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, [argument.type]), name)
    return builder.call(function, [argument])


def _lowest_bit(builder: Any, word: Any) -> Any:
    return builder.cttz(word, cgutils.false_bit)


def _block_count(builder: Any, block: Any) -> Any:
    counts = _call(builder, "llvm.ctpop.v4i64", _VECTOR, block)
    return _call(builder, "llvm.vector.reduce.add.v4i64", _WORD, counts)


def _is_empty(builder: Any, block: Any) -> Any:
    return builder.icmp_unsigned("==", _call(builder, "llvm.vector.reduce.or.v4i64", _WORD, block), _WORD(0))


def _filled(builder: Any, bit: Any) -> Any:
    return builder.select(bit, _VECTOR([-1] * BLOCK_WORDS), _VECTOR([0] * BLOCK_WORDS))


def _address(context: Any, builder: Any, kind: Any, bitsets: Any, row: Any, block: Any) -> Any:
    array = context.make_array(kind)(context, builder, bitsets)
    start = cgutils.get_item_pointer(context, builder, kind, array, [row, _WORD(0)])
    return builder.gep(builder.bitcast(start, _VECTOR.as_pointer()), [block])


def _load_block(typer: Any, bitsets: Any, row: Any, block: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, bitsets, *arguments), align=8)

    return _BLOCK(bitsets, types.int64, types.int64), generate


def _store_block(typer: Any, bitsets: Any, row: Any, block: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, bitsets, *arguments[:3]), align=8)

    return types.void(bitsets, types.int64, types.int64, _BLOCK), generate


def _define(operation: Any, instruction: Any, operands: int) -> None:
    def type_of(left: Any, right: Any = _BLOCK) -> Any:
        return _BLOCK if left == right == _BLOCK else None

    type_callable(operation)(lambda context: type_of)
    lower_builtin(operation, *[_BLOCK] * operands)(lambda _, builder, __, given: instruction(builder, *given))


class _SetBits(types.SimpleIteratorType):  # type: ignore[misc]
    """Points to two words: the bits that are left, and the member that bit 0 stands for."""


_SET_BITS = _SetBits("SetBits", types.int64)
register_model(_SetBits)(lambda manager, kind: models.PrimitiveModel(manager, kind, _WORD.as_pointer()))


def _set_bits(typer: Any, bits: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        state = cgutils.alloca_once(builder, _WORD, size=2)
        builder.store(arguments[0], state)
        builder.store(builder.mul(arguments[1], _WORD(WORD_BITS)), builder.gep(state, [_WORD(1)]))
        return state

    return _SET_BITS(types.uint64, types.int64), generate


def _next_set_bit(context: Any, builder: Any, signature: Any, arguments: Any, result: Any) -> None:
    (state,) = arguments
    left, first = builder.load(state), builder.load(builder.gep(state, [_WORD(1)]))
    result.set_valid(builder.icmp_unsigned("!=", left, _WORD(0)))
    result.yield_(builder.add(first, _lowest_bit(builder, left)))
    builder.store(builder.and_(left, builder.sub(left, _WORD(1))), state)


set_bits = intrinsic(_set_bits)
"""`for member in set_bits(bitset[word], word)`: the members that one word holds, in ascending order."""
word_count = _instruction(types.int64(types.uint64), ir.IRBuilder.ctpop)
lowest_bit = _instruction(types.int64(types.uint64), _lowest_bit)
block_count = _instruction(types.int64(_BLOCK), _block_count)
is_empty = _instruction(types.boolean(_BLOCK), _is_empty)
filled = _instruction(_BLOCK(types.boolean), _filled)
"""`filled(bit)`: a block of all ones or all zeros."""
load_block = intrinsic(_load_block)
"""`load_block(bitsets, row, block)`"""
store_block = intrinsic(_store_block)
"""`store_block(bitsets, row, block, bits)`"""

lower_builtin("iternext", _SET_BITS)(imputils.iternext_impl(imputils.RefType.UNTRACKED)(_next_set_bit))
_define(operator.and_, ir.IRBuilder.and_, 2)
_define(operator.or_, ir.IRBuilder.or_, 2)
_define(operator.xor, ir.IRBuilder.xor, 2)
_define(operator.lshift, ir.IRBuilder.shl, 2)
_define(operator.rshift, ir.IRBuilder.lshr, 2)
_define(operator.invert, ir.IRBuilder.not_, 1)
