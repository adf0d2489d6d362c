"""A runner's threads end with the call that started them."""

import threading

import pytest

from kora_dsl.runner import Reporter, Runner


def endless_chunks():
    for _ in Runner(1).map(lambda shared, chunk: None, None, iter(int, 1)):
        pass


def endless_threads():
    for _ in Runner(2).map(lambda shared, chunk: None, None, iter(int, 1)):
        pass


def endless_stage():
    with Reporter().stage("Working", 1) as advance:
        while True:
            advance(0)


@pytest.mark.parametrize("endless", [endless_chunks, endless_threads, endless_stage])
def test_an_interrupt_ends_long_work_on_every_thread(endless):
    before, started = threading.enumerate(), threading.Event()

    def work(piece):
        if piece:
            started.set()
            endless()
        started.wait()

    def interrupt(done):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Runner(2).map_here(work, range(2), interrupt)
    for thread in set(threading.enumerate()).difference(before):
        thread.join(30)
    assert threading.enumerate() == before


def test_results_come_in_order_and_a_runner_serves_again():
    runner, before = Runner(3), threading.enumerate()
    assert list(runner.map(pow, 2, range(20))) == [2**power for power in range(20)]
    assert runner.map_here(str, range(20)) == list(map(str, range(20)))
    assert threading.enumerate() == before
