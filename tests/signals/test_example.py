"""The smartwatch example, from its spec to a sketch that runs on a simulated Uno."""

import json

from kora_dsl.audit.verify.machines import AVR
from tests.codegen.runners import run
from tests.codegen.test_arduino import ARDUINO, CORE_FILES, SPECS

# In place of the core's own, so that the simulation ends.
MAIN = """
#include <Arduino.h>
#include <avr/sleep.h>
void setup(), loop();
int main() { init(); setup(); for (int n = 0; n < 128; n++) loop(); Serial.flush(); cli(); sleep_mode(); }
"""


def test_the_example_verifies_and_its_sketch_reports_a_missing_sensor(kora, need, tmp_path):
    core, wire = ARDUINO / "cores/arduino", ARDUINO / "libraries/Wire/src"
    if not core.is_dir():
        need("arduino-core-avr")  # not a program, so this skips or fails, with the package's name
    assert kora("train", SPECS / "exercise.kora", "--out", tmp_path, "--jobs", 1)[0] == 0
    status, printed, _ = kora(
        "verify", tmp_path / "exercise.model.kora", "--data", SPECS / "data/watch.csv", "--json"
    )
    assert status == 0 and json.loads(printed)["results"][0]["rows"] > 42 * 5

    (tmp_path / "main.cpp").write_text(MAIN)
    build = [need("avr-gcc"), "-mmcu=atmega328p", "-DF_CPU=16000000L", "-DARDUINO=10807", "-Os", "-I."]
    build += [
        "-ffunction-sections",
        "-fdata-sections",
        f"-I{core}",
        f"-I{wire}",
        f"-I{ARDUINO}/variants/standard",
    ]
    strict = ["-Wall", "-Wextra", "-Werror", "-c"]
    sketch = ["-std=gnu++11", "-include", "Arduino.h", "-xc++", SPECS / "exercise_watch/exercise_watch.ino"]
    run(*build, *strict, *sketch, "-o", "sketch.o", cwd=tmp_path)
    run(*build, "-std=gnu11", "-c", "exercise.c", wire / "utility/twi.c", cwd=tmp_path)
    sources = ["main.cpp", wire / "Wire.cpp", *(core / name for name in [*CORE_FILES.split(), "WMath.cpp"])]
    linking = ["-std=gnu++11", "-Wl,--gc-sections", "sketch.o", "exercise.o", "twi.o", "-o", "sketch.elf"]
    run(*build, *sources, *linking, cwd=tmp_path)

    need("simavr")
    assert AVR.execute(tmp_path, "sketch.elf").split() == [b"no", b"answer"]
