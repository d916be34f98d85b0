"""Reading order. Drawing order is kept except where the layout contradicts it."""

import heapq
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

import numpy as np

from ctrlkit.toolkit import is_closed
from ctrlkit_plugins.readers.pdf_pages.config import CELLS, COLUMNS
from ctrlkit_plugins.readers.pdf_pages.geometry import Box, Fragment, compute_bounds, count_words, group_by_baseline
from ctrlkit_plugins.text.counting import is_majority

_NUMERIC = re.compile(r"\W{0,2}\d")
_INNER_STOP = re.compile(r"\w{4}[.!?] \w")
Row = list[Fragment]


class Gutter(NamedTuple):
    """The vertical gap at `x` between two columns of running text, with all fragments on either side."""

    x: float
    before: list[Fragment]
    after: list[Fragment]


def compute_continuation_ratio(texts: Sequence[str]) -> float:
    """Return the fraction of line breaks in `texts` that are inside a sentence."""
    continued = [
        not is_closed(text)
        and count_words(text) >= COLUMNS.min_line_words
        and next_text[0].isalpha()
        and not next_text[0].isupper()
        for text, next_text in pairwise(texts)
    ]
    return sum(continued) / max(1, len(continued))


def is_running_text(texts: Sequence[str]) -> bool:
    return compute_continuation_ratio(texts) >= COLUMNS.min_continuation_ratio


def find_gutters(fragments: Sequence[Fragment], rules: Sequence[Box]) -> list[Gutter]:
    lines = [item.box for item in fragments if count_words(item.text) >= COLUMNS.min_line_words]
    if len(lines) < 3 or len(fragments) > COLUMNS.max_sorted_fragments:
        return []
    min_right = min(box.right for box in lines)
    edges = Counter(round(box.left) - 2 for box in lines if box.left > min_right)
    rows = group_by_baseline(fragments)
    frequent_edges = (x for x, _ in edges.most_common(COLUMNS.max_gutter_count))
    return [gutter for x in frequent_edges for gutter in _find_gutters_at(x, rows, rules)]


def _find_gutters_at(x: float, rows: list[Row], rules: Sequence[Box]) -> Iterator[Gutter]:
    rule_heights = [rule.top for rule in rules if rule.left < x + 2 and x - 4 < rule.right]
    for is_crossed, group in groupby(rows, lambda row: any(item.box.left < x < item.box.right for item in row)):
        if is_crossed:
            continue
        sections = _split_sections(list(group), rule_heights)
        for run in _group_column_sections(sections, x):
            members = [item for section in run for row in section for item in row]
            before = [item for item in members if item.box.left < x]
            gutter = Gutter(x, before, [item for item in members if item.box.left >= x])
            if not _is_table(run, gutter, rule_heights):
                yield gutter


