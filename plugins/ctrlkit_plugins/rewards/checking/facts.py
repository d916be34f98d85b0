"""Detects names, numbers and quotations that a sentence has and its source does not."""

import unicodedata
from typing import NamedTuple

import regex

from ctrlkit import Document, remembered
from ctrlkit.toolkit import terms
from ctrlkit_plugins.text.numbers import MIN_NUMBER_WORD_VALUE, extract_numbers

_NAME_PATTERN = regex.compile(r"(?<=\w\W+)\b\p{Lu}\p{L}+")
_QUOTATION_PATTERN = regex.compile(r'["“„«]([^"“”«»]+)["“”»]')
CURRENCY_CATEGORY = "Sc"
NOUN_CAPITALIZING_LANGUAGES = {"de"}
MIN_PREFIX_LENGTH, MAX_SUFFIX_LENGTH = 4, 2
"""A name may differ from the source's in its suffix, as "Australian" does from "Australia"."""


class _SourceFacts(NamedTuple):
    casefolded_text: str
    numbers: set[str]
    joined_terms: str


@remembered
def _extract_source_facts(document: Document) -> _SourceFacts:
    text = document.text.casefold().replace("_", "")  # Some transcripts spell an acronym as "L_C_D_".
    return _SourceFacts(text, extract_numbers(document.text, document.language, 0), " ".join(terms(document.text)))


def find_unsupported_facts(document: Document, sentence: str) -> list[str]:
    """Return the names, currency signs, quotations and numbers of `sentence` that are not in `document`."""
    source_text, source_numbers, source_terms = _extract_source_facts(document)
    names = [] if document.language in NOUN_CAPITALIZING_LANGUAGES else _NAME_PATTERN.findall(sentence)
    names += [character for character in sentence if unicodedata.category(character) == CURRENCY_CATEGORY]
    return [
        *(n for n in names if n.casefold()[: max(MIN_PREFIX_LENGTH, len(n) - MAX_SUFFIX_LENGTH)] not in source_text),
        *(quote for quote in _QUOTATION_PATTERN.findall(sentence) if " ".join(terms(quote)) not in source_terms),
        *sorted(extract_numbers(sentence, document.language, MIN_NUMBER_WORD_VALUE) - source_numbers),
    ]
