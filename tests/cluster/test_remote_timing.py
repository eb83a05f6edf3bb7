"""No test here depends on a speed."""

import itertools
import json
import multiprocessing
import os
import platform
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import roofbench as rb

pytestmark = pytest.mark.usefixtures("timing_host")
RAN = ("ok", "noisy")
HASTY = {"budget": 1e-6}

# Makes a worker log each task's core, start, end and number of results.
SPY = """
import time
from roofbench._blocks import remote
from roofbench._host.processor import siblings
def spy(cpu, *rest, original=remote._time_on):
    start = time.monotonic()
    timings, has_given_up = original(cpu, *rest)
    time.sleep(0.01)
    with open({log!r}, "a") as log:
        print(min(siblings(cpu)), start, time.monotonic(), len(timings), file=log)
    return timings, has_given_up
remote._time_on = spy
"""


@pytest.fixture
def remote():
    from roofbench._blocks import remote

    return remote


def processes(count, **options):
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), **options)


@pytest.mark.parametrize("kind", ["threads", "processes", "dask", "dask client"])
def test_rows_match_a_local_run_and_say_where_they_ran(request, numbered_block, kind):
    code = bytes.fromhex(numbered_block(1))
    odd = ["zz", "", code, bytearray(code), memoryview(code), threading.Lock(), bytearray()]
    blocks = [
        *map(numbered_block, range(100)),
        *odd,
        rb.SourceBlock(name="one", hex=code.hex(), is_loop=True),
    ]
    with ExitStack() as stack:
        if kind.startswith("dask"):
            client = request.getfixturevalue("cluster").client
            executor = client.get_executor() if kind == "dask" else client
        else:
            executor = stack.enter_context(ThreadPoolExecutor(3) if kind == "threads" else processes(2))
        timings = rb.time_blocks(blocks, executor=executor, **HASTY)
        assert rb.time_blocks([], executor=executor) == []

    def facts(timing):
        where = timing.conditions and (timing.conditions.host, timing.conditions.cpu, timing.conditions.mode)
        return timing.hex, timing.status in RAN or timing.detail, where

    assert list(map(facts, timings)) == list(map(facts, rb.time_blocks(blocks, **HASTY)))
    assert timings[0].conditions.host == platform.node()
    assert timings[0].conditions.core in os.sched_getaffinity(0)


def test_tasks_never_share_a_core_and_equal_blocks_are_each_measured(
    new_cluster, remote, numbered_block, tmp_path, monkeypatch
):
    """Three runs at once: on threads, on processes, and on a cluster that would merge equal tasks."""
    log = tmp_path / "tasks"
    spy = SPY.format(log=str(log))
    monkeypatch.setattr(remote, "_time_on", remote._time_on)
    monkeypatch.setattr(remote, "_MAX_BLOCKS", 8)
    exec(spy, {})
    cluster = new_cluster()
    cluster.add_workers(2, threads=2, prelude=spy)
    allowed = os.sched_getaffinity(0)
    two_cpus = sorted(allowed)[:2]
    confine = f"import os\nos.sched_setaffinity(0, {two_cpus})\n"
    with (
        ThreadPoolExecutor(3, initializer=os.sched_setaffinity, initargs=(0, two_cpus)) as threads,
        processes(2, initializer=exec, initargs=(confine + spy, {})) as pool,
        ThreadPoolExecutor(3) as runs,
    ):
        pool.submit(int).result()
        executors = threads, pool, cluster.client.get_executor(pure=True)
        blocks = [numbered_block(0)] * 160
        for timings in runs.map(lambda each: rb.time_blocks(blocks, executor=each, **HASTY), executors):
            assert [timing.status in RAN for timing in timings] == [True] * 160
    tasks = sorted(tuple(map(float, line.split())) for line in log.read_text().splitlines())
    assert sum(count for *_, count in tasks) == 3 * 160
    for (core, _, end, _), (next_core, next_start, _, _) in itertools.pairwise(tasks):
        assert core != next_core or end <= next_start


