"""From a recipe's `input` to a stream of records."""

import glob
import os
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from difflib import get_close_matches
from itertools import chain, islice
from pathlib import Path
from typing import Any

import attrs

from ctrlkit.attribute import Attribute
from ctrlkit.base.errors import DocumentError, UsageError, blame
from ctrlkit.base.files import STDIN, Source
from ctrlkit.kinds.reader import Reader, Record
from ctrlkit.recipes.fields import get_shared_options
from ctrlkit.recipes.recipe import Recipe
from ctrlkit.runs.signatures import check_signature

SIDECAR_SUFFIXES = (".run.yaml", ".rows.jsonl", ".lock")
COMBINED_ID = "combined"
MAX_SUGGESTION_CANDIDATES = 2000
MAX_PATH_CHARACTERS = 4096
MAX_FILE_NAME_WORDS = 8
_PATH_TOKEN = re.compile(r"[!-~]*(?:[/\\][!-~]*|\.[A-Za-z][A-Za-z0-9]{0,4})")


def find_sources(recipe: Recipe) -> list[Source]:
    """Expand each path, directory and glob to files, named by their path below the inputs' common directory.

    That directory depends on `recipe.input` alone, not on the files found, so a new file renames no other.
    """
    files: dict[Path, None] = {}
    for path in recipe.input:
        if str(path) == STDIN or (path.exists() and not path.is_dir()):
            found = [path]
        else:
            pattern = str(Path(glob.escape(str(path)), "**")) if path.is_dir() else str(path)
            matches = sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207
            found = [file for file in matches if file.is_file() and not _is_sidecar_or_result(file)]
        if not found and path.is_dir():
            raise UsageError(f"{path}: the directory has no files to read")
        if not found:
            siblings = [file.name for file in islice(path.parent.glob("*"), MAX_SUGGESTION_CANDIDATES)]
            similar_names = get_close_matches(path.name, siblings, n=1)
            raise UsageError(f"{path}: no such file" + "".join(f". Did you mean '{name}'?" for name in similar_names))
        files |= dict.fromkeys(found)
    roots = [next(filter(Path.is_dir, [path, *path.parents])) for path in recipe.input if str(path) != STDIN]
    root = os.path.commonpath(roots) if roots else ""
    names = {file: "stdin" if str(file) == STDIN else file.relative_to(root).as_posix() for file in files}
    return [Source(str(file), name) for file, name in names.items()]


def _get_column_predicates(recipe: Recipe) -> dict[str, Callable[[object], bool]]:
    attributes: dict[str, Any] = {**recipe.registry.get_components_by_name(Attribute), **recipe.attributes}
    return {name: attribute.claims_column for name, attribute in attributes.items()}


def _is_sidecar_or_result(file: Path) -> bool:
    """Whether `file` is a run's output or sidecar file, or an office suite's lock file, and so is no document."""
    is_result = file.with_name(file.name + SIDECAR_SUFFIXES[0]).exists()
    return is_result or file.name.endswith(SIDECAR_SUFFIXES) or file.name.startswith("~$")


def read(recipe: Recipe) -> Iterator[Record]:
    """Stream the records of `recipe.input`, up to `recipe.limit`. An unreadable file or row has an `error`.

    Raises:
        UsageError: There is no input, a path does not exist, or two records have the same id.
    """
    if not recipe.input and not (recipe.reader and not recipe.reader.reads_files):
        raise UsageError("there is nothing to read: give --input, or 'input' in the recipe")
    found = find_sources(recipe) or [Source("", recipe.reader.name if recipe.reader else "")]
    # A directory or glob may gain files later, so its rows' ids always include the file name.
    is_single_file = len(found) == 1 and all(Path(found[0].location) == path for path in recipe.input)
    records = chain.from_iterable(read_source(recipe, source, is_single_file=is_single_file) for source in found)
    return islice(require_unique_ids(records), recipe.limit)


