"""Runs the benchmarks, each in a process of its own, and prints their tables as Markdown."""

import argparse
import subprocess
import sys
from pathlib import Path


def commands(suite, risk, recordings):
    """Each script's options. A script whose data was not given is left out."""
    found = {
        "accuracy": ["--suite", suite, "--reshuffle", "1", "--outside"],
        **{name: ["--suite", suite] for name in ("fitting", "search", "firmware", "sql")},
        "scorecards": sorted(risk.glob("*.csv")) if risk else [None],
        "signals": ["--recordings", recordings],
        "normal": ["--suite", suite, *(["--signals", recordings] if recordings else [])],
        **{name: [] for name in ("evidence", "patterns", "reading", "interfaces", "editing", "scaling")},
        "interrupts": [],
    }
    return {name: options for name, options in found.items() if None not in options}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path, metavar="DIR", help="the folder of the suite's tables")
    parser.add_argument("--risk", type=Path, metavar="DIR", help="the folder of the scorecards' tables")
    parser.add_argument("--recordings", type=Path, metavar="DIR", help="the folder of the recordings")
    parser.add_argument("--only", nargs="+", choices=commands(Path(), Path(), Path()))
    arguments = parser.parse_args(argv)
    for name, options in commands(arguments.suite, arguments.risk, arguments.recordings).items():
        if name in (arguments.only or [name]):
            print(f"\n## {name}", flush=True)
            subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *options], check=True)


if __name__ == "__main__":
    main()
