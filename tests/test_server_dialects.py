"""What `server` detects, sends and parses, on mock servers."""

import json
import math
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctrlkit
from ctrlkit import Capabilities, Message, Request
from ctrlkit.toolkit import Nudge
from ctrlkit_plugins.backbones.server import Server
from ctrlkit_plugins.backbones.serving.connection import Connection
from ctrlkit_plugins.backbones.serving.markup import REASONING_TAGS, escape_control_tokens, strip_reasoning
from mock_server import build_chat_response, run_mock_server
from support import ARTICLE

MESSAGES = (Message("user", "Summarize this."),)
SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"], "additionalProperties": False}
EOS_TOKEN_ID = 0


def make_backbone(server, **options):
    return Server(**{"model": "m", "url": server.url, "cache": False, "retries": 0} | options)


def complete_request(server, messages=MESSAGES, **fields):
    return make_backbone(server).complete([Request(messages, **fields)])[0]


def make_error(message, status_code=400):
    return status_code, {"error": {"message": message}}, {}


def make_response(text, finish="stop", usage=(0, 0), logprobs=None, **message):
    _, payload, _ = build_chat_response(text, finish, **message)
    payload["usage"] = dict(zip(("prompt_tokens", "completion_tokens", "total_tokens"), usage, strict=False))
    payload["choices"][0]["logprobs"] = logprobs and {"content": logprobs}
    return 200, payload, {}


def make_logprob(token, probability, **alternatives):
    top = [{"token": text, "logprob": math.log(p)} for text, p in ({token: probability} | alternatives).items()]
    return top[0] | {"top_logprobs": top}


def tokenize_as_vllm(body):
    """A word's token id is its number, or else its length."""
    if "messages" in body:
        return 200, {"tokens": [7, 8] + ([] if body.get("continue_final_message") else [EOS_TOKEN_ID, 9])}, {}
    assert body["add_special_tokens"] is False
    return 200, {"tokens": [int(word) if word.isdigit() else len(word) for word in body["prompt"].split()]}, {}


VLLM = {"/v1/models": {"data": [{"id": "m", "owned_by": "vllm", "max_model_len": 9000}]}, "/tokenize": tokenize_as_vllm}
LLAMA_CPP = {
    "/v1/models": {"data": [{"id": "m.gguf", "owned_by": "llamacpp"}]},
    "/props": {"default_generation_settings": {"n_ctx": 3000}, "total_slots": 4},
}
EXTENSIONS = {"assistant_prefix": True, "log_probabilities": True}


@pytest.mark.parametrize(
    ("metadata", "context_length", "expected"),
    [
        (VLLM, None, {"context_length": 9000, "logit_bias": True} | EXTENSIONS),
        ({"/v1/models": VLLM["/v1/models"]}, 20000, {"context_length": 9000} | EXTENSIONS),
        (LLAMA_CPP, 2000, {"context_length": 2000} | EXTENSIONS),
        (
            {"/v1/models": {"data": [{"id": "x"}, {"id": "m", "context_length": 64000}]}},
            None,
            {"context_length": 64000},
        ),
        ({"/v1/models": lambda _: (501, "<html>", {})}, None, {}),
        ({"/v1/models": {"data": [None, {"id": "m", "meta": 1, "max_model_len": []}]}}, 5000, {"context_length": 5000}),
        ({"/v1/models": lambda _: (200, "{", {"Content-Length": 9})}, None, {}),
    ],
)
def test_capabilities_come_from_metadata_alone(metadata, context_length, expected):
    with run_mock_server(None, metadata) as server:
        capabilities = make_backbone(server, context_length=context_length).get_capabilities()
    assert (capabilities, server.seen) == (Capabilities(json_schema=True, **expected), [])


def test_detection_waits_for_a_server_that_is_loading():
    responses = iter([make_error("Loading model", 503), (200, LLAMA_CPP["/v1/models"], {})])
    with run_mock_server(None, LLAMA_CPP | {"/v1/models": lambda _: next(responses)}) as server:
        assert make_backbone(server, retries=1).get_capabilities().context_length == 3000


