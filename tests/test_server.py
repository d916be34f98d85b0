import asyncio
import itertools
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import ctrlkit
from mock_server import build_chat_response, run_mock_server
from real_servers import download_small_model, find_free_port, run_server_process
from support import ARTICLE, COMMAND, SAMPLES, build_numbered_rows, read_rows, write_rows

KEY = "sk-only-for-this-test"


def run_one_shot(server, documents=(ARTICLE,), **options):
    backbone = {"name": "server", "model": "m", "url": server.url, "cache": False, "retries": 2} | options
    return ctrlkit.run("one-shot", documents=documents, backbone=backbone)


@pytest.mark.parametrize(
    ("response", "summary"),
    [
        (build_chat_response("<think>Hmm. Well.</think>It reopens."), "It reopens."),
        (build_chat_response("Hmm. Well.</think>It reopens.", reasoning_content="More."), "It reopens."),
        (build_chat_response("It reopens. The cost was", "length"), "It reopens."),
    ],
)
def test_reasoning_and_truncated_sentences_are_removed(response, summary):
    with run_mock_server(lambda _: response) as server:
        (result,) = run_one_shot(server)
    assert (result.summary, result.usage["completion_tokens"]) == (summary, 3)
    assert {"temperature", "top_p", "seed", "max_tokens"} <= set(server.seen[0][1])


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (build_chat_response(""), "no whole sentence"),
        (build_chat_response("The cost was", "length"), "no whole sentence"),
        (build_chat_response("<think>Hmm. Well.", "length"), "reasoning_tokens"),
        (build_chat_response(None, refusal="No."), "refused"),
        (build_chat_response("It is.", "content_filter"), "refused"),
        ((400, {"error": {"code": "content_filter", "message": "The response was filtered"}}, {}), "refused"),
        (
            (403, {"error": {"code": 403, "message": "m requires moderation", "metadata": {"reasons": ["x"]}}}, {}),
            "refused",
        ),
        ((200, {"error": {"code": 502, "message": "down"}}, {}), "status 502"),
        (build_chat_response("It reopens.", "error"), "ended with 'error'"),
        (build_chat_response("Repairs cost 2.", "length"), "no whole sentence"),
        (build_chat_response("It reopens.", prompt_tokens=20), "does not fit"),
        (build_chat_response("It reopens.", prompt_tokens=2050), "does not fit"),
        ((400, {"error": {"message": "This model's maximum context length is 9 tokens"}}, {}), "does not fit"),
        ((500, {"error": {"type": "exceed_context_size_error"}}, {}), "does not fit"),
        ((503, "busy", {}), "status 503"),
        ((200, "<html>", {}), "not a chat completion"),
        ((200, {"choices": []}, {}), "not a chat completion"),
    ],
)
def test_failed_response_gives_an_error_with_its_cause(response, message):
    with run_mock_server(lambda _: response) as server:
        assert message in run_one_shot(server)[0].error


def test_retry_after_is_honoured(monkeypatch):
    sleep_durations, responses, sleep = (
        [],
        iter([(429, {}, {"Retry-After": "37"}), build_chat_response("It reopens.")]),
        asyncio.sleep,
    )
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: sleep_durations.append(seconds) or sleep(0))
    with run_mock_server(lambda _: next(responses)) as server:
        assert run_one_shot(server)[0].summary == "It reopens."
    assert [seconds for seconds in sleep_durations if seconds] == [37]


def build_error_response(message, status=400):
    return status, {"error": {"message": message}}, {}


def respond_as_openai_reasoning(body):
    if "max_tokens" in body:
        return build_error_response(
            "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
        )
    if body.get("temperature", 1) != 1:
        return build_error_response("Unsupported value: 'temperature' does not support 0 with this model.")
    if "top_p" in body:
        return build_error_response("Unsupported parameter: 'top_p' is not supported with this model.")
    return build_chat_response("", "length") if body["max_completion_tokens"] < 3000 else None


def respond_as_anthropic(body):
    return (
        build_error_response("`temperature` and `top_p` cannot both be specified for this model.")
        if {"temperature", "top_p"} <= body.keys()
        else None
    )


