"""Expands the merged cells of a table in a document, so that each row can be quoted alone."""

from collections.abc import Sequence
from typing import NamedTuple

from ctrlkit import DocumentError

MAX_COLUMN_SPAN, MAX_ROW_SPAN = 64, 65534
MAX_REPEATED_CHARACTERS = 10_000_000


class Cell(NamedTuple):
    """HTML gives a merged cell a `row_span`. Word has a cell in each row, and all but the first are `is_merged_up`."""

    text: str
    column_span: int = 1
    row_span: int = 1
    is_merged_up: bool = False


def parse_span(value: str | None) -> int:
    return int(value.strip()[:6]) if value and value.strip().isdecimal() else 1


class TableGrid:
    def __init__(self) -> None:
        self._previous_row: list[str] = []
        self._row_spans: dict[int, int] = {}
        """For each column, the number of further rows that its last cell spans."""
        self._repeated_characters = 0

    @property
    def has_open_spans(self) -> bool:
        return bool(self._row_spans)

    def close_spans(self) -> None:
        self._row_spans = {}

    def expand_row(self, cells: Sequence[Cell], *, is_header: bool) -> list[str]:
        """Return a text per column. A cell repeats in each row that it spans, and a header in each column too."""
        row, spanned = list[str](), self._row_spans
        self._row_spans = {column: count - 1 for column, count in spanned.items() if count > 1}
        for cell in cells:
            while len(row) in spanned:
                row.append(self._repeat_cell(len(row)))
            text = self._repeat_cell(len(row)) if cell.is_merged_up else cell.text
            for offset in range(min(max(cell.column_span, 1), MAX_COLUMN_SPAN)):
                if cell.row_span != 1:  # 0 spans all remaining rows.
                    self._row_spans[len(row)] = (cell.row_span or MAX_ROW_SPAN) - 1
                row.append(text if is_header or not offset else "")
        row += [self._repeat_cell(i) if i in spanned else "" for i in range(len(row), max(spanned, default=-1) + 1)]
        self._previous_row = row
        return row

    def _repeat_cell(self, column: int) -> str:
        text = self._previous_row[column] if column < len(self._previous_row) else ""
        self._repeated_characters += len(text) + 1
        if self._repeated_characters > MAX_REPEATED_CHARACTERS:
            raise DocumentError(f"a table's merged cells exceed the limit of {MAX_REPEATED_CHARACTERS:,} characters")
        return text
