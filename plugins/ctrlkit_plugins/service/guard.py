"""The checks that each request passes before its body is read, and the security headers of each response."""

import ipaddress
import secrets
import socket
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ctrlkit_plugins.service.config import ServiceConfig
from ctrlkit_plugins.service.errors import ApiError, build_too_large_error

API_PREFIX, HEALTH_PATH = "/v1/", "/v1/health"
MULTIPART_OVERHEAD_BYTES = 1 << 16
"""A body may exceed the upload limit by this much, so that a file of exactly the limit fits with its form fields."""
SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; media-src blob:; "
        "font-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class RequestGuard:
    """ASGI middleware that checks the `Host`, `Origin`, `Authorization` and `Content-Length` headers.

    Args:
        is_private: Whether only this machine can reach the service, so that `Host` must name loopback.
    """

    def __init__(self, app: ASGIApp, config: ServiceConfig, is_private: bool) -> None:
        self._app, self._config, self._is_private = app, config, is_private
        names = ["localhost", config.host, *config.allow_host, *([] if is_private else [socket.gethostname()])]
        self._host_names = {name.casefold() for name in names}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SECURITY_HEADERS)
            await send(message)

        error = self._check_request(scope["path"], Headers(scope=scope)) if scope["type"] == "http" else None
        await (error.build_response() if error else self._app)(scope, receive, send_with_headers)

    def _check_request(self, path: str, headers: Headers) -> ApiError | None:
        host, origin = headers.get("host", "").casefold(), headers.get("origin")
        if not self._is_allowed_host(host):
            message = f"the Host {host!r} is not this service's; add its name with --allow-host"
            return ApiError(HTTPStatus.BAD_REQUEST, "foreign_host", message)
        if origin is not None and origin.casefold() not in (f"http://{host}", f"https://{host}"):
            return ApiError(HTTPStatus.FORBIDDEN, "foreign_origin", f"requests from {origin!r} are not allowed")
        if path.startswith(API_PREFIX) and path != HEALTH_PATH and not self._is_authorized(headers):
            message = "the token is missing or wrong; send it as 'Authorization: Bearer TOKEN'"
            return ApiError(HTTPStatus.UNAUTHORIZED, "unauthorized", message, {"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > self._config.max_upload_bytes + MULTIPART_OVERHEAD_BYTES:
            return build_too_large_error(self._config.max_upload_megabytes)
        return None

    def _is_allowed_host(self, host: str) -> bool:
        """DNS rebinding lets a foreign page reach the service under that page's own name, but not by an address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._host_names or ipaddress.ip_address(name).is_loopback or not self._is_private
        except ValueError:
            return False

    def _is_authorized(self, headers: Headers) -> bool:
        if not (token := self._config.token):
            return True
        scheme, _, given_token = headers.get("authorization", "").partition(" ")
        return scheme.casefold() == "bearer" and secrets.compare_digest(given_token.strip().encode(), token.encode())
