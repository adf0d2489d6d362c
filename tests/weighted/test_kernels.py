"""Each kernel against a plain twin that works row by row."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from kora_dsl.mining.bits import as_bits, unpack
from kora_dsl.mining.weighted import conjunctions, ranking
from kora_dsl.mining.weighted.beam import Goal, beam_search
from kora_dsl.mining.weighted.boosting import Booster
from kora_dsl.mining.weighted.calibration import calibrate
from kora_dsl.mining.weighted.conjunctions import EQUAL, GAP, UNEQUAL, Comparison, joined
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.gain import gains_of
from kora_dsl.mining.weighted.histogram import GRADIENT, HESSIAN, SUPPORT, new_histograms
from kora_dsl.mining.weighted.newton import Precision
from kora_dsl.mining.weighted.problem import Targets, pose, thinned
from kora_dsl.mining.weighted.revise import firing_costs
from kora_dsl.mining.weighted.rounding import whole_points
from kora_dsl.mining.weighted.sampling import draw_sample
from tests.weighted.tables import MIXED, logistic, mixed, task_for

EXACT = Precision(1e-10, 0.0)
RIDGE = 2.0
CLASS_COUNTS = pytest.mark.parametrize("classes", [2, 3, 6])
ROWS = 200


def plain_cover(ranks, rule):
    def holds(row, comparison):
        feature, operator, rank = comparison
        own = ranks[feature, row]
        if own == GAP:
            return operator == conjunctions.MISSING
        return {
            conjunctions.ABOVE: own > rank,
            conjunctions.AT_MOST: own <= rank,
            EQUAL: (feature, operator, own) in rule,
            UNEQUAL: own != rank,
            conjunctions.MISSING: False,
            conjunctions.PRESENT: True,
        }[operator]

    return np.array([all(holds(row, comparison) for comparison in rule) for row in range(ROWS)])


class Case:
    """A fitted ensemble of a few random rules, and the same thing as dense arrays."""

    def __init__(self, classes):
        data = mixed(1, ROWS, classes) | {"w": np.random.default_rng(2).uniform(0.5, 2, ROWS)}
        problem = pose(task_for(data, MIXED + "weight w"))
        self.space = problem.space._replace(support=0)
        self.grid, self.rows = problem.space.grid, Targets.of(problem.task, problem.rows)
        self.offered = [*map(self.grid.comparison, np.flatnonzero(self.grid.slots.offered).tolist())]
        self.random = np.random.default_rng(classes)
        self.ensemble = Ensemble(self.rows, RIDGE, [], 30, np.inf)
        while len(self.ensemble.mined) < 5:
            rule = self.random_rule(2)
            if 20 < self.mask(rule).sum() < 150:
                self.ensemble.add(rule, self.grid.cover(rule), self.space)
        self.ensemble.refit(EXACT)

    def random_rule(self, length):
        return joined(
            self.offered[place] for place in self.random.choice(len(self.offered), length, replace=False)
        )

    def mask(self, rule):
        return unpack(self.grid.cover(rule))[:ROWS]

    def rivals(self):
        """Alike, opposite and unrelated rules, so that sums are mended from each other in every way."""
        stem = self.random_rule(1)
        singles = [(each,) for each in self.offered[10:16]]
        return [*singles, stem, stem, *(joined(stem, *self.random_rule(1)) for _ in range(6)), *singles[:2]]

    def design(self):
        rules = [(), *self.ensemble.mined.values()]
        return np.array([plain_cover(self.grid.ranks, rule) for rule in rules], float)

    def scores(self, points, design):
        logits = (points @ design).T
        return np.column_stack([0 * logits, logits]) if len(points) == 1 else logits

    def losses(self, points, design):
        logs = log_softmax(self.scores(points, design), axis=1)
        return -self.rows.weights * logs[np.arange(len(logs)), self.rows.labels]

    def ridges(self, rules):
        return np.array([1e-3] + [RIDGE / 2 if self.rows.class_count == 2 else RIDGE] * (rules - 1))

    def objective(self, points, design):
        return self.losses(points, design).sum() + (self.ridges(len(design)) * points**2).sum() / 2

    def derivatives(self):
        """The gradient and the Hessian of each row's loss, with shape (rows, logits)."""
        chances = softmax(self.scores(self.ensemble.points, self.design()), axis=1)
        truth, weights = np.eye(chances.shape[1])[self.rows.labels], self.rows.weights[:, None]
        logits = slice(-len(self.ensemble.points), None)
        return (weights * (chances - truth))[:, logits], (weights * chances * (1 - chances))[:, logits]

    def sample(self, size, phase=0.5):
        return draw_sample(
            self.ensemble, self.ensemble.cells.of_row, self.ensemble.probabilities, size, phase
        )


