"""PowerPoint presentations. The stages of reading one are in `slide_parts`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import attrs

from ctrlkit import DocumentError, Reader, Record, Source, option
from ctrlkit.toolkit import require
from ctrlkit_plugins.readers.archives import OfficePackage, open_package
from ctrlkit_plugins.readers.outline import Outline
from ctrlkit_plugins.readers.slide_parts import graphics
from ctrlkit_plugins.readers.slide_parts.drawing import (
    FALSE_VALUES,
    TRUE_VALUES,
    find_element,
    find_elements,
    get_attribute,
    get_relationship_id,
    read_paragraph,
)
from ctrlkit_plugins.readers.slide_parts.reading_order import Box, sort_in_reading_order
from ctrlkit_plugins.readers.slide_parts.shapes import FOOTER_TYPES, TITLE_TYPES, Shape, Slide

MAX_TITLE_WORDS = 20
FOOTER_TOP_FRACTION = 0.85
"""A text box that starts below this fraction of the slide's height is a footer, if most slides repeat it."""
MIN_FOOTER_COUNT = 3


class _Paragraph(NamedTuple):
    text: str
    list_level: int
    """0 for a paragraph without a bullet."""
    font_size: int


class _Content(NamedTuple):
    shape: Shape
    paragraphs: list[_Paragraph]

    @property
    def text(self) -> str:
        return " ".join(paragraph.text for paragraph in self.paragraphs)


class _SlideContent(NamedTuple):
    number: int
    part_name: str
    contents: list[_Content]
    has_pictures: bool


@attrs.define
class Pptx(Reader):
    """A PowerPoint presentation: the visible text of its slides in reading order. A slide's number is its page."""

    suffixes = (".pptx", ".pptm", ".ppsx", ".ppt")
    speaker_notes: bool = option(True, "read each slide's speaker notes after its text")

    def ready(self) -> None:
        require("lxml", "files")
        require("openpyxl", "files")

    def read(self, source: Source) -> Iterator[Record]:
        if source.suffix == ".ppt" and not source.data.startswith(b"PK"):
            raise DocumentError("the old PowerPoint format, .ppt, is not supported; save the file as .pptx")
        outline, picture_slides, chart_slides, has_speaker_notes = Outline(), [], [], False
        with open_package(source, "a PowerPoint presentation") as package:
            for slide in _load_slides(package):
                outline.start_page(slide.number)
                if not _add_slide(outline, package, slide):
                    chart_slides.append(str(slide.number))
                if slide.has_pictures and not slide.contents:
                    picture_slides.append(str(slide.number))
                for text in _read_speaker_notes(package, slide.part_name) if self.speaker_notes else ():
                    outline.add_lines(text)
                    has_speaker_notes = True
        notes = []
        if picture_slides:
            notes.append(f"The summary does not cover the slides that have only pictures: {', '.join(picture_slides)}.")
        if chart_slides:
            notes.append(
                f"The summary does not cover the values of a chart on these slides: {', '.join(chart_slides)}."
            )
        if has_speaker_notes:
            notes.append("Speaker notes were read too. To omit them, set reader=pptx reader.speaker_notes=false.")
        if not (record := outline.build_record(source.name, tuple(notes))).document:
            hint = ", only pictures; export it as a PDF, and run OCR on that" if picture_slides else ""
            raise DocumentError(f"the presentation's visible slides have no text{hint}")
        yield record


def _load_slides(package: OfficePackage) -> list[_SlideContent]:
    """Load the slides that are not hidden, without their footers."""
    main_name = package.find_related_part("", "officeDocument") or "ppt/presentation.xml"
    if (presentation := package.parse_part(main_name)) is None or not presentation.tag.endswith("}presentation"):
        raise ValueError("it has no presentation part")
    bounds = Box(0, 0, *(float(get_attribute(presentation, "sldSz", name, "inf")) for name in ("cx", "cy")))
    part_names = {relationship_id: name for relationship_id, _, name in package.list_relationships(main_name)}
    parse_template, slides = cache(package.parse_part), []
    for number, entry in enumerate(find_elements(presentation, "sldIdLst/sldId"), 1):
        if not (name := part_names.pop(get_relationship_id(entry, "id"), None)):
            raise ValueError(f"slide {number} is missing")
        if (root := package.parse_part(name)).get("show") in FALSE_VALUES:
            continue
        layout_name = package.find_related_part(name, "slideLayout")
        master_name = layout_name and package.find_related_part(layout_name, "slideMaster")
        theme_name = master_name and package.find_related_part(master_name, "theme")
        layout, master, theme = map(parse_template, (layout_name, master_name, theme_name))
        slide = Slide(root, layout, master, theme, bounds)
        slides.append(
            _SlideContent(number, name, list(_read_contents(slide)), find_element(root, ".//blip") is not None)
        )

    def get_footer_text(content: _Content) -> str:
        return content.text if content.shape.box.top > FOOTER_TOP_FRACTION * bounds.bottom else ""

    counts = Counter(text for slide in slides for text in set(map(get_footer_text, slide.contents)) if text)
    footers = {text for text, count in counts.items() if count >= MIN_FOOTER_COUNT and 2 * count > len(slides)}
    for loaded in slides:
        loaded.contents[:] = [
            content
            for content in loaded.contents
            if (text := get_footer_text(content)) not in footers and text.strip() != str(loaded.number)
        ]
    return slides


