"""Strict and damaged Word files, equations, merged cells and colors."""

import io
import zipfile

import docx
import pytest
from docx.enum.text import WD_COLOR_INDEX
from docx.shared import RGBColor

from ctrlkit import DocumentError, Source
from ctrlkit_plugins.readers.word import Docx

TRANSITIONAL = (
    "http://schemas.openxmlformats.org/wordprocessingml/2006/main",
    "http://schemas.openxmlformats.org/officeDocument/2006/math",
    "http://schemas.openxmlformats.org/officeDocument/2006/relationships",
)
STRICT = (
    "http://purl.oclc.org/ooxml/wordprocessingml/main",
    "http://purl.oclc.org/ooxml/officeDocument/math",
    "http://purl.oclc.org/ooxml/officeDocument/relationships",
)
SAMPLE = (
    "<w:p><w:r><w:t>The ferry runs.</w:t></w:r><w:r><w:rPr><w:rStyle w:val='S'/></w:rPr><w:t>Secret.</w:t></w:r></w:p>"
)


def build_parts(body, namespaces=TRANSITIONAL, main="word/document.xml"):
    word, math, relationships = namespaces
    return {
        "_rels/.rels": f"<Relationships><Relationship Type='{relationships}/officeDocument' Target='/{main}'/></Relationships>",
        main: f"<w:document xmlns:w='{word}' xmlns:m='{math}'><w:body>{body}</w:body></w:document>",
        f"word/_rels/{main[5:]}.rels": f"<Relationships><Relationship Type='{relationships}/image' Target='../NULL'/><Relationship Type='{relationships}/styles' Target='styles2.xml'/></Relationships>",
        "word/styles2.xml": f"<w:styles xmlns:w='{word}'><w:style w:styleId='S'><w:rPr><w:vanish/></w:rPr></w:style></w:styles>",
    }


def read_bytes(data):
    source = Source("a.docx", "a.docx")
    source.data = data
    return next(Docx().read(source)).document


