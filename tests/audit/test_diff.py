import json
import random
from dataclasses import fields, make_dataclass, replace

import pytest

import kora_dsl
from kora_dsl import ir, vote
from kora_dsl.audit.diff.rules import compare_rules
from kora_dsl.audit.diff.settings import compare_settings
from kora_dsl.language.parser import parse
from kora_dsl.language.printer import format_classifier
from tests.audit.small_models import EVERY_ROW, model_of, small_model
from tests.random_models import random_model


def differences(old, new):
    rules = compare_rules(old, new)
    return [
        *(f"+ {rule.name}" for rule in rules.added),
        *(f"- {rule.name}" for rule in rules.removed),
        *(f"{m.old.name} > {m.new.name}: {'; '.join(m.differences)}" for m in rules.changed),
        *(str(change) for changes in compare_settings(old, new, rules).values() for change in changes),
    ]


def test_names_and_order_of_rules_and_conditions_mean_nothing():
    for seed in range(60):
        model = random_model(seed, full=True)
        shuffled = random.Random(seed).sample(model.rules, len(model.rules))
        rules = (
            replace(r, name=f"r{100 + at}", conditions=r.conditions[::-1], points=r.points[::-1])
            for at, r in enumerate(shuffled)
        )
        assert differences(model, replace(model, rules=tuple(rules))) == []


def test_a_rule_is_the_same_exactly_when_it_fires_on_the_same_rows():
    model, verdicts = small_model(0), set()
    rules = [replace(rule, points=(("a", 1),)) for seed in range(16) for rule in small_model(seed).rules]
    rows = {rule: vote.fires(rule.conditions, model.feature_named, EVERY_ROW).tobytes() for rule in rules}
    rules = [rule for rule in rules if any(rows[rule])]
    for old in rules:
        for new in rules:
            same = differences(replace(model, rules=(old,)), replace(model, rules=(new,))) == []
            assert same == (rows[old] == rows[new])
            verdicts.add((same, old.conditions == new.conditions))
    assert (True, False) in verdicts


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            "r1: if x in (1, 2] and n < 5 then a +1",
            "r7: if n <= 4 and x <= 2.0 and x > 1e0 then a +1, b +0",
            [],
        ),
        ("r1: if x > 1 then a +1", "r2: if x > 1 then a +3", ["r1 > r2: the points for a go from +1 to +3"]),
        ("r1: if x > 1 then a +1", "r1: if x >= 1 then a +1", ["r1 > r1: `x > 1` is now `x >= 1`"]),
        ("r1: if x > 1 then a +1", "r1: if y > 1 then b +1", ["+ r1", "- r1"]),
        ("r1: if x > 1 then a +1", "r2: if f and x > 1 then a +1", ["r1 > r2: it now also asks for `f`"]),
        ("r1: if x > 1 and f then a +1", "r2: if f then a +1", ["r1 > r2: it no longer asks for `x > 1`"]),
        (
            "r1: if c != u then a +1",
            "r1: if c in {v, w} then a +1",
            ["r1 > r1: `c != u` is now `c in {v, w}`"],
        ),
        (
            "r1: if x > 5 then a +1\nrule r2: if x > 10 then a +1",
            "r1: if x > 11 then a +1",
            ["- r1", "r2 > r1: `x > 10` is now `x > 11`"],
        ),
        (
            "fever: if x > 1 and f then a +1",
            "fever: if x > 2 then a +1",
            ["fever > fever: `x > 1` is now `x > 2`; it no longer asks for `f`"],
        ),
    ],
)
def test_rules_are_paired_by_meaning(old, new, expected):
    used = "\nrule all: if x > 0 and y > 0 and n > 0 and f and c == u then b +9"
    assert differences(model_of(f"rule {old}{used}"), model_of(f"rule {new}{used}")) == expected


ALWAYS = "always p: if x > 1 then a\n", "always q: if x > 0 then b\n"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("base a +1", "base a +2", "base points for a: was +1; now +2"),
        ("", "vote { threshold 2 }", "must exceed: was 0; now 2"),
        ("", "vote { otherwise class b }", "was abstain; now answer b"),
        ("", "vote { by strongest }", "was the sum of its rules; now its strongest rule"),
        ("", "vote { ties b }", "was a, b; now b, a"),
        ("".join(ALWAYS), "".join(ALWAYS[::-1]), "was p, q; now q, p"),
        (ALWAYS[0], ALWAYS[0].replace("then a", "then b"), "it answers b instead of a"),
        ("", "forbid x with y", "forbid: was none; now x with y"),
    ],
)
def test_each_change_around_the_rules_is_reported(old, new, expected):
    found, *more = differences(model_of(old), model_of(new))
    assert more == ["outputs: removed reasons"] * ("strongest" in new)
    assert expected in found


def test_a_new_always_that_outranks_an_old_one_changes_the_order():
    assert differences(model_of(ALWAYS[0]), model_of("".join(ALWAYS))) == ["+ q"]
    assert differences(model_of(ALWAYS[0]), model_of("".join(ALWAYS[::-1])))[1].endswith("was p; now q, p")


