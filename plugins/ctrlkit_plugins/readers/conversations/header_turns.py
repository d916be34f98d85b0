"""Turns with a header line that has the speaker and time, as from Teams, Otter, Zoom, Slack and comment threads."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import regex

from ctrlkit.toolkit import is_closed
from ctrlkit_plugins.readers.conversations import timestamps
from ctrlkit_plugins.readers.conversations.boilerplate import NOTICE, classify_preamble
from ctrlkit_plugins.readers.conversations.config import TURNS
from ctrlkit_plugins.readers.conversations.inline_turns import is_dated, parse_line
from ctrlkit_plugins.readers.conversations.layout import LayoutBuilder, Line
from ctrlkit_plugins.readers.conversations.speaker_labels import (
    is_display_name,
    is_field,
    is_name_like,
    normalize_speaker,
)
from ctrlkit_plugins.readers.conversations.timestamps import Timestamp, match_timestamp

EMBED_MARKER = "{Embed}"
"""In a Discord export, the rest of the message is a link preview, which the sender did not write."""
_ABBREVIATED_NAME = regex.compile(r"(?:\p{Lu}\S* )+\p{Lu}\p{Ll}{0,2}\.")
_SPOKEN_DURATION = regex.compile(r"(?: \d+ \p{L}+){1,3}")


class Header(NamedTuple):
    first_index: int
    last_index: int
    name: str | None
    timestamp: Timestamp


def parse_turns(lines: Sequence[Line], builder: LayoutBuilder) -> bool:
    """Add the turns of `lines` to `builder`. Return False, and add nothing, if they do not have this layout."""
    texts = [
        line.text if len(line.text) <= TURNS.max_header_characters and line.kind in ("paragraph", "heading") else ""
        for line in lines
    ]
    leading_timestamps = {
        index: match for index, line in enumerate(lines) if (match := match_timestamp(timestamps.LEADING, line.text))
    }
    bare_timestamps = {
        index: match for index, match in leading_timestamps.items() if texts[index] and timestamps.is_whole_line(match)
    }
    for candidates in (
        _find_two_line_headers(texts, bare_timestamps, -1),
        _find_two_line_headers(texts, bare_timestamps, +1),
        _find_one_line_headers(texts, leading_timestamps),
    ):
        headers = _filter_headers(list(candidates))
        if _is_conversation(headers, lines, len(leading_timestamps)):
            _add_turns(builder, lines, headers)
            return True
    return False


def _parse_name(text: str) -> str | None:
    name = text.strip("* ").removesuffix(":")
    return name if is_display_name(name) and ":" not in name and not is_field(name) else None


def _find_two_line_headers(
    texts: Sequence[str], bare_timestamps: Mapping[int, Timestamp], step: int
) -> Iterator[Header]:
    """Find headers whose name is `step` lines from a line that has only a timestamp."""
    for index, timestamp in bare_timestamps.items():
        name_index = index + step
        # The line on the name's other side is speech, unless this "name" is itself the whole message.
        may_be_name = (
            0 <= name_index < len(texts)
            and name_index not in bare_timestamps
            and name_index + step not in bare_timestamps
        )
        if may_be_name and (name := _parse_name(texts[name_index])):
            yield Header(min(index, name_index), max(index, name_index), name, timestamp)
        else:
            yield Header(index, index, None, timestamp)


def _find_one_line_headers(texts: Sequence[str], leading_timestamps: Mapping[int, Timestamp]) -> Iterator[Header]:
    for index, text in enumerate(texts):
        match = leading_timestamps.get(index) if text else None
        if match and timestamps.is_whole_line(match):
            yield Header(index, index, None, match)
        elif match and (text.endswith(":") or ": " not in text):
            parsed = parse_line(Line(0, text))
            if name := parsed.label if parsed.label and not parsed.body.text else _parse_name(text[match.end() :]):
                yield Header(index, index, name, match)
        elif (
            not match
            and (match := match_timestamp(timestamps.AFTER_NAME, text))
            and (name := _parse_name(match["name"]))
        ):
            yield Header(index, index, name, match)


def _filter_headers(headers: Sequence[Header]) -> list[Header]:
    """Drop the candidates that are speech or metadata, by comparison with the headers of recurring speakers."""
    counts = Counter(header.name for header in headers)
    headers = [header for header in headers if not header.name or _is_speaker(header, counts[header.name])]
    formats = {_get_format(header) for header in headers if header.name and counts[header.name] > 1}
    headers = [header for header in headers if not formats or _get_format(header) in formats]
    # A title may be followed by the recording's date or duration.
    while len(headers) > 1 and (not headers[0].name or (counts[headers[0].name] == 1 and _is_title(*headers[:2]))):
        del headers[0]
    return headers


def _is_speaker(header: Header, turn_count: int) -> bool:
    """A name in lower case, or one that ends with a period as "Ann R." does, is speech unless it recurs."""
    name = header.name or ""
    is_confirmed = turn_count > 1 or _has_bracketed_date(header)
    if is_closed(name):
        return is_confirmed and (_ABBREVIATED_NAME.fullmatch(name) is not None or _is_handle(name))
    return is_confirmed or is_name_like(name)


def _has_bracketed_date(header: Header) -> bool:
    return is_dated(header.timestamp) and bool(header.timestamp["bracket"])


def _is_handle(name: str) -> bool:
    """Whether `name` is one token that is no plain word, such as "idris.k" or "mona77"."""
    return " " not in name and not name.rstrip(".!?").replace("'", "").replace("-", "").isalpha()


def _get_format(header: Header) -> tuple[bool, bool]:
    """Whether the timestamp has a date in brackets, and whether it is a duration. Both are fixed within an export."""
    timestamp = header.timestamp
    is_duration = _SPOKEN_DURATION.fullmatch(f" {timestamp['start']}") is not None
    return bool(timestamp["date"] and timestamp["bracket"]), is_duration


def _is_title(header: Header, following: Header) -> bool:
    """Whether the recording's offsets start at `following`, so that the timestamp of `header` is not one of them."""
    start, next_start = header.timestamp["start"], following.timestamp["start"]
    return bool(timestamps.NEAR_ZERO.match(next_start)) and not timestamps.NEAR_ZERO.match(start)


