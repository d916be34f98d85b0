"""A layer's 8-bit weights as oneDNN lays them out, and a disk cache of that layout."""

import copy
import ctypes
import hashlib
import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from ctrlkit.toolkit import derive_seed, replacing, show
from ctrlkit_plugins.directories import WEIGHTS_VARIABLE
from ctrlkit_plugins.models.packing import TYPICAL_ROW_COUNT, limit_kernel_cache

ZERO_POINT = 128
"""Inputs are unsigned, since oneDNN has fast kernels for those alone."""
PROBE_VALUE_RANGE = 1, 128
"""No probe input is 0, so every weight affects the outputs."""
PROBE_MATRIX_SIZE = 128
IDENTITY_QUANTIZATION = 1.0, 0
"""A scale and a zero point."""
NO_ACTIVATION = "none", (), ""
POINTWISE_CONVOLUTION = (1, 1), (0, 0), (1, 1), 1
"""A convolution's stride, padding, dilation and groups."""


class Int8Weights:
    """Weights for a matrix product. The zero point is subtracted from the outputs, which is faster."""

    def __init__(self, integers: Tensor, scales: Tensor) -> None:
        limit_kernel_cache()
        self.packed, self.scales = self._pack_weights(integers, scales), scales
        self.offsets, self._zeros = torch.zeros(len(scales)), torch.zeros(len(scales), dtype=torch.long)
        zero_input = torch.full((1, integers.shape[1]), ZERO_POINT, dtype=torch.uint8)
        self.offsets = -self.apply_linear(zero_input, torch.float32)[0]

    def _pack_weights(self, integers: Tensor, scales: Tensor) -> Tensor:
        packed: Tensor = torch.ops.onednn.qlinear_prepack(integers, [TYPICAL_ROW_COUNT, integers.shape[1]])
        return packed

    def apply_linear(self, inputs: Tensor, dtype: torch.dtype) -> Tensor:
        outputs: Tensor = torch.ops.onednn.qlinear_pointwise.default(
            inputs,
            *IDENTITY_QUANTIZATION,
            self.packed,
            self.scales,
            self._zeros,
            self.offsets,
            *IDENTITY_QUANTIZATION,
            dtype,
            *NO_ACTIVATION,
        )
        return outputs

    def clone_weights(self) -> Self:
        duplicate = copy.copy(self)
        duplicate.packed = self.packed.clone()
        duplicate.scales, duplicate.offsets = self.scales.clone(), self.offsets.clone()
        return duplicate

    def get_buffers(self) -> list[Any]:
        """Return writable views of the weights' memory, which are valid only while this object is referenced."""
        size, address = torch.ops.mkldnn._nbytes(self.packed), torch.ops.mkldnn.data_ptr(self.packed)
        return [(ctypes.c_char * size).from_address(address), self.scales.numpy(), self.offsets.numpy()]

    def compute_checksum(self) -> bytes:
        """Hash the outputs for a fixed input. The result changes if a byte is corrupt, or is in another layout."""
        generator, feature_count = torch.Generator().manual_seed(0), self.packed.numel() // len(self.scales)
        probe = torch.randint(*PROBE_VALUE_RANGE, (1, feature_count), generator=generator, dtype=torch.uint8)
        return hashlib.sha256(self.apply_linear(probe, torch.float32).numpy().tobytes()).digest()


class ConvolutionInt8Weights(Int8Weights):
    """The same product as a 1x1 convolution, over an image with a pixel for each token."""

    def _pack_weights(self, integers: Tensor, scales: Tensor) -> Tensor:
        shape = [1, integers.shape[1], 1, TYPICAL_ROW_COUNT]
        packed: Tensor = torch.ops.onednn.qconv_prepack(
            integers[..., None, None], scales, *IDENTITY_QUANTIZATION, *POINTWISE_CONVOLUTION, shape
        )
        return packed

    def apply_linear(self, inputs: Tensor, dtype: torch.dtype) -> Tensor:
        image, weights = inputs[None, None].permute(0, 3, 1, 2), (self.packed, self.scales, self._zeros, self.offsets)
        outputs: Tensor = torch.ops.onednn.qconv2d_pointwise.default(
            image,
            *IDENTITY_QUANTIZATION,
            *weights,
            *POINTWISE_CONVOLUTION,
            *IDENTITY_QUANTIZATION,
            dtype,
            *NO_ACTIVATION,
        )
        return outputs.permute(0, 2, 3, 1)[0, 0]


@cache
def select_weight_layout() -> type[Int8Weights]:
    """Without VNNI, oneDNN repacks the weights of a matrix product at each call, but not those of a convolution."""
    probe = torch.arange(PROBE_MATRIX_SIZE**2).to(torch.int8).view(PROBE_MATRIX_SIZE, PROBE_MATRIX_SIZE)
    weights = Int8Weights(probe, torch.ones(PROBE_MATRIX_SIZE))
    return ConvolutionInt8Weights if bytes(weights.get_buffers()[0]) == probe.T.numpy().tobytes() else Int8Weights


class QuantizedWeightCache:
    """A file for each layer, in a directory for each model and kind of processor. It holds one version of the model."""

    def __init__(self, root: Path, model: str, revision: str | None, version: str) -> None:
        name = f"{Path(model).name}-{derive_seed(model, revision):x}-{torch.backends.cpu.get_cpu_capability()}"
        self._directory = root / name / version
        self._empty_weights: dict[torch.Size, Int8Weights] = {}
        self._is_writable = True

    def load_layers(self, shapes: Mapping[str, torch.Size]) -> dict[str, Int8Weights]:
        """Return the weights of each layer of `shapes` whose file exists and passes its checksum."""
        names = sorted(shapes, key=lambda name: -shapes[name].numel())
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            loaded = pool.map(lambda name: self._load_layer(name, shapes[name]), names)
            return {name: weights for name, weights in zip(names, loaded, strict=True) if weights}

    def _load_layer(self, name: str, shape: torch.Size) -> Int8Weights | None:
        with suppress(OSError), (self._directory / name).open("rb", buffering=0) as file:
            weights = self._allocate_weights(shape)
            for buffer in weights.get_buffers():
                file.readinto(buffer)
            if file.read() == weights.compute_checksum():
                return weights
        return None

    def _allocate_weights(self, shape: torch.Size) -> Int8Weights:
        """Packing is slow, so each shape is packed once and then copied."""
        if shape in self._empty_weights:
            return self._empty_weights[shape].clone_weights()
        weights = select_weight_layout()(torch.empty(shape, dtype=torch.int8), torch.ones(shape[0]))
        self._empty_weights[shape] = weights
        return weights

    def save_layer(self, name: str, weights: Int8Weights) -> None:
        if not self._is_writable:
            return
        try:
            self._create_directory()
            with replacing(self._directory / name) as temporary, temporary.open("wb") as file:
                file.writelines([*weights.get_buffers(), weights.compute_checksum()])
        except OSError as error:
            self._is_writable = False
            shutil.rmtree(self._directory, ignore_errors=True)  # A partial cache must not leave the disk full.
            show(
                f"Cannot cache 8-bit weights in {self._directory.parent.parent}: {error.strerror}. The next start "
                f"will be slow too. Set {WEIGHTS_VARIABLE} to a directory or 'off'."
            )

    def _create_directory(self) -> None:
        if not self._directory.is_dir():
            for outdated in set(self._directory.parent.glob("*")) - {self._directory}:
                shutil.rmtree(outdated, ignore_errors=True)
            self._directory.mkdir(parents=True, exist_ok=True)
