"""Removes line numbers, running heads and page numbers, and separates footnotes from the body."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from ctrlkit_plugins.readers.outline import SUPERSCRIPT_TABLE
from ctrlkit_plugins.readers.pdf_pages.columns import compute_continuation_ratio, is_running_text
from ctrlkit_plugins.readers.pdf_pages.config import MARGINS
from ctrlkit_plugins.readers.pdf_pages.geometry import Box, Fragment, Line, compute_bounds, group_by_baseline

_PAGE_NUMBER = re.compile(r"(?:.*\b(?:page|seite|página|pagina) )?-? ?\d+ ?-?(?: ?(?:of|von|de|/) ?\d+)?", re.I)
_NUMBER, _NUMBER_PREFIX = re.compile(r"\d{1,4}"), re.compile(r"\d{1,4} +(?=\S)")


def is_in_margin(box: Box, page_box: Box) -> bool:
    """Whether `box` is in the top or bottom margin of the page."""
    return not MARGINS.height_fraction < (box.bottom - page_box.bottom) / page_box.height < 1 - MARGINS.height_fraction


def remove_line_numbers(fragments: list[Fragment]) -> list[Fragment]:
    stacks: list[list[Fragment]] = []
    for number in sorted((item for item in fragments if _NUMBER.fullmatch(item.text)), key=lambda item: -item.box.top):
        if stack := next((stack for stack in stacks if stack[-1].box.is_stacked_with(number.box)), None):
            stack.append(number)
        else:
            stacks.append([number])
    removed = {number for stack in stacks if len(stack) > 1 for number in _select_line_numbers(stack, fragments)}
    return _strip_number_prefixes([fragment for fragment in fragments if fragment not in removed])


def _strip_number_prefixes(fragments: list[Fragment]) -> list[Fragment]:
    """Remove line numbers that only a space separates from the text."""

    def get_offset(pair: tuple[int, Fragment]) -> int | None:
        prefix = _NUMBER_PREFIX.match(pair[1].text)
        return int(prefix[0]) - pair[0] if prefix else None

    stripped = []
    for offset, group in groupby(enumerate(fragments), get_offset):
        run = [fragment for _, fragment in group]
        if offset is not None and len(run) >= MARGINS.min_prefixed_lines:
            texts = [fragment.text.split(maxsplit=1)[1] for fragment in run]
            if texts[0][0].isalpha() and any("." in text for text in texts) and is_running_text(texts):
                run = [fragment._replace(text=text) for fragment, text in zip(run, texts, strict=True)]
        stripped += run
    return stripped


def _select_line_numbers(stack: list[Fragment], fragments: list[Fragment]) -> list[Fragment]:
    """Line numbers count the lines of running text. The numbers of a table, list or paragraph do not."""
    pairs = list(pairwise(stack))
    ((step, _),) = Counter(int(lower.text) - int(upper.text) for upper, lower in pairs).most_common(1)
    numbers = list({item: None for pair in pairs if int(pair[1].text) - int(pair[0].text) == step for item in pair})
    if step not in MARGINS.line_number_steps or len(numbers) < len(stack) - 2 or len(numbers) < (3 if step == 1 else 2):
        return []
    bounds, members = compute_bounds(number.box for number in numbers), set(stack)
    max_distance = (step + 2) * numbers[0].box.height
    nearby = [
        item
        for item in fragments
        if item not in members and bounds.bottom - max_distance < item.box.top < bounds.top + max_distance
    ]
    # A table's column has a header or other text above it, and a margin does not.
    if any(fragment.box.is_stacked_with(bounds) for fragment in nearby):
        return []
    beside = [item for item in nearby if bounds.bottom < item.box.top and item.box.bottom < bounds.top]
    after = [item for item in beside if item.box.left > bounds.left]
    rows = group_by_baseline(after or beside)
    nearest = [row[0 if after else -1] for row in rows]
    line_count = int(numbers[-1].text) - int(numbers[0].text) + 1
    min_row_ratio = MARGINS.min_row_ratio if step == 1 else MARGINS.min_sparse_row_ratio
    if not nearest or not min_row_ratio * line_count <= len(rows) <= MARGINS.max_row_ratio * line_count:
        return []
    # Court papers number every line of the page, including blank lines and short answers.
    is_full_page = numbers[0].text == "1" and len(numbers) >= MARGINS.min_pleading_lines
    is_pleading = is_full_page and (
        len(rows) < len(numbers) or compute_continuation_ratio([_join_row(row) for row in rows]) > 0
    )
    is_prose = compute_continuation_ratio([item.text for item in nearest]) >= MARGINS.min_continuation_ratio
    return numbers if is_pleading or is_prose else []


def remove_running_heads(pages: Sequence[tuple[list[Fragment], Box]]) -> Iterator[list[Fragment]]:
    """Yield the remaining fragments of each of `pages`, which are given with their page boxes."""
    all_rows = [[tuple(row) for row in group_by_baseline(fragments)] for fragments, _ in pages]
    edges = [
        {row: _build_keys(row, page_index) for row in rows[: MARGINS.edge_row_count] + rows[-MARGINS.edge_row_count :]}
        for page_index, rows in enumerate(all_rows)
    ]
    counts = Counter(key for edge in edges for key in set().union(*edge.values()))
    running = {key for key, count in counts.items() if count >= max(2, MARGINS.min_running_fraction * len(pages))}
    seen = set[object]()
    for (fragments, page_box), rows, edge in zip(pages, all_rows, edges, strict=True):
        removed = set[Fragment]()
        for row, keys in edge.items():
            box, text = row[0].box, _join_row(row)
            is_apart = all(other is row or abs(other[0].box.top - box.top) > 2 * box.height for other in rows)
            is_page_number = is_apart and _PAGE_NUMBER.fullmatch(text)
            exact_key = text, round(box.top)
            is_repeat = exact_key in running and exact_key in seen
            # A small text area on large paper puts the page number outside the margin.
            is_in_last_quarter = box.top - page_box.bottom < page_box.height / 4
            is_low_number = is_apart and row is rows[-1] and is_in_last_quarter and _NUMBER.fullmatch(text)
            if is_repeat or is_low_number or (is_in_margin(box, page_box) and (keys & running or is_page_number)):
                removed.update(row)
            seen |= keys
        yield [fragment for fragment in fragments if fragment not in removed]


def _join_row(row: Sequence[Fragment]) -> str:
    return " ".join(fragment.text for fragment in row)


def _build_keys(row: Sequence[Fragment], page_index: int) -> set[object]:
    """A running head has one position, and one text but for the page number, or a page number at one end."""
    y, text = round(row[0].box.top), _join_row(row)
    # Facing pages mirror their heads, so the order of the words does not count.
    paged = (
        (*sorted(f"{text[: number.start()]} {text[number.end() :]}".split()), int(number[0]) - page_index, y)
        for number in _NUMBER.finditer(text)
    )
    ends = ((int(end.text) - page_index, y) for end in (row[0], row[-1]) if _NUMBER.fullmatch(end.text))
    return {(text, y), *paged, *ends}


def split_footnotes(lines: list[Line], font_size: float) -> tuple[list[Line], list[Line]]:
    """Return the body without its footnote marks, and the small print at the foot of each column."""
    large = [line.box for line in lines if line.box.height >= MARGINS.max_footnote_ems * font_size]
    body, footnotes = list[Line](), list[Line]()
    for line in lines:
        is_small = line.box.height < MARGINS.max_footnote_ems * font_size
        column = [box.bottom for box in large if box.is_stacked_with(line.box)] if is_small else []
        (footnotes if column and line.box.top < min(column) else body).append(line)
    for number in filter(None, (_NUMBER.match(line.text) for line in footnotes)):
        mark = re.compile(rf"(?<![⁰¹²³⁴⁵⁶⁷⁸⁹]){number[0].translate(SUPERSCRIPT_TABLE)}(?![⁰¹²³⁴⁵⁶⁷⁸⁹])")
        body = [
            line._replace(text=mark.sub("", line.text), cells=tuple(mark.sub("", cell) for cell in line.cells))
            for line in body
        ]
    return body, footnotes
