"""Reading level, by the Flesch-Kincaid formula."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import ClassVar

import attrs
from attrs.validators import ge

from ctrlkit import Attribute, Document, Draft, Target, option, words
from ctrlkit.toolkit import is_closed
from ctrlkit_plugins.text.config import LENGTHS
from ctrlkit_plugins.text.counting import clamp, count_draft_words, count_words

SENTENCE_LENGTH_WEIGHT, WORD_LENGTH_WEIGHT, INTERCEPT = 0.39, 11.8, -15.59
"""The coefficients of the Flesch-Kincaid formula."""
_SYLLABLE_PATTERN = re.compile(r"[aeiouy]+")
_SILENT_ENDING_PATTERN = re.compile(r"(?<![^aeiouy]l)e$|(?<![td])ed$|(?<![cgsxzh])es$")


@lru_cache(maxsize=8192)
def _count_syllables(text: str) -> int:
    return sum(max(1, len(_SYLLABLE_PATTERN.findall(_SILENT_ENDING_PATTERN.sub("", word)))) for word in words(text))


def _count_extra_syllables(piece: str) -> int:
    """Return 0 for a name or the continuation of a word, which has no simpler alternative."""
    return _count_syllables(piece) - 1 if piece[:1].isspace() and piece.islower() else 0


@attrs.define
class ReadingLevel(Attribute):
    """How hard the summary is to read: its Flesch-Kincaid grade. English only."""

    label = "reading_level"
    limits = (-3.4, math.inf)
    presets: ClassVar[Mapping[str, object]] = {
        "easy": "at most 8",
        "low": "at most 8",
        "normal": "8-12",
        "high": "at least 12",
    }
    tolerance: float = option(1.0, "the deviation from a bare number that counts as met, in grades", ge(0))
    unsteered_grade: float = option(14.0, "the grade at which the model writes without steering")
    bias_per_grade: float = option(0.25, "the logit bias per grade of distance from the target", ge(0))
    max_bias: float = option(2.0, "the maximum magnitude of that bias", ge(0))
    child_grade: float = option(9.0, "below this grade, the prompt requests a text for a child")

    def fit(self, target: Target, document: Document) -> Target:
        if document.language != "en":
            raise ValueError("reading level is defined for English only")
        return target

    def measure(self, draft: Draft) -> float:
        word_count = max(1, count_draft_words(draft))
        syllable_count = sum(_count_syllables(sentence.text) for sentence in draft.sentences)
        sentence_term = SENTENCE_LENGTH_WEIGHT * word_count / max(1, len(draft.sentences))
        return sentence_term + WORD_LENGTH_WEIGHT * syllable_count / word_count + INTERCEPT

    def steer(self, draft: Draft, pieces: Sequence[str]) -> Sequence[float]:
        """To lower the grade, penalize extra syllables and favour a full stop. To raise it, invert both."""
        aim = draft.task.goals[self.name].target.aim
        error = self.measure(draft) - aim if count_draft_words(draft) >= LENGTHS.min_sentence_words else 0
        bias = clamp(self.bias_per_grade * (self.unsteered_grade - aim + 2 * error), -self.max_bias, self.max_bias)
        stop_bias = 2 * bias if count_words(draft.sentences[-1].text) >= LENGTHS.min_sentence_words else 0.0
        return [stop_bias if is_closed(piece) else -bias * _count_extra_syllables(piece) for piece in pieces]

    def instruction(self, target: Target, value: float | None = None) -> str:
        if value is None and target.aim < self.child_grade:
            return (
                f"Write for a child in school grade {target.aim:.0f}: very short sentences and simple, everyday words."
            )
        if value is None or target.met(value):
            return f"Write for a reader in school grade {target}."
        return (
            "Use shorter sentences and simpler words."
            if value > target.aim
            else "Use longer sentences and more formal words."
        )
