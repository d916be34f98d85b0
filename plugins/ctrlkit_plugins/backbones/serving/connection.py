"""HTTP requests to one server."""

import asyncio
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from typing import Any

import httpx2

from ctrlkit_plugins.backbones.serving.address import Address, is_loopback
from ctrlkit_plugins.backbones.serving.errors import (
    IncompleteResponseError,
    RequestTimeoutError,
    Response,
    RetryableError,
    UnreachableError,
)

CONNECT_TIMEOUT_SECONDS, METADATA_TIMEOUT_SECONDS = 15, 30
MIN_SECRET_LENGTH = 8
"""A shorter key is a placeholder, such as "none", and may well be a word of a completion."""


@cache
def _get_client(*, may_use_proxy: bool) -> httpx2.AsyncClient:
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
    timeout = httpx2.Timeout(None, connect=CONNECT_TIMEOUT_SECONDS)
    return httpx2.AsyncClient(trust_env=may_use_proxy, follow_redirects=False, timeout=timeout, limits=limits)


class Connection:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._client = _get_client(may_use_proxy=not is_loopback(address.url))

    async def send(self, url: str, body: object = None, timeout: float = METADATA_TIMEOUT_SECONDS) -> Response:
        """POST `body` as JSON, or GET if it is None. Raise RetryableError if no complete response arrives."""
        try:
            async with asyncio.timeout(timeout):
                method = "GET" if body is None else "POST"
                received = await self._client.request(method, url, json=body, headers=self.address.headers)
        except TimeoutError:
            raise RequestTimeoutError(f"no reply within {timeout:g} seconds") from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise UnreachableError(self.redact_key(str(error)) or "the connection timed out") from None
        except httpx2.HTTPError as error:
            raise IncompleteResponseError(f"a broken connection ({type(error).__name__})") from None
        response = Response(
            received.status_code, self.redact_key(received.text), received.headers.get("retry-after", "")
        )
        # OpenRouter reports a late error under status 200.
        with suppress(ValueError, LookupError, TypeError, OverflowError):
            if received.is_success and (code := int(response.parse_json()["error"]["code"])) >= HTTPStatus.BAD_REQUEST:
                return response._replace(status_code=code)
        return response

    async def fetch_metadata(self, path: str, body: object = None, *, from_root: bool = True) -> dict[str, Any]:
        """Return the JSON object at `path`, or {} if the server has none there.

        Raises:
            RetryableError: The server cannot be reached, or is still loading its model.
        """
        response = await self.send(self.address.build_url(path, from_root=from_root), body)
        if response.status_code == HTTPStatus.SERVICE_UNAVAILABLE:
            raise RetryableError(f"status {response.status_code}: {response.excerpt}")
        value = response.parse_json()
        return value if response.status_code == HTTPStatus.OK and isinstance(value, dict) else {}

    def redact_key(self, text: str) -> str:
        key = self.address.key
        return text.replace(key, "[key]") if len(key) >= MIN_SECRET_LENGTH else text
