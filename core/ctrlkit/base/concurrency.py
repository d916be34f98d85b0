"""The concurrency model: each document is a job, and one thread runs all jobs, switching only where one waits.

A job is a greenlet, so hooks are ordinary functions and need no locks. It waits in `result_of` for I/O, and in
`call_batched` for a hook call that it shares with other jobs. Other threads exchange only futures with a job.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from contextvars import ContextVar, copy_context
from enum import IntEnum
from functools import partial
from itertools import islice
from queue import SimpleQueue
from typing import Any, NamedTuple

from greenlet import getcurrent, greenlet

from ctrlkit.base.errors import DocumentError

MAX_BUFFERED_RESULTS = 2000
"""`map_concurrently` yields results in input order, so up to this many are buffered behind a slow item."""

type EventListener = Callable[[object], None]

_active_jobs: ContextVar[tuple["Job[Any]", ...]] = ContextVar("active_jobs", default=())
"""The job that is running, or the jobs whose batch is running."""


class JobCancelled(BaseException):
    """Unwinds a cancelled job. It is not an `Exception`, so that no hook handles it by accident."""


class BatchError(Exception):
    """A call with the items of several jobs raised a `DocumentError`, which may concern any one of them."""


class Priority(IntEnum):
    """The order of pending batches. The later a batch runs, the more jobs it can include."""

    IMMEDIATE = 0
    GENERATION = 1
    DEFERRED = 2


class Job[Out]:
    """A function that a `Scheduler` runs. `future` gets its result or exception, or is cancelled as it unwinds."""

    def __init__(self, scheduler: "Scheduler", function: Callable[[], Out], listener: EventListener | None) -> None:
        self.future = Future[Out]()
        self.scheduler, self.listener = scheduler, listener
        self.is_cancelled = False
        self.resume_time = 0.0
        self.greenlet: greenlet | None = None
        self._function, self._context = function, copy_context()

    def cancel(self) -> None:
        """Raise `JobCancelled` in the job at its next wait or `raise_if_cancelled`. This is thread-safe."""
        self.is_cancelled = True
        self.scheduler.wake_job(self)

    def resume(self) -> None:
        """Run the job until it waits or ends."""
        if self.greenlet is None:
            self.greenlet = greenlet(self._run_function)
            self.greenlet.gr_context = self._context
        self.resume_time = time.monotonic()
        self.greenlet.parent = getcurrent()
        self.greenlet.switch()

    def _run_function(self) -> None:
        _active_jobs.set((self,))
        try:
            raise_if_cancelled()
            self.future.set_result(self._function())
        except JobCancelled:
            pass
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A panic in a Rust library is no `Exception`, and must not stop the other jobs.
            self.future.set_exception(error)
        finally:
            self.future.cancel()
            # Break the reference cycles, so that the document is freed without a garbage collection.
            _active_jobs.set(())
            del self._function


class BatchCall(NamedTuple):
    job: Job[Any]
    process_batch: Callable[[list[Any]], Sequence[Any]]
    items: Sequence[Any]
    priority: Priority
    future: Future[list[Any]]


class Scheduler:
    """Runs jobs on the thread that calls `run_step`. Any thread may submit or cancel a job.

    Args:
        is_batching: Whether the jobs' `call_batched` calls are merged. With a model server they are not, so that
            no document waits for another's response.
        is_continuous: Whether jobs keep arriving. A deferred batch then runs at once, or it might never run.
    """

    def __init__(self, *, is_batching: bool = True, is_continuous: bool = False) -> None:
        self.is_batching = is_batching
        self.started_jobs: dict[Job[Any], None] = {}
        self.batch_calls: list[BatchCall] = []
        self.pause_deadlines: dict[Future[None], float] = {}
        self._is_continuous = is_continuous
        self._runnable_jobs = SimpleQueue[Job[Any]]()

    def submit_job[Out](self, function: Callable[[], Out], listener: EventListener | None = None) -> Job[Out]:
        """Queue `function`. `listener` is called on the scheduler's thread with each of the job's `emit_event`."""
        self.wake_job(job := Job(self, function, listener))
        return job

    def wake_job(self, job: Job[Any]) -> None:
        self._runnable_jobs.put(job)

    def run_step(self) -> None:
        """Resume each runnable job, then run the pending batches of the first priority. Block if there is no work."""
        for _ in range(self._runnable_jobs.qsize() or not (self.batch_calls or self.pause_deadlines)):
            self._resume_job(self._runnable_jobs.get())
        self.batch_calls = [call for call in self.batch_calls if not call.future.cancelled()]
        for future, deadline in list(self.pause_deadlines.items()):
            if not self.batch_calls or deadline <= time.monotonic():
                del self.pause_deadlines[future]
                if not future.cancelled():
                    future.set_result(None)
        priority = min(map(self._get_priority, self.batch_calls), default=None)
        batches: dict[object, list[BatchCall]] = {}
        for call in self.batch_calls:
            if self._get_priority(call) == priority:
                batches.setdefault(call.process_batch, []).append(call)
        self.batch_calls = [call for call in self.batch_calls if self._get_priority(call) != priority]
        for calls in batches.values():
            copy_context().run(_run_batch, calls)

    def close(self) -> None:
        """Cancel the jobs that have started, and let them unwind."""
        for job in list(self.started_jobs):
            job.cancel()
            self._resume_job(job)

    def _resume_job(self, job: Job[Any]) -> None:
        if not job.future.done():
            self.started_jobs[job] = None
            job.resume()
        if job.future.done():
            self.started_jobs.pop(job, None)

    def _get_priority(self, call: BatchCall) -> Priority:
        return Priority.IMMEDIATE if self._is_continuous and call.priority == Priority.DEFERRED else call.priority


def _run_batch(calls: list[BatchCall]) -> None:
    _active_jobs.set(tuple(call.job for call in calls))
    try:
        outputs = iter(calls[0].process_batch([item for call in calls for item in call.items]))
        outputs_by_call = [[next(outputs) for _ in call.items] for call in calls]
    except JobCancelled:
        pass  # `Job.cancel` has woken each of the jobs.
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        for call in calls:
            call.future.set_exception(BatchError() if isinstance(error, DocumentError) and len(calls) > 1 else error)
    else:
        for call, call_outputs in zip(calls, outputs_by_call, strict=True):
            call.future.set_result(call_outputs)


def _get_current_job() -> Job[Any] | None:
    """Return the running job, or None outside a job and inside a batch."""
    jobs = _active_jobs.get()
    return jobs[0] if jobs and jobs[0].greenlet is getcurrent() else None


def result_of[Out](future: "Future[Out]") -> Out:
    """Wait for the result of `future`, letting other documents run. `future` is cancelled if the job is."""
    try:
        if job := _get_current_job():
            future.add_done_callback(lambda _: job.scheduler.wake_job(job))
            while not (job.is_cancelled or future.done()):
                getcurrent().parent.switch()  # type: ignore[union-attr]
            raise_if_cancelled()
        return future.result()
    finally:
        future.cancel()


def call_batched[In, Out](
    process_batch: Callable[[list[In]], Sequence[Out]], items: Sequence[In], priority: Priority
) -> list[Out]:
    """Return `process_batch(items)`, computed in one call with the items that other jobs pass to the same function.

    Raises:
        BatchError: The merged call raised a `DocumentError`.
    """
    job = _get_current_job()
    if not (job and job.scheduler.is_batching):
        raise_if_cancelled()
        return list(process_batch(list(items)))
    job.scheduler.batch_calls.append(BatchCall(job, process_batch, items, priority, future := Future[list[Out]]()))
    return result_of(future)


def pause_job() -> None:
    """Let other jobs run, for at most as long as the current job has just run. Call it during a long computation."""
    raise_if_cancelled()
    if job := _get_current_job():
        now = time.monotonic()
        job.scheduler.pause_deadlines[future := Future[None]()] = now + (now - job.resume_time)
        result_of(future)


def raise_if_cancelled() -> None:
    """Raise `JobCancelled` if the running job, or every job of the running batch, has been cancelled."""
    if (jobs := _active_jobs.get()) and all(job.is_cancelled for job in jobs):
        raise JobCancelled


def is_interleaved() -> bool:
    """Whether other jobs run whenever the caller waits."""
    return (job := _get_current_job()) is not None and len(job.scheduler.started_jobs) > 1


def emit_event(event: object) -> None:
    """Pass `event` to the listener of the running job, or of each job of the running batch."""
    for job in _active_jobs.get():
        if job.listener:
            job.listener(event)


def map_concurrently[In, Out](
    function: Callable[[In], Out], items: Iterable[In], max_concurrency: int, *, is_batching: bool = True
) -> Iterator[Out]:
    """Like `map`, with a job for each item and up to `max_concurrency` in progress. Results are in input order.

    Raises:
        Exception: The first error of `function`, after the results of all finished items have been yielded.
    """
    remaining_items, queued, running = iter(items), deque[Future[Out]](), list[Future[Out]]()
    with closing(Scheduler(is_batching=is_batching)) as scheduler:
        while not (errors := [error for future in running if future.done() and (error := future.exception())]):
            running = [future for future in running if not future.done()]
            while queued and queued[0].done():
                yield queued.popleft().result()
            start_count = min(max_concurrency - len(running), MAX_BUFFERED_RESULTS - len(queued))
            for item in islice(remaining_items, start_count):
                running.append(scheduler.submit_job(partial(function, item)).future)
                queued.append(running[-1])
            if not queued:
                return
            scheduler.run_step()
    yield from (future.result() for future in queued if not (future.cancelled() or future.exception()))
    raise errors[0]
