"""Each kernel against a plain twin that works row by row."""

from itertools import combinations, product

import numpy as np
import pytest
from kora_dsl.mining.weighted.appraisal import appraise
from kora_dsl.mining.weighted.backfit import cost_tallies
from kora_dsl.mining.weighted.bitsets import rows_of
from kora_dsl.mining.weighted.histograms import new_histograms, sum_slots
from kora_dsl.mining.weighted.leaders import Limits
from kora_dsl.mining.weighted.points import whole_points
from kora_dsl.mining.weighted.rows import distinct_rows, thinned
from kora_dsl.mining.weighted.search import beam_search, best_additions
from kora_dsl.mining.weighted.tallies import COST, GRADIENT, HESSIAN, SUPPORT, draw_sample
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from kora_dsl.mining.bits import as_bits
from kora_dsl.mining.weighted import conjunctions as packing
from kora_dsl.mining.weighted.conjunctions import GAP, NOTHING, cover, joined, pack, unpack
from kora_dsl.mining.weighted.ensemble import Ensemble
from kora_dsl.mining.weighted.newton import Precision
from kora_dsl.mining.weighted.problem import pose
from tests.weighted.tables import MIXED, logistic, mixed, task_for

EXACT = Precision(1e-10, 0.0)
RIDGE = 2.0
DISTINCT = Limits(support=0.0, shortest=2)
CLASS_COUNTS = pytest.mark.parametrize("classes", [2, 3, 6])


def plain_cover(ranks, rule):
    ranks = ranks[:, ranks[0] >= 0]

    def holds(row, comparison):
        feature, operator, rank = unpack(comparison)
        own = ranks[feature, row]
        if own == GAP:
            return operator == packing.MISSING
        return {
            packing.ABOVE: own > rank,
            packing.AT_MOST: own <= rank,
            packing.EQUAL: pack(feature, operator, int(own)) in rule,
            packing.UNEQUAL: own != rank,
            packing.MISSING: False,
            packing.PRESENT: True,
        }[operator]

    return np.array([all(holds(row, comparison) for comparison in rule) for row in range(ranks.shape[1])])


class Case:
    """A fitted ensemble of a few random rules, and the same thing as dense arrays."""

    def __init__(self, classes):
        data = mixed(1, 200, classes) | {"w": np.random.default_rng(2).uniform(0.5, 2, 200)}
        problem = pose(task_for(data, MIXED + "weight w"))
        self.space = problem.space
        self.grid, self.rows = problem.space.grid, problem.evidence(problem.rows)
        self.offered = [int(each) for each in self.grid.menu.comparisons if each != NOTHING]
        self.random = np.random.default_rng(classes)
        self.ensemble = Ensemble(self.rows, RIDGE, [], 30, np.inf)
        while len(self.ensemble.mined) < 5:
            rule = self.random_rule(2)
            if 20 < self.mask(rule).sum() < 150:
                self.ensemble.add(rule, cover(self.grid.ranks, rule), self.space)
        self.ensemble.refit(EXACT)

    def random_rule(self, length):
        return joined(self.random.choice(self.offered, length, replace=False).tolist())

    def mask(self, rule):
        return np.isin(np.arange(len(self.rows.labels)), rows_of(cover(self.grid.ranks, rule)))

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
        return draw_sample(self.rows, self.ensemble.firings.groups, self.ensemble.chances, size, phase)


def test_covers_equal_the_twin():
    case = Case(2)
    value_set = tuple(pack(4, packing.EQUAL, rank) for rank in (1, 4, 7))
    for rule in [
        (),
        value_set,
        tuple(pack(4, packing.UNEQUAL, rank) for rank in (1, 4)),
        joined(value_set, case.offered[9]),
        *(case.random_rule(3) for _ in range(60)),
    ]:
        assert np.array_equal(cover(case.grid.ranks, rule), as_bits(plain_cover(case.grid.ranks, rule)))


