"""A causal language model with a trainable LoRA adapter, for supervised fine-tuning."""

from collections.abc import Sequence
from inspect import signature
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor
from torch.nn.functional import nll_loss, pad
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

from ctrlkit import Request
from ctrlkit_plugins.models.decoding.language_model import LanguageModel
from ctrlkit_plugins.models.loading import load_pretrained, select_device, select_dtype

TokenPair = tuple[list[int], list[int]]
"""The token ids of a prompt and of its completion."""
MAX_PROBABILITY = 1 - 1e-6
"""Keeps log(1 - p) finite."""


class Student:
    def __init__(self, model_name: str, device: str, rank: int) -> None:
        torch_device = select_device(device)
        base_model = load_pretrained(
            AutoModelForCausalLM, model_name, dtype=select_dtype(torch_device), device_map=torch_device
        )
        self._tokenizer = load_pretrained(AutoTokenizer, model_name)
        self._language_model = LanguageModel(base_model, self._tokenizer, share_prefix=False)
        self.context_length = self._language_model.context_length
        config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear", task_type="CAUSAL_LM")
        self.model: Any = get_peft_model(base_model, config)
        self._model_name = model_name
        # The supported versions of transformers name the KV cache parameter differently.
        self._cache_parameter = "cache" if "cache" in signature(base_model.forward).parameters else "past_key_values"

    def get_adapter_parameters(self) -> dict[str, Tensor]:
        return {name: parameter for name, parameter in self.model.named_parameters() if parameter.requires_grad}

    def save_adapter(self, directory: Path) -> None:
        self.model.peft_config["default"].base_model_name_or_path = self._model_name
        self.model.save_pretrained(directory, save_embedding_layers=False)

    def encode_pair(self, request: Request, completion: str) -> TokenPair:
        tokenizer, prompt = self._tokenizer, self._language_model.render_prompt(request)
        prompt_ids = tokenizer(prompt, add_special_tokens=not tokenizer.chat_template, verbose=False).input_ids
        completion_ids = tokenizer(completion, add_special_tokens=False, split_special_tokens=True).input_ids
        return prompt_ids, [*completion_ids, tokenizer.eos_token_id]

    def compute_loss(self, pairs: Sequence[TokenPair], early_end_weight: float = 0) -> Tensor:
        """Return the mean cross-entropy of the completion tokens.

        The prompts' common prefix, which is the document, is prefilled once without gradients. The suffixes are
        packed into one sequence, with an attention mask that isolates each from the others.

        Args:
            pairs: Examples whose prompts have a common prefix.
            early_end_weight: The weight of -log(1 - P(end of sequence)) at each token before a completion's end.
        """
        columns = zip(*(prompt[:-1] for prompt, _ in pairs), strict=False)
        prefix = [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
        input_ids, position_ids, pair_indexes, logit_indexes = (list[int]() for _ in range(4))
        for pair_index, (prompt, completion) in enumerate(pairs):
            suffix = prompt[len(prefix) :] + completion[:-1]
            input_ids += suffix
            position_ids += range(len(prefix), len(prefix) + len(suffix))
            pair_indexes += [pair_index] * len(suffix)
            logit_indexes += range(len(input_ids) - len(completion), len(input_ids))
        segment_ids, dtype = self._build_tensor(pair_indexes), self.model.dtype
        is_masked = pad(~(segment_ids == segment_ids[:, None]).tril(), (len(prefix), 0))
        logits = self.model(
            input_ids=self._build_tensor(input_ids)[None],
            position_ids=self._build_tensor(position_ids)[None],
            attention_mask=(is_masked.to(dtype) * torch.finfo(dtype).min)[None, None],
            logits_to_keep=self._build_tensor(logit_indexes),
            **{self._cache_parameter: self._prefill_cache(prefix)},
        ).logits[0]
        log_probabilities, eos_id = logits.float().log_softmax(-1), self._tokenizer.eos_token_id
        labels = self._build_tensor([token for _, completion in pairs for token in completion])
        early_end_probabilities = log_probabilities[:, eos_id].exp().clamp(max=MAX_PROBABILITY) * (labels != eos_id)
        return nll_loss(log_probabilities, labels) - early_end_weight * torch.log1p(-early_end_probabilities).mean()

    @torch.no_grad()
    def _prefill_cache(self, token_ids: list[int]) -> DynamicCache:
        cache = DynamicCache()
        if token_ids:
            input_ids = self._build_tensor(token_ids)[None]
            self.model(input_ids=input_ids, logits_to_keep=1, **{self._cache_parameter: cache})
        return cache

    def _build_tensor(self, values: list[int]) -> Tensor:
        return torch.tensor(values, device=self.model.device)
