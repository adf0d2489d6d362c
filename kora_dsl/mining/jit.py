"""How kernels are compiled and cached.

A kernel writes its results into arrays that it is given, and returns only numbers. To return an array or a
named tuple, numba runs Python code, and a Ctrl-C that arrives just then crashes the process.
"""

from __future__ import annotations

import hashlib
import logging
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import intrinsic, register_jitable

from kora_dsl.runner import uninterrupted

Function = TypeVar("Function", bound=Callable[..., Any])

_SHARED_SOURCES = "bits.py", "jit.py", "simd.py"


def kernel(function: Function) -> Function:
    """Compile on first call to serial code that releases the GIL, and cache it where a folder is writable."""
    return _compile(function)


def summing_kernel(function: Function) -> Function:
    """A `kernel` whose float sums may be reordered, so that they vectorise."""
    return _compile(function, fastmath={"reassoc", "nsz", "contract"})


def helper(function: Function) -> Function:
    """A function that only kernels call. It needs no entry from Python, and so compiles sooner."""
    return cast(Function, register_jitable(error_model="numpy", forceinline=True)(function))


def _compile(function: Function, **options: Any) -> Function:
    options.update(nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    try:
        compiled = numba.njit(cache=True, **options)(function)
        _drop_stale_kernels(Path(compiled.stats.cache_path), Path(function.__code__.co_filename).parent)
    except (RuntimeError, OSError):  # nowhere to write: compile in every process instead
        compiled = numba.njit(**options)(function)
        _explain_wait("note: compiling the kernels; set NUMBA_CACHE_DIR to a writable folder to keep them")
    # LLVM calls back into Python, where a KeyboardInterrupt is lost, or leaves a kernel that crashes.
    compiled.compile = uninterrupted()(compiled.compile)
    return cast(Function, compiled)


@cache
def _drop_stale_kernels(cache_folder: Path, source_folder: Path) -> None:
    """Empty the cache if any source that its kernels may include has changed.

    numba looks only at a kernel's own file, though callees and constants from others are compiled into it.
    """
    shared = [path for name in _SHARED_SOURCES for path in Path(__file__).parent.glob(name)]
    sources = b"".join(map(Path.read_bytes, [*shared, *sorted(source_folder.glob("*.py"))]))
    version = f"{hashlib.sha256(sources).hexdigest()} {numba.__version__} {sys.implementation.cache_tag}"
    record = cache_folder / "kernels.version"
    if not record.exists() or record.read_bytes() != version.encode():
        for stale in cache_folder.glob("*.nb[ic]"):
            stale.unlink(missing_ok=True)
        record.write_bytes(version.encode())
        _explain_wait("note: compiling the kernels; later runs start at once")


@cache
def _explain_wait(message: str) -> None:
    """Cached, so that a process says it once."""
    logging.getLogger("kora_dsl").warning(message)


def _borrowed(typer: Any, value: Any) -> Any:
    def disown(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, numba.types.Array):
            owner = context.data_model_manager[kind]
            return owner.set(builder, value, owner.get(builder, value, "meminfo").type(None), "meminfo")
        for place, member in enumerate(kind if isinstance(kind, numba.types.BaseTuple) else ()):
            disowned = disown(context, builder, member, builder.extract_value(value, place))
            value = builder.insert_value(value, disowned, place)
        return value

    return value(value), lambda context, builder, _, arguments: disown(context, builder, value, arguments[0])


borrowed = intrinsic(_borrowed)
"""`a, b = borrowed((a, b))` at the top of a kernel: the same arrays, in any nesting of tuples, without
reference counts. The caller keeps them alive, and counting at each call of a helper can take most of a
kernel's time."""
