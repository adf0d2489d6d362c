"""Putting rows through generated C."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.audit.verify.answers import Answers, Rows
from kora_dsl.audit.verify.machines import RIG, Machine
from kora_dsl.codegen.c.interface import Field, Interface, interface_of
from kora_dsl.codegen.lowering import Program
from kora_dsl.codegen.rendering import render
from kora_dsl.diagnostics import KoraError

_FRAME_BYTES = 256
"""Of stack, for all that does not grow with the model."""


class Run(NamedTuple):
    answers: Answers
    stack: int
    cycles: NDArray[np.uint32]
    """For each row; 0 where the machine cannot count them."""


def run_c(program: Program, machine: Machine, folder: Path, rows: Rows, *options: str) -> Run:
    """Build `code/NAME.c` in the folder with these options, and call each of its functions on each row."""
    name, interface = program.model.name, interface_of(program)
    window = _stack_window(program, interface, machine)
    text = program_text(program, interface, f"code/{name}.h", window)
    (folder / "program.c").write_text(text, encoding="utf-8")
    sources, packed = [f"code/{name}.c", "program.c"], packed_rows(program, interface, rows)
    batches = []
    for count, output in machine.run(folder, sources, options, packed, window):
        record = record_type(output)
        if len(output) != 8 + count * record.itemsize:
            raise KoraError(f"on {machine.name}, the C stopped before it had answered every row")
        batches.append(np.frombuffer(output, record, offset=8))
    records = np.concatenate(batches)
    return Run(answers_of(records), int(records["stack"].max()), records["cycles"])


def _stack_window(program: Program, interface: Interface, machine: Machine) -> int:
    """How many bytes of stack to watch. Any use beyond them would go uncounted."""
    operands = len(program.inputs) if program.derived else 0
    variables = len(program.features) + operands + len(interface.classes)
    arrays = interface.score_bits // 8 * len(interface.classes) + len(program.branches)
    return min(_FRAME_BYTES + arrays + machine.variable_bytes * variables, 2**16 - 1)


def program_text(program: Program, interface: Interface, header: str, window: int) -> str:
    text, prefix = (RIG / "program.c.jinja").read_text(encoding="utf-8"), interface.prefix
    fields = fields_read(program, interface)
    return render(text, header=header, name=prefix, NAME=prefix.upper(), fields=fields, window=window)


def fields_read(program: Program, interface: Interface) -> list[Field]:
    return [interface.fields[source.feature.name] for source in program.inputs]


def packed_rows(program: Program, interface: Interface, rows: Rows) -> NDArray[np.void]:
    """Each row as the bytes that the program takes."""
    fields = fields_read(program, interface)
    packed = np.zeros(len(rows), [(field.name, _sent_as(field)) for field in fields])
    for field, column in zip(fields, rows.T, strict=True):
        marker = field.storage.marker
        packed[field.name] = column if marker is None else np.where(np.isnan(column), marker, column)
    return packed


def record_type(output: bytes) -> np.dtype[np.void]:
    """Of what the program puts for each row, after the header's counts of classes and rules."""
    classes, rules = (int.from_bytes(output[start : start + 4], "little") for start in (0, 4))
    answers = [
        ("decisions", "<i2", (3,)),
        ("scores", "<i4", (classes,)),
        ("fired", "u1", ((rules + 7) // 8,)),
    ]
    return np.dtype([*answers, ("risk", "<i2", ()), ("stack", "<u2", ()), ("cycles", "<u4", ())])


def answers_of(records: NDArray[np.void]) -> Answers:
    decisions, risks = records["decisions"].astype(np.int32), records["risk"].astype(np.float64)
    return Answers(decisions, records["scores"], records["fired"], risks)


def _sent_as(field: Field) -> str:
    if field.members:
        return "<i2"
    kind = "f" if field.storage.limits is None else "i" if field.storage.limits[0] else "u"
    return f"<{kind}{field.storage.size}"
