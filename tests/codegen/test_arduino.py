"""The sensor example, from its spec to a sketch that runs on a simulated Uno."""

import shutil
import sys
from pathlib import Path

from kora_dsl.audit.verify.machines import AVR
from tests.codegen.runners import run

SPECS = Path(__file__).parents[2] / "specs"
ARDUINO = Path("/usr/share/arduino/hardware/arduino/avr")
CORE_FILES = (
    "wiring.c wiring_analog.c wiring_digital.c hooks.c HardwareSerial.cpp HardwareSerial0.cpp Print.cpp"
)

# In place of the core's own, so that the simulation ends.
MAIN = """
#include <Arduino.h>
#include <avr/sleep.h>
void setup(), loop();
int main() { init(); setup(); loop(); Serial.flush(); cli(); sleep_mode(); }
"""


def test_the_synthetic_data_is_what_its_script_makes(tmp_path):
    run(sys.executable, shutil.copy(SPECS / "data/make_pump.py", tmp_path))
    assert (tmp_path / "pump.csv").read_bytes() == (SPECS / "data/pump.csv").read_bytes()


def test_the_sketch_builds_and_reports_dead_sensors(kora, need, tmp_path):
    core = ARDUINO / "cores/arduino"
    if not core.is_dir():
        need("arduino-core-avr")  # not a program, so this skips or fails, with the package's name
    assert kora("train", SPECS / "pump.kora", "--out", tmp_path, "--jobs", 1)[0] == 0
    (tmp_path / "main.cpp").write_text(MAIN)
    build = [need("avr-gcc"), "-mmcu=atmega328p", "-DF_CPU=16000000L", "-DARDUINO=10807", "-Os", "-I."]
    build += ["-ffunction-sections", "-fdata-sections", f"-I{core}", f"-I{ARDUINO}/variants/standard"]
    strict = ["-Wall", "-Wextra", "-Werror", "-c"]
    sketch = ["-std=gnu++11", "-include", "Arduino.h", "-xc++", SPECS / "pump_monitor/pump_monitor.ino"]
    run(*build, *strict, *sketch, "-o", "sketch.o", cwd=tmp_path)
    run(*build, *strict, "-std=gnu11", "pump.c", cwd=tmp_path)
    run(
        *build,
        *strict,
        "-std=gnu++11",
        "-include",
        "Arduino.h",
        "-xc++",
        "-fsyntax-only",
        "pump.c",
        cwd=tmp_path,
    )
    sources = ["main.cpp", *(core / name for name in CORE_FILES.split())]
    linking = ["-std=gnu++11", "-Wl,--gc-sections", "sketch.o", "pump.o", "-o", "sketch.elf"]
    run(*build, *sources, *linking, cwd=tmp_path)

    need("simavr")
    assert b"no answer: check the sensors" in AVR.execute(tmp_path, "sketch.elf")  # no pin is wired
