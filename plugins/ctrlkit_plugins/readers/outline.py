"""Builds a document's text together with its blocks."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import regex

from ctrlkit import Record
from ctrlkit.toolkit import Block, Cue, PageStart
from ctrlkit_plugins.text.marks import format_block_prefix

SUPERSCRIPT_TABLE = str.maketrans("0123456789+-−()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁽⁾")
REDACTION_MARK = "[…]"
"""Replaces redacted words, so that the remaining text is not taken for a complete sentence."""
_REDACTION_RUN = regex.compile(rf"{regex.escape(REDACTION_MARK)}(?:\s*{regex.escape(REDACTION_MARK)})+")
_PARAGRAPH_BREAK = regex.compile(r"\n(?! *\p{Ll})|(?<=\d:\d\d *)\n")
Times = tuple[str, str]


class Utterance(NamedTuple):
    text: str
    speaker: str | None
    times: Times
    starts_turn: bool = False
    """Whether it starts a new block even if `speaker` is unchanged, as at a change between unnamed speakers."""


class Outline:
    """Accumulates a document's text with its blocks, cues and page starts."""

    def __init__(self) -> None:
        self._text_parts: list[str] = []
        self._length = 0
        self._blocks: list[Block] = []
        self._cues: list[Cue] = []
        self._page_starts: list[PageStart] = []

    def add_block(self, kind: Any, text: str, *, speaker: str | None = None, level: int = 0) -> None:
        if not (text := " ".join(text.split())):
            return
        block = Block(kind, (0, 0), speaker, level)
        if self._blocks:
            self._append_text("\n" if kind in ("item", "row") and self._blocks[-1].kind == kind else "\n\n")
        start = self._append_text(format_block_prefix(block))
        self._blocks.append(block._replace(span=(start, self._append_text(text))))

    def add_paginated(self, kind: Any, segments: Sequence[tuple[int, str]], *, level: int = 0) -> None:
        """Add one block from `segments`, which are (page, text) pairs that are concatenated as they are.

        A space between two segments must be at the end of the first.
        """
        text = "".join(segment for _, segment in segments)
        if not text.strip():
            return
        self.add_block(kind, text, level=level)
        offset = self._blocks[-1].span[0]
        for page, segment in segments:
            if not self._page_starts or self._page_starts[-1].page != page:
                self._page_starts.append(PageStart(offset, page))
            offset += len(" ".join(segment.split())) + segment[-1:].isspace()

    def start_page(self, page: int) -> None:
        """Put the blocks that are added next on `page`."""
        self._page_starts.append(PageStart(self._length, page))

    def add_lines(self, text: str) -> None:
        """Add a paragraph per line of `text`. A line break within a sentence becomes a space."""
        for line in _PARAGRAPH_BREAK.split(text):
            self.add_block("paragraph", line)

    def add_row(self, cells: Iterable[str], *, is_header: bool) -> None:
        if (text := format_row(cells)).strip("| "):
            self.add_block("row", text, level=int(is_header))

    def add_utterance(self, utterance: Utterance) -> None:
        """Add a cue. Consecutive utterances of a speaker share a block, so a sentence can span cues."""
        if not (text := " ".join(utterance.text.split())):
            return
        if self._blocks and self._blocks[-1].speaker == utterance.speaker and not utterance.starts_turn:
            self._blocks[-1] = self._blocks[-1]._replace(span=(self._blocks[-1].span[0], self._append_text(f" {text}")))
        else:
            self.add_block("turn", text, speaker=utterance.speaker)
        self._cues.append(Cue(self._length - len(text), *utterance.times))

    def _append_text(self, text: str) -> int:
        self._text_parts.append(text)
        self._length += len(text)
        return self._length

    def build_record(self, name: str, notes: tuple[str, ...] = ()) -> Record:
        text, cues, blocks = "".join(self._text_parts), tuple(self._cues), tuple(self._blocks)
        return Record(name, text, cues=cues, notes=notes, blocks=blocks, page_starts=tuple(self._page_starts))


def merge_redaction_marks(text: str) -> str:
    return _REDACTION_RUN.sub(REDACTION_MARK, text)


def format_row(cells: Iterable[str]) -> str:
    return " | ".join(" ".join(cell.replace("|", "/").split()) for cell in cells)


def format_superscript(text: str, preceding_text: str) -> str:
    """Format `text` so that it cannot merge with a number. After punctuation it is a footnote mark, and is dropped."""
    stripped = text.strip()
    if not stripped or (
        stripped.isalpha() and (len(stripped) > 1 or not preceding_text[-1:].isdigit() or stripped in "eoaºª")
    ):
        return text  # An ordinal suffix, as in "1st" or "2e".
    if stripped.startswith("[") or preceding_text.endswith(tuple('.,;:!?”"')):
        return " " if text[-1].isspace() else ""
    raised = text.translate(SUPERSCRIPT_TABLE)
    return f"^{text}" if any(letter.isascii() and letter.isalnum() for letter in raised) else raised
