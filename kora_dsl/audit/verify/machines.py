"""Building C for the host and for two chips, and running it there or in a simulator."""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from ctypes.util import find_library
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kora_dsl.diagnostics import KoraError

RIG = Path(__file__).with_name("rig")

_SMALL = ("-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections")
_QEMU = ("qemu-system-arm", "-nodefaults", "-display", "none", "-semihosting")
_SECONDS = 600
_HOST_BATCH_ROWS = 20_000
_FLASH_SLACK = 64
"""For the padding after the rows."""
_KB = 1024
_LARGEST_AVR_ARRAY = 32_000
_CHIP_FLAGS = ("-mcpu=", "-mmcu=")
_HOST_COMPILER = next(filter(shutil.which, ("cc", "gcc", "clang")), "cc")


class Chip(NamedTuple):
    model: str
    """The simulator's name for it, or for its board."""
    name: str
    flash: int
    ram: int


@dataclass(frozen=True)
class Machine:
    name: str
    tools: str
    """What the names of its compiler and binary utilities start with."""
    compiler: tuple[str, ...]
    packages: dict[str, str]
    """Debian's package for each program."""
    variable_bytes: int
    """The most stack that one key or score takes."""
    builds: tuple[str, ...] = ("-Os",)
    linking: tuple[str, ...] = ()
    chips: dict[str, Chip] = field(default_factory=dict)
    """By the compiler's flag for it. The first is the default."""
    flags: tuple[str, ...] = ()
    """The user's. They come last, and so prevail."""

    @property
    def chip(self) -> str:
        """Empty for the host."""
        return self.chips[self._chip_flag].name if self.chips else ""

    @property
    def _chip_flag(self) -> str:
        default = next(iter(self.chips))
        return next((flag for flag in reversed(self.flags) if flag.startswith(_CHIP_FLAGS)), default)

    def with_flags(self, flags: Sequence[str]) -> Machine:
        machine = replace(self, flags=tuple(flags), builds=self.builds[:1] if flags else self.builds)
        if self.chips and machine._chip_flag not in self.chips:
            hint = f"it can run {', '.join(self.chips)}"
            raise KoraError(f"{self.name} has no simulator for {machine._chip_flag}", hint=hint)
        return machine

    def check_tools(self) -> None:
        absent = {program: package for program, package in self.packages.items() if not shutil.which(program)}
        if absent:
            raise KoraError(
                f"verifying on {self.name} needs {' and '.join(absent)}, not found on PATH",
                hint=f"on Debian or Ubuntu: apt install {' '.join(dict.fromkeys(absent.values()))}",
            )

    def flash_bytes(self, folder: Path, source: str, entry: str, options: Sequence[str] = ()) -> int | None:
        """Code and data, with the one function and all that it calls. Unknown on a host without GNU tools."""
        is_instrumented = any(flag.startswith(("-fsanitize", "-fstack-protector")) for flag in self.flags)
        if not self.chip and (sys.platform != "linux" or not shutil.which("size") or is_instrumented):
            return None
        bare = () if self.chip else ("-nostdlib", "-static", "-fno-stack-protector", "-Wl,--build-id=none")
        alone = ("-nostartfiles", "-fno-asynchronous-unwind-tables", f"-Wl,--entry={entry},-u,{entry}")
        self._build(folder, "-Os", *options, *bare, *alone, source, "-o", "alone.elf")
        return self._sizes(folder, "alone.elf")[0]

    def run(
        self, folder: Path, sources: Sequence[str], options: Sequence[str], rows: NDArray[np.void], stack: int
    ) -> Iterator[tuple[int, bytes]]:
        """Build the model's source and one that defines `RigRun`. Give each batch's size, and what it put."""
        objects = [f"part{number}.o" for number in range(len(sources))]
        for number, source in enumerate(sources):
            quiet = ["-w"] * bool(number)  # the user's warnings are for the model's code only
            self._build(folder, *options, *quiet, "-c", source, "-o", objects[number])
        self._link(folder, objects, options, bytes(4))
        batch_rows = self._rows_that_fit(folder, rows.itemsize, stack) if self.chip else _HOST_BATCH_ROWS
        for start in range(0, len(rows), batch_rows):
            batch = rows[start : start + batch_rows]
            stream = len(batch).to_bytes(4, "little") + batch.tobytes()
            if self.chip:
                self._link(folder, objects, options, stream)
            yield len(batch), answers_in(self.execute(folder, "program.elf", b"" if self.chip else stream))

    def execute(self, folder: Path, program: str, given: bytes = b"") -> bytes:
        """What a program that was built for this machine prints."""
        command = [str(folder / program)]
        if self.name == "cortex-m":
            command = [*_QEMU, "-M", self.chips[self._chip_flag].model, "-kernel", *command]
        elif self.name == "avr":
            if not (folder / "simulator").exists():
                library = f"-l:{name}" if (name := find_library("simavr")) else "-lsimavr"
                build = [_HOST_COMPILER, "-O1", str(RIG / "simulator.c"), library, "-o", "simulator"]
                self._execute(folder, build, "has no simulator")
            self._execute(folder, ["avr-objcopy", "-Obinary", program, "flash.bin"], "does not load")
            command = [str(folder / "simulator"), self.chips[self._chip_flag].model, "flash.bin"]
        return self._execute(folder, command, "failed when run", given)

    def _link(self, folder: Path, objects: Sequence[str], options: Sequence[str], stream: bytes) -> None:
        (folder / "rows.inc").write_text(",".join(map(str, stream)))
        rig = ["-w", "-iquote.", *self.linking, str(RIG / "rig.c")]
        self._build(folder, *options, *rig, *objects, "-o", "program.elf")

    def _rows_that_fit(self, folder: Path, row_bytes: int, stack: int) -> int:
        chip = self.chips[self._chip_flag]
        flash, ram = self._sizes(folder, "program.elf")
        flash += _FLASH_SLACK
        for memory, needed, present in (
            ("flash", flash + row_bytes, chip.flash),
            ("RAM", ram + stack, chip.ram),
        ):
            if needed > present:
                raise KoraError(
                    f"with the test program, the model needs {needed:,} bytes of {memory}, "
                    f"and the {chip.name} has {present:,}",
                    hint="lower the `budget`, declare fewer features, or verify on a larger machine",
                )
        room = min(chip.flash - flash, _LARGEST_AVR_ARRAY if self.name == "avr" else chip.flash)
        return room // max(1, row_bytes)

    def _sizes(self, folder: Path, program: str) -> tuple[int, int]:
        """Flash and RAM."""
        report = self._execute(folder, [f"{self.tools}size", program], "could not be measured")
        text, data, zeroed = map(int, report.splitlines()[1].split()[:3])
        return text + data, data + zeroed

    def _build(self, folder: Path, *arguments: str) -> None:
        small = _SMALL if self.chip or sys.platform == "linux" else ()
        chip = [self._chip_flag] if self.chips else []
        flags = [flag for flag in self.flags if not flag.startswith(_CHIP_FLAGS)]
        command = [*self.compiler, *chip, "-std=c99", *small, f"-I{RIG}", *arguments, *flags]
        self._execute(folder, command, "does not build")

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
            raise KoraError(f"on {self.name}, the C {failure}: {cause.strip().removeprefix('error: ')}")
        return result.stdout


