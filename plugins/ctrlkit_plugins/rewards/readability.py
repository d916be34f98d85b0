"""Penalizes malformed and overlong sentences."""

from functools import lru_cache

import attrs
from attrs.validators import ge, gt

from ctrlkit import Draft, Reward, option
from ctrlkit_plugins.text.counting import split_words
from ctrlkit_plugins.text.prose import is_complete_sentence
from ctrlkit_plugins.text.word_budget import compute_expected_words


@attrs.define
class Readability(Reward):
    """Penalizes fragments, doubled words and overlong sentences. For a grade level, see the target `reading_level`."""

    weight: float = option(0.5, "the penalty if every word is penalized", ge(0))
    longest: int = option(30, "the word count past which each word of a sentence is penalized", gt(0))
    min_words: int = option(5, "a sentence with fewer words is a fragment", ge(1))
    doubled_word_cost: int = option(4, "the penalty for an immediately repeated word, in words", ge(0))

    @property
    def normalized(self) -> bool:
        return False

    def score(self, draft: Draft) -> float:
        options = self.min_words, self.longest, self.doubled_word_cost
        penalized_words = sum(_count_penalized_words(sentence.text, *options) for sentence in draft.sentences)
        return -self.weight * penalized_words / compute_expected_words(draft.task)


@lru_cache(maxsize=1 << 14)
def _count_penalized_words(text: str, min_words: int, max_words: int, doubled_word_cost: int) -> int:
    words = split_words(text)
    if len(words) < min_words or not is_complete_sentence(text) or text[0].islower():
        return max(len(words), min_words)
    return max(0, len(words) - max_words) + doubled_word_cost * sum(map(str.__eq__, words, words[1:]))
