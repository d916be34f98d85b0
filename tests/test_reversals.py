"""`fast` quotes a reversed decision only together with its reversal."""

import json
from pathlib import Path

import pytest

import ctrlkit
from ctrlkit import Sentence
from ctrlkit_plugins.policies.forms.form import Form
from ctrlkit_plugins.rankers.reversals import compute_logit, find_reversals
from support import ARTICLE, MEETING, ROOT, parse_document

FAST = ctrlkit.load("fast")
SCRAPPED = (ROOT / "tests/cases/scrapped-decision.txt").read_text("utf-8")
DECISION, REVERSAL = "Ann: “We have decided to launch in September.”", "Ann: “Then scrap that.”"
OFFICE = "Maya: Let's go with the Lisbon office.\nTom: The rent there went up last month.\nTom: {}\nMaya: Okay."


class FirstSentence(Form):
    def applies(self, task):
        return True

    def items(self, task, focus, backbone):
        return [Sentence(DECISION, task.document.sentences[0].span, is_item=True)]


@pytest.mark.parametrize("length", [5, 9, 12, 14, 20, 30, "at most 12", "1 sentence"])
def test_decision_never_appears_without_its_reversal(length):
    summary = ctrlkit.summarize(SCRAPPED, recipe=FAST, length=length).summary
    assert (DECISION in summary) == (REVERSAL in summary)


def test_maximum_length_that_fits_only_the_decision_raises_document_error():
    with pytest.raises(ctrlkit.DocumentError, match="no whole sentence fits"):
        ctrlkit.summarize(SCRAPPED, recipe=FAST, length="at most 9")


def test_both_are_quoted_within_budget_and_neither_if_reversal_is_excluded():
    summary = ctrlkit.summarize(SCRAPPED, recipe=FAST, length=25).summary
    assert summary.index(DECISION) < summary.index(REVERSAL)
    assert "September" not in ctrlkit.summarize(SCRAPPED, recipe=FAST, length=25, exclude="scrap").summary


def test_form_item_is_extended_with_its_reversal():
    recipe = ctrlkit.load("fast", policy={"forms": [FirstSentence()]})
    (item,) = [sentence for sentence in ctrlkit.summarize(SCRAPPED, recipe=recipe).sentences if sentence.get("item")]
    assert (item["text"], item["quotes"][1]) == (f"{DECISION} {REVERSAL}", "Then scrap that.")


@pytest.mark.parametrize(
    "reversal",
    ["Then I'm calling it off.", "Ah, disregard what I said.", "Right, we'd better not, then.", "Dann streich das."],
)
def test_paraphrased_reversal_is_linked(reversal):
    assert find_reversals(parse_document(OFFICE.format(reversal)))[0] == [2]


def test_assent_does_not_displace_the_proposal():
    text = (
        "Ida: I say we migrate the database tonight.\nJoe: Sounds good.\nIda: Backups fail.\nJoe: Consider it dropped."
    )
    assert find_reversals(parse_document(text))[0] == [3]


def test_distant_reversal_is_linked_by_its_words_and_prose_is_covered():
    text = f"Ann: We have decided to sell the Leeds depot.\n{MEETING}\nAnn: Scrap what we said about the Leeds depot."
    assert find_reversals(document := parse_document(text))[0] == [len(document.sentences) - 1]
    prose = "The council voted to close the library. Residents protested. On Thursday, councillors overturned the vote."
    assert find_reversals(parse_document(prose))[0] == [2]


@pytest.mark.parametrize("text", [ARTICLE, MEETING, OFFICE.format("Then call the landlord today.")])
def test_text_without_a_reversal_has_no_links(text):
    assert find_reversals(parse_document(text)) == {}


def test_trainer_learns_both_classifiers(cli):
    rows = ["reversal,Undo that.", "decision,We choose tea.", "other,Nice weather."] * 3
    Path("labels.csv").write_text("\n".join(["reference,document", *rows]))
    assert cli("ranker-train", "training=fit_reversals", "-i", "labels.csv", "-o", "fitted")[0] == 0
    weights = json.loads(Path("fitted/reversals.json").read_text())
    texts = ["Undo it.", "We choose coffee.", "Nice day."]
    assert [compute_logit(weights["reversal"], text) > 0 for text in texts] == [True, False, False]
    assert [compute_logit(weights["commitment"], text) > 0 for text in texts] == [False, True, False]
