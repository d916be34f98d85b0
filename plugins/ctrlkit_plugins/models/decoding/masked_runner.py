"""The runner for any device: a contiguous KV cache for each document, and attention under a mask."""

import math
from collections.abc import Collection, Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface

from ctrlkit.toolkit import raise_if_cancelled
from ctrlkit_plugins.models.decoding.kv_cache import PrefixKVCache, round_up_slots
from ctrlkit_plugins.models.decoding.model_runner import ModelRunner, TokensByTrie
from ctrlkit_plugins.models.decoding.prefix_trie import Allocation, PrefixTrie, Token

ATTENTION_NAME = "ctrlkit_masked"
CPU_CHUNK_TOKENS, ACCELERATOR_CHUNK_TOKENS = 240, 1024
QUERY_CHUNK_SIZE = 96
"""With more queries, their attention weights would not stay in the processor's cache."""


class Segment:
    """The tokens, in consecutive slots, that one cache adds to a forward pass."""

    def __init__(self, cache: PrefixKVCache, tokens: list[Token]) -> None:
        self.cache = cache
        self.tokens = tokens
        self._masks: dict[torch.device, Tensor] = {}

    def get_mask(self, query: Tensor, group_size: int) -> Tensor:
        if query.device not in self._masks:
            slots, rows = torch.tensor([(token.slot, token.row) for token in self.tokens]).T
            end = self.tokens[-1].slot + 1
            visible = (self.cache.visible[rows, :end] & (torch.arange(end) <= slots[:, None])).to(query.device)
            visible = pad(visible, (0, round_up_slots(end) - end))
            self._masks[query.device] = torch.where(visible, 0.0, -torch.inf).to(query.dtype).repeat(group_size, 1)
        return self._masks[query.device]


def compute_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: object, *, segments: list[Segment], **options: Any
) -> tuple[Tensor, None]:
    (_, head_count, _, head_size), kv_head_count = query.shape, key.shape[1]
    scale = options.get("scaling") or 1 / math.sqrt(head_size)
    outputs, start = [], 0
    for segment in segments:
        token_count = len(segment.tokens)
        queries, *new_states = (states.narrow(2, start, token_count) for states in (query, key, value))
        keys, values = segment.cache.write_layer(module.layer_idx, segment.tokens[0].slot, *new_states)
        # Query heads that share a key head become more rows, so keys are never repeated.
        queries = queries.reshape(1, kv_head_count, -1, head_size)
        mask = segment.get_mask(query, head_count // kv_head_count)
        if query.is_cpu and query.dtype == torch.bfloat16:  # Here plain products are twice as fast as the fused kernel.
            chunks = zip(mask.split(QUERY_CHUNK_SIZE), queries[0].split(QUERY_CHUNK_SIZE, 1), strict=True)
            weights = (torch.baddbmm(*chunk, keys[0].mT, alpha=scale).softmax(-1) for chunk in chunks)
            output = torch.cat([weight.bmm(values[0]) for weight in weights], dim=1)
        else:
            output = scaled_dot_product_attention(queries, keys, values, mask, scale=scale)
        outputs.append(output.reshape(1, head_count, token_count, -1).transpose(1, 2))
        start += token_count
    return torch.cat(outputs, dim=1), None


AttentionInterface.register(ATTENTION_NAME, compute_attention)
CacheSlot = tuple[PrefixKVCache, int]


class MaskedRunner(ModelRunner):
    def __init__(self, model: Any) -> None:
        super().__init__(model, ATTENTION_NAME)
        self._caches: dict[PrefixTrie, PrefixKVCache] = {}
        self._chunk_tokens = CPU_CHUNK_TOKENS if model.device.type == "cpu" else ACCELERATOR_CHUNK_TOKENS

    def retain_caches(self, tries: Collection[PrefixTrie]) -> None:
        self._caches = {trie: cache for trie, cache in self._caches.items() if trie in tries}

    def start_batch(self, allocations: Mapping[PrefixTrie, Allocation]) -> None:
        for trie, allocation in allocations.items():
            self._caches.setdefault(trie, PrefixKVCache()).apply_allocation(allocation)

    def compute_logits(self, prefill_tokens: TokensByTrie, last_tokens: TokensByTrie) -> Tensor:
        """Every pass reads all the weights, so prefill and the first decoding step share their passes."""
        inputs: list[tuple[PrefixKVCache, Token]] = []
        output_slots: list[CacheSlot] = []
        for trie, tokens in last_tokens.items():
            cache, distinct_tokens = self._caches[trie], {token.slot: token for token in tokens}
            cache.visible[[token.row for token in tokens], [token.slot for token in tokens]] = True
            inputs += [(cache, token) for token in [*prefill_tokens.get(trie, []), *distinct_tokens.values()]]
            output_slots += [(cache, token.slot) for token in tokens]
        chunk_size = math.ceil(len(inputs) / math.ceil(len(inputs) / max(self._chunk_tokens, len(output_slots))))
        logits: dict[CacheSlot, Tensor] = {}
        for start in range(0, len(inputs), chunk_size):
            raise_if_cancelled()
            logits |= self._run_model(inputs[start : start + chunk_size], set(output_slots))
        return torch.stack([logits[slot] for slot in output_slots])

    def _run_model(
        self, inputs: list[tuple[PrefixKVCache, Token]], output_slots: set[CacheSlot]
    ) -> dict[CacheSlot, Tensor]:
        segments = [Segment(cache, [token for _, token in run]) for cache, run in groupby(inputs, itemgetter(0))]
        slots = [(cache, token.slot) for cache, token in inputs]
        # A packed output layer cannot be given no rows.
        indices = [index for index, slot in enumerate(slots) if slot in output_slots] or [0]
        ids, positions = torch.tensor([(t.id, t.position) for _, t in inputs], device=self.model.device).T[:, None]
        output = self.model(
            input_ids=ids,
            position_ids=positions,
            use_cache=False,
            segments=segments,
            logits_to_keep=torch.tensor(indices),
        )
        return dict(zip((slots[index] for index in indices), output.logits[0], strict=True))
