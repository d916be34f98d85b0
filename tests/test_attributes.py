import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctrlkit
from ctrlkit import DocumentError, sentences
from ctrlkit.toolkit import measure
from ctrlkit_plugins.metrics.overlap import Bertscore, compute_rouge
from ctrlkit_plugins.models.encoders import bertscore, tagger
from support import ARTICLE, MEETING, Scripted, build_draft, build_task

ENCODER = "FacebookAI/roberta-base"


def measure_summary(summary, document=ARTICLE, **targets):
    draft = build_draft(summary, document, **targets)
    measure([draft])
    return draft.measures


@pytest.mark.parametrize(
    ("raw_target", "met", "missed"),
    [
        (60, [58, 62], [57, 63]),
        (200, [194, 206], [193, 207]),
        ("exactly 60", [60], [59, 61]),
        ("at most 60 words", [1, 60], [61]),
        ("under 60", [59], [60]),
        ("At Least 1,000", [1000], [999]),
        ("50-70", [50, 70], [49, 71]),
        ([50, 70], [50, 70], [49, 71]),
        ("between 2 and 3 sentences", [2, 3], [1, 4]),
        ("3 sentences", [3], [2, 4]),
        ("<=280 characters", [280], [281]),
        ("10% of the source", [10.5], [12]),
    ],
)
def test_length_notations_parse_to_bounds(raw_target, met, missed):
    target = build_task(length=raw_target).goals["length"].target
    assert all(map(target.met, met))
    assert not any(map(target.met, missed))


def test_length_presets_are_ascending():
    short, normal, long = (build_task(length=name).goals["length"].target.aim for name in ("short", "normal", "long"))
    assert short < normal < long


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({"length": 0}, "impossible"),
        ({"length": "150%"}, "impossible"),
        ({"length": "70-50"}, "lower bound 70 is greater than upper bound 50"),
        ({"length": "5 pages"}, "unknown unit"),
        ({"length": True}, "cannot read"),
        ({"extractiveness": 120}, "impossible"),
        ({"lenght": 5}, "Did you mean 'length'"),
        ({"speaker": "Markting"}, "Did you mean 'Marketing'.*Finance"),
        ({"include": "zebra"}, "does not have 'zebra'"),
        ({"include": "budget", "exclude": "budgets"}, "both included and excluded"),
        ({"include": "the larger battery fits in the present case", "length": "at most 3"}, "do not fit"),
        ({"length": "reference"}, "no reference"),
    ],
)
def test_invalid_target_error_names_the_cause(targets, message):
    with pytest.raises(DocumentError, match=message):
        build_task(MEETING, **targets)


@given(st.one_of(st.text(max_size=12), st.floats(), st.integers(), st.lists(st.integers(), max_size=3)))
def test_any_target_parses_or_raises_document_error(raw_target):
    try:
        goals = build_task("One two three.", length=raw_target).goals
    except DocumentError as error:
        assert "raised" not in str(error)
    else:
        assert raw_target == "" or goals["length"].target.low <= goals["length"].target.high


def test_speaker_resolves_from_a_partial_name():
    assert build_task(MEETING, speaker="manager, FINANCE").goals["speaker"].target.terms == (
        "Project Manager",
        "Finance",
    )


def test_counting_attributes_measure_exact_values():
    assert measure_summary("The LIBRARY, zebra reopens!", length=5, extractiveness=50) == {
        "length": 4,
        "extractiveness": 50,
    }
    assert measure_summary("Go now. Stay.", length="9 characters") == {"length": 13}
    assert measure_summary("The cat sat on the mat.", reading_level=1)["reading_level"] == pytest.approx(
        0.39 * 6 + 11.8 - 15.59
    )
    assert measure_summary("Floods hit books.", include="books, library", exclude="flood, mud") == {
        "include": 1,
        "exclude": 1,
    }


def test_targets_can_be_measured_on_the_reference():
    assert (
        build_task(reference="The library zebra reopens.", length="reference", extractiveness="reference")
        .goals["extractiveness"]
        .asked
        == 50
    )


def test_specificity_counts_as_the_transformers_pipeline_does():
    from transformers import pipeline

    texts = [*sentences(MEETING)[:8], "Angela Merkel met IBM in New York, and Paris London Rome followed."]
    expected = [
        len(entities) for entities in pipeline("ner", "dslim/bert-base-NER", aggregation_strategy="first")(texts)
    ]
    assert tagger.load_tagger("dslim/bert-base-NER", "auto").count_entities(texts) == expected
    assert measure_summary("Angela Merkel flew to Paris.", specificity=5) == {"specificity": 40}


def test_topic_equals_bert_score():
    summary = "The library will reopen in June."
    expected = [
        row["bertscore"] for row in Bertscore(ENCODER, 10).score([build_draft(summary)] * 2, ["flood damage", "books"])
    ]
    assert measure_summary(summary, topic="flood damage, books")["topic"] == pytest.approx(sum(expected) / 2, abs=1e-4)


def test_bertscore_is_the_same_in_a_batch():
    references = [ARTICLE[:300], None, ARTICLE * 3, "It rained.", " ", "It rained."]
    summaries, metric = [build_draft(text) for text in sentences(ARTICLE)[:6]], Bertscore(ENCODER, 10)
    unbatched = [
        metric.score([summary], [reference])[0] for summary, reference in zip(summaries, references, strict=True)
    ]
    assert metric.score(summaries, references) == [pytest.approx(row, abs=1e-5) for row in unbatched]
    assert len({row.get("bertscore") for row in unbatched}) == len(references)


def test_text_past_512_tokens_counts():
    scorer, start, claim = bertscore.load_scorer(ENCODER, 10, "auto"), ARTICLE * 2, "Penguins juggle purple violins."
    assert scorer.compute_f1([(claim, start + claim)])[0] > scorer.compute_f1([(claim, start + "It rained.")])[0] + 0.02
    assert scorer.compute_f1([("", claim)]) == [0]


def test_rouge_works_in_any_script():
    assert compute_rouge("图书馆六月开放。", "图书馆六月开放。")["rouge2"] == 100


def test_bertscore_splits_the_first_word_as_the_published_scores_do():
    for tokenizer in (
        bertscore.load_scorer(ENCODER, 10, "auto").tokenizer,
        bertscore._load_library_scorer(ENCODER, 10, "auto")._tokenizer,
    ):
        assert tokenizer.tokenize("Repairs cost") == ["ĠRep", "airs", "Ġcost"]


@pytest.mark.parametrize("topic", ["cost, colour, size", "cost, colour and size", "cost, colour, and size"])
def test_topic_list_is_joined_grammatically_in_the_prompt(topic):
    backbone = Scripted(lambda request: "It is cheap.")
    ctrlkit.run("one-shot", documents=["It is cheap and red."], backbone=backbone, targets={"topic": topic}, metrics=[])
    assert re.search(r"Focus on cost(,| and) colour and size\.", backbone.requests[0].messages[-1].content)
