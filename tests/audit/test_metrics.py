import numpy as np
import pytest
from sklearn import metrics as oracle

from kora_dsl import vote
from kora_dsl.audit.figure_text import amount, percent
from kora_dsl.audit.metrics import independent_rows, measure, pooled, predictions_of, wilson_interval
from kora_dsl.language.parser import parse
from kora_dsl.table.table import Table

FEATURES = "abc"


def scorecard(random, classes, options, extra=""):
    labels = [f"k{code}" for code in range(classes)]
    rules = "\n".join(
        f"rule r{n}: if {random.choice(list(FEATURES))} > {random.normal():.2f} "
        f"then {labels[n % classes]} +{random.integers(1, 9)}"
        for n in range(24)
    )
    return lambda threshold=0: parse(
        f"format 1\nclassifier m\ntarget y {{{', '.join(labels)}}}\n"
        f"features {{ a, b: number; c: number required }}\n{extra}\n{rules}\n"
        f"vote {{ threshold {threshold}; {options} }}"
    )


def rows(random, classes, weighted, count=400):
    columns = {
        name: np.where(random.random(count) < 0.05, np.nan, random.normal(size=count)) for name in FEATURES
    }
    shares = np.arange(classes, 0, -1) / sum(range(classes + 1))
    labels = random.choice(classes, count, p=shares).astype(np.int32)
    return Table(count, columns, labels, random.integers(0, 5, count) / 2 if weighted else None)


def figures_of(model, table):
    return measure(model, predictions_of(model, table, vote.decide(model, table)), independent_rows(table))


@pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")
@pytest.mark.parametrize("options", ["otherwise abstain", "otherwise best; scale 0.2"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [2, 4])
def test_every_figure_equals_scikit_learns(classes, weighted, options):
    random = np.random.default_rng(classes + weighted)
    model, table = scorecard(random, classes, options)(2), rows(random, classes, weighted)
    outcome, figures = vote.decide(model, table), figures_of(model, table)
    truth, said, codes, by = (
        table.labels,
        outcome.decisions,
        list(range(classes)),
        {"sample_weight": table.weights},
    )

    assert figures.accuracy == pytest.approx(oracle.accuracy_score(truth, said, **by))
    assert figures.balanced_accuracy == pytest.approx(oracle.balanced_accuracy_score(truth, said, **by))
    assert figures.abstained == pytest.approx(np.average(said == -1, weights=table.weights))
    assert figures.majority_baseline == pytest.approx(oracle.accuracy_score(truth, 0 * truth, **by))
    assert np.allclose(
        figures.confusion, oracle.confusion_matrix(truth, said, labels=[*codes, -1], **by)[:-1]
    )
    precision, recall, _, _ = oracle.precision_recall_fscore_support(
        truth, said, labels=codes, zero_division=0, **by
    )
    assert [one.precision or 0 for one in figures.classes] == pytest.approx(precision)
    assert [one.recall for one in figures.classes] == pytest.approx(recall)

    if model.vote.scale:
        strengths = vote.probabilities(model, outcome.scores)
        assert figures.log_loss == pytest.approx(oracle.log_loss(truth, strengths, **by))
    else:
        leads = [[row[k] - max(row[:k] + row[k + 1 :]) for k in codes] for row in outcome.scores.tolist()]
        strengths = np.array(leads)
        assert figures.log_loss is None
    areas = [oracle.roc_auc_score(truth == k, strengths[:, k], **by) for k in codes]
    precisions = [oracle.average_precision_score(truth == k, strengths[:, k], **by) for k in codes]
    assert [one.roc_auc for one in figures.classes] == pytest.approx(areas)
    assert [one.average_precision for one in figures.classes] == pytest.approx(precisions)
    assert figures.roc_auc == pytest.approx(areas[1] if classes == 2 else np.mean(areas))
    assert figures.average_precision == pytest.approx(precisions[1] if classes == 2 else np.mean(precisions))


@pytest.mark.parametrize("weighted", [False, True])
def test_each_trade_is_what_a_model_with_that_threshold_does(weighted):
    random = np.random.default_rng(7)
    with_threshold = scorecard(random, 3, "otherwise abstain", "always alarm: if a > 1.5 then k2")
    table = rows(random, 3, weighted)
    trades = figures_of(with_threshold(4), table).thresholds
    assert {0, 4} < {trade.threshold for trade in trades}
    assert 5 < len(trades) <= 15
    for trade in trades:
        said = vote.decide(with_threshold(trade.threshold), table).decisions
        weights = np.ones(table.rows) if table.weights is None else table.weights
        assert trade.coverage == pytest.approx(np.average(said != -1, weights=weights))
        assert trade.accuracy == pytest.approx(
            np.average(said == table.labels, weights=weights * (said != -1))
        )


def test_repeats_change_no_count_and_do_not_narrow_the_interval():
    random = np.random.default_rng(1)
    model, table = scorecard(random, 3, "scale 0.3")(), rows(random, 3, weighted=False)
    once = predictions_of(model, table, vote.decide(model, table))
    thrice, expected = measure(model, pooled([once] * 3), table.rows, 3), measure(model, once, table.rows)
    assert (thrice.confusion, thrice.accuracy_interval) == (expected.confusion, expected.accuracy_interval)


def test_a_class_without_rows_has_no_figures_and_is_left_out_of_means():
    random = np.random.default_rng(2)
    figures = figures_of(scorecard(random, 3, "otherwise best")(), rows(random, 2, weighted=False))
    first, second, absent = figures.classes
    assert (absent.rows, absent.recall, absent.roc_auc, absent.average_precision) == (0, None, None, None)
    assert figures.balanced_accuracy == pytest.approx((first.recall + second.recall) / 2)


def test_rows_of_one_class_cannot_be_ranked():
    random = np.random.default_rng(3)
    figures = figures_of(scorecard(random, 3, "otherwise best")(), rows(random, 1, weighted=False))
    assert (figures.roc_auc, figures.average_precision, figures.majority_baseline) == (None, None, 1)


@pytest.mark.parametrize(("right", "total"), [(0, 10), (1, 29), (81, 263), (20, 20)])
def test_the_interval_is_wilsons(right, total):
    from scipy.stats import binomtest

    expected = binomtest(right, total).proportion_ci(method="wilson")
    assert wilson_interval(right / total, total) == pytest.approx((expected.low, expected.high))


def test_groups_and_uneven_weights_count_for_less_than_their_rows():
    assert independent_rows(Table(100, {})) == pytest.approx(100)
    assert independent_rows(Table(100, {}, weights=np.full(100, 1000.0))) == pytest.approx(100)
    assert independent_rows(Table(100, {}, groups=np.arange(100, dtype=np.int32) // 20)) == pytest.approx(5)
    assert independent_rows(Table(3, {}, weights=np.array([1.0, 1.0, 2.0]))) == pytest.approx(16 / 6)


def test_rounding_hides_no_error_and_no_row():
    assert [percent(share) for share in (0, 0.0001, 0.5, 0.9999, 1)] == [
        "0.0%",
        "<0.1%",
        "50.0%",
        ">99.9%",
        "100.0%",
    ]
    assert [amount(count) for count in (0, 0.004, 0.2, 151.25, 12000)] == [
        "0",
        "0.004",
        "0.2",
        "151.2",
        "12,000",
    ]
