"""`--cluster` on a real local cluster of worker processes."""

import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

from kora_dsl import KoraError, cluster


class DieOnce(WorkerPlugin):
    """Ends the first worker that starts a chunk of Kora's work."""

    def __init__(self, marker):
        self.marker = marker

    def transition(self, key, start, finish, **_):
        if finish == "executing" and "call" in str(key) and not self.marker.exists():
            self.marker.touch()
            os._exit(1)


@pytest.fixture(scope="module")
def address():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as local:
        yield local.scheduler_address


@pytest.fixture
def spec(tmp_path):
    table = np.random.default_rng(0).integers(0, 2, (300, 161))
    header = ",".join(["y", *(f"x{column}" for column in range(160))])
    np.savetxt(tmp_path / "d.csv", table, "%d", ",", header=header, comments="")
    (tmp_path / "s.kora").write_text(
        'classifier m; data "d.csv"; target y; rules kora { length 4; per_class 3 }'
    )
    return tmp_path / "s.kora"


def test_the_model_has_the_same_bytes_though_a_worker_dies(kora, address, spec, tmp_path):
    assert kora("train", spec, "--out", tmp_path / "threads")[0] == 0
    with Client(address) as client:
        client.register_plugin(DieOnce(tmp_path / "died"))
    assert kora("train", spec, "--out", tmp_path / "cluster", "--cluster", address)[0] == 0
    assert (tmp_path / "died").exists()
    assert (tmp_path / "cluster/m.model.kora").read_bytes() == (
        tmp_path / "threads/m.model.kora"
    ).read_bytes()


def test_evaluate_gives_the_same_figures(kora, address, spec):
    arguments = ("evaluate", spec, "--folds", "2", "--json")
    status, figures, _ = kora(*arguments)
    assert kora(*arguments, "--cluster", address)[:2] == (status, figures)
    assert status == 0


DIE = "__import__('os')._exit(1)"
DIE_WHEN_SENT = f"type('Fatal', (), {{'__reduce__': lambda _: {DIE}}})()"


@pytest.mark.parametrize("work", [DIE, DIE_WHEN_SENT], ids=["working", "sending a result"])
def test_a_scheduler_that_dies_is_named(monkeypatch, caplog, work):
    """It shares its process with the only worker."""
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 2)
    script = """if True:
        import distributed
        options = dict(processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None)
        local = distributed.LocalCluster(n_workers=1, **options)
        print(local.scheduler_address, flush=True)
        input()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as scheduler:
        address = scheduler.stdout.readline().strip()
        lost = pytest.raises(KoraError, match=f"lost the dask scheduler at {address}")
        with lost, cluster.connect(address) as executor:
            executor.submit(eval, work, {}).result(timeout=30)
    assert not isinstance(lost.excinfo.value.__context__, TimeoutError)
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []


def test_a_scheduler_that_does_not_answer_is_named(kora, spec, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        status, _, err = kora("evaluate", spec, "--cluster", f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert status == 1
    assert "cannot reach a dask scheduler" in err
