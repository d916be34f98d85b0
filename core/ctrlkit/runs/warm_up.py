"""Keeps imports and model loading out of the seconds that a comparison reports."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from uuid import uuid4

import attrs

from ctrlkit.base.errors import DocumentError, NoSummaryError
from ctrlkit.kinds.reader import Record
from ctrlkit.kinds.result import Result
from ctrlkit.recipes.recipe import Recipe
from ctrlkit.runs.pipeline import Pipeline, make_task

WARM_UP_BUDGET = 2
"""The generations for a first draft and one move, which between them call every hook of a search."""


@attrs.define
class WarmUp:
    """Components load lazily, so a short untimed search precedes the first record of each language and target name."""

    recipe: Recipe
    _warm_features: set[tuple[str, str]] = attrs.Factory(set)

    def prepare_record(self, record: Record) -> Record:
        """Run a search whose result is discarded if `record` needs one, and return `record`."""
        try:
            # Any record may be the first whose parsing loads a model, such as the language classifier.
            task = make_task(self.recipe, record)
            goals = task.goals | task.late_goals
            features = {("language", task.document.language), *(("target", name) for name in goals)}
            if features <= self._warm_features:
                return record
            budget = min(self.recipe.budget or WARM_UP_BUDGET, WARM_UP_BUDGET)
            attributes = self.recipe.attributes | {name: self.recipe.attribute(name) for name in goals}
            # The small budget may end the search without a summary.
            with suppress(NoSummaryError):
                Pipeline(self.recipe.changed(budget=budget, attributes=attributes)).summarize(_make_unique(record))
            self._warm_features |= features
        except DocumentError:
            pass  # The timed run reports the error, and the next record gets the warm-up.
        return record

    def run_batch(self, work: Callable[[list[Record]], list[Result]], records: Sequence[Record]) -> list[Result]:
        """Call `work` after any warm-up, for a worker process, which loads its own models."""
        return work([self.prepare_record(record) for record in records])


def _make_unique(record: Record) -> Record:
    """Append a random word, so that the generation cache neither answers the warm-up nor learns the real prompt."""
    members = tuple(map(_make_unique, record.members))
    return attrs.evolve(record, document=f"{record.document} {uuid4().hex[:8]}", members=members)
