"""Policies whose first draft is final."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import attrs
from attrs.validators import gt

from ctrlkit import Action, DocumentError, Draft, Move, Policy, Source, Task, UsageError, option
from ctrlkit_plugins.models.hub import compute_file_digest
from ctrlkit_plugins.readers.columns import Columns
from ctrlkit_plugins.readers.tables import Csv, Jsonl
from ctrlkit_plugins.text.word_budget import trim_to_max_length


class ActionlessPolicy(Policy):
    """A policy with no actions. A subclass implements only `start`."""

    generations_per_move = 0

    def actions(self, drafts: Sequence[Draft]) -> Sequence[Mapping[Action, float]]:
        return [{} for _ in drafts]

    def apply(self, moves: Sequence[Move]) -> list[Draft]:
        return []


@attrs.define
class Lead(ActionlessPolicy):
    """The document's first sentences."""

    k: int = option(3, "the sentence count", gt(0))

    def start(self, tasks: Sequence[Task]) -> list[Draft]:
        return [trim_to_max_length(Draft(task, tuple(task.document.sentences[: self.k]))) for task in tasks]


@attrs.define(slots=False)
class Given(ActionlessPolicy):
    """Summaries from a file, matched to the requests by id, so that they can be scored."""

    path: Path = option(attrs.NOTHING, "a JSONL or CSV file with an id and a summary in each row")
    column: str = option("summary", "the column with the summary")

    @cached_property
    def _summaries(self) -> dict[str, str]:
        source = Source(str(self.path), self.path.name)
        reader = (Csv if source.suffix in Csv.suffixes else Jsonl)(Columns(document=self.column, targets={}))
        try:
            rows = enumerate(reader.read(source), 1)
            return {row.id or str(row_number): row.document for row_number, row in rows if not row.error}
        except DocumentError as error:
            raise UsageError(f"{self.path}: {error}") from error

    def ready(self) -> None:
        if not self._summaries:
            raise UsageError(f"{self.path} has no column '{self.column}'")

    def versions(self) -> dict[str, str]:
        return {self.path.name: compute_file_digest(self.path)}

    def start(self, tasks: Sequence[Task]) -> list[Draft]:
        if missing_ids := [task.id for task in tasks if task.id not in self._summaries]:
            raise DocumentError(f"{self.path.name} has no '{self.column}' for the id '{missing_ids[0]}'")
        return [Draft.of(task, self._summaries[task.id]) for task in tasks]