def _read_contents(slide: Slide) -> Iterator[_Content]:
    for shape, background_colors in slide.list_visible_shapes():
        is_slide_number = get_attribute(shape.element, "txBody/p/fld", "type") == "slidenum"
        if shape.placeholder_type in FOOTER_TYPES or (
            is_slide_number and len(find_elements(shape.element, "txBody/p")) == 1 and not shape.placeholder_type
        ):
            continue
        paragraphs = [
            _Paragraph(
                text,
                1 + int(get_attribute(element, "pPr", "lvl", "0")[:1]) if slide.has_bullet(shape, element) else 0,
                slide.get_font_size(shape, element),
            )
            for element in find_elements(shape.element, "txBody/p")
            if (text := read_paragraph(element, background_colors)).strip()
        ]
        if paragraphs or any(
            find_elements(shape.element, f"graphic/graphicData/{tag}") for tag in ("tbl", "chart", "relIds")
        ):
            yield _Content(shape, paragraphs)


def _add_slide(outline: Outline, package: OfficePackage, slide: _SlideContent) -> bool:
    """Add the title, then the other shapes. Return False if the values of a chart were omitted."""
    contents, is_complete = _sort_contents(slide.contents), True
    if title := _find_title(contents):
        is_deck_title = slide.number == 1 and title.shape.placeholder_type != "title"
        outline.add_block("heading", title.text, level=0 if is_deck_title else 1)
    part_names = {relationship_id: name for relationship_id, _, name in package.list_relationships(slide.part_name)}
    for content in (content for content in contents if content is not title):
        for paragraph in content.paragraphs:
            if paragraph.list_level:
                outline.add_block("item", paragraph.text, level=paragraph.list_level)
            else:
                outline.add_lines(paragraph.text)
        data = find_element(content.shape.element, "graphic/graphicData")
        for table in find_elements(data, "tbl"):
            graphics.add_table(outline, table)
        for chart in find_elements(data, "chart"):
            is_complete &= graphics.add_chart(outline, _parse_graphic(package, part_names, chart, "id"))
        for diagram in find_elements(data, "relIds"):
            graphics.add_smart_art(outline, _parse_graphic(package, part_names, diagram, "dm"))
    return is_complete


def _parse_graphic(package: OfficePackage, part_names: dict[str, str], reference: Any, attribute: str) -> Any:
    if (root := package.parse_part(part_names.get(get_relationship_id(reference, attribute)))) is None:
        raise ValueError("the data of a chart or diagram is missing")
    return root


def _sort_contents(contents: Sequence[_Content]) -> list[_Content]:
    """Sort in reading order, with the shapes of a group together. Right-to-left text mirrors the order."""
    directions = [get_attribute(content.shape.element, "txBody/p/pPr", "rtl") in TRUE_VALUES for content in contents]
    is_right_to_left = 2 * sum(directions) > len(directions)

    def compute_bounds(members: Sequence[_Content]) -> Box:
        lefts, tops, rights, bottoms = zip(*(member.shape.box for member in members), strict=True)
        left, right = (-max(rights), -min(lefts)) if is_right_to_left else (min(lefts), max(rights))
        return Box(left, min(tops), right, max(bottoms))

    groups: dict[Any, list[_Content]] = {}
    for content in contents:
        groups.setdefault(content.shape.element if content.shape.group is None else content.shape.group, []).append(
            content
        )
    return [
        content
        for group in sort_in_reading_order(list(groups.values()), compute_bounds)
        for content in sort_in_reading_order(group, lambda member: compute_bounds([member]))
    ]


def _find_title(contents: Sequence[_Content]) -> _Content | None:
    """Return the title placeholder, or else the topmost text box if it is short and has the largest font."""
    texts = [content for content in contents if content.paragraphs]
    if title := next((content for content in texts if content.shape.placeholder_type in TITLE_TYPES), None):
        return title
    if len(contents) < 2 or not texts:
        return None
    first, *others = sorted(texts, key=lambda content: content.shape.box.top)
    is_largest = all(other.paragraphs[0].font_size < first.paragraphs[0].font_size for other in others)
    return first if is_largest and len(first.paragraphs) == 1 and len(first.text.split()) <= MAX_TITLE_WORDS else None


def _read_speaker_notes(package: OfficePackage, slide_name: str) -> Iterator[str]:
    for shape in find_elements(package.parse_part(package.find_related_part(slide_name, "notesSlide")), ".//sp"):
        if get_attribute(shape, "*/nvPr/ph", "type") not in FOOTER_TYPES:
            yield from filter(str.strip, map(read_paragraph, find_elements(shape, "txBody/p")))