def test_covers_equal_the_twin():
    case = Case(2)
    value_set = tuple(Comparison(0, EQUAL, rank) for rank in (1, 4, 7))
    for rule in [
        (),
        value_set,
        tuple(Comparison(0, UNEQUAL, rank) for rank in (1, 4)),
        joined(value_set, case.offered[-9]),
        *(case.random_rule(3) for _ in range(60)),
    ]:
        assert np.array_equal(case.grid.cover(rule), as_bits(plain_cover(case.grid.ranks, rule)))


def test_ranks_keep_the_order_of_the_values():
    data = mixed(3)
    data["x"][:4] = np.inf, -np.inf, -0.0, 0.0
    problem = pose(task_for(data, MIXED))
    values = problem.task.table.columns["x"][problem.rows.rows]
    expected = np.where(np.isnan(values), GAP, np.unique(values, return_inverse=True)[1])
    assert np.array_equal(
        problem.space.grid.ranks[problem.space.grid.numbers_of("x")[0], : len(values)], expected
    )


@CLASS_COUNTS
def test_the_fit_equals_a_general_optimiser(classes):
    case = Case(classes)
    points, design = case.ensemble.points, case.design()
    best = minimize(lambda flat: case.objective(flat.reshape(points.shape), design), np.zeros(points.size))
    assert case.ensemble.fit.objective == pytest.approx(case.objective(points, design), rel=1e-7)
    assert case.ensemble.fit.objective == pytest.approx(best.fun, abs=1e-3)


def test_the_fit_keeps_to_bounds():
    case = Case(2)
    points, (lowest, highest), design = case.ensemble.points, case.ensemble.bounds, case.design()
    lowest[0, 1:] = 0
    assert points[0, 1:].min() < 0
    np.clip(points, lowest, highest, out=points)
    case.ensemble.refit(EXACT)
    bounds = list(zip(lowest[0], highest[0], strict=True))
    best = minimize(lambda flat: case.objective(flat[None], design), np.zeros(points.size), bounds=bounds)
    assert points[0] == pytest.approx(best.x, abs=1e-3)


@CLASS_COUNTS
def test_a_gain_is_that_of_a_newton_step_over_all_points(classes):
    case = Case(classes)
    gradients, hessians = case.derivatives()
    masks = np.array([case.mask(rule) for rule in case.rivals()])
    figures = gains_of(case.ensemble, as_bits(masks)).T
    for covered, (gain, _, support) in zip(masks, figures, strict=True):
        design, expected = np.vstack([case.design(), covered]), 0
        for gradient, hessian in zip(gradients.T, hessians.T, strict=True):
            inverse = np.linalg.inv((design * hessian) @ design.T + np.diag(case.ridges(len(design))))
            expected += gradient[covered].sum() ** 2 * inverse[-1, -1] / 2
        assert gain == pytest.approx(expected, rel=1e-2, abs=1e-5)
        assert support == pytest.approx(case.rows.counts[covered].sum(), abs=1e-9)


@CLASS_COUNTS
def test_firing_costs_are_exact(classes):
    case = Case(classes)
    points, always, never = case.ensemble.points, case.design(), case.design()
    always[2], never[2] = 1, 0
    costs = case.losses(points, always) - case.losses(points, never)
    assert firing_costs(case.ensemble, 2) == pytest.approx(costs, abs=1e-9)


@CLASS_COUNTS
def test_boosting_takes_a_newton_step_on_one_rule_and_the_base(classes):
    case = Case(classes)
    (gradients, hessians), booster, ensemble = case.derivatives(), Booster(case.ensemble), case.ensemble
    rule = (case.offered[-20],)
    inside = case.mask(rule)
    expected = 0
    for gradient, hessian in zip(gradients.T, hessians.T, strict=True):
        own = hessian[inside].sum()
        inverse = np.linalg.inv([[hessian.sum(), own], [own, own + ensemble.logit_ridge]])
        expected += gradient[inside].sum() ** 2 * inverse[1, 1] / 2
    assert booster.gains_of(as_bits(inside[None]))[0, 0] == pytest.approx(expected, rel=1e-2)
    before = case.objective(ensemble.points, case.design())
    assert ensemble.add(rule, as_bits(inside), case.space)
    booster.advance(0)
    assert case.objective(ensemble.points, case.design()) < before
    probabilities = softmax(case.scores(ensemble.points, case.design()), axis=1)
    assert booster.probabilities[:, :classes] == pytest.approx(probabilities)


def test_masses_and_areas_of_every_comparison_equal_sums_over_rows():
    case = Case(2)
    masses, cells = ranking._masses_by_slot(case.grid, case.ensemble), case.ensemble.cells
    for comparison in case.offered:
        expected = np.zeros(masses.shape[1:])
        np.add.at(expected, (cells.of_row, case.rows.labels), case.rows.weights * case.mask((comparison,)))
        np.testing.assert_allclose(masses[case.grid.slot_of(comparison)], expected, atol=1e-9)
    risks = case.ensemble.probabilities[:, 1]
    area = roc_auc_score(case.rows.labels, risks[cells.of_row], sample_weight=case.rows.weights)
    assert ranking._areas(risks[None], cells.masses[None]) == pytest.approx(area)


