"""Counting, sampling and the choice of a side against naive twins."""

from itertools import product

import numpy as np
import pytest

from kora_dsl import vote
from kora_dsl.mining.coral.axes import Side
from kora_dsl.mining.coral.rows import COVERED, REMAINING, Rows
from tests.coral.tables import MIXED, labelled, mixed_table, read, train

SIZES = [3, 5, 2, 9]


def random_rows(rng, count, heaviest=8):
    slots = rng.integers(0, SIZES, (count, len(SIZES))).T.astype(np.uint16, order="C")
    return Rows(slots, rng.integers(1, heaviest + 1, count) ** 2 / 4, rng.integers(0, 3, count, np.uint8))


def test_the_totals_of_boxes_as_their_rows_are_covered():
    rng = np.random.default_rng(0)
    rows = random_rows(rng, 700)
    roles = rows.roles.copy()
    for length in [4, 3, 3, 2, 1, 0]:
        axes = rng.permutation(len(SIZES))[:length].tolist()
        box = tuple(Side(axis, (rng.random(SIZES[axis]) < 0.7).tobytes(), 0.0) for axis in axes)
        inside = np.array([all(side.slots[row[side.axis]] for side in box) for row in rows.slots.T])
        expected = [np.bincount(roles, rows.weights * mask).tolist() for mask in (inside, 1)]
        assert rows.totals([box, ()]) == expected
        assert rows.totals([box], cover=True) == expected[:1]
        roles[inside & (roles == REMAINING)] = COVERED
        assert np.array_equal(rows.roles, roles)


@pytest.mark.parametrize("heaviest", [1, 1000])
def test_a_sample_stands_for_the_rows_of_each_role(heaviest):
    rows, sizes = random_rows(np.random.default_rng(0), 60_000, heaviest), (4000, 1000, 10**12)
    rows.weights[-1], rows.roles[-1] = rows.weights.sum() / 10, REMAINING
    sample, boxes = rows.sample(sizes), [(), (Side(0, b"\1\0\0", 0.0),)]
    assert np.allclose(sample.totals(boxes), rows.totals(boxes), rtol=0.1)
    assert np.allclose(np.bincount(sample.roles), [3000, 1000, 20_000], rtol=0.1)


def test_no_set_of_names_with_as_few_foreign_rows_covers_more():
    rng = np.random.default_rng(0)
    codes = rng.integers(9, size=4000)
    data = labelled(
        {"v": np.char.add("k", codes.astype(str))}, rng.random(4000) < rng.beta(0.4, 0.4, 9)[codes]
    )
    is_own, rule = data["y"] == "a", train(data).rules[0]
    sets = (np.array(admitted)[codes] for admitted in product([False, True], repeat=9))
    (own, foreign), *others = (
        (rows[is_own].sum(), rows[~is_own].sum())
        for rows in (np.isin(data["v"], rule.conditions[0].values) != rule.conditions[0].negated, *sets)
    )
    assert own == max(other_own for other_own, other_foreign in others if other_foreign <= foreign) > 0


def test_every_side_of_a_first_rule_cuts_its_ratio_by_a_third():
    checked = 0
    for seed in range(10):
        data = mixed_table(seed, rows=1000)
        model, table = train(data, MIXED), read(data, MIXED)[1]

        def ratio(conditions, model=model, table=table):
            own, foreign = np.bincount(table.labels, vote.fires(conditions, model.feature_named, table))
            return foreign / own

        if len(sides := model.rules[0].conditions) > 1:
            assert all(ratio(sides) < 2 / 3 * ratio(set(sides) - {side}) for side in sides)
            checked += 1
    assert checked > 4
