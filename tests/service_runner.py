"""Runs the service on real uvicorn, on a free loopback port, and has a policy whose steps a test releases."""

import json
import threading
import time
from contextlib import contextmanager
from queue import SimpleQueue

import httpx2

from ctrlkit import Draft, Policy, Sentence
from ctrlkit.toolkit import raise_if_cancelled
from ctrlkit_plugins.service.config import ServiceConfig
from ctrlkit_plugins.service.server import Service

TIMEOUT_SECONDS = 60
STREAM = {"Accept": "text/event-stream"}


@contextmanager
def run_service(recipe, **options):
    """Yield the base URL. `options` are fields of `ServiceConfig`."""
    service = Service(recipe, ServiceConfig(port=0, **options))
    thread = threading.Thread(target=service.run, daemon=True)
    thread.start()
    try:
        yield service.url
    finally:
        service.stop()
        thread.join(30)
        assert not thread.is_alive()


@contextmanager
def open_client(recipe, **options):
    """Yield an HTTP client of a running service."""
    with run_service(recipe, **options) as url, httpx2.Client(base_url=url, trust_env=False, timeout=120) as client:
        yield client


def parse_events(lines):
    """Yield the name and the decoded data of each server-sent event."""
    for line in lines:
        if line.startswith("event: "):
            name = line.removeprefix("event: ")
        elif line.startswith("data: "):
            yield name, json.loads(line.removeprefix("data: "))


def get_error(response):
    return response.status_code, response.json()["error"]["type"]


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class GatedPolicy(Policy):
    """Adds three sentences. Each `apply` reports its task ids, then computes until `gate` opens or it is cancelled."""

    def __init__(self):
        self.batches, self.gate = SimpleQueue(), threading.Semaphore(0)

    def start(self, tasks):
        return [Draft(task, partial=True) for task in tasks]

    def actions(self, drafts):
        return [{"add": 1.0} if len(draft.sentences) < 3 else {} for draft in drafts]

    def apply(self, moves):
        self.batches.put("".join(sorted(move.draft.task.id for move in moves)))
        while not self.gate.acquire(timeout=0.005):
            raise_if_cancelled()
        return [
            Draft(draft.task, (*draft.sentences, Sentence(f"Step {len(draft.sentences)}.")), partial=True)
            for draft, *_ in moves
        ]

    def get_batch(self):
        return self.batches.get(timeout=TIMEOUT_SECONDS)
