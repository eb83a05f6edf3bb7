"""Real Dask clusters on loopback, with the scheduler in this process and each worker in one of its own."""

import os
import signal
import subprocess
import sys
from concurrent.futures import Executor
from contextlib import ExitStack, closing, contextmanager

import pytest

_WORKER = """
import asyncio, sys
import distributed
{prelude}
async def serve():
    async with distributed.Worker(
        sys.argv[1], host="127.0.0.1", nthreads={threads}, memory_limit=0, local_directory=sys.argv[2],
        dashboard=False, dashboard_address="127.0.0.1:0", death_timeout=60,
    ) as worker:
        await worker.finished()
asyncio.run(serve())
"""


class _DeadlyExecutor(Executor):
    """The worker that starts the tenth task gets SIGKILL, while it has other tasks and results."""

    _max_workers = 4

    def __init__(self, executor, marker):
        self._executor, self._marker, self.submitted = executor, marker, 0

    def submit(self, function, /, *arguments):
        def deadly(marker, *arguments):
            if not marker.exists():
                marker.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments)

        self.submitted += 1
        if self.submitted == 10:
            return self._executor.submit(deadly, self._marker, *arguments)
        return self._executor.submit(function, *arguments)


class Cluster:
    def __init__(self, client, folder):
        self.client = client
        self.address = client.scheduler.address
        self.workers = []
        self._folder = folder

    def add_workers(self, count, threads=1, prelude=""):
        script = _WORKER.format(prelude=prelude, threads=threads)
        command = [sys.executable, "-c", script, self.address, self._folder]
        self.workers += [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(count)]
        self.client.wait_for_workers(len(self.workers), timeout=120)

    def kill(self, pid):
        (worker,) = [worker for worker in self.workers if worker.pid == pid]
        worker.kill()
        worker.wait()
        self.workers.remove(worker)

    @contextmanager
    def losing_a_worker(self):
        """Fails unless one was lost."""
        marker = self._folder / f"killed-{os.urandom(4).hex()}"
        try:
            yield _DeadlyExecutor(self.client.get_executor(), marker)
        finally:
            self.kill(int(marker.read_text()))

    def close(self):
        for worker in list(self.workers):
            self.kill(worker.pid)


@contextmanager
def _cluster(folder, **scheduler_options):
    distributed = pytest.importorskip("distributed")
    scheduler = distributed.LocalCluster(
        n_workers=0,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0", **scheduler_options},
        silence_logs=100,
    )
    with (
        scheduler,
        closing(distributed.Client(scheduler, set_as_default=False)) as client,
        closing(Cluster(client, folder)) as cluster,
    ):
        cluster.stop_scheduler = scheduler.close
        yield cluster


@pytest.fixture
def new_cluster(tmp_path):
    """Makes clusters without workers, for tests that harm them."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(_cluster(tmp_path, **options))


@pytest.fixture(scope="session")
def _shared_cluster(tmp_path_factory):
    with _cluster(tmp_path_factory.mktemp("dask")) as cluster:
        yield cluster


@pytest.fixture
def cluster(_shared_cluster):
    """Two workers of two threads. One that a test kills is replaced for the next."""
    _shared_cluster.add_workers(2 - len(_shared_cluster.workers), threads=2)
    return _shared_cluster
