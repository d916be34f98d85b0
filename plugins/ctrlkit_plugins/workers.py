"""Runs batches on Ray workers. Only this process reads the input and writes the results."""

import logging
import math
import os
import platform
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from threading import Thread
from types import ModuleType
from typing import Any, TextIO

from ctrlkit import Record, Result, UsageError
from ctrlkit.toolkit import remove_control_characters, require

MAX_ATTEMPTS = 3
WATCHDOG_POLL_SECONDS = 0.5
FIRST_PYTHON_WITHOUT_RAY = (3, 15)
BatchFunction = Callable[[list[Record]], list[Result]]


class Worker:
    """A Ray actor. It lasts for the whole run, so its models load once."""

    def __init__(self, work: BatchFunction) -> None:
        self._work = work

    def process_batch(self, records: list[Record]) -> list[Result] | UsageError:
        try:
            return self._work(records)
        except UsageError as error:
            return error


def _require_ray(worker_count: int) -> None:
    if sys.version_info >= FIRST_PYTHON_WITHOUT_RAY and not find_spec("ray"):
        raise UsageError(
            f"workers={worker_count} needs Ray, which has no build for Python {platform.python_version()}. "
            'Use Python 3.14 and pip install ".[ray]", or remove `workers`'
        )
    require("ray", "ray")
    require("psutil", "ray")


@contextmanager
def _connect_cluster(worker_count: int) -> Iterator[Any]:
    """Yield `ray`, connected to the current cluster, the one at RAY_ADDRESS, or else a private one on loopback."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if not (address := os.environ.get("RAY_ADDRESS")):
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # On any system, this keeps Ray on loopback.
    from unittest import mock

    import ray

    if ray.is_initialized():
        yield ray
        return
    local_options: dict[str, Any] = {
        "include_dashboard": False,
        "num_cpus": max(worker_count, _count_cores()),
        "_node_ip_address": "127.0.0.1",
    }
    # Even with the dashboard and usage reports off, Ray's API server starts and queries cloud metadata addresses.
    # Ray reads the loopback variable on import, which may have been earlier. pyproject.toml bounds its version.
    loopback_patch = mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", new=bool(address))
    with ExitStack() as stack:
        print_logs = partial(_print_logs_to_stderr, ray._private.worker.print_worker_logs)
        stack.enter_context(mock.patch("ray._private.worker.print_worker_logs", print_logs))
        if not address:
            # On exit, this closes the watchdog's stdin and waits for it. In its own session, it gets no SIGINT.
            command = [sys.executable, "-P", __file__, str(os.getpid())]
            stack.enter_context(Popen(command, stdin=PIPE, stdout=DEVNULL, start_new_session=True))
        stack.callback(ray.shutdown)
        with mock.patch("ray._private.node.Node.start_api_server"), loopback_patch:
            try:
                ray.init(address or "local", logging_level=logging.ERROR, **({} if address else local_options))
            except ConnectionError as error:
                raise UsageError(f"cannot reach the Ray cluster at {address}: {error}") from error
        yield ray


def _print_logs_to_stderr(print_logs: Callable[..., None], batch: Mapping[str, Any], _: TextIO, *options: Any) -> None:
    """Ray would print its own notices and the workers' stdout to this process's stdout, which holds the results."""
    print_logs({**batch, "lines": list(map(remove_control_characters, batch["lines"]))}, sys.stderr, *options)


def _run_watchdog(driver_pid: int) -> None:
    """Track the processes below the driver's raylet, and kill them once the driver closes this process's stdin.

    The kernel closes it if the driver is killed. The raylet then dies too, but its agents and workers would persist.
    """
    import psutil

    stdin_reader = Thread(target=sys.stdin.buffer.read)
    stdin_reader.start()
    tracked: set[psutil.Process] = set()
    while stdin_reader.is_alive():
        with suppress(psutil.Error):
            for child in psutil.Process(driver_pid).children():
                if Path(child.name()).stem == "raylet":
                    tracked |= {child, *child.children(recursive=True)}
        stdin_reader.join(WATCHDOG_POLL_SECONDS)
    for process in tracked:
        with suppress(psutil.Error):
            process.kill()  # psutil first checks that the pid has not been reused.


def _count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _compute_worker_resources(resources: dict[str, float], worker_count: int) -> dict[str, float]:
    """Divide the cores and GPUs equally among the workers. Ray accepts a fractional GPU count only below one."""
    gpu_count = int(resources.get("GPU", 0))
    node_count = max(1, sum(name.startswith("node:") and "__" not in name for name in resources))
    worker_cores = max(1, int(resources.get("CPU", 1)) // node_count // math.ceil(worker_count / node_count))
    is_gpu_shared = 0 < gpu_count < worker_count
    worker_gpus = 1 / math.ceil(worker_count / gpu_count) if is_gpu_shared else gpu_count // worker_count
    return {"num_cpus": worker_cores, "num_gpus": worker_gpus}


def map_on_ray(
    work: BatchFunction, batches: Iterator[list[Record]], count: int, files: Sequence[ModuleType]
) -> Iterator[list[Result]]:
    """Return an iterator of results in completion order, which starts Ray lazily. A missing Ray raises at once."""
    _require_ray(count)
    return _run_batches(work, batches, count, files)


def _run_batches(
    work: BatchFunction, batches: Iterator[list[Record]], count: int, files: Sequence[ModuleType]
) -> Iterator[list[Result]]:
    """When a worker dies, Ray restarts it and retries its batch."""
    if not (first_batch := next(batches, None)):
        return
    batches = chain([first_batch], batches)
    with _connect_cluster(count) as ray:
        for module in files:
            ray.cloudpickle.register_pickle_by_value(module)
        resources = _compute_worker_resources(ray.cluster_resources(), count)
        actor_class = ray.remote(max_restarts=-1, max_task_retries=MAX_ATTEMPTS - 1, **resources)(Worker)
        idle_workers = [actor_class.remote(work) for _ in range(count)]
        pending: dict[Any, tuple[Any, list[Record]]] = {}
        retry_batches: list[list[Record]] = []
        while True:
            while idle_workers and (batch := retry_batches.pop() if retry_batches else next(batches, None)):
                worker = idle_workers.pop()
                pending[worker.process_batch.remote(batch)] = worker, batch
            if not pending:
                return
            (finished_ref,), _ = ray.wait(list(pending))
            worker, batch = pending.pop(finished_ref)
            idle_workers.append(worker)
            try:
                results = ray.get(finished_ref)
            except ray.exceptions.ActorDiedError as error:
                if getattr(error, "actor_init_failed", False):
                    raise UsageError(
                        f"a Ray worker cannot start; are the same plugins installed there? {error}"
                    ) from None
                results = _handle_worker_death(batch, retry_batches)
            except ray.exceptions.RayError:
                results = _handle_worker_death(batch, retry_batches)
            if isinstance(results, UsageError):
                raise results
            yield results


def _handle_worker_death(batch: list[Record], retry_batches: list[list[Record]]) -> list[Result]:
    """Queue each document of a batch that kept killing workers separately, or fail a batch of one."""
    if len(batch) > 1:
        retry_batches += [[record] for record in batch]
        return []
    return [Result(batch[0].id, error=f"its worker died {MAX_ATTEMPTS} times, perhaps for lack of memory")]


if __name__ == "__main__":
    _run_watchdog(int(sys.argv[1]))
