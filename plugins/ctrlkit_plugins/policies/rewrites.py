"""Validates ALCO's rewrites, and reranks them to minimize repetition."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise

from ctrlkit import Sentence, words
from ctrlkit.toolkit import terms
from ctrlkit_plugins.text.lexical import (
    NEGATIONS,
    NUMBER_PATTERN,
    STOP_WORDS,
    build_ngrams,
    extract_content_stems,
    extract_stems,
)
from ctrlkit_plugins.text.prose import is_complete_sentence

RERANK_BEAM_WIDTH = 16
MIN_REWRITE_WORDS = 4
NO_REPEAT_NGRAM_SIZE = 3
NEGATION_SCOPE_WORDS = 5


def is_valid_rewrite(rewrite: str, source: str) -> bool:
    """Whether `rewrite` is a complete sentence with no new content word or number, flipped negation or loop."""
    stems = extract_stems(rewrite)
    ngrams = build_ngrams(stems, NO_REPEAT_NGRAM_SIZE)
    return (
        len(stems) >= MIN_REWRITE_WORDS
        and is_complete_sentence(rewrite)
        and set(extract_content_stems(rewrite)) <= set(extract_stems(source))
        and set(NUMBER_PATTERN.findall(rewrite)) <= set(NUMBER_PATTERN.findall(source))
        and not _has_flipped_negation(rewrite, source)
        and len(set(ngrams)) == len(ngrams)
    )


def _count_repeated_bigrams(sentences: Sequence[Sentence]) -> int:
    """Bigrams with a stop word are ignored, because a good summary repeats "of the" or "the police"."""
    counts = Counter(bigram for s in sentences for bigram in pairwise(words(s.text)) if STOP_WORDS.isdisjoint(bigram))
    return counts.total() - len(counts)


def find_repetitive_indices(sentences: Sequence[Sentence]) -> list[int]:
    counts = [_count_repeated_bigrams(sentences[:end]) for end in range(len(sentences) + 1)]
    return [index for index, (before, after) in enumerate(pairwise(counts)) if after > before]


def rerank_rewrites(candidates: Sequence[Sequence[Sentence]]) -> tuple[Sentence, ...]:
    """Select one rewrite of each sentence by beam search, minimizing repeated bigrams and then the sum of ranks.

    Args:
        candidates: The rewrites of each sentence, most probable first.
    """
    beam: list[tuple[tuple[Sentence, ...], int]] = [((), 0)]
    for rewrites in candidates:
        extended = [
            ((*prefix, rewrite), rank_sum + rank) for prefix, rank_sum in beam for rank, rewrite in enumerate(rewrites)
        ]
        beam = sorted(extended, key=lambda item: (_count_repeated_bigrams(item[0]), item[1]))[:RERANK_BEAM_WIDTH]
    return beam[0][0]


def _has_flipped_negation(rewrite: str, source: str) -> bool:
    """Whether `rewrite` negates a word that `source` affirms, or the reverse."""
    if not NEGATIONS.isdisjoint(extract_stems(rewrite)) and NEGATIONS.isdisjoint(extract_stems(source)):
        return True
    scopes, source_scopes = _find_negation_scopes(rewrite), _find_negation_scopes(source)
    affirmed_stems = set(extract_content_stems(rewrite)).difference(*scopes)
    has_new_negation = any(set(scope).isdisjoint(chain(*source_scopes)) for scope in scopes)
    return has_new_negation or any(
        scope[0] in affirmed_stems and extract_content_stems(source).count(scope[0]) == 1 for scope in source_scopes
    )


def _find_negation_scopes(text: str) -> list[tuple[str, ...]]:
    """Return the content stems within `NEGATION_SCOPE_WORDS` after each negation, omitting empty scopes."""
    tokens = terms(text)
    windows = (tokens[i + 1 : i + 1 + NEGATION_SCOPE_WORDS] for i, token in enumerate(tokens) if token in NEGATIONS)
    return [scope for window in windows if (scope := extract_content_stems(" ".join(window)))]
