"""Segments unpunctuated transcripts into sentences, with a linear model over the words around each gap."""

import json
import math
from collections.abc import Sequence
from functools import cache

import attrs
import regex

from ctrlkit import option
from ctrlkit.toolkit import Span, is_closed
from ctrlkit_plugins.text.fitted import WEIGHTS_DIRECTORY

WEIGHTS_FILE = "sentence_ends.json"
_TOKEN_PATTERN = regex.compile(r"\S+")


@attrs.frozen
class SegmentationConfig:
    words_per_mark: int = option(30, "a text with this many words per punctuation mark counts as unpunctuated")
    final_mark_weight: int = option(2, "how many marks a final full stop counts as; a long sentence may need no other")
    min_words: int = option(4, "the minimum sentence length")
    typical_words: int = option(13, "the sentence length that has no penalty")
    max_words: int = option(40, "the maximum sentence length")
    boundary_bias: float = option(2.0, "added to each boundary's log-odds, since an overlong sentence cannot be quoted")


CONFIG = SegmentationConfig()


def extract_gap_features(words: Sequence[str], gap_index: int) -> list[str]:
    """Return the bias, unigram and bigram features of the gap before `words[gap_index]`."""
    left2, left, right, right2 = (words[i] if 0 <= i < len(words) else "" for i in range(gap_index - 2, gap_index + 2))
    return ["", f"{left}|", f"|{right}", f"{left}|{right}", f"{left2} {left}|", f"|{right} {right2}", f"|_ {right2}"]


@cache
def _load_weights() -> dict[str, float]:
    return dict(json.loads((WEIGHTS_DIRECTORY / WEIGHTS_FILE).read_bytes()))


def split_unpunctuated_text(text: str) -> list[Span]:
    """Return the sentence spans of `text`, or one span if it is short or has punctuation."""
    mark_count = sum(text.count(f"{mark} ") for mark in ".,;?!") + CONFIG.final_mark_weight * is_closed(text)
    if len(text.split()) < CONFIG.words_per_mark * (1 + mark_count):
        return [(0, len(text))]
    tokens = list(_TOKEN_PATTERN.finditer(text))
    starts = find_sentence_starts([token[0].casefold() for token in tokens], _load_weights())
    return [(tokens[a].start(), tokens[b - 1].end()) for a, b in zip(starts, [*starts[1:], len(tokens)], strict=True)]


def find_sentence_starts(words: Sequence[str], weights: dict[str, float]) -> list[int]:
    """Viterbi-decode the word indices that maximize the boundaries' log-odds minus a sentence length penalty."""
    costs = {n: math.log(n / CONFIG.typical_words) ** 2 for n in range(CONFIG.min_words, CONFIG.max_words + 1)}
    best_paths = [(0.0, 0)]  # For each end index: the best score, and the start of its last sentence.
    for end in range(1, len(words) + 1):
        log_odds = CONFIG.boundary_bias + sum(weights.get(name, 0.0) for name in extract_gap_features(words, end))
        paths = ((best_paths[end - n][0] + log_odds - cost, end - n) for n, cost in costs.items() if n <= end)
        best_paths.append(max(paths, default=(-math.inf, 0)))
    starts = [best_paths[-1][1]]
    while starts[-1]:
        starts.append(best_paths[starts[-1]][1])
    return starts[::-1]
