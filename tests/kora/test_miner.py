"""What a user of `rules kora` sees: the rules, the notices and the refusals."""

import tracemalloc
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest

import kora_dsl
from kora_dsl import limits
from kora_dsl.diagnostics import KoraError
from kora_dsl.ir import Amount, Bound, Cuts, Feature, IsSet, Kind, KoraMethod, Quantiles, Rule, Uniform
from kora_dsl.mining.kora.conditions import Conditions
from kora_dsl.mining.kora.miner import mine
from kora_dsl.table.observations import observe
from tests.kora.tables import flag_task, make_task, mined_rules, noise, random_task, task_on, with_weights

CUBE = np.array(list(product([0, 1], repeat=3)))


def train(statements, columns):
    return kora_dsl.train(kora_dsl.parse(f"classifier test\ntarget y\n{statements}"), columns, jobs=1)


def notices_of(task):
    mine(task)
    return task.runner.reporter.notices


def test_all_triples_score_the_patterns_seen_in_one_class_alone():
    rng = np.random.default_rng(0)
    flags, labels, probes = rng.integers(2, size=(14, 6)), np.arange(14) % 2, rng.integers(2, size=(20, 6))
    model = train("rules kora { select all; length 3 }", dict(zip("abcdef", flags.T, strict=True), y=labels))
    expected = np.zeros((len(probes), 2), int)
    for (row, probe), triple in product(enumerate(probes), map(list, combinations(range(6), 3))):
        seen_in = set(labels[(flags[:, triple] == probe[triple]).all(axis=1)])
        expected[row, list(seen_in)] += len(seen_in) == 1
    assert expected.any()
    assert (model.scores(dict(zip("abcdef", probes.T, strict=True))) == expected).all()


def test_one_feature_is_bounded_once_from_each_side():
    feature = Feature("x", Kind.NUMBER, grades=Cuts(("2.5", "5.5", "7.5")))
    task = make_task([feature], [range(10)], [0, 0, 0, 1, 1, 1, 0, 0, 0, 0], KoraMethod())
    assert mined_rules(task) == [
        ("A", (Bound("x", ">", "5.5"),)),
        ("A", (Bound("x", "<=", "2.5"),)),
        ("B", (Bound("x", ">", "2.5"), Bound("x", "<=", "5.5"))),
    ]


def test_cuts_that_mean_the_same_give_one_rule():
    feature = Feature("x", Kind.INTEGER, grades=Cuts(("2.2", "2.7")))
    task = make_task([feature], [range(6)], [0, 0, 0, 1, 1, 1], KoraMethod(select="all"))
    assert mined_rules(task) == [("A", (Bound("x", "<=", "2.2"),)), ("B", (Bound("x", ">", "2.2"),))]


def test_twin_columns_give_rules_on_the_first():
    task = flag_task(CUBE[:, [0, 1, 1]], CUBE[:, 1], KoraMethod())
    assert mined_rules(task) == [("A", (IsSet("f1", negated=True),)), ("B", (IsSet("f1"),))]


def test_a_three_way_and_gets_no_rule_longer_than_asked():
    task = flag_task(CUBE, CUBE.all(axis=1), KoraMethod((1, 2)))
    assert [(label, len(conditions)) for label, conditions in mined_rules(task)] == [("A", 1)] * 3
    assert task.runner.reporter.notices == [
        'no rule qualifies for "B": no conjunction of length 1..2 holds on any of the class\'s rows'
        " and on at most 0 of the others; raise `errors` or `length`"
    ]


@pytest.mark.parametrize(
    ("own", "foreign", "allowed"), [(100, 149, 2), (100, 150, 3), (29, 500, 2), (30, 500, 3), (9, 500, 0)]
)
def test_default_errors(own, foreign, allowed):
    def labels_with_rules(errors, select="cover"):
        flags = np.arange(own + foreign)[:, None] < own + errors
        task = flag_task(flags, [0] * own + [1] * foreign, KoraMethod(select=select))
        return {label for label, _ in mined_rules(task)}

    assert "A" in labels_with_rules(allowed)
    assert "A" not in labels_with_rules(allowed + 1)
    assert "A" not in labels_with_rules(1, "all")


@pytest.mark.parametrize("select", ["cover", "all"])
def test_weights_are_repeated_rows_in_any_order(select):
    for rng in map(np.random.default_rng, range(25)):
        task = random_task(rng, select)
        counts = rng.integers(1, 4, task.table.rows)
        table = task.table.take(rng.permutation(np.repeat(np.arange(task.table.rows), counts)))
        repeated = task_on(task.spec, replace(table, weights=None))
        assert mined_rules(with_weights(task, counts)) == mined_rules(repeated)


@pytest.mark.parametrize("weight", [1e-30, 1 / 7, 1e30])
def test_the_default_rules_do_not_depend_on_the_scale_of_weights(weight):
    rng = np.random.default_rng(0)
    task = flag_task(rng.integers(2, size=(130, 8)), rng.integers(2, size=130), KoraMethod((1, 4)))
    scaled = replace(task.table, weights=weight * task.table.weights)
    found = [
        mined_rules(replace(task, observations=observe(table, "importance")))
        for table in (scaled, task.table)
    ]
    assert found[0] == found[1] != []


def test_balancing_lets_a_rare_class_make_more_errors_but_not_claim_more_support():
    columns = {"x": np.arange(1000) < 30, "y": ["rare"] * 20 + ["common"] * 980}

    def has_rare_rule(statements):
        return "then rare" in str(train(statements, columns))

    assert not has_rare_rule("rules kora")
    assert has_rare_rule("balance classes\nrules kora { support 20 }")
    assert not has_rare_rule("balance classes\nrules kora { support 21 }")


