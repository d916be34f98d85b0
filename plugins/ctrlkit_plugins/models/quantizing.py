"""8-bit weights on x86 processors: half the memory of 16 bits, and about twice the speed.

Weights have a scale for each output, and inputs one for each token. Both are first rotated by the same Hadamard
matrix, which preserves their product and spreads the outliers that would otherwise determine the scales.
"""

import math
from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import torch
from torch import Tensor, nn

from ctrlkit_plugins.directories import get_weights_directory
from ctrlkit_plugins.models.hub import get_model_version
from ctrlkit_plugins.models.integer_weights import ZERO_POINT, Int8Weights, QuantizedWeightCache, select_weight_layout
from ctrlkit_plugins.models.packing import convert_linear_layers, find_linear_layers, pack_linear

HADAMARD_BLOCK_SIZE = 64
MAX_QUANTIZED_VALUE = 126
"""One less than the int8 maximum, since a 16-bit scale is itself rounded."""
ROW_CHUNK_SIZE = 256
"""Weight rows are rotated in chunks, so that their float32 copy stays in the processor's cache."""


@cache
def _build_hadamard_matrix(dtype: torch.dtype) -> Tensor:
    doubling = torch.tensor([[1, 1], [1, -1]], dtype=dtype)
    return reduce(torch.kron, [doubling] * int(math.log2(HADAMARD_BLOCK_SIZE))) / math.sqrt(HADAMARD_BLOCK_SIZE)


def is_supported() -> bool:
    return torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512") and torch.backends.mkldnn.is_available()


def quantize_rows(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the rotated rows in int8, and each row's scale."""
    rotated = (rows.reshape(-1, HADAMARD_BLOCK_SIZE) @ _build_hadamard_matrix(rows.dtype)).view(-1, rows.shape[-1])
    scales = rotated.abs().amax(-1, keepdim=True).div_(MAX_QUANTIZED_VALUE).clamp_min_(torch.finfo(rows.dtype).tiny)
    return rotated.div_(scales).round_().to(torch.int8), scales


class InputQuantizer:
    """Caches its last result, since the query, key and value layers read the same input."""

    def __init__(self) -> None:
        self._last: tuple[Tensor, Tensor, Tensor] | None = None

    def __call__(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        if self._last is None or self._last[0] is not inputs:
            integers, scales = quantize_rows(inputs)
            self._last = inputs, integers.view(torch.uint8).add_(ZERO_POINT), scales
        return self._last[1:]


class QuantizedLinear(nn.Module):
    def __init__(self, weights: Int8Weights, bias: Tensor | None, dtype: torch.dtype, quantize: InputQuantizer) -> None:
        super().__init__()
        self.weights = weights
        self.offset = None if bias is None else bias.detach().to(dtype, copy=True)
        self.quantize = quantize
        # Some models read their layers' dtype and device from here.
        self.weight = torch.empty(0, dtype=dtype)

    def forward(self, inputs: Tensor) -> Tensor:
        integers, scales = self.quantize(inputs)
        outputs = self.weights.apply_linear(integers, inputs.dtype).mul_(scales).view(*inputs.shape[:-1], -1)
        return outputs if self.offset is None else outputs.add_(self.offset)


def _quantize_weight(weight: Tensor, scratch: Tensor) -> Int8Weights:
    integers, scales = scratch[: weight.numel()].view_as(weight), torch.empty(len(weight))
    for start in range(0, len(weight), ROW_CHUNK_SIZE):
        rows = slice(start, start + ROW_CHUNK_SIZE)
        integers[rows], scales[rows, None] = quantize_rows(weight[rows].float())
    return select_weight_layout()(integers, scales)


def quantize_model(
    open_model: Callable[[], Any], dtype: torch.dtype, weight_cache: QuantizedWeightCache | None = None
) -> Any:
    """Return the model with 8-bit weights, computing in `dtype`. Layers that `weight_cache` lacks are added to it."""
    model, quantize = open_model(), InputQuantizer()
    layers = find_linear_layers(model)
    # One buffer serves all layers. Separate buffers would fragment the heap by the size of the model.
    scratch = torch.empty(max(layer.weight.numel() for layer in layers.values()), dtype=torch.int8)
    shapes = {name: layer.weight.shape for name, layer in layers.items()}
    cached_weights = weight_cache.load_layers(shapes) if weight_cache else {}
    for name, weights in cached_weights.items():
        model.set_submodule(name, QuantizedLinear(weights, layers[name].bias, dtype, quantize))

    def convert_layer(name: str, layer: nn.Linear) -> nn.Module:
        if layer.in_features % HADAMARD_BLOCK_SIZE:
            return pack_linear(layer, dtype)
        weights = _quantize_weight(layer.weight.detach(), scratch)
        if weight_cache:
            weight_cache.save_layer(name, weights)
        return QuantizedLinear(weights, layer.bias, dtype, quantize)

    return convert_linear_layers(model, open_model, convert_layer, dtype)


def open_weight_cache(name: str, revision: str | None = None) -> QuantizedWeightCache | None:
    """Return None if the weight cache is disabled, or the model has no version yet."""
    directory, version = get_weights_directory(), get_model_version(name, revision)
    if not directory or not version:
        return None
    return QuantizedWeightCache(directory, name, revision, f"{version}-{HADAMARD_BLOCK_SIZE}-{MAX_QUANTIZED_VALUE}")
