"""The KL divergence per token of 8-bit weights from the stored ones, on this processor and with oneDNN held to AVX2.

python benchmarks/quantizing.py recipes/samples/article.txt [--model NAME]
"""

import argparse
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import ctrlkit
from ctrlkit_plugins.models.loading import load_pretrained, select_dtype
from ctrlkit_plugins.models.quantizing import quantize_model

load_model = partial(load_pretrained, AutoModelForCausalLM, dtype="auto")


@torch.inference_mode()
def report_divergence(model: str, reference_path: Path, label: str, dtype: torch.dtype) -> None:
    tokens, expected = torch.load(reference_path)
    quantized = quantize_model(partial(load_model, model), dtype)(tokens).logits[0].float().log_softmax(-1)
    divergence = (expected.exp() * (expected - quantized)).sum(-1).mean()
    agreement = (expected.argmax(-1) == quantized.argmax(-1)).float().mean()
    print(f"{label}: KL {divergence:.4f} over {len(expected)} tokens; {agreement:.1%} of top tokens agree", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("path", type=Path, help="a text file")
    parser.add_argument("--model", default=ctrlkit.load("default").backbone.model)
    # oneDNN reads its instruction set once, so AVX2 runs in a child process, whose `path` has the reference logits.
    parser.add_argument("--avx2", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.avx2:
        report_divergence(options.model, options.path, "AVX2", torch.float32)
        return
    tokenizer = load_pretrained(AutoTokenizer, options.model)
    tokens = tokenizer(options.path.read_text("utf-8"), return_tensors="pt").input_ids
    with TemporaryDirectory() as directory, torch.no_grad():
        reference_path = Path(directory) / "reference.pt"
        torch.save((tokens, load_model(options.model)(tokens).logits[0].float().log_softmax(-1)), reference_path)
        report_divergence(options.model, reference_path, "this processor", select_dtype(torch.device("cpu")))
        command = [sys.executable, __file__, "--avx2", reference_path, "--model", options.model]
        subprocess.run(command, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, check=True)


if __name__ == "__main__":
    main()