def test_unknown_server_gets_only_standard_requests():
    with run_mock_server(lambda _: build_chat_response("It is."), {"/v1/models": {"data": [{"id": "m"}]}}) as server:
        assert (
            complete_request(server, opening="The", nudges=(Nudge("a", 0, 1),), choices=("Yes", "No")).text == "It is."
        )
    assert set(server.seen[0][1]) == {"model", "messages", "max_tokens", "temperature", "top_p", "seed"}
    assert server.metadata_paths == ["/v1/models"]


def test_vllm_gets_prefix_and_logit_bias_and_gives_likelihood():
    logprobs = [make_logprob(" reopens", 0.8), make_logprob(".", 0.2), make_logprob("<|im_end|>", 0.01)]
    with run_mock_server(lambda _: make_response(" reopens.", logprobs=logprobs), VLLM) as server:
        nudges = Nudge("aa bbb aa", 0, 1.5), Nudge("", 0, -4), Nudge("cccc", 2, 9)
        completion = complete_request(server, opening="It", nudges=nudges)
    ((_, body),) = server.seen
    assert (completion.text, completion.likelihood) == ("It reopens.", pytest.approx(0.4))
    assert body["logit_bias"] == {"2": 1.5, "3": 1.5, str(EOS_TOKEN_ID): -2.5}
    assert body["messages"][-1] == {"role": "assistant", "content": "It"}
    assert (body["continue_final_message"], body["add_generation_prompt"]) == (True, False)
    assert body["chat_template_kwargs"] == {"enable_thinking": False}


def test_vllm_gets_at_most_1024_biases():
    with run_mock_server(lambda _: build_chat_response("It is."), VLLM) as server:
        complete_request(server, nudges=(Nudge(" ".join(map(str, [*range(1, 2001), 2000])), 0, 1), Nudge("", 0, -4)))
    biases = server.seen[0][1]["logit_bias"]
    assert (len(biases), biases["2000"], biases[str(EOS_TOKEN_ID)]) == (1024, 1, -3)


@pytest.mark.parametrize("field", ["logit_bias", "logprobs", "continue_final_message"])
def test_rejected_extension_is_dropped_with_its_companion_fields(field):
    with run_mock_server(
        lambda body: make_error(f"{field} is unsupported") if field in body else build_chat_response("A."), VLLM
    ) as server:
        assert complete_request(server, opening="A", nudges=(Nudge("a", 0, 1),)).error is None
    body = server.seen[-1][1]
    assert ("top_logprobs" in body) == (field != "logprobs")
    assert ("add_generation_prompt" in body) == (len(body["messages"]) == 2) == (field != "continue_final_message")


def test_choice_probabilities_come_from_the_first_token_after_reasoning():
    reasoning = [make_logprob("No", 0.99), make_logprob("</think>", 0.9)]
    logprobs = [*reasoning, make_logprob("Yes", 0.4, yes=0.2, No=0.2, Not=0.1)]
    with run_mock_server(lambda _: make_response("Yes", logprobs=logprobs, reasoning="No"), VLLM) as server:
        assert complete_request(server, choices=("Yes", "No")).probabilities == pytest.approx((0.75, 0.25))


@pytest.mark.parametrize(("schema", "is_strict"), [(SCHEMA, True), (SCHEMA | {"required": []}, False)])
def test_schema_is_strict_only_if_openai_accepts_it_so(schema, is_strict):
    with run_mock_server(lambda _: build_chat_response("{}")) as server:
        complete_request(server, json_schema=json.dumps(schema))
    named_schema = {"name": "response", "schema": schema, "strict": is_strict}
    assert server.seen[0][1]["response_format"] == {"type": "json_schema", "json_schema": named_schema}


@pytest.mark.parametrize("error", [make_error("Bad input"), make_error("?", 422), make_error("invalid schema", 500)])
def test_rejected_schema_is_sent_only_once(error):
    with run_mock_server(lambda body: error if "response_format" in body else build_chat_response("{}")) as server:
        backbone = make_backbone(server)
        texts = [backbone.complete([Request(MESSAGES, json_schema=json.dumps(SCHEMA))])[0].text for _ in range(2)]
    assert (texts, len(server.seen), backbone.get_capabilities().json_schema) == (["{}", "{}"], 3, False)


def test_unrelated_error_keeps_the_schema_capability():
    with run_mock_server(lambda _: make_error("Bad role")) as server:
        backbone = make_backbone(server)
        assert "Bad role" in backbone.complete([Request(MESSAGES, json_schema=json.dumps(SCHEMA))])[0].error
    assert backbone.get_capabilities().json_schema


