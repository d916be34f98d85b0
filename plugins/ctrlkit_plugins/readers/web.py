"""HTML, and Markdown, which is converted to HTML first."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any

import attrs

from ctrlkit import DocumentError, Reader, Record, Source
from ctrlkit.toolkit import decode
from ctrlkit_plugins.readers.archives import MEGABYTE
from ctrlkit_plugins.readers.config import TABLES, WEB
from ctrlkit_plugins.readers.main_content import select_main_content
from ctrlkit_plugins.readers.outline import Outline, format_superscript
from ctrlkit_plugins.readers.table_grid import Cell, TableGrid, parse_span
from ctrlkit_plugins.readers.visibility import remove_hidden_nodes

HEADING_LEVELS = {f"h{level}": level for level in range(1, 7)}
BLOCK_TAGS = frozenset(
    "address article blockquote br caption dd details div dl dt figcaption figure header hr li ol p pre section "
    "summary table td th tr ul".split()
).union(HEADING_LEVELS)
MAX_HTML_BYTES, MAX_MARKDOWN_BYTES = 30 * MEGABYTE, 10 * MEGABYTE
"""Parsing takes up to 40 times as much memory. A saved page may embed its images."""
_TURN_START = re.compile(
    r"\n(?=([ >]{0,12})[*_]{0,2}(?:\[?\d\d?:\d\d|(?![a-z\d])(?:\w{1,4}\. )*\w[^:\n.|]{0,40}:[*_]{0,2} ))"
)
"""A line that starts with a time or a speaker's label. Group 1 is its indentation and quotation marks."""


@attrs.define
class Html(Reader):
    """The visible main content of a web page."""

    suffixes = (".html", ".htm", ".xhtml")

    def read(self, source: Source) -> Iterator[Record]:
        _validate_size(source, MAX_HTML_BYTES, "HTML")
        yield build_html_outline(decode(source.data, is_html=True)).build_record(source.name)


@attrs.define
class Markdown(Reader):
    """Markdown, without its front matter, code blocks and struck text."""

    suffixes = (".md", ".markdown")

    def read(self, source: Source) -> Iterator[Record]:
        _validate_size(source, MAX_MARKDOWN_BYTES, "Markdown")
        # Insert a blank line before each turn, which Markdown would otherwise merge into the previous block.
        page = _parse_html(_build_markdown_parser().render(_TURN_START.sub(r"\n\1\n", source.text())))
        page.strip_tags(["pre"])
        remove_hidden_nodes(page)
        yield _build_outline([page.body]).build_record(source.name)


def _validate_size(source: Source, max_bytes: int, format_name: str) -> None:
    if len(source.data) > max_bytes:
        raise DocumentError(f"the file is larger than the limit of {max_bytes // MEGABYTE} MB for {format_name}")


@cache
def _build_markdown_parser() -> Any:
    from markdown_it import MarkdownIt
    from mdit_py_plugins.footnote import footnote_plugin
    from mdit_py_plugins.front_matter import front_matter_plugin

    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).use(front_matter_plugin).use(footnote_plugin)


def build_html_outline(markup: str) -> Outline:
    """Return the visible article of the HTML page `markup`."""
    page = _parse_html(markup)
    control_ids = set()
    for node in page.css("button, input"):
        while (node := node.parent) and node.mem_id not in control_ids:
            control_ids.add(node.mem_id)
    remove_hidden_nodes(page)
    return _build_outline(select_main_content(page, control_ids) if page.body else [])


def _parse_html(markup: str) -> Any:
    from selectolax.lexbor import LexborHTMLParser

    return LexborHTMLParser(markup)


def _build_outline(roots: list[Any]) -> Outline:
    visitor = _OutlineVisitor()
    for root in filter(None, roots):
        visitor.visit_tree(root)
    return visitor.outline


class _OutlineVisitor:
    """Traverses elements iteratively, since a page's depth can exceed Python's recursion limit."""

    def __init__(self) -> None:
        self.outline = Outline()
        self._open_tag_counts: Counter[str] = Counter()
        self._text_parts: list[str] = []
        self._link_character_count = 0
        self._cells: list[Cell] | None = None
        self._grids = [TableGrid()]
        self._has_title = False

    def visit_tree(self, root: Any) -> None:
        stack = [(root, True)]
        while stack:
            node, is_entering = stack.pop()
            if node.is_text_node:
                self._append_text(node.text_content or "")
            elif node.tag == "sup":
                preceding_text = "".join(self._text_parts[-1:])
                self._append_text("" if node.css_first("a") else format_superscript(node.text(), preceding_text))
            elif node.is_element_node and is_entering:
                self._enter_element(node)
                stack += [(node, False), *((child, True) for child in reversed([*node.iter(include_text=True)]))]
            elif node.is_element_node:
                self._leave_element(node)
        self._end_block()

    def _append_text(self, text: str) -> None:
        if self._open_tag_counts["pre"] and self._cells is None:
            *lines, text = text.split("\n\n")
            for line in lines:
                self._text_parts.append(line)
                self._end_block()
        self._text_parts.append(text)
        self._link_character_count += len(text.strip()) if self._open_tag_counts["a"] else 0

    def _enter_element(self, node: Any) -> None:
        if node.tag in BLOCK_TAGS:
            self._end_block()
        if node.tag == "table":
            self._grids.append(TableGrid())
        elif node.tag == "tr" and _is_data_row(node, has_open_spans=self._grids[-1].has_open_spans):
            self._cells = []
        elif node.tag in ("tr", "tbody", "tfoot"):
            self._grids[-1].close_spans()
        self._open_tag_counts[node.tag] += 1

    def _leave_element(self, node: Any) -> None:
        if self._cells is not None and node.tag in ("td", "th"):
            spans = (parse_span(node.attributes.get(name)) for name in ("colspan", "rowspan"))
            self._cells.append(Cell("".join(self._text_parts), next(spans), next(spans)))
            self._text_parts = []
        elif self._cells is not None and node.tag == "tr":
            is_header = not node.css_first("td")
            self.outline.add_row(self._grids[-1].expand_row(self._cells, is_header=is_header), is_header=is_header)
            self._cells, self._text_parts, self._link_character_count = None, [], 0
        elif node.tag in BLOCK_TAGS:
            self._end_block()
        if node.tag == "table":
            self._grids.pop()
        self._open_tag_counts[node.tag] -= 1

    def _end_block(self) -> None:
        if self._cells is not None:
            self._text_parts.append(" ")
            return
        text, link_character_count = "".join(self._text_parts).strip(), self._link_character_count
        self._text_parts, self._link_character_count = [], 0
        if not text:
            return
        if level := next((level for tag, level in HEADING_LEVELS.items() if self._open_tag_counts[tag]), 0):
            self.outline.add_block("heading", text, level=0 if level == 1 and not self._has_title else level)
            self._has_title = True
        elif not self._open_tag_counts["li"]:
            self.outline.add_block("paragraph", text)
        elif link_character_count < WEB.min_menu_link_density * len(text):
            self.outline.add_block("item", text, level=min(self._open_tag_counts["li"], len(HEADING_LEVELS)))


def _is_data_row(row: Any, *, has_open_spans: bool) -> bool:
    """Whether `row` holds data, rather than being part of a layout table."""
    cells = list(row.iter())
    is_short = all(len(cell.text().strip()) <= TABLES.max_cell_characters for cell in cells)
    return len(cells) + has_open_spans > 1 and is_short and not row.css_first("table")