def _split_sections(rows: list[Row], rule_heights: list[float]) -> list[list[Row]]:
    """Split `rows` where a gap or a rule runs across both sides."""
    boxes = [compute_bounds(item.box for item in row) for row in rows]
    gaps = [upper.bottom - lower.top for upper, lower in pairwise(boxes)]
    usual_gap, sections = max(0, sorted(gaps)[len(gaps) // 4]) if gaps else 0, [[rows[0]]]
    for row, box, gap in zip(rows[1:], boxes[1:], gaps, strict=True):
        has_rule = any(box.top - 1 < y < box.top + gap + 1 for y in rule_heights)
        if has_rule or gap > usual_gap + COLUMNS.min_section_gap_ems * row[0].box.height:
            sections.append([])
        sections[-1].append(row)
    return sections


def _get_sides(rows: Sequence[Row], x: float) -> tuple[list[Fragment], list[Fragment]]:
    """Return the fragment of each row that is nearest to `x`, before it and after it."""
    before = [items[-1] for row in rows if (items := [item for item in row if item.box.left < x])]
    return before, [items[0] for row in rows if (items := [item for item in row if item.box.left >= x])]


def _group_column_sections(sections: list[list[Row]], x: float) -> Iterator[list[list[Row]]]:
    """Yield each run of sections that are two columns of prose, with their headings and the longer column's end."""

    def is_tabular(section: list[Row]) -> bool:
        before, after = _get_sides(section, x)
        return min(len(before), len(after)) > 1 and not (_is_prose(before) or _is_prose(after))

    for is_table, group in groupby(sections, is_tabular):
        run = list(group)
        # A leading section on one side only, such as a title or date, is above the columns.
        while run and not all(_get_sides(run[0], x)) and not _is_prose(max(_get_sides(run[0], x), key=len)):
            run.pop(0)
        while len(run) > 1 and _is_below_columns(run[-2], run[-1], x):
            run.pop()
        before, after = _get_sides([row for section in run for row in section], x)
        if not is_table and before and after and _are_columns(before, after):
            yield run


def _is_below_columns(previous: list[Row], section: list[Row], x: float) -> bool:
    """Whether `section` is a table row, or text that starts after both columns have ended."""
    before, after = _get_sides(section, x)
    if before and after:
        word_count = min(count_words(before[0].text), count_words(after[0].text))
        return len(section) == 1 and word_count < COLUMNS.min_line_words
    return (
        not after
        and _get_sides(previous[-1:], x)[1] != []
        and (len(section) == 1 or section[0][0].box.height > previous[-1][0].box.height + 1)
    )


def _is_prose(lines: Sequence[Fragment]) -> bool:
    texts = [line.text for line in lines]
    if not texts or (median_words := median(map(count_words, texts))) < COLUMNS.min_line_words:
        return False
    are_sentences = count_words(texts[0]) >= COLUMNS.min_sentence_words and is_majority(map(is_closed, texts))
    is_wide = median_words > COLUMNS.min_sentence_words and any(map(is_closed, texts))
    has_inner_stop = any(map(_INNER_STOP.search, texts)) and is_majority(not is_closed(text) for text in texts)
    return is_running_text(texts) or are_sentences or is_wide or has_inner_stop


def _are_columns(before: list[Fragment], after: list[Fragment]) -> bool:
    first, second = compute_bounds(item.box for item in before), compute_bounds(item.box for item in after)
    widths = [max(item.box.width for item in side) for side in (before, after)]
    is_wide = second.left - first.right >= COLUMNS.min_wide_gutter_ems * after[0].box.height
    return (
        first.bottom < second.top
        and second.bottom < first.top
        and len(before) > 1
        and (is_wide or min(len(before), len(after)) >= COLUMNS.min_lines_at_narrow_gutter)
        and min(widths) >= COLUMNS.min_width_ratio * max(widths)
        and _is_prose(before)
        and _is_prose(after)
    )


def _is_table(sections: list[list[Row]], gutter: Gutter, rule_heights: list[float]) -> bool:
    """Whether the text on both sides is in cells: it restarts level, in short sections not drawn by column."""
    before, after = ([item.drawing_index for item in side] for side in (gutter.before, gutter.after))
    two_sided = [sides for section in sections if all(sides := _get_sides(section, gutter.x))]
    if len(two_sided) > 1 and (max(before) < min(after) or max(after) < min(before)):
        return False
    bounds, size = compute_bounds(item.box for item in gutter.before + gutter.after), gutter.after[0].box.height
    rule_count = len({round(y) for y in rule_heights if bounds.bottom - size < y < bounds.top + size})
    if not two_sided or median(max(map(len, sides)) for sides in two_sided) > CELLS.max_lines:
        return False
    restarts = [not (first[0].text[0].islower() or second[0].text[0].islower()) for first, second in two_sided]
    return all(restarts) and (rule_count > 1 or len(restarts) > 2)


def sort_fragments(fragments: Sequence[Fragment], gutters: Sequence[Gutter]) -> list[Fragment]:
    """Sort topologically: text precedes the text below it, and a column the next. Drawing order breaks ties."""
    if not 1 < len(fragments) <= COLUMNS.max_sorted_fragments:
        return list(fragments)
    left, bottom, right, top = np.array([item.box for item in fragments]).T
    precedes = ((bottom + top)[:, None] / 2 > top) & (left[:, None] < right) & (left < right[:, None])
    positions = {item: position for position, item in enumerate(fragments)}
    for gutter in gutters:
        before, after = ([positions[item] for item in side] for side in (gutter.before, gutter.after))
        precedes[np.ix_(before, after)] = True
        # Text under both columns follows both, unless it was drawn as the rest of the first.
        is_under = (top < bottom[before + after].min()) & precedes[before].any(axis=0)
        is_under[max(before) : min(after)] = False
        precedes[np.ix_(after, np.flatnonzero(is_under))] = True
    for first, second in _order_table_cells(fragments, gutters):
        if first.box.is_level_with(second.box):  # Text below the start of a row is after the whole row.
            precedes[positions[second]] |= precedes[positions[first]]
        precedes[positions[first], positions[second]] = True
    np.fill_diagonal(precedes, False)
    if not np.tril(precedes).any():
        return list(fragments)
    pending, order = precedes.sum(axis=0), list[int]()
    ready = np.flatnonzero(pending == 0).tolist()
    while len(order) < len(fragments):
        # Overlapping gutters can form a cycle, in which no fragment is ready.
        position = heapq.heappop(ready) if ready else int(np.flatnonzero(pending > 0)[0])
        order.append(position)
        pending -= precedes[position]
        pending[position] = -1
        for successor in np.flatnonzero(precedes[position] & (pending == 0)).tolist():
            heapq.heappush(ready, successor)
    return [fragments[position] for position in order]


def _order_table_cells(fragments: Sequence[Fragment], gutters: Sequence[Gutter]) -> Iterator[tuple[Fragment, Fragment]]:
    """Yield consecutive pairs of cells in full grids with a numeric column, which may have been drawn by column."""
    in_columns = {item for gutter in gutters for item in gutter.before + gutter.after}
    rows = group_by_baseline(item for item in fragments if item not in in_columns)
    for cell_count, group in groupby(rows, len):
        grid = list(group)
        if cell_count > 1 and len(grid) > 2:
            columns = [[cell.text for cell in column] for column in zip(*grid, strict=True)]
            has_numbers = any(all(map(_NUMERIC.match, column[1:])) for column in columns)
            if has_numbers and not any(map(is_running_text, columns)):
                yield from pairwise(cell for row in grid for cell in row)
