"""Runs every benchmark, each in a process of its own, and prints their tables as Markdown."""

import argparse
import subprocess
import sys
from pathlib import Path

READS_SUITE = {
    "accuracy": ["--reshuffle", "1", "--outside"],
    "search": [],
    "fitting": [],
    "firmware": [],
    "sql": [],
}
NAMES = [*READS_SUITE, "interfaces", "scaling"]


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--suite", type=Path, required=True, metavar="DIR", help="the folder of the suite's tables"
    )
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    arguments = parser.parse_args(argv)
    for name in arguments.only:
        print(f"\n## {name}", flush=True)
        options = ["--suite", arguments.suite, *READS_SUITE[name]] if name in READS_SUITE else []
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *options], check=True)


if __name__ == "__main__":
    main()
