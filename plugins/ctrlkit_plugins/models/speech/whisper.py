"""Greedy decoding of one window of audio with Whisper."""

from collections.abc import Iterator
from functools import lru_cache
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import AutoConfig, AutoModelForSpeechSeq2Seq, AutoProcessor
from transformers.generation.logits_process import WhisperTimeStampLogitsProcessor

from ctrlkit import UsageError
from ctrlkit.toolkit import suggest
from ctrlkit_plugins.models.loading import load_encoder, load_pretrained

SECONDS_PER_TIMESTAMP = 0.02


class Segment(NamedTuple):
    start_seconds: float
    end_seconds: float | None
    """None if decoding stopped before the segment's closing timestamp."""
    text: str


class WindowTranscript(NamedTuple):
    segments: list[Segment]
    text_tokens: list[int]
    is_truncated: bool
    """Whether decoding reached the token limit."""
    mean_log_probability: float


class EncodedWindow(NamedTuple):
    hidden_states: Tensor
    language_probabilities: dict[str, float]
    """By language code. It is empty for an English-only model."""
    no_speech_probability: float


class Whisper:
    """Unlike `generate`, it encodes a window once for both language detection and decoding."""

    def __init__(self, name: str, device: str, dtype: str) -> None:
        if (model_type := load_pretrained(AutoConfig, name).model_type) != "whisper":
            raise UsageError(f"cannot transcribe with '{name}': its model type is '{model_type}', not 'whisper'")
        self._model = load_encoder(AutoModelForSpeechSeq2Seq, name, device, dtype)
        self._processor = load_pretrained(AutoProcessor, name)
        self._cache_argument = "cache" if "cache" in signature(self._model.forward).parameters else "past_key_values"
        self._config = self._model.generation_config
        self._language_tokens: dict[str, int] = {
            token.strip("<|>"): token_id for token, token_id in getattr(self._config, "lang_to_id", {}).items()
        }

    def validate_language(self, language: str) -> None:
        if language not in (supported := list(self._language_tokens) or ["en"]):
            raise UsageError(f"reader.language: the model has no language '{language}'. {suggest(language, supported)}")

    @torch.inference_mode()
    def encode_window(self, samples: NDArray[np.float32]) -> EncodedWindow:
        """Encode at most 30 seconds of `samples`, which are mono at 16 kHz."""
        extractor, encoder = self._processor.feature_extractor, self._model.get_encoder()
        features = extractor(samples, sampling_rate=extractor.sampling_rate, return_tensors="pt").input_features
        hidden_states = encoder(features.to(self._model.device, self._model.dtype)).last_hidden_state
        logits, _ = self._run_decoder(hidden_states, [self._config.decoder_start_token_id], None)
        probabilities = logits[list(self._language_tokens.values())].softmax(0).tolist()
        # In every Whisper vocabulary, the no-speech token directly precedes the no-timestamps token.
        no_speech_probability = float(logits.softmax(0)[self._config.no_timestamps_token_id - 1])
        return EncodedWindow(
            hidden_states, dict(zip(self._language_tokens, probabilities, strict=True)), no_speech_probability
        )

    @torch.inference_mode()
    def decode_window(self, window: EncodedWindow, language: str) -> WindowTranscript:
        config = self._config
        prompt = [config.decoder_start_token_id]
        if self._language_tokens:
            prompt += [self._language_tokens[language], config.task_to_id["transcribe"]]
        apply_timestamp_rules: Any = WhisperTimeStampLogitsProcessor(config, begin_index=len(prompt))
        suppressed = torch.tensor(
            [*(config.suppress_tokens or ()), *range(config.eos_token_id + 1, config.no_timestamps_token_id)]
        )
        tokens, kv_cache, log_probabilities = list(prompt), None, []
        while len(tokens) < self._model.config.max_target_positions and tokens[-1] != config.eos_token_id:
            logits, kv_cache = self._run_decoder(
                window.hidden_states, tokens if kv_cache is None else tokens[-1:], kv_cache
            )
            logits = apply_timestamp_rules(torch.tensor([tokens]), logits.index_fill(0, suppressed, -torch.inf)[None])
            log_probability, token = logits[0].log_softmax(0).max(0)
            tokens.append(int(token))
            log_probabilities.append(float(log_probability))
        return WindowTranscript(
            list(self._split_segments(tokens[len(prompt) :])),
            [token for token in tokens if token < config.eos_token_id],
            tokens[-1] != config.eos_token_id,
            float(np.mean(log_probabilities)),
        )

    def _run_decoder(self, hidden_states: Tensor, tokens: list[int], kv_cache: Any) -> tuple[Tensor, Any]:
        """Return the next-token logits, in float32 on the CPU, and the updated KV cache."""
        outputs = self._model(
            encoder_outputs=(hidden_states,),
            decoder_input_ids=torch.tensor([tokens], device=self._model.device),
            use_cache=True,
            **{self._cache_argument: kv_cache},
        )
        return outputs.logits[0, -1].float().cpu(), outputs[1]

    def _split_segments(self, tokens: list[int]) -> Iterator[Segment]:
        first_timestamp = self._config.no_timestamps_token_id + 1
        start_seconds, text_tokens = 0.0, list[int]()
        for token in [*tokens, None]:
            if token is not None and token < first_timestamp:
                text_tokens.append(token)
                continue
            seconds = None if token is None else (token - first_timestamp) * SECONDS_PER_TIMESTAMP
            if text := self._processor.tokenizer.decode(
                text_tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
            ).strip():
                yield Segment(start_seconds, seconds, text)
            start_seconds, text_tokens = seconds or 0.0, []


load_whisper = lru_cache(maxsize=1)(Whisper)