@pytest.mark.parametrize(
    ("message", "valid_limits", "max_tokens"),
    [
        ("Could not finish the message because max_tokens or model output limit was reached.", range(3000, 9999), 4),
        ("Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16", range(16, 9999), 4),
        ("max_tokens is too large: 6000. This model supports at most 4096 completion tokens", range(4097), 6000),
        ("'max_tokens' is too large. This model's maximum context length is 8192 tokens", range(4097), 6000),
    ],
)
def test_rejected_token_limit_is_changed(message, valid_limits, max_tokens):
    with run_mock_server(
        lambda body: build_chat_response("Yes") if body.get("max_tokens", 4000) in valid_limits else make_error(message)
    ) as server:
        assert complete_request(server, max_tokens=max_tokens).text == "Yes"


def test_vllm_runs_a_prompt_that_fits_without_its_token_limit():
    error = make_error("This model's maximum context length is 9000 tokens. However, you requested 9100 tokens")
    with run_mock_server(lambda body: error if "max_tokens" in body else build_chat_response("It is."), VLLM) as server:
        assert complete_request(server).text == "It is."


@pytest.mark.parametrize(
    "cut_response",
    [
        make_response("word " * 100, "length", (10, 400), reasoning_content="hmm " * 300),
        make_response("[THINK]" + "hmm " * 300 + "[/THINK]" + "word " * 100, "length", (10, 400)),
        make_response("word " * 100, "length", (10, 100, 410)),
    ],
)
def test_text_that_reasoning_cut_is_generated_again(cut_response):
    with run_mock_server(
        lambda body: cut_response if body["max_tokens"] == 400 else build_chat_response("Whole.")
    ) as server:
        assert complete_request(server, max_tokens=400).text == "Whole."


def test_text_that_reaches_its_own_limit_is_not_generated_again():
    with run_mock_server(lambda _: make_response("word " * 400, "length", (10, 400))) as server:
        assert (complete_request(server, max_tokens=400).finish, len(server.seen)) == ("length", 1)


@pytest.mark.parametrize(
    "content",
    [
        "<|channel>thought\nHmm.<channel|>It reopens.",
        "<thought>Hmm.</thought>\nIt reopens.",
        "[THINK]Hmm.[/THINK]It reopens.",
        "<|channel|>analysis<|message|>Hmm.<|end|><|start|>assistant<|channel|>final<|message|>It reopens.",
        [{"type": "thinking", "thinking": "Hmm."}, {"type": "text", "text": "It reopens."}],
    ],
)
def test_reasoning_blocks_are_removed(content):
    with run_mock_server(lambda _: build_chat_response(content)) as server:
        assert complete_request(server).text == "It reopens."


@given(st.sampled_from(REASONING_TAGS), st.text("ab \n"), st.booleans())
def test_a_tag_that_the_document_has_stays_in_the_text(tags, reasoning, has_reasoning):
    text = f"Models write {tags[0]} and then {tags[1]} around it."
    assert strip_reasoning(reasoning.join(tags) * has_reasoning + text, prompt=text) == text


def test_control_tokens_in_a_document_are_split():
    assert escape_control_tokens("<|turn>a<turn|>[THINK]<<SYS>> <b> [1]") == "< |turn>a< turn|>[ THINK]< <SYS>> <b> [1]"


@pytest.mark.parametrize(
    ("response", "metadata", "expected_finish"),
    [
        (make_response("word " * 90, "length", (2910, 90)), LLAMA_CPP, "overflow"),
        (make_response("It is.", "stop", (2900, 200)), LLAMA_CPP, "overflow"),
        (make_response("word " * 256, "length", (2744, 256)), LLAMA_CPP, "length"),
        (make_response("It is.", "stop", (2990, 8)), LLAMA_CPP, "stop"),
        (make_response("word " * 96, "length", (4000, 96)), {}, "overflow"),
        (make_response("It", "model_length"), {}, "overflow"),
        ((413, "<html>", {}), {}, "overflow"),
        (make_error("Request too large for m on tokens per min (TPM): Limit 30000", 429), {}, "overflow"),
        (make_error("The decoder prompt is longer than the maximum model length"), VLLM, "overflow"),
        (make_error("Rate limit reached. Wait, or reduce the length of the prompt", 429), {}, "stop"),
        ((422, {"detail": [{"msg": "Field required", "input": "Our context window is long."}]}, {}), {}, "stop"),
    ],
)
def test_overflow_is_reported_exactly_when_the_context_is_too_short(response, metadata, expected_finish):
    with run_mock_server(lambda _: response, metadata) as server:
        assert complete_request(server).finish == expected_finish