def test_a_changed_interface_leaves_the_rules_the_same():
    rule = "rule r1: if {} > 0.1 and n < 5 and c != u then a +1"
    old = model_of(rule.format("x"), "x: float32; n: integer 0..9; c: nominal {u, v}; gone: flag")
    features = 'n: integer 0..99 required; heat from "x": number; c: nominal {v, u, w}; fresh: flag'
    assert differences(old, model_of(rule.format("heat"), features, "a, z, b")) == [
        "n: was read, and may be missing; now required",
        "outputs: removed reasons",
        "classes: added z",
        "order of the classes, counted from 0: was b at 1; now b at 2",
        "features: removed gone",
        "features: added fresh",
        "order of the features, counted from 0: was n at 1, heat at 0; now n at 0, heat at 1",
        "name of a feature: was x; now heat",
        "type of heat: was float32; now number",
        "type of n: was integer 0..9; now integer 0..99",
        "categories of c: added w",
        "order of the categories of c, counted from 0: was v at 1, u at 0; now v at 0, u at 1",
    ]


def test_reordered_levels_change_a_rule_whose_words_are_the_same():
    old, new = (
        model_of("rule r1: if o > q then a +1", f"o: ordinal {{{o}}}") for o in ("p < q < r", "r < q < p")
    )
    assert "`o > q` holds on other values" in differences(old, new)[0]


def test_thousands_of_moved_cuts_pair_up():
    old, new = (
        model_of("\n".join(f"rule r{n}: if x > {n + by} then a +1" for n in range(2000))) for by in (0, 0.25)
    )
    changed = compare_rules(old, replace(new, rules=new.rules[::-1])).changed
    assert len(changed) == 2000 and all(match.old.name == match.new.name for match in changed)


OLD = model_of("rule r1: if x > 5 then b +1\nrule r2: if x < 3 then a +1", "x: number")
NEW = model_of(
    "rule r1: if x > 3 then b +1\nrule r2: if c == u then z +2", "c: nominal {u}; x: float32", "z, b, a"
)
ROWS = "x,c,t\n9,v,b\n4,v,b\n1,v,a\n9,u,z\n9,u,a\n"


@pytest.fixture
def diff(kora, tmp_path):
    def run(old, new, rows=None, *options):
        (tmp_path / "old.kora").write_text(format_classifier(old))
        (tmp_path / "new.kora").write_text(format_classifier(new))
        (tmp_path / "d.csv").write_text(rows or "")
        data = ["--data", tmp_path / "d.csv"] if rows else []
        return kora("diff", tmp_path / "old.kora", tmp_path / "new.kora", *data, *options)

    return run


def test_decisions_are_compared_by_label_across_different_classes_and_features(diff):
    decisions = json.loads(diff(OLD, NEW, ROWS, "--json")[1])["decisions"]
    assert [(row["row"], row["old"], row["new"], row["verdict"]) for row in decisions["changed"]] == [
        (2, None, "b", "better"),
        (3, "a", None, "worse"),
        (4, "b", "z", "better"),
        (5, "b", "z", "neither"),
    ]
    assert (decisions["better"], decisions["worse"], decisions["right"]) == (2, 1, {"old": 2, "new": 3})
    status, out, _ = diff(OLD, NEW, ROWS)
    assert (
        status == 0 and "changes on 4 of 5 rows" in out and "3 a (abstains) a worse" in " ".join(out.split())
    )


@pytest.mark.parametrize("rows", [ROWS.replace(",t", ",note"), ROWS.replace(",z", ",")])
def test_without_a_label_for_every_row_there_is_no_verdict(diff, rows):
    status, out, _ = diff(OLD, NEW, rows)
    assert status == 0 and "changes on 4 of 5 rows" in out and "no telling" in out and "worse" not in out


def test_a_long_list_of_rows_is_cut_short_unless_all_are_asked_for(diff):
    rows = "x,c\n" + "4,v\n" * 60
    assert "and 10 more" in diff(OLD, NEW, rows)[1]
    assert diff(OLD, NEW, rows, "--all")[1].count("(abstains)") == 60


def test_an_error_says_which_model_cannot_read_the_data(diff):
    status, out, err = diff(OLD, NEW, "x,t\n1,a\n")
    assert (status, out) == (1, "") and 'for the new model: no column "c"' in err


def test_a_model_equals_itself(diff):
    assert diff(OLD, OLD) == (
        0,
        "No difference: the two models mean the same, and give every row the same answer.\n",
        "",
    )


def test_a_hand_edit_and_training_rows_are_announced(diff):
    columns = {"x": [at + 0.5 for at in range(8)] * 5, "t": list("aaaabbbb") * 5}
    model = parse(str(kora_dsl.train(kora_dsl.parse("classifier m\ntarget t\nrules coral"), columns)))
    rows = "x,t\n" + "".join(f"{x},{label}\n" for x, label in zip(*columns.values(), strict=True))
    _, out, err = diff(model, replace(model, rules=model.rules[:1]), rows)
    assert "new.kora: this model was edited by hand" in err and "old.kora" not in err
    assert "These rows trained the old and the new model" in out and "20 worse" in out


