"""Each file format, its encodings and its errors, and the resolution of inputs."""

import gzip
import io
import json
import sys
import textwrap
import zipfile

import docx
import openpyxl
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Paragraph, SimpleDocTemplate, Spacer

import ctrlkit
from ctrlkit.base import files
from reading import list_speaker_sentences, read_file
from support import ARTICLE, read_rows, write_rows

TEXT = "The café’s roof cost €5,000; it leaks, again. “Fix it,” they said."
PARAGRAPHS = ARTICLE.strip().split("\n\n")


@pytest.fixture
def read_input(tmp_path):
    def read_records(name, content=None, *overrides):
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(ctrlkit.read(ctrlkit.load("lead", *overrides, input=tmp_path / name)))

    return read_records


EXPECTED_SENTENCES = list_speaker_sentences(ctrlkit.Record("", ARTICLE))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", TEXT),
        ("a.md", f"---\ntitle: x\n---\n{TEXT.replace('roof', '**roof**')}\n\n```\ncode()\n```\n"),
        ("a.html", f"<nav>Home</nav><script>x()</script><p>{TEXT.replace('roof', '<b>roof</b>')}</p>"),
        ("a.jsonl", "\n" + json.dumps({"text": TEXT}, ensure_ascii=False) + "\n\n"),
        ("a.json", json.dumps({"data": [{"article": TEXT}]}, ensure_ascii=False, indent=1)),
        ("a.csv", f'Exported on Monday, by hand\n\n ID ; Document \n;\n1;"{TEXT}"\n'),
        ("a.csv", f'id,document\n1,"{TEXT}"\n\n'),
        ("a.tsv", f"id\ttext\n1\t{TEXT}\n"),
    ],
)
def test_encoding_line_endings_and_gzip_do_not_change_the_text(read_input, name, content, encoding):
    data = content.replace("\n", "\r\n").encode(encoding)
    assert [
        record.document.strip() for record in read_input(name, data) + read_input(f"{name}.gz", gzip.compress(data))
    ] == [
        TEXT,
        TEXT,
    ]


def test_pdf_gives_its_sentences_without_page_numbers(read_input, tmp_path):
    story = [
        part for text in PARAGRAPHS * 4 for part in (Paragraph(text, getSampleStyleSheet()["Normal"]), Spacer(1, 14))
    ]
    page_number_callbacks = {
        "onFirstPage": lambda page, _: page.drawString(300, 30, "1"),
        "onLaterPages": lambda page, _: page.drawString(300, 30, "2"),
    }
    SimpleDocTemplate(str(tmp_path / "a.pdf")).build(story, **page_number_callbacks)
    assert list_speaker_sentences(read_input("a.pdf")[0]) == EXPECTED_SENTENCES * 4


def build_pdf(*pages, **options):
    canvas = Canvas(file := io.BytesIO(), **options)
    for text in pages:
        canvas.drawString(50, 500, text) if text else canvas.rect(50, 50, 100, 100)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def test_pdf_page_without_text_is_listed_in_notes(read_input, tmp_path):
    read_input("a.pdf", build_pdf("The roof leaks.", ""))
    assert ctrlkit.run("lead", input=tmp_path / "a.pdf")[0].notes[0].endswith("them: 2.")


def test_docx_gives_paragraphs_and_layout_tables(read_input, tmp_path):
    document = docx.Document()
    for text in PARAGRAPHS[:-1]:
        document.add_paragraph(text)
    document.add_table(1, 1).cell(0, 0).text = PARAGRAPHS[-1]
    document.save(tmp_path / "a.docx")
    assert list_speaker_sentences(read_input("a.docx")[0]) == EXPECTED_SENTENCES


def test_xlsx_title_is_skipped_and_target_columns_are_read(read_input, tmp_path):
    workbook = openpyxl.Workbook()
    sheet = workbook.create_sheet("Data")
    for row in (["Requests"], [], ["ID", "Text", "Length", "Target topic"], [7, TEXT, 0.1, "roof"], [], [8, TEXT, 20]):
        sheet.append(row)
    sheet["C4"].number_format = "0%"
    workbook.save(tmp_path / "a.xlsx")
    assert [(record.id, record.document, record.targets) for record in read_input("a.xlsx")] == [
        ("7", TEXT, {"length": "10%", "topic": "roof"}),
        ("8", TEXT, {"length": 20}),
    ]


