"""Patterns for timestamps, as transcripts and chats write them."""

import regex

from ctrlkit_plugins.readers.conversations.config import TURNS

Timestamp = regex.Match[str]
"""A match with the groups `start`, `end`, `date`, `arrow` and `bracket`."""

_ZONE = r"(?-i:Z\b| ?[+-]\d{4}| ?\(?(?:UTC|GMT|[A-Z]{1,2}[SD]T|[CEW]ET|MES?Z)\b(?:[+-]\d\d?(?::?\d\d)?)?\)?)"
CLOCK = (
    r"(?:(?:[上下]午|午[前後]|오[전후]) ?)?\d{1,3}:\d\d?(?::\d\d?)?(?:[.,:;]\d{1,3})?"
    rf"(?i: ?[ap]\.? ?m\b\.?| Uhr\b| ч\.)?{_ZONE}?"
)
_SECONDS = r"\d{1,6}(?:\.\d{1,3})? ?s\b|\d{1,6}\.\d{1,3}"
_NUMERIC_DATE = r"\d{1,4}[./-] ?(?:\d\d?|\p{L}{3})[./-] ?\d{1,4}\.?|\d{4}[年년] ?\d\d?[月월] ?\d\d?[日일]"
_NAMED_DATE = r"(?:\p{L}{3,10}\.? \d\d?(?:\p{L}{2})?|\d\d?\.? (?:de )?\p{L}{3,12}\.?(?: de)?),? \d{4}"
_DATE_SEPARATOR = r"(?:T|,? (?:\p{L}{1,4}\.? )?)"
_DATE_TIME = (
    rf"(?:{_NUMERIC_DATE}){_DATE_SEPARATOR}(?:{CLOCK}(?:[+-]\d\d:00)?|\d\d?\.\d\d(?:\.\d\d)?)"
    rf"|{CLOCK}, (?:{_NUMERIC_DATE})|{_NAMED_DATE}(?:{_DATE_SEPARATOR}{CLOCK})?"
)
_DURATION = (
    r"\d\d? \p{L}{4,9}(?: \d\d? \p{L}{4,9}){1,2}$|\d+ (?:hour|minute|second)s?(?:,? \d+ (?:minute|second)s?){0,2}"
)
_AGO = r"(?:\d+|an?) ?\p{L}{1,7}\.? ago|yesterday(?! at)|last (?:week|month)"
_RELATIVE_DAY = r"(?:today|yesterday) at |(?<=— )\p{L}+(?: \p{L}+){1,2} "
_START = rf"(?P<date>{_DATE_TIME})|(?:{_RELATIVE_DAY})?{CLOCK}|{_AGO}|{_DURATION}"
_ARROW = r" {0,2}(?P<arrow>-{0,2}>|→|[-–—]) {0,2}"
_SECONDS_RANGE = rf"(?P<start>{_SECONDS}){_ARROW}(?P<end>{_SECONDS})|(?P<start>\d+\.\d+s)(?=[\])])"
_TIMESTAMP = (
    r"(?:(?P<bracket>[\[(]) *)?"
    rf"(?:(?P<start>{_START})(?:{_ARROW}(?P<end>{CLOCK}))?|(?(bracket)|(?=[\d.]+s))(?:{_SECONDS_RANGE}))"
    r"(?(bracket) *[\])])"
)
_VERB = r"(?P<verb> (?:commented|added a comment|replied|wrote|posted|opened this issue)(?: on)?)?"
_NAME = r"(?P<name>[^\s\[\]:][^\[\]:]{0,99}?)"
_OFFSET = r"\d+(?:[:.]\d+(?:[:.,]\d+){0,2}s?|s)(?: [ap]m)?"
_OFFSET_RANGE = rf"(?P<start>{_OFFSET})(?:{_ARROW}(?P<end>{_OFFSET}))?"
_NAME_IN_BRACKETS = (
    rf"(?P<bracket>[\[(])(?:{_NAME}(?: *[,|@:–—-] *| +)\(?{_OFFSET_RANGE}\)?"
    rf"|{_OFFSET_RANGE}(?: *[,|–—-])? +{_NAME})[\])]"
)

LEADING = regex.compile(rf"(?i){_TIMESTAMP}(?:\s+[-–—|]|:)?(?:\s+|$)")
AFTER_NAME = regex.compile(
    rf"(?i)(?:{_NAME_IN_BRACKETS}|(?:\[|\*\*)?{_NAME}(?:\]|:?\*\*)?{_VERB}(?:\s*[-–—·•|,:])?\s+{_TIMESTAMP})"
    r"(?::| •)?(?:\*\*)?$"
)
"""A line that is only a name and a timestamp."""
TIMED_LABEL = regex.compile(
    rf"(?i)(?:{_NAME_IN_BRACKETS}:?|(?:\[{_NAME}\]:?|(?:\*\*)?{_NAME}(?:\*\*)?(?: [-–—|@])?) +{_TIMESTAMP}"
    r"(?::(?:\*\*)?|(?<=\]|(?:\] \(| \(0).{3,30}\)|^speaker[ _]\w{1,2} \S+)))(?:\s+|$)"
)
"""A name and a timestamp at the start of a line."""
NEAR_ZERO = regex.compile(r"0+[: .s]")
"""The first offset of a recording starts like this. The times of an agenda do not, and must stay in its text."""
_DIGIT = regex.compile(r"\d|ago|yesterday|last ", regex.I)


def match_timestamp(pattern: regex.Pattern[str], text: str) -> Timestamp | None:
    """Match one of this module's patterns, after a fast check that `text` can contain a timestamp."""
    return pattern.match(text) if _DIGIT.search(text, 0, TURNS.max_timestamp_offset) else None


def is_whole_line(timestamp: Timestamp) -> bool:
    return timestamp.end() == len(timestamp.string)


def parse_numbers(text: str) -> list[int]:
    return [int(number) for number in regex.findall(r"\d+", text)]
