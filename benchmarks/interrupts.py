"""Sends Ctrl-C or SIGTERM to each command and to the estimator at random moments. A fault gives status 1.

A run must end soon, with no crash or traceback, and leave either all of the earlier files or all of the new.
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import made_up_table, print_table, run_command

KORA = [sys.executable, "-m", "kora_dsl"]
SPECS = {
    "weighted": "rules weighted { budget 300 }",
    "scorecard": "rules scorecard { budget 10 }",
    "kora": "rules kora { length 1..4 }; vote { unfamiliar 1% }",
    "coral": "rules coral { coverings 3 }",
    "normal": "rules normal { normal k0 }",
    "signals": "signals { x0, x1: integer -9000..9000 }; window { length 32; hop 16 }",
}
NOTEBOOK = """
import pandas, kora_dsl
table = pandas.read_csv("rows.csv")
labels, estimator = table.pop("y"), kora_dsl.KoraClassifier(budget=300)
try:
    print(flush=True)
    estimator.fit(table, labels).predict(table)
    __import__("signal").signal(2, 1)  # the work is done, so ignore a signal that comes later
except KeyboardInterrupt:
    assert len(estimator.fit(table[:200], labels[:200]).predict(table)) == len(table)
"""
MODEL = "out/m.model.kora"
CASES = {
    **{f"train {name}": [*KORA, "train", f"{name}.kora", "--out", "out"] for name in SPECS},
    "train, compiling the kernels": [*KORA, "train", "coral.kora", "--out", "out", "--jobs", "1"],
    "evaluate": [*KORA, "evaluate", "weighted.kora"],
    "predict": [*KORA, "predict", MODEL, "rows.csv"],
    "report": [*KORA, "report", MODEL, "rows.csv", "--out", "out/report.html"],
    "refit": [*KORA, "refit", MODEL, "rows.csv", "--out", "out/refit"],
    "compile": [*KORA, "compile", MODEL, "--emit", "c-compact,sql", "--out", "out"],
    "verify": [*KORA, "verify", MODEL],
    "drift": [*KORA, "drift", MODEL, "rows.csv"],
    "diff": [*KORA, "diff", MODEL, MODEL],
    "explain": [*KORA, "explain", MODEL, "rows.csv", "--row", "1"],
    "init": [*KORA, "init", "rows.csv", "--target", "y"],
    "estimator": [sys.executable, "-c", NOTEBOOK],
}
PATIENCE = 20


def prepare():
    pd.DataFrame(made_up_table(6_000, numeric=12, nominal=3)).to_csv("rows.csv", index=False)
    labels = np.arange(60_000) // 5000 % 2
    samples = (np.random.default_rng(0).normal(size=(2, len(labels))) * (500 + 50 * labels)).astype(int)
    pd.DataFrame({"x0": samples[0], "x1": samples[1], "y": labels}).to_csv("samples.csv", index=False)
    for name, statements in {"earlier": "rules weighted { budget 10 }", **SPECS}.items():
        data = "samples.csv" if name == "signals" else "rows.csv"
        Path(f"{name}.kora").write_text(f'classifier m; data "{data}"; target y; emit c; {statements}\n')
    run_command(*KORA, "train", "earlier.kora", "--out", "earlier")


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def run(name, stop=None, delay=None):
    """The exit status, the standard error, the files, and the seconds from the signal or else the start."""
    shutil.rmtree("out", ignore_errors=True)
    shutil.copytree("earlier", "out")
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            CASES[name],
            stdout=subprocess.PIPE if name == "estimator" else subprocess.DEVNULL,
            stderr=errors,
            env=os.environ | ({"NUMBA_CACHE_DIR": cache} if "compiling" in name else {}),
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
        )
        if process.stdout:
            process.stdout.readline()
        if stop:
            time.sleep(delay)
            process.send_signal(stop)
        start = time.perf_counter()
        try:
            process.communicate(timeout=stop and PATIENCE)
        except subprocess.TimeoutExpired:
            process.kill()
            process.communicate()
        errors.seek(0)
        return process.returncode, errors.read(), files_in("out"), time.perf_counter() - start


def trials(names, count, faults):
    draw, earlier = random.Random(0), files_in("earlier")
    for name in names:
        status, errors, later, seconds = run(name)
        if "compiling" not in name and "compiling" in errors:
            status, errors, later, seconds = run(name)
        if status:
            raise SystemExit(f"{name} fails when left alone:\n{errors}")
        stopped, waits, before = 0, [], len(faults)
        for _ in range(count):
            stop = draw.choice([signal.SIGINT, signal.SIGTERM])
            status, errors, files, wait = run(name, stop, draw.uniform(0, seconds))
            is_clean = status in (0, 128 + stop, -stop) and "Traceback" not in errors
            # Python itself answers a signal that comes before the program has started.
            is_early = name != "estimator" and "in run_program" not in errors and status in (1, -stop)
            if not (is_clean or (is_early and "KeyboardInterrupt" in errors)) or files not in (
                earlier,
                later,
            ):
                faults.append(
                    f"{name}, {stop.name}: status {status}, files {list(map(str, files))}\n{errors}"
                )
                print(faults[-1], file=sys.stderr)
            stopped += status != 0
            waits.append(wait)
        yield name, count, stopped, len(faults) - before, f"{max(waits):.2f} s"


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", type=int, default=12, help="signals for each case")
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    arguments, faults = parser.parse_args(argv), []
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        prepare()
        header = "Case", "Signals", "Ended by the signal", "Faults", "Longest wait"
        print_table("Interrupts", header, trials(arguments.only, arguments.each, faults))
    if faults:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
