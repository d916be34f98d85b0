"""Tabular formats, with one document per row."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, ClassVar

import attrs

from ctrlkit import DocumentError, Location, Record, Source, UsageError, option
from ctrlkit.toolkit import extra, require
from ctrlkit_plugins.readers.archives import open_office_file
from ctrlkit_plugins.readers.columns import Columns, Row, normalize_name
from ctrlkit_plugins.readers.config import TABLES
from ctrlkit_plugins.readers.corpora import build_dialogsum_records, build_macsum_records, build_qmsum_records
from ctrlkit_plugins.readers.csv_rows import CsvRowParser
from ctrlkit_plugins.readers.grid import GridReader, Note, Rows, format_cells
from ctrlkit_plugins.readers.json_parsing import parse_json
from ctrlkit_plugins.readers.messages.conversation import build_records
from ctrlkit_plugins.readers.messages.detection import is_conversation
from ctrlkit_plugins.readers.messages.extraction import extract_messages
from ctrlkit_plugins.readers.rows import Table, has_turn_list
from ctrlkit_plugins.readers.worksheets import VisibleCells
from ctrlkit_plugins.text.counting import is_majority

PARQUET_BATCH_ROWS = 64
SEPARATORS = ",;\t|"
_JSON_LINES = re.compile(r"\s*\{.*\}[ \t]*\n\s*\{")


@attrs.define
class Jsonl(Table):
    """JSON Lines: one object per line."""

    suffixes: ClassVar[tuple[str, ...]] = (".jsonl", ".ndjson")

    def parse_rows(self, source: Source) -> Rows:
        for line_number, line in enumerate(source.lines(), 1):
            if isinstance(line, DocumentError):
                yield f"line {line_number}", line
            elif text := line.strip().lstrip("\ufeff"):
                if line_number == 1 and text.startswith("["):
                    raise DocumentError("this is a JSON array, not JSON Lines; name it .json, or set reader=json")
                try:
                    yield f"line {line_number}", parse_json(text)
                except DocumentError as error:
                    yield f"line {line_number}", error

    def convert_row(self, id_: str, row: Row, source: Source) -> Iterator[Record]:
        is_qmsum = "general_query_list" in row and self.columns == Columns()
        return build_qmsum_records(id_, row) if is_qmsum else super().convert_row(id_, row, source)


@attrs.define
class Json(Table):
    """A JSON array of objects, or one object. MACSum files are detected."""

    suffixes: ClassVar[tuple[str, ...]] = (".json",)

    def read(self, source: Source) -> Iterator[Record]:
        if _JSON_LINES.match(text := source.text()):
            items = [parse_json(line) for line in text.split("\n") if line.strip()]
            return self._convert_rows(_number_items(items), source)
        data = parse_json(text)
        if not self.columns.document and isinstance(data, dict) and not self._is_request(data):
            if conversations := _find_conversation_list(data):
                return self._convert_rows(_number_items(conversations), source)
            if is_conversation(messages := extract_messages(data)):
                return build_records(source.name, messages, data)
        return self._convert_rows(self._find_rows(data), source)

    def parse_rows(self, source: Source) -> Rows:
        return self._find_rows(parse_json(source.text()))

    def _is_request(self, data: Row) -> bool:
        """Whether `data` has the keys of a request. A speech service's response may also have id, text and summary."""
        return any(normalize_name(key) in ("document", "reference", "targets") for key in data) or (
            "summary" in data and isinstance(data["summary"], str) and isinstance(data.get("transcript"), list)
        )

    def _find_rows(self, data: Any) -> Rows:
        if isinstance(data, dict) and not self.columns.find_column("document", data):
            lists = [value for value in data.values() if isinstance(value, list)]
            data = lists[0] if len(lists) == 1 else data
        return _number_items(data if isinstance(data, list) else [data])

    def convert_row(self, id_: str, row: Row, source: Source) -> Iterator[Record]:
        return build_macsum_records(id_, row) if _is_macsum(row) else super().convert_row(id_, row, source)


def _is_macsum(item: object) -> bool:
    return isinstance(item, Mapping) and {"source", "references"} <= item.keys()


def _number_rows(rows: Iterable[Row]) -> Rows:
    return ((f"row {row_number}", row) for row_number, row in enumerate(rows, 1))


def _number_items(items: list[Any]) -> Rows:
    for index, item in enumerate(items):
        yield f"item {index + 1}", {"id": index} | item if _is_macsum(item) else item


def _find_conversation_list(data: Row) -> list[Any] | None:
    """Find a list of whole conversations in nested objects, as in the export of an account."""
    for value in data.values():
        if isinstance(value, list) and is_majority(map(has_turn_list, value)):
            return value
        if isinstance(value, dict) and (conversations := _find_conversation_list(value)):
            return conversations
    return None


@attrs.define
class Macsum(Json):
    """MACSum as published: a request for each reference, with numeric targets measured on it."""

    suffixes = ()

    def convert_row(self, id_: str, row: Row, source: Source) -> Iterator[Record]:
        return build_macsum_records(id_, row)


@attrs.define
class Dialogsum(Jsonl):
    """DialogSum as published: a request for each reference, with its topic, and numeric targets measured on it."""

    suffixes = ()

    def convert_row(self, id_: str, row: Row, source: Source) -> Iterator[Record]:
        return build_dialogsum_records(id_, row)