def respond_as_gemini(body):
    if "seed" in body:
        return (
            400,
            [
                {
                    "error": {
                        "code": 400,
                        "message": 'Invalid JSON payload received. Unknown name "seed": Cannot find field.',
                    }
                }
            ],
            {},
        )
    return build_chat_response("The lib", "length") if body["max_tokens"] < 1000 else None


def respond_as_ollama(body):
    return None if "max_tokens" in body else build_chat_response("It reopens. " * 999)


@pytest.mark.parametrize(
    "service", [respond_as_openai_reasoning, respond_as_anthropic, respond_as_gemini, respond_as_ollama]
)
def test_requests_adapt_to_a_providers_errors_once(service):
    with run_mock_server(lambda body: service(body) or build_chat_response("It reopens.")) as server:
        results = run_one_shot(server, [f"{number}. {ARTICLE}" for number in range(20)], retries=0, concurrency=1)
    assert {result.summary for result in results} == {"It reopens."}
    assert len(server.seen) <= 20 + 8
    assert ("temperature" in server.seen[-1][1]) == (service is not respond_as_openai_reasoning)


def test_azure_deployment_url_gets_its_key_header_and_extra_fields(cli, monkeypatch):
    monkeypatch.setenv("CTRLKIT_API_KEY", KEY)
    with run_mock_server(lambda _: build_chat_response("It reopens.")) as server:
        monkeypatch.setenv(
            "CTRLKIT_BASE_URL", server.url.replace("/v1", "/openai/deployments/m?api-version=2024-10-21")
        )
        cli(
            "one-shot",
            "-i",
            SAMPLES / "article.txt",
            "backbone={name: server, model: m, extra: {reasoning_effort: none, options: {think: false, top_k: 4}}}",
        )
    ((headers, body),) = server.seen
    assert (server.paths, headers["api-key"]) == (
        ["/openai/deployments/m/chat/completions?api-version=2024-10-21"],
        KEY,
    )
    assert (body["reasoning_effort"], body["options"]) == ("none", {"think": False, "top_k": 4})


def test_a_paraphrase_costs_one_request():
    with run_mock_server(lambda _: build_chat_response("A soaked building returns soon.")) as server:
        assert run_one_shot(server)[0].summary == "A soaked building returns soon."
    assert len(server.seen) == 1


def test_failed_completion_is_not_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("CTRLKIT_CACHE", str(tmp_path))
    responses = iter([build_chat_response("It floods.", "error"), build_chat_response("It reopens.")])
    with run_mock_server(lambda _: next(responses)) as server:
        assert [run_one_shot(server, cache=True, retries=0)[0].summary for _ in range(3)] == [
            "",
            "It reopens.",
            "It reopens.",
        ]


