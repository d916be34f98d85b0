"""Turns the visible characters of a page into fragments of text, in coordinates in which the text is upright."""

import cmath
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import mode

import numpy as np
from numpy.typing import NDArray
from pypdfium2 import raw

from ctrlkit_plugins.readers.outline import REDACTION_MARK, format_superscript
from ctrlkit_plugins.readers.pdf_pages.config import FRAGMENTS
from ctrlkit_plugins.readers.pdf_pages.content import Boxes, Mask, PageContent, Placement
from ctrlkit_plugins.readers.pdf_pages.geometry import LINE_END_HYPHENS, Box, Fragment, group_by_baseline
from ctrlkit_plugins.readers.pdf_pages.hidden_text import Visibility
from ctrlkit_plugins.readers.pdf_pages.right_to_left import RTL_LETTER, is_right_to_left, restore_logical_order

_LINE = re.compile(rf"[^\s](?:[^\r\n{LINE_END_HYPHENS}]*[^\s{LINE_END_HYPHENS}])?[{LINE_END_HYPHENS}]?")
_ATTACHED_DIGIT = re.compile(r"(?<=\S)[-−]?\d")


class PageFragments:
    """The `fragments` of a page, its `slanted_texts` (watermarks, rotated labels), its `box` and horizontal `rules`."""

    def __init__(self, content: PageContent, visibility: Visibility) -> None:
        self._content, self._visibility = content, visibility
        self._is_rtl = is_right_to_left(content.text)
        visible = np.flatnonzero(~(content.is_space | visibility.is_hidden))
        self._direction, self._rotation = _detect_orientation(content, visible)
        self._boxes = self._rotate_array(content.boxes)
        rules = self._rotate_boxes(content.rules)
        rules = [box for box in rules if box.height <= min(FRAGMENTS.max_rule_points, box.width)]
        strikes = rules + self._rotate_boxes(content.get_annotation_boxes(raw.FPDF_ANNOT_STRIKEOUT))
        self._strikes = np.array([(box.left, box.right, (box.bottom + box.top) / 2) for box in strikes]).reshape(-1, 3)
        self.slanted_texts: list[str] = []
        self.box = self._mirror_box(self._rotate_boxes([content.box])[0])
        self.rules = [self._mirror_box(rule) for rule in rules]
        self.fragments = _merge_adjacent([fragment for fragment in self._split_lines() if fragment.text.strip()])

    def _rotate_array(self, boxes: Boxes) -> Boxes:
        corners = (boxes[:, [0, 2]] + 1j * boxes[:, [1, 3]]) * self._rotation
        x, y = np.sort(corners.real), np.sort(corners.imag)
        return np.stack([x[:, 0], y[:, 0], x[:, 1], y[:, 1]], axis=1)

    def _rotate_boxes(self, boxes: list[Box]) -> list[Box]:
        return [Box(*row) for row in self._rotate_array(np.array(boxes).reshape(-1, 4)).tolist()]

    def _mirror_box(self, box: Box) -> Box:
        return Box(-box.right, box.bottom, -box.left, box.top) if self._is_rtl else box

    def _get_em_box(self, index: int, placement: Placement | None = None) -> Box:
        """Return a box as high as the font size. PDFium's own boxes vary with the font and the glyph."""
        origin, _, size = placement or self._content.get_placement(index)
        left, bottom, right, top = self._boxes[index].tolist()
        if not 0.3 * (top - bottom) < size < 5 * (top - bottom):  # A Type 3 font has a scale of its own.
            size = max(top - bottom, 1.0)
        baseline = (origin * self._rotation).imag
        return Box(left, baseline - FRAGMENTS.descent_ems * size, right, baseline + (1 - FRAGMENTS.descent_ems) * size)

    def _find_lines(self) -> list[slice]:
        """Return PDFium's lines, without the breaks that it makes at the vowel marks of right-to-left text."""
        text, lines = self._content.text, list[slice]()
        for match in _LINE.finditer(text):
            if lines and RTL_LETTER.search(text[lines[-1]]):
                previous, current = (
                    Box(*self._boxes[self._select_representative(range(s.start, s.stop))])
                    for s in (lines[-1], slice(*match.span()))
                )
                if previous.is_level_with(current) or not any(map(str.isalnum, match[0])):
                    lines[-1] = slice(lines[-1].start, match.end())
                    continue
            lines.append(slice(*match.span()))
        return lines

    def _split_lines(self) -> Iterator[Fragment]:
        content, visibility = self._content, self._visibility
        for span in self._find_lines():
            is_visible = ~(content.is_space[span] | visibility.is_hidden[span])
            if not is_visible.any():
                continue
            indices = span.start + np.flatnonzero(is_visible | visibility.is_redacted[span])
            boxes = self._boxes[indices]
            if has_rtl := bool(RTL_LETTER.search(content.text[span])):
                indices = indices[np.argsort(boxes[:, 0], kind="stable")]
                boxes = self._boxes[indices]
                gaps = boxes[1:, 0] - np.maximum.accumulate(boxes[:-1, 2])
            else:
                gaps = np.maximum(boxes[1:, 0] - boxes[:-1, 2], boxes[:-1, 0] - boxes[1:, 2])
            is_apart = (boxes[1:, 1] > boxes[:-1, 3]) | (boxes[1:, 3] < boxes[:-1, 1])
            is_break = (is_apart & (not has_rtl)) | (gaps > FRAGMENTS.min_box_gap * (boxes[1:, 3] - boxes[1:, 1]))
            edges = [0, *(np.flatnonzero(is_break) + 1).tolist(), len(indices)]
            lefts, rights, slanted = boxes[:, 0].tolist(), boxes[:, 2].tolist(), []
            for start, end in pairwise(edges):
                members = sorted(indices[start:end].tolist())
                representative = self._select_representative(members)
                placement = content.get_placement(representative)
                if abs(placement.direction - self._direction) > FRAGMENTS.max_skew_radians:
                    slanted += members
                    continue
                follows_hidden = bool(start and visibility.is_hidden[indices[start - 1] + 1 : members[0]].any())
                _, bottom, _, top = self._get_em_box(representative, placement)
                box = Box(min(lefts[start:end]), bottom, max(rights[start:end]), top)
                text = self._read_rtl(members, box) if has_rtl else self._read_ltr(members[0], members[-1] + 1, box)
                if not has_rtl and start and content.is_space[members[0] - 1]:
                    text = f" {text}"
                yield Fragment(text, self._mirror_box(box), members[0], follows_hidden)
            if slanted:
                kept = (i for i in range(min(slanted), max(slanted) + 1) if not visibility.is_hidden[i])
                self.slanted_texts.append("".join(content.text[index] for index in kept))

    def _select_representative(self, indices: Sequence[int]) -> int:
        """Return the index of a letter near the middle, which is unlikely to be a superscript or a symbol."""
        return next(
            (index for index in indices[len(indices) // 2 :] if self._content.text[index].isalpha()), indices[0]
        )

    def _get_characters(self, start: int, end: int, box: Box) -> list[str]:
        """Return a string per character from `start` to `end`, which is empty if it is hidden or struck out."""
        characters, is_hidden = list(self._content.text[start:end]), self._visibility.is_hidden[start:end]
        is_removed: Mask = is_hidden
        if len(self._strikes):
            low, high = (box.bottom + (FRAGMENTS.descent_ems + ems) * box.height for ems in FRAGMENTS.strike_band_ems)
            for left, right, _ in self._strikes[(low < self._strikes[:, 2]) & (self._strikes[:, 2] < high)]:
                centers = (self._boxes[start:end, 0] + self._boxes[start:end, 2]) / 2
                is_removed = is_removed | ((left <= centers) & (centers <= right))
        for offset in is_removed.nonzero()[0].tolist():
            characters[offset] = REDACTION_MARK if self._visibility.is_redacted[start + offset] else ""
        return characters

    def _read_ltr(self, start: int, end: int, box: Box) -> str:
        text, characters, position = self._content.text, self._get_characters(start, end, box), start
        for digit in _ATTACHED_DIGIT.finditer(text, start + 1, end):
            first = digit.start()
            if first < position or self._boxes[first, 1] <= self._boxes[first - 1, 1]:
                continue
            base, position = self._get_em_box(first - 1), first
            while position < end and not text[position].isspace() and _is_raised(base, self._get_em_box(position)):
                position += 1
            if position > first:
                span = slice(first - start, position - start)
                superscript = format_superscript("".join(characters[span]), text[first - 1])
                characters[span] = [superscript] + [""] * (position - first - 1)
        return "".join(characters)

    def _read_rtl(self, indices: list[int], box: Box) -> str:
        characters = self._get_characters(indices[0], indices[-1] + 1, box)
        glyphs = [(characters[i - indices[0]], Box(*self._boxes[i].tolist())) for i in indices]
        glyphs = [glyph for glyph in glyphs if glyph[0]]
        is_rtl = is_right_to_left(text := "".join(characters), bias=2 if self._is_rtl else 1)
        is_rtl |= self._is_rtl and not any(map(str.isalpha, text))
        return restore_logical_order(glyphs, len(text.split()) - 1, is_rtl=is_rtl)


def _detect_orientation(content: PageContent, indices: NDArray[np.intp]) -> tuple[complex, complex]:
    """Return the usual baseline direction of the characters at `indices`, and the rotation that makes lines horizontal.

    Both are unit complex numbers. In vertical Chinese or Japanese, lines run at a right angle to the baseline.
    """
    samples = [content.get_placement(index).direction for index in indices[:: max(1, len(indices) // 15)].tolist()]
    direction = mode([1j ** round(cmath.phase(sample) / (np.pi / 2)) for sample in samples] or [1 + 0j])
    boxes = content.boxes[indices]
    steps = np.diff((boxes[:, 0] + boxes[:, 2]) + 1j * (boxes[:, 1] + boxes[:, 3])) / direction
    is_downward = -steps.imag > 5 * np.abs(steps.real)
    is_vertical = len(steps) > FRAGMENTS.min_vertical_steps and is_downward.mean() > FRAGMENTS.min_vertical_fraction
    return direction, (1j if is_vertical else 1) / direction


def _is_raised(base: Box, box: Box) -> bool:
    rise = box.bottom + FRAGMENTS.descent_ems * box.height - base.bottom - FRAGMENTS.descent_ems * base.height
    return box.height < FRAGMENTS.max_superscript_ems * base.height and rise > FRAGMENTS.min_rise_ems * base.height


def _merge_adjacent(fragments: list[Fragment]) -> list[Fragment]:
    """Join the fragments that continue one another on a baseline, whatever their drawing order."""
    merged, ranks = [], {fragment.drawing_index: rank for rank, fragment in enumerate(fragments)}
    for row in group_by_baseline(fragments):
        runs: list[Fragment] = []
        for position, fragment in enumerate(row):
            is_next = any(
                abs(ranks[fragment.drawing_index] - ranks[other.drawing_index]) == 1
                for other in row[max(0, position - 2) : position]
            )
            max_gap = FRAGMENTS.min_gap_ems if is_next else FRAGMENTS.max_unordered_gap_ems
            index = next((i for i in range(len(runs))[::-1][:3] if _is_adjacent(runs[i], fragment, max_gap)), None)
            if index is None:
                runs.append(fragment)
            else:
                runs[index] = _concatenate_fragments(runs[index], fragment)
        merged += runs
    return sorted((item._replace(text=item.text.strip()) for item in merged), key=lambda item: item.drawing_index)


def _is_adjacent(previous: Fragment, fragment: Fragment, max_gap: float) -> bool:
    gap, size = fragment.box.left - previous.box.right, max(previous.box.height, fragment.box.height)
    is_near = gap < max_gap * min(size, 2 * min(previous.box.height, fragment.box.height))
    if _is_raised(fragment.box, previous.box) or previous.text.strip().isdecimal():
        is_near = gap < max_gap * size * FRAGMENTS.line_number_gap_ratio  # It may be a line number.
    return gap > -size and (is_near or fragment.follows_hidden_text) and previous.box.is_level_with(fragment.box)


def _concatenate_fragments(previous: Fragment, fragment: Fragment) -> Fragment:
    text, gap = fragment.text, fragment.box.left - previous.box.right
    is_raised = _is_raised(previous.box, fragment.box)
    is_trailing_punctuation = fragment.follows_hidden_text and text[0] in ".,;:!?"
    if is_raised and gap < FRAGMENTS.min_gap_ems / 2 * previous.box.height and len(text.split()) == 1:
        text = format_superscript(text.strip(), previous.text)
    elif gap > FRAGMENTS.min_space_ems * fragment.box.height and not is_trailing_punctuation:
        text = f" {text.lstrip()}"
    widest = max(previous, fragment, key=lambda item: (len(item.text.strip()) > 2, item.box.width))
    representative = previous if is_raised else widest
    box = representative.box._replace(left=previous.box.left, right=max(previous.box.right, fragment.box.right))
    return Fragment(previous.text + text, box, min(previous.drawing_index, fragment.drawing_index))
