"""8-bit weights where x86's integer kernels are missing: on ARM, on MPS, and on a GPU with little free memory."""

import torch
from torch import Tensor, nn

MAX_INT8 = 127
ROW_CHUNK_SIZE = 16_384
"""The output layer is stored in chunks of rows, so that no 16-bit copy of it is ever held."""
CPU_BLOCK_ROWS = 256
"""On the CPU, weights are dequantized in blocks that stay in the processor's cache."""
MAX_FUSED_ROWS, FUSED_ALIGNMENT = {"cpu": 1, "mps": 16}, 32
"""The fused kernel reads the weights again for every few input rows, and needs aligned weight dimensions."""


class WeightOnlyInt8Linear(nn.Module):
    """Stores 8-bit weights with a scale for each output, and multiplies in the dtype of its inputs."""

    def __init__(self, linear: nn.Linear, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        self.chunks: list[tuple[Tensor, Tensor]] = []
        for rows in linear.weight.detach().split(ROW_CHUNK_SIZE):
            weight = rows.to(device, torch.float32, copy=True)
            scales = (weight.abs().amax(-1, keepdim=True) / MAX_INT8).to(dtype).clamp_min(torch.finfo(dtype).tiny)
            self.chunks.append((weight.div_(scales).round_().clamp_(-MAX_INT8, MAX_INT8).to(torch.int8), scales))
        self.offset = None if linear.bias is None else linear.bias.detach().to(device, dtype, copy=True)
        # Some models read their layers' dtype and device from here.
        self.weight = torch.empty(0, device=device, dtype=dtype)
        is_aligned = not any(size % FUSED_ALIGNMENT for size in linear.weight.shape)
        self._max_fused_rows = MAX_FUSED_ROWS.get(device.type, 0) if is_aligned else 0

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.reshape(-1, inputs.shape[-1])
        if len(rows) <= self._max_fused_rows:
            parts = [
                torch._weight_int8pack_mm(rows.contiguous(), values, scales[:, 0]) for values, scales in self.chunks
            ]
        elif rows.is_cpu:
            blocks = (
                pair for chunk in self.chunks for pair in zip(*(t.split(CPU_BLOCK_ROWS) for t in chunk), strict=True)
            )
            parts = [nn.functional.linear(rows, values.to(rows.dtype).mul_(scales)) for values, scales in blocks]
        else:
            parts = [nn.functional.linear(rows, values * scales) for values, scales in self.chunks]
        outputs = (parts[0] if len(parts) == 1 else torch.cat(parts, dim=-1)).view(*inputs.shape[:-1], -1)
        return outputs if self.offset is None else outputs + self.offset
