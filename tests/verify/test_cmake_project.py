"""The guide's CMake project builds, retrains when its inputs change, and fails on a worse model."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.codegen.runners import run

ROOT = Path(__file__).parents[2]
PROJECT = ROOT / "specs/pump_firmware"


def test_the_guide_shows_the_project_s_own_files():
    guide = (ROOT / "docs/gates.md").read_text(encoding="utf-8")
    assert (PROJECT / "CMakeLists.txt").read_text() in guide
    assert (
        next(line for line in (PROJECT / "pump.kora").read_text().splitlines() if "require" in line) in guide
    )


def test_it_retrains_and_gates(need, tmp_path, monkeypatch):
    for program in ("cmake", "make", "cc", "arm-none-eabi-gcc", "qemu-system-arm"):
        need(program)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{Path(sys.executable).parent}")
    project, build = shutil.copytree(PROJECT, tmp_path / "project"), tmp_path / "build"
    data = shutil.copytree(ROOT / "specs/data", tmp_path / "data") / "pump.csv"
    run("cmake", "-S", project, "-B", build)
    run("cmake", "--build", build)
    assert run(build / "firmware") == b"bearing\n"
    run("ctest", "--test-dir", build, "--output-on-failure")

    # A new column gives the labels away, and the limits tighten.
    header, *rows = data.read_text().splitlines()
    states = [row.split(",")[header.split(",").index("state")] for row in rows]
    data.write_text(
        "\n".join([f"{header},worn", *(f"{r},{s == 'bearing'}" for r, s in zip(rows, states, strict=True))])
    )
    spec = (project / "pump.kora").read_text().replace("features {", "features {\n  worn: flag")
    (project / "pump.kora").write_text(spec.replace(">= 88%", "> 100%").replace("<= 800", "<= 80"))
    rebuilt = subprocess.run(["cmake", "--build", build], capture_output=True, text=True)
    assert rebuilt.returncode and "an input that this firmware does not fill" in rebuilt.stderr
    gates = subprocess.run(
        ["ctest", "--test-dir", build, "--output-on-failure"], capture_output=True, text=True
    )
    assert gates.returncode and gates.stdout.count("MISSED") == 2
