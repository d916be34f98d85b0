"""Text that an exporting program adds to a conversation."""

import regex

from ctrlkit.toolkit import Span, is_closed
from ctrlkit_plugins.readers.conversations import timestamps
from ctrlkit_plugins.readers.conversations.config import TURNS
from ctrlkit_plugins.readers.conversations.layout import Line, blank_spans

NOTICE = regex.compile(
    r"(?i).{1,60} (?:started|stopped) transcription|(?:Meeting|Transcription) ended after .*"
    r"|This editable transcript was computer generated.*|<[^<>]{1,60}>|(?:image|video|audio|sticker|GIF) omitted"
    r"|(?:This message was|You) deleted(?: this message)?\.?|Messages and calls are end-to-end encrypted.*"
    r"|Pinned a message\.|Joined the server\.|\d+ repl(?:y|ies)(?:\s*Last reply .*)?|\[BLANK_AUDIO\]"
    r"|(?:\*\*\*|-!-|===|-->|<--) \S+ (?:\S+ )?(?:has joined|has left|has quit|is now known as)\b.*"
)
"""A whole message that is a notice."""
_EXPORT_SECTION = regex.compile(
    r"""(?mx)
    ^[ *\#]*(?:SUMMARY[ ]KEYWORDS|SPEAKERS)[ *:]*\n\s*+(?!.*:).+$  # Otter
    | Transcribed[ ]by[ ]\S*otter\.ai\S*(?=\s*\Z)
    | ^\{(?:Attachments|Reactions|Stickers)\}[ ]*(?:\n\S.*)*  # DiscordChatExporter
    | [ ]\(pinned\)[ ]*$
    | ^(?:=+[ ]*\n)?Exported[ ][\d,.\s]+message\(s\)[\s=]*\Z
    | ^\u200e?\[\d.{8,30}\][ ][^:\n]{1,80}:[ ]\K\u200e.{1,250}$  # WhatsApp marks its own text with U+200E.
    | \u200e<[^<>\n]{1,100}>[ ]*$ | [ ](?:<This[ ]message[ ]was[ ]edited>|\(edited\))[ ]*$
    """
)
_SEGMENT_LINE = regex.compile(r"(?m)^\[ *[\d:.,]+s? -+> +[\d:.,]+s?\]")
_LOG_LINE = regex.compile(
    r"""(?mx)
    ^[ \t]*(?:
        (?:[a-z][a-z\d]*(?:_[a-z\d]+)+|main)[ ]?:[ ] | Detect(?:ing|ed)[ ]language
        | \S.*\d:[ ]\w+Warning: | warnings\.warn\(
        | (?:[\d:.,\ -]{19,26})?\[?(?:DEBUG|INFO|WARNING)\b | (?:\S*[@~]\S*(?:[ ]\S+)?[ ]?)?[$%][ ]\S
        | .*\d%\| | Processing[ ]audio
    ).*
    | \[SPEAKER_TURN\]
    """
)
_CUE_TIMING = regex.compile(r"(?m)^[\d:.,]+ --> [\d:.,]+")
_CUE_MARKUP = regex.compile(
    r"""(?mx)
    \A\s*WEBVTT.*(?:\n(?!.*-->)\S.*)* | ^(?<=\n[ ]*\n)NOTE\s.*(?:\n(?!.*-->)\S.*)*
    | ^(?<=\A|\n[ ]*\n)\S*\d[ ]*(?=\n[\d:.,]+[ ]-->) | ^[\d:.,]+[ ]-->[ ][\d:.,]+\K[ ].* | </v> | </?[ibuc]>
    """
)
_CLOCK = r"(?P<clock>\d{1,2}(?::\d\d){1,2})"
_LEADING_UNITS = r"(?:\d\d? \p{L}{1,9}\.?,? (?:\p{Ll}{1,3} )?){0,2}\d\d? "
_LAST_UNIT = r"seconds|minutes|hours|\p{L}\p{Ll}{0,8}(?:\.?(?= *$)|(?=\p{Lu}))|second|minute|hour"
"""The last unit ends its line, or the speech follows it without a space."""
_SPOKEN_DURATION = regex.compile(
    rf"(?m)^{_CLOCK}\s*(?P<duration>{_LEADING_UNITS}(?:{_LAST_UNIT}))"
    rf"|^(?P<duration>{_LEADING_UNITS}\p{{L}}{{1,9}})\s*{_CLOCK} *$"
)
_CLOCK_AT_LINE_EDGE = regex.compile(r"(?m)^\d\d?:\d\d.*|\d:\d\d *$")


def blank_boilerplate(text: str) -> str:
    """Blank banners, keyword lists, log lines and cue markup. The result is used only if it is a conversation."""
    unix_text = text.replace("\r\n", " \n")
    patterns = [_EXPORT_SECTION]
    patterns += [_LOG_LINE] if _SEGMENT_LINE.search(text) else []
    patterns += [_CUE_MARKUP] if _CUE_TIMING.search(text) else []
    spans = [match.span() for pattern in patterns for match in pattern.finditer(unix_text)]
    return blank_spans(text, [*spans, *_find_spoken_durations(unix_text)])


def _find_spoken_durations(text: str) -> list[Span]:
    """Find the screen-reader copies of timestamps, such as "1 hour, 5 seconds" beside 1:00:05, in any language."""
    spans = []
    for match in _SPOKEN_DURATION.finditer(text):
        clock, duration = (
            list(filter(None, timestamps.parse_numbers(match[group]))) for group in ("clock", "duration")
        )
        if clock == duration:
            spans.append(match.span("duration"))
    # A few matches are coincidences, such as "5 boxes" said at 0:05.
    return spans if spans and 2 * len(spans) > len(_CLOCK_AT_LINE_EDGE.findall(text)) else []


def classify_preamble(line: Line) -> str:
    """Get the block kind of a line above the first turn: a short line that is no sentence is metadata."""
    is_short_phrase = not is_closed(line.text) and len(line.text.split()) <= TURNS.max_metadata_words
    return "field" if line.kind == "paragraph" and is_short_phrase else str(line.kind)
