import fcntl
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

import pytest

import roofbench as rb
from roofbench._blocks import pool
from roofbench._host import core_locks
from roofbench._host.core_locks import claim_core, lock_paths

pytestmark = pytest.mark.usefixtures("timing_host")


@pytest.fixture
def cpu(tmp_path, monkeypatch):
    """The only CPU allowed, with locks that no other program knows."""
    allowed = os.sched_getaffinity(0)
    monkeypatch.setenv("ROOFBENCH_LOCK_DIR", str(tmp_path / "locks"))
    os.sched_setaffinity(0, {min(allowed)})
    pool.close_all()
    yield min(allowed)
    pool.close_all()
    os.sched_setaffinity(0, allowed)


@contextmanager
def holding(path):
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def is_free(cpu):
    with claim_core([cpu], 0) as claimed:
        return claimed is not None


def test_a_claim_covers_the_other_thread_of_the_core(cpu, monkeypatch):
    monkeypatch.setattr(core_locks, "siblings", lambda cpu: {cpu % 4, cpu % 4 + 4})
    with claim_core([5], 0) as first, claim_core([1, 5, 6], 0) as second:
        assert (first, second) == (5, 6)
        assert not is_free(2)
    assert is_free(1)


def test_a_claim_dies_with_its_holder_though_a_forked_copy_lives(cpu):
    program = (
        "import os, sys\nfrom roofbench._host.core_locks import claim_core\n"
        f"with claim_core([{cpu}], 0):\n"
        "    os.fork() or print(flush=True)\n    sys.stdin.read()\n    os._exit(0)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        assert not is_free(cpu)
        holder.kill()
        holder.wait()
        assert is_free(cpu)


def test_every_user_can_take_the_locks(cpu, monkeypatch):
    earlier = os.umask(0o077)
    try:
        paths = list(lock_paths(cpu))
    finally:
        os.umask(earlier)
    monkeypatch.delenv("ROOFBENCH_LOCK_DIR")
    if Path(f"/sys/devices/system/cpu/cpu{cpu}/topology").exists():
        paths += lock_paths(cpu)
    assert all(path.stat().st_mode & 0o444 == 0o444 for path in paths)
    assert len({(path.stat().st_dev, path.stat().st_ino) for path in paths}) == len(paths)


def test_without_locks_a_local_run_works_and_a_task_says_what_to_do(
    cpu, numbered_block, tmp_path, monkeypatch
):
    monkeypatch.delenv("ROOFBENCH_LOCK_DIR")
    monkeypatch.setattr(core_locks, "SYSTEM_DEVICES", tmp_path / "hidden")
    assert rb.time_block(numbered_block(0), budget=0.01).cycles is not None
    with ThreadPoolExecutor(1) as threads, pytest.raises(rb.UnsupportedHostError, match="ROOFBENCH_LOCK_DIR"):
        rb.time_blocks([numbered_block(0)], executor=threads)


def test_a_local_run_waits_for_its_turn_on_the_core(cpu, numbered_block, monkeypatch):
    monkeypatch.setattr(core_locks, "TURN_PATIENCE_SECONDS", 600)
    rb.time_block(numbered_block(0), budget=1e-6)
    with ThreadPoolExecutor(1) as threads:
        with holding(lock_paths(cpu).turn):
            run = threads.submit(rb.time_block, numbered_block(0), budget=1e-6)
            assert not wait([run], 0.5).done
        assert run.result().cycles is not None


def test_a_frozen_holder_is_waited_for_only_once(cpu, numbered_block, monkeypatch):
    monkeypatch.setattr(core_locks, "TURN_PATIENCE_SECONDS", 1)
    with holding(lock_paths(cpu).turn):
        # A wait for each visit would outlast the test's timeout.
        assert len(rb.time_blocks([numbered_block(0)] * 400, budget=1e-6)) == 400


def test_a_paused_run_holds_no_core(cpu, numbered_block, monkeypatch):
    monkeypatch.setattr(core_locks, "TURN_PATIENCE_SECONDS", 600)
    blocks = [numbered_block(0)] * 200
    with ThreadPoolExecutor(2) as threads:
        local = rb.iter_block_timings(blocks, budget=1e-6)
        tasks = rb.iter_block_timings((timing.hex for timing in local), executor=threads, budget=1e-6)
        assert [
            one.hex for one in rb.iter_block_timings((timing.hex for timing in tasks), budget=1e-6)
        ] == blocks
