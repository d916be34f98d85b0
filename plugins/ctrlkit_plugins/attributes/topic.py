"""Topic: what a summary is about."""

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, chain

import attrs
from attrs.validators import ge, gt, le

from ctrlkit import Backbone, Document, Draft, Target, TargetError, Task, option
from ctrlkit_plugins.attributes.aligned import BertAlignment
from ctrlkit_plugins.citing.retrieval import EmbedderMixin
from ctrlkit_plugins.text.counting import is_majority, normalize_by_max
from ctrlkit_plugins.text.evidence import render_excerpt
from ctrlkit_plugins.text.lexical import extract_content_stems, extract_stems
from ctrlkit_plugins.text.prose import join_names
from ctrlkit_plugins.text.requests import build_yes_no_request, query_yes_probabilities

ROOT_LENGTH = 6
"""Stems are truncated to this length, which conflates words such as "competitive" and "competitor"."""


@attrs.frozen
class RelevanceConfig:
    lexical_weight: float = option(0.6, "the weight of term overlap; embedding similarity has the rest", ge(0), le(1))
    baseline_similarity: float = option(0.15, "that of an unrelated sentence, which is subtracted", ge(0), le(1))
    decay: float = option(0.83, "the decay per sentence of the relevance that spreads to neighbours", ge(0), le(1))
    transcript_decay: float = option(0.95, "a second, slower decay in transcripts, where topics persist", ge(0), le(1))
    transcript_weight: float = option(0.4, "the weight of that second term", ge(0))
    prose_baseline: float = option(0.12, "in prose, added to every sentence, so that context can be selected", ge(0))
    exponent: float = option(1.5, "sharpens the final scores", gt(0))
    excerpt_sentences: int = option(10, "the sentences from which the backbone decides if a topic is covered", gt(0))
    min_content_words: int = option(3, "a sentence with fewer resembles any topic, and is left out of those", ge(0))
    certain_similarity: float = option(0.5, "above this similarity, the backbone is not queried", ge(0), le(1))


@attrs.define(slots=False)
class Topic(EmbedderMixin, BertAlignment):
    """What to focus on, as comma-separated keywords. It measures their mean BERTScore, or embedding similarity."""

    label = "topic"
    least_similarity: float = option(0.26, "with no backbone, the minimum similarity to a sentence", ge(0), le(1))
    backbone: Backbone | None = option(None, "checks coverage; by default, the recipe's", incidental=True)
    least_yes: float = option(0.08, "the minimum probability of yes, which is low for a small model", ge(0), le(1))
    scoring: RelevanceConfig = option(RelevanceConfig(), "how a sentence's relevance is computed")

    def get_references(self, target: Target, document: Document) -> Sequence[str]:
        return target.terms

    def instruction(self, target: Target, value: float | None = None) -> str:
        return f"Focus {'' if value is None else 'more '}on {join_names(target.terms)}."

    def versions(self) -> dict[str, str]:
        return BertAlignment.versions(self) | EmbedderMixin.versions(self)

    def measure_without_bertscore(self, draft: Draft) -> float:
        if not (model := self.select_embedder(draft.task.document)):
            return _compute_recall(self._get_query(draft.task), draft.text)
        from ctrlkit_plugins.models.encoders.embedder import embed_sentences

        embeddings = embed_sentences(model, [self._get_query(draft.task), draft.text], self.device)
        return max(0.0, float(embeddings[1:] @ embeddings[0]))

    def relevance(self, task: Task) -> Sequence[float]:
        similarities = self._score_sentences(task)
        if not self._is_covered(task, similarities):
            raise TargetError(f"targets.{self.name}: the document says nothing about '{self._get_query(task)}'")
        return self._compute_relevance(task, similarities)

    def _get_query(self, task: Task) -> str:
        return ", ".join(task.goals[self.name].target.terms)

    def _score_sentences(self, task: Task) -> Sequence[float]:
        """Return each sentence's embedding similarity to the query or, with no embedder, its recall of the query."""
        query, document = self._get_query(task), task.document
        return self.compute_similarities(document, query) or [
            _compute_recall(query, s.text) for s in document.sentences
        ]

    def _compute_relevance(self, task: Task, similarities: Sequence[float]) -> list[float]:
        """Mix each sentence's lexical and semantic scores, and add those that spread from its neighbours."""
        config, query_roots = self.scoring, _extract_query_roots(self._get_query(task))
        matches = [query_roots & _extract_roots(sentence.text) for sentence in task.document.sentences]
        idf = {root: math.log(1 + len(matches) / count) for root, count in Counter(chain(*matches)).items()}
        lexical = normalize_by_max([math.fsum(idf[root] for root in roots) for roots in matches])
        semantic = normalize_by_max([max(0.0, value - config.baseline_similarity) for value in similarities])
        weight = config.lexical_weight
        direct = normalize_by_max([weight * a + (1 - weight) * b for a, b in zip(lexical, semantic, strict=True)])
        if task.document.speakers:
            background = [config.transcript_weight * score for score in _spread_scores(direct, config.transcript_decay)]
        else:
            background = [config.prose_baseline] * len(direct)
        components = zip(direct, _spread_scores(direct, config.decay), background, strict=True)
        return normalize_by_max([sum(scores) ** config.exponent for scores in components])

    def _is_covered(self, task: Task, similarities: Sequence[float]) -> bool:
        """Whether the document has most words of a keyword, or else a paraphrase of the topic."""
        config, keywords, sentences = self.scoring, task.goals[self.name].target.terms, task.document.sentences
        source_roots = {root for sentence in sentences for root in _extract_roots(sentence.text)}
        if any(is_majority(root in source_roots for root in _extract_query_roots(keyword)) for keyword in keywords):
            return True
        indices = (i for i, s in enumerate(sentences) if len(extract_content_stems(s.text)) >= config.min_content_words)
        nearest = heapq.nlargest(config.excerpt_sentences, indices, key=similarities.__getitem__) or [0]
        if not self.backbone or similarities[nearest[0]] > config.certain_similarity:
            return similarities[nearest[0]] >= self.least_similarity
        return self._is_confirmed(task, nearest, f"Does the text touch on the subject of {join_names(keywords)}?")

    def _is_confirmed(self, task: Task, indices: Sequence[int], question: str) -> bool:
        """Whether the backbone answers yes to `question` about the sentences at `indices`."""
        assert self.backbone
        request = build_yes_no_request(f"Text:\n{render_excerpt(task.document, indices)}\n\n{question}")
        return query_yes_probabilities(self.backbone, task, [request])[0] >= self.least_yes


def _extract_roots(text: str) -> set[str]:
    return {stem[:ROOT_LENGTH] for stem in extract_stems(text)}


def _extract_query_roots(text: str) -> set[str]:
    """Leave out stop words, unless `text` has no other words."""
    return {stem[:ROOT_LENGTH] for stem in extract_content_stems(text)} or _extract_roots(text)


def _compute_recall(query: str, text: str) -> float:
    query_roots = _extract_query_roots(query)
    return len(query_roots & _extract_query_roots(text)) / max(1, len(query_roots))


def _spread_scores(scores: Sequence[float], decay: float) -> list[float]:
    """Smooth the squared scores exponentially. The backward decay is faster, since a topic follows its mention."""
    squares = [score**2 for score in scores]
    forward = accumulate(squares, lambda total, square: decay * total + square)
    backward = reversed([*accumulate(reversed(squares), lambda total, square: decay**2 * total + square)])
    return normalize_by_max([a + b - square for a, b, square in zip(forward, backward, squares, strict=True)])
