"""Requests to one server: their concurrency and timeouts."""

import asyncio
import math
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from http import HTTPStatus
from typing import NamedTuple

import attrs

from ctrlkit import Completion, Request, UsageError
from ctrlkit.toolkit import result_of
from ctrlkit_plugins.backbones.serving.address import KEY_VARIABLE, Address, is_loopback
from ctrlkit_plugins.backbones.serving.connection import Connection
from ctrlkit_plugins.backbones.serving.dialect import (
    DEFAULT_CONCURRENCY,
    Dialect,
    ServerOptions,
    estimate_prompt_tokens,
)
from ctrlkit_plugins.backbones.serving.errors import (
    KV_CACHE_FULL_STRINGS,
    OVERFLOW,
    AccessError,
    KVCacheFullError,
    RetryableError,
    UnreachableError,
)
from ctrlkit_plugins.backbones.serving.generation import Exchange, Generation
from ctrlkit_plugins.backbones.serving.retries import RetryPolicy


class MinSpeed(NamedTuple):
    """The slowest service that the default timeout allows for."""

    startup_seconds: float
    prompt_tokens_per_second: float
    completion_tokens_per_second: float


HOSTED_SPEED, SELF_HOSTED_SPEED = MinSpeed(120, 200, 10), MinSpeed(300, 10, 1)

type Detector = Callable[[Connection, ServerOptions], Awaitable[Dialect]]


@cache
def _get_event_loop() -> asyncio.AbstractEventLoop:
    """It has a thread of its own, so that it also works inside a notebook's loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


class Session:
    def __init__(
        self,
        address: Address,
        detect: Detector,
        options: ServerOptions,
        *,
        concurrency: int | None,
        timeout: float | None,
        retries: int,
        connect_advice: str,
    ) -> None:
        """Identify the server. `concurrency` and `timeout` are None for defaults that suit it."""
        self.address, self._timeout, self._connect_advice = address, timeout, connect_advice
        self._connection = Connection(address)
        self._retry_policy = RetryPolicy(retries, has_default_timeout=timeout is None)
        self.dialect = asyncio.run_coroutine_threadsafe(
            self._detect_dialect(detect, options), _get_event_loop()
        ).result()
        self.concurrency = concurrency or self.dialect.slot_count or DEFAULT_CONCURRENCY
        self._semaphore = asyncio.Semaphore(self.concurrency)

    async def _detect_dialect(self, detect: Detector, options: ServerOptions) -> Dialect:
        try:
            with self._explain_fatal_errors():
                return await self._retry_policy.run_with_retries(lambda: detect(self._connection, options))
        except RetryableError as error:
            # Without the metadata, a known server would lose its capabilities and its overflow checks silently.
            raise UsageError(f"{self.address.url}: the query for the server's metadata failed with {error}") from None

    def complete(self, requests: Sequence[Request]) -> list[Completion]:
        return result_of(asyncio.run_coroutine_threadsafe(self._complete_all(requests), _get_event_loop()))

    async def _complete_all(self, requests: Sequence[Request]) -> list[Completion]:
        tasks = [asyncio.create_task(self._complete_request(request)) for request in requests]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def _complete_request(self, request: Request) -> Completion:
        try:
            with self._explain_fatal_errors():
                completion = await self._retry_policy.run_with_retries(
                    lambda: Generation(self.dialect, self._post_request, request).run()
                )
        except KVCacheFullError:
            return OVERFLOW
        except RetryableError as error:
            return Completion("", error=f"the server failed, last with {error}")
        return attrs.evolve(completion, text=self._connection.redact_key(completion.text))

    @contextmanager
    def _explain_fatal_errors(self) -> Iterator[None]:
        try:
            yield
        except UnreachableError as error:
            raise UsageError(f"cannot connect to {self.address.url}: {error}. {self._connect_advice}") from None
        except UsageError as error:
            lacks_key = isinstance(error, AccessError) and not self.address.key
            advice = f" No key was sent: {KEY_VARIABLE} goes only to a URL that you gave, not to a recipe file's."
            raise UsageError(f"{self.address.url}: {error}.{advice if lacks_key else ''}") from None

    async def _post_request(self, request: Request, has_token_limit: bool) -> Exchange:
        """Build the body only once the request may be sent, so that it reflects what earlier errors have shown."""
        await self._semaphore.acquire()
        is_overloaded = False
        try:
            token_limit = request.max_tokens + self.dialect.reasoning_budget if has_token_limit else None
            prefix, body = self.dialect.get_prefix(request), await self.dialect.build_body(request, token_limit)
            timeout = self._timeout or self._compute_timeout(request)
            response = await self._connection.send(self.dialect.get_chat_url(), body, timeout)
            is_overloaded = response.status_code != HTTPStatus.OK and response.has_any(*KV_CACHE_FULL_STRINGS)
            return Exchange(body, prefix, token_limit, response)
        finally:
            if is_overloaded and self.concurrency > 1:
                self.concurrency -= 1  # The permit is never released, so fewer requests share the KV cache.
            else:
                self._semaphore.release()

    def _compute_timeout(self, request: Request) -> float:
        """Allow for the request's token counts, and for the requests ahead of it in the server's queue."""
        speed = SELF_HOSTED_SPEED if self.dialect.is_self_hosted or is_loopback(self.address.url) else HOSTED_SPEED
        prefill_seconds = estimate_prompt_tokens(request) / speed.prompt_tokens_per_second
        decode_seconds = (request.max_tokens + self.dialect.reasoning_budget) / speed.completion_tokens_per_second
        queue_depth = math.ceil(self.concurrency / (self.dialect.slot_count or self.concurrency))
        return round(speed.startup_seconds + queue_depth * (prefill_seconds + decode_seconds))
