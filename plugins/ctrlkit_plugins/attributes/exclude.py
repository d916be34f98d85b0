"""Exclude: phrases that a summary must not contain."""

from collections.abc import Sequence

import attrs
from attrs.validators import ge

from ctrlkit import Draft, Target, option
from ctrlkit_plugins.attributes.phrases import PhraseList, has_phrase
from ctrlkit_plugins.text.lexical import extract_stems
from ctrlkit_plugins.text.prose import join_names


@attrs.define
class Exclude(PhraseList):
    """Words or phrases that the summary must not contain, in any inflection. It measures how many appear."""

    label = "exclude"
    logit_penalty: float = option(20.0, "subtracted from the logit of a token that completes a phrase", ge(0))

    def measure(self, draft: Draft) -> float:
        phrases = self.get_phrases(draft.task)
        return sum(any(has_phrase(s.text, phrase, extract_stems) for s in draft.sentences) for phrase in phrases)

    def allows(self, draft: Draft) -> bool:
        return not self.measure(draft)

    def steer(self, draft: Draft, pieces: Sequence[str]) -> Sequence[float]:
        phrases, prefix = self.get_phrases(draft.task), draft.sentences[-1].text
        violations = (any(has_phrase(prefix + piece, phrase, extract_stems) for phrase in phrases) for piece in pieces)
        return [-self.logit_penalty if is_violation else 0.0 for is_violation in violations]

    def instruction(self, target: Target, value: float | None = None) -> str:
        return f"Do not mention {join_names(target.terms)}."
