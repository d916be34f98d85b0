"""The lines that start a quoted or forwarded e-mail. They are recognized by their structure, in any language."""

from collections.abc import Sequence
from typing import NamedTuple

import regex

from ctrlkit_plugins.readers.conversations import timestamps
from ctrlkit_plugins.readers.conversations.config import MAIL
from ctrlkit_plugins.readers.conversations.layout import Line
from ctrlkit_plugins.readers.conversations.speaker_labels import is_field, is_name_like, split_label

SENDER_LABELS = ("from", "von", "de", "da")
SUBJECT_LABELS = ("subject", "betreff", "objet", "asunto", "oggetto", "assunto")
DIVIDER = regex.compile(r"[-_=]{2,}[^-_]{0,40}[-_=]{2,}|Begin forwarded message:")
_EMAIL = r"[\w.+'-]{1,64}+@[\w-]{1,63}(?:\.[\w-]{1,63})+"
_ADDRESS = regex.compile(rf"\(?(?:< ?|\[mailto:)?(?P<address>{_EMAIL})(?: ?<mailto:[^<>]*>)?(?: ?[>\]])?\)?")
_YEAR = regex.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)|\d[./]\d\d?[./]\d\d(?!\d)")
_DATE_TIME = regex.compile(rf"\d.*(?:{timestamps.CLOCK}|\d\d?[.h]\d\d)|\d.*\d{{4}}")
_WROTE = regex.compile(r"\b(?:wrote|schrieb|a écrit|escribió|ha scritto|escreveu)\b")
_WEEKDAY_AND_MONTH = regex.compile(r"(?r)(?<!\S)(?:\p{L}+\.?, )?\p{L}+\.? (?=\d\d?,)|(?<!\S)\p{L}+\.?, ")


class MailHeader(NamedTuple):
    line_count: int
    name: str | None
    address: str | None
    date: str | None
    subject: Line | None = None


def parse_header_block(lines: Sequence[Line], *, follows_divider: bool) -> MailHeader | None:
    """Parse the `Label: value` lines at the start of `lines`, if they are an e-mail's headers."""
    fields: dict[str, Line] = {}
    line_count = 0
    for line in lines[: MAIL.max_header_lines]:
        label, value = split_label(line.text)
        previous = lines[line_count - 1]
        if label and len(label.split()) <= MAIL.max_label_words and label.casefold() not in fields:
            fields[label.casefold()] = Line(line.end - len(value), value)
        elif not (fields and not label and "@" in line.text and ("@" in previous.text or previous.text.endswith("<"))):
            break
        line_count += 1
    if len(fields) < 2:
        return None
    values = list(fields.values())
    date = next((value for value in values[1:] if _is_date(value.text)), None)
    sender = next((fields[label] for label in SENDER_LABELS if label in fields), None)
    has_known_labels = sender is not None and sum(map(is_field, fields)) > 1 and is_field(next(iter(fields)))
    sender = sender or values[0]
    name, address = _parse_mailbox(sender.text)
    is_mailbox = is_name_like(name) if name else bool(address)
    if not has_known_labels and not (date and len(fields) > 2 and is_mailbox and (address or follows_divider)):
        return None
    others = [value for value in values if value not in (sender, date) and "@" not in value.text]
    default_subject = others[-1] if others and not has_known_labels else None
    subject = next((fields[label] for label in SUBJECT_LABELS if label in fields), default_subject)
    return MailHeader(line_count, name, address, date and date.text, subject)


def parse_attribution(text: str, line_count: int, *, is_above_quote: bool) -> MailHeader | None:
    """Parse a line such as "On DATE, NAME <ADDRESS> wrote:", with the name before or after the date."""
    if len(text) > MAIL.max_attribution_characters or not text.endswith((":", "：")):
        return None
    address = _ADDRESS.search(text)
    masked = text.replace(address[0], "@" * len(address[0])) if address else text
    date = _DATE_TIME.search(masked) if _YEAR.search(masked) else None
    has_verb = _WROTE.search(text) is not None
    has_time = bool(date and ":" in date[0])
    has_mailbox = bool(address and (has_time or ("<" in address[0] and len(text[address.end() :].split()) <= 2)))
    if sum((has_mailbox, has_time or bool(date and has_verb), is_above_quote, has_verb)) < 2 or not (address or date):
        return None
    date_start, date_end = date.span() if date else (len(text), len(text))
    if date and (prefix := _WEEKDAY_AND_MONTH.match(text, 0, date_start)):
        date_start = prefix.start()
    if address:
        is_after_date = address.start() >= date_end
        words = text[date_end if is_after_date else 0 : address.start()].strip(" ,").split()
        # Lower-case words before a name are the verb, unless the name itself is in lower case.
        name = _trim_name(words) or (" ".join(words[is_after_date and text[date_end] != "," :]) or None)
    else:
        after_date = _WROTE.sub("", text[date_end:]).strip(" ,:：")
        name = _trim_name(after_date.split())
        if has_verb and not name:
            name = after_date or _trim_name(text[:date_start].split())
    if not name and not address:
        return None
    return MailHeader(
        line_count,
        name and name.strip("\"' ,"),
        address["address"] if address else None,
        text[date_start:date_end] if date else None,
    )


def _is_date(text: str) -> bool:
    return len(text.split()) <= MAIL.max_date_words and "@" not in text and bool(_YEAR.search(text))


def _parse_mailbox(text: str) -> tuple[str | None, str | None]:
    address = _ADDRESS.search(text)
    return text[: address.start() if address else None].strip("\"'*< ") or None, address["address"] if address else None


def _trim_name(words: Sequence[str]) -> str | None:
    """Get the last run of capitalized words, with any short lower-case particles between them."""
    name: list[str] = []
    for word in reversed(words):
        if not word.islower() or (name and len(word) <= MAIL.max_particle_characters):
            name.insert(0, word)
        elif name:
            break
    while name and name[0].islower():
        del name[0]
    return " ".join(name) or None
