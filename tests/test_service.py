"""The routes of the service, on real uvicorn."""

import gzip
import io
import json
import signal
import subprocess
import tempfile
from typing import ClassVar

import docx
import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctrlkit
from ctrlkit import Attribute, Policy
from ctrlkit_plugins.service.capabilities import describe_capabilities
from ctrlkit_plugins.service.config import ServiceConfig
from ctrlkit_plugins.service.guard import RequestGuard
from ctrlkit_plugins.service.server import Service
from service_runner import STREAM, get_error, open_client, parse_events
from support import ARTICLE, COMMAND, MEETING

CAPTIONS = """WEBVTT

00:00:01.000 --> 00:00:04.000
<v SPEAKER_00>The harbour café reopens in May after the long repairs.

00:00:05.000 --> 00:00:09.000
<v SPEAKER_01>The council approved a budget of 4,000 euros for the café.
"""
ROW = {"document": ARTICLE, "targets": {"length": 40}}


class Digits(Attribute):
    """The number of digits."""

    presets: ClassVar = {"none": 0}
    limits = (0, 99)

    def measure(self, draft):
        return sum(map(str.isdigit, draft.text))


@pytest.fixture(scope="module")
def client():
    with open_client(ctrlkit.load("fast", plugins=[Digits]), max_upload_megabytes=0.1, max_documents=3) as client:
        yield client


def drop_usage(row):
    return {key: value for key, value in row.items() if key != "usage"}


def test_row_gives_the_same_result_as_the_library(client):
    expected = json.loads(ctrlkit.summarize(ARTICLE, recipe="fast", length=40).json())
    assert drop_usage(client.post("/v1/summaries", json=ROW).json()) == drop_usage(expected)


@pytest.mark.parametrize(
    ("name", "content"),
    [("call.vtt", CAPTIONS), ("notes.md", f"# Pool\n\n{ARTICLE}"), ("meeting.txt", MEETING)],
    ids=["vtt", "md", "txt"],
)
def test_upload_and_parsed_row_give_the_same_result_as_the_file(client, tmp_path, name, content):
    (tmp_path / name).write_text(content, "utf-8")
    expected = ctrlkit.summarize(tmp_path / name, recipe="fast", length=20)
    files = {"file": (name, content.encode())}
    uploaded = client.post("/v1/summaries", files=files, data={"targets": '{"length": 20}'}).json()
    (document,) = client.post("/v1/documents", files=files).json()["documents"]
    resent = client.post("/v1/summaries", json=document["row"] | {"targets": {"length": 20}}).json()
    assert drop_usage(uploaded) == drop_usage(resent) == drop_usage(json.loads(expected.json()))


def test_spans_index_the_parsed_text_when_speakers_are_named(client):
    (document,) = client.post(
        "/v1/documents", files={"file": ("call.vtt.gz", gzip.compress(CAPTIONS.encode()))}
    ).json()["documents"]
    assert document["speakers"] == ["SPEAKER_00", "SPEAKER_01"]
    assert [cue["start"] for cue in document["cues"]] == ["00:00:01.000", "00:00:05.000"]
    row = document["row"] | {"speakers": {"SPEAKER_01": "Bo"}, "targets": {"speaker": ["Bo"]}}
    (sentence,) = client.post("/v1/summaries", json=row).json()["sentences"]
    assert document["text"][slice(*sentence["span"])] == "The council approved a budget of 4,000 euros for the café."
    assert sentence["time"] == ["00:00:05.000", "00:00:09.000"]


def test_file_with_several_rows_is_listed_but_not_summarized(client):
    def build_files(*rows):
        return {"file": ("rows.jsonl", "\n".join(map(json.dumps, rows)))}

    files = build_files({"id": "a", "document": ARTICLE}, {"id": "b", "document": " "})
    parsed = client.post("/v1/documents", files=files).json()
    assert [[row["id"] for row in parsed[key]] for key in ("documents", "errors")] == [["a"], ["b"]]
    assert "holds 2 documents" in client.post("/v1/summaries", files=files).text
    assert "limit of 3 documents" in client.post("/v1/documents", files=build_files(*[{"document": ARTICLE}] * 4)).text


