"""Compares an optimized model with the plain one on a few of its layers, which is cheap enough for any model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from ctrlkit.toolkit import derive_seed
from ctrlkit_plugins.directories import get_weights_directory

PROBE_TOKEN_COUNT = 24
MIN_PROBE_LAYERS = 2
FLOAT32_TOLERANCE, ROUNDING_TOLERANCE = 1e-3, 0.08
"""The maximum error as a share of the outputs' spread: in float32, and after rounding to 16 or 8 bits."""
CONVERSION_TOLERANCE = 0.2
"""Quantized weights change the outputs by under 0.1. A layer that is bypassed or misread changes them by about 1."""


def build_probe_tokens(model: Any) -> list[int]:
    """Return token ids that are evenly spaced over the vocabulary."""
    vocab_size = model.config.get_text_config().vocab_size
    return [vocab_size * (index + 1) // (PROBE_TOKEN_COUNT + 2) for index in range(PROBE_TOKEN_COUNT)]


@torch.inference_mode()
def compute_outputs(model: Any, tokens: list[int]) -> Tensor:
    """Return the model's first output for one sequence: its logits, or a base model's last hidden states."""
    token_ids = torch.tensor([tokens], device=model.device)
    inputs = {"input_ids": token_ids}
    if mel_count := getattr(model.config, "num_mel_bins", None):  # Whisper's encoder takes two frames per position.
        spectrogram = torch.linspace(-1, 1, mel_count * 2 * model.config.max_source_positions).view(1, mel_count, -1)
        inputs = {"input_features": spectrogram.to(model.device, model.dtype), "decoder_input_ids": token_ids}
    outputs: Tensor = model(**inputs)[0][0]
    return outputs.float()


def is_within_tolerance(expected: Tensor, actual: Tensor, tolerance: float) -> bool:
    spread = (expected - expected.mean()).norm()
    return expected.shape == actual.shape and bool((expected - actual).norm() <= tolerance * spread)


@contextmanager
def truncate_layers(model: Any) -> Iterator[None]:
    """Temporarily keep only the first layers of each stack, up to the first layer of each type."""
    stacks = {name: module for name, module in model.named_modules() if isinstance(module, nn.ModuleList)}
    stacks = {name: stack for name, stack in stacks.items() if not name.startswith(tuple(f"{n}." for n in stacks))}
    layer_types = getattr(model.config.get_text_config(), "layer_types", None) or []
    for name, stack in stacks.items():
        structures = [tuple(dict(layer.named_modules())) for layer in stack]
        first_indices = [values.index(value) for values in (structures, layer_types) for value in values]
        model.set_submodule(name, stack[: max(MIN_PROBE_LAYERS, 1 + max(first_indices, default=0))])
    try:
        yield
    finally:
        for name, stack in stacks.items():
            model.set_submodule(name, stack)


def has_parity(model: Any, dtype: torch.dtype, convert: Callable[[], Any]) -> bool:
    """Whether `convert` preserves the outputs of `model` in `dtype`. It modifies `model`, which is then unusable."""
    try:
        with truncate_layers(model):
            for parameter in model.parameters():
                parameter.data = parameter.detach().to(dtype)
            # A classifier's few logits are too noisy to compare, so its head only has to run.
            expected = compute_outputs(model.base_model, tokens := build_probe_tokens(model))
            compute_outputs(converted := convert(), tokens)
            return is_within_tolerance(
                expected, compute_outputs(converted.base_model, tokens).cpu(), CONVERSION_TOLERANCE
            )
    except Exception:  # An architecture may use its weights in any way, and the plain model still works.
        return False


def run_check_once(key: object, check: Callable[[], bool]) -> bool:
    """Run `check`, unless it has passed for `key` with these library versions. A pass leaves an empty marker file."""
    if not (directory := get_weights_directory()):
        return check()
    marker = directory / "verified" / f"{derive_seed(key, torch.__version__, transformers.__version__):x}"
    with suppress(OSError):
        if marker.exists():
            return True
    if has_passed := check():
        with suppress(OSError):
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
    return has_passed
