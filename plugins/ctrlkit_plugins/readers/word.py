"""Word documents."""

from collections.abc import Iterator
from typing import Any

import attrs

from ctrlkit import Reader, Record, Source
from ctrlkit.toolkit import require
from ctrlkit_plugins.readers.config import TABLES
from ctrlkit_plugins.readers.outline import Outline
from ctrlkit_plugins.readers.table_grid import Cell, TableGrid, parse_span
from ctrlkit_plugins.readers.word_parts.package import W, load_package
from ctrlkit_plugins.readers.word_parts.runs import RunReader, get_property

BODY_TEXT_LEVEL = "9"
REMOVED_ELEMENTS = (
    ".//w:del | .//w:moveFrom | .//w:tr[w:trPr/w:del] | .//w:sdt[w:sdtPr/w:showingPlcHdr]"
    " | .//*[local-name()='Fallback']"
)
"""Tracked deletions, placeholder text of empty form fields, and the fallback copies of text boxes."""


@attrs.define
class Docx(Reader):
    """The visible text of a Word document, with tracked changes accepted."""

    suffixes = (".docx",)

    def ready(self) -> None:
        require("lxml", "files")

    def read(self, source: Source) -> Iterator[Record]:
        document, styles, note_parts = load_package(source)
        for part in (document, *note_parts):
            for element in part.xpath(REMOVED_ELEMENTS, namespaces={"w": W.strip("{}")}):
                element.getparent().remove(element)
        runs = RunReader(document, styles)
        builder = _OutlineBuilder(runs)
        builder.add_children(document.find(f"{W}body"), TableGrid())
        for note in (note for part in note_parts for note in part):
            if (f"{note.tag}Reference", note.get(f"{W}id")) in runs.note_references:
                builder.add_children(note, TableGrid())
        yield builder.outline.build_record(source.name)


class _OutlineBuilder:
    def __init__(self, runs: RunReader) -> None:
        self.outline = Outline()
        self._runs = runs

    def add_children(self, parent: Any, grid: TableGrid) -> None:
        for element in parent:
            if element.tag == f"{W}tr" and (cells := self._read_cells(element)):
                is_first = next(element.itersiblings(f"{W}tr", preceding=True), None) is None
                is_header = is_first and next(element.itersiblings(f"{W}tr"), None) is not None
                self.outline.add_row(grid.expand_row(cells, is_header=is_header), is_header=is_header)
                continue
            if element.tag == f"{W}p":
                self._add_paragraph(element)
            self.add_children(element, TableGrid() if element.tag == f"{W}tbl" else grid)

    def _read_cells(self, row: Any) -> list[Cell]:
        """Return the cells of `row`, or none if it is part of a layout table."""
        cells = [
            Cell(
                " ".join(map(self._runs.read_paragraph, cell.iter(f"{W}p"))),
                column_span=parse_span(get_property([cell], "tcPr/gridSpan")),
                is_merged_up=get_property([cell], "tcPr/vMerge") not in (None, "restart"),
            )
            for cell in row.iterchildren(f"{W}tc", f"{W}sdt")
        ]
        if len(cells) < 2 or max(len(cell.text) for cell in cells) > TABLES.max_cell_characters:
            return []
        skipped = get_property([row], "trPr/gridBefore")
        return [Cell("", column_span=parse_span(skipped)), *cells] if skipped not in (None, "0") else cells

    def _add_paragraph(self, paragraph: Any) -> None:
        property_sources = self._runs.list_style_chain(paragraph, "pPr/pStyle")
        style_name = (get_property(property_sources[1:2], "name") or "").casefold()
        if style_name.startswith("toc"):
            return
        text = self._runs.read_paragraph(paragraph)
        outline_level = get_property(property_sources, "pPr/outlineLvl") or BODY_TEXT_LEVEL
        if style_name == "title" or (outline_level != BODY_TEXT_LEVEL and outline_level.isdecimal()):
            self.outline.add_block("heading", text, level=0 if style_name == "title" else 1 + int(outline_level[0]))
        elif get_property(property_sources, "pPr/numPr/numId") not in (None, "0"):
            depth = get_property(property_sources, "pPr/numPr/ilvl") or ""
            self.outline.add_block("item", text, level=1 + int(depth[0]) if depth.isdecimal() else 1)
        else:
            self.outline.add_lines(text)
