"""Models behind an OpenAI-compatible endpoint."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import attrs
from attrs.validators import ge, gt, optional

from ctrlkit import Capabilities, Completion, Request, option
from ctrlkit.toolkit import require, show
from ctrlkit_plugins.backbones.cache import CachedBackbone
from ctrlkit_plugins.backbones.serving.address import (
    URL_VARIABLE,
    Address,
    is_loopback,
    resolve_server_address,
    validate_url,
)
from ctrlkit_plugins.backbones.serving.detection import detect_dialect
from ctrlkit_plugins.backbones.serving.dialect import ServerOptions

if TYPE_CHECKING:
    from ctrlkit_plugins.backbones.serving.session import Detector, Session

DOCUMENTS_PER_SLOT = 4
"""More than one, since a document that is pausing or being checked fills no slot."""


def check_url_option(backbone: "Server", _: object, url: str | None) -> None:
    validate_url(url, backbone.url_variable)


def _check_extra_option(_: object, __: object, extra: dict[str, Any]) -> None:
    if reserved := sorted({"model", "messages", "stream"} & extra.keys()):
        raise ValueError(f"'{reserved[0]}' is ctrlkit's own field")


@attrs.define(slots=False)
class Server(CachedBackbone):
    """A model behind an OpenAI-compatible endpoint: vLLM, llama.cpp, Ollama or a hosted service."""

    url_variable: ClassVar[str] = URL_VARIABLE
    connect_advice: ClassVar[str] = "Check that the server is running at this URL."

    model: str = option(attrs.NOTHING, "the model's name on the server")
    url: str | None = option(
        None, f"such as http://localhost:8000/v1; {URL_VARIABLE} beats a file's", check_url_option, incidental=True
    )
    concurrency: int | None = option(
        None, "requests in flight at once; by default, the server's slots or 16", optional(gt(0)), incidental=True
    )
    timeout: float | None = option(
        None, "seconds for a whole request; by default, it grows with the request", optional(gt(0)), incidental=True
    )
    retries: int = option(12, "further tries of a request that fails", ge(0), incidental=True)
    reasoning_tokens: int = option(
        0,
        "tokens allowed for reasoning; it grows if the model needs more, and 0 turns reasoning off if possible",
        ge(0),
    )
    limit_field: Literal["max_tokens", "max_completion_tokens"] = option(
        "max_tokens", "it changes if the server asks for the other"
    )
    extra: dict[str, Any] = option(attrs.Factory(dict), "more fields for each request", _check_extra_option)
    context_length: int | None = option(
        None, "tokens of a prompt and its completion together, for a server that does not tell", optional(gt(0))
    )

    @property
    def documents_at_once(self) -> int:
        # A server with one slot caches one prompt prefix, which interleaved documents would keep evicting.
        is_serial = self._session.dialect.slot_count == 1
        return self._session.concurrency * (1 if is_serial else DOCUMENTS_PER_SLOT)

    def endpoint(self) -> Address:
        return resolve_server_address(self.url)

    def ready(self) -> None:
        self.endpoint()
        require("httpx2", "server")
        require("tenacity", "server")

    def get_capabilities(self) -> Capabilities:
        return self._session.dialect.get_capabilities()

    def _get_detector(self) -> "Detector":
        return detect_dialect

    @cached_property
    def _session(self) -> "Session":
        self.ready()
        from ctrlkit_plugins.backbones.serving.session import Session

        if not is_loopback((address := self.endpoint()).url):
            show(f"Sending documents to {address.url}")
        return Session(
            address,
            self._get_detector(),
            ServerOptions(**{name: getattr(self, name) for name in attrs.fields_dict(ServerOptions)}),
            concurrency=self.concurrency,
            timeout=self.timeout,
            retries=self.retries,
            connect_advice=self.connect_advice,
        )

    def __getstate__(self) -> dict[str, Any]:
        """A worker opens a session of its own."""
        return {name: value for name, value in vars(self).items() if name != "_session"}

    def versions(self) -> dict[str, str]:
        return {self.model: version} if (version := self._session.dialect.model_version) else {}

    def get_cache_identity(self) -> object:
        dialect_name = type(self._session.dialect).__name__
        return self._session.address.url, dialect_name, self.model, self.versions(), self.reasoning_tokens, self.extra

    def complete_uncached(self, requests: Sequence[Request]) -> list[Completion]:
        return self._session.complete(requests)
