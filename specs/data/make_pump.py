"""Writes pump.csv: synthetic readings of an imaginary pump, for the sensor example. Nothing was measured."""

import csv
import random
from pathlib import Path

PUMPS, READINGS = 30, 20


def reading(rng, state, mounting):
    """An unbalanced rotor shakes steadily. A worn bearing knocks, so its peaks stand out, and it runs hot."""
    speed = rng.choice(["low", "high"])
    level = (40 if speed == "low" else 70) * mounting * rng.lognormvariate(0, 0.12)
    if state == "imbalance":
        level *= rng.uniform(1.5, 2.6)
    crest = rng.gauss(3.4, 0.7) if state == "bearing" else rng.gauss(1.9, 0.3)
    temp = rng.gauss(42 if speed == "low" else 50, 5) + (rng.uniform(4, 22) if state == "bearing" else 0)
    return speed, round(level), round(max(crest, 1), 2), round(temp, 1)


def main():
    rng = random.Random(0)
    with Path(__file__).with_name("pump.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["pump", "speed", "level", "crest", "temp", "state"])
        for pump in range(1, PUMPS + 1):
            mounting = rng.uniform(0.85, 1.15)
            for state in rng.choices(["ok", "imbalance", "bearing"], [3, 1, 1], k=READINGS):
                writer.writerow([f"P{pump:02}", *reading(rng, state, mounting), state])


if __name__ == "__main__":
    main()
