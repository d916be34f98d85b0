"""The hyperparameters of the shared text helpers that are not recipe options."""

import attrs

from ctrlkit import option


@attrs.frozen
class LengthConfig:
    """Word budgets. The default length applies to a summary that has no length target."""

    words_per_sentence: int = option(20, "the typical length of a summary's sentence")
    min_usable_words: int = option(11, "a smaller word budget seldom fits another sentence")
    default_scale: float = option(5.7, "the default length is this multiple of a power of the source's word count")
    default_exponent: float = option(0.35, "the exponent of that power")
    min_default_ratio: float = option(0.8, "the minimum length, relative to the default")
    max_default_ratio: float = option(1.25, "the maximum length, relative to the default, plus one sentence")
    bucket_characters: int = option(25, "the resolution of character counts when wordings are selected")
    min_sentence_words: int = option(8, "a generated sentence with fewer words is usually filler")


@attrs.frozen
class ContentConfig:
    """Thresholds for informative, repeated and quotable text."""

    min_informative_words: int = option(4, "the distinct content words of an informative sentence")
    max_lead_in_words: int = option(30, "a quoted list item repeats its lead-in, so a longer one is not quoted")
    min_contributor_words: int = option(12, "the content words that make a speaker a contributor")
    min_contributor_share: float = option(0.1, "the share of all content words that also does")
    max_bigram_overlap: float = option(0.6, "a sentence with a larger share of repeated bigrams is a repetition")
    repeated_ngram_size: int = option(6, "so is a sentence with one repeated n-gram of this many words")
    max_particle_characters: int = option(3, "in a dateline, a longer lowercase word is not part of a place name")


LENGTHS = LengthConfig()
CONTENT = ContentConfig()
