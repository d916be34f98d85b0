"""Finds a source span for a sentence whose policy did not record one."""

import math
from collections import defaultdict

from ctrlkit import Document, remembered, words
from ctrlkit.toolkit import Span
from ctrlkit_plugins.text.evidence import index_sentences


@remembered
def _build_word_index(document: Document) -> dict[str, list[int]]:
    return index_sentences(document, words)


def find_source_span(document: Document, text: str) -> Span | None:
    """Return the span of the source sentence with the highest IDF-weighted word overlap with `text`."""
    overlaps: dict[int, float] = defaultdict(float)
    for word in sorted(set(words(text))):
        postings = _build_word_index(document).get(word, [])
        for index in postings:
            overlaps[index] += math.log(1 + len(document.sentences) / len(postings))
    return document.sentences[max(overlaps, key=overlaps.__getitem__)].span if overlaps else None
