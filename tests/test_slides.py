"""PowerPoint files, as python-pptx and LibreOffice save them."""

import io
import zipfile
from datetime import date
from pathlib import Path

import pptx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.dml.color import RGBColor
from pptx.enum.chart import XL_CHART_TYPE
from pptx.enum.shapes import MSO_SHAPE
from pptx.util import Inches, Pt

import ctrlkit
from ctrlkit_plugins.readers.slide_parts.reading_order import Box, sort_in_reading_order
from reading import read_file

TITLE_LAYOUT, CONTENT_LAYOUT, COMPARISON_LAYOUT, TITLE_ONLY_LAYOUT, BLANK_LAYOUT = 0, 1, 4, 5, 6
LIBREOFFICE_DECK = Path(__file__).parent / "documents/impress-review.pptx"
"""The result of `build_review_deck`, converted to .odp and back by LibreOffice."""
REVIEW_TEXT = """\
# Ferry review

Spring season

# Results

- Ridership rose by 12%
  - Mostly on weekends
- The deck has 90 m²

The rise came from the new timetable.

# Options

Lease

- Cheaper this year

Buy

- Cheaper after 2031

# Fares

| Route | Price | Price
| North | adult | 4 euros
| North | child | 2 euros

Tonnes carried

| | North | South
| April | 910 | 87.5
| May | 950 | 90"""


def add_slide(deck, layout=BLANK_LAYOUT, *placeholder_texts):
    slide = deck.slides.add_slide(deck.slide_layouts[layout])
    for placeholder, text in zip(slide.placeholders, placeholder_texts, strict=False):
        placeholder.text = text
    return slide


def add_text(parent, text, left, top, width=3, height=0.5):
    shape = parent.shapes.add_textbox(*map(Inches, (left, top, width, height)))
    shape.text_frame.text = text
    return shape


def get_font(shape):
    return shape.text_frame.paragraphs[0].runs[0].font


def add_rectangle(slide, *bounds):
    shape = slide.shapes.add_shape(MSO_SHAPE.RECTANGLE, *map(Inches, bounds))
    shape.fill.solid()
    shape.fill.fore_color.rgb = RGBColor(0, 0, 0)


def add_picture(slide):
    Image.new("RGB", (4, 4), "navy").save(image := io.BytesIO(), "png")
    slide.shapes.add_picture(image, 0, 0, Inches(10), Inches(7.5))


def add_chart(slide, categories, series, number_format="General"):
    data = CategoryChartData(number_format)
    data.categories = categories
    for name, values in series.items():
        data.add_series(name, values)
    return slide.shapes.add_chart(XL_CHART_TYPE.COLUMN_CLUSTERED, *map(Inches, (1, 4, 8, 2.5)), data).chart


def save_deck(deck):
    deck.save(file := io.BytesIO())
    return file.getvalue()


def rewrite_parts(data, rewrite, **added_parts):
    """Apply `rewrite(name, content)` to each part. A result of None deletes the part."""
    with zipfile.ZipFile(io.BytesIO(data)) as original, zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in ({name: original.read(name) for name in original.namelist()} | added_parts).items():
            if (content := rewrite(name, content)) is not None:
                archive.writestr(name, content)
    return file.getvalue()


def build_review_deck():
    deck = pptx.Presentation()
    add_slide(deck, TITLE_LAYOUT, "Ferry review", "Spring season")
    slide = add_slide(deck, CONTENT_LAYOUT, "Results", "Ridership rose by 12%\nMostly on weekends\nThe deck has 90 m")
    _, nested, last = slide.placeholders[1].text_frame.paragraphs
    nested.level = 1
    for text, attribute, value in (("2", "baseline", "30000"), (" of rust", "strike", "sngStrike")):
        (run := last.add_run()).text = text
        run.font._element.set(attribute, value)
    slide.notes_slide.notes_text_frame.text = "The rise came from the new timetable."
    add_text(slide, "Off the slide", 11, 2)
    add_text(slide, "Hidden shape", 1, 6)._element.nvSpPr.cNvPr.set("hidden", "1")
    for placeholder in list(slide.slide_layout.placeholders)[2:]:
        slide.shapes.clone_placeholder(placeholder)
        slide.shapes[-1].text = "Confidential footer"
    add_slide(deck, CONTENT_LAYOUT, "Hidden slide", "Layoffs")._element.set("show", "0")
    add_slide(deck, COMPARISON_LAYOUT, "Options", "Lease", "Cheaper this year", "Buy", "Cheaper after 2031")
    slide = add_slide(deck, TITLE_ONLY_LAYOUT, "Fares")
    chart = add_chart(slide, ["April", "May"], {"North": [910, 950], "South": [87.5, 90]})
    chart.chart_title.text_frame.text = "Tonnes carried"
    table = slide.shapes.add_table(3, 3, *map(Inches, (1, 2, 8, 1.5))).table
    table.cell(0, 1).merge(table.cell(0, 2))
    table.cell(1, 0).merge(table.cell(2, 0))
    texts = ["Route", "Price", "", "North", "adult", "4 euros", "", "child", "2 euros"]
    for cell, text in zip(table.iter_cells(), texts, strict=True):
        cell.text = text
    return save_deck(deck)


