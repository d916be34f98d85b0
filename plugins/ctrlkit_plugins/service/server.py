"""Runs the application on uvicorn."""

import ipaddress
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import attrs
import uvicorn

from ctrlkit import Backbone, Recipe, UsageError
from ctrlkit.toolkit import Pipeline, check_ready
from ctrlkit_plugins.directories import CACHE_VARIABLE, WEIGHTS_VARIABLE, get_weights_directory
from ctrlkit_plugins.service.app import create_app
from ctrlkit_plugins.service.config import ServiceConfig
from ctrlkit_plugins.service.guard import RequestGuard
from ctrlkit_plugins.service.jobs import JobQueue

SHUTDOWN_TIMEOUT_SECONDS = 5
UNSUPPORTED_RECIPE_KEYS = ("variants", "training", "workers", "trace", "output", "combine")


class _AbortingServer(uvicorn.Server):
    """At shutdown uvicorn waits for open requests, which may take minutes, so they are aborted first."""

    def __init__(self, app: RequestGuard, jobs: JobQueue) -> None:
        # uvicorn's own `log_config` would close every logging handler of the process.
        super().__init__(
            uvicorn.Config(
                app,
                log_config=None,
                log_level="warning",
                ws="none",
                lifespan="on",
                timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
            )
        )
        self._jobs = jobs

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._jobs.abort_requests()
        await super().shutdown(sockets)


class Service:
    """Binds the port and loads the language model, so that either fails before any request is accepted.

    Raises:
        UsageError: The recipe cannot be served, or the address is unavailable.
    """

    def __init__(self, recipe: Recipe, config: ServiceConfig) -> None:
        if keys := [key for key in UNSUPPORTED_RECIPE_KEYS if getattr(recipe, key, None)]:
            raise UsageError(f"a recipe with '{keys[0]}' cannot be served: each request gets one summary, in memory")
        if recipe.writer and recipe.writer.needs_detail:
            raise UsageError(f"the writer '{recipe.writer.name}' needs the search tree, which a service does not keep")
        check_ready(recipe.changed(input=[]))
        self._socket = _bind_socket(config.host, config.port)
        host, port = self._socket.getsockname()[:2]
        address = ipaddress.ip_address(host)
        url_host = socket.gethostname() if address.is_unspecified else f"[{host}]" if address.version == 6 else host
        self.url = f"http://{url_host}:{port}"
        # `allow_host` on loopback means a reverse proxy, which makes the service reachable from elsewhere too.
        is_private = address.is_loopback and not config.allow_host
        self.token = config.token or (None if is_private else secrets.token_urlsafe())
        try:
            for component in recipe.components():
                if isinstance(component, Backbone):
                    component.get_capabilities()
            jobs = JobQueue(Pipeline(recipe), config.max_requests)
            app = RequestGuard(create_app(recipe, config, jobs), attrs.evolve(config, token=self.token), is_private)
        except BaseException:
            self._socket.close()
            raise
        self._server = _AbortingServer(app, jobs)

    def run(self) -> None:
        """Serve until a signal or `stop`."""
        with self._socket, _disable_disk_cache():
            self._server.run([self._socket])

    def stop(self) -> None:
        """Make `run` return. This is thread-safe."""
        self._server.should_exit = True


def _bind_socket(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UsageError(f"cannot listen on {host}, port {port}: {error.strerror or error}") from None
    # Connections inherit this. Without it, a response's body waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def _disable_disk_cache() -> Iterator[None]:
    """Turn off the caches of generations and transcripts, which hold users' text. Quantized weights stay cached."""
    saved = {name: os.environ[name] for name in (CACHE_VARIABLE, WEIGHTS_VARIABLE) if name in os.environ}
    os.environ.update({WEIGHTS_VARIABLE: str(get_weights_directory() or "off"), CACHE_VARIABLE: "off"})
    try:
        yield
    finally:
        del os.environ[CACHE_VARIABLE], os.environ[WEIGHTS_VARIABLE]
        os.environ.update(saved)
