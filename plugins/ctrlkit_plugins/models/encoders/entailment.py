"""Natural language inference: the probability that a premise entails or contradicts a claim."""

from collections.abc import Sequence
from functools import cache, partial

import torch
from cachetools import LRUCache
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from ctrlkit import UsageError
from ctrlkit_plugins.models.loading import (
    build_padded_batches,
    load_encoder,
    load_pretrained,
    pad_batch,
    tokenize_in_windows,
)
from ctrlkit_plugins.text.batch_cache import cache_per_item

MAX_CACHED_PAIRS = 20_000
OVERLAP_TOKENS = 64
MAX_CLAIM_TOKENS = 250


class EntailmentClassifier:
    def __init__(self, name: str, device: str) -> None:
        self.tokenizer = load_pretrained(AutoTokenizer, name)
        self.model = load_encoder(AutoModelForSequenceClassification, name, device, "int8")
        labels = {label.casefold(): index for index, label in self.model.config.id2label.items()}
        if "entailment" not in labels:
            raise UsageError(f"'{name}' is not an entailment model: its labels are {', '.join(labels)}")
        self._labels = labels
        compute_entailment = partial(self._compute_probabilities, "entailment")
        self.compute_entailment = cache_per_item(compute_entailment, LRUCache(MAX_CACHED_PAIRS))
        self.compute_contradiction = partial(self._compute_probabilities, "contradiction")

    @torch.inference_mode()
    def _compute_probabilities(self, label: str, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """A long premise gets the maximum over its windows. A claim over `MAX_CLAIM_TOKENS` gets 0."""
        scores = [0.0] * len(pairs)
        pair_indices = [
            n for n, (_, claim) in enumerate(pairs) if len(self.tokenizer.tokenize(claim)) <= MAX_CLAIM_TOKENS
        ]
        if not pair_indices:
            return scores
        premises, claims = zip(*(pairs[n] for n in pair_indices), strict=True)
        encoded = tokenize_in_windows(
            self.tokenizer, premises, claims, truncation="only_first", stride=OVERLAP_TOKENS, split_special_tokens=True
        )
        for batch, inputs in build_padded_batches(encoded.input_ids, self.tokenizer.pad_token_id, self.model.device):
            if "token_type_ids" in encoded:
                types = pad_batch([encoded.token_type_ids[row] for row in batch], 0, self.model.device)
                inputs["token_type_ids"] = types["input_ids"]
            probabilities = self.model(**inputs).logits.float().softmax(-1)[:, self._labels[label]]
            for row, value in zip(batch, probabilities.tolist(), strict=True):
                pair = pair_indices[encoded.overflow_to_sample_mapping[row]]
                scores[pair] = max(scores[pair], value)
        return scores


@cache
def load_entailment_classifier(name: str, device: str) -> EntailmentClassifier:
    return EntailmentClassifier(name, device)
