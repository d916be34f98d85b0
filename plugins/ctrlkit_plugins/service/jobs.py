"""The bounded request queue, between the server's event loop and the scheduler that runs every hook."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from functools import partial
from http import HTTPStatus

from ctrlkit import Record, Result
from ctrlkit.toolkit import Pipeline, Scheduler, StageEvent
from ctrlkit_plugins.service.errors import ApiError

RETRY_AFTER_SECONDS = 5
JOIN_TIMEOUT_SECONDS = 10

type Listener = Callable[[object], None]


class JobQueue:
    """Admits summaries to the running batch in order of arrival. Its methods are called on the event loop."""

    def __init__(self, pipeline: Pipeline, max_requests: int) -> None:
        self.request_count = self.queued_count = 0
        self._pipeline, self._max_requests = pipeline, max_requests
        self._server_concurrency = pipeline.get_server_concurrency()
        self._scheduler = Scheduler(is_batching=not self._server_concurrency, is_continuous=True)
        self._running_records: dict[object, Record] = {}
        self._admission_lock, self._summary_ended = asyncio.Lock(), asyncio.Event()
        self._end_events: set[asyncio.Event] = set()
        self._is_aborted = False

    def abort_requests(self) -> None:
        """Cancel every job, now and from now on, and fail its request with status 503."""
        self._is_aborted = True
        for event in self._end_events:
            event.set()

    @asynccontextmanager
    async def run_scheduler(self) -> AsyncIterator[None]:
        """Run the scheduler on its own thread, so that the event loop responds while a model computes."""
        stop_requested = threading.Event()

        def run_steps() -> None:
            with closing(self._scheduler):
                while not stop_requested.is_set():
                    self._scheduler.run_step()

        (thread := threading.Thread(target=run_steps, name="scheduler", daemon=True)).start()
        try:
            yield
        finally:
            self._scheduler.submit_job(stop_requested.set)
            await asyncio.to_thread(thread.join, JOIN_TIMEOUT_SECONDS)

    @contextmanager
    def reserve_slot(self) -> Iterator[None]:
        """Count a request against `max_requests` while the block runs, or raise an `ApiError` with status 429."""
        if self.request_count >= self._max_requests:
            message = f"the queue is full, at {self._max_requests} requests; try again later"
            raise ApiError(
                HTTPStatus.TOO_MANY_REQUESTS, "queue_full", message, {"Retry-After": f"{RETRY_AFTER_SECONDS}"}
            )
        self.request_count += 1
        try:
            yield
        finally:
            self.request_count -= 1

    async def run_job[Out](self, function: Callable[[], Out], listener: Listener | None = None) -> Out:
        """Run `function` on the scheduler, and call `listener` on the event loop. Cancelling this cancels the job."""
        loop, job_ended = asyncio.get_running_loop(), asyncio.Event()

        def forward_event(event: object) -> None:
            if listener:
                loop.call_soon_threadsafe(listener, event)

        self._raise_if_aborted()
        job = self._scheduler.submit_job(function, listener and forward_event)
        job.future.add_done_callback(lambda _: loop.call_soon_threadsafe(job_ended.set))
        self._end_events.add(job_ended)
        try:
            await job_ended.wait()
        finally:
            self._end_events.remove(job_ended)
            if not job.future.done():
                job.cancel()
        self._raise_if_aborted()
        if (error := job.future.exception()) and not isinstance(error, Exception):
            raise RuntimeError("a job raised an exception that would stop the event loop") from error
        return job.future.result()

    async def summarize(self, record: Record, listener: Listener | None) -> Result:
        """Wait until `record` fits in the running batch, and summarize it."""
        if listener and (self.queued_count or not self._can_admit(record)):
            listener(StageEvent("Queued"))
        self.queued_count += 1
        try:
            async with self._admission_lock:
                while not self._can_admit(record):
                    self._summary_ended.clear()
                    await self._summary_ended.wait()
        finally:
            self.queued_count -= 1
        self._running_records[key := object()] = record
        try:
            if listener:
                listener(StageEvent("Summarizing"))
            return await self.run_job(partial(self._pipeline.summarize, record), listener)
        finally:
            del self._running_records[key]
            self._summary_ended.set()

    def _raise_if_aborted(self) -> None:
        if self._is_aborted:
            raise ApiError(HTTPStatus.SERVICE_UNAVAILABLE, "shutting_down", "the service is shutting down")

    def _can_admit(self, record: Record) -> bool:
        running = list(self._running_records.values())
        if self._server_concurrency:
            return len(running) < self._server_concurrency
        return not running or len(next(self._pipeline.recipe.batches([*running, record]))) > len(running)
