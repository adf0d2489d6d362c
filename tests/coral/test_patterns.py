"""What CORAL finds, what it refuses to find, and what it says."""

from contextlib import contextmanager

import numpy as np
import pytest
from sklearn.datasets import load_iris

import kora_dsl
from kora_dsl import vote
from kora_dsl.ir.informative import informative_features, unused_features
from kora_dsl.language.printer import format_conditions
from kora_dsl.mining.coral.miner import best_coverage
from kora_dsl.mining.fitting import make_task
from kora_dsl.runner import Runner
from tests.coral.tables import MIXED, Notices, flags, labelled, mixed_table, read, train


def rules_for(model, label="b"):
    return [format_conditions(rule.conditions) for rule in model.rules if rule.points[0][0] == label]


CODES = np.arange(600) % 6
LEVELS = "features { v: ordinal {a < b < c < d < e < f} }"


@pytest.mark.parametrize(
    ("column", "body", "positive", "expected"),
    [
        (CODES, "features { v: integer }", [2, 3], "v in (1, 3]"),
        (np.array(list("abcdef"))[CODES], LEVELS, [2, 3], "v in (b, d]"),
        (np.array(list("abcdef"))[CODES], LEVELS, [2], "v == c"),
        (np.array(list("abcdef"))[CODES], "", [1, 4], "v in {b, e}"),
        (np.array(list("abcdef"))[CODES], "", [0, 1, 2, 4], "v not in {d, f}"),
        (
            np.array(list("abcdef"))[CODES],
            "features { v: nominal {a, b, c, d} }",
            [0, 4, 5],
            "v not in {b, c, d}",
        ),
        (np.where(CODES == 1, np.nan, 7.5), "", [1], "v is missing"),
        (np.where(CODES == 1, np.nan, 7.5), "", [0, 2, 3, 4, 5], "v is present"),
    ],
)
def test_each_kind_of_side(column, body, positive, expected):
    model = train(labelled({"v": column}, np.isin(CODES, positive)), body)
    assert rules_for(model) == [expected]
    assert {rule.points[0][1] for rule in model.rules if rule.points[0][0] == "b"} == {1000}


def test_a_set_of_many_names():
    codes = np.random.default_rng(0).integers(300, size=9000)
    model = train(
        labelled({"v": np.char.add("k", codes.astype(str))}, codes % 7 == 0), "features { v: nominal }"
    )
    (rule,) = (rule for rule in model.rules if rule.points[0][0] == "b")
    assert set(rule.conditions[0].values) == {f"k{code}" for code in range(0, 300, 7)}


def test_exclusive_or_among_noise():
    data = flags(0, 500, 20)
    model = train(labelled(data, data["f3"] != data["f17"]))
    assert sorted(rule.count("not") for rule in rules_for(model)) == [1, 1]
    assert model.used_names == {"f3", "f17"}


def test_a_coin_flip_does_not_thin_a_rule_down_to_the_strict_share():
    data = flags(0, 6000, 30)
    model = train(labelled(data, (data["f0"] == 1) ^ (np.random.default_rng(1).random(6000) < 0.08)))
    assert (rules_for(model)[0], rules_for(model, "a")[0]) == ("f0", "not f0")


def test_further_coverings_do_without_the_first_feature_of_each_earlier_one():
    data = flags(0, 400, 4)
    data = labelled(data | {"twin": data["f2"], "mirror": 1 - data["f2"]}, data["f2"])
    assert rules_for(train(data)) == ["f2"]
    assert rules_for(train(data, "rules coral { coverings 5 }")) == ["f2", "not mirror", "twin"]
    by_seed = {rules_for(train(data, f"rules coral {{ seed {seed} }}"))[0] for seed in range(12)}
    assert by_seed == {"f2", "twin", "not mirror"}


def test_written_rules_are_kept_and_their_rows_count_as_covered():
    data = flags(0, 800, 4)
    positive = data["f0"] | data["f1"] & data["f2"] | data["f1"] & data["f3"]
    body = "always sure: if f1 and f3 then b\nrule open: if f0 then b\nrule fixed: if f3 and not f3 then a -7"
    model = train(labelled(data, positive), body)
    share = round(1000 * data["f0"].sum() / positive.sum())
    assert [(rule.name, rule.points) for rule in model.rules[:2]] == [
        ("open", (("b", share),)),
        ("fixed", (("a", -7),)),
    ]
    assert [set(text.split(" and ")) for text in rules_for(model)] == [{"f0"}, {"f1", "f2"}]


