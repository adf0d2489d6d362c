"""Cuts watch.csv from the smartwatch recordings in the `seglearn` package (pip install seglearn)."""

import csv
from pathlib import Path

from seglearn.datasets import load_watch

EXERCISES = ("pendulum", "abduction", "elevation", "inward", "outward", "trapezius", "row")
SUBJECTS, RIGHT_ARM, START, SAMPLES = 6, 1, 250, 384

data = load_watch()
with Path(__file__).with_name("watch.csv").open("w", newline="") as file:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["take", "subject", "exercise", "ax", "ay", "az", "wx", "wy", "wz"])
    takes = zip(data["subject"], data["y"], data["side"], data["X"], strict=True)
    chosen = sorted(
        (take for take in takes if take[0] <= SUBJECTS and take[2] == RIGHT_ARM), key=lambda t: t[:2]
    )
    for number, (subject, exercise, _, readings) in enumerate(chosen, 1):
        for sample in (
            (readings[START : START + SAMPLES] * 1000).round().astype(int)
        ):  # g to mg, and rad to mrad
            writer.writerow([number, subject, EXERCISES[exercise], *sample])
