"""The base class of trainers that split their input into training and validation stores."""

import hashlib
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import attrs
from attrs.validators import gt

from ctrlkit import Recipe, Record, Trainer, UsageError, option, read
from ctrlkit.toolkit import show
from ctrlkit_plugins.trainers.example_store import Example, ExampleStore, build_stage_name

VALIDATION_INTERVAL = 10
"""Without validation files, one document in this many is held out."""


class Splits(NamedTuple):
    training: ExampleStore
    validation: ExampleStore

    @property
    def file_names(self) -> tuple[str, str]:
        """Content hashes of both splits, for `build_stage_name`."""
        return self.training.path.name, self.validation.path.name


@attrs.define(kw_only=True)
class DataTrainer(Trainer):
    validation: list[Path] = option(attrs.Factory(list), "validation files; by default, every tenth input document")
    held_out: int = option(300, "the maximum number of validation documents", gt(0))
    work: Path | None = option(
        None, "a directory for intermediate stages, which runs can share; by default, in the output", incidental=True
    )

    def check(self, recipe: Recipe) -> None:
        if self.validation:
            read(recipe.changed(input=self.validation))

    def get_directories(self, recipe: Recipe) -> tuple[Path, Path]:
        """Return the output directory and the work directory."""
        if not recipe.output:
            raise UsageError("training needs an output directory; set it with --output")
        return recipe.output, self.work or recipe.output / "work"

    def store_records(self, recipe: Recipe) -> Splits:
        """Store the readable input records in the work directory, as fields from which `Record` can be built.

        Raises:
            UsageError: A split is empty.
        """
        _, work_directory = self.get_directories(recipe)
        work_directory.mkdir(parents=True, exist_ok=True)
        stores = []
        for is_validation in (False, True):
            content_hash = hashlib.sha256()
            for record in self._read_split(recipe, is_validation):
                content_hash.update(json.dumps(attrs.astuple(record), default=str).encode())
            path = work_directory / f"{build_stage_name('reading', content_hash.hexdigest())}.sqlite"
            stores.append(ExampleStore(path, self._read_split(recipe, is_validation), _serialize_record))
        _report_unreadable_records(recipe)
        if not all(map(len, stores)):
            raise UsageError("training needs at least two readable documents")
        return Splits(*stores)

    def _read_split(self, recipe: Recipe, is_validation: bool) -> Iterator[Record]:
        if self.validation and is_validation:
            return islice(filter(_is_readable, read(recipe.changed(input=self.validation, limit=None))), self.held_out)
        held_out_indexes = range(0, 0 if self.validation else VALIDATION_INTERVAL * self.held_out, VALIDATION_INTERVAL)
        records = enumerate(filter(_is_readable, read(recipe)))
        return (record for index, record in records if (index in held_out_indexes) == is_validation)


def _serialize_record(record: Record) -> list[Example]:
    return [([record.id, record.document, record.reference, record.targets], b"")]


def _report_unreadable_records(recipe: Recipe) -> None:
    unreadable = (record for record in read(recipe) if not _is_readable(record))
    if first := next(unreadable, None):
        count = 1 + sum(1 for _ in unreadable)
        show(f"Skipping {count} unreadable documents. The first is {first.id}: {first.error or 'it is empty'}")


def _is_readable(record: Record) -> bool:
    return record.error is None and any(map(str.isalnum, record.document))
