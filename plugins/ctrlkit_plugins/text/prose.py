"""Validation and cleanup of single sentences."""

import re
from collections.abc import Sequence
from itertools import pairwise

from ctrlkit import Sentence, words
from ctrlkit.toolkit import is_closed
from ctrlkit_plugins.text.config import CONTENT
from ctrlkit_plugins.text.lexical import build_ngrams

_NON_FINAL_WORDS = {"a", "an", "the", "and", "or", "but", "of", "because", "which", "whose", "their", "its", "than"}
HONORIFIC_PATTERN = re.compile(
    r"\b(?:Mrs?|Ms|Dr|Prof|Gov|Sen|Rep|Gen|Capt|Lt|Col|Sgt|Maj|Adm|Cmdr|Det|Rev|Hon|Supt|vs?)\.$"
    r"|(?:-|\b[a-z]+ )(?:St|Mt|Ft)\.$"
)
ANNOTATION_PATTERN = re.compile(r"\{(?:vocalsound|disfmarker|gap|pause|comment|nonvocalsound)\} ?")
"""Non-speech annotations in the AMI and ICSI transcripts."""
_DATELINE_PATTERN = re.compile(
    r"(?:[A-Z][\w.' ,-]{0,50})?\((?:CNN[^)]{0,15}|AP|AFP|Reuters|[\w.]+\.com)\)\s*(?:--|[-–—])?\s*(?=[A-Z\"“\d])"
    r"|[A-Z][a-z]+, [A-Z][a-z]+ [–—] (?=The |An? )"
    r"|[A-Z][a-z]+day, [A-Z][a-z]+ \d\d?, \d{4} (?=(?:The|An?|On|In|At|According|Yesterday|Today)\b)"
)


def is_complete_sentence(sentence: str) -> bool:
    is_balanced = sentence.count('"') % 2 == 0 and all(sentence.count(a) == sentence.count(b) for a, b in ("()", "“”"))
    is_truncated = HONORIFIC_PATTERN.search(sentence) or sentence.endswith(("—.", "-."))
    return is_balanced and is_closed(sentence) and not is_truncated and words(sentence)[-1] not in _NON_FINAL_WORDS


def is_repetition(sentence: str, earlier_text: str) -> bool:
    """Whether `earlier_text` has most bigrams of `sentence`, or a long n-gram of `sentence` occurs twice in the two."""
    sentence_words, earlier_words = words(sentence), words(earlier_text)
    bigrams, ngrams = set(pairwise(sentence_words)), build_ngrams(sentence_words, CONTENT.repeated_ngram_size)
    if len(bigrams & set(pairwise(earlier_words))) > CONTENT.max_bigram_overlap * len(bigrams):
        return True
    return len(set(ngrams).difference(build_ngrams(earlier_words, CONTENT.repeated_ngram_size))) < len(ngrams)


def strip_dateline(sentence: Sentence) -> Sentence:
    """Remove a leading news dateline, such as "LONDON (AP) --", from the sentence's text and span."""
    dateline = _DATELINE_PATTERN.match(sentence.text)
    if not dateline or not sentence.span or not words(remainder := sentence.text[dateline.end() :]):
        return sentence
    location_words = dateline[0].partition("(")[0].split()
    if any(word.islower() and len(word) > CONTENT.max_particle_characters for word in location_words):
        return sentence
    return Sentence(remainder, (sentence.span[0] + dateline.end(), sentence.span[1]), sentence.speaker)


def join_names(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1].removeprefix("and ")]))