def test_ranks_keep_the_order_of_the_values():
    data = mixed(3)
    data["x"][:4] = np.inf, -np.inf, -0.0, 0.0
    problem = pose(task_for(data, MIXED))
    values = data["x"][problem.rows.index]
    expected = np.where(np.isnan(values), GAP, np.unique(values, return_inverse=True)[1])
    assert np.array_equal(problem.space.grid.ranks[0, : len(values)], expected)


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
    firings, fit, roster = case.ensemble.firings, case.ensemble.fit, case.ensemble.roster
    figures = appraise(case.rows, firings, fit, roster.points[0], roster.ridges[1], as_bits(masks))
    for covered, (gain, _, support) in zip(masks, figures, strict=True):
        design, expected = np.vstack([case.design(), covered]), 0
        for gradient, hessian in zip(gradients.T, hessians.T, strict=True):
            inverse = np.linalg.inv((design * hessian) @ design.T + np.diag(case.ridges(len(design))))
            expected += gradient[covered].sum() ** 2 * inverse[-1, -1] / 2
        assert gain == pytest.approx(expected, rel=1e-2, abs=1e-5)
        assert support == pytest.approx(case.rows.counts[covered].sum(), abs=1e-9)


@CLASS_COUNTS
def test_firing_costs_and_the_best_addition_are_exact(classes):
    case = Case(classes)
    points, always, never, grid = case.ensemble.points, case.design(), case.design(), case.grid
    always[2], never[2] = 1, 0
    costs = case.losses(points, always) - case.losses(points, never)
    tallies = cost_tallies(case.ensemble, 2)
    assert tallies[:, COST] == pytest.approx(costs, abs=1e-5)

    first, second = case.ensemble.mined[2]
    lines = np.array([[first, NOTHING], [second, NOTHING], [NOTHING, NOTHING]])
    found = best_additions(grid.ranks, grid.bins, grid.menu, DISTINCT, lines, np.zeros(3, int), tallies)
    for stem, best, figures in zip([(first,), (second,), ()], *found, strict=True):
        covered, taken = case.mask(stem), [unpack(each)[0] for each in stem]
        narrowed = [case.mask(joined(stem, each)) for each in case.offered if unpack(each)[0] not in taken]
        least = min(costs[rows].sum() for rows in narrowed if 0 < rows.sum() < covered.sum())
        assert figures == pytest.approx([costs[covered].sum(), least], abs=1e-3)
        assert costs[case.mask(joined(stem, best))].sum() == pytest.approx(least, abs=1e-3)


def test_a_replaced_rule_fires_on_its_new_rows():
    case = Case(3)
    rule = case.random_rule(1)
    assert case.ensemble.replace(2, rule, case.space)
    expected = softmax(case.scores(case.ensemble.points, case.design()), axis=1)
    assert case.ensemble.chances[case.ensemble.firings.groups, :3] == pytest.approx(expected)
    assert not case.ensemble.add(rule, as_bits(~case.mask(rule)), case.space)
    assert not case.ensemble.replace(3, rule, case.space)


@CLASS_COUNTS
def test_samples_are_unbiased(classes):
    case = Case(classes)
    gradients, hessians = case.derivatives()
    totals = np.zeros((len(gradients), 3))
    for phase in np.arange(2000) / 2000:
        drawn, tallies = case.sample(80, phase)
        rows = rows_of(drawn)
        assert 70 <= len(rows) <= 81
        totals[rows] += tallies[rows][:, [SUPPORT, GRADIENT, HESSIAN]] / 2000
    expected = np.column_stack([case.rows.counts, gradients[:, 0], hessians[:, 0]])
    assert totals == pytest.approx(expected, rel=0.05)


