"""A loaded generative model: tokenizes requests, batches them and decodes them."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import attrs
import torch
from jinja2 import TemplateError
from torch import Tensor
from transformers import AutoConfig, AutoTokenizer, GenerationConfig

from ctrlkit import Completion, DocumentError, Request
from ctrlkit_plugins.models.decoding.sampler import sample_next_tokens
from ctrlkit_plugins.models.decoding.selection import create_decoder
from ctrlkit_plugins.models.decoding.sequence import SequenceState
from ctrlkit_plugins.models.loading import (
    Adapter,
    Placement,
    get_special_token_ids,
    load_for_inference,
    load_pretrained,
    pad_batch,
)
from ctrlkit_plugins.models.placement import get_generative_class

UNBOUNDED_CONTEXT = 1 << 20
MASKED_LOGIT = -1e4
OUT_OF_MEMORY_MESSAGES = ("out of memory", "can't allocate memory", "not enough memory")
CONSTANT_DATE_MACRO = "{% macro strftime_now(format) %}unknown{% endmacro %}"
"""Some chat templates insert today's date. A completion must not depend on it, nor date a document by it."""


class LanguageModel:
    def __init__(self, model: Any, tokenizer: Any, *, share_prefix: bool = True) -> None:
        self.model = model.eval()
        self.tokenizer = tokenizer
        max_positions = getattr(model.config.get_text_config(), "max_position_embeddings", None)
        self.context_length = int(max_positions or min(tokenizer.model_max_length, UNBOUNDED_CONTEXT))
        eos = model.generation_config.eos_token_id
        self._stop_tokens = {*(eos if isinstance(eos, list) else [eos]), tokenizer.eos_token_id} - {None}
        added = tokenizer.added_tokens_decoder.values()
        controls = [t.content for t in added if len(t.content.strip()) > 1 and (t.special or t.content[0] in "<[")]
        splits = (f"(?<={re.escape(control[0])})(?={re.escape(control[1:])})" for control in controls)
        self._control_token_split = re.compile("|".join(splits) or "$^")
        self.decoder = create_decoder(model) if share_prefix else None

    def complete(self, requests: Sequence[Request], batch_tokens: int) -> list[Completion]:
        """Return a completion for each request, in batches that cache about `batch_tokens` tokens."""
        texts, has_template = list(map(self.render_prompt, requests)), bool(self.tokenizer.chat_template)
        prompts = self.tokenizer(texts, add_special_tokens=not has_template, verbose=False).input_ids
        sequences = list(map(self._create_sequence, requests, prompts))
        decodable = [sequence for sequence in sequences if sequence.max_new_tokens > 0]
        for batch in self._split_batches(decodable, batch_tokens):
            self._decode_or_split(batch)
        return [sequence.build_completion() for sequence in sequences]

    def render_prompt(self, request: Request) -> str:
        """Apply the chat template. A space splits any control token in a message, so that it stays text."""
        escape_text = partial(self._control_token_split.sub, " ")
        turns = [{"role": role, "content": escape_text(content)} for role, content in request.messages]
        assistant_prefix = "" if self.model.config.is_encoder_decoder else escape_text(request.opening)
        if not self.tokenizer.chat_template:
            body = "\n\n".join(turn["content"] for turn in turns)
            return body if self.model.config.is_encoder_decoder else f"{body}\n\n{assistant_prefix}"
        options: dict[str, Any] = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
        options["chat_template"] = CONSTANT_DATE_MACRO + self.tokenizer.get_chat_template()
        try:
            return str(self.tokenizer.apply_chat_template(turns, **options)) + assistant_prefix
        except TemplateError:  # Some templates have no system role.
            if turns[0]["role"] != "system":
                raise
            turns[:2] = [{"role": "user", "content": f"{turns[0]['content']}\n\n{turns[1]['content']}"}]
            return str(self.tokenizer.apply_chat_template(turns, **options)) + assistant_prefix

    def _create_sequence(self, request: Request, prompt: list[int]) -> SequenceState:
        free_context = self.context_length - len(prompt)
        if self.model.config.is_encoder_decoder:
            request, free_context = attrs.evolve(request, opening=""), self.context_length if free_context >= 0 else 0
        return SequenceState(request, prompt, free_context, self.tokenizer, self._stop_tokens)

    def _split_batches(self, sequences: list[SequenceState], batch_tokens: int) -> Iterator[list[SequenceState]]:
        """Yield batches that cache about `batch_tokens` tokens. A document's sequences stay together."""
        groups = _group_by_document(sequences).values() if self.decoder else [[sequence] for sequence in sequences]
        batch: list[SequenceState] = []
        token_count = 0
        for group in groups:
            group_tokens = (
                max(len(s.prompt) for s in group)
                + sum(s.max_new_tokens for s in group)
                + sum(sequence.max_new_tokens for sequence in group)
            )
            if batch and token_count + group_tokens > batch_tokens:
                yield batch
                batch, token_count = [], 0
            batch, token_count = batch + group, token_count + group_tokens
        if batch:
            yield batch

    def _decode_or_split(self, sequences: list[SequenceState]) -> None:
        try:
            return self.decoder.decode(_group_by_document(sequences)) if self.decoder else self._run_generate(sequences)
        except RuntimeError as error:
            if not any(message in str(error) for message in OUT_OF_MEMORY_MESSAGES):
                raise
        # Outside the handler, so that the traceback no longer holds the batch's tensors.
        if len(sequences) == 1:
            raise DocumentError(f"out of memory on a prompt of {len(sequences[0].prompt):,} tokens")
        torch.cuda.empty_cache()
        for sequence in sequences:
            sequence.reset_state()
        self._decode_or_split(sequences[: len(sequences) // 2])
        return self._decode_or_split(sequences[len(sequences) // 2 :])

    def _run_generate(self, sequences: list[SequenceState]) -> None:
        """Decode a padded batch through transformers' `generate`, with our sampling and stopping."""
        pad_token = self.tokenizer.pad_token_id if self.tokenizer.pad_token_id is not None else min(self._stop_tokens)

        def force_sampled_tokens(_: Tensor, scores: Tensor) -> Tensor:
            rows = [row for row, sequence in enumerate(sequences) if not sequence.finish]
            forced = torch.full_like(scores, MASKED_LOGIT)
            if rows:
                forced[rows, sample_next_tokens([sequences[row] for row in rows], scores[rows])] = 0
            return forced

        def get_finished_mask(_: Tensor, scores: Tensor, **__: object) -> Tensor:
            return torch.tensor([bool(sequence.finish) for sequence in sequences], device=self.model.device)

        side = "right" if self.model.config.is_encoder_decoder else "left"
        self.model.generate(
            **pad_batch([sequence.prompt for sequence in sequences], pad_token, self.model.device, side),
            max_new_tokens=max(sequence.max_new_tokens for sequence in sequences),
            pad_token_id=pad_token,
            logits_processor=[force_sampled_tokens],
            stopping_criteria=[get_finished_mask],
        )


def _group_by_document(sequences: list[SequenceState]) -> dict[Hashable, list[SequenceState]]:
    groups: dict[Hashable, list[SequenceState]] = defaultdict(list)
    for sequence in sequences:
        groups[sequence.request.group].append(sequence)
    return groups


@lru_cache(maxsize=2)
def load_language_model(
    name: str, revision: str | None, placement: Placement, adapter: Adapter | None, *, share_prefix: bool
) -> LanguageModel:
    """Load a causal or encoder-decoder model. Without `share_prefix`, a causal one runs through plain `generate`."""
    config = load_pretrained(AutoConfig, name, revision)
    if placement.device.type == "cpu" and (config.is_encoder_decoder or not share_prefix):
        placement = placement._replace(weight_format="plain")
    tokenizer = load_pretrained(AutoTokenizer, name, revision)
    model = load_for_inference(get_generative_class(config), name, revision, placement, adapter)
    # A checkpoint's own sampling params would make `generate` differ from our decoders.
    model.generation_config = GenerationConfig(**get_special_token_ids(model) | {"forced_eos_token_id": None})
    return LanguageModel(model, tokenizer, share_prefix=share_prefix)
