"""The disk cache of 8-bit weights."""

import errno
import os
import subprocess
import sys
from functools import partial

import pytest
import torch
import transformers

from ctrlkit_plugins.models import integer_weights, quantizing

pytestmark = pytest.mark.skipif(not quantizing.is_supported(), reason="needs an x86 processor")
LINEAR_LAYER_COUNT = 15
TOKENS = torch.arange(20)[None]


def save_model(directory, seed):
    torch.manual_seed(seed)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.Qwen2Config(vocab_size=100, num_hidden_layers=2, **sizes)
    model = transformers.Qwen2ForCausalLM(config)
    model.model.layers[0].self_attn.q_proj.bias.data.normal_()
    model.save_pretrained(directory)


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("CTRLKIT_WEIGHTS", str(tmp_path / "cache"))
    save_model(tmp_path / "model", 0)
    return tmp_path / "cache"


@pytest.fixture
def load_model(cache_directory, monkeypatch):
    """Return a function that loads the model, and returns its logits and the count of layers quantized."""
    directory, quantize_weight = cache_directory.parent / "model", quantizing._quantize_weight

    def load_quantized():
        quantized_layers = []
        monkeypatch.setattr(
            quantizing, "_quantize_weight", lambda *arguments: quantized_layers.append(1) or quantize_weight(*arguments)
        )
        open_model = partial(transformers.AutoModelForCausalLM.from_pretrained, directory)
        model = quantizing.quantize_model(open_model, torch.float32, quantizing.open_weight_cache(str(directory)))
        with torch.inference_mode():
            return model(TOKENS).logits.tolist(), len(quantized_layers)

    return load_quantized


def list_files(directory):
    return sorted(path for path in directory.rglob("*") if path.is_file())


def test_second_load_uses_the_cache_and_gives_equal_logits(load_model):
    logits, quantized_count = load_model()
    assert quantized_count == LINEAR_LAYER_COUNT
    assert load_model() == (logits, 0)


@pytest.mark.parametrize(
    "corrupt_bytes",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data + b"more",
        lambda data: bytes([data[0] ^ 1]) + data[1:],
        lambda data: data[64:128] + data[:64] + data[128:],
    ],
    ids=["empty", "truncated", "longer", "one bit", "another layout"],
)
def test_corrupt_layer_is_quantized_again(load_model, cache_directory, corrupt_bytes):
    logits, _ = load_model()
    list_files(cache_directory)[3].write_bytes(corrupt_bytes(list_files(cache_directory)[3].read_bytes()))
    assert [load_model(), load_model()] == [(logits, 1), (logits, 0)]


def test_a_new_version_of_the_model_replaces_the_old(load_model, cache_directory):
    before, _ = load_model()
    save_model(cache_directory.parent / "model", 1)
    after, quantized_count = load_model()
    assert after != before
    assert quantized_count == len(list_files(cache_directory)) == LINEAR_LAYER_COUNT


def test_a_full_disk_leaves_no_files_and_a_working_model(load_model, cache_directory, monkeypatch, capsys):
    replacing = integer_weights.replacing

    def replace_until_full(path):
        if len(list_files(cache_directory)) == 4:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replacing(path)

    with monkeypatch.context() as patch:
        patch.setattr(integer_weights, "replacing", replace_until_full)
        logits, _ = load_model()
    assert not list_files(cache_directory)
    assert capsys.readouterr().err.count("No space left") == 1
    assert load_model() == (logits, LINEAR_LAYER_COUNT)


@pytest.mark.parametrize("variable", ["CTRLKIT_WEIGHTS", "CTRLKIT_CACHE"])
def test_weight_cache_can_be_disabled(load_model, monkeypatch, variable):
    monkeypatch.delenv("CTRLKIT_WEIGHTS")
    monkeypatch.setenv(variable, "off")
    assert [load_model()[1], load_model()[1]] == [LINEAR_LAYER_COUNT, LINEAR_LAYER_COUNT]


@pytest.mark.parametrize("seed", range(8))
def test_apply_linear_equals_the_integer_product(seed):
    torch.manual_seed(seed)
    rows, outputs, blocks = torch.randint(1, 40, (3,)).tolist()
    # Seven bits, so that no kernel's sums can saturate.
    inputs, integers = (torch.randint(-63, 64, (n, 64 * blocks), dtype=torch.int8) for n in (rows, outputs))
    scales = torch.rand(outputs)
    unsigned = (inputs.int() + integer_weights.ZERO_POINT).to(torch.uint8)
    actual = integer_weights.select_weight_layout()(integers, scales).apply_linear(unsigned, torch.float32)
    torch.testing.assert_close(actual, inputs.float() @ integers.float().T * scales, atol=0.1, rtol=1e-5)


def test_module_passes_with_the_avx2_convolution_layout():
    script = (
        "import pytest; from ctrlkit_plugins.models.integer_weights import *;"
        "assert select_weight_layout() is ConvolutionInt8Weights;"
        f"raise SystemExit(pytest.main([{__file__!r}, '-k', 'not avx2', '-p', 'no:cacheprovider']))"
    )
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    process = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=False
    )
    assert process.returncode == 0, process.stdout + process.stderr
