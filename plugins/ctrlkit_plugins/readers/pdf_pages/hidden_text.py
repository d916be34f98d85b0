"""Finds the characters that a reader cannot see, by comparing renderings of the page with and without its text.

One comparison covers opaque shapes, background colors, transparency, clipping, render modes and disabled layers.
"""

import ctypes
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pypdfium2 import raw

from ctrlkit_plugins.readers.pdf_pages.config import SCANS, VISIBILITY
from ctrlkit_plugins.readers.pdf_pages.content import Mask, PageContent, Pixels, find_centered_in, get_address
from ctrlkit_plugins.readers.pdf_pages.geometry import LINE_END_HYPHENS, Box

_SAMPLE_X, _SAMPLE_Y = np.linspace(0.2, 0.8, 8), np.array([0.6, 0.45] * 4)
"""Sample points in a character's box, as fractions from its top left corner."""
_LOW_PUNCTUATION = ".,"
"""The sample points miss these, and they are too frequent to check pixel by pixel."""


def _is_plain(content: PageContent) -> bool:
    """Whether the page has only dark, opaque, unclipped text and hairlines, so that it need not be rendered."""
    if set(content.list_annotation_types()) - {raw.FPDF_ANNOT_LINK}:
        return False
    channels = [ctypes.c_uint() for _ in "RGBA"]
    for handle, kind, box in content.objects:
        if kind == raw.FPDF_PAGEOBJ_PATH and min(box.width, box.height) <= VISIBILITY.max_hairline_points:
            continue
        if (
            kind != raw.FPDF_PAGEOBJ_TEXT
            or raw.FPDFTextObj_GetTextRenderMode(handle) != raw.FPDF_TEXTRENDERMODE_FILL
            or raw.FPDFPageObj_HasTransparency(handle)
            or raw.FPDFClipPath_CountPaths(raw.FPDFPageObj_GetClipPath(handle)) > 0
            or not raw.FPDFPageObj_GetFillColor(handle, *channels)
            or min(channel.value for channel in channels[:3]) > VISIBILITY.max_plain_brightness
            or _is_optional_content(handle)
        ):
            return False
    return True


def _is_optional_content(handle: object) -> bool:
    """Whether the page object `handle` is in a layer, which may be disabled."""
    name, size = (ctypes.c_ushort * 3)(), ctypes.c_ulong()
    for index in range(raw.FPDFPageObj_CountMarks(handle)):
        raw.FPDFPageObjMark_GetName(raw.FPDFPageObj_GetMark(handle, index), name, ctypes.sizeof(name), size)
        if bytes(name) == "OC\0".encode("utf-16-le"):
            return True
    return False


