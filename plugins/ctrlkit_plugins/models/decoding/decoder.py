"""The interface of a decoder that keeps each document's encoded prompts between calls."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence

import torch

from ctrlkit_plugins.models.decoding.sequence import SequenceState


class Decoder[Cache](ABC):
    """A document's cache stays until a call brings a new document. A group with a string key is never evicted."""

    def __init__(self, create_cache: Callable[[], Cache]) -> None:
        self.caches: dict[Hashable, Cache] = {}
        self._create_cache = create_cache

    @torch.inference_mode()
    def decode(self, groups: Mapping[Hashable, Sequence[SequenceState]]) -> None:
        """Decode every sequence to its end. `groups` maps each `Request.group` to its sequences."""
        if any(isinstance(key, int) for key in groups.keys() - self.caches.keys()):
            self.caches = {key: cache for key, cache in self.caches.items() if key in groups or isinstance(key, str)}
        self.caches |= {key: self._create_cache() for key in groups if key not in self.caches}
        try:
            self._decode_groups(groups)
        except BaseException:
            self.clear_caches()  # After an exception, a cache may index entries that were never written.
            raise

    def clear_caches(self) -> None:
        self.caches = {}

    @abstractmethod
    def _decode_groups(self, groups: Mapping[Hashable, Sequence[SequenceState]]) -> None: ...
