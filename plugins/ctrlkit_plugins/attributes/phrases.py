"""The base class of attributes whose target is a list of phrases."""

from abc import ABC, abstractmethod
from functools import lru_cache

import attrs

from ctrlkit import Attribute, Draft, Target, Task
from ctrlkit.toolkit import parse_terms, terms
from ctrlkit_plugins.text.lexical import contains_phrase

has_phrase = lru_cache(maxsize=1 << 14)(contains_phrase)
"""`contains_phrase` for single sentences, which a search tests repeatedly."""


@attrs.define
class PhraseList(Attribute, ABC):
    """Counts violations of a list of phrases, so its target value is always 0."""

    numeric = False
    input_kind = "terms"
    tolerance: float = attrs.field(default=0.0, init=False)

    @abstractmethod
    def measure(self, draft: Draft) -> float:
        """Return the number of violations in `draft`."""

    def parse(self, asked: object) -> Target:
        phrases = parse_terms(asked)
        if not all(map(terms, phrases)):
            raise ValueError("each entry needs a letter or digit")
        return Target(0, 0, terms=phrases)

    def get_phrases(self, task: Task) -> tuple[str, ...]:
        return task.goals[self.name].target.terms
