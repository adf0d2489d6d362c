"""Streams samples through generated code, and compares every statistic and decision with the model's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl import vote
from kora_dsl.audit.verify.answers import INVALID
from kora_dsl.audit.verify.machines import AVR, Machine
from kora_dsl.audit.verify.stream_inputs import (
    WAIT,
    Decisions,
    Hops,
    expected_decisions,
    recorded,
    worst_cases,
)
from kora_dsl.audit.verify.verification import Answer, Code, Mismatch, Result
from kora_dsl.codegen.c.interface import interface_of
from kora_dsl.codegen.lowering import lower
from kora_dsl.codegen.rendering import render
from kora_dsl.codegen.stream.c import sample_fields
from kora_dsl.codegen.stream.pipeline import Pipeline
from kora_dsl.diagnostics import KoraError, Notify
from kora_dsl.ir import Classifier
from kora_dsl.table.reading import read_rows

_SLOW_SAMPLES = 500_000
"""Of the data, for Python and for a simulated chip: a minute or two."""
_STACK_BYTES = 256
"""To watch, besides room for each feature, total, score and rule."""
_SANITIZED = ("-O2", "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error")
_OUTCOMES = {WAIT: "wait", INVALID: "invalid", vote.ABSTAIN: "abstain"}


class _Run(NamedTuple):
    hops: Hops
    """With a reset wherever the machine began a batch."""
    decisions: Decisions
    records: NDArray[np.void]


def verify_streams(
    model: Classifier, code: Code, machines: Sequence[Machine], data: Path | None, notify: Notify
) -> list[Result]:
    """The C on each machine, and on the host the Python too. A result's rows are windows."""
    check = _Check(model, code)
    everything = some = worst_cases(check.pipeline)
    if data is not None:
        hops = recorded(check.pipeline, read_rows(model, data, notify))
        everything, some = hops + some, hops.thinned(_SLOW_SAMPLES, check.pipeline.window.length) + some
    results = []
    for machine in machines:
        results.append(check.c(machine, some if machine.chip else everything))
        if not machine.chip:
            results.append(check.python(some))
    return results


