"""Language detection, codes and names."""

from functools import cache

from ctrlkit.toolkit import terms
from ctrlkit_plugins.text.lexical import STOP_WORDS

LANGUAGE_NAMES = {"en": "English", "fr": "French", "es": "Spanish", "de": "German", "it": "Italian", "pt": "Portuguese"}
SAMPLE_COUNT, SAMPLE_CHARACTERS = 10, 300
ENGLISH_STOP_WORD_SHARE = 0.35
"""No other language reaches this share of English stop words, so most runs skip loading the 100 MB classifier."""
MIN_TERM_COUNT = 5


def detect_language(text: str) -> str:
    """Return the ISO 639-1 code of `text`, classified from evenly spaced samples."""
    step = max(SAMPLE_CHARACTERS, len(text) // SAMPLE_COUNT)
    sample = "".join(text[start : start + SAMPLE_CHARACTERS] for start in range(0, len(text), step))
    sample_terms = terms(sample)
    is_too_short = len(sample_terms) < MIN_TERM_COUNT and sample.isascii()
    if is_too_short or sum(term in STOP_WORDS for term in sample_terms) >= ENGLISH_STOP_WORD_SHARE * len(sample_terms):
        return "en"
    import py3langid

    code: str = py3langid.classify(" ".join(sample.split()))[0]
    return code


@cache
def find_language_code(name: str) -> str | None:
    """Return the ISO 639-1 code for a code, a tag such as "pt-BR", or a name in English or in the language itself."""
    name = name.strip().casefold().replace("_", "-").partition("-")[0]
    if built_in_codes := [code for code, english in LANGUAGE_NAMES.items() if name in (code, english.casefold())]:
        return built_in_codes[0]
    from babel import Locale, localedata

    names: dict[str, str] = {code: text.casefold() for code, text in Locale("en").languages.items() if len(code) == 2}
    if matching_codes := [code for code, english_name in names.items() if name in (code, english_name)]:
        return matching_codes[0]
    codes = filter(localedata.exists, [*LANGUAGE_NAMES, *names])
    return next((code for code in codes if str(Locale(code).display_name).casefold() == name), None)


def get_language_name(code: str) -> str:
    if code in LANGUAGE_NAMES:
        return LANGUAGE_NAMES[code]
    from babel import Locale

    return str(Locale("en").languages[code])


def is_detectable(code: str) -> bool:
    """Whether `detect_language` can ever return this code."""
    if code in LANGUAGE_NAMES:
        return True
    import py3langid

    return code in dict(py3langid.rank(""))