def read_parts(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return read_bytes(file.getvalue().replace(b"intact image", b"broken image"))


def read_document(document):
    document.save(file := io.BytesIO())
    return read_bytes(file.getvalue())


@pytest.mark.parametrize(
    "parts",
    [
        build_parts(SAMPLE, STRICT),
        build_parts(SAMPLE, main="word/document2.xml"),
        build_parts(SAMPLE) | {"word/media/image1.png": "intact image", "word/footer1.xml": "<unclosed"},
        {name.replace("/", "\\").title(): content for name, content in build_parts(SAMPLE).items()},
        {name: content for name, content in build_parts(SAMPLE).items() if name != "_rels/.rels"},
    ],
    ids=["strict", "other main part", "damaged unused parts", "Windows names", "no package relationships"],
)
def test_package_variant_is_read_with_its_styles(parts):
    assert read_parts(parts) == "The ferry runs."


@pytest.mark.parametrize(
    "parts",
    [build_parts("<w:p>"), build_parts(SAMPLE) | {"word/styles2.xml": "<"}, {"xl/workbook.xml": "<a/>"}],
    ids=["body", "styles", "workbook"],
)
def test_damaged_text_or_styles_are_refused(parts):
    with pytest.raises(DocumentError, match="damaged, or is not a Word document"):
        read_parts(parts)


def build_math(tag, **arguments):
    children = "".join(f"<m:{name}>{build_run(value)}</m:{name}>" for name, value in arguments.items())
    return f"<m:{tag}>{children}</m:{tag}>"


def build_run(text):
    return text if text.startswith("<") else f"<m:r><m:t>{text}</m:t></m:r>"


@pytest.mark.parametrize("namespaces", [TRANSITIONAL, STRICT], ids=["transitional", "strict"])
@pytest.mark.parametrize(
    ("math", "expected"),
    [
        (build_run("n=240"), "n=240"),
        (build_math("f", num="3", den="4"), "3/4"),
        (build_run("2") + build_math("f", num="1", den="2"), "2 1/2"),
        (build_math("f", num="a+b", den=build_math("rad", deg="", e="2n")), "(a+b)/(√(2n))"),
        (build_run("3×") + build_math("sSup", e="10", sup="-6"), "3×10⁻⁶"),
        (build_math("sSubSup", e="x", sub="i", sup="n+1"), "x_i^(n+1)"),
        (build_math("func", fName="log", e=build_math("d", e="x+1")), "log(x+1)"),
        (build_math("nary", naryPr="<m:chr m:val='∑'/>", sub="i=1", sup="n", e="x"), "∑_(i=1)^n x"),
        (build_run("p=") + f"<w:del>{build_run('9')}</w:del><w:ins>{build_run('0.03')}</w:ins>", "p=0.03"),
    ],
    ids=lambda value: "" if value.startswith("<") else value,
)
def test_equation_is_part_of_its_sentence(math, expected, namespaces):
    body = f"<w:p><w:r><w:t>We found </w:t></w:r><m:oMath>{math}</m:oMath><w:r><w:t> in May.</w:t></w:r></w:p>"
    assert read_parts(build_parts(body, namespaces)) == f"We found {expected} in May."


def test_symbol_font_character_is_kept():
    assert (
        read_parts(build_parts("<w:p><w:r><w:t>5 </w:t><w:sym w:font='Symbol' w:char='F06D'/><w:t>g</w:t></w:r></w:p>"))
        == "5 μg"
    )


def test_merged_cell_is_in_each_of_its_rows():
    document = docx.Document()
    table = document.add_table(3, 3)
    table.cell(0, 1).merge(table.cell(0, 2))
    table.cell(1, 0).merge(table.cell(2, 0))
    texts = {
        (0, 0): "Animal",
        (0, 1): "Dose",
        (1, 0): "Goat",
        (1, 1): "young",
        (1, 2): "2 ml",
        (2, 1): "adult",
        (2, 2): "5 ml",
    }
    for position, text in texts.items():
        table.cell(*position).text = text
    assert read_document(document) == "| Animal | Dose | Dose\n| Goat | young | 2 ml\n| Goat | adult | 5 ml"


def test_text_in_the_color_of_its_background_is_omitted():
    document, white = docx.Document(), RGBColor(255, 255, 255)
    paragraph = document.add_paragraph("The informant is ")
    for text in ("Jane ", "Roe"):
        paragraph.add_run(text).font.highlight_color = WD_COLOR_INDEX.BLACK
    paragraph.add_run(" from the port.")
    paragraph.add_run(" The price is nine euros.").font.color.rgb = white
    run = document.add_paragraph().add_run("White on black stays.")
    run.font.color.rgb, run.font.highlight_color = white, WD_COLOR_INDEX.BLACK
    document.add_table(1, 1, "Medium Shading 1").cell(0, 0).paragraphs[0].add_run(
        "So does this header."
    ).font.color.rgb = white
    assert (
        read_document(document)
        == "The informant is […] from the port.\n\nWhite on black stays.\n\nSo does this header."
    )


def test_footnotes_of_visible_text_follow_the_body():
    references = (
        "<w:r><w:footnoteReference w:id='1'/></w:r><w:r><w:rPr><w:vanish/></w:rPr><w:footnoteReference w:id='2'/></w:r>"
    )
    parts = build_parts(f"<w:p><w:r><w:t>It costs 40</w:t></w:r>{references}<w:r><w:t> euros.</w:t></w:r></w:p>")
    notes = "".join(
        f"<w:footnote w:id='{index}'><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:footnote>"
        for index, text in enumerate(["Separator.", "Before tax.", "Secret."])
    )
    parts["word/footnotes.xml"] = f"<w:footnotes xmlns:w='{TRANSITIONAL[0]}'>{notes}</w:footnotes>"
    parts["word/_rels/document.xml.rels"] = (
        f"<Relationships><Relationship Type='{TRANSITIONAL[2]}/footnotes' Target='footnotes.xml'/></Relationships>"
    )
    assert read_parts(parts) == "It costs 40 euros.\n\nBefore tax."
