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
from kora_dsl.mining.weighted.calibration import calibrate
from kora_dsl.mining.weighted.conjunctions import EQUAL, GAP, UNEQUAL, Comparison, joined
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.gain import Gains
from kora_dsl.mining.weighted.histogram import GRADIENT, HESSIAN, SUPPORT, new_histograms
from kora_dsl.mining.weighted.newton import Precision
from kora_dsl.mining.weighted.problem import Targets, pose, thinned
from kora_dsl.mining.weighted.revise import firing_costs
from kora_dsl.mining.weighted.rounding import _least_useful, whole_points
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

    def __init__(self, classes, rules=5):
        data = mixed(1, ROWS, classes) | {"w": np.random.default_rng(2).uniform(0.5, 2, ROWS)}
        problem = pose(task_for(data, MIXED + "weight w"))
        self.space = problem.space._replace(support=0)
        self.grid, self.rows = problem.space.grid, Targets.of(problem.task, problem.rows)
        self.offered = [*map(self.grid.comparison, np.flatnonzero(self.grid.slots.offered).tolist())]
        self.random = np.random.default_rng(classes)
        self.ensemble = Ensemble(self.rows, RIDGE, [], 6 * rules, np.inf)
        while len(self.ensemble.mined) < rules:
            rule = self.random_rule(2)
            if 20 < self.mask(rule).sum() < 150:
                self.ensemble.add(rule, self.grid.cover(rule), self.space)
        for _ in range(2):  # the second makes the Hessians at the optimum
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


@CLASS_COUNTS
def test_many_rules_reach_the_optimum_on_rounded_curvatures(classes):
    case = Case(classes, rules=130)
    fit, design, (gradients, exact) = case.ensemble.fit, case.design(), case.derivatives()
    assert np.abs((design @ gradients).T + case.ridges(131) * case.ensemble.points).max() < 1e-3
    rounded = fit.curvatures[case.ensemble.cells.of_row, case.ensemble.logits] * case.rows.weights[:, None]
    assert 0.01 < np.abs(np.log2(rounded / exact)).max() < 0.5
    for factor, by_row in zip(fit.factors, rounded.T, strict=True):
        assert factor @ factor.T == pytest.approx(design * by_row @ design.T + np.diag(case.ridges(131)))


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
    masks = np.array([case.mask(rule) for rule in [(), *case.rivals()]])

    def fall(new):
        design, total = np.vstack([case.design(), new]), 0
        for gradient, hessian in zip(gradients.T, hessians.T, strict=True):
            inverse = np.linalg.inv((design * hessian) @ design.T + np.diag(case.ridges(len(design))))
            total += (new @ gradient) @ inverse[6:, 6:] @ (new @ gradient) / 2
        return total

    gains, taken = Gains(case.ensemble, as_bits(masks)), []
    assert gains.supports == pytest.approx(masks @ case.rows.counts)
    for place in 3, 9, 7, None:
        rest = [own for own in range(1, len(masks)) if own not in taken]
        expected = [fall(masks[[*taken, own]]) - fall(masks[taken]) for own in rest]
        assert gains.falls[rest] == pytest.approx(expected, rel=1e-2, abs=1e-5)
        if place:
            taken.append(place)
            gains.take(place, ~np.isin(range(len(masks)), [0, *taken]))


@CLASS_COUNTS
def test_firing_costs_are_exact(classes):
    case = Case(classes)
    points, always, never = case.ensemble.points, case.design(), case.design()
    always[2], never[2] = 1, 0
    costs = case.losses(points, always) - case.losses(points, never)
    assert firing_costs(case.ensemble, 2) == pytest.approx(costs, abs=1e-9)


@CLASS_COUNTS
def test_boosting_moves_only_the_base_and_the_new_rules(classes):
    case = Case(classes)
    ensemble = case.ensemble
    for rules in case.offered[-20:-16:2], case.offered[10:11]:
        first, before = ensemble.size, case.objective(ensemble.points, case.design())
        old = ensemble.points[:, 1:].copy()
        assert all(ensemble.add((rule,), case.grid.cover((rule,)), case.space) for rule in rules)
        ensemble.boost()
        assert np.array_equal(ensemble.points[:, 1:first], old)
        assert case.objective(ensemble.points, case.design()) < before
        probabilities = softmax(case.scores(ensemble.points, case.design()), axis=1)
        assert ensemble.probabilities[ensemble.cells.of_row, :classes] == pytest.approx(probabilities)
    ensemble.refit()
    assert ensemble.fit.objective == pytest.approx(case.objective(ensemble.points, case.design()))


def test_zeroed_points_cost_no_more_than_the_allowance():
    random = np.random.default_rng(0)
    design, points = random.random((3, 50, 12)) < 0.4, random.normal(size=(3, 12))
    hessians, spared = design.transpose(0, 2, 1) @ (design * 1.0) + np.eye(12), np.ones((3, 12), bool)
    spared[:, :2] = False
    zeroed, cost = _least_useful(points, hessians, spared, 5.0), 0
    for own, hessian, gone in zip(points, hessians, zeroed, strict=True):
        cost += own[gone] @ np.linalg.solve(np.linalg.inv(hessian)[gone][:, gone], own[gone]) / 2
    assert 3 < cost <= 5
    assert not zeroed[:, :2].any()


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
        tallies, drawn = draw_sample(case.ensemble, 80, phase)
        rows = np.flatnonzero(unpack(drawn))
        assert 70 <= len(rows) <= 81
        totals[rows] += tallies[rows][:, [SUPPORT, GRADIENT, HESSIAN]] / 2000
    expected = np.column_stack([case.rows.counts, gradients[:, 0], hessians[:, 0]])
    assert totals == pytest.approx(expected, rel=0.05)


@CLASS_COUNTS
@pytest.mark.parametrize("histograms_kept", [1, 3, 20])
def test_the_beam_scores_as_sums_over_rows_do_and_finds_the_best(classes, histograms_kept):
    case = Case(classes)
    grid, (statistics, drawn) = case.grid, draw_sample(case.ensemble, 150, 0.5)
    rows = np.flatnonzero(unpack(drawn))
    assert np.any(grid.slots.default_bins < grid.slots.first_bins[1:] - 1), "some common values are unlisted"

    def score(rule):
        own, whole = statistics[rows][case.mask(rule)[rows]].sum(axis=0), statistics[rows].sum(axis=0)
        share = own[HESSIAN::2] / np.maximum(whole[HESSIAN::2], 1e-9)
        excess = own[GRADIENT::2] - share * whole[GRADIENT::2]
        return (excess**2 / (own[HESSIAN::2] * (1 - share) + RIDGE)).sum()

    histograms = new_histograms(grid, statistics, drawn, histograms_kept)
    lines, covers, scores = beam_search(
        case.space._replace(shortest=2), histograms, Goal(RIDGE, grid.slots.offered), [()], 3, 4, 4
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