def test_changed_model_under_the_same_name_blocks_resuming_and_caching(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("CTRLKIT_CACHE", str(tmp_path))
    with run_mock_server(lambda _: build_chat_response("It reopens.")) as server:
        command = (
            "one-shot",
            "-i",
            SAMPLES / "article.txt",
            "-o",
            "out.jsonl",
            f"backbone={{name: server, model: m, url: '{server.url}'}}",
        )
        server.models = [{"id": "small.gguf"}]
        cli(*command)
        server.models = [{"id": "large.gguf"}]
        assert "(the model m)" in cli(*command)[2]
        cli(*command, "--overwrite")
    assert len(server.seen) == 2


def test_slowly_streamed_response_times_out():
    with run_mock_server(lambda _: build_chat_response("It reopens.")) as server:
        server.pause_between_bytes = 0.05
        assert "no reply within 0.3 seconds" in run_one_shot(server, timeout=0.3, retries=0)[0].error


def test_sigint_aborts_a_pending_request():
    request_received, test_finished = threading.Event(), threading.Event()
    with run_mock_server(
        lambda _: request_received.set() or (test_finished.wait() and build_chat_response("It reopens."))
    ) as server:
        process = subprocess.Popen(
            [
                *COMMAND,
                "one-shot",
                f"backbone={{name: server, model: m, url: '{server.url}'}}",
                "attributes.topic={bertscore: false, embedder: null}",
            ],
            # A shell starts a background job with SIGINT ignored, and a child inherits that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        assert request_received.wait(60)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130  # The request itself would wait for minutes.
        test_finished.set()


@pytest.mark.parametrize("response", [(429, {"error": {"code": "insufficient_quota"}}, {}), (402, {}, {})])
def test_exhausted_quota_stops_the_run_and_it_resumes(cli, response):
    write_rows("in.jsonl", build_numbered_rows(50))
    with run_mock_server(
        lambda _: build_chat_response("It was filed.") if len(server.seen) <= allowed else response
    ) as server:
        command, allowed = (
            (
                "one-shot",
                "-i",
                "in.jsonl",
                "-o",
                "out.jsonl",
                f"backbone={{name: server, model: m, url: '{server.url}', concurrency: 1, cache: false}}",
            ),
            10,
        )
        status, _, stderr = cli(*command)
        assert (status, "quota is used up" in stderr, len(server.seen) < 20) == (2, True, True)
        assert 6 <= len(read_rows("out.jsonl")) <= 10
        allowed = 1000
        assert cli(*command)[0] == 0
    assert len({row["id"] for row in read_rows("out.jsonl")}) == 50


def test_slow_document_blocks_no_other_and_results_keep_their_order():
    others_finished = threading.Event()

    def respond(body):
        if len(server.seen) == 60:
            others_finished.set()
        assert "Report 0 " not in str(body) or others_finished.wait(60)
        return build_chat_response("It was filed.")

    with run_mock_server(respond) as server:
        results = run_one_shot(server, build_numbered_rows(60), concurrency=2, retries=0)
    assert [(result.id, result.error) for result in results] == [(f"d{n}", None) for n in range(60)]


def test_every_document_finishes_when_a_third_of_requests_fail_or_time_out():
    count, test_finished = itertools.count(), threading.Event()

    def respond(_):
        number = next(count)
        if number % 12 == 0:
            test_finished.wait()
        return (500, {}, {}) if number % 3 == 0 else build_chat_response("It was filed.")

    with run_mock_server(respond) as server:
        results = run_one_shot(server, build_numbered_rows(40), timeout=0.5, retries=12)
        test_finished.set()
    assert [result.summary for result in results] == ["It was filed."] * 40


def test_exactly_the_allowed_number_of_requests_is_in_flight():
    barrier, active, peaks = threading.Barrier(4, timeout=30), [], []

    def respond(body):
        active.append(body)
        peaks.append(len(active))
        barrier.wait()
        active.remove(body)
        return build_chat_response("It was filed.")

    with run_mock_server(respond) as server:
        assert not any(
            result.error for result in run_one_shot(server, build_numbered_rows(16), concurrency=4, retries=0)
        )
    assert max(peaks) == 4


def test_a_redirect_is_not_followed_and_a_refused_key_stops_the_run():
    with run_mock_server(lambda _: build_chat_response("It is.")) as redirect_target:
        for response in [(307, {}, {"Location": f"{redirect_target.url}/chat/completions"}), (401, {}, {})]:
            with (
                run_mock_server(lambda _, response=response: response) as server,
                pytest.raises(ctrlkit.UsageError, match=str(response[0])),
            ):
                run_one_shot(server)
    assert not redirect_target.seen


def test_unreachable_server_stops_the_run():
    with run_mock_server(None) as server:
        pass
    with pytest.raises(ctrlkit.UsageError, match="cannot connect"):
        run_one_shot(server)


@pytest.fixture(scope="module")
def real_server(tmp_path_factory):
    model_directory, port = download_small_model(), find_free_port()
    command = [Path(sys.executable).with_name("transformers"), "serve", model_directory, "--dtype", "float32"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    environment = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    log_path = tmp_path_factory.mktemp("transformers") / "server.log"
    with run_server_process(command, f"http://127.0.0.1:{port}/health", log_path, environment):
        yield {"name": "server", "model": model_directory, "url": f"http://127.0.0.1:{port}/v1", "concurrency": 1}


def test_paco_gives_a_summary_on_transformers_serve(real_server):
    (result,) = ctrlkit.run("paco", "budget=3", documents=[ARTICLE], backbone=real_server, targets={"length": 15})
    assert result.error is None
    assert result.summary.endswith((".", ".”"))
    assert result.usage["prompt_tokens"] > 200 and result.usage["completion_tokens"] > 10
