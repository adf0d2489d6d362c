"""Bitsets, in which member `m` is bit `m % 64` of word `m // 64`, and how kernels read them.

A *block* is four words in one SIMD register. It serves loops that exit early, which numba would not
vectorise. A matrix with one bitset to a row is C-ordered, and padded to whole blocks.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, imputils
from numba.extending import lower_builtin, models, register_model
from numpy.typing import NDArray

from kora_dsl.mining.simd import LANES, Array, Register, instruction, load, spread, store

WORD_BITS = 64
BLOCK_WORDS = LANES
BLOCK_BITS = WORD_BITS * BLOCK_WORDS

Bitsets = NDArray[np.uint64]

_BLOCK = Register(types.uint64)
_WORD = ir.IntType(WORD_BITS)


def as_bits(members: NDArray[np.bool_], unit: int = WORD_BITS) -> Bitsets:
    """Packs the last axis, padded with zeros to a multiple of `unit` bits."""
    *others, count = members.shape
    bitsets = np.zeros((*others, -(-count // unit) * unit // WORD_BITS), np.uint64)
    packed = np.packbits(members, axis=-1, bitorder="little")
    bitsets.view(np.uint8)[..., : packed.shape[-1]] = packed
    return bitsets


def unpack(bitset: Bitsets) -> NDArray[np.bool_]:
    return np.unpackbits(bitset.view(np.uint8), bitorder="little").view(np.bool_)


@instruction(lambda word: types.int64(types.uint64))
def word_count(builder: Any, word: Any) -> Any:
    return builder.ctpop(word)


@instruction(lambda word: types.int64(types.uint64))
def lowest_bit(builder: Any, word: Any) -> Any:
    """64 if there is none."""
    return builder.cttz(word, cgutils.false_bit)


@instruction(lambda block: _BLOCK)
def word_counts(builder: Any, block: Any) -> Any:
    kind = ir.FunctionType(block.type, [block.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.ctpop.v4i64"), [block])


@instruction(lambda block: types.boolean)
def is_empty(builder: Any, block: Any) -> Any:
    return cgutils.is_null(builder, builder.bitcast(block, ir.IntType(BLOCK_BITS)))


@instruction(lambda bit: _BLOCK(types.boolean))
def filled(builder: Any, bit: Any) -> Any:
    """A block of all ones or all zeros."""
    return spread(builder, builder.sext(bit, _WORD))


@instruction(lambda bitsets, row, block: _BLOCK(bitsets, types.int64, types.int64))
def load_block(builder: Any, bitsets: Array, row: Any, block: Any) -> Any:
    return load(builder, bitsets, _place(builder, bitsets, row, block))


@instruction(lambda bitsets, row, block, bits: types.void(bitsets, types.int64, types.int64, _BLOCK))
def store_block(builder: Any, bitsets: Array, row: Any, block: Any, bits: Any) -> None:
    store(builder, bitsets, _place(builder, bitsets, row, block), bits)


def _place(builder: Any, bitsets: Array, row: Any, block: Any) -> Any:
    words = builder.extract_value(bitsets.fields.shape, 1)
    return builder.add(builder.mul(row, words), builder.mul(block, _WORD(BLOCK_WORDS)))


class _SetBits(types.SimpleIteratorType):  # type: ignore[misc]
    """Points to two words: the bits that are left, and the member that bit 0 stands for."""


_SET_BITS = _SetBits("SetBits", types.int64)
register_model(_SetBits)(lambda manager, kind: models.PrimitiveModel(manager, kind, _WORD.as_pointer()))


@instruction(lambda bits, word: _SET_BITS(types.uint64, types.int64))
def set_bits(builder: Any, bits: Any, word: Any) -> Any:
    """`for member in set_bits(bitset[word], word)`: the members that one word holds, in ascending order."""
    state = cgutils.alloca_once(builder, _WORD, size=2)
    builder.store(bits, state)
    builder.store(builder.mul(word, _WORD(WORD_BITS)), builder.gep(state, [_WORD(1)]))
    return state


def _next_set_bit(context: Any, builder: Any, signature: Any, arguments: Any, result: Any) -> None:
    (state,) = arguments
    left, first = builder.load(state), builder.load(builder.gep(state, [_WORD(1)]))
    result.set_valid(builder.icmp_unsigned("!=", left, _WORD(0)))
    result.yield_(builder.add(first, lowest_bit(builder, left)))
    builder.store(builder.and_(left, builder.sub(left, _WORD(1))), state)


lower_builtin("iternext", _SET_BITS)(imputils.iternext_impl(imputils.RefType.UNTRACKED)(_next_set_bit))
