"""The ranker's training examples, from citation labels or reference summaries."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ctrlkit import Document, Recipe, UsageError, sentences
from ctrlkit.toolkit import Span
from ctrlkit_plugins.rankers.central import get_genre
from ctrlkit_plugins.rankers.features import SMOOTHING_COUNT, SentenceFeatures, compute_features
from ctrlkit_plugins.text.evidence import retrieve_sentences
from ctrlkit_plugins.text.lexical import extract_content_stems
from ctrlkit_plugins.text.structure import build_sentence_contexts
from ctrlkit_plugins.trainers.fitting import read_documents

MAX_SOURCES_PER_SENTENCE = 3
POINT_RANK_DECAY = 0.15
"""The point at index i has the weight 1 / (1 + POINT_RANK_DECAY * i)."""
CITATION_FRACTION = 0.7
"""Citations give this fraction of a labelled document's credit, and word overlap with its points gives the rest."""


class Point(NamedTuple):
    text: str
    spans: list[Span]
    """The source text that states it, best first."""


class DocumentLabels(NamedTuple):
    points: list[Point]
    """Most important first."""
    junk: list[Span]
    character_count: int | None


class RankerExample(NamedTuple):
    """One document. Each list has an item for each sentence that is not a heading."""

    id: str
    genre: str
    features: list[SentenceFeatures]
    credits: list[float]
    """The fraction of the summary that is drawn from each sentence."""
    is_junk: list[bool] | None
    """None if the document has only a reference summary."""


def read_labels(path: Path) -> dict[str, DocumentLabels]:
    """Read a JSONL file of labels, by document id. The manual's ranker page describes the format.

    Raises:
        UsageError: The file is unreadable or a row is malformed.
    """

    def parse_spans(spans: Sequence[Sequence[int]]) -> list[Span]:
        return [(int(start), int(end)) for start, end in spans]

    labels, location = {}, str(path)
    try:
        for line_number, line in enumerate(path.read_bytes().splitlines(), 1):
            location = f"{path}, line {line_number}"
            if line.strip():
                row = json.loads(line)
                points = [Point(str(point["text"]), parse_spans(point["spans"])) for point in row["points"]]
                junk = parse_spans(row.get("junk", []))
                labels[str(row["id"])] = DocumentLabels(points, junk, row.get("character_count"))
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UsageError(f"training.labels: cannot read {location}: {type(error).__name__}: {error}") from error
    return labels


def build_examples(recipe: Recipe, labels: dict[str, DocumentLabels]) -> Iterator[RankerExample]:
    """Yield an example for each input document that has labels, or a reference that shares a word with it.

    Raises:
        UsageError: A document's length differs from its labels' `character_count`.
    """
    for record, document in read_documents(recipe):
        indexes = [i for i, context in enumerate(build_sentence_contexts(document)) if context.block.kind != "heading"]
        is_junk = None
        if own_labels := labels.get(record.id):
            if own_labels.character_count not in (None, len(record.document)):
                raise UsageError(
                    f"training.labels: the labels of '{record.id}' are for a text of {own_labels.character_count} "
                    f"characters, but the input has {len(record.document)}"
                )
            credits = _compute_citation_credits(document, own_labels.points)
            junk_indexes = {index for span in own_labels.junk for index in find_sentence_indexes(document, span)}
            is_junk = [index in junk_indexes for index in indexes]
        elif record.reference:
            credits = _compute_overlap_credits(document, record.reference)
        else:
            continue
        if any(body_credits := _normalize_by_sum([credits[index] for index in indexes])) or is_junk:
            features = compute_features(document)
            yield RankerExample(record.id, get_genre(document), [features[i] for i in indexes], body_credits, is_junk)


def find_sentence_indexes(document: Document, span: Span) -> list[int]:
    """Return the indexes of the sentences that overlap `span`."""
    spans = (sentence.span or (0, 0) for sentence in document.sentences)
    return [index for index, (start, end) in enumerate(spans) if start < span[1] and span[0] < end]


def _compute_citation_credits(document: Document, points: Sequence[Point]) -> list[float]:
    credits = [0.0] * len(document.sentences)
    for point_index, point in enumerate(points):
        for rank, span in enumerate(point.spans, 1):
            for index in (indexes := find_sentence_indexes(document, span)):
                credits[index] += 1 / ((1 + POINT_RANK_DECAY * point_index) * rank * len(indexes))
    overlap_credits = _compute_overlap_credits(document, "\n".join(point.text for point in points))
    return _mix_distributions(credits, overlap_credits, CITATION_FRACTION)


def _compute_overlap_credits(document: Document, reference: str) -> list[float]:
    """Average retrieval rank, which favours long sentences, and stem precision, which favours short ones."""
    retrieval_credits, reference_stems = [0.0] * len(document.sentences), set(extract_content_stems(reference))
    for reference_sentence in sentences(reference):
        for rank, index in enumerate(retrieve_sentences(document, reference_sentence)[:MAX_SOURCES_PER_SENTENCE], 1):
            retrieval_credits[index] += 1 / rank
    stem_sets = (set(extract_content_stems(sentence.text)) for sentence in document.sentences)
    precisions = [(len(stems & reference_stems) / (len(stems) + SMOOTHING_COUNT)) ** 2 for stems in stem_sets]
    return _mix_distributions(retrieval_credits, precisions, 0.5)


def _mix_distributions(first: Sequence[float], second: Sequence[float], first_weight: float) -> list[float]:
    pairs = zip(_normalize_by_sum(first), _normalize_by_sum(second), strict=True)
    return [first_weight * one + (1 - first_weight) * other for one, other in pairs]


def _normalize_by_sum(values: Sequence[float]) -> list[float]:
    total = sum(values) or 1
    return [value / total for value in values]