PLAIN = """format 2
classifier m
target t {a, b}
features { x: number }
rule r: if x > 1 then a +1
"""
OTHER_VALUES = {
    "classes": ("b", "a"), "balance": True,
    "ignore": ("z",), "grades": ir.Quantiles(3), "method": ir.NormalMethod(), "forbid": (("x", "y"),),
    "monotone": (ir.Monotone("x", True, "a"),), "always": (ir.Always("s", (ir.IsMissing("x"),), "a"),),
    "base": (("a", 1),), "rules": (), "emit": ("c",), "trained": ir.Trained(5), "weight_kind": "counts",
    "signals": (ir.Feature("s", ir.Kind.INTEGER),), "window": ir.Window(4, 2), "kind": ir.Kind.FLOAT32,
    "requirements": (ir.Requirement("accuracy", None, ">=", ir.Amount(9, True)),), "bounds": (0, 9),
    "formula": ir.Constant("1"), "otherwise": "best", "fallback": "b", "ties": ("b",), "cutoff": ("a", 1),
    "recall": (("a", 9),), "cost": (("a", 9),), "shift": (("a", 9),), "values": ("u", "v"), "missing": ("9",),
    "special": ("9",), "columns": ("x", "t"), "threshold": 2, "scale": 2, "smooth": 2, "unfamiliar": 2,
    "required": False, "input_only": True, "open": True, "independent": True, "strongest": True,
}  # fmt: skip


def test_a_change_to_any_field_is_reported():
    model = parse(PLAIN)
    nominal = ir.Feature("c", ir.Kind.NOMINAL, ("u",), required=True)
    model = replace(model, features=(*model.features, nominal))

    def variants(part):
        for field in fields(part):
            if field.name not in ("format", "data", "vote", "features"):
                yield field.name, replace(part, **{field.name: OTHER_VALUES.get(field.name, "other")})

    changed = [
        *variants(model),
        *((name, replace(model, data=data)) for name, data in variants(model.data)),
        *((name, replace(model, vote=one)) for name, one in variants(model.vote)),
        *((name, replace(model, features=(model.features[0], one))) for name, one in variants(nominal)),
    ]
    assert [name for name, other in changed if not differences(model, other)] == []


def test_a_new_field_counts_as_deciding_until_it_is_classified():
    wider = make_dataclass("Wider", [("novel", int, 0)], bases=(ir.Vote,), frozen=True)
    old, new = (replace(parse(PLAIN), vote=wider(novel=value)) for value in (1, 2))
    assert list(map(str, compare_settings(old, new, compare_rules(old, new))["vote"])) == [
        "novel: was 1; now 2"
    ]


def test_a_changed_formula_changes_the_model_and_a_new_input_the_interface(diff):
    def computing(formula, name="z"):
        return model_of(f"rule r: if {name} > 1 then a +1", f"x, y, w: number; {name} = {formula}")

    assert differences(computing("x / y"), computing("(x) / y", "q")) == ["name of a feature: was z; now q"]
    assert differences(computing("x / y"), computing("y / x")) == ["formula of z: was x / y; now y / x"]
    for formula, statuses in {"x / y": (0, 0), "y / x": (0, 1), "x * 2": (0, 1), "x / w": (1, 1)}.items():
        results = [
            diff(computing("x / y"), computing(formula), None, "--fail-on", on) for on in ("interface", "any")
        ]
        assert tuple(status for status, _, _ in results) == statuses
    assert "inputs that the caller must supply: added w" in results[0][2]


def test_a_new_scaling_changes_the_model_and_a_lost_output_the_interface(diff):
    def card(scaling, scale):
        return model_of(
            f"rules scorecard {{ {scaling} }}\nrule r: if f then b +1\nvote {{ cutoff b 1; {scale} }}"
        )

    old = card("scaling 600 odds 50 double 20", "scale 1")
    rescaled = card("scaling 700 odds 50 double 20", "scale 1")
    assert [diff(old, rescaled, None, "--fail-on", on)[0] for on in ("interface", "any")] == [0, 1]
    status, _, err = diff(old, card("", ""), None, "--fail-on", "interface")
    assert status == 1 and "outputs: removed probabilities, scaled score" in err
    assert diff(card("", ""), old, None, "--fail-on", "interface")[0] == 0


def test_a_rule_that_abstains_differs_from_one_that_answers_a_class_of_that_name():
    old, new = (
        model_of("always s: if f then abstain", classes=classes) for classes in ("a, b", "a, b, abstain")
    )
    assert differences(old, new)[0] == "s > s: it answers abstain instead of nothing"


def test_a_score_that_counts_towards_the_other_class_changes_the_interface(diff):
    old, new = (model_of(f"rule r: if f then {label} +1") for label in "ab")
    status, _, err = diff(old, new, None, "--fail-on", "interface")
    assert status == 1 and "count towards: was a; now b" in err
