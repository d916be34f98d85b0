"""Scores a summary's bigram overlap with its source."""

from itertools import pairwise
from statistics import fmean

import attrs

from ctrlkit import Document, Draft, Reward, remembered
from ctrlkit_plugins.text.lexical import extract_stems


@attrs.define
class Fidelity(Reward):
    """Bigram precision: the share of a summary's stemmed bigrams that are in the source. It is no factuality check."""

    def score(self, draft: Draft) -> float:
        bigrams = (bigram for sentence in draft.sentences for bigram in pairwise(extract_stems(sentence.text)))
        return fmean([bigram in _extract_bigrams(draft.task.document) for bigram in bigrams] or [0])


@remembered
def _extract_bigrams(document: Document) -> set[tuple[str, str]]:
    return {bigram for sentence in document.sentences for bigram in pairwise(extract_stems(sentence.text))}