def convert_to_strict(data):
    def rewrite(_, content):
        for name in (b"presentationml", b"drawingml", b"officeDocument"):
            content = content.replace(b"schemas.openxmlformats.org/%s/2006" % name, b"purl.oclc.org/ooxml/" + name)
        return content

    return rewrite_parts(data, rewrite)


def read_deck(directory, deck, *overrides):
    (record,) = read_file(directory, "deck.pptx", deck if isinstance(deck, bytes) else save_deck(deck), *overrides)
    return record


@pytest.mark.parametrize(
    "build_deck",
    [build_review_deck, LIBREOFFICE_DECK.read_bytes, lambda: convert_to_strict(build_review_deck())],
    ids=["python-pptx", "LibreOffice", "strict"],
)
def test_deck_is_read_with_its_structure_and_without_hidden_content(tmp_path, build_deck):
    record = read_deck(tmp_path, build_deck())
    assert (record.error, record.document) == (None, REVIEW_TEXT)
    assert "reader.speaker_notes=false" in record.notes[0]


def test_pages_are_slide_numbers_that_count_hidden_slides():
    recipe = ctrlkit.load("lead", input=LIBREOFFICE_DECK)
    document = recipe.document(next(ctrlkit.read(recipe)))
    texts = ("Ferry review", "Results", "The rise", "Options", "Fares", "87.5")
    assert [document.get_page(document.text.index(text)) for text in texts] == [1, 2, 2, 4, 5, 5]


def test_speaker_notes_can_be_omitted(tmp_path):
    record = read_deck(tmp_path, LIBREOFFICE_DECK.read_bytes(), "reader=pptx", "reader.speaker_notes=false")
    assert record.document == REVIEW_TEXT.replace("The rise came from the new timetable.\n\n", "")
    assert record.notes == ()


def test_slides_follow_the_slide_list_and_not_the_part_names(tmp_path):
    deck = pptx.Presentation()
    for text in ("One", "Two"):
        add_text(add_slide(deck), text, 1, 1)
    swapped = {b"slide1.xml": b"slide0.xml", b"slide2.xml": b"slide1.xml", b"slide0.xml": b"slide2.xml"}

    def rewrite(name, content):
        for old, new in swapped.items() if name.endswith("presentation.xml.rels") else ():
            content = content.replace(old, new)
        return content

    assert read_deck(tmp_path, rewrite_parts(save_deck(deck), rewrite)).document == "Two\n\nOne"


LAYOUTS = {
    "cards under a banner": [(0.5, 0.3, 9, 1), *((x, y, 2.6, 1) for x in (0.5, 3.6, 6.7) for y in (2, 3.1))],
    "labelled rows": [(x, y, width, 1) for y in (1, 2.1, 3.2) for x, width in ((0.5, 2), (3, 6))],
    "uneven row": [(0.5, 2.1, 2, 1), (3, 2, 2, 1), (5.5, 2.05, 2, 1)],
    "overlapping columns": [(0.5, 1.1, 4.6, 4), (4.9, 1, 4.6, 4)],
}


@pytest.mark.parametrize("boxes", LAYOUTS.values(), ids=LAYOUTS)
def test_reading_order_follows_positions_and_not_drawing_order(tmp_path, boxes):
    slide = add_slide(deck := pptx.Presentation())
    for index, bounds in reversed(list(enumerate(boxes))):
        add_text(slide, f"Box{index}", *bounds)
    assert read_deck(tmp_path, deck).document.split() == [f"Box{index}" for index in range(len(boxes))]


@given(st.lists(st.tuples(*[st.integers(0, 20)] * 4), max_size=12))
def test_reading_order_is_a_permutation(rectangles):
    boxes = [Box(left, top, left + width, top + height) for left, top, width, height in rectangles]
    assert sorted(sort_in_reading_order(boxes, lambda box: box)) == sorted(boxes)


def test_right_to_left_columns_start_at_the_right(tmp_path):
    slide = add_slide(deck := pptx.Presentation())
    for text, left in (("שני", 1), ("ראשון", 6)):
        add_text(slide, text, left, 1).text_frame.paragraphs[0]._p.get_or_add_pPr().set("rtl", "1")
    assert read_deck(tmp_path, deck).document == "ראשון\n\nשני"


def test_group_is_positioned_by_its_transform(tmp_path):
    slide = add_slide(deck := pptx.Presentation())
    add_text(slide, "Last", 1, 5)
    visible, moved_away = slide.shapes.add_group_shape(), slide.shapes.add_group_shape()
    add_text(visible.shapes.add_group_shape(), "Second", 30, 31)
    add_text(visible, "First", 30, 30)
    add_text(moved_away, "Off the slide", 1, 1)
    visible.left, visible.top, moved_away.left = Inches(1), Inches(1), Inches(-9)
    assert read_deck(tmp_path, deck).document == "First\n\nSecond\n\nLast"


