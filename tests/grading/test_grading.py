import numpy as np
import pytest

from kora_dsl.ir import Classifier, Cuts, Entropy, Feature, Kind, Quantiles, Uniform
from kora_dsl.ir.regions import position
from kora_dsl.mining.cuts import cut_between
from kora_dsl.mining.grading import Rows, feature_cuts, grade_codes, grade_features
from kora_dsl.mining.task import Task
from kora_dsl.runner import Reporter, Runner
from kora_dsl.table.observations import observe
from kora_dsl.table.table import Table
from tests.grading import twin

NUMBER, FLOAT32, INTEGER = (Feature("x", kind) for kind in (Kind.NUMBER, Kind.FLOAT32, Kind.INTEGER))
ORDINAL = Feature("x", Kind.ORDINAL, tuple("abcdef"))
LEARNED = [Entropy(), Quantiles(4), Uniform(4)]


def cuts_of(policy, values, labels=None, weights=None, feature=NUMBER, class_count=2):
    column = np.array(values, np.float64 if feature in (NUMBER, INTEGER) else np.float32)
    labels = np.zeros(len(column), np.int32) if labels is None else np.array(labels, np.int32)
    weights = None if weights is None else np.array(weights, np.float64)
    return feature_cuts(feature, policy, column, Rows(labels, class_count, weights, weights))


def random_column(seed):
    rng = np.random.default_rng(seed)
    rows, class_count = rng.integers(2, 120), int(rng.integers(2, 5))
    values = np.round(rng.normal(size=rows) * rng.choice([1, 3, 50]))
    labels = np.searchsorted(np.sort(rng.choice(values, 3)), values) % class_count
    labels = np.where(
        rng.random(rows) < rng.choice([0, 0.1, 0.5]), rng.integers(class_count, size=rows), labels
    )
    values[1:][rng.random(rows - 1) < rng.choice([0, 0.2])] = rng.choice([np.nan, np.inf, -np.inf, 0])
    return values, labels, rng.integers(1, 4 if seed % 2 else 2, rows), class_count


def test_entropy_and_quantiles_equal_their_twins():
    cut_counts = set()
    for seed in range(250):
        values, labels, weights, class_count = random_column(seed)
        rows = [
            row
            for row in zip(values.tolist(), labels.tolist(), weights.tolist(), strict=True)
            if row[0] == row[0]
        ]
        start, loss = (2, 5, 12, 12, 32)[seed % 5], (0, 0.05, 0.3)[seed % 3]
        for policy, grades in (
            (Quantiles(start), twin.equal_counts(rows, start)),
            (Entropy(start, loss), twin.extremal(rows, class_count, start, loss)),
        ):
            expected = tuple(cut_between(NUMBER, *pair) for pair in twin.boundaries(grades))
            assert cuts_of(policy, values, labels, weights, class_count=class_count) == expected, seed
        cut_counts.add(len(expected))
    assert cut_counts >= {0, 1, 2, 3}


def test_skipping_poor_boundaries_never_skips_the_best():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        values = rng.normal(size=700).astype(np.float32)
        labels = np.digitize(values + rng.normal(size=700) * seed / 5, [-1, 0.3])
        rows = [(value, label, 1) for value, label in zip(values.tolist(), labels.tolist(), strict=True)]
        expected = tuple(
            cut_between(FLOAT32, *pair) for pair in twin.boundaries(twin.extremal(rows, 3, 4, 0.05))
        )
        assert cuts_of(Entropy(4), values, labels, feature=FLOAT32, class_count=3) == expected != ()


def test_a_list_of_numbers_for_all_features_leaves_ordinals_to_the_default():
    spec = Classifier("c", "y", ("a", "b"), features=(ORDINAL,), grades=Cuts(("2.5",)))
    labels = np.arange(40, dtype=np.int32) % 2
    table = Table(40, {"x": labels.astype(np.float32)}, labels)
    assert grade_features(Task(spec, observe(table, independent=True), Runner(1)), Entropy()) == {"x": ("a",)}


@pytest.mark.parametrize("policy", LEARNED)
def test_a_weight_is_a_repeated_row_in_any_order(policy):
    for seed in range(1, 80, 2):
        values, labels, weights, count = random_column(seed)
        rows = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(values)), weights))
        weighted = cuts_of(policy, values, labels, weights, class_count=count)
        assert weighted == cuts_of(policy, values[rows], labels[rows], class_count=count)


def test_a_cut_with_no_class_on_both_sides_is_kept_however_few_the_rows():
    assert cuts_of(Entropy(), [1, 2, 8, 9], [0, 0, 1, 1]) == ("5",)
    assert cuts_of(Entropy(), [1, 2, 3, 4, 8], [0, 1, 0, 1, 2], class_count=3) == ("6",)
    assert cuts_of(Entropy(), range(2000), np.arange(2000) > 1997, feature=INTEGER) == ("1997",)
    assert cuts_of(Entropy(), [1, 2, 2, 3], [0, 0, 1, 1]) == ()


