from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as oracle
from sklearn.linear_model import LogisticRegression

from kora_dsl import vote
from kora_dsl.audit.evaluate import evaluate_model
from kora_dsl.audit.figure_text import amount, percent
from kora_dsl.audit.intervals import share_interval, wilson_interval
from kora_dsl.audit.metrics import Basis, measure
from kora_dsl.audit.predictions import pooled, predictions_of
from kora_dsl.language.parser import parse
from kora_dsl.runner import Runner
from kora_dsl.table.observations import observe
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
    return evaluate_model(model, table, Runner(1)).figures


def predictions(model, table, rows=None):
    seen = observe(table)
    rows = np.arange(len(seen)) if rows is None else rows
    outcome = vote.decide(model, seen.table).take(seen.rows[rows])
    return predictions_of(model, outcome, seen, rows, np.ones(len(rows)))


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
    specificities = [oracle.recall_score(truth != k, said != k, **by) for k in codes]
    assert [one.specificity for one in figures.classes] == pytest.approx(specificities)

    if model.vote.scale:
        strengths = vote.softmax(model, outcome.scores)
        assert figures.log_loss == pytest.approx(oracle.log_loss(truth, strengths, **by))
        assert figures.brier_score == pytest.approx(oracle.brier_score_loss(truth, strengths, **by))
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
    once = predictions(model, table)
    thrice, expected = (measure(model, one, Basis(True, 0, 0)) for one in (pooled([once] * 3), once))
    assert thrice.confusion == expected.confusion
    assert thrice.accuracy_interval == pytest.approx(expected.accuracy_interval)
    assert thrice.roc_auc_interval == pytest.approx(expected.roc_auc_interval)


def test_the_area_compares_rows_within_a_fold():
    random = np.random.default_rng(4)
    model, table = scorecard(random, 2, "scale 0.3")(), rows(random, 2, weighted=False)
    first, second = (predictions(model, table, np.arange(start, 400, 2)) for start in (0, 1))
    squeezed = replace(second, probabilities=second.probabilities * [0.5, 0.5] + [0, 0.5])
    areas = [
        measure(model, pooled([first, other]), Basis(True, 0, 0)).roc_auc for other in (second, squeezed)
    ]
    each = [oracle.roc_auc_score(part.labels, part.probabilities[:, 1]) for part in (first, second)]
    assert areas == pytest.approx([np.mean(each)] * 2, abs=0.002)


def risky_rows(seed, count=3000, slope=1.0):
    """A model of two classes, and rows whose true log odds are `slope` times those that it gives."""
    random = np.random.default_rng(seed)
    model, table = scorecard(random, 2, "otherwise best; scale 0.1")(), rows(random, 2, False, count)
    logits = np.diff(np.log(vote.softmax(model, vote.decide(model, table).scores)))[:, 0]
    labels = (slope * logits + random.logistic(size=count) > 0.3).astype(np.int32)
    return model, replace(table, labels=labels), logits


def test_the_slope_is_that_of_a_logistic_regression():
    model, table, logits = risky_rows(0, slope=0.5)
    fitted = LogisticRegression(C=1e9, tol=1e-9).fit(logits[:, None], table.labels).coef_.item()
    assert figures_of(model, table).calibration_slope == pytest.approx(fitted, rel=1e-3)
    assert fitted == pytest.approx(0.5, abs=0.1)


def test_the_slope_of_many_classes_undoes_a_wrong_scale():
    random = np.random.default_rng(0)
    model, table = scorecard(random, 4, "otherwise best; scale 0.2")(), rows(random, 4, False, 8000)
    noisy = 0.08 * vote.decide(model, table).scores + random.gumbel(size=(8000, 4))
    figures = figures_of(model, replace(table, labels=noisy.argmax(axis=1).astype(np.int32)))
    assert figures.calibration_slope == pytest.approx(0.4, abs=0.04)
    assert figures.mean_confidence > figures.accuracy + 0.1


def test_each_band_and_cutoff_is_what_the_rows_give():
    model, table, _ = risky_rows(1)
    figures, outcome = figures_of(model, table), vote.decide(model, table)
    code = model.class_codes[figures.positive_class]
    risks, is_event = vote.probabilities(model, outcome)[:, code], table.labels == code
    assert sum(band.rows for band in figures.calibration) == 3000
    for band in figures.calibration:
        own = (risks >= band.low) & (risks <= band.high)
        assert (band.rows, band.predicted, band.observed) == pytest.approx(
            (own.sum(), risks[own].mean(), is_event[own].mean())
        )
    assert len(figures.cutoffs) >= 10
    for cutoff in figures.cutoffs:
        given = (risks >= cutoff.risk - 1e-9) & (outcome.reasons != vote.Reason.GAP)
        given |= (outcome.reasons == vote.Reason.GAP) & (outcome.decisions == code)
        expected = given[is_event].mean(), 1 - given[~is_event].mean(), is_event[given].mean()
        assert (cutoff.sensitivity, cutoff.specificity, cutoff.precision) == pytest.approx(expected)


def test_rows_that_the_points_do_not_decide_are_left_out_of_calibration():
    random = np.random.default_rng(5)
    model = scorecard(random, 2, "scale 0.1", "always alarm: if a > 1 then k1")()
    table = rows(random, 2, weighted=False)
    voted = ~(table.columns["a"] > 1) & ~np.isnan(table.columns["c"])
    assert sum(band.rows for band in figures_of(model, table).calibration) == voted.sum()


def test_the_interval_of_the_area_is_as_wide_as_a_bootstraps():
    model, table, logits = risky_rows(2, count=1000)
    drawn = np.random.default_rng(0).integers(1000, size=(300, 1000))
    ranks = stats.rankdata(logits[drawn], axis=1)
    events = table.labels[drawn].sum(axis=1)
    areas = ((ranks * table.labels[drawn]).sum(axis=1) - events * (events + 1) / 2) / (
        events * (1000 - events)
    )
    assert np.diff(figures_of(model, table).roc_auc_interval) == pytest.approx(3.92 * areas.std(), rel=0.12)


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
    expected = stats.binomtest(right, total).proportion_ci(method="wilson")
    assert wilson_interval(right / total, total) == pytest.approx((expected.low, expected.high))


def test_under_groups_the_interval_is_students_over_the_groups():
    random, groups = np.random.default_rng(0), np.arange(10, dtype=np.int32).repeat(400)
    hits = 1.0 * (random.random(4000) < random.uniform(0.45, 0.75, 10)[groups])
    seen = observe(Table(4000, {"x": random.normal(size=4000)}, np.zeros(4000, np.int32), groups=groups))
    expected = stats.ttest_1samp(hits.reshape(10, -1).mean(axis=1), 0).confidence_interval()
    assert share_interval(seen, hits[seen.rows]) == pytest.approx(tuple(expected), abs=0.004)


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


@pytest.mark.parametrize("errors", [0, 1])
def test_a_few_groups_with_hardly_an_error_still_leave_doubt(errors):
    groups = np.arange(12, dtype=np.int32).repeat(100)
    seen = observe(Table(1200, {"x": np.arange(1200.0)}, groups % 2, groups=groups)).strict()
    assert share_interval(seen, 1.0 * (np.arange(1200) >= errors))[0] == pytest.approx(0.76, abs=0.03)
