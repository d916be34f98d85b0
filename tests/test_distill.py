import re

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import ctrlkit
from ctrlkit import Message, Request, UsageError, sentences, words
from ctrlkit.runs.api import train_recipe
from ctrlkit.toolkit import Driver
from ctrlkit_plugins.backbones.huggingface import HuggingFace
from ctrlkit_plugins.for_trl import reward_function
from ctrlkit_plugins.models.student import Student
from support import LOCAL_CAPABILITIES, SAMPLES, SMALL_MODEL, Scripted, read_rows

PAIRS = SAMPLES / "pairs.jsonl"


def build_teacher(max_requests=None):
    """Build a backbone that returns the document's first sentences, and is interrupted after `max_requests`."""

    def complete_request(request):
        if max_requests and len(backbone.requests) > max_requests:
            raise KeyboardInterrupt
        return " ".join(sentences(request.messages[0].content)[: 1 + request.seed % 4])

    return (backbone := Scripted(complete_request))


def run_distillation(directory, backbone, *overrides, **training):
    training = {"name": "distill", "student": SMALL_MODEL, "schedule": {"steps": 0}} | training
    settings = {
        "input": PAIRS,
        "targets": {"length": 200},
        "reward": "inverse_deviation",
        "output": directory,
    }
    overrides = "searcher.width=5", "budget=11", "batch_size=1", *overrides
    train_recipe(ctrlkit.load("paco", *overrides, backbone=backbone, training=training, **settings))
    return read_rows(directory / "supervised.jsonl")


@pytest.fixture(scope="module")
def adapter_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("adapter")
    run_distillation(directory, build_teacher(), schedule={"steps": 3, "batch_size": 1, "learning_rate": 1e-3})
    return directory


def test_example_prompts_are_relabelled_with_achieved_length(adapter_directory):
    rows = read_rows(adapter_directory / "supervised.jsonl")
    assert len({row["targets"] for row in rows}) > 4
    for row in rows:
        assert f"about {len(words(row['completion'][0]['content']))} words" in row["prompt"][-1]["content"]
    for row in read_rows(adapter_directory / "preferences.jsonl"):
        assert abs(len(words(row["chosen"][0]["content"])) - len(words(row["rejected"][0]["content"]))) > 2


def test_sentence_level_search_exports_one_shot_prompts(tmp_path):
    def continue_completion(request):
        source_sentences = sentences(re.sub("</?document>", "", request.messages[0].content))
        return f"{request.opening} {next(s for s in source_sentences if s not in request.opening)} Then"

    (backbone := Scripted(continue_completion)).capabilities = LOCAL_CAPABILITIES
    train_recipe(ctrlkit.load("distill", "training.schedule.steps=0", backbone=backbone, output=tmp_path))
    rows = read_rows(tmp_path / "supervised.jsonl")
    assert len({row["document"] for row in rows}) == len(rows) > 1
    for row in rows:
        prompt, summary = row["prompt"][-1]["content"], row["completion"][0]["content"]
        assert prompt.startswith(row["document"]) and prompt.endswith(f"about {len(words(summary))} words.")


@pytest.mark.parametrize(("batch_words", "expected_size"), [(1, 1), (10**6, 3)])
def test_search_batches_respect_batch_words(tmp_path, monkeypatch, batch_words, expected_size):
    sizes, search = [], Driver.search
    monkeypatch.setattr(Driver, "search", lambda driver, tasks: sizes.append(len(tasks)) or search(driver, tasks))
    run_distillation(tmp_path, build_teacher(), "batch_size=3", f"batch_words={batch_words}")
    assert max(sizes) == expected_size


def test_resumed_run_reuses_stored_searches(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run_distillation(tmp_path / "interrupted", build_teacher(max_requests=40))
    resumed, uninterrupted = build_teacher(), build_teacher()
    assert run_distillation(tmp_path / "interrupted", resumed) == run_distillation(
        tmp_path / "uninterrupted", uninterrupted
    )
    assert len(resumed.requests) == len(uninterrupted.requests) - 33


def test_shared_prefix_loss_equals_unpacked_loss(monkeypatch):
    monkeypatch.setattr("ctrlkit_plugins.models.student.select_dtype", lambda _: torch.float32)
    student = Student(SMALL_MODEL, "cpu", 2)
    texts = [
        ("It rained all day. Be brief.", "It rained."),
        ("It rained all day. Say it at length.", "Rain fell all day."),
    ]
    pairs = [student.encode_pair(Request((Message("user", prompt),)), completion) for prompt, completion in texts]
    plain = [
        len(completion)
        * student.model(
            torch.tensor([prompt + completion]), labels=torch.tensor([[-100] * len(prompt) + completion])
        ).loss
        for prompt, completion in pairs
    ]
    assert student.compute_loss(pairs).item() == pytest.approx(
        sum(plain).item() / sum(len(r) for _, r in pairs), abs=1e-4
    )


def test_early_end_penalty_applies_where_eos_is_probable():
    student, request = Student(SMALL_MODEL, "cpu", 2), Request((Message("user", "What is the capital of France?"),))
    completion = "The capital of France is Paris."
    ended, continued = (
        [student.encode_pair(request, completion)] for completion in (completion, f"{completion} It is on the Seine.")
    )
    ended_penalty, continued_penalty = (
        (student.compute_loss(p, 1) - student.compute_loss(p)).item() for p in (ended, continued)
    )
    assert continued_penalty > 10 * ended_penalty >= 0


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_adapter_raises_likelihood_with_shared_prefix_decoding(adapter_directory, dtype):
    row = read_rows(adapter_directory / "supervised.jsonl")[0]
    request = Request(tuple(Message(**message) for message in row["prompt"]), max_tokens=12)
    plain, adapted = (HuggingFace(SMALL_MODEL, adapter=adapter, dtype=dtype) for adapter in (None, adapter_directory))
    assert adapted.load_model().decoder and adapted.versions() != plain.versions()
    assert adapted.complete([request])[0].likelihood > plain.complete([request])[0].likelihood


def test_directory_without_adapter_raises_usage_error(tmp_path):
    with pytest.raises(UsageError, match="is not an adapter"):
        ctrlkit.run("distilled", f"backbone.adapter={tmp_path}")


@pytest.mark.parametrize(("method", "file"), [("SFT", "supervised"), ("DPO", "preferences"), ("GRPO", "supervised")])
def test_trl_trains_on_the_examples_and_with_a_reward(adapter_directory, tmp_path, monkeypatch, method, file):
    import datasets
    import trl

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    config = AutoConfig.from_pretrained(SMALL_MODEL, num_hidden_layers=1, dtype="float32")
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(SMALL_MODEL).save_pretrained(tmp_path)
    settings = {"max_steps": 1, "per_device_train_batch_size": 2, "use_cpu": True, "bf16": False, "logging_steps": 1}
    rewards = {}
    if method == "GRPO":
        settings |= {"num_generations": 2, "max_completion_length": 6}
        rewards = {"reward_funcs": reward_function(ctrlkit.load("paco", reward="inverse_deviation"))}
    trainer = getattr(trl, f"{method}Trainer")(
        str(tmp_path),
        args=getattr(trl, f"{method}Config")(tmp_path / "out", report_to="none", save_strategy="no", **settings),
        train_dataset=datasets.Dataset.from_list(read_rows(adapter_directory / f"{file}.jsonl")),
        **rewards,
    )
    trainer.train()
    assert 0 < trainer.state.log_history[0]["rewards/inverse_deviation/mean" if rewards else "loss"] < 100
