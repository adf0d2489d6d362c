"""Building C for the host and for two chips, and running it there or in a simulator."""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kora_dsl.diagnostics import KoraError

RIG = Path(__file__).with_name("rig")

_SMALL = ("-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections")
_SECONDS = 600
_HOST_BATCH_ROWS = 20_000
_FLASH_SLACK = 64
"""For the padding after the rows."""


@dataclass(frozen=True)
class Machine:
    name: str
    compiler: tuple[str, ...]
    sizer: str
    packages: dict[str, str]
    """Debian's package for each program."""
    builds: tuple[str, ...] = ("-Os",)
    linking: tuple[str, ...] = ()
    simulator: tuple[str, ...] = ()
    chip: str = ""
    flash: int = 0
    ram: int = 0

    def check_tools(self) -> None:
        absent = {program: package for program, package in self.packages.items() if not shutil.which(program)}
        if absent:
            raise KoraError(
                f"verifying on {self.name} needs {' and '.join(absent)}, not found on PATH",
                hint=f"on Debian or Ubuntu: apt install {' '.join(dict.fromkeys(absent.values()))}",
            )

    def flash_bytes(self, folder: Path, source: str, entry: str, options: Sequence[str] = ()) -> int | None:
        """Code and data, with the one function and all that it calls. Unknown on a host without GNU tools."""
        if not self.chip and (sys.platform != "linux" or not shutil.which(self.sizer)):
            return None
        bare = () if self.chip else ("-nostdlib", "-static", "-fno-stack-protector", "-Wl,--build-id=none")
        alone = ("-nostartfiles", "-fno-asynchronous-unwind-tables", f"-Wl,--entry={entry}")
        self._build(folder, "-Os", *options, *bare, *alone, source, "-o", "alone.elf")
        return self._sizes(folder, "alone.elf")[0]

    def run(
        self, folder: Path, sources: Sequence[str], options: Sequence[str], rows: NDArray[np.void], stack: int
    ) -> Iterator[tuple[int, bytes]]:
        """Build sources that define `RigRun`. Give the size of each batch of rows, and what it put."""
        objects = [f"part{number}.o" for number in range(len(sources))]
        for source, target in zip(sources, objects, strict=True):
            self._build(folder, *options, "-c", source, "-o", target)
        self._link(folder, objects, bytes(4))
        batch_rows = self._rows_that_fit(folder, rows.itemsize, stack) if self.chip else _HOST_BATCH_ROWS
        for start in range(0, len(rows), batch_rows):
            batch = rows[start : start + batch_rows]
            stream = len(batch).to_bytes(4, "little") + batch.tobytes()
            if self.chip:
                self._link(folder, objects, stream)
            command = [*self.simulator, str(folder / "program.elf")]
            output = self._execute(folder, command, "failed when run", b"" if self.chip else stream)
            yield len(batch), answers_in(output)

    def _link(self, folder: Path, objects: Sequence[str], stream: bytes) -> None:
        (folder / "rows.inc").write_text(",".join(map(str, stream)))
        self._build(
            folder, "-Os", "-iquote.", *self.linking, str(RIG / "rig.c"), *objects, "-o", "program.elf"
        )

    def _rows_that_fit(self, folder: Path, row_bytes: int, stack: int) -> int:
        flash, ram = self._sizes(folder, "program.elf")
        flash += _FLASH_SLACK
        for memory, needed, present in (
            ("flash", flash + row_bytes, self.flash),
            ("RAM", ram + stack, self.ram),
        ):
            if needed > present:
                raise KoraError(
                    f"with the test program, the model needs {needed:,} bytes of {memory}, "
                    f"and the {self.chip} has {present:,}",
                    hint="lower the `budget`, declare fewer features, or verify on a larger machine",
                )
        return (self.flash - flash) // max(1, row_bytes)

    def _sizes(self, folder: Path, program: str) -> tuple[int, int]:
        """Flash and RAM."""
        report = self._execute(folder, [self.sizer, program], "could not be measured")
        text, data, zeroed = map(int, report.splitlines()[1].split()[:3])
        return text + data, data + zeroed

    def _build(self, folder: Path, *arguments: str) -> None:
        small = _SMALL if self.chip or sys.platform == "linux" else ()
        self._execute(folder, [*self.compiler, "-std=c99", *small, f"-I{RIG}", *arguments], "does not build")

    def _execute(self, folder: Path, command: Sequence[str], failure: str, given: bytes = b"") -> bytes:
        try:
            result = subprocess.run(
                command,
                cwd=folder,
                input=given,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise KoraError(f"on {self.name}, the C {failure}: no end after {_SECONDS} seconds") from None
        if result.returncode:
            lines = result.stdout.decode(errors="replace").splitlines()
            causes = (line for line in lines if re.search("error|undefined|overflow|region", line))
            cause = next(causes, f"{Path(command[0]).name} ended with status {result.returncode}")
            raise KoraError(f"on {self.name}, the C {failure}: {cause.strip()}")
        return result.stdout


def answers_in(output: bytes) -> bytes:
    lines = (digits[: len(digits) // 2 * 2] for digits in re.findall(rb"@([0-9a-f]*)", output))
    return bytes.fromhex(b"".join(lines).decode())


_HOST_COMPILER = next(filter(shutil.which, ("cc", "gcc", "clang")), "cc")

HOST = Machine("host", (_HOST_COMPILER,), "size", {_HOST_COMPILER: "gcc"}, builds=("-Os", "-O2"))
CORTEX_M = Machine(
    "cortex-m",
    ("arm-none-eabi-gcc", "-mcpu=cortex-m0plus", "-mthumb", "-DRIG_CORTEX_M"),
    "arm-none-eabi-size",
    {
        "arm-none-eabi-gcc": "gcc-arm-none-eabi libnewlib-arm-none-eabi",
        "arm-none-eabi-size": "binutils-arm-none-eabi",
        "qemu-system-arm": "qemu-system-arm",
    },
    linking=("-nostartfiles", f"-T{RIG / 'microbit.ld'}"),
    simulator=(
        "qemu-system-arm",
        "-M",
        "microbit",
        "-nodefaults",
        "-display",
        "none",
        "-semihosting",
        "-kernel",
    ),
    chip="nRF51822",
    flash=256 * 1024,
    ram=16 * 1024,
)
AVR = Machine(
    "avr",
    ("avr-gcc", "-mmcu=atmega328p"),
    "avr-size",
    {"avr-gcc": "gcc-avr avr-libc", "avr-size": "binutils-avr", "simavr": "simavr"},
    # Roomier than the chip, so that a misfit can be measured.
    linking=("-Wl,--defsym=__TEXT_REGION_LENGTH__=128k,--defsym=__DATA_REGION_LENGTH__=60k",),
    simulator=("simavr", "-m", "atmega328p", "-f", "16000000"),
    chip="ATmega328P",
    flash=32 * 1024,
    ram=2 * 1024,
)
MACHINES = {machine.name: machine for machine in (HOST, CORTEX_M, AVR)}
