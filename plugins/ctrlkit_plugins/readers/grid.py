"""Converts the cells of a CSV file or a worksheet to rows: finds the header, and skips units and totals rows."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise, zip_longest
from typing import Any, NamedTuple

import attrs

from ctrlkit import DocumentError
from ctrlkit.toolkit import is_closed
from ctrlkit_plugins.readers.columns import Columns, Row, normalize_name
from ctrlkit_plugins.readers.config import TABLES
from ctrlkit_plugins.readers.messages import fields

MAX_EXCERPT_CHARACTERS = 40
_NUMBER = re.compile(r"-?\d{1,15}(?:[.,]\d{1,2})?")
_UNIT_CELL = re.compile(r"(?:\(.*\)|\[.*\]|<.*>|[\W_]*)")
_AGGREGATE_LABEL = re.compile(r"(?i)(?:grand |sub-?)?(?:totals?|sum|average|count)\b[\s:=(]*(?:\d[\d.,]*(?: \w+)?\)?)?")
"""The labels that spreadsheet programs generate. Other totals rows are recognized by their sums."""


class Note(NamedTuple):
    """A message for the result's `notes` about cells that were skipped."""

    text: str


NumberedCells = tuple[int, Sequence[Any] | DocumentError]
Rows = Iterator[tuple[str, Row | DocumentError | Note]]


def format_cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return "\n".join(map(format_cell, value))
    return "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)


def format_cells(cells: Iterable[Any]) -> list[str]:
    return [format_cell(cell).strip() for cell in cells]


@attrs.frozen
class GridReader:
    """`attributes` has the names of the attributes, whose columns are targets."""

    columns: Columns
    attributes: tuple[str, ...]

    def score_header(self, cells: Iterable[Any]) -> tuple[int, ...]:
        """Return a sort key that is higher for a likelier header, and empty if `cells` name no text column."""
        texts = list(filter(None, format_cells(cells)))
        names = [text for text in texts if len(text) <= TABLES.max_name_characters]
        roles = {self.columns.get_role(name, self.attributes) for name in names} - {None}
        keys = set(map(fields.normalize_key, names))
        message_field_count = sum(not keys.isdisjoint(group) for group in (fields.SPEAKER, fields.START, fields.END))
        has_messages = not self.columns.document and message_field_count and not keys.isdisjoint(fields.TEXT)
        if "document" not in roles and not has_messages:
            return ()
        has_prose = len(names) < len(texts) or any(name.endswith(".") and not _is_short(name) for name in names)
        has_digits = any(character.isdigit() for name in names for character in name)
        # "Report" is also the commonest title, and "Author" and "Date" are common in the lines below a title.
        known_count = len(roles) if "document" in roles else message_field_count
        return (
            not has_prose,
            "document" in roles or known_count > 1,
            known_count,
            "report" not in keys,
            not has_digits,
        )

    def score_headers(self, rows: Sequence[Sequence[str]]) -> list[tuple[int, ...]]:
        """Score consecutive `rows`. "Report" alone above a wider row is a title."""
        scores = list(map(self.score_header, rows))
        for index, (texts, next_texts) in enumerate(pairwise(rows)):
            if [normalize_name(text) for text in texts if text] == ["report"] and sum(map(bool, next_texts)) > 1:
                scores[index] = ()
        return scores

    def read_rows(self, lines: Iterable[NumberedCells]) -> Rows:
        """Yield the rows below the header by column name. Lines above it are a title, and empty rows are ignored.

        Args:
            lines: The 1-based number of each row, with its cells or its parse error.
        Raises:
            DocumentError: No header names a text column, a column is ambiguous, or no row follows the header.
        """
        lines = iter(lines)
        if not (head := list(islice(filter(_is_nonempty, lines), TABLES.max_header_row))):
            return
        header_index, header = self._find_header(head)
        document_column = self.columns.find_column("document", header)
        body = [*head[header_index + 1 :], *islice(filter(_is_nonempty, lines), 2)]
        if not body:
            raise DocumentError(f"the table is empty: there are no rows below the header in row {head[-1][0]}")
        document_index = header.index(document_column) if document_column else None
        if document_index is not None and _is_units_row(body[:2], document_index):
            yield "", Note(f"Row {body.pop(0)[0]} describes the columns, and was skipped.")
        totals = None if document_index is None else _TotalsDetector(document_index)
        for row_number, cells in chain(body, lines):
            if isinstance(cells, DocumentError):
                yield f"row {row_number}", cells
            elif not any(texts := format_cells(cells)) or texts == header:
                continue
            elif any(texts[len(header) :]):
                message = "the row has more cells than the header; put text that holds the separator in quotes"
                yield f"row {row_number}", DocumentError(message)
            elif totals and totals.is_totals_row(texts):
                yield "", Note(f"Row {row_number} holds totals, and was skipped.")
            else:
                yield f"row {row_number}", {name: cell for name, cell in zip_longest(header, cells) if name}

    def _find_header(self, head: Sequence[NumberedCells]) -> tuple[int, list[str]]:
        rows = [[] if isinstance(cells, DocumentError) else format_cells(cells) for _, cells in head]
        scores = self.score_headers(rows)
        if not max(scores):
            if isinstance(first_error := head[0][1], DocumentError):
                raise DocumentError(f"row {head[0][0]}: {first_error}")
            widest = max(rows, key=lambda texts: sum(map(bool, texts)))
            names = ", ".join(text[:MAX_EXCERPT_CHARACTERS] for text in widest)
            expected = self.columns.document or "document"
            raise DocumentError(f"no '{expected}' column among: {names}. Name it with reader.columns.document")
        header = rows[header_index := scores.index(max(scores))]
        for name, count in Counter(filter(None, header)).items():
            if count > 1 and self.columns.get_role(name, self.attributes):
                raise DocumentError(f"the header has {count} columns named '{name}'; remove or rename all but one")
        return header_index, header


