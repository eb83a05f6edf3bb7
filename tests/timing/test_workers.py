"""Batches that are large enough to be decoded in a Python process on each core."""

import os
import signal

import pytest

import roofbench as rb
from roofbench._blocks import pool, scheduler, workers
from roofbench._host.processor import timing_cpus


@pytest.fixture(autouse=True)
def small_batches_get_workers(timing_host, monkeypatch):
    if len(timing_cpus()) < 2:
        pytest.skip("one core needs no workers")
    monkeypatch.setattr(scheduler, "_BLOCKS_FOR_WORKERS", 20)
    yield
    pool.close_all()


def outcomes(timings):
    return [(one.hex, one.detail if one.cycles is None else one.conditions.start_values) for one in timings]


def test_workers_give_the_rows_that_the_caller_would(sample):
    odd = ["zz", "\ud800", 7, bytearray.fromhex(sample.add), lambda: None]
    blocks = [sample.load, sample.illegal, *odd] * 20
    options = {"budget": 0.002, "memory_fill": 0x20000000}
    timings = rb.time_blocks(blocks, **options)
    assert pool.has_idle(workers.Worker)
    assert outcomes(timings) == outcomes(rb.time_blocks(blocks, workers=1, **options))


def test_a_killed_worker_is_replaced_in_mid_batch(sample):
    def blocks():
        for number in range(1500):
            if number == 1000:
                victim = pool._leased[0]
                assert isinstance(victim, workers.Worker)
                os.kill(victim._process.pid, signal.SIGKILL)
            yield sample.load

    assert [one.cycles is not None for one in rb.time_blocks(blocks(), budget=0.001)] == [True] * 1500


def test_a_workers_error_reaches_the_caller(sample, monkeypatch):
    breaks = "import roofbench._blocks.monitor as own; own._MONITOR = '/absent'; serve("
    pool.close_all()
    monkeypatch.setattr(workers, "_PROGRAM", workers._PROGRAM.replace("serve(", breaks))
    with pytest.raises(rb.UnsupportedHostError, match="cannot start /absent"):
        rb.time_blocks([sample.nop] * 100)


def test_an_application_without_an_interpreter_decodes_for_itself(sample, monkeypatch):
    pool.close_all()
    monkeypatch.setattr("sys.frozen", True, raising=False)
    assert all(one.cycles is not None for one in rb.time_blocks([sample.nop] * 100, budget=0.002))
    assert not pool.has_idle(workers.Worker)
