"""A sentence-to-sentence model: a pretrained encoder-decoder with LoRA adapters."""

import warnings
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import batched
from typing import Any

import torch
from peft import LoraConfig, get_peft_model, set_peft_model_state_dict
from torch import Tensor
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, GenerationConfig

from ctrlkit import UsageError
from ctrlkit_plugins.models.alco.checkpoint import Architecture, Checkpoint, Part
from ctrlkit_plugins.models.loading import (
    batch_by_length,
    get_special_token_ids,
    load_pretrained,
    pad_batch,
    select_device,
)
from ctrlkit_plugins.models.packing import pack_linears

PROMPT_PREFIXES = {"abstractor": "Shorten: ", "paraphraser": "Expand: "}
MAX_BATCH_ROWS = 48
MAX_INPUT_TOKENS = 160
MAX_OUTPUT_TOKENS = {"abstractor": 48, "paraphraser": 64}
IGNORE_INDEX = -100


class Rewriter:
    def __init__(self, architecture: Architecture, part: Part, device: str = "auto") -> None:
        self.part = part
        self.tokenizer = load_pretrained(AutoTokenizer, architecture.rewriter)
        base_model = load_pretrained(AutoModelForSeq2SeqLM, architecture.rewriter, dtype=torch.float32)
        base_model.generation_config = GenerationConfig(**get_special_token_ids(base_model))
        config = LoraConfig(r=architecture.rank, lora_alpha=architecture.rank, target_modules="all-linear")
        self.model: Any = get_peft_model(base_model.to(select_device(device)), config).eval()

    def get_adapter_parameters(self) -> dict[str, Tensor]:
        """Return the trainable parameters, by the names under which peft saves them."""
        parameters = self.model.named_parameters()
        return {name.replace(".default", ""): parameter for name, parameter in parameters if parameter.requires_grad}

    def merge_adapters(self, adapters: Mapping[str, Tensor]) -> None:
        if adapters.keys() != self.get_adapter_parameters().keys():
            raise UsageError(f"the checkpoint's {self.part} was trained for another base model")
        set_peft_model_state_dict(self.model, dict(adapters))
        # flan-t5's config declares tied embeddings, and peft warns that they are not tied.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            self.model = self.model.merge_and_unload().requires_grad_(False)
        pack_linears(self.model, rounding=True)

    def _encode_prompts(self, sentences: Sequence[str]) -> list[list[int]]:
        prompts = [PROMPT_PREFIXES[self.part] + sentence for sentence in sentences]
        input_ids: list[list[int]] = self.tokenizer(prompts, split_special_tokens=True, verbose=False).input_ids
        return input_ids

    def compute_loss(self, pairs: Sequence[Sequence[str]]) -> Tensor:
        """Return the mean cross-entropy per target token, for `pairs` of a source and a target sentence."""
        sources = self._encode_prompts([source for source, _ in pairs])
        targets = self.tokenizer([target for _, target in pairs]).input_ids
        losses = []
        for batch in batch_by_length([source + target for source, target in zip(sources, targets, strict=True)]):
            inputs = pad_batch([sources[index] for index in batch], self.tokenizer.pad_token_id, self.model.device)
            labels = pad_batch([targets[index] for index in batch], IGNORE_INDEX, self.model.device)["input_ids"]
            losses.append(self.model(**inputs, labels=labels, use_cache=False).loss * (labels != IGNORE_INDEX).sum())
        return torch.stack(losses).sum() / sum(map(len, targets))

    @torch.inference_mode()
    def generate_rewrites(self, sentences: Sequence[str], beam_count: int = 1) -> list[list[str]]:
        """Return the finished beams of each sentence, most probable first.

        A sentence has none if it exceeds `MAX_INPUT_TOKENS` or contains an unknown token.
        """
        prompts, tokenizer = self._encode_prompts(sentences), self.tokenizer
        valid_indexes = [
            index
            for index, token_ids in enumerate(prompts)
            if len(token_ids) <= MAX_INPUT_TOKENS and tokenizer.unk_token_id not in token_ids
        ]
        valid_indexes.sort(key=lambda index: len(prompts[index]))
        rewrites: list[list[str]] = [[] for _ in sentences]
        for batch in batched(valid_indexes, max(1, MAX_BATCH_ROWS // beam_count)):
            outputs = self.model.generate(
                **pad_batch([prompts[index] for index in batch], tokenizer.pad_token_id, self.model.device),
                max_new_tokens=MAX_OUTPUT_TOKENS[self.part],
                num_beams=beam_count,
                num_return_sequences=beam_count,
            )
            for row, output in enumerate(outputs.tolist()):
                if tokenizer.eos_token_id in output[1:]:
                    rewrites[batch[row // beam_count]].append(
                        tokenizer.decode(output, skip_special_tokens=True).strip()
                    )
        return rewrites


@lru_cache(maxsize=2)
def load_rewriter(checkpoint: Checkpoint, part: Part, device: str, _digest: str) -> Rewriter:
    """Load a shared, cached rewriter. `_digest` invalidates the cache when the file changes."""
    rewriter = Rewriter(checkpoint.load_architecture(), part, device)
    rewriter.merge_adapters(checkpoint.load_tensors(part))
    return rewriter
