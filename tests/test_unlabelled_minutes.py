"""Owners of action items in a transcript that has no speaker labels."""

import pytest

import ctrlkit
from ctrlkit import Completion
from ctrlkit_plugins.models.encoders import acts
from ctrlkit_plugins.policies.forms.owners import find_assignee
from ctrlkit_plugins.text.acts import ACTS
from support import LOCAL_CAPABILITIES, Scripted, parse_document
from test_draft import NO_EDITS, build_entry, get_prompt, make_backbone, run_draft

TURNS = {
    # The source sentence: its speech act, the item generated with an owner, and the task without one.
    "I'll send the catering contract to Maria by Friday.": ("promise", "Maria will send it.", "send the contract"),
    "Chidi, could you book the flights for the band?": ("request", "Chidi will book the flights.", "book flights"),
    "Could you forward the slide deck to Omar?": ("request", "Omar will forward the deck.", "forward the deck"),
    "Print the visitor badges in colour, please.": ("request", "Print the visitor badges.", "print the badges"),
}
GERMAN_TURN = "Ich schicke euch morgen die neuen Zahlen für das Angebot."
GERMAN_ITEM = "Die neuen Zahlen für das Angebot schicken."
TARGETS = {"format": "minutes"}


def write_transcript(directory, turns):
    cues = (f"00:0{minute}:00.000 --> 00:0{minute}:05.000\n{text}\n" for minute, text in enumerate(turns))
    (directory / "call.vtt").write_text("\n".join(["WEBVTT\n", *cues]), "utf-8")
    return directory / "call.vtt"


@pytest.fixture(autouse=True)
def _script_classifier(monkeypatch):
    def classify_acts(_directory, _device, document):
        labels = (TURNS.get(sentence.text, ["promise"])[0] for sentence in document.sentences)
        return {index: {act: float(act == label) for act in ACTS} for index, label in enumerate(labels)}

    monkeypatch.setattr(acts, "classify_acts", classify_acts)


def complete_request(request):
    prompt = request.messages[-1].content
    if request.choices:
        probability = 0.1 if request.group == "owners" and not prompt.endswith("Chidi") else 0.9
        return Completion("", probabilities=(probability, 1 - probability))
    if request.group == "due":
        return "by Friday"
    if f'says: "{GERMAN_TURN}"' in prompt:
        return GERMAN_ITEM
    for text, (_, owned_item, task) in TURNS.items():
        if f'says: "{text}"' in prompt:
            return f"The task is to {task}." if "Name nobody" in prompt else owned_item
    return ""


def list_action_items(result):
    items = (sentence for sentence in result.sentences if sentence["section"] in ("Action items", "Aufgaben"))
    return [(item["text"], item.get("owner")) for item in items]


def run_write(path):
    settings = {"backbone": Scripted(complete_request, LOCAL_CAPABILITIES), "reward": {"rewards": ["within_targets"]}}
    return ctrlkit.run("default", "by_backbone=null", input=path, targets=TARGETS, **settings)[0]


def test_compose_gives_no_owner(tmp_path):
    (result,) = ctrlkit.run("fast", input=write_transcript(tmp_path, TURNS), targets=TARGETS)
    assert list_action_items(result) == [(text, None) for text in TURNS if text.endswith(".")]


def test_write_keeps_every_task_and_only_a_confirmed_owner(tmp_path):
    assert list_action_items(run_write(write_transcript(tmp_path, TURNS))) == [
        ("Send the contract (by Friday).", None),
        ("Chidi will book the flights.", "Chidi"),
        ("Forward the deck.", None),
        ("Print the badges.", None),
    ]


@pytest.mark.parametrize(
    ("source", "item_text", "expected"),
    [
        ("The invoice needs to be paid.", "Invoice must be paid.", None),
        ("Could Carl or Joel pay the invoice?", "Carl or Joel will pay it.", "Carl or Joel"),
        ("could carl pay the invoice", "Carl will pay it.", "Carl"),
    ],
)
def test_assignee_must_be_capitalized_in_a_cased_transcript(source, item_text, expected):
    assert find_assignee(parse_document(source), 0, item_text) == expected


def test_write_keeps_an_unowned_task_in_another_language(tmp_path):
    assert list_action_items(run_write(write_transcript(tmp_path, [GERMAN_TURN]))) == [(GERMAN_ITEM, None)]


@pytest.mark.parametrize(("owner", "expected"), [("Chidi", "Chidi"), ("Dora", None), ("Speaker 1", None), ("I", None)])
def test_draft_keeps_only_an_owner_that_the_transcript_names(tmp_path, owner, expected):
    backbone = make_backbone({"action_items": [build_entry("Book the flights.", owner=owner)]}, NO_EDITS)
    result = run_draft(backbone, input=write_transcript(tmp_path, TURNS), targets=TARGETS)
    assert list_action_items(result) == [("Book the flights.", expected)]
    assert all("speakers are not labelled" in get_prompt(backbone, index) for index in (0, 1))
