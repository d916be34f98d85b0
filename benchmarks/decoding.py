"""New tokens a second for many continuations of one prompt: ours, and each peer's, in the same precision.

python benchmarks/decoding.py                   # SmolLM2-360M; llama.cpp needs `pip install llama-cpp-python gguf`
python benchmarks/decoding.py --random 3b --rows 8   # the default's workload, with no download
"""

import argparse
import copy
import random
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from timing import time_call
from transformers import AutoModelForCausalLM, ContinuousBatchingConfig, GenerationConfig, LlamaConfig, SmolLM3Config

from ctrlkit import Request
from ctrlkit_plugins.models.decoding.decoder import Decoder
from ctrlkit_plugins.models.decoding.selection import create_decoder
from ctrlkit_plugins.models.decoding.sequence import SequenceState
from ctrlkit_plugins.models.loading import load_pretrained, select_device, select_dtype
from ctrlkit_plugins.models.packing import pack_linears

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
SHAPES = {
    "tiny": LlamaConfig(hidden_size=64, intermediate_size=128, num_hidden_layers=2, num_attention_heads=2),
    "3b": SmolLM3Config(),
    "7b": LlamaConfig(
        hidden_size=3584,
        intermediate_size=18944,
        num_hidden_layers=28,
        num_attention_heads=28,
        num_key_value_heads=4,
        vocab_size=152064,
        max_position_embeddings=32768,
    ),
}
Side = Callable[[Any, list[int], int, int], float]
"""Takes the model, prompt, row count and new token count. Returns the seconds of decoding, without prefill."""


def time_ctrlkit(model: Any, prompt: list[int], rows: int, tokens: int) -> float:
    pack_linears(model, model.dtype)
    decode = partial(decode_distinct_rows, create_decoder(model), prompt, rows)
    decode(1)
    return min(time_call(partial(decode, tokens))[0] for _ in range(3))


def decode_distinct_rows(decoder: Decoder, prompt: list[int], rows: int, tokens: int) -> None:
    """Each row begins with a token of its own, since rows that agree would be computed once."""
    requests = [Request((), tokens, temperature=1.0, seed=row) for row in range(rows)]
    no_text = SimpleNamespace()
    decoder.decode({0: [SequenceState(r, [*prompt[:-1], prompt[r.seed]], tokens, no_text, set()) for r in requests]})


@torch.inference_mode()
def time_generate(model: Any, prompt: list[int], rows: int, tokens: int) -> float:
    ids = torch.tensor([prompt], device=model.device)
    prompt_cache = model(ids[:, :-1], use_cache=True, logits_to_keep=1).past_key_values

    def decode(count: int) -> None:
        cache = copy.deepcopy(prompt_cache)
        cache.batch_repeat_interleave(rows)
        batch = ids.repeat(rows, 1)
        options = {"attention_mask": torch.ones_like(batch), "generation_config": _build_sampling_config(count)}
        model.generate(batch, past_key_values=cache, **options).tolist()

    decode(1)
    return time_call(partial(decode, tokens))[0]


def time_generate_batch(model: Any, prompt: list[int], rows: int, tokens: int) -> float:
    paging = ContinuousBatchingConfig(num_blocks=rows * (len(prompt) + tokens) // 128, max_batch_tokens=512)
    outputs = model.generate_batch(
        [prompt] * rows, _build_sampling_config(tokens), paging, record_timestamps=True
    ).values()
    # From when the last row has its first token, so that prefill does not count against it.
    start, end = (max(output.timestamps[index] for output in outputs) for index in (0, -1))
    return (end - start) * rows * tokens / sum(time > start for output in outputs for time in output.timestamps)


def time_llama_cpp(model: Any, prompt: list[int], rows: int, tokens: int) -> float:
    from llama_peer import TYPES, Peer, export_gguf

    with tempfile.TemporaryDirectory() as directory:
        export_gguf(model, path := Path(directory) / "model.gguf")
        peers = (Peer(path, flash, cache) for flash in (True, False) for cache in (TYPES.F16, TYPES.BF16))
        return min(peer.time_decoding(prompt, rows, tokens, repeats=3).decode_seconds for peer in peers)


def _build_sampling_config(tokens: int) -> GenerationConfig:
    return GenerationConfig(max_new_tokens=tokens, do_sample=True, top_k=50, eos_token_id=-1, pad_token_id=0)


def create_model(shape: str | None) -> Any:
    device = select_device()
    if shape:
        with device:
            model = AutoModelForCausalLM.from_config(copy.deepcopy(SHAPES[shape]), dtype=select_dtype(device))
    else:
        model = load_pretrained(AutoModelForCausalLM, MODEL, dtype=select_dtype(device)).to(device)
    return model.eval()


def main() -> None:
    sides: dict[str, Side] = {"ctrlkit": time_ctrlkit, "generate": time_generate, "generate_batch": time_generate_batch}
    if find_spec("llama_cpp") and select_device().type == "cpu":
        sides["llama.cpp"] = time_llama_cpp
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=16)
    parser.add_argument("--prompt", type=int, default=1300)
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--random", choices=SHAPES, help="a model of this shape, with random weights")
    parser.add_argument("--sides", nargs="+", choices=sides, default=list(sides))
    options = parser.parse_args()
    prompt, rates = random.Random(0).choices(range(100, 30_000), k=options.prompt), {}
    for name in options.sides:
        model = create_model(options.random)
        rates[name] = options.rows * options.tokens / sides[name](model, prompt, options.rows, options.tokens)
        versus = f"; ctrlkit is {rates['ctrlkit'] / rates[name]:.1f} times as fast" if "ctrlkit" in rates else ""
        print(f"{name}, {model.dtype}: {rates[name]:.1f} new tokens/s{versus * (name != 'ctrlkit')}", flush=True)
        del model


if __name__ == "__main__":
    main()
