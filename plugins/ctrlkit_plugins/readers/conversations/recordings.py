"""Timed transcripts without speakers, such as a speech recognizer's console output or a copied video transcript."""

from collections.abc import Sequence
from itertools import pairwise

import regex

from ctrlkit.toolkit import is_closed
from ctrlkit_plugins.readers.conversations import timestamps
from ctrlkit_plugins.readers.conversations.boilerplate import NOTICE, classify_preamble
from ctrlkit_plugins.readers.conversations.config import RECORDINGS, TURNS
from ctrlkit_plugins.readers.conversations.inline_turns import ParsedLine, parse_line
from ctrlkit_plugins.readers.conversations.layout import LayoutBuilder, Line

HOURS_PER_DAY = 24
_SPEAKER_CHANGE = regex.compile(r">> *(?=\S)")


def parse_turns(lines: Sequence[Line], builder: LayoutBuilder) -> bool:
    """Add the turns of `lines` to `builder`. Return False, and add nothing, if they do not have this layout."""
    parsed_lines = [parse_line(line) for line in lines]
    indices = [index for index, parsed in enumerate(parsed_lines) if parsed.after_timestamp != parsed.line]
    if len(indices) < max(TURNS.min_timed_lines, TURNS.min_timed_fraction * len(lines)):
        return False
    segments = [parsed_lines[start:end] for start, end in pairwise([*indices, len(lines)])]
    texts = [[line for parsed in segment if (line := parsed.after_timestamp).text] for segment in segments]
    if not _is_recording([segment[0] for segment in segments], texts):
        return False
    for line in lines[: indices[0]]:
        builder.add_block(classify_preamble(line), line)
    # Where a segment has one line, a second line is the title of the next chapter.
    has_chapters = 2 * sum(len(segment_lines) > 1 for segment_lines in texts) <= len(texts)
    is_in_turn = False
    for (first, *_), segment_lines in zip(segments, texts, strict=True):
        if first.timestamp:
            builder.blank_span(first.line.start, first.after_timestamp.start)
            builder.add_cue(first.line.start, first.timestamp["start"], first.timestamp["end"])
        may_have_title = has_chapters and len(segment_lines) == 2 and segment_lines is not texts[-1]
        may_have_title &= not (first.timestamp and first.timestamp["end"])
        for index, line in enumerate(segment_lines):
            if NOTICE.fullmatch(line.text):
                builder.blank_line(line)
            elif line.kind == "heading" or (may_have_title and index and _is_chapter_title(line.text)):
                builder.add_block("heading", line._replace(kind="heading", level=line.level or 1))
                is_in_turn = False
            elif speaker_change := _SPEAKER_CHANGE.match(line.text):
                builder.add_block("turn", line.remove_prefix(speaker_change))
                is_in_turn = True
            elif is_in_turn:
                builder.extend_last_block(line)
            else:
                builder.add_block("turn", line)
                is_in_turn = True
    return True


def _is_recording(timed_lines: Sequence[ParsedLine], texts: Sequence[Sequence[Line]]) -> bool:
    """Whether the timestamps are offsets into a recording. Those of an agenda or a log are times of day."""
    matches = [parsed.timestamp for parsed in timed_lines if parsed.timestamp]
    if any(timestamp["date"] for timestamp in matches):
        return False
    first = matches[0]
    has_cue_timing = first["arrow"] == "-->" or (first["arrow"] == "->" and "." in first["start"])
    if has_cue_timing or timestamps.NEAR_ZERO.match(first["start"]):
        return True
    # An excerpt starts later. Its offsets increase, and have a format or a text that times of day do not have.
    clocks = [timestamps.parse_numbers(timestamp["start"]) for timestamp in matches]
    is_ascending = clocks == sorted(clocks, key=lambda clock: (len(clock), clock))
    if not is_ascending or not all(":" in match["start"] for match in matches):
        return False
    has_offset_format = any(
        clock[0] >= HOURS_PER_DAY if len(clock) == 2 else clock[0] < RECORDINGS.max_hours and match["start"][1] == ":"
        for clock, match in zip(clocks, matches, strict=True)
    )
    continuation_count = sum(
        bool(previous and following) and not is_closed(previous[-1].text) and following[0].text[0].islower()
        for previous, following in pairwise(texts)
    )
    # The messages of a log are also in lower case, but follow a time with seconds on the same line.
    may_be_log = len(clocks[0]) > 2 and bool(timed_lines[0].after_timestamp.text)
    has_sentence_end = any(is_closed(line.text) for lines in texts for line in lines)
    may_be_agenda = not has_sentence_end and len(texts) < RECORDINGS.max_agenda_items
    is_running_text = continuation_count > max(1, RECORDINGS.min_continuation_fraction * len(texts))
    return has_offset_format or (is_running_text and not may_be_log and not may_be_agenda)


def _is_chapter_title(text: str) -> bool:
    return len(text.split()) <= RECORDINGS.max_chapter_words and not text[0].islower() and not text.endswith((".", ","))
