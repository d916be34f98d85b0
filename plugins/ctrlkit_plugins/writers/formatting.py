"""The parts of a result that every human-readable format shows: blocks, quotes and target outcomes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ctrlkit import Result, ResultSentence
from ctrlkit.toolkit import format_achieved, join, origin

TARGET_COLUMNS = ("Target", "Requested", "Achieved", "Outcome")


class Quote(NamedTuple):
    """Evidence text. `location` has its page, and its document if that is not the sentence's `source`."""

    text: str
    location: str


class SummaryBlock(NamedTuple):
    """A paragraph or a list. `heading` is set on the first block of a section, and `start` is a 1-based index."""

    heading: str | None
    is_list: bool
    sentences: Sequence[ResultSentence]
    start: int

    def format_lines(self) -> list[str]:
        """Return one line per list item, or one for the paragraph. Prose omits timestamps unless it has sources."""
        lines = [append_origin(s) if self.is_list or s.source else s.text for s in self.sentences]
        return lines if self.is_list else [join(lines)]


def split_blocks(result: Result) -> Iterator[SummaryBlock]:
    previous_section, start = None, 1
    for section, is_list, sentences in result.sections():
        yield SummaryBlock(None if section == previous_section else section, is_list, sentences, start)
        previous_section, start = section, start + len(sentences)


def append_origin(sentence: ResultSentence) -> str:
    """Return the sentence's text, followed by its source document and timestamp if it has either."""
    label = origin(sentence)
    return f"{sentence.text} ({label})" if label else sentence.text


def list_quotes(sentence: ResultSentence) -> list[Quote]:
    """Return a quote for each evidence span. A row stored without `quotes` has at most its best evidence."""
    texts = sentence.quotes or ([sentence.evidence or sentence.text] if sentence.span else [])
    other_sources = [other["source"] for other in sentence.other_spans]
    sources = [""] * (len(texts) - len(other_sources)) + other_sources
    page_labels = [f"p. {page}" if page else "" for page in sentence.pages] or [""] * len(texts)
    return [
        Quote(text, ", ".join(filter(None, labels))) for text, *labels in zip(texts, sources, page_labels, strict=False)
    ]


def format_target_rows(result: Result) -> list[tuple[str, str, str, str]]:
    """Return the cells of each target, in the order of `TARGET_COLUMNS`."""
    return [
        (name, requested, format_achieved(requested, achieved), _describe_outcome(achieved, met))
        for name, requested, achieved, met in result.target_rows()
    ]


def _describe_outcome(achieved: float | None, met: bool | None) -> str:
    if met is None:
        return "" if achieved is None else "higher is better"
    return "met" if met else "not met"
