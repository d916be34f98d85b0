"""Silero's voice activity detector (VAD), on the weights in the `silero-vad` package.

The package itself is not imported: it sets torch's thread count to 1, and runs on TorchScript, which is deprecated, or
on ONNX Runtime, which has no build for Python 3.15.
"""

from functools import cache
from importlib.metadata import distribution

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

CONTEXT_SAMPLES = 64
"""Each frame is preceded by this many samples of the previous frame."""
STFT_HOP_SAMPLES = 128
CONVOLUTION_STRIDES = {"conv1": 1, "conv2": 2, "conv3": 2, "conv4": 1}
HIDDEN_SIZE = 128


@cache
def _load_model() -> tuple[dict[str, Tensor], nn.LSTM]:
    weights = load_file(str(distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k.safetensors")))
    lstm = nn.LSTM(HIDDEN_SIZE, HIDDEN_SIZE, device="meta")
    lstm.load_state_dict(
        {key: weights[f"lstm_cell.{key.removesuffix('_l0')}"] for key in lstm.state_dict()}, assign=True
    )
    return weights, lstm


class VoiceActivityDetector:
    """Keeps the recurrent state of one recording between calls."""

    def __init__(self) -> None:
        self._state: tuple[Tensor, Tensor] | None = None
        self._context = torch.zeros(1, CONTEXT_SAMPLES)

    @torch.inference_mode()
    def compute_probabilities(self, frames: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the speech probability of each of the next `frames`, of shape (frame_count, 512), at 16 kHz."""
        (weights, lstm), samples = _load_model(), torch.from_numpy(frames)
        contexts = torch.cat([self._context, samples[:, -CONTEXT_SAMPLES:]])
        self._context = contexts[-1:]
        samples = functional.pad(torch.cat([contexts[:-1], samples], 1)[:, None], (0, CONTEXT_SAMPLES), "reflect")
        spectrum = functional.conv1d(samples, weights["stft_conv.weight"], stride=STFT_HOP_SAMPLES)
        hidden = torch.hypot(*spectrum.chunk(2, 1))
        for name, stride in CONVOLUTION_STRIDES.items():
            hidden = functional.conv1d(hidden, weights[f"{name}.weight"], weights[f"{name}.bias"], stride, 1).relu()
        hidden, self._state = lstm(hidden[..., 0], self._state)
        logits: Tensor = hidden.relu() @ weights["final_conv.weight"].flatten() + weights["final_conv.bias"]
        return logits.sigmoid().numpy()
