"""The ranker `central`: its bundled weights, its file formats and its trainer."""

import json
import math
import random
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctrlkit
from ctrlkit import UsageError, words
from ctrlkit_plugins.rankers.central import Central
from ctrlkit_plugins.rankers.features import compute_features
from support import ARTICLE, MEETING, ROOT, build_task, parse_document, write_rows

FORMAT_1_FILE = ROOT / "tests/format1/ranker.json"
CALL = """Ana: Hi everyone, can you hear me and see my screen okay?
Ben: Yes, thanks, I will paste the link to the agenda in the chat.
Ana: The backup job has failed on the billing database every night since Monday.
Ben: We agreed to move the billing database to the new cluster before Friday.
Ana: Thanks everyone for joining, see you all next week, bye.
"""


def rank_sentences(text, weights=None):
    return Central(weights).rank(build_task(text))


def build_labelled_document(rng, document_id):
    """Build eight random sentences. The one with "pivotal" is cited, and the one with "regards" is junk."""
    vocabulary = sorted(set(words(ARTICLE)))
    markers = rng.sample(["pivotal", "regards", *["plain"] * 6], 8)
    lines = [f"The {' '.join(rng.sample(vocabulary, 8))} {marker} ended." for marker in markers]
    text, point, junk = "\n".join(lines), lines[markers.index("pivotal")], lines[markers.index("regards")]
    point_span, junk_span = ([text.index(line), text.index(line) + len(line)] for line in (point, junk))
    labels = {"id": document_id, "points": [{"text": "Something.", "spans": [point_span]}], "junk": [junk_span]}
    return {"id": document_id, "document": text}, labels | {"character_count": len(text)}, markers


def test_greetings_and_logistics_score_far_below_content():
    greeting, logistics, fact, decision, farewell = rank_sentences(CALL)
    assert max(greeting, logistics, farewell) < 0.1 * min(fact, decision)


def test_sentence_with_only_a_url_scores_below_the_floor():
    *scores, url_score = rank_sentences(f"{ARTICLE}\nSee https://example.org/town/library/flood/books.html.")
    assert url_score < 0.04 * max(scores)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*MEETING.splitlines()[:4], "# References", "# A", "- 1", "| a | b |", "字。", "{gap}", "A: b"]), min_size=1, max_size=8))  # fmt: skip
def test_every_document_gets_finite_scores_with_a_positive_maximum(lines):
    scores = rank_sentences(text := "\n".join(lines))
    assert len(scores) == len(parse_document(text).sentences)
    assert all(0 <= score < math.inf for score in scores) and (max(scores) > 0 or not scores)


def test_format_1_weights_name_only_existing_features():
    (features, *_) = compute_features(parse_document(ARTICLE))
    assert all(weights.keys() <= features.dense.keys() for weights in json.loads(FORMAT_1_FILE.read_text()).values())


def test_format_1_file_replaces_only_its_genres(tmp_path):
    prose = dict.fromkeys(json.loads(FORMAT_1_FILE.read_text())["prose"], 0) | {"share_of_way": 100}
    (tmp_path / "ranker.json").write_text(json.dumps({"prose": prose}))
    scores = rank_sentences(ARTICLE, tmp_path)
    assert scores == sorted(scores)
    assert rank_sentences(MEETING, tmp_path) == rank_sentences(MEETING)
    shutil.copy(FORMAT_1_FILE, tmp_path)
    (result,) = ctrlkit.run("fast", f"ranker.weights={tmp_path}", documents=[ARTICLE])
    assert result.summary.startswith("The town of Elderbrook will reopen")


@pytest.mark.parametrize("content", ["", "[]", "{}", '{"prose": 1}', '{"prose": {"constant": NaN}}'])
def test_malformed_weights_raise_usage_error(tmp_path, content):
    (tmp_path / "ranker.json").write_text(content)
    with pytest.raises(UsageError, match="is not a fitted ranker"):
        Central(tmp_path).ready()


def test_trainer_learns_citations_and_junk(cli):
    rng = random.Random(0)
    documents, labels, _ = zip(*(build_labelled_document(rng, str(index)) for index in range(30)), strict=True)
    write_rows("documents.jsonl", documents)
    write_rows("labels.jsonl", labels)
    overrides = "training.labels=labels.jsonl", "training.lexical_ridge=0.02"
    assert cli("ranker-train", *overrides, "-i", "documents.jsonl", "-o", "fitted")[0] == 0
    junk_weights = json.loads(Path("fitted/ranker.json").read_text())["junk_lexical"]
    assert max(junk_weights, key=junk_weights.get) in ("regards", "regar*")
    for _ in range(5):
        document, _, markers = build_labelled_document(rng, "unseen")
        ranked = sorted(zip(rank_sentences(document["document"], Path("fitted")), markers, strict=True))
        assert (ranked[0][1], ranked[-1][1]) == ("regards", "pivotal")


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"id": "other"}, "is the id of an input document"),
        ({"character_count": 5}, "are for a text of 5 characters"),
        ({"points": [{"text": "No spans."}]}, "line 1: KeyError: 'spans'"),
    ],
)
def test_invalid_labels_are_reported(cli, changes, expected_message):
    document, labels, _ = build_labelled_document(random.Random(0), "first")
    write_rows("documents.jsonl", [document])
    write_rows("labels.jsonl", [labels | changes])
    assert (
        expected_message in cli("ranker-train", "training.labels=labels.jsonl", "-i", "documents.jsonl", "-o", "out")[2]
    )
