"""Small input files under the names that the manual's commands use, and a mock model that can summarize them."""

import json
import shutil
from functools import cache
from pathlib import Path

import numpy as np

from mock_server import build_chat_response
from pdf_builder import build_pdf
from support import ARTICLE, MEETING, ROOT, SAMPLES, read_rows
from test_audio import DECISION, RECORDINGS, TASK, decode_samples, encode_media
from test_ollama import make_chat_response
from test_pdf_visibility import SCANNED_PAGES

REPORT = f"{ARTICLE}\nThe budget for next year is 300,000 pounds. The council approved the budget on Monday.\n"
MOCK_SENTENCE = "The budget was approved on Monday."
PAIR_FILES = [f"{name}.jsonl" for name in "pairs train tune check corpus cnn qmsum qmsum-train cnn-1000".split()]


def build_captions():
    """The sample meeting as WebVTT, with Ann as one of its speakers."""
    turns = [line.replace("Engineer:", "Ann:").split(": ", 1) for line in MEETING.splitlines()]
    cues = (
        f"{index:02}:00.000 --> {index:02}:59.000\n<v {name}>{text}\n\n" for index, (name, text) in enumerate(turns)
    )
    return "WEBVTT\n\n" + "".join(cues)


@cache
def build_input_files():
    """Return the content of each input file, by its relative path."""
    report_page = [(72, 720, REPORT.splitlines()[-1])]
    pairs = [{key: row[key] for key in ("document", "reference")} for row in read_rows(SAMPLES / "pairs.jsonl")]
    request = pairs[0] | {"targets": {"length": 6}}
    controls = {"topic": "", "speaker": ""}
    macsum_row = {
        "source": MEETING.splitlines(),
        "references": [{"summary": MOCK_SENTENCE, "control_attribute": controls}],
    }
    german = decode_samples((RECORDINGS / "german.opus").read_bytes())
    files = {
        **dict.fromkeys(["article.txt", "report.txt", "reports/may.txt"], REPORT),
        **dict.fromkeys(["call.vtt", "meeting.vtt"], build_captions()),
        **dict.fromkeys(PAIR_FILES, "".join(json.dumps(pair) + "\n" for pair in pairs)),
        "meeting.txt": MEETING,
        "reports/june.txt": request["document"],
        "report.pdf": build_pdf(report_page),
        "contract.pdf": build_pdf(report_page, *[SCANNED_PAGES["with a long stamp"]] * 3),
        "requests.csv": f'document,length\n"{request["document"]}",20\n',
        "requests.jsonl": json.dumps(request) + "\n",
        "macdial.val.json": json.dumps([macsum_row]),
        "standup.md": "## Done\nWhat was finished.\n",
        "meeting.m4a": encode_media(np.concatenate([DECISION, TASK]), container="ipod", codec="aac"),
        "talk.mp4": encode_media(german, container="mp4", codec="aac"),
    }
    return {name: content if isinstance(content, bytes) else content.encode() for name, content in files.items()}


def write_input_files(directory: Path):
    (directory / "reports").mkdir()
    for name, content in build_input_files().items():
        (directory / name).write_bytes(content)
    for name in ("recipes", "data"):
        (directory / name).symlink_to(ROOT / name)
    # A copy, since these recipes write relative to their own directory.
    shutil.copytree(ROOT / "benchmarks", directory / "benchmarks")


def build_schema_instance(schema, key=""):
    """Return a summary with one cited sentence in each section, or an audit with no edits."""
    if schema["type"] == "object":
        return {name: build_schema_instance(value, name) for name, value in schema["properties"].items()}
    if schema["type"] == "array":
        return [] if key == "edits" else [build_schema_instance(schema["items"], key)]
    return {"string": MOCK_SENTENCE if key == "text" else "", "integer": 1, "boolean": True}[schema["type"]]


def answer_chat_request(body):
    """Answer a request to Ollama's native API or to an OpenAI-compatible one."""
    schema = body.get("format") or body.get("response_format", {}).get("json_schema", {}).get("schema")
    plain_text = "Yes" if "Answer Yes or No" in str(body.get("messages")) else MOCK_SENTENCE
    text = json.dumps(build_schema_instance(schema)) if schema else plain_text
    return make_chat_response(text) if "options" in body else build_chat_response(text)
