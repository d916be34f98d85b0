"""The quotes and page numbers of a result's sentences."""

import io

import pytest
from reportlab.pdfgen.canvas import Canvas

import ctrlkit
from ctrlkit import Document, Record, Sentence
from ctrlkit.kinds.result import serialize_sentence
from ctrlkit.toolkit import PageStart
from support import read_rows

EXPECTED_PAGES = {
    "The tank leaks at the seam.": 1,
    "The board met on Monday and agreed that it will replace the tank in spring.": 1,
    "The new tank costs 900 euros.": 2,
    "The fitter comes in April.": 4,
    "The invoice is in the annex.": 1,
}


def build_report():
    canvas = Canvas(file := io.BytesIO())
    canvas.drawString(50, 700, "The tank leaks at the seam. The board met on Monday and agreed that it will")
    canvas.setFont("Helvetica", 8)
    canvas.drawString(50, 120, "The invoice is in the annex.")
    canvas.showPage()
    canvas.drawString(50, 700, "replace the tank in spring. The new tank costs 900 euros.")
    canvas.showPage()
    canvas.showPage()
    canvas.drawString(50, 700, "The fitter comes in April.")
    canvas.save()
    return file.getvalue()


def test_each_sentence_has_the_page_on_which_it_starts(tmp_path):
    (tmp_path / "a.pdf").write_bytes(build_report())
    (result,) = ctrlkit.run("lead", "policy.k=9", input=tmp_path / "a.pdf")
    assert [(s["quotes"], s["pages"]) for s in result.sentences] == [([t], [p]) for t, p in EXPECTED_PAGES.items()]


def test_combined_document_has_the_pages_of_each_member():
    members = (
        Record("first", "One is here. Two is here.", page_starts=(PageStart(0, 1), PageStart(13, 2))),
        Record("text", "Three is here."),
        Record("last", "Four is here.", page_starts=(PageStart(0, 7),)),
    )
    document = ctrlkit.Recipe().document(Record("all", members=members))
    rows = [serialize_sentence(sentence, document) for sentence in document.sentences]
    assert [(row["source"], row["quotes"], row.get("pages")) for row in rows] == [
        ("first", ["One is here."], [1]),
        ("first", ["Two is here."], [2]),
        ("text", ["Three is here."], None),
        ("last", ["Four is here."], [7]),
    ]


def test_quotes_and_pages_follow_the_order_of_spans():
    document = Document("One is\nhere. Two is here.", page_starts=(PageStart(0, 3), PageStart(13, 4)))
    row = serialize_sentence(Sentence("Both are.", (13, 25), spans=((13, 25), (0, 12))), document)
    assert (row["quotes"], row["pages"]) == (["Two is here.", "One is here."], [4, 3])
    assert serialize_sentence(Sentence("No evidence."), document)["quotes"] == []


@pytest.mark.parametrize(
    ("expression", "expected"),
    [("record.document.upper()", [[1], [1], [2], [4], [1]]), ("record.document[28:]", [None] * 4)],
)
def test_pages_survive_a_document_hook_that_keeps_offsets(cli, tmp_path, expression, expected):
    (tmp_path / "a.pdf").write_bytes(build_report())
    (tmp_path / "mine.py").write_text(
        f"import ctrlkit\n@ctrlkit.hookimpl\ndef ctrlkit_document(record):\n    return ctrlkit.Document({expression})\n"
    )
    cli("lead", "policy.k=9", "--plugin", "mine.py", "-i", "a.pdf", "-o", "out.jsonl")
    assert [sentence.get("pages") for sentence in read_rows("out.jsonl")[0]["sentences"]] == expected


def test_digest_contradiction_has_the_quotes_of_both_documents():
    texts = [
        "Repairs cost the city four million euros. The harbour bridge will reopen to cars in March.",
        "The harbour bridge will not reopen to cars in March. A ferry carries commuters across the bay.",
    ]
    item = ctrlkit.summarize(texts, recipe="fast", combine=True, length=45).sentences[-1]
    assert item["quotes"] == [texts[0][42:], texts[1][:52]]
    assert (item["source"], item["spans"]) == ("1", [[42, len(texts[0])]])
    assert item["other_spans"] == [{"source": "2", "span": [0, 52]}]
