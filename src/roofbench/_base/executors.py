"""Running tasks on any `concurrent.futures.Executor`, or on a Dask cluster."""

from __future__ import annotations

import os
import pkgutil
import sys
import time
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Executor, Future, wait
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from itertools import islice
from traceback import walk_tb
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from roofbench._base.errors import ClusterError, InputError

if TYPE_CHECKING:
    from distributed import Client

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

CONNECT_SECONDS = FIRST_WORKER_SECONDS = 10.0
# A batch system can take this long to replace a cluster's last worker.
WORKERLESS_SECONDS = 120.0
_POLL_SECONDS = 2.0
_MAX_WORKER_DEATHS = 3
_VERSION = "roofbench:__version__"


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """Yields a Dask `Client` for `address`, once its cluster is seen to have this version of roofbench."""
    try:
        import distributed
    except ImportError:
        raise ClusterError("a cluster needs Dask: pip install 'dask[distributed]'") from None
    if not (address := address.strip()):
        raise InputError("the cluster's address is empty: give its scheduler's, as in tcp://HOST:8786")
    try:
        _check_handshake(address)
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{address!r} is not an address such as tcp://HOST:8786 ({error})") from error
    except (OSError, TypeError) as error:
        raise ClusterError(
            f"cannot reach a Dask scheduler at {address} ({str(error) or 'no answer'}). "
            "Give the address that `dask scheduler` prints, not the dashboard's"
        ) from error
    # `with client` would make it the default for the caller's own Dask work.
    with closing(client):
        try:
            _check_cluster(client, address)
        except OSError as error:
            raise ClusterError(f"lost the cluster at {address}: {error}") from error
        yield client


def _check_handshake(address: str) -> None:
    """Dask's client waits for ever on a port that takes the connection and then says nothing."""
    import asyncio

    from distributed import Security
    from distributed.comm import core as comm

    async def handshake() -> None:
        options = Security().get_connection_args("client")
        await (await comm.connect(address, CONNECT_SECONDS, **options)).close()

    asyncio.run(asyncio.wait_for(handshake(), 1.1 * CONNECT_SECONDS))


