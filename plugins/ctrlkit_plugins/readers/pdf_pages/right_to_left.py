"""Restores the logical order of Arabic and Hebrew text from the positions of its glyphs.

PDFium's own order depends on the producer: it reverses the letters of some ligatures, and of some whole words.
"""

import unicodedata
from collections.abc import Sequence
from itertools import accumulate

import regex

from ctrlkit_plugins.readers.pdf_pages.config import FRAGMENTS
from ctrlkit_plugins.readers.pdf_pages.geometry import Box, compute_bounds

RTL_LETTER = regex.compile(r"[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc](?<=\p{L})")
_LTR_LETTER = regex.compile(r"\p{Cased_Letter}|\p{Han}")
_LTR_RUN = regex.compile(r"L(?:[^R]*L)?(?: ?N(?:S?N)*)?|N(?:S?N)*[LT]*")
_RTL_RUN = regex.compile(r"R(?:[^L]*R)?")
"""These match a string of classes: L and R for letters, N for digits, S and T for a number's separators and unit."""
_LAM, _ALEFS = "ل", "اأإآ"
_OPENING, _CLOSING = regex.compile(r"(?<!\S)[)\]](?=\w)"), regex.compile(r"(?<=\w)[(\[](?!\w)")
_MIRRORED = str.maketrans("()[]", ")(][")


def is_right_to_left(text: str, bias: float = 1) -> bool:
    """Whether `text` has at least as many right-to-left letters as others, counting each `bias` times."""
    return bool(RTL_LETTER.search(text)) and bias * len(RTL_LETTER.findall(text)) >= len(_LTR_LETTER.findall(text))


def restore_logical_order(glyphs: Sequence[tuple[str, Box]], space_count: int, *, is_rtl: bool) -> str:
    """Return the text of one line.

    Args:
        glyphs: The characters other than spaces, in PDFium's order, with boxes in which x increases to the right.
        space_count: The number of spaces. They go in the widest gaps, since PDFium misplaces them.
        is_rtl: Whether the line's base direction is right to left.
    """
    clusters = _build_clusters(glyphs)
    rights = accumulate((box.right for _, box in clusters), max)
    gaps = {
        index: box.left - right for index, ((_, box), right) in enumerate(zip(clusters[1:], rights, strict=False), 1)
    }
    widest = sorted(gaps, key=gaps.__getitem__, reverse=True)[:space_count]
    spaces = {index for index in widest if gaps[index] > FRAGMENTS.min_rtl_space_gap * clusters[index][1].height}
    texts = [part for index, (text, _) in enumerate(clusters) for part in ([" ", text] if index in spaces else [text])]
    classes = "".join(_classify_direction(text[0]) for text in texts)
    if is_rtl:
        _reverse_runs(texts, classes, _LTR_RUN, 0)
        texts.reverse()
    else:
        for run in _RTL_RUN.finditer(classes):
            _reverse_runs(texts, run[0], _LTR_RUN, run.start())
        _reverse_runs(texts, classes, _RTL_RUN, 0)
    # Producers differ in whether a mirrored bracket maps to its shape or to its meaning.
    text = _OPENING.sub(lambda match: match[0].translate(_MIRRORED), "".join(texts))
    return _CLOSING.sub(lambda match: match[0].translate(_MIRRORED), text)


def _build_clusters(glyphs: Sequence[tuple[str, Box]]) -> list[tuple[str, Box]]:
    """Group the letters of each ligature, and each letter with its marks. Return them from left to right."""
    letters: dict[Box, str] = {}
    for text, box in glyphs:
        if not unicodedata.combining(text[0]):
            existing = letters.get(box, "")
            is_reversed = RTL_LETTER.match(text) and not (existing == _LAM and text in _ALEFS)
            letters[box] = text + existing if is_reversed else existing + text
    extents = {box: box for box in letters}
    for text, box in glyphs:
        if unicodedata.combining(text[0]) and letters:
            base = min(letters, key=lambda base: abs(base.left + base.right - box.left - box.right))
            letters[base] += text
            extents[base] = compute_bounds([extents[base], box])  # PDFium may give a mark part of its letter's box.
    return [(letters[box], extents[box]) for box in sorted(letters, key=lambda box: box.left + box.right)]


def _classify_direction(character: str) -> str:
    classes = {"R": "R", "AL": "R", "L": "L", "EN": "N", "AN": "N", "ET": "T", "CS": "S", "ES": "S"}
    return classes.get(unicodedata.bidirectional(character), " ")


def _reverse_runs(texts: list[str], classes: str, pattern: regex.Pattern[str], offset: int) -> None:
    for run in pattern.finditer(classes):
        span = slice(offset + run.start(), offset + run.end())
        texts[span] = texts[span][::-1]
