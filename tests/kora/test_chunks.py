"""A search is cut into chunks that can run anywhere, report progress and be abandoned."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from math import comb

import pytest

from kora_dsl.ir import Amount, KoraMethod
from kora_dsl.mining.kora import search
from kora_dsl.mining.kora.miner import mine
from kora_dsl.mining.kora.search import Part
from kora_dsl.runner import Runner
from tests.kora.tables import Listener, noise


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


@pytest.mark.parametrize("pieces", [1, 2, 5, 20])
def test_the_pieces_of_a_part_meet_end_to_end(pieces):
    whole = Part((3, 7, 0), 9)
    parts = whole.split(pieces)
    assert (len(parts), parts[0].start, parts[-1].stop) == (min(pieces, 6), whole.start, whole.stop)
    assert all(later.start == (earlier.stop, 0, 0) for earlier, later in pairwise(parts))
    assert sum(part.size(10) for part in parts) == pytest.approx(whole.size(10))


@pytest.mark.parametrize("select", ["cover", "all"])
def test_the_rules_do_not_depend_on_where_chunks_run(select, monkeypatch):
    task = noise(40, 30, KoraMethod(select=select, support=Amount(5), errors=Amount(1)))
    alone = mine(task)
    monkeypatch.setattr(search, "_MOST_STEPS", 20_000)
    with PicklingExecutor(2) as executor:
        for runner in (Runner(3), Runner(2, executor)):
            assert mine(replace(task, runner=runner)) == alone
    assert alone.rules and executor.calls > 10


@pytest.mark.parametrize("method", [KoraMethod(), KoraMethod(per_class=500), KoraMethod(select="all")])
def test_progress_adds_up(method, monkeypatch):
    monkeypatch.setattr(search, "_MOST_STEPS", 2_000)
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
