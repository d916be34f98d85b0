"""The part of shared-prefix decoding that depends on the device: the KV cache and the forward passes."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any

from torch import Tensor

from ctrlkit_plugins.models.decoding.prefix_trie import Allocation, PrefixTrie, Token

TokensByTrie = Mapping[PrefixTrie, list[Token]]


class ModelRunner(ABC):
    """Runs transformers' own model on the tokens of all rows as one sequence, with explicit positions.

    It replaces the model's attention with one that lets each token see only its own row's path.
    """

    def __init__(self, model: Any, attention_name: str) -> None:
        model.set_attn_implementation(attention_name)
        self.model = model

    @abstractmethod
    def retain_caches(self, tries: Collection[PrefixTrie]) -> None:
        """Free the keys and values of every other trie."""

    @abstractmethod
    def start_batch(self, allocations: Mapping[PrefixTrie, Allocation]) -> None:
        """Prepare each trie's KV cache for a decoding call: keep its retained slots, and reserve the new ones."""

    @abstractmethod
    def compute_logits(self, prefill_tokens: TokensByTrie, last_tokens: TokensByTrie) -> Tensor:
        """Cache all these tokens, and return the logits after each of `last_tokens`, valid until the next call."""
