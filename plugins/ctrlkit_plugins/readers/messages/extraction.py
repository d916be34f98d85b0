"""Finds the messages in nested records, by the names in `fields`."""

import unicodedata
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import attrs

from ctrlkit_plugins.readers.config import MESSAGES
from ctrlkit_plugins.readers.messages import fields as names
from ctrlkit_plugins.readers.messages.fields import find_key, get_field, normalize_fields, normalize_key
from ctrlkit_plugins.readers.messages.times import Time, parse_time, split_range

_SENTENCE_MARKS = frozenset(".?!。？！")


@attrs.define
class Message:
    """A chat message, or an utterance or word of a recording. `fields` has the record's normalized fields."""

    text: str
    speaker: str | None
    start: Time | None
    end: Time | None
    fields: dict[str, Any]
    is_fragment: bool = False
    """Whether it may be part of a sentence."""
    is_declared: bool = False
    """Whether an enclosing field, such as `messages`, says that it belongs to a conversation."""
    has_chat_fields: bool = False
    """Whether the record has one of `CHAT_MARKERS`, even if it is empty."""


def extract_messages(node: Any, *, is_list_item: bool = False) -> list[Message]:
    """Return the messages in a JSON value or a list of rows, including those that have a speaker and no text."""
    if isinstance(node, list):
        return _concatenate_groups([extract_messages(child, is_list_item=True) for child in node])
    if not isinstance(node, Mapping):
        return []
    fields = normalize_fields(node)
    if any(isinstance(kind, str) and normalize_key(kind) in names.SYSTEM_KINDS for kind in map(fields.get, names.KIND)):
        return []
    alternatives = get_field(fields, names.ALTERNATIVES)
    if has_alternatives := isinstance(alternatives, list) and isinstance(alternatives[0], Mapping):
        del fields[find_key(fields, names.ALTERNATIVES) or ""]
        fields |= normalize_fields(alternatives[0])
    if _is_word_triples(fields.get("timestamps")):
        fields["words"] = [
            dict(zip(("word", "start", "end"), triple, strict=True)) for triple in fields.pop("timestamps")
        ]
    message = _build_message(fields, is_declared=has_alternatives)
    message.has_chat_fields = not names.CHAT_MARKERS.isdisjoint(normalize_key(str(key)) for key in node)
    # In a list, a text with neither a speaker nor a time is a document, and its `sentences` are annotations.
    is_document = is_list_item and not (message.speaker or message.start or has_alternatives)
    if message.text and (is_document or (message.speaker and message.start)):
        messages = [message]
    else:
        messages = _select_representation([[message], *_extract_children(message)])
        messages = messages or ([message] if message.speaker else [])
    return messages + extract_messages(get_field(fields, names.REPLY_LISTS))


def _is_word_triples(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, list) and len(item) == 3 for item in value)


def _build_message(fields: dict[str, Any], *, is_declared: bool) -> Message:
    text_key, text = next(((key, text) for key in names.TEXT if (text := _get_text(fields.get(key)))), ("", ""))
    start, end = _get_times(fields)
    # `from` is a start time beside `to`, and otherwise an author.
    speaker_keys = (key for key in names.SPEAKER if key in fields and not (key == "from" and end))
    speaker = next(filter(None, (get_person_name(fields[key]) for key in speaker_keys)), None)
    is_fragment = is_declared or text_key in names.WORD
    return Message(text, speaker, start, end, fields, is_fragment=is_fragment, is_declared=is_declared)


