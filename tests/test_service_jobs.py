"""Batching, queueing, cancellation and caching in the service, on real uvicorn."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest

import ctrlkit
from ctrlkit import Reader, Recipe, Record
from ctrlkit.toolkit import track_progress
from ctrlkit_plugins.models.decoding.prefix_trie import PrefixTrie
from ctrlkit_plugins.searchers.follow import Follow
from mock_server import build_chat_response, run_mock_server
from service_runner import STREAM, TIMEOUT_SECONDS, GatedPolicy, get_error, open_client, parse_events, wait_until
from support import ARTICLE, SMALL_BACKBONE


def wait_for_counts(client, running, queued=0):
    wait_until(lambda: client.get("/v1/health").json() == {"status": "ok", "running": running, "queued": queued})


@contextmanager
def serve_gated_policy(batch_size, **options):
    policy = GatedPolicy()
    with (
        ThreadPoolExecutor() as pool,
        open_client(Recipe(policy=policy, searcher=Follow(), batch_size=batch_size), **options) as client,
    ):
        yield (
            policy,
            client,
            lambda id_: pool.submit(client.post, "/v1/summaries", json={"id": id_, "document": ARTICLE}),
        )


def open_stream(client, id_):
    return client.stream("POST", "/v1/summaries", json={"id": id_, "document": ARTICLE}, headers=STREAM)


def test_later_request_joins_the_running_batch_up_to_the_batch_size():
    with serve_gated_policy(batch_size=2) as (policy, client, submit):
        futures, batches = [submit("a")], [policy.get_batch()]
        futures.append(submit("b"))
        wait_for_counts(client, running=2)
        futures.append(submit("c"))
        wait_for_counts(client, running=2, queued=1)
        policy.gate.release(3)
        batches += [policy.get_batch(), policy.get_batch()]
        assert futures[0].result().json()["summary"] == "Step 0. Step 1. Step 2."
        assert batches == ["a", "ab", "ab"]
        assert not futures[1].done()
        policy.gate.release(9)
        assert [future.result().json()["id"] for future in futures] == ["a", "b", "c"]


def test_full_queue_gives_429_until_a_request_ends():
    with serve_gated_policy(batch_size=1, max_requests=2) as (policy, client, submit):
        futures = [submit("a"), submit("b")]
        wait_for_counts(client, running=1, queued=1)
        refused = submit("c").result()
        assert (get_error(refused), refused.headers["Retry-After"]) == ((429, "queue_full"), "5")
        policy.gate.release(9)
        assert [future.result().status_code for future in futures] == [200, 200]
        assert submit("c").result().status_code == 200


def test_sentence_is_streamed_before_the_next_is_generated():
    with serve_gated_policy(batch_size=1) as (policy, client, _), open_stream(client, "a") as response:
        events = (data for name, data in parse_events(response.iter_lines()) if name == "sentence")
        for index in range(3):
            policy.gate.release()
            assert next(events) == {"index": index, "text": f"Step {index}.", "section": None, "item": False}


@pytest.mark.parametrize("is_streamed", [True, False])
def test_disconnect_interrupts_the_running_hook(is_streamed):
    with serve_gated_policy(batch_size=1) as (policy, client, submit):
        if is_streamed:
            with open_stream(client, "a"):
                assert policy.get_batch() == "a"
        else:
            with pytest.raises(httpx2.ReadTimeout):
                client.post(
                    "/v1/summaries",
                    json={"id": "a", "document": ARTICLE},
                    timeout=httpx2.Timeout(TIMEOUT_SECONDS, read=0.3),
                )
        future = submit("b")
        # The gate is still closed, so only cancellation can have ended the first batch.
        wait_until(lambda: policy.get_batch() == "b")
        policy.gate.release(3)
        assert future.result().status_code == 200
        assert [policy.get_batch(), policy.get_batch(), policy.batches.empty()] == ["b", "b", True]


def test_disconnect_leaves_the_rest_of_the_batch_and_removes_a_queued_request():
    with serve_gated_policy(batch_size=2) as (policy, client, submit):
        future, batches = submit("a"), [policy.get_batch()]
        with open_stream(client, "b"):
            wait_for_counts(client, running=2)
            with open_stream(client, "c") as queued:
                assert next(parse_events(queued.iter_lines()))[1]["stage"] == "Queued"
            wait_for_counts(client, running=2)
            policy.gate.release()
            batches.append(policy.get_batch())
        wait_for_counts(client, running=1)
        policy.gate.release(2)
        assert future.result().status_code == 200
        assert [*batches, policy.get_batch()] == ["a", "ab", "a"]


def test_shutdown_fails_running_and_queued_requests_with_503():
    with ThreadPoolExecutor() as pool:
        with serve_gated_policy(batch_size=1) as (_, client, _):
            url = client.base_url.join("/v1/summaries")
            futures = [
                pool.submit(httpx2.post, url, json={"document": ARTICLE}, trust_env=False, timeout=TIMEOUT_SECONDS)
                for _ in range(2)
            ]
            wait_for_counts(client, running=1, queued=1)
        assert [get_error(future.result()) for future in futures] == [(503, "shutting_down")] * 2


def test_long_read_reports_progress_lets_summaries_run_and_is_cancelled():
    paths = []

    class Endless(Reader):
        suffixes = (".endless",)

        def read(self, source):
            paths.append(Path(source.location))
            with track_progress("Decoding", total=4) as set_completed:
                while paths:
                    time.sleep(0.001)
                    set_completed(1)
            yield Record(source.name)

    with open_client(ctrlkit.load("lead", plugins=[Endless])) as client:
        with client.stream("POST", "/v1/documents", files={"file": ("a.endless", "x")}, headers=STREAM) as response:
            events = parse_events(response.iter_lines())
            assert [tuple(next(events)[1].values()) for _ in range(3)] == [
                ("Reading", None),
                ("Decoding", 0.0),
                ("Decoding", 0.25),
            ]
            assert client.post("/v1/summaries", json={"document": ARTICLE}).status_code == 200
            assert paths[0].exists()
        wait_until(lambda: not paths[0].parent.exists())


def test_requests_to_a_model_server_overlap_and_are_not_cached_on_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("CTRLKIT_CACHE", str(tmp_path))
    barrier = threading.Barrier(2, timeout=TIMEOUT_SECONDS)

    def answer(_):
        barrier.wait()
        return build_chat_response("The pool reopens.")

    with run_mock_server(answer) as server:
        recipe = ctrlkit.load("one-shot", backbone={"name": "server", "model": "m", "url": server.url})
        with open_client(recipe) as client, ThreadPoolExecutor() as pool:
            responses = pool.map(
                lambda text: client.post("/v1/summaries", json={"document": text}), [ARTICLE, ARTICLE[:400]]
            )
            assert [response.json()["summary"] for response in responses] == ["The pool reopens."] * 2
    assert (list(tmp_path.iterdir()), os.environ["CTRLKIT_CACHE"]) == ([], str(tmp_path))


def test_second_request_on_a_document_reuses_its_kv_cache(monkeypatch):
    prefill_counts, allocate = [], PrefixTrie.allocate_prompt_slots

    def count_prefill_tokens(trie, *arguments):
        allocation = allocate(trie, *arguments)
        prefill_counts.append(len(allocation.prefill_tokens))
        return allocation

    def summarize(client, length):
        prefill_counts.clear()
        usage = client.post("/v1/summaries", json={"document": ARTICLE, "targets": {"length": length}}).json()["usage"]
        return sum(prefill_counts) / usage["prompt_tokens"]

    monkeypatch.setattr(PrefixTrie, "allocate_prompt_slots", count_prefill_tokens)
    with open_client(ctrlkit.load("one-shot", backbone={"name": "huggingface", **SMALL_BACKBONE})) as client:
        first_share, second_share = summarize(client, 5), summarize(client, 6)
    assert first_share > 0.99
    assert 0 < second_share < 0.15
