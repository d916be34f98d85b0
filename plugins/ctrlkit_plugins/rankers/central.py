"""The built-in ranker: a log-linear model of salience, and a logistic regression that detects junk."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from ctrlkit import Document, Ranker, Task, UsageError, option
from ctrlkit.toolkit import terms
from ctrlkit_plugins.models.hub import compute_file_digest
from ctrlkit_plugins.rankers.features import SentenceFeatures, compute_features
from ctrlkit_plugins.text.evidence import build_inverted_index
from ctrlkit_plugins.text.fitted import WEIGHTS_DIRECTORY
from ctrlkit_plugins.text.lexical import extract_content_stems
from ctrlkit_plugins.text.structure import BACK_MATTER_HEADINGS, SUMMARY_HEADINGS, build_sentence_contexts

WEIGHTS_FILE = "ranker.json"
GENRES = ("prose", "speech")
JUNK_EXPONENT = 3
"""A sentence's salience is multiplied by this power of the probability that it is not junk."""
SUMMARY_SECTION_WEIGHT = 3.0
"""Not fitted: the training articles have no abstracts, and few have a conclusion."""
MAX_SECTION_NAME_WORDS = 4
MIN_LOG_SCORE = -50.0
"""Relative to the best sentence. It prevents underflow to 0, which would exclude a sentence."""
RESTATED_STEM_FRACTION = 0.8
MIN_RESTATED_STEMS = 4


class LinearModel(NamedTuple):
    """Weights by feature name. A missing weight is 0."""

    dense: Mapping[str, float]
    lexical: Mapping[str, float]

    def compute_logit(self, features: SentenceFeatures) -> float:
        dense, lexical = features
        return math.fsum(
            [weight * dense.get(name, 0) for name, weight in self.dense.items()]
            + [self.lexical[name] * value for name, value in lexical.items() if name in self.lexical]
        )


def get_genre(document: Document) -> str:
    return "speech" if document.speakers else "prose"


@attrs.define(slots=False)
class Central(Ranker):
    """Salience per word, from a sentence's position, structure and words. It needs no neural model."""

    weights: Path | None = option(None, "an output directory of ranker-train; by default, the bundled weights")

    @cached_property
    def _models(self) -> dict[str, LinearModel]:
        """A genre or junk classifier that the user's file lacks is taken from the bundled file."""
        return _load_models(WEIGHTS_DIRECTORY) | (_load_models(self.weights) if self.weights else {})

    def ready(self) -> None:
        _ = self._models

    def versions(self) -> dict[str, str]:
        return {WEIGHTS_FILE: compute_file_digest((self.weights or WEIGHTS_DIRECTORY) / WEIGHTS_FILE)}

    def rank(self, task: Task) -> Sequence[float]:
        document = task.document
        salience_model, junk_model = self._models[get_genre(document)], self._models["junk"]
        log_scores = [
            salience_model.compute_logit(features)
            - JUNK_EXPONENT * _compute_softplus(junk_model.compute_logit(features))
            for features in compute_features(document)
        ]
        max_log_score = max(log_scores, default=0.0)
        return [
            weight * math.exp(max(log_score - max_log_score, MIN_LOG_SCORE))
            for weight, log_score in zip(_compute_rule_weights(document), log_scores, strict=True)
        ]


def _compute_softplus(logit: float) -> float:
    return max(logit, 0) + math.log1p(math.exp(-abs(logit)))


def _load_models(directory: Path) -> dict[str, LinearModel]:
    """Load the models of a `ranker.json`, by genre or "junk". A file of the first format has only dense weights."""

    def parse_weights(weights: Any) -> dict[str, float]:
        parsed = {name: float(weight) for name, weight in weights.items()}
        if not all(map(math.isfinite, parsed.values())):
            raise ValueError("a weight is not finite")
        return parsed

    path = directory / WEIGHTS_FILE
    try:
        sections = {name: parse_weights(weights) for name, weights in json.loads(path.read_bytes()).items()}
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise UsageError(f"{path} is not a fitted ranker: {error}") from error
    lexical_sections = dict.fromkeys(GENRES, "lexical") | {"junk": "junk_lexical"}
    if sections.keys().isdisjoint(GENRES):
        raise UsageError(f"{path} is not a fitted ranker: it has no weights for {' or '.join(GENRES)}")
    return {
        name: LinearModel(sections[name], sections.get(lexical_name, {}))
        for name, lexical_name in lexical_sections.items()
        if name in sections
    }


def _compute_rule_weights(document: Document) -> list[float]:
    """Exclude headings, back matter and superseded statements, and upweight a section such as the abstract."""
    contexts = build_sentence_contexts(document)
    names = {
        index: list(filter(str.isalpha, terms(document.sentences[index].text)))
        for index, context in enumerate(contexts)
        if context.block.kind == "heading"
    }
    back_matter = {index for index, name in names.items() if " ".join(name) in BACK_MATTER_HEADINGS}
    summaries = {i for i, name in names.items() if len(name) <= MAX_SECTION_NAME_WORDS and SUMMARY_HEADINGS & set(name)}
    excluded = names.keys() | {i for i, context in enumerate(contexts) if back_matter.intersection(context.headings)}
    if len(excluded) == len(contexts):  # A document that is only a checklist, or only headings, still has a summary.
        excluded = set()
    if document.speakers:
        excluded |= _find_restated_indexes(document)
    return [
        0.0 if index in excluded else SUMMARY_SECTION_WEIGHT if summaries.intersection(context.headings) else 1.0
        for index, context in enumerate(contexts)
    ]


def _find_restated_indexes(document: Document) -> set[int]:
    """In a conversation, the last statement on a subject supersedes the earlier ones."""
    stem_sets = [frozenset(extract_content_stems(sentence.text)) for sentence in document.sentences]
    postings, restated = build_inverted_index(document), set()
    for index, stems in enumerate(stem_sets):
        later_indexes = {postings[stem][-1] for stem in stems} - {index}
        overlap = max((len(stems & stem_sets[later]) for later in later_indexes), default=0)
        if len(stems) >= MIN_RESTATED_STEMS and overlap >= RESTATED_STEM_FRACTION * len(stems):
            restated.add(index)
    return restated
