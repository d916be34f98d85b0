"""The on-disk generation cache."""

import hashlib
import json
from abc import abstractmethod
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import attrs
from attrs.validators import gt

from ctrlkit import Backbone, Completion, Request, UsageError, option
from ctrlkit.toolkit import code_version
from ctrlkit_plugins.directories import CACHE_VARIABLE, get_cache_directory

OWNER_ONLY_MODE = 0o700
MEGABYTE = 10**6
_KEY_FIELDS = attrs.filters.exclude("group", "guide")


@cache
def _open_cache(directory: Path, megabytes: float) -> Any:
    import diskcache

    path = directory / "generations"
    try:
        path.mkdir(mode=OWNER_ONLY_MODE, parents=True, exist_ok=True)
        # The default journal, WAL, is unsafe where the home directory is on NFS.
        return diskcache.Cache(
            path, size_limit=int(megabytes * MEGABYTE), disk=diskcache.JSONDisk, sqlite_journal_mode="truncate"
        )
    except OSError as error:
        raise UsageError(
            f"cannot use {path} as a cache: {error.strerror}. Set {CACHE_VARIABLE} to a directory or 'off'"
        ) from error


@attrs.define(slots=False, kw_only=True)
class CachedBackbone(Backbone):
    """A backbone that generates each distinct request once. It stores completions, and only digests of prompts."""

    cache: bool = option(True, f"keep generations on disk; {CACHE_VARIABLE}=off also turns this off", incidental=True)
    cache_megabytes: float = option(
        500.0, "the maximum size of the cache; the oldest completions are evicted first", gt(0), incidental=True
    )

    @abstractmethod
    def get_cache_identity(self) -> object:
        """Return everything besides the request that determines a completion, as a JSON value."""

    @abstractmethod
    def complete_uncached(self, requests: Sequence[Request]) -> list[Completion]:
        """Return a completion for each of `requests`, which are distinct and are not in the cache."""

    def complete(self, requests: Sequence[Request]) -> list[Completion]:
        # Greedy decoding ignores the seed, so it must not affect the cache key.
        requests = [request if request.temperature else attrs.evolve(request, seed=0) for request in requests]
        directory = self.cache and get_cache_directory()
        disk_cache = _open_cache(directory, self.cache_megabytes) if directory else {}
        identity = self.get_cache_identity(), _get_code_versions(type(self))
        # A guide is code, so a guided request has no cache key.
        keys = {r: _compute_key(identity, attrs.astuple(r, filter=_KEY_FIELDS)) for r in requests if not r.guide}
        completions = {r: _restore_completion(*row) for r, key in keys.items() if (row := disk_cache.get(key))}
        if missing := [request for request in dict.fromkeys(requests) if request not in completions]:
            for request, completion in zip(missing, self.complete_uncached(missing), strict=True):
                completions[request] = completion
                if completion.text and not completion.error and request in keys:
                    disk_cache[keys[request]] = attrs.astuple(completion)
        return [completions[request] for request in requests]


@cache
def _get_code_versions(backbone: type) -> tuple[str, str]:
    return code_version(CachedBackbone), code_version(backbone)


def _restore_completion(*row: Any) -> Completion:
    completion = Completion(*row)
    return attrs.evolve(completion, probabilities=tuple(completion.probabilities))


def _compute_key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
