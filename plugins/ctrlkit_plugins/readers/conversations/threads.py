"""A thread of e-mails, as it is quoted below a reply or pasted from a mail program."""

from collections.abc import Sequence
from datetime import datetime

import attrs
import regex

from ctrlkit.toolkit import Cue, is_closed
from ctrlkit_plugins.readers.conversations.config import MAIL
from ctrlkit_plugins.readers.conversations.layout import LayoutBuilder, Line
from ctrlkit_plugins.readers.conversations.mail_headers import (
    DIVIDER,
    MailHeader,
    parse_attribution,
    parse_header_block,
)
from ctrlkit_plugins.readers.conversations.speaker_labels import is_field, split_label

_QUOTE_PREFIX = regex.compile(r"(?:> *)*")
_LIST_MARKER = regex.compile(r"(?:[-*•]|\d\d?\))\s")
_NO_HEADER = MailHeader(0, None, None, None)


@attrs.define(eq=False)
class Mail:
    header: MailHeader = _NO_HEADER
    is_quoted: bool = False
    header_lines: Sequence[Line] = ()
    lines: list[Line] = attrs.Factory(list)
    is_in_signature: bool = False


def parse_turns(lines: Sequence[Line], builder: LayoutBuilder) -> bool:
    """Add the turns of `lines` to `builder`. Return False, and add nothing, if they do not have this layout."""
    mails, removed_lines = _split_mails(lines, builder)
    senders = _resolve_senders(mails)
    nonempty_mails = [mail for mail in mails if mail.lines]
    if len(nonempty_mails) < 2 or not any(senders[mail] for mail in mails[1:]):
        return False
    for line in removed_lines:
        builder.blank_line(line)
    if subject := next((mail.header.subject for mail in mails if mail.header.subject), None):
        builder.add_block("heading", subject)
    for mail in mails:
        for line in mail.header_lines:
            builder.blank_except(line, subject.text if subject and line.end == subject.end else mail.header.name)
    for mail in _sort_oldest_first(nonempty_mails):
        _add_body(builder, mail.lines, senders[mail])
    dates = sorted((line.start, mail.header.date or "") for mail in nonempty_mails for line in mail.lines)
    builder.cues = [Cue(start, date, date) for start, date in dates]
    return True


def count_header_lines(lines: Sequence[Line], builder: LayoutBuilder) -> int:
    """Count the header lines at the start of a single e-mail."""
    header = _parse_header_block(lines, 0, builder)
    return header.line_count if header else 0


def _split_mails(lines: Sequence[Line], builder: LayoutBuilder) -> tuple[list[Mail], list[Line]]:
    """Split `lines` into messages, and the text that is part of none. Each quote depth has its own current message."""
    unquoted = [line.remove_prefix(_QUOTE_PREFIX.match(line.text)) for line in lines]
    prefixes = [
        Line(line.start, line.text[: rest.start - line.start]) for line, rest in zip(lines, unquoted, strict=True)
    ]
    depths = [prefix.text.count(">") for prefix, rest in zip(prefixes, unquoted, strict=True) if rest.text]
    unquoted = [line for line in unquoted if line.text]
    mails, removed_lines, index = [Mail()], [prefix for prefix in prefixes if prefix.text], 0
    mails_by_depth = {0: mails[0]}
    while index < len(unquoted):
        line, depth = unquoted[index], depths[index]
        header = _parse_header_block(unquoted, index, builder) or _parse_attribution(unquoted, depths, index, builder)
        if header:
            end = index + header.line_count
            body_depth = max(depths[index : end + 1]) if header.subject is None else depth
            is_quoted = body_depth > 0 or unquoted[end - 1].text.endswith(":")
            mails.append(Mail(header, is_quoted, unquoted[index:end]))
            mails_by_depth[body_depth], index = mails[-1], end
            continue
        if depth not in mails_by_depth:
            mails.append(Mail(is_quoted=True))
            mails_by_depth[depth] = mails[-1]
        mail = mails_by_depth[depth]
        mail.is_in_signature |= line.text == "--"
        (removed_lines if mail.is_in_signature or DIVIDER.fullmatch(line.text) else mail.lines).append(line)
        index += 1
    return mails, removed_lines


