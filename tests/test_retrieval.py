import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctrlkit_plugins.citing.retrieval import Retriever
from ctrlkit_plugins.rewards.checking.facts import find_unsupported_facts
from ctrlkit_plugins.text.numbers import extract_numbers
from support import parse_document


@pytest.mark.parametrize(
    ("source", "claim", "expected"),
    [
        ("The fee is 1.00 a day.", "The fee is 1.0 a day.", []),
        ("The fee is 90000 a day.", "The fee is 90,000.00 a day.", []),
        ("The fee is ninety thousand a day.", "The fee is 90,000 a day.", []),
        ("The fee is 1.5 a day.", "The fee is 15 a day.", ["15"]),
        ("The fee is 1,500 a day.", "The fee is 1.500 a day.", ["1.5"]),
        ("It is in version 1.2.3 of the code.", "It is in version 12.3 of the code.", ["12.3"]),
    ],
)
def test_numbers_are_compared_by_value(source, claim, expected):
    assert find_unsupported_facts(parse_document(source), claim) == expected


@given(st.integers(0, 10**12), st.integers(0, 99))
def test_grouping_and_decimal_marks_follow_the_language(whole, cents):
    english = f"{whole:,}.{cents:02}"
    german = english.translate(str.maketrans(",.", ".,"))
    expected = {f"{whole}.{cents:02}".rstrip("0").removesuffix(".")}
    assert extract_numbers(english, "en") == extract_numbers(german, "de") == expected


def test_retrieval_uses_meaning_and_values():
    document = parse_document(
        "The physician told her to stay in bed. The town plans a new doctor training school. "
        "Lot 90 sold first. A lot sold for 90000. Penguins swim."
    )
    claim = "A medic advised rest in her illness."
    assert (
        Retriever().retrieve_sentences(document, claim)[:1],
        Retriever(embedder=None).retrieve_sentences(document, claim),
    ) == ([0], [])
    assert Retriever().retrieve_sentences(document, "The lot went at 90,000.")[0] == 3
