"""Extracts numeric values from text, independent of their notation."""

import re
from decimal import Decimal

from ctrlkit_plugins.text.languages import LANGUAGE_NAMES

MIN_NUMBER_WORD_VALUE = 3
"""In a claim, number words below this value, such as "one" and "first", are often not quantities."""
DECIMAL_POINT_LANGUAGES = frozenset("en zh ja ko he hi th ms ta te bn ur tl sw".split())
"""Languages in which "1,500" is an integer. In the others it has a fraction, and "1.500" is the integer."""
_NUMBER_PATTERN = re.compile(r"\d+(?:[.,]\d+|[\u00a0\u202f'’]\d{3}\b)*")
_GROUPED_PATTERN = re.compile(
    r"(?P<whole>[1-9]\d{0,2}(?P<mark>\D)\d{3}(?:(?P=mark)\d{3})*)(?:(?!(?P=mark))[.,](?P<fraction>\d+))?"
)
_DECIMAL_PATTERN = re.compile(r"\d+(?:[.,]\d+)?")


def extract_numbers(text: str, language: str, min_word_value: int | None = None) -> set[str]:
    """Return each number in a canonical form, so that "1.0" equals "1.00", "1,500" equals "1500", and 1.5 is not 15.

    Args:
        language: An ISO 639-1 code, which determines whether the comma of "1,500" groups digits.
        min_word_value: Number words of at least this value count too. With None, only digits do.
    """
    if min_word_value is not None and language in LANGUAGE_NAMES:
        from text_to_num import alpha2digit

        text = alpha2digit(text, language, min_word_value)
    decimal_mark = "." if language in DECIMAL_POINT_LANGUAGES else ","
    return {_normalize_number(number, decimal_mark) for number in _NUMBER_PATTERN.findall(text)}


def _normalize_number(number: str, decimal_mark: str) -> str:
    grouped = _GROUPED_PATTERN.fullmatch(number)
    if grouped and not (grouped["mark"] == decimal_mark and _DECIMAL_PATTERN.fullmatch(number)):
        number = f"{grouped['whole'].replace(grouped['mark'], '')}.{grouped['fraction'] or 0}"
    elif not _DECIMAL_PATTERN.fullmatch(number):
        return number  # A version, a date or an address.
    integer_part, _, fraction = f"{Decimal(number.replace(',', '.')):f}".partition(".")
    return f"{integer_part}.{fraction.rstrip('0')}".removesuffix(".")
