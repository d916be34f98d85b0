"""Builds records with turns and times from messages."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import attrs
import regex

from ctrlkit import Record
from ctrlkit_plugins.readers.clock_times import format_clock_time
from ctrlkit_plugins.readers.config import MESSAGES
from ctrlkit_plugins.readers.conversations.speaker_labels import normalize_speaker
from ctrlkit_plugins.readers.messages import fields as names
from ctrlkit_plugins.readers.messages.detection import infer_units_per_second
from ctrlkit_plugins.readers.messages.extraction import Message, get_person_name, normalize_person_name
from ctrlkit_plugins.readers.messages.fields import get_field, normalize_fields
from ctrlkit_plugins.readers.messages.markup import render_text, repair_escaped_utf8
from ctrlkit_plugins.readers.outline import Outline, Utterance

_CLOSING_PUNCTUATION = regex.compile(r"[\p{Terminal_Punctuation}\p{Pe}\p{Pf}%…]+")
_OPENING_PUNCTUATION = regex.compile(r"[\p{Ps}\p{Pi}¿¡]+")
_UNSPACED_SCRIPT = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}ー。、，？！]{2}")


def build_records(name: str, messages: Sequence[Message], container: Any = None) -> Iterator[Record]:
    """Yield a record for each conversation id in `messages`.

    Args:
        name: Id of the record. A conversation id is appended to it if there are several.
        messages: Messages in file order.
        container: The JSON object around the messages, which may list the speakers' names.
    """
    groups: dict[str, list[Message]] = {}
    for message in messages:
        groups.setdefault(_get_conversation_id(message), []).append(message)
    # An id that most messages lack, or that no two share, describes attachments, not conversations.
    if 2 * len(groups.get("", ())) > len(messages) or len(groups) in (1, len(messages)):
        groups = {"": list(messages)}
    names_by_id = _collect_names(messages, container)
    for conversation_id, group in groups.items():
        yield _build_record(f"{name}:{conversation_id}" if conversation_id else name, group, names_by_id)


def _get_conversation_id(message: Message) -> str:
    is_chat = message.start and message.start.is_date
    value = get_field(message.fields, names.CONVERSATION_ID) or (message.fields.get("channel") if is_chat else None)
    return get_person_name(value) or ""


def _collect_names(messages: Sequence[Message], container: Any) -> dict[str, str]:
    """Map user ids to names, from the messages' authors and from lists of users."""
    names_by_id: dict[str, str] = {}
    field_mappings = [message.fields for message in messages]
    for fields in [*field_mappings, normalize_fields(container)] if isinstance(container, Mapping) else field_mappings:
        people = [fields.get("author")]
        for key in names.PERSON_LISTS:
            if isinstance(entries := fields.get(key), list):
                people += entries
            elif isinstance(entries, Mapping):
                names_by_id |= {key: name for key, entry in entries.items() if (name := get_person_name(entry))}
        for person in people:
            if isinstance(person, Mapping) and (name := get_person_name(person)):
                names_by_id[str(get_field(normalize_fields(person), names.PERSON_ID))] = name
    for message in messages:
        user_id = message.fields.get("user", message.fields.get("authorid"))
        if isinstance(user_id, str) and message.speaker and message.speaker != user_id:
            names_by_id[user_id] = message.speaker
    return names_by_id


def _build_record(record_id: str, messages: Sequence[Message], names_by_id: Mapping[str, str]) -> Record:
    channels = {str(get_field(message.fields, names.AUDIO_CHANNEL)) for message in messages} - {"None"}
    is_multichannel = len(channels) > 1
    messages = _sort_messages(_join_fragments(messages), is_multichannel=is_multichannel)
    scale = infer_units_per_second(messages)
    outline, times = Outline(), ("", "")
    spellings: dict[str, str] = {}
    for message in messages:
        channel = get_person_name(get_field(message.fields, names.AUDIO_CHANNEL)) if is_multichannel else None
        label = message.speaker or channel or ""
        speaker = _format_speaker(names_by_id.get(label) or spellings.setdefault(normalize_person_name(label), label))
        times = _format_times(message, scale) or times
        is_dated = message.start and message.start.is_date
        if message.is_fragment or message.end or not (speaker or is_dated):
            outline.add_utterance(Utterance(message.text, speaker, times))
            continue
        # A chat message ends its sentence, with or without punctuation.
        body = get_field(message.fields, names.TEXT)
        is_html = isinstance(body, Mapping) and normalize_fields(body).get("contenttype") == "html"
        for line in render_text(message.text, names_by_id, is_html=is_html).splitlines():
            outline.add_utterance(Utterance(line, speaker, times, starts_turn=True))
    record = outline.build_record(record_id)
    return record if any(message.start for message in messages) else attrs.evolve(record, cues=())


def _join_fragments(messages: Sequence[Message]) -> list[Message]:
    """Drop empty messages, and attach the tokens that take no space before them to the previous token."""
    # Where words start with a space, a fragment without one continues a word.
    fragments = [message.text for message in messages if message.is_fragment and message.text.strip()]
    has_subwords = MESSAGES.min_spaced_fraction * len(fragments) < sum(text.startswith(" ") for text in fragments)
    joined: list[Message] = []
    for message in messages:
        if not (text := message.text.strip()):
            continue
        previous = joined[-1] if joined else None
        is_subword = has_subwords and previous and previous.speaker == message.speaker and message.text == text
        is_word_part = is_subword and " " not in text
        if previous and (message.is_fragment or message.end) and (is_word_part or _is_attached(previous, message)):
            previous.text += text
            previous.end = message.end or previous.end
        else:
            joined.append(attrs.evolve(message, text=text))
    return joined


def _is_attached(previous: Message, message: Message) -> bool:
    text = message.text.strip()
    if _CLOSING_PUNCTUATION.fullmatch(text):
        return True
    # A sentence-final mark ends the joining, so that each sentence keeps its own start time.
    is_unspaced = _UNSPACED_SCRIPT.fullmatch(previous.text[-1] + text[0]) and previous.text[-1] not in "。？！"
    return previous.speaker == message.speaker and bool(is_unspaced or _OPENING_PUNCTUATION.fullmatch(previous.text))


def _sort_messages(messages: list[Message], *, is_multichannel: bool) -> list[Message]:
    """Sort oldest first. Offsets may restart and day-first dates may be misread, so those are at most reversed."""
    starts = [message.start for message in messages if message.start]
    if sum((later.value > start.value) - (later.value < start.value) for start, later in pairwise(starts)) < 0:
        messages = messages[::-1]
    if len(starts) == len(messages) and (is_multichannel or all(time.is_date and time.is_sortable for time in starts)):
        return sorted(messages, key=lambda message: message.start.value if message.start else 0)
    return messages


def _format_speaker(label: str) -> str | None:
    if label in names.UNKNOWN_SPEAKERS:
        return None
    is_index = label.isascii() and (len(label) == 1 or label.isdecimal())
    return normalize_speaker(f"Speaker {label}" if is_index else repair_escaped_utf8(label))


def _format_times(message: Message, units_per_second: int) -> tuple[str, str] | None:
    if not message.start:
        return None
    start, end = (
        time.label
        if time.is_date or (time.label and not message.end)
        else format_clock_time(time.value / (1 if time.has_unit else units_per_second))
        for time in (message.start, message.end or message.start)
    )
    return start, end
