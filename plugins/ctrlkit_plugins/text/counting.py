"""Cached word counts, and the arithmetic that attributes and policies apply to them."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

from ctrlkit import Draft, Task, words


@lru_cache(maxsize=1 << 14)
def split_words(text: str) -> tuple[str, ...]:
    return tuple(words(text))


@lru_cache(maxsize=1 << 14)
def count_words(text: str) -> int:
    return len(split_words(text))


def count_draft_words(draft: Draft) -> int:
    return sum(count_words(sentence.text) for sentence in draft.sentences)


def count_remaining_generations(task: Task) -> float:
    """Return the unused part of `task.budget`, or infinity if there is no budget."""
    return math.inf if task.budget is None else task.budget - task.usage.generations


def is_majority(values: Iterable[object]) -> bool:
    """Whether more than half of `values` are truthy. It is false if there are none."""
    return sum(1 if value else -1 for value in values) > 0


def clamp(value: float, min_value: float, max_value: float) -> float:
    return min(max(value, min_value), max_value)


def normalize_by_max(values: Sequence[float]) -> list[float]:
    """Divide each value by the maximum, unless that is 0."""
    max_value = max(values, default=0) or 1
    return [value / max_value for value in values]
