"""Which rows count as independent, and how they are held out."""

import numpy as np
import pytest

from kora_dsl.table.observations import observe
from tests.evidence.tables import few_values, grouped, observed, plain, read, taken, tally, wandering

SEEDS = range(8)


@pytest.mark.parametrize("seed", SEEDS)
def test_rows_that_repeat_by_chance_all_count(seed):
    columns = few_values(900, seed)
    assert observed("", columns).effective_size() == pytest.approx(900)
    assert observed("weight w", tally(columns)).effective_size() == pytest.approx(900)


@pytest.mark.parametrize("seed", SEEDS)
def test_copies_add_nothing(seed):
    columns, random = plain(300, seed), np.random.default_rng(seed)
    pasted = np.tile(np.arange(300), 2 + seed % 3)
    oversampled = np.arange(300).repeat(np.where(columns["y"] == "a", 10, 1))
    drawn = np.append(np.arange(300), random.choice(np.flatnonzero(columns["y"] == "a"), 200))
    assert observed("", taken(columns, pasted)).effective_size() == pytest.approx(300)
    assert observed("", taken(columns, oversampled)).effective_size() == pytest.approx(300)
    assert 250 < observed("", taken(columns, drawn)).effective_size() < 300


def test_a_table_of_few_values_that_is_pasted_twice_counts_once():
    columns = few_values(900, 0)
    assert observed("", taken(columns, np.tile(np.arange(900), 2))).effective_size() == pytest.approx(900)


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("source", [plain, few_values])
def test_survey_weights_are_worth_kishs_size(source, whole):
    columns, weights = source(800, 1), np.random.default_rng(2).uniform(500, 3000, 800)
    weights = weights.round() if whole else weights
    kish = sum(
        weights[own].sum() ** 2 / np.square(weights[own]).sum() for own in (columns["y"] == c for c in "ab")
    )
    assert observed("weight w", columns | {"w": weights}).effective_size() == pytest.approx(kish)


def test_the_spec_can_say_what_the_data_cannot():
    columns, counted = plain(200, 0) | {"w": np.full(200, 7)}, tally(few_values(900, 0))
    assert observed("weight w", columns).effective_size() == pytest.approx(200)
    assert observed("weight w counts", columns).effective_size() == pytest.approx(1400)
    assert observed("weight w importance", counted).effective_size() < len(counted["w"])
    assert observed("independent rows", taken(plain(200, 0), np.tile(range(200), 2))).counts.sum() == 400


def test_groups_that_share_their_class_are_worth_one_row_each():
    columns = grouped(40, 25, 0) | {"y": np.repeat(["a", "b"], 500)}
    assert observed("group g", columns).effective_size() == pytest.approx(40)


@pytest.mark.parametrize(
    ("statements", "columns"), [("", plain(503, 0)), ("weight w", tally(few_values(503, 0)))]
)
def test_folds_test_each_observation_once_and_each_class_evenly(statements, columns):
    rows = observed(statements, columns)
    tests = np.array([fold.test for fold in rows.folds(5)])
    assert tests.sum(axis=0) == pytest.approx(1)
    sizes = np.array([np.bincount(rows.labels, test * rows.counts) for test in tests])
    assert np.ptp(sizes, axis=0).max() <= 1 + 1e-9
    assert (rows.folds(5, seed=1)[0].test != tests[0]).any()


def source_folds(statements, columns, seed=0):
    rows = observed(statements, columns)
    return [(fold.train[rows.of_source] > 0, fold.test[rows.of_source] > 0) for fold in rows.folds(5, seed)]


@pytest.mark.parametrize(
    ("statements", "columns"), [("", plain(300, 0)), ("group g", grouped(23, 13, 0)), ("", wandering(300, 0))]
)
def test_folds_ignore_the_order_of_rows_and_keep_copies_together(statements, columns):
    size = len(columns["y"])
    order = np.random.default_rng(0).permutation(np.tile(np.arange(size), 2))
    for (_, once), (_, twice) in zip(
        source_folds(statements, columns), source_folds(statements, taken(columns, order)), strict=True
    ):
        assert (twice == once[order]).all()


def test_an_id_that_repeats_is_the_group_unless_the_spec_says_otherwise():
    columns = grouped(23, 13, 0)
    columns["patient_id"] = patients = columns.pop("g") + 1000
    assert all(set(patients[train]).isdisjoint(patients[test]) for train, test in source_folds("", columns))
    assert read("independent rows", columns)[0].group is None


def test_a_date_makes_each_fold_one_stretch_of_time():
    for _, test in source_folds("", wandering(600, 0)):
        assert np.ptp(np.flatnonzero(test)) + 1 == test.sum() == 120


def test_groups_that_last_through_time_are_held_out_in_both():
    columns = grouped(10, 60, 0) | {"t": np.tile(np.arange(60), 10)}
    tested = np.zeros(600)
    for train, test in (fold for seed in range(5) for fold in source_folds("group g; time t", columns, seed)):
        assert all(set(columns[name][train]).isdisjoint(columns[name][test]) for name in "gt")
        tested += test
    assert (tested == 1).all()


def test_the_latest_rows_are_tested_without_their_brief_groups():
    columns = grouped(100, 7, 0) | {"t": np.arange(700)}
    rows = observed("group g; time t", columns)
    train, test = (np.flatnonzero(shares[rows.of_source]) for shares in rows.latest(0.203))
    assert (test[0], test[-1], train[-1]) == (558, 699, 552)


@pytest.mark.parametrize("groups", [4, 12])
def test_runs_of_a_class_within_groups_show_no_pattern(groups):
    found = 0
    for seed in range(30):
        columns = wandering(1200, seed) | {"g": np.arange(1200) * groups // 1200}
        random = np.random.default_rng(seed + 99)
        risks = random.logistic(size=60).repeat(20) + 1.5 * random.normal(size=groups)[columns["g"]]
        columns["y"] = np.where(risks > 0, "a", "b")
        found += observed("group g; independent rows", columns).most_design_effect < np.inf
    assert found <= 1


def test_a_row_is_one_draw_however_much_it_weighs():
    _, table = read("weight w", plain(300, 0) | {"w": np.r_[1e99, 1e-300, 0, np.ones(297)]})
    assert observe(table).draws_of(table).tolist() == [1, 1, 0, *[1] * 297]
