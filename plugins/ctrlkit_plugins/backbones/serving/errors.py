"""Classification of a server's error responses."""

import json
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any, NamedTuple

from ctrlkit import Completion, UsageError

# What providers put in the bodies of their errors, in lower case.
OVERFLOW_STRINGS = (
    "context_length",
    "context length",
    "context_size",
    "context size",
    "context window",
    "context limit",
    "maximum context",
    "maximum model length",
    "maximum prompt length",
    "prompt is too long",
    "input is too long",
    "max_model_len",
    "input token count",
    "range of input length",
    "model token limit",
    "reduce the length",
    "string_above_max_length",
    "`inputs` tokens",
)
OVERSIZE_STRINGS = ("request too large",)
"""The request alone exceeds a rate limit, so no retry can succeed."""
KV_CACHE_FULL_STRINGS = ("context size has been exceeded",)
FILTER_STRINGS = ("content_filter", "content_policy", "moderation", "flagged", "prohibited_content")
QUOTA_STRINGS = ("insufficient_quota", "credit balance is too low", "billing_hard_limit", "perdayperproject")
INVALID_KEY_STRINGS = ("api key not valid", "valid api key")

FATAL_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
RETRYABLE_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS)
MAX_EXCERPT_CHARACTERS = 300
OVERFLOW = Completion("", "overflow")


class AccessError(UsageError):
    """The server denied access, or has no such endpoint or model."""


class RetryableError(Exception):
    """A transient failure. `retry_after` is the delay that the server asked for, in seconds."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class UnreachableError(RetryableError):
    """No connection could be made."""


class IncompleteResponseError(RetryableError):
    """The connection broke before the response was complete."""


class RequestTimeoutError(IncompleteResponseError):
    """The response was not complete within the timeout."""


class KVCacheFullError(RetryableError):
    """Concurrent requests filled the KV cache that llama.cpp's slots share. Each may fit alone."""


class Response(NamedTuple):
    status_code: int
    body: str
    retry_after: str = ""

    @property
    def excerpt(self) -> str:
        return " ".join(self.body[:MAX_EXCERPT_CHARACTERS].split()) or "an empty body"

    def parse_json(self) -> Any:
        """Return the body's value, or None if the body is not JSON."""
        with suppress(ValueError, RecursionError):
            return json.loads(self.body)
        return None

    def has_any(self, *strings: str) -> bool:
        """Search an error's body, but for the `input` fields in which a validation error repeats the request."""
        text = self.body
        with suppress(ValueError, RecursionError):
            text = str(json.loads(text, object_hook=lambda fields: fields | {"input": None}))
        return any(string in text.casefold() for string in strings)


def parse_error_response(response: Response) -> Completion:
    """Convert an HTTP error response to a failed completion.

    Returns:
        An empty completion with `finish` set to "refused" or "overflow", or with `error` set.
    Raises:
        UsageError: The quota is exhausted, the API key is invalid, or the status is 401 to 404 or below 400.
        RetryableError: The status is 408, 409, 429 or at least 500.
    """
    status_code = response.status_code
    problem = f"status {status_code}: {response.excerpt}"
    # A filter's message may quote the document, so it is recognised first.
    if status_code in (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN) and response.has_any(*FILTER_STRINGS):
        return Completion("", "refused")
    if status_code == HTTPStatus.PAYMENT_REQUIRED or response.has_any(*QUOTA_STRINGS):
        raise UsageError(f"the quota is used up. What was finished is kept, and the same command resumes ({problem})")
    if status_code == HTTPStatus.INTERNAL_SERVER_ERROR and response.has_any(*KV_CACHE_FULL_STRINGS):
        raise KVCacheFullError(problem)
    if (
        status_code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE
        or response.has_any(*OVERSIZE_STRINGS)
        or (status_code != HTTPStatus.TOO_MANY_REQUESTS and response.has_any(*OVERFLOW_STRINGS))
    ):
        return OVERFLOW
    if status_code in FATAL_STATUSES or status_code < HTTPStatus.BAD_REQUEST or response.has_any(*INVALID_KEY_STRINGS):
        raise AccessError(f"it answered with {problem}")
    if status_code in RETRYABLE_STATUSES or status_code >= HTTPStatus.INTERNAL_SERVER_ERROR:
        raise RetryableError(problem, _parse_retry_after(response.retry_after))
    return Completion("", error=f"the server failed, last with {problem}")


def _parse_retry_after(header: str) -> float:
    with suppress(ValueError):
        return float(header)
    with suppress(ValueError, TypeError):
        return parsedate_to_datetime(header).timestamp() - time.time()
    return 0.0
