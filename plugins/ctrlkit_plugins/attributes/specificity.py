"""Specificity: the density of named entities in a summary."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import ClassVar

import attrs
from attrs.validators import ge

from ctrlkit import Attribute, Device, Draft, Location, Target, option
from ctrlkit_plugins.models.hub import get_model_versions
from ctrlkit_plugins.text.counting import clamp, count_draft_words


@attrs.define
class Specificity(Attribute):
    """How many names to use: named-entity mentions per 100 words."""

    label = "specificity"
    limits = (0, 100)
    presets: ClassVar[Mapping[str, object]] = {"low": "at most 3", "normal": "3-10", "high": "at least 10"}
    tolerance: float = option(2.0, "the deviation from a bare number that counts as met", ge(0))
    model: Location = option("dslim/bert-base-NER", "a token classifier with BIO tags")
    device: Device = option(Device("auto"), "by default, the recipe's")
    lookahead_words: int = option(8, "steering aims to meet the target this many words ahead", ge(0))
    bias_per_name: float = option(1.2, "the logit bias of capitalized words, per name that the summary lacks", ge(0))
    max_bias: float = option(3.0, "the maximum magnitude of that bias", ge(0))

    def versions(self) -> dict[str, str]:
        return get_model_versions(self.model)

    def measure_batch(self, drafts: Sequence[Draft]) -> list[float]:
        counts = iter(self._count_mentions([sentence.text for draft in drafts for sentence in draft.sentences]))
        return [100 * sum(next(counts) for _ in d.sentences) / max(1, count_draft_words(d)) for d in drafts]

    def _count_mentions(self, sentences: Sequence[str]) -> list[int]:
        from ctrlkit_plugins.models.encoders.tagger import load_tagger

        return load_tagger(self.model, self.device).count_entities(sentences)

    def steer(self, draft: Draft, pieces: Sequence[str]) -> Sequence[float] | None:
        """In the unfinished sentence, count each run of capitalized words as a name, since the tagger is too slow."""
        *finished_texts, prefix = (sentence.text for sentence in draft.sentences)
        is_capitalized = [word[0].isupper() for word in prefix.split()]
        if not is_capitalized or is_capitalized[-1]:
            return None
        name_count = sum(self._count_mentions(finished_texts)) + sum(b and not a for a, b in pairwise(is_capitalized))
        target_count = draft.task.goals[self.name].target.aim * (count_draft_words(draft) + self.lookahead_words) / 100
        bias = clamp(self.bias_per_name * (target_count - name_count - 1 / 2), -self.max_bias, self.max_bias)
        return [bias if piece[:1].isspace() and piece[1:2].isupper() else 0.0 for piece in pieces]

    def instruction(self, target: Target, value: float | None = None) -> str:
        if value is None or target.met(value):
            return f"Use {target} names per 100 words."
        change = (
            "Name more of the people, places and organizations in the text"
            if value < target.aim
            else "Use fewer names of people, places and organizations"
        )
        return f"It has {value:.0f} names per 100 words but needs {target}. {change}."
