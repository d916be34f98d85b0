"""Chooses a language model's device and weight format from the GPU's free memory, before any weight is read."""

from functools import cache
from typing import Any

import torch
from torch import nn
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM

from ctrlkit.toolkit import show
from ctrlkit_plugins.models.loading import GIGABYTE, Placement, load_pretrained, select_device, select_dtype

WORKING_BYTES = 1_200_000_000
"""GPU memory to leave free for the KV cache, activations and the small encoders."""


def get_generative_class(config: Any) -> Any:
    return AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM


@cache
def choose_placement(name: str, revision: str | None, device: str, dtype: str, device_map: str | None) -> Placement:
    """Return the requested placement. If a CUDA device lacks the memory, use 8-bit weights or else the CPU.

    The result is cached, since the free memory changes once the model has loaded. A model with a `device_map` is left
    to accelerate, and one that is already quantized is not measured.

    Args:
        dtype: Only "auto" and "int8" allow the fallback to 8-bit weights. With enough CUDA memory, "int8" keeps 16-bit
            weights, which are faster there.
    """
    requested = Placement(target := select_device(device), select_dtype(target, dtype), device_map=device_map)
    if device_map:
        return requested
    if target.type != "cuda":
        return requested._replace(weight_format="int8" if dtype == "int8" else "lossless")
    if getattr(config := load_pretrained(AutoConfig, name, revision), "quantization_config", None):
        return requested
    with torch.device("meta"):
        model = get_generative_class(config).from_config(config, trust_remote_code=False)
    layers = [layer for layer in model.modules() if type(layer) is nn.Linear]
    parameter_count, linear_count = model.num_parameters(), sum(layer.weight.numel() for layer in layers)
    # A tied output layer gets its own 8-bit copy, and the embedding table stays as it is.
    tied_count = sum(layer.weight.numel() for layer in layers if layer.weight is model.get_input_embeddings().weight)
    required_bytes = parameter_count * requested.dtype.itemsize + WORKING_BYTES
    int8_bytes = required_bytes - (linear_count - tied_count) * requested.dtype.itemsize + linear_count
    if required_bytes <= (free_bytes := get_free_bytes(target)):
        return requested
    problem = (
        f"{name} needs {required_bytes / GIGABYTE:.1f} GB on {target}, which has {free_bytes / GIGABYTE:.1f} GB free"
    )
    if dtype in ("auto", "int8") and int8_bytes <= free_bytes and not config.is_encoder_decoder:
        show(f"{problem}, so it runs with 8-bit weights, which is slower.")
        return requested._replace(weight_format="int8")
    show(f"{problem}, so it runs on the CPU.")
    return choose_placement(name, revision, "cpu", dtype, None)


def get_free_bytes(device: torch.device) -> int:
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0]
