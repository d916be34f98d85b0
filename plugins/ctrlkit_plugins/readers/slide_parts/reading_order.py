"""Orders the shapes of a slide by recursive XY-cut."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

OVERLAP_TOLERANCE = 0.1
"""The fraction of a box's size that is ignored at each edge, since text boxes are often larger than their text."""
MIN_RELATIVE_GAP = 0.8
"""Gaps of at least this fraction of the widest one are cut together."""
MAX_LABEL_WIDTH_RATIO = 0.6
"""A left column that is narrower, relative to the right one, labels the rows."""


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def intersects(self, other: "Box") -> bool:
        return (
            self.left <= other.right
            and other.left <= self.right
            and self.top <= other.bottom
            and other.top <= self.bottom
        )

    def contains(self, other: "Box") -> bool:
        return (
            self.left <= other.left
            and other.right <= self.right
            and self.top <= other.top
            and other.bottom <= self.bottom
        )


def sort_in_reading_order[Item](items: Sequence[Item], get_box: Callable[[Item], Box]) -> list[Item]:
    """Split `items` at their widest gap, so that close ones stay together: a column's heading, and then its text."""
    boxes = list(map(get_box, items))
    ordered, stack = list[int](), [list(range(len(items)))]
    while stack:
        indices = stack.pop()
        (column_gap, columns), (row_gap, rows) = (_split_on_axis(indices, boxes, axis) for axis in (0, 1))
        if len(columns) < 2 and len(rows) < 2:
            ordered += sorted(indices, key=lambda index: (boxes[index].top, boxes[index].left))
        elif len(rows) < 2 or (len(columns) > 1 and column_gap > row_gap and not _has_row_labels(columns, boxes)):
            stack += reversed(columns)
        else:
            stack += reversed(rows)
    return [items[index] for index in ordered]


def _split_on_axis(indices: list[int], boxes: Sequence[Box], axis: int) -> tuple[float, list[list[int]]]:
    """Return the widest gap on `axis` (0 for x, 1 for y), and the groups between the gaps that are nearly as wide."""
    indices = sorted(indices, key=lambda index: boxes[index][axis])
    gaps: dict[int, float] = {}
    edge = inner_edge = -float("inf")
    for position, index in enumerate(indices):
        start, end = boxes[index][axis], boxes[index][axis + 2]
        margin = OVERLAP_TOLERANCE * (end - start)
        if position and start + margin > inner_edge:
            gaps[position] = max(start - edge, 0)
        edge, inner_edge = max(edge, end), max(inner_edge, end - margin)
    widest = max(gaps.values(), default=0)
    cuts = [position for position, gap in gaps.items() if gap >= MIN_RELATIVE_GAP * widest]
    return widest, [indices[start:end] for start, end in zip([0, *cuts], [*cuts, len(indices)], strict=True)]


def _has_row_labels(columns: list[list[int]], boxes: Sequence[Box]) -> bool:
    widths = [max(boxes[index].right - boxes[index].left for index in column) for column in columns]
    return len(set(map(len, columns))) == 1 and widths[0] < MAX_LABEL_WIDTH_RATIO * max(widths)
