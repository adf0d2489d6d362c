"""The definition of `rules kora`, written as plainly as possible: list everything, then choose."""

from fractions import Fraction
from itertools import combinations, pairwise

import numpy as np

from kora_dsl.ir import Bound, Interval, IsMissing, IsSet, Kind, OneOf
from kora_dsl.ir.regions import box_of, domain, region_of
from kora_dsl.mining.kora import conditions as listing
from kora_dsl.vote import fires


def conditions_of(feature, cuts, column, coding):
    name = feature.name
    above, below = ([Bound(name, operator, cut) for cut in cuts] for operator in (">", "<="))
    if feature.kind is Kind.FLAG:
        listed = [IsSet(name), IsSet(name, negated=True)]
    elif feature.kind is Kind.NOMINAL:
        listed = [OneOf(name, (value,), negated) for negated in (False, True) for value in feature.values]
    elif coding == "thresholds":
        listed = above + below
    else:
        inside, outside = ([Interval(name, *ends, negated=no) for ends in pairwise(cuts)] for no in (0, 1))
        listed = list(dict.fromkeys(below[:1] + inside + above[-1:] + above[:1] + outside + below[-1:]))
    return listed + [IsMissing(name)] * bool(np.isnan(column).any())


def is_allowed(conjunction, label, spec):
    regions = [(c.feature, region_of(c, spec.feature_named[c.feature])) for c in conjunction]
    for (name, region), (other_name, other) in combinations(regions, 2):
        if name == other_name and (
            spec.method.select == "all" or region.within(other) or other.within(region)
        ):
            return False
        if (name, other_name) in spec.forbid or (other_name, name) in spec.forbid:
            return False
    for trend in spec.monotone:
        lowest, highest = domain(spec.feature_named[trend.feature])
        for ranges in (region.ranges for name, region in regions if name == trend.feature and region.ranges):
            rising = trend.increasing == (trend.label == label)
            if len(ranges) > 1 or (ranges[0][1] != highest if rising else ranges[0][0] != lowest):
                return False
    return True


def mined_rules(task, cuts):
    """Each mined rule as (label, conditions), in the model's order. Weights are taken as typed."""
    spec, table = task.spec, task.table
    method = spec.method
    weights = [1] * table.rows if task.weights is None else [Fraction(str(w)) for w in task.weights]

    def rows_of(conditions):
        return frozenset(np.flatnonzero(fires(conditions, spec.feature_named, table)).tolist())

    def weight(rows):
        return sum(weights[row] for row in rows)

    holds = {
        condition: rows_of([condition])
        for f in spec.features
        for condition in conditions_of(f, cuts.get(f.name, ()), table.columns[f.name], method.coding)
    }
    many = {f.name for f in spec.features if f.kind is Kind.NOMINAL and len(f.values) > listing.MANY_VALUES}
    order = sorted(holds, key=lambda condition: condition.feature in many and condition.negated)
    everything = [
        (conjunction, frozenset.intersection(*map(holds.get, conjunction)))
        for length in range(method.length[0], method.length[1] + 1)
        for conjunction in combinations(order, length)
    ]
    written = [box_of(rule.conditions, spec.feature_named) for rule in spec.rules]
    rules = []
    for code, label in enumerate(spec.classes):
        own = frozenset(np.flatnonzero(task.labels == code).tolist())
        support, errors = thresholds(method, weight(own), sum(weights) - weight(own))
        sufficient = [
            (conjunction, rows & own, weight(rows - own))
            for conjunction, rows in everything
            if rows & own and weight(rows - own) <= errors and weight(rows & own) >= support
            if is_allowed(conjunction, label, spec)
        ]
        if method.select == "all":
            chosen = [c for c, _, _ in sufficient if box_of(c, spec.feature_named) not in written]
        else:
            given = [(rows_of(rule.conditions), dict(rule.points).get(label, 0)) for rule in spec.rules]
            superiors = [rows for rows, _ in given if weight(rows - own) <= errors]
            superiors += [rows_of(rule.conditions) for rule in spec.always]
            fresh = [entry for entry in sufficient if not any(entry[1] <= rows for rows in superiors)]
            covering = [rows for rows, points in given if points is None or points > 0]
            covering += [rows_of(rule.conditions) for rule in spec.always if rule.label == label]
            chosen = even_cover(without_subordinates(fresh), covering, method.per_class, weight)
        rules += [(label, conjunction) for conjunction in chosen]
    return rules


def thresholds(method, own, foreign):
    def amount(setting, total):
        return Fraction(str(setting.value)) * (Fraction(total) / 100 if setting.percent else 1)

    is_any_row = method.support.value == 1 and not method.support.percent
    support = 0 if is_any_row else amount(method.support, own)
    if method.errors is not None:
        return support, amount(method.errors, foreign)
    return support, 0 if method.select == "all" else min(Fraction(foreign) / 50, Fraction(own) / 10)


def without_subordinates(sufficient):
    """The sort is stable, so among equals in errors the list's order decides: shorter, then earlier."""
    best = {}
    for entry in sorted(sufficient, key=lambda entry: entry[2]):
        best.setdefault(entry[1], entry)
    return [entry for rows, entry in best.items() if not any(rows < other for other in best)]


def even_cover(candidates, covering, per_class, weight):
    covering, chosen = list(covering), []

    def gain(entry):
        times = {row: sum(row in rows for rows in covering) for row in entry[1]}
        return [weight(row for row in times if times[row] == level) for level in range(len(covering) + 1)]

    while candidates and len(chosen) < per_class:
        best = max(candidates, key=gain)
        candidates.remove(best)
        covering.append(best[1])
        chosen.append(best[0])
    return chosen
