import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

import ctrlkit
from ctrlkit import sentences, words
from ctrlkit.base.text import sentence_spans
from ctrlkit_plugins.text.lexical import compute_rouge_1, compute_rouge_l
from ctrlkit_plugins.text.locating import find_source_span
from support import ARTICLE, MEETING, SAMPLES, parse_document

PROSE = st.lists(
    st.sampled_from("the cats running ran a U.S. don't 3.5 well-known ponies , . ties".split()), max_size=25
).map(" ".join)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("“Don’t,” she said — twice.", ["don't", "she", "said", "twice"]),
        ("$3.50 for a well-known U.S. brand", ["3.50", "for", "a", "well-known", "u.s", "brand"]),
        ("我用GPU训练。", ["我", "用", "gpu", "训", "练"]),
        ("हिन्दी भाषा।", ["हिन्दी", "भाषा"]),
        ("Cafe\u0301\xa0time", ["café", "time"]),
        ("... -- !", []),
    ],
)
def test_words_are_normalized_in_each_script(text, expected):
    assert words(text) == expected


@given(st.text(st.characters(min_codepoint=9, max_codepoint=0x24F, exclude_characters="\x1c\x1d\x1e\x1f")))
def test_word_is_a_token_with_a_letter_or_digit(text):
    assert len(words(text)) == sum(any(map(str.isalnum, token)) for token in text.split())


@given(st.text('ab A.!?"\n。字', max_size=80))
def test_sentences_are_in_order_and_lose_no_letter(text):
    spans = list(sentence_spans(text))
    assert [offset for span in spans for offset in span] == sorted(offset for span in spans for offset in span)
    assert [*filter(str.isalpha, "".join(sentences(text)))] == [*filter(str.isalpha, text)]


def test_abbreviations_do_not_end_sentences():
    assert sentences("Dr. Lee paid $3.50. She left.") == ["Dr. Lee paid $3.50.", "She left."]
    assert sentences("The EU-U.S. pact names Service.Spec. It holds.") == [
        "The EU-U.S. pact names Service.Spec.",
        "It holds.",
    ]


@pytest.mark.parametrize("text", [ARTICLE, MEETING])
@pytest.mark.parametrize("width", [50, 72, 80, 100, 120])
def test_hard_wrapping_does_not_change_sentences(text, width):
    wrapped = "\n".join(textwrap.fill(line, width, break_on_hyphens=False) for line in text.split("\n"))
    assert parse_document(wrapped).sentences == parse_document(text).sentences


def test_headings_and_list_items_are_not_unwrapped():
    text = "Minutes of the annual general meeting of the club\n- approve the accounts of the last financial year\n- elect a chair\n"
    assert parse_document(text).text == text


@pytest.mark.parametrize(
    ("text", "speakers"),
    [
        ("Grad F : Hello .\nProfessor B : Hi .", ["Grad F", "Professor B"]),
        ("#Person1#: Hello.\n#Person2#: Hi.", ["#Person1#", "#Person2#"]),
        ("[00:01] Ann: Hello.\nBo (00:02): Hi.", ["Ann", "Bo"]),
        (
            "The Chair (Hon. A. Bee (North, Lib.)) : Order.\nMr. Cee : Thanks.",
            ["The Chair (Hon. A. Bee (North, Lib.))", "Mr. Cee"],
        ),
        (ARTICLE + "\nUpdate: the date has moved.", []),
    ],
)
def test_speaker_labels_are_parsed(text, speakers):
    assert parse_document(text).speakers == speakers


def test_locate_finds_the_supporting_sentence():
    assert ARTICLE[slice(*find_source_span(parse_document(ARTICLE), "Mud and 12,000 ruined books"))].startswith(
        "The flood destroyed"
    )


@given(PROSE, PROSE)
def test_fast_rouge_equals_rouge_score(candidate, reference):
    expected = RougeScorer(["rouge1", "rougeL"], use_stemmer=True).score(reference, candidate)
    assert compute_rouge_l(candidate, reference) == pytest.approx(expected["rougeL"].fmeasure)
    assert compute_rouge_1(candidate, reference) == pytest.approx(expected["rouge1"].fmeasure)


def test_language_detection_separates_english_from_dutch():
    dutch = "Het is niet wat we willen, of was het dat wel? Dat is de vraag. " * 5
    assert [parse_document(text).language for text in (ARTICLE, MEETING, dutch)] == ["en", "en", "nl"]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("Der Ofen kommt am 3. Mai und kostet ca. 4 Mio. Euro. Im 2. Jahr wird er billiger, sagt die Firma.", 2),
        ("Piec kosztuje 18 tys. zł i przyjedzie w maju. Montaż potrwa ok. dwóch dni, m.in. przez remont.", 2),
        ("El Sr. Ruiz compró el horno en la pág. siguiente del catálogo. Llega el lunes por la mañana.", 2),
        ("Le projet de M. Aubert et du Pr. Morel coûte env. 3 000 euros, selon l'art. 5. Il est adopté.", 2),
        ("Le rapport de J.-P. Martin et de MM. Roy et Petit est prêt. Nous le lirons demain.", 2),
        ("Dipl.-Ing. Kaiser zahlt 3 Tsd. Euro zzgl. Versand, vgl. Abb. 3 und Tab. 2. Wir sind einverstanden.", 2),
        ("Seit dem 2. Spieltag stieg die Zahl auf 25. Die Stadt baut in der Hauptstr. 12 eine Schule.", 2),
        ("Zaprosimy m.in. Annę i dr hab. Nowak o godz. 10 do szkoły im. Jana Pawła. Przyjdzie ok. 40 osób.", 2),
        ("Kościół św. Anny stoi przy ul. Długiej 5. Remont prowadzi mgr inż. Marek Lis.", 2),
        ("We need a plan B. The first one failed in 2020. 40 people left.", 3),
        (
            "GitHub will give you notice of any access to the repository unless doing so is prohibited by law or unless it acted in response to a threat or some other risk to the security of the service.",
            1,
        ),
    ],
)
def test_sentences_follow_the_texts_language(text, count):
    assert len(parse_document(text).sentences) == count


def test_unpunctuated_transcript_is_segmented_and_summarized():
    source = parse_document((SAMPLES / "meeting.txt").read_text()).sentences
    text = " ".join(word for sentence in source for word in words(sentence.text))
    detected, expected_prefixes = (
        parse_document(text).sentences,
        {tuple(words(sentence.text)[:3]) for sentence in source},
    )
    assert " ".join(sentence.text for sentence in detected) == text
    assert sum(tuple(words(sentence.text)[:3]) in expected_prefixes for sentence in detected) > len(detected) / 3
    assert ctrlkit.summarize(text, recipe="fast", length=40).met == {"length": True}
