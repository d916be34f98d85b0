"""Decides whether records are the messages of a conversation, or each a document."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from ctrlkit_plugins.readers.clock_times import MILLISECONDS_PER_SECOND
from ctrlkit_plugins.readers.config import MESSAGES
from ctrlkit_plugins.readers.messages import fields as names
from ctrlkit_plugins.readers.messages.extraction import Message, normalize_person_name
from ctrlkit_plugins.readers.messages.fields import find_key
from ctrlkit_plugins.readers.messages.times import TICKS_PER_SECOND
from ctrlkit_plugins.text.counting import is_majority

_KNOWN_FIELDS = names.SEGMENT_DETAILS.union(
    names.TEXT, names.START, names.END, names.DURATION, names.AUDIO_CHANNEL, names.CONVERSATION_ID
)


def is_conversation(all_messages: Sequence[Message]) -> bool:
    if not (messages := [message for message in all_messages if message.text.strip()]):
        return False
    has_speakers = is_majority(message.speaker for message in messages)
    has_offsets = any(message.start and not message.start.is_date for message in messages)
    is_transcript = has_offsets and _has_field(messages, names.VOICE)
    if _has_field(messages, names.REQUEST_MARKERS) and not is_transcript:
        return False
    if any(message.is_declared for message in messages):
        return has_speakers or has_offsets or any(message.is_fragment for message in messages)
    if has_speakers:
        return _is_dialogue(messages)
    return has_offsets and _is_recording(messages)


def _has_field(messages: Sequence[Message], keys: tuple[str, ...]) -> bool:
    return is_majority(find_key(message.fields, keys) for message in messages)


def _is_dialogue(messages: Sequence[Message]) -> bool:
    """Whether rows with speakers are a dialogue. The authors of articles and tickets rarely recur within minutes."""
    has_voices = _has_field(messages, names.VOICE)
    if has_voices and is_majority(f"{message.speaker}:" in message.text for message in messages):
        return False  # Each row is a transcript, and its `speaker` is a target.
    starts = [message.start for message in messages if message.start]
    has_chat_fields = any(message.has_chat_fields for message in messages)
    if starts and (has_voices or has_chat_fields):
        return True
    if len(messages) < 2 or median(len(message.text) for message in messages) > MESSAGES.max_characters:
        return False
    speaker_count = len({normalize_person_name(message.speaker) for message in messages})
    has_recurring_speakers = speaker_count <= MESSAGES.max_speaker_ratio * len(messages)
    if len(starts) < 2:
        has_roles = all("role" in message.fields for message in messages)
        return (has_voices or has_chat_fields or has_roles) and has_recurring_speakers and speaker_count > 1
    has_chat_text = _has_field(messages, names.CHAT_TEXT)
    if not starts[0].is_date:
        return has_recurring_speakers or has_chat_text or _is_recording(messages)
    gaps = [later - earlier for earlier, later in pairwise(sorted(start.value for start in starts))]
    return (has_recurring_speakers or has_chat_text) and median(gaps) <= MESSAGES.max_gap_seconds


def _is_recording(messages: Sequence[Message]) -> bool:
    """Whether rows with offsets are segments: short, consecutive and without other data, unlike shifts or bookings."""
    scale = infer_units_per_second(messages)
    intervals = [
        (message.start.value / scale, (message.end or message.start).value / scale)
        for message in messages
        if message.start
    ]
    if median(end - start for start, end in intervals) > MESSAGES.max_segment_seconds:
        return False
    steps = [(next_start - start, end - start) for (start, end), (next_start, _) in pairwise(intervals)]
    if is_majority(step <= duration / 2 or step > MESSAGES.max_segment_seconds + duration for step, duration in steps):
        return False
    has_ends = any(message.end for message in messages)
    has_fractions = scale > 1 or any(start % 1 or end % 1 for start, end in intervals)
    has_clock = any(message.start and message.start.label.lstrip("0").startswith(":") for message in messages)
    if has_clock or (has_ends and has_fractions):
        return True
    has_other_data = any(
        key not in _KNOWN_FIELDS and isinstance(value, str) and any(map(str.isalpha, value))
        for message in messages
        for key, value in message.fields.items()
    )
    return not has_other_data and (has_ends or (bool(steps) and "id" not in messages[0].fields))


def infer_units_per_second(messages: Sequence[Message]) -> int:
    """Infer the unit of bare numbers from the speech rate: seconds, milliseconds or 100-nanosecond ticks."""
    timed = [(message, message.start) for message in messages if message.start and not message.start.has_unit]
    next_starts = [start for _, start in timed[1:]]
    rates = [
        abs(end.value - start.value) / max(1, len(message.text.split()), len(message.text.encode()) // 6)
        for (message, start), next_start in zip(timed, [*next_starts, None], strict=False)
        if (end := message.end or next_start) and any(map(str.isalnum, message.text))
    ]
    rate = median(rates) if rates else 0
    return next(
        (scale for scale in (1, MILLISECONDS_PER_SECOND) if rate <= MESSAGES.max_seconds_per_word * scale),
        TICKS_PER_SECOND,
    )
