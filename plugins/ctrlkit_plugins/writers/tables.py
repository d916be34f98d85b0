"""Machine-readable writers: JSONL, JSON and CSV."""

import csv
import json
from collections.abc import Iterable
from tempfile import TemporaryFile
from typing import Any, TextIO

import attrs

from ctrlkit import Result, Writer
from ctrlkit.toolkit import BIDI_OVERRIDES, remove_control_characters

_STRUCTURE_FIELDS = {"item", "source", "time"}
"""If any sentence has one of these fields, the CSV row gets a `sentences` column of JSON."""
_MET_CELLS = {True: "yes", False: "no", None: ""}
_FORMULA_PREFIXES = tuple("=+-@＝＋－＠")
_JSON_ESCAPES = {code: f"\\u{code:04x}" for code in BIDI_OVERRIDES}
"""Standard output drops these characters unless they are escaped."""


@attrs.define
class Jsonl(Writer):
    """One JSON object per line for each result."""

    suffixes = (".jsonl", ".ndjson")
    writes_rows = True

    def write(self, results: Iterable[Result], file: TextIO) -> None:
        for result in results:
            print(result.json().translate(_JSON_ESCAPES), file=file, flush=True)


@attrs.define
class Json(Writer):
    """One JSON document: an array with an object for each result, even if there is only one."""

    suffixes = (".json",)

    def write(self, results: Iterable[Result], file: TextIO) -> None:
        file.write("[")
        for index, result in enumerate(results):
            # Rows stored for another writer may have `detail`, which holds the whole source.
            row = attrs.evolve(result, detail={}).json().translate(_JSON_ESCAPES)
            file.write(f"{',' if index else ''}\n  {row}")
        file.write("\n]\n")


@attrs.define
class Csv(Writer):
    """One row per result, for a spreadsheet. No cell can become a formula."""

    suffixes = (".csv",)

    def write(self, results: Iterable[Result], file: TextIO) -> None:
        columns = {"id": None, "summary": None}
        # Rows are spooled to disk, because the header is the union of all their columns.
        with TemporaryFile("w+", encoding="utf-8") as spool:
            for result in results:
                cells = _build_cells(result)
                columns |= dict.fromkeys(cells)
                print(json.dumps(cells), file=spool)
            spool.seek(0)
            file.write("\ufeff")  # Without a byte order mark, Excel decodes UTF-8 as Windows-1252.
            writer = csv.DictWriter(file, list(columns), quoting=csv.QUOTE_NONNUMERIC)
            writer.writerow({name: escape_cell(name) for name in columns})
            writer.writerows({name: escape_cell(value) for name, value in json.loads(line).items()} for line in spool)


def _build_cells(result: Result) -> dict[str, Any]:
    cells: dict[str, Any] = {"id": result.id, "summary": result.summary}
    for name, target_text, achieved, met in result.target_rows():
        requested = result.targets[name] if isinstance(result.targets[name], int | float) else target_text
        cells |= {f"{name}_asked": requested, f"{name}_achieved": achieved, f"{name}_met": _MET_CELLS[met]}
    if any(_STRUCTURE_FIELDS & sentence.keys() for sentence in result.sentences):
        cells["sentences"] = json.dumps(result.sentences, ensure_ascii=False)
    for sentence in result.sentences:
        if sentence.section:
            column = f"section: {sentence.section}"
            cells[column] = f"{cells[column]}\n{sentence.text}" if column in cells else sentence.text
    return cells | result.scores | {"notes": " ".join(result.notes), "error": result.error or ""}


def escape_cell(value: Any) -> Any:
    """Remove control characters from a string, and prefix `'` if a spreadsheet would evaluate it as a formula."""
    if not isinstance(value, str):
        return value
    text = remove_control_characters(value)
    is_formula = text.lstrip().startswith(_FORMULA_PREFIXES) or text.startswith("\t")
    return f"'{text}" if is_formula else text
