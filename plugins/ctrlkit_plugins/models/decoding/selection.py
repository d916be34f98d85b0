"""Selects the fastest decoder that gives the plain model's logits on a probe."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from ctrlkit.toolkit import show
from ctrlkit_plugins.models import parity_check
from ctrlkit_plugins.models.decoding.decoder import Decoder
from ctrlkit_plugins.models.decoding.masked_runner import MaskedRunner
from ctrlkit_plugins.models.decoding.model_runner import ModelRunner
from ctrlkit_plugins.models.decoding.shared_prefix import SharedPrefixDecoder, force_tokens
from ctrlkit_plugins.models.decoding.snapshot_decoder import SnapshotDecoder, Snapshots
from ctrlkit_plugins.models.loading import describe_error
from ctrlkit_plugins.models.quantizing import QuantizedLinear

Prompts = list[list[int]]


def create_decoder(model: Any) -> Decoder[Any] | None:
    """Return None if only `generate` can run the model, which then encodes each prompt anew."""
    if model.config.is_encoder_decoder:
        return None
    rope_type = (getattr(model.config.get_text_config(), "rope_parameters", None) or {}).get("rope_type")
    if rope_type not in ("dynamic", "longrope"):  # With these, a token's keys depend on the length of the sequence.
        if _has_only_full_attention(model):
            if runner := _create_gpu_runner(model):
                return SharedPrefixDecoder(runner)
            with suppress(Exception):  # An architecture may use its attention in any way.
                return SharedPrefixDecoder(_create_verified_runner(model, MaskedRunner))
        with suppress(Exception):
            _verify_logits(model, lambda prompts: _compute_snapshot_logits(model, prompts))
            return SnapshotDecoder(model)
    show(f"The architecture '{model.config.model_type}' cannot share a KV cache, so each prompt is encoded in full.")
    return None


def _has_only_full_attention(model: Any) -> bool:
    config = model.config
    layer_types = getattr(config, "layer_types", None) or getattr(config, "layers_block_type", None)
    return bool(
        model._supports_attention_backend
        and not any(isinstance(module, torch.nn.Conv1d) for module in model.modules())  # Recurrent layers have these.
        and config.get_text_config() is config
        and (set(layer_types) == {"full_attention"} if layer_types else not getattr(config, "sliding_window", None))
        and not getattr(config, "attn_logit_softcapping", None)
    )


def _create_gpu_runner(model: Any) -> ModelRunner | None:
    if model.device.type != "cuda" or any(parameter.device != model.device for parameter in model.parameters()):
        return None
    try:  # Triton needs a C compiler and a recent GPU.
        from ctrlkit_plugins.models.decoding.pooled_runner import PooledRunner

        return _create_verified_runner(model, PooledRunner)
    except Exception as error:
        show(f"Decoding without the Triton attention kernel: {describe_error(error)}")
        return None


def _create_verified_runner(model: Any, create_runner: Callable[[Any], ModelRunner]) -> ModelRunner:
    """If the probe fails, restore the model's own attention and raise."""
    plain_attention = model.config._attn_implementation
    try:
        _verify_logits(model, lambda prompts: list(force_tokens(create_runner(model), prompts, step_count=2))[-1])
    except Exception:
        model.set_attn_implementation(plain_attention)
        raise
    return create_runner(model)


def _compute_snapshot_logits(model: Any, prompts: Prompts) -> Tensor:
    decoder, snapshots, logits = SnapshotDecoder(model), Snapshots(len(prompts) + 1), []
    for prompt in prompts:
        cache = decoder.prefill_prompt(tuple(prompt[:-1]), snapshots, list(map(tuple, prompts)))
        cache.reorder_cache(torch.zeros(2, dtype=torch.long, device=model.device))
        logits.append(decoder.run_model([prompt[-1:]] * 2, len(prompt) - 1, cache)[0][-1])
    return torch.stack(logits)


@torch.inference_mode()
def _verify_logits(model: Any, compute_logits: Callable[[Prompts], Tensor]) -> None:
    """Raise ValueError unless `compute_logits` gives the plain next-token logits of two prompts that share a prefix."""
    tokens = parity_check.build_probe_tokens(model)
    middle = len(tokens) // 2
    prompts = [tokens, tokens[:middle] + tokens[:middle:-1]]
    # 8-bit layers round their inputs, which amplifies any difference before them.
    is_exact = model.dtype == torch.float32 and not any(isinstance(m, QuantizedLinear) for m in model.modules())
    tolerance = parity_check.FLOAT32_TOLERANCE if is_exact else parity_check.ROUNDING_TOLERANCE
    with parity_check.truncate_layers(model):
        expected = torch.stack([parity_check.compute_outputs(model, prompt)[-1] for prompt in prompts])
        if not parity_check.is_within_tolerance(expected, compute_logits(prompts).float(), tolerance):
            raise ValueError("its logits differ from the plain model's")
