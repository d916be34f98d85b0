"""Time `default` against llama.cpp with the same model, and measure its batching, start-up and memory.

python benchmarks/default_speed.py DIR [--tokens] [--requests FILE] [--minutes FILE] [--batch FILE] [--command FILE]

The first three options need `pip install llama-cpp-python gguf`, which builds llama.cpp for this processor. DIR caches
its weights.
"""

import argparse
import os
import random
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

from decoding import decode_distinct_rows
from timing import time_call, time_command
from transformers import AutoModelForCausalLM

import ctrlkit
from ctrlkit.toolkit import make_task
from ctrlkit_plugins.models.loading import load_pretrained

PROMPT_TOKENS, ROW_COUNT, STEP_COUNT = 1300, 8, 24
SEQUENTIAL_SAMPLE_SIZE = 16
MINUTES_PROMPT = "Write the minutes of this meeting: a summary, the decisions, the action items and open questions."
TARGETS = "targets.length=60", "targets.specificity=5"


class Benchmark:
    """Each `report_` method prints one comparison. `overrides` apply to the recipe `default`."""

    def __init__(self, peer_directory: Path, overrides: Sequence[str]) -> None:
        self.peer_directory, self.arguments = peer_directory, ["default", *overrides]
        self.recipe = ctrlkit.load(*self.arguments)

    def create_peers(self, *quantizations: str) -> list[Any]:
        """Return llama.cpp with and without flash attention for each quantization, converting missing weights."""
        from llama_peer import Peer, export_gguf, quantize_gguf

        paths = {quantization: self.peer_directory / f"{quantization}.gguf" for quantization in quantizations}
        if missing := [quantization for quantization, path in paths.items() if not path.exists()]:
            self.peer_directory.mkdir(exist_ok=True)
            model = load_pretrained(AutoModelForCausalLM, self.recipe.backbone.model, dtype="auto")
            export_gguf(model, unquantized_path := self.peer_directory / "unquantized.gguf")
            for quantization in missing:
                quantize_gguf(unquantized_path, paths[quantization], quantization)
            unquantized_path.unlink()
        return [Peer(path, flash) for path in paths.values() for flash in (True, False)]

    def tokenize_text(self, text: str) -> list[int]:
        return self.recipe.backbone.load_model().tokenizer(text, add_special_tokens=False, verbose=False).input_ids

    def tokenize_prompt(self, messages: Sequence[ctrlkit.Message]) -> list[int]:
        return self.tokenize_text(self.recipe.backbone.load_model().render_prompt(ctrlkit.Request(tuple(messages))))

    def read_records(self, path: str) -> list[ctrlkit.Record]:
        return list(ctrlkit.read(ctrlkit.load(*self.arguments, input=path)))

    def time_request(self, record: ctrlkit.Record) -> tuple[float, ctrlkit.Result]:
        seconds, (result,) = time_call(partial(ctrlkit.run, self.recipe, documents=[record]))
        return seconds, result

    def time_job(self, *arguments: str) -> tuple[float, float]:
        """Return the seconds and peak gigabytes of one run of the command, which must succeed."""
        seconds, gigabytes, exit_status = time_command(*self.arguments, *arguments)
        if exit_status:
            raise SystemExit(f"ctrl-run exited with status {exit_status} on {' '.join(map(str, arguments))}")
        return seconds, gigabytes

    def report_token_rates(self) -> None:
        prompt = random.Random(0).choices(range(100, 30_000), k=PROMPT_TOKENS)
        decode_rows = partial(decode_distinct_rows, self.recipe.backbone.load_model().decoder, prompt)
        prefill_seconds, _ = time_call(partial(decode_rows, 1, 1))
        decode_seconds = min(time_call(partial(decode_rows, ROW_COUNT, STEP_COUNT))[0] for _ in range(2))
        timings = {"ctrlkit": (prefill_seconds, decode_seconds)}
        timings |= {
            peer: peer.time_decoding(prompt, ROW_COUNT, STEP_COUNT) for peer in self.create_peers("Q4_K_M", "Q8_0")
        }
        for side, (prefill, decoding) in timings.items():
            rates = PROMPT_TOKENS / prefill, ROW_COUNT * STEP_COUNT / decoding
            print(f"{side}: prefill {rates[0]:.0f} tokens/s, decoding {rates[1]:.0f}")

    def report_requests(self, path: str) -> None:
        """The sides alternate. llama.cpp generates as many tokens as the reference has, or else as our summary has."""
        plain_recipe, peers, timings = ctrlkit.load("one-prompt"), self.create_peers("Q4_K_M"), []
        for record in self.read_records(path):
            seconds, result = self.time_request(record)
            prompt = self.tokenize_prompt(plain_recipe.policy.build_first_messages(make_task(plain_recipe, record)))
            token_count = len(self.tokenize_text(record.reference or result.summary))
            peer_seconds = {peer: sum(peer.time_decoding(prompt, 1, token_count)) for peer in peers}
            peers = [peer := min(peer_seconds, key=peer_seconds.__getitem__)]
            timings.append((seconds, peer_seconds[peer]))
            print(
                f"{record.id}, {len(prompt):,} tokens: ctrlkit {seconds:.1f} s; {peer}: {peer_seconds[peer]:.1f} s",
                flush=True,
            )
        our_mean, peer_mean = map(fmean, zip(*timings, strict=True))
        print(f"mean: ctrlkit {our_mean:.1f} s, llama.cpp {peer_mean:.1f} s, ratio {our_mean / peer_mean:.2f}")

    def report_batch(self, path: str) -> None:
        """The job runs in its own process, which has no cached scores."""
        records = self.read_records(path)
        sample = random.Random(0).sample(records, min(len(records), SEQUENTIAL_SAMPLE_SIZE))
        sequential = fmean(self.time_request(record)[0] for record in sample)
        seconds, gigabytes = self.time_job("--input", path)
        batched = seconds / len(records)
        print(f"{sequential:.1f} s alone, {batched:.1f} s in one job, ratio {batched / sequential:.2f}")
        print(f"peak memory of the job: {gigabytes:.2f} GB")

    def report_minutes(self, path: str) -> None:
        seconds, (result,) = time_call(partial(ctrlkit.run, *self.arguments, "targets.format=minutes", input=path))
        (record,) = self.read_records(path)
        prompt = self.tokenize_prompt([ctrlkit.Message("user", f"{record.document}\n\n{MINUTES_PROMPT}")])
        print(f"ctrlkit: {seconds:.0f} s for the minutes of {len(prompt):,} tokens", flush=True)
        peer = self.create_peers("Q4_K_M")[0]
        peer_seconds = sum(peer.time_decoding(prompt, 1, len(self.tokenize_text(result.summary))))
        print(f"{peer}: {peer_seconds:.0f} s, ratio {seconds / peer_seconds:.2f}")

    def report_startup(self, path: str) -> None:
        """Start-up is the second run's time, less that of the same work with the models loaded."""
        with tempfile.TemporaryDirectory() as directory, patch.dict(os.environ, CTRLKIT_WEIGHTS=directory):
            for run_name in ("first", "second"):
                seconds, gigabytes = self.time_job(*TARGETS, "--input", path)
                print(f"{run_name} run: {seconds:.1f} s, peak {gigabytes:.2f} GB", flush=True)
        warm_seconds, _ = time_call(partial(ctrlkit.run, *self.arguments, *TARGETS, input=path))
        print(f"with the models loaded: {warm_seconds:.1f} s, so start-up is {seconds - warm_seconds:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--model", help="a Llama or SmolLM3 model, in place of the default")
    parser.add_argument("--tokens", action="store_true", help="time prefill and decoding")
    parser.add_argument("--requests", help="requests with targets, to time one at a time")
    parser.add_argument("--batch", help="many requests, to time as one job, and a sample of them one at a time")
    parser.add_argument("--minutes", help="a transcript")
    parser.add_argument("--command", help="a document, for the command's first and second run")
    options = parser.parse_args()
    benchmark = Benchmark(options.directory, [f"backbone.model={options.model}"] if options.model else [])
    ctrlkit.run(*benchmark.arguments, targets={"length": 15, "specificity": 5})  # The sample loads the models.
    if options.tokens:
        benchmark.report_token_rates()
    if options.requests:
        benchmark.report_requests(options.requests)
    if options.batch:
        benchmark.report_batch(options.batch)
    if options.minutes:
        benchmark.report_minutes(options.minutes)
    if options.command:
        benchmark.report_startup(options.command)


if __name__ == "__main__":
    main()
