"""Transcripts, chats and minutes with a turn per line, which starts with a name and perhaps a timestamp."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import regex

from ctrlkit.toolkit import is_closed
from ctrlkit_plugins.readers.conversations import timestamps
from ctrlkit_plugins.readers.conversations.boilerplate import NOTICE
from ctrlkit_plugins.readers.conversations.config import TURNS
from ctrlkit_plugins.readers.conversations.layout import LayoutBuilder, Line
from ctrlkit_plugins.readers.conversations.speaker_labels import (
    LabelledText,
    find_speakers,
    is_callout,
    is_display_name,
    is_field,
    is_name_like,
    normalize_speaker,
    split_label,
)
from ctrlkit_plugins.readers.conversations.timestamps import Timestamp, match_timestamp
from ctrlkit_plugins.text.counting import is_majority

_SENDER_AND_RECIPIENT = regex.compile(
    r"(?:From +(?P<name>.+?)(?: +to +[^:]+)?"
    r"|(?:Von +(?P<name>.+?) +an|D[ae] +(?P<name>.+?) +(?:[aà]|para)) +[^:]+) ?:\s*"
    r"|(?P<name>[^\t:]{1,40})\t"
)
"""The label after a timestamp in Zoom's saved chat, or in a tab-separated log."""


class ParsedLine(NamedTuple):
    line: Line
    timestamp: Timestamp | None
    label: str | None
    body: Line
    """The text after `timestamp` and `label`."""

    @property
    def after_timestamp(self) -> Line:
        is_leading = self.timestamp and self.timestamp.re is timestamps.LEADING
        return self.line.remove_prefix(self.timestamp) if is_leading else self.line


def parse_line(line: Line) -> ParsedLine:
    """Split off the timestamp and the label that start `line`, in either order."""
    # A sentence may start with "5 minutes" or a date, but a turn starts with a clock time.
    timestamp = match_timestamp(timestamps.LEADING, line.text) if line.kind in ("paragraph", "heading") else None
    if timestamp and not (
        ":" in timestamp[0]
        or timestamp["bracket"]
        or timestamp["end"]
        or is_dated(timestamp)
        or timestamp[0] == line.text
    ):
        timestamp = None
    rest = line.remove_prefix(timestamp)
    if line.kind not in ("paragraph", "item"):
        return ParsedLine(line, timestamp if not rest.text else None, None, rest if not rest.text else line)
    if (
        not timestamp
        and (timed := match_timestamp(timestamps.TIMED_LABEL, line.text))
        and is_display_name(timed["name"])
    ):
        return ParsedLine(line, timed, timed["name"], line.remove_prefix(timed))
    if timestamp and (sender := _SENDER_AND_RECIPIENT.match(rest.text)):
        return ParsedLine(line, timestamp, sender["name"].strip(), rest.remove_prefix(sender))
    label, text = split_label(rest.text)
    return ParsedLine(line, timestamp, label, rest._replace(start=rest.end - len(text), text=text))


def is_dated(timestamp: Timestamp | None) -> bool:
    """Whether `timestamp` has both a date and a time of day."""
    return bool(timestamp and timestamp["date"] and len(timestamps.parse_numbers(timestamp["date"])) > 3)


def parse_turns(lines: Sequence[Line], builder: LayoutBuilder) -> bool:
    """Add the turns of `lines` to `builder`. Return False, and add nothing, if they do not have this layout."""
    parsed_lines = [parse_line(line) for line in lines]
    content = [parsed for parsed in parsed_lines if parsed.body.text or parsed.label]
    content = [parsed for parsed in content if not NOTICE.fullmatch(parsed.after_timestamp.text)]
    paragraphs = [LabelledText(parsed.label, parsed.body.text) for parsed in content if parsed.line.kind == "paragraph"]
    items = [LabelledText(parsed.label, parsed.body.text) for parsed in content if parsed.line.kind in ("item", "row")]
    senders = _find_senders(parsed_lines)
    speakers = senders or find_speakers(paragraphs, list_item_count=len(items))
    turn_kind = "paragraph" if speakers else "item"
    if not (speakers := speakers or _find_list_speakers(items)):
        return False
    timestamp_count = sum(bool(parsed.timestamp) for parsed in parsed_lines)
    is_timed = bool(senders) or timestamp_count >= max(TURNS.min_timed_lines, TURNS.min_timed_fraction * len(lines))
    _TurnBuilder(builder, speakers, turn_kind, is_timed).add_lines(parsed_lines)
    return True


