"""Extractiveness: the share of a summary's words that are in the source."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import ClassVar

import attrs
from attrs.validators import ge

from ctrlkit import Attribute, Document, Draft, Target, option, remembered, words
from ctrlkit_plugins.text.counting import clamp, count_draft_words, split_words

MIN_WHOLE_WORD_LENGTH = 5
"""A token of this many letters is seldom only the prefix of a word."""


@attrs.define
class Extractiveness(Attribute):
    """How closely to keep to the source's wording: the percentage of the summary's words that are in the source."""

    label = "extractiveness"
    limits = (0, 100)
    presets: ClassVar[Mapping[str, object]] = {
        "low": "at most 80",
        "normal": "80-95",
        "high": "at least 95",
        "full": "exactly 100",
    }
    tolerance: float = option(3.0, "the deviation from a bare number that counts as met, in points", ge(0))
    lookahead_words: int = option(3, "steering aims to meet the target this many words ahead", ge(0))
    bias_per_word: float = option(2.0, "the logit bias of novel words, for each one that the summary lacks", ge(0))
    max_bias: float = option(3.5, "the maximum of that bias; more selects words that do not fit the sentence", ge(0))
    max_penalty: float = option(7.0, "the maximum logit penalty of novel words", ge(0))

    def measure(self, draft: Draft) -> float:
        return 100 * _count_source_words(draft) / max(1, count_draft_words(draft))

    def copying(self, draft: Draft) -> float:
        target, value = draft.task.goals[self.name].target, self.measure(draft)
        return clamp(value, target.low, target.high) - value

    def steer(self, draft: Draft, pieces: Sequence[str]) -> Sequence[float]:
        """Favour novel words, which the source lacks, while the draft has too few of them. Otherwise penalize them."""
        document, word_count, text = draft.task.document, count_draft_words(draft), draft.sentences[-1].text
        novel_share = max(0.0, 1 - draft.task.goals[self.name].target.aim / 100)
        deficit = novel_share * (word_count + self.lookahead_words) - (word_count - _count_source_words(draft))
        # Another novel word reduces the error only if the deficit exceeds half a word.
        bias = (
            clamp(self.bias_per_word * (deficit - 1 / 2), -self.max_penalty, self.max_bias)
            if novel_share
            else -self.max_penalty
        )
        if bias > 0:  # Only lowercase words are favoured, so that names and numbers do not vary.
            return [bias if piece.islower() and _is_novel_word(document, piece) else 0.0 for piece in pieces]
        prefix = split_words(text)[-1] if text[-1:].isalnum() else ""
        return [bias if _is_novel_word(document, p) or _is_novel_suffix(document, prefix, p) else 0.0 for p in pieces]

    def instruction(self, target: Target, value: float | None = None) -> str:
        if value is None and target.low == -math.inf:
            return "Use your own words, not the text's."
        if value is None or target.met(value):
            return f"Take {target} percent of the words from the text."
        change = "Use the exact words of the text" if value < target.aim else "Use your own words, not the text's"
        return f"It takes {value:.0f} percent of its words from the text but needs {target}. {change}."


def _count_source_words(draft: Draft) -> int:
    is_source_word = draft.task.document.vocabulary.__contains__
    return sum(sum(map(is_source_word, split_words(sentence.text))) for sentence in draft.sentences)


@remembered
def _sort_vocabulary(document: Document) -> list[str]:
    return sorted(document.vocabulary)


def _is_source_prefix(document: Document, prefix: str) -> bool:
    vocabulary = _sort_vocabulary(document)
    index = bisect_left(vocabulary, prefix)
    return index < len(vocabulary) and vocabulary[index].startswith(prefix)


def _is_novel_word(document: Document, piece: str) -> bool:
    piece_words = words(piece)
    if not (piece[:1].isspace() and piece_words) or piece_words[0] in document.vocabulary:
        return False
    return len(piece_words[0]) >= MIN_WHOLE_WORD_LENGTH or not _is_source_prefix(document, piece_words[0])


def _is_novel_suffix(document: Document, prefix: str, piece: str) -> bool:
    """Whether `prefix` starts a source word, and no longer does once `piece` is appended."""
    if not (prefix and piece[:1].isalnum()):
        return False
    return _is_source_prefix(document, prefix) and not _is_source_prefix(document, prefix + piece.casefold())
