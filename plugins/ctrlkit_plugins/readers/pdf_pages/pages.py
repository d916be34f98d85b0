"""Runs the stages over all pages of a PDF."""

from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

import pypdfium2

from ctrlkit import DocumentError
from ctrlkit.toolkit import is_closed
from ctrlkit_plugins.readers.outline import Outline
from ctrlkit_plugins.readers.pdf_pages.columns import find_gutters, sort_fragments
from ctrlkit_plugins.readers.pdf_pages.config import SCANS
from ctrlkit_plugins.readers.pdf_pages.content import BitmapPool, PageContent
from ctrlkit_plugins.readers.pdf_pages.fragments import PageFragments
from ctrlkit_plugins.readers.pdf_pages.geometry import Box, Fragment, Line, count_words
from ctrlkit_plugins.readers.pdf_pages.hidden_text import Visibility
from ctrlkit_plugins.readers.pdf_pages.margins import (
    is_in_margin,
    remove_line_numbers,
    remove_running_heads,
    split_footnotes,
)
from ctrlkit_plugins.readers.pdf_pages.paragraphs import build_outline
from ctrlkit_plugins.readers.pdf_pages.rows import build_lines
from ctrlkit_plugins.readers.pdf_pages.scans import ImageKind, classify_images

MAX_PAGES = 2000


class Page(NamedTuple):
    number: int
    box: Box
    fragments: list[Fragment]
    slanted_texts: list[str]
    rules: list[Box]
    has_graphics: bool
    has_ocr_layer: bool
    image_kind: ImageKind
    """Only classified if the page has no more text than a stamp."""


def load_pages(data: bytes) -> list[Page]:
    """Extract the visible fragments of each page of the PDF `data`.

    Raises:
        DocumentError: The file is damaged or encrypted, or has more than `MAX_PAGES` pages.
    """
    try:
        with pypdfium2.PdfDocument(data) as document:
            if len(document) > MAX_PAGES:
                raise DocumentError(f"the PDF has more than the limit of {MAX_PAGES:,} pages")
            bitmaps = BitmapPool()
            return [_load_page(document, index, bitmaps) for index in range(len(document))]
    except pypdfium2.PdfiumError as error:
        if getattr(error, "err_code", None) == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise DocumentError("the PDF is locked with a password; save an unlocked copy") from None
        raise DocumentError(f"the file is damaged, or is not a PDF: {error}") from None


def _load_page(document: pypdfium2.PdfDocument, index: int, bitmaps: BitmapPool) -> Page:
    content = PageContent(document[index], bitmaps)
    visibility = Visibility(content)
    text = PageFragments(content, visibility)
    word_count = sum(count_words(fragment.text) for fragment in text.fragments[: SCANS.max_stamp_words + 1])
    has_text = visibility.has_ocr_layer or word_count > SCANS.max_stamp_words
    image_kind = ImageKind.NONE if has_text else classify_images(content)
    has_graphics = any(item.kind != pypdfium2.raw.FPDF_PAGEOBJ_TEXT for item in content.objects)
    content.page.close()
    fragments = remove_line_numbers(text.fragments)
    has_ocr_layer = visibility.has_ocr_layer
    return Page(index + 1, text.box, fragments, text.slanted_texts, text.rules, has_graphics, has_ocr_layer, image_kind)


def remove_headers_and_footers(pages: Sequence[Page]) -> list[Page]:
    """Return `pages` without running heads and page numbers."""
    remaining = remove_running_heads([(page.fragments, page.box) for page in pages])
    return [page._replace(fragments=fragments) for page, fragments in zip(pages, remaining, strict=True)]


def find_scanned_pages(pages: Sequence[Page]) -> list[int]:
    """Return the numbers of the pages whose text is only in an image."""

    has_only_stamp = [page.image_kind is not ImageKind.NONE and _has_only_stamp(page) for page in pages]
    if all(is_stamped or not page.fragments for page, is_stamped in zip(pages, has_only_stamp, strict=True)):
        return [page.number for page in pages if page.image_kind is not ImageKind.NONE]
    # After OCR, paper without print or text is a blank page.
    has_any_ocr_layer = any(page.has_ocr_layer for page in pages)
    return [
        page.number
        for page, is_stamped in zip(pages, has_only_stamp, strict=True)
        if page.image_kind is ImageKind.PRINT
        or (page.image_kind is ImageKind.PAPER and is_stamped and not has_any_ocr_layer)
    ]


def _has_only_stamp(page: Page) -> bool:
    body = " ".join(item.text for item in page.fragments if not is_in_margin(item.box, page.box))
    return count_words(body) <= SCANS.max_body_stamp_words and not is_closed(body)


def assemble_outline(pages: Sequence[Page]) -> Outline:
    """Build the outline of `pages`. Footnotes and slanted text are moved to the end, so that they split no sentence."""
    sizes = [item.box.height for page in pages for item in page.fragments for _ in range(count_words(item.text))]
    font_size, body, footnotes = median(sizes or [1.0]), list[Line](), list[Line]()
    for page in pages:
        gutters = find_gutters(page.fragments, page.rules)
        lines = list(build_lines(sort_fragments(page.fragments, gutters), gutters, page.number))
        page_body, page_footnotes = split_footnotes(lines, font_size)
        body += page_body
        footnotes += page_footnotes
    outline = build_outline(body + footnotes, font_size)
    for page_number, text in _list_slanted_texts(pages):
        outline.add_paginated("paragraph", [(page_number, text)])
    return outline


def _list_slanted_texts(pages: Sequence[Page]) -> Iterator[tuple[int, str]]:
    """Yield a watermark only for the first page that has it."""
    seen = set[str]()
    for page in pages:
        yield from ((page.number, text) for text in page.slanted_texts if text not in seen)
        seen.update(page.slanted_texts)
