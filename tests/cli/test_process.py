"""The program as a real process, in awkward surroundings."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

KORA = [sys.executable, "-m", "kora_dsl"]
CURB65 = Path(__file__).parents[2] / "specs" / "curb65.model.kora"

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses signals and resource limits")


def run(*arguments, environment=None, **options):
    return subprocess.run(
        [*KORA, *arguments], capture_output=True, env=os.environ | (environment or {}), **options
    )


@pytest.mark.parametrize(
    ("command", "stop"), [("train", "SIGINT"), ("evaluate", "SIGINT"), ("train", "SIGTERM")]
)
def test_a_signal_stops_a_vast_search_whose_size_was_stated(project, command, stop):
    table = np.random.default_rng(0).integers(0, 2, (200, 501))
    header = ",".join(["y", *(f"x{column}" for column in range(500))])
    np.savetxt("noise.csv", table, "%d", ",", header=header, comments="")
    Path("noise.kora").write_text('classifier noise; data "noise.csv"; target y; rules kora { length 5 }')
    # A shell makes its background jobs, and so their children, ignore SIGINT.
    options = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), "text": True}
    with subprocess.Popen([*KORA, command, "noise.kora"], stderr=subprocess.PIPE, **options) as process:
        try:
            before_progress = []
            while "% after" not in (line := process.stderr.readline()):
                assert line, before_progress
                before_progress.append(line)
            process.send_signal(signal.Signals[stop])
            assert process.wait(60) == 128 + signal.Signals[stop]
        finally:
            process.kill()
        assert "Traceback" not in process.stderr.read()
    assert "".join(before_progress).count("conjunctions") == 1
    assert not Path("generated").exists()


def test_a_full_disk_leaves_the_earlier_files(project, kora):
    import resource

    kora("compile", CURB65)
    before = {path: path.read_bytes() for path in Path("generated").iterdir()}
    Path("new.kora").write_text(CURB65.read_text().replace("65 then", "70 then"))
    result = run(
        "compile", "new.kora", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))
    )
    assert result.returncode == 1
    assert result.stderr.startswith(b"error: cannot write generated")
    assert {path: path.read_bytes() for path in Path("generated").iterdir()} == before


def test_any_locale_folder_hash_seed_and_thread_count_give_the_same_bytes(project, kora):
    text = Path("penguins.kora").read_text().replace("island:", 'остров from "island":')
    folder = Path("мои данные [1]")
    folder.mkdir()
    Path("data").rename(folder / "data")
    (folder / "p.kora").write_text(text, encoding="utf-8")
    printed = kora("train", folder / "p.kora", "--jobs", "1")[1]
    plain_c = {
        "LANG": "C",
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
        "PYTHONCOERCECLOCALE": "0",
        "PYTHONHASHSEED": "7",
    }
    result = run("train", folder / "p.kora", "--jobs", "3", "--out", folder, environment=plain_c)
    assert result.stdout.decode() == printed, result.stderr
    for path in Path("generated").iterdir():
        assert (folder / path.name).read_bytes() == path.read_bytes()


def test_a_closed_pipe_is_quiet(project):
    header = "confusion,urea_mmol_l,breaths_per_min,systolic_mmhg,diastolic_mmhg,age\n"
    Path("many.csv").write_text(header + "1,8,31,100,70,50\n" * 50_000)
    with subprocess.Popen(
        [*KORA, "predict", CURB65, "many.csv"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.readline() == b"prediction,margin,score_low,score_high\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize("arguments", [["check", "penguins.kora"], ["compile", CURB65]])
def test_check_and_compile_load_no_heavy_library(project, arguments):
    result = run(*arguments, environment={"PYTHONPROFILEIMPORTTIME": "1"}, text=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert imported & {"lark", "numpy", "numba", "duckdb", "rich"} == {"lark"}


@pytest.mark.parametrize("descriptor", [1, 2])
def test_a_closed_stream_sends_nothing_to_the_other(project, descriptor):
    result = run("compile", CURB65, preexec_fn=lambda: os.close(descriptor))
    assert (result.returncode, result.stdout) == (0, b"")
    assert b"Traceback" not in result.stderr
