"""Joins fragments in reading order into lines and table rows."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from ctrlkit.toolkit import is_closed
from ctrlkit_plugins.readers.pdf_pages.columns import Gutter
from ctrlkit_plugins.readers.pdf_pages.config import CELLS
from ctrlkit_plugins.readers.pdf_pages.geometry import Box, Fragment, Line, compute_bounds

_LABEL = re.compile(r"\W|\(?\w{1,3}[.)]|\[\d+\]|.*:")
"""A list marker or a speaker's name, which a tab separates from its text."""
Cell = list[Fragment]


def build_lines(fragments: Sequence[Fragment], gutters: Sequence[Gutter], page: int) -> Iterator[Line]:
    rows = _group_cells(_join_word_spaces(fragments, gutters), gutters)
    for index, row in enumerate(rows):
        first, neighbors = row[0][0], rows[max(0, index - 2) : index] + rows[index + 1 : index + 3]
        if len(row) > 1 and _is_table_row(row, neighbors) and max(map(len, row)) <= CELLS.max_lines:
            cells = tuple("\n".join(item.text for item in cell) for cell in row)
            yield Line(" ".join(cells), first.box._replace(right=row[-1][0].box.right), page, cells)
            continue
        lines = [item for cell in row for item in cell]
        while len(lines) > 1 and lines[0].box.is_level_with(lines[1].box):
            lines[:2] = [_join_fragments(*lines[:2])]
        yield from (Line(item.text, item.box, page) for item in lines)


def _is_table_row(row: list[Cell], neighbors: Sequence[list[Cell]]) -> bool:
    boxes = [cell[0].box for cell in row]
    others = [cell[0].box for neighbor in neighbors for cell in neighbor[1:]]
    is_wide = all(
        second.left - first.right > CELLS.min_isolated_gap_ems * second.height for first, second in pairwise(boxes)
    )
    is_aligned = any(_is_aligned(box, other) for box in boxes[1:] for other in others)
    return is_aligned or (is_wide and (len(row) > 2 or bool(others)))


def _is_aligned(box: Box, other: Box) -> bool:
    """Whether the left edges, the right edges or the centers of the boxes coincide."""
    offsets = box.left - other.left, box.right - other.right, box.left + box.right - other.left - other.right
    return min(map(abs, offsets)) < CELLS.max_misalignment_points


def _join_fragments(first: Fragment, second: Fragment) -> Fragment:
    box = max(first.box, second.box, key=lambda box: box.width)._replace(left=first.box.left, right=second.box.right)
    return first._replace(text=f"{first.text} {second.text}", box=box)


def _is_beside(box: Box, fragment: Fragment, gutters: Sequence[Gutter]) -> bool:
    """Whether `fragment` comes after `box` in the same row of the same column."""
    is_level = box.bottom < fragment.box.top and fragment.box.bottom < box.top and box.right <= fragment.box.left + 1
    return is_level and not any(box.left < gutter.x and fragment in gutter.after for gutter in gutters)


def _join_word_spaces(fragments: Sequence[Fragment], gutters: Sequence[Gutter]) -> Iterator[Fragment]:
    """Join fragments across gaps that separate no cells: the spaces of a justified line, and the tab after a label."""
    runs: list[list[Fragment]] = []
    for fragment in fragments:
        if runs and runs[-1][-1].box.is_level_with(fragment.box) and _is_beside(runs[-1][-1].box, fragment, gutters):
            runs[-1].append(fragment)
        else:
            runs.append([fragment])
    for run in runs:
        gaps = [(second.box.left - first.box.right) / second.box.height for first, second in pairwise(run)]
        word_count = sum(item.text[0].isalpha() for item in run)
        are_words = len(gaps) > 1 and all(" " not in item.text for item in run) and word_count > len(gaps) / 2
        is_justified = are_words and max(gaps) < min(CELLS.max_word_space_ems, min(gaps) + CELLS.space_tolerance_ems)
        has_label = len(run) == 2 and _LABEL.fullmatch(run[0].text)
        joined = [run[0]]
        for fragment, gap in zip(run[1:], gaps, strict=True):
            is_sentence_space = gap < CELLS.max_sentence_space_ems and is_closed(joined[-1].text)
            if is_justified or has_label or is_sentence_space or gap < CELLS.min_gap_ems:
                joined[-1] = _join_fragments(joined[-1], fragment)
            else:
                joined.append(fragment)
        yield from joined


def _group_cells(fragments: Iterator[Fragment], gutters: Sequence[Gutter]) -> list[list[Cell]]:
    """Group `fragments` into rows of cells. A line of a paragraph is a row of one cell."""
    rows: list[list[Cell]] = []
    for fragment in fragments:
        row = rows[-1] if rows else []
        if len(row) > 1 and _is_cell_continuation(row[-1], fragment) and fragment.box.left > row[-2][0].box.right:
            row[-1].append(fragment)
        elif len(row) > 1 and _is_beside(compute_bounds(item.box for cell in row for item in cell), fragment, gutters):
            row.append([fragment])
        elif line_count := _count_first_cell_lines(rows, fragment, gutters):
            rows[-line_count:] = [[[line[0][0] for line in rows[-line_count:]], [fragment]]]
        else:
            rows.append([[fragment]])
    return rows


def _is_cell_continuation(cell: Cell, fragment: Fragment) -> bool:
    last = cell[-1].box
    return (
        last.is_stacked_with(fragment.box)
        and -0.5 < (last.bottom - fragment.box.top) / last.height < CELLS.max_leading_ems
    )


def _count_first_cell_lines(rows: list[list[Cell]], fragment: Fragment, gutters: Sequence[Gutter]) -> int:
    """Return how many of the last `rows` are the lines of a cell to the left of `fragment`."""
    cell: Cell = []
    for row in rows[: -CELLS.max_lines - 1 : -1]:
        line = row[0][0]
        is_left_of_fragment = len(row) == 1 and line.box.right <= fragment.box.left + 1
        if not is_left_of_fragment or (cell and not _is_cell_continuation([line], cell[0])):
            break
        cell.insert(0, line)
        if abs(line.box.top - fragment.box.top) < line.box.height / 3 and not line.text[0].islower():
            break
    # Unless their first lines are level, the cells are centered vertically.
    return len(cell) if cell and _is_beside(compute_bounds(item.box for item in cell), fragment, gutters) else 0
