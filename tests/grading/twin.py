"""Grading as `docs/grading.md` words it, with no thought for speed. A row is (value, label, weight)."""

from itertools import pairwise
from math import log

TIE = 1e-12


def weight(rows, label=None):
    return sum(row[2] for row in rows if label in (None, row[1]))


def splits(rows):
    """Every way to part the rows between two different values, from the left."""
    for value in sorted({row[0] for row in rows})[:-1]:
        yield [row for row in rows if row[0] <= value], [row for row in rows if row[0] > value]


def equal_counts(rows, count):
    options = list(splits(rows))
    if count == 1 or not options:
        return [rows]
    options = options[: max(1, len(options) - count + 2)]
    left, right = min(reversed(options), key=lambda split: abs(weight(split[0]) * count - weight(rows)))
    return [left, *equal_counts(right, count - 1)]


def bayesian_entropy(grades, class_count):
    rows = [row for grade in grades for row in grade]
    totals = [weight(rows, label) for label in range(class_count)]
    entropy = 0
    for grade in grades:
        joint = [
            (weight(grade, label) + 1) / (total + len(grades)) * (total + 1) / (sum(totals) + class_count)
            for label, total in enumerate(totals)
        ]
        entropy -= sum(share * log(share / sum(joint)) for share in joint)
    return entropy


def plain_entropy(grades):
    return -sum(
        weight(grade, label) * log(weight(grade, label) / weight(grade))
        for grade in grades
        for label in {row[1] for row in grade}
    ) / sum(map(weight, grades))


def first_least(options, measure):
    values = [measure(option) for option in options]
    return next(option for option, value in zip(options, values, strict=True) if value <= min(values) + TIE)


def extremal(rows, class_count, start, loss):
    def information(grades):
        return bayesian_entropy([rows], class_count) - bayesian_entropy(grades, class_count)

    path = [equal_counts(rows, start)]
    while len(last := path[-1]) > 1:
        merges = [[*last[:at], last[at] + last[at + 1], *last[at + 2 :]] for at in range(len(last) - 1)]
        path.append(first_least(merges, lambda grades: bayesian_entropy(grades, class_count)))
    price = max(1, (class_count - 1) / 2) * log(weight(rows)) / weight(rows)
    if not any(information(grades) > (len(grades) - 1) * price for grades in path[:-1]):
        return separated(rows, start)
    chosen = best = first_least(path[::-1], lambda grades: -information(grades))
    for grades in path[path.index(best) + 1 :]:
        if information(grades) < (1 - loss) * information(best) - TIE:
            break
        chosen = grades
    chosen = list(chosen)
    for at in range(len(chosen) - 1):
        chosen[at : at + 2] = first_least(list(splits(chosen[at] + chosen[at + 1])), plain_entropy)
    return chosen if len(chosen) > 1 else separated(rows, start)


def separated(rows, count):
    for left, right in splits(rows) if count > 1 else ():
        if not {row[1] for row in left} & {row[1] for row in right}:
            return [left, *separated(right, count - 1)]
    return [rows]


def boundaries(grades):
    return [(max(left)[0], min(right)[0]) for left, right in pairwise(grades)]