def _parse_header_block(lines: Sequence[Line], index: int, builder: LayoutBuilder) -> MailHeader | None:
    if index >= len(lines) or not (label := split_label(lines[index].text).label):
        return None
    follows_divider = index > 0 and DIVIDER.fullmatch(lines[index - 1].text) is not None
    if not (follows_divider or is_field(label) or "@" in lines[index].text):
        return None
    # A blank line ends the headers, unless every line is followed by one, as in text from HTML.
    end, max_end = index + 1, min(len(lines), index + MAIL.max_header_lines)
    while end < max_end and builder.is_next_line(lines[end - 1], lines[end]):
        end += 1
    return parse_header_block(lines[index : end if end > index + 1 else max_end], follows_divider=follows_divider)


def _parse_attribution(
    lines: Sequence[Line], depths: Sequence[int], index: int, builder: LayoutBuilder
) -> MailHeader | None:
    """Parse the attribution that starts at `index`. It may be wrapped, unless a later line is one by itself."""
    for end in range(index + 1, min(index + MAIL.max_attribution_lines, len(lines) - 1) + 1):
        if end > index + 1 and not builder.is_next_line(lines[end - 2], lines[end - 1]):
            break
        if end > index + 1 and "@" not in lines[end - 2].text and not _is_full_width(lines[end - 2]):
            break
        if lines[end - 1].text.endswith((":", "：")):
            text = " ".join(line.text for line in lines[index:end])
            header = parse_attribution(text, end - index, is_above_quote=depths[end] > depths[index])
            is_dated_later = header and header.date and header.date[:6] not in lines[index].text
            return None if is_dated_later and _parse_attribution(lines, depths, index + 1, builder) else header
    return None


def _is_full_width(line: Line) -> bool:
    return len(line.text) >= MAIL.min_unclosed_characters and not is_closed(line.text)


def _resolve_senders(mails: Sequence[Mail]) -> dict[Mail, str | None]:
    """Give each person one name, though headers may have "Ann Lee", "Lee, Ann" or only the address."""
    names: dict[object, str] = {}
    headers = sorted((mail.header for mail in mails), key=lambda header: "," in (header.name or ""))

    def get_keys(header: MailHeader) -> list[object]:
        name_words = frozenset((header.name or "").replace(",", " ").casefold().split())
        return [key for key in (name_words, header.address) if key]

    for header in headers:
        if header.name and header.name != header.address:
            name = names.setdefault(get_keys(header)[0], header.name)
            names.setdefault(header.address, name)
    return {
        mail: next((names[key] for key in get_keys(mail.header) if key in names), mail.header.address) for mail in mails
    }


def _add_body(builder: LayoutBuilder, lines: Sequence[Line], sender: str | None) -> None:
    for previous, line in zip([None, *lines], lines, strict=False):
        if previous and _is_wrapped(previous, line) and builder.is_next_line(previous, line):
            builder.extend_last_block(line)
        else:
            builder.add_block("turn", line, sender)


def _is_wrapped(previous: Line, line: Line) -> bool:
    """Whether `line` continues the paragraph of `previous`, whose last period may be an abbreviation's."""
    if len(previous.text) < MAIL.min_wrapped_characters:
        return _is_full_width(previous) and line.text[0].islower()
    return not _LIST_MARKER.match(line.text) and not previous.text.endswith(":")


def _sort_oldest_first(mails: list[Mail]) -> list[Mail]:
    """A reply is above what it quotes, unless the dates show that the messages were pasted in order."""
    if any(mail.is_quoted or not mail.header.date for mail in mails):
        return mails[::-1]
    first, last = (_parse_date(mail.header.date or "") for mail in (mails[0], mails[-1]))
    return mails if first and last and first < last else mails[::-1]


def _parse_date(text: str) -> datetime | None:
    import dateparser

    languages = ["de"] if regex.match(r"\d\d?\.\d\d?\.", text) else None  # Dotted dates start with the day.
    date: datetime | None = dateparser.parse(text, languages=languages, settings={"RETURN_AS_TIMEZONE_AWARE": False})
    return date
