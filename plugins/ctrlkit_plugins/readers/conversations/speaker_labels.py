"""Determines which line labels, such as `Ann:`, are speakers."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import dropwhile
from typing import NamedTuple

import regex

from ctrlkit.toolkit import is_closed
from ctrlkit_plugins.readers.conversations.config import LABELS

LABEL = regex.compile(
    r"""(?x)(?:
        \[(?P<name>[^\]\n]{1,80})\] (?: : | [ ](?=\S) )
        | \((?P<name>(?i:speaker)[ _]\S{1,3})\) :?
        | <[ @+]?(?P<name>[\w.|^`\[\]-]{1,40})>[ ]
        | <v(?:\.\S+)?[ ](?P<name>[^<>]{1,80})>
        | (?P<emphasis>\*\*|__|\*)(?P<name>[^\s:*][^:*\n]{0,80}?) [ ]? (?: :(?P=emphasis) | (?P=emphasis)[ ]?:(?=\s|$) )
        | (?:>>[ ]?|~[ ])? (?P<name>[^\s:："“][^:：?!\n]{0,200}?) [ ]? (?: :(?=\s|$) | ： )
    )[ \t]*"""
)
FIELDS = {
    "date & time",
    *"""from to cc bcc sent date subject reply-to importance attachments title author authors status version keywords
    time duration location attendees participants present absent agenda recording doi von an gesendet datum betreff de
    à envoyé objet para enviado fecha asunto da inviato oggetto assunto""".split(),
}
"""The headers of e-mails, minutes and papers."""
CALLOUTS = frozenset(
    """note notes nb warning caution danger important tip hint example update edit ps todo action actions
    decision summary result source reference step error info debug hinweis achtung warnung nota aviso
    remarque attention""".split()
)
UNIDENTIFIED = frozenset(["unknown", "unknown speaker", "unidentified speaker", "speaker_unknown"])


class LabelledText(NamedTuple):
    label: str | None
    text: str


def split_label(line: str) -> LabelledText:
    match = LABEL.match(line) if ":" in line or "：" in line or line.startswith(("[", "<", "(")) else None
    return LabelledText(match["name"], line[match.end() :]) if match else LabelledText(None, line)


def is_field(label: str | None) -> bool:
    return bool(label) and str(label).casefold() in FIELDS


def is_callout(label: str) -> bool:
    return label.casefold().rstrip("0123456789 ") in CALLOUTS


def is_name_like(label: str) -> bool:
    """Whether `label` is short and mostly capitalized, ignoring a parenthesized remark. A clause is not."""
    parts = label.partition("(")[0].split()
    lowercase_count = sum(part.isalpha() and part.islower() for part in parts)
    return 0 < len(parts) <= LABELS.max_name_words and (len(parts) == 1 or 2 * lowercase_count <= len(parts))


def is_display_name(label: str) -> bool:
    """Whether `label` can be an account's name, which may be all in lower case."""
    return is_name_like(label) or 0 < len(label.partition("(")[0].split()) <= LABELS.max_lowercase_name_words


def normalize_speaker(label: str | None) -> str | None:
    """Return `label`, or None if it is empty or denotes an unidentified speaker."""
    return None if not label or label.casefold() in UNIDENTIFIED else label


def find_speakers(
    lines: Sequence[LabelledText], *, may_have_headers: bool = True, list_item_count: int = 0
) -> set[str]:
    """Find the labels that are speakers. The result is empty unless `lines` are a transcript or minutes.

    Args:
        lines: The lines of running text, each with its label.
        may_have_headers: Whether labels above the first turn may be metadata.
        list_item_count: How many list items and table rows the text has besides `lines`.
    """
    texts_by_label = defaultdict[str, list[str]](list)
    for label, text in lines:
        if label and not is_field(label) and not is_callout(label):
            texts_by_label[label].append(text)
    counts = Counter({label: len(texts) for label, texts in texts_by_label.items() if _is_candidate(label, texts)})
    if not any(count > 1 and not _is_lead_in(label, texts_by_label[label]) for label, count in counts.items()):
        counts = Counter({label: counts[label] for label in counts if not _is_lead_in(label, texts_by_label[label])})
    recurring = {label for label, count in counts.items() if count > 1}
    speakers, has_started = set(recurring), not may_have_headers
    for label, text in lines:
        has_started |= label in recurring
        # Above the first turn, a label with a few words after it is one more header.
        is_speech = has_started or is_closed(text) or len(text.split()) >= LABELS.min_speech_words
        if label and label in counts and label not in speakers and is_speech and is_name_like(label):
            speakers.add(label)
    turn_count = sum(counts[label] for label in speakers)
    if len(speakers) < 2:
        return speakers if turn_count == len(lines) + list_item_count > 1 else set()
    below_title = dropwhile(lambda line: line.label not in speakers and not is_closed(line.text), lines)
    line_count = sum(not is_field(label) for label, _ in below_title)
    recurring_turn_count = sum(counts[label] for label in recurring)
    if recurring_turn_count >= max(LABELS.min_recurring_turns, LABELS.min_recurring_fraction * line_count):
        return speakers
    # Lists do not count against minutes whose speakers recur or are named in a field, such as the attendees.
    fields = " ".join(text for label, text in lines if is_field(label))
    is_confirmed = any(label in recurring or label in fields for label in speakers)
    line_count += 0 if is_confirmed else list_item_count
    return speakers if turn_count >= LABELS.min_labelled_fraction * line_count else set()


def _is_candidate(label: str, texts: Sequence[str]) -> bool:
    """Whether `label` can be a name. A number with no `texts` after it is a blank line of a form."""
    return is_display_name(label) and (any(texts) or not label.isdecimal())


def _is_lead_in(label: str, texts: Sequence[str]) -> bool:
    """Whether `label` is the start of a sentence that `texts` complete, as in "We saw: two cracks"."""
    is_sentence_case = " " in label and label[0].isupper() and label[1:].islower() and label[-1].isalpha()
    return is_sentence_case and all(text[:1].islower() for text in texts)
