import re
import subprocess
import sys
from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from kora_dsl import vote
from kora_dsl.audit.lint import lint
from kora_dsl.ir import IsMissing
from kora_dsl.language.parser import parse
from tests.audit.small_models import EVERY_ROW, model_of, small_model

BOTH_WIN = "\nrule wa: if y > 7 then a +99\nrule wb: if y < -7 then b +99"


def messages(classifier):
    return [warning.message for warning in lint(classifier)]


def named(model, pattern):
    return {found[1] for message in messages(model) if (found := re.search(pattern, message))}


def rows_of(model, conditions):
    return vote.fires(conditions, model.feature_named, EVERY_ROW)


def shadowed_by_trial(model):
    taken = np.zeros(EVERY_ROW.rows, bool)
    for rule in model.always:
        rows = rows_of(model, rule.conditions)
        if rows.any() and taken[rows].all():
            yield rule.name
        taken |= rows


def duplicates_by_trial(model):
    for first, second in combinations(model.rules, 2):
        rows, same_class = rows_of(model, first.conditions), dict(first.points).keys() & dict(second.points)
        if same_class and rows.any() and (rows == rows_of(model, second.conditions)).all():
            yield second.name


def redundant_by_trial(model):
    for rule in model.all_rules:
        rows = rows_of(model, rule.conditions)
        for at, condition in enumerate(rule.conditions):
            others = rule.conditions[:at] + rule.conditions[at + 1 :]
            says_nothing = not isinstance(condition, IsMissing) and np.array_equal(
                rows_of(model, [condition]), rows_of(model, [IsMissing(condition.feature, negated=True)])
            )
            if rows.any() and (says_nothing or (others and (rows_of(model, others) == rows).all())):
                yield rule.name


def test_warnings_are_exactly_what_trying_every_row_shows():
    seen = Counter()
    for seed in range(350):
        model = small_model(seed)
        answers = set(vote.decide(model, EVERY_ROW).decisions.tolist())
        losers = {label for code, label in enumerate(model.classes) if code not in answers}
        expected = {
            r'"(\w+)" can never fire': {
                r.name for r in model.all_rules if not rows_of(model, r.conditions).any()
            },
            r'^always "(\w+)" .*shadowed': set(shadowed_by_trial(model)),
            r'^rule "(\w+)" is a duplicate': set(duplicates_by_trial(model)),
            r'redundant in \w+ "(\w+)"': set(redundant_by_trial(model)),
            r'"(\w+)" can never win': losers - {model.vote.fallback},
        }
        for pattern, names in expected.items():
            assert named(model, pattern) == names, (seed, pattern)
            seen[pattern] += bool(names)
    assert min(seen.values()) > 20


def test_a_warning_points_at_its_cause():
    (warning,) = lint(model_of("rule r: if x <= 5 and f and x <= 10 then a +1" + BOTH_WIN))
    assert warning.severity == "warning" and warning.hint
    assert warning.message == '`x <= 10` is redundant in rule "r": it follows from `x <= 5`'
    assert warning.span.source.text[warning.span.start :].startswith("x <= 10")


def test_several_earlier_rules_shadow_together_unless_a_gap_gets_past():
    halves = "always lo: if x <= 1 then a\nalways hi: if x > 1 then a\n"
    last = "always last: if f then b" + BOTH_WIN
    assert messages(model_of(halves + last)) == []
    assert messages(model_of(halves + "always gap: if x is missing and f then a\n" + last)) == [
        'always "last" is shadowed: the earlier "lo", "hi", "gap" together decide every row that it fires on'
    ]


@pytest.mark.parametrize(
    ("features", "conditions", "expected"),
    [
        ("", "x > 5 and x < 3", "can never fire"),
        ("", "x > 5 and x > 3", "redundant"),
        ("", "x and not x", "can never fire"),
        ("", "x == red and x == blue", "can never fire"),
        ("", "x == red and x is missing", "can never fire"),
        ("", "x > 5 and x < 6", None),
        ("", "x == 1 and x == 1.0", None),
        ("", "x == yes and x == true", None),
        ("", "x >= 1.00000001 and x <= 1", None),
        ("", "x > low and x < high", None),
        ("features { x: integer }", "x > 5 and x < 6", "can never fire"),
        ("features { x: float32 }", "x >= 1.00000001 and x <= 1", None),
        ("features { x: nominal }", "x == red and x != blue", "redundant"),
        ("features { x: nominal }", "x != red and x != blue", None),
    ],
)
def test_a_spec_is_judged_on_what_is_known_without_its_data(features, conditions, expected):
    found = messages(parse(f"classifier s\ntarget t {{a, b}}\n{features}\nrule r: if {conditions} then a\n"))
    assert [expected in message for message in found] == ([True] if expected else [])


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        ("p = a - b; q = (a - b)", '"q" has the same formula as "p"'),
        ("p = a / 0.0", '"p" divides by 0, so it is always missing'),
        ("p = a * 2; c: number input", '"c" is an input only, and no formula reads it'),
        ("p = a + b\n}\nrule r: if p > 18 then u\nvote {", 'rule "r" can never fire'),
    ],
)
def test_formulas_are_checked(features, expected):
    (found,) = messages(parse(f"classifier s\ntarget t\nfeatures {{ a, b: integer 0..9; {features} }}"))
    assert found.startswith(expected)


def test_faults_are_found_among_thousands_of_rules():
    lines = [f"always s{at}: if x < {at} then a" for at in range(3000)]
    lines += [f"rule r{at}: if y in ({at}, {at + 2}] and n > {at % 9} then b +1" for at in range(3000)]
    lines += [
        "always late: if x in (5, 2900] and f then b",
        "rule again: if n >= 1 and y in (9, 11] then b +2",
    ]
    model = model_of("\n".join(lines), classes="a, b, z")
    assert named(model, r'"(\w+)" (is|can)') == {"late", "again", "z"}


def test_check_prints_the_warnings_without_loading_numpy(tmp_path):
    path = tmp_path / "s.kora"
    path.write_text("classifier s\ntarget t\nrule r: if x > 5 and x < 3 then a\n")
    script = (
        "import sys; from kora_dsl.cli.main import main; main(sys.argv[1:]); print('numpy' in sys.modules)"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, "check", path], capture_output=True, text=True, check=True
    )
    assert result.stdout == "False\n"
    assert 'warning: rule "r" can never fire' in result.stderr and "s.kora:3:6" in result.stderr
