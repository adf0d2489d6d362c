"""Counting, sampling and ranking against naive twins."""

from itertools import combinations

import numpy as np
import pytest

from kora_dsl.mining.coral.boxes import EMPTY_BOX, Boxes, add_side
from kora_dsl.mining.coral.histograms import (
    COVERED,
    FOREIGN,
    REMAINING,
    CachedSubset,
    draw_sample,
    fill_histograms,
    keep_sharp,
)

SIZES = [3, 5, 2, 9]
STARTS = np.cumsum([0, *SIZES])


def random_boxes(rng, count):
    """Candidates, and by place each one's sides as pairs of an axis and its admitted slots."""
    candidates, boxes = Boxes(max(SIZES)), {EMPTY_BOX: ()}
    choices = [rng.integers(0, 2, (2, size), np.uint8) for size in SIZES]
    for place in candidates.reserve(count).tolist():
        parent = int(rng.choice([at for at, box in boxes.items() if len(box) < len(SIZES)]))
        axis = int(rng.choice(sorted(set(range(len(SIZES))) - {axis for axis, _ in boxes[parent]})))
        slots = choices[axis][rng.integers(2)]
        with np.errstate(over="ignore"):
            add_side(candidates.records.view(np.recarray), candidates.admitted, parent, axis, slots, place)
        candidates.records["own_share"][place] = 1
        boxes[place] = (*boxes[parent], (axis, slots.tobytes()))
    return candidates, boxes


class RandomRows:
    def __init__(self, rng, order="C"):
        self.slots = rng.integers(0, SIZES, (700, len(SIZES)))
        self.weights, self.roles = rng.integers(1, 9, 700) / 4, rng.integers(0, 3, 700, np.uint8)
        table = np.array(self.slots + STARTS[:-1], np.uint16, order=order)
        self.own, self.foreign = (
            CachedSubset(
                table, self.weights, self.roles, np.flatnonzero(among).astype(np.uint32), role, STARTS[-1]
            )
            for among, role in [(self.roles != FOREIGN, REMAINING), (self.roles == FOREIGN, FOREIGN)]
        )

    def counts(self, box):
        counts = np.zeros((3, STARTS[-1]))
        for slots, weight, role in zip(self.slots, self.weights, self.roles, strict=True):
            if all(admitted[slots[axis]] for axis, admitted in box):
                counts[role, slots + STARTS[:-1]] += weight
        return counts


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("words", [0, 60, 10_000])
def test_histograms_are_right_whatever_is_cached_or_covered_since(order, words, monkeypatch):
    monkeypatch.setattr("kora_dsl.mining.coral.histograms._CACHED_WORDS", words)
    rng = np.random.default_rng(words)
    rows, (candidates, boxes) = RandomRows(rng, order), random_boxes(rng, 25)
    sides = candidates.records, candidates.admitted, STARTS
    for step in range(3):
        parents = rng.choice(list(boxes), 30)
        counts = np.zeros((len(parents), 3, STARTS[-1]))
        fill_histograms(rows.own.subset, rows.own.cache, sides, parents, step, counts)
        fill_histograms(rows.foreign.subset, rows.foreign.cache, sides, parents, 0, counts)
        assert np.array_equal(counts, [rows.counts(boxes[parent]) for parent in parents])
        rows.roles[(rows.roles == REMAINING) & (rng.random(700) < 0.3)] = COVERED


def test_a_box_is_sharp_if_each_earlier_side_cuts_its_ratio():
    rng = np.random.default_rng(0)
    rows, (candidates, boxes) = RandomRows(rng), random_boxes(rng, 80)

    def is_sharp(box):
        own, _, foreign = rows.counts(box).sum(axis=1)
        wider = (rows.counts(box[:at] + box[at + 1 :]).sum(axis=1) for at in range(len(box) - 1))
        return all(foreign * wider_own < 2 / 3 * own * wider_foreign for wider_own, _, wider_foreign in wider)

    ranked = np.array(list(boxes))
    subsets, caches = (rows.own.subset, rows.foreign.subset), (rows.own.cache, rows.foreign.cache)
    kept = keep_sharp(subsets, caches, (candidates.records, candidates.admitted, STARTS), ranked, len(ranked))
    assert ranked[:kept].tolist() == [place for place, box in boxes.items() if is_sharp(box)]
    assert 1 < kept < len(boxes)


def test_candidates_are_ranked_and_listed_once():
    rng = np.random.default_rng(0)
    candidates, boxes = random_boxes(rng, 300)
    del boxes[EMPTY_BOX]
    ranks = candidates.records["rank"]
    ranks[:, ::5] = rng.integers(0, 2, (len(ranks), 2))
    firsts = {}
    for place in sorted(boxes, key=lambda place: (ranks[place].tolist(), boxes[place])):
        firsts.setdefault(frozenset(boxes[place]), place)
    expected = list(firsts.values())
    assert candidates.ranked(np.array(list(boxes))).tolist() == expected
    assert candidates.ranked(np.array(list(boxes)), without=np.array(expected[:9])).tolist() == expected[9:]


@pytest.mark.parametrize("fewest", [0, 2, 3])
def test_parents_lack_one_or_two_sides(fewest):
    candidates, boxes = random_boxes(np.random.default_rng(0), 40)
    for place, box in boxes.items():
        parents = candidates.parents(np.array([place]), fewest)
        records = candidates.records
        found = [
            tuple(boxes[side][-1] for side in parent["sides"][: parent["length"]])
            for parent in records[parents]
        ]
        lengths = range(max(fewest, len(box) - 2), len(box))
        assert sorted(found) == sorted(kept for length in lengths for kept in combinations(box, length))


@pytest.mark.parametrize("size", [1, 50, 200, 600])
@pytest.mark.parametrize("heaviest", [1, 1000])
def test_a_sample_falls_at_equal_steps_of_weight(size, heaviest):
    rng = np.random.default_rng(size)
    weights, roles = rng.integers(1, heaviest + 1, 1000) ** 2 / 4, rng.integers(0, 2, 1000, np.uint8)
    part = CachedSubset(
        np.zeros((1000, 1), np.uint16), weights, roles, np.arange(1000, dtype=np.uint32), REMAINING, 1
    )
    rows = np.flatnonzero(roles == COVERED)
    expected = rows, weights[rows]
    if len(rows) > size:
        stride = weights[rows].sum() / size
        places = weights[rows].cumsum().searchsorted((np.arange(size) + 0.5) * stride)
        places, times = np.unique(places, return_counts=True)
        expected = rows[places], times * stride
    drawn = np.empty(1001, np.uint32), np.empty(1001)
    count = draw_sample(part.subset, COVERED, size, *drawn)
    assert np.array_equal([each[:count] for each in drawn], expected)