def create_readers(recipe: Recipe) -> list[Reader]:
    """Create a reader for each file suffix in the input."""
    found = []
    for source in {source.suffix: source for source in find_sources(recipe)}.values():
        with suppress(DocumentError):
            found.append(recipe.reader or _create_reader(recipe, source))
    return found


def read_source(recipe: Recipe, source: Source, *, is_single_file: bool = True) -> Iterator[Record]:
    """Yield the records of one file, with the recipe's reader or the one for its suffix. A failure is a record too.

    Args:
        is_single_file: Whether a row without an id is identified by its number alone, without the file's name.
    """
    # The copy caches the file's bytes, which are freed once it has been read.
    source = attrs.evolve(source, targets=_get_column_predicates(recipe))
    try:
        reader = recipe.reader or _create_reader(recipe, source)
        if not recipe.reader:
            check_signature(source)
        count = 0
        with blame(reader):
            for count, record in enumerate(reader.read(source), 1):
                generated_id = str(count) if is_single_file else f"{source.name}:{count}"
                yield record if record.id else attrs.evolve(record, id=generated_id)
        if not count:
            raise DocumentError("the file is empty")
    except DocumentError as error:
        yield Record(source.name, error=str(error))


def _index_readers_by_suffix(recipe: Recipe) -> dict[str, type[Reader]]:
    return {suffix: cls for cls in recipe.registry.get_components_by_name(Reader).values() for suffix in cls.suffixes}


def list_readable_suffixes(recipe: Recipe) -> list[str]:
    """Return the file suffixes that a registered reader takes, sorted."""
    return sorted(filter(None, _index_readers_by_suffix(recipe)))


def is_file_name(recipe: Recipe, text: str) -> bool:
    """Whether `text` is a few words that end in a reader's suffix, or one token in the form of a path or URL."""
    if len(text) > MAX_PATH_CHARACTERS or len((name := text.strip()).splitlines()) != 1:
        return False
    has_suffix = (
        Source(name, name).suffix in list_readable_suffixes(recipe) and len(name.split()) <= MAX_FILE_NAME_WORDS
    )
    return has_suffix or bool(_PATH_TOKEN.fullmatch(name))


def _create_reader(recipe: Recipe, source: Source) -> Reader:
    if not (cls := _index_readers_by_suffix(recipe).get(source.suffix)):
        suffixes = ", ".join(list_readable_suffixes(recipe))
        raise DocumentError(f"no reader takes '{source.suffix}' files; name one, as in reader=text, or use {suffixes}")
    return cls(**get_shared_options(cls, recipe.shared))


def require_unique_ids(records: Iterable[Record]) -> Iterator[Record]:
    """Yield `records`, and raise `UsageError` at the first repeated id."""
    # A temporary database keeps memory flat however many ids there are.
    with closing(sqlite3.connect("")) as seen_ids:
        seen_ids.executescript("PRAGMA cache_size = -500; CREATE TABLE ids (id BLOB PRIMARY KEY) WITHOUT ROWID")
        for record in records:
            try:
                seen_ids.execute("INSERT INTO ids VALUES (?)", [record.id.encode(errors="backslashreplace")])
            except sqlite3.IntegrityError:
                raise UsageError(f"duplicate id '{record.id}' in the input: each document needs its own") from None
            yield record


def combine_records(records: Iterable[Record], max_characters: int) -> Iterator[Record]:
    """Yield the unreadable records, and then one record that combines the others."""
    members, notes, character_count = [], [], 0
    for record in records:
        if record.error is not None or not record.document.strip():
            notes.append(f"The summary does not cover {record.id}, which could not be read.")
            yield record
        elif (character_count := character_count + len(record.document)) > max_characters:
            raise UsageError(f"together, the documents are longer than the limit of {max_characters:,} characters")
        else:
            members.append(record)
            notes += [f"{record.id}: {note}" for note in record.notes]
    if any(member.targets for member in members):
        notes.append("The rows' own targets do not apply to a combined summary.")
    text = "".join(f"{member.document}\n\n" for member in members)
    yield Record(COMBINED_ID, text, notes=tuple(notes), members=tuple(members))
