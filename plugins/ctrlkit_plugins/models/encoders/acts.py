"""Classifies the speech act of a sentence, with an encoder and a LoRA adapter."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer

from ctrlkit import Document, remembered
from ctrlkit.toolkit import replacing
from ctrlkit_plugins.models.loading import (
    build_padded_batches,
    get_window_size,
    load_pretrained,
    select_device,
    select_dtype,
)
from ctrlkit_plugins.text.acts import ACTS, ActEncoder, get_act_encoder
from ctrlkit_plugins.text.prose import ANNOTATION_PATTERN

MIN_SENTENCE_WORDS = 3
LORA_RANK = 4


class ActClassifier(nn.Module):
    def __init__(self, encoder: ActEncoder, device: str) -> None:
        super().__init__()
        torch_device = select_device(device)
        self._dtype = select_dtype(torch_device)
        # As stored, the weights stay mapped, so only the rows of the embedding that are used take memory.
        base = load_pretrained(AutoModel, encoder.model, dtype=torch.float32, num_hidden_layers=encoder.layers)
        base.pooler = None
        self.tokenizer = load_pretrained(AutoTokenizer, encoder.model)
        self.body: Any = get_peft_model(
            base, LoraConfig(r=LORA_RANK, lora_alpha=2 * LORA_RANK, target_modules="all-linear")
        )
        self.head = nn.Linear(base.config.hidden_size, len(ACTS))
        self.to(torch_device).eval()

    def get_trainable_parameters(self) -> dict[str, Tensor]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    def save_adapter(self, path: Path) -> None:
        with replacing(path) as temporary:
            temporary.write_bytes(
                save({name: value.detach().half().cpu() for name, value in self.get_trainable_parameters().items()})
            )

    @torch.no_grad()
    def merge_adapter(self, path: Path) -> None:
        """Load the head and the LoRA weights at `path`, and merge the latter into the encoder."""
        stored = load_file(path)
        for name, parameter in self.get_trainable_parameters().items():
            parameter.copy_(stored[name])
        self.body = self.body.merge_and_unload()

    def forward(self, sentences: Sequence[str]) -> Tensor:
        """Return the logits of `ACTS`. An overlong sentence is truncated, since its start shows its act."""
        tokenizer, texts = self.tokenizer, [" ".join(ANNOTATION_PATTERN.sub("", text).split()) for text in sentences]
        rows = tokenizer(
            texts, truncation=True, max_length=get_window_size(tokenizer), split_special_tokens=True
        ).input_ids
        logits = self.head.weight.new_zeros(len(rows), len(ACTS))
        for batch, inputs in build_padded_batches(rows, tokenizer.pad_token_id, logits.device):
            mask = inputs["attention_mask"][..., None]
            with torch.autocast(logits.device.type, self._dtype, enabled=self._dtype != torch.float32):
                states = self.body(**inputs).last_hidden_state
            logits[batch] = self.head((states.float() * mask).sum(1) / mask.sum(1))
        return logits


@remembered
def classify_acts(directory: Path, device: str, document: Document) -> dict[int, dict[str, float]]:
    """Return the probability of each act, by sentence index. Sentences under `MIN_SENTENCE_WORDS` are omitted."""
    texts = {i: s.text for i, s in enumerate(document.sentences) if len(s.text.split()) >= MIN_SENTENCE_WORDS}
    if not texts:
        return {}
    # The classifier loads in a second, so it is not cached, which frees its memory for the language model.
    encoder = get_act_encoder(document.language)
    classifier = ActClassifier(encoder, device)
    classifier.merge_adapter(directory / encoder.weights_file)
    with torch.no_grad():
        probabilities = classifier(list(texts.values())).softmax(-1).tolist()
    return {index: dict(zip(ACTS, row, strict=True)) for index, row in zip(texts, probabilities, strict=True)}