def test_configured_reader_applies_only_to_its_own_file_type():
    files = {"rows.csv": "story,text\nIt rained.,It snowed.\n", "note.txt": "It hailed.", "README": "It thawed."}
    with open_client(ctrlkit.load("lead", reader={"name": "csv", "columns": {"document": "story"}})) as client:
        summaries = [client.post("/v1/summaries", files={"file": file}).json()["summary"] for file in files.items()]
        assert "no reader takes '.xyz'" in client.post("/v1/summaries", files={"file": ("a.xyz", "It froze.")}).text
    assert summaries == ["It rained.", "It hailed.", "It thawed."]


def test_text_reader_also_takes_unknown_suffixes():
    with open_client(ctrlkit.load("lead", reader="text")) as client:
        assert client.post("/v1/summaries", files={"file": ("a.xyz", "It froze.")}).json()["summary"] == "It froze."


def test_event_stream_ends_with_the_sentences_of_the_result(client):
    events = list(parse_events(client.post("/v1/summaries", json=ROW, headers=STREAM).iter_lines()))
    texts = []
    for sentence in (data for name, data in events if name == "sentence"):
        texts[sentence["index"] :] = [sentence["text"]]
    assert events[0] == ("stage", {"stage": "Summarizing", "progress": None})
    assert events[-1][0] == "result"
    assert texts == [sentence["text"] for sentence in events[-1][1]["sentences"]]


def test_event_stream_ends_with_an_error_event(client):
    response = client.post("/v1/summaries", json=ROW | {"targets": {"length": -3}}, headers=STREAM)
    *_, (name, data) = parse_events(response.iter_lines())
    assert (name, data["status"], data["error"]["type"]) == ("error", 422, "target_error")


def test_capabilities_list_a_plugins_attribute(client):
    capabilities = client.get("/v1/capabilities").json()
    attributes = {attribute.pop("name"): attribute for attribute in capabilities["attributes"]}
    assert attributes["digits"] == {
        "help": "The number of digits.",
        "kind": "number",
        "available": True,
        "choices": [{"value": "none", "label": "none"}],
        "units": [],
        "minimum": 0,
        "maximum": 99,
        "default": None,
    }
    assert [attributes[name]["kind"] for name in ("topic", "format", "speaker", "question", "template")] == [
        "terms",
        "choice",
        "speakers",
        "text",
        "markdown",
    ]
    assert {"value": "de", "label": "German"} in attributes["language"]["choices"]
    assert capabilities["max_upload_bytes"] == 100_000
    assert {".pdf", ".vtt"} <= set(capabilities["file_types"])


@pytest.mark.parametrize(
    ("recipe", "expected_unavailable", "has_minutes"),
    [
        ("lead", {"instructions", "language", "question", "template"}, False),
        ("fast", {"instructions", "language", "template"}, True),
        ("default", set(), True),
    ],
)
def test_capabilities_offer_only_what_the_recipe_can_serve(recipe, expected_unavailable, has_minutes):
    attributes = {each["name"]: each for each in describe_capabilities(ctrlkit.load(recipe), 1)["attributes"]}
    assert {name for name, each in attributes.items() if not each["available"]} == expected_unavailable
    assert ({"value": "minutes", "label": "minutes"} in attributes["format"]["choices"]) == has_minutes


def test_null_fields_are_treated_as_absent(client):
    row = {"document": "It rained all day."} | dict.fromkeys(("id", "targets", "speakers", "reference", "blocks"))
    assert client.post("/v1/summaries", json=row).json()["summary"] == "It rained all day."


def test_openapi_schema_has_no_dangling_reference(client):
    response = client.get("/openapi.json")
    referenced = {part.split('"')[0] for part in response.text.split("#/components/schemas/")[1:]}
    assert {"RequestRow", "ResultRow"} <= referenced <= response.json()["components"]["schemas"].keys()


JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("arguments", "expected", "cause"),
    [
        ({"content": "{", "headers": JSON}, (422, "invalid_request"), "Invalid JSON"),
        ({"content": "[" * 5000, "headers": JSON}, (422, "invalid_request"), "Invalid JSON"),
        ({"content": b'{"document": "\xff"}', "headers": JSON}, (422, "invalid_request"), "Invalid JSON"),
        ({"data": {"document": "Text."}}, (415, "unsupported_media_type"), "application/json"),
        ({"json": {"text": "Text."}}, (422, "invalid_request"), "document: Field required"),
        ({"json": {"document": None}}, (422, "invalid_request"), "document: Field required"),
        ({"json": {"document": "https://news.test/story?id=1\n"}}, (422, "input_error"), "a file name or a URL"),
        ({"json": ROW | {"length": 9}}, (422, "invalid_request"), "belongs in the JSON object 'targets'"),
        ({"json": {"document": " "}}, (422, "input_error"), "empty"),
        ({"json": ROW | {"targets": {"lenght": 9}}}, (422, "target_error"), "Did you mean 'length'"),
        ({"json": ROW | {"speakers": {"Ann": "Bo"}}}, (422, "target_error"), "does not speak"),
        (
            {"json": ROW | {"blocks": [["turn", [0, 10**6], "Ann", 0]]}},
            (422, "invalid_request"),
            "outside the document",
        ),
        *(
            ({"json": ROW | {key: "x"}}, (422, "invalid_request"), f"{key}: unknown field")
            for key in ("input", "model", "plugins", "recipe")
        ),
        ({"files": {"document": ("a.txt", "Text.")}}, (422, "invalid_request"), "needs a file"),
        (
            {"files": {"file": ("a.txt", "Text.")}, "data": {"targets": "length=3"}},
            (422, "invalid_request"),
            "targets: Invalid JSON",
        ),
        ({"files": {"file": ("a.txt", "")}}, (422, "input_error"), "empty"),
        ({"files": {"file": ("a.exe", "Text.")}}, (422, "input_error"), "'.exe'"),
        ({"files": {"file": ("a.pdf", "Text.")}}, (422, "input_error"), "PDF"),
        ({"content": "x", "headers": {"Content-Type": "multipart/form-data"}}, (400, "invalid_request"), "boundary"),
        ({"files": {"file": ("a.txt", "x" * 100_001)}}, (413, "too_large"), "0.1 MB"),
        ({"json": {"document": "x" * 200_000}}, (413, "too_large"), "0.1 MB"),
        ({"content": [b"x" * 50_000] * 4, "headers": JSON}, (413, "too_large"), "0.1 MB"),
    ],
)
def test_bad_request_gets_its_cause_and_releases_its_slot(client, arguments, expected, cause):
    response = client.post("/v1/summaries", **arguments)
    assert get_error(response) == expected
    assert cause in response.json()["error"]["message"]
    assert (
        client.post("/v1/summaries", json={"document": "It rained all day."}).json()["summary"] == "It rained all day."
    )


@settings(max_examples=80)
@given(
    st.sampled_from(
        "length format include exclude glossary template extractiveness reading_level language speaker instructions digits".split()
    ),
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=1),
        max_leaves=3,
    ),
)
def test_any_json_target_gives_strict_json_and_no_server_error(client, name, value):
    body = json.dumps({"document": "It rained all day.", "targets": {name: value}})
    response = client.post("/v1/summaries", content=body, headers=JSON)
    assert response.status_code in (200, 422), response.text
    json.loads(response.text, parse_constant=pytest.fail)


def test_unanswerable_question_has_its_own_error_type(client):
    response = client.post("/v1/summaries", json=ROW | {"targets": {"question": "Who won the cricket world cup?"}})
    assert get_error(response) == (422, "unanswerable_error")


def test_unknown_route_and_method_get_json_errors(client):
    assert get_error(client.get("/v1/nothing")) == (404, "not_found")
    assert get_error(client.get("/v1/summaries")) == (405, "method_not_allowed")


def test_page_is_served_and_no_file_beside_its_directory(client):
    assert client.get("/").headers["Content-Type"].startswith("text/html")
    assert client.get("/app.js").headers["Content-Type"].startswith("text/javascript")
    assert [client.get(path).status_code for path in ("/%2e%2e/app.py", "/%00")] == [404, 404]


def test_target_cannot_name_a_file_on_any_route(client, tmp_path):
    (path := tmp_path / "private.md").write_text("# Salaries\n")
    targets = {"template": str(path)}
    result = client.post("/v1/summaries", json=ROW).json()
    responses = [
        client.post("/v1/summaries", json=ROW | {"targets": targets}),
        client.post("/v1/summaries", files={"file": ("a.txt", ARTICLE)}, data={"targets": json.dumps(targets)}),
        client.post("/v1/summaries", files={"file": ("a.jsonl", json.dumps(ROW | {"targets": targets}))}),
        client.post("/v1/summaries", files={"file": ("a.csv", f"document,template\nIt rained all day.,{path}\n")}),
        client.post("/v1/revisions", json={"request": ROW | {"targets": targets}, "result": result}),
        client.post(
            "/v1/exports", json={"request": ROW | {"targets": targets}, "result": result, "format": "markdown"}
        ),
    ]
    assert {response.json()["error"]["message"] for response in responses} == {
        "targets.template: a request cannot name a file; send the file's text as the value"
    }


