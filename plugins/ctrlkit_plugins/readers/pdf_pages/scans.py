"""Distinguishes a scanned page from a photograph, a figure or a background, by its pixels."""

from enum import Enum, auto

import numpy as np

from ctrlkit_plugins.readers.pdf_pages.config import SCANS, VISIBILITY
from ctrlkit_plugins.readers.pdf_pages.content import PageContent


class ImageKind(Enum):
    NONE = auto()
    PICTURE = auto()
    PAPER = auto()
    """A full page of paper, on which no lines of print were detected. It may be blank or handwritten."""
    PRINT = auto()


def classify_images(content: PageContent) -> ImageKind:
    if content.image_coverage < SCANS.min_image_coverage:
        return ImageKind.NONE
    red, green, blue = np.moveaxis(content.backdrop, 2, 0)
    brightness = np.maximum(np.maximum(red, green), blue).astype(np.int16)
    paper = float(np.median(brightness[::4, ::4]))
    is_paper = np.abs(brightness[::4, ::4] - paper) <= SCANS.paper_tolerance
    if paper < SCANS.min_paper_brightness or is_paper.mean() < SCANS.min_paper_fraction:
        return ImageKind.PICTURE
    is_ink = brightness < paper - VISIBILITY.min_print_contrast / 2
    # In narrow strips, the lines of a skewed scan are still separated by blank pixel rows.
    for strip in np.array_split(is_ink, SCANS.strip_count, axis=1):
        is_text_row = (strip[:, 1:] & ~strip[:, :-1]).sum(axis=1) >= SCANS.min_strokes_per_strip
        edges = np.flatnonzero(np.diff(is_text_row, prepend=False, append=False))
        heights = (edges[1::2] - edges[::2]) / content.scale
        if ((SCANS.min_line_points <= heights) & (heights <= SCANS.max_line_points)).sum() >= SCANS.min_line_count:
            return ImageKind.PRINT
    chroma = np.ptp(content.backdrop[::4, ::4], axis=2)
    is_colored = (chroma >= SCANS.min_color_chroma).mean() > SCANS.max_color_fraction
    return ImageKind.PICTURE if is_colored or content.image_coverage < SCANS.min_page_coverage else ImageKind.PAPER