def _is_nonempty(line: NumberedCells) -> bool:
    return isinstance(cells := line[1], DocumentError) or any(format_cells(cells))


def _is_short(text: str) -> bool:
    return len(text) <= TABLES.max_label_characters and len(text.split()) <= TABLES.max_label_words


def _is_label(text: str) -> bool:
    return _is_short(text) and not is_closed(text)


def _is_units_row(lines: Sequence[NumberedCells], document_index: int) -> bool:
    """Whether the first of two lines has only annotations, or has labels where the second has prose and numbers."""
    rows = [format_cells(cells) for _, cells in lines if not isinstance(cells, DocumentError)]
    if len(rows) < 2 or any(character.isdigit() for text in rows[0] for character in text):
        return False
    if all(map(_UNIT_CELL.fullmatch, rows[0])):
        return all(len(text) <= TABLES.max_label_characters for text in rows[0])
    if not all(map(_is_label, rows[0])) or _is_label("".join(rows[1][document_index : document_index + 1])):
        return False
    return any(
        text and (_NUMBER.fullmatch(below) or _UNIT_CELL.fullmatch(text)) for text, below in zip(*rows, strict=False)
    )


@attrs.define
class _TotalsDetector:
    """Keeps a running sum of each numeric column."""

    document_index: int
    _sums: dict[int, float] = attrs.Factory(dict)
    _row_count: int = 0
    _prose_count: int = 0

    def is_totals_row(self, texts: Sequence[str]) -> bool:
        """Whether a row has a label in place of a document, and either an aggregate's label or the column sums."""
        document = texts[self.document_index] if self.document_index < len(texts) else ""
        numbers = {index: float(text.replace(",", ".")) for index, text in enumerate(texts) if _NUMBER.fullmatch(text)}
        is_label = _is_label(document)
        if is_label and self._row_count:
            if any(map(_AGGREGATE_LABEL.fullmatch, [document, texts[0]])):
                return True
            has_sums = all(math.isclose(value, self._sums.get(index, math.nan)) for index, value in numbers.items())
            # A third id of 3 is the sum of the first two.
            is_counter = all(value == self._row_count + 1 for value in numbers.values())
            if has_sums and not is_counter and self._prose_count > max(1, self._row_count / 2):
                return True
        for index, value in numbers.items():
            self._sums[index] = self._sums.get(index, 0) + value
        self._row_count += 1
        self._prose_count += not is_label
        return False
