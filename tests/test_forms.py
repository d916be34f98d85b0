"""Minutes, answers, lists, translations, glossaries and digests."""

import csv
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctrlkit
from ctrlkit import Completion, DocumentError, summarize, words
from ctrlkit.runs.api import train_recipe
from ctrlkit_plugins.models.encoders import acts
from ctrlkit_plugins.text.acts import ACTS
from ctrlkit_plugins.text.fitted import WEIGHTS_DIRECTORY
from support import (
    ARTICLE,
    LOCAL_CAPABILITIES,
    MEETING,
    ROOT,
    SMALL_BACKBONE,
    Scripted,
    parse_document,
    read_rows,
    write_rows,
)

TRANSCRIPT = """WEBVTT

00:00:01.000 --> 00:00:09.000
<v Ines>Let me share my screen first. The venue in Porto holds two hundred people, and the one in Faro holds ninety.

00:01:10.000 --> 00:01:19.000
<v Ines>Okay, so we have decided to hold the workshop in Faro.

00:02:30.000 --> 00:02:39.000
<v Bram>I'll send the catering contract to the lawyer by Friday.

00:03:05.000 --> 00:03:15.000
<v Ines>Chidi, could you book the flights for the speakers next week?

00:03:16.000 --> 00:03:18.000
<v Chidi>Yes, that is fine. Faro has no hotel rooms left in May, by the way.

00:04:00.000 --> 00:04:09.000
<v Ines>Then we have decided to hold the workshop in Porto instead.
"""
ITEMS_BY_PHRASE = {
    "workshop in Faro": "It was decided to hold the workshop in Faro.",
    "workshop in Porto": "It was decided to hold the workshop in Porto.",
    "catering": "Bram will send the catering contract to the lawyer.",
    "flights": "Chidi will book the flights for the speakers.",
}
PROSE = "The venue in Porto holds two hundred people."
REWARD = {"rewards": ["likelihood", "salience", "within_targets"]}


def make_minutes_backbone(items_by_phrase=ITEMS_BY_PHRASE, yes_probability=0.9):
    """Return the item whose phrase is in the prompt's source sentence, and one probability for every yes/no request."""

    def complete_request(request):
        prompt = request.messages[-1].content
        if request.choices:
            return Completion(
                "", probabilities=(0.1, 0.9) if "Caveat" in request.choices else (yes_probability, 1 - yes_probability)
            )
        if request.group == "due":
            return "by Friday" if "Friday" in prompt else "next year"
        if "says: " in prompt:
            return next(
                (line for phrase, line in items_by_phrase.items() if phrase in prompt.rpartition("says: ")[2]), ""
            )
        return Completion(f"{request.opening} {PROSE} Then".strip(), likelihood=0.9)

    return Scripted(complete_request, LOCAL_CAPABILITIES)


@pytest.fixture
def transcript_path(tmp_path):
    (tmp_path / "call.vtt").write_text(TRANSCRIPT)
    return tmp_path / "call.vtt"


def run_default(transcript_path, backbone, **settings):
    settings = {"targets": {"format": "minutes"}, "reward": REWARD} | settings
    return ctrlkit.run("default", "policy.name=write", input=transcript_path, backbone=backbone, **settings)[0]


def run_fast(text=ARTICLE, **targets):
    return summarize(text, recipe="fast", **targets)


@pytest.mark.parametrize(
    ("sentence", "act"),
    [
        ("Right, I'll ring the plumber about the boiler tomorrow morning.", "promise"),
        ("Hana, can you get the revised drawings to the client by Monday?", "request"),
        ("So that's settled, we go with the smaller van.", "decision"),
        ("I'll just put the slides up on the screen.", "other"),
        ("I rang the plumber about the boiler last week.", "other"),
        ("Ich schicke euch morgen die neuen Zahlen für das Angebot und kümmere mich um den Vertrag.", "promise"),
    ],
)
def test_built_in_classifiers_label_speech_acts(sentence, act):
    probabilities = acts.classify_acts(WEIGHTS_DIRECTORY, "cpu", parse_document(sentence))[0]
    assert max(probabilities, key=probabilities.get) == act


