"""Metrics: summaries in, scores out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ctrlkit.base.component import Component
from ctrlkit.draft import Draft


class Estimate(NamedTuple):
    """A mean, and its 95% interval."""

    mean: float
    low: float
    high: float


class Metric(Component, ABC):
    """Evaluates finished summaries. Search never sees a metric."""

    kind = "metric"

    @abstractmethod
    def score(self, summaries: Sequence[Draft], references: Sequence[str | None]) -> list[dict[str, float]]:
        """Return named scores for each summary. A run reports their means."""

    def conclude(self, means: Mapping[str, float], count: int) -> dict[str, float]:
        """Return the scores of the whole run that are not means, given the `means` over `count` summaries."""
        return {}

    def is_higher_better(self, field: str) -> bool | None:
        """Return the direction of one of this metric's fields, by which a table marks the best value, or None."""
        return None