@attrs.define
class Qmsum(Jsonl):
    """QMSum as published: each whole meeting, with its general summary as the reference."""

    suffixes = ()

    def convert_row(self, id_: str, row: Row, source: Source) -> Iterator[Record]:
        return build_qmsum_records(id_, row)


@attrs.define
class Csv(Table):
    """CSV, with commas, semicolons, tabs or vertical bars as the separator."""

    suffixes = (".csv", ".tsv")

    def parse_rows(self, source: Source) -> Rows:
        lines = source.lines()
        head = list(islice(lines, TABLES.max_header_row))
        grid = GridReader(self.columns, tuple(source.targets))
        separator, column_count = _detect_separator(grid, head, "\t" if source.suffix == ".tsv" else ",")
        return grid.read_rows(CsvRowParser(chain(head, lines), separator, column_count))


def _detect_separator(grid: GridReader, head: list[str | DocumentError], default: str) -> tuple[str, int]:
    """Return the separator that gives the best header, and its column count. Commas in prose mislead `csv.Sniffer`."""
    candidates = [
        (separator, [name.strip('" \n') for name in line.split(separator)])
        for line in head
        if isinstance(line, str) and len(line) <= TABLES.max_header_characters
        for separator in dict.fromkeys(default + SEPARATORS)
    ]
    score, separator, names = max(
        ((grid.score_header(names), separator, names) for separator, names in candidates),
        key=lambda candidate: candidate[0],
        default=((), default, []),
    )
    return (separator, len(names)) if score else (default, 0)


@attrs.define
class Xlsx(Table):
    """The worksheet of an Excel workbook that has a document column."""

    suffixes = (".xlsx", ".xlsm")
    sheet: str | None = option(None, "the worksheet's name; required if several have a document column")

    def ready(self) -> None:
        require("openpyxl", "files")

    def parse_rows(self, source: Source) -> Rows:
        with extra("files"):
            import openpyxl

        try:
            workbook = openpyxl.load_workbook(open_office_file(source), read_only=True, data_only=True)
        except (KeyError, OSError) as error:
            raise DocumentError(f"the file is damaged, or is not an Excel workbook: {error}") from None
        grid = GridReader(self.columns, tuple(source.targets))
        cells = _read_visible_cells(workbook[self._select_sheet(workbook, grid)], grid)
        yield from grid.read_rows(cells)
        if cells.hidden_row_count:
            yield "", Note(f"Hidden or filtered rows were not read: {cells.hidden_row_count}.")

    def _select_sheet(self, workbook: Any, grid: GridReader) -> str:
        if self.sheet:
            if self.sheet not in workbook.sheetnames:
                raise DocumentError(f"there is no sheet '{self.sheet}'; there are: {', '.join(workbook.sheetnames)}")
            return self.sheet
        names: list[str] = [sheet.title for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        if not names:
            raise DocumentError("the workbook has no visible worksheet; name a hidden one with reader.sheet")
        usable = [name for name in names if _has_documents(workbook[name], grid)]
        if len(usable) > 1:
            raise DocumentError(f"the sheets {' and '.join(usable)} each have documents; choose one with reader.sheet")
        return (usable or names)[0]


def _read_visible_cells(sheet: Any, grid: GridReader) -> VisibleCells:
    return VisibleCells(sheet, lambda text: grid.columns.get_role(text, grid.attributes))


def _has_documents(sheet: Any, grid: GridReader) -> bool:
    """Whether the sheet has a header with a row below it. A cover sheet may have only a title such as "Report"."""
    head = list(islice(_read_visible_cells(sheet, grid), TABLES.max_header_row))
    rows = [format_cells(cells) for _, cells in head if cells]
    return any(grid.score_headers(rows)[:-1])


@attrs.define
class Parquet(Table):
    """A Parquet file, streamed."""

    suffixes = (".parquet",)

    def ready(self) -> None:
        require("pyarrow", "files")

    def parse_rows(self, source: Source) -> Rows:
        with extra("files"):
            from pyarrow import ArrowException, parquet

        with source.open() as file:
            try:
                batches = parquet.ParquetFile(file).iter_batches(batch_size=PARQUET_BATCH_ROWS)
                yield from _number_rows(row for batch in batches for row in batch.to_pylist())
            except ArrowException as error:
                raise DocumentError(f"not a readable Parquet file: {error}") from None


@attrs.define
class Dataset(Table):
    """A Hugging Face data set, streamed from the hub or a directory. It needs no input."""

    reads_files = False
    path: Location = attrs.field(
        kw_only=True, metadata={"help": "a hub name, such as abisee/cnn_dailymail, or a directory"}
    )
    subset: str | None = option(None, "the data set's configuration, such as 3.0.0")
    split: str = option("validation", "the split to read")

    def ready(self) -> None:
        require("datasets", "datasets")

    def parse_rows(self, source: Source) -> Rows:
        with extra("datasets"):
            from datasets import load_dataset

        try:
            rows = load_dataset(self.path, self.subset, split=self.split, streaming=True)
        except (OSError, ValueError, RuntimeError) as error:
            raise UsageError(f"cannot load the data set '{self.path}': {error}") from error
        return _number_rows(rows)