def test_minutes_have_owners_due_dates_times_and_final_decisions(transcript_path):
    result = run_default(transcript_path, make_minutes_backbone())
    assert result.summary.startswith(f"## Summary\n\n{PROSE}")
    assert result.summary.endswith(
        "\n\n## Decisions\n\n- It was decided to hold the workshop in Porto.\n\n## Action items\n\n"
        "- Bram will send the catering contract to the lawyer (by Friday).\n"
        "- Chidi will book the flights for the speakers."
    )
    *_, contract, flights = result.sentences
    assert (contract["owner"], contract["due"], contract["time"][0]) == ("Bram", "by Friday", "00:02:30.000")
    assert contract["evidence"] == "I'll send the catering contract to the lawyer by Friday."
    assert flights["owner"] == "Chidi" and "due" not in flights


@pytest.mark.parametrize(
    "line", ["Ines will book the flights.", "Dora will book the flights.", "Chidi will book 7 flights."]
)
def test_item_with_an_unsupported_owner_or_number_is_dropped(transcript_path, line):
    result = run_default(transcript_path, make_minutes_backbone(ITEMS_BY_PHRASE | {"flights": line}))
    assert line not in result.summary and "catering" in result.summary


def test_minutes_respect_a_max_length_and_report_dropped_items(transcript_path):
    result = run_default(
        transcript_path, make_minutes_backbone(), targets={"format": "minutes", "length": "at most 30"}
    )
    assert len(words(result.summary.replace("#", ""))) <= 30
    assert any("items are left out" in note for note in result.notes)


def test_minutes_are_written_in_each_format(transcript_path, tmp_path):
    for suffix in ("md", "html", "csv"):
        run_default(transcript_path, make_minutes_backbone(), output=tmp_path / f"out.{suffix}")
    assert "- Chidi will book the flights for the speakers. (00:03:05)" in (tmp_path / "out.md").read_text()
    assert "<h4>Action items</h4>\n<ul>" in (tmp_path / "out.html").read_text()
    (row,) = csv.DictReader((tmp_path / "out.csv").open(encoding="utf-8-sig"))
    assert json.loads(row["sentences"])[-1]["owner"] == "Chidi"


def test_fast_minutes_are_quotations_with_a_note(transcript_path):
    (result,) = ctrlkit.run("fast", input=transcript_path, targets={"format": "minutes"})
    assert "- Bram: “I'll send the catering contract to the lawyer by Friday.”" in result.summary
    assert "share my screen" not in result.summary.partition("## Decisions")[2]
    assert any("quotations" in note for note in result.notes)


def test_minutes_by_a_real_model_cite_the_transcript(transcript_path):
    settings = {"policy.forms.minutes.least_support": 0, "policy.candidates": 1, "targets.format": "minutes"}
    overrides = [f"{key}={value}" for key, value in settings.items()]
    (result,) = ctrlkit.run("default", *overrides, input=transcript_path, backbone=SMALL_BACKBONE, reward=REWARD)
    actions = [sentence for sentence in result.sentences if sentence["section"] == "Action items"]
    assert actions and all(s["time"] for s in actions)
    for action in actions:
        is_imperative = action["text"][0].isupper() and not action["text"].startswith("The task is to")
        assert action["text"].startswith(action["owner"]) if "owner" in action else is_imperative


@pytest.mark.parametrize(
    ("recipe", "targets", "message"),
    [
        ("fast", {"format": "minutes"}, "minutes are for a transcript"),
        ("fast", {"format": "speakers"}, "no speakers"),
        ("fast", {"format": "bulets"}, "Did you mean 'bullets'"),
        ("fast", {"language": "German"}, "needs a language model"),
        ("fast", {"language": "Klingon"}, "unknown language 'Klingon'"),
        ("lead", {"format": "minutes"}, "does not write minutes"),
    ],
)
def test_unsupported_target_raises_document_error(recipe, targets, message):
    with pytest.raises(DocumentError, match=message):
        summarize(ARTICLE, recipe=recipe, **targets)


@settings(max_examples=8)
@given(st.integers(1, 6))
def test_bullets_are_counted_exactly(count):
    lines = run_fast(length=f"{count} bullets").summary.splitlines()
    assert len(lines) == count and all(line.startswith("- ") and line[2:] in ARTICLE for line in lines)


def test_headline_is_one_short_line_without_a_full_stop():
    headline = run_fast(format="headline").summary
    assert headline in ARTICLE and len(words(headline)) <= 16 and not headline.endswith(".")