def test_calibration_equals_logistic_regression():
    data = logistic(0, 20_000, base=-1)
    truth, scores = (data["y"] == "b") * 1, np.column_stack([0 * data["x0"], data["x0"]]).astype(float)
    scale, offsets = calibrate(scores, np.eye(2)[truth])
    fitted = LogisticRegression(C=1e9, tol=1e-8).fit(scores[:, 1:], truth)
    expected = fitted.coef_.item(), fitted.intercept_.item()
    assert (scale, offsets[1] - offsets[0]) == pytest.approx(expected, abs=1e-3)


def test_a_replaced_rule_fires_on_its_new_rows():
    case = Case(3)
    rule = case.random_rule(1)
    assert case.ensemble.replace(2, rule, case.space)
    expected = softmax(case.scores(case.ensemble.points, case.design()), axis=1)
    assert case.ensemble.probabilities[case.ensemble.cells.of_row, :3] == pytest.approx(expected)
    assert not case.ensemble.add(rule, as_bits(~case.mask(rule)), case.space)
    assert not case.ensemble.replace(3, rule, case.space)


@CLASS_COUNTS
def test_samples_are_unbiased(classes):
    case = Case(classes)
    gradients, hessians = case.derivatives()
    totals = np.zeros((len(gradients), 3))
    for phase in np.arange(2000) / 2000:
        drawn, tallies = case.sample(80, phase)
        rows = np.flatnonzero(unpack(drawn))
        assert 70 <= len(rows) <= 81
        totals[rows] += tallies[rows][:, [SUPPORT, GRADIENT, HESSIAN]] / 2000
    expected = np.column_stack([case.rows.counts, gradients[:, 0], hessians[:, 0]])
    assert totals == pytest.approx(expected, rel=0.05)


@CLASS_COUNTS
@pytest.mark.parametrize("histograms_kept", [1, 3, 20])
def test_the_beam_scores_as_sums_over_rows_do_and_finds_the_best(classes, histograms_kept):
    case = Case(classes)
    grid, (drawn, statistics) = case.grid, case.sample(150)
    rows = np.flatnonzero(unpack(drawn))
    assert np.any(grid.slots.default_bins < grid.slots.first_bins[1:] - 1), "some common values are unlisted"

    def score(rule):
        own, whole = statistics[rows][case.mask(rule)[rows]].sum(axis=0), statistics[rows].sum(axis=0)
        share = own[HESSIAN::2] / np.maximum(whole[HESSIAN::2], 1e-9)
        excess = own[GRADIENT::2] - share * whole[GRADIENT::2]
        return (excess**2 / (own[HESSIAN::2] * (1 - share) + RIDGE)).sum()

    histograms = new_histograms(grid, statistics, drawn, histograms_kept)
    lines, covers, scores = beam_search(
        case.space._replace(shortest=2), histograms, Goal(RIDGE), [()], 3, 4, 4
    )
    rules = [joined(grid.comparison(slot) for slot in line if slot >= 0) for line in lines.tolist()]
    assert [*map(len, rules)] == [0] + [1] * 4 + [2] * 4 + [3] * 4
    assert np.array_equal(covers, as_bits(np.array([plain_cover(grid.ranks, rule) for rule in rules])))
    assert scores[1:] == pytest.approx([*map(score, rules[1:])], rel=1e-2)
    assert score(rules[1]) == pytest.approx(max(score((each,)) for each in case.offered), rel=1e-3)
    pairs = [
        pair
        for stem, each in product(rules[1:5], case.offered)
        if each.feature != stem[0].feature
        and case.mask(pair := joined(stem, each))[rows].sum() < case.mask(stem)[rows].sum()
    ]
    assert score(rules[5]) == pytest.approx(max(map(score, pairs)), rel=1e-3)


def test_rounding_is_near_the_best_of_all_neighbouring_whole_points():
    case, unit = Case(2), 0.25
    points, design = case.ensemble.points, case.design()
    whole, _ = whole_points(case.ensemble, unit, 15)
    corners = (np.floor(points / unit) + steps for steps in product((0, 1), repeat=points.size))
    best = min(case.objective(corner * unit, design) for corner in corners)
    assert case.objective(whole * unit, design) <= best + 0.2


def test_thinning_keeps_rare_rows_and_every_class_total():
    rows = task_for(logistic(0, 20_000, base=-5)).observations
    few = thinned(rows, 2000)
    assert len(few) == pytest.approx(2000, abs=5)
    assert set(rows.rows[rows.labels == 1]) <= set(few.rows)
    assert np.bincount(few.labels, few.weights) == pytest.approx(np.bincount(rows.labels), rel=1e-3)
