"""Validates each sentence of a summary against its source."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import attrs
from attrs.validators import ge, gt, le, min_len

from ctrlkit import Backbone, DocumentError, Draft, Request, Reward, Sentence, Task, Veto, option, remembered
from ctrlkit.toolkit import status
from ctrlkit_plugins.citing.retrieval import Evidence, Retriever
from ctrlkit_plugins.rewards.checking.facts import find_unsupported_facts
from ctrlkit_plugins.rewards.checking.questions import build_caveat_request, build_support_requests, is_shortening
from ctrlkit_plugins.text.evidence import get_spans, render_excerpt

QUESTIONS = ("Is the claim accurate according to the text?", "Is every part of the claim stated in the text?")


class Verdict(NamedTuple):
    evidence: Evidence
    support: float
    veto_reason: str | None = None


@attrs.define(slots=False)
class Support(Retriever, Reward):
    """Vetoes a sentence that its evidence does not support, that drops a caveat, or that invents a name or number."""

    backbone: Backbone = option(attrs.NOTHING, "by default, the recipe's")
    least: float = option(0.5, "the minimum probability that the evidence states a sentence", ge(0), le(1))
    least_if_shortened: float = option(0.75, "that minimum for a shortened sentence of prose", ge(0), le(1))
    caveat: float = option(0.7, "the maximum probability that a caveat was dropped", ge(0), le(1))
    questions: list[str] = option(attrs.Factory(lambda: list(QUESTIONS)), "yes/no questions on a claim", min_len(1))
    evidence_words: int = option(180, "the maximum word count of a claim's evidence in prose", gt(0))
    shortened_overlap: float = option(0.6, "the content word overlap at which a claim is a shortening", ge(0), le(1))

    def veto_batch(self, drafts: Sequence[Draft]) -> list[Veto | None]:
        return [self._build_veto(draft) for draft in drafts]

    def _build_veto(self, draft: Draft) -> Veto | None:
        # A quotation, or an item of a form, already has its support.
        verdicts = {s: self._validate_claim(s.text, draft.task) for s in draft.sentences if s.support is None}
        reasons = {s: f"{verdict.veto_reason}: {s.text}" for s, verdict in verdicts.items() if verdict.veto_reason}
        return Veto(" ".join(reasons.values()), tuple(reasons)) if reasons else None

    def annotate(self, drafts: Sequence[Draft]) -> list[Draft]:
        return [attrs.evolve(d, sentences=tuple(self._attach_evidence(d.task, s) for s in d.sentences)) for d in drafts]

    def _attach_evidence(self, task: Task, sentence: Sentence) -> Sentence:
        if sentence.support is not None:
            return sentence
        evidence, support, _ = self._validate_claim(sentence.text, task)
        spans = get_spans(task.document, evidence.sentence_indices)
        best_span = sentence.span or next(iter(spans), None)
        return attrs.evolve(sentence, span=best_span, spans=tuple(sorted(spans)), support=support)

    @remembered
    def _validate_claim(self, claim: str, task: Task) -> Verdict:
        document = task.document
        evidence = self.retrieve_evidence(document, claim, self.evidence_words)
        if unsupported_facts := find_unsupported_facts(document, claim):
            return Verdict(evidence, 0.0, f"the source does not have '{unsupported_facts[0]}'")
        if not evidence.sentence_indices:
            return Verdict(evidence, 0.0, "the source has nothing on this")
        original = render_excerpt(document, evidence.sentence_indices[:1])
        is_shortened = is_shortening(original, claim, self.shortened_overlap)
        requests = build_support_requests(document, evidence.excerpt, claim, self.questions)
        support = self._query_probability(task, requests)
        if support < (self.least_if_shortened if is_shortened and not document.speakers else self.least):
            return Verdict(evidence, support, "the source does not say this")
        if is_shortened and self._query_probability(task, [build_caveat_request(original, claim)]) > self.caveat:
            return Verdict(evidence, support, "this drops a condition, doubt or source")
        return Verdict(evidence, support)

    def _query_probability(self, task: Task, requests: Sequence[Request]) -> float:
        """Return the mean probability of each request's first choice."""
        with status("Checking"):
            completions = self.backbone.generate([(task, request) for request in requests])
        if not all(completion.probabilities for completion in completions):
            raise DocumentError("a sentence's evidence does not fit in the context of the model that checks it")
        return fmean(completion.probabilities[0] for completion in completions)
