"""The backbone `ollama`, on a mock of Ollama's native API."""

import json
from pathlib import Path

import pytest

import ctrlkit
from ctrlkit import Message, Request, UsageError
from ctrlkit.toolkit import FromFile
from ctrlkit_plugins.backbones.ollama import Ollama
from ctrlkit_plugins.backbones.server import Server
from mock_server import run_mock_server
from support import SAMPLES

KEY = "sk-only-for-this-test"


@pytest.fixture(autouse=True)
def _unset_ollama_host(monkeypatch):
    monkeypatch.delenv("OLLAMA_HOST", raising=False)


def make_chat_response(content="It reopens.", done_reason="stop", **message):
    return 200, {"message": {"content": content, **message}, "done": True, "done_reason": done_reason}, {}


def answer_if_it_fits(body):
    """Each character counts as a token."""
    if len(body["messages"][0]["content"]) > body["options"]["num_ctx"]:
        return 400, {"error": "the input length exceeds the context length"}, {}
    return make_chat_response()


def run_mock_ollama(answer=answer_if_it_fits, version="0.24.0", running=(), **model):
    model_info = {"general.architecture": "qwen3", "qwen3.context_length": 40960}
    metadata = {"/api/version": {"version": version}, "/api/show": {"model_info": model_info} | model}
    return run_mock_server(
        answer, metadata | {"/api/ps": {"models": running}, "/v1/models": {"data": [{"id": "m:latest"}]}}
    )


def make_backbone(server, backbone_class=Ollama, **options):
    return backbone_class(**{"model": "m", "url": server.url, "cache": False, "retries": 0} | options)


def complete_request(backbone, text="Hello", **fields):
    return backbone.complete([Request((Message("user", text),), **fields)])[0]


def get_context_lengths(server):
    return [body["options"]["num_ctx"] for _, body in server.seen]


