import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctrlkit
from ctrlkit import DocumentError, Ranker, Reward, sentences, words
from ctrlkit.toolkit import make_task
from ctrlkit_plugins.policies.compose import Compose
from ctrlkit_plugins.rewards.entailment import Entailment
from ctrlkit_plugins.rewards.readability import Readability
from ctrlkit_plugins.text.sentence_ends import find_sentence_starts
from support import ARTICLE, MEETING, ROOT, build_draft, build_task, parse_document, write_rows

FAST = ctrlkit.load("fast")


def run_fast(text, **targets):
    return ctrlkit.summarize(text, recipe=FAST, **targets)


@settings(max_examples=30)
@given(st.sampled_from([ARTICLE, MEETING]), st.integers(14, 250), st.sampled_from(["words", "characters"]))
def test_max_length_holds_and_every_sentence_is_a_quotation(text, max_count, unit):
    result = run_fast(text, length=f"at most {max_count * (7 if unit == 'characters' else 1)} {unit}")
    assert len(result.summary) <= 7 * max_count if unit == "characters" else len(words(result.summary)) <= max_count
    source = {sentence.span: sentence for sentence in parse_document(text).sentences}
    spans = [tuple(sentence["span"]) for sentence in result.sentences]
    assert spans == sorted(set(spans))
    for sentence, original in zip(result.sentences, map(source.__getitem__, spans), strict=True):
        assert sentence["text"] == (f"{original.speaker}: “{original.text}”" if original.speaker else original.text)
        assert (sentence["spans"], sentence["support"]) == ([sentence["span"]], 1)


@pytest.mark.parametrize(
    "targets",
    [
        {"length": 60},
        {"length": "exactly 47"},
        {"length": "3 sentences"},
        {"length": "20%"},
        {"length": "at least 80"},
        {"length": "short"},
        {"length": 50, "include": "mobile library", "exclude": "June"},
        {"length": 40, "reading_level": "at most 7"},
        {"length": 50, "specificity": "low", "extractiveness": "full"},
    ],
    ids=str,
)
def test_each_target_notation_is_met(targets):
    assert all(run_fast(ARTICLE, **targets).met.values())


def test_default_summary_starts_with_the_main_point():
    result = run_fast(ARTICLE)
    assert result.summary.startswith("The town of Elderbrook will reopen")
    assert 25 < len(words(result.summary)) < 75


def test_topic_and_speaker_select_sentences():
    budget, battery = (run_fast(MEETING, length=35, topic=topic).summary for topic in ("budget", "battery"))
    assert "budget" in budget and "battery" in battery and "budget" not in battery
    result = run_fast(MEETING, length=40, speaker="Engineer")
    assert all(sentence["text"].startswith("Engineer: “") for sentence in result.sentences)
    assert result.achieved["speaker"] == 1


def test_topic_matches_by_embedding_and_absent_topic_raises_an_error():
    assert "euros" in run_fast(MEETING, length=30, topic="money").summary
    for absent in ("penguins", "the budget of the Roman army"):
        with pytest.raises(DocumentError, match=f"says nothing about '{absent}'"):
            run_fast(ARTICLE, topic=absent)


def test_topic_score_separates_related_from_unrelated_text():
    task = make_task(FAST, ctrlkit.Record("t", MEETING, targets={"topic": "budget"}))
    texts = "The project's budget is 240,000 euros.", "Commuters want a light that is easy to take off."
    related, unrelated = FAST.attribute("topic").values([ctrlkit.Draft.of(task, text) for text in texts])
    assert related > 0.4 and unrelated < 0.2


def test_short_document_is_not_padded_and_infeasible_maximum_raises_an_error():
    text = "The bridge will close on Monday. Drivers must use the ring road."
    result = run_fast(text, length=100)
    assert (result.summary, result.met, "not padded" in result.notes[0]) == (text, {"length": False}, True)
    with pytest.raises(DocumentError, match="no whole sentence fits"):
        run_fast(ARTICLE, length="at most 3")


def test_sentence_is_not_truncated_to_meet_the_length():
    text = "In mice, the drug cured pancreatic cancer within six weeks of treatment."
    assert run_fast(text, length=6).summary == text


def test_reversed_decision_is_quoted_in_its_final_state():
    summary = run_fast((ROOT / "tests/cases/reversed-decision.txt").read_text(), length=14).summary
    assert summary == "Ann: “Then we have decided not to close the Leeds office in March.”"


@pytest.mark.parametrize("relative_position", [0, 0.5, 1])
def test_topic_is_retrieved_from_any_position_of_a_long_transcript(relative_position):
    lines = random.Random(0).choices(MEETING.splitlines(), k=600)
    lines.insert(
        int(relative_position * len(lines)), "Designer: We have decided to move the warehouse to Lisbon in March."
    )
    (result,) = ctrlkit.run(
        "fast",
        "attributes.topic.embedder=null",
        documents=["\n".join(lines)],
        targets={"topic": "warehouse", "length": 12},
    )
    assert result.summary == "Designer: “We have decided to move the warehouse to Lisbon in March.”"


def test_move_count_does_not_grow_with_the_length(monkeypatch):
    rng, vocabulary = random.Random(0), [f"w{index}" for index in range(3000)]
    text = "\n".join(f"The {' '.join(rng.sample(vocabulary, rng.randint(8, 24)))}." for _ in range(2500))
    moves, apply = [], Compose.apply
    monkeypatch.setattr(Compose, "apply", lambda self, batch: moves.extend(batch) or apply(self, batch))
    counts = []
    for length in (400, "10%"):
        assert run_fast(text, length=length).met["length"]
        counts.append(len(moves) - sum(counts))
    assert counts[1] < 2 * counts[0]