@CLASS_COUNTS
@pytest.mark.parametrize("kept", [1, 3, 20])
def test_histograms_equal_sums_over_rows(classes, kept):
    case = Case(classes)
    grid, (drawn, tallies) = case.grid, case.sample(120)
    rows, histograms = rows_of(drawn), new_histograms(grid.menu, tallies, drawn, kept)
    slots = np.flatnonzero(grid.menu.comparisons != NOTHING)
    holding = np.array([case.mask((each,))[rows] for each in case.offered])
    assert np.any(grid.bins.unlisted < np.diff(grid.menu.first_bins) - 1), "some common values are unlisted"
    for rule in [(), *case.rivals()]:
        sum_slots(histograms, grid.bins, grid.menu, tallies, cover(grid.ranks, rule))
        expected = (holding & case.mask(rule)[rows]) @ tallies[rows]
        np.testing.assert_allclose(np.hstack(histograms.by_slot)[slots], expected, atol=1e-3)


@CLASS_COUNTS
def test_the_beam_finds_the_best_comparison_and_its_best_partner(classes):
    case = Case(classes)
    grid, (drawn, tallies) = case.grid, case.sample(150)
    rows = rows_of(drawn)

    def score(rule):
        own, whole = tallies[rows][case.mask(rule)[rows]].sum(axis=0), tallies[rows].sum(axis=0)
        share = own[HESSIAN::2] / np.maximum(whole[HESSIAN::2], 1e-9)
        excess = own[GRADIENT::2] - share * whole[GRADIENT::2]
        return (excess**2 / (own[HESSIAN::2] * (1 - share) + RIDGE)).sum()

    lines, covers = np.full((6, 2), NOTHING), np.zeros((6, len(drawn)), np.uint64)
    beam_search(grid.ranks, grid.bins, grid.menu, DISTINCT, drawn, tallies, RIDGE, 1, lines, covers)
    first, pair = int(lines[0, 0]), lines[3].tolist()
    assert np.array_equal(covers[3], as_bits(plain_cover(grid.ranks, pair)))
    assert score((first,)) == pytest.approx(max(score((each,)) for each in case.offered), rel=1e-3)
    count = case.mask((first,))[rows].sum()
    pairs = [joined((first, each)) for each in case.offered if unpack(each)[0] != unpack(first)[0]]
    best = max(score(rule) for rule in pairs if case.mask(rule)[rows].sum() < count)
    assert score(joined(pair)) == pytest.approx(best, rel=1e-3)


def test_rounding_is_near_the_best_of_all_neighbouring_whole_points():
    case, unit = Case(2), 0.25
    points, design = case.ensemble.points, case.design()
    whole, _ = whole_points(case.ensemble, unit, np.zeros(points.shape))
    corners = (np.floor(points / unit) + steps for steps in product((0, 1), repeat=points.size))
    best = min(case.objective(corner * unit, design) for corner in corners)
    assert case.objective(whole * unit, design) <= best + 0.2


def test_thinning_keeps_rare_rows_and_every_class_total():
    rows = distinct_rows(task_for(logistic(0, 20_000, base=-5)))
    few = thinned(rows, 2000)
    assert len(few) == pytest.approx(2000, abs=5)
    assert set(rows.index[rows.labels == 1]) <= set(few.index)
    assert np.bincount(few.labels, few.counts) == pytest.approx(np.bincount(rows.labels), rel=1e-3)


def test_distinct_rows_equal_a_plain_tally():
    data = {name: column.round() for name, column in logistic(0, 500).items() if name in ("x0", "x1")}
    data["y"] = logistic(0, 500)["y"]
    rows, lines = distinct_rows(task_for(data)), list(zip(*data.values(), strict=True))
    assert dict(zip((lines[row] for row in rows.index), rows.counts, strict=True)) == {
        line: lines.count(line) for line in lines
    }
    for first, second in combinations(range(len(rows)), 2):
        same = lines[rows.index[first]][:2] == lines[rows.index[second]][:2]
        assert (rows.cells[first] == rows.cells[second]) == same
