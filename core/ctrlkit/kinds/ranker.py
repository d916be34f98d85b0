"""Rankers: a document in, a score for each of its sentences out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from ctrlkit.base.component import Component
from ctrlkit.draft import Task


class Ranker(Component, ABC):
    """Scores the importance of a document's sentences. Policies select their evidence by it."""

    kind = "ranker"

    @abstractmethod
    def rank(self, task: Task) -> Sequence[float]:
        """Return a score for each of `task.document.sentences`, where 0 excludes it. Callers apply the targets."""
