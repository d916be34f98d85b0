"""Which source text an output contains, and the escaping of markup and control characters."""

import csv
import json
from pathlib import Path

import docx
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import ctrlkit
from ctrlkit import Draft, Policy, Result, Sentence
from ctrlkit.base.console import escape_markdown
from ctrlkit.runs.redaction import Redactor
from support import ARTICLE, SAMPLES, build_task, read_rows, write_rows

DOCUMENT = "The merger with Acme Corp closes soon. Staff keep their jobs. Acme\ncorps pay the fees."
MARKUP = "The tag <script>alert(1)</script> was seen. The image ![i](x.png) was in the *old* mail. R&D cost $5 in all."
CONTROL_CHARACTERS = "Red \x1b[31mtext\x1b[0m and \x1b]52;c;QQ==\x07 clip \x9b2J here. Bidi \u202eevil\u2066 text."


class Paraphrase(Policy):
    """Writes one item without the excluded name, and cites the sentence that has it."""

    def start(self, tasks):
        text = "The merger closes soon."
        return [Draft(t, (Sentence(text, t.document.sentences[0].span, is_item=True, section="Deal"),)) for t in tasks]

    def actions(self, drafts):
        return [{} for _ in drafts]

    def apply(self, moves):
        return []


def test_report_and_stored_rows_contain_only_cited_sentences(cli):
    cli("fast", "-i", SAMPLES / "article.txt", "-o", "report.html", "targets.length=30")
    (row,) = read_rows("report.html.rows.jsonl")
    page = BeautifulSoup(Path("report.html").read_text(), "html.parser")
    cited = [quote for sentence in row["sentences"] for quote in sentence["quotes"]]
    assert [quote.text for quote in page.select("blockquote")] == cited
    uncited = [text for text in ctrlkit.sentences(ARTICLE) if text not in cited]
    assert len(uncited) > 5
    assert [text for text in uncited if text in page.text or text in str(row)] == []
    cli("fast", "-i", SAMPLES / "article.txt", "-o", "report.html", "targets.length=30", "writer.source=true")
    assert "stored without its source" in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("out.html", ["writer.source=true"]),
        *((f"out.{suffix}", []) for suffix in ("html", "md", "csv", "json", "docx")),
    ],
)
def test_excluded_words_are_masked_in_output_and_stored_rows(tmp_path, name, overrides):
    settings = {"policy": Paraphrase(), "targets": {"exclude": "Acme Corp"}, "output": tmp_path / name}
    (result,) = ctrlkit.run("lead", *overrides, documents=[DOCUMENT], **settings)
    assert result.sentences[0]["quotes"] == ["The merger with █████████ closes soon."]
    for path in (tmp_path / name, tmp_path / f"{name}.rows.jsonl"):
        text = docx.Document(path).element.xml if path.suffix == ".docx" else path.read_text("utf-8")
        assert ("acme" in text.casefold(), "█████████ closes" in text) == (False, True)


@given(st.lists(st.sampled_from(["Acme", "acme's", "red", "fox", "foxes", "the", "北京", "北"]), max_size=130))
def test_redaction_masks_exactly_the_excluded_phrases(tokens):
    redactor, text = Redactor(EXCLUDING_TASK), " ".join(tokens)
    result = Result("a", sentences=[{"evidence": text}])
    redactor.redact_result(result, include_targets=False)
    expected = text
    for phrase in ("red foxes", "red fox", "Acme", "acme's", "北京"):
        expected = expected.replace(phrase, "█" * len(phrase))
    assert result.sentences[0]["evidence"] == expected


EXCLUDING_TASK = build_task(exclude=["acme", "red fox", "北京"], length="at most 3", format="headline")


def test_report_renders_sections_and_no_achieved_value_for_format(tmp_path):
    settings = {"policy": Paraphrase(), "targets": {"format": "bullets"}, "output": tmp_path / "out.html"}
    ctrlkit.run("lead", "writer.source=true", documents=[DOCUMENT], **settings)
    page = BeautifulSoup((tmp_path / "out.html").read_text("utf-8"), "html.parser")
    assert [cell.text for cell in page.select("td")] == ["format", "bullets", "", "met"]
    assert ([heading.text for heading in page.select("h4")], "##" in page.body.text) == (["Deal", "Deal"], False)
    assert not page.select_one("details.tree").has_attr("open")


def test_markdown_summary_escapes_markup_and_nothing_else():
    result = ctrlkit.summarize(MARKUP, recipe="lead", format="bullets")
    page = BeautifulSoup(MarkdownIt().render(result.summary), "html.parser")
    assert [item.text for item in page.select("li")] == ctrlkit.sentences(MARKUP)
    assert {tag.name for tag in page.find_all()} == {"ul", "li"}
    assert result.summary.endswith("\n- R&D cost $5 in all.")
    assert ctrlkit.summarize(MARKUP, recipe="lead").summary == MARKUP


@given(
    st.text(alphabet="ab1 .:/w\\`*_[]()<>{}|&#~$-+=!", min_size=1).map(lambda text: " ".join(text.split())).filter(bool)
)
def test_escaped_markdown_renders_as_its_text(text):
    (_, inline, _) = MarkdownIt().enable(["strikethrough", "table"]).parse(escape_markdown(text))
    assert [(child.type, child.content) for child in inline.children] == [("text", text)]


@pytest.mark.parametrize("name", ["out.md", "out.csv", "out.html", "out.txt", "out.json", None])
def test_outputs_contain_no_control_characters(cli, name):
    write_rows("in.jsonl", [{"id": "\x1b=1+1", "document": CONTROL_CHARACTERS}, {"id": "\x1b]0;t\x07", "document": ""}])
    _, stdout, stderr = cli("lead", "-i", "in.jsonl", *(["-o", name] if name else []))
    text = stdout + stderr + (Path(name).read_text("utf-8") if name else "")
    assert ("evil" in text, set(text) & set("\x1b\x07\x9b\u202e\u2066")) == (True, set())
    if name == "out.csv":
        assert list(csv.reader(Path(name).read_text("utf-8").splitlines()))[1][0] == "' =1+1"


def test_jsonl_on_stdout_preserves_control_characters_as_escapes(cli):
    write_rows("in.jsonl", [{"id": "a\u202e\x1b", "document": ARTICLE}])
    assert json.loads(cli("lead", "-i", "in.jsonl", "writer=jsonl")[1])["id"] == "a\u202e\x1b"
