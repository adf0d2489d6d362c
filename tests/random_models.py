"""Seeded random models that use every type, condition and vote option, and rows that exercise them."""

import math
import random
from dataclasses import replace

import numpy as np

from kora_dsl import ir
from kora_dsl.ir.formulas import computed
from kora_dsl.ir.regions import domain, next_above, next_below, position, special_positions
from kora_dsl.language.parser import parse
from kora_dsl.language.printer import format_classifier
from kora_dsl.table.derive import with_computed
from kora_dsl.table.table import Table

PLAIN_NAMES = [f"f{number}" for number in range(12)]
AWKWARD_NAMES = [
    "len (cm)", "class", "int", "2x", "a*/b", "/*c", "вес", "age (years)", "age-years", "if", "not",
    "row", "score", "label", "select", "HIGH", "errno", "min", "input", "gap", "it's", 'say "hi"', "what??/",
    "back\\", "two\nlines", "</script>", "\u202eabc", "😀", "{{ x }}", "%s", "--", "_",
    "x" * 55 + "a", "x" * 55 + "b",
]  # fmt: skip
AWKWARD_TEXTS = [
    "a", "A", "yes", "no", "-1", "7", "01", "1", "abstain", "other", "missing", "None", "it's", 'a "b"', "*/",
    "??/", "c:\\", "two\nlines", "end\\\nnext", "</script>", "\u202eabc", "да", "😀",
    "<=50K", ">50K", "%d", "=1+1",
]  # fmt: skip
RANGES = [
    None,
    (0, 1023),
    (0, 100),
    (0, 200),
    (1, 255),
    (-128, 126),
    (-32767, 32767),
    (0, 65534),
    (-5, 70000),
]
FLOAT_CUTS = [
    "0",
    "-0.0",
    "36.7",
    "-36.7",
    "0.1",
    "1e-7",
    "2.5",
    "16777216",
    "1e30",
    "-1e-40",
    "3.4028234e38",
]
DOUBLE_CUTS = [*FLOAT_CUTS, "16777217", "0.30000000000000004", "-1e300", "1e-300"]
INFINITIES = ["inf", "-inf"]
UNLISTED = "never seen"
CONSTANTS = ["2", "3", "0", "0.1", "1e30", "1e-30", "46341", "2147483647"]


def random_model(seed, *, kinds=tuple(ir.Kind), awkward=True, name=None, full=False):
    """A checked model, as the parser gives it. With `awkward`, its names break careless generators.

    With `full`, it may have computed features, gap codes, special values, open nominals, words for reasons,
    an `always` that abstains, and a cut-off.
    """
    rng = random.Random(seed)
    texts = AWKWARD_TEXTS if awkward else [f"v{number}" for number in range(9)]
    pool = AWKWARD_NAMES if awkward else PLAIN_NAMES
    names = rng.sample(pool, rng.randint(1, 8))
    features = [_feature(rng, feature_name, rng.choice(kinds), texts) for feature_name in names]
    if full:
        features = [_with_options(rng, feature, texts) for feature in features]
        for computed_name in rng.sample([name for name in pool if name not in names], rng.randint(0, 3)):
            features += _computed(rng, computed_name, features)
    classes = tuple(rng.sample(texts, rng.choice([2, 2, 3, 5])))
    rule_names = iter(rng.sample([*texts, *(f"r{number}" for number in range(20))], 20))
    largest = rng.choice([2, 2, 15, 1000, 10**7])
    has_cutoff = full and len(classes) == 2 and rng.random() < 0.4
    scored = classes[1:] if has_cutoff else classes
    answers = (*classes, "" if "abstain" in classes else "abstain") if full else classes

    def conditions():
        return tuple(_condition(rng, rng.choice(features)) for _ in range(rng.choice([1, 1, 2, 2, 3])))

    def points():
        labels = rng.sample(scored, rng.randint(1, len(scored)))
        return tuple((label, rng.randint(-largest, largest)) for label in labels)

    model = ir.Classifier(
        name or f"m{seed}",
        "outcome",
        classes,
        format=ir.FORMAT,
        features=tuple(features),
        always=tuple(
            ir.Always(next(rule_names), conditions() + conditions(), rng.choice(answers))
            for _ in range(rng.choice([0, 0, 1, 2]))
        ),
        base=points() if rng.random() < 0.7 else (),
        rules=tuple(ir.Rule(next(rule_names), conditions(), points()) for _ in range(rng.randint(0, 12))),
        vote=_vote(rng, classes, largest),
    )
    if has_cutoff:
        cutoff = classes[1], rng.randint(-largest, largest)
        model = replace(model, vote=replace(model.vote, cutoff=cutoff, threshold=0, strongest=False, ties=()))
    return parse(format_classifier(model))


def random_table(model, seed, rows=100):
    """Valid rows for every feature: gaps, each cut and its neighbours, extremes, and unlisted categories."""
    rng = random.Random(seed)
    columns, unlisted = {}, {}
    for feature in (feature for feature in model.features if feature.formula is None):
        values = _telling_values(model, feature)
        gap_share = 0.04 if feature.required else 0.15
        cells = [math.nan if rng.random() < gap_share else rng.choice(values) for _ in range(rows)]
        is_wide = feature.kind in (ir.Kind.NUMBER, ir.Kind.INTEGER)
        columns[feature.name] = np.array(cells, np.float64 if is_wide else np.float32)
        if feature.kind is ir.Kind.NOMINAL:
            texts = [UNLISTED if cell == len(feature.values) else None for cell in cells]
            unlisted[feature.name] = np.array(texts, object)
    labels = np.array([rng.randrange(len(model.classes)) for _ in range(rows)], np.int32)
    return with_computed(model, Table(rows, columns, labels, unlisted=unlisted))


