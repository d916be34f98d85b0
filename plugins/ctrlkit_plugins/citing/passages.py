"""A document as numbered passages, which a model reads and cites."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from ctrlkit import Document, Sentence, remembered
from ctrlkit.toolkit import Span
from ctrlkit_plugins.citing.config import CITATIONS
from ctrlkit_plugins.text.counting import count_words
from ctrlkit_plugins.text.evidence import GAP_MARKER
from ctrlkit_plugins.text.marks import format_prompt_prefix
from ctrlkit_plugins.text.prose import ANNOTATION_PATTERN
from ctrlkit_plugins.text.structure import DEFAULT_BLOCK, build_sentence_contexts


class Passage(NamedTuple):
    number: int
    """From 1, as the model sees it."""
    sentence_indices: range
    span: Span
    text: str


@remembered
def split_passages(document: Document) -> list[Passage]:
    sentences, starts, passage_words = document.sentences, list[int](), 0
    for index, sentence in enumerate(sentences):
        if not index or _starts_passage(document, sentences[index - 1], sentence, passage_words):
            starts.append(index)
            passage_words = 0
        passage_words += count_words(sentence.text)
    ranges = map(range, starts, [*starts[1:], len(sentences)])
    return [_build_passage(document, number, indices) for number, indices in enumerate(ranges, 1)]


def _starts_passage(document: Document, previous: Sentence, sentence: Sentence, passage_words: int) -> bool:
    (_, previous_end), (start, _) = _get_span(previous), _get_span(sentence)
    if not 0 <= start - previous_end <= CITATIONS.max_gap_characters:
        return True
    if document.members and document.member_at(start) != document.member_at(previous_end - 1):
        return True
    if sentence.block == previous.block:
        return passage_words >= CITATIONS.max_passage_words
    is_heading, follows_heading = ((each.block or DEFAULT_BLOCK).kind == "heading" for each in (sentence, previous))
    return not follows_heading and (is_heading or passage_words >= CITATIONS.min_passage_words)


def _get_span(sentence: Sentence) -> Span:
    return sentence.span or (0, 0)


def _build_passage(document: Document, number: int, indices: range) -> Passage:
    runs = groupby(document.sentences[indices.start : indices.stop], lambda sentence: sentence.block or DEFAULT_BLOCK)
    lines = (format_prompt_prefix(document, block) + " ".join(s.text for s in run) for block, run in runs)
    span = _get_span(document.sentences[indices[0]])[0], _get_span(document.sentences[indices[-1]])[1]
    return Passage(number, indices, span, ANNOTATION_PATTERN.sub("", "\n".join(lines)).strip())


@remembered
def index_passages_by_sentence(document: Document) -> list[Passage]:
    return [passage for passage in split_passages(document) for _ in passage.sentence_indices]


@remembered
def _index_passages_by_span(document: Document) -> dict[Span, Passage]:
    return {passage.span: passage for passage in split_passages(document)}


def get_cited_passages(document: Document, sentence: Sentence) -> list[Passage]:
    by_span = _index_passages_by_span(document)
    return [by_span[span] for span in sentence.spans if span in by_span]


def add_context(document: Document, passages: Iterable[Passage]) -> set[Passage]:
    """Return the passages with their neighbours, and with those that hold their lead-ins and table headers."""
    all_passages, by_sentence, expanded = split_passages(document), index_passages_by_sentence(document), set[Passage]()
    for passage in passages:
        expanded.update(all_passages[max(0, passage.number - 2) : passage.number + 1])
        if (lead_in := build_sentence_contexts(document)[passage.sentence_indices[0]].lead_in) is not None:
            expanded.add(by_sentence[lead_in])
    return expanded


def render_passages(document: Document, passages: Iterable[Passage]) -> list[str]:
    """Render each passage, in document order, after a marker for any gap and a header for any change of document."""
    entries, last_number, last_member = [], 0, None
    for passage in sorted(passages, key=lambda passage: passage.number):
        member = document.member_at(passage.span[0])[1] if document.members else None
        header = f"Document {member}:\n" if member != last_member else ""
        gap = f"{GAP_MARKER}\n" if passage.number > last_number + 1 else ""
        entries.append(f"{header}{gap}[{passage.number}] {passage.text}")
        last_number, last_member = passage.number, member
    return entries


def remove_passage_numbers(entry: str) -> str:
    return re.sub(r"^\[\d+(?:, \d+)*\] ", "", entry, count=1, flags=re.MULTILINE)