@pytest.mark.parametrize("policy", LEARNED)
def test_special_values_lie_outside_the_scale(policy):
    values, feature = np.arange(100.0), Feature("x", Kind.NUMBER, special=("-7", "50"))
    coded, gaps = (np.where(values % 4 == 2, code, values) for code in ([-7, -7, 50, 50, 50] * 20, np.nan))
    labels = (values > 30) | (values % 4 == 2)
    column = np.array([-7, 50, 0, 60, np.nan])
    assert (
        feature_cuts(feature, policy, coded, Rows(labels.astype(np.int32), 2))
        == cuts_of(policy, gaps, labels)
        != ()
    )
    assert grade_codes(feature, ("10",), column).tolist() == [-2, -3, 0, 1, -1]


def test_entropy_finds_a_clean_step_and_drops_noise():
    rng = np.random.default_rng(0)
    values = rng.permutation(20_000)
    assert cuts_of(Entropy(), values, values > 7_321, feature=INTEGER) == ("7321",)
    assert cuts_of(Entropy(), values, rng.integers(2, size=20_000), feature=INTEGER) == ()


def test_quantiles_share_the_rest_after_a_heavy_value():
    assert cuts_of(Quantiles(4), [0] * 70 + list(range(1, 31)), feature=INTEGER) == ("0", "10", "20")
    assert cuts_of(Quantiles(3), [0] + [1] * 2 + [2] * 90, feature=ORDINAL) == ("a", "b")


@pytest.mark.parametrize(
    ("feature", "values", "count", "expected"),
    [
        (NUMBER, [0, 1, 25, 100, np.inf, np.nan], 4, ("25", "50", "75")),
        (NUMBER, [0, 0.3331, 1], 3, ("0.3335", "0.6667")),
        (NUMBER, [-1.6e308, 1.6e308], 4, ("-8e307", "0", "8e307")),
        (FLOAT32, [0.1, 0.3, 0.5], 4, ("0.2", "0.3", "0.4")),
        (FLOAT32, [1, 1 + 2**-23], 4, ("1",)),
        (INTEGER, [-10, 0], 4, ("-8", "-5", "-3")),
        (INTEGER, [1, 2, 3], 10, ("1", "2")),
        (ORDINAL, [0, 5], 3, ("b", "d")),
    ],
)
def test_uniform_grades_have_equal_width(feature, values, count, expected):
    assert cuts_of(Uniform(count), values, feature=feature) == expected


@pytest.mark.parametrize("policy", LEARNED)
@pytest.mark.parametrize("values", [[7] * 6, [np.nan] * 6, [0.0, -0.0, np.nan] * 2, [np.inf] * 6])
def test_one_value_gives_no_cut(policy, values):
    assert cuts_of(policy, values, [0, 1] * 3) == ()


@pytest.mark.parametrize(
    "pair", [(16777216, 16777217), (1e-7, 3e-7), (-np.inf, 5), (5, np.inf), (-np.inf, np.inf)]
)
def test_close_and_infinite_values_are_parted(pair):
    (cut,) = cuts_of(Entropy(), pair * 20, [0, 1] * 20)
    assert pair[0] <= position(NUMBER, cut) < pair[1]


def test_a_value_on_a_cut_is_in_the_lower_grade():
    column = np.array([-np.inf, 36.7, 36.71, 38, np.inf, np.nan], np.float32)
    assert grade_codes(FLOAT32, ("36.7", "38"), column).tolist() == [0, 0, 1, 1, 2, -1]
    assert grade_codes(ORDINAL, ("b",), np.arange(4, dtype=np.float32)).tolist() == [0, 0, 1, 1]


class Notices(Reporter):
    def __init__(self):
        self.messages = []

    def notice(self, message):
        self.messages.append(message)


@pytest.mark.parametrize("jobs", [1, 3])
def test_each_feature_takes_its_policy_and_a_notice_names_the_dropped(jobs):
    rng = np.random.default_rng(1)
    signal = rng.permutation(100_000).astype(np.float64)
    columns = {
        "signal": signal,
        "given": signal,
        "noise": rng.random(100_000),
        "flat": signal * 0,
        "on": signal * 0,
    }
    features = (
        Feature("signal", Kind.INTEGER),
        Feature("given", Kind.NUMBER, grades=Cuts(("-5", "36.60"))),
        Feature("noise", Kind.NUMBER),
        Feature("flat", Kind.NUMBER),
        Feature("on", Kind.FLAG),
    )
    spec, notices = Classifier("c", "y", ("a", "b"), features=features), Notices()
    labels = (signal > 40_000).astype(np.int32)
    task = Task(spec, observe(Table(100_000, columns, labels)), Runner(jobs, reporter=notices))
    expected = {"signal": ("40000",), "given": ("-5", "36.60"), "noise": (), "flat": ()}
    assert grade_features(task, Entropy()) == expected
    uninformative, constant = notices.messages
    assert "dropped noise:" in uninformative and "quantiles" in uninformative
    assert "dropped flat:" in constant and "quantiles" not in constant
