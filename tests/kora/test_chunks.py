"""A search is cut into chunks that can run anywhere, report progress and be abandoned."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations
from math import comb

import numpy as np
import pytest

from kora_dsl.ir import Amount, KoraMethod
from kora_dsl.mining.kora import search
from kora_dsl.mining.kora.miner import mine
from kora_dsl.mining.kora.stretches import Stretch
from kora_dsl.runner import Runner
from tests.kora.tables import Listener, flag_task, noise


class PicklingExecutor(ThreadPoolExecutor):
    calls = 0

    def submit(self, function, *arguments):
        self.calls += 1
        return super().submit(*pickle.loads(pickle.dumps((function, *arguments))))


class Watcher(Listener):
    """Presses Ctrl-C after so many reports of progress."""

    def __init__(self, patience=None):
        super().__init__()
        self.patience, self.steps = patience, []

    @contextmanager
    def stage(self, label, total):
        def advance(done):
            self.steps.append(done / total)
            if len(self.steps) == self.patience:
                raise KeyboardInterrupt

        self.steps.clear()
        yield advance


@pytest.mark.parametrize("length", [2, 3, 4, 6])
def test_prefixes_are_numbered_in_dictionary_order(length):
    whole = Stretch.whole(8, length)
    prefixes = [list(prefix) for prefix in combinations(range(8), length - 1)]
    assert [whole.prefix(number) for number in range(whole.size)] == prefixes
    assert whole.prefix(whole.size) > prefixes[-1]
    for size in range(1, length):
        for beginning in map(list, combinations(range(8), size)):
            assert whole.number_of(beginning) == sum(prefix < beginning for prefix in prefixes)


@pytest.mark.parametrize("select", ["cover", "all"])
def test_the_rules_do_not_depend_on_where_chunks_run(select, monkeypatch):
    task = noise(40, 30, KoraMethod(select=select, support=Amount(5), errors=Amount(1)))
    alone = mine(task)
    monkeypatch.setattr(search, "FUEL", 20_000)
    with PicklingExecutor(2) as executor:
        for runner in (Runner(3), Runner(2, executor)):
            assert mine(replace(task, runner=runner)) == alone
    assert alone.rules and executor.calls > 10


@pytest.mark.parametrize("method", [KoraMethod(), KoraMethod(per_class=500), KoraMethod(select="all")])
def test_progress_adds_up(method, monkeypatch):
    monkeypatch.setattr(search, "FUEL", 2_000)
    watcher = Watcher()
    mine(replace(noise(30, 8, method), runner=Runner(1, reporter=watcher)))
    assert min(watcher.steps) >= 0 and sum(watcher.steps) == pytest.approx(1)


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_huge_search_states_its_size_and_can_be_stopped(jobs):
    watcher = Watcher(patience=10)
    with pytest.raises(KeyboardInterrupt):
        mine(replace(noise(200, 500, KoraMethod((5, 5))), runner=Runner(jobs, reporter=watcher)))
    assert watcher.notices[0].startswith(f"searching {32 * comb(500, 5):,} conjunctions of length 5")
    assert 0 < sum(watcher.steps) < 0.01


@pytest.mark.parametrize("errors", [0, 1, 7, 8, 15, 16, 40, 300])
def test_striking_keeps_exactly_the_sufficient_pairs(errors):
    """Against a matrix product, on a table large enough that most candidates are struck out unseen."""
    rng = np.random.default_rng(errors)
    labels = (np.arange(3000) >= 600).astype(int)
    typical_share = np.sqrt((errors + 3) / 2400)
    flags = rng.random((3000, 150)) < np.where(
        labels[:, None], typical_share * rng.uniform(0.8, 1.5, 150), 0.5
    )
    holds = np.stack([flags, ~flags], axis=2).reshape(3000, -1).astype(np.float32)
    own, foreign = (part.T @ part for part in (holds[:600], holds[600:]))
    expected = {
        (a // 2, a % 2, b // 2, b % 2) for a, b in np.argwhere(np.triu((own >= 130) & (foreign <= errors), 1))
    }
    rules = mine(
        flag_task(flags, labels, KoraMethod((2, 2), "all", support=Amount(130), errors=Amount(errors)))
    ).rules
    found = {
        tuple(
            part for condition in rule.conditions for part in (int(condition.feature[1:]), condition.negated)
        )
        for rule in rules
        if rule.points[0][0] == "A"
    }
    assert found == expected != set()
