"""When a request to a server is retried, and after how long."""

from collections.abc import Awaitable, Callable
from random import random
from typing import Any

import tenacity

from ctrlkit_plugins.backbones.serving.errors import RequestTimeoutError, RetryableError, UnreachableError

INITIAL_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS, MAX_RETRY_AFTER_SECONDS = 0.05, 20, 600
MAX_CONNECT_ATTEMPTS = 8
MAX_DEFAULT_TIMEOUT_ATTEMPTS = 2
"""The default timeouts are long, so a request that exceeds one is not retried as often as other failures are."""


class RetryPolicy:
    """Exponential backoff with jitter, shared by all requests to one server."""

    def __init__(self, max_retries: int, *, has_default_timeout: bool) -> None:
        self._max_retries, self._has_default_timeout = max_retries, has_default_timeout
        self._consecutive_failures = 0

    async def run_with_retries[Value](self, start_attempt: Callable[[], Awaitable[Value]]) -> Value:
        async def run_attempt() -> Value:
            return await start_attempt()

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(RetryableError),
            wait=self._compute_backoff,
            stop=self._should_stop,
            reraise=True,
        )
        value: Value = await retrying(run_attempt)
        self._consecutive_failures = 0
        return value

    def _compute_backoff(self, state: Any) -> float:
        """The backoff grows only while no other request succeeds."""
        exponent = min(state.attempt_number - 1, self._consecutive_failures)
        self._consecutive_failures += 1
        backoff = min(INITIAL_BACKOFF_SECONDS * 2**exponent, MAX_BACKOFF_SECONDS) * (1 / 2 + random())
        return float(max(backoff, state.outcome.exception().retry_after))

    def _should_stop(self, state: Any) -> bool:
        error, attempt_count = state.outcome.exception(), state.attempt_number
        is_default_timeout = isinstance(error, RequestTimeoutError) and self._has_default_timeout
        return bool(
            attempt_count > self._max_retries
            or error.retry_after > MAX_RETRY_AFTER_SECONDS
            or (isinstance(error, UnreachableError) and attempt_count >= MAX_CONNECT_ATTEMPTS)
            or (is_default_timeout and attempt_count >= MAX_DEFAULT_TIMEOUT_ATTEMPTS)
        )
