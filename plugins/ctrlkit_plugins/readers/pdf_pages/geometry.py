"""Positioned text. Coordinates are in points; x increases in reading direction, and y upwards."""

from collections.abc import Iterable
from typing import NamedTuple

import regex

LINE_END_HYPHENS = "\x02\ufffe"
"""PDFium's replacements for a hyphen at the end of a line."""
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u3000-\u30ff\uff00-\uff65"
_WORD = regex.compile(rf"[{UNSPACED_SCRIPTS}]{{1,2}}|[^\s{UNSPACED_SCRIPTS}]+")


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    @property
    def height(self) -> float:
        return self.top - self.bottom

    @property
    def width(self) -> float:
        return self.right - self.left

    def is_level_with(self, other: "Box") -> bool:
        """Whether the boxes overlap vertically by more than half of the smaller height."""
        return 2 * (min(self.top, other.top) - max(self.bottom, other.bottom)) > min(self.height, other.height)

    def is_stacked_with(self, other: "Box") -> bool:
        """Whether the boxes overlap horizontally."""
        return self.left < other.right and other.left < self.right


class Fragment(NamedTuple):
    """Text on one baseline with no wide gap: a line of a column or of a table cell. Its height is its font size."""

    text: str
    box: Box
    drawing_index: int
    """Its position in drawing order."""
    follows_hidden_text: bool = False


class Line(NamedTuple):
    """A line of a paragraph, or a whole table row. Its height is its font size."""

    text: str
    box: Box
    page: int
    cells: tuple[str, ...] = ()


def count_words(text: str) -> int:
    """Count words, taking two characters for a word in scripts that have no spaces."""
    return len(text.split() if text.isascii() else _WORD.findall(text))


def compute_bounds(boxes: Iterable[Box]) -> Box:
    lefts, bottoms, rights, tops = zip(*boxes, strict=True)
    return Box(min(lefts), min(bottoms), max(rights), max(tops))


def group_by_baseline(fragments: Iterable[Fragment]) -> list[list[Fragment]]:
    """Return the rows of `fragments` from top to bottom, each sorted by x."""
    rows: list[list[Fragment]] = []
    for fragment in sorted(fragments, key=lambda fragment: -fragment.box.bottom - fragment.box.top):
        if rows and rows[-1][-1].box.is_level_with(fragment.box) and rows[-1][0].box.bottom < fragment.box.top:
            rows[-1].append(fragment)
        else:
            rows.append([fragment])
    return [sorted(row, key=lambda fragment: fragment.box.left) for row in rows]
