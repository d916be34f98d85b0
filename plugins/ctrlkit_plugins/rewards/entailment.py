"""Scores a summary with a natural language inference (NLI) classifier."""

from collections.abc import Sequence
from statistics import fmean

import attrs
from attrs.validators import gt

from ctrlkit import Draft, Location, Reward, option
from ctrlkit_plugins.citing.retrieval import Retriever
from ctrlkit_plugins.models.hub import get_model_versions


@attrs.define(slots=False)
class Entailment(Retriever, Reward):
    """The mean probability that a sentence's evidence entails it. It is fast enough to score every candidate."""

    model: Location = option("cross-encoder/nli-deberta-v3-base", "a classifier with an 'entailment' label")
    premise_words: int = option(110, "the maximum word count of a sentence's evidence in prose", gt(0))

    def versions(self) -> dict[str, str]:
        return super().versions() | get_model_versions(self.model)

    def score_batch(self, drafts: Sequence[Draft]) -> list[float]:
        claims = {(d.task.document, s.text): None for d in drafts for s in d.sentences if s.support is None}
        pairs = [(self.retrieve_evidence(source, claim, self.premise_words).excerpt, claim) for source, claim in claims]
        scores = dict(zip(claims, self._classify_pairs(pairs) if pairs else [], strict=True))
        return [
            fmean([scores[d.task.document, s.text] if s.support is None else s.support for s in d.sentences] or [0])
            for d in drafts
        ]

    def _classify_pairs(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        from ctrlkit_plugins.models.encoders.entailment import load_entailment_classifier

        return load_entailment_classifier(self.model, self.device).compute_entailment(pairs)
