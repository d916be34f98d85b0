"""Selects the passages for the model's prompt, from scores for all of the document's sentences."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

import attrs
from attrs.validators import gt

from ctrlkit import Component, Document, DocumentError, Task, option
from ctrlkit_plugins.rankers.focus import Focus
from ctrlkit_plugins.text.counting import count_words

NARROW_PASSAGE_WORDS, WIDE_PASSAGE_WORDS = 30, 70
"""The length at which a passage ends, for a narrow focus and for the whole document."""
MAX_INDEX_GAP = 6
"""Sentences whose indexes differ by more are in different passages."""
MIN_RELATIVE_SCORE = 0.08
"""For a narrow focus, a passage needs this fraction of the best passage's score."""
WORDS_PER_SEGMENT = 240
"""A long document is split into segments that each contribute about this many words, so that all are covered."""


class Passage(NamedTuple):
    sentence_indexes: list[int]
    word_count: int
    score: float


class Selector(Component, ABC):
    """Selects the source sentences for the writer's prompt."""

    kind = "selector"

    @abstractmethod
    def select(self, task: Task, focus: Focus, summary_words: float, parts: int, most_words: int) -> list[list[int]]:
        """Select the evidence for each consecutive part of a summary.

        Args:
            focus: The score of each sentence for `task`.
            summary_words: The expected length of the whole summary.
            parts: The number of parts, each of which has its own prompt.
            most_words: The maximum number of source words for one part.

        Returns:
            For each part, indexes into `task.document.sentences`.

        Raises:
            DocumentError: No sentence can be selected.
        """


@attrs.define
class Passages(Selector):
    """The best passages of each segment of the document or, for a topic or speaker, the best overall."""

    narrow_words: int = option(280, "source words for a topic or speaker; with more, the model goes off topic", gt(0))
    narrow_ratio: float = option(5.0, "or this many for each summary word, if that is more", gt(0))

    def select(self, task: Task, focus: Focus, summary_words: float, parts: int, most_words: int) -> list[list[int]]:
        passages, max_total_words = list(_split_passages(task.document, focus)), parts * most_words
        if not passages:
            raise DocumentError("the document has no sentence of substance for these targets")
        if max(passage.word_count for passage in passages) > most_words + WIDE_PASSAGE_WORDS:
            raise DocumentError(f"a sentence has more than {most_words:,} words; does the document lack punctuation?")
        if focus.narrow:
            min_score = MIN_RELATIVE_SCORE * max(passage.score for passage in passages)
            word_budget = min(max_total_words, max(self.narrow_words, self.narrow_ratio * summary_words))
            selected = _select_top_passages(
                [passage for passage in passages if passage.score >= min_score], word_budget
            )
        elif sum(passage.word_count for passage in passages) <= max_total_words:
            selected = passages
        else:
            segments = _partition_by_words(passages, math.ceil(max_total_words / WORDS_PER_SEGMENT))
            word_budget = max_total_words / len(segments)
            selected = [passage for segment in segments for passage in _select_top_passages(segment, word_budget)]
        key_indexes = set(focus.key_sentences)
        selected += [passage for passage in passages if key_indexes.intersection(passage.sentence_indexes)]
        ordered = sorted({passage.sentence_indexes[0]: passage for passage in selected}.values())
        return [
            [index for passage in part for index in passage.sentence_indexes]
            for part in _partition_by_words(ordered, parts)
        ]


def _split_passages(document: Document, focus: Focus) -> Iterator[Passage]:
    """Group consecutive sentences. Those with low scores are kept, because a bare "No." can be decisive."""
    passage_words = NARROW_PASSAGE_WORDS if focus.narrow else WIDE_PASSAGE_WORDS
    indexes, word_count, weighted_score = list[int](), 0, 0.0
    for index, sentence in enumerate(document.sentences):
        if not focus.scores[index]:
            continue
        if indexes and (word_count >= passage_words or index - indexes[-1] > MAX_INDEX_GAP):
            yield Passage(indexes, word_count, weighted_score / max(word_count, passage_words / 2))
            indexes, word_count, weighted_score = [], 0, 0.0
        indexes.append(index)
        word_count += count_words(sentence.text)
        weighted_score += count_words(sentence.text) * focus.scores[index]
    if indexes:
        yield Passage(indexes, word_count, weighted_score / max(word_count, passage_words / 2))


def _select_top_passages(passages: Sequence[Passage], word_budget: float) -> list[Passage]:
    """Return at least the best passage, and each further one of which half fits in `word_budget`."""
    ranked = sorted(passages, key=lambda passage: -passage.score)
    totals = accumulate(passage.word_count for passage in ranked)
    return [
        passage for passage, total in zip(ranked, totals, strict=True) if total - passage.word_count / 2 <= word_budget
    ] or ranked[:1]


def _partition_by_words(passages: Sequence[Passage], max_count: int) -> list[list[Passage]]:
    """Split `passages` into at most `max_count` consecutive groups with about equal word counts."""
    totals = list(accumulate(passage.word_count for passage in passages))
    groups = groupby(zip(passages, totals, strict=True), lambda pair: (pair[1] - 1) * max_count // totals[-1])
    return [[passage for passage, _ in group] for _, group in groups]
