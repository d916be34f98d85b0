"""The extractor's sentence encoders and surface features. Their constants are part of the checkpoint format."""

import math
from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ctrlkit.toolkit import is_closed, terms
from ctrlkit_plugins.models.encoders.embedder import embed_sentences, load_embedder
from ctrlkit_plugins.models.loading import batch_by_length, pad_batch, select_device
from ctrlkit_plugins.text.lexical import PRONOUNS, extract_content_stems

LEAD_SENTENCE_COUNT, MAX_POSITION, MAX_SENTENCE_COUNT = 3, 100, 150
SHORT_SENTENCE_WORDS = 8
LOG_SCALE = 3
"""Scales a logarithm to about the range of the other features."""
KERNEL_SIZES = (3, 4, 5)
MAX_BATCH_TOKENS = 4096
SURFACE_FEATURE_COUNT = 18
DocumentInputs = dict[str, Tensor]
"""The extractor's inputs for one document. They depend on no trained parameter, so training stores them."""


def compute_surface_features(sentences: Sequence[str]) -> Tensor:
    """Compute position, length and overlap features, which an encoder cannot learn from a small corpus.

    Returns:
        A tensor of shape (sentence_count, SURFACE_FEATURE_COUNT).
    """
    stem_sets = [set(extract_content_stems(sentence)) for sentence in sentences]
    frequencies = Counter(stem for stems in stem_sets for stem in stems)
    lead_stems, previous_stems, rows = set().union(*stem_sets[:LEAD_SENTENCE_COUNT]), set[str](), []
    for index, (sentence, stems) in enumerate(zip(sentences, stem_sets, strict=True)):
        tokens, stem_count = sentence.split(), max(1, len(stems))
        log_frequency_sum = math.fsum(math.log(frequencies[stem]) for stem in stems)
        rows.append(
            [
                1 / (1 + index),
                index / len(sentences),
                math.log1p(min(index, MAX_POSITION)) / LOG_SCALE,
                math.log(min(len(sentences), MAX_SENTENCE_COUNT)) / LOG_SCALE,
                math.log(len(tokens)) / LOG_SCALE,
                len(tokens) < SHORT_SENTENCE_WORDS,
                log_frequency_sum / stem_count,
                math.log1p(log_frequency_sum) / 2,
                math.fsum(math.log(frequencies[stem]) for stem in stems - previous_stems) / stem_count,
                len(stems & stem_sets[0]) / stem_count,
                len(stems & lead_stems) / stem_count,
                len(stems - previous_stems) / stem_count,
                sum(token[0].isupper() for token in tokens[1:]) / len(tokens),
                any(map(str.isdigit, sentence)),
                sentence[0] in '"“',
                '"' in sentence or "”" in sentence,
                terms(sentence)[0] in PRONOUNS,
                is_closed(sentence),
            ]
        )
        previous_stems |= stems
    return torch.tensor(rows, dtype=torch.float32)


class PretrainedEncoder(nn.Module):
    """A frozen Hugging Face encoder."""

    def __init__(self, model_name: str, device: str) -> None:
        super().__init__()
        self.model_name, self.device = model_name, device
        self.output_size: int = load_embedder(model_name, device)[1].config.hidden_size

    def prepare_inputs(self, sentences: Sequence[str]) -> DocumentInputs:
        return {"vectors": embed_sentences(self.model_name, sentences, self.device) * math.sqrt(self.output_size) / 2}

    def forward(self, documents: Sequence[DocumentInputs]) -> Tensor:
        return torch.cat([document["vectors"] for document in documents]).to(select_device(self.device))


class ConvolutionalEncoder(nn.Module):
    """The paper's CNN, over a trained projection of a pretrained model's frozen word embeddings."""

    def __init__(self, model_name: str, device: str, embedding_size: int = 128, filter_count: int = 100) -> None:
        super().__init__()
        self.tokenizer, model = load_embedder(model_name, device)
        embeddings = model.get_input_embeddings().weight.detach()
        self.embeddings = embeddings / embeddings.std()
        self.projection = nn.Linear(embeddings.shape[1], embedding_size, bias=False)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(embedding_size, filter_count, size, padding=size // 2) for size in KERNEL_SIZES
        )
        self.output_size = len(KERNEL_SIZES) * filter_count

    def prepare_inputs(self, sentences: Sequence[str]) -> DocumentInputs:
        input_ids = self.tokenizer(list(sentences), add_special_tokens=False, verbose=False).input_ids
        rows = [row or [self.tokenizer.pad_token_id] for row in input_ids]
        tokens = [token for row in rows for token in row]
        return {"tokens": torch.tensor(tokens, dtype=torch.int32), "lengths": torch.tensor(list(map(len, rows)))}

    def forward(self, documents: Sequence[DocumentInputs]) -> Tensor:
        tokens, lengths = (torch.cat([document[key] for document in documents]) for key in ("tokens", "lengths"))
        unique_tokens, inverse_indexes = tokens.unique(return_inverse=True)
        # Row 0 is the zero vector for padding.
        vectors = nn.functional.pad(self.projection(self.embeddings[unique_tokens.long()]), (0, 0, 1, 0))
        rows = [row.tolist() for row in (inverse_indexes + 1).split(lengths.tolist())]
        pooled, row_order = [], []
        for batch in batch_by_length(rows, MAX_BATCH_TOKENS):
            inputs = pad_batch([rows[index] for index in batch], 0, vectors.device)
            embedded, mask = nn.functional.embedding(inputs["input_ids"], vectors).mT, inputs["attention_mask"][:, None]
            feature_maps = torch.cat([layer(embedded)[..., : mask.shape[-1]] for layer in self.convolutions], dim=1)
            pooled.append((feature_maps.relu() * mask).max(-1).values)
            row_order += batch
        return torch.cat(pooled)[torch.tensor(row_order).argsort()]
