"""Scores a summary's coverage of the important content."""

import math
from bisect import bisect_right
from collections import defaultdict
from typing import NamedTuple

import attrs
from attrs.validators import ge, gt

from ctrlkit import Document, Draft, Ranker, Reward, Sentence, Task, option, remembered
from ctrlkit_plugins.rankers.central import Central
from ctrlkit_plugins.rankers.focus import compute_focus, compute_relevances
from ctrlkit_plugins.text.counting import count_draft_words, count_words
from ctrlkit_plugins.text.evidence import build_inverted_index, retrieve_sentences
from ctrlkit_plugins.text.lexical import extract_content_stems
from ctrlkit_plugins.text.word_budget import compute_expected_words


class _SentenceFeatures(NamedTuple):
    stems: frozenset[str]
    word_count: int
    source_score: float


@attrs.define
class Salience(Reward):
    """Coverage of the words that the ranker and the targets score highest. A repeated word counts once."""

    ranker: Ranker = option(attrs.Factory(Central), "by default, the recipe's, or else central")
    weight: float = option(1.0, "multiplies the score", ge(0))
    opening: float = option(0.3, "the weight of the first sentence's ranker score", ge(0))
    price: float = option(0.3, "the penalty per word, from 0 to 1, which discourages padding", ge(0))
    source_weight: float = option(0.5, "the weight, per word, of its source sentence's ranker score", ge(0))
    target_word_weight: float = option(2.0, "the weight of a word that a target names; others have at most 1", ge(0))
    score_exponent: float = option(1.5, "sharpens ranker scores before they weight words", gt(0))

    @property
    def normalized(self) -> bool:
        return False

    def score(self, draft: Draft) -> float:
        if not draft.sentences:
            return 0.0
        features = [self._extract_features(sentence, draft.task) for sentence in draft.sentences]
        covered_stems = frozenset().union(*(each.stems for each in features))
        total = sum((self.source_weight * each.source_score - self.price) * each.word_count for each in features)
        total += math.fsum(map(self._compute_stem_weights(draft.task).__getitem__, covered_stems))
        word_count = max(compute_expected_words(draft.task), count_draft_words(draft))
        return self.weight * (total / word_count + self.opening * features[0].source_score)

    @remembered
    def _compute_stem_weights(self, task: Task) -> dict[str, float]:
        """Approximate, for each stem, the probability that a good summary contains it."""
        scores, weights = compute_focus(self.ranker, task).scores, defaultdict[str, float](float)
        for stem, indices in build_inverted_index(task.document).items():
            weights[stem] = 1 - math.exp(-math.fsum(scores[index] ** self.score_exponent for index in indices))
        target_terms = " ".join(term for name in compute_relevances(task) for term in task.goals[name].target.terms)
        weights.update(dict.fromkeys(extract_content_stems(target_terms), self.target_word_weight))
        return weights

    @remembered
    def _extract_features(self, sentence: Sentence, task: Task) -> _SentenceFeatures:
        if sentence.span:
            offsets = _sort_sentence_offsets(task.document)
            source_indices = [offsets[max(0, bisect_right(offsets, (sentence.span[1], -1)) - 1)][1]]
        else:
            source_indices = retrieve_sentences(task.document, sentence.text)
        score = compute_focus(self.ranker, task).scores[source_indices[0]] if source_indices else 0.0
        return _SentenceFeatures(frozenset(extract_content_stems(sentence.text)), count_words(sentence.text), score)


@remembered
def _sort_sentence_offsets(document: Document) -> list[tuple[int, int]]:
    """Return (start offset, sentence index) pairs. In a mail thread, reading order differs from offset order."""
    return sorted((sentence.span[0], index) for index, sentence in enumerate(document.sentences) if sentence.span)
