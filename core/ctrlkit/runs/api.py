"""The Python entry points."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import attrs

from ctrlkit.base.errors import UsageError
from ctrlkit.kinds.reader import Record
from ctrlkit.kinds.result import Result
from ctrlkit.recipes.loader import load, load_for_targets
from ctrlkit.recipes.recipe import Recipe
from ctrlkit.runs.inputs import combine_records, create_readers, is_file_name, read, require_unique_ids
from ctrlkit.runs.outputs import check_writable, get_default_output, lock_output
from ctrlkit.runs.pipeline import MAX_DOCUMENT_CHARACTERS, Pipeline
from ctrlkit.runs.record import check_same_run, write_record
from ctrlkit.runs.runner import Run, check_ready, select_writer
from ctrlkit.runs.store import ResultStore
from ctrlkit.runs.trace import check_trace_path

TRAINING_RECORD = "training.run.yaml"


def summarize(
    text: str | Path | Sequence[str | Path],
    *,
    recipe: str | Path | Recipe = "default",
    model: str | Path | None = None,
    speakers: Mapping[str, str] | None = None,
    combine: bool = False,
    **targets: Any,
) -> Result:
    """Summarize one document, as in `summarize(text, length=60, topic="budget").summary`.

    Models stay loaded from call to call.

    Args:
        text: The document's text, or a `Path` to read it from. With `combine`, a list of either.
        recipe: A built-in recipe's name, a recipe file, or a recipe from `load`.
        model: The language model: a hub name, a directory, or `BACKBONE:NAME` such as `ollama:qwen3:8b`.
        speakers: Real names for a transcript's labels, by label.
        combine: Whether to give one summary of several documents.
        targets: The target values, by attribute name.

    Raises:
        InputError: The document is unreadable, empty or too long.
        TargetError: A target is invalid for this document. For a question, it may be an `UnanswerableError`.
        DocumentError: The base of those, and of `NoSummaryError`, `BackboneError` and `ComponentError`.
        UsageError: The recipe or an argument is invalid.
    """
    if not isinstance(speakers, Mapping | None):
        raise UsageError(f"speakers is a mapping of labels to names, such as {{'SPEAKER_00': 'Ann'}}, not {speakers!r}")
    if isinstance(recipe, Recipe) and model is not None:
        raise UsageError("this recipe is already loaded; pass model to load()")
    loaded = recipe if isinstance(recipe, Recipe) else load_for_targets(targets, recipe, (), (), {"model": model})
    items = list(text) if combine and isinstance(text, list | tuple) else [text]
    records = (
        record for item_number, item in enumerate(items, 1) for record in _read_item(loaded, item, str(item_number))
    )
    if combine:
        record = [*combine_records(require_unique_ids(records), MAX_DOCUMENT_CHARACTERS)][-1]
    else:
        record, *others = islice(records, 2)
        if others:
            raise UsageError(
                f"{text} holds several documents; pass combine=True, or use run(input=...) for a summary of each"
            )
        record = attrs.evolve(record, id="text") if isinstance(text, str) else record
    record = attrs.evolve(
        record, targets={**record.targets, **targets}, speakers={**record.speakers, **(speakers or {})}
    )
    return Pipeline(loaded, is_only_document=True).summarize(record)


def _read_item(recipe: Recipe, item: object, record_id: str) -> Iterator[Record]:
    if isinstance(item, os.PathLike):
        file_recipe = recipe.changed(input=[Path(item).expanduser().absolute()], limit=None)
        for reader in create_readers(file_recipe):
            reader.ready()
        yield from read(file_recipe)
    elif not isinstance(item, str):
        raise UsageError(f"summarize takes the document's text or a Path, not a {type(item).__name__}")
    elif is_file_name(recipe, item):
        name = item.strip()
        raise UsageError(
            f"{name!r} is a file name, not a document's text. Use run(input={name!r}), or pass Path({name!r})"
        )
    else:
        yield Record(record_id, item.replace("\r\n", " \n"))


def run(
    recipe: str | Path | Recipe | None = "default",
    *overrides: str,
    documents: Iterable[str | Mapping[str, Any] | Record] | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> list[Result]:
    """Run a recipe as `ctrl-run` does. The other arguments are those of `load`.

    Args:
        documents: Texts or request rows, to use instead of the recipe's input.
        overwrite: Whether to replace the recipe's output instead of resuming it.

    Returns:
        A result for each document. One that failed has an `error`. Training returns none.

    Raises:
        UsageError: The recipe or an argument is invalid, or the run cannot continue.
    """
    if isinstance(recipe, Recipe) and (overrides or settings):
        raise UsageError("this recipe is already loaded; pass overrides to load()")
    loaded = recipe if isinstance(recipe, Recipe) else load(recipe, *overrides, **settings)
    if loaded.variants:
        raise UsageError("this recipe is a comparison; run it with compare()")
    if loaded.training and documents is not None:
        raise UsageError("training reads files; give input=..., not documents")
    if loaded.training:
        train_recipe(loaded, overwrite=overwrite)
        return []
    if documents is None:
        return list(Run(loaded.with_sample(), overwrite=overwrite))
    if isinstance(documents, Mapping | bytes | Path | Record) or not isinstance(documents, Iterable):
        raise UsageError(
            f"documents is a list of texts, or of rows such as {{'id': 'a', 'document': text}}, not a "
            f"{type(documents).__name__}; input=... reads files"
        )
    if hasattr(documents, "columns") or hasattr(documents, "read"):
        raise UsageError("documents is a list of texts or rows; pass a table's records, or input=... for a file")
    items = [documents] if isinstance(documents, str) else documents
    return list(
        Run(
            loaded,
            (_build_record(loaded, item, item_number) for item_number, item in enumerate(items, 1)),
            overwrite=overwrite,
        )
    )


def check_run(recipe: Recipe, *, overwrite: bool = False) -> None:
    """Raise UsageError if a run of `recipe` could not start."""
    recipe = recipe.with_sample()
    check_ready(recipe)
    check_trace_path(recipe, overwrite=overwrite)
    if recipe.training:
        directory = _get_training_directory(recipe)
        check_writable(directory)
        if directory.exists() and not directory.is_dir():
            raise UsageError(f"{directory} is a file, and training needs a directory")
        if not overwrite and directory.exists() and any(path.name != TRAINING_RECORD for path in directory.iterdir()):
            check_same_run(recipe, directory, directory / TRAINING_RECORD)
    elif (writer := select_writer(recipe)) and recipe.output:
        ResultStore(recipe, recipe.output, writer).check_output(overwrite=overwrite)


def _get_training_directory(recipe: Recipe) -> Path:
    return recipe.output or get_default_output("checkpoint")


def train_recipe(recipe: Recipe, *, overwrite: bool = False) -> Path:
    """Train, or resume training, and return the output directory."""
    recipe = recipe.with_sample().changed(output=(directory := _get_training_directory(recipe)))
    if not recipe.training:
        raise UsageError("this recipe has no 'training'")
    with lock_output(directory):
        check_run(recipe, overwrite=overwrite)
        directory.mkdir(exist_ok=True)
        write_record(recipe, directory / TRAINING_RECORD, {})
        recipe.training.train(recipe)
    return directory


def _build_record(recipe: Recipe, item: object, item_number: int) -> Record:
    if isinstance(item, Record):
        return item
    if isinstance(item, str) and is_file_name(recipe, item):
        return Record(
            str(item_number), error=f"{item.strip()!r} is a file name, not a document's text; input=... reads files"
        )
    row: Any = {"document": item} if isinstance(item, str) else item
    if not isinstance(row, Mapping) or not isinstance(row.get("document"), str):
        return Record(str(item_number), error="expected a text, or a row with a 'document' text")
    record_id, targets, speakers = row.get("id", item_number), row.get("targets") or {}, row.get("speakers") or {}
    if not isinstance(targets, Mapping) or not isinstance(row.get("reference") or "", str):
        return Record(record_id, error="a row's 'targets' is a mapping, and its 'reference' a text")
    if not isinstance(speakers, Mapping):
        return Record(
            record_id, error="a row's 'speakers' is a mapping of labels to names, such as {'SPEAKER_00': 'Ann'}"
        )
    return Record(record_id, row["document"], row.get("reference"), targets, speakers=speakers)