@pytest.mark.parametrize(
    ("host", "expected_url"),
    [
        ("", "http://127.0.0.1:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":8080", "http://127.0.0.1:8080"),
        ("[::]:8080", "http://[::1]:8080"),
        ("::1", "http://[::1]:11434"),
        ('"gpu.example"', "http://gpu.example:11434"),
        ("http://0.0.0.0:11434/", "http://127.0.0.1:11434"),
        ("https://gpu.example/ollama", "https://gpu.example/ollama"),
    ],
)
def test_ollama_host_is_expanded_to_a_url(monkeypatch, host, expected_url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert Ollama("m").endpoint().url == expected_url


@pytest.mark.parametrize("host", ["localhost:port", "ftp://localhost", "user:password@localhost", "a b"])
def test_malformed_ollama_host_is_an_error(monkeypatch, host):
    monkeypatch.setenv("OLLAMA_HOST", host)
    with pytest.raises(UsageError, match="OLLAMA_HOST"):
        Ollama("m").endpoint()


def test_recipe_file_cannot_choose_a_remote_host(monkeypatch):
    remote_url = FromFile("http://gpu.example:11434")
    monkeypatch.setenv("CTRLKIT_BASE_URL", "http://localhost:1/v1")
    with pytest.raises(ValueError, match=f"set OLLAMA_HOST={remote_url}"):
        Ollama("m", url=remote_url)
    monkeypatch.setenv("OLLAMA_HOST", "localhost:2")
    assert Ollama("m", url=remote_url).endpoint().url == "http://localhost:2"


def test_key_goes_only_to_the_users_host_and_only_if_it_is_not_another_servers(monkeypatch):
    monkeypatch.setenv("CTRLKIT_API_KEY", KEY)
    assert [Ollama("m", url=url).endpoint().key for url in (None, FromFile("http://localhost:1"))] == ["", ""]
    monkeypatch.setenv("OLLAMA_HOST", "localhost:2")
    assert Ollama("m").endpoint().key == KEY
    monkeypatch.setenv("CTRLKIT_BASE_URL", "http://localhost:1/v1")
    assert Ollama("m").endpoint().key == ""


@pytest.mark.parametrize(("name", "model"), [("m:120b-cloud", {}), ("m", {"remote_host": "https://cloud.example"})])
def test_only_the_user_can_choose_a_cloud_model(cli, monkeypatch, name, model):
    with run_mock_ollama(**model) as server:
        monkeypatch.setenv("OLLAMA_HOST", server.url.removesuffix("/v1"))
        Path("r.yaml").write_text(f"extends: one-shot\nmodel: ollama:{name}\ninput: {SAMPLES}/article.txt")
        status, _, stderr = cli("r.yaml")
        assert (status, "is a cloud model" in stderr, server.seen) == (2, True, [])
        status, stdout, stderr = cli("r.yaml", "--model", f"ollama:{name}")
    assert (status, stdout, stderr.count("Sending documents to Ollama's cloud")) == (0, "It reopens.\n", 1)


@pytest.mark.parametrize("backbone_class", [Ollama, Server])
def test_request_uses_the_native_api_without_truncation(backbone_class):
    with run_mock_ollama(capabilities=["thinking"]) as server:
        backbone = make_backbone(server, backbone_class)
        assert complete_request(backbone, max_tokens=9, seed=5, temperature=0.5, json_schema='{"type": "object"}').text
    options = {"repeat_penalty": 1, "top_p": 1, "seed": 5, "temperature": 0.5, "num_predict": 9, "num_ctx": 4096}
    assert (server.paths, backbone.documents_at_once) == (["/api/chat"], 1)
    assert server.seen[0][1] == dict.fromkeys(["think", "stream", "truncate", "shift"], False) | {
        "model": "m",
        "messages": [{"role": "user", "content": "Hello"}],
        "format": {"type": "object"},
        "options": options,
    }


@pytest.mark.parametrize(
    ("model", "options", "expected"),
    [
        ({}, {}, 16384),
        ({}, {"context_length": 32000}, 32000),
        ({}, {"context_length": 99000}, 40960),
        ({}, {"extra": {"options": {"num_ctx": 2048}}}, 2048),
        ({"parameters": "stop    x\nnum_ctx    30000"}, {}, 30000),
        ({"model_info": None}, {}, 16384),
    ],
)
def test_declared_context_length(model, options, expected):
    with run_mock_ollama(**model) as server:
        assert make_backbone(server, **options).get_capabilities().context_length == expected


def test_context_grows_to_fit_and_does_not_shrink():
    with run_mock_ollama() as server:
        backbone = make_backbone(server)
        assert {complete_request(backbone, "a" * length).finish for length in (10, 14000, 10, 40000, 10)} == {"stop"}
    assert get_context_lengths(server) == [4096, 8192, 16384, 16384, 16384, 32768, 40960, 40960]


@pytest.mark.parametrize(
    ("text", "options", "expected_lengths"),
    [
        ("a" * 60000, {}, [16384, 32768, 40960, 16384]),
        ("a " * 60000, {}, [16384, 16384]),
        ("a" * 30000, {"context_length": 9000}, [9000, 9000]),
    ],
    ids=["past the model's maximum", "more words than the maximum", "past context_length"],
)
def test_prompt_past_the_maximum_overflows_and_frees_the_context(text, options, expected_lengths):
    with run_mock_ollama() as server:
        backbone = make_backbone(server, **options)
        assert [complete_request(backbone, text).finish, complete_request(backbone).finish] == ["overflow", "stop"]
    assert get_context_lengths(server) == expected_lengths


def test_loaded_model_keeps_its_context_length():
    with run_mock_ollama(running=[{"name": "m:latest", "context_length": 12000}]) as server:
        complete_request(make_backbone(server))
    assert get_context_lengths(server) == [12000]


def test_context_that_does_not_fit_in_memory_is_an_overflow():
    out_of_memory = 500, {"error": "model requires more system memory (9 GiB) than is available (8 GiB)"}, {}
    with run_mock_ollama(
        lambda body: out_of_memory if body["options"]["num_ctx"] > 8192 else answer_if_it_fits(body)
    ) as server:
        backbone = make_backbone(server)
        assert (complete_request(backbone, "a" * 30000).finish, backbone.get_capabilities().context_length) == (
            "overflow",
            8192,
        )
        server.answer = lambda _: out_of_memory
        with pytest.raises(UsageError, match="does not fit in memory"):
            complete_request(backbone)


@pytest.mark.parametrize(
    ("model", "options", "expected"),
    [
        ({"capabilities": ["thinking"]}, {"reasoning_tokens": 500}, True),
        ({"capabilities": ["completion"]}, {"reasoning_tokens": 500}, False),
        ({"details": {"family": "gptoss"}}, {}, "low"),
        ({}, {"extra": {"reasoning_effort": "none"}}, False),
        ({}, {"extra": {"reasoning_effort": "high"}}, "high"),
    ],
)
def test_thinking_setting(model, options, expected):
    with run_mock_ollama(**model) as server:
        complete_request(make_backbone(server, Server, **options))
    assert server.seen[0][1]["think"] == expected


def test_model_that_thinks_regardless_gets_a_budget():
    def answer(body):
        is_enough = body["options"]["num_predict"] > 1000
        return make_chat_response() if is_enough else make_chat_response("", "length", thinking="Hmm")

    with run_mock_ollama(answer) as server:
        assert complete_request(make_backbone(server)).text == "It reopens."


def test_rejected_schema_is_dropped():
    error = 500, {"error": "invalid JSON schema in format"}, {}
    with run_mock_ollama(lambda body: error if "format" in body else make_chat_response("{}")) as server:
        assert complete_request(make_backbone(server), json_schema=json.dumps({"type": "x"})).text == "{}"


def test_aborted_repetition_is_cut_text():
    with run_mock_ollama(lambda _: (200, {"message": {"content": "a a a"}, "done": False}, {})) as server:
        assert (complete_request(make_backbone(server)).finish, len(server.seen)) == ("length", 1)


def test_version_that_truncates_silently_is_refused():
    with run_mock_ollama(version="0.11.4") as server, pytest.raises(UsageError, match=r"update it to 0\.12\.6"):
        complete_request(make_backbone(server))


def test_other_server_and_stopped_server_give_clear_errors(monkeypatch):
    monkeypatch.setattr("ctrlkit_plugins.backbones.serving.retries.INITIAL_BACKOFF_SECONDS", 0)
    with run_mock_server(None) as server, pytest.raises(UsageError, match="use the backbone 'server'"):
        complete_request(make_backbone(server))
    with pytest.raises(UsageError, match="Start it with `ollama serve`"):
        ctrlkit.run("one-shot", documents=["It is."], backbone={"name": "ollama", "model": "m", "url": server.url})
