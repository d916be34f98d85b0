"""Decodes from copies of transformers' own cache, for models whose state cannot be addressed token by token."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy
from inspect import signature
from itertools import batched
from typing import Any

import torch
from cachetools import LRUCache
from rapidfuzz.distance import Prefix
from torch import Tensor

from ctrlkit.toolkit import raise_if_cancelled
from ctrlkit_plugins.models.decoding.decoder import Decoder
from ctrlkit_plugins.models.decoding.sampler import sample_next_tokens
from ctrlkit_plugins.models.decoding.sequence import SequenceState

PREFILL_CHUNK_TOKENS = 512
INSTRUCTION_TOKENS = 256
"""Where a document ends is not known from its first prompt, so a snapshot is taken this far before the prompt's end."""
MAX_SNAPSHOTS = 6

TokenIds = tuple[int, ...]
Snapshots = LRUCache[TokenIds, Any]
"""The model's cache after each of some prompt prefixes."""


class SnapshotDecoder(Decoder[Snapshots]):
    """Serves sliding windows and recurrent layers. The candidates for one prompt decode as one batch."""

    def __init__(self, model: Any) -> None:
        super().__init__(lambda: LRUCache(MAX_SNAPSHOTS))
        self.model = model
        # transformers 5.17, which CUDA images have, still uses the older name.
        self._cache_name = "cache" if "cache" in signature(model.forward).parameters else "past_key_values"

    def _decode_groups(self, groups: Mapping[Hashable, Sequence[SequenceState]]) -> None:
        for key, sequences in groups.items():
            by_prompt = defaultdict[TokenIds, list[SequenceState]](list)
            for sequence in sequences:
                by_prompt[tuple(sequence.prompt)].append(sequence)
            for prompt, candidates in by_prompt.items():
                cache = self.prefill_prompt(prompt[:-1], self.caches[key], [other[:-1] for other in by_prompt])
                self._decode_candidates(candidates, cache)

    def prefill_prompt(self, tokens: TokenIds, snapshots: Snapshots, other_prompts: Sequence[TokenIds]) -> Any:
        """Return a cache of `tokens`, starting from the longest snapshot and adding one wherever prompts diverge."""
        start = max((len(prefix) for prefix in snapshots if tokens[: len(prefix)] == prefix), default=0)
        cache = deepcopy(snapshots[tokens[:start]]) if start else None
        ends = {Prefix.similarity(tokens, other) for other in [*other_prompts, *snapshots]}
        ends |= {len(tokens), 0 if snapshots else len(tokens) - INSTRUCTION_TOKENS}
        for end in sorted(end for end in ends if end > start):
            for chunk in batched(tokens[start:end], PREFILL_CHUNK_TOKENS):
                raise_if_cancelled()
                _, cache = self.run_model([chunk], start, cache)
                start += len(chunk)
            snapshots[tokens[:end]] = deepcopy(cache)
        return cache

    def _decode_candidates(self, sequences: list[SequenceState], cache: Any) -> None:
        position = len(sequences[0].prompt) - 1
        logits, cache = self.run_model([sequences[0].prompt[-1:]], position, cache)
        cache_rows = [0] * len(sequences)
        while True:
            token_ids = sample_next_tokens(sequences, logits[cache_rows])
            if not (unfinished := [index for index, sequence in enumerate(sequences) if not sequence.finish]):
                return
            if (rows := [cache_rows[index] for index in unfinished]) != list(range(len(logits))):
                cache.reorder_cache(torch.tensor(rows, device=self.model.device))
            sequences, cache_rows = [sequences[index] for index in unfinished], list(range(len(unfinished)))
            position += 1
            logits, cache = self.run_model([[token_ids[index]] for index in unfinished], position, cache)

    def run_model(self, rows: Sequence[Sequence[int]], position: int, cache: Any) -> tuple[Tensor, Any]:
        """Feed rows of equal length from `position` on. Return each row's next-token logits, and the updated cache."""
        token_ids = torch.tensor(rows, device=self.model.device)
        positions = torch.arange(position, position + len(rows[0]), device=self.model.device).expand_as(token_ids)
        output = self.model(
            input_ids=token_ids, position_ids=positions, use_cache=True, logits_to_keep=1, **{self._cache_name: cache}
        )
        return output.logits[:, -1], output[self._cache_name]
