"""Token sampling, which every decoder shares."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ctrlkit.toolkit import raise_if_cancelled
from ctrlkit_plugins.models.decoding.sequence import SequenceState

TOP_K = 50
MIN_TEMPERATURE = 1e-6
"""Replaces a temperature of 0 as a divisor."""


def sample_next_tokens(sequences: Sequence[SequenceState], logits: Tensor) -> list[int]:
    """Sample one token for each sequence. Each has its own RNG, so results do not depend on batch composition.

    The device only selects the top-k tokens, and the host does the rest, so a step waits for a GPU once.

    Args:
        sequences: Unfinished sequences, in the row order of `logits`.
        logits: Next-token logits, of shape (sequence_count, vocab_size).
    """
    raise_if_cancelled()
    logits = logits.to(torch.float32, copy=True)
    _add_logit_biases(sequences, logits)
    _score_choices(sequences, logits)
    top_logits, tokens = logits.topk(top_k := min(TOP_K, logits.shape[-1]))
    # Among equal logits, `argmax` takes the same one as plain `generate`. float32 holds any token id exactly.
    selected = torch.cat([top_logits, tokens, logits.argmax(-1, keepdim=True)], dim=1).cpu()
    top_logits, tokens, greedy_tokens = selected[:, :top_k], selected[:, top_k:-1].long(), selected[:, -1].long()
    unguided = top_logits.log_softmax(-1)
    if any(sequence.request.guide for sequence in sequences):
        guide_biases = list(map(SequenceState.compute_guide_biases, sequences, tokens.tolist()))
        top_logits, order = (top_logits + top_logits.new_tensor(guide_biases)).sort(descending=True)
        tokens, unguided = tokens.gather(1, order), unguided.gather(1, order)
        greedy_tokens = tokens[:, 0]
    sampling_params = [
        (max(s.request.temperature, MIN_TEMPERATURE), s.request.top_p, s.random.random()) for s in sequences
    ]
    temperature, top_p, uniform_sample = torch.tensor(sampling_params).T[..., None]
    weights = ((top_logits - top_logits[:, :1]) / temperature).softmax(-1)
    totals = weights.masked_fill(weights.cumsum(-1) - weights >= top_p, 0).cumsum(-1)
    sampled = tokens.gather(1, (totals < uniform_sample * totals[:, -1:]).sum(-1, keepdim=True))[:, 0]
    next_tokens = torch.where(temperature[:, 0] > 2 * MIN_TEMPERATURE, sampled, greedy_tokens)
    log_probabilities = unguided.where(tokens == next_tokens[:, None], 0).sum(-1).tolist()
    token_ids: list[int] = next_tokens.tolist()
    for sequence, token, log_probability in zip(sequences, token_ids, log_probabilities, strict=True):
        sequence.log_probabilities.append(log_probability)
        sequence.append_token(token)
    return token_ids


def _add_logit_biases(sequences: Sequence[SequenceState], logits: Tensor) -> None:
    if active_biases := [(row, *bias) for row, s in enumerate(sequences) for bias in s.get_logit_biases()]:
        rows, tokens, biases = zip(*active_biases, strict=True)
        counts = list(map(len, tokens))
        indices = torch.from_numpy(np.stack([np.repeat(rows, counts), np.concatenate(tokens)])).to(logits.device)
        logits.index_put_(tuple(indices), logits.new_tensor(np.repeat(biases, counts)), accumulate=True)


def _score_choices(sequences: Sequence[SequenceState], logits: Tensor) -> None:
    if choices := {row: s.get_choice_tokens() for row, s in enumerate(sequences) if s.request.choices}:
        rows, tokens = zip(*((row, token) for row, tokens in choices.items() for token in tokens), strict=True)
        by_row = logits[list(rows), list(tokens)].cpu().split(list(map(len, choices.values())))
        for row, choice_logits in zip(choices, by_row, strict=True):
            sequences[row].choice_probabilities = choice_logits.softmax(-1).tolist()
