"""Links a decision to the later sentences that reverse it, by two logistic regressions on words and word pairs.

It needs no neural model.
"""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache
from itertools import pairwise

from ctrlkit import Document, remembered
from ctrlkit.toolkit import terms
from ctrlkit_plugins.rankers.features import PREFIX_LENGTH
from ctrlkit_plugins.text.evidence import build_inverted_index
from ctrlkit_plugins.text.fitted import WEIGHTS_DIRECTORY
from ctrlkit_plugins.text.lexical import extract_content_stems

WEIGHTS_FILE = "reversals.json"
POSITIVE_LABELS = {"reversal": ("reversal",), "commitment": ("decision", "promise", "request")}
"""For each classifier, the training labels that it is to detect."""
INTERCEPT = ""
MIN_REVERSAL_LOGIT = -2.8
"""Below 0, since a false link costs only an extra quote."""
WINDOW_SENTENCES = 8
"""How far back a word such as "that" may refer."""
MIN_SHARED_STEMS = 2
"""A reversal is also linked to each earlier commitment with which it shares this many content words."""
SHARED_STEM_BONUS, DISTANCE_PENALTY = 2.0, 0.3
"""In logits, per stem and per sentence."""
MIN_CONTENT_WORDS = 3
ANTECEDENT_MARGIN = 2.0
"""Every sentence in the window within this many logits of the best is linked."""


def extract_features(text: str) -> set[str]:
    words = terms(text)
    pairs = map(" ".join, pairwise(["^", *words, "?" if text.endswith("?") else "$"]))
    return {*words, *pairs, *(f"{word[:PREFIX_LENGTH]}*" for word in words if len(word) >= PREFIX_LENGTH)}


@cache
def _load_weights() -> dict[str, dict[str, float]]:
    return dict(json.loads((WEIGHTS_DIRECTORY / WEIGHTS_FILE).read_bytes()))


def compute_logit(weights: Mapping[str, float], text: str) -> float:
    """The feature vector has unit length, so that a long sentence is not favoured."""
    features = extract_features(text)
    return weights[INTERCEPT] + math.fsum(map(weights.__getitem__, features & weights.keys())) / math.sqrt(
        len(features)
    )


@remembered
def find_reversals(document: Document) -> dict[int, list[int]]:
    """Map the index of each reversed sentence to the indexes of the sentences that reverse it, or reverse those."""
    weights, reversals = _load_weights()["reversal"], defaultdict[int, set[int]](set)
    for reversal in reversed(range(len(document.sentences))):
        if compute_logit(weights, document.sentences[reversal].text) > MIN_REVERSAL_LOGIT:
            for index in _find_antecedents(document, reversal):
                reversals[index] |= {reversal, *reversals.get(reversal, ())}
    return {index: sorted(later) for index, later in reversals.items()}


def _find_antecedents(document: Document, reversal: int) -> list[int]:
    """Return the indexes of the earlier sentences that the sentence at index `reversal` may refer to."""
    sentences, stems = document.sentences, set(extract_content_stems(document.sentences[reversal].text))
    shared_counts = Counter(
        index for stem in stems for index in build_inverted_index(document).get(stem, ()) if index < reversal
    )

    def get_source(index: int) -> object:
        return document.members and (span := sentences[index].span) and document.member_at(span[0])

    def compute_commitment(index: int) -> float:
        return compute_logit(_load_weights()["commitment"], sentences[index].text)

    scores = {
        index: compute_commitment(index)
        + SHARED_STEM_BONUS * shared_counts[index]
        - DISTANCE_PENALTY * (reversal - index)
        for index in range(max(0, reversal - WINDOW_SENTENCES), reversal)
        if extract_content_stems(sentences[index].text)
    }
    # An assent such as "Sounds good" scores as a commitment, but must not displace the proposal that it accepts.
    substantive = [
        score
        for index, score in scores.items()
        if len(extract_content_stems(sentences[index].text)) >= MIN_CONTENT_WORDS
    ]
    min_score = max(substantive or scores.values(), default=0.0) - ANTECEDENT_MARGIN
    antecedents = [index for index, score in scores.items() if score >= min_score]
    antecedents += [
        index for index, count in shared_counts.items() if count >= MIN_SHARED_STEMS and compute_commitment(index) > 0
    ]
    return [index for index in antecedents if get_source(index) == get_source(reversal)]
