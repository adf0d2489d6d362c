"""The classes, or the boxes of one class, share the threads."""

from contextlib import contextmanager

import pytest

from kora_dsl.mining.coral import miner, search
from kora_dsl.runner import Reporter
from tests.coral.tables import MIXED, mixed_table, train


class Progress(Reporter):
    @contextmanager
    def stage(self, label, total):
        self.shares = []
        yield lambda done: self.shares.append(done / total)


@pytest.mark.parametrize("cells_for_classes", [range(10**9), range(0)])
def test_the_rules_do_not_depend_on_how_threads_share_the_work(cells_for_classes, monkeypatch):
    data, progress = mixed_table(3, rows=2000, classes=4), Progress()
    alone = train(data, MIXED)
    monkeypatch.setattr(miner, "_CELLS_FOR_SIDE_BY_SIDE", cells_for_classes)
    monkeypatch.setattr(search, "_CELLS_PER_CHUNK", 1)
    assert train(data, MIXED, jobs=3, reporter=progress) == alone
    assert alone.rules and sum(progress.shares) == pytest.approx(1)