def answers_in(output: bytes) -> bytes:
    lines = (digits[: len(digits) // 2 * 2] for digits in re.findall(rb"@([0-9a-f]*)", output))
    return bytes.fromhex(b"".join(lines).decode())


HOST = Machine(
    "host", "", (_HOST_COMPILER,), {_HOST_COMPILER: "gcc"}, variable_bytes=16, builds=("-Os", "-O2")
)
_MICROBIT = Chip("microbit", "nRF51822", 256 * _KB, 16 * _KB)
CORTEX_M = Machine(
    "cortex-m",
    "arm-none-eabi-",
    ("arm-none-eabi-gcc", "-mthumb", "-DRIG_CORTEX_M"),
    {
        "arm-none-eabi-gcc": "gcc-arm-none-eabi libnewlib-arm-none-eabi",
        "arm-none-eabi-size": "binutils-arm-none-eabi",
        "qemu-system-arm": "qemu-system-arm",
    },
    variable_bytes=8,
    linking=("-nostartfiles", f"-T{RIG / 'microbit.ld'}"),
    chips={
        "-mcpu=cortex-m0plus": _MICROBIT,
        "-mcpu=cortex-m0": _MICROBIT,
        "-mcpu=cortex-m3": Chip("mps2-an385", "MPS2 board", 1024 * _KB, 16 * _KB),
        "-mcpu=cortex-m4": Chip("mps2-an386", "MPS2 board", 1024 * _KB, 16 * _KB),
        "-mcpu=cortex-m7": Chip("mps2-an500", "MPS2 board", 1024 * _KB, 16 * _KB),
    },
)
AVR = Machine(
    "avr",
    "avr-",
    ("avr-gcc",),
    {"avr-gcc": "gcc-avr avr-libc", "avr-size": "binutils-avr", "simavr": "simavr", _HOST_COMPILER: "gcc"},
    variable_bytes=4,
    # Roomier than the chip, so that a misfit can be measured.
    linking=("-Wl,--defsym=__TEXT_REGION_LENGTH__=1024k,--defsym=__DATA_REGION_LENGTH__=60k",),
    chips={
        "-mmcu=atmega328p": Chip("atmega328p", "ATmega328P", 32 * _KB, 2 * _KB),
        "-mmcu=atmega1284p": Chip("atmega1284p", "ATmega1284P", 128 * _KB, 16 * _KB),
        "-mmcu=atmega2560": Chip("atmega2560", "ATmega2560", 256 * _KB, 8 * _KB),
    },
)
MACHINES = {machine.name: machine for machine in (HOST, CORTEX_M, AVR)}
