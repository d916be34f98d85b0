"""The thresholds of the parsers of plain-text conversations."""

import attrs

from ctrlkit import option


@attrs.frozen
class LabelConfig:
    """Classification of line labels as speakers."""

    max_name_words: int = option(12, "the word count of a capitalized name")
    max_lowercase_name_words: int = option(3, "the word count of an account's name in lower case")
    min_speech_words: int = option(6, "above the first turn, a label with fewer words after it is metadata")
    min_labelled_fraction: float = option(0.6, "the fraction of a transcript's lines that have a speaker")
    min_recurring_fraction: float = option(0.2, "that fraction if only recurring speakers are counted")
    min_recurring_turns: int = option(4, "the number of turns that those speakers need")


@attrs.frozen
class TurnConfig:
    """Detection of turns that have a timestamp or a header line."""

    min_timed_lines: int = option(2, "the number of lines with a timestamp in a timed transcript")
    min_timed_fraction: float = option(0.3, "the fraction of its lines that have one")
    max_timestamp_offset: int = option(140, "the characters of a line that are searched for a timestamp")
    max_header_characters: int = option(160, "a longer line is not a header")
    min_named_fraction: float = option(0.6, "the fraction of headers that have a name")
    max_preamble_lines: int = option(12, "the lines above the first header, unless they are under half of all")
    max_single_turn_speakers: int = option(8, "the speakers of a recording in which none recurs")
    max_time_first_speakers: int = option(5, "that limit if the time precedes the name, as in a chapter list")
    max_metadata_words: int = option(12, "above the first turn, a longer line is a paragraph and not a field")


@attrs.frozen
class RecordingConfig:
    """Timed transcripts without speakers, and the loops of a speech recognizer."""

    max_hours: int = option(5, "a timestamp with at least this many hours may be a time of day")
    min_continuation_fraction: float = option(0.2, "the fraction of segments that continue a sentence")
    max_chapter_words: int = option(12, "the word count of a chapter's title")
    max_agenda_items: int = option(20, "fewer segments, if none ends a sentence, may be an agenda")
    min_loop_repeats: int = option(3, "the occurrences of a looped phrase")
    min_loop_bytes: int = option(50, "the UTF-8 length of a loop; a shorter one, as in 'no, no, no', is speech")
    max_phrase_words: int = option(80, "the word count of a looped phrase")


@attrs.frozen
class MailConfig:
    """The headers and bodies of the e-mails in a thread. An attribution is the line that introduces a quotation."""

    max_header_lines: int = option(14, "the line count of a header block")
    max_label_words: int = option(2, "the word count of a header's label")
    max_date_words: int = option(12, "the word count of a header's date")
    max_attribution_lines: int = option(3, "the lines over which an attribution may be wrapped")
    max_attribution_characters: int = option(250, "the length of an attribution")
    max_particle_characters: int = option(3, "the length of a lowercase word in a name, such as 'van'")
    min_wrapped_characters: int = option(55, "a body line of this length continues on the next line")
    min_unclosed_characters: int = option(30, "that length if the line ends inside a sentence")


LABELS = LabelConfig()
TURNS = TurnConfig()
RECORDINGS = RecordingConfig()
MAIL = MailConfig()
