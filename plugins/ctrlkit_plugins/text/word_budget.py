"""Derives a summary's word budget from its targets, and enforces their hard limits."""

import math
from collections.abc import Sequence

import attrs

from ctrlkit import Document, DocumentError, Draft, Room, Sentence, Task, remembered
from ctrlkit.toolkit import Goal
from ctrlkit_plugins.text.config import LENGTHS
from ctrlkit_plugins.text.counting import clamp, count_draft_words, count_words


def compute_default_length(document: Document) -> float:
    """Return the word count of a summary with no length target: 50 for 500 words, 80 for 2,000, 320 for 100,000."""
    return min(document.word_count / 2, LENGTHS.default_scale * math.pow(document.word_count, LENGTHS.default_exponent))


@remembered
def get_length_goals(task: Task) -> dict[str, Goal]:
    """Return the goals whose attributes constrain the word budget, by name."""
    return {name: goal for name, goal in task.goals.items() if goal.attribute.room(Draft(task))}


def trim_to_max_length(draft: Draft) -> Draft:
    """Remove trailing sentences until `draft` is within every maximum length.

    Raises:
        DocumentError: The first sentence alone exceeds a maximum.
    """
    for attribute, _, raw_target in get_length_goals(draft.task).values():
        while not attribute.allows(draft):
            draft = attrs.evolve(draft, sentences=draft.sentences[:-1])
            if not draft.sentences:
                raise DocumentError(f"no whole sentence fits the target {attribute.name}={raw_target}")
    return draft


def compute_word_budget(draft: Draft) -> Room:
    """Intersect the remaining word budgets of all targets. If none has one, budget the default length for the prose."""
    if budgets := [budget for goal in draft.task.goals.values() if (budget := goal.attribute.room(draft))]:
        if len(budgets) == 1 and budgets[0].least <= budgets[0].aim <= budgets[0].most:
            return budgets[0]
        minimums, aims, maximums = zip(*budgets, strict=True)
        return Room(max(minimums), clamp(min(aims), max(minimums), min(maximums)), min(maximums))
    lengths = (attribute.usual_words(target) for attribute, target, _ in draft.task.goals.values())
    aim = min(filter(None, lengths), default=compute_default_length(draft.task.document))
    min_words, max_words = LENGTHS.min_default_ratio * aim, LENGTHS.max_default_ratio * aim + LENGTHS.words_per_sentence
    prose_words = sum(count_words(sentence.text) for sentence in draft.sentences if not sentence.is_item)
    return Room(min_words - prose_words, aim - prose_words, max_words - prose_words)


@remembered
def compute_expected_words(task: Task) -> float:
    return max(1.0, compute_word_budget(Draft(task)).aim)


def is_budget_exhausted(draft: Draft, word_budget: Room) -> bool:
    """Whether `draft` is non-empty and unlikely to fit another sentence."""
    return bool(draft.sentences) and word_budget.most < LENGTHS.min_usable_words


def is_allowed(draft: Draft) -> bool:
    """Whether `draft` is within the hard limits of all targets."""
    return all(goal.attribute.allows(draft) for goal in draft.task.goals.values())


def select_nearest_combination(task: Task, candidate_lists: Sequence[Sequence[Sentence]]) -> tuple[Sentence, ...]:
    """Select one sentence from each list, by dynamic programming over the total size.

    Combinations are compared by their hard limits, then their length error, then the sum of their candidates' ranks.
    """
    best: dict[tuple[int, int], tuple[int, tuple[Sentence, ...]]] = {(0, 0): (0, ())}
    for candidates in candidate_lists:
        extended = [(n + rank, (*prefix, s)) for n, prefix in best.values() for rank, s in enumerate(candidates)]
        best = {_compute_size_key(pair[1]): pair for pair in sorted(extended, key=lambda pair: -pair[0])}

    def compute_cost(rank_sum: int, sentences: tuple[Sentence, ...]) -> tuple[bool, float, int]:
        draft, goals = Draft(task, sentences), get_length_goals(task).values()
        errors = (target.deviation(attribute.measure(draft)) - target.tolerance for attribute, target, _ in goals)
        return not is_allowed(draft), sum(max(0.0, error) for error in errors), rank_sum

    return min(best.values(), key=lambda pair: compute_cost(*pair))[1]


def _compute_size_key(sentences: Sequence[Sentence]) -> tuple[int, int]:
    return sum(count_words(s.text) for s in sentences), sum(len(s.text) for s in sentences) // LENGTHS.bucket_characters


def add_shortfall_note(draft: Draft) -> None:
    """If the finished `draft` is shorter than a target requires, add the reason to the task's notes."""
    for attribute, target, _ in draft.task.goals.values():
        if (budget := attribute.room(draft)) and budget.least > 0 and target.met(attribute.measure(draft)) is False:
            is_exhausted = draft.task.document.word_count < count_draft_words(draft) + budget.least
            reason = "The document is shorter than that" if is_exhausted else "Nothing else that fits is worth adding"
            draft.task.notes.append(f"The summary is under the length asked for. {reason}, and it is not padded.")