class _Check:
    def __init__(self, model: Classifier, code: Code) -> None:
        program = lower(model)
        self._model, self._code = model, code
        self.pipeline, self._interface = Pipeline(program), interface_of(program)
        every_field = sample_fields(program, self._interface)
        self._signals = [every_field[name] for name in self.pipeline.samples]
        self._statistics = [self._interface.fields[name] for name in self.pipeline.results]
        values = len(model.needed_features) + len(self.pipeline.totals) + len(model.classes)
        self._stack = _STACK_BYTES + 8 * values + len(model.all_rules)

    def c(self, machine: Machine, hops: Hops) -> Result:
        interface, name = self._interface, self._model.name
        program = render(
            interface.named(Path(__file__).with_name("stream.c.jinja").read_text(encoding="utf-8")),
            header=f"code/{name}.h",
            signals=self._signals,
            statistics=self._statistics,
            hop=self.pipeline.window.hop,
            stack=self._stack,
        )
        with self._code.folder() as folder:
            (folder / "program.c").write_text(program, encoding="utf-8")
            builds = [("-Os",)] if machine.chip else [("-Os",), _SANITIZED]
            runs = [self._run(machine, folder, hops, options) for options in builds]
            kept = f"-Wl,--undefined={interface.own('reset')}"
            flash = machine.flash_bytes(folder, f"code/{name}.c", interface.own("push"), [kept])
        results = (self._compared(machine.name, run.hops, run.decisions) for run in runs)
        result, (hops, decisions, records) = max(results, key=lambda result: result.mismatches), runs[0]
        if not result.rows:
            raise KoraError(
                f"the {machine.chip}'s flash cannot hold both the code and a window of samples to test",
                hint="verify on a larger machine",
            )
        stack = int(records["stack"].max())
        result = replace(result, flash=flash, stack=stack, ram=stack + int(records["state"][0]))
        if machine.name != AVR.name or result.mismatches:
            return result
        decides = decisions.answers != WAIT
        of_data = decides & (hops.rows > 0)
        mean = records["cycles"][of_data if of_data.any() else decides].mean()
        return replace(result, mean_cycles=round(float(mean)), most_cycles=int(records["cycles"].max()))

    def _run(self, machine: Machine, folder: Path, hops: Hops, options: Sequence[str]) -> _Run:
        sample = np.dtype([(field.name, field.storage.type.removesuffix("_t")) for field in self._signals])
        packed = np.zeros(len(hops), [("starts", "u1"), ("samples", sample, hops.samples.shape[1:2])])
        packed["starts"] = hops.starts
        for place, field in enumerate(self._signals):
            packed["samples"][field.name] = hops.samples[..., place]
        figures = [("answer", "<i2"), ("stack", "<u2"), ("state", "<u4"), ("cycles", "<u4")]
        record = np.dtype([*figures, ("statistics", "<i4", (len(self._statistics),))])
        sources, starts = [f"code/{self._model.name}.c", "program.c"], hops.starts.copy()
        batches: list[NDArray[np.void]] = []
        try:
            for count, output in machine.run(folder, sources, options, packed, self._stack):
                if len(output) != count * record.itemsize:
                    raise KoraError(f"on {machine.name}, the C stopped before it had taken every sample")
                starts[sum(len(batch) for batch in batches)] = True
                batches.append(np.frombuffer(output, record))
        except KoraError as error:
            if options is not _SANITIZED:
                raise
            raise KoraError(f"under the undefined-behaviour sanitizer, {error}") from None
        records = np.concatenate(batches)
        statistics = records["statistics"].astype(np.float64)
        statistics[statistics == [field.storage.marker for field in self._statistics]] = np.nan
        return _Run(
            replace(hops, starts=starts), Decisions(records["answer"].astype(np.int32), statistics), records
        )

    def python(self, hops: Hops) -> Result:
        name = f"{self._model.name}.py"
        try:
            module: dict[str, Any] = {}
            exec(compile(self._code.files[name], name, "exec"), module)
            found = self._python_decisions(module, hops)
        except Exception as error:  # an edited file may fail in any way
            raise KoraError(f"{name} does not run: {type(error).__name__}: {error}") from None
        return self._compared("python", hops, found)

    def _python_decisions(self, module: dict[str, Any], hops: Hops) -> Decisions:
        stream, names = module["Stream"](), list(self.pipeline.samples)
        codes = {module["WAIT"]: WAIT, None: vote.ABSTAIN} | self._model.class_codes
        found = Decisions(np.empty(len(hops), np.int32), np.zeros((len(hops), len(self._statistics))))
        for place, samples in enumerate(hops.samples):
            if hops.starts[place]:
                stream.reset()
            *early, last = (
                codes[stream.push(dict(zip(names, row, strict=True)))] for row in samples.tolist()
            )
            found.answers[place] = last if set(early) <= {WAIT} else INVALID
            if last != WAIT:
                found.statistics[place] = [stream.features[name] for name in self.pipeline.results]
        return found

    def _compared(self, target: str, hops: Hops, found: Decisions) -> Result:
        expected = expected_decisions(self.pipeline, hops)
        decides = expected.answers != WAIT
        differs = ~np.isclose(expected.statistics, found.statistics, rtol=0, atol=0, equal_nan=True)
        differs &= (decides & (found.answers != WAIT))[:, None]
        wrong = np.flatnonzero((expected.answers != found.answers) | differs.any(axis=1))
        if not len(wrong):
            return Result(target, int(decides.sum()), 0, None)
        hop = wrong[0]
        values: dict[str, object] = {}
        for place, name in enumerate(self.pipeline.results if decides[hop] else ()):
            right, given = (_shown(side.statistics[hop, place]) for side in (expected, found))
            values[name] = f"{right}, but the code has {given}" if differs[hop, place] else right
        answers = (self._answer(int(side.answers[hop])) for side in (expected, found))
        return Result(
            target, int(decides.sum()), len(wrong), Mismatch(int(hops.rows[hop]) or None, values, *answers)
        )

    def _answer(self, code: int) -> Answer:
        if code in _OUTCOMES:
            return Answer(_OUTCOMES[code], None, {}, [])
        return Answer("class", dict(enumerate(self._model.classes)).get(code, f"number {code}"), {}, [])


def _shown(value: float) -> int | str:
    return "(missing)" if math.isnan(value) else int(value)
