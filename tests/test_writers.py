"""The Word, plain text and JSON writers, and the layout that all writers share."""

import csv
import io
import json
from pathlib import Path

import docx
import pytest
from bs4 import BeautifulSoup
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ctrlkit import Result
from ctrlkit.toolkit import remove_control_characters
from ctrlkit_plugins.writers.report import Html
from ctrlkit_plugins.writers.tables import Csv, Json
from ctrlkit_plugins.writers.text import Markdown, Text
from ctrlkit_plugins.writers.word import Docx
from support import build_numbered_rows, read_rows, write_rows


def build_sentence(text, *quotes, **fields):
    spans = [[0, len(quote)] for quote in quotes]
    return {"text": text, "span": spans[0] if spans else None, "spans": spans, "quotes": list(quotes), **fields}


MINUTES = Result(
    "call.vtt",
    targets={"length": 12, "instructions": "be brief"},
    achieved={"length": 15, "instructions": None},
    met={"length": False, "instructions": None},
    usage={"generations": 0, "seconds": 1},
    notes=["One item did not fit."],
    sentences=[
        build_sentence("The team met.", "We are all here.", "Let us start.", section="Summary", pages=[1, 2]),
        build_sentence("It was short.", section="Summary"),
        build_sentence("Two tasks remain.", section="Tasks"),
        build_sentence(
            "Ann books it.", "I will book it.", section="Tasks", item=True, time=["00:01:05.000", "00:01:09.000"]
        ),
        build_sentence("Bob pays.", "I pay.", section="Tasks", item=True, edited=True),
    ],
)


def render_bytes(writer, *results):
    file = io.TextIOWrapper(buffer := io.BytesIO(), "utf-8", "replace", newline="")
    writer.write(iter(results), file)
    file.flush()
    return buffer.getvalue()


def render_docx(*results, **options):
    return docx.Document(io.BytesIO(render_bytes(Docx(**options), *results)))


def get_table_cells(table):
    return [[cell.text for cell in row.cells] for row in table.rows]


def test_docx_uses_heading_and_list_styles_and_links_evidence():
    document = render_docx(MINUTES)
    assert [(paragraph.style.name, paragraph.text) for paragraph in document.paragraphs] == [
        ("Heading 1", "call.vtt"),
        ("Heading 2", "Summary"),
        ("Normal", "The team met.[1] It was short."),
        ("Heading 2", "Tasks"),
        ("Normal", "Two tasks remain."),
        ("List Bullet", "Ann books it.[4]"),
        ("List Bullet", "Bob pays.[5, edited]"),
        ("Heading 2", "Evidence"),
        ("Heading 2", "Targets"),
        ("Heading 2", "Notes"),
        ("List Bullet", "One item did not fit."),
    ]
    evidence, targets = map(get_table_cells, document.tables)
    assert evidence[1:] == [
        ["1", "We are all here.\nLet us start.", "p. 1; p. 2"],
        ["4", "I will book it.", "00:01:05"],
        ["5", "I pay.", ""],
    ]
    assert targets[1:] == [["length", "12", "15", "not met"], ["instructions", "be brief", "unmeasured", ""]]
    anchors = document.element.xpath(".//w:hyperlink/@w:anchor")
    assert anchors == document.element.xpath(".//w:bookmarkStart/@w:name") and len(set(anchors)) == 3
    assert (document.core_properties.title, document.core_properties.author) == ("call.vtt", "")


def test_docx_without_evidence_has_no_source_text():
    document = render_docx(MINUTES, evidence=False)
    assert document.paragraphs[2].text == "The team met. It was short."
    assert "We are all here." not in document.element.xml


@pytest.mark.parametrize(
    ("text", "targets", "attribute", "expected_tag", "expected_rtl"),
    [
        ("Der Stadtrat hat den Haushalt für die neue Bibliothek beschlossen.", {}, "val", "de-DE", False),
        ("Budget OK.", {"language": "French"}, "val", "fr-FR", False),
        ("市议会批准了新图书馆的预算。", {}, "eastAsia", "zh-CN", False),
        ("מועצת העיר אישרה את התקציב לספרייה החדשה.", {}, "bidi", "he-IL", True),
    ],
)
def test_docx_sets_language_and_direction(text, targets, attribute, expected_tag, expected_rtl):
    outcomes = dict.fromkeys(targets, True)
    quote = "The council has approved the budget for the library."
    result = Result("a", text, targets, dict.fromkeys(targets, 0), outcomes, [build_sentence(text, quote)])
    document = render_docx(result)
    summary, evidence = document.paragraphs[1]._p, document.tables[0].cell(1, 1)._tc
    assert summary.xpath(f"./w:r/w:rPr/w:lang/@w:{attribute}") == [expected_tag]
    assert (bool(summary.xpath("./w:pPr/w:bidi")), bool(summary.xpath(".//w:rtl"))) == (expected_rtl, expected_rtl)
    assert (evidence.xpath(".//w:lang/@w:val"), evidence.xpath(".//w:bidi")) == (["en-US"], [])


