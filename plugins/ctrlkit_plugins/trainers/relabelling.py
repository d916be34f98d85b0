"""Hindsight relabelling: each summary in a search tree is a correct output for the targets that it achieved."""

from typing import Any, NamedTuple

from ctrlkit import DocumentError, Draft, Recipe, Record, Task, Tree
from ctrlkit.toolkit import make_task, measure


class DistillationExample(NamedTuple):
    targets: dict[str, Any]
    """Unparsed, as in a request."""
    summary: str
    rejected_summary: str | None
    """The summary of the same search that deviates most from `targets`, or None if all meet them."""


def build_relabelled_examples(recipe: Recipe, tree: Tree, max_count: int) -> list[DistillationExample]:
    """Relabel the `max_count` distinct, complete, unvetoed summaries of `tree` that have the highest values."""
    ranked = (node.draft for node in sorted(tree.nodes, key=lambda node: -node.value))
    complete = (draft for draft in ranked if draft.sentences and not draft.partial and not draft.veto)
    drafts = list({draft.text: draft for draft in complete}.values())
    measure(drafts)
    examples = []
    for draft in drafts[:max_count]:
        targets = _get_achieved_targets(draft)
        try:
            task = make_task(recipe, Record(tree.task.id, tree.task.document.text, targets=targets))
        except DocumentError:  # A measured value can be invalid as a target.
            continue
        max_deviation, worst_text = max((_sum_missed_deviations(task, other), other.text) for other in drafts)
        examples.append(DistillationExample(targets, draft.text, worst_text if max_deviation else None))
    return examples


def _get_achieved_targets(draft: Draft) -> dict[str, Any]:
    """Replace each numeric target with its measurement, and unset each other target that `draft` misses."""
    targets: dict[str, Any] = {}
    for name, (attribute, target, raw_target) in draft.task.goals.items():
        value = draft.measures[name]
        if attribute.numeric:
            targets[name] = f"{round(value)} {target.unit}".strip()
        else:
            targets[name] = None if target.met(value) is False else raw_target
    return targets


def _sum_missed_deviations(task: Task, draft: Draft) -> float:
    measured = ((goal.target, draft.measures[name]) for name, goal in task.goals.items() if name in draft.measures)
    return sum(target.deviation(value) for target, value in measured if target.met(value) is False)