@pytest.mark.parametrize(("rows", "count"), [(40, 2), (120, 60), (100, 600), (20_000, 3), (20_000, 40)])
@pytest.mark.parametrize("grades", ["entropy", "quantiles(4)"])
def test_noise_gives_no_rule_and_a_notice(rows, count, grades):
    rng = np.random.default_rng(rows + count)
    makers = (
        rng.random,
        lambda size: rng.integers(2, size=size),
        lambda size: rng.choice(list("uvwxyz"), size),
    )
    data = labelled({f"v{at}": makers[at % 3](rows) for at in range(count)}, rng.random(rows) < 0.4)
    notices = Notices()
    assert train(data, f"grades {grades}", reporter=notices).rules == ()
    assert sum("found no pattern" in message for message in notices.messages) == 1


def test_small_tables_still_get_rules():
    iris = load_iris()
    data = {f"v{at}": column[::5] for at, column in enumerate(iris.data.T)} | {"y": iris.target[::5]}
    assert {rule.points[0][0] for rule in train(data).rules} == {"0", "1", "2"}
    assert rules_for(train(labelled({"v": np.array([1.5, 4.5] * 5)}, [False, True] * 5))) == ["v > 3"]


def test_too_few_features_for_the_length():
    data, notices = flags(0, 100, 2), Notices()
    assert train(labelled(data, data["f0"]), "rules coral { length 3 }", reporter=notices).rules == ()
    assert any("lower `length`" in message for message in notices.messages)


def test_notices_name_the_informative_and_the_unused_features():
    data, notices = flags(0, 400, 4), Notices()
    model = train(labelled(data, data["f2"] & data["f0"]), reporter=notices)
    assert {label: set(names) for label, names in informative_features(model).items()} == {
        "a": {"f0", "f2"},
        "b": {"f0", "f2"},
    }
    assert unused_features(model) == ("f1", "f3")
    assert [message.split(":")[0] for message in notices.messages[:2]] == [
        f'informative features for "{label}"' for label in "ab"
    ]
    assert notices.messages[2:] == ["unused features: f1, f3"]


def test_best_coverage_counts_what_luck_finds_where_mining_finds_nothing():
    noise = labelled(flags(0, 120, 60), np.arange(120) % 2)
    assert train(noise).rules == ()
    assert all(10 <= rows <= 25 for rows in best_coverage(make_task(*read(noise, ""), Runner(1))))
    data = mixed_table(3)
    model, (spec, table) = train(data, f"{MIXED}\nweight w"), read(data, f"{MIXED}\nweight w")
    firsts = [next(rule for rule in model.rules if rule.points[0][0] == label) for label in "ab"]
    insides = [vote.fires(rule.conditions, model.feature_named, table) for rule in firsts]
    recount = [
        data["w"][inside & (data["y"] == label)].sum() for inside, label in zip(insides, "ab", strict=True)
    ]
    task = make_task(spec, table, Runner(1))
    assert [weight * task.observations.unit for weight in best_coverage(task)] == recount


def test_progress_comes_rule_by_rule_and_reaches_its_total():
    stages = {}

    class Progress(Notices):
        @contextmanager
        def stage(self, label, total):
            stages[label] = total, (steps := [])
            yield steps.append

    model = train(mixed_table(0, classes=3), f"{MIXED}\nrules coral {{ coverings 2 }}", reporter=Progress())
    total, steps = stages["Covering the classes"]
    assert sum(steps) == pytest.approx(total) and len(steps) >= len(model.rules) > 0


def test_both_classes_of_a_small_clean_conjunction_get_rules():
    x, z = np.arange(30) % 2 == 1, np.arange(30) % 4 >= 2
    rows = {"x": x, "z": z, "y": np.where(x & z, "both", "other")}
    model = kora_dsl.train(kora_dsl.parse("classifier m; target y; rules coral"), rows)
    assert model.predict(rows) == rows["y"].tolist()


def test_a_written_rule_may_abstain():
    data = flags(0, 400, 3)
    model = train(labelled(data, data["f0"]), "always unsure: if f1 and f2 then abstain")
    assert rules_for(model) == ["f0"]


def test_a_weak_feature_does_not_hide_an_exclusive_or():
    for seed in range(5):
        data = flags(seed, 2000, 40)
        positive = data["f23"] != data["f37"]
        data["weak"] = np.random.default_rng(seed).random(2000) < np.where(positive, 0.4, 0.1)
        assert train(labelled(data, positive)).used_names == {"f23", "f37"}
