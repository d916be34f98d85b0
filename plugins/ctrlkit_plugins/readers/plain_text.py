"""Parses a record into a document: detects its layout and language, and segments unpunctuated text."""

from collections.abc import Iterator, Sequence

import regex

from ctrlkit import Document, Record
from ctrlkit.toolkit import Block, is_closed
from ctrlkit_plugins.readers.config import PLAIN_TEXT
from ctrlkit_plugins.readers.conversations import header_turns, inline_turns, recordings, threads
from ctrlkit_plugins.readers.conversations.boilerplate import blank_boilerplate
from ctrlkit_plugins.readers.conversations.layout import LayoutBuilder, Line, split_lines
from ctrlkit_plugins.readers.conversations.repetition import remove_loops
from ctrlkit_plugins.readers.conversations.speaker_labels import is_field, split_label
from ctrlkit_plugins.readers.wrapping import unwrap_lines
from ctrlkit_plugins.text.counting import is_majority
from ctrlkit_plugins.text.languages import detect_language
from ctrlkit_plugins.text.sentence_ends import split_unpunctuated_text
from ctrlkit_plugins.text.structure import BACK_MATTER_HEADINGS

_INVISIBLE_CHARACTERS = regex.compile(r"\x1b\[[\d;]*[A-Za-z]|[\x00\xa0\u202f\u200e\u202a\u202c\u2068\u2069\ufeff]")
"""ANSI escape sequences, non-breaking spaces, and the bidirectional controls that chat programs put around names."""
_CLOCK = regex.compile(r"\d:\d\d")
_BLOCK_MARKER = regex.compile(
    r"(?P<heading>#{1,6}) +|(?P<item>[-*•–◦▪]|\d{1,2}[.)](?= +\p{Lu}))[ \t]+|(?P<row>\|)(?=.*\|)"
)


def parse_text(record: Record) -> Document:
    """Build the document of `record`. Removed text becomes spaces, so offsets into `record.document` stay valid."""
    text, blocks, cues = _blank_invisible(record.document), record.blocks, record.cues
    if not any(block.kind == "turn" for block in blocks):
        if builder := _read_conversation(record):
            text, blocks, cues = builder.text, tuple(builder.blocks), tuple(builder.cues) or cues
        elif not blocks:
            text = unwrap_lines(text)
            blocks = tuple(
                Block(kind, (start, start + len(body)), None, level)
                for start, body, kind, level in _classify_lines(text)
                if body
            )
    if cues:
        text, blocks = remove_loops(text, blocks)
    return Document(
        text, tuple(part for block in blocks for part in _refine_block(text, block)), cues, detect_language(text)
    )


def _blank_invisible(text: str) -> str:
    return _INVISIBLE_CHARACTERS.sub(lambda match: " " * len(match[0]), text)


def _read_conversation(record: Record) -> LayoutBuilder | None:
    text = _blank_invisible(record.document)
    if threads.parse_turns(split_lines(text), builder := LayoutBuilder(text)):
        return builder
    text = _blank_invisible(blank_boilerplate(record.document))
    text = text if record.blocks else unwrap_lines(text)
    lines = _get_block_lines(text, record.blocks) if record.blocks else _classify_lines(text, is_conversation=True)
    builder = LayoutBuilder(text)
    header_count = threads.count_header_lines(lines, builder)
    lines[:header_count] = [line._replace(kind="field", level=0) for line in lines[:header_count]]
    parsers = header_turns, inline_turns, recordings
    return builder if any(parser.parse_turns(lines, builder) for parser in parsers) else None


def _get_block_lines(text: str, blocks: Sequence[Block]) -> list[Line]:
    """Get the lines of the blocks that a reader found, each with its block's kind."""
    return [
        Line(block.span[0] + line.start, line.text, block.kind, block.level)
        for block in blocks
        for line in split_lines(text[slice(*block.span)])
    ]


