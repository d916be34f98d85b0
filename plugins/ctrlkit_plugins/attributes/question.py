"""Question: what a summary must answer."""

from collections.abc import Sequence

import attrs
from attrs.validators import ge, gt, le

from ctrlkit import Policy, Target, Task, UnanswerableError, option
from ctrlkit.toolkit import terms
from ctrlkit_plugins.attributes.topic import Topic
from ctrlkit_plugins.citing.layouts import ANSWER_FORM
from ctrlkit_plugins.text.counting import normalize_by_max
from ctrlkit_plugins.text.evidence import select_top_sentences
from ctrlkit_plugins.text.lexical import contains_phrase

MAX_QUESTION_WORDS = 200


@attrs.define
class Question(Topic):
    """A question to answer from the document. It measures the answer's similarity to the question."""

    label = "question"
    input_kind = "text"
    bertscore: bool = attrs.field(default=False, init=False)
    least_similarity: float = option(0.45, "with no backbone, the minimum similarity to a sentence", ge(0), le(1))
    least_yes: float = option(0.06, "with a backbone, the minimum probability that it is discussed", ge(0), le(1))
    answer_words: int = option(70, "the length of an answer that has no length target", gt(0))
    excerpt_words: int = option(350, "the words that the backbone reads to decide whether it is discussed", gt(0))
    other_speaker_weight: float = option(0.6, "if it names a speaker, the weight of the others", ge(0), le(1))

    def is_available(self, policy: Policy) -> bool:
        return policy.writes(ANSWER_FORM)

    def parse(self, asked: object) -> Target:
        if not isinstance(asked, str) or not 0 < len(terms(asked)) <= MAX_QUESTION_WORDS:
            raise ValueError(f"expected one question, of up to {MAX_QUESTION_WORDS} words")
        return attrs.evolve(super().parse("any"), terms=(" ".join(asked.split()),))

    def instruction(self, target: Target, value: float | None = None) -> str:
        return f"Answer this: {target.terms[0]}"

    def form(self, target: Target) -> str:
        return ANSWER_FORM

    def usual_words(self, target: Target) -> float:
        return self.answer_words

    def relevance(self, task: Task) -> Sequence[float]:
        question, document = task.goals[self.name].target.terms[0], task.document
        similarities = self._score_sentences(task)
        scores = self._compute_relevance(task, similarities)
        if speakers := {name for name in document.speakers if contains_phrase(question, name)}:
            weights = (1 if s.speaker in speakers else self.other_speaker_weight for s in document.sentences)
            scores = normalize_by_max([weight * score for weight, score in zip(weights, scores, strict=True)])
        if self.backbone:
            indices = select_top_sentences(document, range(len(scores)), scores, self.excerpt_words)
            prompt = f"Question: {question}\n\nIs this question discussed in the text?"
            is_answerable = self._is_confirmed(task, indices, prompt)
        else:
            is_answerable = max(similarities) >= self.least_similarity
        if not is_answerable:
            raise UnanswerableError(f"targets.{self.name}: the document does not answer the question {question!r}")
        return scores
