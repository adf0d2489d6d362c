"""Models of the shapes that random ones seldom take."""

import json
import random
from functools import cache

from tests.codegen.runners import case_of, model_of
from tests.random_models import RANGES


def scorecard(name="scorecard", feature_type="float32", classes=10, vote=""):
    """As weighted mining writes them: every feature required, and small points for most classes."""
    rng = random.Random(1)
    lines = [f"features {{ {', '.join(f'x{index}' for index in range(15))}: {feature_type} required }}", vote]
    lines.append("base " + ", ".join(f"k{code} {rng.randint(-30, 30):+}" for code in range(classes)))
    for index in range(30):
        named = rng.sample(range(classes), rng.randint(1, classes))
        points = ", ".join(f"k{code} {rng.randint(-15, 15):+}" for code in named)
        test = f"x{index % 15} {rng.choice(['<=', '>'])} {rng.uniform(-20, 90):.1f}"
        lines.append(f"rule r{index}: if {test} then {points}")
    return model_of("\n".join(lines), name, ", ".join(f"k{code}" for code in range(classes)))


def wide():
    """300 features, whose 300 rules can all fire at once, and a nominal of 300 values."""
    features = "\n".join(f"x{index}: float32" for index in range(300))
    towns = [f"t{index}" for index in range(300)]
    rules = "\n".join(f"rule r{index}: if x{index} is present then a +127" for index in range(300))
    return model_of(
        f"""features {{ {features}\ntown: nominal {{{", ".join(towns)}}} }}
        {rules}
        rule last: if town == t299 then b +38101
        rule most: if town in {{{", ".join(towns[::2])}}} then b +38100""",
        "wide",
    )


def long(rules=1600):
    rng = random.Random(2)
    lines = ["features { x, y: float32; n: integer 0..9999 }"]
    for index in range(rules):
        test = f"n {rng.choice(['<=', '>'])} {index} and {rng.choice('xy')} > {rng.randint(-9, 9) / 10}"
        lines.append(f"rule r{index}: if {test} then {rng.choice('ab')} +{rng.randint(1, 100)}")
    return model_of("\n".join(lines), "long")


def marked():
    return model_of(
        """data { missing "-999", "0.1", "?" }
        features { x: float32 required; y: number; n: integer 0..1000; c: nominal {u, v} }
        rule low: if x <= 0 and y <= 1 then a +1
        rule gaps: if y is missing and n is missing then b +3
        rule near: if x in [0.1, 0.2] and c != u then b +2""",
        "marked",
    )


def card():
    return model_of(
        """features {
          debt: integer 0..100 special {-7} reason "Too much debt"
          age: integer 0..150 required
          job: nominal {none, paid} required reason "No work"
        }
        rules scorecard { event bad; scaling 600 odds 50 double 20 }
        always old: if age > 120 then abstain
        rule high: if debt > 60 then bad +4
        rule unknown: if debt == -7 then bad +2
        rule young: if age <= 25 then bad +2
        rule idle: if job == none and age <= 65 then bad +3
        vote { cutoff bad 5; scale 0.6; shift bad 0.5 }""",
        "card",
        "good, bad",
    )


def computing():
    """Every kind of operation, on inputs that are also tested, required or special."""
    return model_of(
        """features {
          mass, height: float32 required special {-7}; d: number
          high, low: integer 0..300 missing {-1}; big: integer; f: flag required
          bmi = mass / (height * height) required
          pulse = max(high - low, -low)
          mixed = abs(d * 0.5 - big) / 3 + min(mass, f)
          square = big * big + 1
          unused = high + 1 required
        }
        always dead: if high < 8 then abstain
        rule r1: if bmi > 30 and pulse not in [20, 60] then b +3
        rule r2: if mixed > 0.1 and square is present then b -2, a +1
        rule r3: if mass == -7 and not f then b +1
        vote { scale 0.5; threshold 1; otherwise class b }""",
        "computing",
    )


def namesake():
    """Its class is called as it is, and its features as things of the generated code's own."""
    floats = [
        "count",
        "holds",
        "spam_float",
        "faults",
        "keys",
        "verdict",
        "scores",
        "kora_row",
        "top",
        "peak",
    ]
    nominals = ["sum", "tally", "vote", "read_1", "label_text", "risk", "reads", "key"]
    rules = [f'rule r{n}: if "{name}" > {n} then spam +{n + 1}' for n, name in enumerate(floats)]
    rules += [f'rule "{name}": if "{name}" == count then spam -2' for name in nominals]
    features = (
        f"{json.dumps(floats)[1:-1]}: float32; {json.dumps(nominals)[1:-1]}: nominal {{count, b}} required"
    )
    return model_of(
        "\n".join([f"features {{ {features} }}", *rules, "vote { scale 1 }"]), "spam", "ham, spam"
    )


def every_storage():
    """Each type of field that AVR can hold, under each kind of comparison."""
    types = ["float32", "integer", *(f"integer {low}..{high}" for low, high in filter(None, RANGES))]
    features = "; ".join(f"x{index}: {declared}" for index, declared in enumerate(types))
    tests = ["> 5", "<= 7", "== 9", "!= 11", "is missing"] * 2
    rules = (f"rule r{index}: if x{index} {test} and f then a +{index}" for index, test in enumerate(tests))
    return model_of("\n".join([f"features {{ {features}; f: flag }}", *rules]), "stored")


@cache
def special_cases():
    models = [
        scorecard(),
        scorecard("whole", "integer -100..1023", 7, "vote { otherwise best; ties k3, k1 }"),
        scorecard("strongest", "integer 0..200", 16, "vote { by strongest; otherwise class k2 }"),
        scorecard(
            "close", classes=14, vote="vote { threshold 3; ties k9, k2; scale 0.1; otherwise class k1 }"
        ),
        marked(),
        card(),
        computing(),
        namesake(),
        model_of("features { n: integer 0..1; big = n * 2147483647 }\nrule r: if big > 5 then a +1", "brim"),
        model_of("features { x: float32 }\nrule r: if x > 1 then a +1\nvote { scale 0 }", "flat"),
        model_of(
            """data { missing "-9" }
            features { c: nominal {u, unknown, v} missing {unknown}; o: ordinal {1 < "-9.0" < 2} required }
            rule r: if c != u then a +1
            rule s: if o > 1 then a +2""",
            "coded",
        ),
        every_storage(),
        model_of("features { x: float32 }", "ruleless"),
        model_of("features { x: float32 required; n: integer 0..9 required }\nbase b +1", "guarded"),
        model_of(
            """features { f: flag }
            rule up: if f then a +1000000000, b -1000000000
            vote { threshold 1000000000 }""",
            "extreme",
        ),
    ]
    return [case_of(model) for model in models]


@cache
def large_cases():
    crowded = scorecard("crowded", classes=300, vote="vote { otherwise best; ties k299, k7 }")
    return [case_of(wide(), 10), case_of(long(), 10), case_of(crowded, 10)]
