"""BERTScore for search: each text is embedded once, in windows, so that none is truncated."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from cachetools import LRUCache
from torch import Tensor
from transformers import AutoConfig, AutoModel, AutoTokenizer

from ctrlkit_plugins.models.hub import find_local_copy
from ctrlkit_plugins.models.loading import (
    build_padded_batches,
    get_window_size,
    load_encoder,
    load_pretrained,
    report_loading,
    select_device,
    tokenize_in_windows,
)
from ctrlkit_plugins.models.packing import pack_linears
from ctrlkit_plugins.text.batch_cache import cache_per_item

MAX_CACHED_TOKENS = 40_000
LIBRARY_BATCH_SIZE = 8
"""bert-score sorts texts by length and pads each batch, so a larger one wastes more."""


class TokenEmbeddings(NamedTuple):
    """Unit vectors for a text's tokens. Special tokens can be matched, but are not counted."""

    vectors: Tensor
    is_counted: Tensor


def _load_tokenizer(name: str) -> Any:
    """bert-score puts a space before RoBERTa's first word, by an argument that transformers 5 ignores."""
    is_byte_level = load_pretrained(AutoConfig, name).model_type in ("roberta", "gpt2")
    tokenizer = load_pretrained(AutoTokenizer, name, None, **({"add_prefix_space": True} if is_byte_level else {}))
    tokenizer.model_max_length = get_window_size(tokenizer)  # bert-score overflows without one.
    return tokenizer


class WindowedBertScorer:
    def __init__(self, name: str, layer: int, device: str) -> None:
        self.tokenizer = _load_tokenizer(name)
        self.model = load_encoder(AutoModel, name, device, num_hidden_layers=layer)
        self._get_embeddings = cache_per_item(
            self._embed_texts, LRUCache[str, TokenEmbeddings](MAX_CACHED_TOKENS, lambda item: len(item.vectors))
        )

    @torch.inference_mode()
    def compute_f1(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        embedded = self._get_embeddings([text.strip() for pair in pairs for text in pair])
        return list(map(_compute_f1, embedded[::2], embedded[1::2]))

    def _embed_texts(self, texts: Sequence[str]) -> list[TokenEmbeddings]:
        encoded = tokenize_in_windows(self.tokenizer, texts, return_special_tokens_mask=True, split_special_tokens=True)
        vectors: dict[int, Tensor] = {}
        for batch, inputs in build_padded_batches(encoded.input_ids, self.tokenizer.pad_token_id, self.model.device):
            states = torch.nn.functional.normalize(self.model(**inputs).last_hidden_state, dim=-1)
            vectors |= {row: state[: len(encoded.input_ids[row])] for row, state in zip(batch, states, strict=True)}
        windows: list[list[int]] = [[] for _ in texts]
        for row, text_index in enumerate(encoded.overflow_to_sample_mapping):
            windows[text_index].append(row)
        return [
            TokenEmbeddings(
                torch.cat([vectors[row] for row in rows]),
                torch.tensor([not flag for row in rows for flag in encoded.special_tokens_mask[row]]),
            )
            for rows in windows
        ]


def _compute_f1(candidate: TokenEmbeddings, reference: TokenEmbeddings) -> float:
    if not candidate.is_counted.any() or not reference.is_counted.any():
        return 0.0
    similarity = candidate.vectors @ reference.vectors.T
    precision = similarity.amax(1).cpu()[candidate.is_counted].mean()
    recall = similarity.amax(0).cpu()[reference.is_counted].mean()
    return float(2 * precision * recall / (precision + recall))


@cache
def load_scorer(name: str, layer: int, device: str) -> WindowedBertScorer:
    return WindowedBertScorer(name, layer, device)


@cache
def _load_library_scorer(name: str, layer: int, device: str) -> Any:
    from bert_score import BERTScorer

    with report_loading(name):
        scorer = BERTScorer(
            model_type=str(_exclude_t5_path(find_local_copy(name)) or name),
            num_layers=layer,
            device=str(select_device(device)),
        )
    scorer._tokenizer = _load_tokenizer(name)
    pack_linears(scorer._model)
    return scorer


def _exclude_t5_path(directory: Path | None) -> Path | None:
    """bert-score takes any path with "t5" in it for a T5 model."""
    return None if "t5" in str(directory) else directory


def compute_library_f1(name: str, layer: int, device: str, pairs: Sequence[tuple[str, str]]) -> list[float]:
    """Return bert-score's own F1, except for the empty and long texts that it would reject or truncate."""
    scorer = _load_library_scorer(name, layer, device)

    def is_supported(text: str) -> bool:
        tokens = scorer._tokenizer.encode(text.strip(), verbose=False)
        return bool(text.strip()) and len(tokens) <= scorer._tokenizer.model_max_length

    f1_scores: dict[tuple[str, str], float] = {}
    if supported_pairs := [pair for pair in pairs if all(map(is_supported, pair))]:
        scores = scorer.score(*map(list, zip(*supported_pairs, strict=True)), batch_size=LIBRARY_BATCH_SIZE)[2]
        f1_scores.update(zip(supported_pairs, scores.tolist(), strict=True))
    if other_pairs := [pair for pair in pairs if pair not in f1_scores]:
        f1_scores.update(zip(other_pairs, load_scorer(name, layer, device).compute_f1(other_pairs), strict=True))
    return [f1_scores[pair] for pair in pairs]
