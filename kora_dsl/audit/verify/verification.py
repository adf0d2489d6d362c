"""One run of `kora verify`: which code to check, on which rows, and what came of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl import vote
from kora_dsl.audit.verify.answers import INVALID, Answers, Rows, disagreements, expected_answers
from kora_dsl.audit.verify.c_code import run_c
from kora_dsl.audit.verify.machines import AVR, Machine
from kora_dsl.audit.verify.probes import probe_rows
from kora_dsl.audit.verify.python_code import expressible, row_of, run_python
from kora_dsl.audit.verify.solving import one_sided
from kora_dsl.codegen import generate
from kora_dsl.codegen.c.interface import interface_of
from kora_dsl.codegen.c.risk import CERTAIN, NO_RISK
from kora_dsl.codegen.lowering import Program, lower
from kora_dsl.diagnostics import KoraError
from kora_dsl.ir import Classifier
from kora_dsl.seal import has_seal
from kora_dsl.table.table import Table

_PYTHON_WORK = 10_000_000
"""Rows times the rules and features in each: a few seconds."""


class Code(NamedTuple):
    files: dict[str, bytes]
    """NAME.c, NAME.h and NAME.py."""
    paths: list[Path]
    """Those of them that were read from disk. The others were generated afresh."""

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """A temporary one to build in, with the files in its `code`."""
        with TemporaryDirectory(prefix="kora-") as name:
            (Path(name) / "code").mkdir()
            for file_name, content in self.files.items():
                (Path(name) / "code" / file_name).write_bytes(content)
            yield Path(name)


class Answer(NamedTuple):
    outcome: str
    """`class`, `abstain` or `invalid`"""
    label: str | None
    scores: dict[str, int]
    fired: list[str]
    risk: float | None = None


class Mismatch(NamedTuple):
    row: int | None
    """Its number in the user's data, or None for a probe."""
    values: dict[str, object]
    expected: Answer
    found: Answer


@dataclass(frozen=True)
class Result:
    target: str
    rows: int
    mismatches: int
    first_mismatch: Mismatch | None
    flash: int | None = None
    ram: int | None = None
    stack: int | None = None
    mean_cycles: int | None = None
    most_cycles: int | None = None


def find_code(model: Classifier, folder: Path, *, must_exist: bool) -> Code:
    """The code in the folder, since that is what will ship; else fresh code."""
    source, header, module = (folder / f"{model.name}.{suffix}" for suffix in ("c", "h", "py"))
    paths = []
    if must_exist or source.is_file() or header.is_file():
        paths += [source, header]
        for path in paths:
            if not path.is_file():
                raise KoraError(
                    f"there is no {path}", hint=f"write it with: kora compile MODEL --emit c --out {folder}"
                )
    # A script of the user's may share the name, and must not be run.
    if module.is_file() and has_seal(module.read_text(encoding="utf-8", errors="replace")):
        paths.append(module)
    form = "c-compact" if "c-compact" in model.emit else "c"
    absent = [target for target, path in ((form, source), ("python", module)) if path not in paths]
    files = {name: text.encode() for name, text in generate(model, absent).items()}
    return Code(files | {path.name: path.read_bytes() for path in paths}, paths)


class Verification:
    def __init__(self, model: Classifier, code: Code, table: Table | None = None) -> None:
        self._model, self._code, self._program = model, code, lower(model)
        probes = probe_rows(self._program)
        self.probes, self.data_rows = len(probes), 0 if table is None else table.rows
        self._rows = probes if table is None else np.concatenate([_rows_of(self._program, table), probes])
        self.one_sided = one_sided(self._program, self._rows)
        self._expected = expected_answers(self._program, self._rows)

    def results(self, machines: Sequence[Machine]) -> Iterator[Result]:
        """The C on each machine, and on the host the Python too."""
        for machine in machines:
            yield self._check_c(machine)
            if not machine.chip:
                chosen = self._rows_for_python()
                source = self._code.files[f"{self._model.name}.py"]
                yield self._compared("python", run_python(self._program, source, self._rows[chosen]), chosen)

    def _rows_for_python(self) -> NDArray[np.intp]:
        """All of them, unless that would take minutes: then an even sample of the data and of the probes."""
        most = max(1, _PYTHON_WORK // (len(self._program.branches) + len(self._program.features) + 1))
        rows = np.flatnonzero(expressible(self._program, self._rows))
        parts = rows[rows < self.data_rows], rows[rows >= self.data_rows]
        return np.concatenate([part[:: len(part) // most + 1] for part in parts])

    def _check_c(self, machine: Machine) -> Result:
        with self._code.folder() as folder:
            runs = [run_c(self._program, machine, folder, self._rows, build) for build in machine.builds]
            entry = interface_of(self._program).own("predict")
            flash = machine.flash_bytes(folder, f"code/{self._model.name}.c", entry)
        results = (self._compared(machine.name, run.answers, np.arange(len(self._rows))) for run in runs)
        _, stack, cycles = runs[0]
        result = replace(max(results, key=lambda one: one.mismatches), flash=flash, ram=stack, stack=stack)
        if machine.name != AVR.name:
            return result
        typical = cycles[: self.data_rows or None]
        return replace(result, mean_cycles=round(float(typical.mean())), most_cycles=int(cycles.max()))

    def _compared(self, target: str, found: Answers, chosen: NDArray[np.intp]) -> Result:
        expected = self._expected.take(chosen)
        wrong = disagreements(self._program, expected, found)
        if not len(wrong):
            return Result(target, len(chosen), 0, None)
        index, row = int(wrong[0]), int(chosen[wrong[0]])
        right = int(expected.decisions[index, 0])
        given = max(found.decisions[index].tolist(), key=lambda decision: decision != right)
        mismatch = Mismatch(
            row + 1 if row < self.data_rows else None,
            row_of(self._program, self._rows[row]),
            self._answer(right, expected, index),
            self._answer(given, found, index),
        )
        return Result(target, len(chosen), len(wrong), mismatch)

    def _answer(self, decision: int, answers: Answers, index: int) -> Answer:
        if decision == INVALID:
            return Answer("invalid", None, {}, [])
        model = self._model
        scores = dict(zip(model.classes, answers.scores[index].tolist(), strict=False))
        flags = np.unpackbits(answers.fired[index])
        fired = [rule.name for rule, fires in zip(model.all_rules, flags, strict=False) if fires]
        risk = None if answers.risks[index] == NO_RISK else float(answers.risks[index]) / CERTAIN
        if decision == vote.ABSTAIN:
            return Answer("abstain", None, scores, fired, risk)
        label = dict(enumerate(model.classes)).get(decision, f"number {decision}")
        return Answer("class", label, scores, fired, risk)


def _rows_of(program: Program, table: Table) -> Rows:
    rows = np.empty((table.rows, len(program.inputs)))
    for position, source in enumerate(program.inputs):
        rows[:, position] = table.columns[source.feature.name]
    return rows
