"""What terms cost a small processor. The unit is about one cycle of an AVR, for each sample."""

from __future__ import annotations

from kora_dsl.ir.terms import TOTALS, Term

_CYCLES_PER_BYTE = {
    "constant": 0, "sample": 15, "previous": 5, "deviation": 20, "band": 45, "*": 9,
    "sum": 6, "least": 6, "greatest": 6, "//": 100, "root": 200,
}  # fmt: skip
_PLAIN_CYCLES_PER_BYTE = 2


def cost(term: Term, hop: int) -> float:
    """Without that of its operands."""
    # The processor has no registers to spare for 64 bits, so those cost double again.
    size = 1 if term.peak < 2**8 else 2 if term.peak < 2**15 else 4 if term.peak < 2**31 else 16
    cycles = size * _CYCLES_PER_BYTE.get(term.operator, _PLAIN_CYCLES_PER_BYTE)
    return cycles / term.stride if term.is_per_sample or term.operator in TOTALS else cycles / hop
