"""Retrieves the source sentences that are relevant to a claim, and renders excerpts for prompts."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate

import attrs
from attrs.validators import ge, gt, le

from ctrlkit import Document, option, remembered
from ctrlkit.toolkit import Span
from ctrlkit_plugins.text.counting import count_words
from ctrlkit_plugins.text.lexical import extract_content_stems
from ctrlkit_plugins.text.marks import format_prompt_prefix
from ctrlkit_plugins.text.numbers import MIN_NUMBER_WORD_VALUE, extract_numbers
from ctrlkit_plugins.text.prose import ANNOTATION_PATTERN
from ctrlkit_plugins.text.structure import build_sentence_contexts

GAP_MARKER = "[...]"


@attrs.frozen
class RetrievalConfig:
    max_sentences: int = option(5, "the maximum number of sentences retrieved for a claim", gt(0))
    term_decay: float = option(0.3, "scales a matched term's weight; above 0, retractions are found too", ge(0), le(1))
    min_score_ratio: float = option(0.15, "a sentence's minimum score, as a fraction of the best", ge(0), le(1))
    speaker_weight: float = option(1.5, "scales the score of a sentence whose speaker the claim names", ge(0))
    semantic_weight: float = option(0.5, "the weight of embedding similarity; matching every term has 1", ge(0))
    min_similarity: float = option(0.35, "the cosine similarity up to which a sentence gains nothing", ge(0), le(1))
    turn_words_before: int = option(25, "in a transcript, the context shown before a retrieved sentence", ge(0))
    turn_words_after: int = option(60, "in a transcript, the context shown after a retrieved sentence", ge(0))
    max_distant_sentences: int = option(3, "in a transcript, the sentences shown from outside that context", ge(0))


DEFAULT_RETRIEVAL = RetrievalConfig()


def index_sentences(document: Document, extract_terms: Callable[[str], Iterable[str]]) -> dict[str, list[int]]:
    """Map each term that `extract_terms` finds to the ascending indices of the sentences that contain it."""
    postings = defaultdict(list)
    for index, sentence in enumerate(document.sentences):
        for term in dict.fromkeys(extract_terms(sentence.text)):
            postings[term].append(index)
    return dict(postings)


@remembered
def build_inverted_index(document: Document) -> dict[str, list[int]]:
    """Map each content stem to the indices of the sentences that contain it."""
    return index_sentences(document, extract_content_stems)


@remembered
def _build_number_index(document: Document) -> dict[str, list[int]]:
    return index_sentences(document, lambda text: extract_numbers(text, document.language))


def compute_idf(document: Document, stem: str) -> float:
    return math.log(1 + len(document.sentences) / len(build_inverted_index(document)[stem]))


def retrieve_sentences(
    document: Document, claim: str, similarities: Sequence[float] = (), config: RetrievalConfig = DEFAULT_RETRIEVAL
) -> list[int]:
    """Greedily select the sentences that cover the IDF-weighted terms of `claim`.

    Args:
        similarities: The cosine similarity of each sentence's embedding to the claim's. If given, it is added to the
            lexical score, and numbers also match by value.

    Returns:
        Sentence indices, in order of selection. The list is empty if no sentence matches.
    """
    stem_index, stems = build_inverted_index(document), extract_content_stems(claim)
    named_speakers = {speaker for speaker in document.speakers if set(extract_content_stems(speaker)) & set(stems)}
    postings = {stem: stem_index[stem] for stem in stems if stem in stem_index}
    if similarities:
        number_index = _build_number_index(document)
        values = extract_numbers(claim, document.language, MIN_NUMBER_WORD_VALUE) & number_index.keys()
        postings |= {value: number_index[value] for value in sorted(values)}
    weights = {term: math.log(1 + len(document.sentences) / len(indices)) for term, indices in postings.items()}
    scale, threshold = config.semantic_weight * max(1.0, sum(weights.values())), config.min_similarity
    semantic_scores = {i: scale * (value - threshold) for i, value in enumerate(similarities) if value > threshold}
    selected: dict[int, float] = {}
    while len(selected) < config.max_sentences:
        scores = defaultdict(float, semantic_scores)
        for term, weight in weights.items():
            for i in postings[term]:
                scores[i] += weight * (config.speaker_weight if document.sentences[i].speaker in named_speakers else 1)
        best = max((i for i in scores if i not in selected), key=scores.__getitem__, default=None)
        if best is None or scores[best] < config.min_score_ratio * max(selected.values(), default=0):
            break
        selected[best] = scores[best]
        weights |= {term: weight * config.term_decay for term, weight in weights.items() if best in postings[term]}
    return list(selected)


def select_top_sentences(
    document: Document, indices: Iterable[int], scores: Sequence[float], max_words: int
) -> list[int]:
    """Return the highest-scoring of `indices` that fit in `max_words`, and at least one, in descending score order."""
    ranked = heapq.nlargest(max_words, indices, key=scores.__getitem__)
    totals = accumulate(count_words(document.sentences[index].text) for index in ranked)
    return [index for index, total in zip(ranked, totals, strict=True) if total <= max_words] or ranked[:1]


def get_spans(document: Document, indices: Iterable[int]) -> list[Span]:
    return [span for index in indices if (span := document.sentences[index].span)]


def get_context_window(document: Document, index: int, words_before: int, words_after: int) -> list[int]:
    """Return `index`, then the indices of the whole sentences that reach the given word count on each side."""
    indices = [index]
    for step, max_words in ((-1, words_before), (1, words_after)):
        neighbour, word_count = index + step, 0
        while 0 <= neighbour < len(document.sentences) and word_count < max_words:
            indices.append(neighbour)
            neighbour, word_count = neighbour + step, word_count + count_words(document.sentences[neighbour].text)
    return indices


def render_excerpt(document: Document, indices: Iterable[int]) -> str:
    """Render sentences in reading order, with their headings, lead-ins and speakers, and `GAP_MARKER` at prose gaps."""
    contexts, parts, previous = build_sentence_contexts(document), [], None
    rendered = {j for i in indices for j in (i, contexts[i].lead_in, *contexts[i].headings) if j is not None}
    for index in sorted(rendered):
        block, has_gap = contexts[index].block, previous not in (None, index - 1)
        if previous == index - 1 and contexts[index - 1].block == block:
            parts.append(" ")
        else:
            is_turn = block.kind == "turn" and document.speakers
            separator = "\n\n" if block.kind == "heading" else f"\n{GAP_MARKER}\n" if has_gap and not is_turn else "\n"
            parts.append(separator + format_prompt_prefix(document, block))
        parts.append(document.sentences[index].text)
        previous = index
    return ANNOTATION_PATTERN.sub("", "".join(parts)).strip()
