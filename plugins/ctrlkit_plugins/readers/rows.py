"""Converts the rows of any tabular format to records."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

import attrs

from ctrlkit import DocumentError, Reader, Record, Source, option
from ctrlkit_plugins.readers.columns import Columns, Row
from ctrlkit_plugins.readers.config import MESSAGES
from ctrlkit_plugins.readers.grid import MAX_EXCERPT_CHARACTERS, Note, Rows, format_cell
from ctrlkit_plugins.readers.json_parsing import parse_json
from ctrlkit_plugins.readers.messages.conversation import build_records
from ctrlkit_plugins.readers.messages.detection import is_conversation
from ctrlkit_plugins.readers.messages.extraction import extract_messages
from ctrlkit_plugins.readers.messages.fields import TURN_LISTS, find_key, normalize_fields

MERGE_NOTE = Note("The rows were read as a conversation. For one document per row, set reader.columns.document.")


@attrs.define
class Table(Reader):
    """Base of the readers whose rows are each a request, or together a conversation."""

    columns: Columns = option(attrs.Factory(Columns), "the column names for document, reference, id and each target")

    @abstractmethod
    def parse_rows(self, source: Source) -> Rows:
        """Yield each row's position in the file, with the row, its error or a note.

        Raises:
            DocumentError: The whole file is unreadable. An error in one row is yielded instead.
        """

    def read(self, source: Source) -> Iterator[Record]:
        return self._convert_rows(self.parse_rows(source), source)

    def _convert_rows(self, rows: Rows, source: Source) -> Iterator[Record]:
        head = _take_sample(rows, source)
        sample = [row for _, row in head if isinstance(row, Mapping)]
        has_ids = False
        with suppress(DocumentError):  # Ambiguous id columns are reported for each row.
            has_ids = any(map(self._get_id, sample))
        if self.columns.document or any(map(has_turn_list, sample)) or not is_conversation(extract_messages(sample)):
            yield from self._read_requests(chain(head, rows), source, has_ids=has_ids)
        else:
            yield from _read_conversations(chain(head, [("", MERGE_NOTE)] if has_ids else [], rows), source)

    def _read_requests(self, rows: Rows, source: Source, *, has_ids: bool) -> Iterator[Record]:
        """Yield records. A generated id among given ones includes the file name, so that it cannot equal one."""
        for row_number, (position, row, notes) in enumerate(_attach_notes(rows), 1):
            given_id = ""
            try:
                if isinstance(row, DocumentError):
                    raise row
                if not isinstance(row, Mapping):
                    excerpt = str(row)[:MAX_EXCERPT_CHARACTERS]
                    raise DocumentError(f"expected an object with a 'document', not {excerpt!r}")
                given_id = self._get_id(row)
                has_ids |= bool(given_id)
                id_ = given_id or (f"{source.name}:{row_number}" if has_ids else "")
                for record in self.convert_row(id_, row, source):
                    yield attrs.evolve(record, notes=record.notes + notes) if notes else record
            except DocumentError as error:
                yield Record(given_id or f"{source.name}:{row_number}", error=f"{position}: {error}")

    def _get_id(self, row: Row) -> str:
        return format_cell(row.get(self.columns.find_column("id", row) or "")).strip()

    def convert_row(self, id_: str, row: Row, source: Source) -> Iterator[Record]:
        """Yield the records of one row.

        Args:
            id_: The row's given or generated id. It is empty if no row has one so far.
        Raises:
            DocumentError: The row has no document, or its columns are ambiguous.
        """
        self.columns.validate_configured_columns(row)
        column = self.columns.find_column("document", row)
        targets, notes = self.columns.read_targets(row, source.targets)
        for name, value in _parse_targets(row.get(self.columns.find_column("targets", row) or "")).items():
            if value is not None and str(value).strip():
                targets[name] = value
        reference = format_cell(row.get(self.columns.find_column("reference", row) or "")) or None
        speakers = _parse_speakers(row.get("speakers"))
        if conversation := _read_nested_conversation(row, column):
            yield attrs.evolve(
                conversation, id=id_, reference=reference, targets=targets, notes=notes, speakers=speakers
            )
        elif column:
            yield Record(id_, convert_to_text(row[column]), reference, targets, notes=notes, speakers=speakers)
        else:
            raise DocumentError(f"no 'document' among: {', '.join(row)}. Name its column with reader.columns.document")


def has_turn_list(row: Any) -> bool:
    """Whether `row` has a list of turns, and so is a whole conversation."""
    if not isinstance(row, Mapping):
        return False
    lists = {key: value for key, value in normalize_fields(row).items() if isinstance(value, list)}
    return bool(find_key(lists, TURN_LISTS))


def _take_sample(rows: Rows, source: Source) -> list[tuple[str, Row | DocumentError | Note]]:
    """Consume the first rows. Requests on standard input are not read ahead, since their writer may be waiting."""
    head, character_count = [], 0
    for position, row in rows:
        head.append((position, row))
        character_count += len(str(row))
        if len(head) >= MESSAGES.max_sample_rows or character_count >= MESSAGES.max_sample_characters:
            break
        if source.location == "-" and not any(message.start or message.speaker for message in extract_messages(row)):
            break
    return head


def _attach_notes(rows: Rows) -> Iterator[tuple[str, Row | DocumentError, tuple[str, ...]]]:
    """Yield each row with the notes that follow it. The first row also gets those that precede it."""
    previous: tuple[str, Row | DocumentError] | None = None
    notes: tuple[str, ...] = ()
    try:
        for position, row in rows:
            if isinstance(row, Note):
                notes += (row.text,)
                continue
            if previous:
                yield *previous, notes
                notes = ()
            previous = position, row
    except DocumentError:
        yield from [(*previous, notes)] if previous else []
        raise
    yield from [(*previous, notes)] if previous else []


def _read_conversations(rows: Rows, source: Source) -> Iterator[Record]:
    readable, notes = [], []
    for position, row in rows:
        if isinstance(row, DocumentError):
            raise DocumentError(f"{position}: {row}")
        if isinstance(row, Note):
            notes.append(row.text)
        else:
            readable.append(row)
    for record in build_records(source.name, extract_messages(readable)):
        yield attrs.evolve(record, notes=tuple(notes))


def _read_nested_conversation(row: Row, column: str | None) -> Record | None:
    """Read the turns in `row[column]`, or anywhere in a row without a document column."""
    if column and not isinstance(row[column], list | Mapping):
        return None
    messages = extract_messages({"turns": row[column]} if column else row)
    if not any(message.is_declared for message in messages) or not is_conversation(messages):
        return None
    if column and not any(message.start for message in messages):
        with suppress(DocumentError):
            return Record("", convert_to_text(row[column]))
    records = list(build_records("", messages, row))
    if len(records) > 1:
        raise DocumentError(f"the row holds {len(records)} conversations; give each its own row")
    return records[0]


def convert_to_text(value: Any) -> str:
    """Convert a string, a list of lines, or a list of turns with `speaker` and `text` or `content`, to text.

    Raises:
        DocumentError: `value` has another type. None gives the empty string.
    """
    if isinstance(value, str):
        return value.replace("\r\n", " \n")
    if isinstance(value, list):
        return "\n".join(map(convert_to_text, value))
    if isinstance(value, Mapping) and "speaker" in value and (text_keys := {"content", "text"} & set(value)):
        return f"{value['speaker']}: {value[min(text_keys)]}"
    if value is not None:
        raise DocumentError(f"the document must be text, not {str(value)[:MAX_EXCERPT_CHARACTERS]!r}")
    return ""


def _parse_targets(value: Any) -> Mapping[str, Any]:
    if isinstance(value, str):
        value = parse_json(value) if value.strip() else None
    if value and not isinstance(value, Mapping):
        raise DocumentError("""'targets' must be an object, such as {"length": 60}""")
    return value or {}


def _parse_speakers(value: Any) -> Mapping[str, str]:
    """Return real names by label. A `speakers` field of another shape, such as a list or a count, is metadata."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = parse_json(value)
    is_names = isinstance(value, Mapping) and all(isinstance(name, str | None) for name in value.values())
    return value if is_names else {}
