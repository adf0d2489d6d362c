"""Writes loans.csv: synthetic loans, for the scorecard example. No row is a real person's."""

import csv
import math
import random
from pathlib import Path

LOANS = 3000
NO_HISTORY = -8  # in place of a count of late payments
HOUSING = {"owner": -0.5, "renter": 0.2, "other": 0.4}  # what each adds to the log odds of a bad loan


def loan(rng):
    income = round(rng.lognormvariate(10.6, 0.45), -2)
    debt = round(income * rng.betavariate(2, 5), -2)
    card_use = min(100, round(100 * rng.betavariate(1.2, 2)))
    years = None if rng.random() < 0.08 else min(40, int(rng.expovariate(1 / 6)))
    late = NO_HISTORY if rng.random() < 0.12 else min(20, int(rng.expovariate(1 / 1.3)))
    housing = rng.choices(list(HOUSING), [4, 5, 1])[0]
    log_odds = -3.9 + 3.5 * debt / income + 0.025 * card_use + HOUSING[housing]
    log_odds += 0.7 if years is None else -0.08 * min(years, 10)
    log_odds += 1.0 if late == NO_HISTORY else 0.5 * min(late, 4)
    outcome = "bad" if rng.random() < 1 / (1 + math.exp(-log_odds)) else "good"
    return int(income), int(debt), card_use, years, late, housing, rng.choice(["north", "south"]), outcome


def main():
    rng = random.Random(0)
    with Path(__file__).with_name("loans.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        names = "loan income debt card_use years_in_job late_payments housing region outcome"
        writer.writerow(names.split())
        writer.writerows([f"L{number:04}", *loan(rng)] for number in range(1, LOANS + 1))


if __name__ == "__main__":
    main()
