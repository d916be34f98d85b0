"""Linear layers for x86 processors, with weights that are packed once in the layout of their kernel.

Decoding is bound by memory bandwidth. Most checkpoints are stored in 16 bits, so keeping them in 16 bits halves the
traffic where the arithmetic is float32.
"""

import os
import platform
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, nn

TYPICAL_ROW_COUNT = 256
MAX_MAPPED_BYTES = 150_000_000
MAX_MAPPED_ROWS = 1000
FLOAT16_EPSILON = 1e-7
"""float16 steps by 6e-8 near zero, where bfloat16 is finer."""
KERNEL_CACHE_VARIABLES = "ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"
KERNEL_CACHE_CAPACITY = 64


def limit_kernel_cache() -> None:
    """Bound oneDNN's kernel caches, unless the user has. Call it before oneDNN's first use, which reads the limits.

    oneDNN caches a kernel for each input shape. At the default capacity of 1,024 they take 600 MB, for no speedup.
    """
    for variable in KERNEL_CACHE_VARIABLES:
        os.environ.setdefault(variable, str(KERNEL_CACHE_CAPACITY))


class PackedLinear(nn.Module):
    """oneDNN's layout, in the precision that the model computes in."""

    def __init__(self, linear: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach().to(dtype), TYPICAL_ROW_COUNT)
        self.offset = None if linear.bias is None else linear.bias.detach().to(dtype, copy=True)
        # Some models read their layers' dtype and device from here.
        self.weight = torch.empty(0, dtype=dtype)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise.default(inputs, self.packed, self.offset, "none", [], "")
        return outputs


class Float16WeightLinear(nn.Module):
    """FBGEMM's layout: float16 weights, float32 arithmetic."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        bias = None if linear.bias is None else linear.bias.detach().to(torch.float32, copy=True)
        self.packed = torch.ops.quantized.linear_prepack_fp16(linear.weight.detach().float(), bias)
        self.weight = torch.empty(0)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.quantized.linear_dynamic_fp16.default(inputs, self.packed)
        return outputs


def _is_exact_in_float16(weight: Tensor) -> bool:
    return weight.itemsize == 2 and float((weight.half() - weight).abs_().max()) < FLOAT16_EPSILON


class MappedEmbedding(nn.Module):
    """A memory-mapped embedding table. It is remapped after `MAX_MAPPED_ROWS` rows, which releases their pages."""

    def __init__(self, open_model: Callable[[], Any], dtype: torch.dtype) -> None:
        super().__init__()
        self._open_model, self._dtype = open_model, dtype
        self._remap_table()

    def _remap_table(self) -> None:
        table = self._open_model().get_input_embeddings().requires_grad_(False)
        self.weight, self._lookup, self._rows_read = table.weight.detach(), table.forward, set[int]()

    def forward(self, tokens: Tensor) -> Tensor:
        if len(self._rows_read) > MAX_MAPPED_ROWS:
            self._remap_table()
        self._rows_read.update(tokens.flatten().tolist())
        rows: Tensor = self._lookup(tokens)
        return rows.to(self._dtype)


def has_bfloat16() -> bool:
    """Whether torch computes in bfloat16 on this processor, and does not emulate it."""
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.cpu._is_avx512_bf16_supported()


def can_pack(dtype: torch.dtype) -> bool:
    is_native = dtype == torch.float32 or (dtype == torch.bfloat16 and has_bfloat16())
    # ARM builds of torch may list FBGEMM too.
    is_x86 = platform.machine().casefold() in ("x86_64", "amd64")
    return is_native and is_x86 and "fbgemm" in torch.backends.quantized.supported_engines


def pack_linear(layer: nn.Linear, dtype: torch.dtype, *, rounding: bool = False) -> nn.Module:
    """Return an inference-only layer that computes in `dtype`. It is lossless unless `rounding` allows float16."""
    uses_float16 = dtype == torch.float32 and (rounding or _is_exact_in_float16(layer.weight.detach()))
    return Float16WeightLinear(layer) if uses_float16 else PackedLinear(layer, dtype)


def find_linear_layers(model: nn.Module) -> dict[str, nn.Linear]:
    return {name: layer for name, layer in model.named_modules() if type(layer) is nn.Linear and layer.weight.is_cpu}


@torch.no_grad()
def pack_linears(model: nn.Module, dtype: torch.dtype = torch.float32, *, rounding: bool = False) -> None:
    """Pack a model that is already in memory."""
    if not can_pack(dtype):
        return
    limit_kernel_cache()
    layers = find_linear_layers(model)

    def replace_layer(name: str) -> None:
        model.set_submodule(name, pack_linear(layers.pop(name), dtype, rounding=rounding))

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(replace_layer, list(layers)))
    # A remaining parameter may be a view of the mapped checkpoint, which would keep all its pages resident.
    for parameter in model.parameters():
        parameter.data = parameter.clone() if parameter.is_cpu else parameter.data


@torch.no_grad()
def convert_linear_layers(
    model: Any,
    open_model: Callable[[], Any],
    convert: Callable[[str, nn.Linear], nn.Module],
    dtype: torch.dtype,
    device_type: str = "cpu",
) -> Any:
    """Replace each linear layer of `model` by `convert(name, layer)`, with peak memory close to the result's size.

    Args:
        open_model: Returns the model with memory-mapped weights. Pages stay resident while a mapping is open, so it is
            called again after every `MAX_MAPPED_BYTES`. If it always returns `model`, that is converted in place.
        dtype: The dtype of the remaining parameters.
        device_type: On the CPU, a large embedding table stays in its file.
    """
    source, mapped_bytes = open_model(), 0
    layer_bytes = {name: layer.weight.nbytes for name, layer in find_linear_layers(model).items()}
    # The largest layers come first, while the least memory is in use.
    for name in sorted(layer_bytes, key=lambda name: -layer_bytes[name]):
        if mapped_bytes > MAX_MAPPED_BYTES:
            source, mapped_bytes = open_model(), 0
        model.set_submodule(name, convert(name, source.get_submodule(name)))
        mapped_bytes += layer_bytes[name]
    if device_type == "cpu" and source is not model and model.get_input_embeddings().weight.nbytes > MAX_MAPPED_BYTES:
        model.set_input_embeddings(MappedEmbedding(open_model, dtype))
    for parameter in model.parameters():
        parameter.data = parameter.to(dtype)
    return model
