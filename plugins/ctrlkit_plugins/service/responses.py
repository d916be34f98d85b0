"""Sends the outcome of an operation as JSON or as server-sent events, and cancels it if the client disconnects."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

from fastapi import Request, Response
from fastapi.sse import KEEPALIVE_COMMENT, EventSourceResponse, format_sse_event
from starlette.requests import ClientDisconnect

from ctrlkit.toolkit import SentencesEvent, StageEvent
from ctrlkit_plugins.service.errors import convert_exception
from ctrlkit_plugins.service.jobs import Listener

EVENT_STREAM_TYPE = "text/event-stream"
KEEPALIVE_SECONDS = 15

type Operation = Callable[[Listener | None], Coroutine[Any, Any, dict[str, Any]]]


def build_json_response(value: object) -> Response:
    return Response(_dump_json(value), media_type="application/json")


def _dump_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), default=str)


async def respond_with_progress(request: Request, operation: Operation) -> Response:
    """Stream the events of `operation` if the request accepts them, or else return only its result."""
    if EVENT_STREAM_TYPE in request.headers.get("accept", ""):
        return EventSourceResponse(_stream_events(request, operation), headers={"X-Accel-Buffering": "no"})
    return build_json_response(await await_unless_disconnected(request, operation(None)))


async def await_unless_disconnected[Out](request: Request, coroutine: Coroutine[Any, Any, Out]) -> Out:
    """Await `coroutine`.

    Raises:
        ClientDisconnect: The client disconnected first, which cancelled `coroutine`.
        ApiError: `coroutine` raised an exception.
    """
    with _start_task(request, coroutine) as task:
        await asyncio.wait([task])
    if task.cancelled():
        raise ClientDisconnect
    if isinstance(error := task.exception(), Exception):
        raise convert_exception(error)
    return task.result()


@contextmanager
def _start_task[Out](request: Request, coroutine: Coroutine[Any, Any, Out]) -> Iterator[asyncio.Task[Out]]:
    """Run `coroutine` until the block exits or the client disconnects."""

    async def cancel_on_disconnect() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        task.cancel()

    task, watcher = asyncio.create_task(coroutine), asyncio.create_task(cancel_on_disconnect())
    try:
        yield task
    finally:
        task.cancel()
        watcher.cancel()


async def _stream_events(request: Request, operation: Operation) -> AsyncIterator[bytes]:
    events, encoder = asyncio.Queue[object](), EventEncoder()
    with _start_task(request, operation(events.put_nowait)) as task:
        task.add_done_callback(events.put_nowait)
        while (event := await _wait_for_event(events.get())) is not task:
            if data := KEEPALIVE_COMMENT if event is None else encoder.encode_event(event):
                yield data
    if task.cancelled():
        return
    try:
        result = task.result()
    except Exception as error:
        api_error = convert_exception(error)
        yield _format_event("error", api_error.body | {"status": api_error.status})
    else:
        yield encoder.encode_result(result)


async def _wait_for_event(event: Awaitable[object]) -> object:
    try:
        return await asyncio.wait_for(event, KEEPALIVE_SECONDS)
    except TimeoutError:
        return None


def _format_event(name: str, value: object) -> bytes:
    return format_sse_event(event=name, data_str=_dump_json(value))


class EventEncoder:
    """Encodes a job's events, omitting what the client already has.

    A `sentence` event replaces the client's sentence at its index, and removes all later ones.
    """

    def __init__(self) -> None:
        self._stage: StageEvent | None = None
        self._sentences: list[dict[str, Any]] = []

    def encode_event(self, event: object) -> bytes:
        if isinstance(event, SentencesEvent):
            rows = [{"text": s.text, "section": s.section, "item": s.is_item} for s in event.sentences]
            return self._encode_sentences(rows, is_final=False)
        if isinstance(event, StageEvent) and event != self._stage:
            self._stage = event
            return _format_event("stage", event._asdict())
        return b""

    def encode_result(self, result: dict[str, Any]) -> bytes:
        """Encode `result`, after the events that make the client's sentences equal to its sentences."""
        rows = [{"text": s.text, "section": s.section, "item": s.is_item} for s in result.get("sentences", ())]
        return self._encode_sentences(rows, is_final=True) + _format_event("result", result)

    def _encode_sentences(self, rows: list[dict[str, Any]], *, is_final: bool) -> bytes:
        pairs = zip(rows, self._sentences, strict=False)
        start = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        if is_final and 0 < start == len(rows) < len(self._sentences):
            start -= 1  # Only a repeated event can remove the sentences after it.
        if start < len(rows):
            self._sentences = rows
        return b"".join(_format_event("sentence", {"index": i} | rows[i]) for i in range(start, len(rows)))
