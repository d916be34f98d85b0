"""The latency that the service adds to a request, and the prompt tokens that a second request on a document encodes.

python benchmarks/service.py [overhead] [prefill] [--requests N] [--model NAME]
"""

import argparse
import json
import statistics
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import httpx2
from timing import time_call

import ctrlkit
from ctrlkit_plugins.service.config import ServiceConfig
from ctrlkit_plugins.service.server import Service

SAMPLES = Path(__file__).parents[1] / "recipes/samples"
ARTICLE, MEETING = ((SAMPLES / name).read_text("utf-8") for name in ("article.txt", "meeting.txt"))


@contextmanager
def open_client(recipe: ctrlkit.Recipe) -> Iterator[httpx2.Client]:
    service = Service(recipe, ServiceConfig(port=0))
    (thread := threading.Thread(target=service.run)).start()
    try:
        with httpx2.Client(base_url=service.url, trust_env=False, timeout=None) as client:
            yield client
    finally:
        service.stop()
        thread.join()


def measure_overhead(request_count: int) -> None:
    """The overhead is the client's time for a request, minus the search time that its result reports."""
    with open_client(ctrlkit.load("fast", "targets.length=50")) as client:
        for document in (ARTICLE, "\n\n".join([ARTICLE] * 40)):
            requests = {
                "JSON": {"json": {"document": document}},
                "events": {"json": {"document": document}, "headers": {"Accept": "text/event-stream"}},
                "upload": {"files": {"file": ("report.txt", document)}},
            }
            client.post("/v1/summaries", **requests["upload"]).raise_for_status()
            for label, arguments in requests.items():
                overheads = []
                for _ in range(request_count):
                    seconds, response = time_call(lambda arguments=arguments: client.post("/v1/summaries", **arguments))
                    result = json.loads(response.text.rpartition("\ndata: ")[2])
                    overheads.append(1000 * (seconds - result["usage"]["seconds"]))
                median, percentile_95 = statistics.median(overheads), statistics.quantiles(overheads, n=20)[-1]
                print(f"{len(document.split()):,} words, {label}: median {median:.1f} ms, p95 {percentile_95:.1f} ms")


def measure_prefill(model: str) -> None:
    from ctrlkit_plugins.models.decoding.prefix_trie import PrefixTrie

    token_counts, allocate = [], PrefixTrie.allocate_prompt_slots

    def count_tokens(*arguments: object) -> object:
        allocation = allocate(*arguments)
        token_counts.append(len(allocation.prefill_tokens))
        return allocation

    with (
        open_client(ctrlkit.load("default", model=model)) as client,
        mock.patch.object(PrefixTrie, "allocate_prompt_slots", count_tokens),
    ):
        for name, document in (("article", ARTICLE), ("meeting", MEETING)):
            for length in (20, 25):
                token_counts.clear()
                client.post("/v1/summaries", json={"document": document, "targets": {"length": length}})
                print(f"{name}, length {length}: {token_counts[0]} tokens at first, {sum(token_counts)} in all")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=["overhead", "prefill"])
    parser.add_argument("--requests", type=int, default=40)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    options = parser.parse_args()
    if "overhead" in (parts := options.parts or ["overhead", "prefill"]):
        measure_overhead(options.requests)
    if "prefill" in parts:
        measure_prefill(options.model)
