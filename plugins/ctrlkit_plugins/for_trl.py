"""Adapts a ctrlkit reward to TRL's reward function interface."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from ctrlkit import Draft, Recipe, Record, Reward, UsageError
from ctrlkit.toolkit import make_task


def reward_function(source: Reward | Recipe) -> Callable[..., list[float]]:
    """Build an item of `GRPOTrainer`'s `reward_funcs`.

    Args:
        source: A reward, or a recipe whose reward, attributes and targets are used.

    Returns:
        A function of completions and dataset columns: `document`, and optionally `reference` and `targets`, as a
        mapping or JSON text. It ignores vetoes.

    Raises:
        UsageError: The recipe has no reward.
    """
    recipe, reward = (
        (source.changed(oracle=True), source.reward) if isinstance(source, Recipe) else (Recipe(oracle=True), source)
    )
    if not reward:
        raise UsageError("this recipe has no reward")

    def score_completions(completions: Sequence[Any], document: Sequence[str], **columns: Any) -> list[float]:
        nulls = [None] * len(completions)
        rows = zip(completions, document, columns.get("reference", nulls), columns.get("targets", nulls), strict=True)
        return reward([_build_draft(recipe, *row) for row in rows])

    score_completions.__name__ = reward.name
    return score_completions


def _build_draft(recipe: Recipe, completion: Any, document: str, reference: str | None, targets: Any) -> Draft:
    raw_targets = json.loads(targets) if isinstance(targets, str) else targets or {}
    task = make_task(recipe, Record("", document, reference, raw_targets))
    draft = Draft.of(task, completion if isinstance(completion, str) else completion[-1]["content"])
    draft.final = True
    return draft
