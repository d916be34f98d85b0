"""The layout thresholds of the readers of plain text, web pages, tables and message records."""

import attrs

from ctrlkit import option


@attrs.frozen
class PlainTextConfig:
    """Detection of headings, fields and list levels."""

    max_heading_words: int = option(12, "the word count of an unmarked heading")
    max_field_words: int = option(20, "the word count of a field, such as 'Date: ...'")
    spaces_per_indent: int = option(2, "the indentation of one list level")
    context_characters: int = option(40, "the text around a title that is searched for a timestamp")


@attrs.frozen
class WrappingConfig:
    """Detection of hard line wrapping."""

    widths: range = option(range(40, 133), "the line lengths at which a text may be wrapped")
    min_width_ratio: float = option(0.9, "a wrapped line and the next word exceed this fraction of the width")
    max_width_ratio: float = option(1.25, "a wrapped line alone is within this multiple of the width")
    max_outlier_fraction: float = option(0.1, "the fraction of lines that may exceed the width")
    max_word_characters: int = option(40, "a line with a longer word, such as a URL, does not set the width")


@attrs.frozen
class WebConfig:
    """Selection of a page's article. A fraction is of the characters of the text."""

    max_landmark_fraction: float = option(0.7, "a larger element is not a landmark, whatever its tag or role")
    max_widget_fraction: float = option(0.5, "a larger element is not a widget, whatever its class name")
    min_article_fraction: float = option(0.6, "a smaller `article` element is not the whole article")
    min_link_density: float = option(0.35, "the fraction of a widget's text that is in links")
    max_label_characters: int = option(30, "the length of a widget that is only a label")
    max_form_characters: int = option(400, "the length of a form, or of a teaser for each of its links")
    min_menu_link_density: float = option(0.9, "the link density of an item of a menu or a table of contents")


@attrs.frozen
class TableConfig:
    """Detection of a table's header, units row and totals row, and of tables that only lay out a page."""

    max_header_row: int = option(50, "the leading rows that are searched for the header")
    max_name_characters: int = option(100, "a longer cell is not a column name")
    max_label_characters: int = option(40, "the length of a label in a units or totals row")
    max_label_words: int = option(3, "the word count of such a label")
    max_header_characters: int = option(100_000, "a longer line is ignored when the separator is detected")
    max_cell_characters: int = option(400, "in HTML and Word, a row with a longer cell is read as paragraphs")


@attrs.frozen
class MessageConfig:
    """Classification of rows as the messages of a conversation, and their extraction."""

    max_sample_rows: int = option(100, "the leading rows from which a table is classified")
    max_sample_characters: int = option(1_000_000, "the total length of those rows")
    max_characters: int = option(600, "the median length of a chat's messages")
    max_gap_seconds: int = option(3600, "the median interval between them")
    max_speaker_ratio: float = option(0.8, "the distinct speakers per message, if speakers count as recurring")
    max_segment_seconds: int = option(300, "the median duration of a recording's segments")
    max_seconds_per_word: int = option(30, "a slower speech rate means that the times are in a smaller unit")
    min_coverage: float = option(0.5, "an excerpt has under this share of the longest representation's letters")
    duplicate_coverage: float = option(0.9, "the share of all earlier letters in a group that repeats them")
    min_spaced_fraction: float = option(0.3, "if more tokens start with a space, the others are subwords")
    max_time_characters: int = option(80, "a longer value is not a time")


PLAIN_TEXT = PlainTextConfig()
WRAPPING = WrappingConfig()
WEB = WebConfig()
TABLES = TableConfig()
MESSAGES = MessageConfig()