def test_workers_caps_the_tasks_at_once(remote, numbered_block, monkeypatch):
    alone, original = threading.Lock(), remote._run_task

    def only_one(task):
        assert alone.acquire(blocking=False)
        try:
            return original(task)
        finally:
            alone.release()

    monkeypatch.setattr(remote, "_run_task", only_one)
    with ThreadPoolExecutor(4) as pool:
        assert len(rb.time_blocks([numbered_block(0)] * 100, executor=pool, workers=1, **HASTY)) == 100


def test_tasks_that_run_out_of_time_hand_their_blocks_back(remote, numbered_block, monkeypatch):
    monkeypatch.setattr(remote, "_TASK_SECONDS", 0)
    blocks = list(map(numbered_block, range(40)))
    with ThreadPoolExecutor(3) as pool:
        assert [timing.hex for timing in rb.time_blocks(blocks, executor=pool, **HASTY)] == blocks


def test_an_endless_input_is_read_only_so_far_past_a_slow_task(remote, numbered_block, monkeypatch):
    monkeypatch.setattr(remote, "_WINDOW_PER_SLOT", 50)
    monkeypatch.setattr(remote, "_MAX_BLOCKS", 8)
    numbers, original = itertools.count(), remote._run_task

    def first_is_slow(task):
        if task.jobs[0].block == numbered_block(0):
            time.sleep(0.5)
        return original(task)

    monkeypatch.setattr(remote, "_run_task", first_is_slow)
    with ThreadPoolExecutor(2) as pool:
        timings = rb.iter_block_timings(map(numbered_block, numbers), executor=pool, **HASTY)
        assert next(timings).hex == numbered_block(0)
        timings.close()
    assert next(numbers) <= 2 * 50 + 8


def test_a_small_task_of_a_large_run_gets_no_extra_rounds(remote, numbered_block, monkeypatch):
    seen = []

    def noting(_cpu, task, progress, _ends_at):
        seen.append(progress.may_be_small)
        return dict.fromkeys(range(len(task.jobs)), rb.BlockTiming(hex="", status=rb.Status.NOISY)), False

    monkeypatch.setattr(remote, "_time_on", noting)
    with ThreadPoolExecutor(1) as pool:
        rb.time_blocks([numbered_block(0)] * 100, executor=pool, workers=1)
        rb.time_blocks([numbered_block(0)], executor=pool)
    assert seen == [False, False, False, True]


@pytest.mark.parametrize(("quiet", "tried"), [({1}, [0, 1]), (set(), [0, 1, 0, 0])])
def test_blocks_leave_a_shared_core_but_not_for_ever(
    remote, numbered_block, monkeypatch, tmp_path, quiet, tried
):
    seen = []

    def time_unordered(jobs, _clock, cpus, _workers, should_stop, progress):
        seen.extend(cpus)
        progress.note([remote.CoreState(starved_seconds=0 if cpus[0] in quiet else 5)])
        if not should_stop():
            yield from ((index, rb.BlockTiming(hex=job.block, status=rb.Status.OK)) for index, job in jobs)

    monkeypatch.setenv("ROOFBENCH_LOCK_DIR", str(tmp_path))
    monkeypatch.setattr(remote.pool, "idle_cpus", set)
    changes = {
        "timing_cpus": lambda: [[0, 1], [1, 0]][os.getpid() % 2],
        "_TASK_SECONDS": -1,
        "_contended_cpus": set(),
    }
    for name, value in (changes | {"time_unordered": time_unordered}).items():
        monkeypatch.setattr(remote, name, value)
    with ThreadPoolExecutor(1) as pool:
        assert [one.hex for one in rb.time_blocks([numbered_block(0)], executor=pool)] == [numbered_block(0)]
    assert seen == tried


def test_a_worker_of_another_architecture_is_refused(remote, numbered_block):
    pretend = "import platform; platform.machine = lambda: 'riscv64'"
    with (
        processes(1, initializer=exec, initargs=(pretend, {})) as pool,
        pytest.raises(rb.UnsupportedHostError, match=f"on the worker {platform.node()}: it is riscv64"),
    ):
        rb.time_blocks([numbered_block(0)], executor=pool)


def test_the_result_is_whole_after_a_worker_is_killed_midway(cluster, numbered_block):
    blocks = list(map(numbered_block, range(1500)))
    with cluster.losing_a_worker() as executor:
        timings = rb.time_blocks(blocks, executor=executor, **HASTY)
    assert [(one.hex, one.status in RAN) for one in timings] == [(block, True) for block in blocks]


