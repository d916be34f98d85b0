"""Seconds to prefill prompts and sample completions on a GPU: ours, and transformers' own, on the same random weights.

python benchmarks/gpu_decoding.py                  # the shape of SmolLM3-3B; it needs no download
python benchmarks/gpu_decoding.py --shape 7b --sides ctrlkit generate
"""

import argparse
import gc
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from statistics import median
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from decoding import SHAPES, create_model
from timing import time_call
from transformers import ContinuousBatchingConfig, GenerationConfig

from ctrlkit import Request
from ctrlkit_plugins.models.decoding.masked_runner import MaskedRunner
from ctrlkit_plugins.models.decoding.selection import create_decoder
from ctrlkit_plugins.models.decoding.sequence import SequenceState
from ctrlkit_plugins.models.decoding.shared_prefix import SharedPrefixDecoder
from ctrlkit_plugins.models.loading import Placement, convert_weights, pad_batch


class Workload(NamedTuple):
    document_count: int
    candidate_count: int
    prompt_lengths: range
    new_token_count: int


REPEAT_COUNT = 3
Generate = Callable[[list[list[int]]], int]
"""Completes the prompts, and returns the count of new tokens."""


@contextmanager
def prepare_ctrlkit(model: Any, workload: Workload, *, variant: str = "") -> Iterator[Generate]:
    if variant == "int8":
        placement, host_model = Placement(model.device, model.dtype, "int8"), model.cpu()
        model = convert_weights(lambda: host_model, placement)
    decoder = SharedPrefixDecoder(MaskedRunner(model)) if variant == "masked" else create_decoder(model)
    token_count = workload.new_token_count
    requests = [Request((), token_count, temperature=1.0, seed=seed) for seed in range(workload.candidate_count)]

    def generate(prompts: list[list[int]]) -> int:
        groups = {
            hash(tuple(p)): [SequenceState(r, p, token_count, SimpleNamespace(), set()) for r in requests]
            for p in prompts
        }
        decoder.decode(groups)
        return sum(len(sequence.tokens) for sequences in groups.values() for sequence in sequences)

    yield generate


def build_sampling_config(workload: Workload, **options: Any) -> GenerationConfig:
    return GenerationConfig(
        max_new_tokens=workload.new_token_count, do_sample=True, top_k=50, eos_token_id=-1, pad_token_id=0, **options
    )


@contextmanager
def prepare_generate(model: Any, workload: Workload, **options: Any) -> Iterator[Generate]:
    config = build_sampling_config(workload, num_return_sequences=workload.candidate_count, **options)

    def generate(prompts: list[list[int]]) -> int:
        inputs = pad_batch(prompts, 0, model.device, "left")
        return model.generate(**inputs, generation_config=config)[:, inputs["input_ids"].shape[1] :].cpu().numel()

    yield generate


@contextmanager
def prepare_generate_batch(model: Any, workload: Workload, **options: Any) -> Iterator[Generate]:
    """The manager stays alive, so that neither its set-up nor its graph capture counts against it."""
    batching = ContinuousBatchingConfig(max_memory_percent=0.5 if model.device.type == "cuda" else 0.05, **options)
    config = build_sampling_config(workload)
    with model.continuous_batching_context_manager(config, continuous_batching_config=batching) as manager:

        def generate(prompts: list[list[int]]) -> int:
            rows = [prompt for prompt in prompts for _ in range(workload.candidate_count)]
            manager.add_requests(rows, max_new_tokens=workload.new_token_count)
            return sum(len(manager.get_result(timeout=120).generated_tokens) for _ in rows)

        yield generate


SIDES = {
    "ctrlkit": prepare_ctrlkit,
    "ctrlkit-int8": partial(prepare_ctrlkit, variant="int8"),
    "ctrlkit-no-triton": partial(prepare_ctrlkit, variant="masked"),
    "generate": prepare_generate,
    "generate-compiled": partial(prepare_generate, cache_implementation="static"),
    "generate_batch": prepare_generate_batch,
    "generate_batch-graphs": partial(prepare_generate_batch, use_cuda_graph=True, max_batch_tokens=2048),
}


def measure_seconds(generate: Generate, workload: Workload) -> float:
    """Return the median time after one warm-up. Each repeat has new tokens, so no side finds its prompts cached."""
    lengths, times = random.Random(0).choices(workload.prompt_lengths, k=workload.document_count), []
    for repeat in range(1 + REPEAT_COUNT):
        generator = random.Random(repeat)
        seconds, token_count = time_call(
            partial(generate, [generator.choices(range(100, 30_000), k=n) for n in lengths])
        )
        assert token_count == workload.document_count * workload.candidate_count * workload.new_token_count
        times.append(seconds)
    return median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--shape", choices=SHAPES, default="3b")
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=list(SIDES))
    parser.add_argument("--tokens", type=int, default=128, help="new tokens for each completion")
    parser.add_argument("--documents", type=int, default=64)
    options = parser.parse_args()
    has_gpu = torch.cuda.is_available()
    print(torch.cuda.get_device_name() if has_gpu else "CPU")
    workloads = {
        "8 candidates for one document": Workload(1, 8, range(1300, 1301), options.tokens),
        f"{options.documents} documents": Workload(options.documents, 1, range(300, 1500), options.tokens),
    }
    for side in options.sides:
        for name, workload in workloads.items():
            gc.collect()
            with SIDES[side](create_model(options.shape), workload) as generate:
                if has_gpu:
                    torch.cuda.reset_peak_memory_stats()
                seconds = measure_seconds(generate, workload)
            del generate
            print(f"{side}, {name}: {seconds:.2f} s, {torch.cuda.max_memory_allocated() / 1e9:.1f} GB", flush=True)


if __name__ == "__main__":
    main()
