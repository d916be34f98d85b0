"""The CUDA path. Without a GPU, the attention kernel runs in Triton's interpreter and the rest is skipped."""

import copy
import random
from importlib.util import find_spec

import pytest
import torch
import transformers

from ctrlkit_plugins.backbones.huggingface import HuggingFace
from ctrlkit_plugins.models import placement
from ctrlkit_plugins.models.decoding.language_model import LanguageModel
from ctrlkit_plugins.models.decoding.shared_prefix import force_tokens
from ctrlkit_plugins.models.loading import Placement, convert_weights
from ctrlkit_plugins.models.weight_only import WeightOnlyInt8Linear
from support import ARTICLE, SMALL_MODEL, read_rows
from test_backbone import build_request, build_tiny_model, generate_with_transformers

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
requires_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="needs a GPU")
requires_triton = pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")


@pytest.fixture
def pooled_runner(monkeypatch):
    """Return the module, with sizes so small that tiny inputs take several prefill chunks and grow every buffer."""
    from ctrlkit_plugins.models.decoding import attention_kernel, pooled_runner

    for name, value in {"MIN_POOL_SLOTS": 8, "MIN_PATH_ENTRIES": 8, "PREFILL_CHUNK_TOKENS": 50}.items():
        monkeypatch.setattr(pooled_runner, name, value)
    if DEVICE == "cpu":
        monkeypatch.setattr(attention_kernel, "MAX_SPLIT_COUNT", 2)
    return pooled_runner


@requires_triton
@pytest.mark.parametrize(("head_count", "kv_head_count", "head_size"), [(3, 1, 24), (2, 2, 8)])
@torch.inference_mode()
def test_pooled_runner_gives_plain_logits(pooled_runner, head_count, kv_head_count, head_size):
    shape = {"num_attention_heads": head_count, "num_key_value_heads": kv_head_count, "head_dim": head_size}
    model, _ = build_tiny_model("llama", DEVICE, hidden_size=48, **shape)
    generator = random.Random(head_count)
    prefix = generator.choices(range(260), k=70)
    sequences = [prefix[:length] + generator.choices(range(260), k=5) for length in (70, 33, 0)]
    sequences.append(sequences[0])
    expected = torch.stack([model(torch.tensor([s], device=DEVICE)).logits[0, -3:] for s in sequences], dim=1)
    runner = pooled_runner.PooledRunner(model)
    actual = torch.stack([logits.clone() for logits in force_tokens(runner, sequences, step_count=3)])
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)


@requires_triton
def test_pooled_runner_matches_generate_while_documents_are_retained_and_evicted(pooled_runner):
    model, tokenizer = build_tiny_model(device=DEVICE, num_hidden_layers=1, num_key_value_heads=1)
    language_model = LanguageModel(copy.deepcopy(model), tokenizer)
    language_model.decoder.runner = pooled_runner.PooledRunner(language_model.model)
    generator = random.Random(0)
    for _ in range(60 if DEVICE == "cuda" else 5):
        groups = generator.choices([1, 2, 3, "examples"], k=3)
        texts = [f"{group} {ARTICLE[: generator.choice([8, 14])]}{generator.choice('ab')}" for group in groups]
        requests = [
            build_request(t, group, max_tokens=generator.randint(1, 3)) for t, group in zip(texts, groups, strict=True)
        ]
        expected = [generate_with_transformers(model, language_model, request) for request in requests]
        assert [completion.text for completion in language_model.complete(requests, 10_000)] == expected


@requires_gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@torch.inference_mode()
def test_16_bit_error_is_no_larger_than_the_plain_models(dtype):
    from ctrlkit_plugins.models.decoding.pooled_runner import PooledRunner

    torch.manual_seed(0)
    with torch.device("cuda"):
        model = transformers.SmolLM3ForCausalLM(transformers.SmolLM3Config(num_hidden_layers=4)).eval()
    sequences = [random.Random(0).choices(range(30_000), k=length) for length in (9000, 1300, 40)]

    def compute_plain_logits():
        return torch.stack([model(torch.tensor([s], device="cuda"), logits_to_keep=4).logits[0] for s in sequences], 1)

    expected = compute_plain_logits()
    for parameter in model.parameters():
        parameter.data = parameter.to(dtype)
    plain_error = (compute_plain_logits() - expected).norm()
    actual = torch.stack([step.clone() for step in force_tokens(PooledRunner(model), sequences, 4)])
    assert (actual - expected).norm() < 1.2 * plain_error


@requires_gpu
def test_decoding_falls_back_when_triton_fails(pooled_runner, monkeypatch, capsys):
    model, tokenizer = build_tiny_model(device="cuda")
    assert isinstance(LanguageModel(copy.deepcopy(model), tokenizer).decoder.runner, pooled_runner.PooledRunner)
    monkeypatch.setattr(pooled_runner, "attend_to_paths", lambda *_: 1 / 0)
    language_model, request = LanguageModel(copy.deepcopy(model), tokenizer), build_request(ARTICLE[:90])
    assert "without the Triton attention kernel" in capsys.readouterr().err
    assert language_model.complete([request], 10_000)[0].text == generate_with_transformers(
        model, language_model, request
    )


