"""Sentence scores for one task: a ranker's scores, multiplied by each target's relevance scores."""

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

from ctrlkit import DocumentError, Ranker, Task, remembered
from ctrlkit.toolkit import blame
from ctrlkit_plugins.text.counting import normalize_by_max

NARROW_RELEVANCE_THRESHOLD = 0.25
KEY_SENTENCES_PER_TARGET = 6


class Focus(NamedTuple):
    scores: list[float]
    """From 0 to 1, for each sentence of the document. A score of 0 excludes the sentence."""
    narrow: bool
    """Whether a target selects part of the document, by giving a sentence less than `NARROW_RELEVANCE_THRESHOLD`."""
    key_sentences: list[int]
    """The indexes of each target's most relevant sentences, which a policy must consider whatever their scores."""


@remembered
def compute_relevances(task: Task) -> dict[str, Sequence[float]]:
    """Map the name of each target that has relevance scores to its score for each sentence."""
    relevances = {}
    for name, goal in task.goals.items():
        with blame(goal.attribute):
            if (scores := goal.attribute.relevance(task)) is not None:
                relevances[name] = _validate_scores(task, name, scores)
    return relevances


@remembered
def compute_focus(ranker: Ranker, task: Task) -> Focus:
    with blame(ranker):
        ranker_scores = _validate_scores(task, ranker.name, ranker.rank(task))
    relevances = compute_relevances(task).values()
    is_narrow = any(min(relevance) < NARROW_RELEVANCE_THRESHOLD for relevance in relevances)
    # For a request about one part, salience in the whole document has less weight.
    factors = zip(map(math.sqrt, ranker_scores) if is_narrow else ranker_scores, *relevances, strict=True)
    scores = normalize_by_max(list(map(math.prod, factors)))
    key_indexes = []
    for relevance in relevances:
        candidates = ((relevance[index], score, index) for index, score in enumerate(scores) if score)
        key_indexes += [index for *_, index in heapq.nlargest(KEY_SENTENCES_PER_TARGET, candidates)]
    return Focus(scores, is_narrow, key_indexes)


def _validate_scores(task: Task, name: str, scores: Sequence[float]) -> Sequence[float]:
    if len(scores) != len(task.document.sentences) or not all(0 <= score < math.inf for score in scores):
        raise DocumentError(f"'{name}' must give each of the document's sentences a finite score of 0 or more")
    return scores