def test_speakers_format_has_one_item_per_speaker():
    lines = run_fast(MEETING, format="speakers").summary.splitlines()
    assert [line[2:].partition(":")[0] for line in lines] == list(parse_document(MEETING).speakers)


def test_answer_quotes_the_relevant_sentence():
    assert "240,000" in run_fast(MEETING, question="What is the total budget for the project?", length=30).summary


def test_unanswerable_question_raises_unanswerable_error():
    with pytest.raises(ctrlkit.UnanswerableError, match="does not answer the question 'Which penguin dives deepest"):
        run_fast(question="Which penguin dives deepest?")


def test_backbone_decides_whether_a_question_is_answerable(transcript_path):
    assert (
        "does not answer the question"
        in run_default(
            transcript_path, make_minutes_backbone(yes_probability=0.01), targets={"question": "How big is the venue?"}
        ).error
    )
    assert (
        run_default(transcript_path, make_minutes_backbone(), targets={"question": "How big is the venue?"}).summary
        == PROSE
    )


def make_translating_backbone(translation):
    complete_in_english = make_minutes_backbone().complete_request
    backbone = Scripted(lambda r: translation if "Translate" in r.messages[-1].content else complete_in_english(r))
    backbone.capabilities = LOCAL_CAPABILITIES
    return backbone


def test_translation_keeps_the_evidence_of_its_sentence(transcript_path):
    german = "Der Saal in Porto bietet Platz für zweihundert Leute."
    result = run_default(
        transcript_path, make_translating_backbone(german), targets={"language": "de", "length": "1 sentence"}
    )
    assert result.summary == german and result.met == {"language": True, "length": True}
    assert result.sentences[0]["evidence"].startswith("The venue in Porto")


def test_translation_that_adds_a_number_is_an_error(transcript_path):
    result = run_default(
        transcript_path,
        make_translating_backbone("Der Saal in Porto hat Platz für 300 Leute."),
        targets={"language": "de"},
    )
    assert "no faithful translation" in result.error


def test_glossary_corrects_names_and_not_common_nouns():
    text = "The team chose Fossil as the main feature. Nobody wants to burn fossil fuel for the Ether Scan servers."
    result = run_fast(text, length="2 sentences", glossary=["FOCIL", "Etherscan"])
    assert result.summary == text.replace("Fossil", "FOCIL").replace("Ether Scan", "Etherscan")


def test_digest_names_its_sources_and_lists_their_contradiction(cli, tmp_path):
    texts = {
        "a.txt": "The harbour bridge will reopen to cars in March. Repairs cost the city four million euros.",
        "b.txt": "The harbour bridge will not reopen to cars in March. A ferry carries commuters across the bay.",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    assert cli("fast", "--input", *texts, "combine=true", "targets.length=45", "--output", "out.jsonl")[0] == 0
    (row,) = read_rows(tmp_path / "out.jsonl")
    prose, _, disputed = row["summary"].partition("## Where the sources disagree")
    assert "reopen" not in prose and "a.txt: “The harbour" in disputed and "b.txt: “The harbour" in disputed
    assert all(texts[s["source"]][slice(*s["span"])] == s["text"] for s in row["sentences"][:-1]) and prose


def test_act_classifiers_train_and_load(tmp_path, transcript_path):
    rows = list(csv.DictReader((ROOT / "data/speech-acts.csv").open(encoding="utf-8")))
    examples = [row for act in ACTS for row in [row for row in rows if row["reference"] == act][:4]]
    training = {"name": "fit_acts", "schedule": {"steps": 1}}
    recipe = ctrlkit.load(
        "ranker-train", training=training, input=write_rows(tmp_path / "acts.jsonl", examples), output=tmp_path / "acts"
    )
    train_recipe(recipe)
    document = parse_document("I'll ring the plumber tomorrow.")
    assert acts.classify_acts(tmp_path / "acts", "cpu", document) != acts.classify_acts(
        WEIGHTS_DIRECTORY, "cpu", document
    )


def test_unassigned_request_is_listed_without_an_owner(transcript_path):
    backbone = make_minutes_backbone(ITEMS_BY_PHRASE | {"flights": "The task is to book the flights."})
    assert (
        "owner" not in (last := run_default(transcript_path, backbone).sentences[-1])
        and last["text"] == "Book the flights."
    )