@pytest.mark.parametrize("stop", ["Ctrl-C", "lost scheduler"])
def test_the_command_resumes_without_losing_or_repeating_a_row(
    request, cli, cluster, numbered_block, tmp_path, stop
):
    blocks = list(map(numbered_block, range(1500)))
    source, output, journal = tmp_path / "in.hex", tmp_path / "out.jsonl", tmp_path / "out.jsonl.partial"
    source.write_text("\n".join(blocks))
    output.write_text("earlier")
    first = cluster
    if stop == "lost scheduler":
        first = request.getfixturevalue("new_cluster")()
        first.add_workers(1)
    arguments = ["time", "-i", source, "-o", output, "--budget", "1e-6", "--cluster"]
    command = [sys.executable, "-m", "roofbench", *arguments, first.address, "--workers", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        while not (journal.exists() and journal.stat().st_size > 1000):
            assert run.poll() is None, run.stderr.read()
            time.sleep(0.001)
        run.send_signal(signal.SIGSTOP)
        if not journal.exists() or journal.read_text().count("\n") > 900:
            run.kill()
            pytest.skip("this process was held up until the run had nearly ended")
        run.send_signal(signal.SIGINT) if stop == "Ctrl-C" else first.stop_scheduler()
        run.send_signal(signal.SIGCONT)
        said = run.stderr.read()
    assert run.returncode == (130 if stop == "Ctrl-C" else 1), said
    assert "Add --resume" in said
    assert "Traceback" not in said
    assert output.read_text() == "earlier"
    measured = dict(map(json.loads, journal.read_text().splitlines()[1:]))

    assert cli(*arguments, cluster.address, "--resume").status == 0
    rows = [json.loads(line) for line in output.read_text().splitlines()]
    assert [row["hex"] for row in rows] == blocks
    assert {row["host"] for row in rows} == {platform.node()}
    assert 0 < len(measured) < len(blocks)
    assert all(rows[index]["cycles"] == row["cycles"] for index, row in measured.items())


def test_cycles_under_the_roof_of_another_machine_say_so(cli, new_cluster, numbered_block, tmp_path):
    cluster = new_cluster()
    disguise = (
        "from roofbench._host import processor; "
        "processor.host_name, processor.cpu_name = lambda: 'node7', lambda *_: 'Q'"
    )
    cluster.add_workers(1, prelude=disguise)

    def time_under(cpu, *options):
        metadata = {"clock_hertz": 1e9} | ({"cpu": cpu} if cpu else {})
        rb.RooflineModel("mine", {"fp64": 16e9}, {"l1": 64e9}, metadata=metadata).save(tmp_path / "m.json")
        done = cli(
            "time", numbered_block(0), "zz", "-m", tmp_path / "m.json", "--json", "--budget", 0.01, *options
        )
        return json.loads(done.stdout)["rows"][0]["flags"], done.stderr

    flags, said = time_under(None, "--cluster", cluster.address)
    assert flags == "foreign_roof"
    assert "under the roof of mine" in said
    assert "1 on node7 (Q)" in said
    flags, said = time_under("Q", "--cluster", cluster.address)
    assert flags is None
    assert "1 on node7 (Q)" in said
    assert time_under("Q")[0] == "foreign_roof"
    flags, said = time_under(None)
    assert flags is None
    assert "roof" not in said.replace("roofbench", "")


def test_the_wait_for_cores_that_a_frozen_process_holds_is_bounded(remote, sample, monkeypatch, tmp_path):
    monkeypatch.setenv("ROOFBENCH_LOCK_DIR", str(tmp_path))
    monkeypatch.setattr(remote, "CLAIM_PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(remote, "_TASK_SECONDS", 0.05)
    with ExitStack() as stack:
        for cpu in remote.timing_cpus():
            stack.enter_context(remote.claim_core([cpu], 0))
        with pytest.raises(rb.ClusterError, match="no worker has had a free core"):
            rb.time_blocks([sample.nop], executor=stack.enter_context(ThreadPoolExecutor(1)))
