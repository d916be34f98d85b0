"""The hyperparameters of the policy `draft` and the reward `audit` that are not recipe options."""

import attrs

from ctrlkit import option


@attrs.frozen
class CitationConfig:
    """Passages, and the validation of the entries that cite them."""

    min_passage_words: int = option(35, "a passage ends with the block that brings it to this length")
    max_passage_words: int = option(70, "a passage ends with the sentence that brings it to this length")
    max_gap_characters: int = option(200, "a longer gap between sentences, such as a mail header, ends a passage")
    max_retrieved: int = option(3, "the sentences retrieved to replace an invalid citation")
    min_word_overlap: float = option(0.4, "the share of an alternative's words that are in its entry's text")
    max_per_entry: int = option(8, "an entry that cites more passages counts as uncited")
    max_length_error: float = option(0.3, "a first draft with a larger relative error is redone as plain text")


@attrs.frozen
class TokenConfig:
    """Estimates of a prompt's size, and the `max_tokens` of each kind of completion."""

    bytes_per_token: float = option(3.5, "low for English; after an overflow, the context limit is halved")
    min_context: int = option(1000, "a document fails if the limit falls below this")
    max_completion_share: float = option(1 / 3, "the share of the context that a completion may use")
    summary_base: int = option(400, "the fixed part of a cited summary; plain text gets a quarter")
    summary_per_word: int = option(5, "added for each expected word")
    alternatives_per_word: int = option(12, "replaces that rate if each entry has alternative wordings")
    plain_per_word: int = option(3, "replaces that rate for plain text")
    list_base: int = option(2000, "added if a section is a list; plain text gets half")
    list_per_source_word: float = option(0.4, "added to that for each word of the source")
    max_list: int = option(8000, "the maximum of their sum")
    edit_base: int = option(500, "the fixed part of a list of edits")
    edit_per_word: int = option(10, "added for each word of the summary")


@attrs.frozen
class NoteConfig:
    """The notes on a document that exceeds the context, which are taken a window at a time."""

    tokens_per_note: int = option(70, "the typical size of a note")
    completion_margin: int = option(2, "`max_tokens` is this multiple of the notes' typical size")
    min_count: int = option(5, "the minimum number of notes requested for a window")
    max_count: int = option(40, "the maximum number of notes requested for a window")
    window_margin: float = option(1.1, "a window may be this multiple of an equal share of the source")
    overlap_entries: int = option(2, "the entries repeated from the previous window, as context for a turn")


CITATIONS = CitationConfig()
TOKENS = TokenConfig()
NOTE_TAKING = NoteConfig()
