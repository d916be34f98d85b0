"""Groups the lines of a whole PDF into headings, paragraphs, list items and rows."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

import regex

from ctrlkit.toolkit import is_closed
from ctrlkit_plugins.readers.conversations.speaker_labels import is_name_like, split_label
from ctrlkit_plugins.readers.outline import Outline, format_row, merge_redaction_marks
from ctrlkit_plugins.readers.pdf_pages.config import PARAGRAPHS
from ctrlkit_plugins.readers.pdf_pages.geometry import LINE_END_HYPHENS, UNSPACED_SCRIPTS, Line, count_words

_BULLET = re.compile(r"[•◦▪‣\uf0b7\x7f]\s*|[-–*] +|\d{1,2}[.)] +(?=[A-Z])")
_FIRST_WORD, _LAST_WORD = re.compile(r"\w*"), regex.compile(r"(?r)\w*$")
_HYPHENATED = re.compile(rf"(?:[{LINE_END_HYPHENS}]|[^\W\d]-)$")
_UNSPACED = regex.compile(f"[{UNSPACED_SCRIPTS}]")
_PRESENTATION_FORM = re.compile("[\ufb00-\ufdff\ufe70-\ufefc\u2e80-\u2fdf]")
"""Ligatures, contextual forms of Arabic letters, and radicals that stand for the same Chinese character."""


def build_outline(lines: Sequence[Line], font_size: float) -> Outline:
    lines = [line for line in lines if line.text.strip()]
    steps = [upper.box.bottom - lower.box.bottom for upper, lower in pairwise(lines)]
    steps = sorted(step for step in steps if step > 0) or [font_size]
    line_step, line_width = steps[len(steps) // 4], median([line.box.width for line in lines] or [0])
    groups: list[list[Line]] = []
    for line in lines:
        if groups and _is_continuation(groups[-1][-1], line, line_step, line_width):
            groups[-1].append(line)
        else:
            groups.append([line])
    compounds = {word.strip(".,;:()").casefold() for line in lines for word in line.text.split() if "-" in word}
    outline = Outline()
    for index, (first, *others) in enumerate(groups):
        if first.cells:
            cells = ("".join(_join_lines(cell.split("\n"), compounds)) for cell in first.cells)
            outline.add_paginated("row", [(first.page, format_row(cells))])
            continue
        texts = _join_lines([line.text for line in (first, *others)], compounds)
        kind, level = "paragraph", 0
        is_large = first.box.height > PARAGRAPHS.min_heading_ems * font_size
        if is_large and count_words("".join(texts)) <= PARAGRAPHS.max_heading_words:
            kind, level = "heading", min(index, 1)
        elif bullet := _BULLET.match(texts[0]):
            kind, level, texts[0] = "item", 1, texts[0][bullet.end() :]
        pages = [line.page for line in (first, *others)]
        outline.add_paginated(kind, list(zip(pages, texts, strict=True)), level=level)
    return outline


def _is_continuation(previous: Line, line: Line, line_step: float, line_width: float) -> bool:
    smaller, larger = sorted((previous.box.height, line.box.height))
    if previous.cells or line.cells or _BULLET.match(line.text):
        return False
    is_open = not is_closed(previous.text)
    if is_open and line.text[0].islower() and larger < PARAGRAPHS.min_heading_ems**2 * smaller:
        return True
    label, step = split_label(line.text).label, previous.box.bottom - line.box.bottom
    is_new_column = step <= 0 or line.page != previous.page
    if is_open and count_words(previous.text) >= 4:  # A page may have both wide and narrow columns.
        line_width = min(line_width, max(line.box.width, line_width / 2))
    is_short = previous.box.width < PARAGRAPHS.min_width_ratio * line_width
    if larger > PARAGRAPHS.min_heading_ems * smaller or is_short or (label and not is_open and is_name_like(label)):
        return False
    max_step = PARAGRAPHS.max_step_ratio * max(line_step, PARAGRAPHS.min_step_ems * larger)
    return is_open if is_new_column else step <= max_step


def _join_lines(texts: Sequence[str], compounds: set[str]) -> list[str]:
    """Return each of `texts` with the ending that joins it to the next: a space, a hyphen or nothing."""
    joined = []
    for text, next_text in zip(texts := [_normalize_text(text) for text in texts], [*texts[1:], ""], strict=True):
        if next_text and _HYPHENATED.search(text):
            stem, ending = _LAST_WORD.search(text[:-1])[0], _FIRST_WORD.match(next_text)[0]  # type: ignore[index]
            is_one_word = ending.islower() and f"{stem}-{ending}".casefold() not in compounds
            text = text[:-1] if is_one_word else text
        elif next_text and not (_UNSPACED.match(text[-1:]) or _UNSPACED.match(next_text)):
            text += " "
        joined.append(text.translate(dict.fromkeys(map(ord, LINE_END_HYPHENS), "-")))
    return joined


def _normalize_text(text: str) -> str:
    # PDFium gives a character outside the Basic Multilingual Plane as two surrogates.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    text = merge_redaction_marks(text.strip())
    return _PRESENTATION_FORM.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
