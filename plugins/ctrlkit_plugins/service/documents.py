"""From an uploaded file to records, and from records to parsed documents. These functions run as jobs."""

import shutil
from collections.abc import Sequence
from itertools import islice
from pathlib import Path, PurePosixPath, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import IO

import attrs

from ctrlkit import DocumentError, InputError, Recipe, Record, Source
from ctrlkit.toolkit import list_readable_suffixes, make_task, raise_if_cancelled, read_source, status
from ctrlkit_plugins.service.schemas import ParsedDocument, ParsedDocuments, RequestRow

MAX_SUFFIX_LENGTH = 16


def read_upload(recipe: Recipe, file: IO[bytes], filename: str, max_documents: int) -> list[Record]:
    """Read `file` as the command would read a file called `filename`. Its copy on disk is deleted before this returns.

    Raises:
        InputError: The file has more than `max_documents` records.
    """
    # The client's name is only a label. The path gets nothing of it but a suffix of letters and digits.
    name = PureWindowsPath(filename).name or "upload"
    suffix = Source(name, name).suffix
    if suffix and not (suffix[1:].isalnum() and len(suffix) <= MAX_SUFFIX_LENGTH):
        suffix = ""
    is_compressed = PurePosixPath(name).suffix.casefold() == ".gz"
    with TemporaryDirectory(prefix="ctrlkit-upload-") as directory, status("Reading"):
        path = Path(directory, f"upload{suffix}{'.gz' if is_compressed else ''}")
        with path.open("wb") as copy:
            shutil.copyfileobj(file, copy)
        records = list(islice(read_source(_select_reader(recipe, suffix), Source(str(path), name)), max_documents + 1))
    if len(records) > max_documents:
        raise InputError(f"{name} holds more than the limit of {max_documents} documents; use ctrl-run --input for it")
    return records


def _select_reader(recipe: Recipe, suffix: str) -> Recipe:
    """Return `recipe`, without its reader unless that is for `suffix`, since clients send files of any type.

    A reader of files without a suffix, such as `text`, also gets the suffixes that no reader takes.
    """
    if not (reader := recipe.reader):
        return recipe
    is_fallback = "" in reader.suffixes and suffix not in list_readable_suffixes(recipe)
    is_applicable = reader.reads_files and (not reader.suffixes or suffix in reader.suffixes or is_fallback)
    return recipe if is_applicable else recipe.changed(reader=None)


def parse_documents(recipe: Recipe, records: Sequence[Record]) -> ParsedDocuments:
    """Find the structure of each record. Raise the first record's `DocumentError` if none is readable."""
    documents, errors = [], list[tuple[Record, DocumentError]]()
    # Only the document is parsed: targets and names are checked when a summary is requested.
    bare_recipe = recipe.changed(targets={}, speakers={})
    for record in records:
        raise_if_cancelled()
        try:
            document = make_task(bare_recipe, attrs.evolve(record, targets={}, speakers={})).document
        except DocumentError as error:
            errors.append((record, error))
            continue
        documents.append(
            ParsedDocument(
                id=record.id,
                row=RequestRow.from_record(record),
                text=document.text,
                language=document.language,
                word_count=document.word_count,
                speakers=document.speakers,
                blocks=[block._asdict() for block in document.blocks],
                cues=[attrs.asdict(cue) for cue in document.cues],
                page_starts=[start._asdict() for start in document.page_starts],
                notes=list(record.notes),
            )
        )
    if not documents:
        raise errors[0][1]
    return ParsedDocuments(documents=documents, errors=[{"id": r.id, "error": str(error)} for r, error in errors])