def _get_text(value: Any) -> str:
    """A text may be a string, an object with a body, or a list of strings and styled runs."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, Mapping):
        fields = normalize_fields(value)
        return "" if _is_message(fields) else _get_text(get_field(fields, names.TEXT))
    if isinstance(value, list):
        if any(isinstance(part, Mapping) and _is_message(normalize_fields(part)) for part in value):
            return ""
        return ("\n" if all(isinstance(part, str) for part in value) else "").join(map(_get_text, value))
    return str(value)


def _is_message(fields: Mapping[str, Any]) -> bool:
    return bool(find_key(fields, (*names.VOICE, *names.START, *names.INTERVAL, *names.PART_LISTS, "role", "name")))


def get_person_name(value: Any) -> str | None:
    if isinstance(value, Mapping):
        fields = normalize_fields(value)
        return next(filter(None, (get_person_name(fields.get(key)) for key in names.PERSON_NAME)), None)
    if isinstance(value, list):
        return get_person_name(value[0]) if len(value) == 1 else None
    return None if value is None else " ".join(str(value).split()) or None


def normalize_person_name(name: str | None) -> str:
    """Return a key that is equal for spellings that differ in case, Unicode form or a final full stop."""
    return unicodedata.normalize("NFKC", name or "").casefold().removesuffix(".")


def _get_times(fields: Mapping[str, Any]) -> tuple[Time | None, Time | None]:
    interval = split_range(get_field(fields, names.INTERVAL))
    if isinstance(interval, list) and len(interval) == 2:
        return parse_time("", interval[0]), parse_time("", interval[1])
    if "date" in fields and "time" in fields and (start := parse_time("", f"{fields['date']} {fields['time']}")):
        return start, None
    keys_with_values = fields.keys() if "to" in fields else fields.keys() - {"from"}
    start, end, duration = (
        next(filter(None, (parse_time(key, fields[key]) for key in keys if key in keys_with_values)), None)
        for keys in (names.START, names.END, names.DURATION)
    )
    if start and duration and not end and not start.is_date:
        end = Time(start.value + duration.value, start.has_unit)
    # Beside a date, a numeric `to` is a recipient.
    return start, None if start and end and start.is_date != end.is_date else end


def _extract_children(parent: Message) -> list[list[Message]]:
    """Return the messages under each field of `parent`. A record with a text is searched by known names only."""
    is_wrapper = not parent.text and not (parent.speaker and parent.start)
    representations = []
    for key, value in parent.fields.items():
        is_known = key in names.TURN_LISTS or key in names.PART_LISTS
        if not isinstance(value, list | Mapping) or key in names.IGNORED or key in names.REPLY_LISTS:
            continue
        if is_known or (is_wrapper and key not in names.SPEAKER):
            representations.append(children := extract_messages(value))
            if key in names.PART_LISTS and children and not children[0].start:
                children[0].start, children[0].end = parent.start, parent.end
            for child in children:
                child.is_declared |= is_known
                if key in names.PART_LISTS:
                    child.is_fragment = True
                    child.speaker = child.speaker or parent.speaker
    return representations


def _count_letters(messages: Sequence[Message]) -> int:
    return sum(map(str.isalnum, "".join(message.text for message in messages)))


def _select_representation(representations: list[list[Message]]) -> list[Message]:
    """Select the full text, its utterances or its words: by speakers, then punctuation, times and coarseness."""
    with_text = [messages for messages in representations if any(message.text for message in messages)]
    if not with_text:
        return list(chain.from_iterable(representations[1:]))
    min_letter_count = MESSAGES.min_coverage * max(map(_count_letters, with_text)) if len(with_text) > 1 else 0
    best = max(
        with_text,
        key=lambda messages: (
            not min_letter_count or _count_letters(messages) >= min_letter_count,
            any(message.speaker and (message.start or message.is_declared) for message in messages),
            any(not _SENTENCE_MARKS.isdisjoint(message.text) for message in messages),
            any(message.start for message in messages),
            -len(messages),
        ),
    )
    if not any(message.speaker for message in best):
        _assign_speakers(best, list(chain.from_iterable(representations)))
    return best


def _assign_speakers(messages: list[Message], siblings: list[Message]) -> None:
    """Label `messages` from a separate diarization: records with a speaker, a start time and no text."""
    turns = sorted(
        (turn.start.value, turn.speaker) for turn in siblings if turn.start and turn.speaker and not turn.text
    )
    starts = [start for start, _ in turns]
    for message in messages if turns else ():
        if message.start:
            message.speaker = turns[max(bisect_right(starts, message.start.value) - 1, 0)][1]


def _concatenate_groups(groups: list[list[Message]]) -> list[Message]:
    """Join `groups`, unless the last repeats all the others' words in order to add speakers to them."""
    earlier = list(chain.from_iterable(groups[:-1]))
    last = groups[-1] if groups else []
    is_repetition = (
        any(message.speaker and message.is_fragment for message in last)
        and not any(message.speaker for message in earlier)
        and len(last) > 1
        and _count_letters(last) >= MESSAGES.duplicate_coverage * _count_letters(earlier)
        and (not earlier or earlier[0].text.strip().casefold().startswith(last[0].text.strip().casefold()))
    )
    return last if is_repetition else earlier + last
