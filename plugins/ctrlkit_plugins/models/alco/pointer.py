"""ALCO's extractor: a sentence encoder, a BiLSTM, an LSTM pointer with a glimpse, a stop action and a critic.

The attribute names of these modules are tensor names in checkpoints.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ctrlkit.toolkit import Steps
from ctrlkit_plugins.models.alco.checkpoint import Architecture, Checkpoint
from ctrlkit_plugins.models.alco.sentence_encoders import (
    SURFACE_FEATURE_COUNT,
    ConvolutionalEncoder,
    DocumentInputs,
    PretrainedEncoder,
    compute_surface_features,
)
from ctrlkit_plugins.models.loading import select_device

DROPOUT = 0.3
STOP_EMBEDDING_STD = 0.1
STOP_ROW = 0
"""A document's memory has the stop action in this row, and sentence i in row i + 1."""
MASKED_LOGIT = -1e9


class AdditiveAttention(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.key, self.query, self.score = nn.Linear(size, size), nn.Linear(size, size), nn.Linear(size, 1, bias=False)

    def forward(self, memory: Tensor, queries: Tensor, action_mask: Tensor) -> Tensor:
        logits: Tensor = self.score((self.key(memory)[:, None] + self.query(queries)[:, :, None]).tanh())
        return logits[..., 0].masked_fill(~action_mask, MASKED_LOGIT)


class GlimpseDecoder(nn.Module):
    """An LSTM over the selected sentences, with attention over the remaining ones."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.first = nn.Parameter(torch.zeros(size))
        self.lstm = nn.LSTM(size, size, batch_first=True)
        self.glimpse = AdditiveAttention(size)

    def forward(self, memory: Tensor, selected: Tensor, action_mask: Tensor) -> Tensor:
        states = self.lstm(torch.cat([self.first.expand(len(selected), 1, -1), selected], dim=1))[0]
        outputs: Tensor = states + self.glimpse(memory, states, action_mask).softmax(-1) @ memory
        return outputs


class PointerNetwork(nn.Module):
    def __init__(self, architecture: Architecture, device: str = "auto") -> None:
        super().__init__()
        size = architecture.hidden
        encoder_class = ConvolutionalEncoder if architecture.encoder == "cnn" else PretrainedEncoder
        self._init_arguments = architecture, device
        self.encoder = encoder_class(architecture.model, device)
        self.dropout = nn.Dropout(DROPOUT)
        input_size = self.encoder.output_size + SURFACE_FEATURE_COUNT
        self.context = nn.LSTM(input_size, size, batch_first=True, bidirectional=True)
        self.merge, self.surface = nn.Linear(2 * size, size), nn.Linear(SURFACE_FEATURE_COUNT, size)
        self.stop = nn.Parameter(torch.randn(1, size) * STOP_EMBEDDING_STD)
        self.actor, self.pointer = GlimpseDecoder(size), AdditiveAttention(size)
        self.critic, self.value = GlimpseDecoder(size), nn.Linear(size, 1)
        self.to(select_device(device)).eval()

    def prepare_inputs(self, sentences: Sequence[str]) -> DocumentInputs:
        return self.encoder.prepare_inputs(sentences) | {"features": compute_surface_features(sentences)}

    def encode_documents(self, documents: Sequence[DocumentInputs]) -> list[Tensor]:
        """Return each document's memory, of shape (sentence_count + 1, hidden)."""
        sentence_counts = [len(document["features"]) for document in documents]
        features = torch.cat([document["features"] for document in documents]).to(self.stop.device)
        sentences = torch.cat([self.dropout(self.encoder(documents)), features], dim=-1)
        packed = nn.utils.rnn.pack_sequence(list(sentences.split(sentence_counts)), enforce_sorted=False)
        states = torch.cat(nn.utils.rnn.unpack_sequence(self.context(packed)[0]))
        rows = self.merge(self.dropout(states)) + self.surface(features)
        return [torch.cat([self.stop, document_rows]) for document_rows in rows.split(sentence_counts)]

    def score_actions(
        self, memories: Sequence[Tensor], selected_rows: Sequence[Sequence[int]], top_k: int | None
    ) -> tuple[Tensor, Tensor]:
        """Run the actor and the critic before each selection, and after the last.

        Args:
            memories: The memory of each episode's document.
            selected_rows: The memory rows that each episode has selected, in order.
            top_k: Mask all but this many sentences at each step. None masks only those already selected.

        Returns:
            Log-probabilities of shape (episode_count, step_count, row_count), and values of shape
            (episode_count, step_count).
        """
        memory = pad_sequence(list(memories), batch_first=True)
        row_tensors = [torch.tensor(episode, dtype=torch.long) for episode in selected_rows]
        rows = pad_sequence(row_tensors, batch_first=True).to(memory.device)
        selected = memory.gather(1, rows[..., None].expand(-1, -1, memory.shape[-1]))
        action_mask = self._build_action_mask(rows, torch.tensor(list(map(len, memories)), device=memory.device))
        logits = self.pointer(memory, self.actor(memory, selected, action_mask), action_mask)
        if top_k and top_k < logits.shape[-1] - 1:
            is_pruned = logits < logits[..., 1:].topk(top_k).values[..., -1:]
            is_pruned[..., STOP_ROW] = False
            logits = logits.masked_fill(is_pruned, MASKED_LOGIT)
        return logits.log_softmax(-1), self.value(self.critic(memory, selected, action_mask))[..., 0]

    @staticmethod
    def _build_action_mask(rows: Tensor, row_counts: Tensor) -> Tensor:
        """A sentence can be selected once, and the stop action only after a sentence."""
        row_indexes = torch.arange(int(row_counts.max()), device=rows.device)
        is_selected = nn.functional.pad((rows[..., None] == row_indexes).cumsum(1), (0, 0, 1, 0)) > 0
        action_mask = ~is_selected & (row_indexes < row_counts[:, None, None])
        action_mask[:, 0, STOP_ROW] = False
        action_mask[:, 1:, STOP_ROW] = True
        return action_mask

    def replay_episodes(
        self, memories: Sequence[Tensor], episodes: Sequence[Sequence[int]], top_k: int | None
    ) -> list[Steps]:
        """Compute differentiable statistics of `episodes`, each a list of memory rows that ends with `STOP_ROW`."""
        log_probabilities, values = self.score_actions(memories, [rows[:-1] for rows in episodes], top_k)
        entropies = -(log_probabilities.exp() * log_probabilities).sum(-1)
        return [
            Steps(log_probabilities[i, range(len(rows)), list(rows)], values[i, : len(rows)], entropies[i, : len(rows)])
            for i, rows in enumerate(episodes)
        ]

    def copy(self) -> "PointerNetwork":
        network = PointerNetwork(*self._init_arguments)
        network.load_state_dict(self.state_dict())
        return network

    @contextmanager
    def enable_lstm_gradients(self) -> Iterator[None]:
        """cuDNN computes an LSTM's gradients only in training mode. Dropout stays off, as it is during sampling."""
        self.train().dropout.eval()
        try:
            yield
        finally:
            self.eval()


@lru_cache(maxsize=4)
def load_extractor(checkpoint: Checkpoint, device: str, _digest: str) -> PointerNetwork:
    """Load a shared, cached network. `_digest` invalidates the cache when the file changes."""
    network = PointerNetwork(checkpoint.load_architecture(), device)
    network.load_state_dict(checkpoint.load_tensors("extractor"))
    return network