@pytest.mark.parametrize(
    ("free_gigabytes", "dtype", "expected", "message"),
    [
        (7.5, "int8", ("cuda", False), ""),
        (7.2, "auto", ("cuda", True), "needs 7.4 GB on cuda, which has 7.2 GB free, so it runs with 8-bit weights"),
        (4.9, "int8", ("cuda", True), "8-bit weights"),
        (4.7, "int8", ("cpu", True), "runs on the CPU"),
        (7.2, "bfloat16", ("cpu", False), "runs on the CPU"),
    ],
)
def test_placement_follows_free_memory(tmp_path, monkeypatch, capsys, free_gigabytes, dtype, expected, message):
    transformers.SmolLM3Config().save_pretrained(tmp_path)
    monkeypatch.setattr(placement, "select_device", torch.device)
    monkeypatch.setattr(placement, "select_dtype", lambda *_: torch.bfloat16)
    monkeypatch.setattr(placement, "get_free_bytes", lambda _: free_gigabytes * 1e9)
    chosen = placement.choose_placement(str(tmp_path), None, "cuda", dtype, None)
    assert (chosen.device.type, chosen.weight_format == "int8") == expected
    stderr = capsys.readouterr().err
    assert message in stderr if message else not stderr


@torch.inference_mode()
def test_weight_only_int8_stays_near_the_plain_model(monkeypatch):
    monkeypatch.setattr("ctrlkit_plugins.models.quantizing.is_supported", lambda: False)
    model = transformers.AutoModelForCausalLM.from_pretrained(SMALL_MODEL, dtype=torch.float32)
    tokens = transformers.AutoTokenizer.from_pretrained(SMALL_MODEL)(ARTICLE[:800], return_tensors="pt")
    expected = model(**tokens).logits[0].log_softmax(-1)
    model = convert_weights(lambda: model, Placement(torch.device(DEVICE), torch.float32, "int8"))
    assert isinstance(model.lm_head, WeightOnlyInt8Linear)
    actual = model(**tokens.to(DEVICE)).logits[0].log_softmax(-1).cpu()
    assert 0 < (expected.exp() * (expected - actual)).sum(-1).mean() < 0.01


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("row_count", "feature_count"), [(1, 64), (8, 96), (40, 64), (3, 50)])
def test_weight_only_layer_matches_linear_with_either_kernel(row_count, feature_count, dtype):
    torch.manual_seed(row_count)
    linear, inputs = torch.nn.Linear(feature_count, 32), torch.randn(1, row_count, feature_count)
    actual = WeightOnlyInt8Linear(linear, torch.device(DEVICE), dtype)(inputs.to(DEVICE, dtype))
    torch.testing.assert_close(actual.cpu().float(), linear(inputs), atol=0.03, rtol=0)


@requires_gpu
def test_model_loads_with_int8_weights_on_a_full_gpu(monkeypatch):
    monkeypatch.setattr(placement, "get_free_bytes", lambda _: placement.WORKING_BYTES + 250e6)
    backbone = HuggingFace(SMALL_MODEL, device="cuda:0", cache=False)
    assert backbone.complete([build_request(ARTICLE)])[0].completion_tokens
    assert isinstance(backbone.load_model().model.lm_head, WeightOnlyInt8Linear)
    assert type(backbone.load_model().decoder.runner).__name__ == "PooledRunner"


@requires_gpu
@pytest.mark.parametrize(
    "arguments",
    [
        ("default", f"backbone.model={SMALL_MODEL}", "targets.specificity=2"),
        ("default", f"backbone.model={SMALL_MODEL}", "targets.format=minutes"),
        ("paco", f"backbone.model={SMALL_MODEL}", "targets.speaker=Marketing", "metrics=[alignment]"),
        ("alco",),
        ("alco-steered",),
    ],
)
def test_recipe_runs_on_cuda(cli, arguments):
    status, _, stderr = cli(*arguments, "device=cuda", "-o", "out.jsonl")
    assert status == 0, stderr
    assert read_rows("out.jsonl")[0]["sentences"]


@requires_gpu
def test_alco_trains_on_cuda(cli):
    stages = [f"training.{stage}.steps=2" for stage in ("extractor", "abstractor", "paraphraser", "a2c.schedule")]
    status, _, stderr = cli("alco-train", "device=cuda", "-o", "checkpoint", *stages)
    assert status == 0, stderr
    assert cli("alco", "device=cuda", "policy.checkpoint=checkpoint")[0] == 0


@requires_gpu
def test_distill_trains_on_cuda(cli):
    models = f"backbone.model={SMALL_MODEL}", f"training.student={SMALL_MODEL}"
    status, _, stderr = cli("distill", "device=cuda", "-o", "adapter", "training.schedule.steps=2", *models)
    assert status == 0, stderr
    assert cli("one-shot", "device=cuda", "backbone.adapter=adapter", models[0])[0] == 0