def test_parquet_and_dataset_readers_give_equal_records(read_input, tmp_path):
    pyarrow.parquet.write_table(
        pyarrow.table({"article": [TEXT], "highlights": ["It leaks."]}), tmp_path / "train.parquet"
    )
    streamed = ctrlkit.read(ctrlkit.load("lead", reader={"name": "dataset", "path": str(tmp_path), "split": "train"}))
    assert read_input("train.parquet") == list(streamed) == [ctrlkit.Record("1", TEXT, "It leaks.")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "teams.vtt",
            "WEBVTT\n\na/1-0\n00:00:01.000 --> 00:00:02.000\n<v Lee, Ann>The roof</v>\n\na/1-1\n0:0:2.0 --> "
            "0:0:4.0\n<v Lee, Ann>leaks\nbadly.</v>\n\n00:00:05.000 --> 00:00:06.000\n<v Bo>Call R&amp;D.</v>",
        ),
        (
            "zoom.vtt",
            "WEBVTT\n\n1\n00:00:01.000 --> 00:00:02.000\nLee, Ann: The roof\n\n2\n00:00:02.000 --> "
            "00:00:04.000\nLee, Ann: leaks badly.\n\n3\n00:00:05.000 --> 00:00:06.000\nBo: Call R&D.\n",
        ),
        (
            "a.srt",
            "1\n00:00:01,000 --> 00:00:02,000\nLee, Ann: The roof\n\n2\n00:00:02,000 --> 00:00:04,000\n<i>leaks</i> "
            "badly.\n\n3\n00:00:05,000 --> 00:00:06,000\nBo: Call R&D.\n",
        ),
    ],
)
def test_captions_keep_speakers_and_times(read_input, tmp_path, name, content):
    assert list_speaker_sentences(read_input(name, content)[0]) == [
        ("Lee, Ann", "The roof leaks badly."),
        ("Bo", "Call R&D."),
    ]
    assert ctrlkit.run("lead", input=tmp_path / name)[0].sentences[0]["time"] == ["00:00:01.000", "00:00:04.000"]


def test_macsum_dialogsum_and_story_files_give_references_and_targets(read_input):
    macsum = [
        {
            "source": ["Ann : Hi .", "Bo : Yo ."],
            "references": [{"summary": "They greet.", "control_attribute": {"topic": "hello", "speaker": "Ann , Cy"}}],
        }
    ]
    reference_targets = dict.fromkeys(["length", "extractiveness", "specificity"], "reference")
    assert (
        read_input("m.json", json.dumps(macsum), "reader=macsum")
        == read_input("m.json")
        == [
            ctrlkit.Record(
                "0-0",
                "Ann : Hi .\nBo : Yo .",
                "They greet.",
                reference_targets | {"topic": "hello", "speaker": ["Ann"]},
            )
        ]
    )
    test_row = {
        "fname": "t",
        "dialogue": "A: Hi.",
        "summary1": "One.",
        "topic1": "x",
        "summary2": "Two.",
        "topic2": "y",
    }
    assert [
        (record.id, record.reference, record.targets["topic"])
        for record in read_input("d.jsonl", json.dumps(test_row), "reader=dialogsum")
    ] == [("t-1", "One.", "x"), ("t-2", "Two.", "y")]
    assert read_input("a.story", "It rained.\n\n@highlight\n\nRain\n\n@highlight\n\nWet") == [
        ctrlkit.Record("a", "It rained.", "Rain\nWet")
    ]


def test_columns_can_be_mapped(read_input):
    (record,) = read_input(
        "a.csv",
        "key,story,n\nk,It rained.,5\n",
        "reader={name: csv, columns: {id: key, document: story, targets: {length: n}}}",
    )
    assert record == ctrlkit.Record("k", "It rained.", None, {"length": "5"})


