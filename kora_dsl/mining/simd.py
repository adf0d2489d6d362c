"""SIMD registers as values in a kernel, for loops that numba would not vectorise by itself.

A register holds four 64-bit numbers or eight 32-bit ones. Floats take `+ - * /` and integers take
`+ * & | ^ << >>`, lane by lane, with another register or with a number on the right. Places in arrays are
flat and unchecked, and the arrays must be contiguous.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 4
"""The 64-bit numbers in one register."""
SINGLE_LANES = 2 * LANES

_INT32 = ir.IntType(32)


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


class Array(NamedTuple):
    """As an instruction is given one."""

    fields: Any
    register: ir.VectorType

    def address(self, builder: Any, at: Any) -> Any:
        return builder.bitcast(builder.gep(self.fields.data, [at]), self.register.as_pointer())


def instruction(signature_of: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Lets kernels call a function that emits LLVM code. They leave out its first argument, the builder."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = (
                Array(
                    context.make_array(kind)(context, builder, value),
                    context.get_value_type(Register(kind.dtype)),
                )
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(signature.args, arguments, strict=True)
            )
            return emit(builder, *operands) or context.get_dummy_value()

        type_callable(emit)(lambda context: signature_of)
        lower_builtin(emit, types.VarArg(types.Any))(generate)
        return emit

    return define


@instruction(lambda array, at: Register(array.dtype)(array, types.int64))
def load(builder: Any, array: Array, at: Any) -> Any:
    """The register that starts there."""
    return builder.load(array.address(builder, at), align=1)


@instruction(lambda array, at, register: types.void(array, types.int64, Register(array.dtype)))
def store(builder: Any, array: Array, at: Any, register: Any) -> None:
    builder.store(register, array.address(builder, at), align=1)


@instruction(lambda array, at, register: types.void(array, types.int64, Register(array.dtype)))
def add_to(builder: Any, array: Array, at: Any, register: Any) -> None:
    store(builder, array, at, builder.fadd(load(builder, array, at), register))


@instruction(lambda array, at: types.void(array, types.int64))
def prefetch(builder: Any, array: Array, at: Any) -> None:
    """Start to bring that place into the cache. It may lie past the end."""
    address = builder.bitcast(array.address(builder, at), ir.IntType(8).as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
    hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
    builder.call(hint, [address, _INT32(0), _INT32(3), _INT32(1)])  # to read, keep near, data


@instruction(lambda number: Register(number))
def spread(builder: Any, number: Any) -> Any:
    """A register with it in every lane."""
    count = SINGLE_LANES if number.type == ir.FloatType() else LANES
    first = builder.insert_element(ir.VectorType(number.type, count)(None), number, _INT32(0))
    return _shuffled(builder, first, [0] * count)


@instruction(lambda first, second: first(first, first))
def larger(builder: Any, first: Any, second: Any) -> Any:
    """Lane by lane."""
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


@instruction(lambda register: types.int64 if register.dtype in types.integer_domain else register.dtype)
def lane_sum(builder: Any, register: Any) -> Any:
    add, count = (
        builder.add if isinstance(register.type.element, ir.IntType) else builder.fadd,
        register.type.count,
    )
    while count := count // 2:
        register = add(*(_shuffled(builder, register, [*range(at, at + count)]) for at in (0, count)))
    return builder.extract_element(register, _INT32(0))


@instruction(lambda register: register)
def odds(builder: Any, register: Any) -> Any:
    """Each odd lane in its own place, and in that of the even lane before it."""
    return _shuffled(builder, register, [lane | 1 for lane in range(register.type.count)])


def _shuffled(builder: Any, register: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(register, register, ir.VectorType(_INT32, len(order))(order))


def _define(operation: Any, for_floats: str | None, for_integers: str | None) -> None:
    def signature_of(left: Any, right: Any) -> Any:
        applies = isinstance(left, Register) and (right == left or right in types.number_domain)
        return left(left, left if right == left else left.dtype) if applies else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (left, right), is_float = arguments, signature.return_type.dtype in types.real_domain
        emit = getattr(builder, str(for_floats if is_float else for_integers))
        return emit(left, right if right.type == left.type else spread(builder, right))

    type_callable(operation)(lambda context: signature_of)
    lower_builtin(operation, Register, types.Any)(generate)


_define(operator.add, "fadd", "add")
_define(operator.iadd, "fadd", "add")
_define(operator.sub, "fsub", None)
_define(operator.mul, "fmul", "mul")
_define(operator.truediv, "fdiv", None)
_define(operator.and_, None, "and_")
_define(operator.or_, None, "or_")
_define(operator.xor, None, "xor")
_define(operator.lshift, None, "shl")
_define(operator.rshift, None, "lshr")