def test_docx_right_to_left_paragraph_may_start_with_a_latin_name():
    paragraph = render_docx(Result("a", sentences=[build_sentence("Acme 2 أعلنت عن أرباح قياسية.")])).paragraphs[1]
    assert paragraph._p.xpath("./w:pPr/w:bidi")
    assert [(run.text, run.font.rtl) for run in paragraph.runs] == [("Acme 2", None), (" أعلنت عن أرباح قياسية.", True)]


@settings(max_examples=10)
@given(st.text('aא<&"]> \x00\x1b\u202e😀', min_size=1))
@example("<w:p>" * 60)
def test_docx_keeps_markup_as_text(text):
    document = render_docx(Result(text, sentences=[build_sentence(f"{text}\ud800\uffff")]))
    expected = remove_control_characters(text)
    assert [paragraph.text for paragraph in document.paragraphs] == [expected, f"{expected}\ufffd\ufffd"]


@pytest.mark.parametrize("flags", [(), ("--check",)])
def test_docx_on_standard_output_is_a_usage_error(cli, flags):
    status, stdout, stderr = cli("lead", "-i", write_rows("in.jsonl", build_numbered_rows(1)), "writer=docx", *flags)
    assert (status, stdout, "pass --output" in stderr) == (2, "", True)


def test_markdown_lists_every_quote_of_a_sentence_with_its_page():
    sentence = build_sentence("Both.", "One.", "Two.", evidence="One.", pages=[None, 3])
    assert "- Both. ← “One.”; “Two.” (p. 3)\n" in render_bytes(Markdown(), Result("a", sentences=[sentence])).decode()


def test_text_has_titles_only_for_several_results():
    expected = (
        "Summary\n-------\n\nThe team met. It was short.\n\n"
        "Tasks\n-----\n\nTwo tasks remain.\n\n- Ann books it. (00:01:05)\n- Bob pays.\n"
    )
    assert render_bytes(Text(), MINUTES).decode() == expected
    assert render_bytes(Text(), MINUTES, Result("b", error="empty")).decode() == (
        f"call.vtt\n========\n\n{expected}\n\nb\n=\n\nFailed: empty\n"
    )


def test_json_is_an_array_of_rows_without_the_source():
    detailed = Result("a", "A.", detail={"document": "Private."})
    rows = json.loads(render_bytes(Json(), MINUTES, detailed, Result("b", error="empty")))
    assert rows == [MINUTES.row(), Result("a", "A.").row(), {"id": "b", "error": "empty"}]
    assert json.loads(render_bytes(Json())) == []


def test_section_with_prose_and_a_list_has_one_heading_and_one_cell():
    assert render_bytes(Markdown(), MINUTES).decode().count("### Tasks") == 1
    page = BeautifulSoup(render_bytes(Html(), MINUTES), "html.parser")
    assert [heading.text for heading in page.select("h4")] == ["Summary", "Tasks"]
    (row,) = csv.DictReader(io.StringIO(render_bytes(Csv(), MINUTES).decode("utf-8-sig")))
    assert row["section: Tasks"] == "Two tasks remain.\nAnn books it.\nBob pays."


def test_evidence_from_a_second_document_is_labelled_and_highlighted():
    other_spans = [{"source": "b.pdf", "span": [5, 9]}]
    sentence = build_sentence("Both.", "One.", "Two.", source="a.txt", other_spans=other_spans, pages=[None, 3])
    tree = {"nodes": [], "size": 0}
    detail = {"document": "One.\n\nSkip Two.", "offsets": {"a.txt": 0, "b.pdf": 6}, "tree": tree}
    result = Result("all", sentences=[sentence | {"spans": [[0, 4]]}], detail=detail, usage=MINUTES.usage)
    assert get_table_cells(render_docx(result).tables[0])[1] == ["1", "One.\nTwo.", "a.txt; b.pdf, p. 3"]
    pages = [BeautifulSoup(render_bytes(Html(source), result), "html.parser") for source in (False, True)]
    assert [quote.text for quote in pages[0].select("blockquote")] == ["One.", "Two. b.pdf, p. 3"]
    assert [mark.text for mark in pages[1].select("mark")] == ["One.", "Two."]


@pytest.mark.parametrize("name", ["out.docx", "out.txt", "out.json"])
def test_resume_renders_all_rows_and_never_overwrites_an_edited_output(cli, name):
    rows, output = build_numbered_rows(3), Path(name)
    arguments = ("lead", "-i", write_rows("in.jsonl", [*rows[:2], rows[2] | {"document": ""}]), "-o", name)
    assert cli(*arguments)[0] == 1
    write_rows("in.jsonl", rows)
    assert "3 summarized (2 by an earlier run)" in cli(*arguments)[2]
    writer = {".docx": Docx, ".txt": Text, ".json": Json}[output.suffix]()
    assert output.read_bytes() == render_bytes(writer, *(Result(**row) for row in read_rows(f"{name}.rows.jsonl")))
    output.write_bytes(edited := output.read_bytes() + b" ")
    status, _, stderr = cli(*arguments)
    assert (status, "has been edited" in stderr, output.read_bytes()) == (2, True, edited)