def rows_of(model, table):
    """The table as a user would pass it: one dict for each row, with None for a gap."""
    return [
        {f.name: _cell(f, float(table.columns[f.name][row])) for f in model.features if f.formula is None}
        for row in range(table.rows)
    ]


def _cell(feature, value):
    if math.isnan(value):
        return None
    if feature.kind in (ir.Kind.NOMINAL, ir.Kind.ORDINAL):
        return (*feature.values, UNLISTED)[int(value)]
    return {ir.Kind.INTEGER: int, ir.Kind.FLAG: bool}.get(feature.kind, float)(value)


def _telling_values(model, feature):
    low, high = domain(feature)
    if not feature.kind.is_numeric:
        return range(low, high + 1 + feature.is_closed)
    values = [low, high, 0.0, -0.0, 1.0]
    for condition in (c for rule in model.all_rules for c in rule.conditions if c.feature == feature.name):
        texts = [getattr(condition, part) for part in ("cut", "low", "high") if hasattr(condition, part)]
        for cut in (position(feature, text) for text in [*texts, *getattr(condition, "values", ())]):
            values += [cut, next_above(feature.kind, cut), next_below(feature.kind, cut)]
    is_integer = feature.kind is ir.Kind.INTEGER
    valid = [value for value in values if low <= value <= high and not (is_integer and value % 1)]
    return valid + special_positions(feature)


def _feature(rng, name, kind, texts):
    values = tuple(rng.sample(texts, rng.randint(2, 6))) if kind in (ir.Kind.NOMINAL, ir.Kind.ORDINAL) else ()
    bounds = rng.choice(RANGES) if kind is ir.Kind.INTEGER else None
    return ir.Feature(name, kind, values, bounds, required=rng.choice([None, None, False, True]))


def _with_options(rng, feature, texts):
    """No cut is ever one of these gap codes, since a rule may not test one."""
    if feature.kind.is_numeric:
        special = rng.choice([(), (), ("-7", "-8"), ("0",), ("99999",)])
        feature = replace(feature, special=special, missing=rng.choice([(), (), ("-12345", "n.a.")]))
    elif rng.random() < 0.3:
        feature = replace(feature, missing=("-99", "n.a."), open=feature.kind is ir.Kind.NOMINAL)
    return replace(feature, reason=rng.choice([None, None, "too high", rng.choice(texts)]))


def _computed(rng, name, features):
    """One feature, or none if there is nothing to compute it from."""
    known = {f.name: f for f in features if f.kind.is_numeric or f.kind is ir.Kind.FLAG}

    def formula(depth, may_be_constant=False):
        if may_be_constant and rng.random() < 0.3:
            return ir.Constant(rng.choice(CONSTANTS))
        if not depth or rng.random() < 0.15:
            return ir.Name(rng.choice(list(known)))
        operator = rng.choice(["+", "-", "*", "/", "+", "-", "*", "/", "neg", "abs", "min", "max"])
        operands = [formula(depth - 1)] + [formula(depth - 1, True)] * (operator not in ("neg", "abs"))
        return ir.Operation(operator, tuple(rng.sample(operands, len(operands))))

    if not known:
        return []
    feature = computed(name, formula(rng.randint(1, 3)), known)
    return [replace(feature, required=rng.choice([None, None, None, True]))]


def _cut(rng, feature):
    if feature.special and rng.random() < 0.3:
        return rng.choice(feature.special)
    if feature.kind is ir.Kind.FLAG:
        return rng.choice(["true", "false", "1", "no"])
    if not feature.kind.is_numeric:
        return rng.choice(feature.values)
    if feature.kind is ir.Kind.INTEGER:
        low, high = domain(feature)
        return str(
            rng.choice([low, high, low - 1, high + 1, 2.5, *(rng.randint(low, high) for _ in range(6))])
        )
    if rng.random() < 0.4:
        return f"{rng.uniform(-100, 100):.{rng.randint(1, 9)}g}"
    return rng.choice((DOUBLE_CUTS if feature.kind is ir.Kind.NUMBER else FLOAT_CUTS) + INFINITIES)


def _condition(rng, feature):
    forms = ["missing", "one of", "one of"] + [
        "bound",
        "bound",
        "bound",
        "interval",
    ] * feature.kind.is_ordered
    negated = rng.random() < 0.4
    match rng.choice(forms + ["flag"] * 4 * (feature.kind is ir.Kind.FLAG)):
        case "missing":
            return ir.IsMissing(feature.name, negated)
        case "flag":
            return ir.IsSet(feature.name, negated)
        case "one of":
            values = dict.fromkeys(_cut(rng, feature) for _ in range(rng.randint(1, 3)))
            return ir.OneOf(feature.name, tuple(values), negated)
        case "bound":
            return ir.Bound(feature.name, rng.choice(["<=", "<", ">", ">="]), _cut(rng, feature))
        case _:
            low, high = sorted((_cut(rng, feature) for _ in range(2)), key=lambda cut: position(feature, cut))
            return ir.Interval(feature.name, low, high, rng.random() < 0.5, rng.random() < 0.5, negated)


def _vote(rng, classes, largest):
    otherwise = rng.choice(["abstain", "best", "class"])
    has_scale = rng.random() < 0.5
    return ir.Vote(
        threshold=rng.choice([0, 0, 1, largest]),
        otherwise=otherwise,
        fallback=rng.choice(classes) if otherwise == "class" else None,
        ties=tuple(rng.sample(classes, rng.randint(0, len(classes)))),
        strongest=rng.random() < 0.3,
        scale=0.37 if has_scale else None,
        shift=((classes[0], 1.5),) if has_scale and rng.random() < 0.5 else (),
    )
