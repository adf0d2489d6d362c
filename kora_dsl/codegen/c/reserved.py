"""Names that C, C++, their libraries or Arduino have taken, and that a declaration cannot reuse."""

from __future__ import annotations

import re

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t char8_t
    class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend
    goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
    protected public register reinterpret_cast requires restrict return short signed sizeof static
    static_assert static_cast struct switch template this thread_local throw true try typedef typeid
    typename typeof typeof_unqual union unsigned using virtual void volatile wchar_t while xor xor_eq
"""

# A macro that takes arguments, such as Arduino's `min`, leaves a field alone.
_OBJECT_MACROS = """
    complex errno h_addr h_errno i386 imaginary linux math_errhandling mips noreturn sa_handler sa_sigaction
    sparc st_atime st_ctime st_mtime stderr stdin stdout unix
"""

_WORDS = frozenset((_KEYWORDS + _OBJECT_MACROS).split())

_PATTERNS = (
    r"(u?int(_fast|_least)?(\d+|max|ptr)|s?size|ptrdiff|time|clock|mode|off|key|div|float|double)_t",
    r"si_(addr|band|fd|int|pid|ptr|status|stime|uid|utime|value)",
    r"(U?INT(_FAST|_LEAST)?(\d*|MAX|PTR)|[SU]?CHAR|U?SHRT|U?L?LONG|W(CHAR|INT)|S?SIZE|PTRDIFF)_(MIN|MAX|WIDTH)",
    r"(RAND|RANDOM|PATH|NAME|LINE|TMP|FILENAME|FOPEN)_MAX",
    r"(FLT|L?DBL)_(MIN|MAX|DIG|EPSILON|RADIX|ROUNDS|MANT_DIG|M(IN|AX)_(10_)?EXP)",
    r"M_(E|PI|PI_[24]|[12]_PI|LN\d+|LOG\d+E|SQRT2)|FP_(NAN|INFINITE|ZERO|NORMAL|SUBNORMAL)|HUGE_VAL",
    r"EXIT_(SUCCESS|FAILURE)|SEEK_(SET|CUR|END)|CHAR_BIT|TIME_UTC|CLOCK_(REALTIME|MONOTONIC)|SIG_(DFL|IGN|ERR)",
    r"(BIG|LITTLE)_ENDIAN|BYTE_ORDER|[RWXF]_OK|F_CPU|LED_BUILTIN|INPUT_PULL(UP|DOWN)|(HALF|TWO)_PI|PIN_A\d+",
    r"SLEEP_MODE_(IDLE|ADC|STANDBY|EXT_STANDBY|PWR_DOWN|PWR_SAVE)|SERIAL_\d[NEO]\d|SREG_[CZNVSHTI]",
)
_PATTERN = re.compile("|".join(_PATTERNS))


def is_reserved(name: str) -> bool:
    """Fields are in lower case, and every name in upper case has a prefix, so bare macros cannot clash."""
    return name in _WORDS or _PATTERN.fullmatch(name) is not None
