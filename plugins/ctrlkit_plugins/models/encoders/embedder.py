"""Sentence embeddings."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer

from ctrlkit import Document, remembered
from ctrlkit_plugins.models.loading import (
    build_padded_batches,
    load_encoder,
    load_pretrained,
    tokenize_in_windows,
)


@cache
def load_embedder(name: str, device: str) -> tuple[Any, Any]:
    return load_pretrained(AutoTokenizer, name), load_encoder(AutoModel, name, device)


@torch.no_grad()
def embed_sentences(name: str, sentences: Sequence[str], device: str = "auto") -> Tensor:
    """Return unit vectors: the mean of a pretrained encoder's states, over every window of a long sentence."""
    tokenizer, model = load_embedder(name, device)
    encoded = tokenize_in_windows(tokenizer, sentences)
    sums = torch.zeros(len(sentences), model.config.hidden_size)
    for batch, inputs in build_padded_batches(encoded.input_ids, tokenizer.pad_token_id, model.device):
        pooled = (model(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(1)
        sums.index_add_(0, torch.tensor([encoded.overflow_to_sample_mapping[row] for row in batch]), pooled.cpu())
    return nn.functional.normalize(sums, dim=-1)


@remembered
def embed_document(name: str, device: str, document: Document) -> Tensor:
    return embed_sentences(name, [sentence.text for sentence in document.sentences], device)
