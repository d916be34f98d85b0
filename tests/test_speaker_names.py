"""Real names for speaker labels, and files as arguments of `summarize`."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctrlkit
from ctrlkit import DocumentError, Record, UsageError
from ctrlkit.runs.pipeline import compute_fingerprint
from support import ARTICLE, SAMPLES, Scripted, read_rows, write_rows

TURNS = [
    ("SPEAKER_00", "The warehouse lease in Leeds ends next winter."),
    ("SPEAKER_01", "The landlord wants twelve percent more rent."),
    ("SPEAKER_00", "A larger site near York costs about the same."),
    ("SPEAKER_02", "The drivers prefer the shorter northern route."),
]
TRANSCRIPT = "\n".join(f"{label}: {text}" for label, text in TURNS)
NAMES = {"SPEAKER_00": "Ann", "SPEAKER_01": "Bartholomew Featherstonehaugh"}
FAST = ctrlkit.load("fast")


@given(st.dictionaries(st.sampled_from([label for label, _ in TURNS]), st.sampled_from(["Jo", "SPEAKER_01", "N" * 40])))
def test_summary_has_the_names_and_spans_index_the_text_as_read(names):
    result = ctrlkit.summarize(TRANSCRIPT, recipe=FAST, speakers=names, length=100)
    assert [s["text"] for s in result.sentences] == [f"{names.get(label, label)}: “{text}”" for label, text in TURNS]
    assert [TRANSCRIPT[slice(*s["span"])] for s in result.sentences] == [text for _, text in TURNS]
    assert [s["spans"] for s in result.sentences] == [[s["span"]] for s in result.sentences]


def test_policy_that_prompts_with_the_whole_text_sees_only_names():
    backbone = Scripted(lambda request: "The lease ends.")
    ctrlkit.run("one-shot", documents=[TRANSCRIPT], backbone=backbone, speakers=NAMES | {"speaker_02": "Cy"})
    prompt = "".join(message.content for message in backbone.requests[0].messages)
    assert ("Ann: The warehouse" in prompt, "Cy: The drivers" in prompt, "SPEAKER" in prompt) == (True, True, False)


@pytest.mark.parametrize("speaker", ["Ann", "SPEAKER_00", "speaker_02"])
def test_speaker_target_takes_either_name_and_two_labels_merge(speaker):
    names = {"SPEAKER_00": "Ann", "SPEAKER_02": "Ann"}
    result = ctrlkit.summarize(TRANSCRIPT, recipe=FAST, speakers=names, speaker=speaker, length=100)
    assert [s["text"] for s in result.sentences] == [f"Ann: “{text}”" for label, text in TURNS if label in names]


def test_captions_keep_their_times(tmp_path):
    cues = (f"00:0{n}:00.000 --> 00:0{n}:09.000\n<v {label}>{text}" for n, (label, text) in enumerate(TURNS))
    (path := tmp_path / "call.vtt").write_text("WEBVTT\n\n" + "\n\n".join(cues))
    plain, named = (ctrlkit.summarize(path, recipe=FAST, speakers=names, length=100) for names in (None, NAMES))
    assert [(s["time"], s["span"]) for s in named.sentences] == [(s["time"], s["span"]) for s in plain.sentences]
    assert (len(named.sentences), named.summary[:4]) == (4, "Ann:")


def test_row_in_a_file_has_its_own_names(tmp_path):
    rows = [{"document": TRANSCRIPT, "speakers": speakers} for speakers in (NAMES, '{"SPEAKER_00": "Di"}', 3)]
    path = write_rows(tmp_path / "in.jsonl", rows)
    results = ctrlkit.run("fast", input=path, speakers={"SPEAKER_00": "Eve"}, targets={"length": 100})
    assert [result.summary.partition(":")[0] for result in results] == ["Ann", "Di", "Eve"]


def test_each_member_of_a_combined_summary_has_its_own_names():
    other = "SPEAKER_00: The audit found three unpaid invoices.\nSPEAKER_01: Finance pays them on Friday morning.\n" * 2
    rows = [
        {"id": "a", "document": TRANSCRIPT, "speakers": NAMES},
        {"id": "b", "document": other, "speakers": {"SPEAKER_00": "Di"}},
    ]
    (result,) = ctrlkit.run("fast", "policy.forms=[]", documents=rows, combine=True, targets={"length": 100})
    texts = {"a": TRANSCRIPT, "b": other}
    cited = {texts[s["source"]][slice(*s["span"])]: s["text"].partition(":")[0] for s in result.sentences}
    assert (cited[TURNS[0][1]], cited["The audit found three unpaid invoices."]) == ("Ann", "Di")


def test_unknown_label_is_an_error_unless_it_is_the_recipes_and_there_are_many_documents(cli):
    expected = "'SPEAKER_07' does not speak in this document. Its speakers are: SPEAKER_00, SPEAKER_01, SPEAKER_02"
    with pytest.raises(DocumentError, match=expected):
        ctrlkit.summarize(TRANSCRIPT, recipe=FAST, speakers={"SPEAKER_07": "Ann"})
    Path("call.txt").write_text(TRANSCRIPT)
    status, _, message = cli("fast", "-i", "call.txt", "speakers={SPEAKER_07: Ann}")
    assert (status, expected in message) == (1, True)
    rows = [TRANSCRIPT, ARTICLE, {"document": TRANSCRIPT, "speakers": {"SPEAKER_07": "Ann"}}]
    results = ctrlkit.run("lead", documents=rows, speakers={"SPEAKER_09": "Ann"})
    assert [result.error for result in results] == [None, None, f"speakers: {expected}"]
    assert "No label in `speakers` matches" in results[0].notes[0]


@pytest.mark.parametrize("speakers", ["Ann", ["Ann"], {"SPEAKER_00": " "}, {"SPEAKER_00": ["Ann"]}])
def test_invalid_names_are_explained(speakers):
    with pytest.raises(ctrlkit.CtrlkitError, match="speakers"):
        ctrlkit.summarize(TRANSCRIPT, recipe=FAST, speakers=speakers)
    with pytest.raises(UsageError, match="speakers"):
        ctrlkit.load("fast", speakers=speakers)
    assert "speakers" in ctrlkit.run(FAST, documents=[{"document": TRANSCRIPT, "speakers": speakers}])[0].error


def test_changed_names_block_resuming_and_a_row_without_them_keeps_its_fingerprint(tmp_path):
    stored = read_rows(Path(__file__).parent / "format1/fast.jsonl")[0]
    assert compute_fingerprint(Record("a", ARTICLE)) == stored["fingerprint"]

    def run_rows(row_names, recipe_names):
        rows = [{"document": TRANSCRIPT, "speakers": row_names}]
        return ctrlkit.run("lead", documents=rows, speakers=recipe_names, output=tmp_path / "out.jsonl")

    assert run_rows(NAMES, NAMES) == run_rows(NAMES, NAMES)
    with pytest.raises(UsageError, match="has changed since"):
        run_rows({"SPEAKER_00": "Eve"}, NAMES)
    with pytest.raises(UsageError, match=r"other settings \(speakers.SPEAKER_01\)"):
        run_rows(NAMES, {"SPEAKER_00": "Ann"})


@pytest.mark.parametrize(
    "name", ["report.pdf", "Q3 board report.DOCX\n", "~/notes", "C:\\calls\\a.log", "data.jsonl.gz", "报告.pdf"]
)
def test_file_name_as_text_is_an_error_that_names_input(name):
    with pytest.raises(UsageError, match="input="):
        ctrlkit.summarize(name, recipe="lead")
    assert "input=" in ctrlkit.run("lead", documents=[name])[0].error


@pytest.mark.parametrize("text", ["Sales rose 3.5%.", "今天/明天都会下雨。", "The plan is in report.pdf."])
def test_short_text_is_not_taken_for_a_file_name(text):
    assert ctrlkit.summarize(text, recipe="lead").summary == text


def test_path_is_read(tmp_path):
    result = ctrlkit.summarize(SAMPLES / "article.txt", recipe=FAST, length=30)
    assert (result.id, result.summary) == ("article.txt", ctrlkit.summarize(ARTICLE, recipe=FAST, length=30).summary)
    combined = ctrlkit.summarize(
        [SAMPLES / "article.txt", TRANSCRIPT], recipe=ctrlkit.load("fast", "policy.forms=[]"), combine=True, length=400
    )
    assert {sentence["source"] for sentence in combined.sentences} == {"article.txt", "2"}
    with pytest.raises(UsageError, match="no such file"):
        ctrlkit.summarize(tmp_path / "missing.txt", recipe=FAST)
    with pytest.raises(UsageError, match="holds several documents"):
        ctrlkit.summarize(write_rows(tmp_path / "in.jsonl", [{"document": ARTICLE}] * 2), recipe=FAST)