def test_text_boxes_give_titles_and_lose_repeated_footers(tmp_path):
    deck = pptx.Presentation()
    for number in (1, 2, 3):
        slide = add_slide(deck)
        add_text(slide, "Same body.", 1, 2)
        get_font(add_text(slide, f"Part {number}", 1, 0.5)).size = Pt(32)
        add_text(slide, "Acme Ltd", 1, 7)
        add_text(slide, str(number), 8, 7, 1)
    add_text(slide, "Source: the port", 4.5, 7)
    expected = "# Part 1\n\nSame body.\n\n# Part 2\n\nSame body.\n\n# Part 3\n\nSame body.\n\nSource: the port"
    assert read_deck(tmp_path, deck).document == expected


def test_covered_text_and_text_in_the_background_color_are_omitted(tmp_path):
    slide, white = add_slide(deck := pptx.Presentation()), RGBColor(255, 255, 255)
    get_font(add_text(slide, "White on white", 1, 1)).color.rgb = white
    add_text(slide, "Covered", 1, 2)
    add_rectangle(slide, 0.9, 1.9, 4, 1)
    add_rectangle(slide, 0.9, 3.9, 4, 1)
    get_font(add_text(slide, "White on black", 1, 4)).color.rgb = white
    add_picture(slide := add_slide(deck))
    get_font(add_text(slide, "White on a picture", 1, 1)).color.rgb = white
    assert read_deck(tmp_path, deck).document == "White on black\n\nWhite on a picture"


def test_smart_art_is_a_nested_list_in_model_order(tmp_path):
    points = "".join(
        f"<pt modelId='{text}'><t><p><r><t>{text}</t></r></p></t></pt>" for text in ("Ship", "Budget", "Plan")
    )
    connections = "<cxn srcId='0' destId='Ship' srcOrd='1'/><cxn srcId='0' destId='Plan' srcOrd='0'/><cxn srcId='Plan' destId='Budget'/><cxn type='presOf' srcId='0' destId='Budget'/>"
    model = f"<dataModel xmlns='d'><ptLst><pt modelId='0' type='doc'/>{points}</ptLst><cxnLst>{connections}</cxnLst></dataModel>"
    frame = b"<p:graphicFrame><a:graphic><a:graphicData><relIds xmlns='d' r:dm='data'/></a:graphicData></a:graphic></p:graphicFrame>"
    relationship = b"<Relationship Id='data' Type='diagramData' Target='../data.xml'/>"

    def rewrite(name, content):
        content = content.replace(b"</p:spTree>", frame + b"</p:spTree>") if name.endswith("/slide1.xml") else content
        return content.replace(b"</Relationships>", relationship + b"</Relationships>")

    add_slide(deck := pptx.Presentation())
    data = rewrite_parts(save_deck(deck), rewrite, **{"ppt/data.xml": model.encode()})
    assert read_deck(tmp_path, data).document == "- Plan\n  - Budget\n- Ship"


def test_chart_dates_and_percentages_are_formatted_and_omissions_are_noted(tmp_path):
    add_chart(add_slide(deck := pptx.Presentation()), [date(2026, 3, 1)], {"On time": [0.875]}, "0.0%")
    add_chart(add_slide(deck), list(range(100)), {"Depth": list(range(100))})
    add_picture(add_slide(deck))
    record = read_deck(tmp_path, deck)
    assert record.document == "| | On time\n| 2026-03-01 | 87.5%"
    assert [note.rpartition(" ")[2] for note in record.notes] == ["3.", "2."]


def build_picture_deck():
    add_picture(add_slide(deck := pptx.Presentation()))
    return save_deck(deck)


def replace_part(part_name, replacement):
    return rewrite_parts(
        LIBREOFFICE_DECK.read_bytes(), lambda name, content: replacement if name == part_name else content
    )


@pytest.mark.parametrize(
    ("name", "build_content", "expected"),
    [
        ("a.ppt", lambda: b"\xd0\xcf\x11\xe0" + bytes(600), "save the file as .pptx"),
        ("a.pptx", lambda: b"\xd0\xcf\x11\xe0" + bytes(600), "locked with a password"),
        ("a.pptx", lambda: LIBREOFFICE_DECK.read_bytes()[:5000], "damaged, or is not a .pptx file"),
        ("a.pptx", lambda: replace_part("ppt/slides/slide2.xml", b"<p"), "damaged, or is not a PowerPoint"),
        ("a.pptx", lambda: replace_part("ppt/slides/slide2.xml", None), "slide 2 is missing"),
        ("a.pptx", lambda: replace_part("ppt/presentation.xml", b"<workbook/>"), "no presentation part"),
        ("a.pptx", build_picture_deck, "no text, only pictures"),
        ("a.pptx", lambda: save_deck(pptx.Presentation()), "visible slides have no text"),
    ],
)
def test_unreadable_deck_gives_an_error_with_the_cause(tmp_path, name, build_content, expected):
    assert expected in read_file(tmp_path, name, build_content())[0].error
