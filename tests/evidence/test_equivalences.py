"""Tables that hold the same evidence give the same model and the same figures, with every miner."""

import numpy as np
import pytest

from tests.evidence.tables import (
    MINERS,
    essence,
    evaluated,
    few_values,
    grouped,
    observed,
    plain,
    taken,
    tally,
    train,
    wandering,
)

SEEDS = range(3)
EXTRAS = ["", "balance classes", "vote { recall a 80% }", "vote { cost a 4 }"]
SPECS = [
    f"rules {miner}; {extra}" for miner in MINERS for extra in EXTRAS[: 1 if "normal" in miner else None]
]
every_spec = pytest.mark.parametrize("statements", SPECS)
every_miner = pytest.mark.parametrize("statements", [f"rules {miner}" for miner in MINERS])


def seeds(statements):
    """A goal takes six trainings."""
    return SEEDS[:1] if "vote" in statements else SEEDS


def shuffled(columns, seed):
    return taken(columns, np.random.default_rng(seed).permutation(len(columns["y"])))


@every_spec
def test_a_tally_is_its_expanded_rows(statements):
    for seed in seeds(statements):
        columns = few_values(700, seed)
        expanded, counted = train(statements, columns), train(f"weight w; {statements}", tally(columns))
        assert essence(counted) == essence(expanded)
        assert (counted.ir.rules, counted.ir.trained.rows) == (expanded.ir.rules, 700)


@every_spec
def test_a_group_for_each_row_is_no_group(statements):
    for seed in seeds(statements):
        columns = plain(300, seed)
        assert essence(train(f"group g; {statements}", columns | {"g": range(300)})) == essence(
            train(statements, columns)
        )


@every_spec
def test_pasted_copies_change_nothing(statements):
    for seed in seeds(statements):
        columns = plain(300, seed)
        pasted = shuffled(taken(columns, np.tile(np.arange(300), 2 + seed)), seed)
        assert essence(train(statements, pasted)) == essence(train(statements, columns))


@every_spec
def test_the_size_of_survey_weights_changes_nothing(statements):
    for seed in seeds(statements):
        columns, weights = plain(300, seed), np.random.default_rng(seed).integers(300, 4000, 300)
        large, small = (
            train(f"weight w; {statements}", columns | {"w": w}) for w in (weights, weights / 4096)
        )
        assert essence(large) == essence(small)


@every_miner
def test_oversampling_is_a_weight_on_the_class(statements):
    for seed in SEEDS:
        columns = plain(300, seed)
        copies = np.where(columns["y"] == "a", 10, 1)
        weighted = train(f"weight w importance; {statements}", columns | {"w": copies})
        assert essence(train(statements, taken(columns, np.arange(300).repeat(copies)))) == essence(weighted)


@every_miner
@pytest.mark.parametrize(
    ("role", "columns"), [("group g", grouped(12, 25, 0)), ("time when", wandering(300, 0))]
)
def test_clustered_rows_may_come_in_any_order_and_twice(statements, role, columns):
    twice = shuffled(taken(columns, np.tile(np.arange(300), 2)), 0)
    assert essence(train(f"{role}; {statements}", twice)) == essence(train(f"{role}; {statements}", columns))


@every_miner
def test_a_tally_evaluates_as_its_expanded_rows(statements):
    columns = few_values(2000, 0)
    counted, expanded = evaluated(f"weight w; {statements}", tally(columns)), evaluated(statements, columns)
    assert (counted.rows, counted.figures, counted.split) == (2000, expanded.figures, expanded.split)


def test_copies_and_heavy_weights_narrow_no_interval():
    columns = plain(1000, 0)
    once = evaluated("", columns).figures
    pasted = evaluated("", taken(columns, np.tile(np.arange(1000), 3))).figures
    weighted = evaluated("weight w", columns | {"w": np.full(1000, 2500)}).figures
    for figures in pasted, weighted:
        assert figures.accuracy_interval == pytest.approx(once.accuracy_interval)
        assert figures.roc_auc_interval == pytest.approx(once.roc_auc_interval)


def test_noise_is_near_chance_however_its_rows_depend_on_each_other():
    patients = grouped(60, 10, 0, own=0.02) | {"y": np.repeat(["a", "b"] * 30, 10)}
    patients["patient_id"] = patients.pop("g") + 1000
    noise = plain(250, 0, strength=0)
    oversampled = taken(noise, np.arange(250).repeat(np.where(noise["y"] == "a", 10, 1)))
    for columns in patients, wandering(600, 0), oversampled:
        assert evaluated("", columns, folds=3).figures.roc_auc < 0.62
        assert evaluated("independent rows", columns, folds=3).figures.roc_auc > 0.65


@pytest.mark.parametrize("miner", MINERS[:-1])
@pytest.mark.parametrize("groups", [3, 6])
def test_a_pattern_within_a_few_groups_is_learned(miner, groups):
    new, best = grouped(500, 4, 99, luck=0), "" if miner == "scorecard" else "vote { otherwise best }"
    models = [
        train(f"group g; rules {miner}; {best}", grouped(groups, 600 // groups, seed, luck=0))
        for seed in SEEDS
    ]
    assert np.mean([np.array(model.predict(new)) == new["y"] for model in models]) > 0.7


def one_class_each(groups, seed, apart):
    random, group = np.random.default_rng(seed), np.arange(groups).repeat(40)
    x = 0.5 * random.normal(size=(5, groups))[:, group] + random.normal(size=(5, len(group)))
    x[0] += apart * (group % 2)
    return {f"x{n}": column.round(2) for n, column in enumerate(x)} | {
        "y": np.where(group % 2, "a", "b"),
        "g": group,
    }


@pytest.mark.parametrize("miner", ["weighted", "kora", "coral"])
@pytest.mark.parametrize("groups", [2, 4, 10, 20])
def test_classes_far_apart_are_learned_from_a_few_groups_each(miner, groups, caplog):
    model = train(f"group g; rules {miner}; vote {{ otherwise best }}", one_class_each(groups, 0, apart=7))
    new = one_class_each(40, 1, apart=7)
    assert np.mean(np.array(model.predict(new)) == new["y"]) > 0.9
    assert ("too few to show" in caplog.text) == (groups < 10)


@pytest.mark.parametrize("groups", [10, 40])
def test_groups_that_differ_by_luck_alone_count_once_each(groups):
    sizes = [
        observed("group g", one_class_each(groups, seed, apart=0)).effective_size() for seed in range(30)
    ]
    assert np.count_nonzero(np.round(sizes) != groups) <= 1
