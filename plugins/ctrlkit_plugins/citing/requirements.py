"""A task's targets as instructions to a model, and how far a draft is from them."""

from collections.abc import Sequence

import attrs

from ctrlkit import Draft, Sentence, Task
from ctrlkit.toolkit import Goal, measure
from ctrlkit_plugins.citing.layouts import get_summary_language
from ctrlkit_plugins.text.languages import LANGUAGE_NAMES
from ctrlkit_plugins.text.word_budget import get_length_goals, is_allowed, select_nearest_combination


def list_requirements(task: Task, *, include_size: bool = True) -> list[str]:
    goals = task.goals | task.late_goals
    skipped_names = () if include_size else get_length_goals(task)
    lines = [goal.attribute.instruction(goal.target) for name, goal in goals.items() if name not in skipped_names]
    if not any(goal.attribute.get_language(goal.target) for goal in goals.values()):
        lines.append(f"Write in {LANGUAGE_NAMES.get(get_summary_language(task), 'the language of the source')}.")
    return lines


def find_missed_goals(draft: Draft) -> list[tuple[Goal, float]]:
    """Return each goal that the draft misses, with the draft's value."""
    measure([draft], bounded_only=True)
    pairs = [(goal, draft.measures[name]) for name, goal in draft.task.goals.items() if goal.target.bounded]
    return [(goal, value) for goal, value in pairs if not goal.target.met(value)]


def describe_missed_goals(draft: Draft) -> str:
    """Return the instructions that would correct each missed target, or "" if all are met."""
    return " ".join(goal.attribute.instruction(goal.target, value) for goal, value in find_missed_goals(draft))


def compute_miss_cost(task: Task, sentences: Sequence[Sentence]) -> tuple[bool, int, float]:
    """Return a sort key: whether a hard limit is violated, how many targets are missed, and by how much."""
    missed = find_missed_goals(draft := Draft(task, tuple(sentences)))
    distance = sum(1 - goal.attribute.closeness(goal.target, value) for goal, value in missed)
    return not is_allowed(draft), len(missed), distance


def is_sized_by_words(task: Task) -> bool:
    """Whether rewording a sentence can change a size that a target bounds. It cannot change a count of bullets."""
    short, long = (Draft(task, (Sentence(" ".join(["word"] * count)),)) for count in (1, 2))
    return any(goal.attribute.room(short) != goal.attribute.room(long) for goal in get_length_goals(task).values())


def select_wordings(task: Task, wordings: Sequence[Sequence[Sentence]]) -> tuple[Sentence, ...]:
    """Select one wording of each sentence: the first, unless others reduce the summary's miss cost."""
    preferred = tuple(candidates[0] for candidates in wordings)
    if all(len(candidates) == 1 for candidates in wordings):
        return preferred
    allowed = [[first, *(s for s in rest if _is_allowed_alone(task, s))] for first, *rest in wordings]
    return min(preferred, select_nearest_combination(task, allowed), key=lambda each: compute_miss_cost(task, each))


def _is_allowed_alone(task: Task, sentence: Sentence) -> bool:
    return is_allowed(Draft(task, (attrs.evolve(sentence, section=None),)))