def test_full_kv_cache_is_retried_at_lower_concurrency():
    all_slots_busy = threading.Barrier(4, timeout=30)

    def answer(_):
        if len(server.seen) > 4:
            return build_chat_response("It is.")
        all_slots_busy.wait()
        return make_error("Context size has been exceeded.", 500)

    with run_mock_server(answer, LLAMA_CPP) as server:
        backbone = make_backbone(server, retries=1)
        completions = backbone.complete([Request(MESSAGES, max_tokens=9 + index) for index in range(4)])
    assert ([completion.text for completion in completions], backbone._session.concurrency) == (["It is."] * 4, 1)


@pytest.mark.parametrize(
    ("payload", "expected_cause"),
    [
        (None, "not a chat completion: null"),
        ("", "not a chat completion: an empty body"),
        ({"choices": None, "error": "model crashed"}, "model crashed"),
        ({"error": {"code": "E1", "message": "model crashed"}}, "model crashed"),
        ({"choices": [{"message": None}]}, '"message": null'),
        ({"choices": [{"text": "It is."}]}, '"text": "It is."'),
        ({"choices": [{"message": {"content": {"a": 1}}}]}, '{"a": 1}'),
        ({"choices": [{"message": {"content": None}}]}, "has no content"),
        ({"choices": [{"message": {"content": "", "reasoning": "Hmm."}}]}, "has no content"),
    ],
)
def test_malformed_response_gives_an_error_with_its_cause(payload, expected_cause):
    with run_mock_server(lambda _: (200, payload, {})) as server:
        assert expected_cause in complete_request(server).error


def test_any_json_response_gives_a_completion_that_can_be_written():
    keys = st.sampled_from(["content", "token", "logprob", "bytes", "type", "text", "prompt_tokens", "refusal"])
    scalars = st.none() | st.booleans() | st.integers(-9, 999) | st.floats() | st.sampled_from(["", "Yes", "\ud800"])
    values = st.recursive(
        scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner), max_leaves=5
    )
    wrapped = values | st.fixed_dictionaries({"content": values})
    choices = st.fixed_dictionaries({"message": wrapped}, optional={"logprobs": wrapped, "finish_reason": values})

    @given(choices, values)
    def check(choice, usage):
        server.answer = lambda _: (200, {"choices": [choice], "usage": usage}, {})
        (completion,) = backbone.complete([Request(MESSAGES, choices=("Yes", "No"))])
        assert completion.text.encode() in (b"", b"Yes", b"?")
        assert completion.prompt_tokens >= 0

    with run_mock_server(None) as server:
        backbone = make_backbone(server)
        check()


def test_default_timeout_grows_with_the_request(monkeypatch):
    timeouts, send = [], Connection.send
    with run_mock_server(lambda _: build_chat_response("It is.")) as server:
        backbone = make_backbone(server)
        backbone.get_capabilities()
        monkeypatch.setattr(Connection, "send", lambda *arguments: timeouts.append(arguments[3]) or send(*arguments))
        backbone.complete([Request((Message("user", "ab " * 100_000),), max_tokens=4000)])
    assert timeouts == [300 + 100_000 / 10 + 4000]


@pytest.mark.parametrize(
    ("metadata", "expected_options", "expected_bias"),
    [(VLLM, ["repeat_penalty"], {str(EOS_TOKEN_ID): -4}), ({}, ["repeat_penalty", "early_end_penalty"], None)],
)
def test_paco_names_once_each_penalty_that_it_cannot_apply(capsys, metadata, expected_options, expected_bias):
    with run_mock_server(lambda _: build_chat_response("It reopens."), metadata) as server:
        ctrlkit.run("paco", "budget=4", documents=[ARTICLE], backbone=make_backbone(server), targets={"length": 30})
    notices = [line for line in capsys.readouterr().err.splitlines() if "cannot apply" in line]
    assert [line.partition("policy.")[2].partition(",")[0] for line in notices] == expected_options
    assert server.seen[-1][1].get("logit_bias") == expected_bias