def build_zip(byte_count):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", b" " * byte_count)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"", "empty"),
        ("a.jsonl", b"\n", "empty"),
        ("a.txt", b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR", "binary"),
        ("a.xyz", b"text", "no reader"),
        ("a.pdf", build_pdf(""), "run OCR"),
        ("a.pdf", build_pdf("Secret.", encrypt="word"), "password"),
        ("a.pdf", b"not one", "not a PDF"),
        ("a.docx", b"\xd0\xcf\x11\xe0rest", "password"),
        ("a.docx", build_zip(20_000), "unpacks to more"),
        ("a.parquet", b"nope", "not a readable Parquet"),
        ("a.txt.gz", gzip.compress(b"a" * 20_000), "larger than the limit"),
        ("a.txt.gz", gzip.compress(TEXT.encode())[:-9], "cannot read"),
        ("a.json", b"[" * 9000, "nested too deep"),
        ("a.jsonl", b'{"document": "a", "document": "b"}', "given twice"),
        ("a.jsonl", b'{"text": "a", "article": "b"}', "could each be"),
        ("a.jsonl", b'[\n{"document": "a"}\n]', "JSON array"),
        ("a.jsonl", b'{"document": 5}', "must be text"),
        ("a.csv", b"a,b\n1,2", "no 'document' column"),
        ("a.csv", b"id,document\n1,one, two", "more cells"),
        ("a.csv", b'id,document\n1,"one\n2,two', "quote is not closed"),
        ("a.srt", b"1\n00:00:01,000 --> 00:00:02,000\nHi.\n\n2\n00:03 -> 00:04\nLost.\n", "malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_gives_an_error_with_the_cause(read_input, monkeypatch, name, content, message):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10_000)
    monkeypatch.setattr("ctrlkit_plugins.readers.archives.MAX_UNPACKED_BYTES", 10_000)
    assert message in " ".join(record.error or "" for record in read_input(name, content))


def test_missing_extra_error_has_the_install_command(read_input, monkeypatch):
    monkeypatch.setitem(sys.modules, "lxml", None)
    with pytest.raises(ctrlkit.UsageError, match=r'pip install "\.\[files\]"'):
        read_input("a.docx", b"x")


def test_invalid_row_does_not_fail_other_rows(cli, tmp_path):
    (tmp_path / "in.jsonl").write_text(
        '{"id": 1, "document": "Fine."}\n{oops\n{"id": 3, "document": " "}\n{"id": 4, "document": "Good \\ud800."}'
    )
    assert cli("lead", "-i", "in.jsonl", "-o", "out.jsonl")[0] == 1
    assert [sorted(row) == ["error", "id"] for row in read_rows("out.jsonl")] == [False, True, True, False]


def test_duplicate_id_stops_the_run_before_any_output(cli, tmp_path):
    write_rows("in.jsonl", [{"id": 1, "document": "One."}, {"id": "1", "document": "Two."}])
    status, _, message = cli("lead", "-i", "in.jsonl", "-o", "out.jsonl")
    assert (status, "duplicate id '1'" in message, (tmp_path / "out.jsonl").exists()) == (2, True, False)


def test_directory_glob_and_stdin_inputs_are_resolved(cli, tmp_path, monkeypatch):
    (tmp_path / "in [1]/sub").mkdir(parents=True)
    for name in ("a.txt", "sub/a.txt", "sub/b.md", ".hidden"):
        (tmp_path / "in [1]" / name).write_text("It rained.")
    for _ in range(2):
        assert cli("lead", "-i", "in [1]", "-o", "in [1]/out.jsonl")[0] == 0
    assert [row["id"] for row in read_rows("in [1]/out.jsonl")] == ["a.txt", "sub/a.txt", "sub/b.md"]
    assert cli("lead", "-i", "*/**/*.md")[1] == "It rained.\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(textwrap.fill(PARAGRAPHS[0], 60).encode("utf-16"))))
    assert cli("lead", "-i", "-")[1] == PARAGRAPHS[0] + "\n"
    assert "Did you mean 'a.txt'" in cli("lead", "-i", "in [1]/a.text")[2]


def read_documents_or_errors(tmp_path, name, content):
    return [record.error or record.document for record in read_file(tmp_path, name, content)]


@given(
    st.lists(
        st.sampled_from(['"Open, he said.', 'A 12" pipe.', '"Big" ovens.', "Plain text.", 'Ends in 5"']),
        min_size=1,
        max_size=6,
    )
)
def test_stray_quotes_never_merge_or_drop_rows(tmp_path_factory, texts):
    documents = read_documents_or_errors(
        tmp_path_factory.mktemp("rows"),
        "a.tsv",
        "id\ttext\n" + "".join(f"r{index}\t{text}\n" for index, text in enumerate(texts)),
    )
    assert len(documents) == len(texts)
    assert all(
        actual == text or (text.startswith('"') and "not closed" in actual)
        for actual, text in zip(documents, texts, strict=True)
    )


def test_multiline_cell_and_decimal_comma_are_parsed(tmp_path):
    assert read_documents_or_errors(tmp_path, "a.csv", 'id,text\n1,"Well, it costs\n90,000 euros\nYes, really."\n') == [
        "Well, it costs\n90,000 euros\nYes, really."
    ]
    (tmp_path / "b.csv").write_text("text;specificity;length\nIt rained.;7,5;1,000")
    assert next(ctrlkit.read(ctrlkit.load("lead", input=tmp_path / "b.csv"))).targets == {
        "specificity": "7.5",
        "length": "1,000",
    }


def test_line_past_the_length_limit_fails_only_its_row(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "ENCODING_SAMPLE_BYTES", 10)
    monkeypatch.setattr(files, "MAX_LINE_CHARACTERS", 30)
    documents = read_documents_or_errors(
        tmp_path, "a.jsonl", f'{{"text": "One."}}\n{{"text": "{"x" * 99}"}}\n{{"text": "Three."}}\n'
    )
    assert (documents[0], "longer than the limit" in documents[1], documents[2]) == ("One.", True, "Three.")
