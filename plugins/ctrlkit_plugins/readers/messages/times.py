"""Time values: offsets into a recording, and dates."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ctrlkit_plugins.readers.clock_times import MILLISECONDS_PER_SECOND, parse_clock_time
from ctrlkit_plugins.readers.config import MESSAGES

TICKS_PER_SECOND = 10**7
MIN_EPOCH_SECONDS, MAX_EPOCH_SECONDS = 5e8, 5e9
_MILLISECOND_KEY = re.compile(r"(?:ms|millis|milliseconds)$")
_OFFSET_KEY = re.compile(r"offset|duration")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?")
_CLOCK = re.compile(r"\d+(?::\d\d?){1,2}(?:[.,]\d+)?")
_CLOCK_RANGE = re.compile(rf"[\[( ]*({_CLOCK.pattern}) *(?:-->|[-–]) *({_CLOCK.pattern})[\]) ]*")
_FRAME_COUNT = re.compile(r"(?<=^\d\d[:;]\d\d[:;]\d\d)[:;]\d\d$")
_DURATION = re.compile(r"(?i)(?:PT)?(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?) ?S)?")
_TIME_OF_DAY = re.compile(r"\d:\d\d")
_DEFAULT_DATE = datetime(2000, 1, 1)


class Time(NamedTuple):
    """`value` is in seconds if `has_unit`. `label` is the time as displayed, for a date or a clock reading."""

    value: float
    has_unit: bool = True
    is_date: bool = False
    label: str = ""
    is_sortable: bool = True
    """False for a date whose day and month may be swapped."""


def parse_time(key: str, value: Any) -> Time | None:
    """Parse the `value` of the field with the normalized name `key`. Return None if it is not a time."""
    if isinstance(value, Mapping):
        if wrapped := value.keys() & {"relative", "$date"}:
            return parse_time(key, value[min(wrapped)])
        if value.keys() - {"seconds", "nanos"}:
            return None
        whole, nanoseconds = (parse_time("", value.get(name, 0)) for name in ("seconds", "nanos"))
        return Time(whole.value + nanoseconds.value / 1e9) if whole and nanoseconds else None
    if isinstance(value, list) or not 0 < len(text := str(value).strip("[]() ")) <= MESSAGES.max_time_characters:
        return None
    if _NUMBER.fullmatch(text):
        return _parse_number(key, float(text.replace(",", ".")))
    if _CLOCK.fullmatch(clock_text := _FRAME_COUNT.sub("", text).replace(";", ":")):
        return Time(parse_clock_time(clock_text), label=text)
    if (match := _DURATION.fullmatch(text)) and any(match.groups()):
        return Time(parse_clock_time(":".join(match.groups("0"))))
    return _parse_date(text)


def split_range(value: Any) -> Any:
    """Convert "0:05 - 0:09" or an object with `from` and `to` to a list of two. Return any other value as it is."""
    if isinstance(value, Mapping) and "from" in value:
        return [value["from"], value.get("to")]
    return list(match.groups()) if isinstance(value, str) and (match := _CLOCK_RANGE.fullmatch(value)) else value


def _parse_number(key: str, number: float) -> Time:
    for scale in () if _OFFSET_KEY.search(key) else (1, MILLISECONDS_PER_SECOND, MILLISECONDS_PER_SECOND**2):
        if MIN_EPOCH_SECONDS <= number / scale < MAX_EPOCH_SECONDS:
            return _convert_datetime(datetime.fromtimestamp(number / scale, UTC))
    if key.endswith("ticks"):
        return Time(number / TICKS_PER_SECOND)
    return Time(number / MILLISECONDS_PER_SECOND) if _MILLISECOND_KEY.search(key) else Time(number, has_unit=False)


def _parse_date(text: str) -> Time | None:
    """A date without a time of day is not the time of a message."""
    if not _TIME_OF_DAY.search(text):
        return None
    try:
        return _convert_datetime(datetime.fromisoformat(text))
    except ValueError:
        from dateutil import parser

    try:
        parsed = parser.parse(text, default=_DEFAULT_DATE, fuzzy=True, ignoretz=True, dayfirst="." in text[:3])
    except (ValueError, OverflowError):
        return None
    return _convert_datetime(parsed)._replace(label=text, is_sortable=False)


def _convert_datetime(date_time: datetime) -> Time:
    timestamp = date_time.replace(tzinfo=date_time.tzinfo or UTC).timestamp()
    return Time(timestamp, is_date=True, label=date_time.replace(tzinfo=None).isoformat(" ", "seconds"))
