"""Builds a Word file on python-docx, adding what it has no API for: language, text direction and bookmarks."""

import io
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import regex

from ctrlkit.toolkit import remove_control_characters

if TYPE_CHECKING:
    from docx.text.paragraph import Paragraph

_RTL, _LTR = r"\p{Bidi_Class=R}\p{Bidi_Class=AL}", r"\p{Bidi_Class=L}"
_RTL_LETTER, _LTR_LETTER = regex.compile(f"[{_RTL}]"), regex.compile(_LTR)
_EMBEDDED_RTL = regex.compile(rf"([{_RTL}](?:[^{_LTR}]*[{_RTL}])?\p{{M}}*)")
_EMBEDDED_LTR = regex.compile(rf"({_LTR}(?:[^{_RTL}]*[{_LTR}0-9])?\p{{M}}*)")
_INVALID_IN_XML = regex.compile("[\ud800-\udfff\ufffe\uffff]")
_EAST_ASIAN_LANGUAGES = ("zh", "ja", "ko")
_WORD_2013_COMPATIBILITY_MODE = "15"
_MAX_PROPERTY_CHARACTERS = 255


class Fragment(NamedTuple):
    """Text in one language, given as an ISO 639-1 code. With `link`, it is a superscript link to that bookmark."""

    text: str
    language: str = "en"
    link: str | None = None
    bookmark: str | None = None


class WordBuilder:
    """Appends headings, paragraphs and tables to a document that uses Word's built-in styles."""

    def __init__(self) -> None:
        import docx
        from docx.oxml.ns import qn
        from docx.shared import Inches, Pt

        self._document = document = docx.Document()
        self._bookmark_count = 0
        properties = document.core_properties
        properties.author = properties.comments = ""
        # The template's dates are from 2013, and the current time would make the bytes differ between runs.
        for element in properties._element.xpath("dcterms:created | dcterms:modified"):
            properties._element.remove(element)
        (compatibility_mode,) = document.settings.element.xpath(".//w:compatSetting[@w:name='compatibilityMode']")
        compatibility_mode.set(qn("w:val"), _WORD_2013_COMPATIBILITY_MODE)
        section = document.sections[0]
        section.left_margin = section.right_margin = Inches(1)
        self._text_width = (section.page_width or 0) - Inches(2)
        styles: Any = document.styles
        styles["Normal"].font.name = "Calibri"
        for name in ("Heading 1", "Heading 2"):
            styles[name].paragraph_format.space_after = Pt(6)
        styles["Heading 1"].font.size = Pt(18)
        styles["Heading 2"].paragraph_format.space_before = Pt(16)
        self._table_style = styles["Light List Accent 1"]

    def add_heading(self, fragment: Fragment, *, level: int, starts_page: bool = False) -> None:
        """The first heading is also the file's title."""
        paragraph = self._document.add_paragraph()
        paragraph._p.style = f"Heading{level}"  # By id: a lookup by name scans every style.
        paragraph.paragraph_format.page_break_before = starts_page or None
        self._fill_paragraph(paragraph, [fragment])
        properties = self._document.core_properties
        properties.title = properties.title or paragraph.text[:_MAX_PROPERTY_CHARACTERS]

    def add_paragraph(self, fragments: Sequence[Fragment], *, is_item: bool = False) -> None:
        paragraph = self._document.add_paragraph()
        paragraph._p.style = "ListBullet" if is_item else None
        self._fill_paragraph(paragraph, fragments)

    def add_table(
        self, header: Sequence[str], column_shares: Sequence[float], rows: Sequence[Sequence[Sequence[Fragment]]]
    ) -> None:
        """Append a table as wide as the text.

        Args:
            header: The column titles, which repeat on each page.
            column_shares: The relative width of each column.
            rows: For each row and column, one fragment per paragraph of the cell.
        """
        from docx.shared import Emu

        table = self._document.add_table(0, len(header), self._table_style)
        table.autofit = False
        for column, share in zip(table.columns, column_shares, strict=True):
            column.width = Emu(round(self._text_width * share / sum(column_shares)))
        for row in [[[Fragment(title)] for title in header], *rows]:
            for cell, (first, *rest) in zip(table.add_row().cells, row, strict=True):
                self._fill_paragraph(cell.paragraphs[0], [first])
                for fragment in rest:
                    self._fill_paragraph(cell.add_paragraph(), [fragment])
        table.rows[0]._tr.get_or_add_trPr().append(_create_element("tblHeader"))

    def serialize(self) -> bytes:
        """Return the file. Zip entries have a fixed date, so that equal content gives equal bytes."""
        saved, normalized = io.BytesIO(), io.BytesIO()
        self._document.save(saved)
        with ZipFile(saved) as source, ZipFile(normalized, "w") as destination:
            for name in source.namelist():
                destination.writestr(ZipInfo(name), source.read(name), ZIP_DEFLATED)
        return normalized.getvalue()

    def _fill_paragraph(self, paragraph: "Paragraph", fragments: Sequence[Fragment]) -> None:
        """The paragraph gets the direction of most of its letters, and text of the other direction its own runs."""
        text = "".join(fragment.text for fragment in fragments)
        is_rtl = len(_RTL_LETTER.findall(text)) > len(_LTR_LETTER.findall(text))
        if is_rtl:
            paragraph._p.get_or_add_pPr().append(_create_element("bidi"))
        for fragment in fragments:
            if fragment.bookmark:
                self._bookmark_count += 1
                bookmark_id = str(self._bookmark_count)
                paragraph._p.append(_create_element("bookmarkStart", id=bookmark_id, name=fragment.bookmark))
                paragraph._p.append(_create_element("bookmarkEnd", id=bookmark_id))
            sanitized = _INVALID_IN_XML.sub("\ufffd", remove_control_characters(fragment.text))
            for index, part in enumerate((_EMBEDDED_LTR if is_rtl else _EMBEDDED_RTL).split(sanitized)):
                if part:
                    _add_run(paragraph, fragment._replace(text=part), is_rtl=is_rtl != bool(index % 2))


def _add_run(paragraph: "Paragraph", fragment: Fragment, *, is_rtl: bool) -> None:
    run = paragraph.add_run(fragment.text)
    run.font.rtl = is_rtl or None
    if fragment.link:
        run.font.superscript = True
        paragraph._p.append(link := _create_element("hyperlink", anchor=fragment.link))
        link.append(run._r)
    run._r.get_or_add_rPr().append(_create_element("lang", **_get_language_attributes(fragment.language)))


@cache
def _get_language_attributes(language: str) -> dict[str, str]:
    """Return the attributes of `w:lang`. Word needs a tag with a region, and has one attribute per script class."""
    from babel.core import get_global, parse_locale

    _, territory, script, *_ = parse_locale(get_global("likely_subtags").get(language, language))
    tag = f"{language}-{territory}" if territory else language
    if language in _EAST_ASIAN_LANGUAGES:
        return {"eastAsia": tag}
    if script in ("Latn", "Cyrl", "Grek", None):
        return {"val": tag}
    return {"bidi": tag} if script in ("Arab", "Hebr", "Thaa") else {"val": tag, "bidi": tag}


def _create_element(tag: str, **attributes: str) -> Any:
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn

    return OxmlElement(f"w:{tag}", {qn(f"w:{name}"): value for name, value in attributes.items()})