def test_document_that_is_a_path_is_not_read(client, tmp_path):
    (path := tmp_path / "private.txt").write_text(ARTICLE)
    response = client.post("/v1/documents", json={"document": str(path)})
    assert (get_error(response), "never opens" in response.text) == ((422, "input_error"), True)


def test_upload_leaves_no_file_whatever_its_name(client, tmp_path, monkeypatch):
    (directory := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    assert client.post("/v1/summaries", files={"file": ("../../report.txt", ARTICLE)}).json()["id"] == "report.txt"
    assert client.post("/v1/summaries", files={"file": ("broken.docx", ARTICLE)}).status_code == 422
    assert list(tmp_path.rglob("*")) == [directory]


def test_foreign_host_and_origin_are_refused(client):
    own_origin = str(client.base_url).rstrip("/")
    assert get_error(client.get("/", headers={"Host": "other.test"})) == (400, "foreign_host")
    assert get_error(client.get("/", headers={"Host": "localhost.other.test:80"})) == (400, "foreign_host")
    for origin in ("http://other.test", "null", "http://127.0.0.1:1"):
        assert get_error(client.post("/v1/summaries", json=ROW, headers={"Origin": origin})) == (403, "foreign_origin")
    response = client.get("/v1/health", headers={"Origin": own_origin})
    assert response.json() == {"status": "ok", "running": 0, "queued": 0}
    assert response.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")


@pytest.mark.parametrize(
    ("host", "when_private", "when_public"),
    [
        ("[::1]:80", True, True),
        ("LOCALHOST", True, True),
        ("192.0.2.7:80", False, True),
        ("other.test", False, False),
        ("[", False, False),
        ("", False, False),
    ],
)
def test_host_must_be_a_known_name_or_an_address(host, when_private, when_public):
    assert [RequestGuard(None, ServiceConfig(), is_private)._is_allowed_host(host) for is_private in (True, False)] == [
        when_private,
        when_public,
    ]


def test_token_is_required_for_all_api_routes_but_health():
    with open_client(ctrlkit.load("lead"), token="secret", allow_host=("proxy.test",)) as client:
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer é".encode()}):
            assert get_error(client.post("/v1/summaries", json=ROW, headers=headers)) == (401, "unauthorized")
        assert client.get("/v1/capabilities").status_code == 401
        assert client.get("/v1/health").status_code == 200
        assert (
            client.post(
                "/v1/summaries", json=ROW, headers={"Authorization": "Bearer secret", "Host": "proxy.test"}
            ).status_code
            == 200
        )


@pytest.mark.parametrize(
    ("options", "has_token"), [({}, False), ({"allow_host": ("proxy.test",)}, True), ({"host": "0.0.0.0"}, True)]
)
def test_token_is_generated_if_other_machines_can_connect(options, has_token):
    service = Service(ctrlkit.load("lead"), ServiceConfig(port=0, **options))
    service._socket.close()
    assert bool(service.token) == has_token


def test_edited_result_is_measured_again_and_marked_unverified(client):
    result = client.post("/v1/summaries", json=ROW).json()
    body = {"request": ROW, "result": result, "sentences": [{"index": 0, "text": "The pool closed for ever."}]}
    revised = client.post("/v1/revisions", json=body).json()
    assert (result["met"], result["sentences"][0]["support"]) == ({"length": True}, 1.0)
    assert (revised["summary"], revised["achieved"], revised["met"]) == (
        "The pool closed for ever.",
        {"length": 5},
        {"length": False},
    )
    assert revised["sentences"] == [
        result["sentences"][0]
        | {"text": revised["summary"], "support": None, "edited": True, "evidence": result["sentences"][0]["text"]}
    ]
    export = client.post("/v1/exports", json=body | {"format": "markdown"})
    assert export.headers["Content-Disposition"] == 'attachment; filename="summary.md"'
    assert all(
        text in export.text for text in ("The pool closed for ever.", "not met", "not verified against the source")
    )


@pytest.mark.parametrize("format_name", ["paragraph", "bullets", "headline", "speakers"])
def test_unedited_result_is_unchanged_and_exports_in_every_format(client, format_name):
    row = {"document": MEETING, "targets": {"format": format_name}}
    body = {"request": row, "result": client.post("/v1/summaries", json=row).json()}
    assert client.post("/v1/revisions", json=body).json() == body["result"]
    for export_format in client.get("/v1/capabilities").json()["export_formats"]:
        response = client.post("/v1/exports", json=body | {"format": export_format["name"]})
        assert (response.status_code, response.headers["Content-Type"].split(";")[0]) == (
            200,
            export_format["media_type"],
        )


def test_removing_a_speakers_line_misses_the_format(client):
    row = {"document": MEETING, "targets": {"format": "speakers"}}
    result = client.post("/v1/summaries", json=row).json()
    kept = [{"index": index} for index in range(1, len(result["sentences"]))]
    revised = client.post("/v1/revisions", json={"request": row, "result": result, "sentences": kept}).json()
    assert (result["achieved"], revised["achieved"], revised["met"]) == (
        {"format": 0},
        {"format": 1},
        {"format": False},
    )


def test_export_masks_excluded_words(client):
    row = {"document": ARTICLE, "targets": {"exclude": ["Zanzibar"]}}
    body = {"request": row, "result": client.post("/v1/summaries", json=row).json(), "format": "markdown"}
    text = client.post("/v1/exports", json=body).text
    assert ("Zanzibar" in text, "█" * 8 in text) == (False, True)


def test_export_uses_the_options_of_the_recipes_writer():
    with open_client(ctrlkit.load("lead", "writer=docx", "writer.evidence=false")) as client:
        row = {"document": ARTICLE}
        body = {"request": row, "result": client.post("/v1/summaries", json=row).json(), "format": "docx"}
        document = docx.Document(io.BytesIO(client.post("/v1/exports", json=body).content))
    assert [paragraph.text for paragraph in document.paragraphs] == ["text", body["result"]["summary"]]


def test_writer_that_needs_the_search_tree_cannot_be_served():
    with pytest.raises(ctrlkit.UsageError, match="needs the search tree"):
        Service(ctrlkit.load("lead", "writer=html", "writer.source=true"), ServiceConfig(port=0))


def test_stale_or_invalid_revision_is_refused(client):
    result = client.post("/v1/summaries", json=ROW).json()
    reworded = result | {"sentences": [result["sentences"][0] | {"text": "Other text."}, *result["sentences"][1:]]}
    for change, cause in [
        ({"result": reworded}, "pass it unchanged"),
        ({"request": ROW | {"targets": {"length": 9}}}, "other targets"),
        ({"sentences": []}, "one or more"),
        ({"sentences": [{"index": 99}]}, "indices"),
        ({"sentences": [{"index": 0, "text": " "}]}, "is empty"),
        ({"format": "markdwon"}, "Did you mean 'markdown'"),
    ]:
        response = client.post("/v1/exports", json={"request": ROW, "result": result, "format": "markdown"} | change)
        assert (response.status_code, cause in response.text) == (422, True)


@pytest.mark.parametrize(
    ("error", "expected"), [(ZeroDivisionError, "component_error"), (SystemExit, "internal_error")]
)
def test_failing_plugin_gives_status_500_and_the_service_continues(error, expected):
    recipe = ctrlkit.load("lead")

    class Failing(Policy):
        actions, apply = recipe.policy.actions, recipe.policy.apply

        def start(self, tasks):
            if tasks[0].id == "bad":
                raise error
            return recipe.policy.start(tasks)

    with open_client(recipe.changed(policy=Failing())) as client:
        assert get_error(client.post("/v1/summaries", json=ROW | {"id": "bad"})) == (500, expected)
        assert client.post("/v1/summaries", json=ROW).status_code == 200


def test_command_serves_until_interrupted(cli):
    with subprocess.Popen(
        [*COMMAND, "serve", "lead", "--port", "0", "targets.length=1 sentence"], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            url = httpx2.URL(process.stderr.readline().split()[-1])
            response = httpx2.post(url.join("v1/summaries"), json={"document": ARTICLE}, trust_env=False, timeout=60)
            exit_status, _, message = cli("serve", "lead", "--port", url.port)
        finally:
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert response.json()["targets"] == {"length": "1 sentence"}
    assert (exit_status, message.startswith(f"cannot listen on 127.0.0.1, port {url.port}")) == (2, True)
