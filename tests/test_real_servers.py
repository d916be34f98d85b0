"""`server` and `ollama` against llama.cpp and Ollama themselves."""

import json

import httpx2
import pytest

import ctrlkit
from ctrlkit import Capabilities, Message, Request
from ctrlkit.toolkit import Nudge
from ctrlkit_plugins.backbones.ollama import Ollama
from ctrlkit_plugins.backbones.server import Server
from real_servers import LLAMA_CPP_CONTEXT_LENGTH, run_llama_cpp

QUESTION = (Message("user", "What is the capital of France?"),)
SMALL_CONTEXT_LENGTH = 256
DOCUMENT = "The town library closed in March after a flood. Repairs cost 2 million euros. It reopens in June."


def build_backbone(settings, **options):
    backbone_class = {"server": Server, "ollama": Ollama}[settings["name"]]
    return backbone_class(**{name: value for name, value in settings.items() if name != "name"} | options)


def build_story_request(padding_words, max_tokens):
    """The schema keeps the model from stopping before `max_tokens`."""
    schema = json.dumps({"enum": [" ".join(map(str, range(60)))]})
    return Request((Message("user", "cat " * padding_words + "Write a long story."),), max_tokens, json_schema=schema)


@pytest.fixture(scope="module")
def small_llama_cpp_backbone(request):
    with run_llama_cpp(request, SMALL_CONTEXT_LENGTH) as settings:
        yield settings


@pytest.fixture
def ollama_v1_backbone(ollama_backbone):
    return ollama_backbone | {
        "name": "server",
        "url": f"{ollama_backbone['url']}/v1",
        "extra": {"reasoning_effort": "none"},
    }


@pytest.fixture(params=["llama_cpp_backbone", "ollama_backbone"])
def settings(request):
    return request.getfixturevalue(request.param)


def test_llama_cpp_capabilities(llama_cpp_backbone):
    assert build_backbone(llama_cpp_backbone).get_capabilities() == Capabilities(
        context_length=LLAMA_CPP_CONTEXT_LENGTH,
        assistant_prefix=True,
        logit_bias=True,
        log_probabilities=True,
        json_schema=True,
    )


def test_ollama_capabilities(ollama_backbone):
    expected = Capabilities(context_length=8192, log_probabilities=True, json_schema=True)
    assert build_backbone(ollama_backbone).get_capabilities() == expected


def test_completion_has_usage_and_likelihood(settings):
    (completion,) = build_backbone(settings).complete([Request(QUESTION, 7)])
    assert (completion.text, completion.completion_tokens) == ("The capital of France is Paris.", 7)
    assert completion.prompt_tokens > 8 and 0.5 < completion.likelihood < 1


def test_choices_get_the_models_probabilities(settings):
    (completion,) = build_backbone(settings).complete([Request(QUESTION, 4, choices=("The", "Paris"))])
    assert 0.5 < completion.probabilities[0] < 1 and sum(completion.probabilities) == pytest.approx(1)


def test_completion_follows_the_schema(settings):
    schema = {
        "type": "object",
        "properties": {"x7": {"enum": ["q9"]}},
        "required": ["x7"],
        "additionalProperties": False,
    }
    (completion,) = build_backbone(settings).complete([Request(QUESTION, 40, json_schema=json.dumps(schema))])
    assert json.loads(completion.text) == {"x7": "q9"}


def test_invalid_schema_is_dropped(settings):
    (completion,) = build_backbone(settings).complete([Request(QUESTION, 2, json_schema='{"type": "unknown"}')])
    assert completion.text == "The capital"


def test_llama_cpp_continues_a_prefix_and_applies_logit_bias(llama_cpp_backbone):
    requests = [
        Request(QUESTION, 1, opening="Everyone knows that the capital is"),
        Request(QUESTION, 2, nudges=(Nudge(" banana", 0, 60), Nudge("", 0, -60))),
        Request(QUESTION, 9, opening="It", nudges=(Nudge("", 0, 60),)),
    ]
    texts = [completion.text for completion in build_backbone(llama_cpp_backbone).complete(requests)]
    assert texts == ["Everyone knows that the capital is Paris", "banana banana", "It"]


@pytest.mark.parametrize("fixture_name", ["small_llama_cpp_backbone", "ollama_backbone", "ollama_v1_backbone"])
def test_prompt_is_never_truncated_or_shifted(request, fixture_name):
    backbone = build_backbone(request.getfixturevalue(fixture_name), context_length=SMALL_CONTEXT_LENGTH)
    long_history = Request((Message("user", "cat " * 300), Message("assistant", "Yes."), *QUESTION))
    padding_words = 235 if "ollama" in fixture_name else 215  # llama.cpp's chat template adds a system message.
    requests = [build_story_request(300, 4), long_history, build_story_request(padding_words, 40)]
    completions = backbone.complete([*requests, build_story_request(padding_words, 2)])
    assert [completion.finish for completion in completions] == ["overflow"] * 3 + ["length"]


def test_requests_that_fill_llama_cpps_shared_cache_all_finish(small_llama_cpp_backbone):
    backbone = build_backbone(small_llama_cpp_backbone)
    requests = [Request((Message("user", f"{word} " * 100),), 2) for word in ("dog", "bird", "fish", "cow")]
    assert [bool(completion.text) for completion in backbone.complete(requests)] == [True] * 4
    assert backbone._session.concurrency < 4


def test_ollama_grows_its_context_and_keeps_it(ollama_backbone, monkeypatch):
    monkeypatch.setattr("ctrlkit_plugins.backbones.serving.ollama_api.MIN_CONTEXT_LENGTH", 128)
    monkeypatch.setattr("ctrlkit_plugins.backbones.serving.ollama_api.DEFAULT_CONTEXT_LENGTH", 128)
    build_backbone(ollama_backbone, context_length=128).complete([Request(QUESTION, 1)])
    backbone = build_backbone(ollama_backbone)
    long_completion, _ = backbone.complete([build_story_request(150, 1), Request(QUESTION, 1)])
    (running_model,) = httpx2.get(f"{ollama_backbone['url']}/api/ps", trust_env=False).json()["models"]
    assert (long_completion.prompt_tokens > 150, running_model["context_length"]) == (True, 256)


def test_missing_ollama_model_names_the_command(ollama_backbone):
    with pytest.raises(ctrlkit.UsageError, match=r"`ollama pull absent`\. Installed models: smollm2:latest"):
        build_backbone(ollama_backbone, model="absent").get_capabilities()


def test_paco_gives_a_summary(settings):
    (result,) = ctrlkit.run("paco", "budget=2", documents=[DOCUMENT], backbone=settings, targets={"length": 10})
    assert result.error is None and "library" in result.summary