def _classify_lines(text: str, *, is_conversation: bool = False) -> list[Line]:
    """Find headings, list items and table rows. In a conversation, a short line is more often speech than a heading."""
    lines, classified = split_lines(text), list[Line]()
    for line, following in zip(lines, [*lines[1:], Line(len(text), "")], strict=False):
        match = _BLOCK_MARKER.match(line.text)
        if match and match["heading"]:
            line = line.remove_prefix(match)._replace(kind="heading", level=len(match["heading"]))
        elif match and match["item"]:
            indent = line.start - 1 - text.rfind("\n", 0, line.start)
            line = line.remove_prefix(match)._replace(kind="item", level=1 + indent // PLAIN_TEXT.spaces_per_indent)
        elif match:
            row = line.remove_prefix(match)
            line = Line(row.start, row.text.rstrip("| "), "row", int(_is_rule(following.text)))
        elif (
            _is_section_title(text, line, following)
            if is_conversation
            else _is_heading(line.text, following.text, is_first=not classified)
        ):
            line = line._replace(kind="heading", level=1 if classified else 0)
        classified.append(line)
    return [line for line in classified if line.text and not (is_conversation and _is_rule(line.text))]


def _is_section_title(text: str, line: Line, following: Line) -> bool:
    """Whether `line` is underlined, or is a title between a blank line and a turn or a list."""
    if not _is_title(line.text) or is_closed(line.text) or not line.text[0].isalnum():
        return False
    preceding = text[max(0, line.start - PLAIN_TEXT.context_characters) : line.start]
    if _CLOCK.search(f"{preceding} {line.text} {following.text[: PLAIN_TEXT.context_characters]}"):
        return False
    if _is_rule(following.text):
        return text.count("\n", line.end, following.start) == 1
    is_after_blank_line = not preceding.strip() or preceding[len(preceding.rstrip()) :].count("\n") > 1
    is_after_label = preceding.rstrip().endswith((":", "："))
    is_above_content = split_label(following.text).label or _BLOCK_MARKER.match(following.text)
    return is_after_blank_line and not is_after_label and bool(is_above_content)


def _is_rule(text: str) -> bool:
    return len(text) > 2 and not text.strip("-=|: ")


def _is_heading(text: str, following: str, *, is_first: bool) -> bool:
    """Whether `text` is a title that precedes a rule, a list, a longer sentence or another title."""
    if not _is_title(text):
        return False
    is_prose = is_closed(following) and len(following) > 2 * len(text) and not following[0].islower()
    is_marked = _is_rule(following) or bool(_BLOCK_MARKER.match(following))
    is_above_title = _is_title_case(following) if is_first else _is_title_case(text) and _is_title(following)
    return is_prose or is_marked or is_above_title or text.casefold() in BACK_MATTER_HEADINGS


def _is_title(text: str) -> bool:
    if not text or len(text.split()) > PLAIN_TEXT.max_heading_words:
        return False
    if text[-1] in ":,;" or text[0].islower() or ": " in text:
        return False
    return not is_closed(text) or (text.endswith("?") and _is_title_case(text))


def _is_title_case(text: str) -> bool:
    """Whether most words after the first are capitalized or numeric, as in a title or a date."""
    return is_majority(not word[0].islower() for word in text.split()[1:])


def _refine_block(text: str, block: Block) -> Iterator[Block]:
    """Reclassify a short labelled paragraph as a field, and split unpunctuated text into a block per sentence."""
    offset, block_text = block.span[0], text[slice(*block.span)]
    has_field_label = block.kind == "paragraph" and is_field(split_label(block_text).label)
    if has_field_label and len(block_text.split()) <= PLAIN_TEXT.max_field_words and not is_closed(block_text):
        yield block._replace(kind="field")
    elif block.kind in ("paragraph", "turn"):
        for start, end in split_unpunctuated_text(block_text):
            yield block._replace(span=(offset + start, offset + end))
    else:
        yield block