class Visibility:
    """Masks over the characters of a page. No whitespace is hidden."""

    def __init__(self, content: PageContent) -> None:
        self._content = content
        boxes = content.boxes
        is_marked = find_centered_in(boxes, content.get_annotation_boxes(raw.FPDF_ANNOT_REDACT))
        is_tiny = (boxes[:, 2:] - boxes[:, :2]).max(axis=1) < VISIBILITY.min_font_points
        is_on_page = find_centered_in(boxes, [content.box])
        has_ink = is_on_page & (~content.is_space if _is_plain(content) else self._find_ink())
        is_blank = ~(has_ink | content.is_space)
        is_ocr = self._find_ocr_text(is_blank & is_on_page, int(has_ink.sum()))
        self.has_ocr_layer = bool(is_ocr.any())
        # A zero-width character has no ink of its own, so it is as visible as the character before it.
        is_empty = (boxes[:, 2] <= boxes[:, 0]) | (is_tiny & ~has_ink)
        is_hidden = (is_blank & ~is_ocr) | is_marked | (is_tiny & has_ink & self._find_tiny_fonts(is_tiny & has_ink))
        for index in np.flatnonzero(is_empty[1:] & ~content.is_space[1:] & ~content.is_space[:-1]):
            is_hidden[index + 1] = is_hidden[index]
        self.is_hidden: Mask = is_hidden & ~content.is_space
        self.is_redacted: Mask = self.is_hidden & (is_marked | self._find_bars())
        """Characters that a visible bar or redaction annotation hides."""

    def _find_tiny_fonts(self, candidates: Mask) -> Mask:
        is_tiny = candidates.copy()
        for index in np.flatnonzero(candidates).tolist():
            is_tiny[index] = self._content.get_placement(index).font_size < VISIBILITY.min_font_points
        return is_tiny

    def _find_ink(self) -> Mask:
        content = self._content
        has_ink = np.zeros(len(content.text), bool)
        for indices, pixels in self._render_layers():
            points = self._locate_samples(indices)
            contrast = np.abs(pixels[points].astype(np.int16) - content.backdrop[points])
            has_ink[indices] = contrast.max(axis=(1, 2), initial=0) >= VISIBILITY.min_contrast
            only_edges = set()
            for index in indices[~has_ink[indices]].tolist():
                if content.text[index] in _LOW_PUNCTUATION and index and has_ink[index - 1]:
                    has_ink[index] = True
                    continue
                glyph = Box(*content.text_page.get_charbox(index))
                middle = glyph._replace(bottom=glyph.bottom + glyph.height / 4, top=glyph.top - glyph.height / 4)
                if not self._has_ink_in(pixels, glyph):
                    has_ink[index] = self._is_legible_without_font(index)
                elif content.text[index].isalnum() and not self._has_ink_in(pixels, middle):
                    only_edges.add(index)
                else:
                    has_ink[index] = True
            # Letters may protrude from under a bar. Between visible ones, it is a glyph with an empty middle.
            for index in only_edges:
                neighbors = slice(max(0, index - 1), index + 2)
                has_ink[index] = (has_ink[neighbors] | content.is_space[neighbors]).sum() == 2
        return has_ink

    def _render_layers(self) -> Iterator[tuple[NDArray[np.intp], Pixels]]:
        """Yield character indices with a rendering of only their text. Text that overlaps is in separate layers."""
        content, indices = self._content, np.flatnonzero(~self._content.is_space)
        if not len(indices):
            return
        objects, layers = content.get_objects(raw.FPDF_PAGEOBJ_TEXT), []
        depth = np.zeros(content.backdrop.shape[:2], np.uint8)
        boxes = content.convert_to_pixels(np.array([item.box for item in objects]).reshape(-1, 4))
        margins = (boxes[:, 3] - boxes[:, 1])[:, None] * (0.2, 0.35, -0.2, -0.35)
        for left, top, right, bottom in np.rint(boxes + margins).clip(0, max(depth.shape)).astype(int).tolist():
            area = depth[top:bottom, left:right]
            layers.append(layer := int(area.max(initial=0)) % VISIBILITY.max_layer_count)
            area[:] = layer + 1
        if not any(layers):
            yield indices, content.render_without([], "text")
            return
        by_address = {get_address(item.handle): layer for item, layer in zip(objects, layers, strict=True)}
        character_layers = np.array(
            [by_address.get(get_address(content.get_text_object(i)), 0) for i in indices.tolist()]
        )
        for layer in set(layers):
            others = [item for item, other in zip(objects, layers, strict=True) if other != layer]
            yield indices[character_layers == layer], content.render_without(others, "text")

    def _locate_samples(self, indices: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the rows and columns of a few pixels in each character, in shape (len(indices), sample_count)."""
        height, width, _ = self._content.backdrop.shape
        left, top, right, bottom = self._content.convert_to_pixels(self._content.boxes[indices]).T[:, :, None]
        rows = (top + (bottom - top) * _SAMPLE_Y).clip(0, height - 1).astype(np.intp)
        return rows, (left + (right - left) * _SAMPLE_X).clip(0, width - 1).astype(np.intp)

    def _sample_backdrop(self, indices: NDArray[np.intp]) -> Pixels:
        return self._content.backdrop[self._locate_samples(indices)]

    def _has_ink_in(self, pixels: Pixels, box: Box) -> bool:
        difference = self._content.crop_pixels(pixels, box) - self._content.crop_pixels(self._content.backdrop, box)
        return bool(np.abs(difference).max(initial=0) >= VISIBILITY.min_contrast)

    def _is_legible_without_font(self, index: int) -> bool:
        """Whether this machine lacks the glyph, and the character's color would stand out on one that has it."""
        content = self._content
        font = raw.FPDFTextObj_GetFont(content.get_text_object(index))
        if raw.FPDFFont_GetIsEmbedded(font) or self._is_unpainted(index) or self._has_glyph(font, index):
            return False
        background = content.crop_pixels(content.backdrop, Box(*content.boxes[index]))
        return bool(len(background)) and bool(
            np.abs(np.median(background, axis=0) - content.get_fill_color(index)[:3]).max() >= VISIBILITY.min_contrast
        )

    def _has_glyph(self, font: object, index: int) -> bool:
        character = self._content.text[index]
        is_standard = character < "\u0100" or character in LINE_END_HYPHENS  # PDFium's built-in fonts have these.
        return is_standard or bool(raw.FPDFFont_GetGlyphPath(font, ord(character), 1))

    def _is_unpainted(self, index: int) -> bool:
        mode = raw.FPDFTextObj_GetTextRenderMode(self._content.get_text_object(index))
        is_invisible = mode in (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP)
        return is_invisible or self._content.get_fill_color(index)[3] == 0

    def _find_ocr_text(self, is_blank: Mask, visible_count: int) -> Mask:
        """Return the characters without ink that transcribe an image, where that image is visible.

        Two of three conditions must hold: the text is unpainted, the page is a scan, and the image has print there.
        """
        content = self._content
        images = [item.box for item in content.get_objects(raw.FPDF_PAGEOBJ_IMAGE)]
        is_scan = content.image_coverage >= SCANS.min_image_coverage and visible_count <= SCANS.max_stamp_characters
        is_ocr = is_blank & find_centered_in(content.boxes, images)
        indices = np.flatnonzero(is_ocr)
        if not len(indices):
            return is_ocr
        is_unpainted = np.array([self._is_unpainted(index) for index in indices.tolist()])
        has_print = np.ptp(self._sample_backdrop(indices), axis=1).max(axis=1) >= VISIBILITY.min_print_contrast
        # The positions of an OCR layer are approximate, so its characters are classified together.
        is_over_print = has_print.mean() >= SCANS.min_print_fraction
        is_ocr[indices] = is_unpainted.astype(int) + is_scan + is_over_print >= 2
        for index in indices[is_ocr[indices] & ~has_print].tolist():
            box = Box(*content.boxes[index])
            box = box._replace(bottom=box.bottom + box.height / 5, top=box.top - box.height / 5)
            pixels = content.crop_pixels(content.backdrop, box)
            if len(pixels) and np.ptp(pixels, axis=0).max() < VISIBILITY.min_contrast and self._is_covered(pixels, box):
                is_ocr[index] = False
        return is_ocr

    def _is_covered(self, pixels: NDArray[np.int16], box: Box) -> bool:
        """Whether uniform `pixels` are a bar in the scan or a shape over it, rather than blank paper."""
        if pixels.max() < VISIBILITY.min_print_contrast:
            return True
        return bool(np.abs(pixels - self._content.crop_pixels(self._images_only, box)).max() >= VISIBILITY.min_contrast)

    @cached_property
    def _images_only(self) -> Pixels:
        kinds = raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_FORM
        others = [item for item in self._content.objects if item.kind not in kinds]
        return self._content.render_without(others, "images", draw_annotations=False)

    def _find_bars(self) -> Mask:
        """Return the hidden characters whose background differs from that of the visible text."""
        content, is_bar = self._content, np.zeros_like(self.is_hidden)
        hidden, visible = np.flatnonzero(self.is_hidden), np.flatnonzero(~self.is_hidden & ~content.is_space)
        if len(hidden) and len(visible):
            paper = np.median(self._sample_backdrop(visible), axis=(0, 1))
            background = np.median(self._sample_backdrop(hidden), axis=1)
            is_bar[hidden] = np.abs(background - paper).max(axis=1) >= VISIBILITY.min_print_contrast
        return is_bar