def _find_senders(lines: Sequence[ParsedLine]) -> set[str]:
    """In a chat with dates, a label after a date is a sender, however many lines the messages have."""
    labels = Counter(parsed.label for parsed in lines if is_dated(parsed.timestamp))
    senders = {label for label in labels if label and not is_callout(label) and is_display_name(label)}
    turn_count = sum(labels[sender] for sender in senders)
    is_frequent = turn_count >= TURNS.min_timed_fraction * len(lines) or turn_count > len(senders) > 1
    return senders if turn_count >= TURNS.min_timed_lines and 2 * turn_count > labels.total() and is_frequent else set()


def _find_list_speakers(items: Sequence[LabelledText]) -> set[str]:
    """Find the speakers of minutes that have a turn per list item. Unlike the terms of a glossary, they recur."""
    speakers = {label for label in find_speakers(items) if is_name_like(label)}
    turns = [item for item in items if item.label in speakers]
    is_speech = is_majority(is_closed(turn.text) for turn in turns)
    return speakers if is_speech and len(speakers) > 1 and len(turns) >= 2 * len(speakers) else set()


class _TurnBuilder:
    def __init__(self, builder: LayoutBuilder, speakers: set[str], turn_kind: str, is_timed: bool) -> None:
        self._builder, self._speakers, self._turn_kind, self._is_timed = builder, speakers, turn_kind, is_timed
        self._speaker: str | None = None
        self._is_in_turn = False
        self._previous_text = ""
        """The text of the last block, if a following line may extend it."""

    def add_lines(self, lines: Sequence[ParsedLine]) -> None:
        # Where most turns have a timestamp, a label without one is part of a message.
        needs_timestamp = self._is_timed and is_majority(p.timestamp for p in lines if p.label in self._speakers)
        for parsed in lines:
            line, timestamp, rest = parsed.line, parsed.timestamp, parsed.after_timestamp
            is_turn = parsed.label in self._speakers and line.kind == self._turn_kind
            is_turn = is_turn and bool(timestamp or not needs_timestamp)
            is_bare_clock = bool(timestamp and not rest.text and ":" in timestamp["start"])
            if timestamp and (is_turn or (self._is_timed and rest != line) or is_bare_clock):
                self._builder.blank_except(line._replace(text=timestamp[0]), parsed.label if rest == line else None)
                self._builder.add_cue(line.start, timestamp["start"], timestamp["end"])
            else:
                rest, timestamp = line, None
            if is_turn:
                speaker, body = normalize_speaker(parsed.label), parsed.body._replace(kind="paragraph")
                is_continuation = bool(timestamp) and speaker == self._speaker and body.text[:1].islower()
                self._speaker, self._is_in_turn = speaker, True
                self._add_speech(body, is_continuation=is_continuation and not is_dated(timestamp))
            elif rest.text and rest.kind != "paragraph":
                self._add_structure(rest)
            elif rest.text:
                self._add_unlabelled(rest, parsed.label, timestamp)

    def _add_structure(self, line: Line) -> None:
        """Add a heading, list item or row. In minutes, a list is part of a turn only if the turn introduces it."""
        introduces_list = not self._previous_text or self._previous_text.endswith((":", "："))
        is_nested = self._turn_kind == "item" and line.level > 1
        is_speech = self._is_timed or is_nested or (introduces_list and self._turn_kind != "item")
        if line.kind == "heading" or not is_speech:
            self._speaker, self._is_in_turn = None, False
        self._builder.add_speech(line, self._speaker)
        self._previous_text = ""

    def _add_unlabelled(self, line: Line, label: str | None, timestamp: Timestamp | None) -> None:
        if is_dated(timestamp):  # The chat program's own notice, such as who joined.
            self._builder.blank_line(line)
            self._previous_text = ""
        elif label and not (self._is_timed and self._is_in_turn) and (is_field(label) or is_callout(label)):
            self._builder.add_block("field" if is_field(label) else "paragraph", line)
            self._speaker, self._is_in_turn, self._previous_text = None, False, ""
        elif not self._is_in_turn or self._turn_kind == "item":
            self._builder.add_block("paragraph", line)
            self._speaker, self._is_in_turn, self._previous_text = None, False, ""
        else:
            if timestamp and is_closed(self._previous_text):
                self._speaker = None
            self._add_speech(line, is_continuation=bool(timestamp))

    def _add_speech(self, line: Line, *, is_continuation: bool) -> None:
        if NOTICE.fullmatch(line.text):
            self._builder.blank_line(line)
            self._previous_text = ""
            return
        if is_continuation and self._previous_text and not is_closed(self._previous_text):
            self._builder.extend_last_block(line)
        else:
            self._builder.add_block("turn", line, self._speaker)
        self._previous_text = line.text
