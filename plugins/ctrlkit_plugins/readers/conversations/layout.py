"""Lines of text, and the builder in which a layout parser records blocks, cues and removed spans."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import regex

from ctrlkit.toolkit import Block, Cue, Span, line_spans


class Line(NamedTuple):
    """A line without its indentation and markup. `kind` and `level` are those of the block that it is in."""

    start: int
    text: str
    kind: Any = "paragraph"
    level: int = 0

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    def remove_prefix(self, prefix: "regex.Match[str] | None") -> "Line":
        """Return the line after the match `prefix`, without leading whitespace."""
        if not prefix:
            return self
        rest = self.text[prefix.end() :].lstrip()
        return Line(self.end - len(rest), rest, self.kind, self.level)


def split_lines(text: str) -> list[Line]:
    lines = (Line(start, text[start:end].rstrip()) for start, end in line_spans(text))
    return [Line(line.end - len(line.text.lstrip()), line.text.lstrip()) for line in lines]


def blank_spans(text: str, spans: Iterable[Span]) -> str:
    """Replace each span of `text` with as many spaces. Spans may overlap."""
    parts, position = [], 0
    for start, end in sorted(spans):
        if end > max(start, position):
            parts += [text[position:start], " " * (end - max(start, position))]
            position = end
    return "".join([*parts, text[position:]])


class LayoutBuilder:
    """To blank a span is to replace it with spaces, which preserves all offsets."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._blanked_spans: list[Span] = []
        self.blocks: list[Block] = []
        self.cues: list[Cue] = []

    def blank_span(self, start: int, end: int) -> None:
        self._blanked_spans.append((start, end))

    def blank_line(self, line: Line) -> None:
        self.blank_span(line.start, line.end)

    def blank_except(self, line: Line, name: str | None) -> None:
        """Blank `line`, except for the first occurrence of `name`."""
        index = line.text.find(name) if name else -1
        if name and index >= 0:
            self.blank_span(line.start, line.start + index)
            self.blank_span(line.start + index + len(name), line.end)
        else:
            self.blank_line(line)

    def add_block(self, kind: Any, line: Line, speaker: str | None = None) -> None:
        if line.text:
            level = line.level if kind == line.kind else 0
            self.blocks.append(Block(kind, (line.start, line.end), speaker, level))

    def add_speech(self, line: Line, speaker: str | None) -> None:
        """Add a line of a turn. List items and table rows keep their kind, and a heading has no speaker."""
        kind = "turn" if line.kind == "paragraph" else line.kind
        self.add_block(kind, line, None if kind in ("heading", "field") else speaker)

    def extend_last_block(self, line: Line) -> None:
        start, end = self.blocks[-1].span
        self.blank_span(end, line.start)
        self.blocks[-1] = self.blocks[-1]._replace(span=(start, line.end))

    def is_next_line(self, previous: Line, line: Line) -> bool:
        return self._text.count("\n", previous.end, line.start) == 1

    def add_cue(self, offset: int, start: str, end: str | None = None) -> None:
        """Record a timestamp. One without `end` lasts until the next."""
        if self.cues and self.cues[-1].start == self.cues[-1].end:
            self.cues[-1] = Cue(self.cues[-1].offset, self.cues[-1].start, start)
        self.cues.append(Cue(offset, start, end or start))

    @property
    def text(self) -> str:
        return blank_spans(self._text, self._blanked_spans)