def test_chinese_is_quoted():
    text = "市图书馆将于六月重新开放。去年的洪水毁坏了一万两千本书。图书馆的修缮花费了两百万元。志愿者抢救了大部分档案。有人反对在河边重建图书馆。"
    result = run_fast(text, length=25)
    assert result.met == {"length": True}
    assert set(sentences(result.summary)) <= set(sentences(text))


@pytest.mark.parametrize(
    ("text", "summary"),
    [
        (
            "The flood closed the bridge on Monday, said police Capt.\nAda Quill of the river unit.",
            "The flood closed the bridge on Monday, said police Capt. Ada Quill of the river unit.",
        ),
        ("Taipei, Taiwan — The lantern festival opened on Saturday.", "The lantern festival opened on Saturday."),
        (
            "The board rejected this proposal:\nThe company will close the warehouse.",
            "The board rejected this proposal: The company will close the warehouse.",
        ),
    ],
    ids=["title", "place line", "lead-in"],
)
def test_quotation_is_a_complete_sentence(text, summary):
    assert run_fast(text).summary == summary


def test_plugin_reward_changes_the_selection():
    class Archive(Reward):
        def score(self, draft):
            return float("mould" in draft.text)

    reward = {"name": "sum", "rewards": ["salience", "within_targets", Archive()]}
    assert "mould" not in run_fast(ARTICLE, length=50).summary
    assert "mould" in ctrlkit.run("fast", documents=[ARTICLE], reward=reward, targets={"length": 50})[0].summary


def test_policy_and_reward_share_the_recipes_ranker():
    class Figures(Ranker):
        def rank(self, task):
            return [float(bool(re.search(r"\d", sentence.text))) for sentence in task.document.sentences]

    class Short(Ranker):
        def rank(self, task):
            return [1.0]

    recipe = ctrlkit.load("fast", ranker=Figures())
    assert recipe.policy.ranker is recipe.reward.rewards[0].ranker is recipe.ranker
    result = ctrlkit.summarize(ARTICLE, recipe=recipe, length=50)
    assert all(re.search(r"\d", sentence["text"]) for sentence in result.sentences)
    assert "'short' must give each" in ctrlkit.run("fast", documents=[ARTICLE], ranker=Short())[0].error


def test_readability_penalizes_fragments_and_doubled_words():
    complete, fragment, doubled_word = Readability()(
        [
            build_draft(text, length=10)
            for text in ("The library reopens in June.", "reopens in June and the", "The the library reopens in June.")
        ]
    )
    assert (complete, fragment, doubled_word) == (0, -0.25, -0.2)


def test_entailment_separates_entailed_from_contradicted_claims():
    task = build_task()
    claims = (f"The council {verb} the plan for a new building." for verb in ("rejected", "accepted"))
    entailed, contradicted = Entailment()([ctrlkit.Draft.of(task, claim) for claim in claims])
    assert entailed > 0.5 > contradicted


def test_abstract_is_preferred_and_bibliography_is_excluded():
    abstract = "Rebuilding beside the river was cheaper than any move."
    cited = "Smith wrote that the town library flood destroyed the library books of the town."
    text = f"# A study\n\nAuthor: A. Quill\n\n{ARTICLE}\n## Abstract\n\n{abstract}\n\n## References\n\n{cited}"
    assert abstract in run_fast(text, length=60).summary
    assert abstract not in run_fast(text.replace("Abstract", "Other views"), length=60).summary
    assert not {"Smith", "Quill"} & set(run_fast(text, length="at least 250").summary.replace(".", " ").split())


def test_items_and_rows_are_quoted_with_their_lead_ins():
    text = "The board rejected these:\n- We close the Leeds warehouse.\n- We cut forty driving jobs.\n\n| Site | Staff |\n|--|--|\n| Hull | 40 |"
    assert [sentence["text"] for sentence in run_fast(text, length="at least 25").sentences] == [
        "The board rejected these: We close the Leeds warehouse.",
        "The board rejected these: We cut forty driving jobs.",
        "Site: Hull; Staff: 40.",
    ]


def test_ranker_trains_on_document_summary_pairs(cli, tmp_path):
    rng, vocabulary = random.Random(0), sorted(set(words(ARTICLE)))

    def build_pair():
        lines = [f"The {' '.join(rng.sample(vocabulary, 9))} ended." for _ in range(8)]
        return {"document": "\n".join(lines), "reference": lines[-1]}

    write_rows("pairs.jsonl", [build_pair() for _ in range(60)])
    assert cli("ranker-train", "-i", "pairs.jsonl", "-o", "mine")[0] == 0
    unseen = [build_pair() for _ in range(10)]

    def count_hits(*overrides):
        results = ctrlkit.run("fast", "targets.length=1 sentence", *overrides, documents=unseen)
        return sum(result.summary == row["reference"] for result, row in zip(results, unseen, strict=True))

    assert count_hits() <= 2 and count_hits("ranker.weights=mine") >= 8
    assert cli("ranker-train", "training=fit_sentence_ends", "-i", "pairs.jsonl", "-o", "ends")[0] == 0
    weights = json.loads((tmp_path / "ends/sentence_ends.json").read_text())
    assert find_sentence_starts(words(unseen[0]["document"]), weights) == list(range(0, 88, 11))
