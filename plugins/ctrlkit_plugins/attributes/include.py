"""Include: phrases that a summary must contain."""

from collections.abc import Sequence

import attrs
from attrs.validators import ge, le

from ctrlkit import Document, Draft, Sentence, Target, Task, option
from ctrlkit_plugins.attributes.phrases import PhraseList, has_phrase
from ctrlkit_plugins.text.lexical import contains_phrase
from ctrlkit_plugins.text.prose import join_names


@attrs.define
class Include(PhraseList):
    """Words or phrases that the summary must contain. It measures how many are missing."""

    label = "include"
    logit_bias: float = option(3.0, "added to the logit of a token that starts or continues a missing phrase", ge(0))
    min_token_length: int = option(3, "a shorter token starts too many other words, and gets no bias", ge(0))
    repeat_relevance: float = option(0.6, "the relevance of a later mention; a phrase's first has 1", ge(0), le(1))
    base_relevance: float = option(0.3, "the relevance of a sentence with no mention", ge(0), le(1))

    def fit(self, target: Target, document: Document) -> Target:
        for phrase in target.terms:
            if not contains_phrase(document.text, phrase):
                raise ValueError(f"the document does not have '{phrase}', so no faithful summary can")
        return target

    def conflict(self, task: Task) -> str | None:
        phrases = self.get_phrases(task)
        shortest_draft = Draft(task, (Sentence(" ".join(phrases)),))
        for attribute, target, _ in task.goals.values():
            if word_budget := attribute.room(shortest_draft):
                if word_budget.most < 0:
                    return f"the words to include do not fit in {target} {target.unit}"
            elif excluded := [phrase for phrase in phrases if not attribute.allows(Draft(task, (Sentence(phrase),)))]:
                return f"'{excluded[0]}' is both included and excluded"
        return None

    def measure(self, draft: Draft) -> float:
        return len(self._find_missing_phrases(draft))

    def _find_missing_phrases(self, draft: Draft) -> list[str]:
        return [p for p in self.get_phrases(draft.task) if not any(has_phrase(s.text, p) for s in draft.sentences)]

    def relevance(self, task: Task) -> Sequence[float]:
        scores = [self.base_relevance] * len(task.document.sentences)
        for phrase in self.get_phrases(task):
            indices = (i for i, sentence in enumerate(task.document.sentences) if has_phrase(sentence.text, phrase))
            for mention_index, index in enumerate(indices):
                scores[index] = max(scores[index], self.repeat_relevance if mention_index else 1.0)
        return scores

    def steer(self, draft: Draft, pieces: Sequence[str]) -> Sequence[float]:
        prefix = f" {draft.sentences[-1].text.casefold()}"
        phrases = [f" {phrase.casefold()}" for phrase in self._find_missing_phrases(draft)]
        suffixes = [phrase[i:] for phrase in phrases for i in range(len(phrase)) if prefix.endswith(phrase[:i])]
        matches = {piece for piece in pieces if any(suffix.startswith(piece.casefold()) for suffix in suffixes)}
        return [self.logit_bias if p in matches and len(p) >= self.min_token_length else 0.0 for p in pieces]

    def instruction(self, target: Target, value: float | None = None) -> str:
        return f"Be sure to mention {join_names(target.terms)}."