def test_written_rules_are_kept_and_get_one_point():
    written = (Rule("sure", (IsSet("f0"),), (("B", 5),)), Rule("open", (IsSet("f1"),), (("B", None),)))
    rules = mine(flag_task(CUBE, CUBE.any(axis=1), KoraMethod(), rules=written)).rules
    assert rules[:2] == (written[0], replace(written[1], points=(("B", 1),)))
    assert [rule.conditions for rule in rules[2:] if rule.points == (("B", 1),)] == [(IsSet("f2"),)]


@pytest.mark.parametrize("coding", ["thresholds", "grades"])
def test_a_monotone_feature_never_counts_against_its_class(coding):
    rng = np.random.default_rng(1)
    columns = {name: rng.integers(6, size=60) for name in "abc"} | {"y": rng.choice(["no", "yes"], 60)}
    statements = f"grades quantiles(6)\nrules kora {{ coding {coding}; errors 1 }}\n"
    grid = dict(zip("abc", np.indices((6, 6, 6)).reshape(3, -1), strict=True))

    def steps(model):
        return np.diff((model.scores(grid) @ [-1, 1]).reshape(6, -1), axis=0)

    assert steps(train(statements, columns)).min() < 0
    constrained = steps(train(statements + "monotone a increasing yes", columns))
    assert constrained.min() == 0 < constrained.max()


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (KoraMethod(per_class=1), '3 rows are left uncovered by the rules: 3 of "B" (rows 2, 3, 4)'),
        (KoraMethod(per_class=1), "raise `per_class`"),
        (KoraMethod(length=(4, 4)), '"A", "B": the features give no conjunction of length 4; lower `length`'),
        (KoraMethod(support=Amount(2)), '"A": the rows of the class count for only 1; lower `support`'),
        (KoraMethod(support=Amount(5)), "at least 5 of the class's rows and on at most 0 of the others"),
    ],
)
def test_notices_name_the_setting_to_change(method, expected):
    assert expected in "\n".join(notices_of(flag_task(CUBE, CUBE.any(axis=1), method)))


def test_a_full_cover_gives_no_notice():
    assert notices_of(flag_task(CUBE, CUBE.any(axis=1), KoraMethod())) == []


def test_a_class_without_rows_has_no_rule():
    task = flag_task(CUBE, CUBE[:, 0] * 2, KoraMethod(errors=Amount(1)))
    assert [label for label, _ in mined_rules(task)] == ["A", "C"]
    assert task.runner.reporter.notices == ['no rule qualifies for "B": the class has no training rows']


def test_a_table_without_conditions_gives_an_empty_model():
    task = make_task([Feature("x", Kind.NUMBER)], [[1, 1, 1, 1]], [0, 1, 0, 1], KoraMethod())
    assert mined_rules(task) == []
    assert "no feature gives a condition" in task.runner.reporter.notices[-1]


def test_select_all_is_refused_exactly_past_the_limit(monkeypatch):
    task = noise(12, 8, KoraMethod(select="all"))
    count = len(mined_rules(task))
    monkeypatch.setattr(limits, "RULES", count)
    assert len(mined_rules(task)) == count
    monkeypatch.setattr(limits, "RULES", count - 1)
    with pytest.raises(KoraError, match=f"`select all` finds more than the limit of {count - 1} rules"):
        mine(task)


def test_select_all_gives_up_early_on_countless_rules():
    with pytest.raises(KoraError, match="limit of 100,000 rules"):
        mine(noise(20, 1000, KoraMethod((5, 5), "all")))


def test_a_search_past_the_limits_is_refused(monkeypatch):
    with pytest.raises(KoraError, match=r"length 6 over 6,000 conditions; the limit on a search is 1e18"):
        mine(noise(20, 3000, KoraMethod((6, 6))))
    monkeypatch.setattr(limits, "SEARCH_CELLS", 199)
    with pytest.raises(KoraError, match="20 rows of 10 conditions"):
        mine(noise(20, 5, KoraMethod()))


@pytest.mark.parametrize("kind", [Kind.NUMBER, Kind.INTEGER])
@pytest.mark.parametrize("policy", [Quantiles(20), Uniform(20), Cuts(("1.2", "1.7", "2.5", "30"))])
@pytest.mark.parametrize("spread", [3, 1000])
def test_too_many_cuts_are_refused_before_grading_and_only_if_certain(kind, policy, spread, monkeypatch):
    features = [Feature(f"x{index}", kind, grades=policy) for index in range(3)]
    columns = np.random.default_rng(0).integers(spread, size=(3, 30))
    task = make_task(features, columns, np.arange(30) % 2, KoraMethod())
    conditions = len(Conditions(task, task.spec.method, mine(task).cuts))
    monkeypatch.setattr(limits, "SEARCH_CELLS", task.table.rows * conditions)
    mine(task)
    monkeypatch.setattr(limits, "SEARCH_CELLS", task.table.rows * conditions - 1)
    with pytest.raises(KoraError, match=f"{task.table.rows} rows of at least {conditions} conditions"):
        mine(task)


def test_memory_does_not_grow_with_the_sufficient_conjunctions():
    mine(noise(20, 5, KoraMethod()))  # loads the kernels, which allocate nothing themselves
    task = noise(20, 600, KoraMethod((3, 3)))  # tens of millions are sufficient
    tracemalloc.start()
    try:
        assert len(mined_rules(task)) == 20
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()
