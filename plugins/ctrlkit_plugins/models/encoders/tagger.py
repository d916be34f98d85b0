"""Named-entity mentions, a sentence at a time."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from cachetools import LRUCache
from transformers import AutoModelForTokenClassification, AutoTokenizer

from ctrlkit_plugins.models.loading import (
    build_padded_batches,
    load_encoder,
    load_pretrained,
    tokenize_in_windows,
)
from ctrlkit_plugins.text.batch_cache import cache_per_item

MAX_CACHED_SENTENCES = 50_000


class Tagger:
    def __init__(self, name: str, device: str) -> None:
        self.tokenizer = load_pretrained(AutoTokenizer, name)
        self.model = load_encoder(AutoModelForTokenClassification, name, device, "auto")
        self.count_entities = cache_per_item(self._count_entities, LRUCache[str, int](MAX_CACHED_SENTENCES))

    @torch.inference_mode()
    def _count_entities(self, sentences: Sequence[str]) -> list[int]:
        encoded = tokenize_in_windows(self.tokenizer, sentences)
        counts = [0] * len(sentences)
        for batch, inputs in build_padded_batches(encoded.input_ids, self.tokenizer.pad_token_id, self.model.device):
            for row, tags in zip(batch, self.model(**inputs).logits.argmax(-1).tolist(), strict=True):
                counts[encoded.overflow_to_sample_mapping[row]] += self._count_mentions(encoded.word_ids(row), tags)
        return counts

    def _count_mentions(self, word_ids: list[Any], tags: list[int]) -> int:
        """A word takes the tag of its first piece. A mention starts at a B tag or a change of type."""
        first_tags: dict[int, str] = {}
        for word, tag in zip(word_ids, tags, strict=False):
            if word is not None:
                first_tags.setdefault(word, self.model.config.id2label[tag])
        labels = list(first_tags.values())
        return sum(
            label != "O" and (label.startswith("B-") or label.removeprefix("I-") != previous.split("-", 1)[-1])
            for previous, label in zip(["O", *labels], labels, strict=False)
        )


@cache
def load_tagger(name: str, device: str) -> Tagger:
    return Tagger(name, device)
