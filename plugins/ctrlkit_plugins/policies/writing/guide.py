"""The logits processor for one sentence."""

from collections.abc import Sequence

import attrs

from ctrlkit import Draft, Sentence, sentences
from ctrlkit.toolkit import Guide, is_closed
from ctrlkit_plugins.policies.writing.config import GenerationConfig
from ctrlkit_plugins.text.counting import clamp, count_words

BANNED_TOKEN_BIAS = -100.0
BANNED_CHARACTERS = frozenset("\n*#`;")
"""Markup, and the semicolon, which joins several claims into one sentence that cannot be validated."""


@attrs.frozen(eq=False)
class SentenceGuide(Guide):
    """Sums the logit biases of every target's `steer` with those that keep the completion plain prose."""

    draft: Draft
    max_words: float
    config: GenerationConfig

    def biases(self, text: str, pieces: Sequence[str]) -> Sequence[float]:
        # The token after a full stop only shows whether the sentence has ended.
        if is_closed(text):
            return [0.0] * len(pieces)
        draft = Draft(self.draft.task, (*self.draft.sentences, Sentence(text.lstrip())), partial=True)
        spaced_pieces = pieces if text else [f" {piece.lstrip()}" for piece in pieces]
        target_biases = (goal.attribute.steer(draft, spaced_pieces) for goal in draft.task.goals.values())
        return list(map(sum, zip(self._compute_prose_biases(text, pieces), *filter(None, target_biases), strict=True)))

    def _compute_prose_biases(self, text: str, pieces: Sequence[str]) -> list[float]:
        if not text:
            return [BANNED_TOKEN_BIAS if not p.strip() or BANNED_CHARACTERS.intersection(p) else 0.0 for p in pieces]
        excess_words = count_words(text) - self.config.long_sentence_words
        stop_bias = clamp(self.config.stop_bias_per_word * excess_words, 0, self.config.max_stop_bias)
        # After a speaker's name and a colon, the model would continue the transcript instead of summarizing it.
        banned = BANNED_CHARACTERS | {":"} if text.strip() in self.draft.task.document.speakers else BANNED_CHARACTERS
        return [stop_bias if is_closed(p) else BANNED_TOKEN_BIAS if banned.intersection(p) else 0.0 for p in pieces]

    def is_done(self, text: str) -> bool:
        # A boundary is certain only once the next sentence starts: "Dr." ends none.
        has_boundary = len(sentences(text, self.draft.task.document.language)) > 1
        return has_boundary or "\n" in text or count_words(text) > self.max_words
