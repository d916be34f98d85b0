"""Hidden text and structure in web pages, Word files and PDFs."""

import io

import docx
import pytest
from docx.enum.style import WD_STYLE_TYPE
from reportlab.pdfgen.canvas import Canvas

from ctrlkit_plugins.text.evidence import render_excerpt
from support import ARTICLE


def list_blocks(document):
    return [(block.kind, document.text[slice(*block.span)]) for block in document.blocks]


@pytest.mark.parametrize(
    "hidden",
    [
        "<span class='gone'>a lie</span>",
        "<span style='COLOR:red; Display : None !important'>a lie</span>",
        "<span style='visibility:hidden'>a lie</span>",
        "<span style='text-decoration: line-through red'>a lie</span>",
        "<span style='font-size:0px'>a lie</span>",
        "<span class='sr-only'>a lie</span>",
        "<strike>a <del>big</del> lie</strike>",
        "<sup><a href='#n'>1</a></sup>",
    ],
)
def test_html_reader_omits_hidden_text(parse_file, hidden):
    style = (
        "<style>.gone, .tab{display:none} .tab.open{display:block} p::after{display:none} a:b:c({display:none}</style>"
    )
    assert (
        parse_file("a.html", f"{style}<p class='tab open'>It costs 40{hidden} euros a m<sup>2</sup>.").text
        == "It costs 40 euros a m²."
    )


def test_html_reader_extracts_article_blocks(parse_file):
    page = f"""<div class=cookie-bar>We use cookies.</div><header><a href=/>Home</a></header><div><article><h1>Oven</h1>
    <ul><li><a href=#a>Costs</a></ul><p>{ARTICLE[:146]}<h2>Costs</h2><p>The board refused:<ol><li>A grill.<li>A fryer.</ol>
    <table><tr><th>Year<th>Cost<tr><td>2025<td><p>40</table><div class=share>Share this</div></article>
    <div><p>Ten more stories that you must read.</div></div>"""
    assert list_blocks(parse_file("a.html", page))[2:] == [
        ("heading", "Costs"),
        ("paragraph", "The board refused:"),
        ("item", "A grill."),
        ("item", "A fryer."),
        ("row", "Year | Cost"),
        ("row", "2025 | 40"),
    ]
    assert (
        render_excerpt(parse_file("a.html", page), [5, 7])
        == "# Oven\n\n## Costs\nThe board refused:\n[...]\n- A fryer.\n| Year | Cost\n| 2025 | 40"
    )


def test_docx_reader_applies_hidden_and_structural_styles(parse_file):
    document = docx.Document()
    document.styles.add_style("Private", WD_STYLE_TYPE.CHARACTER).font.hidden = True
    document.styles.add_style("Mine", WD_STYLE_TYPE.CHARACTER).base_style = document.styles["Private"]
    document.add_heading("Oven", 0)
    paragraph = document.add_paragraph("It costs 40")
    paragraph.add_run("0", "Mine")
    paragraph.add_run("0").font.double_strike = True
    paragraph.add_run(" euros.", "Private").font.hidden = False
    paragraph.add_run("3").font.superscript = True
    document.add_paragraph("A grill", "List Number")
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, ("2025", "40"), strict=True):
        cell.text = text
    document.save(file := io.BytesIO())
    assert list_blocks(parse_file("a.docx", file.getvalue())) == [
        ("heading", "Oven"),
        ("paragraph", "It costs 40 euros."),
        ("item", "A grill"),
        ("row", "2025 | 40"),
    ]


def test_pdf_reader_drops_headers_footers_and_struck_text_but_keeps_numbers(parse_file):
    canvas = Canvas(file := io.BytesIO())
    for page, lines in enumerate(
        [
            ["The tank holds 10", "It was 900 400 euros, and the", "board will"],
            ["replace it in spring.", "2024 1"],
            ["2025 7"],
        ],
        11,
    ):
        canvas.setFont("Helvetica", 12)
        canvas.drawString(50, 810, "Kitchen report")
        canvas.drawString(50, 30, f"{page} | Do not copy")
        for line_index, line in enumerate(lines):
            canvas.drawString(50, 700 - 14 * line_index - 30 * (line == "2024 1"), line)
        if page == 11:
            end = 50 + canvas.stringWidth(lines[0])
            canvas.line(50 + canvas.stringWidth("It was "), 689.5, 50 + canvas.stringWidth("It was 900 "), 689.5)
            canvas.line(50, 670, 100, 670)
            canvas.setFont("Helvetica", 8)
            canvas.drawString(end, 705, "6")
            canvas.drawString(50, 120, "1 See the invoice.")
            canvas.setFont("Helvetica", 12)
            canvas.drawString(end + 5, 700, " litres.")
        canvas.showPage()
    canvas.save()
    assert " ".join(parse_file("a.pdf", file.getvalue()).text.split()) == (
        "The tank holds 10⁶ litres. It was 400 euros, and the board will replace it in spring. 2024 1 2025 7 1 See the invoice."
    )