def _is_conversation(headers: Sequence[Header], lines: Sequence[Line], timed_line_count: int) -> bool:
    names = Counter(header.name for header in headers if header.name)
    if names.total() < 2:
        return False
    has_dialogue = sum(count > 1 for count in names.values()) > 1
    # Only a timestamp without text beside it can be the header of an unnamed turn.
    may_omit_names = has_dialogue and timed_line_count <= len(headers)
    is_from_zero = any(timestamps.NEAR_ZERO.match(header.timestamp["start"]) for header in headers if header.name)
    if names.total() < TURNS.min_named_fraction * max(len(headers), timed_line_count) / (2 if may_omit_names else 1):
        return False
    if headers[0].first_index > max(TURNS.max_preamble_lines, len(lines) / 2) and not (has_dialogue and is_from_zero):
        return False
    if not (has_dialogue or is_from_zero) and all(map(_is_agenda_item, headers)):
        return False
    body_count = sum(following.first_index > header.last_index + 1 for header, following in pairwise(headers))
    has_verb = any(header.timestamp.groupdict().get("verb") for header in headers)
    is_export = all(map(_has_bracketed_date, headers)) and (
        lines[0].text.startswith("Guild:") or any(_is_handle(name) or name.islower() for name in names)
    )
    # Chapter lists also start at zero, but there the timestamp comes first.
    is_name_first = all(header.timestamp.re is timestamps.AFTER_NAME for header in headers if header.name)
    max_speakers = TURNS.max_single_turn_speakers if is_name_first else TURNS.max_time_first_speakers
    is_short = is_from_zero and len(names) <= max_speakers
    return 2 * body_count >= len(headers) - 1 and (has_verb or is_export or is_short or max(names.values()) > 1)


def _is_agenda_item(header: Header) -> bool:
    """Whether the header is a time of day without seconds, followed by a title on the same line."""
    timestamp = header.timestamp
    is_time_first = timestamp.re is timestamps.LEADING and not timestamps.is_whole_line(timestamp)
    return is_time_first and not timestamp["bracket"] and len(timestamps.parse_numbers(timestamp["start"])) == 2


def _add_turns(builder: LayoutBuilder, lines: Sequence[Line], headers: Sequence[Header]) -> None:
    for line in lines[: headers[0].first_index]:
        if NOTICE.fullmatch(line.text):
            builder.blank_line(line)
        else:
            builder.add_block(classify_preamble(line), line)
    is_recording = bool(timestamps.NEAR_ZERO.match(headers[0].timestamp["start"]))
    name = None
    for header, following in zip(headers, [*headers[1:], None], strict=True):
        # Chats omit a repeated name. In a recording, a timestamp without brackets or a name is an unknown speaker's.
        name = header.name or (None if is_recording and not header.timestamp["bracket"] else name)
        builder.add_cue(lines[header.first_index].start, header.timestamp["start"], header.timestamp["end"])
        for line in lines[header.first_index : header.last_index + 1]:
            builder.blank_except(line, header.name)
        speaker = normalize_speaker(name)
        for line in lines[header.last_index + 1 : following.first_index if following else None]:
            if line.text == EMBED_MARKER:
                builder.blank_line(line)
                speaker = None
            elif NOTICE.fullmatch(line.text) or _is_duplicate_header(line.text, header, following):
                builder.blank_line(line)
            else:
                builder.add_speech(line, None if line.text.startswith(">") else speaker)


def _is_duplicate_header(text: str, header: Header, following: Header | None) -> bool:
    """Text copied from Teams has each header twice, and the next speaker's name or initials from the avatar."""
    next_name = (following and following.name) or ""
    initials = "".join(part[0] for part in next_name.split())
    if text == next_name or (len(initials) > 1 and text == initials):
        return True
    return bool(header.name and text.startswith(header.name) and _SPOKEN_DURATION.fullmatch(text, len(header.name)))
