"""How kernels are compiled.

numba renews its cache only when a kernel's own file changes, though callees and constants from other files
are compiled into it. So a kernel's cached name holds a digest of its folder and of this file.
"""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

WORD_BITS = 64
"""In one word of a bitset."""
MIXER = np.uint64(0x9E3779B97F4A7C15)
"""For hashes: multiplying by it spreads each bit over the higher ones."""


def kernel(function: Function) -> Function:
    """Compile on first call to serial code that releases the GIL, and cache it where a folder is writable."""
    return _compile(function)


def summing_kernel(function: Function) -> Function:
    """A `kernel` whose float sums may be reordered, so that they vectorise."""
    return _compile(function, fastmath={"reassoc", "nsz", "contract"})


def bare_kernel(function: Function) -> Function:
    """A `kernel` that allocates nothing, and so skips reference counting in hot calls."""
    return _compile(function, _nrt=False)


def inline_kernel(function: Function) -> Function:
    """Copied into the kernel that calls it. Each further level of calls would compile all below it again."""
    return _compile(function, inline="always")


def _compile(function: Function, **options: Any) -> Function:
    function.__qualname__ += "_" + _digest(Path(function.__code__.co_filename).parent)
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    with suppress(RuntimeError):  # nowhere to write: compile in every process instead
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


@cache
def _digest(folder: Path) -> str:
    sources = Path(__file__), *sorted(folder.glob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:8]


def _word_count(typing: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return numba.int64(numba.uint64), emit


def _lowest_bit(typing: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(numba.boolean, False))

    return numba.int64(numba.uint64), emit


word_count = intrinsic(_word_count)
"""In a kernel: the number of set bits in a uint64."""
lowest_bit = intrinsic(_lowest_bit)
"""In a kernel: the place of the lowest set bit in a uint64."""


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the wait, the first time that one of Kora's kernels is not in the cache."""

    given = False

    def on_start(self, compilation: Any) -> None:
        if not self.given and compilation.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.given = True
            logging.getLogger("kora_dsl").warning("note: compiling the kernels; later runs start at once")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
