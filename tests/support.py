"""Texts, models and helpers that the tests share."""

import json
import sys
from pathlib import Path

import attrs

from ctrlkit import Backbone, Capabilities, Completion, Draft, Recipe, Record
from ctrlkit.toolkit import make_task

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "recipes/samples"
MEETING = (SAMPLES / "meeting.txt").read_text("utf-8")
ARTICLE = (SAMPLES / "article.txt").read_text("utf-8")
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL_BACKBONE = {"model": SMALL_MODEL, "dtype": "float32"}
LOCAL_CAPABILITIES = Capabilities(assistant_prefix=True, logit_bias=True, logits_processor=True, log_probabilities=True)
COMMAND = [sys.executable, "-m", "ctrlkit"]


def build_task(document=ARTICLE, reference=None, **targets):
    return make_task(Recipe(oracle=True), Record("t", document, reference, targets))


def build_draft(summary, document=ARTICLE, reference=None, **targets):
    return Draft.of(build_task(document, reference, **targets), summary)


def write_rows(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")
    return path


def read_rows(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def build_numbered_rows(row_count):
    return [
        {"id": f"d{index}", "document": f"Report {index} was filed today. It has {index * 7} pages. Nobody read it."}
        for index in range(row_count)
    ]


@attrs.define(slots=False)
class Scripted(Backbone):
    """A mock backbone that records each batch. `complete_request` returns a request's `Completion` or its text."""

    complete_request: object
    capabilities: Capabilities = attrs.Factory(Capabilities)

    def get_capabilities(self):
        return self.capabilities

    def __attrs_post_init__(self):
        self.batches = []

    def complete(self, requests):
        self.batches.append(list(requests))
        outputs = map(self.complete_request, requests)
        return [output if isinstance(output, Completion) else Completion(output) for output in outputs]

    @property
    def requests(self):
        return [request for batch in self.batches for request in batch]


def parse_document(text):
    return Recipe().document(text if isinstance(text, Record) else Record("t", text))
