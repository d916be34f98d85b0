"""Where documents may go, and where the key may."""

import ipaddress
import os
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from ctrlkit import UsageError
from ctrlkit.toolkit import FromFile

KEY_VARIABLE, URL_VARIABLE, OLLAMA_VARIABLE = "CTRLKIT_API_KEY", "CTRLKIT_BASE_URL", "OLLAMA_HOST"
OLLAMA_PORT = 11434
OLLAMA_DEFAULT_URL = f"http://127.0.0.1:{OLLAMA_PORT}"
LOOPBACK_BY_WILDCARD = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "[::1]"}


class Address(NamedTuple):
    url: str
    key: str

    def build_url(self, path: str, *, from_root: bool = False) -> str:
        """Append `path` to the base URL or, with `from_root`, put it in the position of the URL's final `/v1`."""
        base, separator, query = self.url.partition("?")
        base = base.rstrip("/").removesuffix("/chat/completions")
        return f"{base.removesuffix('/v1') if from_root else base}/{path}{separator}{query}"

    @property
    def headers(self) -> dict[str, str]:
        if not self.key:
            return {}
        # Azure's older URLs take a key in a header of their own.
        return {"api-key": self.key} if "/openai/deployments/" in self.url else {"Authorization": f"Bearer {self.key}"}


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _read_variable(name: str) -> str:
    return os.environ.get(name, "").strip().rstrip("/")


def validate_url(url: str | None, variable: str) -> None:
    """Raise ValueError if `url` is malformed, or is a recipe file's remote URL that `variable` does not override."""
    parts = urlsplit(url := url or "http://unset")
    is_plain = url.isprintable() and not set(url) & set(" \\#")
    if parts.scheme not in ("http", "https") or not parts.hostname or not is_plain or parts.port == 0:
        example = OLLAMA_DEFAULT_URL if variable == OLLAMA_VARIABLE else "http://localhost:8000/v1"
        raise ValueError(f"expected a URL such as {example}")
    if "@" in parts.netloc or parse_qs(parts.query, keep_blank_values=True).keys() - {"api-version"}:
        raise ValueError(f"a URL is stored with the run, so it cannot hold credentials or a query; use {KEY_VARIABLE}")
    if isinstance(url, FromFile) and not is_loopback(url) and not _read_variable(variable):
        raise ValueError(f"a recipe file may not send documents off this machine. To allow it, set {variable}={url}")


def resolve_server_address(url: str | None) -> Address:
    """The user's URL beats a recipe file's. One that only a file names is on loopback, and gets no key."""
    user_url = _select_user_url(url, URL_VARIABLE)
    if not (selected_url := user_url or url):
        raise UsageError(f"the server backbone needs a URL: set {URL_VARIABLE}, or pass backbone.url=...")
    return Address(str(selected_url).rstrip("/"), _read_key() if user_url else "")


def resolve_ollama_address(url: str | None) -> Address:
    """As `resolve_server_address`. While CTRLKIT_BASE_URL is set, the key belongs to that server and is not sent."""
    user_url = _select_user_url(url, OLLAMA_VARIABLE)
    root_url = str(user_url or url or OLLAMA_DEFAULT_URL).rstrip("/").removesuffix("/api")
    return Address(root_url, _read_key() if user_url and not _read_variable(URL_VARIABLE) else "")


def _select_user_url(url: str | None, variable: str) -> str:
    """Return the URL from the command line, Python or `variable`, in that order, or "" if there is none."""
    if url and not isinstance(url, FromFile):
        return url
    try:
        value = _read_variable(variable)
        value = _expand_ollama_host(value) if value and variable == OLLAMA_VARIABLE else value
        validate_url(value or url, variable)
    except ValueError as error:
        raise UsageError(f"{variable}: {error}") from None
    return value


def _expand_ollama_host(value: str) -> str:
    """Convert `[SCHEME://][HOST][:PORT][/PATH]` to a URL. Ollama binds to it too, so a wildcard HOST means loopback."""
    scheme, _, location = value.strip("\"'").rpartition("://")
    if location.count(":") > 1 and "[" not in location:
        location = f"[{location}]"
    parts = urlsplit(f"{scheme or 'http'}://{location}")
    port = parts.port if scheme or parts.port is not None else OLLAMA_PORT
    host = parts.netloc.rpartition(":")[0] if parts.port is not None else parts.netloc
    host = LOOPBACK_BY_WILDCARD.get(host.strip("[]"), host)
    return parts._replace(netloc=host if port is None else f"{host}:{port}").geturl()


def _read_key() -> str:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{KEY_VARIABLE} has characters that no key has")
    return key
