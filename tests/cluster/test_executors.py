import itertools
import multiprocessing
import operator
import os
import socket
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import roofbench as rb
from roofbench._base import executors
from roofbench._base.executors import Tasks, connect, map_ordered


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(executors, "CONNECT_SECONDS", 0.3)


def test_results_keep_their_order_when_later_tasks_end_first():
    second_is_done = threading.Event()

    def work(number):
        if number == 0:
            assert second_is_done.wait(60)
        second_is_done.set()
        return -number

    with ThreadPoolExecutor(2) as pool:
        assert list(map_ordered(pool, work, range(50))) == [-number for number in range(50)]
        assert list(map_ordered(pool, work, [])) == []


@pytest.mark.parametrize(("in_flight", "ahead"), [(None, 6), (2, 2)])
def test_it_reads_a_bounded_number_of_items_ahead(in_flight, ahead):
    items = itertools.count()
    with ThreadPoolExecutor(3) as pool:
        results = map_ordered(pool, operator.neg, items, in_flight=in_flight)
        assert next(items) == 0
        assert list(itertools.islice(results, 10)) == [-number for number in range(1, 11)]
        assert next(items) == 10 + ahead


@pytest.mark.parametrize("fails", [False, True])
def test_an_error_or_a_close_cancels_the_rest(fails):
    started, may_end = [], threading.Event()

    def work(number):
        started.append(number)
        if number:
            may_end.wait(60)
        elif fails:
            raise rb.InputError("row 7 is bad")

    with ThreadPoolExecutor(1) as pool:
        results = map_ordered(pool, work, range(100), in_flight=20)
        if fails:
            with pytest.raises(rb.InputError, match="row 7 is bad"):
                next(results)
        else:
            next(results)
            results.close()
        may_end.set()
    assert started in ([0], [0, 1])


def test_a_broken_or_closed_pool_is_a_clear_error():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert list(map_ordered(pool, abs, [-1, -2, -3])) == [1, 2, 3]
        with pytest.raises(rb.ClusterError, match="lost a worker"):
            list(map_ordered(pool, os._exit, [1]))
    with pytest.raises(rb.ClusterError, match="takes no more tasks"):
        list(map_ordered(pool, abs, [1]))


def test_only_an_executor_will_do():
    with pytest.raises(rb.InputError, match="executor must be"):
        list(map_ordered(4, abs, [1]))


def test_equal_tasks_each_run_even_on_a_pure_executor(cluster):
    for executor in cluster.client.get_executor(pure=True), cluster.client:
        assert len(set(map_ordered(executor, os.urandom, [16] * 20))) == 20


def test_the_window_follows_the_size_of_a_cluster(new_cluster, monkeypatch):
    monkeypatch.setattr(executors, "_POLL_SECONDS", 0)
    cluster = new_cluster()
    tasks = Tasks(cluster.client, abs)
    assert tasks.slots == 1
    cluster.add_workers(1, threads=5)
    assert (list(tasks.finished(0)), tasks.slots) == ([], 5)


def test_large_tasks_cause_no_warning(cluster):
    for executor in cluster.client.get_executor(), cluster.client:
        assert list(map_ordered(executor, len, [bytes(11_000_000)])) == [11_000_000]


def test_dask_does_not_look_inside_items(cluster):
    with connect(cluster.address) as executor:
        assert list(map_ordered(executor, len, [(abs, -5), [(abs, -5)]])) == [2, 1]


def test_the_task_of_a_lost_worker_runs_again_until_it_has_killed_three(new_cluster, tmp_path):
    def dies_once(number):
        if number == 5 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return number

    cluster = new_cluster(allowed_failures=0)
    cluster.add_workers(4)
    with connect(cluster.address) as executor:
        assert list(map_ordered(executor, dies_once, range(20))) == list(range(20))
        assert (tmp_path / "died").exists()
        with pytest.raises(rb.ClusterError, match="3 workers died while they had the same task"):
            list(map_ordered(executor, os._exit, [1]))


def test_a_result_that_is_lost_as_it_is_handed_over_is_made_again(cluster, monkeypatch):
    from distributed import Future

    fetch, lost = Future._result, []

    async def fetch_and_lose_the_first(future, **options):
        result = await fetch(future, **options)
        if not lost:
            lost.append(future.key)
            future._state.status = "lost"
        return result

    monkeypatch.setattr(Future, "_result", fetch_and_lose_the_first)
    assert list(map_ordered(cluster.client, abs, [-1, -2, -3])) == [1, 2, 3]
    assert lost


def test_a_cluster_without_workers(new_cluster, monkeypatch):
    monkeypatch.setattr(executors, "FIRST_WORKER_SECONDS", 0.1)
    cluster = new_cluster()
    with pytest.raises(rb.ClusterError, match="has no workers"), connect(cluster.address):
        pass
    monkeypatch.setattr(executors, "WORKERLESS_SECONDS", 0.5)
    with pytest.raises(rb.ClusterError, match="has had no workers"):
        list(map_ordered(cluster.client, abs, [1]))


def test_a_scheduler_that_stops_ends_the_run(new_cluster):
    cluster = new_cluster()
    cluster.add_workers(1)
    with connect(cluster.address) as executor:
        results = map_ordered(executor, time.sleep, itertools.repeat(0.01))
        next(results)
        cluster.stop_scheduler()
        with pytest.raises(rb.ClusterError):
            list(results)


def test_workers_need_this_version(new_cluster):
    cluster = new_cluster()
    cluster.add_workers(1, prelude="import roofbench; roofbench.__version__ = '0.0.1'")
    with pytest.raises(rb.ClusterError, match=r"one has 0\.0\.1"):
        list(map_ordered(cluster.client, abs, [1]))
    cluster.add_workers(1, prelude="sys.modules['roofbench'] = None")
    with pytest.raises(rb.ClusterError) as refusal, connect(cluster.address):
        pass
    assert "has roofbench 0.0.1" in str(refusal.value)
    assert "cannot import it" in str(refusal.value)


@pytest.mark.parametrize("listens", [False, True])
def test_an_unreachable_scheduler(impatient, listens):
    pytest.importorskip("distributed")
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listens:
            held.listen()
        address = f"127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(rb.ClusterError, match=f"cannot reach .* at {address}"), connect(address):
            pass


@pytest.mark.parametrize("address", ["", " ", "tcp://127.0.0.1:port", "nonsense://127.0.0.1:0"])
def test_a_malformed_address(address):
    pytest.importorskip("distributed")
    with pytest.raises(rb.InputError, match="tcp://HOST:8786"), connect(address):
        pass


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(rb.ClusterError, match="needs Dask"), connect("tcp://127.0.0.1:0"):
        pass
