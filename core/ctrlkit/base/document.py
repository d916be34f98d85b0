"""A source text, with its blocks, its sentences and their speakers."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Literal, NamedTuple

import attrs

from ctrlkit.base.memoization import CacheOwner
from ctrlkit.base.text import Span, join, line_spans, sentence_spans, words

UNSEGMENTED_BLOCK_KINDS = ("heading", "row")


class Block(NamedTuple):
    """A structural element of a document. Its span excludes any prefix, such as a speaker's name.

    A field is a line about the document, such as its author or date. A turn of unknown origin has no speaker.
    """

    kind: Literal["heading", "paragraph", "item", "row", "turn", "field"]
    span: Span
    speaker: str | None = None
    level: int = 0
    """The depth of a heading or list item, from 1. A heading of level 0 is the title, and a row of level 1 a header."""


@attrs.frozen(cache_hash=True)
class Sentence:
    """A sentence of a source or a summary. `span` is the source text that it is, or that supports it best.

    `spans` are all its evidence, and `support` is the probability that they entail it. `likelihood` is the
    geometric mean of its tokens' probabilities, if the backbone reports them. A source's sentence has a `block`.
    In a summary with structure, a sentence may be an item of a list, in a `section`, with an `owner` and a `due` date.
    """

    text: str
    span: Span | None = None
    speaker: str | None = None
    spans: tuple[Span, ...] = ()
    support: float | None = None
    likelihood: float | None = None
    is_item: bool = False
    section: str | None = None
    owner: str | None = None
    due: str | None = None
    block: Block | None = attrs.field(default=None, eq=False, repr=False)


def render_markdown(sentences: Sequence[Sentence]) -> str:
    """Render `sentences` as a paragraph, or as sections and lists."""
    parts = []
    for section, members in groupby(sentences, attrgetter("section")):
        parts += [f"## {section}"] if section else []
        for is_item, run in groupby(members, attrgetter("is_item")):
            texts = [sentence.text for sentence in run]
            parts.append("\n".join(f"- {text}" for text in texts) if is_item else join(texts))
    return "\n\n".join(parts)


@attrs.frozen
class Cue:
    """From this character offset on, the text was said between these times."""

    offset: int
    start: str
    end: str


class PageStart(NamedTuple):
    """From `offset` on, the text is on `page`: a 1-based page number, or None for text that has no pages."""

    offset: int
    page: int | None


@attrs.define(eq=False, slots=False)
class Document(CacheOwner):
    """`blocks` are in reading order, and by default a paragraph a line. Other properties are computed lazily."""

    text: str = attrs.field(repr=False)
    blocks: tuple[Block, ...] = attrs.field(repr=False)
    cues: tuple[Cue, ...] = attrs.field(default=(), repr=False)
    language: str = "en"
    """An ISO 639-1 code."""
    members: tuple[tuple[int, str], ...] = ()
    """If it combines many documents, the offset and id of each."""
    page_starts: tuple[PageStart, ...] = attrs.field(default=(), repr=False)
    """Sorted by offset. A page recurs if part of its text, such as a footnote, was moved."""

    @blocks.default
    def _build_default_blocks(self) -> tuple[Block, ...]:
        return tuple(Block("paragraph", span) for span in line_spans(self.text))

    @cached_property
    def word_count(self) -> int:
        return len(words(self.text))

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        return frozenset(words(self.text))

    @cached_property
    def speakers(self) -> list[str]:
        return list(dict.fromkeys(block.speaker for block in self.blocks if block.speaker))

    @cached_property
    def sentences(self) -> list[Sentence]:
        sentences = []
        for block in self.blocks:
            offset, text = block.span[0], self.text[slice(*block.span)]
            for start, end in (
                [(0, len(text))] if block.kind in UNSEGMENTED_BLOCK_KINDS else sentence_spans(text, self.language)
            ):
                normalized = " ".join(text[start:end].split())
                sentences.append(Sentence(normalized, (offset + start, offset + end), block.speaker, block=block))
        return [sentence for sentence in sentences if any(map(str.isalnum, sentence.text))]

    def member_at(self, offset: int) -> tuple[int, str]:
        """Return the start offset and id of the member document that contains `offset`."""
        return self.members[bisect_right(self.members, offset, key=itemgetter(0)) - 1]

    def get_page(self, offset: int) -> int | None:
        """Return the 1-based page of the character at `offset`, or None if its source has no pages."""
        index = bisect_right(self.page_starts, offset, key=attrgetter("offset"))
        return self.page_starts[index - 1].page if index else None

    def said_by(self, speakers: tuple[str, ...]) -> str:
        return " ".join(self.text[slice(*block.span)] for block in self.blocks if block.speaker in speakers)

    def times(self, span: Span) -> tuple[str, str] | None:
        """Return the start and end timestamps of `span`, or None if the source has none."""
        first = bisect_right(self.cues, span[0], key=attrgetter("offset")) - 1
        covering = self.cues[max(first, 0) : bisect_left(self.cues, span[1], key=attrgetter("offset"))]
        return (covering[0].start, covering[-1].end) if covering and covering[0].start else None


def concatenate_documents(documents: Mapping[str, Document]) -> Document:
    """Concatenate `documents`, keyed by id. The result has the language of the most characters."""
    parts, blocks, cues, members, offset = [], [], [], [], 0
    page_starts, languages = list[PageStart](), Counter[str]()
    for name, document in documents.items():
        parts.append(f"{document.text}\n\n")
        blocks += [b._replace(span=(offset + b.span[0], offset + b.span[1])) for b in document.blocks]
        cues += [Cue(offset, "", ""), *(attrs.evolve(cue, offset=offset + cue.offset) for cue in document.cues)]
        page_starts += [PageStart(offset + start, page) for start, page in ((0, None), *document.page_starts)]
        members.append((offset, name))
        languages[document.language] += len(document.text)
        offset += len(parts[-1])
    language = languages.most_common(1)[0][0]
    return Document("".join(parts), tuple(blocks), tuple(cues), language, tuple(members), tuple(page_starts))
