"""Parses CSV rows, so that an unbalanced quotation mark invalidates only its own row."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator

from ctrlkit import DocumentError

MAX_CELL_CHARACTERS = 2**31 - 1
UNCLOSED_QUOTE_MESSAGE = "a quote is not closed, or not doubled inside a cell"
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d),(?=\d{3}\b)")


class CsvRowParser:
    """Iterates over each row's 1-based number, and its cells or its error. `column_count` is the header's."""

    def __init__(self, lines: Iterable[str | DocumentError], separator: str, column_count: int) -> None:
        csv.field_size_limit(MAX_CELL_CHARACTERS)
        self._lines, self._separator, self._column_count = iter(lines), separator, column_count
        self._pending_lines: deque[str | DocumentError] = deque()
        self._row_lines: list[str | DocumentError] = []

    def __iter__(self) -> Iterator[tuple[int, list[str] | DocumentError]]:
        return enumerate(iter(self._parse_row, None), 1)

    def _consume_lines(self) -> Iterator[str]:
        while (line := self._pending_lines.popleft() if self._pending_lines else next(self._lines, None)) is not None:
            self._row_lines.append(line)
            if isinstance(line, DocumentError):
                raise csv.Error
            yield line

    def _parse_row(self) -> list[str] | DocumentError | None:
        self._row_lines = []
        try:
            reader = csv.reader(self._consume_lines(), delimiter=self._separator, skipinitialspace=True, strict=True)
            cells = next(reader, None)
            if len(self._row_lines) < 2 or not all(map(self._is_complete_row, self._row_lines)):
                return cells
        except csv.Error:
            pass
        first, *rest = self._row_lines
        self._pending_lines.extendleft(reversed(rest))
        if isinstance(first, DocumentError):
            return first
        # If the row has one line and the right cell count, its quotation marks are literal text.
        literal_cells = first.rstrip("\n").split(self._separator)
        is_literal = not rest and len(literal_cells) == self._column_count
        return literal_cells if is_literal else DocumentError(UNCLOSED_QUOTE_MESSAGE)

    def _is_complete_row(self, line: str | DocumentError) -> bool:
        """Whether `line` has `column_count` cells. A separator before a space is assumed to be punctuation."""
        cells = _THOUSANDS_SEPARATOR.sub("", str(line)).split(self._separator)
        cell_count = 1 + sum(not cell.startswith((" ", "\n")) for cell in cells[1:])
        return cell_count == self._column_count > 1