def _check_cluster(client: Client, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
    except TimeoutError:
        raise ClusterError(
            f"the cluster at {address} has no workers: start one with `dask worker {address}`"
        ) from None
    # The function comes from the standard library, so that it runs where roofbench is missing.
    answers = client.run(pkgutil.resolve_name, _VERSION, on_error="return")
    versions = {f"worker {name}": answer for name, answer in answers.items()}
    try:
        versions["the scheduler"] = client.run_on_scheduler(pkgutil.resolve_name, _VERSION)
    except ImportError as error:
        versions["the scheduler"] = error
    ours = pkgutil.resolve_name(_VERSION)
    faults = [
        f"{who} has roofbench {found}" if isinstance(found, str) else f"{who} cannot import it ({found})"
        for who, found in versions.items()
        if found != ours and not isinstance(found, OSError)  # a worker that has just left is no fault
    ]
    if faults:
        more = f"; and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise ClusterError(f"the whole cluster needs roofbench {ours}, but {'; '.join(faults[:3])}{more}")


class _Task(Generic[_Item, _Result]):
    """Hides a call from Dask, which looks for tasks inside lists and tuples, and merges equal tasks."""

    def __init__(self, function: Callable[[_Item], _Result], item: _Item, deaths: int = 0) -> None:
        self.function, self.item, self.deaths = function, item, deaths
        self.version = pkgutil.resolve_name(_VERSION)
        self.token = uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self.token


def _roofbench_task(task: _Task[_Item, _Result]) -> _Result:
    if (version := pkgutil.resolve_name(_VERSION)) != task.version:
        raise ClusterError(f"every worker needs roofbench {task.version}, but one has {version}")
    return task.function(task.item)


def _large_tasks_allowed() -> AbstractContextManager[object]:
    """Silences Dask's warning of large tasks, since a batch of rows is meant to travel with its task."""
    dask = sys.modules.get("dask")
    setting = {"distributed.admin.large-graph-warning-threshold": "1TB"}
    return dask.config.set(setting) if dask else nullcontext()


def _is_from_a_lost_worker(error: Exception) -> bool:
    """Dask's executor fails in its own code if a worker dies just as it hands over a result."""
    *_, (innermost, _) = walk_tb(error.__traceback__)
    return (
        type(error).__name__ == "KilledWorker"
        or innermost.f_globals.get("__name__") == "distributed.cfexecutor"
    )


def checked_executor(executor: Any) -> Any:
    """Returns `executor` if it is a `concurrent.futures.Executor` or a Dask `Client`."""
    if not (isinstance(executor, Executor) or hasattr(executor, "get_executor")):
        raise InputError(f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}")
    return executor


class Tasks(Generic[_Item, _Result]):
    """The calls of one function that are under way on an executor. `close` cancels them.

    `slots` is the number of tasks that can run at once. Given a Dask `Client`, it follows the cluster's size.
    """

    def __init__(self, executor: Executor | Client, function: Callable[[_Item], _Result]) -> None:
        self._client = None if isinstance(executor, Executor) else checked_executor(executor)
        # A client's own futures are not those of concurrent.futures.
        self._executor: Any = executor if self._client is None else self._client.get_executor(pure=False)
        self._function = function
        self._pending: dict[Future[_Result], tuple[int, _Task[_Item, _Result]]] = {}
        # Executor has no public size. The standard library's pools, and those that copy them, keep it here.
        self.slots: int = getattr(executor, "_max_workers", None) or os.cpu_count() or 1
        self._last_poll, self._workerless_seconds = time.monotonic(), 0.0
        self._count_workers()

    def __len__(self) -> int:
        return len(self._pending)

    def submit(self, number: int, item: _Item) -> None:
        self._submit(number, _Task(self._function, item))

    def _submit(self, number: int, task: _Task[_Item, _Result]) -> None:
        try:
            with _large_tasks_allowed():
                self._pending[self._executor.submit(_roofbench_task, task)] = number, task
        except Exception as error:  # Dask's error for a closed client has no narrower base
            raise ClusterError(f"the executor takes no more tasks: {error}") from error

    def finished(self, timeout: float = _POLL_SECONDS) -> Iterator[tuple[int, _Result]]:
        """Waits for any task to end, and yields the number and the result of each that has."""
        done, _ = wait(self._pending, timeout, FIRST_COMPLETED)
        # Results come before errors, so that none is lost. `wait` overlooks a future that was only cancelled.
        done |= {future for future in self._pending if future.cancelled()}
        for future in sorted(done, key=lambda future: future.cancelled() or future.exception() is not None):
            number, task = self._pending.pop(future)
            try:
                result = future.result()
            except CancelledError as error:
                raise ClusterError("a task was cancelled: the cluster or executor stopped") from error
            except BrokenExecutor as error:
                raise ClusterError(f"the executor lost a worker, and cannot go on: {error}") from error
            except Exception as error:
                if not _is_from_a_lost_worker(error):
                    raise
                self._run_again(number, task, error)
            else:
                yield number, result
        if time.monotonic() - self._last_poll > _POLL_SECONDS:
            self._count_workers()

    def _run_again(self, number: int, task: _Task[_Item, _Result], error: Exception) -> None:
        """Resubmits a task whose worker died. Dask's own retries, which may be none, count as deaths too."""
        deaths = task.deaths + getattr(error, "allowed_failures", 0) + 1
        if deaths >= _MAX_WORKER_DEATHS:
            raise ClusterError(
                f"{deaths} workers died while they had the same task. Their logs say why; "
                "the usual cause is too little memory"
            ) from error
        self._submit(number, _Task(task.function, task.item, deaths))

    def _count_workers(self) -> None:
        """Follows a Dask cluster's size, and gives up on one without workers, whose tasks would never end."""
        if self._client is None:
            return
        try:
            threads = sum(self._client.nthreads().values())
        except Exception as error:  # A closed client's error depends on how far it got.
            raise ClusterError(f"lost the cluster's scheduler: {error}") from error
        # Time in which the caller was busy elsewhere does not count as waiting.
        waited = min(time.monotonic() - self._last_poll, 2 * _POLL_SECONDS)
        self._workerless_seconds = 0 if threads else self._workerless_seconds + waited
        self._last_poll, self.slots = time.monotonic(), max(threads, 1)
        if self._workerless_seconds > WORKERLESS_SECONDS:
            raise ClusterError(f"the cluster has had no workers for {WORKERLESS_SECONDS:.0f} s")

    def close(self) -> None:
        while self._pending:
            with suppress(Exception):  # the scheduler may be gone
                self._pending.popitem()[0].cancel()


def map_ordered(
    executor: Executor | Client,
    function: Callable[[_Item], _Result],
    items: Iterable[_Item],
    *,
    in_flight: int | None = None,
) -> Generator[_Result, None, None]:
    """Yields `function(item)` for each item, in order. Equal items each get a call of their own.

    It reads at most `in_flight` items ahead of the results: by default, two for each task that the
    executor runs at once. An error, or closing the generator, cancels the rest. A task whose worker
    is lost runs again, so `function` must be safe to repeat.
    """
    with closing(Tasks(executor, function)) as tasks:
        numbered = enumerate(items)
        early: dict[int, _Result] = {}
        expected = 0
        while True:
            room = (in_flight or 2 * tasks.slots) - len(tasks) - len(early)
            for entry in islice(numbered, max(room, 0)):
                tasks.submit(*entry)
            if expected in early:
                yield early.pop(expected)
                expected += 1
            elif tasks:
                early.update(tasks.finished())
            else:
                return
