"""Word tokenization and sentence segmentation, shared by targets, rewards and metrics."""

import unicodedata
from collections.abc import Iterator
from functools import cache

import regex
from sentencex import segment

Span = tuple[int, int]

_UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]&&[\p{L}\p{N}]]"
_SPACED = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
_CHARACTER = rf"{_UNSPACED}\p{{M}}*"
_WORD = regex.compile(rf"(?V1){_CHARACTER}|{_SPACED}(?:[\S--{_UNSPACED}]*{_SPACED})?\p{{M}}*")
_TERM = regex.compile(rf"(?V1){_CHARACTER}|{_SPACED}[{_SPACED}\p{{M}}]*")
_TOKEN_BEFORE_PERIOD = regex.compile(r"(?r)((?:[\p{L}\p{M}\d.]|\.-)+)\.")
_ORDINAL = regex.compile(r"(?r)(?<!\.)\s\d\d?\.")
_ABBREVIATION_SHAPE = regex.compile(
    r"\p{Lu}|(?:\p{L}{1,2}\.)+\p{L}{1,2}|.+\.-.+|(?i:[b-df-hj-np-tv-xz])[b-df-hj-np-tv-xz]+"
)
"""An initial, a token with inner periods, or a token without a vowel."""
MAX_ABBREVIATION_LENGTH = 10
MAX_LENGTH_BEFORE_NUMBER = 5
_CLOSED = regex.compile(r"""\p{Sentence_Terminal}['"”’»“」』)\]\s]*$""")


def _normalize_case(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def words(text: str) -> list[str]:
    """Whitespace-separated tokens with a letter or digit, case-folded, without outer punctuation.

    In scripts written without spaces, each character is a word.
    """
    return _WORD.findall(_normalize_case(text).replace("’", "'"))


def terms(text: str) -> list[str]:
    """Words split further at inner punctuation, as ROUGE counts them."""
    return _TERM.findall(_normalize_case(text))


def line_spans(text: str) -> Iterator[Span]:
    """Yield the (start, end) character offsets of each non-blank line."""
    start = 0
    for line, with_ending in zip(text.splitlines(), text.splitlines(keepends=True), strict=True):
        if line.strip():
            yield start, start + len(line)
        start += len(with_ending)


def sentence_spans(text: str, language: str = "en") -> Iterator[Span]:
    """Yield the (start, end) character offsets of each sentence. A line break always ends a sentence."""
    for position, line_end in line_spans(text):
        spans: list[Span] = []
        for raw_sentence in segment(language, text[position:line_end]):
            if _WORD.search(sentence := raw_sentence.strip()):
                start = text.index(sentence, position)
                position = start + len(sentence)
                if spans and _is_false_boundary(text, spans[-1], sentence, language):
                    start = spans.pop()[0]
                spans.append((start, position))
        yield from spans


def _is_false_boundary(text: str, previous_span: Span, next_sentence: str, language: str) -> bool:
    """Whether the period that ends `previous_span` belongs to an ordinal, a name or an abbreviation."""
    start, end = previous_span
    if not (match := _TOKEN_BEFORE_PERIOD.match(text, start, end)):
        return False
    token, next_token = match[1], next_sentence.split(maxsplit=1)[0]
    if token[-1].isdigit():
        if language == "en" or not _ORDINAL.match(text, start, end):
            return False
        # German capitalizes nouns, so there `next_token` starts a sentence only if `text` also has it in lower case.
        return next_token.islower() or (language == "de" and f" {next_token.lower()} " not in text)
    if not token[-1].isalpha():
        return False
    if text[end].isalnum() or text[end] == "-" or (text[start].isupper() and next_token.islower()):
        return True
    if language == "en" or len(token) > MAX_ABBREVIATION_LENGTH:
        return False
    if next_token[0].isdigit() and len(token) <= MAX_LENGTH_BEFORE_NUMBER and not token.isupper():
        return True
    return _ABBREVIATION_SHAPE.fullmatch(token) is not None or token in _load_nonbreaking_prefixes(language)


@cache
def _load_nonbreaking_prefixes(language: str) -> frozenset[str]:
    """Load the Moses tokenizer's abbreviations for `language`, which supplement those of sentencex."""
    from sacremoses.corpus import NonbreakingPrefixes

    corpus = NonbreakingPrefixes()
    prefixes = corpus.words(language) if language in corpus.available_langs else ()
    return frozenset(form for prefix in prefixes if len(prefix) > 1 for form in (prefix, prefix.capitalize()))


def sentences(text: str, language: str = "en") -> list[str]:
    return [text[start:end] for start, end in sentence_spans(text, language)]


def join(parts: list[str]) -> str:
    """Join sentences into a paragraph, with no space after full-width punctuation."""
    return "".join(part if part.endswith(tuple("。！？」』")) else part + " " for part in parts).rstrip()


def is_closed(sentence: str) -> bool:
    """Whether `sentence` ends in terminal punctuation, ignoring closing quotes and brackets."""
    return _CLOSED.search(sentence) is not None
